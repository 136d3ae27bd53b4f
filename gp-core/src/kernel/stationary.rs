use std::f64::consts::{LN_2, SQRT_2};

use generic_array::sequence::GenericSequence;
use generic_array::{ArrayLength, GenericArray};
use serde::{Deserialize, Serialize};

use super::profile::{self, BoundProfile, Profile};
use super::{Columns, Inputs, Kernel};
use crate::params::{Param, Params, Storage};
use crate::prior::{LogNormal, NoPrior, Prior};
use crate::{Real, Result};

/// A [`Profile`] `F` of `r² = Σ (xⱼ - x'ⱼ)² / lengthscaleⱼ²`, with prior `P` on the lengthscales,
/// which are kept in a `V`.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators, transparent)]
pub struct Stationary<F, P = NoPrior, V = Vec<f64>> {
    /// One entry a column, or one for all. It starts at `ln 2`.
    pub lengthscale: Param<P, V>,
    /// The function of the distance.
    #[param(flatten)]
    pub profile: F,
    #[param(skip)]
    isotropic: bool,
}

/// The squared exponential `exp(-r² / 2)`, for very smooth functions.
pub type Rbf<P = NoPrior, V = Vec<f64>> = Stationary<profile::Rbf, P, V>;
/// `exp(-r)`, for functions as rough as Brownian motion.
pub type Matern12<P = NoPrior, V = Vec<f64>> = Stationary<profile::Matern12, P, V>;
/// `(1 + √3 r) exp(-√3 r)`, for functions with one derivative.
pub type Matern32<P = NoPrior, V = Vec<f64>> = Stationary<profile::Matern32, P, V>;
/// `(1 + √5 r + 5 r² / 3) exp(-√5 r)`, for functions with two derivatives.
pub type Matern52<P = NoPrior, V = Vec<f64>> = Stationary<profile::Matern52, P, V>;
/// `(1 + r² / (2 alpha))^(-alpha)`, a mixture of RBFs over many scales.
pub type RationalQuadratic<P = NoPrior, V = Vec<f64>> =
    Stationary<profile::RationalQuadratic, P, V>;

impl<F: Profile> Stationary<F> {
    /// `profile` with a lengthscale for each of `width` columns.
    pub fn new(profile: F, width: usize) -> Self {
        Self { lengthscale: Param::length(vec![LN_2; width]), profile, isotropic: false }
    }

    /// `profile` with one lengthscale for any number of columns.
    pub fn new_isotropic(profile: F) -> Self {
        Self { isotropic: true, ..Self::new(profile, 1) }
    }

    /// Gives the lengthscales the prior of Hvarfner et al. (2024), which suits normalised inputs
    /// of any width `d`: `LogNormal(√2 + ½ ln d, √3)`, at least 0.025, starting at the mode.
    pub fn with_dimension_scaled_prior(self) -> Stationary<F, LogNormal> {
        let prior =
            LogNormal::new(SQRT_2 + 0.5 * (self.lengthscale.count() as f64).ln(), 3f64.sqrt());
        self.map_lengthscale(|lengthscale| {
            lengthscale
                .starting_at(prior.mode())
                .bounded(0.025, f64::INFINITY)
                .with_prior(prior)
                .preset()
        })
    }
}

impl<F: Profile + Default> Stationary<F> {
    /// A lengthscale for each of `width` columns (automatic relevance determination).
    pub fn ard(width: usize) -> Self {
        Self::new(F::default(), width)
    }

    /// One lengthscale for any number of columns.
    pub fn isotropic() -> Self {
        Self::new_isotropic(F::default())
    }

    /// [`Self::ard`] with [the default prior](Self::with_dimension_scaled_prior).
    pub fn dimension_scaled(width: usize) -> Stationary<F, LogNormal> {
        Self::ard(width).with_dimension_scaled_prior()
    }

    /// [`Self::ard`] for a width fixed at compile time, such as `typenum::U6`. The lengthscales
    /// stay on the stack, and array rows of another width fail the build.
    pub fn fixed<D: ArrayLength>() -> Stationary<F, NoPrior, GenericArray<f64, D>> {
        let lengthscale = Param::length(GenericArray::generate(|_| LN_2));
        Stationary { lengthscale, profile: F::default(), isotropic: false }
    }
}

impl<F, P, V: Storage> Stationary<F, P, V> {
    /// Starts every lengthscale at `value`.
    pub fn with_lengthscale(self, value: f64) -> Self {
        self.map_lengthscale(|lengthscale| lengthscale.starting_at(value))
    }

    /// Puts `prior` on each lengthscale.
    pub fn with_prior<Q: Prior>(self, prior: Q) -> Stationary<F, Q, V> {
        self.map_lengthscale(|lengthscale| lengthscale.with_prior(prior))
    }

    /// Changes the lengthscale parameter in any way: `|l| l.bounded(0.1, 10.0).frozen()`.
    pub fn map_lengthscale<Q>(
        self,
        change: impl FnOnce(Param<P, V>) -> Param<Q, V>,
    ) -> Stationary<F, Q, V> {
        let Self { lengthscale, profile, isotropic } = self;
        Stationary { lengthscale: change(lengthscale), profile, isotropic }
    }
}

impl<F: Profile, P: Prior + Clone, V: Storage> Kernel for Stationary<F, P, V> {
    type Bound<T: Real> = BoundProfile<F>;
    const WIDTH: Option<usize> = V::LEN;

    fn check(&self, columns: Columns<'_>) -> Result<()> {
        columns.check_entries("lengthscale", self.lengthscale.count(), self.isotropic)
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut BoundProfile<F>) {
        bound.bind_distance(&self.profile, reference, self.lengthscale.values());
    }
}
