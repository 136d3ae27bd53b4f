//! The exact engine: Gaussian noise and one dense Cholesky factor (Rasmussen and Williams 2006,
//! algorithm 2.1). With `A = k(X, X) + noise` and transformed outcomes `z`:
//!
//! ```text
//! α = A⁻¹ (z - mean(X))
//! log likelihood = -½ (z - mean(X))ᵀ α - ½ ln det A - (n / 2) ln 2π
//! posterior mean(x) = mean(x) + k(x, X) α
//! posterior covariance(x, x') = k(x, x') - k(x, X) A⁻¹ k(X, x')
//! ```

mod builder;
mod condition;
mod data;
mod evidence;
mod information;
mod joint;
mod marginals;
mod outputs;
mod predictor;
mod saving;
mod validation;

use std::fmt;

pub use builder::GpBuilder;
use data::Data;
pub use evidence::ExactEvidence;
use faer::MatRef;
use gp_core::covariance::{CovarianceOf, PointsOf, Workspace};
use gp_core::fit::{Fit, FitReport};
use gp_core::kernel::{Columns, Inputs, Kernel, Rbf, assert_widths_agree};
use gp_core::likelihood::{Likelihood, Noise, Observed};
use gp_core::linalg::{Cholesky, check_memory, padded};
use gp_core::mean::{ConstantMean, Mean};
use gp_core::params::{Named, Params};
use gp_core::prior::LogNormal;
use gp_core::rows::Rows;
use gp_core::special::LN_SQRT_TAU;
use gp_core::transform::{InputTransforms, OutcomeTransforms};
use gp_core::{Error, Real, Result};
pub(crate) use joint::Sites;
pub use outputs::{
    MultiOutputBuilder, MultiOutputEvidence, MultiOutputGp, MultiOutputParams, MultiOutputState,
    OutputParams,
};
pub use predictor::GpPredictor;
pub use saving::GpState;
use serde::{Deserialize, Serialize};
pub use validation::HeldOut;

use crate::model::{Model, Observations, Predict, Prediction, Query};
use crate::posterior::Posterior;

/// Everything that a fit of a [`Gp`] can move.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(transparent)]
pub struct Hyperparameters<K, M, L> {
    /// The kernel.
    pub kernel: K,
    /// The prior mean.
    pub mean: M,
    /// The observation noise.
    pub likelihood: L,
    /// The input transforms, some of which have parameters.
    pub input: InputTransforms,
}

/// An exact Gaussian process with one output, conditioned on its data: kernel `K`, mean `M`,
/// likelihood `L`, and arithmetic in `T`.
///
/// It holds `n² + O(n d)` scalars. A fit costs `O(n³)` an iteration and a prediction `O(n²)` a point.
///
/// ```
/// use gp_models::prelude::*;
///
/// let (x, y) = ([[0.0, 1.0], [0.5, 0.2], [1.0, 0.7], [0.3, 0.4]], [1.0, 0.2, 2.0, 0.4]);
/// let gp = Gp::builder().kernel(Scale::new(Matern52::ard(2))).fit(&x, &y)?;
/// println!("{gp}");
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone)]
pub struct Gp<K: Kernel = Rbf<LogNormal>, M = ConstantMean, L = Noise, T: Real = f64> {
    pub(crate) params: Hyperparameters<K, M, L>,
    pub(crate) outcome: OutcomeTransforms,
    pub(crate) data: Data,
    pub(crate) covariance: CovarianceOf<K, T>,
    pub(crate) points: PointsOf<K, T>,
    /// Of `A`, jitter included.
    pub(crate) factor: Cholesky<T>,
    pub(crate) solution: Solution<T>,
    pub(crate) report: FitReport,
}

