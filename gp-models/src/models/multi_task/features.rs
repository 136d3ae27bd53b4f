use faer::{Mat, MatRef};
use gp_core::linalg::check_memory;
use gp_core::rows::{Rows, check_indices};
use gp_core::{Error, Result};

use crate::model::Observations;

/// Lays tasks with different features over one set of full columns, followed by a task number.
///
/// A column that a task lacks is filled with its mean over the training rows that have it, or 0 if
/// none does, so that the filling changes no column's range.
#[derive(Clone, Debug, PartialEq)]
pub struct FeatureSpace {
    feature_indices: Vec<Vec<usize>>,
    /// A full row of fillings, with task 0.
    pub(super) blank: Vec<f64>,
}

/// Long rows, with their outcomes and any variances.
pub(super) struct Stacked {
    pub(super) x: Mat<f64>,
    y: Mat<f64>,
    y_var: Option<Mat<f64>>,
}

impl Stacked {
    pub(super) fn observations(&self) -> Result<Observations<'_>> {
        let y_var = self.y_var.as_ref().map(Mat::as_ref);
        Observations::from_views(self.x.as_ref(), self.y.as_ref(), y_var)
    }
}

impl FeatureSpace {
    /// The space of `width` full columns, in which column `j` of task `t` is full column
    /// `feature_indices[t][j]`. The fillings are learned from the training data of all `tasks`.
    pub fn new(
        feature_indices: Vec<Vec<usize>>,
        width: usize,
        tasks: &[Observations<'_>],
    ) -> Result<Self> {
        Error::check_size("feature_indices", "lists", tasks.len(), feature_indices.len())?;
        let rows: u128 = tasks.iter().map(|task| task.len() as u128).sum();
        let advice = "check the number of full columns";
        check_memory::<f64>("the table of all tasks", (rows + 3) * (width as u128 + 1), advice)?;
        let (mut blank, mut counts) = (vec![0.0; width + 1], vec![0.0; width]);
        for (places, task) in feature_indices.iter().zip(tasks) {
            check_indices("feature_indices", places, width)?;
            if task.len() > 0 {
                Error::check_size("feature_indices", "entries", task.x().ncols(), places.len())?;
            }
            for (column, &place) in task.x().col_iter().zip(places) {
                for value in column.iter() {
                    counts[place] += 1.0;
                    blank[place] += (value - blank[place]) / counts[place];
                }
            }
        }
        Ok(Self { feature_indices, blank })
    }

    /// The full columns of each task.
    pub fn feature_indices(&self) -> &[Vec<usize>] {
        &self.feature_indices
    }

    /// The full rows, with the task number last, of rows `x` that have the columns of `task`.
    pub fn place(&self, task: usize, x: impl Rows) -> Result<Mat<f64>> {
        check_indices("task", &[task], self.feature_indices.len())?;
        Ok(self.place_view(task, x.checked("x", self.feature_indices[task].len())?.view()))
    }

    fn place_view(&self, task: usize, x: MatRef<'_, f64>) -> Mat<f64> {
        let mut full = Mat::from_fn(x.nrows(), self.blank.len(), |_, j| self.blank[j]);
        for (column, &place) in x.col_iter().zip(&self.feature_indices[task]) {
            full.col_mut(place).copy_from(column);
        }
        full.col_mut(self.blank.len() - 1).fill(task as f64);
        full
    }

    /// The rows of the `tasks` that made this space, one task after another.
    pub(super) fn stack(&self, tasks: &[Observations<'_>]) -> Result<Stacked> {
        let filled = || tasks.iter().enumerate().filter(|(_, task)| task.len() > 0);
        let (rows, mut first) = (tasks.iter().map(Observations::len).sum(), 0);
        let (mut x, mut y) = (Mat::zeros(rows, self.blank.len()), Mat::zeros(rows, 1));
        let mut y_var = filled().any(|(_, task)| task.y_var().is_some()).then(|| y.clone());
        for (number, task) in filled() {
            Error::check_size("y", "columns", 1, task.y().ncols())?;
            x.subrows_mut(first, task.len()).copy_from(self.place_view(number, task.x()));
            y.subrows_mut(first, task.len()).copy_from(task.y());
            if let Some(all) = &mut y_var {
                let missing = || Error::option("y_var", "all tasks or none must have variances");
                all.subrows_mut(first, task.len()).copy_from(task.y_var().ok_or_else(missing)?);
            }
            first += task.len();
        }
        Ok(Stacked { x, y, y_var })
    }
}
