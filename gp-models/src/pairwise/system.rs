//! Solves with `K⁻¹ + W`, where `W = Dᵀ diag(h) D`, that invert neither `K` nor `W`.

use faer::{Accum, Mat, MatMut};
use gp_core::linalg::{Cholesky, Routines, contiguous_mut};
use gp_core::{Error, Result, vectorize};

use super::likelihood::add_edge;
use crate::posterior::mirror_lower;

/// The prior covariance `K` and the factor of a matrix `B ≥ I` that is built from it:
///
/// ```text
/// over items:        B = I + U W Uᵀ      where K = UᵀU
/// over comparisons:  B = I + E K Eᵀ      where E = diag(√h) D
/// ```
///
/// whichever is smaller. Both have the determinant of `I + K W`.
#[derive(Clone)]
pub(super) struct System {
    /// The rows of `D`, as `[winner, loser]`.
    pub(super) pairs: Vec<[usize; 2]>,
    /// `h`
    pub(super) curvatures: Vec<f64>,
    /// `K` over comparisons, `U` over items.
    prior: Mat<f64>,
    /// `D K Dᵀ` over comparisons, anything of the size of `K` over items.
    work: Mat<f64>,
    factor: Cholesky,
    small: Vec<f64>,
}

impl System {
    pub(super) fn new(items: usize, pairs: Vec<[usize; 2]>) -> Self {
        let order = items.min(pairs.len());
        Self {
            curvatures: vec![0.0; pairs.len()],
            pairs,
            prior: Mat::zeros(items, items),
            work: Mat::zeros(order, order),
            factor: Cholesky::default(),
            small: vec![0.0; order],
        }
    }

    fn is_over_items(&self) -> bool {
        self.prior.nrows() <= self.pairs.len()
    }

