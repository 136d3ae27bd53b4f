//! Maps between the user's scale and the one on which a model works.
//!
//! Each step learns its statistics from the training data as the step before left them. They then
//! stay frozen: predicting, conditioning and loading never relearn them.
//!
//! | input step | does |
//! |---|---|
//! | [`Normalize`], [`Standardize`], [`Log10`] | rescale columns |
//! | [`Warp`] | stretches columns by a curve that is fitted with the model |
//! | [`Round`], [`OneHotToNumeric`], [`EncodeCategories`] | serve integer and categorical columns |
//! | [`FilterFeatures`], [`Interactions`] | drop columns, or append their products |
//! | [`AppendFeatures`], [`Perturbation`] | make several points of each query |
//! | [`LearnedImputation`] | fills the columns that a task lacks |
//!
//! [`InputStep`] reverses any of them or limits it to some phases. The outcome steps are the
//! constructors of [`OutcomeTransform`].

mod affine;
mod columnwise;
mod discrete;
mod encode;
mod expand;
mod filter;
mod imputation;
mod input;
mod interactions;
mod logarithm;
mod outcome;
mod outcome_map;
mod row_set;
mod selection;
mod statistics;
mod step;
mod warp;

pub use affine::{Normalize, Standardize};
pub use discrete::{OneHotToNumeric, Round};
pub use encode::EncodeCategories;
pub use expand::{AppendFeatures, Perturbation};
pub use filter::FilterFeatures;
pub use imputation::LearnedImputation;
pub use input::{InputTransforms, Trace};
pub use interactions::Interactions;
pub use logarithm::Log10;
pub use outcome::{OutcomeTransform, OutcomeTransforms};
pub use outcome_map::{Moments, OutcomeMap};
pub use step::{InputStep, InputTransform, Phase};
pub use warp::Warp;
