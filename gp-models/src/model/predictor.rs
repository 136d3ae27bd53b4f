use faer::MatRef;
use gp_core::rows::{check_finite, check_indices};
use gp_core::transform::{InputTransforms, Moments, Phase, Trace};
use gp_core::{Error, Result};

use super::Model;

/// The latent function at one point, on the user's scale.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Marginal {
    /// Its mean.
    pub mean: f64,
    /// Its variance, without observation noise.
    pub variance: f64,
}

impl From<Moments> for Marginal {
    fn from(Moments { mean, variance, .. }: Moments) -> Self {
        Self { mean, variance }
    }
}

impl Marginal {
    /// Takes the gradients of a latent mean and variance through an outcome map's `moments`.
    pub(crate) fn on_user_scale(
        moments: Moments,
        mean_gradient: &mut [f64],
        variance_gradient: &mut [f64],
    ) -> Result<Self> {
        for (mean, variance) in mean_gradient.iter_mut().zip(variance_gradient.iter_mut()) {
            let chain =
                |[by_mean, by_variance]: [f64; 2]| by_mean * *mean + by_variance * *variance;
            (*mean, *variance) = (chain(moments.mean_slopes), chain(moments.variance_slopes));
        }
        Error::check_computed("gradient of the mean", mean_gradient)?;
        Error::check_computed("gradient of the variance", variance_gradient)?;
        Ok(moments.into())
    }
}

/// A model with derivatives by its query: through a [`Predictor`] for one point, and through
/// [`Predict::tracked_posterior`](super::Predict::tracked_posterior) for several.
#[diagnostic::on_unimplemented(message = "`{Self}` has no derivatives by its inputs")]
pub trait Differentiable: Model {
    /// The buffers of one thread.
    type Predictor<'m>: Predictor + Send
    where
        Self: 'm;

    /// A predictor of the first output. Share the model between threads, and give each its own.
    fn predictor(&self) -> Self::Predictor<'_>;
}

/// The hot loop: one output at one point at a time, with no allocation.
pub trait Predictor {
    /// The latent mean and variance at `x`.
    fn at(&mut self, x: &[f64]) -> Result<Marginal>;

    /// [`Self::at`], also writing the derivatives of the mean and the variance by each entry of `x`.
    fn with_gradients(
        &mut self,
        x: &[f64],
        mean_gradient: &mut [f64],
        variance_gradient: &mut [f64],
    ) -> Result<Marginal>;

    /// Makes later calls predict this output.
    fn select_output(&mut self, output: usize) -> Result<()> {
        check_indices("output", &[output], 1)
    }
}

/// A point as a checked matrix of one row.
#[inline]
pub(crate) fn check_point(x: &[f64], width: usize) -> Result<MatRef<'_, f64>> {
    Error::check_size("x", "columns", width, x.len())?;
    let row = MatRef::from_row_major_slice(x, 1, width);
    check_finite("x", row).map(|()| row)
}

/// An error unless each gradient has an entry for each of `x`.
#[inline]
pub(crate) fn check_gradient_lengths(
    x: &[f64],
    of_mean: &[f64],
    of_variance: &[f64],
) -> Result<()> {
    Error::check_size("mean_gradient", "entries", x.len(), of_mean.len())?;
    Error::check_size("variance_gradient", "entries", x.len(), of_variance.len())
}

/// Transforms the checked row `x` into `trace`, unless the steps would make several of it.
#[inline]
pub(crate) fn transform_point(
    input: &InputTransforms,
    x: MatRef<'_, f64>,
    trace: &mut Trace,
) -> Result<()> {
    input.apply(x, Phase::Prediction, trace)?;
    match trace.output().nrows() {
        1 => Ok(()),
        _ => Err(Error::option("input_transform", "it makes several rows of one; use `predict`")),
    }
}

/// `predictor` after one call at the first of these valid `rows`, if there is one. That grows every
/// buffer, so that not even the caller's first call allocates.
pub(crate) fn warmed<P: Predictor>(mut predictor: P, rows: MatRef<'_, f64>, width: usize) -> P {
    let first = rows.row_iter().take(1).flat_map(|row| row.iter().copied());
    let x: Vec<_> = first.chain(std::iter::repeat(1.0)).take(width).collect();
    let _ = predictor.with_gradients(&x, &mut x.clone(), &mut x.clone());
    predictor
}
