use faer::MatRef;

use super::geometry::{self, FeatureAdjoint, FeatureTile, Metric};
use super::{Gradient, Inputs, Tile};
use crate::Real;
use crate::linalg::{Buffer, Routines, Scratch, padded};
use crate::simd::MAX_LANES;

/// Numbers for each of a set of points, stored so that one feature of consecutive points loads
/// as a vector. Each feature is followed by zeros, so a load may run past the last point.
#[derive(Clone, Debug, Default)]
pub struct Features<T: Routines> {
    values: Buffer<T>,
    stride: usize,
    len: usize,
    width: usize,
}

#[allow(clippy::len_without_is_empty)]
impl<T: Real> Features<T> {
    /// Makes room for `width` features of `len` points, with unspecified values.
    #[inline]
    pub fn resize(&mut self, len: usize, width: usize) {
        if (len, width) != (self.len, self.width) {
            (self.len, self.width) = (len, width);
            self.stride = (padded(len).div_ceil(MAX_LANES) | 1) * MAX_LANES;
            for feature in self.values.sized(self.stride * width).chunks_mut(self.stride) {
                feature[len..].fill(T::of(0.0));
            }
        }
    }

    /// Makes one feature of each input column, with `map(column, value)`.
    #[inline]
    pub fn assign(&mut self, inputs: Inputs<'_>, map: impl Fn(usize, f64) -> f64) {
        self.resize(inputs.len(), inputs.width());
        for (j, feature) in self.values.chunks_exact_mut(self.stride.max(1)).enumerate() {
            let column = inputs.column(j);
            let write = |(out, &x): (&mut T, &f64)| *out = T::of(map(j, x));
            match column.try_as_col_major() {
                Some(column) => feature.iter_mut().zip(column.as_slice()).for_each(write),
                None => feature.iter_mut().zip(column.iter()).for_each(write),
            }
        }
    }

    /// The number of points.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The number of features.
    #[inline]
    pub fn width(&self) -> usize {
        self.width
    }

    /// Feature `j` of all points, then at least a vector of zeros.
    #[inline(always)]
    pub fn feature(&self, j: usize) -> &[T] {
        &self.values[j * self.stride..][..self.stride]
    }

    /// Feature `j` of all points, to change.
    #[inline]
    pub fn feature_mut(&mut self, j: usize) -> &mut [T] {
        &mut self.values[j * self.stride..][..self.len]
    }

    /// [`Self::feature`] for each feature in turn.
    #[inline(always)]
    pub fn each(&self) -> std::slice::ChunksExact<'_, T> {
        self.values.chunks_exact(self.stride.max(1))
    }

    /// The points as the rows of a matrix.
    #[inline]
    pub fn matrix(&self) -> MatRef<'_, T> {
        MatRef::from_column_major_slice_with_stride(&self.values, self.len, self.width, self.stride)
    }
}

/// Inputs multiplied by one factor a column, with their squared distances or inner products:
/// the first stage of most kernels.
#[derive(Clone, Debug, Default)]
pub struct Scaled {
    metric: Metric,
    /// The centre and the factor of each column.
    columns: Vec<(f64, f64)>,
    /// `d ln factor² / d parameter`; a single entry is shared by all columns.
    sensitivities: Vec<f64>,
}

/// The points of [`Scaled`].
#[derive(Clone, Debug, Default)]
pub struct ScaledPoints<T: Routines> {
    pub(super) features: Features<T>,
    /// Squared norms, kept only where distances come from GEMM.
    pub(super) norms: Vec<T>,
}

