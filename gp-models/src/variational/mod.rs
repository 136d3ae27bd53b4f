//! The variational engine: sparse GPs for many rows or non-Gaussian outcomes (Hensman et al. 2013).
//!
//! `M` inducing points `Z` carry whitened values `v`, with the prior `N(0, I)` and the approximate
//! posterior `q(v) = N(w, S Sᵀ)`. With `L Lᵀ = k(Z, Z) + jitter I` and `a(x) = L⁻¹ k(Z, x)`:
//!
//! ```text
//! posterior mean(x) = mean(x) + a(x)ᵀ w
//! posterior covariance(x, x') = k(x, x') + a(x)ᵀ (S Sᵀ - I) a(x'), plus jitter on the diagonal
//! evidence lower bound = Σᵢ E ln p(yᵢ | f(xᵢ)) - KL(q ‖ prior)
//! ```

mod algebra;
mod allocator;
mod basis;
mod bound;
mod builder;
mod collapsed;
mod condition;
mod data;
mod elbo;
mod joint;
mod outputs;
mod params;
mod predict;
mod predictor;
mod response;
mod saving;
mod sweep;
mod trainer;
mod whitened;

use std::fmt;

pub use allocator::{Allocator, Candidates, GreedyImprovement, GreedyQuality, GreedyVariance};
use basis::{Basis, Process};
pub use builder::VariationalBuilder;
pub use collapsed::Collapsed;
pub use elbo::{Distribution, Elbo, ElboParameters};
use faer::{Mat, MatRef};
use gp_core::covariance::Workspace;
use gp_core::fit::FitReport;
use gp_core::kernel::{Columns, Inputs, Kernel, Rbf};
use gp_core::likelihood::Noise;
use gp_core::linalg::{Cholesky, check_memory, product};
use gp_core::mean::{ConstantMean, Mean};
use gp_core::params::{Named, Params};
use gp_core::prior::LogNormal;
use gp_core::rows::{Rows, check_indices};
use gp_core::transform::{InputTransforms, OutcomeTransforms, Phase};
use gp_core::{Error, Result};
pub use params::{Hyperparameters, Output, Outputs};
pub use predict::ResponseMoments;
pub use predictor::VariationalPredictor;
pub use response::{Bernoulli, Expectation, Poisson, Response, StudentT};
pub use saving::VariationalState;
pub use trainer::{Minibatches, Trainer};
pub use whitened::Whitened;

/// A sparse variational GP with kernel `K`, mean `M` and likelihood `L`. Choose it beyond a few
/// thousand rows, or for classes, counts or heavy-tailed noise.
///
/// Several outputs are independent and share the inducing points. With `M` of those it holds
/// `3 M²` numbers an output and none of the data; a prediction costs `2 M²` operations a point.
///
/// ```
/// use gp_models::prelude::*;
///
/// let x: Vec<f64> = (0..80).map(|i| f64::from(i) / 79.0).collect();
/// let class: Vec<f64> = x.iter().map(|&x| f64::from(x > 0.5)).collect();
///
/// let gp = VariationalGp::builder().likelihood(Bernoulli).fit(&x, &class)?;
/// let probability = gp.predict_response([0.1, 0.9])?;
/// assert!(probability.mean()[0] < 0.1 && probability.mean()[1] > 0.9);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone)]
pub struct VariationalGp<K: Kernel = Rbf<LogNormal>, M = ConstantMean, L = Noise> {
    params: Hyperparameters<K, M, L>,
    outcome: OutcomeTransforms,
    jitter: f64,
    bases: Vec<Basis<K>>,
    q: Vec<Whitened>,
    /// The number of rows that `q` has seen, and each output's bound on them.
    rows: usize,
    bounds: Vec<f64>,
    report: FitReport,
}

