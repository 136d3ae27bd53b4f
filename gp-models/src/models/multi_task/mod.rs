//! Exact models of several related tasks, on rows in long format.

mod builder;
mod features;
mod heterogeneous;
mod lcem;
mod recipes;

pub use builder::MultiTaskBuilder;
use faer::{Mat, MatRef};
pub use features::FeatureSpace;
use gp_core::fit::{Fit, FitReport};
use gp_core::kernel::{Kernel, PositiveIndex, Rbf, TaskCovariance};
use gp_core::likelihood::Likelihood;
use gp_core::mean::Mean;
use gp_core::prior::{AnyMatrixPrior, LogNormal};
use gp_core::task::{Coregional, TaskMean, TaskNoise};
use gp_core::{Real, Result};
pub use heterogeneous::{Heterogeneous, HeterogeneousGp};
pub use lcem::{EmbeddedTasks, LcemGp};
pub use recipes::{PerTask, PositiveTasks, TaskMeanRecipe, TaskNoiseRecipe, TaskRecipe};

use crate::dataset::MultiTaskDataset;
use crate::exact::{Gp, Hyperparameters};
use crate::long_format::{LongFormat, TaskLayout};
use crate::model::{DimensionScaledRbf, Observations, Setup};

/// The model that [`MultiTask`] builds: data kernel `K`, task covariance `B`, mean `M`, likelihood
/// `L`, and arithmetic in `T`.
pub type MultiTaskGp<
    K = Rbf<LogNormal>,
    B = PositiveIndex<AnyMatrixPrior>,
    M = TaskMean,
    L = TaskNoise,
    T = f64,
> = LongFormat<Gp<Coregional<K, B>, M, L, T>>;

/// The intrinsic coregionalisation model (Bonilla, Chai and Williams 2008). Choose it when related
/// tasks are measured at different points, so that one with few rows can learn from the others.
///
/// Each row has an integer task id in one column. The covariance is `k(x, x') · B[t][t']`, with a
/// dimension-scaled RBF `k`, a [`PositiveIndex`] `B`, and a mean and a noise level for each task.
/// It costs what a single-task model of all the rows does. [`LongFormat`] describes its queries.
///
/// ```
/// use gp_models::prelude::*;
///
/// // Task 7 is measured everywhere, and task 3, which is twice as large, at every third point.
/// let rows = (0..16).map(|i| (i, 7.0)).chain((0..16).step_by(3).map(|i| (i, 3.0)));
/// let x: Vec<[f64; 2]> = rows.map(|(i, task)| [f64::from(i) / 15.0, task]).collect();
/// let y: Vec<f64> = x.iter().map(|[x, task]| (6.0 * x).sin() * (11.0 - task) / 4.0).collect();
///
/// let gp: MultiTaskGp = MultiTask::new(-1).builder().fit(&x, &y)?;
/// let both = gp.predict(&[[0.3]])?; // tasks 3 and 7
/// assert!((both.mean()[0] - 2.0 * 1.8_f64.sin()).abs() < 0.1);
/// assert_eq!(gp.predict(&[[0.3, 7.0]])?.outputs(), 1);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct MultiTask<C = PositiveTasks> {
    task_feature: isize,
    all_tasks: Option<Vec<i64>>,
    output_tasks: Option<Vec<i64>>,
    validate_tasks: bool,
    covariance: C,
}

impl MultiTask {
    /// The model whose tasks are in column `task_feature`; a negative index counts from the end.
    pub fn new(task_feature: isize) -> Self {
        let covariance = PositiveTasks::default();
        Self { task_feature, all_tasks: None, output_tasks: None, validate_tasks: true, covariance }
    }

    /// The model of a data set's tasks; fit it with [`MultiTaskBuilder::fit_tasks`].
    pub fn of(data: &MultiTaskDataset) -> Self {
        let last = data.task_column() == data.target().x().ncols();
        Self::new(if last { -1 } else { data.task_column() as isize }).all_tasks(data.task_values())
    }

    /// The number of functions that the tasks share, from 1 to the default, the number of tasks.
    pub fn rank(mut self, rank: usize) -> Self {
        self.covariance.rank = Some(rank);
        self
    }

