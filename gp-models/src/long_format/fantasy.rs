use faer::MatRef;
use gp_core::Result;

use super::LongFormat;
use crate::fantasy::{Fantasize, Fantasy, stack_rows};
use crate::model::Query;
use crate::posterior::Posterior;

/// The new points and the query both have a task column, or neither has. Without one, a mask says
/// which tasks are observed at which points.
impl<M: Fantasize> Fantasize for LongFormat<M> {
    fn absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()> {
        if self.layout.is_long(fantasy.points().ncols(), false)? {
            return self.inner.absorb_fantasy(fantasy);
        }
        let outputs: Vec<_> = (0..self.layout.outputs.len()).collect();
        self.inner.absorb_fantasy(&fantasy.stacked(self.layout.expand(fantasy.points(), &outputs)))
    }

    fn joint_ahead(
        &self,
        new: MatRef<'_, f64>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'_>> {
        let both = stack_rows(new, x)?;
        let ahead = |long: MatRef<'_, f64>, query: &Query| {
            let (new, x) = long.split_at_row(long.nrows() / both.nrows().max(1) * new.nrows());
            self.inner.joint_ahead(new, x, query)
        };
        self.layout.joint(&ahead, both.as_ref(), query)
    }
}
