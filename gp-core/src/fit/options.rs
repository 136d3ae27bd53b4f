use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use faer::Mat;

use super::{Adam, FitReport, Lbfgs, Objective, Scoring, Termination};
use crate::random::seeded;
use crate::{Error, Result};

/// Random starts to try when the objective cannot be evaluated at any planned one.
const RESCUE_RUNS: usize = 4;

/// The method of a [`Fit`].
#[derive(Clone, Copy, Debug)]
pub enum Optimizer {
    /// Quasi-Newton steps inside the bounds; keeps the best point seen.
    Lbfgs(Lbfgs),
    /// Newton steps on the objective's curvature; keeps the best point seen.
    Scoring(Scoring),
    /// A fixed number of first-order steps; keeps the last.
    Adam(Adam),
}

impl Default for Optimizer {
    fn default() -> Self {
        Self::Lbfgs(Lbfgs::default())
    }
}

impl From<Lbfgs> for Optimizer {
    fn from(method: Lbfgs) -> Self {
        Self::Lbfgs(method)
    }
}

impl From<Scoring> for Optimizer {
    fn from(method: Scoring) -> Self {
        Self::Scoring(method)
    }
}

impl From<Adam> for Optimizer {
    fn from(method: Adam) -> Self {
        Self::Adam(method)
    }
}

/// What a callback is told after each iteration.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// 0 for the first run, then the number of the restart.
    pub run: usize,
    /// Iterations so far, over all runs.
    pub iterations: usize,
    /// Evaluations so far, over all runs.
    pub evaluations: usize,
    /// The objective at this run's current point.
    pub value: f64,
}

type Callback = dyn Fn(&Progress) -> ControlFlow<()> + Send + Sync;

/// How to minimise an [`Objective`]: the method, restarts, a time budget and a callback.
///
/// ```
/// use std::{ops::ControlFlow, time::Duration};
/// use gp_core::fit::Fit;
///
/// let fit = Fit::default().restarts(3).time_limit(Duration::from_secs(5)).on_progress(|progress| {
///     if progress.value < -2.0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
/// });
/// ```
#[derive(Clone, Default)]
pub struct Fit {
    optimizer: Optimizer,
    chose_optimizer: bool,
    restarts: usize,
    seed: u64,
    time_limit: Option<Duration>,
    callback: Option<Arc<Callback>>,
}

impl fmt::Debug for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fit = f.debug_struct("Fit");
        fit.field("optimizer", &self.optimizer)
            .field("restarts", &self.restarts)
            .finish_non_exhaustive()
    }
}

impl Fit {
    /// Uses this method instead of the model's own, which for most is [`Lbfgs`].
    pub fn optimizer(self, optimizer: impl Into<Optimizer>) -> Self {
        Self { optimizer: optimizer.into(), chose_optimizer: true, ..self }
    }

    /// Uses this method unless one was chosen before: a model's own default, which a caller who
    /// only adds a callback does not lose.
    pub fn default_optimizer(self, optimizer: impl Into<Optimizer>) -> Self {
        if self.chose_optimizer { self } else { self.optimizer(optimizer) }
    }

    /// Runs this many more times, from draws of the priors, and keeps the best. The default is 0.
    pub fn restarts(self, restarts: usize) -> Self {
        Self { restarts, ..self }
    }

    /// This fit with `planned` more restarts, for a model whose [`Objective::restart`] follows a
    /// plan of its own; `None` if the caller chose the method.
    pub fn with_planned_restarts(&self, planned: usize) -> Option<Self> {
        (!self.chose_optimizer)
            .then(|| self.clone().restarts(self.restarts.saturating_add(planned)))
    }

