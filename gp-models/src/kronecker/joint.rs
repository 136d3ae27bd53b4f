//! The joint posterior, which keeps the kernel's two blocks instead of its own covariance.

use std::sync::{Arc, OnceLock};

use faer::{Accum, Mat, MatMut, MatRef};
use gp_core::covariance::Workspace;
use gp_core::kernel::{Gradient, Kernel};
use gp_core::linalg::{Cholesky, Routines, Scratch, check_memory};
use gp_core::transform::Phase;
use gp_core::{Error, Result};

use super::evidence::Parts;
use super::readout::{Columns, Readout};
use super::structure::OutputStructure;
use super::tensor::{diagonal, symmetric_part, view, view_mut};
use super::{KroneckerGp, dense, matheron, rotated};
use crate::exact::Sites;
use crate::model::{Model, ObservationNoise, Query};
use crate::posterior::{Gaussian, Posterior, StructuredCovariance, mirror_lower};

/// The posterior covariance of the `chosen` outputs at `q` points, on the transformed scale.
///
/// A base sample holds the numbers that all points share, then each point's: those of its latent
/// values, and one for each entry of `independent`. So appending points changes no earlier sample.
pub(super) struct Joint {
    pub(super) readout: Arc<Readout>,
    pub(super) chosen: Vec<usize>,
    /// `k(X, x)`, and the same table in the solver's basis.
    pub(super) cross: Mat<f64>,
    pub(super) rotated: Vec<f64>,
    /// `k(x, x)`
    pub(super) own: Mat<f64>,
    /// Whether the model's noise is added, other than as `independent`.
    pub(super) noisy: bool,
    /// A noise variance for each entry, or none.
    pub(super) independent: Vec<f64>,
    variance: OnceLock<Vec<f64>>,
}

/// Derivatives by the fields of a [`Joint`].
pub(super) struct Adjoint {
    pub(super) by_cross: Mat<f64>,
    pub(super) by_rotated: Mat<f64>,
    /// It need not be symmetric.
    pub(super) by_own: Mat<f64>,
    /// A column for each point.
    pub(super) by_independent: Mat<f64>,
}

impl Joint {
    /// The numbers of training points, query points and chosen outputs.
    pub(super) fn shape(&self) -> (usize, usize, usize) {
        (self.cross.nrows(), self.cross.ncols(), self.chosen.len())
    }

    pub(super) fn rotated(&self) -> MatRef<'_, f64> {
        view(&self.rotated, self.cross.nrows())
    }

    /// The column of a base sample at which the numbers of `point` start.
    pub(super) fn first_base(&self, point: usize) -> usize {
        let shared = if self.needs_matheron() { matheron::shared_bases(&self.readout) } else { 0 };
        let noises = if self.independent.is_empty() { 0 } else { self.chosen.len() };
        shared + point * (self.latent_bases() + noises)
    }

    /// The base numbers of one point's latent values.
    pub(super) fn latent_bases(&self) -> usize {
        self.readout.other.as_ref().map_or(self.readout.outputs(), |other| other.joined.nrows())
    }

    /// Factorises the `q x q` matrix that `fill` writes, with any jitter starting at the rounding
    /// error of `scale · k(x, x)`.
    pub(super) fn factorise(
        &self,
        root: &mut Cholesky,
        scale: f64,
        fill: impl Fn(MatMut<'_, f64>),
    ) -> Result<()> {
        let (q, mut jitter) = (self.own.nrows(), 0.0);
        for _ in 0..14 {
            let jittered = |mut matrix: MatMut<'_, f64>| {
                fill(matrix.as_mut());
                (0..q).for_each(|p| matrix[(p, p)] += jitter);
            };
            if root.factor(q, jittered) {
                return Ok(());
            }
            let largest = diagonal(self.own.as_ref()).into_iter().fold(0.0, f64::max);
            jitter = (10.0 * jitter).max(1e-15 * scale * largest).max(1e-300);
        }
        Err(Error::NotPositiveDefinite { jitter: 0.1 * jitter })
    }

    fn needs_matheron(&self) -> bool {
        needs_matheron(&self.readout)
    }

    /// The column of a base sample that holds the noise of each entry.
    fn noise_bases(&self) -> impl Iterator<Item = (usize, usize)> {
        let r = self.chosen.len();
        (0..self.independent.len())
            .map(move |entry| (entry, self.first_base(entry / r) + self.latent_bases() + entry % r))
    }

    fn zero_adjoint(&self) -> Adjoint {
        let (n, q, r) = self.shape();
        let [by_cross, by_rotated, by_own, by_independent] =
            [n, n, q, r].map(|rows| Mat::zeros(rows, q));
        Adjoint { by_cross, by_rotated, by_own, by_independent }
    }

    /// What the tape takes: the derivatives by `k(X, x)` on top of those by `k(x, x)` and those by
    /// the independent noise.
    fn stack(&self, adjoint: Adjoint) -> Mat<f64> {
        let (n, q, r) = self.shape();
        let mut stacked = Mat::zeros(n + q + r, q);
        let mut top = stacked.subrows_mut(0, n);
        self.readout.solver().pull_back_rotation(adjoint.by_rotated.as_ref(), top.as_mut());
        top += adjoint.by_cross;
        stacked.subrows_mut(n, q).copy_from(symmetric_part(adjoint.by_own.as_ref()));
        stacked.subrows_mut(n + q, r).copy_from(adjoint.by_independent);
        stacked
    }
}

