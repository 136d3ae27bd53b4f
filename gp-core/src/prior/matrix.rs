use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::{AnyPrior, Lkj, NoPrior, Prior};
use crate::Result;

/// A density on a covariance matrix, such as that between tasks.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a prior on a matrix",
    note = "use `Lkj::new(eta, sd_prior)`, or wrap a scalar prior in `Correlations::new(..)`"
)]
pub trait MatrixPrior: Clone + Send + Sync {
    /// The log density at the symmetric `matrix`. Overwrites `slopes`, of the same shape, with the
    /// symmetric `G` for which `d log p = sum(G ∘ d matrix)`. Outside the support the result is `-∞`.
    fn log_density_and_slopes(&self, matrix: MatRef<'_, f64>, slopes: MatMut<'_, f64>) -> f64;

    /// Checks the options.
    fn check_options(&self) -> Result<()> {
        Ok(())
    }

    /// True only for the absence of a prior.
    fn is_absent(&self) -> bool {
        false
    }
}

impl MatrixPrior for NoPrior {
    fn log_density_and_slopes(&self, _: MatRef<'_, f64>, mut slopes: MatMut<'_, f64>) -> f64 {
        slopes.fill(0.0);
        0.0
    }

    fn is_absent(&self) -> bool {
        true
    }
}

/// A scalar prior on each correlation `Σᵢⱼ / √(Σᵢᵢ Σⱼⱼ)` below the diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Correlations<P> {
    each: P,
}

impl<P: Prior> Correlations<P> {
    /// Puts `each` on every correlation.
    pub const fn new(each: P) -> Self {
        Self { each }
    }
}

impl<P: Prior + Clone> MatrixPrior for Correlations<P> {
    fn log_density_and_slopes(&self, matrix: MatRef<'_, f64>, mut slopes: MatMut<'_, f64>) -> f64 {
        slopes.fill(0.0);
        let mut total = 0.0;
        for (i, j) in (0..matrix.nrows()).flat_map(|i| (0..i).map(move |j| (i, j))) {
            let scale = (matrix[(i, i)].sqrt() * matrix[(j, j)].sqrt()).recip();
            let correlation = matrix[(i, j)] * scale;
            let (density, slope) = self.each.log_density_and_slope(correlation);
            total += density;
            (slopes[(i, j)], slopes[(j, i)]) = (0.5 * slope * scale, 0.5 * slope * scale);
            for k in [i, j] {
                slopes[(k, k)] -= 0.5 * slope * correlation / matrix[(k, k)];
            }
        }
        if total.is_nan() { f64::NEG_INFINITY } else { total }
    }

    fn check_options(&self) -> Result<()> {
        self.each.check()
    }
}

/// One of the built-in priors on a matrix, or none, chosen at run time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnyMatrixPrior {
    /// No prior.
    #[default]
    None,
    /// See [`Correlations`].
    Correlations(Correlations<AnyPrior>),
    /// See [`Lkj`].
    Lkj(Lkj<AnyPrior>),
}

impl From<NoPrior> for AnyMatrixPrior {
    fn from(_: NoPrior) -> Self {
        Self::None
    }
}

impl<P: Into<AnyPrior>> From<Correlations<P>> for AnyMatrixPrior {
    fn from(prior: Correlations<P>) -> Self {
        Self::Correlations(Correlations::new(prior.each.into()))
    }
}

impl<P: Into<AnyPrior>> From<Lkj<P>> for AnyMatrixPrior {
    fn from(prior: Lkj<P>) -> Self {
        Self::Lkj(prior.map_sd_prior(P::into))
    }
}

impl MatrixPrior for AnyMatrixPrior {
    fn log_density_and_slopes(&self, matrix: MatRef<'_, f64>, slopes: MatMut<'_, f64>) -> f64 {
        match self {
            Self::None => NoPrior.log_density_and_slopes(matrix, slopes),
            Self::Correlations(prior) => prior.log_density_and_slopes(matrix, slopes),
            Self::Lkj(prior) => prior.log_density_and_slopes(matrix, slopes),
        }
    }

    fn check_options(&self) -> Result<()> {
        match self {
            Self::None => Ok(()),
            Self::Correlations(prior) => prior.check_options(),
            Self::Lkj(prior) => prior.check_options(),
        }
    }

    fn is_absent(&self) -> bool {
        *self == Self::None
    }
}
