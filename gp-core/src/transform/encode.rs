use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::discrete::category;
use super::row_set::RowSet;
use super::step::{Adjoints, Batch, Step};
use crate::params::Params;
use crate::rows::{Rows, check_indices};
use crate::{Error, Result};

/// Replaces columns of category codes `0, 1, ...`, in place, by a vector for each category: one-hot,
/// or descriptors such as a solvent's properties. The codes have no derivative.
#[derive(Clone, Debug, Default, Params, Serialize, Deserialize)]
pub struct EncodeCategories {
    /// By ascending column.
    #[param(skip)]
    encodings: Vec<(usize, Encoding)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Encoding {
    OneHot(usize),
    Descriptors(RowSet),
}

impl Encoding {
    /// The numbers of categories, and of the columns that encode one.
    fn shape(&self) -> (usize, usize) {
        match self {
            Self::OneHot(count) => (*count, *count),
            Self::Descriptors(table) => (table.rows, table.width),
        }
    }

    fn write(&self, code: usize, out: &mut [f64]) {
        match self {
            Self::OneHot(_) => {
                out.fill(0.0);
                out[code] = 1.0;
            }
            Self::Descriptors(table) => {
                out.copy_from_slice(&table.at(&[], &mut [])[code * table.width..][..table.width]);
            }
        }
    }
}

impl EncodeCategories {
    /// Encodes nothing, until it is given columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes `count` one-hot columns of this `column`.
    pub fn one_hot(self, column: usize, count: usize) -> Self {
        self.with(column, Encoding::OneHot(count))
    }

    /// Replaces code `k` in this `column` by row `k` of `descriptors`.
    pub fn descriptors(self, column: usize, descriptors: impl Rows) -> Result<Self> {
        Ok(self.with(column, Encoding::Descriptors(RowSet::table("descriptors", descriptors)?)))
    }

    fn with(mut self, column: usize, encoding: Encoding) -> Self {
        let place = self.encodings.partition_point(|(other, _)| *other < column);
        self.encodings.insert(place, (column, encoding));
        self
    }

    /// The columns that the encodings have beyond one each.
    fn surplus(&self) -> usize {
        let each = self.encodings.iter().map(|(_, encoding)| encoding.shape().1.saturating_sub(1));
        each.fold(0, usize::saturating_add)
    }

    /// For each input column, its places in the encoded row and any encoding.
    fn walk(&self) -> impl Iterator<Item = (Range<usize>, Option<&Encoding>)> {
        let (mut encodings, mut end) = (self.encodings.iter().peekable(), 0);
        (0..).map(move |j| {
            let (start, encoding) = (end, encodings.next_if(|own| own.0 == j).map(|own| &own.1));
            end += encoding.map_or(1, |encoding| encoding.shape().1);
            (start..end, encoding)
        })
    }
}

impl Step for EncodeCategories {
    fn check(&self, width: usize) -> Result<()> {
        let columns: Vec<_> = self.encodings.iter().map(|(column, _)| *column).collect();
        check_indices("columns", &columns, width)?;
        if !columns.is_sorted() {
            return Err(Error::option("columns", "they must ascend"));
        }
        self.encodings.iter().try_for_each(|(_, encoding)| match encoding {
            Encoding::OneHot(0) => Err(Error::option("count", "at least one category is needed")),
            Encoding::OneHot(_) => Ok(()),
            Encoding::Descriptors(table) => table.check("descriptors"),
        })
    }

    fn output_width(&self, width: usize) -> usize {
        width.saturating_add(self.surplus())
    }

    fn input_width(&self, width: usize) -> usize {
        width.saturating_sub(self.surplus())
    }

    fn apply(&self, x: Batch<'_>, out: &mut [f64], _: &mut Vec<f64>) -> Result<()> {
        let rows = x.rows().zip(out.chunks_exact_mut(self.output_width(x.width)));
        for (i, (row, out)) in rows.enumerate() {
            for (j, (&value, (places, encoding))) in row.iter().zip(self.walk()).enumerate() {
                match encoding {
                    Some(own) => {
                        own.write(category(value, own.shape().0, (i, j))?, &mut out[places])
                    }
                    None => out[places.start] = value,
                }
            }
        }
        Ok(())
    }

    fn pull_back(&self, x: Batch<'_>, _: &mut [f64], adjoints: Adjoints<'_>) {
        let weights = adjoints.by_output.chunks_exact(self.output_width(x.width));
        for (weights, by_row) in weights.zip(adjoints.by_input.chunks_exact_mut(x.width)) {
            for (by_entry, (places, encoding)) in by_row.iter_mut().zip(self.walk()) {
                *by_entry = if encoding.is_none() { weights[places.start] } else { 0.0 };
            }
        }
    }
}
