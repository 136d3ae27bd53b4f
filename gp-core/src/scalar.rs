//! The number type that users' formulas are generic over, and the duals that differentiate them.

use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

/// A number in a formula: a vector of values, or values with their derivatives.
///
/// `f64` literals go on the right of an operator (`-x + 1.0`), or through [`Self::constant`].
/// There is no way back to `f64`, so a formula cannot lose a derivative, and no comparison that
/// gives a `bool`: choose with [`Self::if_less`].
pub trait Scalar:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
{
    /// `value` as the same kind of number as `self`.
    fn constant(self, value: f64) -> Self;
    /// `then` where `self < other`, else `otherwise`.
    fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self;
    /// `|x|`, with slope 0 at 0.
    fn abs(self) -> Self;
    /// `√x`. Its slope at 0 is taken as 0, which keeps gradients finite at coincident points.
    fn sqrt(self) -> Self;
    /// `eˣ`.
    fn exp(self) -> Self;
    /// The natural logarithm.
    fn ln(self) -> Self;
    /// The sine.
    fn sin(self) -> Self;
    /// The cosine.
    fn cos(self) -> Self;
    /// The inverse cosine. Its slope at ±1 is taken as 0.
    fn acos(self) -> Self;

    /// `xᵖ` for `x ≥ 0`. At `x = 0` it is 0, as are its slopes.
    #[inline(always)]
    fn powf(self, power: Self) -> Self {
        let zero = self.constant(0.0);
        let base = zero.if_less(self.abs(), self, self.constant(1.0));
        zero.if_less(self.abs(), (base.ln() * power).exp(), self * 0.0)
    }

    /// `xⁿ`, by repeated squaring.
    #[inline(always)]
    fn powi(self, mut power: u32) -> Self {
        let (mut base, mut result) = (self, self.constant(1.0));
        while power > 1 {
            if power % 2 == 1 {
                result *= base;
            }
            (base, power) = (base * base, power / 2);
        }
        if power == 1 { result * base } else { result }
    }

    /// `x²`.
    #[inline(always)]
    fn square(self) -> Self {
        self * self
    }

    /// `1 / x`.
    #[inline(always)]
    fn recip(self) -> Self {
        self.constant(1.0) / self
    }

    /// The larger of the two; `self` if they are equal or it is NaN.
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        self.if_less(other, other, self)
    }

    /// The smaller of the two; `self` if they are equal or it is NaN.
    #[inline(always)]
    fn min(self, other: Self) -> Self {
        other.if_less(self, other, self)
    }
}

macro_rules! forward_to_f64 {
    ($($method:ident)*) => {$(
        #[inline(always)]
        fn $method(self) -> f64 {
            f64::$method(self)
        }
    )*};
}

impl Scalar for f64 {
    #[inline(always)]
    fn constant(self, value: f64) -> f64 {
        value
    }
    #[inline(always)]
    fn if_less(self, other: f64, then: f64, otherwise: f64) -> f64 {
        if self < other { then } else { otherwise }
    }
    forward_to_f64!(abs sqrt exp ln sin cos acos);
}

/// A count of derivatives known at compile time: `typenum::U0` to `U16`.
pub trait Width: typenum::Unsigned + Copy {
    /// That many values, on the stack.
    type Array<V: Copy>: Copy;
    /// An array full of `value`.
    fn repeat<V: Copy>(value: V) -> Self::Array<V>;
    /// The array's values.
    fn slice<V: Copy>(array: &Self::Array<V>) -> &[V];
    /// The array's values, to change.
    fn slice_mut<V: Copy>(array: &mut Self::Array<V>) -> &mut [V];
}

macro_rules! widths {
    ($($width:ident)*) => {$(
        impl Width for typenum::$width {
            type Array<V: Copy> = [V; <Self as typenum::Unsigned>::USIZE];
            #[inline(always)]
            fn repeat<V: Copy>(value: V) -> Self::Array<V> {
                [value; <Self as typenum::Unsigned>::USIZE]
            }
            #[inline(always)]
            fn slice<V: Copy>(array: &Self::Array<V>) -> &[V] {
                array
            }
            #[inline(always)]
            fn slice_mut<V: Copy>(array: &mut Self::Array<V>) -> &mut [V] {
                array
            }
        }
    )*};
}
widths!(U0 U1 U2 U3 U4 U5 U6 U7 U8 U9 U10 U11 U12 U13 U14 U15 U16);

/// A value with its derivatives by one argument and by `N` further variables.
///
/// Keeping the argument apart spares users the bounds that `N + 1` would need. Derivatives that
/// nobody reads are compiled away.
#[derive(Clone, Copy)]
pub struct Dual<V: Scalar, N: Width> {
    /// The value.
    pub value: V,
    /// Its derivative by the argument.
    pub slope: V,
    partials: N::Array<V>,
}

impl<V: Scalar, N: Width> Dual<V, N> {
    /// A value that depends on nothing.
    #[inline(always)]
    pub fn fixed(value: V) -> Self {
        let zero = value.constant(0.0);
        Self { value, slope: zero, partials: N::repeat(zero) }
    }

