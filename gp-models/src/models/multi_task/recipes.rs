//! Parts of a multi-task model that wait to learn the tasks from the data.

use gp_core::Result;
use gp_core::kernel::{Kernel, PositiveIndex, TaskCovariance};
use gp_core::likelihood::Likelihood;
use gp_core::mean::Mean;
use gp_core::prior::{AnyMatrixPrior, Beta, Correlations};
use gp_core::task::{Coregional, TaskColumn, TaskMean, TaskNoise};

use crate::model::KernelRecipe;

/// A [`TaskCovariance`], or a description of one that waits to learn the number of tasks.
pub trait TaskRecipe {
    /// The covariance that it makes.
    type Covariance: TaskCovariance;

    /// The covariance of this many `tasks`.
    fn covariance_for(self, tasks: usize) -> Result<Self::Covariance>;
}

impl<B: TaskCovariance> TaskRecipe for B {
    type Covariance = B;

    fn covariance_for(self, _: usize) -> Result<B> {
        Ok(self)
    }
}

/// The default task covariance: a [`PositiveIndex`] whose first task has variance 1.
#[derive(Clone, Copy, Debug, Default)]
pub struct PositiveTasks {
    pub(super) rank: Option<usize>,
    /// `None` until the caller or a named model chooses.
    pub(super) prior: Option<AnyMatrixPrior>,
}

impl TaskRecipe for PositiveTasks {
    type Covariance = PositiveIndex<AnyMatrixPrior>;

    fn covariance_for(self, tasks: usize) -> Result<Self::Covariance> {
        let prior = self.prior.unwrap_or(Correlations::new(Beta::new(2.5, 1.5)).into());
        Ok(PositiveIndex::new(tasks, self.rank.unwrap_or(tasks)).with_prior(prior))
    }
}

/// The default mean and noise of a multi-task model: a [`TaskMean`] and a [`TaskNoise`].
#[derive(Clone, Copy, Debug, Default)]
pub struct PerTask;

/// A [`Mean`], or [`PerTask`].
pub trait TaskMeanRecipe {
    /// The mean that it makes.
    type Mean: Mean;

    /// The mean of these `tasks`.
    fn mean_for(self, tasks: &TaskColumn) -> Self::Mean;
}

impl<M: Mean> TaskMeanRecipe for M {
    type Mean = M;

    fn mean_for(self, _: &TaskColumn) -> M {
        self
    }
}

impl TaskMeanRecipe for PerTask {
    type Mean = TaskMean;

    fn mean_for(self, tasks: &TaskColumn) -> TaskMean {
        TaskMean::new(tasks.clone())
    }
}

/// A [`Likelihood`], or [`PerTask`].
pub trait TaskNoiseRecipe {
    /// The likelihood that it makes.
    type Likelihood: Likelihood;

    /// The likelihood of these `tasks`.
    fn likelihood_for(self, tasks: &TaskColumn) -> Self::Likelihood;
}

impl<L: Likelihood> TaskNoiseRecipe for L {
    type Likelihood = L;

    fn likelihood_for(self, _: &TaskColumn) -> L {
        self
    }
}

impl TaskNoiseRecipe for PerTask {
    type Likelihood = TaskNoise;

    fn likelihood_for(self, tasks: &TaskColumn) -> TaskNoise {
        TaskNoise::new(tasks.clone())
    }
}

pub(super) struct CoregionalRecipe<R, B> {
    pub(super) data: R,
    pub(super) data_reads_task: bool,
    pub(super) task: B,
    pub(super) tasks: TaskColumn,
}

impl<R: KernelRecipe, B: TaskCovariance> KernelRecipe for CoregionalRecipe<R, B> {
    type Kernel = Coregional<R::Kernel, B>;

    fn kernel_for(self, width: usize) -> Result<Self::Kernel> {
        let columns: Vec<_> =
            (0..width).filter(|&j| self.data_reads_task || j != self.tasks.column()).collect();
        Ok(Coregional::new(self.data.kernel_for(columns.len())?.on(columns), self.task, self.tasks))
    }

    fn comparable_columns(&self) -> Vec<Vec<usize>> {
        let mut groups = self.data.comparable_columns();
        for column in groups.iter_mut().flatten().filter(|_| !self.data_reads_task) {
            *column = column.saturating_add(usize::from(*column >= self.tasks.column()));
        }
        groups
    }
}
