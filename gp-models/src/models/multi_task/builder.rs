use std::marker::PhantomData;

use gp_core::kernel::TaskCovariance;
use gp_core::linalg::check_memory;
use gp_core::mean::Mean;
use gp_core::task::Coregional;
use gp_core::{Error, Real, Result};

use super::recipes::CoregionalRecipe;
use super::{
    FeatureSpace, MultiTask, PerTask, PositiveTasks, TaskMeanRecipe, TaskNoiseRecipe, TaskRecipe,
};
use crate::dataset::MultiTaskDataset;
use crate::exact::{ExactEvidence, Gp, GpBuilder};
use crate::long_format::{LongFormat, TaskLayout};
use crate::model::{Builder, Configure, DimensionScaledRbf, KernelRecipe, Observations, Setup};

/// An unfitted [`MultiTaskGp`](super::MultiTaskGp). [`Configure`] has its transforms and fit
/// options, and [`Builder`] ends it.
///
/// Input transforms and `bounds` see all columns, that of the task included. By default each task's
/// outcomes are standardised by its own rows, or by all rows where it has too few;
/// [`Configure::standardize`] pools them instead.
#[derive(Clone, Debug)]
#[must_use]
pub struct MultiTaskBuilder<
    R = DimensionScaledRbf,
    C = PositiveTasks,
    M = PerTask,
    L = PerTask,
    T = f64,
> {
    options: MultiTask<C>,
    kernel: R,
    mean: M,
    likelihood: L,
    setup: Setup,
    precision: PhantomData<T>,
}

type KernelOf<R, C> = Coregional<<R as KernelRecipe>::Kernel, <C as TaskRecipe>::Covariance>;
type EvidenceOf<R, C, M, L, T> = ExactEvidence<
    KernelOf<R, C>,
    <M as TaskMeanRecipe>::Mean,
    <L as TaskNoiseRecipe>::Likelihood,
    T,
>;

impl<R, C, M, L, T> MultiTaskBuilder<R, C, M, L, T> {
    pub(super) fn of(
        options: MultiTask<C>,
        kernel: R,
        mean: M,
        likelihood: L,
        setup: Setup,
    ) -> Self {
        Self { options, kernel, mean, likelihood, setup, precision: PhantomData }
    }

    /// Replaces the kernel that the tasks share. It sees the rows without their task column.
    pub fn kernel<S: KernelRecipe>(self, kernel: S) -> MultiTaskBuilder<S, C, M, L, T> {
        MultiTaskBuilder::of(self.options, kernel, self.mean, self.likelihood, self.setup)
    }

    /// Replaces the constant for each task by another prior mean, which sees all columns.
    pub fn mean<N: TaskMeanRecipe>(self, mean: N) -> MultiTaskBuilder<R, C, N, L, T> {
        MultiTaskBuilder::of(self.options, self.kernel, mean, self.likelihood, self.setup)
    }

    /// Replaces the noise level for each task: `Noise::default()` is one level for all.
    pub fn likelihood<N: TaskNoiseRecipe>(self, likelihood: N) -> MultiTaskBuilder<R, C, M, N, T> {
        MultiTaskBuilder::of(self.options, self.kernel, self.mean, likelihood, self.setup)
    }

    /// Computes covariances and factors in `U`; see [`GpBuilder::precision`].
    pub fn precision<U: Real>(self) -> MultiTaskBuilder<R, C, M, L, U> {
        MultiTaskBuilder::of(self.options, self.kernel, self.mean, self.likelihood, self.setup)
    }
}

impl<R: KernelRecipe, C: TaskRecipe, M: TaskMeanRecipe, L: TaskNoiseRecipe, T: Real>
    MultiTaskBuilder<R, C, M, L, T>
{
    /// The log marginal likelihood of `data` as a function of the hyperparameters, and the layout
    /// with which [`LongFormat::new`] makes a multi-task model of its result.
    pub fn evidence(
        self,
        data: &Observations<'_>,
    ) -> Result<(EvidenceOf<R, C, M, L, T>, TaskLayout)> {
        data.require_data()?;
        Error::check_size("y", "columns", 1, data.y().ncols())?;
        let layout = self.options.layout(data.x())?;
        Ok((self.evidence_in(&layout, false, data)?, layout))
    }

    /// Fits the tasks of a data set. If their features differ, queries have all of
    /// [`feature_union`](MultiTaskDataset::feature_union)'s, and a value is fitted for each that a
    /// task lacks.
    pub fn fit_tasks(mut self, data: &MultiTaskDataset) -> Result<<Self as Builder>::Model> {
        if data.has_common_features() {
            return self.fit_dataset(&data.stacked()?);
        }
        let union = data.feature_union()?;
        let tasks: Vec<_> = union.tasks().iter().map(|task| task.observations()).collect();
        let (indices, width) = (union.feature_indices().to_vec(), union.feature_names().len());
        let mut stacked = FeatureSpace::new(indices, width, &tasks)?.stack(&tasks)?;
        let numbers = stacked.x.col_as_slice_mut(width).iter_mut();
        numbers.for_each(|task| *task = union.task_values()[*task as usize] as f64);
        let mut imputation = union.imputation();
        if !self.setup.chose_inputs() {
            (self, imputation) = (self.normalize(), imputation.bounds([(0.0, 1.0)]));
        }
        self.input_transform(imputation).fit_to(&stacked.observations()?)
    }

    pub(super) fn evidence_in(
        self,
        layout: &TaskLayout,
        data_reads_task: bool,
        data: &Observations<'_>,
    ) -> Result<EvidenceOf<R, C, M, L, T>> {
        let (tasks, mut setup) = (layout.tasks(), self.setup);
        let advice = "check that `task_feature` is the column of the tasks";
        check_memory::<f64>("the task covariance", 4 * (tasks.ids().len() as u128).pow(2), advice)?;
        let mut task = self.options.covariance.covariance_for(tasks.ids().len())?;
        task.set_unobserved(&layout.unobserved(data.x())?);
        // Pooling first changes nothing but for a task with too few rows for statistics of its own.
        if setup.outcome_steps().is_none() && !M::Mean::HAS_UNITS {
            setup = setup.standardize().outcome_transform(layout.stratified_standardize());
        }
        let kernel =
            CoregionalRecipe { data: self.kernel, data_reads_task, task, tasks: tasks.clone() };
        let (mean, likelihood) = (self.mean.mean_for(tasks), self.likelihood.likelihood_for(tasks));
        GpBuilder::of(kernel, mean, likelihood, setup).evidence(data)
    }
}

impl<R, C, M, L, T> Configure for MultiTaskBuilder<R, C, M, L, T> {
    fn setup(&mut self) -> &mut Setup {
        &mut self.setup
    }
}

impl<R: KernelRecipe, C: TaskRecipe, M: TaskMeanRecipe, L: TaskNoiseRecipe, T: Real> Builder
    for MultiTaskBuilder<R, C, M, L, T>
{
    type Model = LongFormat<Gp<KernelOf<R, C>, M::Mean, L::Likelihood, T>>;

    fn fit_to(self, data: &Observations<'_>) -> Result<Self::Model> {
        let fit = self.setup.fit.clone();
        let (evidence, layout) = self.evidence(data)?;
        LongFormat::new(evidence.fit(&fit)?, layout)
    }

    fn build_on(self, data: &Observations<'_>) -> Result<Self::Model> {
        let (evidence, layout) = self.evidence(data)?;
        LongFormat::new(evidence.into_model()?, layout)
    }
}
