use serde::{Deserialize, Serialize};

use super::contexts::context_scales;
use super::profile::{self, BoundProfile};
use super::{
    Columns, Contexts, Embedded, Embedding, EmbeddingOptions, Gradient, Inputs, Kernel, Rbf,
    ScaledPoints, TaskCovariance, TaskEntries, Tile, Tiles,
};
use crate::linalg::Scratch;
use crate::params::{Lift, ParamVec, Params};
use crate::prior::{AnyPrior, Gamma, LogNormal, Prior};
use crate::rows::Rows;
use crate::{Error, Real, Result};

/// The additive kernel with latent context embeddings (LCE-A) of Feng et al. (2020),
/// `Σ Σ a_c a_c' g[c][c'] base(x_c, x'_c')` over all pairs of contexts, where `x_c` is the columns
/// of context `c` and `g` is an [`Embedding`].
///
/// What is learned in one context carries over to those near it. `M` contexts cost `M²` RBFs.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct ContextEmbedding<P = LogNormal, Q = Gamma> {
    /// The kernel of one context's columns: a dimension-scaled RBF.
    #[param(flatten)]
    pub base: Rbf<P>,
    /// `g`, with dimension-scaled lengthscales.
    pub context: Embedding,
    /// `a`, or its one factor if the weights are known. They start at `ln 2`, with the prior
    /// `Gamma(2, 15)`.
    pub context_scales: ParamVec<Q>,
    #[param(skip)]
    weights: Option<Vec<f64>>,
    #[param(skip)]
    contexts: Contexts,
}

impl ContextEmbedding {
    /// The kernel whose contexts are embedded as these options say.
    pub fn new(contexts: Contexts, embedding: EmbeddingOptions) -> Result<Self> {
        let count = contexts.columns().len();
        if count == 0 {
            return Err(Error::option("contexts", "there is none"));
        }
        let mut context = embedding.build(count)?;
        let preset = Rbf::dimension_scaled(context.lengthscale.count()).lengthscale;
        let (prior, (lower, upper)) = (*preset.prior(), preset.settings().bounds());
        context.lengthscale = (context.lengthscale.starting_at(prior.mode()))
            .bounded(lower, upper)
            .with_prior(AnyPrior::from(prior));
        let base = Rbf::dimension_scaled(contexts.width());
        Ok(Self { base, context, context_scales: context_scales(count), weights: None, contexts })
    }
}

impl<P, Q> ContextEmbedding<P, Q> {
    /// Makes `a` these known `weights`, one a context, times a single fitted scale.
    pub fn with_weights(mut self, weights: impl Into<Vec<f64>>) -> Self {
        let first = self.context_scales.values().iter().copied().take(1).collect();
        self.context_scales.replace(first);
        Self { weights: Some(weights.into()), ..self }
    }

    /// Changes the base in any way: `|rbf| rbf.with_prior(Gamma::new(3.0, 6.0))`.
    pub fn map_base<R>(self, change: impl FnOnce(Rbf<P>) -> Rbf<R>) -> ContextEmbedding<R, Q> {
        let Self { base, context, context_scales, weights, contexts } = self;
        ContextEmbedding { base: change(base), context, context_scales, weights, contexts }
    }

    /// Changes the scales' parameter in any way.
    pub fn map_context_scales<R>(
        self,
        change: impl FnOnce(ParamVec<Q>) -> ParamVec<R>,
    ) -> ContextEmbedding<P, R> {
        let Self { base, context, context_scales: scales, weights, contexts } = self;
        ContextEmbedding { base, context, context_scales: change(scales), weights, contexts }
    }

    /// The contexts, in the order of the embedding and the scales.
    pub fn contexts(&self) -> &Contexts {
        &self.contexts
    }
}

impl<P: Prior + Clone, Q: Prior + Clone> Kernel for ContextEmbedding<P, Q> {
    type Bound<T: Real> = BoundContextEmbedding;

    fn check(&self, columns: Columns<'_>) -> Result<()> {
        let count = self.contexts.columns().len();
        self.contexts.check(&self.base, columns)?;
        self.context.check_shape()?;
        Error::check_size("embedding", "rows", count, self.context.tasks())?;
        if let Some(weights) = &self.weights {
            Error::check_size("context_weights", "entries", count, weights.len())?;
            weights.finite("context_weights")?;
        }
        let scales = if self.weights.is_some() { 1 } else { count };
        Error::check_size("context_scales", "entries", scales, self.context_scales.count())
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut BoundContextEmbedding) {
        let (lists, scales) = (self.contexts.columns(), self.context_scales.values());
        bound.contexts.resize_with(lists.len(), Default::default);
        for (c, (context, columns)) in bound.contexts.iter_mut().zip(lists).enumerate() {
            reference.resolve(columns, &mut context.sources);
            let (index, weight) = self.weights.as_ref().map_or((c, 1.0), |known| (0, known[c]));
            context.scale_param = self.base.count() + self.context.count() + index;
            (context.weight, context.scale) = (weight, weight * scales[index]);
        }
        // Contexts are compared with each other, so all must have the same centre.
        self.base.bind::<T>(reference.select(&bound.contexts[0].sources), &mut bound.base);
        self.base.lengthscale.values().clone_into(&mut bound.lengthscales);
        self.context.bind_entries(&mut bound.embedded);
        bound.similarities.clear();
        let pairs = (0..lists.len()).flat_map(|a| (0..lists.len()).map(move |b| (a, b)));
        bound.similarities.extend(pairs.map(|(a, b)| bound.embedded.entry(a, b)));
    }
}

