use serde::{Deserialize, Serialize};

use super::{Columns, Gradient, Inputs, Kernel, Tile, Tiles};
use crate::linalg::Scratch;
use crate::params::Params;
use crate::{Real, Result};

/// A kernel that sees only some columns, in the order listed; see [`Kernel::on`].
/// It adds nothing to the names of the parameters.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct Select<K> {
    /// The kernel of the chosen columns.
    #[param(flatten)]
    pub inner: K,
    #[param(skip)]
    columns: Vec<usize>,
}

impl<K> Select<K> {
    /// `inner` on these `columns`, which must be distinct.
    pub fn new(inner: K, columns: impl Into<Vec<usize>>) -> Self {
        Self { inner, columns: columns.into() }
    }

    /// The chosen columns.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }
}

impl<K: Kernel> Kernel for Select<K> {
    type Bound<T: Real> = BoundSelect<K::Bound<T>>;

    fn check(&self, mut columns: Columns<'_>) -> Result<()> {
        self.inner.check(columns.select("columns", &self.columns)?)
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
        reference.resolve(&self.columns, &mut bound.sources);
        self.inner.bind(reference.select(&bound.sources), &mut bound.inner);
    }
}

#[derive(Clone, Default)]
pub struct BoundSelect<B> {
    sources: Vec<usize>,
    inner: B,
}

impl<T: Real, B: Tiles<T>> Tiles<T> for BoundSelect<B> {
    type Points = B::Points;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut B::Points) -> Result<()> {
        self.inner.prepare(inputs.select(&self.sources), points)
    }

    fn fill(&self, tile: Tile<'_, B::Points>, out: &mut [T], scratch: &mut Scratch<T>) {
        self.inner.fill(tile, out, scratch);
    }

    fn pull_back(
        &self,
        tile: Tile<'_, B::Points>,
        weights: &[T],
        values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        self.inner.pull_back(tile, weights, values, gradient.part(0).select(&self.sources), scratch)
    }
}
