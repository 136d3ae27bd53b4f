use serde::{Deserialize, Serialize};

use super::TaskColumn;
use crate::kernel::{Columns, Gradient, Inputs};
use crate::likelihood::{Likelihood, Observed};
use crate::params::{Param, ParamVec, Params};
use crate::prior::{LogNormal, Prior};
use crate::{Error, Result};

/// A noise level for each task, or known variances, which then replace the levels.
///
/// With known variances, a new observation has the mean of those of its task, or of all rows if
/// its task has none.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct TaskNoise<P = LogNormal> {
    /// The inferred variance of each task; absent once known variances have replaced it.
    pub noise: Option<ParamVec<P>>,
    #[param(skip)]
    tasks: TaskColumn,
    #[param(skip)]
    known_floor: f64,
}

impl TaskNoise {
    /// Variances of at least 1e-4 with the prior `LogNormal(-4, 1)`, starting at its mode.
    pub fn new(tasks: TaskColumn) -> Self {
        let prior = LogNormal::new(-4.0, 1.0);
        let noise = Param::positive(vec![prior.mode(); tasks.ids().len()]);
        let noise = Some(noise.bounded(1e-4, f64::INFINITY).with_prior(prior));
        Self { noise, tasks, known_floor: 1e-6 }
    }
}

impl<P> TaskNoise<P> {
    /// Changes the inferred variances' parameter in any way; its lower bound is the noise floor.
    pub fn map_noise<Q>(self, change: impl FnOnce(ParamVec<P>) -> ParamVec<Q>) -> TaskNoise<Q> {
        TaskNoise {
            noise: self.noise.map(change),
            tasks: self.tasks,
            known_floor: self.known_floor,
        }
    }

    /// Raises known variances to at least `floor` instead of 1e-6.
    pub fn with_known_floor(self, floor: f64) -> Self {
        Self { known_floor: floor, ..self }
    }

    fn look_up(&self, levels: &[f64], x: Inputs<'_>, out: &mut [f64]) -> Result<()> {
        for (row, out) in out.iter_mut().enumerate() {
            *out = levels[self.tasks.position_at(x, row)?];
        }
        Ok(())
    }

    fn known_levels(&self, training: Observed<'_>) -> Result<Vec<f64>> {
        let known = training.known.unwrap_or_default();
        let mut sums = vec![(0.0, 0.0); self.tasks.ids().len()];
        for (row, variance) in known.iter().enumerate() {
            let (total, count) = &mut sums[self.tasks.position_at(training.x, row)?];
            (*total, *count) = (*total + variance.max(self.known_floor), *count + 1.0);
        }
        let pooled = sums.iter().map(|(total, _)| total).sum::<f64>() / known.len().max(1) as f64;
        let level = |(total, count): (f64, f64)| if count > 0.0 { total / count } else { pooled };
        Ok(sums.into_iter().map(level).collect())
    }
}

impl<P: Prior + Clone> Likelihood for TaskNoise<P> {
    fn attach(&mut self, columns: Columns<'_>, _: usize, known: bool) -> Result<()> {
        self.tasks.check(columns)?;
        if !(0.0..f64::INFINITY).contains(&self.known_floor) {
            return Err(Error::option("known_floor", "it must be finite and at least 0"));
        }
        match &self.noise {
            _ if known => self.noise = None,
            None => return Err(Error::option("y_var", "this noise model needs known variances")),
            Some(noise) if noise.values().iter().any(|&variance| variance < 0.0) => {
                return Err(Error::option("noise", "a variance must be at least 0"));
            }
            Some(noise) => self.tasks.check_entries("noise", noise.count())?,
        }
        Ok(())
    }

    fn fill(&self, rows: Observed<'_>, out: &mut [f64]) -> Result<()> {
        for (out, known) in out.iter_mut().zip(rows.known.unwrap_or_default()) {
            *out = known.max(self.known_floor);
        }
        self.noise.as_ref().map_or(Ok(()), |noise| self.look_up(noise.values(), rows.x, out))
    }

    fn pull_back(
        &self,
        rows: Observed<'_>,
        weights: &[f64],
        mut gradient: Gradient<'_>,
        _: &mut [f64],
    ) {
        for (row, &weight) in weights.iter().enumerate().filter(|_| self.noise.is_some()) {
            if let Ok(task) = self.tasks.position_at(rows.x, row) {
                gradient.add_param(task, weight);
            }
        }
    }

    fn predict(&self, training: Observed<'_>, query: Inputs<'_>, out: &mut [f64]) -> Result<()> {
        match &self.noise {
            Some(noise) => self.look_up(noise.values(), query, out),
            None => self.look_up(&self.known_levels(training)?, query, out),
        }
    }
}
