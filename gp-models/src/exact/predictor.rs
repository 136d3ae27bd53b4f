use gp_core::covariance::PointsOf;
use gp_core::kernel::{Gradient, Kernel, Tile, Tiles};
use gp_core::likelihood::Likelihood;
use gp_core::linalg::{Buffer, Scratch, padded};
use gp_core::mean::Mean;
use gp_core::transform::{Moments, Phase, Trace};
use gp_core::{Error, Real, Result};

use super::Gp;
use super::marginals::remaining;
use crate::model::{
    Differentiable, Marginal, Model, Predictor, check_gradient_lengths, check_point,
};

/// The [`Predictor`] of a [`Gp`]. A call costs `n²` operations, and twice that with gradients.
pub struct GpPredictor<'m, K: Kernel, M, L, T: Real> {
    gp: &'m Gp<K, M, L, T>,
    trace: Trace,
    point: PointsOf<K, T>,
    /// `k(X, x)`, then its solves.
    cross: Buffer<T>,
    scratch: Scratch<T>,
    by_input: Vec<f64>,
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Differentiable for Gp<K, M, L, T> {
    type Predictor<'m>
        = GpPredictor<'m, K, M, L, T>
    where
        Self: 'm;

    fn predictor(&self) -> Self::Predictor<'_> {
        let (trace, point, cross, scratch) = Default::default();
        let by_input = vec![0.0; self.params.input.output_width()];
        let mut predictor = GpPredictor { gp: self, trace, point, cross, scratch, by_input };
        // One call grows every buffer, so that not even the caller's first allocates.
        let x: Vec<_> = self.data.raw_x().row(0).iter().copied().take(self.input_width()).collect();
        let _ = predictor.with_gradients(&x, &mut x.clone(), &mut x.clone());
        predictor
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> GpPredictor<'_, K, M, L, T> {
    /// Leaves `L⁻¹ k(X, x)` in `cross`.
    fn moments(&mut self, x: &[f64]) -> Result<Moments> {
        let Self { gp, trace, point, cross, scratch, .. } = self;
        let (x, n) = (check_point(x, gp.input_width())?, gp.data.len());
        gp.params.input.apply(x, Phase::Prediction, trace)?;
        let inputs = trace.inputs();
        if inputs.len() != 1 {
            return Err(Error::option(
                "input_transform",
                "it makes several rows of one; use `predict`",
            ));
        }
        gp.covariance.prepare(inputs, point)?;
        let (mut prior_mean, mut prior_variance) = ([0.0], [T::of(0.0)]);
        gp.params.mean.fill(inputs, &mut prior_mean)?;
        gp.covariance.fill_diagonal(point, &mut prior_variance, scratch);

        let cross = cross.sized(padded(n));
        let tile = Tile::grid(&gp.points.prepared, 0..n, &point.prepared, 0..1);
        gp.covariance.tiles.fill(tile, &mut cross[..n], scratch);
        gp.factor.solve_lower(cross);
        let mean = prior_mean[0] + T::dot(cross, &gp.solution.whitened);
        let variance = remaining(prior_variance[0].widen(), T::dot(cross, cross));

        let moments = gp.outcome.map(0, x.row(0))?.moments(mean, variance);
        Error::check_computed("prediction", &[moments.mean, moments.variance]).map(|()| moments)
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Predictor for GpPredictor<'_, K, M, L, T> {
    fn at(&mut self, x: &[f64]) -> Result<Marginal> {
        self.moments(x).map(Marginal::from)
    }

    fn with_gradients(
        &mut self,
        x: &[f64],
        mean_gradient: &mut [f64],
        variance_gradient: &mut [f64],
    ) -> Result<Marginal> {
        check_gradient_lengths(x, mean_gradient, variance_gradient)?;
        let moments = self.moments(x)?;
        let Self { gp, trace, point, cross, scratch, by_input } = self;
        let (n, width) = (gp.data.len(), by_input.len());
        let tile = Tile::grid(&gp.points.prepared, 0..n, &point.prepared, 0..1);

        by_input.fill(0.0);
        let mut sink = Gradient::by_inputs(by_input, width);
        gp.covariance.tiles.pull_back(tile, &gp.solution.alpha[..n], None, sink.part(0), scratch);
        gp.params.mean.pull_back(trace.inputs(), &[1.0], sink);
        mean_gradient.copy_from_slice(gp.params.input.pull_back(trace, by_input, &mut []));

        by_input.fill(0.0);
        let mut sink = Gradient::by_inputs(by_input, width);
        gp.factor.solve_upper(cross);
        gp.covariance.tiles.pull_back(tile, &cross[..n], None, sink.part(0).scaled(-2.0), scratch);
        gp.covariance.pull_back_diagonal(point, &[T::of(1.0)], sink, scratch);
        variance_gradient.copy_from_slice(gp.params.input.pull_back(trace, by_input, &mut []));

        Marginal::on_user_scale(moments, mean_gradient, variance_gradient)
    }
}
