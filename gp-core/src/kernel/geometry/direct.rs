//! The metric term by term. Nothing cancels, so coincident points need no care.

use super::{FeatureAdjoint, Metric};
use crate::kernel::{Features, Tile};
use crate::simd::{Lanes, Simd};
use crate::{Real, vectorize};

type Pairs<'a, T> = Tile<'a, Features<T>>;

pub(super) fn measure<T: Real, const DISTANCE: bool>(tile: Pairs<'_, T>, out: &mut [T]) {
    let rows = tile.span.rows;
    vectorize!(simd => {
        let mut column = 0;
        while column + 4 <= tile.span.columns {
            measure_columns::<_, _, DISTANCE, 2, 4>(simd, tile, column, &mut out[column * rows..]);
            column += 4;
        }
        for column in column..tile.span.columns {
            measure_columns::<_, _, DISTANCE, 4, 1>(simd, tile, column, &mut out[column * rows..]);
        }
    })
}

/// Fills `C` columns from `column` on, `V` vectors of rows at a time.
#[inline(always)]
fn measure_columns<T: Real, S: Simd, const DISTANCE: bool, const V: usize, const C: usize>(
    simd: S,
    tile: Pairs<'_, T>,
    column: usize,
    out: &mut [T],
) {
    let (lanes, mut row) = (Lanes::<T, S>::COUNT, 0);
    while row + (V - 1) * lanes < tile.span.rows {
        measure_block::<T, S, DISTANCE, V, C>(simd, tile, row, column, out);
        row += V * lanes;
    }
    while row < tile.span.rows {
        measure_block::<T, S, DISTANCE, 1, C>(simd, tile, row, column, out);
        row += lanes;
    }
}

#[inline(always)]
fn measure_block<T: Real, S: Simd, const DISTANCE: bool, const V: usize, const C: usize>(
    simd: S,
    tile: Pairs<'_, T>,
    row: usize,
    column: usize,
    out: &mut [T],
) {
    let (lanes, span) = (Lanes::<T, S>::COUNT, tile.span);
    let mut sums = [[Lanes::zero(simd); V]; C];
    for (a, b) in tile.a.each().zip(tile.b.each()) {
        let (a, b) =
            (&a[span.first_row + row..][..V * lanes], &b[span.first_column + column..][..C]);
        for c in 0..C {
            for v in 0..V {
                let (a, b) = (Lanes::load(simd, &a[v * lanes..]), Lanes::splat(simd, b[c]));
                let (left, right) = if DISTANCE { (a - b, a - b) } else { (a, b) };
                sums[c][v] = left.mul_add(right, sums[c][v]);
            }
        }
    }
    for c in 0..C {
        let out = &mut out[c * span.rows..][..span.rows];
        for v in 0..V {
            sums[c][v].store(&mut out[row + v * lanes..]);
        }
    }
}

pub(super) fn measure_diagonal<T: Real>(metric: Metric, tile: Pairs<'_, T>, out: &mut [T]) {
    out.fill(T::of(0.0));
    if metric == Metric::InnerProduct {
        tile.a.each().for_each(|a| T::add_product(out, &a[tile.rows()], &a[tile.rows()]));
    }
}

pub(super) fn pull_back<T: Real, const DISTANCE: bool>(
    tile: Pairs<'_, T>,
    weights: &[T],
    mut out: FeatureAdjoint<'_, T>,
) {
    // Four sums at a time hide an addition's latency: of four columns, or else of four features.
    vectorize!(simd => {
        let mut column = 0;
        while column + 4 <= tile.span.columns {
            pull_back_columns::<_, _, DISTANCE, 4, 1>(simd, tile, column, weights, &mut out);
            column += 4;
        }
        for column in column..tile.span.columns {
            pull_back_columns::<_, _, DISTANCE, 1, 4>(simd, tile, column, weights, &mut out);
        }
    })
}

