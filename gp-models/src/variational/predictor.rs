use gp_core::covariance::PointsOf;
use gp_core::kernel::{Gradient, Kernel, Tile, Tiles};
use gp_core::linalg::{Buffer, Routines, Scratch, padded};
use gp_core::mean::Mean;
use gp_core::rows::check_indices;
use gp_core::transform::{Moments, Phase, Trace};
use gp_core::{Error, Result};

use super::{Response, VariationalGp, algebra};
use crate::exact::remaining;
use crate::model::{Differentiable, Marginal, Model, Predictor, check_point};

/// The [`Predictor`] of a [`VariationalGp`]. With `M` inducing points a call costs `2 M²`
/// operations, and twice that with gradients.
pub struct VariationalPredictor<'m, K: Kernel, M, L> {
    gp: &'m VariationalGp<K, M, L>,
    output: usize,
    /// `L⁻ᵀ w`
    alpha: Vec<f64>,
    trace: Trace,
    point: PointsOf<K, f64>,
    /// `k(Z, x)`, then its solves.
    cross: Buffer<f64>,
    /// `Sᵀ a`
    spread: Vec<f64>,
    scratch: Scratch<f64>,
    by_input: Vec<f64>,
}

impl<K: Kernel, M: Mean, L: Response> Differentiable for VariationalGp<K, M, L> {
    type Predictor<'m>
        = VariationalPredictor<'m, K, M, L>
    where
        Self: 'm;

    fn predictor(&self) -> Self::Predictor<'_> {
        let (trace, point, cross, scratch) = Default::default();
        let [alpha, spread] = [(); 2].map(|()| vec![0.0; self.inducing_count()]);
        let by_input = vec![0.0; self.params.input.output_width()];
        let mut predictor = VariationalPredictor {
            gp: self,
            output: 0,
            alpha,
            trace,
            point,
            cross,
            spread,
            scratch,
            by_input,
        };
        // One call grows every buffer, so that not even the caller's first allocates.
        let x = match self.params.input.undo(self.params.inducing().subrows(0, 1)) {
            Ok(x) => x.row(0).iter().copied().collect(),
            Err(_) => vec![1.0; self.input_width()],
        };
        let _ = predictor.select_output(0);
        let _ = predictor.with_gradients(&x, &mut x.clone(), &mut x.clone());
        predictor
    }
}

impl<K: Kernel, M: Mean, L: Response> VariationalPredictor<'_, K, M, L> {
    /// Leaves `a` in `cross`.
    fn moments(&mut self, x: &[f64]) -> Result<Moments> {
        let Self { gp, output, trace, point, cross, spread, scratch, .. } = self;
        let (x, order) = (check_point(x, gp.input_width())?, spread.len());
        let (basis, q) = (&gp.bases[*output], &gp.q[*output]);
        gp.params.input.apply(x, Phase::Prediction, trace)?;
        let inputs = trace.inputs();
        if inputs.len() != 1 {
            let problem = "it makes several rows of one; use `predict`";
            return Err(Error::option("input_transform", problem));
        }
        basis.covariance.prepare(inputs, point)?;
        let (mut prior_mean, mut prior_variance) = ([0.0], [0.0]);
        gp.params.outputs[*output].mean.fill(inputs, &mut prior_mean)?;
        basis.covariance.fill_diagonal(point, &mut prior_variance, scratch);

        let cross = cross.sized(padded(order));
        let tile = Tile::grid(&basis.points.prepared, 0..order, &point.prepared, 0..1);
        basis.covariance.tiles.fill(tile, &mut cross[..order], scratch);
        basis.factor.solve_lower(cross);
        let a = &cross[..order];
        algebra::upper_times(&q.root, a, spread);
        let mean = prior_mean[0] + f64::dot(a, &q.mean);
        let variance =
            remaining(prior_variance[0] + gp.jitter, f64::dot(a, a)) + f64::dot(spread, spread);

        let moments = gp.outcome.map(*output, x.row(0))?.moments(mean, variance);
        Error::check_computed("prediction", &[moments.mean, moments.variance]).map(|()| moments)
    }
}

impl<K: Kernel, M: Mean, L: Response> Predictor for VariationalPredictor<'_, K, M, L> {
    fn at(&mut self, x: &[f64]) -> Result<Marginal> {
        self.moments(x).map(|Moments { mean, variance, .. }| Marginal { mean, variance })
    }

    fn with_gradients(
        &mut self,
        x: &[f64],
        mean_gradient: &mut [f64],
        variance_gradient: &mut [f64],
    ) -> Result<Marginal> {
        Error::check_size("mean_gradient", "entries", x.len(), mean_gradient.len())?;
        Error::check_size("variance_gradient", "entries", x.len(), variance_gradient.len())?;
        let moments = self.moments(x)?;
        let Self { gp, output, alpha, trace, point, cross, spread, scratch, by_input } = self;
        let (basis, order, width) = (&gp.bases[*output], alpha.len(), by_input.len());
        let tile = Tile::grid(&basis.points.prepared, 0..order, &point.prepared, 0..1);

        by_input.fill(0.0);
        let mut sink = Gradient::by_inputs(by_input, width);
        basis.covariance.tiles.pull_back(tile, alpha, None, sink.part(0), scratch);
        gp.params.outputs[*output].mean.pull_back(trace.inputs(), &[1.0], sink);
        mean_gradient.copy_from_slice(gp.params.input.pull_back(trace, by_input, &mut []));

        by_input.fill(0.0);
        let mut sink = Gradient::by_inputs(by_input, width);
        algebra::add_lower_times(&gp.q[*output].root, spread, -1.0, cross);
        basis.factor.solve_upper(cross);
        basis.covariance.tiles.pull_back(
            tile,
            &cross[..order],
            None,
            sink.part(0).scaled(-2.0),
            scratch,
        );
        basis.covariance.pull_back_diagonal(point, &[1.0], sink, scratch);
        variance_gradient.copy_from_slice(gp.params.input.pull_back(trace, by_input, &mut []));

        Marginal::on_user_scale(moments, mean_gradient, variance_gradient)
    }

    fn select_output(&mut self, output: usize) -> Result<()> {
        check_indices("output", &[output], self.gp.q.len())?;
        self.output = output;
        let (basis, q) = (&self.gp.bases[output], &self.gp.q[output]);
        algebra::upper_times(&basis.inverse, &q.mean, &mut self.alpha);
        Ok(())
    }
}
