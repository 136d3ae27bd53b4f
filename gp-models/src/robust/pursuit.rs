use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use gp_core::fit::{Evidence, Fit, FitReport, LogPosterior, Termination};
use gp_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::SparseParam;

/// An [`Evidence`] among whose parameters is a [`SparseParam`].
pub trait SparseEvidence: Evidence<Params: Clone> + Sized {
    /// The sparse parameter.
    fn sparse(&self) -> &SparseParam;

    /// The sparse parameter, to change.
    fn sparse_mut(&mut self) -> &mut SparseParam;

    /// How much each index of [`SparseParam::complement`] deserves to join the support, such as the
    /// derivative of the log likelihood by its entry.
    fn expansion_scores(&mut self) -> Result<Vec<f64>>;

    /// Maximises the log posterior over all parameters, with the support fixed.
    fn maximize(self, fit: &Fit) -> Result<(Self, FitReport)> {
        let mut objective = LogPosterior::new(self)?;
        let report = objective.fit(fit)?;
        Ok((objective.into_evidence(), report))
    }
}

/// Which way a [`RelevancePursuit`] goes. Either starts from the given support, if there is one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    /// From every index, dropping the smallest entries. It is better with many outliers.
    #[default]
    Backward,
    /// From no index, adding those that score best. It is faster with few outliers, but never
    /// undoes a wrong early pick.
    Forward,
}

#[derive(Clone, Debug)]
enum Levels {
    Sizes(Vec<usize>),
    Fractions(Vec<f64>),
}

/// A greedy search for the support of a sparse parameter. It fits one [`Stage`] at each of several
/// sizes `k`, and keeps the most probable:
///
/// ```text
/// probability ∝ exp(log posterior / n - k / μ)
/// ```
///
/// The division by the number of observations `n` makes these tempered weights, not calibrated
/// probabilities: with the default `μ` an index must gain about 5 nats to earn its place.
#[derive(Clone)]
#[must_use]
pub struct RelevancePursuit {
    direction: Direction,
    levels: Option<Levels>,
    prior_mean: Option<f64>,
    log_prior: Option<Arc<dyn Fn(usize) -> f64 + Send + Sync>>,
    reset_sparse: bool,
    reset_dense: bool,
    keep_trace: Option<bool>,
    time_limit: Option<Duration>,
    expansion_map: fn(f64) -> f64,
    contraction_map: fn(f64) -> f64,
}

/// The fit at one size of the support.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stage {
    /// The number of indices on the support.
    pub size: usize,
    /// The log likelihood plus the log priors of the parameters.
    pub log_posterior: f64,
    /// Its weight among all stages; see [`RelevancePursuit`].
    pub probability: f64,
}

/// What a [`RelevancePursuit`] found.
#[non_exhaustive]
pub struct Pursued<E: Evidence> {
    /// The evidence, at the parameters of the most probable stage.
    pub evidence: E,
    /// The stages, in the order fitted.
    pub stages: Vec<Stage>,
    /// The parameters of each stage, if they were kept.
    pub trace: Vec<E::Params>,
    /// How the most probable stage ended, with the counts of all stages together.
    pub report: FitReport,
}

impl Default for RelevancePursuit {
    fn default() -> Self {
        Self::new(Direction::default())
    }
}

impl fmt::Debug for RelevancePursuit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut pursuit = f.debug_struct("RelevancePursuit");
        pursuit.field("direction", &self.direction).field("levels", &self.levels);
        pursuit.finish_non_exhaustive()
    }
}

impl RelevancePursuit {
    /// A pursuit in this `direction`.
    pub fn new(direction: Direction) -> Self {
        Self {
            direction,
            levels: None,
            prior_mean: None,
            log_prior: None,
            reset_sparse: true,
            reset_dense: false,
            keep_trace: None,
            time_limit: None,
            expansion_map: |score| score,
            contraction_map: |value| value,
        }
    }

    /// Fits supports of these sizes. By itself a pursuit tries every size.
    pub fn sizes(self, sizes: impl Into<Vec<usize>>) -> Self {
        Self { levels: Some(Levels::Sizes(sizes.into())), ..self }
    }

