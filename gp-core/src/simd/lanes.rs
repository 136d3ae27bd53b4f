use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

use fearless_simd::prelude::*;

use crate::Real;

pub(super) type Native<T, S> = <<T as Real>::Lane as fearless_simd::SimdFloatElement>::Native<S>;

/// `N` hardware vectors of `T` that move in step, as a [`Scalar`](crate::scalar::Scalar).
///
/// A long formula, such as an exponential, waits on its own results. On two or three vectors at
/// once their instructions interleave and fill those waits.
#[derive(Clone, Copy)]
pub struct Vectors<T: Real, S: Simd, const N: usize>(pub(super) [Native<T, S>; N]);

/// One hardware vector of `T`.
pub type Lanes<T, S> = Vectors<T, S, 1>;

/// `first` with each of its vectors replaced by `$formula` of its index.
macro_rules! each_vector {
    ($first:expr, |$k:ident| $formula:expr) => {{
        let mut out = $first;
        for $k in 0..N {
            out.0[$k] = $formula;
        }
        out
    }};
}
pub(super) use each_vector;

impl<T: Real, S: Simd, const N: usize> Vectors<T, S, N> {
    const WIDTH: usize = <Native<T, S>>::LEN;

    /// The number of lanes.
    pub const COUNT: usize = N * Self::WIDTH;

    /// [`Self::COUNT`], where the instruction set has no name.
    #[inline(always)]
    pub fn count(_: S) -> usize {
        Self::COUNT
    }

    /// `value` in every lane.
    #[inline(always)]
    pub fn splat(simd: S, value: T) -> Self {
        Self([SimdBase::splat(simd, T::as_lanes(&[value])[0]); N])
    }

    /// Zero in every lane.
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self::splat(simd, T::of(0.0))
    }

    /// The first lanes of `values`, padded with zeros if it is too short.
    #[inline(always)]
    pub fn load(simd: S, values: &[T]) -> Self {
        let zero = Self::zero(simd);
        if let Some(full) = values.get(..Self::COUNT) {
            let full = T::as_lanes(full);
            return each_vector!(zero, |k| SimdBase::from_slice(
                simd,
                &full[k * Self::WIDTH..][..Self::WIDTH]
            ));
        }
        each_vector!(zero, |k| match T::as_lanes(values).get(k * Self::WIDTH..).unwrap_or_default()
        {
            rest if rest.len() >= Self::WIDTH => SimdBase::from_slice(simd, &rest[..Self::WIDTH]),
            rest => {
                // Lane by lane in registers: a trip through memory would stall the load.
                let mut vector = zero.0[0];
                for lane in 0..Self::WIDTH - 1 {
                    let Some(&value) = rest.get(lane) else { break };
                    vector[lane] = value;
                }
                vector
            }
        })
    }

    /// Writes as many lanes as fit to the start of `out`.
    #[inline(always)]
    pub fn store(self, out: &mut [T]) {
        let out = T::as_lanes_mut(out);
        if let Some(full) = out.get_mut(..Self::COUNT) {
            for k in 0..N {
                self.0[k].store_slice(&mut full[k * Self::WIDTH..][..Self::WIDTH]);
            }
            return;
        }
        for k in 0..N {
            match out.get_mut(k * Self::WIDTH..).unwrap_or_default() {
                rest if rest.len() >= Self::WIDTH => {
                    self.0[k].store_slice(&mut rest[..Self::WIDTH])
                }
                rest => {
                    for lane in 0..Self::WIDTH - 1 {
                        if let Some(slot) = rest.get_mut(lane) {
                            *slot = self.0[k][lane];
                        }
                    }
                }
            }
        }
    }

    /// `self * factor + addend`, fused where the hardware can.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        each_vector!(self, |k| self.0[k].mul_add(factor.0[k], addend.0[k]))
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub fn sum(self) -> T {
        let mut total = self.0[0];
        for k in 1..N {
            total += self.0[k];
        }
        T::from_lane(total.reduce_sum())
    }

    /// Whether any lane is less than the same lane of `other`.
    #[inline(always)]
    pub fn any_less(self, other: Self) -> bool {
        let mut any = false;
        for k in 0..N {
            any |= self.0[k].simd_lt(other.0[k]).any_true();
        }
        any
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $(, $assign:ident $assign_method:ident)?;)*) => {$(
        impl<T: Real, S: Simd, const N: usize> $operator for Vectors<T, S, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                each_vector!(self, |k| self.0[k].$method(other.0[k]))
            }
        }
        impl<T: Real, S: Simd, const N: usize> $operator<f64> for Vectors<T, S, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(Self::splat(self.0[0].token(), T::of(other)))
            }
        }
        $(impl<T: Real, S: Simd, const N: usize> $assign for Vectors<T, S, N> {
            #[inline(always)]
            fn $assign_method(&mut self, other: Self) {
                *self = (*self).$method(other);
            }
        })?
    )*};
}
operators! {
    Add add, AddAssign add_assign;
    Sub sub, SubAssign sub_assign;
    Mul mul, MulAssign mul_assign;
    Div div;
}

impl<T: Real, S: Simd, const N: usize> Neg for Vectors<T, S, N> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        each_vector!(self, |k| -self.0[k])
    }
}
