use std::fmt;
use std::ops::Range;

use gp_core::{Error, Result, threads};

use super::{OneOf, each};
use crate::model::{
    Builder, Condition, Import, Model, NamedState, Observations, Persist, Subset, Transfer,
};

/// Independent models on one input space, with their outputs side by side. Choose it when
/// outcomes were measured at different points, or need different models.
///
/// The covariance is block diagonal by member, and every operation costs the sum of the members'.
///
/// ```
/// use gp_models::prelude::*;
///
/// let objective = SingleTaskGp::fit(&[0.0, 0.4, 1.0], &[0.0, 1.0, 0.5])?;
/// let constraint = Nubo::builder().fit(&[0.1, 0.9], &[-1.0, 2.0])?;
/// let list = ModelList::new((objective, constraint))?;
/// assert_eq!(list.predict(&[0.2, 0.7])?.mean().len(), 2 * 2);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone)]
pub struct ModelList<M> {
    members: Vec<M>,
    /// The first output of each member, and then their total.
    starts: Vec<usize>,
}

/// The members of a [`ModelList`]: a vector or array of one type, or a tuple of two to six types.
pub trait Members {
    /// The one type that they all become.
    type Member;

    /// The members in order.
    fn into_members(self) -> Vec<Self::Member>;
}

impl<M> Members for Vec<M> {
    type Member = M;

    fn into_members(self) -> Self {
        self
    }
}

impl<M, const N: usize> Members for [M; N] {
    type Member = M;

    fn into_members(self) -> Vec<M> {
        self.into()
    }
}

impl<A, B> Members for (A, B) {
    type Member = OneOf<A, B>;

    fn into_members(self) -> Vec<Self::Member> {
        vec![OneOf::First(self.0), OneOf::Second(self.1)]
    }
}

macro_rules! longer_tuples {
    ($(($($rest:ident $index:tt),*))*) => {$(
        impl<A, $($rest),*> Members for (A, $($rest),*) {
            type Member = OneOf<A, <($($rest),*) as Members>::Member>;

            fn into_members(self) -> Vec<Self::Member> {
                let rest = ($(self.$index),*).into_members().into_iter().map(OneOf::Second);
                std::iter::once(OneOf::First(self.0)).chain(rest).collect()
            }
        }
    )*};
}
longer_tuples!((B 1, C 2) (B 1, C 2, D 3) (B 1, C 2, D 3, E 4) (B 1, C 2, D 3, E 4, F 5));

impl<M: Model> ModelList<M> {
    /// The list of one or more `members`, whose queries must have the same width.
    pub fn new(members: impl Members<Member = M>) -> Result<Self> {
        let members = members.into_members();
        let width = members.first().ok_or(Error::Empty { argument: "members" })?.input_width();
        let mut starts = vec![0];
        for member in &members {
            Error::check_size("members", "inputs", width, member.input_width())?;
            starts.push(starts[starts.len() - 1] + member.output_count());
        }
        Ok(Self { members, starts })
    }

    /// Fits each builder to its own data, in parallel.
    pub fn fit<'a, B: Builder<Model = M> + Send>(
        members: impl IntoIterator<Item = (B, Observations<'a>)>,
    ) -> Result<Self> {
        let fitted = threads::map(members, |(builder, data)| builder.fit_to(&data));
        Self::new(fitted.into_iter().collect::<Result<Vec<_>>>()?)
    }

    /// The list of what `change` makes of each member and its position, such as a refit. It runs
    /// in parallel.
    pub fn map<N: Model>(
        &self,
        change: impl Fn(usize, &M) -> Result<N> + Send + Sync,
    ) -> Result<ModelList<N>> {
        let members = threads::map(self.members.iter().enumerate(), |(i, one)| change(i, one));
        ModelList::new(members.into_iter().collect::<Result<Vec<_>>>()?)
    }
}

impl<M> ModelList<M> {
    /// The members; there is at least one.
    pub fn members(&self) -> &[M] {
        &self.members
    }

    /// The members, to change in ways that keep their shapes.
    pub(crate) fn members_mut(&mut self) -> &mut [M] {
        &mut self.members
    }

    /// Gives the members back.
    pub fn into_members(self) -> Vec<M> {
        self.members
    }

    /// The only member, as after a [subset](Subset::subset) that keeps just one; otherwise the list.
    pub fn into_single(mut self) -> Result<M, Self> {
        if self.members.len() == 1 { Ok(self.members.remove(0)) } else { Err(self) }
    }

    /// Which of the list's outputs belong to each member.
    pub fn output_ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.starts.windows(2).map(|ends| ends[0]..ends[1])
    }

    /// The member that has an `output` in range, and the output's place in it.
    pub(super) fn locate(&self, output: usize) -> (usize, usize) {
        let member = self.starts.partition_point(|&start| start <= output) - 1;
        (member, output - self.starts[member])
    }

    pub(super) fn starts(&self) -> &[usize] {
        &self.starts
    }

    pub(super) fn outputs_of(&self, member: usize) -> Range<usize> {
        self.starts[member]..self.starts[member + 1]
    }

    pub(super) fn total_outputs(&self) -> usize {
        self.starts[self.members.len()]
    }
}

