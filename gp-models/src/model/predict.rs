use std::sync::Arc;

use faer::MatRef;
use gp_core::rows::{Rows, Table};
use gp_core::{Error, Result, threads};

use super::Query;
use crate::posterior::{Posterior, Tracked};

/// A distribution over functions from `d` inputs to `m` outputs. Predicting never changes it.
///
/// Implement this; call [`Predict`], which takes any kind of rows.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a fitted model",
    note = "a builder becomes one through `.fit(x, y)?`"
)]
pub trait Model: Send + Sync {
    /// The number of columns in a query.
    fn input_width(&self) -> usize;

    /// The number of outputs.
    fn output_count(&self) -> usize;

    /// Each point's own mean and variances, without forming a joint covariance. `x` is unchecked.
    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction>;

    /// The joint posterior at all points of the unchecked `x`, with a tape for its pullback if the
    /// model is [`Differentiable`](super::Differentiable).
    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>>;

    /// [`Self::joint`] for each of the unchecked `sets`, without tapes and in parallel.
    fn joints(&self, sets: &[MatRef<'_, f64>], query: &Query) -> Result<Vec<Posterior<'static>>> {
        /// The least that a posterior costs, in floating-point operations.
        const FLOPS_EACH: f64 = 2e5;
        let one = |x: &MatRef<'_, f64>| Ok(self.joint(*x, query)?.detach());
        threads::map_sized(FLOPS_EACH * sets.len() as f64, sets, one).into_iter().collect()
    }
}

macro_rules! model_behind_pointer {
    ($($pointer:ty),*) => {$(
        impl<M: Model + ?Sized> Model for $pointer {
            fn input_width(&self) -> usize {
                M::input_width(self)
            }
            fn output_count(&self) -> usize {
                M::output_count(self)
            }
            fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
                M::marginals(self, x, query)
            }
            fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
                M::joint(self, x, query)
            }
            fn joints(
                &self,
                sets: &[MatRef<'_, f64>],
                query: &Query,
            ) -> Result<Vec<Posterior<'static>>> {
                M::joints(self, sets, query)
            }
        }
    )*};
}
model_behind_pointer!(&M, Box<M>, Arc<M>);

/// The ways to query any [`Model`].
pub trait Predict: Model {
    /// Each point's mean and variance, latent and noisy. Long queries stream through fixed buffers.
    fn predict(&self, x: impl Rows) -> Result<Prediction> {
        self.predict_with(x, &Query::default())
    }

    /// [`Self::predict`] for some outputs, or with given variances as the noise.
    fn predict_with(&self, x: impl Rows, query: &Query) -> Result<Prediction> {
        self.marginals(x.table("x")?.view(), query)
    }

    /// The joint distribution of the latent function at all the points.
    fn posterior(&self, x: impl Rows) -> Result<Posterior<'static>> {
        self.posterior_with(x, &Query::default())
    }

    /// [`Self::posterior`] for some outputs, or with observation noise.
    fn posterior_with(&self, x: impl Rows, query: &Query) -> Result<Posterior<'static>> {
        Ok(self.joint(x.table("x")?.view(), query)?.detach())
    }

    /// A separate posterior for each set of points, computed in parallel.
    fn posteriors<X: Rows + Sync>(
        &self,
        batches: &[X],
        query: &Query,
    ) -> Result<Vec<Posterior<'static>>> {
        let tables = batches.iter().map(|x| x.table("x")).collect::<Result<Vec<_>>>()?;
        self.joints(&tables.iter().map(Table::view).collect::<Vec<_>>(), query)
    }

    /// [`Self::posterior_with`], keeping what is needed to differentiate it by `x`.
    fn tracked_posterior(&self, x: impl Rows, query: &Query) -> Result<Tracked<'_>>
    where
        Self: super::Differentiable,
    {
        let x = x.table("x")?;
        Ok(Tracked::new(self.joint(x.view(), query)?, x.view().shape()))
    }
}

impl<M: Model + ?Sized> Predict for M {}

/// Marginal moments on the user's scale. Entry `point * outputs + output` of each slice belongs
/// to that point and output.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    outputs: usize,
    mean: Vec<f64>,
    variance: Vec<f64>,
    noisy_variance: Vec<f64>,
    /// Only if it differs from `mean`.
    noisy_mean: Option<Vec<f64>>,
}

impl Prediction {
    /// Gathers the moments of `outputs` outputs, refusing any that are not finite.
    pub fn new(
        outputs: usize,
        mean: Vec<f64>,
        variance: Vec<f64>,
        noisy_variance: Vec<f64>,
    ) -> Result<Self> {
        Error::check_size(
            "mean",
            "entries",
            mean.len().next_multiple_of(outputs.max(1)),
            mean.len(),
        )?;
        Error::check_computed("predicted mean", &mean)?;
        for variances in [&variance, &noisy_variance] {
            Error::check_size("variance", "entries", mean.len(), variances.len())?;
            Error::check_computed("predicted variance", variances)?;
        }
        Ok(Self { outputs: outputs.max(1), mean, variance, noisy_variance, noisy_mean: None })
    }

    /// Gives new observations a mean of their own. An empty one stands for [`Self::mean`].
    pub fn with_noisy_mean(self, noisy_mean: Vec<f64>) -> Result<Self> {
        if noisy_mean.is_empty() || noisy_mean == self.mean {
            return Ok(Self { noisy_mean: None, ..self });
        }
        Error::check_size("noisy_mean", "entries", self.mean.len(), noisy_mean.len())?;
        Error::check_computed("predicted mean", &noisy_mean)?;
        Ok(Self { noisy_mean: Some(noisy_mean), ..self })
    }

    /// The number of points.
    pub fn points(&self) -> usize {
        self.mean.len() / self.outputs
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// The mean of the latent function.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The variance of the latent function, never negative.
    pub fn variance(&self) -> &[f64] {
        &self.variance
    }

    /// The mean of a new observation. It differs from [`Self::mean`] only under a nonlinear outcome
    /// transform, through which noise moves it.
    pub fn noisy_mean(&self) -> &[f64] {
        self.noisy_mean.as_ref().unwrap_or(&self.mean)
    }

    /// The variance of a new observation: of the latent function and the noise together.
    pub fn noisy_variance(&self) -> &[f64] {
        &self.noisy_variance
    }
}
