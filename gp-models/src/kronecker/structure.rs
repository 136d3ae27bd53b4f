use faer::{Mat, MatRef};
use gp_core::Result;
use gp_core::covariance::{Covariance, Workspace};
use gp_core::kernel::{Columns, Gradient, Inputs, Kernel};
use gp_core::likelihood::Noise;
use gp_core::params::{Param, Params};
use gp_core::prior::LogNormal;

use super::route::Routing;
use crate::posterior::mirror_lower;

/// The output side of a [`KroneckerGp`](super::KroneckerGp), with its parameters:
/// [`Tasks`](super::Tasks), [`Axes`](super::Axes) or [`Steps`](super::Steps). It cannot be
/// implemented outside this crate.
pub trait OutputStructure: Params + Clone + Send + Sync {
    /// The family in a saved file.
    #[doc(hidden)]
    const KIND: &'static str;
    /// The family in print.
    #[doc(hidden)]
    const TITLE: &'static str;
    /// Whether outcomes may be missing.
    #[doc(hidden)]
    const ALLOWS_GAPS: bool = false;

    /// Checks itself against the transformed `columns` and the number of `outputs`. The other
    /// methods may assume that this passed, also on a structure read from a file.
    #[doc(hidden)]
    fn check(&self, columns: Columns<'_>, outputs: usize) -> Result<()>;

    #[doc(hidden)]
    fn prior(&self) -> Result<OutputPrior>;

    /// Adds the derivatives by its parameters, given the symmetric ones `by` its prior.
    #[doc(hidden)]
    fn pull_back(&self, by: &OutputPrior, gradient: &mut [f64]) -> Result<()>;

    /// The factor by which each point multiplies [`OutputPrior::mean`].
    #[doc(hidden)]
    fn point_mean(&self, _: Inputs<'_>, out: &mut [f64]) -> Result<()> {
        out.fill(1.0);
        Ok(())
    }

    #[doc(hidden)]
    fn pull_back_point_mean(&self, _: Inputs<'_>, _weights: &[f64], _: Gradient<'_>) {}

    #[doc(hidden)]
    fn routing(&self) -> Routing {
        Routing::default()
    }

    /// Itself with more noise, if a fit should first look for the noise's order of magnitude.
    #[doc(hidden)]
    fn noisier(&self) -> Option<Self> {
        None
    }

    /// The outputs of a posterior, if they are not the training ones.
    #[doc(hidden)]
    fn other_outputs(&self) -> Result<Option<OtherOutputs>> {
        Ok(None)
    }
}

/// The options of a Kronecker model, which become its [`OutputStructure`] once they meet data.
pub trait OutputRecipe {
    /// The structure that it makes.
    type Structure: OutputStructure;

    /// Whether the outputs share one standardisation.
    #[doc(hidden)]
    const FLATTENED: bool = true;
    /// Whether its mean assumes units; see `Mean::HAS_UNITS`.
    #[doc(hidden)]
    const HAS_UNITS: bool = false;

    /// The structure for the transformed outcomes `z`.
    #[doc(hidden)]
    fn structure_for(self, z: MatRef<'_, f64>) -> Result<Self::Structure>;
}

/// The outputs' covariance `⊗ factors`, noise and mean; or the derivatives by each of them.
#[derive(Clone)]
pub struct OutputPrior {
    pub(super) factors: Vec<Mat<f64>>,
    pub(super) noise: OutputNoise,
    /// Empty if it is always 0.
    pub(super) mean: Vec<f64>,
}

/// The covariance of the noise on one row of outcomes.
#[derive(Clone)]
pub(super) enum OutputNoise {
    /// A multiple of the identity.
    Level(f64),
    /// Any matrix. There is then a single factor.
    Matrix(Mat<f64>),
}

impl OutputNoise {
    pub(super) fn at(&self, a: usize, b: usize) -> f64 {
        match self {
            Self::Level(level) => f64::from(a == b) * level,
            Self::Matrix(matrix) => matrix[(a, b)],
        }
    }

    /// Of derivatives: that by a level added to the diagonal.
    pub(super) fn by_level(&self) -> f64 {
        match self {
            Self::Level(derivative) => *derivative,
            Self::Matrix(derivatives) => derivatives.diagonal().column_vector().sum(),
        }
    }
}

/// Outputs of a single factor that need not be among the training ones.
pub struct OtherOutputs {
    /// The covariance of the training outputs followed by the new ones.
    pub(super) joined: Mat<f64>,
    /// The place of each output in `joined`.
    pub(super) places: Vec<usize>,
    pub(super) mean: Vec<f64>,
}

/// The noise variance of `Noise::default`.
pub(super) fn default_noise() -> Param<LogNormal> {
    Noise::default().noise.expect("the default noise is inferred")
}

/// The whole covariance of the rows of `points`.
pub(super) fn factor_of(kernel: &impl Kernel, points: MatRef<'_, f64>) -> Result<Mat<f64>> {
    let (inputs, size) = (Inputs::new(points), points.nrows());
    let (covariance, mut factor) =
        (Covariance::<_, f64>::new(kernel, inputs), Mat::zeros(size, size));
    let points = covariance.points(inputs, "outputs")?;
    covariance.fill_lower(&points, factor.as_mut(), &mut Workspace::default());
    mirror_lower(factor.as_mut());
    Ok(factor)
}

/// The pullback of [`factor_of`].
pub(super) fn pull_back_factor(
    kernel: &impl Kernel,
    points: MatRef<'_, f64>,
    by_factor: MatRef<'_, f64>,
    gradient: Gradient<'_>,
) -> Result<()> {
    let covariance = Covariance::<_, f64>::new(kernel, Inputs::new(points));
    let points = covariance.points(Inputs::new(points), "outputs")?;
    covariance.pull_back_symmetric(&points, by_factor, gradient, &mut Workspace::default());
    Ok(())
}