/// The vectors that follow from the factor. Those in `T` have padded length.
#[derive(Clone, Default)]
pub(crate) struct Solution<T> {
    /// `L⁻¹ (z - mean(X))`
    pub(crate) whitened: Vec<T>,
    pub(crate) alpha: Vec<T>,
    /// `z - mean(X)`
    pub(crate) residual: Vec<f64>,
    pub(crate) noise: Vec<f64>,
    /// The kernel's, if the likelihood reads it.
    pub(crate) diagonal: Vec<f64>,
    pub(crate) jitter: f64,
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Gp<K, M, L, T> {
    /// Checks the parts against each other and transforms the data, leaving [`Self::solve`] to do.
    pub(crate) fn assemble(
        mut params: Hyperparameters<K, M, L>,
        outcome: OutcomeTransforms,
        data: &Observations<'_>,
    ) -> Result<Self> {
        params.input.check()?;
        outcome.check()?;
        data.require_data()?;
        data.require_shape(params.input.input_width(), 1)?;
        check_fits::<T>(data.len())?;
        let mut roles = params.kernel.roles(params.input.output_width())?;
        params.mean.check(Columns::new(&mut roles))?;
        params.likelihood.attach(Columns::new(&mut roles), data.len(), data.y_var().is_some())?;
        params.validate()?;
        let data = Data::new(data, &params.input, &outcome)?;
        let (covariance, points, factor, solution, report) = Default::default();
        Ok(Self { params, outcome, data, covariance, points, factor, solution, report })
    }

    /// [`Self::assemble`] and [`Self::solve`]: a usable model.
    pub(crate) fn from_parts(
        params: Hyperparameters<K, M, L>,
        outcome: OutcomeTransforms,
        data: &Observations<'_>,
    ) -> Result<Self> {
        let mut gp = Self::assemble(params, outcome, data)?;
        gp.solve(&mut Workspace::default())?;
        Ok(gp)
    }

    /// Recomputes all that depends on the parameters.
    pub(crate) fn solve(&mut self, workspace: &mut Workspace<T>) -> Result<()> {
        let Self { params, data, covariance, points, factor, solution, .. } = self;
        if params.input.count() > 0 {
            data.transform_inputs(&params.input)?;
        }
        covariance.bind(&params.kernel, data.inputs());
        covariance.prepare(data.inputs(), points)?;
        solution.describe_rows(params, covariance, points, data, 0, workspace)?;
        solution.jitter = factor.factor_with_jitter(data.len(), |mut a| {
            covariance.fill_lower(points, a.as_mut(), workspace);
            solution.noise.iter().enumerate().for_each(|(i, &noise)| a[(i, i)] += T::of(noise));
        })?;
        solution.substitute(factor)
    }

    /// The hyperparameters, on the scale of the transformed data.
    pub fn params(&self) -> &Hyperparameters<K, M, L> {
        &self.params
    }

    /// The kernel. Pass a clone to a builder for a warm start on other data.
    pub fn kernel(&self) -> &K {
        &self.params.kernel
    }

    /// The outcome transforms, with their statistics.
    pub fn outcome_transforms(&self) -> &OutcomeTransforms {
        &self.outcome
    }

    /// The data, as they were given.
    pub fn observations(&self) -> Observations<'_> {
        self.data.observations()
    }

    /// How the fit ended.
    pub fn report(&self) -> &FitReport {
        &self.report
    }

    /// What had to be added to the covariance's diagonal to factorise it, on the transformed
    /// scale. It is 0 unless a factorisation failed.
    pub fn jitter(&self) -> f64 {
        self.solution.jitter
    }

    /// The noise variance of each row on the transformed scale, after any floor and without jitter.
    pub fn noise_variances(&self) -> &[f64] {
        &self.solution.noise
    }

    /// The log marginal likelihood of the transformed outcomes.
    pub fn log_likelihood(&self) -> f64 {
        let fit = T::dot(&self.solution.whitened, &self.solution.whitened);
        -0.5 * (fit + self.factor.log_determinant()) - self.data.len() as f64 * LN_SQRT_TAU
    }

    /// [`Self::log_likelihood`] plus the log priors: what a fit maximises.
    pub fn log_posterior(&self) -> f64 {
        self.log_likelihood() + self.params.log_prior()
    }

    /// [`Predict::predict`], which also checks a fixed dimension at compile time.
    pub fn predict<X: Rows>(&self, x: X) -> Result<Prediction> {
        const { assert_widths_agree(K::WIDTH, X::WIDTH) };
        Predict::predict(self, x)
    }

    /// The model on the same data after `change` to its hyperparameters, in `O(n³)`.
    pub fn with_params(
        &self,
        change: impl FnOnce(&mut Hyperparameters<K, M, L>) -> Result<()>,
    ) -> Result<Self> {
        let mut params = self.params.clone();
        change(&mut params)?;
        Self::from_parts(params, self.outcome.clone(), &self.observations())
    }

