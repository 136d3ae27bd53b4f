//! The rows that a step combines with each point: a fixed table, or a function of the point.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::statistics::column_ranges;
use super::step::Batch;
use crate::rows::Rows;
use crate::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct RowSet {
    pub(super) rows: usize,
    pub(super) width: usize,
    source: Source,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Source {
    Table(Vec<f64>),
    #[serde(skip_deserializing)]
    Function(Function),
}

type Fill = dyn Fn(&[f64], &mut [f64]) + Send + Sync;

#[derive(Clone)]
struct Function {
    fill: Arc<Fill>,
    /// The range of each training column, which sizes the steps of differences; 0 if constant.
    spreads: Vec<f64>,
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Serialize for Function {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom("an input transform that holds a function cannot be saved"))
    }
}

impl RowSet {
    pub(super) fn table(argument: &'static str, set: impl Rows) -> Result<Self> {
        let set = set.finite(argument)?;
        let (rows, width) = set.view().shape();
        let values = set.view().row_iter().flat_map(|row| row.iter().copied()).collect();
        let set = Self { rows, width, source: Source::Table(values) };
        set.check(argument).map(|()| set)
    }

    pub(super) fn function(rows: usize, width: usize, fill: Arc<Fill>) -> Self {
        Self { rows, width, source: Source::Function(Function { fill, spreads: Vec::new() }) }
    }

    pub(super) fn learn(&mut self, x: Batch<'_>) {
        if let Source::Function(function) = &mut self.source {
            let ranges = column_ranges(x).into_iter();
            function.spreads =
                ranges.map(|ends| ends.map_or(0.0, |(low, high)| high - low)).collect();
        }
    }

    pub(super) fn check(&self, argument: &'static str) -> Result<()> {
        match (&self.source, self.rows.saturating_mul(self.width)) {
            (_, 0) => Err(Error::Empty { argument }),
            (Source::Table(values), len) => {
                Error::check_size(argument, "entries", len, values.len())
            }
            (Source::Function(_), len) => {
                crate::linalg::check_memory::<f64>(argument, len as u128, "give it fewer rows")
            }
        }
    }

    /// Makes `notes` large enough for a set, the weights on it, and the differences of a point.
    pub(super) fn reserve(&self, point_width: usize, notes: &mut Vec<f64>) {
        notes.resize(2 * self.rows * self.width + point_width, 0.0);
    }

    /// Splits reserved `notes` into room for a set, for its weights and for a point.
    pub(super) fn split<'n>(&self, notes: &'n mut [f64]) -> [&'n mut [f64]; 3] {
        let (set, rest) = notes.split_at_mut(self.rows * self.width);
        let (weights, point) = rest.split_at_mut(set.len());
        [set, weights, point]
    }

    /// The set at the point `x`, one row after another.
    pub(super) fn at<'a>(&'a self, x: &[f64], room: &'a mut [f64]) -> &'a [f64] {
        match &self.source {
            Source::Table(values) => values,
            Source::Function(function) => {
                room.fill(0.0);
                (function.fill)(x, room);
                room
            }
        }
    }

    /// Adds to `by_x` what reaches it through the set, by central differences, from the weights in
    /// the second part of `notes`.
    pub(super) fn pull_back(&self, x: &[f64], notes: &mut [f64], by_x: &mut [f64]) {
        let Source::Function(Function { spreads, .. }) = &self.source else { return };
        let [room, weights, point] = self.split(notes);
        point.copy_from_slice(x);
        for (j, by_x) in by_x.iter_mut().enumerate() {
            let spread = spreads.get(j).copied().filter(|&spread| spread > 0.0);
            let step = (6e-6 * spread.unwrap_or(x[j].abs().max(1.0))).max(1e-12 * x[j].abs());
            let ends = [x[j] + step, x[j] - step];
            let [above, below] = ends.map(|end| {
                point[j] = end;
                self.at(point, room).iter().zip(&*weights).map(|(a, b)| a * b).sum::<f64>()
            });
            point[j] = x[j];
            *by_x += (above - below) / (ends[0] - ends[1]);
        }
    }
}
