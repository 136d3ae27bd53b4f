use serde::{Deserialize, Serialize};

use super::step::{Adjoints, Batch, Step};
use crate::Result;
use crate::params::Params;
use crate::rows::check_indices;

/// Keeps some columns and drops the others.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct FilterFeatures {
    #[param(skip)]
    columns: Vec<usize>,
    /// Of the training rows.
    #[param(skip)]
    width: usize,
}

impl FilterFeatures {
    /// Keeps `columns`, in that order.
    pub fn new(columns: impl Into<Vec<usize>>) -> Self {
        Self { columns: columns.into(), width: 0 }
    }
}

impl Step for FilterFeatures {
    fn learn(&mut self, x: Batch<'_>) -> Result<()> {
        self.width = x.width;
        Ok(())
    }

    fn check(&self, width: usize) -> Result<()> {
        check_indices("columns", &self.columns, width)
    }

    fn output_width(&self, _: usize) -> usize {
        self.columns.len()
    }

    /// Training rows that skip the step are narrower than the columns that it reads.
    fn input_width(&self, _: usize) -> usize {
        self.columns.iter().fold(self.width, |width, j| width.max(j.saturating_add(1)))
    }

    fn apply(&self, x: Batch<'_>, out: &mut [f64], _: &mut Vec<f64>) -> Result<()> {
        for (row, out) in x.rows().zip(out.chunks_exact_mut(self.columns.len())) {
            out.iter_mut().zip(&self.columns).for_each(|(out, &j)| *out = row[j]);
        }
        Ok(())
    }

    fn pull_back(&self, x: Batch<'_>, _: &mut [f64], adjoints: Adjoints<'_>) {
        let weights = adjoints.by_output.chunks_exact(self.columns.len());
        for (weights, out) in weights.zip(adjoints.by_input.chunks_exact_mut(x.width)) {
            weights.iter().zip(&self.columns).for_each(|(&weight, &j)| out[j] = weight);
        }
    }
}
