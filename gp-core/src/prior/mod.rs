//! Prior densities on the natural values of parameters.
//!
//! No Jacobian is added for the coordinates that an optimiser uses, and bounds do not renormalise
//! a prior. Options are checked when a model is built.

mod lkj;
mod matrix;
mod shifted;
mod univariate;

pub use lkj::{Lkj, LkjDensity};
pub use matrix::{AnyMatrixPrior, Correlations, MatrixPrior};
use serde::{Deserialize, Serialize};
pub use shifted::Shifted;
pub use univariate::{
    AnyPrior, Beta, Gamma, HalfCauchy, HalfNormal, LogNormal, Normal, SmoothedBox, Uniform,
};

use crate::Result;
use crate::random::Rng;

/// A normalised density on one number. On a vector parameter it applies to each entry.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a prior",
    note = "use one from `gp_models::prior`, such as `Gamma::new(3.0, 6.0)`, or implement `Prior`"
)]
pub trait Prior: Send + Sync {
    /// The log density at `x` and its derivative; `(-∞, 0)` outside the support.
    fn log_density_and_slope(&self, x: f64) -> (f64, f64);

    /// A draw, from which a fit can restart.
    fn sample(&self, rng: &mut Rng) -> Option<f64>;

    /// A closed interval outside which the density is zero. Fits stay inside it.
    fn support(&self) -> (f64, f64) {
        (f64::NEG_INFINITY, f64::INFINITY)
    }

    /// Checks the options.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// False only for the absence of a prior.
    fn is_proper(&self) -> bool {
        true
    }

    /// The name by which a saved model recognises this kind of prior.
    fn name(&self) -> &'static str {
        let path = std::any::type_name::<Self>().split('<').next().unwrap_or_default();
        path.rsplit("::").next().unwrap_or_default()
    }
}

/// The absence of a prior: it adds nothing to the log posterior.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct NoPrior;

impl Prior for NoPrior {
    #[inline]
    fn log_density_and_slope(&self, _: f64) -> (f64, f64) {
        (0.0, 0.0)
    }
    fn sample(&self, _: &mut Rng) -> Option<f64> {
        None
    }
    fn is_proper(&self) -> bool {
        false
    }
}