    /// Fits again on all the data, observed ones included: the transforms relearn their
    /// statistics, and the search starts from the current hyperparameters.
    pub fn refit(&self, fit: &Fit) -> Result<Self> {
        let data = self.observations();
        let params = Hyperparameters {
            input: self.params.input.relearned(data.x())?,
            ..self.params.clone()
        };
        let outcome = self.outcome.relearned(data.x(), data.y())?;
        ExactEvidence::new(Self::assemble(params, outcome, &data)?).fit(fit)
    }

    /// The likelihood's noise for new observations at `x`, on the transformed scale.
    pub(crate) fn noise_at(&self, x: Inputs<'_>, out: &mut [f64]) -> Result<()> {
        self.params.likelihood.predict(self.data.observed(&[]), x, out)
    }
}

/// Refuses at once a model of `n` rows whose two square buffers cannot be had.
fn check_fits<T>(n: usize) -> Result<()> {
    let advice =
        "use the variational model, `VariationalGp`, whose memory does not grow with the rows";
    check_memory::<T>("an exact fit", 2 * (n as u128).pow(2), advice)
}

impl<T: Real> Solution<T> {
    /// Writes the residual and the noise of `data`, which are the model's rows from `first` on.
    fn describe_rows<K: Kernel, M: Mean, L: Likelihood>(
        &mut self,
        params: &Hyperparameters<K, M, L>,
        covariance: &CovarianceOf<K, T>,
        points: &PointsOf<K, T>,
        data: &Data,
        first: usize,
        workspace: &mut Workspace<T>,
    ) -> Result<()> {
        self.residual.resize(data.len(), 0.0);
        params.mean.fill(data.inputs(), &mut self.residual)?;
        self.residual.iter_mut().zip(&data.z).for_each(|(mean, z)| *mean = z - *mean);
        if L::READS_DIAGONAL {
            workspace.scratch().with(data.len(), |diagonal, scratch| {
                covariance.fill_diagonal(points, diagonal, scratch);
                self.diagonal.clear();
                self.diagonal.extend(diagonal.iter().map(|variance| variance.widen()));
            });
        }
        self.noise.resize(data.len(), 0.0);
        params.likelihood.fill(Observed { first, ..data.observed(&self.diagonal) }, &mut self.noise)
    }

    fn substitute(&mut self, factor: &Cholesky<T>) -> Result<()> {
        self.whitened.clear();
        self.whitened.extend(self.residual.iter().map(|&residual| T::of(residual)));
        self.whitened.resize(padded(factor.order()), T::of(0.0));
        factor.solve_lower(&mut self.whitened);
        self.alpha.clone_from(&self.whitened);
        factor.solve_upper(&mut self.alpha);
        Error::check_computed(
            "log likelihood",
            &[T::dot(&self.whitened, &self.whitened), T::total(&self.alpha)],
        )
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Model for Gp<K, M, L, T> {
    fn input_width(&self) -> usize {
        self.params.input.query_width()
    }

    fn output_count(&self) -> usize {
        1
    }

    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        query.chosen(1)?;
        self.stream_marginals(x.checked("x", self.input_width())?.view(), query)
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        query.chosen(1)?;
        let (latent, maps) =
            self.latent_joint(x.checked("x", self.input_width())?.view(), query)?;
        latent.undo(maps)
    }

    fn joints(&self, sets: &[MatRef<'_, f64>], query: &Query) -> Result<Vec<Posterior<'static>>> {
        self.grouped_joints(sets, query)
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> fmt::Display for Gp<K, M, L, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rows, width) = self.observations().x().shape();
        writeln!(
            f,
            "Exact GP of {rows} x {width} in {}: {}",
            T::NAME,
            self.params.kernel.structure()
        )?;
        let units = |transformed, name| if transformed { name } else { "the data's units" };
        let lengths =
            units(!self.params.input.steps().is_empty(), "transformed (normalised) units");
        let variances = units(!self.outcome.steps().is_empty(), "transformed (standardised) units");
        writeln!(f, "lengths are in {lengths}; means and variances in {variances}")?;
        f.write_str(&self.params.summary())?;
        if self.jitter() > 0.0 {
            writeln!(f, "jitter {:.1e} was added to the diagonal", self.jitter())?;
        }
        write!(f, "log posterior {:.4}; {}", self.log_posterior(), self.report)
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> fmt::Debug for Gp<K, M, L, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

static_assertions::assert_impl_all!(Gp: Send, Sync, Clone);
static_assertions::assert_impl_all!(Error: Send, Sync, std::error::Error);
