//! The ready-made fully Bayesian models. All have a `Normal(0, 1)` prior on the constant mean and
//! [`bayesian_noise`], and their priors assume normalised inputs and standardised outcomes.

use gp_core::kernel::{Either, Kernel, Matern52, Scale, Shrinkage, Sparse, SparseLinear, profile};
use gp_core::likelihood::Likelihood;
use gp_core::mean::{ConstantMean, Mean};
use gp_core::prior::{Gamma, LogNormal, Normal};
use gp_core::{Real, Result};

use crate::bayesian::{
    Bayesian, BayesianBuilder, BayesianNoise, LinearBuilder, LinearGp, bayesian_noise,
};
use crate::exact::{Gp, GpBuilder};
use crate::model::KernelRecipe;

const NOISE_PRIOR: Gamma = Gamma::new(0.9, 10.0);
const OUTPUTSCALE_PRIOR: Gamma = Gamma::new(2.0, 0.15);

/// The fully Bayesian exact GP with kernel `K`; by default, the model of [`BayesianMatern`].
pub type BayesianGp<
    K = BayesianMaternKernel,
    M = ConstantMean<Normal>,
    L = BayesianNoise,
    T = f64,
> = Bayesian<Gp<K, M, L, T>>;
/// The model that [`BayesianSaas`] builds.
pub type BayesianSaasGp = BayesianGp<BayesianSaasKernel>;
/// The model that [`BayesianLinear`] builds.
pub type BayesianLinearGp = Bayesian<LinearGp>;

/// The kernel of [`BayesianMatern`], without an output scale or with one.
pub type BayesianMaternKernel = Either<Matern52<LogNormal>, Scale<Matern52<LogNormal>, Gamma>>;
/// The kernel of [`BayesianSaas`].
pub type BayesianSaasKernel = Scale<Sparse, Gamma>;

/// The members' builder of a ready-made model whose kernel comes from `R`.
type Members<R> = GpBuilder<R, ConstantMean<Normal>, BayesianNoise>;

fn members<R: KernelRecipe>(kernel: R, noise_prior: Gamma) -> Members<R> {
    let mean = ConstantMean::default().with_prior(Normal::new(0.0, 1.0));
    Gp::builder().kernel(kernel).mean(mean).likelihood(bayesian_noise(noise_prior))
}

impl BayesianGp {
    /// Starts from the defaults of [`BayesianMatern`], whose kernel, mean and noise can be replaced.
    pub fn builder() -> BayesianBuilder<Members<BayesianMatern>> {
        BayesianMatern::new().builder()
    }
}

macro_rules! shared_options {
    () => {
        /// The defaults.
        pub fn new() -> Self {
            Self::default()
        }

        /// The prior on the noise variance above its floor. The default is `Gamma(0.9, 10)`.
        pub fn noise_prior(self, noise_prior: Gamma) -> Self {
            Self { noise_prior, ..self }
        }
    };
}

/// A Matérn 5/2 whose lengthscales have the prior `LogNormal(√2 + ½ ln d, √3)`, sampled by NUTS.
/// Choose it for well-calibrated error bars from tens of observations, when most columns matter.
///
/// ```
/// use gp_models::prelude::*;
///
/// let (x, y) = ([0.0, 0.3, 0.6, 1.0], [0.1, 0.9, 0.4, -0.7]);
/// let gp: BayesianGp = BayesianMatern::new().builder().fit(&x, &y)?;
/// assert_eq!(gp.members().len(), 16);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct BayesianMatern {
    outputscale_prior: Option<Gamma>,
    noise_prior: Gamma,
}

impl Default for BayesianMatern {
    fn default() -> Self {
        Self { outputscale_prior: None, noise_prior: NOISE_PRIOR }
    }
}

impl BayesianMatern {
    shared_options!();

    /// Adds an output scale with this prior. By default there is none.
    pub fn outputscale_prior(self, prior: Gamma) -> Self {
        Self { outputscale_prior: Some(prior), ..self }
    }

    /// The builder with this model's defaults.
    pub fn builder(self) -> BayesianBuilder<Members<Self>> {
        BayesianBuilder::new(members(self, self.noise_prior))
    }
}

impl KernelRecipe for BayesianMatern {
    type Kernel = BayesianMaternKernel;

    fn kernel_for(self, width: usize) -> Result<Self::Kernel> {
        // A sampler needs no floor to keep it out of a spike at short lengths.
        let matern = Matern52::dimension_scaled(width)
            .map_lengthscale(|lengthscale| lengthscale.bounded(0.0, f64::INFINITY).preset());
        Ok(match self.outputscale_prior {
            None => Either::Left(matern),
            Some(prior) => Either::Right(Scale::new(matern).with_prior(prior)),
        })
    }
}

