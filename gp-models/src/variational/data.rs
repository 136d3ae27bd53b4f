use faer::{Mat, MatRef};
use gp_core::kernel::Kernel;
use gp_core::mean::Mean;
use gp_core::params::Params;
use gp_core::random::{Rng, uniform};
use gp_core::{Error, Result};

use super::sweep::{Problem, Slopes};
use super::{Hyperparameters, Response, VariationalGp};
use crate::model::Observations;

/// Training rows that are kept: inputs on the user's scale, and transformed outcomes.
#[derive(Clone)]
pub(super) struct Data {
    pub(super) x: Mat<f64>,
    pub(super) z: Mat<f64>,
}

impl Data {
    pub(super) fn len(&self) -> usize {
        self.x.nrows()
    }

    /// These `rows` of `x` and `z`.
    pub(super) fn pick(x: MatRef<'_, f64>, z: MatRef<'_, f64>, rows: &[usize]) -> Self {
        Self { x: pick(x, rows), z: pick(z, rows) }
    }
}

pub(super) fn pick(table: MatRef<'_, f64>, rows: &[usize]) -> Mat<f64> {
    Mat::from_fn(rows.len(), table.ncols(), |i, j| table[(rows[i], j)])
}

/// Draws rows without replacement, and starts again when too few are left.
pub(super) struct Shuffle {
    rows: Vec<usize>,
    used: usize,
    rng: Rng,
}

impl Shuffle {
    pub(super) fn new(len: usize, seed: u64) -> Self {
        Self { rows: (0..len).collect(), used: 0, rng: gp_core::random::seeded(seed) }
    }

    /// `count` rows, or all if there are fewer, in ascending order.
    pub(super) fn draw(&mut self, count: usize) -> &[usize] {
        let (len, count) = (self.rows.len(), count.min(self.rows.len()));
        let first = if self.used + count > len { 0 } else { self.used };
        self.used = first + count;
        for i in first..self.used {
            let other = i + (uniform(&mut self.rng) * (len - i) as f64) as usize;
            self.rows.swap(i, other.min(len - 1));
        }
        self.rows[first..self.used].sort_unstable();
        &self.rows[first..self.used]
    }
}

impl<K: Kernel, M: Mean, L: Response> VariationalGp<K, M, L> {
    /// Checks `data` against the model, and transforms its outcomes.
    pub(super) fn transformed_outcomes(&self, data: &Observations<'_>) -> Result<Mat<f64>> {
        data.require_data()?;
        data.require_shape(self.params.input.input_width(), self.bases.len())?;
        if data.y_var().is_some() {
            return Err(Error::option(
                "y_var",
                "this model infers its noise and takes no variances",
            ));
        }
        for (i, row) in data.y().row_iter().enumerate() {
            for (j, (&y, output)) in row.iter().zip(self.params.outputs.iter()).enumerate() {
                if let Some(requirement) = output.likelihood.requirement(y) {
                    return Err(Error::domain("y", (i, j), y, requirement));
                }
            }
        }
        Ok(self.outcome.apply(data.x(), data.y(), None)?.0)
    }

    /// A checked copy of `data`.
    pub(super) fn keep(&self, data: &Observations<'_>) -> Result<Data> {
        Ok(Data { z: self.transformed_outcomes(data)?, x: data.x().to_owned() })
    }

    /// The problem of one `output` on rows that are the whole data.
    pub(super) fn problem<'a>(
        &'a self,
        output: usize,
        x: MatRef<'a, f64>,
        z: &'a Mat<f64>,
    ) -> Problem<'a, K, M, L> {
        let (process, z) = (self.process(output), z.col_as_slice(output));
        Problem { process, x, z, scale: 1.0, concave: false }
    }
}

impl<K: Params, M: Params, L: Params> Hyperparameters<K, M, L> {
    /// The parts of a flat `gradient` that one `output` adds to. That of the inducing points is
    /// empty if they are all frozen.
    pub(super) fn slopes<'a>(&self, output: usize, gradient: &'a mut [f64]) -> Slopes<'a> {
        let (outputs, rest) = gradient.split_at_mut(self.outputs.count());
        let (inducing, input) = rest.split_at_mut(self.inducing_points.count());
        let first: usize = self.outputs[..output].iter().map(Params::count).sum();
        let frozen = (0..inducing.len()).all(|i| self.inducing_points.settings().is_frozen(i));
        Slopes {
            own: &mut outputs[first..][..self.outputs[output].count()],
            inducing: if frozen { &mut [] } else { inducing },
            input: &mut input[..self.input.count()],
        }
    }
}
