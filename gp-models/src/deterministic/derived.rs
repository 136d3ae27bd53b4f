//! Functions made of another model's marginals.

use std::ops::Range;

use faer::{Mat, MatRef};
use gp_core::random::{normal, seeded};
use gp_core::rows::Rows;
use gp_core::{Error, Result};

use super::{Deterministic, Evaluator, Function, Shape, Smooth};
use crate::model::{Differentiable, Model, Predictor, Query};
use crate::posterior::Tracked;

/// `mean + w √(variance + jitter)` of a model `M`'s latent function, with one `w` an output.
#[derive(Clone, Debug)]
pub struct Derived<M> {
    model: M,
    deviates: Vec<f64>,
    jitter: f64,
}

impl<M: Model> Deterministic<Derived<M>> {
    /// The posterior mean of `model`.
    pub fn posterior_mean(model: M) -> Result<Self> {
        let deviates = vec![0.0; model.output_count()];
        Self::new(Derived { model, deviates, jitter: 1e-8 })
    }

    /// `mean + w √(variance + 1e-8)` of `model`, with each output's `w` drawn once from `N(0, 1)`.
    /// Its marginals are the posterior's, but all points move together; for a draw with the
    /// posterior's correlations, take a [sample path](crate::paths).
    pub fn fixed_sample(model: M, seed: u64) -> Result<Self> {
        let (mut sample, mut rng) = (Self::posterior_mean(model)?, seeded(seed));
        sample.function.deviates.fill_with(|| normal(&mut rng));
        Ok(sample)
    }

    /// Sets `w`, one for each output of the base model.
    pub fn with_deviates(mut self, w: &[f64]) -> Result<Self> {
        Error::check_size("w", "entries", self.function.deviates.len(), w.len())?;
        w.finite("w")?;
        self.function.deviates.copy_from_slice(w);
        Ok(self)
    }

    /// Sets what is added to the variance, on the user's scale.
    pub fn with_jitter(mut self, jitter: f64) -> Result<Self> {
        if !(0.0..f64::INFINITY).contains(&jitter) {
            return Err(Error::option("jitter", "it must be finite and at least 0"));
        }
        self.function.jitter = jitter;
        Ok(self)
    }
}

impl<M> Derived<M> {
    /// The base model.
    pub fn model(&self) -> &M {
        &self.model
    }

    /// Each output's `w`.
    pub fn deviates(&self) -> &[f64] {
        &self.deviates
    }

    /// What a point-major `entry` adds to its mean, and the derivative of that by its `variance`.
    fn shift(&self, entry: usize, variance: f64) -> (f64, f64) {
        let (w, root) =
            (self.deviates[entry % self.deviates.len()], (variance + self.jitter).sqrt());
        (w * root, if root > 0.0 { 0.5 * w / root } else { 0.0 })
    }
}

impl<M: Model> Function for Derived<M> {
    fn shape(&self) -> Shape {
        Shape { inputs: self.model.input_width(), outputs: self.deviates.len(), members: 1 }
    }

    fn values(&self, x: MatRef<'_, f64>, _: Range<usize>) -> Result<Mat<f64>> {
        let p = self.model.marginals(x, &Query::latent())?;
        Ok(Mat::from_fn(p.mean().len(), 1, |j, _| p.mean()[j] + self.shift(j, p.variance()[j]).0))
    }

    /// Point by point, since no covariance between points is needed.
    fn pull_back(
        &self,
        x: MatRef<'_, f64>,
        _: Range<usize>,
        weights: MatRef<'_, f64>,
        by_x: &mut [f64],
    ) -> Result<()> {
        let len = weights.nrows() / x.nrows().max(1);
        for (i, by_point) in by_x.chunks_mut(x.ncols()).enumerate() {
            let posterior = self.model.joint(x.subrows(i, 1), &Query::latent())?;
            let by_mean: Vec<_> = (0..len).map(|j| weights[(i * len + j, 0)]).collect();
            let mut by_covariance = Mat::zeros(len, len);
            for (j, variance) in posterior.variance()?.into_iter().enumerate() {
                by_covariance[(j, j)] = by_mean[j] * self.shift(j, variance).1;
            }
            let gradient = Tracked::new(posterior, (1, x.ncols()))
                .pull_back_moments(&by_mean, Some(by_covariance.as_ref()))?;
            by_point.iter_mut().zip(gradient.row(0).iter()).for_each(|(sum, own)| *sum += own);
        }
        Ok(())
    }
}

struct DerivedEvaluator<'m, M: Differentiable + 'm> {
    function: &'m Derived<M>,
    predictor: M::Predictor<'m>,
    output: usize,
    by_variance: Vec<f64>,
}

impl<M: Differentiable> Smooth for Derived<M> {
    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        let (predictor, by_variance) =
            (self.model.predictor(), vec![0.0; self.model.input_width()]);
        Box::new(DerivedEvaluator { function: self, predictor, output: 0, by_variance })
    }
}

impl<M: Differentiable> Evaluator for DerivedEvaluator<'_, M> {
    fn evaluate(
        &mut self,
        x: &[f64],
        output: usize,
        _: usize,
        values: &mut [f64],
        gradients: &mut [f64],
    ) -> Result<()> {
        if output != self.output {
            self.predictor.select_output(output)?;
            self.output = output;
        }
        let at = match gradients {
            [] => self.predictor.at(x)?,
            _ => self.predictor.with_gradients(x, gradients, &mut self.by_variance)?,
        };
        let (shift, slope) = self.function.shift(output, at.variance);
        values[0] = at.mean + shift;
        gradients.iter_mut().zip(&self.by_variance).for_each(|(sum, own)| *sum += slope * own);
        Ok(())
    }
}
