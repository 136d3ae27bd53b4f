//! Branch-free elementary functions: a range reduction, then a Taylor polynomial that is exact to
//! a few units in the last place on the reduced range.

use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, FRAC_PI_2, LN_2, LOG2_E, PI};

use fearless_simd::prelude::*;

use super::lanes::{Vectors, each_vector};
use crate::Real;
use crate::scalar::Scalar;

/// The coefficients `c₀ = 1, c_k = c_{k-1} · ratio(k)`.
macro_rules! series {
    ($len:literal, |$k:ident| $ratio:expr) => {{
        let (mut terms, mut index) = ([1.0; $len], 1);
        while index < $len {
            let $k = index as f64;
            terms[index] = terms[index - 1] * $ratio;
            index += 1;
        }
        terms
    }};
}

const EXP: [f64; 13] = series!(13, |k| 1.0 / k);
/// `sin(x) / x`, `atanh(x) / x` and `asin(x) / x`, in powers of `x²`.
const SIN: [f64; 11] = series!(11, |k| -1.0 / (2.0 * k * (2.0 * k + 1.0)));
const ATANH: [f64; 10] = series!(10, |k| (2.0 * k - 1.0) / (2.0 * k + 1.0));
const ASIN: [f64; 23] =
    series!(23, |k| (2.0 * k - 1.0) * (2.0 * k - 1.0) / (2.0 * k * (2.0 * k + 1.0)));

/// Constants split into parts whose products with a small integer are exact.
const LN_2_HIGH: f64 = 355.0 / 512.0;
const LN_2_LOW: f64 = -2.121_944_400_546_905_8e-4;
const PI_PARTS: [f64; 4] = {
    let (first, second) = (201.0 / 64.0, 2029.0 / 2_097_152.0);
    [first, second, PI - first - second, 1.224_646_799_147_353_2e-16]
};

/// `each_vector!` for a formula of bit patterns.
macro_rules! from_bits {
    ($first:expr, |$k:ident| $bits:expr) => {
        each_vector!($first, |$k| SimdFloat::from_bits($bits))
    };
}

impl<T: Real, S: Simd, const N: usize> Vectors<T, S, N> {
    const MANTISSA_BITS: u32 = if T::DOUBLE { 52 } else { 23 };
    const SIGN_BIT: u32 = if T::DOUBLE { 63 } else { 31 };
    const BIAS: f64 = if T::DOUBLE { 1023.0 } else { 127.0 };
    /// Adding this rounds to an integer and leaves it in the lowest bits.
    const ROUNDER: f64 = 1.5 / T::RESOLUTION;

    /// `self * factor + addend` for a constant factor.
    #[inline(always)]
    fn scale_add(self, factor: f64, addend: Self) -> Self {
        self.mul_add(self.constant(factor), addend)
    }

    /// The series to `LEN` terms in `f64` and `SINGLE` in `f32`, by Horner's rule on cubics that
    /// are independent of each other, since latency is what limits these functions.
    #[inline(always)]
    fn polynomial<const LEN: usize, const SINGLE: usize>(self, terms: &[f64; LEN]) -> Self {
        let terms = if T::DOUBLE { terms } else { &terms[..SINGLE] };
        let (square, mut first) = (self * self, (terms.len() - 1) / 4 * 4);
        let mut sum = self.cubic(square, &terms[first..]);
        while first > 0 {
            first -= 4;
            sum = sum.mul_add(square * square, self.cubic(square, &terms[first..]));
        }
        sum
    }

    /// The first four `terms`, or as many as there are.
    #[inline(always)]
    fn cubic(self, square: Self, terms: &[f64]) -> Self {
        match *terms {
            [] => self.constant(0.0),
            [a] => self.constant(a),
            [a, b] => self.scale_add(b, self.constant(a)),
            [a, b, c] => square.scale_add(c, self.scale_add(b, self.constant(a))),
            [a, b, c, d, ..] => self
                .scale_add(d, self.constant(c))
                .mul_add(square, self.scale_add(b, self.constant(a))),
        }
    }

    /// `sin(self + shift · π)` for a `shift` of 0 or ½.
    #[inline(always)]
    fn shifted_sin(self, shift: f64) -> Self {
        let rounded = self.scale_add(FRAC_1_PI, self.constant(shift)) + Self::ROUNDER;
        let turns = rounded - Self::ROUNDER - shift;
        let mut reduced = self;
        for part in PI_PARTS {
            reduced = turns.scale_add(-part, reduced);
        }
        // Past the precision of the argument the phase is meaningless, but stays bounded.
        let reduced = reduced.max(self.constant(-2.0)).min(self.constant(2.0));
        let sine = reduced * (reduced * reduced).polynomial::<_, 7>(&SIN);
        from_bits!(sine, |k| sine.0[k].to_bits() ^ (rounded.0[k].to_bits() << Self::SIGN_BIT))
    }
}

