//! Objectives, and the optimisers that every model shares.

mod adam;
mod coordinates;
mod lbfgs;
mod objective;
mod options;
mod report;
mod scoring;

pub use adam::{Adam, AdamState};
pub use lbfgs::Lbfgs;
pub use objective::{Evidence, LogPosterior, Objective};
pub use options::{Fit, Optimizer, Progress};
pub use report::{FitReport, Termination};
pub use scoring::Scoring;
