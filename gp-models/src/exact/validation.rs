//! Cross-validation in closed form (Rasmussen and Williams 2006, section 5.4.2).

use gp_core::kernel::Kernel;
use gp_core::likelihood::Likelihood;
use gp_core::linalg::Buffer;
use gp_core::mean::Mean;
use gp_core::{Error, Real, Result};

use super::Gp;

/// The distribution of each observation given others, on the user's scale.
#[derive(Clone, Debug, PartialEq)]
pub struct HeldOut {
    mean: Vec<f64>,
    variance: Vec<f64>,
}

impl HeldOut {
    /// The mean for each row.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The variance for each row, observation noise included.
    pub fn variance(&self) -> &[f64] {
        &self.variance
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Gp<K, M, L, T> {
    /// Predicts each observation from all the others, in `O(n³)` for all together. Parameters and
    /// transforms stay as they were fitted on all rows.
    pub fn leave_one_out(&self) -> Result<HeldOut> {
        let mut factor = self.factor.clone();
        let precision = factor.invert(&mut Buffer::default());
        let moments =
            self.outcome.maps(self.data.raw_x())?.into_iter().enumerate().map(|(i, map)| {
                let variance = precision[(i, i)].widen().recip();
                let moments = map
                    .moments(self.data.z[i] - self.solution.alpha[i].widen() * variance, variance);
                (moments.mean, moments.variance)
            });
        let (mean, variance): (Vec<_>, Vec<_>) = moments.unzip();
        Error::check_computed("held-out mean", &mean)?;
        Error::check_computed("held-out variance", &variance)?;
        Ok(HeldOut { mean, variance })
    }
}
