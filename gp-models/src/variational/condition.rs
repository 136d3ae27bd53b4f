//! New observations and fantasies, under Gaussian noise.

use faer::MatRef;
use gp_core::kernel::Kernel;
use gp_core::likelihood::Noise;
use gp_core::mean::Mean;
use gp_core::prior::Prior;
use gp_core::special::LN_SQRT_TAU;
use gp_core::transform::Phase;
use gp_core::{Error, Result};

use super::basis::{Block, Spare};
use super::predict::BLOCK;
use super::{Response, VariationalGp};
use crate::fantasy::{Fantasize, Fantasy};
use crate::model::{Condition, Observations, Query, Subset};
use crate::posterior::Posterior;

/// Under Gaussian noise, each new row updates `q` exactly in `O(M²)`; a mean-field `q` becomes
/// full. The inducing points stay, so rows far from all of them teach the model little.
impl<K: Kernel, M: Mean, P: Prior + Clone> Condition for VariationalGp<K, M, Noise<P>> {
    fn absorb(&mut self, new: &Observations<'_>) -> Result<()> {
        if new.len() == 0 {
            return Ok(());
        }
        let (x, z) = (new.x(), self.transformed_outcomes(new)?);
        let (mut updated, mut bounds) = (self.q.clone(), self.bounds.clone());
        let (mut block, mut spare) = (Block::default(), Spare::default());
        for (output, q) in updated.iter_mut().enumerate() {
            let process = self.process(output);
            let (_, noise) = process.output.likelihood.moments(0.0);
            for first in (0..x.nrows()).step_by(BLOCK) {
                let rows = x.subrows(first, BLOCK.min(x.nrows() - first));
                let projected = block.project(&process, rows, Phase::Training, &mut spare);
                projected.map_err(|error| error.in_rows_of("x", first))?;
                let features = &block.features;
                for i in 0..features.len() {
                    let residual = z[(first + i, output)] - features.prior_mean[i];
                    let (error, variance) =
                        q.observe(features.whitened.col_as_slice(i), residual, noise);
                    let misfit = error * error / variance + features.residual_variance(i) / noise;
                    bounds[output] -= 0.5 * (misfit + variance.ln()) + LN_SQRT_TAU;
                }
            }
        }
        Error::check_computed("evidence lower bound", &bounds)?;
        (self.q, self.bounds, self.rows) = (updated, bounds, self.rows.saturating_add(new.len()));
        Ok(())
    }
}

/// A fantasy's outcomes are the noise plus what the inducing values say about the new points. They
/// leave out the variance that those do not explain, as conditioning does, so that the fantasies
/// average to the present posterior. Any mask works.
impl<K: Kernel, M: Mean, P: Prior + Clone> Fantasize for VariationalGp<K, M, Noise<P>> {
    fn absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()> {
        let mut rows = self.rows;
        for output in 0..self.q.len() {
            let mut part = self.select_outputs(&[output])?;
            fantasy.outputs(output, 1).add_to(&mut part, false)?;
            (self.q[output], self.bounds[output]) = (part.q.remove(0), part.bounds[0]);
            rows = rows.max(part.rows);
        }
        self.rows = rows;
        Ok(())
    }

    fn joint_ahead(
        &self,
        new: MatRef<'_, f64>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'_>> {
        self.joint_at(Some(new), x, query)
    }
}
