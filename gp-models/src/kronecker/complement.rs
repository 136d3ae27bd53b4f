//! The exact route for few gaps: a Cholesky factor of `H_MM`.
//!
//! Between gaps `(i, s)` and `(i', s')`, `H = Σⱼ Wₛⱼ Wₛ'ⱼ Σₐ Uᵢₐ Uᵢ'ₐ / Dₐⱼ`. Summing one side at a
//! time, neither the matrix nor its pullback needs a table for each gap.

use faer::{Accum, Mat, MatMut, MatRef};
use gp_core::linalg::{Buffer, Cholesky, Routines, contiguous};
use gp_core::{Result, threads, vectorize};

use super::gaps::{Gaps, Side};
use super::spectrum::{Slopes, Spectrum};
use super::structure::OutputNoise;
use super::tensor::{multiply, multiply_here, scale_columns, scale_rows, view, view_mut};
use crate::posterior::mirror_lower;

/// Eigenvectors that one pass over the inverse serves.
pub(super) const BATCH: usize = 16;

pub(super) fn factorise(spectrum: &Spectrum, gaps: &Gaps, factor: &mut Cholesky) -> Result<()> {
    let (basis, (n, t)) = (gaps.points.basis.as_ref(), spectrum.reciprocals().shape());
    let [mut scaled, mut by_point, mut by_gap] = <[Buffer<f64>; 3]>::default();
    let step_rows = gaps.step_rows(0..gaps.len());
    let fill = |mut matrix: MatMut<'_, f64>| {
        for (group, run) in gaps.runs().enumerate() {
            let (points, below) = (basis.nrows() - group, gaps.len() - run.start);
            let own: Vec<_> = basis.row(group).iter().copied().collect();
            scale_rows(view_mut(scaled.sized(n * t), n), &own, spectrum.reciprocals());
            let later = basis.subrows(group, points);
            multiply(view_mut(by_point.sized(points * t), points), later, view(&scaled, n));
            let columns = by_gap.sized(below * t).chunks_mut(below).zip(by_point.chunks(points));
            for (j, (out, by_point)) in columns.enumerate() {
                let own = step_rows.col_as_slice(j).iter().zip(&gaps.points.group).skip(run.start);
                out.iter_mut().zip(own).for_each(|(out, (w, g))| *out = w * by_point[g - group]);
            }
            multiply(
                matrix.as_mut().submatrix_mut(run.start, run.start, below, run.len()),
                view(&by_gap, below),
                step_rows.subrows(run.start, run.len()).transpose(),
            );
        }
    };
    factor.factor_with_jitter(gaps.len(), fill).map(drop)
}

/// Adds the derivatives of `-½ ln det H_MM` in the spectrum's basis. It consumes the factor.
pub(super) fn add_slopes(
    spectrum: &Spectrum,
    gaps: &Gaps,
    factor: &mut Cholesky,
    spare: &mut Buffer<f64>,
    Slopes { by_kernel, by_outputs }: &mut Slopes,
) {
    let mut inverse = factor.invert(spare);
    mirror_lower(inverse.as_mut());
    let (inverse, reciprocals) = (inverse.as_ref(), spectrum.reciprocals());
    let transposed = reciprocals.transpose().to_owned();
    let (Gaps { points, steps, .. }, by_steps) = (gaps, by_outputs.factors[0].as_mut());
    let (step_values, point_values) = (&spectrum.outputs.values, &spectrum.points.values);
    let mut along_points =
        || contract(inverse, (points, steps), reciprocals, step_values, by_kernel.as_mut());
    let along_steps =
        || contract(inverse, (steps, points), transposed.as_ref(), point_values, by_steps);
    let work = (gaps.len() as f64).powi(2) * (step_values.len() + point_values.len()) as f64;
    let (by_noise, _) = match threads::for_work(work) {
        1 => (along_points(), along_steps()),
        _ => threads::join(along_points, along_steps),
    };
    by_outputs.noise = OutputNoise::Level(by_outputs.noise.by_level() + by_noise);
}

/// Adds `½ Σⱼ valuesⱼ Mⱼᵀ Rⱼ Mⱼ` to `out`, and returns `½ Σⱼ tr(Mⱼᵀ Rⱼ Mⱼ)`. Here `j` runs over the
/// other side's eigenvectors, `Rⱼ` is the inverse weighted by one of them and summed within the
/// own side's groups, and `Mⱼ` is the own basis times column `j` of `1 / D`.
fn contract(
    inverse: MatRef<'_, f64>,
    (own, other): (&Side, &Side),
    reciprocals: MatRef<'_, f64>,
    values: &[f64],
    mut out: MatMut<'_, f64>,
) -> f64 {
    let (groups, size) = own.basis.shape();
    let mut members = vec![Vec::new(); groups];
    own.group.iter().enumerate().for_each(|(gap, &group)| members[group].push(gap));
    let (mut sums, mut summed) = (vec![[0.0; BATCH]; groups * groups], Mat::zeros(groups, groups));
    let (mut scaled, mut mixed) = (vec![0.0; groups * size], vec![0.0; groups * size]);
    let mut trace = 0.0;
    for first in (0..values.len()).step_by(BATCH) {
        let count = BATCH.min(values.len() - first);
        let weigh = |&group: &usize| {
            std::array::from_fn(|k| if k < count { other.basis[(group, first + k)] } else { 0.0 })
        };
        let weights: Vec<_> = other.group.iter().map(weigh).collect();
        sum_within_groups(inverse, &members, &weights, &mut sums);
        for (k, j) in (first..first + count).enumerate() {
            for (g, sums) in sums.chunks(groups).enumerate() {
                let below = summed.col_as_slice_mut(g)[g..].iter_mut();
                below.zip(&sums[g..]).for_each(|(out, sums)| *out = sums[k]);
            }
            mirror_lower(summed.as_mut());
            let column = contiguous(reciprocals.col(j));
            scale_columns(view_mut(&mut scaled, groups), own.basis.as_ref(), column);
            multiply_here(view_mut(&mut mixed, groups), summed.as_ref(), view(&scaled, groups));
            let (left, right) = (view(&scaled, groups).transpose(), view(&mixed, groups));
            f64::gemm(out.as_mut(), Accum::Add, left, right, 0.5 * values[j]);
            trace += f64::dot(&scaled, &mixed);
        }
    }
    0.5 * trace
}

/// Writes the lower triangle of `Σ inverse[m, m'] weights[m] weights[m']` over pairs of groups.
fn sum_within_groups(
    inverse: MatRef<'_, f64>,
    members: &[Vec<usize>],
    weights: &[[f64; BATCH]],
    sums: &mut [[f64; BATCH]],
) {
    vectorize!(_simd => for (group, sums) in sums.chunks_mut(members.len()).enumerate() {
        sums[group..].fill([0.0; BATCH]);
        for &gap in &members[group] {
            let column = contiguous(inverse.col(gap));
            for (sum, others) in sums[group..].iter_mut().zip(&members[group..]) {
                let mut partial = [0.0; BATCH];
                for &other in others {
                    let (entry, weights) = (column[other], &weights[other]);
                    for k in 0..BATCH {
                        partial[k] += entry * weights[k];
                    }
                }
                for k in 0..BATCH {
                    sum[k] += partial[k] * weights[gap][k];
                }
            }
        }
    })
}
