//! Prior means. They see transformed inputs, and their values are transformed outcomes.

use serde::{Deserialize, Serialize};
use typenum::{U0, Unsigned};

use crate::Result;
use crate::kernel::{Columns, Gradient, Inputs, Lazy, Point};
use crate::params::{Lift, Param, ParamVec, Params};
use crate::prior::{NoPrior, Prior};
use crate::scalar::{Dual, Scalar};

/// The function that a model reverts to far from its data.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a mean",
    note = "wrap a `MeanFunction` in `FunctionMean::new(..)`"
)]
pub trait Mean: Params + Clone + Send + Sync {
    /// Whether its formula assumes units, so that a model must be told which transforms to use.
    const HAS_UNITS: bool = false;

    /// Checks that the mean can work on these columns.
    fn check(&self, _columns: Columns<'_>) -> Result<()> {
        Ok(())
    }

    /// Writes the mean at each point.
    fn fill(&self, x: Inputs<'_>, out: &mut [f64]) -> Result<()>;

    /// Adds the derivatives of `Σ weightsᵢ mean(xᵢ)`, for points that [`Self::fill`] accepted.
    fn pull_back(&self, x: Inputs<'_>, weights: &[f64], gradient: Gradient<'_>);
}

/// The mean 0.
#[derive(Clone, Copy, Debug, Default, Params, Serialize, Deserialize)]
pub struct ZeroMean;

impl Mean for ZeroMean {
    fn fill(&self, _: Inputs<'_>, out: &mut [f64]) -> Result<()> {
        out.fill(0.0);
        Ok(())
    }

    fn pull_back(&self, _: Inputs<'_>, _: &[f64], _: Gradient<'_>) {}
}

/// The same fitted value everywhere.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct ConstantMean<P = NoPrior> {
    /// The value. It starts at 0.
    pub constant: Param<P>,
}

impl Default for ConstantMean {
    fn default() -> Self {
        Self::new(0.0)
    }
}

impl ConstantMean {
    /// The mean that starts at `value`.
    pub fn new(value: f64) -> Self {
        Self { constant: Param::real(value) }
    }
}

impl<P> ConstantMean<P> {
    /// Puts `prior` on the value.
    pub fn with_prior<Q: Prior>(self, prior: Q) -> ConstantMean<Q> {
        ConstantMean { constant: self.constant.with_prior(prior) }
    }
}

impl<P: Prior + Clone> Mean for ConstantMean<P> {
    fn fill(&self, _: Inputs<'_>, out: &mut [f64]) -> Result<()> {
        out.fill(self.constant.value());
        Ok(())
    }

    fn pull_back(&self, _: Inputs<'_>, weights: &[f64], mut gradient: Gradient<'_>) {
        gradient.add_param(0, weights.iter().sum());
    }
}

/// `bias + Σ weightsⱼ xⱼ`, both fitted from 0.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct LinearMean<P = NoPrior, Q = NoPrior> {
    /// The slope along each column.
    pub weights: ParamVec<P>,
    /// The value at the origin.
    pub bias: Param<Q>,
}

impl LinearMean {
    /// The mean for `width` columns.
    pub fn new(width: usize) -> Self {
        Self { weights: Param::real(vec![0.0; width]), bias: Param::real(0.0) }
    }
}

impl<P: Prior + Clone, Q: Prior + Clone> Mean for LinearMean<P, Q> {
    fn check(&self, columns: Columns<'_>) -> Result<()> {
        columns.check_entries("weights", self.weights.count(), false)
    }

    fn fill(&self, x: Inputs<'_>, out: &mut [f64]) -> Result<()> {
        out.fill(self.bias.value());
        for (j, slope) in self.weights.values().iter().enumerate() {
            out.iter_mut().zip(x.column(j).iter()).for_each(|(out, x)| *out += slope * x);
        }
        Ok(())
    }

    fn pull_back(&self, x: Inputs<'_>, weights: &[f64], mut gradient: Gradient<'_>) {
        for (j, slope) in self.weights.values().iter().enumerate() {
            gradient.add_param(j, x.column(j).iter().zip(weights).map(|(x, w)| x * w).sum());
            weights.iter().enumerate().for_each(|(i, w)| gradient.add_input(i, j, w * slope));
        }
        gradient.add_param(x.width(), weights.iter().sum());
    }
}

/// A mean as a formula. [`FunctionMean`] adds every gradient.
///
/// ```
/// use gp_core::kernel::Point;
/// use gp_core::mean::{FunctionMean, MeanFunction};
/// use gp_core::params::{Param, Params};
/// use gp_core::scalar::Scalar;
///
/// #[derive(Clone, Params)]
/// #[params(values)]
/// struct Decay {
///     rate: Param,
/// }
///
/// impl MeanFunction for Decay {
///     fn at<S: Scalar>(x: impl Point<S>, p: DecayValues<S>) -> S {
///         (-p.rate * x.get(0)).exp()
///     }
/// }
///
/// let mean = FunctionMean::new(Decay { rate: Param::positive(1.0) });
/// ```
pub trait MeanFunction: Params + Lift + Clone + Send + Sync {
    /// The mean at `x`.
    fn at<S: Scalar>(x: impl Point<S>, parameters: Self::Values<S>) -> S;
}

/// The mean of a [`MeanFunction`]. A formula has units, so a model with this mean must be told
/// whether to transform its inputs and outcomes.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(transparent)]
pub struct FunctionMean<F> {
    /// The function and its parameters.
    #[param(flatten)]
    pub function: F,
}

impl<F: MeanFunction> FunctionMean<F> {
    /// The mean of `function`.
    pub fn new(function: F) -> Self {
        Self { function }
    }
}

impl<F: MeanFunction> Mean for FunctionMean<F> {
    const HAS_UNITS: bool = true;

    fn fill(&self, x: Inputs<'_>, out: &mut [f64]) -> Result<()> {
        let parameters = F::lift(&self.function.plain(), |_, value| value);
        for (i, out) in out.iter_mut().enumerate() {
            *out = F::at(Lazy(x.width(), |j| x.get(i, j)), parameters);
        }
        Ok(())
    }

    fn pull_back(&self, x: Inputs<'_>, weights: &[f64], mut gradient: Gradient<'_>) {
        let plain = self.function.plain();
        let variables = F::lift(&plain, |index, value| Dual::<_, F::Count>::variable(value, index));
        let constants = F::lift(&plain, |_, value| Dual::<_, U0>::fixed(value));
        for (i, weight) in weights.iter().enumerate() {
            let mean = F::at(Lazy(x.width(), |j| Dual::fixed(x.get(i, j))), variables);
            (0..F::Count::USIZE).for_each(|p| gradient.add_param(p, weight * mean.partial(p)));
            for moved in 0..if gradient.wants_inputs() { x.width() } else { 0 } {
                let lift = |j| {
                    if j == moved { Dual::argument(x.get(i, j)) } else { Dual::fixed(x.get(i, j)) }
                };
                gradient.add_input(
                    i,
                    moved,
                    weight * F::at(Lazy(x.width(), lift), constants).slope,
                );
            }
        }
    }
}
