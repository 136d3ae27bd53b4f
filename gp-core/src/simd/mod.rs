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

mod lanes;
mod math;

use std::sync::OnceLock;

use fearless_simd::Level;
pub use fearless_simd::Simd;
#[doc(hidden)]
pub use fearless_simd::dispatch;
pub use lanes::{Lanes, Vectors};

/// The most lanes in any vector: sixteen `f32` under AVX-512.
pub const MAX_LANES: usize = 16;

/// The best instruction set of this processor. The environment variable `GP_MODELS_SIMD` can cap
/// it at `avx2` or `baseline`, to test and time those paths.
#[inline]
pub fn level() -> Level {
    static LEVEL: OnceLock<Level> = OnceLock::new();
    *LEVEL.get_or_init(|| match std::env::var("GP_MODELS_SIMD").as_deref() {
        Ok("baseline") => Level::baseline(),
        #[cfg(target_arch = "x86_64")]
        Ok("avx2") => Level::new().as_avx2().map_or(Level::new(), Level::Avx2),
        _ => Level::new(),
    })
}

/// Runs `simd => expression` compiled for the best instruction set; see [`simd`](crate::simd).
#[macro_export]
macro_rules! vectorize {
    ($simd:ident => $body:expr) => {
        $crate::simd::dispatch!($crate::simd::level(), $simd => $body)
    };
}
