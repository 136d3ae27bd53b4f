use gp_core::Result;
use gp_core::rows::Rows;

use crate::exact::Gp;
use crate::model::Builder;

/// The default model, with BoTorch's priors. Choose it for continuous inputs and one outcome.
///
/// Inputs are normalised and outcomes standardised. The kernel is a
/// [dimension-scaled](gp_core::kernel::Stationary::with_dimension_scaled_prior) RBF with no output
/// scale, the mean is a constant, and the noise is [inferred](gp_core::likelihood::Noise).
/// [`Gp::builder`] changes any of these.
pub type SingleTaskGp = Gp;

impl SingleTaskGp {
    /// Fits the default model to raw data, by maximising the log posterior.
    pub fn fit(x: impl Rows, y: impl Rows) -> Result<Self> {
        Self::builder().fit(x, y)
    }
}
