//! The Cholesky factor of a posterior covariance.

use faer::MatRef;
use gp_core::linalg::Cholesky;

/// Tenfold increases of the jitter before a covariance is given up on.
const ATTEMPTS: i32 = 10;

/// The factor of a `covariance` that rounding may have left indefinite, or the largest jitter that
/// failed. Each entry's jitter starts at its own `rounding` error, so that outputs in small units
/// are not drowned by those in large ones.
pub(crate) fn jittered_root(
    covariance: MatRef<'_, f64>,
    rounding: &dyn Fn(usize) -> f64,
) -> Result<Cholesky, f64> {
    let (n, mut root) = (covariance.nrows(), Cholesky::default());
    let least = |i: usize| (1e-14 * covariance[(i, i)]).max(rounding(i)).max(1e-300);
    let mut attempt = |times: f64| {
        root.factor(n, |mut l| {
            l.copy_from_triangular_lower(covariance);
            (0..n).for_each(|i| l[(i, i)] += times * least(i));
        })
    };
    if attempt(0.0) || (0..ATTEMPTS).any(|k| attempt(10_f64.powi(k))) {
        return Ok(root);
    }
    Err(10_f64.powi(ATTEMPTS - 1) * (0..n).map(least).fold(0.0, f64::max))
}
