//! Models with the MAP form of the SAAS prior, for many columns of which few matter.

mod search;

use gp_core::fit::{Evidence, Fit};
use gp_core::kernel::{SaasTerm, SumOf, TAU_PRIOR};
use gp_core::likelihood::{Likelihood, Noise};
use gp_core::mean::{ConstantMean, Mean};
use gp_core::params::{Named, Param};
use gp_core::prior::{Gamma, Normal, Prior};
use gp_core::random::seeded;
use gp_core::{Error, Real, Result, threads};

use crate::exact::{ExactEvidence, Gp, GpBuilder};
use crate::mixture::MixtureModel;
use crate::model::{Builder, Configure, KernelRecipe, Observations, Setup};

/// The model that [`MapSaas`] builds.
pub type MapSaasGp = Gp<SaasTerm, ConstantMean<Normal>, Noise<Gamma>>;
/// The model that [`AdditiveMapSaas`] builds.
pub type AdditiveMapSaasGp = Gp<SumOf<SaasTerm>, ConstantMean<Normal>>;
/// The model that [`EnsembleMapSaas`] builds.
pub type EnsembleMapSaasGp = MixtureModel<MapSaasGp>;

/// One [`SaasTerm`], which switches columns off unless the data need them. Choose it for tens or
/// hundreds of columns of which few matter, when sampling the hyperparameters takes too long.
///
/// The mean lies in `[-10, 10]` with the prior `Normal(0, 1)`; the noise is [`Self::noise`].
///
/// The posterior has many maxima, so a fit searches among them, at the cost of two to four climbs.
/// [Choosing an optimiser](Fit::optimizer) makes it one climb.
///
/// ```
/// use gp_models::prelude::*;
///
/// let row = |i: i32| [2.0, 3.0, 5.0, 7.0, 11.0].map(|p: f64| (f64::from(i) * p.sqrt()).fract());
/// let x: Vec<_> = (1..=25).map(row).collect();
/// let y: Vec<_> = x.iter().map(|x| (5.0 * x[0]).sin()).collect();
/// let gp: MapSaasGp = MapSaas::new().builder().fit(&x, &y)?;
/// let lengthscales = gp.params().get("kernel.inner.lengthscale")?;
/// assert!(lengthscales[1..].iter().all(|unused| *unused > 10.0 * lengthscales[0]));
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct MapSaas {
    tau: Option<f64>,
}

impl MapSaas {
    /// The model that learns its global shrinkage `tau`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Fixes `tau` at a positive value.
    pub fn tau(self, tau: f64) -> Self {
        Self { tau: Some(tau) }
    }

    /// The builder with this kernel, mean and noise.
    pub fn builder(self) -> GpBuilder<Self, ConstantMean<Normal>, Noise<Gamma>> {
        Gp::builder().kernel(self).mean(saas_mean()).likelihood(Self::noise())
    }

    /// A variance in `[10⁻⁴, 1]` with the prior `Gamma(0.9, 10)`, starting at 0.01.
    pub fn noise() -> Noise<Gamma> {
        Noise::new(Param::positive(0.01).bounded(1e-4, 1.0).with_prior(Gamma::new(0.9, 10.0)))
    }
}

impl KernelRecipe for MapSaas {
    type Kernel = SaasTerm;

    fn kernel_for(self, width: usize) -> Result<SaasTerm> {
        Ok(match self.tau {
            Some(tau) => SaasTerm::fixed_tau(width, tau),
            None => SaasTerm::learned_tau(width),
        })
    }

    fn maximize<M: Mean, L: Likelihood, T: Real>(
        evidence: ExactEvidence<Self::Kernel, M, L, T>,
        fit: &Fit,
    ) -> Result<Gp<Self::Kernel, M, L, T>> {
        search::maximize(evidence, 1, fit)
    }
}

fn saas_mean() -> ConstantMean<Normal> {
    ConstantMean {
        constant: Param::real(0.0).bounded(-10.0, 10.0).with_prior(Normal::new(0.0, 1.0)),
    }
}

/// The fixed values of `tau`: given, or else drawn from its prior.
#[derive(Clone, Debug, Default)]
struct Taus {
    given: Option<Vec<f64>>,
    count: Option<usize>,
    seed: u64,
}

