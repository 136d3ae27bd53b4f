use std::f64::consts::LN_2;

use serde::{Deserialize, Serialize};

use super::claim_one_fidelity;
use crate::kernel::{Columns, Features, Gradient, Inputs, Kernel, Tile, Tiles, outer};
use crate::linalg::Scratch;
use crate::params::{Param, Params};
use crate::prior::{NoPrior, Prior};
use crate::{Real, Result};

/// `offset + ((1 - x)(1 - x'))^(1 + power)` on one column `x ≤ 1`: a bias that vanishes as the
/// fraction `x` of the training data reaches 1 (Wu et al., 2019).
///
/// Default normalisation leaves the column alone. Both parameters start at `ln 2`.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct Downsampling<P = NoPrior> {
    /// How fast the bias vanishes.
    pub power: Param<P>,
    /// The variance at full fidelity.
    pub offset: Param<P>,
}

impl Default for Downsampling {
    fn default() -> Self {
        Self { power: Param::positive(LN_2), offset: Param::positive(LN_2) }
    }
}

impl<P> Downsampling<P> {
    /// Puts `prior` on both parameters.
    pub fn with_prior<Q: Prior + Clone>(self, prior: Q) -> Downsampling<Q> {
        self.with_priors(prior.clone(), prior)
    }

    /// Gives each parameter its own prior. [`AnyPrior`](crate::prior::AnyPrior) mixes kinds.
    pub fn with_priors<Q: Prior>(self, power: Q, offset: Q) -> Downsampling<Q> {
        Downsampling { power: self.power.with_prior(power), offset: self.offset.with_prior(offset) }
    }
}

impl<P: Prior + Clone> Kernel for Downsampling<P> {
    type Bound<T: Real> = BoundDownsampling;

    fn check(&self, columns: Columns<'_>) -> Result<()> {
        claim_one_fidelity(columns, "a downsampling kernel")
    }

    fn bind<T: Real>(&self, _: Inputs<'_>, bound: &mut BoundDownsampling) {
        *bound = BoundDownsampling { power: self.power.value(), offset: self.offset.value() };
    }
}

/// The kernel is `offset + u(x) u(x')` with `u = (1 - x)^(1 + power)`, so no pair needs a power.
#[derive(Clone, Default)]
pub struct BoundDownsampling {
    power: f64,
    offset: f64,
}

/// The features of a point: `u`, and its derivatives by the power and by `x`.
const BIAS: usize = 0;
const BY_POWER: usize = 1;
const BY_INPUT: usize = 2;

impl<T: Real> Tiles<T> for BoundDownsampling {
    type Points = Features<T>;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut Features<T>) -> Result<()> {
        inputs.require(|x| x <= 1.0, "at most 1 for a downsampling kernel")?;
        points.resize(inputs.len(), 3);
        for (i, x) in inputs.column(0).iter().enumerate() {
            let gap = 1.0 - x;
            let log = gap.max(f64::MIN_POSITIVE).ln();
            let power = if gap > 0.0 { (self.power * log).exp() } else { 0.0 };
            points.feature_mut(BIAS)[i] = T::of(gap * power);
            points.feature_mut(BY_POWER)[i] = T::of(gap * power * log);
            points.feature_mut(BY_INPUT)[i] = T::of(-(1.0 + self.power) * power);
        }
        Ok(())
    }

    fn fill(&self, tile: Tile<'_, Features<T>>, out: &mut [T], _: &mut Scratch<T>) {
        out.fill(T::of(self.offset));
        outer::add(tile, BIAS, T::of(1.0), out);
    }

    fn pull_back(
        &self,
        tile: Tile<'_, Features<T>>,
        weights: &[T],
        values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        if let Some(values) = values {
            self.fill(tile, values, scratch);
        }
        let weight = T::total(weights);
        gradient.add_param(1, weight);
        outer::with_adjoint(tile, BIAS, weights, scratch, |adjoint, _| {
            gradient.add_param(0, adjoint.along(tile, BY_POWER));
            if gradient.wants_inputs() {
                for (point, &weight) in adjoint.points.clone().zip(adjoint.by_b) {
                    gradient.add_input(
                        point,
                        0,
                        (weight * tile.b.feature(BY_INPUT)[point]).widen(),
                    );
                }
            }
            self.offset * weight + adjoint.total
        })
    }
}
