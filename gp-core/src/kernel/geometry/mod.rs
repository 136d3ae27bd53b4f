//! Squared distances and inner products of prepared points, and their pullbacks.
//!
//! Wide points go through packed GEMM. Narrow ones, where packing costs more than it saves, and
//! single queries, which must not allocate, take differences in registers.

mod direct;
mod packed;

use super::{ScaledPoints, Tile};
use crate::Real;
use crate::linalg::{Routines, Scratch};

/// The fewest features, and the fewest points on each side, for which GEMM is faster.
const PACKED_WIDTH: usize = 96;
const PACKED_POINTS: usize = 8;

/// How two vectors of features are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Metric {
    /// `Σ (aⱼ - bⱼ)²`
    #[default]
    SquaredDistance,
    /// `Σ aⱼ bⱼ`
    InnerProduct,
}

#[doc(hidden)]
#[allow(unreachable_pub)]
pub struct FeatureTile<'a, T: Routines>(pub(super) Tile<'a, ScaledPoints<T>>);

/// Sums that a pullback adds to. An empty one is not wanted.
#[doc(hidden)]
#[allow(unreachable_pub)]
pub struct FeatureAdjoint<'a, T> {
    /// For each feature, the weighted sum of its term in the metric.
    pub(super) terms: &'a mut [T],
    /// For each point of side `b`, the derivative by each of its features.
    pub(super) by_point: &'a mut [T],
}

fn is_packed<T: Real>(tile: Tile<'_, ScaledPoints<T>>) -> bool {
    tile.a.features.width() >= PACKED_WIDTH
        && tile.span.rows.min(tile.span.columns) >= PACKED_POINTS
}

pub(super) fn take_norms<T: Real>(metric: Metric, points: &mut ScaledPoints<T>) {
    let ScaledPoints { features, norms } = points;
    norms.clear();
    let packed = features.width() >= PACKED_WIDTH && features.len() >= PACKED_POINTS;
    if packed && metric == Metric::SquaredDistance {
        norms.resize(features.len(), T::of(0.0));
        features.each().for_each(|feature| T::add_product(norms, feature, feature));
    }
}

pub(crate) fn measure<T: Real>(
    metric: Metric,
    FeatureTile(tile): FeatureTile<'_, T>,
    out: &mut [T],
) {
    let features = tile.map(|points| &points.features);
    match metric {
        _ if tile.span.diagonal => direct::measure_diagonal(metric, features, out),
        _ if is_packed(tile) => packed::measure(metric, tile, out),
        Metric::SquaredDistance => direct::measure::<T, true>(features, out),
        Metric::InnerProduct => direct::measure::<T, false>(features, out),
    }
}

pub(crate) fn pull_back_measure<T: Real>(
    metric: Metric,
    FeatureTile(tile): FeatureTile<'_, T>,
    measured: &mut [T],
    weights: &mut [T],
    out: FeatureAdjoint<'_, T>,
    scratch: &mut Scratch<T>,
) {
    let features = tile.map(|points| &points.features);
    match metric {
        _ if tile.span.diagonal => direct::pull_back_norms(features, weights, out),
        _ if is_packed(tile) => packed::pull_back(metric, tile, measured, weights, out, scratch),
        Metric::SquaredDistance => direct::pull_back::<T, true>(features, weights, out),
        Metric::InnerProduct => direct::pull_back::<T, false>(features, weights, out),
    }
}