    /// Replaces `Beta(2.5, 1.5)` on each correlation by `NoPrior`, other
    /// [`Correlations`](gp_core::prior::Correlations), or an [`Lkj`](gp_core::prior::Lkj) prior.
    pub fn task_prior(mut self, prior: impl Into<AnyMatrixPrior>) -> Self {
        self.covariance.prior = Some(prior.into());
        self
    }

    /// Sets the prior unless the caller has.
    pub(super) fn or_task_prior(mut self, prior: impl Into<AnyMatrixPrior>) -> Self {
        self.covariance.prior.get_or_insert(prior.into());
        self
    }
}

impl<C> MultiTask<C> {
    /// The ids of all tasks, which may add some that have no rows to those in the data.
    pub fn all_tasks(self, ids: impl Into<Vec<i64>>) -> Self {
        Self { all_tasks: Some(ids.into()), ..self }
    }

    /// The tasks that are the model's outputs, in order. The default is all, ascending.
    pub fn output_tasks(self, ids: impl Into<Vec<i64>>) -> Self {
        Self { output_tasks: Some(ids.into()), ..self }
    }

    /// With `false`, an unknown task in a query is read as the first output task.
    pub fn validate_tasks(self, validate_tasks: bool) -> Self {
        Self { validate_tasks, ..self }
    }

    /// Replaces the task covariance, its rank and its prior. An
    /// [`Index`](gp_core::kernel::Index) also allows negative correlations.
    pub fn task_kernel<D: TaskRecipe>(self, covariance: D) -> MultiTask<D> {
        let Self { task_feature, all_tasks, output_tasks, validate_tasks, .. } = self;
        MultiTask { task_feature, all_tasks, output_tasks, validate_tasks, covariance }
    }

    /// The layout that these options give the training rows `x`.
    pub fn layout(&self, x: MatRef<'_, f64>) -> Result<TaskLayout> {
        let layout = TaskLayout::new(x, self.task_feature, self.all_tasks.as_deref())?;
        let layout = layout.validate_tasks(self.validate_tasks);
        self.output_tasks.iter().try_fold(layout, |layout, ids| layout.output_tasks(&ids[..]))
    }

    /// The builder with these options.
    pub fn builder(self) -> MultiTaskBuilder<DimensionScaledRbf, C> {
        MultiTaskBuilder::of(self, DimensionScaledRbf, PerTask, PerTask, Setup::default())
    }
}

impl<K: Kernel, B: TaskCovariance, M: Mean, L: Likelihood, T: Real> MultiTaskGp<K, B, M, L, T> {
    /// The covariance `B` that predictions use, between the transformed outcomes of
    /// [`Self::tasks`].
    pub fn task_covariance(&self) -> Result<Mat<f64>> {
        self.inner().kernel().task.task_matrix()
    }

    /// The hyperparameters, on the scale of the transformed data.
    pub fn params(&self) -> &Hyperparameters<Coregional<K, B>, M, L> {
        self.inner().params()
    }

    /// The long rows, as they were given.
    pub fn observations(&self) -> Observations<'_> {
        self.inner().observations()
    }

    /// How the fit ended.
    pub fn report(&self) -> &FitReport {
        self.inner().report()
    }

    /// The log marginal likelihood of the transformed outcomes.
    pub fn log_likelihood(&self) -> f64 {
        self.inner().log_likelihood()
    }

    /// [`Self::log_likelihood`] plus the log priors: what a fit maximises.
    pub fn log_posterior(&self) -> f64 {
        self.inner().log_posterior()
    }

    /// The model on the same data after `change` to its hyperparameters, in `O(n³)`.
    pub fn with_params(
        &self,
        change: impl FnOnce(&mut Hyperparameters<Coregional<K, B>, M, L>) -> Result<()>,
    ) -> Result<Self> {
        Ok(self.around(self.inner().with_params(change)?))
    }

    /// [`Gp::refit`]. A task that has gained its first rows now gets parameters of its own.
    pub fn refit(&self, fit: &Fit) -> Result<Self> {
        let unobserved = self.layout().unobserved(self.observations().x())?;
        let mut start = self.inner().clone();
        start.params.kernel.task.set_unobserved(&unobserved);
        Ok(self.around(start.refit(fit)?))
    }
}

static_assertions::assert_impl_all!(MultiTaskGp: Send, Sync, Clone);
