//! Collections of independent models.
//!
//! | type | its models have | a query gives |
//! |---|---|---|
//! | [`ModelList`] | one input space, and each its own data, kernel and transforms | one posterior, with the outputs side by side |
//! | [`ModelBatch`] | one shape, and each its own data set | a posterior each |
//! | [`ModelMap`] | a name each | nothing jointly |
//!
//! Models of different types share a collection as [`OneOf`], which can be saved, or as
//! [`BoxedModel`], whose type is decided at run time. For several outputs on the same inputs, see
//! [`MultiOutputGp`](crate::exact::MultiOutputGp).

mod batch;
mod boxed;
mod map;
mod model_list;
mod one_of;
mod predict;

pub use batch::ModelBatch;
pub use boxed::BoxedModel;
use gp_core::{Result, threads};
pub use map::ModelMap;
pub use model_list::{Members, ModelList};
pub use one_of::OneOf;
pub use predict::ListPredictor;

/// Runs `job` on each item, on threads if this many `points` for each are worth it.
fn each<I: Send, O: Send>(
    items: impl ExactSizeIterator<Item = I>,
    points: usize,
    job: impl Fn(I) -> Result<O> + Send + Sync,
) -> Result<Vec<O>> {
    /// The least that a model spends on a point, in floating-point operations.
    const FLOPS_A_POINT: f64 = 1e4;
    let flops = FLOPS_A_POINT * points as f64 * items.len() as f64;
    threads::map_sized(flops, items, job).into_iter().collect()
}
