//! Looking ahead: what a model would believe after observations that have not been made.
//!
//! The noisy posterior at `k` new points has the factor `L`, and base sample `z` stands for the
//! outcomes `mean + L z`. With `C` the present posterior covariance and `B = L⁻¹ C(new, x)`:
//!
//! ```text
//! fantasy mean(x) = mean(x) + Bᵀ z          fantasy covariance(x, x) = C(x, x) - Bᵀ B
//! ```
//!
//! So all fantasies borrow the model's factor and share `L`, and nothing of size `n²` is copied.
//! For an exact model, making them costs `O(n² k)` and a query `O(n² + S k)` a point. Under a
//! nonlinear outcome transform this holds on the transformed scale, and in a mixture for each
//! member, which draws outcomes of its own from the same base samples.
//!
//! ```
//! use gp_models::{posterior::Sampler, prelude::*};
//!
//! let gp = SingleTaskGp::fit(&[0.0, 0.4, 1.0], &[0.0, 1.0, 0.5])?;
//! let fantasies = gp.fantasize(&[0.7], &FantasyPlan::sampled(16, Sampler::Sobol(0)))?;
//! let ahead = fantasies.predict(&[0.6, 0.8])?;
//! assert_eq!(ahead.mean.shape(), (16, 2));
//! assert!(ahead.variance[(0, 0)] < gp.predict(&[0.6])?.variance()[0]);
//! # Ok::<(), gp_models::Error>(())
//! ```

mod batch;
mod branch;
mod models;
mod observed;
mod plan;

pub use batch::{Fantasies, FantasyGradient, FantasyMoments};
use faer::{Mat, MatRef};
use gp_core::rows::Rows;
use gp_core::{Error, Result, threads};
pub use observed::Fantasy;
pub use plan::FantasyPlan;

use crate::model::{Condition, Query};
use crate::posterior::Posterior;

/// A model that can look ahead. Any [`Condition`] model with inferred noise joins by
/// `impl Fantasize for MyModel {}`.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot make fantasies")]
pub trait Fantasize: Condition {
    /// The models that would result from observing the `k` rows `x`, one for each set of outcomes
    /// in `plan`.
    fn fantasize(&self, x: impl Rows, plan: &FantasyPlan) -> Result<Fantasies<'_, Self>> {
        Fantasies::new(self, x.finite("x")?.view(), plan)
    }

    /// [`Self::fantasize`] at each set of points, in parallel and with the same base samples.
    fn fantasize_each<X: Rows + Sync>(
        &self,
        batches: &[X],
        plan: &FantasyPlan,
    ) -> Result<Vec<Fantasies<'_, Self>>> {
        /// The least that one set costs, in floating-point operations.
        const FLOPS_EACH: f64 = 2e5;
        let flops = FLOPS_EACH * batches.len() as f64;
        threads::map_sized(flops, batches, |x| self.fantasize(x, plan)).into_iter().collect()
    }

    /// Adds one fantasy to the copy that [`Fantasies::model`] made. A model with known noise or
    /// with parts replaces this, and hands each part its share.
    fn absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()> {
        fantasy.add_to(self, false)
    }

    /// The joint posterior at the checked rows `new`, which are to be observed, and then at those
    /// of `x`, for all outputs. A model replaces this if its input transforms tell the two apart.
    fn joint_ahead(
        &self,
        new: MatRef<'_, f64>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'_>> {
        self.joint(stack_rows(new, x)?.as_ref(), query)
    }
}

/// The rows of `new`, then those of `x`.
pub(crate) fn stack_rows(new: MatRef<'_, f64>, x: MatRef<'_, f64>) -> Result<Mat<f64>> {
    if x.nrows() > 0 {
        Error::check_size("x", "columns", new.ncols(), x.ncols())?;
    }
    let k = new.nrows();
    Ok(Mat::from_fn(
        k + x.nrows(),
        new.ncols(),
        |i, j| if i < k { new[(i, j)] } else { x[(i - k, j)] },
    ))
}
