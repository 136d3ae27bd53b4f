use faer::Mat;
use gp_core::rows::resolve_indices;
use gp_core::transform::LearnedImputation;
use gp_core::{Error, Result};

use super::SupervisedDataset;
use super::supervised::{distinct_names, position};

/// A data set of one outcome for each task, one of which is the target. Tasks are known by the
/// names of their outcomes.
///
/// ```
/// use gp_models::prelude::*;
///
/// let cheap = SupervisedDataset::new(&[0.1, 0.5], &[1.0, 2.0])?.with_names(["x"], ["cheap"])?;
/// let dear = SupervisedDataset::new(&[0.3], &[1.7])?.with_names(["x"], ["dear"])?;
/// let tasks = MultiTaskDataset::new(vec![cheap, dear], "dear")?;
/// assert_eq!(tasks.task_values(), [1, 0]);
/// assert_eq!(tasks.stacked()?.x().shape(), (3, 2));
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct MultiTaskDataset {
    /// Without any task column.
    tasks: Vec<SupervisedDataset>,
    values: Vec<i64>,
    target: usize,
    /// The place and the name of the task column, if the data came with one that is not last.
    column: Option<usize>,
    column_name: String,
}

impl MultiTaskDataset {
    /// Takes data sets that have no task column. The `target` is task 0, and the others are 1, 2,
    /// ... in order. All or none must have variances.
    pub fn new(tasks: Vec<SupervisedDataset>, target: &str) -> Result<Self> {
        let first = tasks.first().ok_or(Error::Empty { argument: "tasks" })?;
        for task in &tasks {
            Error::check_size("y", "columns", 1, task.y.ncols())?;
            if task.y_var.is_some() != first.y_var.is_some() {
                return Err(Error::option("y_var", "all tasks or none must have variances"));
            }
        }
        let names = tasks.iter().map(|task| &task.outcome_names[0]);
        let names = distinct_names("outcome_names", names, tasks.len())?;
        let target = position("target", &names, target)?;
        let value =
            |index: usize| if index == target { 0 } else { index + usize::from(index < target) };
        let values = (0..tasks.len()).map(|index| value(index) as i64).collect();
        let mut column_name = "task".to_owned();
        while tasks.iter().any(|task| task.feature_names.contains(&column_name)) {
            column_name.push('_');
        }
        Ok(Self { tasks, values, target, column: None, column_name })
    }

    /// Takes data sets in which `column` (negative counts from the end) holds the task: one whole
    /// number in each, and another in every other. One with no rows gets the least unused number.
    pub fn with_task_column(
        mut tasks: Vec<SupervisedDataset>,
        target: &str,
        column: isize,
    ) -> Result<Self> {
        let (mut found, mut place, mut column_name) = (Vec::new(), None, String::new());
        for task in &mut tasks {
            let j = resolve_indices("task_column", &[column], task.x.ncols())?[0];
            let value = single_value(task, j)?;
            if let Some(value) = value.filter(|&value| found.contains(&Some(value))) {
                return Err(Error::option(
                    "task_column",
                    format!("two tasks have the value {value}"),
                ));
            }
            found.push(value);
            place = place.or((j + 1 < task.x.ncols()).then_some(j));
            column_name = task.feature_names.remove(j);
            let without = |i, k| task.x[(i, k + usize::from(k >= j))];
            task.x = Mat::from_fn(task.len(), task.x.ncols() - 1, without);
        }
        let mut unused = (0..).filter(|&value| !found.contains(&Some(value)));
        let values = found.iter().filter_map(|value| value.or_else(|| unused.next())).collect();
        Ok(Self { values, column: place, column_name, ..Self::new(tasks, target)? })
    }

    /// Splits one table on its task `column`, in ascending order of task. The outcome of task `t`
    /// is named `task_t`.
    pub fn split(table: &SupervisedDataset, column: isize, target: i64) -> Result<Self> {
        Error::check_size("y", "columns", 1, table.y.ncols())?;
        let j = resolve_indices("task_column", &[column], table.x.ncols())?[0];
        let mut rows = std::collections::BTreeMap::<i64, Vec<usize>>::new();
        for i in 0..table.len() {
            rows.entry(task_value(table, i, j)?).or_default().push(i);
        }
        let tasks = rows.iter().map(|(value, rows)| {
            let outcome_names = vec![format!("task_{value}")];
            Ok(SupervisedDataset { outcome_names, ..table.select_rows(rows)? })
        });
        Self::with_task_column(tasks.collect::<Result<_>>()?, &format!("task_{target}"), column)
    }

    /// Each task's data, without a task column, in the order given.
    pub fn tasks(&self) -> &[SupervisedDataset] {
        &self.tasks
    }

    /// The value of each of [`Self::tasks`] in the task column.
    pub fn task_values(&self) -> &[i64] {
        &self.values
    }

    /// The target's data.
    pub fn target(&self) -> &SupervisedDataset {
        &self.tasks[self.target]
    }

    /// The target's value in the task column.
    pub fn target_task(&self) -> i64 {
        self.values[self.target]
    }

    /// The place of the task column in [`Self::stacked`]: where it came, or else last.
    pub fn task_column(&self) -> usize {
        self.column.unwrap_or(self.target().x.ncols())
    }

    /// Whether all tasks have the same features, in the same order.
    pub fn has_common_features(&self) -> bool {
        self.tasks.iter().all(|task| task.feature_names == self.target().feature_names)
    }

