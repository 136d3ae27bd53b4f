use std::f64::consts::PI;

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::{Gamma, MatrixPrior, Prior};
use crate::special::ln_gamma;
use crate::{Error, Result};

/// The LKJ prior on a covariance `Σ` (Lewandowski, Kurowicka and Joe 2009): a density
/// proportional to `det(R)^(eta - 1)` on its correlations `R`, and `P` on each `√Σᵢᵢ`.
///
/// `eta = 1` is uniform over correlation matrices; larger values favour weak correlations.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lkj<P = Gamma> {
    eta: f64,
    sd_prior: P,
    density: LkjDensity,
}

/// The variable whose density an [`Lkj`] prior evaluates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LkjDensity {
    /// The correlation matrix.
    #[default]
    Correlation,
    /// Its Cholesky factor `L`, which adds `Σ (n - 1 - i) ln Lᵢᵢ` and so depends on the order of
    /// the rows. GPyTorch evaluates this one.
    Cholesky,
}

impl Default for Lkj {
    /// `eta = 0.5`, with `Gamma(1, 0.15)` on the standard deviations.
    fn default() -> Self {
        Self::new(0.5, Gamma::new(1.0, 0.15))
    }
}

impl<P> Lkj<P> {
    /// The prior with a positive `eta`, and `sd_prior` on each standard deviation.
    pub const fn new(eta: f64, sd_prior: P) -> Self {
        Self { eta, sd_prior, density: LkjDensity::Correlation }
    }

    /// Evaluates this density instead of that of the correlation matrix.
    pub fn density(self, density: LkjDensity) -> Self {
        Self { density, ..self }
    }

    /// The same with another `eta`.
    pub fn with_eta(self, eta: f64) -> Self {
        Self { eta, ..self }
    }

    /// The same with another prior on the standard deviations.
    pub fn with_sd_prior<Q>(self, sd_prior: Q) -> Lkj<Q> {
        self.map_sd_prior(|_| sd_prior)
    }

    pub(super) fn map_sd_prior<Q>(self, change: impl FnOnce(P) -> Q) -> Lkj<Q> {
        Lkj { eta: self.eta, sd_prior: change(self.sd_prior), density: self.density }
    }

    fn log_normaliser(&self, n: usize) -> f64 {
        let half = |count: usize| 0.5 * count as f64;
        let term = |k| {
            half(k) * PI.ln() + ln_gamma(self.eta + half(n - 1 - k))
                - ln_gamma(self.eta + half(n - 1))
        };
        (1..n).map(term).sum()
    }
}

impl<P: Prior + Clone> MatrixPrior for Lkj<P> {
    /// With `Σ = L Lᵀ`, both densities are `Σ cᵢ ln(Lᵢᵢ² / Σᵢᵢ)`, whose slopes are
    /// `L⁻ᵀ diag(c) L⁻¹ - diag(cᵢ / Σᵢᵢ)`.
    fn log_density_and_slopes(&self, matrix: MatRef<'_, f64>, mut slopes: MatMut<'_, f64>) -> f64 {
        let n = matrix.nrows();
        let power = |i: usize| match self.density {
            LkjDensity::Correlation => self.eta - 1.0,
            LkjDensity::Cholesky => self.eta - 1.0 + 0.5 * (n - 1 - i) as f64,
        };
        if !inverse_root(matrix, slopes.as_mut()) {
            slopes.fill(0.0);
            return f64::NEG_INFINITY;
        }
        let mut total = -self.log_normaliser(n);
        // Row `i` of the product reads only rows `i..` of `L⁻¹`, and its diagonal entry last.
        for i in 0..n {
            let (variance, sd) = (matrix[(i, i)], matrix[(i, i)].sqrt());
            let (density, slope) = self.sd_prior.log_density_and_slope(sd);
            total += density - 2.0 * power(i) * (slopes[(i, i)] * sd).ln();
            for j in 0..=i {
                let sum = (i..n).map(|k| power(k) * slopes[(k, i)] * slopes[(k, j)]).sum();
                (slopes[(i, j)], slopes[(j, i)]) = (sum, sum);
            }
            slopes[(i, i)] += 0.5 * slope / sd - power(i) / variance;
        }
        total
    }

    fn check_options(&self) -> Result<()> {
        if !(self.eta > 0.0 && self.eta.is_finite()) {
            return Err(Error::option("eta", format!("{} is not a positive number", self.eta)));
        }
        self.sd_prior.check()
    }
}

/// Writes `L⁻¹` to the lower triangle of `out`, unless `matrix` is not positive definite. It needs
/// no other memory, which a prior has none of.
fn inverse_root(matrix: MatRef<'_, f64>, mut out: MatMut<'_, f64>) -> bool {
    for i in 0..matrix.nrows() {
        // Row `i` of `L` is the inverse of the leading block times the column above the pivot.
        let mut pivot = matrix[(i, i)];
        for j in 0..i {
            out[(i, j)] = (0..=j).map(|k| out[(j, k)] * matrix[(i, k)]).sum();
            pivot -= out[(i, j)] * out[(i, j)];
        }
        if !(pivot > 0.0) {
            return false;
        }
        out[(i, i)] = pivot.sqrt().recip();
        for j in 0..i {
            out[(i, j)] = -out[(i, i)] * (j..i).map(|k| out[(i, k)] * out[(k, j)]).sum::<f64>();
        }
    }
    true
}
