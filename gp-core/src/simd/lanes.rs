use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

use fearless_simd::prelude::*;

use super::MAX_LANES;
use crate::Real;

pub(super) type Native<T, S> = <<T as Real>::Lane as fearless_simd::SimdFloatElement>::Native<S>;

/// One hardware vector of `T`. It is a [`Scalar`](crate::scalar::Scalar), lane by lane.
#[derive(Clone, Copy)]
pub struct Lanes<T: Real, S: Simd>(pub(super) Native<T, S>);

impl<T: Real, S: Simd> Lanes<T, S> {
    /// The number of lanes.
    pub const COUNT: usize = <Native<T, S>>::LEN;

    /// [`Self::COUNT`], where the instruction set has no name.
    #[inline(always)]
    pub fn count(_: S) -> usize {
        Self::COUNT
    }

    /// `value` in every lane.
    #[inline(always)]
    pub fn splat(simd: S, value: T) -> Self {
        Self(SimdBase::splat(simd, T::as_lanes(&[value])[0]))
    }

    /// Zero in every lane.
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self::splat(simd, T::of(0.0))
    }

    /// The first lanes of `values`, padded with zeros if it is too short.
    #[inline(always)]
    pub fn load(simd: S, values: &[T]) -> Self {
        match values.get(..Self::COUNT) {
            Some(full) => Self(SimdBase::from_slice(simd, T::as_lanes(full))),
            None => Self(SimdBase::from_slice(simd, T::as_lanes(&padded(values)[..Self::COUNT]))),
        }
    }

    /// Writes as many lanes as fit to the start of `out`.
    #[inline(always)]
    pub fn store(self, out: &mut [T]) {
        match out.get_mut(..Self::COUNT) {
            Some(full) => self.0.store_slice(T::as_lanes_mut(full)),
            None => {
                let mut lanes = [T::of(0.0); MAX_LANES];
                self.0.store_slice(T::as_lanes_mut(&mut lanes[..Self::COUNT]));
                for lane in 0..Self::COUNT - 1 {
                    if let Some(slot) = out.get_mut(lane) {
                        *slot = lanes[lane];
                    }
                }
            }
        }
    }

    /// `self * factor + addend`, fused where the hardware can.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(self.0.mul_add(factor.0, addend.0))
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub fn sum(self) -> T {
        T::from_lane(self.0.reduce_sum())
    }

    /// Whether any lane is less than the same lane of `other`.
    #[inline(always)]
    pub fn any_less(self, other: Self) -> bool {
        self.0.simd_lt(other.0).any_true()
    }
}

#[inline(always)]
fn padded<T: Real>(values: &[T]) -> [T; MAX_LANES] {
    let mut lanes = [T::of(0.0); MAX_LANES];
    // A fixed trip count keeps this from becoming a call, which would spill the caller's vectors.
    for lane in 0..MAX_LANES - 1 {
        match values.get(lane) {
            Some(&value) => lanes[lane] = value,
            None => break,
        }
    }
    lanes
}

macro_rules! operators {
    ($($operator:ident $method:ident $(, $assign:ident $assign_method:ident)?;)*) => {$(
        impl<T: Real, S: Simd> $operator for Lanes<T, S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
        impl<T: Real, S: Simd> $operator<f64> for Lanes<T, S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(Self::splat(self.0.token(), T::of(other)))
            }
        }
        $(impl<T: Real, S: Simd> $assign for Lanes<T, S> {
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

impl<T: Real, S: Simd> Neg for Lanes<T, S> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}
