//! Models of an outcome that adds up over contexts, each with its own setting of the same parameters.

use std::collections::BTreeSet;

use gp_core::Result;
use gp_core::kernel::{ContextEmbedding, ContextSum, Contexts, EmbeddingOptions};

use crate::exact::{Gp, GpBuilder};
use crate::model::KernelRecipe;

/// The model that [`Sac`] builds.
pub type SacGp = Gp<ContextSum>;

/// The structural additive contextual model, on a [`ContextSum`]. Choose it when only the total
/// over contexts is observed, and the contexts respond to their parameters in unrelated ways.
///
/// The default normalisation gives a parameter the same range in all contexts.
///
/// ```
/// use gp_models::prelude::*;
///
/// // One parameter, set separately for two contexts.
/// let x: Vec<[f64; 2]> = (0..20).map(|i| [f64::from(i % 5), f64::from(i / 5)]).collect();
/// let y: Vec<f64> = x.iter().map(|[a, b]| a.sin() + 0.5 * b.cos()).collect();
/// let contexts = Contexts::named([("wifi", [0]), ("cellular", [1])]);
/// let gp: SacGp = Sac::new(contexts).builder().fit(&x, &y)?;
/// assert!((gp.predict(&[[2.0, 1.0]])?.mean()[0] - y[7]).abs() < 0.1);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Sac {
    contexts: Contexts,
}

impl Sac {
    /// The model of these contexts.
    pub fn new(contexts: Contexts) -> Self {
        Self { contexts }
    }

    /// The builder with these options.
    pub fn builder(self) -> GpBuilder<Self> {
        Gp::builder().kernel(self)
    }
}

impl KernelRecipe for Sac {
    type Kernel = ContextSum;

    fn kernel_for(self, _: usize) -> Result<ContextSum> {
        Ok(ContextSum::new(self.contexts))
    }

    fn comparable_columns(&self) -> Vec<Vec<usize>> {
        same_parameters(&self.contexts)
    }
}

/// The model that [`Lcea`] builds.
pub type LceaGp = Gp<ContextEmbedding>;

/// The additive model with latent context embeddings, on a [`ContextEmbedding`]. Choose it when
/// only the total over contexts is observed, and some contexts respond alike.
///
/// The default normalisation gives a parameter the same range in all contexts.
///
/// ```
/// use gp_models::prelude::*;
///
/// let x: Vec<[f64; 2]> = (0..20).map(|i| [f64::from(i % 5), f64::from(i / 5)]).collect();
/// let y: Vec<f64> = x.iter().map(|[a, b]| 0.7 * a.sin() + 0.3 * b.sin()).collect();
/// let model = Lcea::new(Contexts::new([[0], [1]])).context_weights([0.7, 0.3]);
/// let gp: LceaGp = model.builder().fit(&x, &y)?;
/// assert!((gp.predict(&[[2.0, 1.0]])?.mean()[0] - y[7]).abs() < 0.1);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Lcea {
    contexts: Contexts,
    embedding: EmbeddingOptions,
    weights: Option<Vec<f64>>,
}

impl Lcea {
    /// The model of these contexts, each with one learned number as its embedding.
    pub fn new(contexts: Contexts) -> Self {
        Self { contexts, embedding: EmbeddingOptions::default(), weights: None }
    }

    /// Embeds the contexts by what is known of them.
    pub fn embedding(self, embedding: EmbeddingOptions) -> Self {
        Self { embedding, ..self }
    }

    /// The known weight of each context in the total.
    pub fn context_weights(self, weights: impl Into<Vec<f64>>) -> Self {
        Self { weights: Some(weights.into()), ..self }
    }

    /// The builder with these options.
    pub fn builder(self) -> GpBuilder<Self> {
        Gp::builder().kernel(self)
    }
}

impl KernelRecipe for Lcea {
    type Kernel = ContextEmbedding;

    fn kernel_for(self, _: usize) -> Result<ContextEmbedding> {
        let kernel = ContextEmbedding::new(self.contexts, self.embedding)?;
        Ok(self.weights.into_iter().fold(kernel, ContextEmbedding::with_weights))
    }

    fn comparable_columns(&self) -> Vec<Vec<usize>> {
        same_parameters(&self.contexts)
    }
}

/// For each parameter, its columns in all the contexts.
fn same_parameters(contexts: &Contexts) -> Vec<Vec<usize>> {
    let group = |j: usize| {
        let columns = contexts.columns().iter().filter_map(|list| list.get(j).copied());
        BTreeSet::from_iter(columns).into_iter().collect()
    };
    (0..contexts.width()).map(group).collect()
}
