//! The Kronecker engine, for a table `Y` of `n` points by `m` outputs whose covariance is
//! `K ⊗ B + I ⊗ N`: `K` between the points, `B` between the outputs, and `N` the noise on a row.
//!
//! That covariance is never formed. With `K = U diag(λ) Uᵀ`, a `P` for which `Pᵀ B P = diag(μ)` and
//! `Pᵀ N P = τ I`, and residuals `E`:
//!
//! ```text
//! Dᵢⱼ = λᵢ μⱼ + τ        A = U ((Uᵀ E P) ⊘ D) Pᵀ
//! log likelihood = -½ (sum(E ∘ A) + sum(ln D) + n ln det (N / τ) + n m ln 2π)
//! posterior mean(x) = mean(x) + k(x, X) A B
//! ```
//!
//! | model | outputs | `B` |
//! |---|---|---|
//! | [`KroneckerMultiTask`] | [`Tasks`] | of low rank plus a diagonal |
//! | [`HigherOrder`] | [`Axes`] of an array | a kernel on learned points for each axis |
//! | [`LatentKronecker`] | [`Steps`], with gaps | a kernel on the steps |

mod axes;
mod builder;
mod complement;
mod data;
mod dense;
mod eigen;
mod evidence;
mod gaps;
mod iterative;
mod joint;
mod long_table;
mod marginals;
mod matheron;
mod observed;
mod predictor;
mod readout;
mod rotated;
mod route;
mod saving;
mod separate;
mod seriation;
mod solver;
mod spectrum;
mod steps;
mod structure;
mod subset;
mod tasks;
mod tensor;

use std::fmt;
use std::sync::Arc;

pub use axes::{Axes, HigherOrder, HigherOrderGp, LatentInit, LatentPoints};
pub use builder::KroneckerBuilder;
use data::Given;
pub use evidence::KroneckerEvidence;
use evidence::Parts;
use faer::MatRef;
use gp_core::fit::{Fit, FitReport};
use gp_core::kernel::Kernel;
use gp_core::params::{Named, Params};
use gp_core::rows::Rows;
use gp_core::transform::{InputTransforms, OutcomeTransforms, Phase};
use gp_core::{Error, Result};
pub use long_table::Curves;
pub use predictor::KroneckerPredictor;
use readout::Readout;
pub use route::{Iterative, Route};
pub use saving::KroneckerState;
use serde::{Deserialize, Serialize};
pub use steps::{ArdMatern52, LatentKronecker, LatentKroneckerGp, Steps};
pub use structure::{OutputRecipe, OutputStructure};
pub use tasks::{KroneckerMultiTask, KroneckerMultiTaskGp, Tasks};

use crate::fantasy::{Fantasize, Fantasy, stack_rows};
use crate::model::{Condition, Model, Observations, Prediction, Query};
use crate::posterior::Posterior;

/// Everything that a fit of a [`KroneckerGp`] can move.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(transparent)]
pub struct Hyperparameters<K, O> {
    /// The kernel over the points.
    pub kernel: K,
    /// The outputs' covariance, mean and noise. Their names have no prefix.
    #[param(flatten)]
    pub outputs: O,
    /// The input transforms, some of which have parameters.
    pub input: InputTransforms,
}

/// An exact Gaussian process on a table of `n` points by `m` outputs, with kernel `K` over the
/// points and the [`OutputStructure`] `O`. The [module](self) lists the models that build one.
///
/// It holds `O(n² + n m)` numbers besides the outputs' factors, and clones share them. Without
/// gaps, all means and variances at a point cost `O(n² + n m)`.
#[derive(Clone)]
pub struct KroneckerGp<K: Kernel, O> {
    parts: Arc<Parts<K, O>>,
    readout: Arc<Readout>,
    /// The columns of the readout that are its outputs, unless all are.
    shown: Option<Vec<usize>>,
    report: FitReport,
}

impl<K: Kernel, O: OutputStructure> KroneckerGp<K, O> {
    /// The hyperparameters, on the scale of the transformed data.
    pub fn params(&self) -> &Hyperparameters<K, O> {
        &self.parts.params
    }

    /// The kernel over the points.
    pub fn kernel(&self) -> &K {
        &self.params().kernel
    }

    /// The outcome transforms, with their statistics.
    pub fn outcome_transforms(&self) -> &OutcomeTransforms {
        &self.parts.outcome
    }

