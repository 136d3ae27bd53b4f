use std::fmt;

use serde::{Deserialize, Serialize};

/// Why an optimiser stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Termination {
    /// No optimiser ran: the parameters are as given.
    #[default]
    NotFitted,
    /// The gradient or the progress fell below its tolerance.
    Converged,
    /// All the iterations allowed were taken, which is how Adam ends.
    IterationLimit,
    /// The time budget ran out.
    TimeLimit,
    /// The callback asked to stop.
    Stopped,
    /// The line search found no better point, usually because rounding hides any progress.
    Stalled,
    /// The objective could not be evaluated at the next point; the last good one was kept.
    EvaluationFailed,
}

/// How a fit went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FitReport {
    /// Why the best run ended, or why the whole fit was cut short.
    pub termination: Termination,
    /// Iterations, over all runs.
    pub iterations: usize,
    /// Evaluations of the objective, over all runs.
    pub evaluations: usize,
    /// Evaluations that failed, and from which the search backed off.
    pub failed_evaluations: usize,
    /// Runs started: the first and the restarts.
    pub runs: usize,
    /// The parameters that ended on a bound.
    pub on_bounds: Vec<String>,
    /// Whether the fitted model explains nearly all variation as noise, and so predicts little.
    pub all_noise: bool,
}

impl fmt::Display for FitReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = match self.termination {
            Termination::NotFitted => {
                return f.write_str("not fitted: the parameters are as given");
            }
            Termination::Converged => "converged",
            Termination::IterationLimit => "took all its iterations",
            Termination::TimeLimit => "ran out of time",
            Termination::Stopped => "was stopped by the callback",
            Termination::Stalled => "found no further progress",
            Termination::EvaluationFailed => "met a point that it could not evaluate",
        };
        write!(
            f,
            "the fit {reason}: {} iterations, {} evaluations",
            self.iterations, self.evaluations
        )?;
        if self.failed_evaluations > 0 {
            write!(f, " ({} failed)", self.failed_evaluations)?;
        }
        if self.runs > 1 {
            write!(f, ", {} runs", self.runs)?;
        }
        if !self.on_bounds.is_empty() {
            write!(f, "\non a bound: {}", self.on_bounds.join(", "))?;
        }
        if self.all_noise {
            f.write_str("\nwarning: the model explains the outcomes as noise; try restarts, another kernel or more data")?;
        }
        Ok(())
    }
}
