//! How an outcome depends on the latent function.

use std::f64::consts::{LN_2, PI};
use std::sync::LazyLock;

use gp_core::kernel::Gradient;
use gp_core::likelihood::Noise;
use gp_core::params::{Param, Params};
use gp_core::prior::{NoPrior, Prior};
use gp_core::quadrature::gauss_hermite;
use gp_core::special::{self, LN_SQRT_TAU, digamma, ln_gamma, normal_cdf, normal_pdf, softplus};
use gp_core::{Error, Result};
use serde::{Deserialize, Serialize};

static RULE: LazyLock<Vec<(f64, f64)>> = LazyLock::new(|| gauss_hermite(20));

/// `E ln p(y | f)` for a normal `f`, with its derivatives.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Expectation {
    /// The expected log density.
    pub value: f64,
    /// Its derivative by the mean of `f`.
    pub by_mean: f64,
    /// Its derivative by the variance of `f`.
    pub by_variance: f64,
}

impl Expectation {
    /// The 20-node Gauss-Hermite sum of a function, which takes `f` with the node's weight and
    /// returns its value and slope there. The derivatives are those of the sum.
    pub fn of(mean: f64, variance: f64, mut function: impl FnMut(f64, f64) -> (f64, f64)) -> Self {
        let (deviation, mut sum) = (variance.max(1e-12).sqrt(), Self::default());
        for &(node, weight) in RULE.iter() {
            let (value, slope) = function(mean + deviation * node, weight);
            sum.value += weight * value;
            sum.by_mean += weight * slope;
            sum.by_variance += weight * node * slope;
        }
        Self { by_variance: 0.5 * sum.by_variance / deviation, ..sum }
    }
}

/// The likelihood `p(y | f)` of a [`VariationalGp`](super::VariationalGp): any distribution of one
/// outcome given the latent function at its point.
///
/// ```
/// use gp_models::kernel::Gradient;
/// use gp_models::prelude::*;
/// use gp_models::variational::Response;
///
/// /// Waiting times with mean `exp f`.
/// #[derive(Clone, Params)]
/// struct Exponential;
///
/// impl Response for Exponential {
///     fn log_density(&self, y: f64, f: f64, _: Gradient<'_>) -> (f64, f64) {
///         (-f - y * (-f).exp(), y * (-f).exp() - 1.0)
///     }
///     fn moments(&self, f: f64) -> (f64, f64) {
///         (f.exp(), (2.0 * f).exp())
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a likelihood of the variational model",
    note = "use `Noise`, `StudentT`, `Bernoulli` or `Poisson`, or implement `Response`"
)]
pub trait Response: Params + Clone + Send + Sync {
    /// Whether the outcome is `f` plus noise. Only then can outcomes be transformed, and they are
    /// standardised by default.
    const ADDITIVE: bool = false;

    /// `ln p(y | f)` and its derivative by `f`. Adds those by its own parameters to `gradient`.
    fn log_density(&self, y: f64, f: f64, gradient: Gradient<'_>) -> (f64, f64);

    /// The mean and the variance of the outcome given `f`.
    fn moments(&self, f: f64) -> (f64, f64);

    /// Checks its options and parameters.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// If `y` is not a possible outcome, the words that complete "it must be ...".
    fn requirement(&self, _y: f64) -> Option<&'static str> {
        None
    }

    /// The expectation of [`Self::log_density`] for a normal `f`.
    fn expectation(
        &self,
        y: f64,
        mean: f64,
        variance: f64,
        mut gradient: Gradient<'_>,
    ) -> Expectation {
        Expectation::of(mean, variance, |f, weight| {
            self.log_density(y, f, gradient.part(0).scaled(weight))
        })
    }

