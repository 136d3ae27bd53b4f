use gp_core::kernel::{PositiveIndex, TaskConditional};
use gp_core::prior::AnyMatrixPrior;
use gp_core::task::{Coregional, TaskColumn, TaskMean, TaskNoise};
use gp_core::{Error, Result};

use super::{FeatureSpace, MultiTask, MultiTaskGp};
use crate::dataset::FeatureUnion;
use crate::exact::ExactEvidence;
use crate::long_format::{LongFormat, TaskLayout};
use crate::model::{Configure, Observations, Setup};

/// A block that few rows inform has poor maxima, at which it mimics noise.
const RESTARTS: usize = 3;

/// The model that [`Heterogeneous`] builds.
pub type HeterogeneousGp = MultiTaskGp<TaskConditional>;

type Evidence =
    ExactEvidence<Coregional<TaskConditional, PositiveIndex<AnyMatrixPrior>>, TaskMean, TaskNoise>;

/// The multi-task model of tasks with different features, on a [`TaskConditional`] kernel. Choose
/// it to carry earlier experiments over to a target whose search space only overlaps theirs.
///
/// Task 0 is the target and the only output; it may have no rows. Queries have its columns only.
/// So do new observations, unless they are the full rows of [`FeatureSpace::place`], which is also
/// what input transforms and `bounds` see.
///
/// It takes one set of observations a task, so it is its own builder; [`Configure`] applies.
///
/// ```
/// use gp_models::prelude::*;
///
/// // The target has features 0 and 1; an earlier experiment had 0 and 2.
/// let rows = |n: i32| (0..n).map(move |i| [f64::from(i) / f64::from(n), f64::from(i % 3)]);
/// let (target, source): (Vec<_>, Vec<_>) = (rows(6).collect(), rows(20).collect());
/// let f = |x: &Vec<[f64; 2]>| x.iter().map(|x| (5.0 * x[0]).sin()).collect::<Vec<_>>();
/// let (target_y, source_y) = (f(&target), f(&source));
///
/// let tasks = [Observations::new(&target, &target_y)?, Observations::new(&source, &source_y)?];
/// let gp: HeterogeneousGp = Heterogeneous::new([[0, 1], [0, 2]], 3).fit_to(&tasks)?;
/// assert!((gp.predict(&[[0.4, 1.0]])?.mean()[0] - 2.0_f64.sin()).abs() < 0.1);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Heterogeneous {
    feature_indices: Vec<Vec<usize>>,
    width: usize,
    tasks: MultiTask,
    saas_prior: bool,
    combinatorial: bool,
    setup: Setup,
}

impl Heterogeneous {
    /// The model in which column `j` of task `t` is column `feature_indices[t][j]` of `width`.
    pub fn new<C: Into<Vec<usize>>>(
        feature_indices: impl IntoIterator<Item = C>,
        width: usize,
    ) -> Self {
        Self {
            feature_indices: feature_indices.into_iter().map(C::into).collect(),
            width,
            tasks: MultiTask::new(-1),
            saas_prior: true,
            combinatorial: true,
            setup: Setup::default(),
        }
    }

    /// The model of a data set's features, matched by name; fit it with [`Self::fit_union`].
    pub fn of(union: &FeatureUnion<'_>) -> Self {
        Self::new(union.feature_indices().iter().cloned(), union.feature_names().len())
    }

    /// See [`MultiTask::rank`].
    pub fn rank(self, rank: usize) -> Self {
        Self { tasks: self.tasks.rank(rank), ..self }
    }

    /// See [`MultiTask::task_prior`].
    pub fn task_prior(self, prior: impl Into<AnyMatrixPrior>) -> Self {
        Self { tasks: self.tasks.task_prior(prior), ..self }
    }

    /// With `false`, the blocks of features have no prior.
    pub fn saas_prior(self, saas_prior: bool) -> Self {
        Self { saas_prior, ..self }
    }

    /// With `false`, the kernel has no term that compares the tasks' sets of features.
    pub fn combinatorial_kernel(self, combinatorial: bool) -> Self {
        Self { combinatorial, ..self }
    }

    /// The mapping of each task's rows to full rows that a model of these `tasks` uses.
    pub fn feature_space(&self, tasks: &[Observations<'_>]) -> Result<FeatureSpace> {
        FeatureSpace::new(self.feature_indices.clone(), self.width, tasks)
    }

    /// See [`MultiTaskBuilder::evidence`](super::MultiTaskBuilder::evidence).
    pub fn evidence(self, tasks: &[Observations<'_>]) -> Result<(Evidence, TaskLayout)> {
        let space = self.feature_space(tasks)?;
        let stacked = space.stack(tasks)?;
        if stacked.x.nrows() == 0 {
            return Err(Error::Empty { argument: "tasks" });
        }
        let kernel = TaskConditional::new(&self.feature_indices, self.width)?;
        let kernel = if self.saas_prior { kernel } else { kernel.without_saas_prior() };
        let kernel = if self.combinatorial { kernel } else { kernel.without_combinatorial() };
        let column = TaskColumn::new(self.width, (0..).take(tasks.len()).collect::<Vec<_>>());
        let layout = TaskLayout::target_only(column, self.feature_indices[0].clone(), space.blank);
        let mut builder = self.tasks.builder().kernel(kernel);
        *builder.setup() = self.setup;
        Ok((builder.evidence_in(&layout, true, &stacked.observations()?)?, layout))
    }

    /// The model with its hyperparameters fitted to `tasks`, each in its own columns. It is the best
    /// of four climbs, unless the fit options choose an optimiser.
    pub fn fit_to(self, tasks: &[Observations<'_>]) -> Result<HeterogeneousGp> {
        let fit = self.setup.fit.with_planned_restarts(RESTARTS).unwrap_or(self.setup.fit.clone());
        let (evidence, layout) = self.evidence(tasks)?;
        LongFormat::new(evidence.fit(&fit)?, layout)
    }

    /// The model on `tasks` with its hyperparameters at their starting values.
    pub fn build_on(self, tasks: &[Observations<'_>]) -> Result<HeterogeneousGp> {
        let (evidence, layout) = self.evidence(tasks)?;
        LongFormat::new(evidence.into_model()?, layout)
    }

    /// [`Self::fit_to`] for a data set's tasks, which are numbered in their order in `union`.
    pub fn fit_union(self, union: &FeatureUnion<'_>) -> Result<HeterogeneousGp> {
        self.fit_to(&union.tasks().iter().map(|task| task.observations()).collect::<Vec<_>>())
    }
}

impl Configure for Heterogeneous {
    fn setup(&mut self) -> &mut Setup {
        &mut self.setup
    }
}
