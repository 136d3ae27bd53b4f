use std::fmt;

use gp_core::rows::Rows;
use gp_core::{Error, Result, threads};

use super::model_list::joint_signature;
use super::{ModelList, each};
use crate::model::{
    Builder, Condition, Import, Model, NamedState, Observations, Persist, Predict, Prediction,
    Query, Transfer,
};
use crate::posterior::Posterior;

/// Models of one shape, each with its own data set, parameters and transform statistics. Choose it
/// for the folds of a cross-validation, or for many small problems at once.
///
/// Arguments come as one for each model or one for all; a batch of one model takes any number.
/// The work runs in parallel.
///
/// ```
/// use gp_models::prelude::*;
///
/// let (x, first, second) = ([0.0, 0.4, 1.0], [0.0, 1.0, 0.5], [9.0, 7.0, 8.0]);
/// let data = [Observations::new(&x, &first)?, Observations::new(&x, &second)?];
/// let batch = ModelBatch::fit(Gp::builder(), &data)?;
/// let predictions = batch.predict(&[[0.2, 0.7]])?;
/// assert!(predictions[0].mean()[0] < predictions[1].mean()[0]);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ModelBatch<M> {
    members: Vec<M>,
}

/// Pairs `a` with `b`, repeating either if it has one entry.
fn broadcast<'a, 'b, A, B>(
    argument: &'static str,
    a: &'a [A],
    b: &'b [B],
) -> Result<impl ExactSizeIterator<Item = (&'a A, &'b B)>> {
    if b.is_empty() || (a.len() != 1 && b.len() != 1) {
        Error::check_size(argument, "batches", a.len(), b.len())?;
    }
    Ok((0..a.len().max(b.len())).map(|i| (&a[i % a.len()], &b[i % b.len()])))
}

impl<M: Model> ModelBatch<M> {
    /// The batch of one or more `members`, which must agree in their inputs and outputs.
    pub fn new(members: Vec<M>) -> Result<Self> {
        let first = members.first().ok_or(Error::Empty { argument: "members" })?;
        for member in &members {
            Error::check_size("members", "inputs", first.input_width(), member.input_width())?;
            Error::check_size("members", "outputs", first.output_count(), member.output_count())?;
        }
        Ok(Self { members })
    }

    /// Fits `builder` to each data set. They may differ in their numbers of rows.
    pub fn fit<B>(builder: B, data: &[Observations<'_>]) -> Result<Self>
    where
        B: Builder<Model = M> + Clone + Sync,
    {
        Self::collect(threads::map(data, |data| builder.clone().fit_to(data)))
    }

    /// [`Self::fit`] with the hyperparameters as given.
    pub fn build<B>(builder: B, data: &[Observations<'_>]) -> Result<Self>
    where
        B: Builder<Model = M> + Clone + Sync,
    {
        Self::collect(threads::map(data, |data| builder.clone().build_on(data)))
    }

    fn collect(members: Vec<Result<M>>) -> Result<Self> {
        Self::new(members.into_iter().collect::<Result<_>>()?)
    }

    /// The batch of what `change` makes of each model and its position, such as a refit.
    pub fn map<N: Model>(
        &self,
        change: impl Fn(usize, &M) -> Result<N> + Send + Sync,
    ) -> Result<ModelBatch<N>> {
        ModelBatch::collect(threads::map(self.members.iter().enumerate(), |(i, m)| change(i, m)))
    }

    /// Each model's [`Predict::predict`] at its own set of points, or at the only one.
    pub fn predict<X: Rows + Sync>(&self, x: &[X]) -> Result<Vec<Prediction>> {
        self.predict_with(x, &Query::default())
    }

    /// [`Self::predict`] for some outputs, or with given variances as the noise.
    pub fn predict_with<X: Rows + Sync>(&self, x: &[X], query: &Query) -> Result<Vec<Prediction>> {
        self.ask(x, |model, x| model.predict_with(x, query))
    }

    /// Each model's joint posterior at its own set of points, or at the only one.
    pub fn posteriors<X: Rows + Sync>(
        &self,
        x: &[X],
        query: &Query,
    ) -> Result<Vec<Posterior<'static>>> {
        self.ask(x, |model, x| model.posterior_with(x, query))
    }

    fn ask<X: Rows + Sync, A: Send>(
        &self,
        x: &[X],
        answer: impl Fn(&M, faer::MatRef<'_, f64>) -> Result<A> + Send + Sync,
    ) -> Result<Vec<A>> {
        let tables = x.iter().map(|x| x.table("x")).collect::<Result<Vec<_>>>()?;
        let pairs = broadcast("x", &self.members, &tables)?;
        each(pairs, tables[0].view().nrows(), |(model, x)| answer(model, x.view()))
    }
}

impl<M> ModelBatch<M> {
    /// The models; there is at least one.
    pub fn members(&self) -> &[M] {
        &self.members
    }

    /// Gives the models back.
    pub fn into_members(self) -> Vec<M> {
        self.members
    }

    /// The number of models.
    pub fn batch_size(&self) -> usize {
        self.members.len()
    }
}

impl<M: Condition> ModelBatch<M> {
    /// A batch in which each model has taken its own entry of `new`, or the only one.
    pub fn conditioned(&self, new: &[Observations<'_>]) -> Result<Self> {
        let pairs = broadcast("new", &self.members, new)?;
        Ok(Self { members: each(pairs, new[0].len(), |(model, new)| model.conditioned(new))? })
    }
}

impl<M: Model + Clone> ModelBatch<ModelList<M>> {
    /// The batch whose list `i` has model `i` of each of `batches`, whose sizes must be equal or 1.
    pub fn of_lists(batches: &[ModelBatch<M>]) -> Result<Self> {
        let size = batches.iter().map(ModelBatch::batch_size).max().unwrap_or(0);
        for batch in batches.iter().filter(|batch| batch.batch_size() != 1) {
            Error::check_size("batches", "models", size, batch.batch_size())?;
        }
        let list = |i: usize| {
            let pick = |batch: &ModelBatch<M>| batch.members[i % batch.batch_size()].clone();
            ModelList::new(batches.iter().map(pick).collect::<Vec<_>>())
        };
        Self::collect((0..size).map(list).collect())
    }
}

impl<M: Model + Persist> Persist for ModelBatch<M> {
    type State = Vec<M::State>;
    const KIND: &'static str = "batch";

    fn state(&self) -> Self::State {
        self.members.iter().map(M::state).collect()
    }

    fn signature(state: &Self::State) -> String {
        joint_signature::<M>(state)
    }

    fn restore(state: Self::State) -> Result<Self> {
        Self::collect(state.into_iter().map(M::restore).collect())
    }
}

/// The names of model `i` have the prefix `batch.i`.
impl<M: Model + Transfer> Transfer for ModelBatch<M> {
    fn export(&self, prefix: &str, state: &mut NamedState) {
        for (i, member) in self.members.iter().enumerate() {
            member.export(&format!("{prefix}batch.{i}."), state);
        }
    }

    fn import(&self, prefix: &str, source: &mut Import<'_>) -> Result<Self> {
        let import = |(i, member): (_, &M)| member.import(&format!("{prefix}batch.{i}."), source);
        Self::collect(self.members.iter().enumerate().map(import).collect())
    }
}

impl<M: fmt::Display> fmt::Display for ModelBatch<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Batch of {} models", self.members.len())?;
        self.members.iter().enumerate().try_for_each(|(i, one)| write!(f, "\nmodel {i}: {one}"))
    }
}