impl<T: Real, S: Simd, const N: usize> Scalar for Vectors<T, S, N> {
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::splat(self.0[0].token(), T::of(value))
    }

    #[inline(always)]
    fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self {
        each_vector!(self, |k| self.0[k].simd_lt(other.0[k]).select(then.0[k], otherwise.0[k]))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        each_vector!(self, |k| self.0[k].abs())
    }

    #[inline(always)]
    fn sqrt(self) -> Self {
        each_vector!(self, |k| self.0[k].sqrt())
    }

    #[inline(always)]
    fn exp(self) -> Self {
        let rounded = self.scale_add(LOG2_E, self.constant(Self::ROUNDER + Self::BIAS));
        let exponent = rounded - (Self::ROUNDER + Self::BIAS);
        let reduced = exponent.scale_add(-LN_2_LOW, exponent.scale_add(-LN_2_HIGH, self));
        let power = from_bits!(self, |k| rounded.0[k].to_bits() << Self::MANTISSA_BITS);
        let value = reduced.polynomial::<_, 8>(&EXP) * power;
        // Beyond these limits the exponent does not fit its field.
        let (lowest, highest) = ((1.0 - Self::BIAS) * LN_2, (Self::BIAS + 1.0) * LN_2);
        let value = self.if_less(self.constant(lowest), self.constant(0.0), value);
        self.constant(highest).if_less(self, self.constant(f64::INFINITY), value)
    }

    #[inline(always)]
    fn ln(self) -> Self {
        // Split into 2^exponent · m with m in [√½, √2); then ln m = 2 atanh((m - 1) / (m + 1)).
        let (one, rounder) = (self.constant(1.0), self.constant(Self::ROUNDER));
        let (unit, root) = (one.0[0].to_bits(), self.constant(FRAC_1_SQRT_2).0[0].to_bits());
        let biased =
            from_bits!(self, |k| (self.0[k].to_bits() + (unit - root)) >> Self::MANTISSA_BITS);
        let exponent = from_bits!(self, |k| biased.0[k].to_bits() | rounder.0[k].to_bits())
            - (Self::ROUNDER + Self::BIAS);
        let m = from_bits!(self, |k| self.0[k].to_bits()
            - (biased.0[k].to_bits() << Self::MANTISSA_BITS)
            + unit);
        let ratio = (m - one) / (m + one);
        let log = (ratio + ratio) * (ratio * ratio).polynomial::<_, 5>(&ATANH);
        let log = exponent.scale_add(LN_2, log);

        let (zero, infinity) = (self.constant(0.0), self.constant(f64::INFINITY));
        let outside = self.if_less(zero, self.constant(f64::NAN), -infinity);
        self.if_less(infinity, zero.if_less(self, log, outside), self)
    }

    #[inline(always)]
    fn sin(self) -> Self {
        self.shifted_sin(0.0)
    }

    #[inline(always)]
    fn cos(self) -> Self {
        self.shifted_sin(0.5)
    }

    #[inline(always)]
    fn acos(self) -> Self {
        // Beyond ±½, acos |x| = 2 asin √((1 - |x|) / 2).
        let (half, size) = (self.constant(0.5), self.abs());
        let argument = size.if_less(half, self, (half - size * half).sqrt());
        let angle = argument * (argument * argument).polynomial::<_, 10>(&ASIN);
        let outer = self.if_less(self.constant(0.0), angle * -2.0 + PI, angle * 2.0);
        size.if_less(half, -angle + FRAC_PI_2, outer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::Lanes;

    macro_rules! agrees_with_std {
        ($($name:ident on $from:literal..$to:literal through $spread:expr, floor $floor:literal;)*) => {$(
            #[test]
            fn $name() {
                fn check<T: Real>() {
                    let spread: fn(f64) -> f64 = $spread;
                    let step = ($to - $from) / 5000.0;
                    let x: Vec<T> = (0..=5000).map(|i| T::of(spread($from + step * f64::from(i)))).collect();
                    let mut y = x.clone();
                    crate::vectorize!(simd => for chunk in y.chunks_mut(Lanes::<T, _>::count(simd)) {
                        Lanes::load(simd, chunk).$name().store(chunk);
                    });
                    for (x, y) in x.iter().zip(y) {
                        let want = x.widen().$name();
                        let allowed = 4.0 * T::RESOLUTION * (want.abs() + $floor);
                        assert!((y.widen() - want).abs() <= allowed, "{x}: {y} against {want}");
                    }
                }
                check::<f32>();
                check::<f64>();
            }
        )*};
    }
    agrees_with_std! {
        exp on -80.0..80.0 through |x| x, floor 0.0;
        ln on -80.0..80.0 through f64::exp, floor 0.0;
        sin on -300.0..300.0 through |x| x, floor 0.1;
        cos on -300.0..300.0 through |x| x, floor 0.1;
        acos on -1.0..1.0 through |x| x.min(1.0), floor 0.0;
    }

    #[test]
    fn limits_and_nan_follow_ieee() {
        let at = |x: f64| {
            let mut out = [0.0; 2];
            crate::vectorize!(simd => {
                Lanes::splat(simd, x).exp().store(&mut out[..1]);
                Lanes::splat(simd, x).ln().store(&mut out[1..]);
            });
            out
        };
        assert_eq!(at(0.0), [1.0, f64::NEG_INFINITY]);
        assert_eq!(at(f64::INFINITY), [f64::INFINITY; 2]);
        assert!(at(-1e300)[0] == 0.0 && at(-1e300)[1].is_nan());
        assert!(at(f64::NAN).iter().all(|y| y.is_nan()));
    }
}
