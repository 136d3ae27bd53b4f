//! Ready-made models. Each is an engine with a choice of components and defaults.

mod nubo;
mod single_task;

pub use nubo::{Nubo, NuboGp};
pub use single_task::SingleTaskGp;
