use faer::{Mat, MatRef};
use gp_core::kernel::{Columns, Inputs, Role};
use gp_core::rows::{check_indices, resolve_indices};
use gp_core::task::TaskColumn;
use gp_core::transform::OutcomeTransform;
use gp_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// How a query becomes the long rows of a [`LongFormat`](super::LongFormat) model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskLayout {
    pub(super) tasks: TaskColumn,
    /// The ids that a query without a task column is asked of.
    pub(super) outputs: Vec<i64>,
    /// The place in a long row of each column of such a query.
    pub(super) places: Vec<usize>,
    /// A long row, for the columns that a query does not set.
    pub(super) blank: Vec<f64>,
    pub(super) long_queries: LongQueries,
}

/// What happens to a query that has its own task column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum LongQueries {
    /// An unknown task is an error.
    Validated,
    /// An unknown task is read as the first output.
    Lenient,
    /// Refused, because the caller has named the tasks.
    TasksNamed,
    /// Refused, because only the first task can be predicted.
    TargetOnly,
}

impl TaskLayout {
    /// The layout of the long rows `x`, whose column `task_feature` holds integer ids; a negative
    /// index counts from the end. The tasks are those in `x`, or `all_tasks`, which must include
    /// them. All are outputs, ascending.
    pub fn new(x: MatRef<'_, f64>, task_feature: isize, all_tasks: Option<&[i64]>) -> Result<Self> {
        let column = resolve_indices("task_feature", &[task_feature], x.ncols())?[0];
        if x.ncols() == 1 {
            return Err(Error::option("task_feature", "the rows have no other column"));
        }
        let id = |(row, &value): (usize, &f64)| {
            let not_an_id = || Error::domain("x", (row, column), value, "an integer task id");
            TaskColumn::id_of(value).ok_or_else(not_an_id)
        };
        let seen = x.col(column).iter().enumerate().map(id).collect::<Result<Vec<_>>>()?;
        let tasks = TaskColumn::new(column, all_tasks.unwrap_or(&seen));
        if let Some(missing) = seen.iter().find(|&&id| tasks.position(id).is_none()) {
            return Err(Error::option(
                "all_tasks",
                format!("task {missing} of the data is missing"),
            ));
        }
        let layout = Self {
            outputs: tasks.ids().to_vec(),
            tasks,
            places: (0..x.ncols()).filter(|&j| j != column).collect(),
            blank: vec![0.0; x.ncols()],
            long_queries: LongQueries::Validated,
        };
        layout.check().map(|()| layout)
    }

    /// The layout in which queries are of task 0 alone, and set only these `places` of `blank`.
    pub(crate) fn target_only(tasks: TaskColumn, places: Vec<usize>, blank: Vec<f64>) -> Self {
        Self { tasks, outputs: vec![0], places, blank, long_queries: LongQueries::TargetOnly }
    }

    /// Makes these tasks the outputs, in this order.
    pub fn output_tasks(self, ids: impl Into<Vec<i64>>) -> Result<Self> {
        let layout = Self { outputs: ids.into(), ..self };
        layout.check().map(|()| layout)
    }

    /// With `false`, an unknown integer in a query's task column is read as the first output task.
    pub fn validate_tasks(mut self, validate: bool) -> Self {
        if matches!(self.long_queries, LongQueries::Validated | LongQueries::Lenient) {
            self.long_queries =
                if validate { LongQueries::Validated } else { LongQueries::Lenient };
        }
        self
    }

    /// The task column and its ids.
    pub fn tasks(&self) -> &TaskColumn {
        &self.tasks
    }

    /// The positions of the tasks that have none of the long rows `x`.
    pub fn unobserved(&self, x: MatRef<'_, f64>) -> Result<Vec<usize>> {
        Error::check_size("x", "columns", self.blank.len(), x.ncols())?;
        let mut seen = vec![false; self.tasks.ids().len()];
        for row in 0..x.nrows() {
            seen[self.tasks.position_at(Inputs::new(x), row)?] = true;
        }
        Ok((0..seen.len()).filter(|&task| !seen[task]).collect())
    }

    /// The outcome transform that standardises each task by its own rows.
    pub fn stratified_standardize(&self) -> OutcomeTransform {
        let ids: Vec<_> = self.tasks.ids().iter().map(|&id| id as f64).collect();
        OutcomeTransform::stratified_standardize(self.tasks.column(), ids)
    }

    pub(super) fn check(&self) -> Result<()> {
        self.tasks.check(Columns::new(&mut vec![Role::Continuous; self.blank.len()]))?;
        let taken = [&self.places[..], &[self.tasks.column()]].concat();
        check_indices("columns", &taken, self.blank.len())?;
        let problem = |problem: String| Err(Error::option("output_tasks", problem));
        for (index, &id) in self.outputs.iter().enumerate() {
            if self.tasks.position(id).is_none() {
                return problem(format!("{id} is not one of the tasks {:?}", self.tasks.ids()));
            } else if self.outputs[..index].contains(&id) {
                return problem(format!("{id} is repeated"));
            } else if self.long_queries == LongQueries::TargetOnly && id != 0 {
                return problem(format!("only the target, task 0, is predicted, not task {id}"));
            }
        }
        if self.outputs.is_empty() { problem("the list is empty".into()) } else { Ok(()) }
    }

    /// Whether a query of this `width` has its own task column.
    #[inline]
    pub(super) fn is_long(&self, width: usize, names_outputs: bool) -> Result<bool> {
        if width != self.blank.len() || self.long_queries == LongQueries::TargetOnly {
            return Error::check_size("x", "columns", self.places.len(), width).map(|()| false);
        } else if names_outputs || self.long_queries == LongQueries::TasksNamed {
            return Err(Error::option("outputs", "the query's task column already names them"));
        }
        Ok(true)
    }

    /// The task that `value` is read as in a query. Whatever is not a task, the model refuses.
    #[inline]
    pub(super) fn read_task(&self, value: f64) -> f64 {
        let lenient = self.long_queries == LongQueries::Lenient;
        match TaskColumn::id_of(value) {
            Some(id) if lenient && self.tasks.position(id).is_none() => self.outputs[0] as f64,
            _ => value,
        }
    }

    /// The long rows of each point of `x` with each of the chosen `outputs`, point by point.
    pub(super) fn expand(&self, x: MatRef<'_, f64>, outputs: &[usize]) -> Mat<f64> {
        let m = outputs.len();
        let mut long = Mat::from_fn(x.nrows() * m, self.blank.len(), |_, j| self.blank[j]);
        for (column, &place) in x.col_iter().zip(&self.places) {
            let points = long.col_as_slice_mut(place).chunks_mut(m);
            points.zip(column.iter()).for_each(|(rows, &value)| rows.fill(value));
        }
        let tasks = long.col_as_slice_mut(self.tasks.column()).iter_mut();
        tasks.zip(outputs.iter().cycle()).for_each(|(task, &j)| *task = self.outputs[j] as f64);
        long
    }

    /// Restates an `error` about long rows, `m` for each point, in terms of the caller's rows.
    #[cold]
    pub(super) fn restate(&self, mut error: Error, m: usize) -> Error {
        if let Error::Domain { argument, row, column, .. } = &mut error {
            let place = self.places.iter().position(|place| place == column);
            *column = if *argument == "x" { place.unwrap_or(*column) } else { *row % m };
            *row /= m;
        }
        error
    }
}
