use faer::MatRef;
use serde::{Deserialize, Serialize};

use super::input::{Batch, Step};
use super::statistics::range;
use crate::params::Params;
use crate::rows::check_indices;
use crate::{Error, Result};

/// Maps each column's range to `[0, 1]`, without clamping. The range is that of the training data
/// unless it is given; a constant training column is left as it is.
#[derive(Clone, Debug, Default, Params, Serialize, Deserialize)]
pub struct Normalize {
    #[param(skip)]
    columns: Option<Vec<usize>>,
    #[param(skip)]
    bounds: Option<Vec<(f64, f64)>>,
    /// The origin and the unit of every input column.
    #[param(skip)]
    learned: Vec<(f64, f64)>,
}

impl Normalize {
    /// Normalises all columns by their range in the training data.
    pub fn new() -> Self {
        Self::default()
    }

    /// Changes only these columns.
    pub fn on(self, columns: impl Into<Vec<usize>>) -> Self {
        Self { columns: Some(columns.into()), ..self }
    }

    /// Uses these `(lower, upper)` ranges: one for each chosen column, or for each input column.
    pub fn bounds(self, bounds: impl Into<Vec<(f64, f64)>>) -> Self {
        Self { bounds: Some(bounds.into()), ..self }
    }
}

impl Step for Normalize {
    fn learn(&mut self, x: MatRef<'_, f64>) -> Result<()> {
        let columns = self.columns.clone().unwrap_or_else(|| (0..x.ncols()).collect());
        check_indices("columns", &columns, x.ncols())?;
        self.learned = vec![(0.0, 1.0); x.ncols()];
        for (position, &j) in columns.iter().enumerate() {
            let (lower, upper) = match &self.bounds {
                None => range(x.col(j).iter().copied()).unwrap_or((0.0, 1.0)),
                Some(bounds) if bounds.len() == columns.len() => bounds[position],
                Some(bounds) => {
                    Error::check_size("bounds", "entries", x.ncols(), bounds.len())?;
                    bounds[j]
                }
            };
            if !(lower < upper && (upper - lower).is_finite()) {
                let problem = format!("[{lower}, {upper}] of column {j} is not a finite interval");
                return Err(Error::option("bounds", problem));
            }
            self.learned[j] = (lower, upper - lower);
        }
        Ok(())
    }

    fn output_width(&self, width: usize) -> Result<usize> {
        Error::check_size("x", "columns", self.learned.len(), width).map(|()| width)
    }

    fn apply(&self, x: Batch<'_>, out: &mut [f64]) -> Result<()> {
        for (row, out) in x.rows().zip(out.chunks_exact_mut(x.width)) {
            for ((x, out), (origin, unit)) in row.iter().zip(out).zip(&self.learned) {
                *out = (x - origin) / unit;
            }
        }
        Ok(())
    }

    fn pull_back(&self, _: Batch<'_>, by_output: &[f64], by_input: &mut [f64], _: &mut [f64]) {
        for ((out, weight), (_, unit)) in
            by_input.iter_mut().zip(by_output).zip(self.learned.iter().cycle())
        {
            *out = weight / unit;
        }
    }
}