/// Only a complete table at its own outputs splits into independent rotated ones.
fn needs_matheron(readout: &Readout) -> bool {
    readout.other.is_some() || readout.solver().link_count() > 0
}

impl StructuredCovariance for Joint {
    /// Computed on demand, since a sample does not need it. A failed solve gives NaN, which the
    /// posterior reports.
    fn variance(&self) -> Vec<f64> {
        let compute = || {
            let (columns, (_, q, r)) = (self.readout.columns(&self.chosen), self.shape());
            let (mut out, prior) = (vec![0.0; q * r], diagonal(self.own.as_ref()));
            let scratch = &mut Scratch::default();
            if self.readout.variances(&columns, &self.rotated, &prior, &mut out, scratch).is_err() {
                out.fill(f64::NAN);
            }
            if self.noisy {
                let noises = columns.each.iter().cycle();
                out.iter_mut().zip(noises).for_each(|(out, own)| *out += own.noise);
            }
            f64::add_scaled(&mut out, 1.0, &self.independent);
            out
        };
        self.variance.get_or_init(compute).clone()
    }

    fn dense(&self) -> Result<Mat<f64>> {
        dense::covariance(self, None)
    }

    fn base_count(&self) -> usize {
        self.first_base(self.own.nrows())
    }

    fn correlate(&self, base: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let mut samples = match (base.nrows(), self.needs_matheron()) {
            (0, _) => Mat::zeros(0, self.own.nrows() * self.chosen.len()),
            (_, true) => matheron::sample(self, base)?,
            (_, false) => rotated::sample(self, base)?,
        };
        for (entry, column) in self.noise_bases() {
            let (out, deviation) =
                (samples.col_as_slice_mut(entry), self.independent[entry].sqrt());
            out.iter_mut().zip(base.col(column).iter()).for_each(|(out, z)| *out += deviation * z);
        }
        Ok(samples)
    }

    fn mixed(&self, mixing: MatRef<'_, f64>) -> Result<Mat<f64>> {
        dense::covariance(self, Some(mixing))
    }

    fn pull_back(
        &self,
        mixing: Option<MatRef<'_, f64>>,
        by_covariance: MatRef<'_, f64>,
    ) -> Result<Mat<f64>> {
        let mut adjoint = self.zero_adjoint();
        dense::pull_back(self, mixing, by_covariance, &mut adjoint)?;
        Ok(self.stack(adjoint))
    }

    fn pull_back_samples(
        &self,
        base: MatRef<'_, f64>,
        weights: MatRef<'_, f64>,
    ) -> Result<Mat<f64>> {
        let (mut adjoint, r) = (self.zero_adjoint(), self.chosen.len());
        match (base.nrows(), self.needs_matheron()) {
            (0, _) => {}
            (_, true) => matheron::pull_back(self, base, weights, &mut adjoint)?,
            (_, false) => rotated::pull_back(self, base, weights, &mut adjoint)?,
        }
        for (entry, column) in self.noise_bases().filter(|at| self.independent[at.0] > 0.0) {
            let terms = weights.col(entry).iter().zip(base.col(column).iter()).map(|(w, z)| w * z);
            adjoint.by_independent[(entry % r, entry / r)] =
                0.5 * terms.sum::<f64>() / self.independent[entry].sqrt();
        }
        Ok(self.stack(adjoint))
    }
}

/// The posterior on the transformed scale, with the slope of each `given` noise by its mean. Those
/// have a column for each chosen output.
fn latent_posterior(
    readout: &Arc<Readout>,
    (chosen, columns): (&[usize], &Columns),
    [cross, mut own]: [Mat<f64>; 2],
    point_mean: &[f64],
    mut noisy: bool,
    given: Option<Mat<f64>>,
) -> Result<(Gaussian<'static>, Vec<f64>)> {
    let ((n, q), r) = (cross.shape(), chosen.len());
    let (mut mean, mut rotated) = (vec![0.0; q * r], vec![0.0; n * q]);
    columns.means(cross.as_ref(), point_mean, &mut mean);
    readout.solver().rotate_points(cross.as_ref(), view_mut(&mut rotated, n));
    mirror_lower(own.as_mut());

    let (mut independent, mut slopes) = (Vec::new(), Vec::new());
    if let Some(given) = given {
        let convert = |entry: usize| {
            let variance = given[(entry / r, entry % r)];
            columns.maps[entry % r].transform_noise(variance, mean[entry])
        };
        (independent, slopes) = (0..q * r).map(convert).unzip();
    } else if noisy && needs_matheron(readout) {
        (noisy, independent) =
            (false, (0..q * r).map(|entry| columns.each[entry % r].noise).collect());
    }
    let largest = |values: Vec<f64>| values.into_iter().fold(0.0, f64::max);
    let rounding = 4.0
        * f64::EPSILON
        * largest(diagonal(own.as_ref()))
        * largest(columns.each.iter().map(|own| own.variance).collect());
    let (readout, chosen, variance) = (Arc::clone(readout), chosen.to_vec(), OnceLock::new());
    let joint = Joint { readout, chosen, cross, rotated, own, noisy, independent, variance };
    Ok((Gaussian::structured(r, mean, joint)?.with_rounding(rounding), slopes))
}

