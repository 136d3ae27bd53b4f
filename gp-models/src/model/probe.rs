//! The kernel's side of a [`Predictor`](super::Predictor): one point against a model's own.

use faer::MatRef;
use gp_core::covariance::{CovarianceOf, PointsOf};
use gp_core::kernel::{Gradient, Inputs, Kernel, Tile, Tiles};
use gp_core::linalg::Scratch;
use gp_core::transform::{InputTransforms, Trace};
use gp_core::{Real, Result};

use super::transform_point;

/// A query point `x` beside the points `X` of a model, in buffers that are reused.
pub(crate) struct Probe<'m, K: Kernel, T: Real = f64> {
    input: &'m InputTransforms,
    covariance: &'m CovarianceOf<K, T>,
    anchors: &'m PointsOf<K, T>,
    trace: Trace,
    point: PointsOf<K, T>,
    scratch: Scratch<T>,
    by_input: Vec<f64>,
}

impl<'m, K: Kernel, T: Real> Probe<'m, K, T> {
    pub(crate) fn new(
        input: &'m InputTransforms,
        covariance: &'m CovarianceOf<K, T>,
        anchors: &'m PointsOf<K, T>,
    ) -> Self {
        let (trace, point, scratch) = Default::default();
        let by_input = vec![0.0; input.output_width()];
        Self { input, covariance, anchors, trace, point, scratch, by_input }
    }

    /// Turns to another kernel and its points.
    pub(crate) fn rebind(
        &mut self,
        covariance: &'m CovarianceOf<K, T>,
        anchors: &'m PointsOf<K, T>,
    ) {
        (self.covariance, self.anchors) = (covariance, anchors);
    }

    /// Moves to the checked row `x`, writes `k(X, x)` to `cross`, and returns `k(x, x)`.
    pub(crate) fn locate(&mut self, x: MatRef<'_, f64>, cross: &mut [T]) -> Result<f64> {
        let Self { input, covariance, anchors, trace, point, scratch, .. } = self;
        transform_point(input, x, trace)?;
        covariance.prepare(trace.inputs(), point)?;
        if !cross.is_empty() {
            let tile = Tile::grid(&anchors.prepared, 0..cross.len(), &point.prepared, 0..1);
            covariance.tiles.fill(tile, cross, scratch);
        }
        let mut variance = [T::of(0.0)];
        covariance.fill_diagonal(point, &mut variance, scratch);
        Ok(variance[0].widen())
    }

    /// The point, transformed.
    pub(crate) fn inputs(&self) -> Inputs<'_> {
        self.trace.inputs()
    }

    /// Writes the derivatives by `x` of `weights · k(X, x)` and of a prior mean, which `add_prior`
    /// adds by the transformed point.
    pub(crate) fn mean_gradient(
        &mut self,
        weights: &[T],
        add_prior: impl FnOnce(Inputs<'_>, Gradient<'_>),
        out: &mut [f64],
    ) {
        self.pull_back_cross(weights, 1.0);
        let sink = Gradient::by_inputs(&mut self.by_input, self.input.output_width());
        add_prior(self.trace.inputs(), sink);
        out.copy_from_slice(self.input.pull_back(&mut self.trace, &self.by_input, &mut []));
    }

    /// Writes the derivatives by `x` of `scale · k(x, x) - 2 weights · k(X, x)`.
    pub(crate) fn variance_gradient(&mut self, scale: f64, weights: &[T], out: &mut [f64]) {
        self.pull_back_cross(weights, -2.0);
        let sink = Gradient::by_inputs(&mut self.by_input, self.input.output_width());
        self.covariance.pull_back_diagonal(&self.point, &[T::of(scale)], sink, &mut self.scratch);
        out.copy_from_slice(self.input.pull_back(&mut self.trace, &self.by_input, &mut []));
    }

    fn pull_back_cross(&mut self, weights: &[T], factor: f64) {
        let Self { input, covariance, anchors, point, scratch, by_input, .. } = self;
        by_input.fill(0.0);
        if !weights.is_empty() {
            let tile = Tile::grid(&anchors.prepared, 0..weights.len(), &point.prepared, 0..1);
            let sink = Gradient::by_inputs(by_input, input.output_width()).scaled(factor);
            covariance.tiles.pull_back(tile, weights, None, sink, scratch);
        }
    }
}
