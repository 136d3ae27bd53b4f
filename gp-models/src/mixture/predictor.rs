use gp_core::{Error, Result};

use super::{MixtureModel, pool};
use crate::model::{Differentiable, Marginal, Model, Predictor, check_gradient_lengths};

/// The [`Predictor`] of a [`MixtureModel`]: the mixture's moments, from one predictor a member.
pub struct MixturePredictor<P> {
    members: Vec<P>,
    /// One member's gradients, with room for a task column.
    by_mean: Vec<f64>,
    by_variance: Vec<f64>,
}

impl<M: Differentiable> Differentiable for MixtureModel<M> {
    type Predictor<'m>
        = MixturePredictor<M::Predictor<'m>>
    where
        Self: 'm;

    fn predictor(&self) -> Self::Predictor<'_> {
        let zeros = vec![0.0; self.input_width() + 1];
        let members = self.members.iter().map(M::predictor).collect();
        MixturePredictor { members, by_mean: zeros.clone(), by_variance: zeros }
    }
}

impl<P> MixturePredictor<P> {
    /// The members' own predictors, over which to average an acquisition function.
    pub fn members(&mut self) -> &mut [P] {
        &mut self.members
    }
}

impl<P: Predictor> Predictor for MixturePredictor<P> {
    fn at(&mut self, x: &[f64]) -> Result<Marginal> {
        let mut sum = Marginal::default();
        for (index, member) in self.members.iter_mut().enumerate() {
            pool(&mut sum, index, member.at(x)?);
        }
        Error::check_computed("prediction", &[sum.mean, sum.variance]).map(|()| sum)
    }

    fn with_gradients(
        &mut self,
        x: &[f64],
        mean_gradient: &mut [f64],
        variance_gradient: &mut [f64],
    ) -> Result<Marginal> {
        let Self { members, by_mean, by_variance } = self;
        check_gradient_lengths(x, mean_gradient, variance_gradient)?;
        by_mean.resize(x.len(), 0.0);
        by_variance.resize(x.len(), 0.0);
        mean_gradient.fill(0.0);
        variance_gradient.fill(0.0);
        let mut sum = Marginal::default();
        for (index, member) in members.iter_mut().enumerate() {
            let own = member.with_gradients(x, by_mean, by_variance)?;
            let (share, weighted) = pool(&mut sum, index, own);
            let sums = mean_gradient.iter_mut().zip(variance_gradient.iter_mut());
            for ((mean, variance), (by_mean, by_variance)) in
                sums.zip(by_mean.iter().zip(&*by_variance))
            {
                let deviation = by_mean - *mean;
                *mean += share * deviation;
                *variance += share * (by_variance + 2.0 * weighted * deviation - *variance);
            }
        }
        Error::check_computed("gradient of the variance", variance_gradient)?;
        Error::check_computed("prediction", &[sum.mean, sum.variance]).map(|()| sum)
    }

    fn select_output(&mut self, output: usize) -> Result<()> {
        self.members.iter_mut().try_for_each(|member| member.select_output(output))
    }
}
