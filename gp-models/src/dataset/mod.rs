//! Checked, owned data with named columns.
//!
//! | data set | holds |
//! |---|---|
//! | [`SupervisedDataset`] | inputs, outcomes and perhaps their noise variances |
//! | [`MultiTaskDataset`] | one of those for each task, with the same features or different ones |
//! | [`RankingDataset`] | items, and groups of them in order of preference |
//!
//! Each kind is its own type, so giving a model the wrong kind does not compile.

mod multi_task;
mod ranking;
mod supervised;

pub use multi_task::{FeatureUnion, MultiTaskDataset};
pub use ranking::RankingDataset;
pub use supervised::SupervisedDataset;