impl Taus {
    const DEFAULT_COUNT: usize = 4;
    const MOST_DRAWN: usize = 10_000;

    fn values(self) -> Result<Vec<f64>> {
        let count = self.count.or(self.given.as_ref().map(Vec::len)).unwrap_or(Self::DEFAULT_COUNT);
        let taus = match self.given {
            Some(given) => given,
            None if count > Self::MOST_DRAWN => {
                let problem = format!("it must be at most {}", Self::MOST_DRAWN);
                return Err(Error::option("tau_count", problem));
            }
            None => {
                let mut rng = seeded(self.seed);
                let draws = std::iter::from_fn(|| TAU_PRIOR.sample(&mut rng));
                draws.filter(|&tau| tau > 0.0).take(count).collect()
            }
        };
        Error::check_size("taus", "entries", count, taus.len())?;
        match taus.iter().find(|tau| !(**tau > 0.0 && tau.is_finite())) {
            Some(tau) => Err(Error::option("taus", format!("{tau} is not a positive number"))),
            None if taus.is_empty() => Err(Error::option("taus", "there must be at least one")),
            None => Ok(taus),
        }
    }
}

macro_rules! tau_options {
    () => {
        /// The model with four values of `tau`, drawn from `HalfCauchy(0.1)`.
        pub fn new() -> Self {
            Self::default()
        }

        /// Uses these positive values of `tau` instead of drawing them.
        pub fn taus(mut self, taus: impl Into<Vec<f64>>) -> Self {
            self.0.given = Some(taus.into());
            self
        }

        /// Draws this many values of `tau`.
        pub fn tau_count(mut self, count: usize) -> Self {
            self.0.count = Some(count);
            self
        }

        /// Seeds the draws of `tau`. The default is 0.
        pub fn seed(mut self, seed: u64) -> Self {
            self.0.seed = seed;
            self
        }
    };
}

/// A sum of [`SaasTerm`]s, each with its own fixed `tau`. Choose it over [`MapSaas`] when the
/// function may be a sum of parts that depend on different few columns.
///
/// The mean is that of [`MapSaas`], and the noise that of [`Gp::builder`].
/// [`KernelRecipe::kernel_for`] gives the kernel alone, to compose or to put on some columns.
/// A fit searches as that of [`MapSaas`] does, at the cost of up to seven climbs.
///
/// ```
/// use gp_models::prelude::*;
///
/// let (x, y) = ([[0.0, 0.3], [0.3, 0.9], [0.6, 0.1], [1.0, 0.5]], [0.0, 0.8, 1.0, 0.1]);
/// let gp: AdditiveMapSaasGp = AdditiveMapSaas::new().taus([0.02, 0.3]).builder().fit(&x, &y)?;
/// assert_eq!(gp.kernel().parts[1].inner.tau(), 0.3);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AdditiveMapSaas(Taus);

impl AdditiveMapSaas {
    tau_options!();

    /// The builder with this kernel and mean.
    pub fn builder(self) -> GpBuilder<Self, ConstantMean<Normal>> {
        Gp::builder().kernel(self).mean(saas_mean())
    }
}

impl KernelRecipe for AdditiveMapSaas {
    type Kernel = SumOf<SaasTerm>;

    fn kernel_for(self, width: usize) -> Result<Self::Kernel> {
        Ok(SumOf::new(self.0.values()?.into_iter().map(|tau| SaasTerm::fixed_tau(width, tau))))
    }

    fn maximize<M: Mean, L: Likelihood, T: Real>(
        evidence: ExactEvidence<Self::Kernel, M, L, T>,
        fit: &Fit,
    ) -> Result<Gp<Self::Kernel, M, L, T>> {
        let terms = evidence.params().kernel.parts.len();
        search::maximize(evidence, terms, fit)
    }
}