    /// Fits supports of these shares of the whole vector, rounded down. In a
    /// [`RobustGp`](super::RobustGp) they default to 0, .05, .1, .15, .2, .3, .4, .5, .75 and 1.
    pub fn fractions(self, fractions: impl Into<Vec<f64>>) -> Self {
        Self { levels: Some(Levels::Fractions(fractions.into())), ..self }
    }

    /// Sets `μ`, the prior mean of the support's size. The default is `n / 5` rounded down, and at
    /// least 1.
    pub fn prior_mean_of_support(self, mean: f64) -> Self {
        Self { prior_mean: Some(mean), log_prior: None, ..self }
    }

    /// Replaces `-k / μ` by another log prior on the size `k`.
    pub fn log_prior_of_size(self, prior: impl Fn(usize) -> f64 + Send + Sync + 'static) -> Self {
        Self { log_prior: Some(Arc::new(prior)), ..self }
    }

    /// Whether each stage starts the sparse entries from 0; true by default.
    pub fn reset_parameters(self, reset: bool) -> Self {
        Self { reset_sparse: reset, ..self }
    }

    /// Whether each stage starts the other parameters afresh; by default they carry over.
    pub fn reset_dense_parameters(self, reset: bool) -> Self {
        Self { reset_dense: reset, ..self }
    }

    /// Whether to keep every stage's parameters: by default true, but false in a
    /// [`RobustGp`](super::RobustGp).
    pub fn keep_trace(self, keep: bool) -> Self {
        Self { keep_trace: Some(keep), ..self }
    }

