//! Joint samples by Matheron's rule (Wilson et al. 2020): a draw from the prior on the training and
//! query points together, less the posterior mean that its own noisy training block would give.
//!
//! The prior draw is `L W Rᵀ`, with `L` the Cholesky factor of the joined points' covariance, `R` a
//! root of the joined steps', and `W` standard normal.

use faer::{Accum, Mat, MatRef};
use gp_core::linalg::{Cholesky, Routines, product};
use gp_core::{Result, threads};

use super::eigen::Eigen;
use super::joint::{Adjoint, Joint};
use super::readout::Readout;
use super::tensor::{Table, diagonal, scale_columns, symmetric_part, to_table, view, view_mut};
use crate::posterior::pull_back_root;

/// The share of the prior variance that is always added to the points' covariance. It keeps `L`
/// smooth where a query repeats a training point, as it does to extend a curve.
const JITTER: f64 = 1e-11;

/// The roots that do not depend on the query, computed for the first sample.
pub(super) struct PriorRoots {
    points: Cholesky,
    /// The same with zeros above the diagonal.
    point_matrix: Mat<f64>,
    jitter: f64,
    steps: Mat<f64>,
}

impl PriorRoots {
    fn of(readout: &Readout) -> Result<&Self> {
        if let Some(roots) = readout.roots.get() {
            return Ok(roots);
        }
        let (mut kernel, prior) = (readout.solution.kernel.clone(), &readout.solution.prior);
        let jitter = JITTER * diagonal(kernel.as_ref()).into_iter().fold(1e-290, f64::max);
        (0..kernel.nrows()).for_each(|i| kernel[(i, i)] += jitter);
        let (points, _) = Cholesky::of(kernel.as_ref())?;
        let joined = readout.other.as_ref().map_or(&prior.factors[0], |other| &other.joined);
        let Eigen { vectors, values } = Eigen::of(joined.as_ref())?;
        let (mut steps, roots) = (vectors.clone(), values.iter().map(|value| value.sqrt()));
        scale_columns(steps.as_mut(), vectors.as_ref(), &roots.collect::<Vec<_>>());
        let roots = Self { point_matrix: points.to_matrix(), points, jitter, steps };
        Ok(readout.roots.get_or_init(|| roots))
    }
}

/// The base numbers of the training block: the prior draw's, then the noise's.
pub(super) fn shared_bases(readout: &Readout) -> usize {
    let (n, t) = (readout.solution.kernel.nrows(), readout.solution.prior.factors[0].nrows());
    n * (readout.other.as_ref().map_or(t, |other| other.joined.nrows()) + t)
}

/// A sample is `whitenedᵀ prior + k̃ᵀ update + corner · fresh`, for the three tables of a draw.
struct Sampler<'a> {
    joint: &'a Joint,
    roots: &'a PriorRoots,
    /// The query's rows of `L`: the transpose of those below the training block, and the rest.
    whitened: Mat<f64>,
    corner: Cholesky,
    /// The chosen steps' rows of `R`, and their columns of the rotated covariance.
    step_roots: Mat<f64>,
    steps: Mat<f64>,
}

impl<'a> Sampler<'a> {
    fn new(joint: &'a Joint) -> Result<Self> {
        let (readout, chosen) = (&*joint.readout, &joint.chosen);
        let (roots, mut whitened, mut corner) =
            (PriorRoots::of(readout)?, joint.cross.clone(), Cholesky::default());
        roots.points.solve_lower_matrix(whitened.as_mut());
        joint.factorise(&mut corner, 1.0, |mut matrix| {
            matrix.copy_from_triangular_lower(&joint.own);
            f64::add_gram(matrix.as_mut(), whitened.transpose(), -1.0);
            (0..matrix.nrows()).for_each(|p| matrix[(p, p)] += roots.jitter);
        })?;
        let place = |a: usize| readout.other.as_ref().map_or(chosen[a], |o| o.places[chosen[a]]);
        let step_roots =
            Mat::from_fn(chosen.len(), roots.steps.ncols(), |a, j| roots.steps[(place(a), j)]);
        let all = &readout.all.steps;
        let steps = Mat::from_fn(all.nrows(), chosen.len(), |s, a| all[(s, chosen[a])]);
        Ok(Self { joint, roots, whitened, corner, step_roots, steps })
    }

