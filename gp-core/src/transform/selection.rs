//! The columns that a step changes, and their bounds.

use serde::{Deserialize, Serialize};

use crate::rows::check_indices;
use crate::{Error, Result};

/// Some columns, or all of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Selection(pub(super) Option<Vec<usize>>);

impl Selection {
    pub(super) fn of(columns: impl Into<Vec<usize>>) -> Self {
        Self(Some(columns.into()))
    }

    pub(super) fn check(&self, width: usize) -> Result<()> {
        match &self.0 {
            Some(columns) => check_indices("columns", columns, width),
            None if width == 0 => Err(Error::Empty { argument: "x" }),
            None => Ok(()),
        }
    }

    pub(super) fn len(&self, width: usize) -> usize {
        self.0.as_ref().map_or(width, Vec::len)
    }

    #[inline]
    pub(super) fn iter(&self, width: usize) -> impl Iterator<Item = usize> {
        (0..self.len(width)).map(|position| self.0.as_ref().map_or(position, |all| all[position]))
    }

    /// The entry of each selected column, in a list that has one for each selected column or for
    /// each column of the row.
    pub(super) fn pick<V: Copy>(
        &self,
        option: &'static str,
        entries: &[V],
        width: usize,
    ) -> Result<Vec<V>> {
        self.check(width)?;
        if entries.len() == width && self.len(width) != width {
            return Ok(self.iter(width).map(|j| entries[j]).collect());
        }
        Error::check_size(option, "entries", self.len(width), entries.len())?;
        Ok(entries.to_vec())
    }
}

/// Checks that the bounds of `column` enclose a finite interval.
pub(super) fn check_interval(column: usize, (lower, upper): (f64, f64)) -> Result<()> {
    if lower < upper && (upper - lower).is_finite() {
        return Ok(());
    }
    let problem = format!("[{lower}, {upper}] of column {column} is not a finite interval");
    Err(Error::option("bounds", problem))
}
