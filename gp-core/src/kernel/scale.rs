use serde::{Deserialize, Serialize};

use super::{Columns, Gradient, Inputs, Kernel, Tile, Tiles};
use crate::linalg::Scratch;
use crate::params::{Param, Params};
use crate::prior::{NoPrior, Prior};
use crate::{Real, Result};

/// `outputscale · inner(x, x')`.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct Scale<K, P = NoPrior> {
    /// A variance, on the scale of the transformed outcomes. It starts at `ln 2`.
    pub outputscale: Param<P>,
    /// The kernel that is scaled.
    pub inner: K,
}

impl<K: Kernel> Scale<K> {
    /// Gives `inner` an output scale.
    pub fn new(inner: K) -> Self {
        Self { outputscale: Param::positive(std::f64::consts::LN_2), inner }
    }
}

impl<K, P> Scale<K, P> {
    /// Starts the output scale at `value`.
    pub fn with_outputscale(self, value: f64) -> Self {
        self.map_outputscale(|outputscale| outputscale.starting_at(value))
    }

    /// Puts `prior` on the output scale.
    pub fn with_prior<Q: Prior>(self, prior: Q) -> Scale<K, Q> {
        self.map_outputscale(|outputscale| outputscale.with_prior(prior))
    }

    /// Changes the output scale parameter in any way: `|s| s.bounded(0.01, 100.0)`.
    pub fn map_outputscale<Q>(self, change: impl FnOnce(Param<P>) -> Param<Q>) -> Scale<K, Q> {
        Scale { outputscale: change(self.outputscale), inner: self.inner }
    }
}

impl<K: Kernel, P: Prior + Clone> Kernel for Scale<K, P> {
    type Bound<T: Real> = BoundScale<K::Bound<T>>;
    const WIDTH: Option<usize> = K::WIDTH;

    fn check(&self, columns: Columns<'_>) -> Result<()> {
        self.inner.check(columns)
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
        bound.factor = self.outputscale.value();
        self.inner.bind(reference, &mut bound.inner);
    }
}

#[derive(Clone, Default)]
pub struct BoundScale<B> {
    factor: f64,
    inner: B,
}

impl<T: Real, B: Tiles<T>> Tiles<T> for BoundScale<B> {
    type Points = B::Points;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut B::Points) -> Result<()> {
        self.inner.prepare(inputs, points)
    }

    fn fill(&self, tile: Tile<'_, B::Points>, out: &mut [T], scratch: &mut Scratch<T>) {
        self.inner.fill(tile, out, scratch);
        T::scale(out, T::of(self.factor));
    }

    fn pull_back(
        &self,
        tile: Tile<'_, B::Points>,
        weights: &[T],
        mut values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        let inner = gradient.part(1).scaled(self.factor);
        let total = self.inner.pull_back(tile, weights, values.as_deref_mut(), inner, scratch);
        gradient.add_param(0, total);
        if let Some(values) = values {
            T::scale(values, T::of(self.factor));
        }
        self.factor * total
    }
}
