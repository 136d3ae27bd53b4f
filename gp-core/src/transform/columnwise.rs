//! Vector loops over a run of numbers.

use crate::scalar::Scalar;
use crate::simd::Vectors;
use crate::{Error, Result, vectorize};

/// Enough vectors to fill the waits of a logarithm or an exponential.
type Interleaved<S> = Vectors<f64, S, 3>;

/// Notices numbers that are not finite, without a branch that would keep a loop from vectorising.
#[derive(Clone, Copy, Default)]
pub(super) struct Watch(u64);

impl Watch {
    #[inline(always)]
    pub(super) fn pass(&mut self, value: f64) -> f64 {
        // A finite number times 0 has no bit set but the sign.
        self.0 |= (value * 0.0).to_bits();
        value
    }

    #[inline(always)]
    fn over(values: &[f64]) -> Self {
        let mut watch = Self::default();
        for &value in values {
            watch.pass(value);
        }
        watch
    }

    /// An error unless the transformed inputs that passed were all finite.
    #[inline]
    pub(super) fn check(self) -> Result<()> {
        if self.0 << 1 == 0 {
            Ok(())
        } else {
            Err(Error::Overflow { quantity: "transformed input" })
        }
    }
}

/// An error unless the transformed inputs are all finite.
pub(super) fn check_result(values: &[f64]) -> Result<()> {
    // A short run is not worth the dispatch.
    if values.len() < 32 {
        Watch::over(values).check()
    } else {
        vectorize!(_simd => Watch::over(values)).check()
    }
}

pub(super) fn all_finite(values: &[f64]) -> bool {
    check_result(values).is_ok()
}

/// Whether all are positive normal numbers, as [`scaled_logarithms`] needs.
pub(super) fn all_positive(values: &[f64]) -> bool {
    vectorize!(_simd => values.iter().fold(true, |all, &value| all & (value >= f64::MIN_POSITIVE)))
}

/// Replaces each by `factor` times its natural logarithm.
pub(super) fn scaled_logarithms(values: &mut [f64], factor: f64) {
    vectorize!(simd => for chunk in values.chunks_mut(Interleaved::count(simd)) {
        (Interleaved::load(simd, chunk).ln() * factor).store(chunk);
    })
}

/// Applies plain arithmetic, which the compiler can vectorise, to each.
#[inline(always)]
pub(super) fn map_each(values: &mut [f64], map: impl Fn(f64) -> f64) {
    vectorize!(_simd => for value in values {
        *value = map(*value);
    })
}

/// Reduces the values in eight independent runs, so that the steps overlap, and returns each run's
/// result.
#[inline(always)]
pub(super) fn fold_runs(values: &[f64], start: f64, step: impl Fn(f64, f64) -> f64) -> [f64; 8] {
    let ((chunks, rest), mut runs) = (values.as_chunks::<8>(), [start; 8]);
    vectorize!(_simd => for chunk in chunks {
        for k in 0..8 {
            runs[k] = step(runs[k], chunk[k]);
        }
    });
    runs.iter_mut().zip(rest).for_each(|(run, &value)| *run = step(*run, value));
    runs
}
