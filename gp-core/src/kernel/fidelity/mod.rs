//! Kernels for columns that say how faithful an observation is: from 0 to 1, the best.

mod decay;
mod downsampling;
mod truncated;

pub use decay::ExponentialDecay;
pub use downsampling::Downsampling;
use serde::{Deserialize, Serialize};
pub use truncated::LinearTruncatedFidelity;

use super::{Columns, Gradient, Inputs, Kernel, Role, Tile, Tiles};
use crate::linalg::Scratch;
use crate::params::Params;
use crate::{Error, Real, Result};

/// Checks that a kernel of one fidelity has one column, and marks it.
fn claim_one_fidelity(mut columns: Columns<'_>, kernel: &str) -> Result<()> {
    if columns.width() != 1 {
        let problem = format!("{kernel} takes one, not {}; choose it with `on`", columns.width());
        return Err(Error::option("columns", problem));
    }
    columns.mark(0, Role::Fidelity);
    Ok(())
}

/// The kernel `K`, with some columns declared to be fidelities: normalisation leaves them alone,
/// and a value outside `[0, 1]` is an error instead of being clamped or extrapolated. It adds
/// nothing to the names of the parameters.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators, transparent)]
pub struct WithFidelities<K> {
    /// The kernel, which sees all columns.
    #[param(flatten)]
    pub inner: K,
    #[param(skip)]
    fidelities: Vec<usize>,
}

impl<K> WithFidelities<K> {
    /// Declares these columns of `inner` to be `fidelities`.
    pub fn new(inner: K, fidelities: impl Into<Vec<usize>>) -> Self {
        Self { inner, fidelities: fidelities.into() }
    }

    /// The fidelity columns.
    pub fn fidelities(&self) -> &[usize] {
        &self.fidelities
    }
}

impl<K: Kernel> Kernel for WithFidelities<K> {
    type Bound<T: Real> = BoundFidelities<K::Bound<T>>;
    const WIDTH: Option<usize> = K::WIDTH;

    fn check(&self, mut columns: Columns<'_>) -> Result<()> {
        let mut chosen = columns.select("fidelities", &self.fidelities)?;
        (0..chosen.width()).for_each(|column| chosen.mark(column, Role::Fidelity));
        self.inner.check(columns)
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
        reference.resolve(&self.fidelities, &mut bound.sources);
        self.inner.bind(reference, &mut bound.inner);
    }
}

#[derive(Clone, Default)]
pub struct BoundFidelities<B> {
    sources: Vec<usize>,
    inner: B,
}

impl<T: Real, B: Tiles<T>> Tiles<T> for BoundFidelities<B> {
    type Points = B::Points;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut B::Points) -> Result<()> {
        inputs.select(&self.sources).require_unit_interval("a fidelity in [0, 1]")?;
        self.inner.prepare(inputs, points)
    }

    fn fill(&self, tile: Tile<'_, B::Points>, out: &mut [T], scratch: &mut Scratch<T>) {
        self.inner.fill(tile, out, scratch);
    }

    fn pull_back(
        &self,
        tile: Tile<'_, B::Points>,
        weights: &[T],
        values: Option<&mut [T]>,
        gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        self.inner.pull_back(tile, weights, values, gradient, scratch)
    }
}
