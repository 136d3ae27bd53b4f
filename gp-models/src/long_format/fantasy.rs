use gp_core::Result;

use super::LongFormat;
use crate::fantasy::{Fantasize, Fantasy};

/// The new points and later queries must both have the task column, or both lack it. Each task at
/// each point is a row of its own, so any mask works.
impl<M: Fantasize> Fantasize for LongFormat<M> {
    fn absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()> {
        let Self { inner, layout } = self;
        if layout.is_long(fantasy.points().ncols(), false)? {
            return inner.absorb_fantasy(fantasy);
        }
        let outputs: Vec<_> = (0..layout.outputs.len()).collect();
        inner.absorb_fantasy(&fantasy.stacked(layout.expand(fantasy.points(), &outputs)))
    }
}