impl<K: Kernel, M: Mean, L: Response> VariationalGp<K, M, L> {
    /// A checked model of no rows, with each output's `q` as the function gives it.
    fn from_parts(
        params: Hyperparameters<K, M, L>,
        outcome: OutcomeTransforms,
        jitter: f64,
        make_q: impl FnMut(usize) -> Result<Whitened>,
    ) -> Result<Self> {
        let (outputs, (bases, q, bounds, report)) = (params.outputs.len(), Default::default());
        let mut model = Self { params, outcome, jitter, bases, q, rows: 0, bounds, report };
        model.check()?;
        check_fits(model.inducing_count(), outputs)?;
        model.q = (0..outputs).map(make_q).collect::<Result<_>>()?;
        model.bases.resize_with(outputs, Basis::default);
        model.bind(&mut Workspace::default())?;
        model.bounds = model.q.iter().map(|q| -q.kl()).collect();
        Ok(model)
    }

    /// Checks the parts against each other.
    fn check(&self) -> Result<()> {
        let (Hyperparameters { outputs, inducing_points, input }, count) =
            (&self.params, self.inducing_count());
        check_transforms(input)?;
        self.outcome.check()?;
        Error::check_size("y", "columns", self.outcome.outputs(), outputs.len())?;
        if outputs.is_empty() || count == 0 {
            return Err(Error::Empty {
                argument: if count == 0 { "inducing_points" } else { "y" },
            });
        } else if !(0.0..f64::INFINITY).contains(&self.jitter) {
            return Err(Error::option("jitter", "it must be finite and at least 0"));
        } else if !L::ADDITIVE && !self.outcome.steps().is_empty() {
            return Err(Error::option("outcome_transform", "this likelihood takes raw outcomes"));
        }
        let entries = self.q.first().map_or(count, |q| q.mean.len()) * input.output_width();
        Error::check_size("inducing_points", "entries", entries, inducing_points.count())?;
        for output in outputs.iter() {
            let mut roles = output.kernel.roles(input.output_width())?;
            output.mean.check(Columns::new(&mut roles))?;
            output.likelihood.check()?;
        }
        self.params.validate()
    }

    /// Recomputes all that depends on the parameters.
    fn bind(&mut self, workspace: &mut Workspace<f64>) -> Result<()> {
        let mut outputs = self.bases.iter_mut().zip(self.params.outputs.iter());
        outputs.try_for_each(|(basis, output)| {
            basis.bind(&output.kernel, self.params.inducing(), self.jitter, workspace)
        })
    }

