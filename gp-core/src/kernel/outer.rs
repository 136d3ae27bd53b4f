//! The rank-one term `u(x) u(x')` of one feature `u`, and its pullback.

use std::ops::Range;

use super::{Features, Tile};
use crate::linalg::Scratch;
use crate::simd::Lanes;
use crate::{Real, vectorize};

/// Adds `factor · u(x) u(x')` to `out`, where `u` is this `feature`.
pub(super) fn add<T: Real>(tile: Tile<'_, Features<T>>, feature: usize, factor: T, out: &mut [T]) {
    let (a, b) = (&tile.a.feature(feature)[tile.span.first_row..], tile.b.feature(feature));
    if tile.span.diagonal {
        return out.iter_mut().zip(a).for_each(|(out, &a)| *out += factor * a * a);
    }
    vectorize!(simd => {
        let lanes = Lanes::<T, _>::count(simd);
        for (&b, out) in b[tile.columns()].iter().zip(out.chunks_mut(tile.span.rows)) {
            let b = Lanes::splat(simd, factor * b);
            for (a, out) in a.chunks_exact(lanes).zip(out.chunks_mut(lanes)) {
                Lanes::load(simd, a).mul_add(b, Lanes::load(simd, out)).store(out);
            }
        }
    })
}

/// `Σ weights · u(x) u(x')` with its derivatives by `u` at each point of a tile.
pub(super) struct Adjoint<'a, T> {
    pub(super) total: f64,
    by_a: &'a [T],
    pub(super) by_b: &'a [T],
    /// The points of side `b`.
    pub(super) points: Range<usize>,
}

impl<T: Real> Adjoint<'_, T> {
    /// The derivative by a parameter, where this `feature` is the derivative of `u` by it.
    pub(super) fn along(&self, tile: Tile<'_, Features<T>>, feature: usize) -> f64 {
        T::dot(self.by_a, &tile.a.feature(feature)[tile.rows()])
            + T::dot(self.by_b, &tile.b.feature(feature)[self.points.clone()])
    }
}

/// Lends `work` the [`Adjoint`] of this `feature` under `weights`.
pub(super) fn with_adjoint<T: Real, R>(
    tile: Tile<'_, Features<T>>,
    feature: usize,
    weights: &[T],
    scratch: &mut Scratch<T>,
    work: impl FnOnce(Adjoint<'_, T>, &mut Scratch<T>) -> R,
) -> R {
    let points = if tile.span.diagonal { tile.rows() } else { tile.columns() };
    let room = crate::linalg::padded(tile.span.rows);
    scratch.with(room + points.len(), |memory, scratch| {
        let (by_a, by_b) = memory.split_at_mut(room);
        contract(tile, feature, weights, by_a, by_b);
        let total = T::dot(by_b, &tile.b.feature(feature)[points.clone()]);
        work(Adjoint { total, by_a, by_b, points }, scratch)
    })
}

/// Writes `W u(b)` to `by_a`, which is padded, and `Wᵀ u(a)` to `by_b`.
fn contract<T: Real>(
    tile: Tile<'_, Features<T>>,
    feature: usize,
    weights: &[T],
    by_a: &mut [T],
    by_b: &mut [T],
) {
    let (a, b) = (&tile.a.feature(feature)[tile.span.first_row..], tile.b.feature(feature));
    by_a.fill(T::of(0.0));
    if tile.span.diagonal {
        T::add_product(by_a, weights, a);
        return by_b.copy_from_slice(&by_a[..tile.span.rows]);
    }
    vectorize!(simd => {
        let lanes = Lanes::<T, _>::count(simd);
        for ((&b, by_b), weights) in b[tile.columns()].iter().zip(by_b).zip(weights.chunks(tile.span.rows)) {
            let (b, mut sum) = (Lanes::splat(simd, b), Lanes::zero(simd));
            for ((weights, a), by_a) in weights.chunks(lanes).zip(a.chunks_exact(lanes)).zip(by_a.chunks_exact_mut(lanes)) {
                let weight = Lanes::load(simd, weights);
                sum += weight * Lanes::load(simd, a);
                weight.mul_add(b, Lanes::load(simd, by_a)).store(by_a);
            }
            *by_b = sum.sum();
        }
    })
}