    /// The tables `[prior, update, fresh]` of one base sample, with a column for each chosen step.
    fn draw(&self, base: MatRef<'_, f64>) -> Result<[Mat<f64>; 3]> {
        let (Self { joint, roots, .. }, base) = (self, to_table(base));
        let (solution, (n, q, _)) = (&joint.readout.solution, joint.shape());
        let (t, joined) = (self.steps.nrows(), roots.steps.ncols());
        let (shared, noise) = (view(&base[..n * joined], n), &base[n * joined..][..n * t]);

        let mut residuals = Table::new(noise.to_vec(), n);
        f64::scale(&mut residuals.values, -solution.prior.noise.at(0, 0).sqrt());
        let by_step = product(shared, roots.steps.subrows(0, t).transpose());
        let out = view_mut(&mut residuals.values, n);
        f64::matmul(out, Accum::Add, roots.point_matrix.as_ref(), by_step.as_ref(), -1.0);
        residuals.clear_at(&solution.missing);
        solution.solver.solve(&mut residuals)?;

        let fresh = Mat::from_fn(q, joined, |p, j| base[joint.first_base(p) + j]);
        Ok([
            product(shared, self.step_roots.transpose()),
            product(residuals.view(), self.steps.as_ref()),
            product(fresh.as_ref(), self.step_roots.transpose()),
        ])
    }

    /// Maps the draws of all base samples, side by side where that pays.
    fn map_draws<O: Send>(
        &self,
        base: MatRef<'_, f64>,
        finish: impl Fn(usize, [Mat<f64>; 3]) -> O + Send + Sync,
    ) -> Result<Vec<O>> {
        let each = self.joint.readout.solver().work((self.whitened.nrows(), self.steps.nrows()));
        let draw = |s: usize| self.draw(base.subrows(s, 1)).map(|tables| finish(s, tables));
        threads::map_sized(base.nrows() as f64 * each, 0..base.nrows(), draw).into_iter().collect()
    }
}

pub(super) fn sample(joint: &Joint, base: MatRef<'_, f64>) -> Result<Mat<f64>> {
    let (sampler, (_, q, r)) = (Sampler::new(joint)?, joint.shape());
    let corner = sampler.corner.to_matrix();
    let samples = sampler.map_draws(base, |_, tables| {
        let factors = [sampler.whitened.transpose(), joint.rotated().transpose(), corner.as_ref()];
        let mut sample = Mat::zeros(q, r);
        for (factor, table) in factors.into_iter().zip(tables) {
            f64::matmul(sample.as_mut(), Accum::Add, factor, table.as_ref(), 1.0);
        }
        sample
    })?;
    Ok(Mat::from_fn(samples.len(), q * r, |s, entry| samples[s][(entry / r, entry % r)]))
}

/// Adds the derivatives of `sum(weights ∘ sample)`. No table of a draw depends on the query.
pub(super) fn pull_back(
    joint: &Joint,
    base: MatRef<'_, f64>,
    weights: MatRef<'_, f64>,
    adjoint: &mut Adjoint,
) -> Result<()> {
    /// Samples whose terms are held at once.
    const BATCH: usize = 16;
    let (sampler, (n, q, r)) = (Sampler::new(joint)?, joint.shape());
    let (mut by_whitened, mut by_corner) = (Mat::zeros(n, q), Mat::<f64>::zeros(q, q));
    for first in (0..base.nrows()).step_by(BATCH) {
        let base = base.subrows(first, BATCH.min(base.nrows() - first));
        let terms = sampler.map_draws(base, |s, tables| {
            let weights = to_table(weights.subrows(first + s, 1));
            tables.map(|table| product(table.as_ref(), view(&weights, r)))
        })?;
        for [prior, update, fresh] in terms {
            by_whitened += prior;
            adjoint.by_rotated += update;
            by_corner += fresh.transpose();
        }
    }
    let by_schur = symmetric_part(pull_back_root(&sampler.corner, by_corner.as_ref()).as_ref());
    f64::matmul(
        by_whitened.as_mut(),
        Accum::Add,
        sampler.whitened.as_ref(),
        by_schur.as_ref(),
        -2.0,
    );
    sampler.roots.points.solve_upper_matrix(by_whitened.as_mut());
    adjoint.by_cross += by_whitened;
    adjoint.by_own += by_schur;
    Ok(())
}
