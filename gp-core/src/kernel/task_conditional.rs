use serde::{Deserialize, Serialize};

use super::masked::{Masked, MaskedSum};
use super::profile::{self, Profile};
use super::{
    Columns, Either, Gradient, Inputs, Kernel, Matern52, Role, Saas, Scale, TaskEntries, TaskTable,
    Tile, Tiles,
};
use crate::linalg::{Scratch, check_memory};
use crate::params::{Lift, Params};
use crate::rows::check_indices;
use crate::scalar::Dual;
use crate::{Error, Real, Result};

/// A scaled ARD Matérn 5/2 with the [`Saas`] prior or with none.
pub type FeatureTerm = Scale<Either<Saas<Matern52>, Matern52>>;

fn feature_term(width: usize, saas: bool) -> FeatureTerm {
    let matern = Matern52::ard(width);
    Scale::term(if saas { Either::Left(Saas::new(matern)) } else { Either::Right(matern) })
}

/// The kernel of tasks that have different features.
///
/// A row has all the features and a task number in `0..T`. The features fall into the fewest blocks
/// of which each task has all or none. With `m_t` the 0/1 vector of the blocks that task `t` has,
///
/// `k = Σ m_t[b] m_t'[b] blocks[b](x, x') + combinatorial(m_t, m_t')`.
///
/// Values in columns that a row's task lacks have no effect.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct TaskConditional<K = FeatureTerm> {
    /// The kernel of each block of [`Self::partition`].
    pub blocks: Vec<K>,
    /// The kernel of the tasks' sets of blocks, unless it is switched off.
    pub combinatorial: Option<FeatureTerm>,
    #[param(skip)]
    partition: Vec<Vec<usize>>,
    /// For each task, whether it has each block.
    #[param(skip)]
    has: Vec<Vec<bool>>,
    #[param(skip)]
    task_column: usize,
}

impl TaskConditional {
    /// The kernel in which task `t` has the columns `feature_indices[t]`, and each block has the
    /// SAAS prior.
    pub fn new(feature_indices: &[Vec<usize>], task_column: usize) -> Result<Self> {
        if feature_indices.is_empty() {
            return Err(Error::option("feature_indices", "there is no task"));
        }
        let mut partition = Vec::<Vec<usize>>::new();
        for own in feature_indices {
            check_indices("feature_indices", own, usize::MAX)?;
            let mut new = own.clone();
            new.retain(|column| !partition.iter().any(|block| block.contains(column)));
            new.sort_unstable();
            let split = |block: &Vec<usize>| -> [Vec<_>; 2] {
                block.iter().partition(|column| own.contains(column)).into()
            };
            let parts = partition.iter().flat_map(split).chain([new]);
            partition = parts.filter(|part| !part.is_empty()).collect();
        }
        let has =
            |own: &Vec<usize>| partition.iter().map(|block| own.contains(&block[0])).collect();
        Ok(Self {
            blocks: partition.iter().map(|block| feature_term(block.len(), true)).collect(),
            combinatorial: Some(feature_term(partition.len(), partition.len() > 1)),
            has: feature_indices.iter().map(has).collect(),
            partition,
            task_column,
        })
    }

    /// Gives the blocks no prior.
    pub fn without_saas_prior(self) -> Self {
        self.with_blocks(|width| feature_term(width, false))
    }
}

impl<K> TaskConditional<K> {
    /// Gives each block the kernel that `kernel_for` makes for its number of columns.
    pub fn with_blocks<L>(self, kernel_for: impl FnMut(usize) -> L) -> TaskConditional<L> {
        let Self { combinatorial, partition, has, task_column, .. } = self;
        let blocks = partition.iter().map(Vec::len).map(kernel_for).collect();
        TaskConditional { blocks, combinatorial, partition, has, task_column }
    }

    /// Drops the combinatorial term.
    pub fn without_combinatorial(self) -> Self {
        Self { combinatorial: None, ..self }
    }

    /// The columns of each block, ascending.
    pub fn partition(&self) -> &[Vec<usize>] {
        &self.partition
    }
}

impl<K: Kernel> Kernel for TaskConditional<K> {
    type Bound<T: Real> = BoundTaskConditional<K::Bound<T>, T>;

