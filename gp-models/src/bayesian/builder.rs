use faer::Mat;
use gp_core::fit::Evidence;
use gp_core::likelihood::{Likelihood, Noise};
use gp_core::linalg::check_memory;
use gp_core::mean::Mean;
use gp_core::params::{Named, Param};
use gp_core::prior::{Gamma, Shifted};
use gp_core::random::seeded;
use gp_core::rows::Rows;
use gp_core::{Real, Result};

#[cfg(feature = "nuts")]
use super::Nuts;
use super::{Bayesian, Draws, Engine, Member, MemberBuilder, Warping};
use crate::exact::GpBuilder;
use crate::model::{Configure, KernelRecipe, Observations, Setup};

/// The least noise variance, inferred or known, on the scale of the transformed outcomes.
pub const NOISE_FLOOR: f64 = 1e-4;

/// The noise of the ready-made models; see [`bayesian_noise`].
pub type BayesianNoise = Noise<Shifted<Gamma>>;

/// One variance whose excess over [`NOISE_FLOOR`] has this `prior`, by default `Gamma(0.9, 10)`.
/// Known variances replace it, and are raised to that floor.
pub fn bayesian_noise(prior: Gamma) -> BayesianNoise {
    let noise = Param::positive(0.05).with_prior(Shifted::new(prior, NOISE_FLOOR));
    Noise::new(noise.bounded(NOISE_FLOOR, f64::INFINITY)).with_known_floor(NOISE_FLOOR)
}

/// An unsampled [`Bayesian`] model whose members come from the builder `B`.
///
/// [`Configure`] has its transforms, and [`Builder`](crate::model::Builder) ends it. The sampler
/// takes the place of the optimiser, so [`Configure::fit_options`] has no effect.
#[derive(Clone, Debug)]
#[must_use]
pub struct BayesianBuilder<B> {
    member: B,
    #[cfg(feature = "nuts")]
    sampler: Nuts,
}

/// Joint draws from a model's prior, on the scale of the transformed outcomes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PriorDraws {
    /// The hyperparameters.
    pub params: Draws,
    /// The function under each: a row a draw and a column a point.
    pub f: Mat<f64>,
    /// `f` with that draw's noise.
    pub y: Mat<f64>,
}

impl<B> BayesianBuilder<B> {
    /// Samples the hyperparameters that `member` would fit. All need proper priors or freezing.
    pub fn new(member: B) -> Self {
        Self {
            member,
            #[cfg(feature = "nuts")]
            sampler: Nuts::default(),
        }
    }

    /// Sets the sampler's options.
    #[cfg(feature = "nuts")]
    pub fn sampler(self, sampler: Nuts) -> Self {
        Self { sampler, ..self }
    }

    /// Changes the members' builder in any way.
    pub fn map_members<C>(self, change: impl FnOnce(B) -> C) -> BayesianBuilder<C> {
        BayesianBuilder {
            member: change(self.member),
            #[cfg(feature = "nuts")]
            sampler: self.sampler,
        }
    }
}

impl<B: MemberBuilder> BayesianBuilder<B> {
    /// Also samples a warp of the inputs.
    pub fn warping(mut self, warping: Warping) -> Self {
        self.setup().warping = Some(warping);
        self
    }

    /// The log marginal likelihood of `data` as a function of the hyperparameters.
    pub fn evidence(self, data: &Observations<'_>) -> Result<<B::Model as Member>::Evidence> {
        self.member.evidence(data)
    }

    /// The model on `data` at given `draws`, such as another model's, with no sampling.
    pub fn with_draws(self, data: &Observations<'_>, draws: &Draws) -> Result<Bayesian<B::Model>> {
        Bayesian::from_draws(&self.evidence(data)?, draws)
    }

    /// `count` independent draws of the hyperparameters from their priors, each with a function
    /// and noisy outcomes at the one or more rows `x`. The input transforms learn from `x`.
    pub fn prior_draws(self, x: impl Rows, count: usize, seed: u64) -> Result<PriorDraws> {
        let n = x.table("x")?.view().nrows();
        check_memory::<f64>("the draws", 2 * count as u128 * n as u128, "ask for fewer")?;
        let evidence = self.raw_outcomes().evidence(&Observations::new(&x, &vec![0.0; n])?)?;
        let params = Draws::from_prior(evidence.params(), count, seed)?;
        let (mut f, mut y, mut rng) = (Mat::zeros(count, n), Mat::zeros(count, n), seeded(seed));
        rng.set_stream(1);
        for (s, row) in params.to_flat(evidence.params())?.iter().enumerate() {
            let mut evidence = evidence.clone();
            evidence.params_mut().set_flat(row);
            let [values, noise] = B::draw_from_prior(&evidence.into_model()?, &mut rng)?;
            (0..n).for_each(|i| (f[(s, i)], y[(s, i)]) = (values[i], values[i] + noise[i]));
        }
        Ok(PriorDraws { params, f, y })
    }
}

impl<R, M, L, T> BayesianBuilder<GpBuilder<R, M, L, T>> {
    /// Replaces the kernel.
    pub fn kernel<S: KernelRecipe>(self, kernel: S) -> BayesianBuilder<GpBuilder<S, M, L, T>> {
        self.map_members(|member| member.kernel(kernel))
    }

    /// Replaces the prior mean.
    pub fn mean<N: Mean>(self, mean: N) -> BayesianBuilder<GpBuilder<R, N, L, T>> {
        self.map_members(|member| member.mean(mean))
    }

    /// Replaces the noise model.
    pub fn likelihood<N: Likelihood>(self, noise: N) -> BayesianBuilder<GpBuilder<R, M, N, T>> {
        self.map_members(|member| member.likelihood(noise))
    }

    /// Computes covariances and factors in `U`; see [`GpBuilder::precision`].
    pub fn precision<U: Real>(self) -> BayesianBuilder<GpBuilder<R, M, L, U>> {
        self.map_members(GpBuilder::precision)
    }
}

impl<B: Configure> Configure for BayesianBuilder<B> {
    fn setup(&mut self) -> &mut Setup {
        self.member.setup()
    }
}

/// Fitting samples. Building gives one member, with the hyperparameters as they are.
#[cfg(feature = "nuts")]
impl<B: MemberBuilder> crate::model::Builder for BayesianBuilder<B> {
    type Model = Bayesian<B::Model>;
    const WIDTH: Option<usize> = B::WIDTH;

    fn fit_to(self, data: &Observations<'_>) -> Result<Self::Model> {
        Bayesian::sample(&self.member.evidence(data)?, &self.sampler)
    }

    fn build_on(self, data: &Observations<'_>) -> Result<Self::Model> {
        let mixture = crate::mixture::MixtureModel::new(vec![self.member.build_on(data)?])?;
        Ok(Bayesian { mixture, report: Default::default() })
    }
}
