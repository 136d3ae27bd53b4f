//! Robust regression by relevance pursuit (Ament et al. 2024).
//!
//! A few rows, the *support*, get an extra noise variance of their own: [`OutlierNoise`].
//! [`RelevancePursuit`] searches for the support of any [`SparseParam`], and [`RobustGp`] puts the
//! two together.

mod builder;
mod model;
mod noise;
mod pursuit;
mod sparse;
mod stage;

pub use builder::RobustBuilder;
pub use model::{Outlier, RobustGp, RobustState};
pub use noise::{ExpansionScore, OutlierNoise};
pub use pursuit::{Direction, Pursued, RelevancePursuit, SparseEvidence, Stage};
pub use sparse::SparseParam;
