use faer::MatRef;
use gp_core::kernel::Kernel;
use gp_core::likelihood::Likelihood;
use gp_core::mean::Mean;
use gp_core::{Real, Result};

use super::MultiOutputGp;
use crate::fantasy::{Fantasize, Fantasy};
use crate::model::Query;
use crate::posterior::Posterior;

/// Any mask works. But outputs share their rows here, so to take a masked fantasy out as a model
/// of its own, make it of [`MultiOutputGp::as_list`].
impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Fantasize for MultiOutputGp<K, M, L, T> {
    fn absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()> {
        fantasy.rows()?;
        self.list.absorb_fantasy(fantasy)
    }

    fn joint_ahead(
        &self,
        new: MatRef<'_, f64>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'_>> {
        self.list.joint_ahead(new, x, query)
    }
}
