//! Means and variances of many points, streamed through fixed buffers.

use faer::MatRef;
use gp_core::kernel::Kernel;
use gp_core::mean::Mean;
use gp_core::rows::Rows;
use gp_core::transform::Phase;
use gp_core::{Error, Result};

use super::basis::{Block, Spare};
use super::{Response, VariationalGp};
use crate::model::{Model, Part, Predict, Prediction, Query, Stream};
use crate::posterior::Posterior;

/// Rows that are projected together.
pub(super) const BLOCK: usize = 256;

/// The mean and variance of new outcomes, such as class labels or counts. Entry
/// `point * outputs + output` of each slice belongs to that point and output.
#[derive(Clone, Debug, PartialEq)]
pub struct ResponseMoments {
    mean: Vec<f64>,
    variance: Vec<f64>,
}

impl ResponseMoments {
    /// The mean: for a Bernoulli likelihood, the probability of 1.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The variance, from the likelihood and the latent function together.
    pub fn variance(&self) -> &[f64] {
        &self.variance
    }
}

impl<K: Kernel, M: Mean, L: Response> VariationalGp<K, M, L> {
    /// The moments of a new outcome at each point, under any likelihood.
    ///
    /// [`Predict::predict`] describes the latent function; its noisy variance adds nothing unless
    /// the likelihood is [additive](Response::ADDITIVE).
    pub fn predict_response(&self, x: impl Rows) -> Result<ResponseMoments> {
        let p = self.predict(x)?;
        if L::ADDITIVE {
            let (mean, variance) = (p.mean().to_vec(), p.noisy_variance().to_vec());
            return Ok(ResponseMoments { mean, variance });
        }
        let latent = p.mean().iter().zip(p.variance()).zip(self.params.outputs.iter().cycle());
        let (mean, variance): (Vec<_>, Vec<_>) = latent
            .map(|((&mean, &variance), output)| {
                output.likelihood.predictive_moments(mean, variance)
            })
            .unzip();
        Error::check_computed("predicted mean", &mean)?;
        Error::check_computed("predicted variance", &variance)?;
        Ok(ResponseMoments { mean, variance })
    }

    /// The variance that the likelihood adds to one output, on the transformed scale.
    pub(super) fn noise(&self, output: usize) -> f64 {
        if L::ADDITIVE { self.params.outputs[output].likelihood.moments(0.0).1 } else { 0.0 }
    }

    /// Writes the moments of the `chosen` outputs.
    fn fill(&self, part: Part<'_>, chosen: &[usize]) -> Result<()> {
        let (mut projection, mut spare) = (Block::default(), Spare::default());
        part.in_blocks(BLOCK, &mut |mut block| {
            for (place, &output) in chosen.iter().enumerate() {
                let (process, q, noise) =
                    (self.process(output), &self.q[output], self.noise(output));
                projection.project(&process, block.query.x, Phase::Prediction, &mut spare)?;
                let features = &projection.features;
                q.spread(features.whitened.as_ref(), &mut spare.matrix, spare.par);
                for i in 0..features.len() {
                    let entry = i * chosen.len() + place;
                    (block.mean[entry], block.noise[entry]) = (features.mean(i, q), noise);
                    block.variance[entry] = features.variance(i, &spare.matrix);
                }
                block.undo_output(&self.outcome, output, place)?;
            }
            Ok(())
        })
    }
}

impl<K: Kernel, M: Mean, L: Response> Model for VariationalGp<K, M, L> {
    fn input_width(&self) -> usize {
        self.params.input.query_width()
    }

    fn output_count(&self) -> usize {
        self.bases.len()
    }

    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        let (chosen, x) = (query.chosen(self.q.len())?, x.checked("x", self.input_width())?);
        let (x, copies) = (x.view(), self.params.input.copies(Phase::Prediction));
        let given = query.given_noise(x.nrows() * copies, self.q.len())?;
        let (outputs, order) = (chosen.len(), self.inducing_count() as f64);
        let is_affine = chosen.iter().all(|&output| self.outcome.affine(output).is_some());
        let flops = outputs as f64 * order * (2.0 * order + 100.0);
        Stream { x, given, copies, outputs, is_affine }
            .predict(flops, &|part| self.fill(part, &chosen))
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        self.joint_at(None, x.checked("x", self.input_width())?.view(), query)
    }
}
