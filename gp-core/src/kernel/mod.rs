//! Covariance functions, composed as types.
//!
//! ```
//! use gp_core::kernel::{Kernel, Matern52, Periodic, Rbf, Scale};
//!
//! let kernel = Scale::new(Matern52::ard(2).on([0, 2]) * Periodic::isotropic().on([1])) + Rbf::ard(3);
//! let k = kernel.matrix(&[[0.0, 0.1, 0.2]], &[[0.0, 0.1, 0.2]])?;
//! assert!((k[(0, 0)] - (2f64.ln() + 1.0)).abs() < 1e-12);
//! # Ok::<(), gp_core::Error>(())
//! ```
//!
//! There are three ways to add one: a [`Profile`] of the scaled distance, a [`PairFunction`] of two
//! points, or [`Kernel`] and [`Tiles`] in full. The first two need no derivatives.

pub(crate) mod geometry;

mod additive;
mod categorical;
mod combine;
mod conditional;
mod constant;
mod context_embedding;
mod contexts;
mod dot;
mod either;
mod embedding;
mod exponential;
mod features;
mod fidelity;
mod hierarchy;
mod index;
mod inputs;
mod latent_tasks;
mod masked;
mod network;
mod outer;
mod periodic;
mod pointwise;
pub mod profile;
mod saas;
mod scale;
mod select;
mod sparse;
mod spectral;
mod stationary;
mod task_conditional;
mod task_table;
mod tile;

pub use additive::{BoundAdditive, Component, OrthogonalAdditive};
pub use categorical::Categorical;
pub use combine::{Product, ProductOf, Sum, SumOf};
pub use conditional::Conditional;
pub use constant::Constant;
pub use context_embedding::ContextEmbedding;
pub use contexts::{ContextSum, Contexts};
pub use dot::{Linear, Polynomial};
pub use either::Either;
pub use embedding::{Embedded, Embedding, EmbeddingOptions};
use faer::Mat;
pub use features::{Features, Scaled, ScaledPoints};
pub use fidelity::{Downsampling, ExponentialDecay, LinearTruncatedFidelity, WithFidelities};
pub use hierarchy::{Block, Branch, Hierarchy, Parents, Rule};
pub use index::{Index, LowRank, PositiveIndex};
pub use inputs::{Columns, Inputs, Role};
pub use latent_tasks::LatentTasks;
pub use network::InfiniteWidthBnn;
pub use periodic::Periodic;
pub(crate) use pointwise::Lazy;
pub use pointwise::{PairFunction, Point, Pointwise};
pub use profile::Profile;
pub use saas::{Saas, SaasTerm, TAU_PRIOR};
pub use scale::Scale;
pub use select::Select;
pub use sparse::{Shrinkage, Sparse, SparseLinear};
pub use spectral::{Spectral, SpectralProfile};
pub use stationary::{Matern12, Matern32, Matern52, RationalQuadratic, Rbf, Stationary};
pub use task_conditional::{FeatureTerm, TaskConditional};
pub use task_table::{TaskCovariance, TaskEntries, TaskTable};
pub use tile::{Gradient, Span, Tile};

use crate::covariance::{Covariance, Workspace};
use crate::linalg::{Scratch, check_memory};
use crate::params::{Named, Params};
use crate::rows::Rows;
use crate::{Real, Result};

/// A symmetric positive semi-definite function of two points, with its parameters.
///
/// The kernel holds `f64` parameters and priors. [`Self::bind`] turns them into [`Tiles`], which do
/// the arithmetic in either precision.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel",
    note = "wrap a `Profile` in `Stationary::new(..)` and a `PairFunction` in `Pointwise::new(..)`"
)]
pub trait Kernel: Params + Clone + Send + Sync {
    /// The kernel at fixed parameters.
    type Bound<T: Real>: Tiles<T>;

    /// The number of input columns, if the type fixes it.
    const WIDTH: Option<usize> = None;

    /// Checks that the kernel can work on these columns, and marks those that have a [`Role`].
    /// The other methods may assume that this passed, also on a kernel read from a file.
    fn check(&self, columns: Columns<'_>) -> Result<()>;

    /// Computes what depends on the parameters alone, reusing the memory in `bound`.
    ///
    /// `reference` is the training data, possibly empty. It may steer rounding, as a centre for
    /// distances does, but not the kernel's value.
    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>);

    /// The kernel on these columns of its input only, in this order.
    fn on(self, columns: impl Into<Vec<usize>>) -> Select<Self> {
        Select::new(self, columns)
    }

    /// The covariances between the rows of `a` and those of `b`.
    fn matrix(&self, a: impl Rows, b: impl Rows) -> Result<Mat<f64>> {
        let a = a.finite("a")?;
        let b = b.checked("b", a.view().ncols())?;
        let [a, b] = [a.view(), b.view()].map(|x| Inputs::transformed(x, x));
        self.validate()?;
        self.roles(a.width())?;
        check_memory::<f64>("the matrix", a.len() as u128 * b.len() as u128, "pass fewer rows")?;

        let covariance = Covariance::<_, f64>::new(self, a);
        let (left, right) = (covariance.points(a, "a")?, covariance.points(b, "b")?);
        let mut matrix = Mat::zeros(a.len(), b.len());
        covariance.fill(&left, &right, matrix.as_mut(), &mut Workspace::default());
        Ok(matrix)
    }

    /// Runs [`Self::check`] on rows of `width` columns, and returns the role of each.
    fn roles(&self, width: usize) -> Result<Vec<Role>> {
        let mut roles = vec![Role::Continuous; width];
        self.check(Columns::new(&mut roles))?;
        Ok(roles)
    }
}

/// A kernel at fixed parameters, evaluated on [`Tile`]s that fit the cache.
///
/// Once their buffers have grown, none of the methods allocates, except inside `T::gemm`, which a
/// tile with a single column must therefore avoid.
pub trait Tiles<T: Real>: Clone + Default + Send + Sync {
    /// What the kernel keeps of a set of points.
    type Points: Clone + Default + Send + Sync;

    /// Does the work that is linear in the number of points, reusing the memory in `points`.
    fn prepare(&self, inputs: Inputs<'_>, points: &mut Self::Points) -> Result<()>;

    /// Writes the tile's covariances to `out`, which has [`Tile::len`] entries.
    fn fill(&self, tile: Tile<'_, Self::Points>, out: &mut [T], scratch: &mut Scratch<T>);

    /// Returns `sum(weights ∘ K)` over the tile and adds its derivatives to `gradient`: by the
    /// parameters, and by the points of side `b` alone, since symmetry gives the other side.
    ///
    /// If `values` is given, also writes `K` there.
    fn pull_back(
        &self,
        tile: Tile<'_, Self::Points>,
        weights: &[T],
        values: Option<&mut [T]>,
        gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64;
}

/// Fails the build if a kernel of fixed dimension meets array rows of another width.
pub const fn assert_widths_agree(kernel: Option<usize>, rows: Option<usize>) {
    if let (Some(kernel), Some(rows)) = (kernel, rows) {
        assert!(kernel == rows, "the rows' width differs from the kernel's fixed dimension");
    }
}

/// The fixed dimension of two kernels on the same columns.
const fn common_width(left: Option<usize>, right: Option<usize>) -> Option<usize> {
    assert_widths_agree(left, right);
    if left.is_some() { left } else { right }
}