/// The equal-weight mixture of one [`MapSaas`] model for each fixed `tau`.
/// Choose it as a cheap stand-in for the fully Bayesian SAAS model: where the members disagree
/// about which columns matter, the variance grows.
///
/// The member with the middle `tau` searches among the maxima, and the others climb from its best.
///
/// ```
/// use gp_models::prelude::*;
///
/// let (x, y) = ([[0.0, 0.3], [0.3, 0.9], [0.6, 0.1], [1.0, 0.5]], [0.0, 0.8, 1.0, 0.1]);
/// let gp: EnsembleMapSaasGp = EnsembleMapSaas::new().tau_count(3).builder().fit(&x, &y)?;
/// assert_eq!(gp.predict_members(&[[0.5, 0.5]])?.len(), 3);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EnsembleMapSaas(Taus);

impl EnsembleMapSaas {
    tau_options!();

    /// The builder whose members have the defaults of [`MapSaas::builder`].
    pub fn builder(self) -> EnsembleMapSaasBuilder {
        EnsembleMapSaasBuilder { taus: self.0, member: MapSaas::new().builder() }
    }
}

/// An unfitted [`EnsembleMapSaasGp`]. Its transforms and fit options apply to each member.
#[derive(Clone, Debug)]
#[must_use]
pub struct EnsembleMapSaasBuilder<M = ConstantMean<Normal>, L = Noise<Gamma>, T = f64> {
    taus: Taus,
    member: GpBuilder<MapSaas, M, L, T>,
}

impl<M: Mean, L: Likelihood, T: Real> EnsembleMapSaasBuilder<M, L, T> {
    /// Changes every member's mean, noise or precision: `|member| member.precision::<f32>()`.
    pub fn map_members<N, O, U>(
        self,
        change: impl FnOnce(GpBuilder<MapSaas, M, L, T>) -> GpBuilder<MapSaas, N, O, U>,
    ) -> EnsembleMapSaasBuilder<N, O, U> {
        EnsembleMapSaasBuilder { taus: self.taus, member: change(self.member) }
    }

    /// The builder of each member, with its `tau`.
    pub fn members(self) -> Result<Vec<GpBuilder<MapSaas, M, L, T>>> {
        let member = |tau| self.member.clone().kernel(MapSaas::new().tau(tau));
        Ok(self.taus.values()?.into_iter().map(member).collect())
    }
}

impl<M, L, T> Configure for EnsembleMapSaasBuilder<M, L, T> {
    fn setup(&mut self) -> &mut Setup {
        self.member.setup()
    }
}

impl<M: Mean, L: Likelihood, T: Real> Builder for EnsembleMapSaasBuilder<M, L, T> {
    type Model = MixtureModel<Gp<SaasTerm, M, L, T>>;

    fn fit_to(self, data: &Observations<'_>) -> Result<Self::Model> {
        let (fit, taus) = (self.member.setup.fit.clone(), self.taus.clone().values()?);
        let mut order: Vec<_> = (0..taus.len()).collect();
        order.sort_by(|&a, &b| taus[a].total_cmp(&taus[b]));
        let (middle, mut others) = (order[(taus.len() - 1) / 2], self.members()?);
        let leader = others.remove(middle).fit_to(data)?;
        let followers = threads::map(others, |member| {
            let mut evidence = member.evidence(data)?;
            evidence.params_mut().set_flat(&leader.params().flat());
            evidence.fit(&fit)
        });
        let mut members = followers.into_iter().collect::<Result<Vec<_>>>()?;
        members.insert(middle, leader);
        MixtureModel::new(members)
    }

    fn build_on(self, data: &Observations<'_>) -> Result<Self::Model> {
        let members = self.members()?.into_iter().map(|member| member.build_on(data));
        MixtureModel::new(members.collect::<Result<_>>()?)
    }
}

impl<M: Mean, L: Likelihood, T: Real> MixtureModel<Gp<SaasTerm, M, L, T>> {
    /// Each member's `tau`.
    pub fn taus(&self) -> Vec<f64> {
        self.members().iter().map(|member| member.kernel().inner.tau()).collect()
    }

    /// The sum of the members' log marginal likelihoods.
    pub fn log_likelihood(&self) -> f64 {
        self.members().iter().map(Gp::log_likelihood).sum()
    }

    /// The sum of the members' log posteriors: what a fit maximises.
    pub fn log_posterior(&self) -> f64 {
        self.members().iter().map(Gp::log_posterior).sum()
    }
}
