use gp_core::kernel::{LatentTasks, TaskCovariance};
use gp_core::likelihood::Likelihood;
use gp_core::mean::Mean;
use gp_core::prior::Normal;
use gp_core::task::{TaskColumn, TaskMean};
use gp_core::{Real, Result};

use super::{
    BayesianSaas, BayesianSaasKernel, Lengthscales, MultiTask, MultiTaskBuilder, MultiTaskGp,
    TaskMeanRecipe, TaskRecipe,
};
use crate::bayesian::{Bayesian, BayesianBuilder, BayesianNoise};

/// The model that [`BayesianMultiTask`] builds, whose tasks share the kernel `K`.
pub type BayesianMultiTaskGp<K = BayesianSaasKernel> =
    Bayesian<MultiTaskGp<K, LatentTasks, TaskMean<Normal>, BayesianNoise>>;

/// [`BayesianSaas`] on the features times the correlation of [`LatentTasks`], sampled by NUTS.
/// Choose it for related tasks with many columns and few rows.
///
/// Each task has a constant mean, and all share one noise level. A task without rows keeps the
/// priors of its mean and its embedding. Rows and queries are those of a [`MultiTask`] model.
///
/// ```
/// use gp_models::prelude::*;
///
/// let x: Vec<[f64; 2]> = (0..12).map(|i| [f64::from(i) / 11.0, f64::from(i % 2)]).collect();
/// let y: Vec<f64> = x.iter().map(|[x, task]| (4.0 * x).sin() + task).collect();
/// let gp: BayesianMultiTaskGp = BayesianMultiTask::new(-1).rank(1).builder().fit(&x, &y)?;
/// let both = gp.predict(&[[0.5]])?;
/// assert!(both.mean()[0] < both.mean()[1]);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct BayesianMultiTask {
    tasks: MultiTask,
    rank: LatentRank,
    saas: BayesianSaas,
}

impl BayesianMultiTask {
    /// The model whose tasks are in column `task_feature`; a negative index counts from the end.
    pub fn new(task_feature: isize) -> Self {
        Self::of(MultiTask::new(task_feature))
    }

    /// The model with the task column, all tasks, output tasks and validation of `tasks`, but not
    /// its task covariance.
    pub fn of(tasks: MultiTask) -> Self {
        Self { tasks, rank: LatentRank(None), saas: BayesianSaas::new() }
    }

    /// The width of the embedding, from 1 to the default, the number of tasks.
    pub fn rank(self, rank: usize) -> Self {
        Self { rank: LatentRank(Some(rank)), ..self }
    }

    /// Takes the priors of the shared kernel and of the noise from `saas`.
    pub fn saas(self, saas: BayesianSaas) -> Self {
        Self { saas, ..self }
    }

    /// The builder with this model's defaults. Its `kernel` puts the tasks on another base model.
    pub fn builder(
        self,
    ) -> BayesianBuilder<MultiTaskBuilder<BayesianSaas, LatentRank, NormalPerTask, BayesianNoise>>
    {
        let members = self.tasks.task_kernel(self.rank).builder().kernel(self.saas);
        BayesianBuilder::new(members.mean(NormalPerTask).likelihood(self.saas.noise()))
    }
}

/// [`LatentTasks`] of this rank, or of full rank, before they know their number.
#[derive(Clone, Copy, Debug, Default)]
pub struct LatentRank(pub Option<usize>);

impl TaskRecipe for LatentRank {
    type Covariance = LatentTasks;

    fn covariance_for(self, tasks: usize) -> Result<LatentTasks> {
        Ok(LatentTasks::new(tasks, self.0.unwrap_or(tasks)))
    }
}

/// A constant mean for each task, with the prior `Normal(0, 1)`.
#[derive(Clone, Copy, Debug, Default)]
pub struct NormalPerTask;

impl TaskMeanRecipe for NormalPerTask {
    type Mean = TaskMean<Normal>;

    fn mean_for(self, tasks: &TaskColumn) -> Self::Mean {
        TaskMean::new(tasks.clone()).with_prior(Normal::new(0.0, 1.0))
    }
}

impl<K: Lengthscales, B: TaskCovariance, M: Mean, L: Likelihood, T: Real>
    Bayesian<MultiTaskGp<K, B, M, L, T>>
{
    /// The median over draws of the lengthscale of each column but the task's.
    pub fn median_lengthscales(&self) -> Vec<f64> {
        self.median(|gp| gp.inner().kernel().data.inner.lengthscales())
    }
}
