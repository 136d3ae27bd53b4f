//! The Kronecker multi-task model.

use faer::{Mat, MatRef};
use gp_core::kernel::{Columns, Gradient, Index, Kernel, Rbf, TaskCovariance, TaskEntries};
use gp_core::linalg::{check_memory, product};
use gp_core::params::{Param, ParamVec, Params, Path};
use gp_core::prior::{Lkj, LogNormal, MatrixPrior, Prior, SmoothedBox};
use gp_core::random::{normal, seeded};
use gp_core::rows::Rows;
use gp_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::structure::{OutputNoise, OutputPrior, OutputRecipe, OutputStructure, default_noise};
use super::{KroneckerBuilder, KroneckerGp};
use crate::model::{Builder, DimensionScaledRbf};

/// The model that [`KroneckerMultiTask`] builds.
pub type KroneckerMultiTaskGp<K = Rbf<LogNormal>, Q = Lkj<SmoothedBox>, P = LogNormal> =
    KroneckerGp<K, Tasks<Q, P>>;

/// Correlated tasks, all observed at every point (Bonilla, Chai and Williams 2008). Choose it over
/// a long-format multi-task model whenever the table is complete: an evaluation costs
/// `O(n³ + m³)` for `m` tasks, instead of `O(n³ m³)`.
///
/// The covariance is `K ⊗ B + I ⊗ N`; see [`Tasks`]. Each task is standardised by itself.
///
/// ```
/// use gp_models::prelude::*;
///
/// let x: Vec<f64> = (0..12).map(|i| f64::from(i) / 11.0).collect();
/// let y: Vec<[f64; 2]> = x.iter().map(|x| [(6.0 * x).sin(), 5.0 - 2.0 * (6.0 * x).sin()]).collect();
/// let gp = KroneckerMultiTask::new().rank(1).builder().fit(&x, &y)?;
/// assert!(gp.task_covariance()[(0, 1)] < 0.0);
/// assert_eq!(gp.predict(&[0.25])?.outputs(), 2);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct KroneckerMultiTask<Q = Lkj<SmoothedBox>, P = LogNormal> {
    rank: Option<usize>,
    likelihood_rank: usize,
    seed: u64,
    task_prior: Q,
    noise: Param<P>,
}

impl Default for KroneckerMultiTask {
    fn default() -> Self {
        let task_prior = Lkj::new(1.5, SmoothedBox::new((-6_f64).exp(), 1.25_f64.exp(), 0.05));
        Self { rank: None, likelihood_rank: 0, seed: 0, task_prior, noise: default_noise() }
    }
}

impl KroneckerMultiTask {
    /// The defaults: full rank, independent noise, and an LKJ prior with `eta = 1.5` and a smoothed
    /// box from `e⁻⁶` to `e^1.25` on each task's standard deviation.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<S, P> KroneckerMultiTask<Lkj<S>, P> {
    /// Changes only the LKJ prior's `eta`.
    pub fn eta(self, eta: f64) -> Self {
        Self { task_prior: self.task_prior.with_eta(eta), ..self }
    }

    /// Changes only the LKJ prior's density on each task's standard deviation.
    pub fn sd_prior<T: Prior>(self, prior: T) -> KroneckerMultiTask<Lkj<T>, P> {
        self.map_task_prior(|lkj| lkj.with_sd_prior(prior))
    }
}

impl<Q, P> KroneckerMultiTask<Q, P> {
    /// The number of functions that the tasks share, from 1 to `m`, which is the default.
    pub fn rank(self, rank: usize) -> Self {
        Self { rank: Some(rank), ..self }
    }

    /// The rank of the noise that the tasks share, up to `m`. At 0, the default, each task has a
    /// level of its own instead.
    pub fn likelihood_rank(self, likelihood_rank: usize) -> Self {
        Self { likelihood_rank, ..self }
    }

