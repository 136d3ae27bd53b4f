//! Vector code whose instruction set is chosen at run time.
//!
//! Write a loop over [`Lanes`] and enter it through [`vectorize!`](crate::vectorize). Every function
//! and closure between the two must be `#[inline(always)]`, or it is compiled without the
//! instruction set and runs many times slower.
//!
//! ```
//! use gp_core::{Real, scalar::Scalar, simd::Lanes, vectorize};
//!
//! fn exponentiate<T: Real>(values: &mut [T]) {
//!     vectorize!(simd => for chunk in values.chunks_mut(Lanes::<T, _>::count(simd)) {
//!         Lanes::load(simd, chunk).exp().store(chunk);
//!     })
//! }
//! # let mut values = [0.0, 1.0];
//! # exponentiate(&mut values);
//! # assert!((values[1] - std::f64::consts::E).abs() < 1e-15);
//! ```

#[doc(hidden)]
pub mod dispatch;
mod lanes;
mod math;

pub use fearless_simd::Simd;
pub use lanes::{Lanes, Vectors};

/// The most lanes in any vector: sixteen `f32` under AVX-512.
pub const MAX_LANES: usize = 16;
