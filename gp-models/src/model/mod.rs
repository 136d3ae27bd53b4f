//! What all models share. An ability that a model lacks is a trait that it does not implement.
//!
//! | trait | gives |
//! |---|---|
//! | [`Builder`], [`Configure`] | options, then a model from data |
//! | [`Model`], [`Predict`] | marginals and joint posteriors |
//! | [`Differentiable`], [`Predictor`] | one point at a time, with gradients, without allocating |
//! | [`Condition`] | new observations with no refit |
//! | [`Persist`] | saving and loading |
//! | [`Transfer`] | fitted values by name, for a model on other data |
//! | [`Subset`] | a model of some of the outputs |

mod builder;
mod condition;
mod observations;
mod persist;
mod predict;
mod predictor;
mod probe;
mod query;
mod setup;
mod stream;
mod subset;
mod transfer;

pub use builder::{Builder, DimensionScaledRbf, KernelRecipe};
pub use condition::Condition;
pub use observations::Observations;
pub use persist::Persist;
pub use predict::{Model, Predict, Prediction};
pub use predictor::{Differentiable, Marginal, Predictor};
pub(crate) use predictor::{check_gradient_lengths, check_point, transform_point, warmed};
pub(crate) use probe::Probe;
pub use query::{ObservationNoise, Query};
pub use setup::{Configure, Setup};
pub(crate) use stream::{Fill, Part, Stream, remaining};
pub use subset::Subset;
pub use transfer::{Import, LoadOptions, LoadReport, NamedState, Transfer};
