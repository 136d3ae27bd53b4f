//! Several independent outputs on the same inputs.

mod builder;
mod evidence;
mod fantasy;
mod saving;

use std::fmt;

pub use builder::MultiOutputBuilder;
pub use evidence::MultiOutputEvidence;
use faer::{Mat, MatRef};
use gp_core::fit::{Fit, FitReport, Termination};
use gp_core::kernel::{Kernel, Rbf};
use gp_core::likelihood::{Likelihood, Noise};
use gp_core::mean::{ConstantMean, Mean};
use gp_core::params::{Named, Params};
use gp_core::prior::LogNormal;
use gp_core::rows::{Rows, check_indices};
use gp_core::transform::{InputTransforms, OutcomeTransforms};
use gp_core::{Real, Result};
pub use saving::MultiOutputState;
use serde::{Deserialize, Serialize};

use super::{Gp, Hyperparameters};
use crate::dataset::SupervisedDataset;
use crate::list::{ListPredictor, ModelList};
use crate::model::{
    Builder, Condition, Differentiable, Model, Observations, Prediction, Query, Subset,
};
use crate::posterior::Posterior;

/// What one output of a [`MultiOutputGp`] has to itself.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(transparent)]
pub struct OutputParams<K, M, L> {
    /// The kernel.
    pub kernel: K,
    /// The prior mean.
    pub mean: M,
    /// The observation noise.
    pub likelihood: L,
}

/// Everything that a fit of a [`MultiOutputGp`] can move.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(transparent)]
pub struct MultiOutputParams<K, M, L> {
    /// Each output's own, named `outputs.j`.
    pub outputs: Vec<OutputParams<K, M, L>>,
    /// The input transforms, which all outputs share.
    pub input: InputTransforms,
}

impl<K: Kernel, M: Mean, L: Likelihood> MultiOutputParams<K, M, L> {
    /// Of one or more `members` with the same input transforms.
    fn of<'a>(members: impl IntoIterator<Item = &'a Hyperparameters<K, M, L>>) -> Self
    where
        Self: 'a,
    {
        let mut all = Self { outputs: Vec::new(), input: InputTransforms::default() };
        for member in members {
            let Hyperparameters { kernel, mean, likelihood, input } = member.clone();
            all.outputs.push(OutputParams { kernel, mean, likelihood });
            all.input = input;
        }
        all
    }
}

/// An exact GP for each of several outputs, on the same inputs. Choose it when the outputs were all
/// measured at every point, and should not inform each other.
///
/// Each output has its own parameters and is fitted on its own, in parallel. Input transforms are
/// shared, so if they have parameters, all outputs are fitted together. Every cost is that of a
/// [`Gp`] times the number of outputs. [`GpBuilder::multi_output`](super::GpBuilder::multi_output)
/// changes the defaults.
///
/// ```
/// use gp_models::prelude::*;
///
/// let (x, y) = ([0.0, 0.3, 0.6, 1.0], [[0.1, 20.0], [0.9, 25.0], [0.4, 31.0], [-0.7, 38.0]]);
/// let gp = MultiOutputGp::fit(&x, &y)?;
/// let second = gp.subset(&[1])?;
/// assert_eq!(second.predict(&[0.5])?.mean()[0], gp.predict(&[0.5])?.mean()[1]);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone)]
pub struct MultiOutputGp<K: Kernel = Rbf<LogNormal>, M = ConstantMean, L = Noise, T: Real = f64> {
    list: ModelList<Gp<K, M, L, T>>,
    /// Of all outputs. Each member has its own part of it.
    outcome: OutcomeTransforms,
    report: FitReport,
}

