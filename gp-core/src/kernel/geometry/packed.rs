//! The metric by GEMM: `‖a - b‖² = ‖a‖² + ‖b‖² - 2 a·b`.
//!
//! That cancels for pairs that are close beside their norms, in the distance and in its pullback
//! alike. Such pairs are found by a vector test and done again by differences.

use faer::{Accum, MatMut, MatRef};

use super::{FeatureAdjoint, Metric};
use crate::kernel::{ScaledPoints, Tile};
use crate::linalg::Scratch;
use crate::simd::Lanes;
use crate::{Real, vectorize};

type Pairs<'a, T> = Tile<'a, ScaledPoints<T>>;

/// A pair is close if its squared distance is under this share of `‖a‖² + ‖b‖²`, which bounds the
/// relative error of the others by the precision over the share.
fn close_share<T: Real>() -> T {
    T::of(if T::DOUBLE { 1e-3 } else { 2e-2 })
}

fn sides<T: Real>(tile: Pairs<'_, T>) -> (MatRef<'_, T>, MatRef<'_, T>) {
    (
        tile.a.features.matrix().get(tile.rows(), ..),
        tile.b.features.matrix().get(tile.columns(), ..),
    )
}

/// Calls `visit(row, column)` for each pair whose entry of `distances` marks it as close.
#[inline(always)]
fn for_close_pairs<T: Real>(
    tile: Pairs<'_, T>,
    distances: &mut [T],
    mut visit: impl FnMut(usize, usize, &mut T),
) {
    let (norms, share) = (&tile.a.norms[tile.rows()], close_share::<T>());
    let columns = distances.chunks_mut(tile.span.rows).zip(&tile.b.norms[tile.columns()]);
    vectorize!(simd => for (column, (distances, &other)) in columns.enumerate() {
        let lanes = Lanes::<T, _>::count(simd);
        for (chunk, (distances, norms)) in distances.chunks_mut(lanes).zip(norms.chunks(lanes)).enumerate() {
            let limit = (Lanes::load(simd, norms) + Lanes::splat(simd, other)) * Lanes::splat(simd, share);
            if Lanes::load(simd, distances).any_less(limit) {
                for (lane, (distance, &norm)) in distances.iter_mut().zip(norms).enumerate() {
                    if *distance < (norm + other) * share {
                        visit(chunk * lanes + lane, column, distance);
                    }
                }
            }
        }
    })
}

pub(super) fn measure<T: Real>(metric: Metric, tile: Pairs<'_, T>, out: &mut [T]) {
    let ((a, b), rows) = (sides(tile), tile.span.rows);
    if metric == Metric::InnerProduct {
        let out = MatMut::from_column_major_slice_mut(out, rows, tile.span.columns);
        return T::gemm(out, Accum::Replace, a, b.transpose(), T::of(1.0));
    }
    for (out, &other) in out.chunks_mut(rows).zip(&tile.b.norms[tile.columns()]) {
        out.iter_mut().zip(&tile.a.norms[tile.rows()]).for_each(|(out, &norm)| *out = norm + other);
    }
    let matrix = MatMut::from_column_major_slice_mut(out, rows, tile.span.columns);
    T::gemm(matrix, Accum::Add, a, b.transpose(), T::of(-2.0));
    let same_set = std::ptr::eq(tile.a, tile.b);
    for_close_pairs(tile, out, |i, j, distance| {
        *distance = T::of(0.0);
        if !(same_set && tile.span.first_row + i == tile.span.first_column + j) {
            let gaps = a.row(i).iter().zip(b.row(j).iter()).map(|(&a, &b)| a - b);
            *distance = gaps.map(|gap| gap * gap).sum();
        }
    });
}

pub(super) fn pull_back<T: Real>(
    metric: Metric,
    tile: Pairs<'_, T>,
    distances: &mut [T],
    weights: &mut [T],
    mut out: FeatureAdjoint<'_, T>,
    scratch: &mut Scratch<T>,
) {
    let ((a, b), (rows, columns)) = (sides(tile), (tile.span.rows, tile.span.columns));
    let (width, is_distance) = (a.ncols(), metric == Metric::SquaredDistance);
    if is_distance {
        for_close_pairs(tile, distances, |i, j, distance| {
            let weight = std::mem::take(&mut weights[j * rows + i]);
            if *distance > T::of(0.0) {
                add_pair(weight, a.row(i), b.row(j), j, &mut out);
            }
        });
    }
    scratch.with(columns * width + rows + columns, |memory, _| {
        // `moments[j, k] = Σᵢ weights[i, j] a[i, k]`
        let (moments, sums) = memory.split_at_mut(columns * width);
        let product = MatMut::from_column_major_slice_mut(moments, columns, width);
        let transposed = MatRef::from_row_major_slice(weights, columns, rows);
        T::gemm(product, Accum::Replace, transposed, a, T::of(1.0));

        let (row_sums, column_sums) = sums.split_at_mut(rows);
        row_sums.fill(T::of(0.0));
        if is_distance {
            for (weights, sum) in weights.chunks(rows).zip(column_sums.iter_mut()) {
                T::add_scaled(row_sums, T::of(1.0), weights);
                *sum = T::of(T::total(weights));
            }
        }
        let features = tile.a.features.each().zip(tile.b.features.each());
        for (k, ((a, b), moments)) in features.zip(moments.chunks_mut(columns)).enumerate() {
            let (a, b) = (&a[tile.rows()], &b[tile.columns()]);
            let mut term = T::dot(moments, b);
            if is_distance {
                term =
                    weighted_squares(row_sums, a) + weighted_squares(column_sums, b) - 2.0 * term;
            }
            if let Some(total) = out.terms.get_mut(k) {
                *total += T::of(term);
            }
            for (j, point) in out.by_point.chunks_mut(width).enumerate() {
                let slope = T::of(2.0) * (column_sums[j] * b[j] - moments[j]);
                point[k] += if is_distance { slope } else { moments[j] };
            }
        }
    });
}

fn add_pair<T: Real>(
    weight: T,
    a: faer::RowRef<'_, T>,
    b: faer::RowRef<'_, T>,
    column: usize,
    out: &mut FeatureAdjoint<'_, T>,
) {
    let gaps = || a.iter().zip(b.iter()).map(|(&a, &b)| b - a);
    out.terms.iter_mut().zip(gaps()).for_each(|(term, gap)| *term += weight * gap * gap);
    let point = out.by_point.iter_mut().skip(column * a.ncols());
    point.zip(gaps()).for_each(|(slope, gap)| *slope += T::of(2.0) * weight * gap);
}

/// `Σ weightsᵢ xᵢ²`
fn weighted_squares<T: Real>(weights: &[T], x: &[T]) -> f64 {
    vectorize!(simd => {
        let (lanes, mut sum) = (Lanes::<T, _>::count(simd), Lanes::zero(simd));
        for (weights, x) in weights.chunks(lanes).zip(x.chunks(lanes)) {
            let x = Lanes::load(simd, x);
            sum += Lanes::load(simd, weights) * x * x;
        }
        sum.sum().widen()
    })
}
