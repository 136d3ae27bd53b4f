use serde::{Deserialize, Serialize};

use super::TaskColumn;
use crate::Result;
use crate::kernel::{Columns, Gradient, Inputs};
use crate::mean::Mean;
use crate::params::{Param, ParamVec, Params};
use crate::prior::{NoPrior, Prior};

/// A fitted constant for each task.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct TaskMean<P = NoPrior> {
    /// The value of each task. They start at 0.
    pub constant: ParamVec<P>,
    #[param(skip)]
    tasks: TaskColumn,
}

impl TaskMean {
    /// The mean of these tasks.
    pub fn new(tasks: TaskColumn) -> Self {
        Self { constant: Param::real(vec![0.0; tasks.ids().len()]), tasks }
    }
}

impl<P> TaskMean<P> {
    /// Puts `prior` on each value.
    pub fn with_prior<Q: Prior>(self, prior: Q) -> TaskMean<Q> {
        TaskMean { constant: self.constant.with_prior(prior), tasks: self.tasks }
    }
}

impl<P: Prior + Clone> Mean for TaskMean<P> {
    fn check(&self, columns: Columns<'_>) -> Result<()> {
        self.tasks.check(columns)?;
        self.tasks.check_entries("constant", self.constant.count())
    }

    fn fill(&self, x: Inputs<'_>, out: &mut [f64]) -> Result<()> {
        for (row, out) in out.iter_mut().enumerate() {
            *out = self.constant.values()[self.tasks.position_at(x, row)?];
        }
        Ok(())
    }

    fn pull_back(&self, x: Inputs<'_>, weights: &[f64], mut gradient: Gradient<'_>) {
        for (row, &weight) in weights.iter().enumerate() {
            if let Ok(task) = self.tasks.position_at(x, row) {
                gradient.add_param(task, weight);
            }
        }
    }
}