    /// Seeds the starting values of the factors. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Replaces the prior on `B`.
    pub fn task_prior<R: MatrixPrior>(self, prior: R) -> KroneckerMultiTask<R, P> {
        self.map_task_prior(|_| prior)
    }

    /// The start, bounds and prior of the shared noise level and of each task's own.
    pub fn noise<R: Prior>(self, noise: Param<R>) -> KroneckerMultiTask<Q, R> {
        let Self { rank, likelihood_rank, seed, task_prior, .. } = self;
        KroneckerMultiTask { rank, likelihood_rank, seed, task_prior, noise }
    }

    /// The builder, with the default kernel of `SingleTaskGp` over the points.
    pub fn builder(self) -> KroneckerBuilder<DimensionScaledRbf, Self> {
        KroneckerBuilder::of(DimensionScaledRbf, self)
    }

    fn map_task_prior<R>(self, change: impl FnOnce(Q) -> R) -> KroneckerMultiTask<R, P> {
        let Self { rank, likelihood_rank, seed, task_prior, noise } = self;
        KroneckerMultiTask { rank, likelihood_rank, seed, task_prior: change(task_prior), noise }
    }
}

impl<Q: MatrixPrior, P: Prior + Clone> OutputRecipe for KroneckerMultiTask<Q, P> {
    type Structure = Tasks<Q, P>;
    const FLATTENED: bool = false;

    fn structure_for(self, z: MatRef<'_, f64>) -> Result<Tasks<Q, P>> {
        let tasks = z.ncols();
        let Self { rank, likelihood_rank, seed, task_prior, noise } = self;
        if likelihood_rank > tasks {
            let problem = format!("{likelihood_rank} is more than the number of tasks, {tasks}");
            return Err(Error::option("likelihood_rank", problem));
        }
        check_fits(tasks)?;
        let rng = &mut seeded(!seed);
        let factor = (0..tasks * likelihood_rank).map(|_| normal(rng)).collect();
        Ok(Tasks {
            task: Index::new(tasks, rank.unwrap_or(tasks)).seed(seed).with_prior(task_prior),
            mean_constant: Param::real(vec![0.0; tasks]),
            task_noise: (likelihood_rank == 0).then(|| repeated(&noise, tasks)),
            noise_factor: (likelihood_rank > 0).then(|| Param::real(factor)),
            noise,
        })
    }
}

fn check_fits(tasks: usize) -> Result<()> {
    let advice = "use `HigherOrder`, whose output covariance has factors";
    check_memory::<f64>("the task covariance", 12 * (tasks as u128).pow(2), advice)
}

/// A vector with the value, settings and prior of `one` in each entry.
fn repeated<P: Prior + Clone>(one: &Param<P>, len: usize) -> ParamVec<P> {
    let mut all = Param::real(vec![one.value(); len]).with_prior(one.prior().clone());
    all.visit_mut(&Path::ROOT, &mut |_, entry| *entry.settings = one.settings().clone());
    if one.settings().is_frozen(0) { all.frozen() } else { all }
}

/// The outputs of a [`KroneckerMultiTaskGp`]. A row's noise is `N = noise · I + diag(task_noise)`,
/// or `noise · I + H Hᵀ`.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct Tasks<Q: MatrixPrior = Lkj<SmoothedBox>, P = LogNormal> {
    /// `B = F Fᵀ + diag(v)`, with its prior.
    pub task: Index<Q>,
    /// Each task's prior mean.
    pub mean_constant: ParamVec,
    /// The noise variance that all tasks have.
    pub noise: Param<P>,
    /// Each task's further variance, at likelihood rank 0.
    pub task_noise: Option<ParamVec<P>>,
    /// `H`, `m x likelihood_rank`, row by row, at any other rank.
    pub noise_factor: Option<ParamVec>,
}

impl<Q: MatrixPrior, P> Tasks<Q, P> {
    fn entries(&self) -> impl TaskEntries {
        let mut entries = Default::default();
        self.task.bind_entries(&mut entries);
        entries
    }

