use std::ops::Deref;

use faer::{Mat, MatRef};
use gp_core::rows::Rows;
use gp_core::{Error, Result};

use super::Posterior;

/// A [`Posterior`] that can be differentiated by the points it was taken at.
///
/// Each pullback takes the derivatives of some scalar by the posterior's results, and returns its
/// `q x d` derivatives by the query, at about the cost of the posterior itself.
///
/// ```
/// use gp_models::{posterior::Sampler, prelude::*};
///
/// let gp = SingleTaskGp::fit(&[0.0, 0.4, 1.0], &[0.0, 1.0, 0.5])?;
/// let posterior = gp.tracked_posterior(&[0.2, 0.7], &Query::latent())?;
/// let base = Sampler::Sobol(0).base_samples(128, posterior.base_count())?;
///
/// // The gradient of the mean over samples of the larger of the two values.
/// let samples = posterior.samples_from(&base)?;
/// let is_larger = |s: usize, j: usize| f64::from(samples[(s, j)] > samples[(s, 1 - j)]);
/// let weights = gp_models::faer::Mat::from_fn(128, 2, |s, j| is_larger(s, j) / 128.0);
/// let gradient = posterior.pull_back_samples(&base, &weights)?;
/// assert_eq!(gradient.shape(), (2, 1));
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Tracked<'m> {
    posterior: Posterior<'m>,
    query_shape: (usize, usize),
}

impl<'m> Tracked<'m> {
    pub(crate) fn new(posterior: Posterior<'m>, query_shape: (usize, usize)) -> Self {
        Self { posterior, query_shape }
    }

    /// Applies a posterior transform, such as [`Posterior::scalarize`], and keeps the derivatives.
    pub fn map(
        self,
        transform: impl FnOnce(Posterior<'m>) -> Result<Posterior<'m>>,
    ) -> Result<Self> {
        Ok(Self { posterior: transform(self.posterior)?, ..self })
    }

    /// The gradient of `by_mean · mean + sum(by_covariance ∘ covariance)`.
    pub fn pull_back_moments(
        &self,
        by_mean: &[f64],
        by_covariance: Option<MatRef<'_, f64>>,
    ) -> Result<Mat<f64>> {
        self.check_vector("by_mean", by_mean)?;
        if let Some(weights) = by_covariance {
            Error::check_size("by_covariance", "rows", self.len(), weights.nrows())?;
            weights.checked("by_covariance", self.len())?;
        }
        self.gradient(|by_x| self.inner().pull_back_moments(by_mean, by_covariance, by_x))
    }

    /// The gradient of `sum(weights ∘ samples)`, for the [samples](Posterior::samples_from) of `base`.
    pub fn pull_back_samples(&self, base: impl Rows, weights: impl Rows) -> Result<Mat<f64>> {
        let (base, weights) =
            (base.checked("base", self.base_count())?, weights.checked("weights", self.len())?);
        let (base, weights) = (base.view(), weights.view());
        Error::check_size(
            "weights",
            "rows",
            base.nrows() * self.draws_per_base(),
            weights.nrows(),
        )?;
        self.gradient(|by_x| self.inner().pull_back_samples(base, weights, by_x))
    }

    fn gradient(&self, add: impl FnOnce(&mut [f64]) -> Result<()>) -> Result<Mat<f64>> {
        let (rows, width) = self.query_shape;
        let mut by_x = vec![0.0; rows * width];
        add(&mut by_x)?;
        Error::check_computed("gradient by the query", &by_x)?;
        Ok(MatRef::from_row_major_slice(&by_x, rows, width).to_owned())
    }
}

impl<'m> Deref for Tracked<'m> {
    type Target = Posterior<'m>;

    fn deref(&self) -> &Posterior<'m> {
        &self.posterior
    }
}