/// Takes `C` columns from `column` on, `F` features at a time.
#[inline(always)]
fn pull_back_columns<T: Real, S: Simd, const DISTANCE: bool, const C: usize, const F: usize>(
    simd: S,
    tile: Pairs<'_, T>,
    column: usize,
    weights: &[T],
    out: &mut FeatureAdjoint<'_, T>,
) {
    let (lanes, span, width) = (Lanes::<T, S>::COUNT, tile.span, tile.a.width());
    let (whole, zero) = (span.rows - span.rows % lanes, Lanes::zero(simd));
    let (mut bodies, mut tails) = ([weights; C], [zero; C]);
    for c in 0..C {
        let (body, tail) = weights[(column + c) * span.rows..][..span.rows].split_at(whole);
        (bodies[c], tails[c]) = (body, Lanes::load(simd, tail));
    }
    for first in (0..width).step_by(F) {
        let (mut features, mut others) = ([weights; F], [[zero; C]; F]);
        for f in 0..F {
            // Past the last feature it is taken again, and its sums are dropped.
            let j = (first + f).min(width - 1);
            features[f] = &tile.a.feature(j)[span.first_row..][..whole + lanes];
            let b = &tile.b.feature(j)[span.first_column + column..][..C];
            for c in 0..C {
                others[f][c] = Lanes::splat(simd, b[c]);
            }
        }
        macro_rules! sums {
            (|$sum:ident, $weighted:ident, $other:ident| $next:expr) => {{
                let (mut sums, mut row) = ([[zero; C]; F], 0);
                while row + lanes <= whole {
                    for f in 0..F {
                        let a = Lanes::load(simd, &features[f][..whole][row..row + lanes]);
                        for c in 0..C {
                            let weight = Lanes::load(simd, &bodies[c][row..row + lanes]);
                            let ($sum, ($weighted, $other)) =
                                (sums[f][c], factors::<T, S, DISTANCE>(weight, a, others[f][c]));
                            sums[f][c] = $next;
                        }
                    }
                    row += lanes;
                }
                if whole < span.rows {
                    for f in 0..F {
                        let a = Lanes::load(simd, &features[f][whole..]);
                        for c in 0..C {
                            let ($sum, ($weighted, $other)) =
                                (sums[f][c], factors::<T, S, DISTANCE>(tails[c], a, others[f][c]));
                            sums[f][c] = $next;
                        }
                    }
                }
                sums
            }};
        }
        if !out.terms.is_empty() {
            let mut terms = sums!(|sum, weighted, other| weighted.mul_add(other, sum));
            for f in 0..F {
                for c in 1..C {
                    terms[f][0] += terms[f][c];
                }
                if let Some(total) = out.terms.get_mut(first + f) {
                    *total += terms[f][0].sum();
                }
            }
        }
        if !out.by_point.is_empty() {
            let slopes = sums!(|sum, weighted, _other| sum + weighted);
            let factor = T::of(if DISTANCE { -2.0 } else { 1.0 });
            for c in 0..C {
                let point = &mut out.by_point[(column + c) * width..][..width];
                for f in 0..F {
                    if let Some(slope) = point.get_mut(first + f) {
                        *slope += factor * slopes[f][c].sum();
                    }
                }
            }
        }
    }
}

/// The two factors of a weighted term; the first is proportional to its derivative by `b`.
#[inline(always)]
fn factors<T: Real, S: Simd, const DISTANCE: bool>(
    weight: Lanes<T, S>,
    a: Lanes<T, S>,
    b: Lanes<T, S>,
) -> (Lanes<T, S>, Lanes<T, S>) {
    if DISTANCE { (weight * (a - b), a - b) } else { (weight * a, b) }
}

/// The pullback of an inner product's diagonal.
pub(super) fn pull_back_norms<T: Real>(
    tile: Pairs<'_, T>,
    weights: &[T],
    out: FeatureAdjoint<'_, T>,
) {
    let width = tile.a.width();
    for (j, a) in tile.a.each().enumerate() {
        let weighted = a[tile.rows()].iter().zip(weights).map(|(&a, &weight)| (a * weight, a));
        if let Some(total) = out.terms.get_mut(j) {
            *total += weighted.clone().map(|(weighted, a)| weighted * a).sum::<T>();
        }
        for (point, (weighted, _)) in out.by_point.chunks_mut(width).zip(weighted) {
            point[j] += weighted;
        }
    }
}
