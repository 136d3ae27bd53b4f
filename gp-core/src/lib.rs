//! The building blocks of gp-models: parameters, priors, kernels, means, likelihoods,
//! transforms, factorisations and optimisers. It knows no model.
//!
//! Depend on `gp-models`, which re-exports all of this.

extern crate self as gp_core;

pub mod covariance;
pub mod fit;
pub mod kernel;
pub mod likelihood;
pub mod linalg;
pub mod mean;
pub mod params;
pub mod prior;
pub mod quadrature;
pub mod random;
pub mod rows;
pub mod scalar;
pub mod simd;
pub mod special;
pub mod task;
#[cfg(feature = "testing")]
pub mod testing;
pub mod threads;
pub mod transform;

mod error;
mod real;

pub use error::{Error, Result};
pub use real::Real;
pub use {faer, serde, typenum};
