//! Joint distributions over `q` points and `m` outputs, on the user's scale.
//!
//! Vectors have `q m` entries in point-major order, `point * m + output`. Samples are the rows of
//! a matrix.

mod ensemble;
mod gaussian;
mod list;
mod mixture;
mod normal;
mod outputs;
mod root;
mod sampler;
mod structured;
mod tracked;
mod transformed;

use std::sync::Arc;

pub use ensemble::Ensemble;
use faer::{Mat, MatRef};
pub use gaussian::Gaussian;
pub(crate) use gaussian::mirror_lower;
use gp_core::linalg::check_memory;
use gp_core::rows::Rows;
use gp_core::{Error, Result};
pub use list::List;
pub(crate) use list::least_common_multiple;
pub use mixture::Mixture;
pub(crate) use normal::Normal;
pub(crate) use root::{jittered_root, pull_back_root};
pub use sampler::Sampler;
pub use structured::StructuredCovariance;
pub use tracked::Tracked;
pub use transformed::Transformed;

/// How a model carries derivatives back to its query. It takes those by a vector and by a matrix,
/// and adds those by the query's rows, one after another, to its last argument.
type Tape<'m> =
    Arc<dyn Fn(&[f64], Option<MatRef<'_, f64>>, &mut [f64]) -> Result<()> + Send + Sync + 'm>;

/// A model's joint distribution at some points. `'m` is the model that its tape borrows, if any.
#[derive(Clone)]
#[non_exhaustive]
pub enum Posterior<'m> {
    /// A multivariate normal.
    Gaussian(Gaussian<'m>),
    /// A normal seen through a nonlinear outcome transform.
    Transformed(Transformed<'m>),
    /// An equal-weight mixture.
    Mixture(Mixture<'m>),
    /// A weighted set of values.
    Ensemble(Ensemble<'m>),
    /// Independent posteriors side by side.
    List(List<'m>),
}

/// What each kind of posterior implements. Arguments have been checked.
trait Distribution {
    /// The numbers of points and outputs.
    fn shape(&self) -> (usize, usize);
    fn mean(&self) -> Vec<f64>;
    fn variance(&self) -> Vec<f64>;
    fn covariance(&self) -> Result<Mat<f64>>;
    fn quantile(&self, level: f64) -> Vec<f64>;
    /// The distribution function and the density of each entry, where it has one.
    fn cdf_and_density(&self, values: &[f64]) -> Vec<(f64, f64)>;
    fn base_count(&self) -> usize;
    fn draws_per_base(&self) -> usize {
        1
    }
    fn samples(&self, base: MatRef<'_, f64>) -> Result<Mat<f64>>;
    fn pull_back_moments(
        &self,
        by_mean: &[f64],
        by_covariance: Option<MatRef<'_, f64>>,
        by_x: &mut [f64],
    ) -> Result<()>;
    fn pull_back_samples(
        &self,
        base: MatRef<'_, f64>,
        weights: MatRef<'_, f64>,
        by_x: &mut [f64],
    ) -> Result<()>;
}

impl<'m> Posterior<'m> {
    fn inner(&self) -> &dyn Distribution {
        match self {
            Self::Gaussian(inner) => inner,
            Self::Transformed(inner) => inner,
            Self::Mixture(inner) => inner,
            Self::Ensemble(inner) => inner,
            Self::List(inner) => inner,
        }
    }

    /// The number of points `q`.
    pub fn points(&self) -> usize {
        self.inner().shape().0
    }

    /// The number of outputs `m`.
    pub fn outputs(&self) -> usize {
        self.inner().shape().1
    }

    fn len(&self) -> usize {
        self.points() * self.outputs()
    }

    /// The mean.
    pub fn mean(&self) -> Result<Vec<f64>> {
        finite("posterior mean", self.inner().mean())
    }

    /// Each entry's variance.
    pub fn variance(&self) -> Result<Vec<f64>> {
        finite("posterior variance", self.inner().variance())
    }

    /// The `q m x q m` covariance. Power and bilog outcome transforms have none in closed form.
    pub fn covariance(&self) -> Result<Mat<f64>> {
        check_covariance_fits(self.len())?;
        finite_matrix("posterior covariance", self.inner().covariance()?)
    }

    /// Each entry's quantile at a `level` strictly between 0 and 1.
    pub fn quantile(&self, level: f64) -> Result<Vec<f64>> {
        if !(0.0 < level && level < 1.0) {
            return Err(Error::option("level", format!("{level} is not strictly between 0 and 1")));
        }
        finite("quantile", self.inner().quantile(level))
    }

    /// Each entry's marginal density at its own entry of `values`; infinite on a point mass.
    pub fn density(&self, values: &[f64]) -> Result<Vec<f64>> {
        Ok(self.cdf_and_density(values)?.1)
    }

    /// Each entry's probability of being at most its own entry of `values`.
    pub fn cdf(&self, values: &[f64]) -> Result<Vec<f64>> {
        Ok(self.cdf_and_density(values)?.0)
    }

    fn cdf_and_density(&self, values: &[f64]) -> Result<(Vec<f64>, Vec<f64>)> {
        self.check_vector("values", values)?;
        let (cdf, density) = self.inner().cdf_and_density(values).into_iter().unzip();
        Ok((finite("posterior distribution", cdf)?, density))
    }

    /// The standard normal numbers that one base sample has: `q m`, unless the posterior is
    /// structured or an ensemble.
    pub fn base_count(&self) -> usize {
        self.inner().base_count()
    }

    /// The samples that each base sample gives: one a member of a mixture, otherwise 1.
    pub fn draws_per_base(&self) -> usize {
        self.inner().draws_per_base()
    }

    /// The samples for given standard normal `base` rows: `mean + L z` for a Gaussian, with `L` the
    /// lower Cholesky factor. They are smooth in the query, and appending points leaves the earlier
    /// points' samples as they were. A mixture gives those of its first member, then the next.
    pub fn samples_from(&self, base: impl Rows) -> Result<Mat<f64>> {
        let base = base.checked("base", self.base_count())?;
        let count = base.view().nrows() as u128 * self.draws_per_base() as u128;
        check_memory::<f64>(
            "the samples",
            count.saturating_mul(self.len() as u128),
            "ask for fewer",
        )?;
        finite_matrix("sample", self.inner().samples(base.view())?)
    }

    /// [`Self::samples_from`] `count` base samples of `sampler`.
    pub fn sample(&self, count: usize, sampler: Sampler) -> Result<Mat<f64>> {
        self.samples_from(sampler.base_samples(count, self.base_count())?)
    }

    /// Whether the distribution is a multivariate normal, as a list of them is.
    pub fn is_gaussian(&self) -> bool {
        match self {
            Self::Gaussian(_) => true,
            Self::List(list) => list.members().iter().all(Self::is_gaussian),
            _ => false,
        }
    }

    /// The same distribution without its tape, so that it no longer borrows the model.
    pub fn detach(self) -> Posterior<'static> {
        match self {
            Self::Gaussian(inner) => Posterior::Gaussian(inner.detach()),
            Self::Transformed(inner) => Posterior::Transformed(inner.detach()),
            Self::Mixture(inner) => Posterior::Mixture(inner.detach()),
            Self::Ensemble(inner) => Posterior::Ensemble(inner.detach()),
            Self::List(inner) => Posterior::List(inner.detach()),
        }
    }

    /// Makes every tape report to another query. `adapt` receives the derivatives by the `len`
    /// entries of this posterior's own query, and adds to those by the other.
    pub(crate) fn reroute(
        self,
        len: usize,
        adapt: impl Fn(&[f64], &mut [f64]) + Send + Sync + 'm,
    ) -> Self {
        let adapt = Arc::new(adapt);
        self.map_tapes(&|tape| {
            let adapt = Arc::clone(&adapt);
            Arc::new(move |by_vector, by_matrix, by_x| {
                let mut own = vec![0.0; len];
                tape(by_vector, by_matrix, &mut own)?;
                adapt(&own, by_x);
                Ok(())
            })
        })
    }

    fn map_tapes(mut self, change: &dyn Fn(Tape<'m>) -> Tape<'m>) -> Self {
        match &mut self {
            Self::Gaussian(Gaussian { tape, .. })
            | Self::Transformed(Transformed { latent: Gaussian { tape, .. }, .. })
            | Self::Ensemble(Ensemble { tape, .. }) => *tape = tape.take().map(change),
            Self::Mixture(Mixture { members }) | Self::List(List { members, .. }) => {
                *members = members.drain(..).map(|member| member.map_tapes(change)).collect();
            }
        }
        self
    }

    fn check_vector(&self, argument: &'static str, values: &[f64]) -> Result<()> {
        Error::check_size(argument, "entries", self.len(), values.len())?;
        values.finite(argument).map(drop)
    }
}

impl std::fmt::Debug for Posterior<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut posterior = f.debug_struct("Posterior");
        posterior
            .field("points", &self.points())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}

/// Refuses a joint covariance of this order that would not fit in memory with its factor.
pub(crate) fn check_covariance_fits(order: usize) -> Result<()> {
    let advice = "ask for marginals with `predict`, or for fewer points at once";
    check_memory::<f64>("the joint covariance", 2 * (order as u128).pow(2), advice)
}

fn finite(quantity: &'static str, values: Vec<f64>) -> Result<Vec<f64>> {
    Error::check_computed(quantity, &values).map(|()| values)
}

fn finite_matrix(quantity: &'static str, matrix: Mat<f64>) -> Result<Mat<f64>> {
    (0..matrix.ncols())
        .try_for_each(|j| Error::check_computed(quantity, matrix.col_as_slice(j)))?;
    Ok(matrix)
}

fn not_gaussian() -> Error {
    Error::option("posterior", "it is not Gaussian, and this has no closed form; use its samples")
}

fn no_tape() -> Error {
    Error::option("posterior", "its model has no derivatives by the query")
}