    fn check(&self, mut columns: Columns<'_>) -> Result<()> {
        let count = self.partition.len();
        Error::check_size("blocks", "kernels", count, self.blocks.len())?;
        if self.has.is_empty() || self.has.iter().any(|has| has.len() != count) {
            return Err(Error::option("feature_indices", "the tasks do not match the blocks"));
        } else if self.partition.iter().any(|block| block.contains(&self.task_column)) {
            return Err(Error::option("feature_indices", "they include the task column"));
        }
        check_memory::<f64>("the task table", (self.has.len() as u128).pow(2), "use fewer tasks")?;
        columns.select("task_column", &[self.task_column])?.mark(0, Role::Task);
        self.combinatorial.iter().try_for_each(|term| term.roles(count).map(drop))?;
        let mut blocks = self.blocks.iter().zip(&self.partition);
        blocks.try_for_each(|(own, block)| own.check(columns.select("feature_indices", block)?))
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
        bound.task_source = [reference.source(self.task_column)];
        bound.first_combinatorial = self.combinatorial.as_ref().map(|_| self.blocks.count());
        let term = self.combinatorial.as_ref();
        bound.table.tabulate(self.has.len(), |entries| entries.assign(term, &self.has));
        let has = |b: usize, row| {
            self.has.get(reference.get(row, self.task_column) as usize).is_some_and(|has| has[b])
        };
        let columns = self.partition.iter().map(Vec::as_slice);
        bound.sum.bind::<T, K>(self.blocks.iter().zip(columns), reference, has);
    }
}

/// The entries of the combinatorial term, which depends on the two tasks alone; 0 if it is off.
#[derive(Clone, Default)]
struct Combinations {
    has: Vec<Vec<bool>>,
    outputscale: f64,
    lengthscales: Vec<f64>,
}

impl Combinations {
    fn assign(&mut self, term: Option<&FeatureTerm>, has: &Vec<Vec<bool>>) {
        self.has.clone_from(has);
        self.outputscale = term.map_or(0.0, |term| term.outputscale.value());
        self.lengthscales.clear();
        if let Some(Either::Left(Saas { inner: matern, .. }) | Either::Right(matern)) =
            term.map(|term| &term.inner)
        {
            self.lengthscales.extend(matern.lengthscale.values());
        }
    }

    /// The parameter and the lengthscale of each block that just one of two tasks has.
    fn differences(&self, i: usize, j: usize) -> impl Iterator<Item = (usize, f64)> {
        let lengthscales = self.lengthscales.iter().copied().enumerate().cycle();
        let blocks = self.has[i].iter().zip(&self.has[j]).zip(lengthscales);
        blocks.filter(|((a, b), _)| a != b).map(|(_, (index, length))| (1 + index, length))
    }

    fn matern(&self, i: usize, j: usize) -> Dual<f64, typenum::U0> {
        let r2 = self.differences(i, j).map(|(_, length)| length.powi(-2)).sum();
        let none =
            profile::Matern52::lift(&profile::Matern52.plain(), |_, value| Dual::fixed(value));
        profile::Matern52::at(Dual::argument(r2), none)
    }
}

impl TaskEntries for Combinations {
    fn entry(&self, i: usize, j: usize) -> f64 {
        self.outputscale * self.matern(i, j).value
    }

    fn pull_back(&self, i: usize, j: usize, weight: f64, gradient: &mut Gradient<'_>) {
        let matern = self.matern(i, j);
        gradient.add_param(0, weight * matern.value);
        for (param, length) in self.differences(i, j) {
            let by_r2 = weight * self.outputscale * matern.slope;
            gradient.add_param(param, -2.0 * by_r2 * length.powi(-3));
        }
    }
}

#[derive(Clone, Default)]
pub struct BoundTaskConditional<B, T> {
    sum: MaskedSum<B>,
    table: TaskTable<Combinations, T>,
    task_source: [usize; 1],
    /// The position of the combinatorial term's parameters, if it is on.
    first_combinatorial: Option<usize>,
}

impl<T: Real, B: Tiles<T>> Tiles<T> for BoundTaskConditional<B, T> {
    type Points = (Vec<Masked<B::Points, T>>, Vec<u32>);

    fn prepare(&self, inputs: Inputs<'_>, (blocks, tasks): &mut Self::Points) -> Result<()> {
        self.table.prepare(inputs.select(&self.task_source), tasks)?;
        let has = &self.table.entries().has;
        self.sum.prepare(inputs, |b, row| has[tasks[row] as usize][b], blocks)
    }

    fn fill(&self, tile: Tile<'_, Self::Points>, out: &mut [T], scratch: &mut Scratch<T>) {
        self.table.fill(tile.map(|points| &points.1), out, scratch);
        self.sum.add(tile.map(|points| &points.0), out, scratch);
    }

    fn pull_back(
        &self,
        tile: Tile<'_, Self::Points>,
        weights: &[T],
        mut values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        let own = match self.first_combinatorial {
            Some(first) => gradient.part(first),
            None => gradient.part(0).without_params(),
        };
        let (blocks, tasks) = (tile.map(|points| &points.0), tile.map(|points| &points.1));
        self.table.pull_back(tasks, weights, values.as_deref_mut(), own, scratch)
            + self.sum.pull_back(blocks, weights, values, gradient, scratch)
    }
}