    /// The training points, as they were given.
    pub fn x(&self) -> MatRef<'_, f64> {
        self.parts.data.given().x
    }

    /// The training outcomes, as they were given, with NaN in any gaps.
    pub fn y(&self) -> MatRef<'_, f64> {
        self.parts.data.given().y
    }

    /// How the fit ended.
    pub fn report(&self) -> &FitReport {
        &self.report
    }

    /// The log marginal likelihood of the transformed outcomes; an estimate on
    /// [`Route::Iterative`].
    pub fn log_likelihood(&self) -> f64 {
        self.readout.solution.log_likelihood
    }

    /// [`Self::log_likelihood`] plus the log priors: what a fit maximises.
    pub fn log_posterior(&self) -> f64 {
        self.log_likelihood() + self.params().log_prior()
    }

    /// The model on the same data after `change` to its hyperparameters.
    pub fn with_params(
        &self,
        change: impl FnOnce(&mut Hyperparameters<K, O>) -> Result<()>,
    ) -> Result<Self> {
        let mut params = self.params().clone();
        change(&mut params)?;
        self.rebuilt(params, self.parts.outcome.clone(), self.parts.data.given())
    }

    /// Fits again on all the data, observed ones included: the transforms relearn their
    /// statistics, and the search starts from the current hyperparameters.
    pub fn refit(&self, fit: &Fit) -> Result<Self> {
        let (given, input) = (self.parts.data.given(), self.params().input.relearned(self.x())?);
        let params = Hyperparameters { input, ..self.params().clone() };
        let outcome = self.parts.outcome.relearned(given.x, given.y)?;
        KroneckerEvidence::new(Parts::new(params, outcome, given)?)
            .fit(fit)?
            .showing(self.shown.clone())
    }

    /// A model of other parts, with the same outputs.
    fn rebuilt(
        &self,
        params: Hyperparameters<K, O>,
        outcome: OutcomeTransforms,
        given: Given<'_>,
    ) -> Result<Self> {
        Parts::new(params, outcome, given)?.into_model()?.showing(self.shown.clone())
    }

    fn with_rows(&self, new: Given<'_>) -> Result<Self> {
        if new.x.nrows() == 0 {
            return Ok(self.clone());
        }
        let Parts { params, outcome, .. } = &*self.parts;
        Error::check_size("x", "columns", self.x().ncols(), new.x.ncols())?;
        Error::check_size("y", "columns", self.y().ncols(), new.y.ncols())?;
        // Trying the new rows alone makes an error count them from 0.
        let alone = data::Data::new(new, &params.input, outcome)?;
        self.parts.covariance.points(alone.inputs(), "x")?;
        let (x, y) = (stack_rows(self.x(), new.x)?, stack_rows(self.y(), new.y)?);
        let given = Given { x: x.as_ref(), y: y.as_ref() };
        let model = self.rebuilt(params.clone(), outcome.clone(), given)?;
        Ok(Self { report: self.report.clone(), ..model })
    }
}

impl<K: Kernel, O: OutputStructure> Model for KroneckerGp<K, O> {
    fn input_width(&self) -> usize {
        self.params().input.query_width()
    }

    fn output_count(&self) -> usize {
        self.shown.as_ref().map_or(self.readout.outputs(), Vec::len)
    }

    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        self.stream_marginals(x, query)
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        let x = x.checked("x", self.input_width())?;
        self.structured_posterior(&[(x.view(), Phase::Prediction)], query)
    }
}

/// New rows cover the training outputs, and cost as much as building the model again. `observe`
/// and `condition_on` read NaN in `y` as a gap, where the model allows any.
impl<K: Kernel, O: OutputStructure> Condition for KroneckerGp<K, O> {
    fn absorb(&mut self, new: &Observations<'_>) -> Result<()> {
        *self = self.with_rows(Given::of(new)?)?;
        Ok(())
    }

    fn observe(&mut self, x: impl Rows, y: impl Rows) -> Result<()> {
        *self = self.condition_on(x, y)?;
        Ok(())
    }

    fn condition_on(&self, x: impl Rows, y: impl Rows) -> Result<Self> {
        self.with_rows(Given::new(x.table("x")?.view(), y.table("y")?.view(), O::ALLOWS_GAPS)?)
    }
}

/// Fantasies hold the dense covariance of the new points' outputs and a query's. With thousands of
/// outputs, sample the noisy posterior and condition on the samples instead.
impl<K: Kernel, O: OutputStructure> Fantasize for KroneckerGp<K, O> {
    fn absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()> {
        if self.readout.other.is_some() || self.shown.is_some() {
            let problem = "outcomes can only be stored for all the training outputs together";
            return Err(Error::option("outputs", problem));
        }
        fantasy.add_to(self, false)
    }

    fn joint_ahead(
        &self,
        new: MatRef<'_, f64>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'_>> {
        let tables = [(new, Phase::Fantasy), (x, Phase::Prediction)];
        self.structured_posterior(&tables[..1 + usize::from(x.nrows() > 0)], query)
    }
}

impl<K: Kernel, O: OutputStructure> fmt::Display for KroneckerGp<K, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((rows, width), outputs) = (self.x().shape(), self.y().ncols());
        let structure = self.params().structure();
        writeln!(f, "{} of {rows} x {width} with {outputs} outputs: {structure}", O::TITLE)?;
        if let gaps @ 1.. = self.parts.data.missing.len() {
            writeln!(f, "{gaps} entries are missing; route: {:?}", self.readout.solver().route())?;
        }
        let units = |transformed, name| if transformed { name } else { "the data's units" };
        let lengths =
            units(!self.params().input.steps().is_empty(), "transformed (normalised) units");
        let variances =
            units(!self.parts.outcome.steps().is_empty(), "transformed (standardised) units");
        writeln!(f, "`kernel` has lengths in {lengths}; means and variances are in {variances}")?;
        f.write_str(&self.params().summary())?;
        write!(f, "log posterior {:.4}; {}", self.log_posterior(), self.report)
    }
}

impl<K: Kernel, O: OutputStructure> fmt::Debug for KroneckerGp<K, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

static_assertions::assert_impl_all!(KroneckerMultiTaskGp: Send, Sync, Clone);
static_assertions::assert_impl_all!(HigherOrderGp: Send, Sync, Clone);
static_assertions::assert_impl_all!(LatentKroneckerGp: Send, Sync, Clone);