#[derive(Clone, Default)]
pub struct BoundContextEmbedding {
    base: BoundProfile<profile::Rbf>,
    lengthscales: Vec<f64>,
    embedded: Embedded,
    similarities: Vec<f64>,
    contexts: Vec<Context>,
}

#[derive(Clone, Default)]
struct Context {
    sources: Vec<usize>,
    /// `a_c`, which is `weight` times parameter `scale_param`.
    scale: f64,
    weight: f64,
    scale_param: usize,
}

type Points<T> = Vec<ScaledPoints<T>>;

impl BoundContextEmbedding {
    /// Each pair of contexts with `g` between them.
    fn pairs(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        let count = self.contexts.len();
        self.similarities.iter().enumerate().map(move |(at, &g)| (at / count, at % count, g))
    }

    /// Writes feature `j` of side `b` less that of side `a`, for each point of a diagonal tile.
    fn gaps<T: Real>(tile: Tile<'_, ScaledPoints<T>>, j: usize, out: &mut [T]) {
        out.copy_from_slice(&tile.b.features.feature(j)[tile.rows()]);
        T::add_scaled(out, T::of(-1.0), &tile.a.features.feature(j)[tile.rows()]);
    }

    /// The base cannot do a diagonal tile of two contexts, as it takes both sides to be the same.
    fn fill_base<T: Real>(
        &self,
        tile: Tile<'_, ScaledPoints<T>>,
        out: &mut [T],
        scratch: &mut Scratch<T>,
    ) {
        if !tile.span.diagonal {
            return self.base.fill(tile, out, scratch);
        }
        out.fill(T::of(0.0));
        scratch.with(out.len(), |gaps, _| {
            for j in 0..tile.a.features.width() {
                Self::gaps(tile, j, gaps);
                T::add_product(out, gaps, gaps);
            }
        });
        profile::apply::<T, profile::Rbf>(&profile::Rbf.plain(), 0.0, out);
    }

    fn pull_back_base<T: Real>(
        &self,
        tile: Tile<'_, ScaledPoints<T>>,
        weights: &[T],
        values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        if !tile.span.diagonal {
            return self.base.pull_back(tile, weights, values, gradient, scratch);
        }
        scratch.with(2 * tile.len(), |memory, scratch| {
            let (weighted, gaps) = memory.split_at_mut(tile.len());
            self.fill_base(tile, weighted, scratch);
            values.into_iter().for_each(|values| values.copy_from_slice(weighted));
            T::multiply(weighted, weights);
            for j in 0..tile.a.features.width() {
                let (index, mut squares) = (j % self.lengthscales.len(), 0.0);
                Self::gaps(tile, j, gaps);
                for (point, (gap, weight)) in tile.rows().zip(gaps.iter().zip(&*weighted)) {
                    let slope = weight.widen() * gap.widen() / self.lengthscales[index];
                    gradient.add_input(point, j, -slope);
                    squares += slope * gap.widen();
                }
                gradient.add_param(index, squares);
            }
            T::total(weighted)
        })
    }
}

impl<T: Real> Tiles<T> for BoundContextEmbedding {
    type Points = Points<T>;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut Points<T>) -> Result<()> {
        points.resize_with(self.contexts.len(), Default::default);
        let mut contexts = self.contexts.iter().zip(points);
        contexts
            .try_for_each(|(own, points)| self.base.prepare(inputs.select(&own.sources), points))
    }

    fn fill(&self, tile: Tile<'_, Points<T>>, out: &mut [T], scratch: &mut Scratch<T>) {
        out.fill(T::of(0.0));
        scratch.with(out.len(), |own, scratch| {
            for (a, b, g) in self.pairs() {
                self.fill_base(
                    Tile { a: &tile.a[a], b: &tile.b[b], span: tile.span },
                    own,
                    scratch,
                );
                T::add_scaled(out, T::of(self.contexts[a].scale * self.contexts[b].scale * g), own);
            }
        });
    }

    fn pull_back(
        &self,
        tile: Tile<'_, Points<T>>,
        weights: &[T],
        mut values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        values.iter_mut().for_each(|values| values.fill(T::of(0.0)));
        scratch.with(tile.len(), |own, scratch| {
            self.pairs().fold(0.0, |total, (a, b, g)| {
                let (left, right) = (&self.contexts[a], &self.contexts[b]);
                let factor = left.scale * right.scale * g;
                let sum = self.pull_back_base(
                    Tile { a: &tile.a[a], b: &tile.b[b], span: tile.span },
                    weights,
                    values.is_some().then_some(own),
                    gradient.part(0).select(&right.sources).scaled(factor),
                    scratch,
                );
                values.iter_mut().for_each(|values| T::add_scaled(values, T::of(factor), own));
                if gradient.wants_params() {
                    gradient.add_param(left.scale_param, sum * g * left.weight * right.scale);
                    gradient.add_param(right.scale_param, sum * g * right.weight * left.scale);
                    let by_context = &mut gradient.part(self.lengthscales.len());
                    self.embedded.pull_back(a, b, sum * left.scale * right.scale, by_context);
                }
                total + factor * sum
            })
        })
    }
}
