//! Deterministic models at one point at a time.

use faer::MatRef;
use gp_core::linalg::Routines;
use gp_core::rows::check_indices;
use gp_core::transform::Trace;
use gp_core::{Error, Result};

use super::{Deterministic, Evaluator, Smooth};
use crate::model::{
    Differentiable, Marginal, Model, Predictor, check_gradient_lengths, check_point,
    transform_point,
};
use crate::posterior::Ensemble;

/// A function's evaluator between the model's transforms.
struct Transforming<'m, F> {
    model: &'m Deterministic<F>,
    inner: Box<dyn Evaluator + 'm>,
    trace: Trace,
    point: Vec<f64>,
    by_point: Vec<f64>,
}

impl<F: Smooth> Smooth for Deterministic<F> {
    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        let (trace, point, by_point) = Default::default();
        let inner = self.function.evaluator();
        Box::new(Transforming { model: self, inner, trace, point, by_point })
    }
}

impl<F: Smooth> Evaluator for Transforming<'_, F> {
    fn evaluate(
        &mut self,
        x: &[f64],
        output: usize,
        first_member: usize,
        values: &mut [f64],
        gradients: &mut [f64],
    ) -> Result<()> {
        let Self { model, inner, trace, point, by_point } = self;
        let (output, first) = (model.outputs[output], model.members.start + first_member);
        let row = MatRef::from_row_major_slice(x, 1, x.len());
        if let Some(input) = &model.input {
            transform_point(input, row, trace)?;
            point.clear();
            point.extend(trace.output().row(0).iter());
            by_point.resize(gradients.len() / x.len() * point.len(), 0.0);
            inner.evaluate(point, output, first, values, by_point)?;
            for (out, own) in gradients.chunks_mut(x.len()).zip(by_point.chunks(point.len())) {
                out.copy_from_slice(input.pull_back(trace, own, &mut []));
            }
        } else {
            inner.evaluate(x, output, first, values, gradients)?;
        }
        let (map, mut gradients) =
            (model.outcome.map(output, row.row(0))?, gradients.chunks_mut(x.len()));
        for value in values {
            let [y, slope, _] = map.backward(*value);
            *value = y;
            gradients.next().into_iter().flatten().for_each(|entry| *entry *= slope);
        }
        Ok(())
    }
}

/// The [`Predictor`] of a [`Deterministic`] model: the mean and variance over its members.
pub struct DeterministicPredictor<'m> {
    evaluator: Box<dyn Evaluator + 'm>,
    weights: &'m [f64],
    /// What each member's squared deviation adds to the variance.
    shares: Vec<f64>,
    width: usize,
    outputs: usize,
    output: usize,
    values: Vec<f64>,
    gradients: Vec<f64>,
}

impl<F: Smooth> Differentiable for Deterministic<F> {
    type Predictor<'m>
        = DeterministicPredictor<'m>
    where
        Self: 'm;

    fn predictor(&self) -> DeterministicPredictor<'_> {
        let (width, members) = (self.input_width(), self.weights.len());
        let (mut values, mut gradients) = (vec![0.0; members], vec![0.0; members * width]);
        let (mut evaluator, outputs) = (self.evaluator(), self.outputs.len());
        // One call an output grows every buffer, so that not even the caller's first allocates.
        for output in (0..outputs).rev() {
            let _ = evaluator.evaluate(&vec![1.0; width], output, 0, &mut values, &mut gradients);
        }
        let (weights, shares) = (&self.weights, Ensemble::variance_shares(&self.weights));
        let output = 0;
        DeterministicPredictor {
            evaluator,
            weights,
            shares,
            width,
            outputs,
            output,
            values,
            gradients,
        }
    }
}

impl DeterministicPredictor<'_> {
    fn moments(&mut self, x: &[f64], with_gradients: bool) -> Result<Marginal> {
        check_point(x, self.width)?;
        let gradients = if with_gradients { &mut self.gradients[..] } else { &mut [] };
        self.evaluator.evaluate(x, self.output, 0, &mut self.values, gradients)?;
        let mean: f64 = self.values.iter().zip(self.weights).map(|(v, w)| v * w).sum();
        let squares =
            self.values.iter().zip(&self.shares).map(|(v, s)| s * (v - mean) * (v - mean));
        let variance = squares.sum();
        Error::check_computed("prediction", &[mean, variance]).map(|()| Marginal { mean, variance })
    }
}

impl Predictor for DeterministicPredictor<'_> {
    fn at(&mut self, x: &[f64]) -> Result<Marginal> {
        self.moments(x, false)
    }

    fn with_gradients(
        &mut self,
        x: &[f64],
        mean_gradient: &mut [f64],
        variance_gradient: &mut [f64],
    ) -> Result<Marginal> {
        check_gradient_lengths(x, mean_gradient, variance_gradient)?;
        let marginal = self.moments(x, true)?;
        mean_gradient.fill(0.0);
        variance_gradient.fill(0.0);
        for (k, gradient) in self.gradients.chunks(self.width).enumerate() {
            f64::add_scaled(mean_gradient, self.weights[k], gradient);
            let slope = 2.0 * self.shares[k] * (self.values[k] - marginal.mean);
            f64::add_scaled(variance_gradient, slope, gradient);
        }
        Error::check_computed("gradient of the mean", mean_gradient)?;
        Error::check_computed("gradient of the variance", variance_gradient).map(|()| marginal)
    }

    fn select_output(&mut self, output: usize) -> Result<()> {
        check_indices("output", &[output], self.outputs).map(|()| self.output = output)
    }
}
