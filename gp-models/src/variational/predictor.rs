use faer::Mat;
use gp_core::kernel::Kernel;
use gp_core::linalg::{Buffer, Routines, padded};
use gp_core::mean::Mean;
use gp_core::rows::check_indices;
use gp_core::transform::Moments;
use gp_core::{Error, Result};

use super::{Response, VariationalGp, algebra};
use crate::model::{
    Differentiable, Marginal, Model, Predictor, Probe, check_gradient_lengths, check_point,
    remaining, warmed,
};

/// The [`Predictor`] of a [`VariationalGp`]. With `M` inducing points a call costs `2 M²`
/// operations, and twice that with gradients.
pub struct VariationalPredictor<'m, K: Kernel, M, L> {
    gp: &'m VariationalGp<K, M, L>,
    output: usize,
    /// `L⁻ᵀ w`
    alpha: Vec<f64>,
    probe: Probe<'m, K>,
    /// `k(Z, x)`, then its solves.
    cross: Buffer<f64>,
    /// `Sᵀ a`
    spread: Vec<f64>,
}

impl<K: Kernel, M: Mean, L: Response> Differentiable for VariationalGp<K, M, L> {
    type Predictor<'m>
        = VariationalPredictor<'m, K, M, L>
    where
        Self: 'm;

    fn predictor(&self) -> Self::Predictor<'_> {
        let (basis, cross) = (&self.bases[0], Buffer::default());
        let probe = Probe::new(&self.params.input, &basis.covariance, &basis.points);
        let [alpha, spread] = [(); 2].map(|()| vec![0.0; self.inducing_count()]);
        let mut predictor =
            VariationalPredictor { gp: self, output: 0, alpha, probe, cross, spread };
        let _ = predictor.select_output(0);
        let x = self.params.input.undo(self.params.inducing().subrows(0, 1)).unwrap_or(Mat::new());
        warmed(predictor, x.as_ref(), self.input_width())
    }
}

impl<K: Kernel, M: Mean, L: Response> VariationalPredictor<'_, K, M, L> {
    /// Leaves `a` in `cross`.
    fn moments(&mut self, x: &[f64]) -> Result<Moments> {
        let Self { gp, output, probe, cross, spread, .. } = self;
        let (x, order) = (check_point(x, gp.input_width())?, spread.len());
        let (basis, q) = (&gp.bases[*output], &gp.q[*output]);
        let (cross, mut prior_mean) = (cross.sized(padded(order)), [0.0]);
        let prior_variance = probe.locate(x, &mut cross[..order])?;
        gp.params.outputs[*output].mean.fill(probe.inputs(), &mut prior_mean)?;
        basis.factor.solve_lower(cross);
        let a = &cross[..order];
        algebra::upper_times(&q.root, a, spread);
        let mean = prior_mean[0] + f64::dot(a, &q.mean);
        let variance =
            remaining(prior_variance + gp.jitter, f64::dot(a, a)) + f64::dot(spread, spread);

        let moments = gp.outcome.map(*output, x.row(0))?.moments(mean, variance);
        Error::check_computed("prediction", &[moments.mean, moments.variance]).map(|()| moments)
    }
}

impl<K: Kernel, M: Mean, L: Response> Predictor for VariationalPredictor<'_, K, M, L> {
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
        let Self { gp, output, alpha, probe, cross, spread } = self;
        let mean = &gp.params.outputs[*output].mean;
        probe.mean_gradient(alpha, |x, sink| mean.pull_back(x, &[1.0], sink), mean_gradient);
        algebra::add_lower_times(&gp.q[*output].root, spread, -1.0, cross);
        gp.bases[*output].factor.solve_upper(cross);
        probe.variance_gradient(1.0, &cross[..alpha.len()], variance_gradient);
        Marginal::on_user_scale(moments, mean_gradient, variance_gradient)
    }

    fn select_output(&mut self, output: usize) -> Result<()> {
        check_indices("output", &[output], self.gp.q.len())?;
        self.output = output;
        let (basis, q) = (&self.gp.bases[output], &self.gp.q[output]);
        self.probe.rebind(&basis.covariance, &basis.points);
        algebra::upper_times(&basis.inverse, &q.mean, &mut self.alpha);
        Ok(())
    }
}
