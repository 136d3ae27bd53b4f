//! Task covariances of low rank plus a diagonal.

use std::cell::Cell;

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::task_table::check_as_kernel;
use super::{Columns, Gradient, Inputs, Kernel, TaskCovariance, TaskEntries, TaskTable};
use crate::linalg::check_memory;
use crate::params::{Coordinate, Param, ParamVec, Params};
use crate::prior::{MatrixPrior, NoPrior};
use crate::random::{Rng, normal, seeded, uniform};
use crate::rows::check_indices;
use crate::special::softplus;
use crate::{Error, Real, Result};

macro_rules! index_kernel {
    ($(#[$doc:meta])* $name:ident, $factor:path, $var:path, $target:expr, $draw:expr) => {
        $(#[$doc])*
        ///
        /// As a kernel it reads one column of integers in `0..T`. `Q` is a [`MatrixPrior`] on `B`;
        /// `P` and `V` are priors on the entries of `F` and `v`.
        #[derive(Clone, Debug, Params, Serialize, Deserialize)]
        #[params(operators, joint_prior = Self::add_matrix_prior)]
        pub struct $name<Q: MatrixPrior = NoPrior, P = NoPrior, V = NoPrior> {
            /// `F`, `T x rank`, row by row. It starts at random.
            pub covar_factor: ParamVec<P>,
            /// `v`, each task's variance of its own. It starts at random.
            pub var: ParamVec<V>,
            #[param(skip)]
            prior: Q,
            #[param(skip)]
            layout: Layout,
        }

        impl $name {
            /// The covariance of `tasks` tasks that share `rank` functions, from 1 to `tasks`.
            pub fn new(tasks: usize, rank: usize) -> Self {
                // A rank that the check will refuse must not decide how much is allocated.
                let covar_factor = $factor(vec![1.0; tasks * rank.min(tasks)]);
                let layout = Layout { rank, target: $target, unobserved: Vec::new() };
                let var = $var(vec![1.0; tasks]);
                Self { covar_factor, var, prior: NoPrior, layout }.seed(0)
            }
        }

        impl<Q: MatrixPrior, P, V> $name<Q, P, V> {
            /// Draws the starting values again. The default seed is 0.
            pub fn seed(mut self, seed: u64) -> Self {
                let (rng, draw): (_, fn(&mut Rng) -> f64) = (&mut seeded(seed), $draw);
                self.covar_factor.values_mut().fill_with(|| draw(rng));
                self.var.values_mut().fill_with(|| softplus(normal(rng)));
                self
            }

            /// Puts `prior` on the matrix `B`.
            pub fn with_prior<R: MatrixPrior>(self, prior: R) -> $name<R, P, V> {
                $name { covar_factor: self.covar_factor, var: self.var, prior, layout: self.layout }
            }

            /// Changes the parameter `F` in any way.
            pub fn map_covar_factor<R>(
                self,
                change: impl FnOnce(ParamVec<P>) -> ParamVec<R>,
            ) -> $name<Q, R, V> {
                let Self { covar_factor, var, prior, layout } = self;
                $name { covar_factor: change(covar_factor), var, prior, layout }
            }

            /// Changes the parameter `v` in any way.
            pub fn map_var<R>(
                self,
                change: impl FnOnce(ParamVec<V>) -> ParamVec<R>,
            ) -> $name<Q, P, R> {
                let Self { covar_factor, var, prior, layout } = self;
                $name { covar_factor, var: change(var), prior, layout }
            }

            /// The number of columns of `F`.
            pub fn rank(&self) -> usize {
                self.layout.rank
            }

            fn parts(&self) -> Parts<'_> {
                let (factor, var) = (self.covar_factor.values(), self.var.values());
                Parts { factor, var, layout: &self.layout }
            }

            fn add_matrix_prior(&self, gradient: &mut [f64]) -> f64 {
                if self.prior.is_absent() {
                    return 0.0;
                }
                let density = |matrix: MatRef<'_, f64>, slopes: MatMut<'_, f64>| {
                    self.prior.log_density_and_slopes(matrix, slopes)
                };
                self.parts().add_prior(&density, gradient)
            }
        }

        impl<Q: MatrixPrior, P, V> TaskCovariance for $name<Q, P, V>
        where
            Self: Params + Clone + Send + Sync,
        {
            type Entries = LowRank;

            fn tasks(&self) -> usize {
                self.var.values().len()
            }

            fn check_shape(&self) -> Result<()> {
                self.parts().check()?;
                self.prior.check_options()
            }

            fn bind_entries(&self, entries: &mut LowRank) {
                entries.bind(self.parts(), &self.layout.unobserved);
            }

            /// Such a task then uses the mean of the other tasks' rows of `F`. The prior, and any
            /// divisor, still use its own.
            fn set_unobserved(&mut self, tasks: &[usize]) {
                self.layout.unobserved = tasks.to_vec();
            }
        }

        impl<Q: MatrixPrior, P, V> Kernel for $name<Q, P, V>
        where
            Self: Params + Clone + Send + Sync,
        {
            type Bound<T: Real> = TaskTable<LowRank, T>;

            fn check(&self, columns: Columns<'_>) -> Result<()> {
                check_as_kernel(self, columns)
            }

            fn bind<T: Real>(&self, _: Inputs<'_>, bound: &mut Self::Bound<T>) {
                bound.bind(self);
            }
        }
    };
}

index_kernel! {
    /// The covariance `B = F Fᵀ + diag(v)` between `T` tasks, which may be of either sign.
    Index, Param::real, Param::positive, None, normal
}

index_kernel! {
    /// The covariance `B = C / C[t][t]` between `T` tasks, where `C = F Fᵀ + diag(v)` and `F` is
    /// positive: all tasks are positively correlated, and the target `t`, at first 0, has variance 1.
    PositiveIndex, softly_positive, softly_positive, Some(0), |rng| softplus(uniform(rng))
}

/// Many entries end near 0, which a fit in logarithms takes about half as long again to find.
fn softly_positive(values: Vec<f64>) -> ParamVec {
    Param::positive(values).in_coordinate(Coordinate::Softplus)
}

impl<Q: MatrixPrior, P, V> PositiveIndex<Q, P, V> {
    /// Gives this task the variance 1.
    pub fn target(mut self, task: usize) -> Self {
        self.layout.target = Some(task);
        self
    }

    /// Divides by nothing: `B = C`.
    pub fn unscaled(mut self) -> Self {
        self.layout.target = None;
        self
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Layout {
    rank: usize,
    target: Option<usize>,
    unobserved: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Parts<'a> {
    factor: &'a [f64],
    var: &'a [f64],
    layout: &'a Layout,
}

type Density<'a> = dyn Fn(MatRef<'_, f64>, MatMut<'_, f64>) -> f64 + 'a;

impl Parts<'_> {
    fn check(self) -> Result<()> {
        let (tasks, Layout { rank, target, unobserved }) = (self.var.len(), self.layout);
        if !(1..=tasks).contains(rank) {
            let problem = format!("{rank} is not between 1 and the number of tasks, {tasks}");
            return Err(Error::option("rank", problem));
        }
        Error::check_size("covar_factor", "entries", tasks * rank, self.factor.len())?;
        check_memory::<f64>("the task covariance", 3 * (tasks as u128).pow(2), "use fewer tasks")?;
        target.map_or(Ok(()), |target| check_indices("target", &[target], tasks))?;
        let ascending = unobserved.is_sorted_by(|a, b| a < b);
        if !ascending || unobserved.len() >= tasks || unobserved.last() >= Some(&tasks) {
            return Err(Error::option("unobserved", "they must be some of the tasks, ascending"));
        }
        Ok(())
    }

    fn add_prior(self, density: &Density<'_>, gradient: &mut [f64]) -> f64 {
        // A prior is evaluated through `&self`, and a repeated objective must not allocate.
        thread_local!(static MEMORY: Cell<(LowRank, Vec<f64>)> = Cell::default());
        let ((mut entries, mut memory), n) = (MEMORY.take(), self.var.len());
        if self.factor.len() != n.saturating_mul(self.layout.rank) || self.layout.target >= Some(n)
        {
            return f64::NEG_INFINITY;
        }
        entries.bind(self, &[]);
        memory.resize(2 * n * n, 0.0);
        let (matrix, slopes) = memory.split_at_mut(n * n);
        matrix.iter_mut().enumerate().for_each(|(at, out)| *out = entries.entry(at % n, at / n));
        let total = density(
            MatRef::from_column_major_slice(matrix, n, n),
            MatMut::from_column_major_slice_mut(slopes, n, n),
        );
        let mut gradient = Gradient::by_params(gradient);
        for (at, &slope) in slopes.iter().enumerate() {
            entries.pull_back(at % n, at / n, slope, &mut gradient);
        }
        MEMORY.set((entries, memory));
        total
    }
}

/// The entries of an [`Index`] or a [`PositiveIndex`].
#[derive(Clone, Debug, Default)]
pub struct LowRank {
    /// With the rows of unobserved tasks replaced.
    factor: Vec<f64>,
    var: Vec<f64>,
    rank: usize,
    unobserved: Vec<usize>,
    target: Option<usize>,
    /// The target's row before any replacement.
    target_row: Vec<f64>,
    /// The inverse of the divisor.
    scale: f64,
}

impl LowRank {
    fn bind(&mut self, parts: Parts<'_>, unobserved: &[usize]) {
        (self.rank, self.target, self.scale) = (parts.layout.rank, parts.layout.target, 1.0);
        parts.factor.clone_into(&mut self.factor);
        parts.var.clone_into(&mut self.var);
        unobserved.clone_into(&mut self.unobserved);
        if let Some(target) = self.target {
            self.scale = self.entry(target, target).recip();
            parts.factor[target * self.rank..][..self.rank].clone_into(&mut self.target_row);
        }
        for k in 0..if unobserved.is_empty() { 0 } else { self.rank } {
            let total: f64 = self.observed().map(|task| self.row(task)[k]).sum();
            let mean = total / (self.var.len() - unobserved.len()) as f64;
            unobserved.iter().for_each(|task| self.factor[task * self.rank + k] = mean);
        }
    }

    fn row(&self, task: usize) -> &[f64] {
        &self.factor[task * self.rank..][..self.rank]
    }

    fn observed(&self) -> impl Iterator<Item = usize> {
        (0..self.var.len()).filter(|task| self.unobserved.binary_search(task).is_err())
    }

    /// Adds `weight · row` to the derivatives by the parameters in the row of `task`.
    fn add_to_row(&self, task: usize, weight: f64, row: &[f64], gradient: &mut Gradient<'_>) {
        for (k, value) in row.iter().enumerate() {
            gradient.add_param(task * self.rank + k, weight * value);
        }
    }
}

impl TaskEntries for LowRank {
    fn entry(&self, i: usize, j: usize) -> f64 {
        let shared: f64 = self.row(i).iter().zip(self.row(j)).map(|(a, b)| a * b).sum();
        self.scale * if i == j { shared + self.var[i] } else { shared }
    }

    fn pull_back(&self, i: usize, j: usize, weight: f64, gradient: &mut Gradient<'_>) {
        let (by_unscaled, first_var) = (weight * self.scale, self.factor.len());
        for (task, other) in [(i, j), (j, i)] {
            if self.unobserved.binary_search(&task).is_err() {
                self.add_to_row(task, by_unscaled, self.row(other), gradient);
                continue;
            }
            let share = by_unscaled / (self.var.len() - self.unobserved.len()) as f64;
            self.observed()
                .for_each(|task| self.add_to_row(task, share, self.row(other), gradient));
        }
        if i == j {
            gradient.add_param(first_var + i, by_unscaled);
        }
        if let Some(target) = self.target {
            let by_divisor = -by_unscaled * self.entry(i, j);
            self.add_to_row(target, 2.0 * by_divisor, &self.target_row, gradient);
            gradient.add_param(first_var + target, by_divisor);
        }
    }
}