    /// Seeds the restarts. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Ends the fit at the first iteration that finishes after `limit`.
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self }
    }

    /// Calls `callback` after each iteration; `Break` ends the fit with its best point so far.
    pub fn on_progress(
        self,
        callback: impl Fn(&Progress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        Self { callback: Some(Arc::new(callback)), ..self }
    }

    /// Runs an iteration of the caller's own under the time limit and the callback. Each call of
    /// `step` returns the objective that it reached, or `None` if there are no more steps.
    pub fn drive(&self, step: &mut dyn FnMut() -> Result<Option<f64>>) -> Result<FitReport> {
        let (deadline, mut iterations) = (self.time_limit.map(|limit| (Instant::now(), limit)), 0);
        let termination = loop {
            let Some(value) = step()? else { break Termination::IterationLimit };
            iterations += 1;
            let progress = Progress { run: 0, iterations, evaluations: iterations, value };
            if self.callback.as_ref().is_some_and(|callback| callback(&progress).is_break()) {
                break Termination::Stopped;
            } else if deadline.is_some_and(|(began, limit)| began.elapsed() >= limit) {
                break Termination::TimeLimit;
            }
        };
        let report = FitReport { termination, iterations, ..FitReport::default() };
        Ok(FitReport { evaluations: iterations, runs: 1, ..report })
    }

    /// The best point found, and how the search went. It fails only on a bad option, or if the
    /// objective cannot be evaluated at any start.
    pub fn minimize(&self, objective: &mut dyn Objective) -> Result<(Vec<f64>, FitReport)> {
        match &self.optimizer {
            Optimizer::Lbfgs(method) => method.check()?,
            Optimizer::Scoring(method) => method.check()?,
            Optimizer::Adam(method) => method.check()?,
        }
        let (bounds, mut start) = (objective.bounds(), objective.start());
        Error::check_size("bounds", "entries", start.len(), bounds.len())?;
        if let Some(index) = bounds.iter().position(|(lower, upper)| !(lower <= upper)) {
            return Err(Error::option("bounds", format!("those of coordinate {index} are empty")));
        }
        let began = self.time_limit.map(|_| Instant::now());
        let mut search =
            Search { objective, bounds, fit: self, began, report: FitReport::default() };
        let (mut rng, mut best, mut first_error) = (seeded(self.seed), None::<Run>, None);
        let mut best = loop {
            search.report.runs += 1;
            search.clamp(&mut start);
            let run = match &self.optimizer {
                Optimizer::Lbfgs(method) => method.run(&mut search, start),
                Optimizer::Scoring(method) => method.run(&mut search, start),
                Optimizer::Adam(method) => method.run(&mut search, start),
            };
            let planned = search.report.runs <= self.restarts;
            match run {
                Ok(run) => best = Some(run.or_better(best)),
                Err(error)
                    if best.is_none() && search.report.runs > self.restarts.max(RESCUE_RUNS) =>
                {
                    return Err(first_error.unwrap_or(error));
                }
                Err(error) => _ = first_error.get_or_insert(error),
            }
            if let Some(done) = best.take_if(|best| !planned || best.was_cut_short()) {
                break done;
            }
            start = search.objective.restart(&mut rng);
        };
        search.clamp(&mut best.theta);
        let on_bound =
            |(&theta, &(lower, upper))| lower < upper && (theta == lower || theta == upper);
        let flags: Vec<bool> = best.theta.iter().zip(&search.bounds).map(on_bound).collect();
        let names = if flags.contains(&true) { search.objective.names() } else { Vec::new() };
        let on_bounds =
            names.into_iter().zip(flags).filter_map(|(name, on)| on.then_some(name)).collect();
        Ok((best.theta, FitReport { termination: best.termination, on_bounds, ..search.report }))
    }
}

/// The result of one run.
pub(super) struct Run {
    pub(super) theta: Vec<f64>,
    pub(super) value: f64,
    pub(super) termination: Termination,
}

impl Run {
    fn was_cut_short(&self) -> bool {
        matches!(self.termination, Termination::TimeLimit | Termination::Stopped)
    }

    /// The better of this run and an `earlier` one, remembering if this one ended the whole fit.
    fn or_better(self, earlier: Option<Self>) -> Self {
        match earlier.filter(|earlier| earlier.value <= self.value) {
            Some(earlier) if self.was_cut_short() => {
                Self { termination: self.termination, ..earlier }
            }
            earlier => earlier.unwrap_or(self),
        }
    }
}

/// An objective with the bookkeeping that all methods share.
pub(super) struct Search<'a> {
    pub(super) objective: &'a mut dyn Objective,
    pub(super) bounds: Vec<(f64, f64)>,
    fit: &'a Fit,
    began: Option<Instant>,
    report: FitReport,
}

impl Search<'_> {
    pub(super) fn clamp(&self, theta: &mut [f64]) {
        for (theta, &(lower, upper)) in theta.iter_mut().zip(&self.bounds) {
            *theta = theta.clamp(lower, upper);
        }
    }

    pub(super) fn evaluate(&mut self, theta: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let value = self.objective.value_and_gradient(theta, gradient);
        self.count(value, gradient)
    }

    /// [`Self::evaluate`], with the curvature if there is a usable one.
    pub(super) fn evaluate_curved(
        &mut self,
        theta: &[f64],
        gradient: &mut [f64],
    ) -> Result<(f64, Option<Mat<f64>>)> {
        let (value, curvature) = match self.objective.value_and_curvature(theta, gradient) {
            Ok((value, curvature)) => (Ok(value), curvature),
            Err(error) => (Err(error), None),
        };
        let square = curvature.filter(|matrix| matrix.shape() == (theta.len(), theta.len()));
        Ok((self.count(value, gradient)?, square))
    }

    fn count(&mut self, value: Result<f64>, gradient: &[f64]) -> Result<f64> {
        let value = value.and_then(|value| {
            Error::check_computed("objective", &[value])?;
            Error::check_computed("gradient", gradient).map(|()| value)
        });
        self.report.evaluations += 1;
        self.report.failed_evaluations += usize::from(value.is_err());
        value
    }

    /// Counts an iteration that reached `value`, and tells if the caller wants no more.
    pub(super) fn finish_iteration(&mut self, value: f64) -> Option<Termination> {
        self.report.iterations += 1;
        let FitReport { runs, iterations, evaluations, .. } = self.report;
        let progress = Progress { run: runs - 1, iterations, evaluations, value };
        if self.fit.callback.as_ref().is_some_and(|callback| callback(&progress).is_break()) {
            return Some(Termination::Stopped);
        }
        let late = self
            .began
            .zip(self.fit.time_limit)
            .is_some_and(|(began, limit)| began.elapsed() >= limit);
        late.then_some(Termination::TimeLimit)
    }
}