    /// The argument itself.
    #[inline(always)]
    pub fn argument(value: V) -> Self {
        Self { slope: value.constant(1.0), ..Self::fixed(value) }
    }

    /// Variable number `index`; a fixed value if there is no such variable.
    #[inline(always)]
    pub fn variable(value: V, index: usize) -> Self {
        let mut dual = Self::fixed(value);
        for k in 0..N::USIZE {
            N::slice_mut(&mut dual.partials)[k] = value.constant(f64::from(k == index));
        }
        dual
    }

    /// The derivative by variable number `index`.
    #[inline(always)]
    pub fn partial(&self, index: usize) -> V {
        N::slice(&self.partials)[index]
    }

    /// `value`, with `rule` applied to each pair of derivatives.
    #[inline(always)]
    fn combine(mut self, other: Self, value: V, rule: impl Fn(V, V) -> V) -> Self {
        for k in 0..N::USIZE {
            N::slice_mut(&mut self.partials)[k] = rule(self.partial(k), other.partial(k));
        }
        Self { value, slope: rule(self.slope, other.slope), partials: self.partials }
    }

    /// The chain rule for a function with this `value` and `slope` at `self`.
    #[inline(always)]
    fn chain(self, value: V, slope: V) -> Self {
        self.combine(
            self,
            value,
            #[inline(always)]
            |a, _| a * slope,
        )
    }
}

macro_rules! dual_operators {
    ($($operator:ident $method:ident $(, $assign:ident $assign_method:ident)?:
        |$x:ident, $y:ident| $dual:expr, $literal:expr;)*) => {$(
        impl<V: Scalar, N: Width> $operator for Dual<V, N> {
            type Output = Self;
            #[inline(always)]
            #[allow(clippy::suspicious_arithmetic_impl, reason = "rules of differentiation")]
            fn $method(self, $y: Self) -> Self {
                let $x = self;
                $dual
            }
        }
        impl<V: Scalar, N: Width> $operator<f64> for Dual<V, N> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, $y: f64) -> Self {
                let $x = self;
                $literal
            }
        }
        $(impl<V: Scalar, N: Width> $assign for Dual<V, N> {
            #[inline(always)]
            fn $assign_method(&mut self, other: Self) {
                *self = (*self).$method(other);
            }
        })?
    )*};
}
dual_operators! {
    Add add, AddAssign add_assign: |x, y|
        x.combine(y, x.value + y.value, #[inline(always)] |a, b| a + b),
        Self { value: x.value + y, ..x };
    Sub sub, SubAssign sub_assign: |x, y|
        x.combine(y, x.value - y.value, #[inline(always)] |a, b| a - b),
        Self { value: x.value - y, ..x };
    Mul mul, MulAssign mul_assign: |x, y|
        x.combine(y, x.value * y.value, #[inline(always)] |a, b| a * y.value + b * x.value),
        x.chain(x.value * y, x.value.constant(y));
    Div div: |x, y|
        {
            let (ratio, inverse) = (x.value / y.value, y.value.recip());
            x.combine(y, ratio, #[inline(always)] |a, b| (a - b * ratio) * inverse)
        },
        x.chain(x.value / y, x.value.constant(1.0 / y));
}

impl<V: Scalar, N: Width> Neg for Dual<V, N> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        self.combine(
            self,
            -self.value,
            #[inline(always)]
            |a, _| -a,
        )
    }
}

/// `numerator / root`, or 0 where the root is 0.
#[inline(always)]
fn over_root<V: Scalar>(numerator: f64, root: V) -> V {
    let zero = root.constant(0.0);
    zero.if_less(root, root.constant(numerator) / root, zero)
}

impl<V: Scalar, N: Width> Scalar for Dual<V, N> {
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self::fixed(self.value.constant(value))
    }
    #[inline(always)]
    fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self {
        let (x, y) = (self.value, other.value);
        let value = x.if_less(y, then.value, otherwise.value);
        then.combine(
            otherwise,
            value,
            #[inline(always)]
            |a, b| x.if_less(y, a, b),
        )
    }
    #[inline(always)]
    fn abs(self) -> Self {
        let (x, zero) = (self.value, self.value.constant(0.0));
        let sign = x.if_less(zero, x.constant(-1.0), zero.if_less(x, x.constant(1.0), zero));
        self.chain(x.abs(), sign)
    }
    #[inline(always)]
    fn sqrt(self) -> Self {
        let root = self.value.sqrt();
        self.chain(root, over_root(0.5, root))
    }
    #[inline(always)]
    fn exp(self) -> Self {
        let value = self.value.exp();
        self.chain(value, value)
    }
    #[inline(always)]
    fn ln(self) -> Self {
        self.chain(self.value.ln(), self.value.recip())
    }
    #[inline(always)]
    fn sin(self) -> Self {
        self.chain(self.value.sin(), self.value.cos())
    }
    #[inline(always)]
    fn cos(self) -> Self {
        self.chain(self.value.cos(), -self.value.sin())
    }
    #[inline(always)]
    fn acos(self) -> Self {
        self.chain(self.value.acos(), over_root(-1.0, (-self.value.square() + 1.0).sqrt()))
    }
}
