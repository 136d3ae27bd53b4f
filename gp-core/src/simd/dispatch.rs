//! Chooses the instruction set, and compiles a loop once for each.

use std::sync::OnceLock;

pub use fearless_simd::{Level, dispatch};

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
// `dispatch!` would compile every loop a fourth time, for SSE4.2, which has no wider vectors.
#[cfg(target_arch = "x86_64")]
#[macro_export]
macro_rules! vectorize {
    (@with $token:expr, $simd:ident => $body:expr) => {{
        let $simd = $token;
        $crate::simd::Simd::vectorize($simd, #[inline(always)] || $body)
    }};
    ($simd:ident => $body:expr) => {{
        use $crate::simd::dispatch::{Level, level};
        match level() {
            Level::Avx512(token) => $crate::vectorize!(@with token, $simd => $body),
            Level::Avx2(token) => $crate::vectorize!(@with token, $simd => $body),
            other => $crate::vectorize!(@with other.as_sse2().expect("x86-64 has SSE2"), $simd => $body),
        }
    }};
}

/// Runs `simd => expression` compiled for the best instruction set; see [`simd`](crate::simd).
#[cfg(not(target_arch = "x86_64"))]
#[macro_export]
macro_rules! vectorize {
    ($simd:ident => $body:expr) => {
        $crate::simd::dispatch::dispatch!($crate::simd::dispatch::level(), $simd => $body)
    };
}
