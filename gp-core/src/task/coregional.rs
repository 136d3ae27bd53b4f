use serde::{Deserialize, Serialize};

use super::TaskColumn;
use crate::kernel::{
    Columns, Gradient, Inputs, Kernel, Select, TaskCovariance, TaskEntries, TaskTable, Tile, Tiles,
};
use crate::linalg::Scratch;
use crate::params::Params;
use crate::{Real, Result};

/// The intrinsic coregionalisation kernel `data(x, x') · B[t][t']`, where `t` is the position of a
/// row's task and `B` is a [`TaskCovariance`].
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct Coregional<K, B> {
    /// The kernel that all tasks share.
    pub data: Select<K>,
    /// The covariance between the tasks.
    pub task: B,
    #[param(skip)]
    tasks: TaskColumn,
}

impl<K, B> Coregional<K, B> {
    /// The product of `data`, usually on all columns but that of the `tasks`, and `task`.
    pub fn new(data: Select<K>, task: B, tasks: TaskColumn) -> Self {
        Self { data, task, tasks }
    }

    /// The task column and its ids.
    pub fn tasks(&self) -> &TaskColumn {
        &self.tasks
    }
}

impl<K: Kernel, B: TaskCovariance> Kernel for Coregional<K, B> {
    type Bound<T: Real> = BoundCoregional<<Select<K> as Kernel>::Bound<T>, B::Entries, T>;

    fn check(&self, mut columns: Columns<'_>) -> Result<()> {
        self.data.check(columns.reborrow())?;
        self.tasks.check(columns)?;
        self.task.check_shape()?;
        self.tasks.check_entries("task", self.task.tasks())
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
        self.data.bind::<T>(reference, &mut bound.data);
        bound.table.bind(&self.task);
        bound.first_task_param = self.data.count();
        if bound.tasks.as_ref() != Some(&self.tasks) {
            bound.tasks = Some(self.tasks.clone());
        }
    }
}

#[derive(Clone, Default)]
pub struct BoundCoregional<D, E, T> {
    data: D,
    table: TaskTable<E, T>,
    tasks: Option<TaskColumn>,
    first_task_param: usize,
}

impl<T: Real, D: Tiles<T>, E: TaskEntries> Tiles<T> for BoundCoregional<D, E, T> {
    type Points = (D::Points, Vec<u32>);

    fn prepare(&self, inputs: Inputs<'_>, (data, positions): &mut Self::Points) -> Result<()> {
        let tasks = self.tasks.as_ref().expect("a kernel is bound before it is used");
        positions.clear();
        for row in 0..inputs.len() {
            positions.push(tasks.position_at(inputs, row)? as u32);
        }
        self.data.prepare(inputs, data)
    }

    fn fill(&self, tile: Tile<'_, Self::Points>, out: &mut [T], scratch: &mut Scratch<T>) {
        self.data.fill(tile.map(|points| &points.0), out, scratch);
        scratch.with(out.len(), |between, scratch| {
            self.table.fill(tile.map(|points| &points.1), between, scratch);
            T::multiply(out, between);
        });
    }

    fn pull_back(
        &self,
        tile: Tile<'_, Self::Points>,
        weights: &[T],
        values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        let (data, tasks) = (tile.map(|points| &points.0), tile.map(|points| &points.1));
        scratch.with(2 * tile.len(), |memory, scratch| {
            let (for_data, shared) = memory.split_at_mut(tile.len());
            self.table.fill(tasks, for_data, scratch);
            T::multiply(for_data, weights);
            let total =
                self.data.pull_back(data, for_data, Some(shared), gradient.part(0), scratch);
            if let Some(values) = values {
                self.table.fill(tasks, values, scratch);
                T::multiply(values, shared);
            }
            if gradient.wants_params() {
                T::multiply(shared, weights);
                let gradient = gradient.part(self.first_task_param);
                self.table.pull_back(tasks, shared, None, gradient, scratch);
            }
            total
        })
    }
}
