use gp_core::kernel::Kernel;
use gp_core::linalg::Routines;
use gp_core::{Error, Result};

use super::{PairwiseGp, Preference};
use crate::model::{
    Differentiable, Marginal, Model, Predictor, Probe, check_gradient_lengths, check_point,
    remaining, warmed,
};

/// The [`Predictor`] of a [`PairwiseGp`]. A call costs `2 n²` operations, with or without gradients.
pub struct PairwisePredictor<'m, K: Kernel, L> {
    gp: &'m PairwiseGp<K, L>,
    probe: Probe<'m, K>,
    /// `k(X, x)`, and `R` times it.
    cross: Vec<f64>,
    gained: Vec<f64>,
}

impl<K: Kernel, L: Preference> Differentiable for PairwiseGp<K, L> {
    type Predictor<'m>
        = PairwisePredictor<'m, K, L>
    where
        Self: 'm;

    fn predictor(&self) -> Self::Predictor<'_> {
        let probe = Probe::new(&self.params.input, &self.covariance, &self.points);
        let [cross, gained] = [(); 2].map(|()| vec![0.0; self.items.len()]);
        let predictor = PairwisePredictor { gp: self, probe, cross, gained };
        warmed(predictor, self.items.kept.as_ref(), self.input_width())
    }
}

impl<K: Kernel, L: Preference> Predictor for PairwisePredictor<'_, K, L> {
    fn at(&mut self, x: &[f64]) -> Result<Marginal> {
        let Self { gp, probe, cross, gained } = self;
        let prior = probe.locate(check_point(x, gp.input_width())?, cross)?;
        (0..cross.len()).for_each(|i| gained[i] = f64::dot(gp.gain.col_as_slice(i), cross));
        let (mean, variance) =
            (f64::dot(cross, &gp.alpha), remaining(prior, f64::dot(cross, gained)));
        Error::check_computed("prediction", &[mean, variance]).map(|()| Marginal { mean, variance })
    }

    fn with_gradients(
        &mut self,
        x: &[f64],
        mean_gradient: &mut [f64],
        variance_gradient: &mut [f64],
    ) -> Result<Marginal> {
        check_gradient_lengths(x, mean_gradient, variance_gradient)?;
        let marginal = self.at(x)?;
        self.probe.mean_gradient(&self.gp.alpha, |_, _| {}, mean_gradient);
        self.probe.variance_gradient(1.0, &self.gained, variance_gradient);
        Error::check_computed("gradient of the mean", mean_gradient)?;
        Error::check_computed("gradient of the variance", variance_gradient).map(|()| marginal)
    }
}
