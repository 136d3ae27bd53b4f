//! Kernels of a task's number: a table of covariances, looked up in tiles.

use faer::{Mat, MatRef};

use super::{Columns, Gradient, Inputs, Role, Tile, Tiles};
use crate::linalg::Scratch;
use crate::params::Params;
use crate::{Error, Real, Result};

/// A covariance matrix `B` between tasks `0..T`, as a function of parameters.
pub trait TaskCovariance: Params + Clone + Send + Sync {
    /// `B` at fixed parameters.
    type Entries: TaskEntries;

    /// The number of tasks.
    fn tasks(&self) -> usize;

    /// Checks the options and the parameters' shapes. The other methods may assume that this passed.
    fn check_shape(&self) -> Result<()>;

    /// Copies what the entries and their derivatives need, reusing the memory in `entries`.
    fn bind_entries(&self, entries: &mut Self::Entries);

    /// Learns which tasks, ascending, have no data to fit their parameters to.
    fn set_unobserved(&mut self, _tasks: &[usize]) {}

    /// `B`. To evaluate it repeatedly, or to differentiate it, bind a [`TaskTable`].
    fn task_matrix(&self) -> Result<Mat<f64>> {
        self.check_shape()?;
        let mut table = TaskTable::<_, f64>::default();
        table.bind(self);
        Ok(table.matrix().to_owned())
    }
}

/// The check of a task covariance that serves as a kernel, of one column.
pub(super) fn check_as_kernel(tasks: &impl TaskCovariance, mut columns: Columns<'_>) -> Result<()> {
    Error::check_size("x", "columns for a task kernel", 1, columns.width())?;
    columns.mark(0, Role::Task);
    tasks.check_shape()
}

/// The entries of a [`TaskCovariance`] at fixed parameters.
pub trait TaskEntries: Clone + Default + Send + Sync {
    /// `B[i][j]`.
    fn entry(&self, i: usize, j: usize) -> f64;

    /// Adds the derivatives of `weight · B[i][j]` by the parameters.
    fn pull_back(&self, i: usize, j: usize, weight: f64, gradient: &mut Gradient<'_>);
}

/// A [`TaskCovariance`] bound in precision `T`: its matrix, and the way back to its parameters.
///
/// As [`Tiles`] it reads one column of integers in `0..T`. A tile's columns are grouped by task, so
/// that only one column a task is looked up and the rest is vector copies and sums.
#[derive(Clone, Default)]
pub struct TaskTable<E, T> {
    entries: E,
    values: Vec<T>,
    tasks: usize,
}

impl<E: TaskEntries, T: Real> TaskTable<E, T> {
    /// Tabulates `covariance`, which must have passed its check. It allocates only the first time.
    pub fn bind(&mut self, covariance: &impl TaskCovariance<Entries = E>) {
        self.tabulate(covariance.tasks(), |entries| covariance.bind_entries(entries));
    }

    pub(super) fn tabulate(&mut self, tasks: usize, bind_entries: impl FnOnce(&mut E)) {
        bind_entries(&mut self.entries);
        self.tasks = tasks;
        self.values.resize(tasks * tasks, T::of(0.0));
        for (i, j) in (0..tasks).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            let value = T::of(self.entries.entry(i, j));
            (self.values[i * tasks + j], self.values[j * tasks + i]) = (value, value);
        }
    }

    pub(super) fn entries(&self) -> &E {
        &self.entries
    }

    /// `B`.
    pub fn matrix(&self) -> MatRef<'_, T> {
        MatRef::from_column_major_slice(&self.values, self.tasks, self.tasks)
    }

    /// Adds the derivatives of `sum(weights ∘ B)` by the parameters. All of `weights` is read.
    pub fn pull_back_matrix(&self, weights: MatRef<'_, f64>, mut gradient: Gradient<'_>) {
        for i in 0..self.tasks {
            self.entries.pull_back(i, i, weights[(i, i)], &mut gradient);
            for j in 0..i {
                self.entries.pull_back(i, j, weights[(i, j)] + weights[(j, i)], &mut gradient);
            }
        }
    }

    /// Hands `sums[i]`, the weight on `B[i][column(i)]`, to the entries; returns the weighted sum.
    fn pull_back_sums(
        &self,
        (rows, weights): (&[u32], &[T]),
        column: impl Fn(usize) -> usize,
        sums: &mut [T],
        gradient: &mut Gradient<'_>,
    ) -> f64 {
        sums.fill(T::of(0.0));
        rows.iter().zip(weights).for_each(|(&task, &weight)| sums[task as usize] += weight);
        let weighted = sums.iter().map(|sum| sum.widen()).enumerate().filter(|(_, w)| *w != 0.0);
        weighted.fold(0.0, |total, (i, weight)| {
            self.entries.pull_back(i, column(i), weight, gradient);
            total + weight * self.values[column(i) * self.tasks + i].widen()
        })
    }
}

impl<E: TaskEntries, T: Real> Tiles<T> for TaskTable<E, T> {
    /// The number of each point's task.
    type Points = Vec<u32>;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut Vec<u32>) -> Result<()> {
        points.clear();
        for (row, &value) in inputs.column(0).iter().enumerate() {
            let task = value as u32;
            if f64::from(task) != value || task as usize >= self.tasks {
                return Err(inputs.reject(row, 0, format!("a task from 0 to {}", self.tasks - 1)));
            }
            points.push(task);
        }
        Ok(())
    }

    fn fill(&self, tile: Tile<'_, Vec<u32>>, out: &mut [T], _: &mut Scratch<T>) {
        let rows = &tile.a[tile.rows()];
        if tile.span.diagonal {
            let variance = |&task: &u32| self.values[task as usize * (self.tasks + 1)];
            return out.iter_mut().zip(rows).for_each(|(out, task)| *out = variance(task));
        }
        let (columns, len) = (&tile.b[tile.columns()], rows.len());
        for (j, &task) in columns.iter().enumerate() {
            if let Some(twin) = columns[..j].iter().rposition(|&other| other == task) {
                out.copy_within(twin * len..(twin + 1) * len, j * len);
            } else {
                let values = &self.values[task as usize * self.tasks..][..self.tasks];
                out[j * len..].iter_mut().zip(rows).for_each(|(out, &i)| *out = values[i as usize]);
            }
        }
    }

    fn pull_back(
        &self,
        tile: Tile<'_, Vec<u32>>,
        weights: &[T],
        values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        if let Some(values) = values {
            self.fill(tile, values, scratch);
        }
        if !gradient.wants_params() {
            return scratch.with(weights.len(), |values, scratch| {
                self.fill(tile, values, scratch);
                T::dot(values, weights)
            });
        }
        let rows = &tile.a[tile.rows()];
        scratch.with(rows.len() + self.tasks, |memory, _| {
            let (by_row, sums) = memory.split_at_mut(rows.len());
            if tile.span.diagonal {
                return self.pull_back_sums((rows, weights), |i| i, sums, &mut gradient);
            }
            let (columns, mut total) = (&tile.b[tile.columns()], 0.0);
            for (j, &task) in columns.iter().enumerate() {
                if columns[..j].iter().rev().any(|&other| other == task) {
                    continue;
                }
                by_row.fill(T::of(0.0));
                let later = weights.chunks(rows.len()).zip(columns).skip(j);
                for (weights, _) in later.filter(|(_, other)| **other == task) {
                    T::add_scaled(by_row, T::of(1.0), weights);
                }
                total +=
                    self.pull_back_sums((rows, by_row), |_| task as usize, sums, &mut gradient);
            }
            total
        })
    }
}