    /// The mean and the variance of the outcome for a normal `f`.
    fn predictive_moments(&self, mean: f64, variance: f64) -> (f64, f64) {
        let at = |node: f64| self.moments(mean + variance.sqrt() * node);
        let nodes = || RULE.iter().map(|&(node, weight)| (at(node), weight));
        let overall: f64 = nodes().map(|((mean, _), weight)| weight * mean).sum();
        let spread = nodes().map(|((mean, own), weight)| weight * (own + (mean - overall).powi(2)));
        (overall, spread.sum())
    }

    /// The noise variance if the outcome is `f` plus Gaussian noise, which has closed forms.
    fn gaussian_variance(&self) -> Option<f64> {
        None
    }
}

/// `y = f + N(0, noise)`. It takes no known variances here.
impl<P: Prior + Clone> Response for Noise<P> {
    const ADDITIVE: bool = true;

    fn log_density(&self, y: f64, f: f64, gradient: Gradient<'_>) -> (f64, f64) {
        let Expectation { value, by_mean, .. } = self.expectation(y, f, 0.0, gradient);
        (value, by_mean)
    }

    fn moments(&self, f: f64) -> (f64, f64) {
        (f, self.noise.as_ref().map_or(0.0, Param::value))
    }

    fn check(&self) -> Result<()> {
        match self.moments(0.0).1 > 0.0 {
            true => Ok(()),
            false => Err(Error::option("noise", "a variational model needs a positive variance")),
        }
    }

    fn expectation(
        &self,
        y: f64,
        mean: f64,
        variance: f64,
        mut gradient: Gradient<'_>,
    ) -> Expectation {
        let precision = self.moments(0.0).1.recip();
        let misfit = ((y - mean).powi(2) + variance) * precision;
        gradient.add_param(0, 0.5 * precision * (misfit - 1.0));
        Expectation {
            value: 0.5 * (precision.ln() - misfit) - LN_SQRT_TAU,
            by_mean: (y - mean) * precision,
            by_variance: -0.5 * precision,
        }
    }

    fn gaussian_variance(&self) -> Option<f64> {
        Some(self.moments(0.0).1)
    }
}

/// `y = f + √noise · t`, where `t` has Student's distribution: noise with heavy tails.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct StudentT<P = NoPrior, Q = NoPrior> {
    /// The squared scale. It starts at `ln 2`, and stays above 1e-6.
    pub noise: Param<P>,
    /// `ν`. It starts at 7 and stays above 2, so that the variance `noise · ν / (ν - 2)` exists.
    pub degrees_of_freedom: Param<Q>,
}

impl Default for StudentT {
    fn default() -> Self {
        Self {
            noise: Param::positive(LN_2).bounded(1e-6, f64::INFINITY),
            degrees_of_freedom: Param::positive(7.0).bounded(2.001, 1e6),
        }
    }
}

impl<P, Q> StudentT<P, Q> {
    /// The terms of the log density that are free of `f`.
    fn constant(&self, gradient: &mut Gradient<'_>) -> f64 {
        let (noise, nu) = (self.noise.value(), self.degrees_of_freedom.value());
        gradient.add_param(0, -0.5 / noise);
        gradient.add_param(1, 0.5 * (digamma(0.5 * (nu + 1.0)) - digamma(0.5 * nu) - 1.0 / nu));
        ln_gamma(0.5 * (nu + 1.0)) - ln_gamma(0.5 * nu) - 0.5 * (nu * PI * noise).ln()
    }

    /// The other term and its slope, with `weight` on its derivatives by the parameters.
    fn tail(&self, error: f64, weight: f64, gradient: &mut Gradient<'_>) -> (f64, f64) {
        let (noise, nu) = (self.noise.value(), self.degrees_of_freedom.value());
        let log = (error * error / (nu * noise)).ln_1p();
        let slope = (nu + 1.0) * error / (nu * noise + error * error);
        gradient.add_param(0, 0.5 * weight * slope * error / noise);
        gradient.add_param(1, 0.5 * weight * (slope * error / nu - log));
        (-0.5 * (nu + 1.0) * log, slope)
    }
}

impl<P: Prior + Clone, Q: Prior + Clone> Response for StudentT<P, Q> {
    const ADDITIVE: bool = true;