impl MultiOutputGp {
    /// Fits the default model to each column of `y`.
    pub fn fit(x: impl Rows, y: impl Rows) -> Result<Self> {
        Gp::builder().multi_output().fit(x, y)
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> MultiOutputGp<K, M, L, T> {
    /// The model of each output.
    pub fn outputs(&self) -> &[Gp<K, M, L, T>] {
        self.list.members()
    }

    /// The same model as a list, which costs nothing.
    pub fn as_list(&self) -> &ModelList<Gp<K, M, L, T>> {
        &self.list
    }

    /// The same model as a list, whose members can go on to take data of their own.
    pub fn into_list(self) -> ModelList<Gp<K, M, L, T>> {
        self.list
    }

    /// A copy of the hyperparameters, on the scale of the transformed data.
    pub fn params(&self) -> MultiOutputParams<K, M, L> {
        MultiOutputParams::of(self.outputs().iter().map(Gp::params))
    }

    /// The input transforms, with their statistics and parameters.
    pub fn input_transforms(&self) -> &InputTransforms {
        &self.outputs()[0].params.input
    }

    /// The outcome transforms, with their statistics.
    pub fn outcome_transforms(&self) -> &OutcomeTransforms {
        &self.outcome
    }

    /// A copy of the data, as they were given.
    pub fn dataset(&self) -> SupervisedDataset {
        let own: Vec<_> = self.outputs().iter().map(Gp::observations).collect();
        let join = |columns: Vec<MatRef<'_, f64>>| {
            Mat::from_fn(own[0].len(), columns.len(), |i, j| columns[j][(i, 0)])
        };
        let y = join(own.iter().map(Observations::y).collect());
        let y_var = own.iter().map(Observations::y_var).collect::<Option<_>>().map(join);
        (&Observations::trusted(own[0].x(), y.as_ref(), y_var.as_ref().map(Mat::as_ref))).into()
    }

    /// How the fit ended. For separate fits it has their total counts and the first ending that was
    /// not convergence; [`Self::outputs`] has each one's own.
    pub fn report(&self) -> &FitReport {
        &self.report
    }

    /// The log marginal likelihood of the transformed outcomes, summed over the outputs.
    pub fn log_likelihood(&self) -> f64 {
        self.outputs().iter().map(Gp::log_likelihood).sum()
    }

    /// [`Self::log_likelihood`] plus the log priors: what a fit maximises.
    pub fn log_posterior(&self) -> f64 {
        self.log_likelihood() + self.params().log_prior()
    }

    /// The model on the same data after `change` to its hyperparameters, in `O(n³)` an output.
    pub fn with_params(
        &self,
        change: impl FnOnce(&mut MultiOutputParams<K, M, L>) -> Result<()>,
    ) -> Result<Self> {
        let mut params = self.params();
        change(&mut params)?;
        let data = self.dataset();
        MultiOutputEvidence::new(params, self.outcome.clone(), &data.observations())?.into_model()
    }

    /// Fits again on all the data, observed ones included: the transforms relearn their
    /// statistics, and the search starts from the current hyperparameters.
    pub fn refit(&self, fit: &Fit) -> Result<Self> {
        let (data, mut params) = (self.dataset(), self.params());
        params.input = params.input.relearned(data.x())?;
        let outcome = self.outcome.relearned(data.x(), data.y())?;
        MultiOutputEvidence::new(params, outcome, &data.observations())?.fit(fit)
    }
}

/// One report for the separate fits of the outputs.
fn combine_reports<'a>(reports: impl Iterator<Item = &'a FitReport>) -> FitReport {
    let mut all = FitReport::default();
    for (j, own) in reports.enumerate() {
        if j == 0 || all.termination == Termination::Converged {
            all.termination = own.termination;
        }
        all.iterations += own.iterations;
        all.evaluations += own.evaluations;
        all.failed_evaluations += own.failed_evaluations;
        all.runs = all.runs.max(own.runs);
        all.on_bounds.extend(own.on_bounds.iter().map(|name| format!("outputs.{j}.{name}")));
        all.all_noise |= own.all_noise;
    }
    all
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Model for MultiOutputGp<K, M, L, T> {
    fn input_width(&self) -> usize {
        self.list.input_width()
    }

    fn output_count(&self) -> usize {
        self.list.output_count()
    }

    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        self.list.marginals(x, query)
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        self.list.joint(x, query)
    }

    fn joints(&self, sets: &[MatRef<'_, f64>], query: &Query) -> Result<Vec<Posterior<'static>>> {
        self.list.joints(sets, query)
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Differentiable for MultiOutputGp<K, M, L, T> {
    type Predictor<'m>
        = ListPredictor<'m, Gp<K, M, L, T>>
    where
        Self: 'm;

    fn predictor(&self) -> Self::Predictor<'_> {
        self.list.predictor()
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Condition for MultiOutputGp<K, M, L, T> {
    fn absorb(&mut self, new: &Observations<'_>) -> Result<()> {
        if new.len() == 0 {
            return Ok(());
        }
        // Bad outcomes are refused before any output changes.
        self.outcome.apply(new.x(), new.y(), new.y_var())?;
        let members = self.list.members_mut();
        let before = members[0].data.len();
        for j in 0..members.len() {
            if let Err(error) = members[j].absorb(&new.outputs(j, 1)) {
                for member in &mut members[..j] {
                    (before..before + new.len()).rev().try_for_each(|row| member.forget(row))?;
                }
                return Err(error);
            }
        }
        Ok(())
    }

    fn conditioned(&self, new: &Observations<'_>) -> Result<Self> {
        let list = self.list.conditioned(new)?;
        Ok(Self { list, outcome: self.outcome.clone(), report: self.report.clone() })
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Subset for MultiOutputGp<K, M, L, T> {
    fn select_outputs(&self, outputs: &[usize]) -> Result<Self> {
        let (list, outcome) = (self.list.select_outputs(outputs)?, self.outcome.subset(outputs)?);
        let report = match self.input_transforms().count() {
            0 => combine_reports(list.members().iter().map(Gp::report)),
            _ => self.report.clone(),
        };
        Ok(Self { list, outcome, report })
    }

    fn has_independent_outputs(&self) -> bool {
        true
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Subset for Gp<K, M, L, T> {
    fn select_outputs(&self, outputs: &[usize]) -> Result<Self> {
        check_indices("outputs", outputs, 1).map(|()| self.clone())
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> fmt::Display for MultiOutputGp<K, M, L, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, outputs) = (&self.outputs()[0], self.outputs().len());
        let ((rows, width), kernel) = (first.data.raw_x().shape(), first.kernel().structure());
        writeln!(
            f,
            "Exact GP of {rows} x {width} with {outputs} outputs in {}: {kernel}",
            T::NAME
        )?;
        let units = |raw, name| if raw { "the data's units" } else { name };
        let lengths =
            units(first.params.input.steps().is_empty(), "transformed (normalised) units");
        let variances = units(self.outcome.steps().is_empty(), "transformed (standardised) units");
        writeln!(f, "lengths are in {lengths}; means and variances in {variances}")?;
        f.write_str(&self.params().summary())?;
        for (j, gp) in self.outputs().iter().enumerate().filter(|(_, gp)| gp.jitter() > 0.0) {
            writeln!(f, "jitter {:.1e} was added to the diagonal of output {j}", gp.jitter())?;
        }
        write!(f, "log posterior {:.4}; {}", self.log_posterior(), self.report)
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> fmt::Debug for MultiOutputGp<K, M, L, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

static_assertions::assert_impl_all!(MultiOutputGp: Send, Sync, Clone);
