//! Means and variances of many points, streamed through fixed buffers.

use faer::MatRef;
use gp_core::kernel::Kernel;
use gp_core::mean::Mean;
use gp_core::rows::Rows;
use gp_core::transform::Phase;
use gp_core::{Error, Result, threads};

use super::basis::{Block, Spare};
use super::{Response, VariationalGp};
use crate::model::{Model, Predict, Prediction, Query};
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

    /// Writes the mean, variance and noisy variance of the `chosen` outputs at the rows `x`.
    fn stream(
        &self,
        x: MatRef<'_, f64>,
        chosen: &[usize],
        given: Option<MatRef<'_, f64>>,
        [means, variances, noisy]: [&mut [f64]; 3],
    ) -> Result<()> {
        let copies = self.params.input.copies(Phase::Prediction);
        let (mut block, mut spare) = (Block::default(), Spare::default());
        for (place, &output) in chosen.iter().enumerate() {
            let (process, q, own) = (self.process(output), &self.q[output], self.noise(output));
            for first in (0..x.nrows()).step_by(BLOCK) {
                let rows = x.subrows(first, BLOCK.min(x.nrows() - first));
                let projected = block.project(&process, rows, Phase::Prediction, &mut spare);
                projected.map_err(|error| error.in_rows_of("x", first))?;
                let features = &block.features;
                q.spread(features.whitened.as_ref(), &mut spare.matrix, spare.par);
                for i in 0..features.len() {
                    let (point, row) = (first * copies + i, first + i / copies);
                    let map = self.outcome.map(output, x.row(row));
                    let map = map.map_err(|error| error.in_rows_of("x", row))?;
                    let (mean, variance) =
                        (features.mean(i, q), features.variance(i, &spare.matrix));
                    let noise = given
                        .map_or(own, |given| map.transform_noise(given[(point, output)], mean).0);
                    let (latent, entry) =
                        (map.moments(mean, variance), point * chosen.len() + place);
                    (means[entry], variances[entry]) = (latent.mean, latent.variance);
                    noisy[entry] = map.moments(mean, variance + noise).variance;
                }
            }
        }
        Ok(())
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
        let (each, order) = (copies * chosen.len(), self.inducing_count() as f64);
        let [mut mean, mut variance, mut noisy] = [(); 3].map(|()| vec![0.0; x.nrows() * each]);

        let threads = threads::for_work(mean.len() as f64 * order * (2.0 * order + 100.0));
        let share = x.nrows().div_ceil(threads).max(1);
        let parts = mean.chunks_mut(share * each).zip(variance.chunks_mut(share * each));
        let parts = parts.zip(noisy.chunks_mut(share * each)).enumerate();
        let results = threads::map(parts, |(index, ((mean, variance), noisy))| {
            let (first, rows) = (index * share, mean.len() / each);
            let given = given.map(|given| given.subrows(first * copies, rows * copies));
            self.stream(x.subrows(first, rows), &chosen, given, [mean, variance, noisy])
                .map_err(|error| error.in_rows_of("x", first))
        });
        results.into_iter().collect::<Result<()>>()?;
        Prediction::new(chosen.len(), mean, variance, noisy)
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        self.joint_at(None, x.checked("x", self.input_width())?.view(), query)
    }
}