/// The weights on `k(X, x)` and on the points' factors of the prior mean, given the derivatives
/// by the mean and those that [`Joint::stack`] made.
fn weigh_blocks(
    columns: &Columns,
    noise_slopes: &[f64],
    by_mean: &[f64],
    stacked: Option<MatRef<'_, f64>>,
) -> (Mat<f64>, Vec<f64>) {
    let ((n, r), mut by_mean) = (columns.weights.shape(), by_mean.to_vec());
    let mut weights = Mat::zeros(n, by_mean.len() / r);
    if let Some(stacked) = stacked {
        weights.copy_from(stacked.subrows(0, n));
        for (entry, slope) in noise_slopes.iter().enumerate() {
            by_mean[entry] += slope * stacked[(stacked.nrows() - r + entry % r, entry / r)];
        }
    }
    f64::matmul(weights.as_mut(), Accum::Add, columns.weights.as_ref(), view(&by_mean, r), 1.0);
    let by_factor = |by: &[f64]| by.iter().zip(&columns.each).map(|(by, own)| by * own.mean).sum();
    (weights, by_mean.chunks(r).map(by_factor).collect())
}

impl<K: Kernel, O: OutputStructure> KroneckerGp<K, O> {
    /// The posterior at several tables of checked rows, each transformed for its own phase.
    pub(super) fn structured_posterior(
        &self,
        tables: &[(MatRef<'_, f64>, Phase)],
        query: &Query,
    ) -> Result<Posterior<'_>> {
        let Parts { params, covariance, points: training, .. } = &*self.parts;
        let outputs = query.chosen(self.output_count())?;
        let chosen = self.columns_of(&outputs);
        let rows = tables.iter().map(|&(x, phase)| x.nrows() * params.input.copies(phase));
        let (n, q) = (training.len(), rows.sum::<usize>());
        if q == 0 {
            let empty = Gaussian::new(chosen.len(), Vec::new(), Mat::new())?;
            return Ok(empty.with_tape(|_, _, _| Ok(())).into());
        }
        let entries = q as u128 * (2 * q as u128 + 2 * n as u128 + 4 * chosen.len() as u128);
        let advice = "ask for marginals with `predict`, or for fewer points at once";
        check_memory::<f64>("the joint posterior", entries, advice)?;

        let (sites, workspace) = (Sites::new(&params.input, tables)?, &mut Workspace::default());
        let points = covariance.points(sites.inputs(), "x")?;
        let (mut cross, mut own, mut point_mean) =
            (Mat::zeros(n, q), Mat::zeros(q, q), vec![0.0; q]);
        covariance.fill(training, &points, cross.as_mut(), workspace);
        covariance.fill_lower(&points, own.as_mut(), workspace);
        params.outputs.point_mean(sites.inputs(), &mut point_mean)?;

        let columns = self.readout.columns(&chosen);
        let (noisy, blocks) = (matches!(query.noise, ObservationNoise::On), [cross, own]);
        let pick =
            |all: MatRef<'_, f64>| Mat::from_fn(q, outputs.len(), |p, a| all[(p, outputs[a])]);
        let given = query.given_noise(q, self.output_count())?.map(pick);
        let (latent, noise_slopes) = latent_posterior(
            &self.readout,
            (&chosen, &columns),
            blocks,
            &point_mean,
            noisy,
            given,
        )?;
        let way_back = columns.affine_maps().ok_or_else(|| columns.maps.repeat(q));
        let latent = latent.with_tape(move |by_mean, stacked, by_x| {
            let (weights, by_point_mean) = weigh_blocks(&columns, &noise_slopes, by_mean, stacked);
            let (x, workspace) = (sites.inputs(), &mut Workspace::default());
            let mut by_inputs = vec![0.0; q * x.width()];
            let mut sink = Gradient::by_inputs(&mut by_inputs, x.width());
            if let Some(by_own) = stacked.map(|stacked| stacked.subrows(n, q)) {
                covariance.pull_back_symmetric(&points, by_own, sink.part(0), workspace);
            }
            covariance.pull_back(training, &points, weights.as_ref(), sink.part(0), workspace);
            params.outputs.pull_back_point_mean(x, &by_point_mean, sink);
            sites.pull_back(&params.input, &by_inputs, by_x);
            Ok(())
        });
        match way_back {
            Ok((shift, scale)) => Ok(latent.rescaled(&shift.repeat(q), scale.repeat(q))?.into()),
            Err(maps) => latent.undo(maps),
        }
    }
}