    fn process(&self, output: usize) -> Process<'_, K, M, L> {
        let (basis, output) = (&self.bases[output], &self.params.outputs[output]);
        Process { output, input: &self.params.input, basis, jitter: self.jitter }
    }

    /// The hyperparameters and inducing points, on the scale of the transformed data.
    pub fn params(&self) -> &Hyperparameters<K, M, L> {
        &self.params
    }

    /// The outcome transforms, with their statistics.
    pub fn outcome_transforms(&self) -> &OutcomeTransforms {
        &self.outcome
    }

    /// The number of inducing points.
    pub fn inducing_count(&self) -> usize {
        self.params.inducing().nrows()
    }

    /// The inducing points on the user's scale, if the input transforms have an inverse.
    pub fn inducing_points(&self) -> Result<Mat<f64>> {
        self.params.input.undo(self.params.inducing())
    }

    /// Each output's `q`.
    pub fn whitened(&self) -> &[Whitened] {
        &self.q
    }

    /// How the fit ended.
    pub fn report(&self) -> &FitReport {
        &self.report
    }

    /// The divergence of `q` from its prior, summed over the outputs.
    pub fn kl(&self) -> f64 {
        self.q.iter().map(Whitened::kl).sum()
    }

    /// The evidence lower bound of the transformed outcomes, summed over all the rows fitted and
    /// observed. After [`Self::fit_batches`] it is an estimate.
    pub fn log_likelihood(&self) -> f64 {
        self.bounds.iter().sum()
    }

    /// [`Self::log_likelihood`] plus the log priors: what a fit maximises.
    pub fn log_posterior(&self) -> f64 {
        self.log_likelihood() + self.params.log_prior()
    }

    /// The mean and a lower-triangular root of the covariance of one output's latent function at
    /// the inducing points, on the transformed scale: `q` unwhitened, `(mean(Z) + L w, L S)`.
    pub fn inducing_values(&self, output: usize) -> Result<(Vec<f64>, Mat<f64>)> {
        let mut mean = self.prior_inducing_mean(output)?;
        let (factor, q) = (self.bases[output].factor.to_matrix(), &self.q[output]);
        algebra::add_lower_times(&factor, &q.mean, 1.0, &mut mean);
        Ok((mean, product(factor.as_ref(), q.root())))
    }

    /// The model whose [`Self::inducing_values`] have this `mean` and the covariance `root rootᵀ`.
    /// It has a full `q`, and counts as having seen no rows.
    pub fn with_inducing_values(
        &self,
        output: usize,
        mean: &[f64],
        root: impl Rows,
    ) -> Result<Self> {
        let (mut shift, order) = (self.prior_inducing_mean(output)?, self.inducing_count());
        Error::check_size("mean", "entries", order, mean.finite("mean")?.view().nrows())?;
        let mut root = root.checked("root", order)?.view().to_owned();
        Error::check_size("root", "rows", order, root.nrows())?;
        shift.iter_mut().zip(mean).for_each(|(prior, mean)| *prior = mean - *prior);
        self.bases[output].factor.solve_lower(&mut shift);
        self.bases[output].factor.solve_lower_matrix(root.as_mut());
        if !is_lower(root.as_ref()) {
            root = Cholesky::of(product(root.as_ref(), root.transpose()).as_ref())?.0.to_matrix();
        }
        let mut model = Self { rows: 0, report: FitReport::default(), ..self.clone() };
        model.q[output] = Whitened::new(shift, root.as_ref(), false)?;
        model.bounds = model.q.iter().map(|q| -q.kl()).collect();
        Ok(model)
    }

    fn prior_inducing_mean(&self, output: usize) -> Result<Vec<f64>> {
        check_indices("output", &[output], self.bases.len())?;
        let mut mean = vec![0.0; self.inducing_count()];
        self.params.outputs[output].mean.fill(Inputs::new(self.params.inducing()), &mut mean)?;
        Ok(mean)
    }
}

fn is_lower(matrix: MatRef<'_, f64>) -> bool {
    (0..matrix.ncols()).all(|j| (0..j).all(|i| matrix[(i, j)] == 0.0))
}

fn check_transforms(input: &InputTransforms) -> Result<()> {
    input.check()?;
    match input.copies(Phase::Training) {
        1 => Ok(()),
        _ => Err(Error::option("input_transform", "it makes several training rows of one")),
    }
}

/// Refuses at once a model whose square matrices, with those of its fit, cannot be had.
fn check_fits(inducing: usize, outputs: usize) -> Result<()> {
    let squares = (outputs as u128).saturating_mul(5).saturating_add(12);
    let entries = squares.saturating_mul((inducing.max(8) as u128).pow(2));
    check_memory::<f64>("a variational model", entries, "use fewer inducing points or outputs")
}

impl<K: Kernel, M: Mean, L: Response> fmt::Display for VariationalGp<K, M, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Hyperparameters { outputs, input, .. }, count) = (&self.params, self.inducing_count());
        let form = if self.q.iter().all(Whitened::is_mean_field) { "mean-field " } else { "" };
        let (rows, width, parts) = (self.rows, input.input_width(), outputs[0].structure());
        writeln!(f, "Variational GP of {rows} x {width}, {count} {form}inducing points: {parts}")?;
        let units = |transformed, name| if transformed { name } else { "the data's units" };
        let lengths = units(!input.steps().is_empty(), "transformed (normalised) units");
        let variances = units(!self.outcome.steps().is_empty(), "transformed (standardised) units");
        writeln!(f, "lengths are in {lengths}; means and variances in {variances}")?;
        write!(f, "{}{}", outputs.summary(), input.summary())?;
        write!(f, "log posterior at least {:.4}; {}", self.log_posterior(), self.report)
    }
}

impl<K: Kernel, M: Mean, L: Response> fmt::Debug for VariationalGp<K, M, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

static_assertions::assert_impl_all!(VariationalGp: Send, Sync, Clone);
