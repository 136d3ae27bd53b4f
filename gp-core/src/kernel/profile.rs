//! Functions of one measure of two points, and the built-in ones.

use serde::{Deserialize, Serialize};

use super::{Gradient, Inputs, Scaled, ScaledPoints, Tile, Tiles};
use crate::linalg::Scratch;
use crate::params::{Lift, Param, Params};
use crate::prior::{NoPrior, Prior};
use crate::scalar::{Dual, Scalar, Width};
use crate::simd::Vectors;
use crate::{Real, Result, vectorize};
use typenum::Unsigned;

/// A covariance as a function of the scaled squared distance `r² = Σ (xⱼ - x'ⱼ)² / lⱼ²`.
///
/// [`Stationary`](super::Stationary) adds the lengthscales, the vector code and every gradient.
/// Keep the profile near 1 at `r² = 0`, and put [`Scale`](super::Scale) around the kernel: values
/// below the square of the precision count as 0.
///
/// ```
/// use gp_core::kernel::{Profile, Stationary};
/// use gp_core::params::{Param, Params};
/// use gp_core::scalar::Scalar;
///
/// #[derive(Clone, Params)]
/// #[params(values)]
/// struct Cauchy {
///     tail: Param,
/// }
///
/// impl Profile for Cauchy {
///     #[inline(always)] // or the loop around it is not vectorised
///     fn at<S: Scalar>(r2: S, p: CauchyValues<S>) -> S {
///         (r2 + 1.0).powf(-p.tail)
///     }
/// }
///
/// let kernel = Stationary::new(Cauchy { tail: Param::positive(1.0) }, 3);
/// ```
pub trait Profile: Params + Lift + Clone + Send + Sync {
    /// The covariance at `r2`. Mark it `#[inline(always)]`.
    fn at<S: Scalar>(r2: S, parameters: Self::Values<S>) -> S;
}

macro_rules! fixed_profiles {
    ($($(#[$doc:meta])* $name:ident: |$r2:ident| $formula:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, Params, Serialize, Deserialize)]
        #[params(values)]
        pub struct $name;

        impl Profile for $name {
            #[inline(always)]
            fn at<S: Scalar>($r2: S, _: Self::Values<S>) -> S {
                $formula
            }
        }
    )*};
}

fixed_profiles! {
    /// `exp(-r² / 2)`
    Rbf: |r2| (r2 * -0.5).exp();
    /// `exp(-r)`
    Matern12: |r2| (-r2.sqrt()).exp();
    /// `(1 + √3 r) exp(-√3 r)`
    Matern32: |r2| {
        let s = (r2 * 3.0).sqrt();
        (s + 1.0) * (-s).exp()
    };
    /// `(1 + √5 r + 5 r² / 3) exp(-√5 r)`
    Matern52: |r2| {
        let s = (r2 * 5.0).sqrt();
        (s + (r2 * (5.0 / 3.0) + 1.0)) * (-s).exp()
    };
}

/// `(1 + r² / (2 alpha))^(-alpha)`
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(values)]
pub struct RationalQuadratic<P = NoPrior> {
    /// The weight of long against short scales; the limit of large values is the RBF.
    pub alpha: Param<P>,
}

impl Default for RationalQuadratic {
    fn default() -> Self {
        Self { alpha: Param::positive(std::f64::consts::LN_2) }
    }
}

impl<P: Prior + Clone> Profile for RationalQuadratic<P> {
    #[inline(always)]
    fn at<S: Scalar>(r2: S, p: Self::Values<S>) -> S {
        ((r2 * (p.alpha * 2.0).recip() + 1.0).ln() * -p.alpha).exp()
    }
}

/// The [`Tiles`] of a profile applied to a [`Scaled`] measure. The parameters are the measure's,
/// then the profile's.
pub struct BoundProfile<F: Profile> {
    measure: Scaled,
    /// Whether the measure's factors are parameters.
    learned_measure: bool,
    profile: Option<F::Plain>,
}

impl<F: Profile> Default for BoundProfile<F> {
    fn default() -> Self {
        Self { measure: Scaled::default(), learned_measure: false, profile: None }
    }
}

impl<F: Profile> Clone for BoundProfile<F> {
    fn clone(&self) -> Self {
        Self { measure: self.measure.clone(), ..*self }
    }
}

impl<F: Profile> BoundProfile<F> {
    /// Applies `profile` to the squared distance under these lengthscales.
    pub fn bind_distance(&mut self, profile: &F, reference: Inputs<'_>, lengthscales: &[f64]) {
        self.measure.bind_distance(reference, lengthscales);
        (self.profile, self.learned_measure) = (Some(profile.plain()), true);
    }

