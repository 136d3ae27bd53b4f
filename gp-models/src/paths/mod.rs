//! Posterior draws as functions, by Matheron's rule (Wilson et al. 2020).
//!
//! A path is fixed once it is drawn, differentiable, and the same at a point whatever else is
//! queried. On the transformed scale, with `F` random Fourier features `φ`:
//!
//! ```text
//! prior(x) = mean(x) + φ(x) · θ,                                       θ ~ N(0, I)
//! path(x)  = prior(x) + k(x, X) (K + noise)⁻¹ (y - prior(X) - ε),      ε ~ N(0, noise)
//! ```
//!
//! Drawing one costs `O(n² + n F d)` with the model's own factor, and a point `O((n + F) d)`.
//!
//! ```
//! use gp_models::prelude::*;
//!
//! let gp = SingleTaskGp::fit(&[0.0, 0.4, 1.0], &[0.0, 1.0, 0.5])?;
//! let paths = gp.sample_paths(&PathOptions::default().count(8).seed(1))?;
//! assert_eq!(paths.evaluate(&[0.2, 0.7])?.shape(), (8, 2));
//! # Ok::<(), gp_models::Error>(())
//! ```

mod combine;
mod linear;
mod matheron;
mod prior;

use std::sync::Arc;

use gp_core::random::seeded;
use gp_core::{Error, Result};
use rand::RngExt;

use crate::deterministic::{Deterministic, Smooth};
use crate::model::Model;

/// Sample paths, as the members of a deterministic model. They do not borrow the model that drew
/// them, and clones share their memory.
pub type Paths = Deterministic<Arc<dyn Smooth>>;

/// A model whose posterior can be drawn as a function. Its kernel must be
/// [`Spectral`](gp_core::kernel::Spectral):
///
/// ```compile_fail,E0599
/// use gp_models::prelude::*;
///
/// let gp = Gp::builder().kernel(Linear::ard(1)).fit(&[0.0, 1.0], &[0.0, 1.0]).unwrap();
/// gp.sample_path(0);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` gives no sample paths",
    note = "its kernel must be `Spectral`; otherwise sample its posterior at chosen points"
)]
pub trait SamplePaths: Model {
    /// Draws paths, each with all the model's outputs. A mixture draws that many for each member.
    fn sample_paths(&self, options: &PathOptions) -> Result<Paths>;

    /// One path from this `seed`, with the default options. A mixture picks a member at random.
    fn sample_path(&self, seed: u64) -> Result<Paths> {
        let paths = self.sample_paths(&PathOptions::default().seed(seed))?;
        paths.member(seeded(!seed).random_range(0..paths.weights().len()))
    }
}

macro_rules! paths_behind_pointer {
    ($($pointer:ty),*) => {$(
        impl<M: SamplePaths + ?Sized> SamplePaths for $pointer {
            fn sample_paths(&self, options: &PathOptions) -> Result<Paths> {
                M::sample_paths(self, options)
            }
            fn sample_path(&self, seed: u64) -> Result<Paths> {
                M::sample_path(self, seed)
            }
        }
    )*};
}
paths_behind_pointer!(&M, Box<M>, Arc<M>);

/// How many paths to draw, and how finely.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct PathOptions {
    count: usize,
    features: usize,
    seed: u64,
    share_frequencies: bool,
}

impl Default for PathOptions {
    fn default() -> Self {
        Self { count: 1, features: 1024, seed: 0, share_frequencies: false }
    }
}

impl PathOptions {
    /// Draws this many paths instead of one.
    pub fn count(self, count: usize) -> Self {
        Self { count, ..self }
    }

    /// Uses this even number of Fourier features instead of 1024.
    pub fn features(self, features: usize) -> Self {
        Self { features, ..self }
    }

    /// Draws from this seed instead of 0. The same seed gives the same paths.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Gives all paths the same frequencies, so that evaluating them is one matrix product. Their
    /// covariance then has an error of order `features^(-1/2)` that more paths do not average out.
    pub fn share_frequencies(self) -> Self {
        Self { share_frequencies: true, ..self }
    }

    /// The same options with an independent seed, for part `index` of a larger model.
    pub fn for_part(self, index: usize) -> Self {
        let mut rng = seeded(self.seed);
        rng.set_stream(index as u64 + 1);
        self.seed(rng.random())
    }

    fn checked_count(&self) -> Result<usize> {
        match self.count {
            0 => Err(Error::option("count", "at least one path is needed")),
            count => Ok(count),
        }
    }
}