/// Every member takes its own columns of the new outcomes, at the same inputs.
impl<M: Condition> Condition for ModelList<M> {
    fn absorb(&mut self, new: &Observations<'_>) -> Result<()> {
        *self = self.conditioned(new)?;
        Ok(())
    }

    fn conditioned(&self, new: &Observations<'_>) -> Result<Self> {
        if new.len() == 0 {
            return Ok(self.clone());
        }
        Error::check_size("y", "columns", self.total_outputs(), new.y().ncols())?;
        let parts = self.members.iter().zip(self.output_ranges());
        let members = each(parts, new.len(), |(member, outputs)| {
            let own = new.outputs(outputs.start, outputs.len());
            member.conditioned(&own).map_err(|error| in_outputs_from(error, outputs.start))
        })?;
        Ok(Self { members, starts: self.starts.clone() })
    }
}

impl<M: Condition> ModelList<M> {
    /// A copy in which each member has taken its own entry of `new`, which may have no rows.
    pub fn conditioned_each(&self, new: &[Observations<'_>]) -> Result<Self> {
        Error::check_size("new", "entries", self.members.len(), new.len())?;
        let rows = new.iter().map(Observations::len).sum::<usize>() / new.len();
        let members = each(self.members.iter().zip(new), rows, |(one, new)| one.conditioned(new))?;
        Ok(Self { members, starts: self.starts.clone() })
    }

    /// Adds `new` to one `member` in place. An error leaves the list as it was.
    pub fn absorb_into(&mut self, member: usize, new: &Observations<'_>) -> Result<()> {
        gp_core::rows::check_indices("member", &[member], self.members.len())?;
        self.members[member].absorb(new)
    }
}

/// Restates an error about a member's outcomes in terms of the list's.
fn in_outputs_from(mut error: Error, first: usize) -> Error {
    if let Error::Domain { argument: "y" | "y_var", column, .. } = &mut error {
        *column += first;
    }
    error
}

/// Members with no chosen output are dropped. A list of one member predicts as that member does,
/// and [`ModelList::into_single`] takes it out.
impl<M: Subset> Subset for ModelList<M> {
    fn select_outputs(&self, outputs: &[usize]) -> Result<Self> {
        gp_core::rows::check_indices("outputs", outputs, self.total_outputs())?;
        let located: Vec<_> = outputs.iter().map(|&output| self.locate(output)).collect();
        let (mut members, mut seen) = (Vec::new(), vec![false; self.members.len()]);
        for run in located.chunk_by(|a, b| a.0 == b.0) {
            let (index, own): (_, Vec<_>) = (run[0].0, run.iter().map(|place| place.1).collect());
            let member = &self.members[index];
            if std::mem::replace(&mut seen[index], true) && !member.has_independent_outputs() {
                let problem =
                    format!("those of member {index} are correlated and must be adjacent");
                return Err(Error::option("outputs", problem));
            }
            members.push(member.select_outputs(&own)?);
        }
        Self::new(members)
    }

    fn has_independent_outputs(&self) -> bool {
        self.members.iter().all(M::has_independent_outputs)
    }
}

impl<M: Model + Persist> Persist for ModelList<M> {
    type State = Vec<M::State>;
    const KIND: &'static str = "list";

    fn state(&self) -> Self::State {
        self.members.iter().map(M::state).collect()
    }

    fn signature(state: &Self::State) -> String {
        joint_signature::<M>(state)
    }

    fn restore(state: Self::State) -> Result<Self> {
        Self::new(state.into_iter().map(M::restore).collect::<Result<Vec<_>>>()?)
    }
}

/// The signature of a collection, in which a run of equal members counts once.
pub(super) fn joint_signature<'a, M: Persist<State: 'a>>(
    states: impl IntoIterator<Item = &'a M::State>,
) -> String {
    let mut signatures: Vec<_> = states.into_iter().map(M::signature).collect();
    signatures.dedup();
    format!("{}: {}", M::KIND, signatures.join("; "))
}

/// The names of member `i` have the prefix `models.i`.
impl<M: Model + Transfer> Transfer for ModelList<M> {
    fn export(&self, prefix: &str, state: &mut NamedState) {
        for (i, member) in self.members.iter().enumerate() {
            member.export(&format!("{prefix}models.{i}."), state);
        }
    }

    fn import(&self, prefix: &str, source: &mut Import<'_>) -> Result<Self> {
        let import = |(i, member): (_, &M)| member.import(&format!("{prefix}models.{i}."), source);
        Self::new(self.members.iter().enumerate().map(import).collect::<Result<Vec<_>>>()?)
    }
}

impl<M: fmt::Display> fmt::Display for ModelList<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "List of {} models with {} outputs", self.members.len(), self.total_outputs())?;
        self.members.iter().enumerate().try_for_each(|(i, one)| write!(f, "\nmodel {i}: {one}"))
    }
}

impl<M: fmt::Debug> fmt::Debug for ModelList<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ModelList").field(&self.members).finish()
    }
}
