//! Tasks as points of a latent space.

use serde::{Deserialize, Serialize};

use super::task_table::check_as_kernel;
use super::{Columns, Gradient, Inputs, Kernel, TaskCovariance, TaskEntries, TaskTable};
use crate::params::{Param, ParamVec, Params};
use crate::prior::{Gamma, Normal};
use crate::random::{normal, seeded};
use crate::{Error, Real, Result};

/// The task correlation `B[s][t] = Matern52(eₛ, eₜ)`, where `eₜ` is row `t` of an embedding with a
/// lengthscale for each of its columns. All its parameters have priors, so it can be sampled.
///
/// As a kernel it reads one column of integers in `0..T`.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct LatentTasks {
    /// `T x rank`, row by row, with the prior `Normal(0, 1)`. It starts at a fixed draw of that.
    pub embedding: ParamVec<Normal>,
    /// One for each column of the embedding, with the prior `Gamma(6, 3)`.
    pub lengthscale: ParamVec<Gamma>,
    #[param(skip)]
    tasks: usize,
    #[param(skip)]
    rank: usize,
}

impl LatentTasks {
    /// `tasks` points in `rank` dimensions, from 1 to `tasks`.
    pub fn new(tasks: usize, rank: usize) -> Self {
        // A rank that the check will refuse must not decide how much is allocated.
        let (width, rng) = (rank.min(tasks), &mut seeded(0));
        let embedding = Param::real((0..tasks * width).map(|_| normal(rng)).collect());
        Self {
            embedding: embedding.with_prior(Normal::new(0.0, 1.0)),
            lengthscale: Param::positive(vec![2.0; width]).with_prior(Gamma::new(6.0, 3.0)),
            tasks,
            rank,
        }
    }
}

impl TaskCovariance for LatentTasks {
    type Entries = LatentPoints;

    fn tasks(&self) -> usize {
        self.tasks
    }

    fn check_shape(&self) -> Result<()> {
        let Self { tasks, rank, .. } = *self;
        if !(1..=tasks).contains(&rank) {
            return Err(Error::option("rank", format!("{rank} is not from 1 to {tasks}")));
        }
        Error::check_size("lengthscale", "entries", rank, self.lengthscale.count())?;
        let entries = tasks.saturating_mul(rank);
        Error::check_size("embedding", "entries", entries, self.embedding.count())?;
        let advice = "use fewer tasks";
        crate::linalg::check_memory::<f64>("the task table", (tasks as u128).pow(2), advice)
    }

    fn bind_entries(&self, LatentPoints { scaled, factors }: &mut LatentPoints) {
        factors.clear();
        factors.extend(self.lengthscale.values().iter().map(|length| length.recip()));
        scaled.clear();
        scaled
            .extend(self.embedding.values().iter().zip(factors.iter().cycle()).map(|(e, f)| e * f));
    }
}

impl Kernel for LatentTasks {
    type Bound<T: Real> = TaskTable<LatentPoints, T>;

    fn check(&self, columns: Columns<'_>) -> Result<()> {
        check_as_kernel(self, columns)
    }

    fn bind<T: Real>(&self, _: Inputs<'_>, bound: &mut Self::Bound<T>) {
        bound.bind(self);
    }
}

/// The embedding over its lengthscales, and their reciprocals.
#[derive(Clone, Default)]
pub struct LatentPoints {
    scaled: Vec<f64>,
    factors: Vec<f64>,
}

impl LatentPoints {
    fn differences(&self, i: usize, j: usize) -> impl Iterator<Item = f64> {
        let row = |task: usize| &self.scaled[task * self.factors.len()..][..self.factors.len()];
        row(i).iter().zip(row(j)).map(|(a, b)| a - b)
    }

    /// `√5 r`, kept where its square is finite.
    fn distance(&self, i: usize, j: usize) -> f64 {
        (5.0 * self.differences(i, j).map(|d| d * d).sum::<f64>()).sqrt().min(1e3)
    }
}

impl TaskEntries for LatentPoints {
    fn entry(&self, i: usize, j: usize) -> f64 {
        let s = self.distance(i, j);
        (1.0 + s + s * s / 3.0) * (-s).exp()
    }

    fn pull_back(&self, i: usize, j: usize, weight: f64, gradient: &mut Gradient<'_>) {
        if i == j {
            return;
        }
        let (s, rank) = (self.distance(i, j), self.factors.len());
        // Twice the derivative by r².
        let slope = -weight * (5.0 / 3.0) * (1.0 + s) * (-s).exp();
        for (k, (difference, factor)) in self.differences(i, j).zip(&self.factors).enumerate() {
            let derivative = slope * difference * factor;
            gradient.add_param(i * rank + k, derivative);
            gradient.add_param(j * rank + k, -derivative);
            gradient.add_param(self.scaled.len() + k, -derivative * difference);
        }
    }
}