    fn factor(&self) -> Option<MatRef<'_, f64>> {
        let (values, m) = (self.noise_factor.as_ref()?.values(), self.task.tasks());
        Some(MatRef::from_row_major_slice(values, m, values.len() / m))
    }
}

impl<Q: MatrixPrior, P: Prior + Clone> OutputStructure for Tasks<Q, P> {
    const KIND: &'static str = "kronecker_multi_task";
    const TITLE: &'static str = "Kronecker multi-task GP";

    fn check(&self, _: Columns<'_>, tasks: usize) -> Result<()> {
        Error::check_size("y", "columns", self.task.tasks(), tasks)?;
        self.task.check_shape()?;
        Error::check_size("mean_constant", "entries", tasks, self.mean_constant.count())?;
        if self.task_noise.is_some() {
            Error::check_size("task_noise", "entries", tasks, self.task_noise.count())?;
        }
        let entries = self.noise_factor.count();
        Error::check_size("noise_factor", "entries", entries.next_multiple_of(tasks), entries)?;
        check_fits(tasks)
    }

    fn prior(&self) -> Result<OutputPrior> {
        let (entries, m) = (self.entries(), self.task.tasks());
        let mut noise =
            self.factor().map_or_else(|| Mat::zeros(m, m), |h| product(h, h.transpose()));
        for j in 0..m {
            noise[(j, j)] +=
                self.noise.value() + self.task_noise.as_ref().map_or(0.0, |t| t.values()[j]);
        }
        Ok(OutputPrior {
            factors: vec![Mat::from_fn(m, m, |a, b| entries.entry(a, b))],
            noise: OutputNoise::Matrix(noise),
            mean: self.mean_constant.values().to_vec(),
        })
    }

    fn pull_back(&self, by: &OutputPrior, gradient: &mut [f64]) -> Result<()> {
        let (entries, m) = (self.entries(), self.task.tasks());
        let (by_task, rest) = gradient.split_at_mut(self.task.count());
        let mut by_task = Gradient::by_params(by_task);
        for (a, b) in (0..m).flat_map(|a| (0..=a).map(move |b| (a, b))) {
            let both_sides = if a == b { 1.0 } else { 2.0 };
            entries.pull_back(a, b, both_sides * by.factors[0][(a, b)], &mut by_task);
        }
        let mut derivatives = [&by.mean[..], &[by.noise.by_level()]].concat();
        derivatives.extend((0..self.task_noise.count()).map(|j| by.noise.at(j, j)));
        if let (Some(factor), OutputNoise::Matrix(by_noise)) = (self.factor(), &by.noise) {
            let half = product(by_noise.as_ref(), factor);
            derivatives.extend(half.row_iter().flat_map(|row| row.iter().map(|half| 2.0 * half)));
        }
        rest.iter_mut().zip(derivatives).for_each(|(sum, derivative)| *sum += derivative);
        Ok(())
    }
}

impl KroneckerMultiTaskGp {
    /// Fits the default model to raw data, with a column of `y` for each task.
    pub fn fit(x: impl Rows, y: impl Rows) -> Result<Self> {
        KroneckerMultiTask::new().builder().fit(x, y)
    }
}

impl<K: Kernel, Q: MatrixPrior, P: Prior + Clone> KroneckerMultiTaskGp<K, Q, P> {
    /// `B` of all tasks, on the scale of the transformed outcomes.
    pub fn task_covariance(&self) -> MatRef<'_, f64> {
        self.readout.own[0].as_ref()
    }

    /// `N` of all tasks, on the scale of the transformed outcomes.
    pub fn noise_covariance(&self) -> Mat<f64> {
        let (noise, m) = (&self.readout.solution.prior.noise, self.readout.outputs());
        Mat::from_fn(m, m, |a, b| noise.at(a, b))
    }
}
