use std::fmt::Display;
use std::iter::Sum;

use crate::linalg::Routines;

/// The precision of a model's covariances and factors: `f64` or `f32`.
///
/// Data, hyperparameters and results are `f64` either way.
#[diagnostic::on_unimplemented(message = "a model computes in `f64` or `f32`, not in `{Self}`")]
pub trait Real:
    num_traits::Float + faer::traits::RealField + Routines + Sum + Display + 'static
{
    /// `Self` again. As supertraits, the bounds of faer and of the vector library clash.
    #[doc(hidden)]
    type Lane: fearless_simd::SimdFloatElement;

    /// `"f64"` or `"f32"`.
    const NAME: &'static str;
    /// The spacing of values just above 1.
    const RESOLUTION: f64;
    /// Whether this is `f64`.
    const DOUBLE: bool;

    /// Rounds to this precision.
    fn of(value: f64) -> Self;
    /// Converts exactly.
    fn widen(self) -> f64;

    #[doc(hidden)]
    fn from_lane(lane: Self::Lane) -> Self;
    #[doc(hidden)]
    fn as_lanes(values: &[Self]) -> &[Self::Lane];
    #[doc(hidden)]
    fn as_lanes_mut(values: &mut [Self]) -> &mut [Self::Lane];
}

macro_rules! real {
    ($($float:ident)*) => {$(
        impl Real for $float {
            type Lane = Self;

            const NAME: &'static str = stringify!($float);
            const RESOLUTION: f64 = $float::EPSILON as f64;
            const DOUBLE: bool = size_of::<$float>() == 8;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $float
            }
            #[inline(always)]
            fn widen(self) -> f64 {
                self as f64
            }
            #[inline(always)]
            fn from_lane(lane: Self) -> Self {
                lane
            }
            #[inline(always)]
            fn as_lanes(values: &[Self]) -> &[Self] {
                values
            }
            #[inline(always)]
            fn as_lanes_mut(values: &mut [Self]) -> &mut [Self] {
                values
            }
        }
    )*};
}
real!(f32 f64);
