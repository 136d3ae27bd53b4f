use gp_core::rows::check_indices;
use gp_core::{Error, Result};

use super::{LongFormat, TaskLayout};
use crate::model::{Differentiable, Marginal, Predictor, check_gradient_lengths, check_point};

/// The [`Predictor`] of a [`LongFormat`] model. A point without a task column is of the selected
/// output; one with that column names its own task.
pub struct TaskPredictor<'m, P> {
    inner: P,
    layout: &'m TaskLayout,
    output: usize,
    row: Vec<f64>,
    /// Those of the mean and of the variance, by `row`.
    gradients: [Vec<f64>; 2],
}

impl<M: Differentiable> Differentiable for LongFormat<M> {
    type Predictor<'m>
        = TaskPredictor<'m, M::Predictor<'m>>
    where
        Self: 'm;

    fn predictor(&self) -> Self::Predictor<'_> {
        let row = self.layout.blank.clone();
        let gradients = [row.clone(), row.clone()];
        TaskPredictor {
            inner: self.inner.predictor(),
            layout: &self.layout,
            output: 0,
            row,
            gradients,
        }
    }
}

impl<P> TaskPredictor<'_, P> {
    /// Writes the long form of `x` to `row`, and tells whether it was long already.
    fn lengthen(&mut self, x: &[f64]) -> Result<bool> {
        let (layout, column) = (self.layout, self.layout.tasks.column());
        let long = layout.is_long(x.len(), false)?;
        if long {
            self.row.copy_from_slice(x);
            self.row[column] = layout.read_task(x[column]);
        } else {
            check_point(x, x.len())?;
            layout.places.iter().zip(x).for_each(|(&place, &value)| self.row[place] = value);
            self.row[column] = layout.outputs[self.output] as f64;
        }
        Ok(long)
    }

    fn restate(&self, error: Error, long: bool) -> Error {
        if long { error } else { self.layout.restate(error, 1) }
    }
}

impl<P: Predictor> Predictor for TaskPredictor<'_, P> {
    fn at(&mut self, x: &[f64]) -> Result<Marginal> {
        let long = self.lengthen(x)?;
        self.inner.at(&self.row).map_err(|error| self.restate(error, long))
    }

    fn with_gradients(
        &mut self,
        x: &[f64],
        mean_gradient: &mut [f64],
        variance_gradient: &mut [f64],
    ) -> Result<Marginal> {
        if self.lengthen(x)? {
            return self.inner.with_gradients(&self.row, mean_gradient, variance_gradient);
        }
        check_gradient_lengths(x, mean_gradient, variance_gradient)?;
        let [by_mean, by_variance] = &mut self.gradients;
        let marginal = self.inner.with_gradients(&self.row, by_mean, by_variance);
        for (j, &place) in self.layout.places.iter().enumerate() {
            (mean_gradient[j], variance_gradient[j]) = (by_mean[place], by_variance[place]);
        }
        marginal.map_err(|error| self.restate(error, false))
    }

    fn select_output(&mut self, output: usize) -> Result<()> {
        if output >= self.layout.outputs.len() {
            return check_indices("output", &[output], self.layout.outputs.len());
        }
        self.output = output;
        Ok(())
    }
}
