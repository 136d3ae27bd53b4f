use serde::{Deserialize, Serialize};

use super::{Columns, Gradient, Inputs, Kernel, Tile, Tiles};
use crate::linalg::Scratch;
use crate::params::{Param, Params};
use crate::prior::{NoPrior, Prior};
use crate::{Real, Result};

/// The same covariance for all pairs: an unknown offset.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct Constant<P = NoPrior> {
    /// The offset's variance. It starts at `ln 2`.
    pub constant: Param<P>,
}

impl Default for Constant {
    fn default() -> Self {
        Self::new(std::f64::consts::LN_2)
    }
}

impl Constant {
    /// The kernel that starts at `variance`.
    pub fn new(variance: f64) -> Self {
        Self { constant: Param::positive(variance) }
    }
}

impl<P> Constant<P> {
    /// Puts `prior` on the constant.
    pub fn with_prior<Q: Prior>(self, prior: Q) -> Constant<Q> {
        Constant { constant: self.constant.with_prior(prior) }
    }
}

impl<P: Prior + Clone> Kernel for Constant<P> {
    type Bound<T: Real> = BoundConstant<T>;

    fn check(&self, _: Columns<'_>) -> Result<()> {
        Ok(())
    }

    fn bind<T: Real>(&self, _: Inputs<'_>, bound: &mut BoundConstant<T>) {
        bound.0 = T::of(self.constant.value());
    }
}

#[derive(Clone, Default)]
pub struct BoundConstant<T>(T);

impl<T: Real> Tiles<T> for BoundConstant<T> {
    type Points = ();

    fn prepare(&self, _: Inputs<'_>, (): &mut ()) -> Result<()> {
        Ok(())
    }

    fn fill(&self, _: Tile<'_, ()>, out: &mut [T], _: &mut Scratch<T>) {
        out.fill(self.0);
    }

    fn pull_back(
        &self,
        _: Tile<'_, ()>,
        weights: &[T],
        values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        _: &mut Scratch<T>,
    ) -> f64 {
        values.unwrap_or_default().fill(self.0);
        let total = T::total(weights);
        gradient.add_param(0, total);
        total * self.0.widen()
    }
}
