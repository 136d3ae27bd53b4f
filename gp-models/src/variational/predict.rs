//! Marginals, joint posteriors and their pullback.

use faer::{Accum, Mat, MatRef};
use gp_core::covariance::Workspace;
use gp_core::kernel::{Gradient, Kernel};
use gp_core::linalg::Routines;
use gp_core::mean::Mean;
use gp_core::rows::Rows;
use gp_core::transform::Phase;
use gp_core::{Error, Result, threads};

use super::algebra::{self, Full, Lower, Upper};
use super::basis::{Block, Spare};
use super::{Response, VariationalGp};
use crate::model::{Model, ObservationNoise, Predict, Prediction, Query};
use crate::posterior::{Gaussian, Posterior, check_covariance_fits};

/// Rows that are projected together.
const BLOCK: usize = 256;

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
    fn noise(&self, output: usize) -> f64 {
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

    /// The joint posterior of one `output` at the checked rows `x`.
    fn joint_of(&self, output: usize, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        let (copies, q) = (self.params.input.copies(Phase::Prediction), &self.q[output]);
        let len = x.nrows() * copies;
        let given = query.given_noise(len, self.q.len())?;
        let map = |i: usize| {
            self.outcome.map(output, x.row(i / copies)).map_err(|e| e.in_rows_of("x", i / copies))
        };
        let maps = (0..len).map(map).collect::<Result<Vec<_>>>()?;
        let par = threads::par(len as f64 * (q.mean.len() as f64).powi(2));
        let (mut block, mut spare) = (Block::default(), Spare { par, ..Spare::default() });
        block.project(&self.process(output), x, Phase::Prediction, &mut spare)?;
        let (features, Spare { mut workspace, matrix: mut spread, .. }) = (&block.features, spare);
        q.spread(features.whitened.as_ref(), &mut spread, par);

        let mean: Vec<_> = (0..len).map(|i| features.mean(i, q)).collect();
        let mut covariance = Mat::zeros(len, len);
        self.bases[output].covariance.fill_lower(
            &block.points,
            covariance.as_mut(),
            &mut workspace,
        );
        f64::add_gram(covariance.as_mut(), features.whitened.transpose(), -1.0);
        f64::add_gram(covariance.as_mut(), spread.transpose(), 1.0);
        let own =
            if matches!(query.noise, ObservationNoise::On) { self.noise(output) } else { 0.0 };
        let noise = |i: usize| {
            given.map_or((own, 0.0), |given| maps[i].transform_noise(given[(i, output)], mean[i]))
        };
        let (noise, noise_slopes): (Vec<_>, Vec<_>) = (0..len).map(noise).unzip();
        (0..len).for_each(|i| covariance[(i, i)] = features.variance(i, &spread) + noise[i]);

        let largest = features.prior_variance.iter().copied().fold(0.0, f64::max);
        let gaussian =
            Gaussian::new(1, mean, covariance)?.with_rounding(4.0 * f64::EPSILON * largest);
        let gaussian = gaussian.with_tape(move |by_mean, by_covariance, by_x| {
            let mut by_mean = by_mean.to_vec();
            if let Some(weights) = by_covariance {
                (0..len).for_each(|i| by_mean[i] += noise_slopes[i] * weights[(i, i)]);
            }
            let by_inputs = self.pull_back_joint(output, &block, &spread, &by_mean, by_covariance);
            let mut trace = block.trace.clone();
            f64::add_scaled(
                by_x,
                1.0,
                self.params.input.pull_back(&mut trace, &by_inputs, &mut []),
            );
            Ok(())
        });
        gaussian.undo(maps)
    }

    /// The derivatives by the transformed points. With `B` the symmetric part of `by_covariance`,
    /// the weights are `B` on `k(x, x)` and `L⁻ᵀ (w by_meanᵀ + 2 (S Sᵀ - I) a B)` on `k(Z, x)`.
    fn pull_back_joint(
        &self,
        output: usize,
        block: &Block<K>,
        spread: &Mat<f64>,
        by_mean: &[f64],
        by_covariance: Option<MatRef<'_, f64>>,
    ) -> Vec<f64> {
        let (basis, q, x) = (&self.bases[output], &self.q[output], block.trace.inputs());
        let (workspace, par) = (&mut Workspace::default(), faer::Par::Seq);
        let mut by_inputs = vec![0.0; x.len() * x.width()];
        let mut sink = Gradient::by_inputs(&mut by_inputs, x.width());
        let mut by_whitened = Mat::from_fn(q.mean.len(), x.len(), |i, j| q.mean[i] * by_mean[j]);
        let mut product = Mat::new();
        if let Some(by) = by_covariance {
            let by = Mat::from_fn(x.len(), x.len(), |i, j| 0.5 * (by[(i, j)] + by[(j, i)]));
            basis.covariance.pull_back_symmetric(
                &block.points,
                by.as_ref(),
                sink.part(0),
                workspace,
            );
            algebra::multiply(&mut product, Full, (q.root(), Lower), (spread.as_ref(), Full), par);
            product -= &block.features.whitened;
            f64::matmul(by_whitened.as_mut(), Accum::Add, product.as_ref(), by.as_ref(), 2.0);
        }
        let inverse = (basis.inverse.transpose(), Upper);
        algebra::multiply(&mut product, Full, inverse, (by_whitened.as_ref(), Full), par);
        basis.covariance.pull_back(
            &basis.points,
            &block.points,
            product.as_ref(),
            sink.part(0),
            workspace,
        );
        self.params.outputs[output].mean.pull_back(x, by_mean, sink);
        by_inputs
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
        let (chosen, x) = (query.chosen(self.q.len())?, x.checked("x", self.input_width())?);
        check_covariance_fits(x.view().nrows() * self.params.input.copies(Phase::Prediction))?;
        let members = chosen.into_iter().map(|output| self.joint_of(output, x.view(), query));
        Posterior::list(members.collect::<Result<_>>()?)
    }
}
