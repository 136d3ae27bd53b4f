use std::f64::consts::{LN_10, LOG10_E};

use serde::{Deserialize, Serialize};

use super::columnwise::{all_positive, check_result, scaled_logarithms};
use super::selection::Selection;
use super::step::{Adjoints, Batch, Inverse, Step};
use crate::params::Params;
use crate::{Error, Result};

/// `log₁₀ x`, for positive columns that span orders of magnitude.
#[derive(Clone, Debug, Default, Params, Serialize, Deserialize)]
pub struct Log10 {
    #[param(skip)]
    columns: Selection,
}

impl Log10 {
    /// Takes the logarithm of all columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Changes only these columns.
    pub fn on(self, columns: impl Into<Vec<usize>>) -> Self {
        Self { columns: Selection::of(columns) }
    }

    /// The flat position of each entry that changes, in row order.
    fn entries(&self, x: Batch<'_>) -> impl Iterator<Item = usize> {
        let (width, starts) = (x.width, (0..x.values.len()).step_by(x.width));
        starts.flat_map(move |start| self.columns.iter(width).map(move |j| start + j))
    }
}

impl Step for Log10 {
    fn check(&self, width: usize) -> Result<()> {
        self.columns.check(width)
    }

    fn apply(&self, x: Batch<'_>, out: &mut [f64], notes: &mut Vec<f64>) -> Result<()> {
        out.copy_from_slice(x.values);
        if self.columns.len(x.width) == x.width && all_positive(out) {
            scaled_logarithms(out, LOG10_E);
            return Ok(());
        }
        notes.clear();
        self.entries(x).for_each(|at| notes.push(x.values[at]));
        if all_positive(notes) {
            scaled_logarithms(notes, LOG10_E);
            self.entries(x).enumerate().for_each(|(k, at)| out[at] = notes[k]);
            return Ok(());
        }
        // Some entry is out of the domain, or subnormal.
        self.entries(x).try_for_each(|at| {
            if out[at] <= 0.0 {
                let place = (at / x.width, at % x.width);
                return Err(Error::domain("x", place, out[at], "positive for a log transform"));
            }
            out[at] = out[at].log10();
            Ok(())
        })
    }

    fn pull_back(&self, x: Batch<'_>, _: &mut [f64], adjoints: Adjoints<'_>) {
        adjoints.by_input.copy_from_slice(adjoints.by_output);
        self.entries(x).for_each(|at| adjoints.by_input[at] /= LN_10 * x.values[at]);
    }

    fn inverse(&self) -> Option<&dyn Inverse> {
        Some(self)
    }
}

impl Inverse for Log10 {
    fn undo(&self, z: Batch<'_>, out: &mut [f64], _: &mut Vec<f64>) -> Result<()> {
        out.copy_from_slice(z.values);
        self.entries(z).for_each(|at| out[at] = 10_f64.powf(out[at]));
        check_result(out)
    }

    fn pull_back_undone(&self, z: Batch<'_>, _: &mut [f64], adjoints: Adjoints<'_>) {
        adjoints.by_input.copy_from_slice(adjoints.by_output);
        self.entries(z).for_each(|at| adjoints.by_input[at] *= LN_10 * 10_f64.powf(z.values[at]));
    }
}