    /// All rows in one table with a task column, task after task. The tasks must have common
    /// features; otherwise use [`Self::feature_union`].
    pub fn stacked(&self) -> Result<SupervisedDataset> {
        if !self.has_common_features() {
            return Err(Error::option("tasks", "their features differ; use `feature_union`"));
        }
        let mut names = self.target().feature_names.clone();
        let column = self.task_column();
        let places: Vec<_> = (0..names.len()).map(|j| j + usize::from(j >= column)).collect();
        names.insert(column, self.column_name.clone());
        let parts =
            self.tasks.iter().zip(&self.values).map(|(task, &value)| (task, value, &places[..]));
        Ok(stack(&parts.collect::<Vec<_>>(), names, column, self.target()))
    }

    /// Matches the tasks' features by name. Any task column must have come last.
    pub fn feature_union(&self) -> Result<FeatureUnion<'_>> {
        if self.column.is_some() {
            return Err(Error::option("task_column", "it must be last when features differ"));
        }
        let others = (0..self.tasks.len()).filter(|&index| index != self.target);
        let order: Vec<_> = std::iter::once(self.target).chain(others).collect();
        let mut names = Vec::<String>::new();
        let mut place = |name: &String| {
            names.iter().position(|known| known == name).unwrap_or_else(|| {
                names.push(name.clone());
                names.len() - 1
            })
        };
        let places =
            |&index: &usize| self.tasks[index].feature_names.iter().map(&mut place).collect();
        Ok(FeatureUnion {
            feature_indices: order.iter().map(places).collect(),
            tasks: order.iter().map(|&index| &self.tasks[index]).collect(),
            task_values: order.iter().map(|&index| self.values[index]).collect(),
            feature_names: names,
            column_name: &self.column_name,
        })
    }
}

/// Tasks with different features, laid over the list of all features. The target comes first.
#[derive(Clone, Debug)]
pub struct FeatureUnion<'a> {
    tasks: Vec<&'a SupervisedDataset>,
    task_values: Vec<i64>,
    feature_names: Vec<String>,
    feature_indices: Vec<Vec<usize>>,
    column_name: &'a str,
}

impl<'a> FeatureUnion<'a> {
    /// Each task's data, without a task column.
    pub fn tasks(&self) -> &[&'a SupervisedDataset] {
        &self.tasks
    }

    /// Each task's value in the task column.
    pub fn task_values(&self) -> &[i64] {
        &self.task_values
    }

    /// The target's features, then the others' as they are met.
    pub fn feature_names(&self) -> &[String] {
        &self.feature_names
    }

    /// For each task, the place of each of its columns among [`Self::feature_names`].
    pub fn feature_indices(&self) -> &[Vec<usize>] {
        &self.feature_indices
    }

    /// All rows in one table, with 0 where a task lacks a feature and the task column last.
    pub fn padded(&self) -> SupervisedDataset {
        let mut names = self.feature_names.clone();
        names.push(self.column_name.to_owned());
        let part = |k: usize| (self.tasks[k], self.task_values[k], &self.feature_indices[k][..]);
        let parts: Vec<_> = (0..self.tasks.len()).map(part).collect();
        stack(&parts, names, self.feature_names.len(), self.tasks[0])
    }

    /// The input transform that fits a value for each gap in [`Self::padded`].
    pub fn imputation(&self) -> LearnedImputation {
        let tasks = self.task_values.iter().copied().zip(self.feature_indices.iter().cloned());
        LearnedImputation::new(tasks).target_task(self.task_values[0])
    }
}

/// Joins tasks, each with its value and the places of its columns.
fn stack(
    parts: &[(&SupervisedDataset, i64, &[usize])],
    feature_names: Vec<String>,
    task_column: usize,
    target: &SupervisedDataset,
) -> SupervisedDataset {
    let rows = parts.iter().map(|(task, ..)| task.len()).sum();
    let (mut x, mut y) = (Mat::zeros(rows, feature_names.len()), Mat::zeros(rows, 1));
    let (mut y_var, mut first) = (target.y_var.as_ref().map(|_| y.clone()), 0);
    for &(task, value, places) in parts {
        let mut own = x.subrows_mut(first, task.len());
        for (j, &place) in places.iter().enumerate() {
            own.as_mut().col_mut(place).copy_from(task.x.col(j));
        }
        own.col_mut(task_column).fill(value as f64);
        y.subrows_mut(first, task.len()).copy_from(&task.y);
        if let (Some(all), Some(own)) = (&mut y_var, &task.y_var) {
            all.subrows_mut(first, task.len()).copy_from(own);
        }
        first += task.len();
    }
    SupervisedDataset { x, y, y_var, feature_names, outcome_names: target.outcome_names.clone() }
}

fn task_value(data: &SupervisedDataset, row: usize, column: usize) -> Result<i64> {
    match data.x[(row, column)] {
        value if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => Ok(value as i64),
        value => Err(Error::domain("x", (row, column), value, "a whole number, naming a task")),
    }
}

/// The one value in `column`, if there is a row.
fn single_value(data: &SupervisedDataset, column: usize) -> Result<Option<i64>> {
    (0..data.len()).try_fold(None, |first, row| match (first, task_value(data, row, column)?) {
        (Some(first), value) if value != first => {
            Err(Error::domain("x", (row, column), value as f64, format!("{first}, as in row 0")))
        }
        (_, value) => Ok(Some(value)),
    })
}