    /// Takes the `K` whose lower triangle `fill` writes. Returns the jitter that it needed, which
    /// starts at `jitter` times the mean variance.
    pub(super) fn set_prior(
        &mut self,
        jitter: f64,
        fill: &mut dyn FnMut(MatMut<'_, f64>),
    ) -> Result<f64> {
        let (n, over_items) = (self.prior.nrows(), self.is_over_items());
        let Self { pairs, prior, work, factor, .. } = self;
        fill(prior.as_mut());
        let variance = (0..n).map(|i| prior[(i, i)] / n as f64).sum::<f64>();
        Error::check_computed("covariance", &[variance])?;
        if !over_items {
            mirror_lower(prior.as_mut());
            for (k, &[i, j]) in pairs.iter().enumerate() {
                let (winner, loser) = (prior.col_as_slice(i), prior.col_as_slice(j));
                for (out, &[a, b]) in work.col_as_slice_mut(k).iter_mut().zip(&*pairs).skip(k) {
                    *out = (winner[a] - winner[b]) - (loser[a] - loser[b]);
                }
            }
            return Ok(0.0);
        }
        // A shift no larger than the factorisation's own rounding lets a singular `K` through, and
        // unlike jitter it is always there, so that the evidence has no jumps.
        let (rounding, mut relative) = (4.0 * n as f64 * f64::EPSILON, 0.0_f64);
        while !factor.factor(n, |mut l| {
            l.copy_from_triangular_lower(&*prior);
            (0..n).for_each(|i| l[(i, i)] += (rounding + relative) * variance + f64::MIN_POSITIVE);
        }) {
            if jitter == 0.0 || relative > 5e-3 {
                return Err(Error::NotPositiveDefinite { jitter: relative * variance });
            }
            relative = jitter.max(10.0 * relative);
        }
        let lower = factor.lower();
        for j in 0..n {
            let (root, zeros) = prior.col_as_slice_mut(j).split_at_mut(j + 1);
            root.iter_mut().zip(lower.row(j).iter()).for_each(|(out, l)| *out = *l);
            zeros.fill(0.0);
        }
        Ok(relative * variance)
    }

    /// Factorises `B` at the current curvatures.
    pub(super) fn factorize(&mut self) -> Result<()> {
        let over_items = self.is_over_items();
        let Self { pairs, curvatures, prior, work, factor, small } = self;
        let order = work.nrows();
        let succeeded = factor.factor(order, |mut b| {
            if over_items {
                times_laplacian(prior, pairs, curvatures, work);
                // `U` is upper triangular and only the lower part of `B` is wanted.
                let height = (order / 64).clamp(2, 8) * 16;
                for top in (0..order).step_by(height) {
                    let rows = height.min(order - top);
                    f64::matmul(
                        b.as_mut().submatrix_mut(top, 0, rows, top + rows),
                        Accum::Replace,
                        prior.submatrix(top, top, rows, order - top),
                        work.submatrix(0, top, top + rows, order - top).transpose(),
                        1.0,
                    );
                }
            } else {
                small.iter_mut().zip(&*curvatures).for_each(|(root, h)| *root = h.sqrt());
                for (k, column) in b.as_mut().col_iter_mut().enumerate() {
                    let column = &mut contiguous_mut(column)[k..];
                    let entries =
                        column.iter_mut().zip(&work.col_as_slice(k)[k..]).zip(&small[k..]);
                    entries.for_each(|((out, m), root)| *out = root * m * small[k]);
                }
            }
            (0..order).for_each(|i| b[(i, i)] += 1.0);
        });
        if succeeded { Ok(()) } else { Err(Error::NotPositiveDefinite { jitter: 0.0 }) }
    }

    /// `ln det (I + K W)`
    pub(super) fn log_determinant(&self) -> f64 {
        self.factor.log_determinant()
    }

    /// From `g`, writes `f = (K⁻¹ + W)⁻¹ g` and `a = g - W f`, which equals `K⁻¹ f`.
    pub(super) fn solve(&mut self, g: &[f64], f: &mut [f64], a: &mut [f64]) {
        let over_items = self.is_over_items();
        let Self { pairs, curvatures, prior, factor, small, .. } = self;
        a.copy_from_slice(g);
        if over_items {
            small.fill(0.0);
            for (i, &g) in g.iter().enumerate() {
                f64::add_scaled(small, g, &prior.col_as_slice(i)[..=i]);
            }
            factor.solve(small);
            (0..f.len()).for_each(|i| f[i] = f64::dot(&prior.col_as_slice(i)[..=i], small));
            scatter(pairs, a, |k, [i, j]| -curvatures[k] * (f[i] - f[j]));
        } else {
            (0..f.len()).for_each(|i| f[i] = f64::dot(prior.col_as_slice(i), g));
            for ((out, &[i, j]), h) in small.iter_mut().zip(&*pairs).zip(&*curvatures) {
                *out = h.sqrt() * (f[i] - f[j]);
            }
            factor.solve(small);
            scatter(pairs, a, |k, _| -curvatures[k].sqrt() * small[k]);
            (0..f.len()).for_each(|i| f[i] = f64::dot(prior.col_as_slice(i), a));
        }
    }

    /// Writes `R = (I + W K)⁻¹ W` to `gain`, and the posterior variance of each comparison's
    /// difference to `variances`, or 0 where it has no curvature.
    pub(super) fn invert(&mut self, gain: &mut Mat<f64>, variances: &mut [f64]) {
        let over_items = self.is_over_items();
        let Self { pairs, curvatures, prior, work, factor, .. } = self;
        gain.fill(0.0);
        if over_items {
            // `C = Uᵀ B⁻¹ U`, then `R = W - W C W`.
            work.copy_from(&*prior);
            factor.solve_lower_matrix(work.as_mut());
            f64::add_gram(gain.as_mut(), work.transpose(), -1.0);
            mirror_lower(gain.as_mut());
            for (variance, &[i, j]) in variances.iter_mut().zip(&*pairs) {
                *variance = 2.0 * gain[(i, j)] - gain[(i, i)] - gain[(j, j)];
            }
            times_laplacian(gain, pairs, curvatures, work);
            gain.copy_from(work.transpose());
            times_laplacian(gain, pairs, curvatures, work);
            std::mem::swap(gain, work);
            pairs.iter().zip(&*curvatures).for_each(|(&pair, &h)| add_edge(gain, pair, h));
        } else {
            // `R = Eᵀ B⁻¹ E`, and `h diag(D C Dᵀ) = 1 - diag(B⁻¹)`.
            let (mut copy, spare) = (factor.clone(), &mut Default::default());
            let inverse = copy.invert(spare);
            let roots: Vec<f64> = curvatures.iter().map(|h| h.sqrt()).collect();
            let mut column = vec![0.0; gain.nrows()];
            for (k, (&[i, j], &h)) in pairs.iter().zip(&*curvatures).enumerate() {
                variances[k] =
                    if h > f64::MIN_POSITIVE { (1.0 - inverse[(k, k)]) / h } else { 0.0 };
                column.fill(0.0);
                scatter(pairs, &mut column, |l, _| roots[l] * inverse[(k.max(l), k.min(l))]);
                f64::add_scaled(gain.col_as_slice_mut(i), roots[k], &column);
                f64::add_scaled(gain.col_as_slice_mut(j), -roots[k], &column);
            }
        }
    }
}

/// Adds `Dᵀ v` to `out`, where `value` gives `v` for each comparison.
pub(super) fn scatter(
    pairs: &[[usize; 2]],
    out: &mut [f64],
    value: impl Fn(usize, [usize; 2]) -> f64,
) {
    for (k, &[i, j]) in pairs.iter().enumerate() {
        let value = value(k, [i, j]);
        out[i] += value;
        out[j] -= value;
    }
}

/// `out = x W`, in a few operations a row for each comparison of two different items.
fn times_laplacian(x: &Mat<f64>, pairs: &[[usize; 2]], curvatures: &[f64], out: &mut Mat<f64>) {
    out.fill(0.0);
    vectorize!(_simd => for (&[i, j], &h) in pairs.iter().zip(curvatures) {
        let (to_i, to_j) = out.as_mut().two_cols_mut(i, j);
        let to = [to_i, to_j].map(contiguous_mut);
        let ([to_i, to_j], from) = (to, x.col_as_slice(i).iter().zip(x.col_as_slice(j)));
        for ((to_i, to_j), (a, b)) in to_i.iter_mut().zip(to_j).zip(from) {
            let flow = h * (a - b);
            *to_i += flow;
            *to_j -= flow;
        }
    })
}
