use std::f64::consts::LN_2;

use serde::{Deserialize, Serialize};

use super::claim_one_fidelity;
use crate::kernel::{Columns, Inputs, Kernel, PairFunction, Point, Pointwise};
use crate::params::{Param, Params};
use crate::prior::{NoPrior, Prior};
use crate::scalar::Scalar;
use crate::{Real, Result};

/// `offset + (1 + (x + x') / lengthscale)^(-power)` on one column `x ≥ 0`: a mixture of decaying
/// exponentials, for the number of training iterations (Swersky, Snoek and Adams, 2014).
///
/// Default normalisation leaves the column alone. Each parameter starts at `ln 2`.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct ExponentialDecay<P = NoPrior> {
    /// How slowly the curves decay.
    pub lengthscale: Param<P>,
    /// The shape of the distribution of decay rates.
    pub power: Param<P>,
    /// The variance of the level that the curves decay to.
    pub offset: Param<P>,
}

impl Default for ExponentialDecay {
    fn default() -> Self {
        let [lengthscale, power, offset] = [LN_2; 3].map(Param::positive);
        Self { lengthscale, power, offset }
    }
}

impl<P> ExponentialDecay<P> {
    /// Puts `prior` on each parameter.
    pub fn with_prior<Q: Prior + Clone>(self, prior: Q) -> ExponentialDecay<Q> {
        self.with_priors(prior.clone(), prior.clone(), prior)
    }

    /// Gives each parameter its own prior. [`AnyPrior`](crate::prior::AnyPrior) mixes kinds.
    pub fn with_priors<Q: Prior>(self, lengthscale: Q, power: Q, offset: Q) -> ExponentialDecay<Q> {
        ExponentialDecay {
            lengthscale: self.lengthscale.with_prior(lengthscale),
            power: self.power.with_prior(power),
            offset: self.offset.with_prior(offset),
        }
    }
}

impl<P: Prior + Clone> Kernel for ExponentialDecay<P> {
    type Bound<T: Real> = <Pointwise<Decay> as Kernel>::Bound<T>;

    fn check(&self, columns: Columns<'_>) -> Result<()> {
        claim_one_fidelity(columns, "an exponential decay kernel")
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
        let [lengthscale, power, offset] =
            [&self.lengthscale, &self.power, &self.offset].map(|param| Param::real(param.value()));
        Pointwise::new(Decay { lengthscale, power, offset }).bind::<T>(reference, bound);
    }
}

/// The formula, without the priors, so that it is compiled once.
#[derive(Clone, Params)]
#[params(values)]
pub struct Decay {
    lengthscale: Param,
    power: Param,
    offset: Param,
}

impl PairFunction for Decay {
    #[inline(always)]
    fn between<S: Scalar>(a: impl Point<S>, b: impl Point<S>, p: DecayValues<S>) -> S {
        let base = (a.get(0) + b.get(0)) * p.lengthscale.recip() + 1.0;
        p.offset + (base.ln() * -p.power).exp()
    }

    fn admit(inputs: Inputs<'_>) -> Result<()> {
        inputs.require(|x| x >= 0.0, "at least 0 for an exponential decay kernel")
    }
}
