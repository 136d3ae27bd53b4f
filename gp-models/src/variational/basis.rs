//! The inducing points under one output's kernel, and other points as seen from them.

use faer::{Mat, MatRef, Par};
use gp_core::Result;
use gp_core::covariance::{CovarianceOf, PointsOf, Workspace};
use gp_core::kernel::{Inputs, Kernel};
use gp_core::linalg::{Cholesky, Routines};
use gp_core::mean::Mean;
use gp_core::transform::{InputTransforms, Phase, Trace};

use super::algebra::{self, Full, Lower, shaped, zeroed};
use super::{Output, Whitened};

#[derive(Clone)]
pub(super) struct Basis<K: Kernel> {
    pub(super) covariance: CovarianceOf<K, f64>,
    pub(super) points: PointsOf<K, f64>,
    /// `L`, of `k(Z, Z) + jitter I`.
    pub(super) factor: Cholesky,
    /// `L⁻¹`, with zeros above the diagonal, since products are faster than solves.
    pub(super) inverse: Mat<f64>,
}

impl<K: Kernel> Default for Basis<K> {
    fn default() -> Self {
        let (covariance, points, factor) = Default::default();
        Self { covariance, points, factor, inverse: Mat::new() }
    }
}

impl<K: Kernel> Basis<K> {
    /// Recomputes everything for this kernel and these inducing points.
    pub(super) fn bind(
        &mut self,
        kernel: &K,
        inducing: MatRef<'_, f64>,
        jitter: f64,
        workspace: &mut Workspace<f64>,
    ) -> Result<()> {
        let (Self { covariance, points, factor, inverse }, z) = (self, Inputs::new(inducing));
        covariance.bind(kernel, z);
        covariance.prepare(z, points).map_err(|error| error.in_rows_of("inducing_points", 0))?;
        factor.factor_with_jitter(z.len(), |mut a| {
            covariance.fill_lower(points, a.as_mut(), workspace);
            (0..z.len()).for_each(|i| a[(i, i)] += jitter);
        })?;
        algebra::invert_lower(inverse, factor.lower());
        Ok(())
    }
}

/// One output's prior: all that it takes to [project](Self::project) points.
pub(super) struct Process<'a, K: Kernel, M, L> {
    pub(super) output: &'a Output<K, M, L>,
    pub(super) input: &'a InputTransforms,
    pub(super) basis: &'a Basis<K>,
    pub(super) jitter: f64,
}

impl<K: Kernel, M: Mean, L> Process<'_, K, M, L> {
    /// Prepares the transformed rows `x` as `points`, and writes their `features`.
    pub(super) fn project(
        &self,
        x: Inputs<'_>,
        points: &mut PointsOf<K, f64>,
        features: &mut Features,
        spare: &mut Spare,
    ) -> Result<()> {
        let Basis { covariance, points: inducing, factor, inverse } = self.basis;
        let Features { whitened, prior_mean, prior_variance } = features;
        let Spare { workspace, matrix, par } = spare;
        covariance.prepare(x, points)?;
        self.output.mean.fill(x, zeroed(prior_mean, x.len()))?;
        covariance.fill_diagonal(points, zeroed(prior_variance, x.len()), workspace.scratch());
        prior_variance.iter_mut().for_each(|variance| *variance += self.jitter);

        let few = x.len() < algebra::FEWEST_PACKED;
        let cross = shaped(if few { whitened } else { matrix }, inducing.len(), x.len());
        covariance.fill(inducing, points, cross, workspace);
        if few {
            (0..x.len()).for_each(|j| factor.solve_lower(whitened.col_as_slice_mut(j)));
        } else {
            let (inverse, cross) = (inverse.as_ref(), matrix.as_ref());
            algebra::multiply(whitened, Full, (inverse, Lower), (cross, Full), *par);
        }
        Ok(())
    }
}

/// One thread's temporary memory.
pub(super) struct Spare {
    pub(super) workspace: Workspace<f64>,
    pub(super) matrix: Mat<f64>,
    pub(super) par: Par,
}

impl Default for Spare {
    fn default() -> Self {
        Self { workspace: Workspace::default(), matrix: Mat::new(), par: Par::Seq }
    }
}

/// Some points, seen from the inducing points.
pub(super) struct Block<K: Kernel> {
    pub(super) trace: Trace,
    pub(super) points: PointsOf<K, f64>,
    pub(super) features: Features,
}

/// The part of a [`Block`] that does not depend on the kernel's type.
pub(super) struct Features {
    /// `a = L⁻¹ k(Z, x)`, a column for each point.
    pub(super) whitened: Mat<f64>,
    pub(super) prior_mean: Vec<f64>,
    /// With the jitter.
    pub(super) prior_variance: Vec<f64>,
}

impl Default for Features {
    fn default() -> Self {
        Self { whitened: Mat::new(), prior_mean: Vec::new(), prior_variance: Vec::new() }
    }
}

impl<K: Kernel> Default for Block<K> {
    fn default() -> Self {
        let (trace, points, features) = Default::default();
        Self { trace, points, features }
    }
}

impl<K: Kernel> Block<K> {
    /// Takes the checked rows `x`, on the user's scale.
    pub(super) fn project<M: Mean, L>(
        &mut self,
        process: &Process<'_, K, M, L>,
        x: MatRef<'_, f64>,
        phase: Phase,
        spare: &mut Spare,
    ) -> Result<()> {
        process.input.apply(x, phase, &mut self.trace)?;
        process.project(self.trace.inputs(), &mut self.points, &mut self.features, spare)
    }
}

impl Features {
    pub(super) fn len(&self) -> usize {
        self.prior_mean.len()
    }

    /// The latent mean of point `i`.
    pub(super) fn mean(&self, i: usize, q: &Whitened) -> f64 {
        self.prior_mean[i] + f64::dot(self.whitened.col_as_slice(i), &q.mean)
    }

    /// The variance of point `i` that the inducing values leave open.
    pub(super) fn residual_variance(&self, i: usize) -> f64 {
        let a = self.whitened.col_as_slice(i);
        crate::model::remaining(self.prior_variance[i], f64::dot(a, a))
    }

    /// The latent variance of point `i`, given [`Whitened::spread`] of all the points.
    pub(super) fn variance(&self, i: usize, spread: &Mat<f64>) -> f64 {
        self.residual_variance(i) + f64::dot(spread.col_as_slice(i), spread.col_as_slice(i))
    }
}