impl Scaled {
    /// Measures `Σ (xⱼ - x'ⱼ)² / lⱼ²`, with one lengthscale a column or one for all.
    pub fn bind_distance(&mut self, reference: Inputs<'_>, lengthscales: &[f64]) {
        // Any point among the data serves as the centre, so a sample's mean does.
        let sample = reference.len().min(16);
        let centre = |j| (0..sample).map(|i| reference.get(i, j) / sample as f64).sum();
        let factors = lengthscales.iter().map(|l| l.recip()).cycle().take(reference.width());
        self.bind(
            Metric::SquaredDistance,
            factors.enumerate().map(|(j, factor)| (centre(j), factor)),
            lengthscales.iter().map(|l| -2.0 / l),
        );
    }

    /// Measures `Σ vⱼ xⱼ x'ⱼ` over `width` columns, with one variance a column or one for all.
    pub fn bind_product(&mut self, width: usize, variances: &[f64]) {
        self.bind(
            Metric::InnerProduct,
            variances.iter().map(|v| (0.0, v.sqrt())).cycle().take(width),
            variances.iter().map(|v| v.recip()),
        );
    }

    fn bind(
        &mut self,
        metric: Metric,
        columns: impl Iterator<Item = (f64, f64)>,
        sensitivities: impl Iterator<Item = f64>,
    ) {
        self.metric = metric;
        self.columns.clear();
        self.columns.extend(columns);
        self.sensitivities.clear();
        self.sensitivities.extend(sensitivities);
    }

    pub(super) fn is_distance(&self) -> bool {
        self.metric == Metric::SquaredDistance
    }

    /// The number of lengthscales or variances.
    pub fn param_count(&self) -> usize {
        self.sensitivities.len()
    }

    /// Centres and scales `inputs`.
    pub fn prepare<T: Real>(&self, inputs: Inputs<'_>, points: &mut ScaledPoints<T>) {
        // Far beyond any lengthscale, yet a distance and a low power of it stay finite.
        let farthest = match self.metric {
            Metric::SquaredDistance if T::DOUBLE => 1e70,
            Metric::SquaredDistance => 1e14,
            Metric::InnerProduct => f64::INFINITY,
        };
        points.features.assign(inputs, |j, x| {
            let (centre, factor) = self.columns[j];
            ((x - centre) * factor).clamp(-farthest, farthest)
        });
        geometry::take_norms(self.metric, points);
    }

    /// Writes the tile's squared distances or inner products.
    #[inline]
    pub fn fill<T: Real>(&self, tile: Tile<'_, ScaledPoints<T>>, out: &mut [T]) {
        T::measure(self.metric, FeatureTile(tile), out);
    }

    /// Adds the derivatives of `sum(weights ∘ measure)`, by the lengthscales or variances as the
    /// first parameters, and by the points. `measured` is what [`Self::fill`] wrote; `weights` is
    /// overwritten.
    pub fn pull_back<T: Real>(
        &self,
        tile: Tile<'_, ScaledPoints<T>>,
        measured: &mut [T],
        weights: &mut [T],
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) {
        let width = self.columns.len();
        let points = if tile.span.diagonal { tile.rows() } else { tile.columns() };
        if width == 0 || tile.span.diagonal && self.metric == Metric::SquaredDistance {
            return;
        }
        let term_count = if gradient.wants_params() { width } else { 0 };
        let point_count = if gradient.wants_inputs() { points.len() } else { 0 };
        scratch.with(term_count + width * point_count, |sums, scratch| {
            sums.fill(T::of(0.0));
            let (terms, by_point) = sums.split_at_mut(term_count);
            let adjoint = FeatureAdjoint { terms, by_point };
            T::pull_back_measure(
                self.metric,
                FeatureTile(tile),
                measured,
                weights,
                adjoint,
                scratch,
            );
            for (term, (index, sensitivity)) in
                terms.iter().zip(self.sensitivities.iter().enumerate().cycle())
            {
                gradient.add_param(index, term.widen() * sensitivity);
            }
            for (point, sums) in points.zip(by_point.chunks(width)) {
                for (j, (sum, (_, factor))) in sums.iter().zip(&self.columns).enumerate() {
                    gradient.add_input(point, j, sum.widen() * factor);
                }
            }
        });
    }
}
