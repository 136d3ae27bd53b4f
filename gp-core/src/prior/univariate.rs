use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LN_2};

use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{NoPrior, Prior};
use crate::random::{Rng, normal, uniform};
use crate::special::{LN_SQRT_TAU, ln_gamma};
use crate::{Error, Result};

const ALL: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);
const POSITIVE: (f64, f64) = (f64::MIN_POSITIVE, f64::INFINITY);
const NOT_NEGATIVE: (f64, f64) = (0.0, f64::INFINITY);

/// Checks that `value` is finite and above `floor`.
fn above(option: &'static str, value: f64, floor: f64) -> Result<()> {
    if !value.is_finite() {
        return Err(Error::option(option, format!("{value} is not finite")));
    } else if value <= floor {
        return Err(Error::option(option, format!("{value} is not above {floor}")));
    }
    Ok(())
}

/// Writes each prior from its formulas, and the enum of them all.
macro_rules! priors {
    ($(
        $(#[$doc:meta])*
        $name:ident($($option:ident > $floor:expr),*) on $support:expr;
        |$x:ident| $density:expr;
        |$rng:ident| $sample:expr;
    )*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
            pub struct $name {
                $($option: f64),*
            }

            impl $name {
                /// The prior with these options.
                pub const fn new($($option: f64),*) -> Self {
                    Self { $($option),* }
                }
            }

            #[allow(unused_variables)]
            impl Prior for $name {
                fn log_density_and_slope(&self, $x: f64) -> (f64, f64) {
                    let (Self { $($option),* }, (lowest, highest)) = (*self, self.support());
                    if $x < lowest || $x > highest { (f64::NEG_INFINITY, 0.0) } else { $density }
                }
                fn sample(&self, $rng: &mut Rng) -> Option<f64> {
                    let Self { $($option),* } = *self;
                    Some($sample)
                }
                fn support(&self) -> (f64, f64) {
                    let Self { $($option),* } = *self;
                    $support
                }
                fn check(&self) -> Result<()> {
                    let Self { $($option),* } = *self;
                    $(above(stringify!($option), $option, $floor)?;)*
                    Ok(())
                }
                fn name(&self) -> &'static str {
                    stringify!($name)
                }
            }

            impl From<$name> for AnyPrior {
                fn from(prior: $name) -> Self {
                    Self::$name(prior)
                }
            }
        )*

        /// One of the built-in priors, or none, chosen at run time.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "type", rename_all = "snake_case")]
        pub enum AnyPrior {
            /// No prior.
            #[default]
            None,
            $(#[doc = concat!("See [`", stringify!($name), "`].")] $name($name)),*
        }

        impl Prior for AnyPrior {
            fn log_density_and_slope(&self, x: f64) -> (f64, f64) {
                match self {
                    Self::None => NoPrior.log_density_and_slope(x),
                    $(Self::$name(prior) => prior.log_density_and_slope(x)),*
                }
            }
            fn sample(&self, rng: &mut Rng) -> Option<f64> {
                match self { Self::None => None, $(Self::$name(prior) => prior.sample(rng)),* }
            }
            fn support(&self) -> (f64, f64) {
                match self { Self::None => ALL, $(Self::$name(prior) => prior.support()),* }
            }
            fn check(&self) -> Result<()> {
                match self { Self::None => Ok(()), $(Self::$name(prior) => prior.check()),* }
            }
            fn is_proper(&self) -> bool {
                *self != Self::None
            }
            fn name(&self) -> &'static str {
                match self { Self::None => NoPrior.name(), $(Self::$name(prior) => prior.name()),* }
            }
        }
    };
}

priors! {
    /// The normal density with mean `loc` and standard deviation `scale`.
    Normal(loc > f64::NEG_INFINITY, scale > 0.0) on ALL;
    |x| gaussian(x - loc, scale);
    |rng| loc + scale * normal(rng);

    /// The density of `x` where `ln x` is normal with mean `loc` and standard deviation `scale`.
    LogNormal(loc > f64::NEG_INFINITY, scale > 0.0) on POSITIVE;
    |x| {
        let (density, slope) = gaussian(x.ln() - loc, scale);
        (density - x.ln(), (slope - 1.0) / x)
    };
    |rng| (loc + scale * normal(rng)).exp();

    /// The density proportional to `x^(concentration - 1) exp(-rate x)`.
    Gamma(concentration > 0.0, rate > 0.0) on POSITIVE;
    |x| {
        let constant = concentration * rate.ln() - ln_gamma(concentration);
        let power = concentration - 1.0;
        (constant + power * x.ln() - rate * x, power / x - rate)
    };
    |rng| rng.sample(rand_distr::Gamma::new(concentration, 1.0 / rate).ok()?);

    /// The density proportional to `1 / (1 + (x / scale)²)` on `x ≥ 0`.
    HalfCauchy(scale > 0.0) on NOT_NEGATIVE;
    |x| {
        let density = (FRAC_2_PI / scale).ln() - (x / scale).powi(2).ln_1p();
        (density, -2.0 * x / (scale * scale + x * x))
    };
    |rng| scale * (FRAC_PI_2 * uniform(rng)).tan();

    /// The density of `|z|` where `z` is normal with mean 0 and standard deviation `scale`.
    HalfNormal(scale > 0.0) on NOT_NEGATIVE;
    |x| {
        let (density, slope) = gaussian(x, scale);
        (density + LN_2, slope)
    };
    |rng| scale * normal(rng).abs();

    /// The density proportional to `x^(alpha - 1) (1 - x)^(beta - 1)` on `0 < x < 1`.
    Beta(alpha > 0.0, beta > 0.0) on (f64::MIN_POSITIVE, 1.0_f64.next_down());
    |x| {
        let constant = ln_gamma(alpha + beta) - ln_gamma(alpha) - ln_gamma(beta);
        let (a, b) = (alpha - 1.0, beta - 1.0);
        (constant + a * x.ln() + b * (-x).ln_1p(), a / x - b / (1.0 - x))
    };
    |rng| rng.sample(rand_distr::Beta::new(alpha, beta).ok()?);

    /// The constant density on `low ≤ x < high`.
    Uniform(low > f64::NEG_INFINITY, high > low) on (low, high.next_down());
    |x| (-(high - low).ln(), 0.0);
    |rng| low + (high - low) * uniform(rng);

    /// Constant on `[low, high]`, with normal tails of standard deviation `sigma` (often 0.01).
    SmoothedBox(low > f64::NEG_INFINITY, high > low, sigma > 0.0) on ALL;
    |x| {
        let z = (x - x.max(low).min(high)) / sigma;
        (-0.5 * z * z - (high - low + sigma * LN_SQRT_TAU.exp()).ln(), -z / sigma)
    };
    |rng| {
        let inside = low + (high - low + sigma * LN_SQRT_TAU.exp()) * uniform(rng);
        let tail = sigma * normal(rng);
        if inside < high { inside } else if tail < 0.0 { low + tail } else { high + tail }
    };
}

impl LogNormal {
    /// The most probable value, `exp(loc - scale²)`.
    pub fn mode(&self) -> f64 {
        (self.loc - self.scale * self.scale).exp()
    }
}

fn gaussian(offset: f64, scale: f64) -> (f64, f64) {
    let z = offset / scale;
    (-0.5 * z * z - scale.ln() - LN_SQRT_TAU, -z / scale)
}
