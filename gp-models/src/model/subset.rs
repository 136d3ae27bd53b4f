use gp_core::Result;
use gp_core::rows::resolve_indices;

use super::Model;

/// Cutting a model down to some of its outputs, with their data, noise, parameters and transform
/// statistics. The result predicts those columns of the original.
///
/// To predict some outputs just once, [`Query::outputs`](super::Query::outputs) copies nothing.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be cut down to some of its outputs")]
pub trait Subset: Model + Sized {
    /// The model of the outputs at these distinct positions, in this order.
    fn select_outputs(&self, outputs: &[usize]) -> Result<Self>;

    /// Whether the outputs have no covariance, so that nothing is lost by keeping them apart.
    fn has_independent_outputs(&self) -> bool {
        self.output_count() == 1
    }

    /// [`Self::select_outputs`], where a negative position counts from the end.
    fn subset(&self, outputs: &[isize]) -> Result<Self> {
        self.select_outputs(&resolve_indices("outputs", outputs, self.output_count())?)
    }
}
