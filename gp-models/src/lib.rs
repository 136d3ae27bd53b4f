//! Gaussian-process surrogates for performance-sensitive code.
//!
//! ```
//! use gp_models::prelude::*;
//!
//! let x: Vec<[f64; 1]> = (0..12).map(|i| [f64::from(i) / 11.0]).collect();
//! let y: Vec<f64> = x.iter().map(|x| (6.0 * x[0]).sin()).collect();
//!
//! let gp = SingleTaskGp::fit(&x, &y)?;
//! let p = gp.predict(&[[0.25]])?;
//! assert!((p.mean()[0] - 1.5_f64.sin()).abs() < 3.0 * p.variance()[0].sqrt());
//! # Ok::<(), gp_models::Error>(())
//! ```
//!
//! Everything that goes in or comes out is on the user's scale, noise variances included.

extern crate self as gp_models;

pub mod acquisition;
pub mod bayesian;
pub mod dataset;
pub mod deterministic;
pub mod exact;
pub mod fantasy;
pub mod kronecker;
pub mod list;
pub mod long_format;
pub mod mixture;
pub mod model;
pub mod models;
pub mod pairwise;
pub mod paths;
pub mod posterior;
pub mod prelude;
pub mod robust;
#[cfg(feature = "testing")]
pub mod testing;
pub mod variational;

pub use gp_core::task;
pub use gp_core::{Error, Real, Result, delegate_params, faer, serde, typenum, vectorize};
pub use gp_core::{covariance, fit, kernel, likelihood, linalg, mean, params, prior};
pub use gp_core::{quadrature, random, rows, scalar, simd, special, threads, transform};

/// The programs in the README and the manual run as tests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/components.md")]
#[doc = include_str!("../../docs/embedding.md")]
#[doc = include_str!("../../docs/fully-bayesian.md")]
#[doc = include_str!("../../docs/kronecker.md")]
#[doc = include_str!("../../docs/multi-task.md")]
#[doc = include_str!("../../docs/preferences.md")]
#[doc = include_str!("../../docs/robust.md")]
#[doc = include_str!("../../docs/structured-models.md")]
#[doc = include_str!("../../docs/optimisation-loop.md")]
#[doc = include_str!("../../docs/outputs-and-lists.md")]
#[doc = include_str!("../../docs/transforms.md")]
#[doc = include_str!("../../docs/variational.md")]
struct Manual;
