//! The Cholesky factor of a posterior covariance: finding it, sampling with it, differentiating it.

use faer::{Accum, Mat, MatMut, MatRef};
use gp_core::linalg::{Cholesky, Routines, product};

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

/// `samples += base Lᵀ`, a band of `L`'s rows at a time, which skips most of its zeros.
pub(super) fn correlate(root: &Cholesky, base: MatRef<'_, f64>, mut samples: MatMut<'_, f64>) {
    let (lower, n) = (root.to_matrix(), root.order());
    let band = (n / 8).next_multiple_of(12).max(48);
    for first in (0..n).step_by(band) {
        let end = n.min(first + band);
        let (out, rows) = (samples.as_mut().get_mut(.., first..end), lower.get(first..end, ..end));
        f64::matmul(out, Accum::Add, base.subcols(0, end), rows.transpose(), 1.0);
    }
}

/// Turns derivatives by a Cholesky factor into those by its matrix, not yet symmetric, as in
/// Murray (2016): `L⁻ᵀ Φ(Lᵀ L̄) L⁻¹`, where `Φ` keeps the lower triangle and halves the diagonal.
pub(crate) fn pull_back_root(root: &Cholesky, by_root: MatRef<'_, f64>) -> Mat<f64> {
    // The upper triangle of `by_root` cannot reach the lower one of this product.
    let mut inner = product(root.to_matrix().transpose(), by_root);
    for j in 0..root.order() {
        inner.col_as_slice_mut(j)[..j].fill(0.0);
        inner[(j, j)] *= 0.5;
    }
    root.solve_upper_matrix(inner.as_mut());
    let mut by_matrix = inner.transpose().to_owned();
    root.solve_upper_matrix(by_matrix.as_mut());
    by_matrix
}
