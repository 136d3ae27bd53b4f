//! Maps between the user's scale and the one on which a model works.
//!
//! Each step learns its statistics from the training data as the step before left them. They then
//! stay frozen: predicting, conditioning and loading never relearn them.

mod affine;
mod input;
mod outcome;
mod outcome_map;
mod statistics;

pub use affine::Normalize;
pub use input::{InputTransform, InputTransforms, Phase, Trace};
pub use outcome::{OutcomeTransform, OutcomeTransforms};
pub use outcome_map::{Moments, OutcomeMap};
