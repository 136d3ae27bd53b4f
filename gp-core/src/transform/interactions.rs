use serde::{Deserialize, Serialize};

use super::columnwise::check_result;
use super::selection::Selection;
use super::step::{Adjoints, Batch, Step};
use crate::Result;
use crate::params::Params;

/// Appends the product of every two columns: `x₀ x₁, x₀ x₂, ..., x₁ x₂, ...`. With `c` chosen
/// columns, a row gains `c (c - 1) / 2`.
#[derive(Clone, Debug, Default, Params, Serialize, Deserialize)]
pub struct Interactions {
    #[param(skip)]
    columns: Selection,
}

impl Interactions {
    /// Multiplies all pairs of columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Multiplies only pairs of these columns, in the order listed.
    pub fn on(self, columns: impl Into<Vec<usize>>) -> Self {
        Self { columns: Selection::of(columns) }
    }

    /// The two columns of each product.
    fn pairs(&self, width: usize) -> impl Iterator<Item = (usize, usize)> {
        let firsts = self.columns.iter(width).enumerate();
        firsts.flat_map(move |(k, a)| self.columns.iter(width).skip(k + 1).map(move |b| (a, b)))
    }
}

fn pair_count(columns: usize) -> usize {
    columns.saturating_mul(columns.saturating_sub(1)) / 2
}

impl Step for Interactions {
    fn check(&self, width: usize) -> Result<()> {
        self.columns.check(width)
    }

    fn output_width(&self, width: usize) -> usize {
        width.saturating_add(pair_count(self.columns.len(width)))
    }

    fn input_width(&self, width: usize) -> usize {
        match &self.columns.0 {
            Some(columns) => width.saturating_sub(pair_count(columns.len())),
            // All of `d` columns become `d (d + 1) / 2`.
            None => width.saturating_mul(2).isqrt(),
        }
    }

    fn apply(&self, x: Batch<'_>, out: &mut [f64], _: &mut Vec<f64>) -> Result<()> {
        for (row, out) in x.rows().zip(out.chunks_exact_mut(self.output_width(x.width))) {
            let (kept, products) = out.split_at_mut(x.width);
            kept.copy_from_slice(row);
            for (product, (a, b)) in products.iter_mut().zip(self.pairs(x.width)) {
                *product = row[a] * row[b];
            }
        }
        check_result(out)
    }

    fn pull_back(&self, x: Batch<'_>, _: &mut [f64], adjoints: Adjoints<'_>) {
        let rows = x.rows().zip(adjoints.by_output.chunks_exact(self.output_width(x.width)));
        for ((row, weights), by_row) in rows.zip(adjoints.by_input.chunks_exact_mut(x.width)) {
            let (on_kept, on_products) = weights.split_at(x.width);
            by_row.copy_from_slice(on_kept);
            for (weight, (a, b)) in on_products.iter().zip(self.pairs(x.width)) {
                by_row[a] += weight * row[b];
                by_row[b] += weight * row[a];
            }
        }
    }
}