    fn log_density(&self, y: f64, f: f64, mut gradient: Gradient<'_>) -> (f64, f64) {
        let (value, slope) = self.tail(y - f, 1.0, &mut gradient);
        (value + self.constant(&mut gradient), slope)
    }

    fn moments(&self, f: f64) -> (f64, f64) {
        let nu = self.degrees_of_freedom.value();
        (f, self.noise.value() * nu / (nu - 2.0))
    }

    fn check(&self) -> Result<()> {
        if !(self.noise.value() > 0.0) {
            return Err(Error::option("noise", "a squared scale must be positive"));
        } else if !(self.degrees_of_freedom.value() > 2.0) {
            return Err(Error::option("degrees_of_freedom", "they must be more than 2"));
        }
        Ok(())
    }

    fn expectation(
        &self,
        y: f64,
        mean: f64,
        variance: f64,
        mut gradient: Gradient<'_>,
    ) -> Expectation {
        let sum =
            Expectation::of(mean, variance, |f, weight| self.tail(y - f, weight, &mut gradient));
        Expectation { value: sum.value + self.constant(&mut gradient), ..sum }
    }
}

/// Classification: the outcome is 1 with probability `Φ(f)`, and else 0.
#[derive(Clone, Copy, Debug, Default, Params, Serialize, Deserialize)]
pub struct Bernoulli;

impl Response for Bernoulli {
    fn log_density(&self, y: f64, f: f64, _: Gradient<'_>) -> (f64, f64) {
        let sign = 2.0 * y - 1.0;
        let z = sign * f;
        if z < -15.0 {
            return (special::ln_normal_cdf(z), sign * special::normal_hazard(z));
        }
        let probability = normal_cdf(z);
        (probability.ln(), sign * normal_pdf(z) / probability)
    }

    fn moments(&self, f: f64) -> (f64, f64) {
        (normal_cdf(f), normal_cdf(f) * normal_cdf(-f))
    }

    fn requirement(&self, y: f64) -> Option<&'static str> {
        (y != 0.0 && y != 1.0).then_some("0 or 1 for a Bernoulli likelihood")
    }

    fn predictive_moments(&self, mean: f64, variance: f64) -> (f64, f64) {
        self.moments(mean / (1.0 + variance).sqrt())
    }
}

/// Counts: the outcome is Poisson with the rate `ln(1 + eᶠ)`.
#[derive(Clone, Copy, Debug, Default, Params, Serialize, Deserialize)]
pub struct Poisson;

impl Poisson {
    /// The log density without its `-ln y!`, and its slope.
    fn unnormalised(y: f64, f: f64) -> (f64, f64) {
        let small = (-f.abs()).exp();
        if f < -40.0 {
            // The rate is `eᶠ` to the last bit, and may have underflowed.
            return (y * f - small, y - small);
        }
        let rate = f.max(0.0) + small.ln_1p();
        let slope = if f < 0.0 { small } else { 1.0 } / (1.0 + small);
        (y * rate.ln() - rate, (y / rate - 1.0) * slope)
    }
}

impl Response for Poisson {
    fn log_density(&self, y: f64, f: f64, _: Gradient<'_>) -> (f64, f64) {
        let (value, slope) = Self::unnormalised(y, f);
        (value - ln_gamma(y + 1.0), slope)
    }

    fn moments(&self, f: f64) -> (f64, f64) {
        (softplus(f), softplus(f))
    }

    fn requirement(&self, y: f64) -> Option<&'static str> {
        (y < 0.0 || y.fract() != 0.0).then_some("a count for a Poisson likelihood")
    }

    fn expectation(&self, y: f64, mean: f64, variance: f64, _: Gradient<'_>) -> Expectation {
        let sum = Expectation::of(mean, variance, |f, _| Self::unnormalised(y, f));
        Expectation { value: sum.value - ln_gamma(y + 1.0), ..sum }
    }
}
