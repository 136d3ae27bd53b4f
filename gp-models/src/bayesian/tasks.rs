//! Sampling any multi-task model.

use gp_core::fit::Evidence;
use gp_core::random::Rng;
use gp_core::{Real, Result};

use super::{Bayesian, BayesianBuilder, Engine, Member, MemberBuilder};
use crate::long_format::{LongFormat, TaskLayout};
use crate::mixture::MixtureModel;
use crate::model::{KernelRecipe, Model, Observations};
use crate::models::{MultiTaskBuilder, TaskMeanRecipe, TaskNoiseRecipe, TaskRecipe};

/// The evidence `E` of long rows, whose models have an output for each task.
#[derive(Clone)]
pub struct TaskEvidence<E> {
    inner: E,
    layout: TaskLayout,
}

impl<E: Evidence> Evidence for TaskEvidence<E> {
    type Params = E::Params;

    fn params(&self) -> &E::Params {
        self.inner.params()
    }

    fn params_mut(&mut self) -> &mut E::Params {
        self.inner.params_mut()
    }

    fn observations(&self) -> usize {
        self.inner.observations()
    }

    fn log_likelihood(&mut self, gradient: &mut [f64]) -> Result<f64> {
        self.inner.log_likelihood(gradient)
    }

    fn resolution(&self) -> f64 {
        self.inner.resolution()
    }
}

impl<E: Engine> Engine for TaskEvidence<E> {
    type Model = LongFormat<E::Model>;

    fn into_model(self) -> Result<Self::Model> {
        LongFormat::new(self.inner.into_model()?, self.layout)
    }
}

impl<M: Member> Member for LongFormat<M> {
    type Params = M::Params;
    type Evidence = TaskEvidence<M::Evidence>;

    fn params(&self) -> &M::Params {
        self.inner().params()
    }

    fn evidence(&self) -> Result<Self::Evidence> {
        Ok(TaskEvidence { inner: self.inner().evidence()?, layout: self.layout().clone() })
    }
}

impl<R: KernelRecipe, C: TaskRecipe, M: TaskMeanRecipe, L: TaskNoiseRecipe, T: Real> MemberBuilder
    for MultiTaskBuilder<R, C, M, L, T>
{
    fn evidence(self, data: &Observations<'_>) -> Result<<Self::Model as Member>::Evidence> {
        Self::evidence(self, data).map(|(inner, layout)| TaskEvidence { inner, layout })
    }

    fn draw_from_prior(model: &Self::Model, rng: &mut Rng) -> Result<[Vec<f64>; 2]> {
        model.inner().draw_from_prior(rng)
    }
}

impl<R, C, M, L, T> BayesianBuilder<MultiTaskBuilder<R, C, M, L, T>> {
    /// Replaces the kernel that the tasks share. It sees the rows without their task column.
    pub fn kernel<S: KernelRecipe>(
        self,
        kernel: S,
    ) -> BayesianBuilder<MultiTaskBuilder<S, C, M, L, T>> {
        self.map_members(|member| member.kernel(kernel))
    }
}

impl<M: Model> Bayesian<LongFormat<M>> {
    /// The ids of all tasks, ascending: the order of everything that is stored by task.
    pub fn tasks(&self) -> &[i64] {
        self.members()[0].tasks()
    }

    /// The id of each output.
    pub fn output_tasks(&self) -> &[i64] {
        self.members()[0].output_tasks()
    }

    /// A view whose outputs are these tasks, in this order. Its queries have no task column.
    pub fn for_tasks(&self, ids: &[i64]) -> Result<MixtureModel<LongFormat<&M>>> {
        MixtureModel::new(
            self.members().iter().map(|one| one.for_tasks(ids)).collect::<Result<_>>()?,
        )
    }
}
