//! How models made of other models pass a fantasy on to their parts.

use faer::MatRef;
use gp_core::Result;

use super::{Fantasize, Fantasy};
use crate::list::ModelList;
use crate::mixture::MixtureModel;
use crate::model::Query;
use crate::posterior::Posterior;

impl<M: Fantasize> Fantasize for MixtureModel<M> {
    fn absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()> {
        *self = self.map(|index, member| {
            let mut member = member.clone();
            member.absorb_fantasy(&fantasy.member(index, self.members().len())).map(|()| member)
        })?;
        Ok(())
    }

    fn joint_ahead(
        &self,
        new: MatRef<'_, f64>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'_>> {
        let members = self.members().iter().map(|member| member.joint_ahead(new, x, query));
        Posterior::mixture(members.collect::<Result<_>>()?)
    }
}

/// Each member takes only its own observed rows, so a mask may split them in any way.
impl<M: Fantasize> Fantasize for ModelList<M> {
    fn absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()> {
        let ranges: Vec<_> = self.output_ranges().collect();
        self.members_mut().iter_mut().zip(ranges).try_for_each(|(member, outputs)| {
            member.absorb_fantasy(&fantasy.outputs(outputs.start, outputs.len()))
        })
    }

    fn joint_ahead(
        &self,
        new: MatRef<'_, f64>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'_>> {
        let ahead = |member, query: &Query| M::joint_ahead(member, new, x, query);
        let (answers, layout) = self.ask(new.nrows() + x.nrows(), query, ahead)?;
        layout.join(answers)
    }
}
