use serde::{Deserialize, Serialize};

use super::masked::{Masked, MaskedSum};
use super::{
    Block, Columns, Gradient, Hierarchy, Inputs, Kernel, Parents, Role, SaasTerm, Tile, Tiles,
};
use crate::linalg::Scratch;
use crate::params::Params;
use crate::{Error, Real, Result};

/// The kernel of a [`Hierarchy`]: `Σ k_b(x, x')` over the blocks that are active in both rows.
///
/// Branches are tested on the user's scale, and the blocks see transformed columns. Transforms that
/// change the width must leave the parents' values alone. Inactive columns have no effect.
///
/// ```
/// use gp_core::kernel::{Conditional, Hierarchy, Kernel, Parents, Rule, SaasTerm};
///
/// // Column 1 matters only if column 0 is 1.
/// let hierarchy = Hierarchy::new(2, [Rule::new(0, 1, [1])])?;
/// let kernel = Conditional::new(&hierarchy, Parents::Separate, SaasTerm::learned_tau);
/// let k = kernel.matrix(&[[0.0, 0.2]], &[[0.0, 0.2], [0.0, 0.9]])?;
/// assert_eq!(k[(0, 0)], k[(0, 1)]);
/// # Ok::<(), gp_core::Error>(())
/// ```
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct Conditional<K = SaasTerm> {
    /// The kernel of each block of [`Self::partition`].
    pub blocks: Vec<K>,
    #[param(skip)]
    partition: Vec<Block>,
    #[param(skip)]
    parents: Vec<usize>,
    #[param(skip)]
    width: usize,
}

impl<K> Conditional<K> {
    /// Gives each block of `hierarchy` the kernel that `kernel_for` makes for its number of columns.
    pub fn new(
        hierarchy: &Hierarchy,
        parents: Parents,
        mut kernel_for: impl FnMut(usize) -> K,
    ) -> Self {
        let partition = hierarchy.blocks(parents);
        let blocks = partition.iter().map(|block| kernel_for(block.columns.len())).collect();
        Self { blocks, partition, parents: hierarchy.parents(), width: hierarchy.width() }
    }

    /// The columns and the path of each block.
    pub fn partition(&self) -> &[Block] {
        &self.partition
    }
}

fn is_active(block: &Block, x: Inputs<'_>, row: usize) -> bool {
    block.path.iter().all(|branch| branch.is_taken_by(x.raw(row, branch.parent)))
}

impl<K: Kernel> Kernel for Conditional<K> {
    type Bound<T: Real> = BoundConditional<K::Bound<T>>;

    fn check(&self, mut columns: Columns<'_>) -> Result<()> {
        Error::check_size("x", "columns", self.width, columns.width())?;
        Error::check_size("blocks", "kernels", self.partition.len(), self.blocks.len())?;
        if self.blocks.is_empty() {
            return Err(Error::option("dependencies", "every column is only a switch"));
        }
        let tested = self.partition.iter().flat_map(|block| &block.path).map(|step| &step.parent);
        for &parent in self.parents.iter().chain(tested) {
            columns.select("dependencies", &[parent])?.mark(0, Role::Parent);
        }
        let mut blocks = self.blocks.iter().zip(&self.partition);
        blocks
            .try_for_each(|(own, block)| own.check(columns.select("dependencies", &block.columns)?))
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
        if bound.partition != self.partition {
            bound.partition.clone_from(&self.partition);
        }
        let columns = self.partition.iter().map(|block| &block.columns[..]);
        let has = |b: usize, row| is_active(&self.partition[b], reference, row);
        bound.sum.bind::<T, K>(self.blocks.iter().zip(columns), reference, has);
    }
}

#[derive(Clone, Default)]
pub struct BoundConditional<B> {
    sum: MaskedSum<B>,
    partition: Vec<Block>,
}

impl<T: Real, B: Tiles<T>> Tiles<T> for BoundConditional<B> {
    type Points = Vec<Masked<B::Points, T>>;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut Self::Points) -> Result<()> {
        self.sum.prepare(inputs, |b, row| is_active(&self.partition[b], inputs, row), points)
    }

    fn fill(&self, tile: Tile<'_, Self::Points>, out: &mut [T], scratch: &mut Scratch<T>) {
        out.fill(T::of(0.0));
        self.sum.add(tile, out, scratch);
    }

    fn pull_back(
        &self,
        tile: Tile<'_, Self::Points>,
        weights: &[T],
        mut values: Option<&mut [T]>,
        gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        values.iter_mut().for_each(|values| values.fill(T::of(0.0)));
        self.sum.pull_back(tile, weights, values, gradient, scratch)
    }
}
