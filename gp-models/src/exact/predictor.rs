use gp_core::kernel::Kernel;
use gp_core::likelihood::Likelihood;
use gp_core::linalg::{Buffer, padded};
use gp_core::mean::Mean;
use gp_core::transform::Moments;
use gp_core::{Error, Real, Result};

use super::Gp;
use crate::model::{
    Differentiable, Marginal, Model, Predictor, Probe, check_gradient_lengths, check_point,
    remaining, warmed,
};

/// The [`Predictor`] of a [`Gp`]. A call costs `n²` operations, and twice that with gradients.
pub struct GpPredictor<'m, K: Kernel, M, L, T: Real> {
    gp: &'m Gp<K, M, L, T>,
    probe: Probe<'m, K, T>,
    /// `k(X, x)`, then its solves.
    cross: Buffer<T>,
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Differentiable for Gp<K, M, L, T> {
    type Predictor<'m>
        = GpPredictor<'m, K, M, L, T>
    where
        Self: 'm;

    fn predictor(&self) -> Self::Predictor<'_> {
        let probe = Probe::new(&self.params.input, &self.covariance, &self.points);
        let predictor = GpPredictor { gp: self, probe, cross: Buffer::default() };
        warmed(predictor, self.data.raw_x(), self.input_width())
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> GpPredictor<'_, K, M, L, T> {
    /// Leaves `L⁻¹ k(X, x)` in `cross`.
    fn moments(&mut self, x: &[f64]) -> Result<Moments> {
        let Self { gp, probe, cross } = self;
        let (x, n) = (check_point(x, gp.input_width())?, gp.data.len());
        let (cross, mut prior_mean) = (cross.sized(padded(n)), [0.0]);
        let prior_variance = probe.locate(x, &mut cross[..n])?;
        gp.params.mean.fill(probe.inputs(), &mut prior_mean)?;
        gp.factor.solve_lower(cross);
        let mean = prior_mean[0] + T::dot(cross, &gp.solution.whitened);
        let variance = remaining(prior_variance, T::dot(cross, cross));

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
        let Self { gp, probe, cross } = self;
        let (n, mean) = (gp.data.len(), &gp.params.mean);
        let alpha = &gp.solution.alpha[..n];
        probe.mean_gradient(alpha, |x, sink| mean.pull_back(x, &[1.0], sink), mean_gradient);
        gp.factor.solve_upper(cross);
        probe.variance_gradient(1.0, &cross[..n], variance_gradient);
        Marginal::on_user_scale(moments, mean_gradient, variance_gradient)
    }
}
