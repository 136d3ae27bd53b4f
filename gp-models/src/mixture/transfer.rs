//! Loading a mixture by name, and cutting it down to some outputs.

use gp_core::Result;

use super::MixtureModel;
use crate::model::{Import, Model, NamedState, Subset, Transfer};

/// The names of member `s` have the prefix `members.s`. The result has as many members as the state.
impl<M: Model + Transfer> Transfer for MixtureModel<M> {
    fn export(&self, prefix: &str, state: &mut NamedState) {
        for (s, member) in self.members.iter().enumerate() {
            member.export(&format!("{prefix}members.{s}."), state);
        }
    }

    fn import(&self, prefix: &str, source: &mut Import<'_>) -> Result<Self> {
        let name = |s: usize| format!("{prefix}members.{s}.");
        let count = match (0..).take_while(|&s| source.has_prefix(&name(s))).count() {
            0 => self.members.len(),
            given => given,
        };
        let import = |(s, member): (_, &M)| member.import(&name(s), source);
        Self::new((0..count).zip(self.members.iter().cycle()).map(import).collect::<Result<_>>()?)
    }
}

impl<M: Subset> Subset for MixtureModel<M> {
    fn select_outputs(&self, outputs: &[usize]) -> Result<Self> {
        Self::new(
            self.members.iter().map(|one| one.select_outputs(outputs)).collect::<Result<_>>()?,
        )
    }
}
