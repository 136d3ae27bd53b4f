use serde::{Deserialize, Serialize};

use super::selection::check_interval;
use super::step::{Adjoints, Batch, Step};
use crate::params::{Param, ParamVec, Params};
use crate::rows::check_indices;
use crate::{Error, Result, delegate_params};

/// Overwrites the columns that a row's task lacks by values that are fitted with the model. The
/// last column holds the task, and no earlier step may change it.
///
/// The parameter `imputation_values` has an entry for each task and column that it lacks, by task
/// and then by column. The entries start at 0, or in the middle of their bounds.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct LearnedImputation {
    imputation_values: Values,
    /// Each task with the columns that it has, by ascending task.
    #[param(skip)]
    tasks: Vec<(i64, Vec<usize>)>,
    #[param(skip)]
    bounds: Option<Vec<(f64, f64)>>,
    #[param(skip)]
    target: Option<i64>,
    /// The columns before the task's.
    #[param(skip)]
    features: usize,
    /// The task and the column of each value.
    #[param(skip)]
    gaps: Vec<(i64, usize)>,
}

/// The entries of one parameter share their bounds, so values with different ones are kept apart.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Values {
    Together(ParamVec),
    Apart(Vec<Param>),
}

impl Params for Values {
    delegate_params!(values in Self::Together(values), Self::Apart(values));
}

impl Values {
    fn within(bounds: &[(f64, f64)]) -> Self {
        let middle = |&(lower, upper): &(f64, f64)| 0.5 * lower + 0.5 * upper;
        match bounds {
            [first, rest @ ..] if rest.iter().all(|other| other == first) => {
                let values = vec![middle(first); bounds.len()];
                Self::Together(Param::real(values).bounded(first.0, first.1))
            }
            _ => {
                let apart = |ends: &(f64, f64)| Param::real(middle(ends)).bounded(ends.0, ends.1);
                Self::Apart(bounds.iter().map(apart).collect())
            }
        }
    }

    fn at(&self, index: usize) -> f64 {
        match self {
            Self::Together(values) => values.values()[index],
            Self::Apart(values) => values[index].value(),
        }
    }
}

impl LearnedImputation {
    /// Takes each task's value with the columns that it has.
    pub fn new<C: Into<Vec<usize>>>(tasks: impl IntoIterator<Item = (i64, C)>) -> Self {
        let mut tasks: Vec<_> = tasks.into_iter().map(|(task, has)| (task, has.into())).collect();
        tasks.sort_unstable();
        let imputation_values = Values::Apart(Vec::new());
        Self { imputation_values, tasks, bounds: None, target: None, features: 0, gaps: Vec::new() }
    }

    /// Keeps the values in these `(lower, upper)` ranges: one for all, or one for each column
    /// before the task's. Where the ranges differ, value `i` is the parameter `imputation_values.i`.
    pub fn bounds(self, bounds: impl Into<Vec<(f64, f64)>>) -> Self {
        Self { bounds: Some(bounds.into()), ..self }
    }

    /// Appends this task to rows that come without a task column.
    pub fn target_task(self, task: i64) -> Self {
        Self { target: Some(task), ..self }
    }

    pub(super) fn has_target(&self) -> bool {
        self.target.is_some()
    }

    fn check_tasks(&self) -> Result<()> {
        let listed = |task| self.tasks.iter().any(|(value, _)| *value == task);
        if self.tasks.is_empty() || !self.tasks.is_sorted_by(|a, b| a.0 < b.0) {
            return Err(Error::option("tasks", "there must be one or more, all different"));
        } else if let Some(target) = self.target.filter(|&target| !listed(target)) {
            return Err(Error::option("target_task", format!("{target} is not a listed task")));
        }
        self.tasks.iter().try_for_each(|(task, has)| match has.contains(&self.features) {
            true => Err(Error::option("tasks", format!("task {task} lists the task column"))),
            false => check_indices("tasks", has, self.features),
        })
    }

    /// The row's task, if it is listed, and otherwise what stands in its place.
    fn task_of(&self, row: &[f64]) -> Result<i64, f64> {
        let value = row.get(self.features).copied().unwrap_or(self.target.unwrap_or(0) as f64);
        self.tasks.iter().map(|(task, _)| *task).find(|&task| task as f64 == value).ok_or(value)
    }

    /// The place among the values, and the column, of each that `task` lacks.
    fn gaps_of(&self, task: i64) -> impl Iterator<Item = (usize, usize)> {
        let first = self.gaps.partition_point(|gap| gap.0 < task);
        (first..)
            .zip(self.gaps[first..].iter().take_while(move |gap| gap.0 == task).map(|gap| gap.1))
    }
}

impl Step for LearnedImputation {
    fn learn(&mut self, x: Batch<'_>) -> Result<()> {
        self.features = x.width.saturating_sub(1);
        self.check_tasks()?;
        self.gaps.clear();
        for (task, has) in &self.tasks {
            self.gaps.extend((0..self.features).filter(|j| !has.contains(j)).map(|j| (*task, j)));
        }
        if self.imputation_values.count() == self.gaps.len() && !self.gaps.is_empty() {
            return Ok(());
        }
        self.imputation_values = match &self.bounds {
            None => Values::Together(Param::real(vec![0.0; self.gaps.len()])),
            Some(bounds) => {
                if bounds.len() != 1 {
                    Error::check_size("bounds", "entries", self.features, bounds.len())?;
                }
                bounds.iter().enumerate().try_for_each(|(j, &ends)| check_interval(j, ends))?;
                let of_gaps = self.gaps.iter().map(|gap| bounds[gap.1 % bounds.len()]);
                Values::within(&of_gaps.collect::<Vec<_>>())
            }
        };
        Ok(())
    }

    fn check(&self, width: usize) -> Result<()> {
        if !(self.has_target() && width == self.features) {
            Error::check_size("x", "columns", self.features.saturating_add(1), width)?;
        }
        self.check_tasks()?;
        if !self.gaps.is_sorted() || self.gaps.iter().any(|gap| gap.1 >= self.features) {
            return Err(Error::option("tasks", "they do not match the learned values"));
        }
        let values = self.imputation_values.count();
        Error::check_size("imputation_values", "entries", self.gaps.len(), values)
    }

    fn output_width(&self, _: usize) -> usize {
        self.features.saturating_add(1)
    }

    fn apply(&self, x: Batch<'_>, out: &mut [f64], _: &mut Vec<f64>) -> Result<()> {
        for (i, (row, out)) in x.rows().zip(out.chunks_exact_mut(self.features + 1)).enumerate() {
            let unlisted = |value| Error::domain("x", (i, self.features), value, "a listed task");
            let task = self.task_of(row).map_err(unlisted)?;
            out[..x.width].copy_from_slice(row);
            out[self.features] = task as f64;
            self.gaps_of(task).for_each(|(index, j)| out[j] = self.imputation_values.at(index));
        }
        Ok(())
    }

    fn pull_back(&self, x: Batch<'_>, _: &mut [f64], adjoints: Adjoints<'_>) {
        let Adjoints { by_output, by_input, by_params } = adjoints;
        let weights = by_output.chunks_exact(self.features + 1);
        for ((row, weights), out) in x.rows().zip(weights).zip(by_input.chunks_exact_mut(x.width)) {
            out.copy_from_slice(&weights[..x.width]);
            for (index, j) in self.task_of(row).into_iter().flat_map(|task| self.gaps_of(task)) {
                out[j] = 0.0;
                if let Some(sum) = by_params.get_mut(index) {
                    *sum += weights[j];
                }
            }
        }
    }
}
