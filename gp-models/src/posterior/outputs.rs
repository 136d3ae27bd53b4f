//! Posteriors of other outputs: some of them, a weighted sum, or another grouping.

use faer::{Mat, MatRef};
use gp_core::rows::{Rows, check_indices};
use gp_core::{Error, Result};

use super::{Posterior, not_gaussian};

impl Posterior<'_> {
    /// The posterior of one output, `offset + weights · outputs`. It acts on each member of a
    /// mixture or ensemble; under a nonlinear outcome transform, combine samples instead.
    pub fn scalarize(&self, weights: &[f64], offset: f64) -> Result<Self> {
        Error::check_size("weights", "entries", self.outputs(), weights.len())?;
        weights.finite("weights")?;
        [offset].finite("offset")?;
        let row = MatRef::from_row_major_slice(weights, 1, weights.len());
        Ok(match self {
            Self::Gaussian(inner) => inner.combine(row, offset)?.into(),
            Self::Mixture(inner) => inner.map(|member| member.scalarize(weights, offset))?,
            Self::Ensemble(inner) => inner.combine(row, offset).into(),
            Self::List(inner) => inner.scalarize(weights, offset)?.into(),
            Self::Transformed(_) => return Err(not_gaussian()),
        })
    }

    /// The posterior of some outputs, in this order.
    pub fn select(self, outputs: &[usize]) -> Result<Self> {
        let count = self.outputs();
        check_indices("outputs", outputs, count)?;
        if outputs.iter().copied().eq(0..count) {
            return Ok(self);
        }
        let picks = || Mat::from_fn(outputs.len(), count, |k, j| f64::from(outputs[k] == j));
        Ok(match self {
            Self::Gaussian(inner) => inner.combine(picks().as_ref(), 0.0)?.into(),
            Self::Transformed(inner) => inner.select(picks().as_ref(), outputs)?,
            Self::Mixture(inner) => inner.map(|member| member.clone().select(outputs))?,
            Self::Ensemble(inner) => inner.combine(picks().as_ref(), 0.0).into(),
            Self::List(inner) => inner.select(outputs)?,
        })
    }

    /// Reads the same entries as having this many outputs for each point.
    pub(crate) fn regrouped(self, outputs: usize) -> Result<Self> {
        match self {
            _ if outputs == self.outputs() => Ok(self),
            Self::Gaussian(gaussian) => gaussian.regrouped(outputs).map(Self::Gaussian),
            Self::Transformed(mut transformed) => {
                transformed.latent = transformed.latent.regrouped(outputs)?;
                Ok(Self::Transformed(transformed))
            }
            Self::Mixture(mixture) => mixture.map(|member| member.clone().regrouped(outputs)),
            _ => Err(Error::option("posterior", "a list or an ensemble cannot be regrouped")),
        }
    }
}

/// Applies `weights`, which has a row a new output, to the outputs of each point along the
/// point-major rows of `matrix`. Zeros are skipped, so that picking outputs costs only a copy.
pub(super) fn mix_rows(matrix: MatRef<'_, f64>, weights: MatRef<'_, f64>) -> Mat<f64> {
    let (new, old) = weights.shape();
    let places = (0..new).flat_map(|k| (0..old).map(move |j| (k, j)));
    let terms: Vec<_> = places.filter(|&place| weights[place] != 0.0).collect();
    let mut mixed = Mat::zeros(matrix.nrows() / old * new, matrix.ncols());
    for (index, column) in matrix.col_iter().enumerate() {
        for (point, out) in mixed.col_as_slice_mut(index).chunks_exact_mut(new).enumerate() {
            terms.iter().for_each(|&(k, j)| out[k] += weights[(k, j)] * column[point * old + j]);
        }
    }
    mixed
}

/// [`mix_rows`] of a vector.
pub(super) fn mix(values: &[f64], weights: MatRef<'_, f64>) -> Vec<f64> {
    let column = MatRef::from_column_major_slice(values, values.len(), 1);
    mix_rows(column, weights).col_as_slice(0).to_vec()
}

/// [`mix_rows`] along the columns too.
pub(super) fn mix_both_sides(matrix: MatRef<'_, f64>, weights: MatRef<'_, f64>) -> Mat<f64> {
    mix_rows(mix_rows(matrix.transpose(), weights).transpose(), weights)
}