    /// Applies `profile` to the inner product of `width` columns, weighted by `variances` if given.
    pub fn bind_product(&mut self, profile: &F, width: usize, variances: Option<&[f64]>) {
        self.measure.bind_product(width, variances.unwrap_or(&[1.0]));
        (self.profile, self.learned_measure) = (Some(profile.plain()), variances.is_some());
    }

    fn plain(&self) -> &F::Plain {
        self.profile.as_ref().expect("a kernel is bound before it is used")
    }

    /// Subnormal numbers would slow a factorisation, so correlations that round away are dropped.
    fn negligible<T: Real>(&self) -> f64 {
        if self.measure.is_distance() { T::RESOLUTION * T::RESOLUTION } else { 0.0 }
    }
}

impl<T: Real, F: Profile> Tiles<T> for BoundProfile<F> {
    type Points = ScaledPoints<T>;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut Self::Points) -> Result<()> {
        self.measure.prepare(inputs, points);
        Ok(())
    }

    fn fill(&self, tile: Tile<'_, Self::Points>, out: &mut [T], _: &mut Scratch<T>) {
        self.measure.fill(tile, out);
        apply::<T, F>(self.plain(), self.negligible::<T>(), out);
    }

    fn pull_back(
        &self,
        tile: Tile<'_, Self::Points>,
        weights: &[T],
        values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        let first = if self.learned_measure { self.measure.param_count() } else { 0 };
        scratch.with(2 * tile.len(), |memory, scratch| {
            let (measured, slopes) = memory.split_at_mut(tile.len());
            self.measure.fill(tile, measured);
            let own = gradient.part(first);
            let total = differentiate::<T, F>(self.plain(), measured, weights, values, slopes, own);
            if !self.learned_measure {
                gradient = gradient.without_params();
            }
            self.measure.pull_back(tile, measured, slopes, gradient, scratch);
            total
        })
    }
}

/// Three vectors in step hide the latency of a root and an exponential without spilling much.
type Wide<T, S> = Vectors<T, S, 3>;

/// Replaces each measure by the profile's value, or by 0 if that is smaller than `negligible`.
pub fn apply<T: Real, F: Profile>(plain: &F::Plain, negligible: f64, measured: &mut [T]) {
    vectorize!(simd => {
        let zero = Wide::<T, _>::zero(simd);
        let parameters = F::lift(plain, #[inline(always)] |_, value| zero.constant(value));
        for chunk in measured.chunks_mut(Wide::<T, _>::count(simd)) {
            let value = F::at(Wide::load(simd, chunk), parameters);
            value.abs().if_less(zero.constant(negligible), zero, value).store(chunk);
        }
    })
}

/// Returns `sum(weights ∘ K)` for the profile `K` of `measured`, and adds its derivatives by the
/// profile's parameters to `gradient`. Writes its derivatives by the measures to `slopes`.
pub fn differentiate<T: Real, F: Profile>(
    plain: &F::Plain,
    measured: &[T],
    weights: &[T],
    mut values: Option<&mut [T]>,
    slopes: &mut [T],
    mut gradient: Gradient<'_>,
) -> f64 {
    vectorize!(simd => {
        let (lanes, zero) = (Wide::<T, _>::count(simd), Wide::<T, _>::zero(simd));
        let parameters = F::lift(
            plain,
            #[inline(always)]
            |index, value| Dual::<_, F::Count>::variable(zero.constant(value), index),
        );
        let (mut total, mut partials) = (zero, F::Count::repeat(zero));
        let chunks = measured.chunks(lanes).zip(weights.chunks(lanes)).zip(slopes.chunks_mut(lanes));
        for (index, ((measured, weights), slopes)) in chunks.enumerate() {
            let k = F::at(Dual::argument(Wide::load(simd, measured)), parameters);
            let weight = Wide::load(simd, weights);
            total = weight.mul_add(k.value, total);
            (weight * k.slope).store(slopes);
            for p in 0..F::Count::USIZE {
                F::Count::slice_mut(&mut partials)[p] += weight * k.partial(p);
            }
            if let Some(values) = &mut values {
                k.value.store(&mut values[index * lanes..]);
            }
        }
        for p in 0..F::Count::USIZE {
            gradient.add_param(p, F::Count::slice(&partials)[p].sum().widen());
        }
        total.sum().widen()
    })
}
