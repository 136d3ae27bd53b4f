//! Enough to close an optimisation loop, written on the public model traits alone.
//!
//! Everything here maximises a model's first output; to minimise, negate the outcomes.
//!
//! ```
//! use gp_models::acquisition::{LogExpectedImprovement, Maximizer};
//! use gp_models::prelude::*;
//!
//! let gp = SingleTaskGp::fit(&[0.0, 0.3, 0.6, 1.0], &[0.0, 0.9, 1.0, 0.1])?;
//! let mut improvement = LogExpectedImprovement::new(&gp, 1.0)?;
//! let next = Maximizer::default().maximize(&mut improvement, &[(0.0, 1.0)])?;
//! assert!((0.3..0.6).contains(&next.points[0][0]));
//! # Ok::<(), gp_models::Error>(())
//! ```

mod analytic;
mod averaged;
mod batch;
mod maximize;

pub use analytic::{LogExpectedImprovement, UpperConfidenceBound};
pub use averaged::Averaged;
pub use batch::BatchLogExpectedImprovement;
use gp_core::Result;
pub use maximize::{Maximizer, Maximum};

/// The worth of evaluating one or more points next. `x` holds them one after another.
pub trait Acquisition {
    /// The worth of `x`.
    fn value(&mut self, x: &[f64]) -> Result<f64>;

    /// [`Self::value`], also writing its derivative by each entry of `x`.
    fn value_and_gradient(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64>;

    /// The number of points that are chosen together.
    fn batch_size(&self) -> usize {
        1
    }

    /// Whether the value is a logarithm, whose differences have no units. Other values are
    /// rescaled before a search applies its tolerances.
    fn is_logarithmic(&self) -> bool {
        false
    }
}