    /// Splits this time evenly among the stages.
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self }
    }

    /// Ranks indices to add by this function of their score: `f64::abs` for signed parameters.
    pub fn expansion_map(self, map: fn(f64) -> f64) -> Self {
        Self { expansion_map: map, ..self }
    }

    /// Ranks indices to drop by this function of their entry: `f64::abs` for signed parameters.
    pub fn contraction_map(self, map: fn(f64) -> f64) -> Self {
        Self { contraction_map: map, ..self }
    }

    /// The probability of each of several models of `n` observations, given as the size of its
    /// support and its log posterior.
    pub fn probabilities(&self, models: &[(usize, f64)], n: usize) -> Result<Vec<f64>> {
        let weights = models.iter().map(|&(size, value)| self.log_weight(size, value, n));
        let weights = weights.collect::<Result<Vec<_>>>()?;
        let largest = weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = weights.iter().map(|weight| (weight - largest).exp()).sum();
        let shares: Vec<_> =
            weights.iter().map(|weight| (weight - largest).exp() / total).collect();
        Error::check_computed("probability of a support", &shares).map(|()| shares)
    }

    /// Searches from the current parameters of `evidence`, with `fit` as each stage's optimiser.
    /// If its callback stops a stage, the best stage so far is the result.
    pub fn run<E: SparseEvidence>(&self, mut evidence: E, fit: &Fit) -> Result<Pursued<E>> {
        let n = evidence.observations();
        self.log_weight(0, 0.0, n)?;
        if self.direction == Direction::Backward && evidence.sparse().support().is_empty() {
            evidence.sparse_mut().fill();
        }
        let levels = self.levels_after(evidence.sparse())?;
        let share = self.time_limit.map(|limit| limit.div_f64(levels.len() as f64 + 1.0));
        let fit = share.into_iter().fold(fit.clone(), Fit::time_limit);

        let (start, mut levels) = (evidence.params().clone(), levels.into_iter());
        let (mut models, mut trace, mut reports) = (Vec::new(), Vec::new(), Vec::new());
        let mut best = (f64::NEG_INFINITY, 0, start.clone());
        loop {
            if self.reset_dense {
                let sparse = evidence.sparse().clone();
                *evidence.params_mut() = start.clone();
                *evidence.sparse_mut() = sparse;
            }
            if self.reset_sparse {
                evidence.sparse_mut().reset();
            }
            let report;
            (evidence, report) = evidence.maximize(&fit)?;
            let (log_likelihood, log_prior, _) = evidence.log_terms()?;
            let (size, value) = (evidence.sparse().support().len(), log_likelihood + log_prior);
            let weight = self.log_weight(size, value, n)?;
            if weight > best.0 {
                best = (weight, models.len(), evidence.params().clone());
            }
            models.push((size, value));
            trace.extend(self.keep_trace.unwrap_or(true).then(|| evidence.params().clone()));
            let next = levels.next().filter(|_| report.termination != Termination::Stopped);
            reports.push(report);
            if !next.map_or(Ok(false), |level| self.move_to(level, &mut evidence))? {
                break;
            }
        }
        *evidence.params_mut() = best.2;
        let stage =
            |(&(size, log_posterior), probability)| Stage { size, log_posterior, probability };
        let stages = models.iter().zip(self.probabilities(&models, n)?).map(stage).collect();
        Ok(Pursued { evidence, stages, trace, report: combine(&reports, best.1) })
    }

    /// Fills in what the robust model does unless it is told otherwise.
    pub(super) fn with_model_defaults(self) -> Self {
        let fractions = vec![0.0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0];
        let levels = self.levels.or(Some(Levels::Fractions(fractions)));
        Self { levels, keep_trace: self.keep_trace.or(Some(false)), ..self }
    }

    fn log_weight(&self, size: usize, log_posterior: f64, n: usize) -> Result<f64> {
        let mean = self.prior_mean.unwrap_or((n / 5).max(1) as f64);
        if !(mean > 0.0) {
            return Err(Error::option("prior_mean_of_support", format!("{mean} is not positive")));
        }
        let prior = self.log_prior.as_ref().map_or(-(size as f64) / mean, |prior| prior(size));
        Ok(log_posterior / n.max(1) as f64 + prior)
    }

    /// The sizes to visit after the current one, in order.
    fn levels_after(&self, sparse: &SparseParam) -> Result<Vec<usize>> {
        let (dim, start) = (sparse.dim(), sparse.support().len());
        let size_of = |&fraction: &f64| match (0.0..=1.0).contains(&fraction) {
            true => Ok((fraction * dim as f64) as usize),
            false => Err(Error::option("fractions", format!("{fraction} is not in [0, 1]"))),
        };
        let mut levels = match &self.levels {
            None => (0..=dim).collect(),
            Some(Levels::Sizes(sizes)) => sizes.clone(),
            Some(Levels::Fractions(shares)) => shares.iter().map(size_of).collect::<Result<_>>()?,
        };
        if let Some(size) = levels.iter().find(|&&size| size > dim) {
            return Err(Error::option("sizes", format!("{size} is more than all {dim} entries")));
        }
        levels.sort_unstable();
        levels.dedup();
        Ok(match self.direction {
            Direction::Forward => levels.into_iter().filter(|&level| level > start).collect(),
            Direction::Backward => {
                levels.into_iter().rev().filter(|&level| level < start).collect()
            }
        })
    }

    /// Brings the support towards this size, and tells if it changed.
    fn move_to(&self, level: usize, evidence: &mut impl SparseEvidence) -> Result<bool> {
        let count = level.abs_diff(evidence.sparse().support().len());
        match self.direction {
            Direction::Backward => Ok(evidence.sparse_mut().contract(count, self.contraction_map)),
            Direction::Forward => {
                let scores = evidence.expansion_scores()?;
                evidence.sparse_mut().expand(count, &scores, self.expansion_map)
            }
        }
    }
}

/// The report of stage `best`, with the work of all and any reason that cut one short.
fn combine(reports: &[FitReport], best: usize) -> FitReport {
    let total = |count: fn(&FitReport) -> usize| reports.iter().map(count).sum();
    let mut report = reports[best].clone();
    report.iterations = total(|report| report.iterations);
    report.evaluations = total(|report| report.evaluations);
    report.failed_evaluations = total(|report| report.failed_evaluations);
    report.runs = total(|report| report.runs);
    let mut ends = reports.iter().rev().map(|report| report.termination);
    let cut = ends.find(|end| matches!(end, Termination::Stopped | Termination::TimeLimit));
    report.termination = cut.unwrap_or(report.termination);
    report
}
