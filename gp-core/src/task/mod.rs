//! The parts of a model in long format, where one column of each row names its task.
//!
//! Tasks have any integer ids. Whatever is stored by task is in the order of ascending id.

mod coregional;
mod mean;
mod noise;

pub use coregional::Coregional;
pub use mean::TaskMean;
pub use noise::TaskNoise;
use serde::{Deserialize, Serialize};

use crate::kernel::{Columns, Inputs, Role};
use crate::{Error, Result};

/// Up to here an `f64` holds every integer.
const LARGEST_ID: u64 = 1 << 53;

/// The column that holds each row's task, and the ids that it may hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskColumn {
    column: usize,
    ids: Vec<i64>,
}

impl TaskColumn {
    /// The tasks with these `ids`, in any order and perhaps repeated, in this `column`.
    pub fn new(column: usize, ids: impl Into<Vec<i64>>) -> Self {
        let mut ids = ids.into();
        ids.sort_unstable();
        ids.dedup();
        Self { column, ids }
    }

    /// The id that `value` stands for, if it is an integer that an `f64` holds exactly.
    #[inline]
    pub fn id_of(value: f64) -> Option<i64> {
        let id = value as i64;
        (id as f64 == value && id.unsigned_abs() <= LARGEST_ID).then_some(id)
    }

    /// The place of the column in a row.
    pub fn column(&self) -> usize {
        self.column
    }

    /// The ids, ascending.
    pub fn ids(&self) -> &[i64] {
        &self.ids
    }

    /// The place of a task among [`Self::ids`].
    #[inline]
    pub fn position(&self, id: i64) -> Option<usize> {
        let numbered = usize::try_from(id).ok().filter(|&at| self.ids.get(at) == Some(&id));
        numbered.or_else(|| self.ids.binary_search(&id).ok())
    }

    /// The [position](Self::position) of the task of a `row`, or an error that names the row.
    #[inline]
    pub fn position_at(&self, x: Inputs<'_>, row: usize) -> Result<usize> {
        let position = Self::id_of(x.get(row, self.column)).and_then(|id| self.position(id));
        position.ok_or_else(|| self.reject(x, row))
    }

    #[cold]
    fn reject(&self, x: Inputs<'_>, row: usize) -> Error {
        x.reject(row, self.column, format!("one of the tasks {:?}", self.ids))
    }

    /// Checks the ids and that the column is among `columns`, and marks it.
    pub fn check(&self, mut columns: Columns<'_>) -> Result<()> {
        columns.select("task_feature", &[self.column])?.mark(0, Role::Task);
        let exact = self.ids.iter().all(|id| id.unsigned_abs() <= LARGEST_ID);
        if self.ids.is_empty() || !exact || !self.ids.is_sorted_by(|a, b| a < b) {
            return Err(Error::option("all_tasks", "they must be distinct integers up to 2^53"));
        }
        Ok(())
    }

    /// Checks that the parameter `name` has an entry for each task.
    fn check_entries(&self, name: &str, entries: usize) -> Result<()> {
        if entries == self.ids.len() {
            return Ok(());
        }
        let problem = format!("it has {entries} entries for {} tasks", self.ids.len());
        Err(Error::InvalidParameter { name: name.to_owned(), problem })
    }
}
