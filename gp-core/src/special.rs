//! Scalar special functions that stay accurate in the tails.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

/// `ln √(2π)`.
pub const LN_SQRT_TAU: f64 = 0.918_938_533_204_672_7;

/// Below this, `Φ` is taken from its asymptotic series.
const FAR_TAIL: f64 = -20.0;

/// The standard normal density `φ(z)`.
pub fn normal_pdf(z: f64) -> f64 {
    (-0.5 * z * z - LN_SQRT_TAU).exp()
}

/// The standard normal distribution function `Φ(z)`.
pub fn normal_cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z * FRAC_1_SQRT_2)
}

/// `Φ⁻¹(p)`.
pub fn normal_quantile(p: f64) -> f64 {
    -SQRT_2 * statrs::function::erf::erfc_inv(2.0 * p)
}

/// `ln Φ(z)`.
pub fn ln_normal_cdf(z: f64) -> f64 {
    if z <= FAR_TAIL {
        -0.5 * z * z - LN_SQRT_TAU - (-z).ln() + (-mills_deficit(z)).ln_1p()
    } else if z > 0.0 {
        (-normal_cdf(-z)).ln_1p()
    } else {
        normal_cdf(z).ln()
    }
}

/// `φ(z) / Φ(z)`, the slope of [`ln_normal_cdf`].
pub fn normal_hazard(z: f64) -> f64 {
    if z <= FAR_TAIL { -z / (1.0 - mills_deficit(z)) } else { normal_pdf(z) / normal_cdf(z) }
}

/// `1 + z Φ(z) / φ(z)` for negative `z`, without the cancellation far in the tail.
pub fn mills_deficit(z: f64) -> f64 {
    if z > FAR_TAIL {
        return 1.0 + z * normal_cdf(z) / normal_pdf(z);
    }
    // 1/z² - 3/z⁴ + 15/z⁶ - ..., nested from the last term.
    (1..=12).rev().fold(0.0, |rest, k| f64::from(2 * k - 1) / (z * z) * (1.0 - rest))
}

/// `ln(1 + eˣ)`.
pub fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// The inverse of [`softplus`].
pub fn inverse_softplus(y: f64) -> f64 {
    y + (-(-y).exp_m1()).ln()
}

/// `1 / (1 + e⁻ˣ)`, the slope of [`softplus`].
pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// `ln Γ(x)`.
pub fn ln_gamma(x: f64) -> f64 {
    libm::lgamma(x)
}

/// The slope of [`ln_gamma`].
pub fn digamma(x: f64) -> f64 {
    statrs::function::gamma::digamma(x)
}
