//! The joint posterior and its pullback.
//!
//! Its covariance is `Aᵀ S Sᵀ A`, from the inducing values, plus what they leave open:
//! `k(x, x) - Aᵀ A`. Conditioning counts an outcome as a view of the first part alone, so a row
//! that is about to be observed has no share in the second.

use faer::{Accum, Mat, MatRef, Par};
use gp_core::covariance::{PointsOf, Workspace};
use gp_core::kernel::{Gradient, Kernel};
use gp_core::linalg::Routines;
use gp_core::mean::Mean;
use gp_core::transform::{OutcomeMap, Phase};
use gp_core::{Result, threads};

use super::algebra::{self, Full, Lower, Upper};
use super::basis::{Features, Spare};
use super::{Response, VariationalGp, Whitened};
use crate::exact::Sites;
use crate::model::{ObservationNoise, Query};
use crate::posterior::{Gaussian, Posterior, check_covariance_fits, mirror_lower};

/// One output's posterior at some points, as far as it knows no kernel.
struct Joint<'m> {
    q: &'m Whitened,
    /// `L⁻¹`
    inverse: &'m Mat<f64>,
    features: Features,
    /// `Sᵀ A`
    spread: Mat<f64>,
    /// The leading points that are about to be observed.
    pending: usize,
    /// The slope of each point's noise variance by its mean.
    noise_slopes: Vec<f64>,
}

impl Joint<'_> {
    /// The distribution, given `k(x, x)` in the lower triangle of `covariance`. `noise` gives the
    /// variance to add at a point with some mean, and its slope.
    fn gaussian(
        &mut self,
        mut covariance: Mat<f64>,
        noise: &dyn Fn(usize, f64) -> (f64, f64),
    ) -> Result<Gaussian<'static>> {
        let Self { q, features, spread, pending, noise_slopes, .. } = self;
        let mean: Vec<_> = (0..features.len()).map(|i| features.mean(i, q)).collect();
        f64::add_gram(covariance.as_mut(), features.whitened.transpose(), -1.0);
        for (i, &mean) in mean.iter().enumerate() {
            let (variance, slope) = noise(i, mean);
            noise_slopes.push(slope);
            if i < *pending {
                covariance.col_mut(i).fill(0.0);
            }
            let open = if i < *pending { 0.0 } else { features.residual_variance(i) };
            covariance[(i, i)] = open + variance;
        }
        f64::add_gram(covariance.as_mut(), spread.transpose(), 1.0);
        let largest = features.prior_variance.iter().copied().fold(0.0, f64::max);
        Ok(Gaussian::new(1, mean, covariance)?.with_rounding(4.0 * f64::EPSILON * largest))
    }

    /// The weights on the prior mean, on `k(Z, x)` and on `k(x, x)`. With `B` the symmetric part of
    /// `by_covariance`, the last are `B₀`, which is `B` without the pending points, and the second
    /// `L⁻ᵀ (w by_meanᵀ + 2 S Sᵀ A B - 2 A B₀)`.
    fn weights(
        &self,
        by_mean: &[f64],
        by_covariance: Option<MatRef<'_, f64>>,
    ) -> (Vec<f64>, Mat<f64>, Option<Mat<f64>>) {
        let (Self { q, features, spread, pending, .. }, len) = (self, by_mean.len());
        let through_noise = |i| by_covariance.map_or(0.0, |by| self.noise_slopes[i] * by[(i, i)]);
        let by_mean: Vec<_> = (0..len).map(|i| by_mean[i] + through_noise(i)).collect();
        let mut by_whitened = Mat::from_fn(q.mean.len(), len, |i, j| q.mean[i] * by_mean[j]);
        let mut product = Mat::new();
        let by_own = by_covariance.map(|by| {
            let mut by = Mat::from_fn(len, len, |i, j| 0.5 * (by[(i, j)] + by[(j, i)]));
            let (root, spread) = ((q.root(), Lower), (spread.as_ref(), Full));
            algebra::multiply(&mut product, Full, root, spread, Par::Seq);
            f64::matmul(by_whitened.as_mut(), Accum::Add, product.as_ref(), by.as_ref(), 2.0);
            by.subcols_mut(0, *pending).fill(0.0);
            mirror_lower(by.as_mut());
            let whitened = features.whitened.as_ref();
            f64::matmul(by_whitened.as_mut(), Accum::Add, whitened, by.as_ref(), -2.0);
            by
        });
        let inverse = (self.inverse.transpose(), Upper);
        algebra::multiply(&mut product, Full, inverse, (by_whitened.as_ref(), Full), Par::Seq);
        (by_mean, product, by_own)
    }
}