/// A scaled [`Sparse`] Matérn 5/2, sampled by NUTS: the SAAS model of Eriksson and Jankowiak (2021).
/// Choose it for tens or hundreds of columns of which few matter, and up to a few hundred rows.
///
/// ```
/// use gp_models::{posterior::Sampler, prelude::*};
///
/// let x = Sampler::sobol_points(0, 20, 8)?;
/// let y: Vec<f64> = (0..20).map(|i| (5.0 * x[(i, 3)]).sin()).collect();
/// let gp: BayesianSaasGp = BayesianSaas::new().builder().fit(&x, &y)?;
/// let lengths = gp.median_lengthscales();
/// assert!(lengths.iter().all(|&length| length >= lengths[3]));
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct BayesianSaas {
    alpha: f64,
    outputscale_prior: Gamma,
    noise_prior: Gamma,
}

impl Default for BayesianSaas {
    fn default() -> Self {
        Self {
            alpha: Shrinkage::ALPHA,
            outputscale_prior: OUTPUTSCALE_PRIOR,
            noise_prior: NOISE_PRIOR,
        }
    }
}

impl BayesianSaas {
    shared_options!();

    /// The scale of the global shrinkage's prior; a smaller one is sparser. The default is 0.1.
    pub fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// The prior on the output scale. The default is `Gamma(2, 0.15)`.
    pub fn outputscale_prior(self, outputscale_prior: Gamma) -> Self {
        Self { outputscale_prior, ..self }
    }

    /// The builder with this model's defaults.
    pub fn builder(self) -> BayesianBuilder<Members<Self>> {
        BayesianBuilder::new(members(self, self.noise_prior))
    }

    pub(super) fn noise(&self) -> BayesianNoise {
        bayesian_noise(self.noise_prior)
    }
}

impl KernelRecipe for BayesianSaas {
    type Kernel = BayesianSaasKernel;

    fn kernel_for(self, width: usize) -> Result<Self::Kernel> {
        let sparse = Sparse::new(profile::Matern52, width, self.alpha);
        Ok(Scale::new(sparse).with_prior(self.outputscale_prior))
    }
}

/// A linear function with [few large slopes](SparseLinear), whose variances are sampled by NUTS.
/// Choose it for trends in many columns. It works in weight space, so its sampling time does not
/// grow with the rows unless the inputs are warped.
///
/// ```
/// use gp_models::{posterior::Sampler, prelude::*};
///
/// let x = Sampler::sobol_points(0, 40, 5)?;
/// let y: Vec<f64> = (0..40).map(|i| 3.0 * x[(i, 1)]).collect();
/// let gp: BayesianLinearGp = BayesianLinear::new().builder().fit(&x, &y)?;
/// assert!((gp.predict(&[[0.5; 5]])?.mean()[0] - 1.5).abs() < 0.02);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct BayesianLinear {
    alpha: f64,
    noise_prior: Gamma,
}

impl Default for BayesianLinear {
    fn default() -> Self {
        Self { alpha: Shrinkage::ALPHA, noise_prior: NOISE_PRIOR }
    }
}

impl BayesianLinear {
    shared_options!();

    /// The scale of the global shrinkage's prior; a smaller one is sparser. The default is 0.1.
    pub fn alpha(self, alpha: f64) -> Self {
        Self { alpha, ..self }
    }

    /// The builder with this model's defaults.
    pub fn builder(self) -> BayesianBuilder<LinearBuilder> {
        BayesianBuilder::new(LinearBuilder(members(self, self.noise_prior)))
    }
}

impl KernelRecipe for BayesianLinear {
    type Kernel = SparseLinear;

    fn kernel_for(self, width: usize) -> Result<SparseLinear> {
        Ok(SparseLinear::new(width, self.alpha))
    }
}

/// A kernel with one lengthscale for each of its columns.
pub trait Lengthscales: Kernel {
    /// The lengthscales, in the units of the transformed inputs.
    fn lengthscales(&self) -> Vec<f64>;
}

impl Lengthscales for BayesianMaternKernel {
    fn lengthscales(&self) -> Vec<f64> {
        let (Self::Left(matern) | Self::Right(Scale { inner: matern, .. })) = self;
        matern.lengthscale.values().to_vec()
    }
}

impl Lengthscales for BayesianSaasKernel {
    fn lengthscales(&self) -> Vec<f64> {
        self.inner.lengthscales()
    }
}

impl<K: Lengthscales, M: Mean, L: Likelihood, T: Real> BayesianGp<K, M, L, T> {
    /// The median over draws of each column's lengthscale. The shortest matter most.
    pub fn median_lengthscales(&self) -> Vec<f64> {
        self.median(|gp| gp.kernel().lengthscales())
    }
}

impl BayesianLinearGp {
    /// The median over draws of each slope's prior variance. The largest matter most.
    pub fn median_weight_variances(&self) -> Vec<f64> {
        self.median(|gp| gp.params().kernel.weight_variances().collect())
    }
}