/// Adds `jitter` below the diagonal of `k(x, x)` between points that the kernel cannot tell apart,
/// so that their samples agree. Each point joins the first that is like it.
fn share_jitter(own: &mut Mat<f64>, jitter: f64) {
    let variances: Vec<_> = own.diagonal().column_vector().iter().copied().collect();
    let mut firsts: Vec<_> = (0..variances.len()).collect();
    for j in 0..variances.len() {
        let column = own.col_as_slice_mut(j);
        for i in j + 1..variances.len() {
            let both = variances[i] + variances[j];
            if firsts[i] == i && firsts[j] == j && both - 2.0 * column[i] <= f64::EPSILON * both {
                firsts[i] = j;
            }
            if firsts[i] == firsts[j] {
                column[i] += jitter;
            }
        }
    }
}

impl<K: Kernel, M: Mean, L: Response> VariationalGp<K, M, L> {
    /// The posterior at any checked rows `new`, which are about to be observed, and at those of `x`.
    pub(super) fn joint_at(
        &self,
        new: Option<MatRef<'_, f64>>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'_>> {
        let x = (new.is_none() || x.nrows() > 0).then_some((x, Phase::Prediction));
        let tables: Vec<_> = new.map(|new| (new, Phase::Fantasy)).into_iter().chain(x).collect();
        let copies = |phase| self.params.input.copies(phase);
        check_covariance_fits(tables.iter().map(|&(x, phase)| x.nrows() * copies(phase)).sum())?;
        let pending = new.map_or(0, |new| new.nrows() * copies(Phase::Fantasy));
        let member = |output| {
            let mut maps = Vec::new();
            for &(x, phase) in &tables {
                for (i, row) in x.row_iter().enumerate() {
                    let map = self.outcome.map(output, row).map_err(|e| e.in_rows_of("x", i))?;
                    maps.extend(std::iter::repeat_n(map, copies(phase)));
                }
            }
            let sites = Sites::new(&self.params.input, &tables)?;
            self.latent_joint(output, sites, pending, &maps, query)?.undo(maps)
        };
        Posterior::list(query.chosen(self.q.len())?.into_iter().map(member).collect::<Result<_>>()?)
    }

    /// The posterior of one `output`, before its outcome `maps` are undone.
    fn latent_joint(
        &self,
        output: usize,
        sites: Sites,
        pending: usize,
        maps: &[OutcomeMap],
        query: &Query,
    ) -> Result<Gaussian<'_>> {
        let (process, q, len) = (self.process(output), &self.q[output], maps.len());
        let (basis, given) = (process.basis, query.given_noise(len, self.q.len())?);
        let par = threads::par(len as f64 * (q.mean.len() as f64).powi(2));
        let (mut points, mut features) = (PointsOf::<K, f64>::default(), Features::default());
        let mut spare = Spare { par, ..Spare::default() };
        process.project(sites.inputs(), &mut points, &mut features, &mut spare)?;
        let (Spare { mut workspace, matrix: mut spread, .. }, mut own) =
            (spare, Mat::zeros(len, len));
        q.spread(features.whitened.as_ref(), &mut spread, par);
        basis.covariance.fill_lower(&points, own.as_mut(), &mut workspace);
        share_jitter(&mut own, self.jitter);

        let (inverse, noise_slopes) = (&basis.inverse, Vec::new());
        let mut joint = Joint { q, inverse, features, spread, pending, noise_slopes };
        let noise =
            if matches!(query.noise, ObservationNoise::On) { self.noise(output) } else { 0.0 };
        let gaussian = joint.gaussian(own, &|i, mean| {
            given.map_or((noise, 0.0), |given| maps[i].transform_noise(given[(i, output)], mean))
        })?;
        Ok(gaussian.with_tape(move |by_mean, by_covariance, by_x| {
            let (by_mean, by_cross, by_own) = joint.weights(by_mean, by_covariance);
            let (x, workspace) = (sites.inputs(), &mut Workspace::default());
            let (covariance, mut by_inputs) = (&basis.covariance, vec![0.0; len * x.width()]);
            let mut sink = Gradient::by_inputs(&mut by_inputs, x.width());
            if let Some(by_own) = by_own {
                covariance.pull_back_symmetric(&points, by_own.as_ref(), sink.part(0), workspace);
            }
            covariance.pull_back(
                &basis.points,
                &points,
                by_cross.as_ref(),
                sink.part(0),
                workspace,
            );
            self.params.outputs[output].mean.pull_back(x, &by_mean, sink);
            sites.pull_back(&self.params.input, &by_inputs, by_x);
            Ok(())
        }))
    }
}
