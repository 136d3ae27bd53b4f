use std::sync::LazyLock;

use super::columnwise::{all_finite, all_positive, map_each, scaled_logarithms};
use crate::quadrature::gauss_hermite;
use crate::scalar::Scalar;
use crate::simd::Vectors;
use crate::vectorize;

/// Two vectors at once fill the waits of an exponential.
type Pair<S> = Vectors<f64, S, 2>;

/// The most steps in a chain of outcome transforms.
pub(super) const MAX_LINKS: usize = 6;

/// One invertible step from `y` to `z`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Link {
    /// `(y - shift) / scale`
    Affine {
        shift: f64,
        scale: f64,
    },
    Log,
    Power(f64),
    Bilog,
}

impl Link {
    /// `z` and `dz/dy`, or what `y` would have to be.
    fn forward(self, y: f64) -> Result<(f64, f64), &'static str> {
        match self {
            Self::Affine { shift, scale } => Ok(((y - shift) / scale, scale.recip())),
            Self::Log if y <= 0.0 => Err("positive for a log transform"),
            Self::Log => Ok((y.ln(), y.recip())),
            Self::Power(p) if p < 0.0 && y <= 0.0 => Err("positive for a negative power"),
            Self::Power(_) if y < 0.0 => Err("at least 0 for a power transform"),
            Self::Power(p) => Ok((y.powf(p), p * y.powf(p - 1.0))),
            Self::Bilog => Ok((y.abs().ln_1p().copysign(y), (1.0 + y.abs()).recip())),
        }
    }

    /// `y` with its first two derivatives by `z`.
    #[inline(always)]
    fn backward<S: Scalar>(self, z: S) -> [S; 3] {
        let zero = z.constant(0.0);
        match self {
            Self::Affine { shift, scale } => [z * scale + shift, z.constant(scale), zero],
            Self::Log => [z.exp(); 3],
            Self::Power(p) => {
                let (y, rate) = (z.abs().powf(z.constant(p.recip())), (z * p).recip());
                // No outcome maps below 0, so the nearest one stands in.
                let nearest = z.constant(if p > 0.0 { 0.0 } else { f64::INFINITY });
                [
                    zero.if_less(z, y, nearest + z * 0.0),
                    zero.if_less(z, y * rate, zero),
                    zero.if_less(z, y * rate * rate * (1.0 - p), zero),
                ]
            }
            Self::Bilog => {
                let (size, sign) = (z.abs(), z.if_less(zero, z.constant(-1.0), z.constant(1.0)));
                let grown = size.exp();
                // `eˣ - 1` cancels near 0, where its series is short.
                let mut series = z.constant(1.0);
                for k in (2..=8).rev() {
                    series = series * size * f64::from(k).recip() + 1.0;
                }
                let y = size.if_less(z.constant(0.03), series * size, grown - 1.0);
                [y * sign, grown, grown * sign]
            }
        }
    }
}

/// The whole map between one outcome `y`, on the user's scale, and its transformed value `z`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OutcomeMap {
    links: [Link; MAX_LINKS],
    len: usize,
}

/// The mean and variance of `y` for a normal `z`, with their derivatives by `z`'s mean and variance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moments {
    /// The mean.
    pub mean: f64,
    /// The variance.
    pub variance: f64,
    /// The mean's derivatives.
    pub mean_slopes: [f64; 2],
    /// The variance's derivatives.
    pub variance_slopes: [f64; 2],
}

impl OutcomeMap {
    /// `z = y`.
    pub const IDENTITY: Self = Self { links: [Link::Log; MAX_LINKS], len: 0 };

    pub(super) fn push(&mut self, link: Link) {
        self.links[self.len] = link;
        self.len += 1;
    }

    /// `z` and `dz/dy`, or the requirement that `y` fails. A variance transforms by the slope squared.
    pub fn forward(&self, y: f64) -> Result<(f64, f64), &'static str> {
        self.links[..self.len].iter().try_fold((y, 1.0), |(value, slope), link| {
            link.forward(value).map(|(next, factor)| (next, slope * factor))
        })
    }

    /// `y` with its first two derivatives by `z`.
    #[inline]
    pub fn backward(&self, z: f64) -> [f64; 3] {
        self.chain(z)
    }

    #[inline(always)]
    fn chain<S: Scalar>(&self, z: S) -> [S; 3] {
        let [mut value, mut slope, mut bend] = [z, z.constant(1.0), z.constant(0.0)];
        for link in self.links[..self.len].iter().rev() {
            let [next, first, second] = link.backward(value);
            [value, slope, bend] = [next, first * slope, first * bend + second * slope * slope];
        }
        [value, slope, bend]
    }

    /// Replaces each `y` by its `z`. Returns whether all are right and finite.
    pub(super) fn forward_all(&self, values: &mut [f64]) -> bool {
        for &link in &self.links[..self.len] {
            match link {
                Link::Affine { shift, scale } => map_each(values, |y| (y - shift) / scale),
                Link::Log if all_positive(values) => scaled_logarithms(values, 1.0),
                _ => {
                    values.iter_mut().for_each(|y| *y = link.forward(*y).map_or(f64::NAN, |z| z.0))
                }
            }
        }
        all_finite(values)
    }

    /// Replaces each `z` by its `y`. Returns whether all are right and finite.
    pub(super) fn backward_all(&self, values: &mut [f64]) -> bool {
        for &link in self.links[..self.len].iter().rev() {
            match link {
                Link::Affine { shift, scale } => map_each(values, |z| shift + scale * z),
                _ => vectorize!(simd => for chunk in values.chunks_mut(Pair::count(simd)) {
                    link.backward(Pair::load(simd, chunk))[0].store(chunk);
                }),
            }
        }
        all_finite(values)
    }

    /// A noise variance on the user's scale as one on the transformed scale, taken at the median
    /// `z`, with its derivative by `z`.
    pub fn transform_noise(&self, variance: f64, z: f64) -> (f64, f64) {
        if variance == 0.0 {
            return (0.0, 0.0);
        }
        let [_, slope, bend] = self.backward(z);
        let transformed = variance / slope / slope;
        (transformed, -2.0 * transformed * bend / slope)
    }

    /// Whether a larger `z` means a smaller `y`.
    pub fn is_decreasing(&self) -> bool {
        let reversals =
            self.links[..self.len].iter().filter(|link| matches!(link, Link::Power(p) if *p < 0.0));
        reversals.count() % 2 == 1
    }

    /// The `s` for which `y = a + b exp(s z)`, or 0 if `y` is affine in `z`: the two forms whose
    /// joint moments are known.
    #[inline]
    pub fn exponential_rate(&self) -> Option<f64> {
        let (mut scale, mut rate) = (1.0, 0.0);
        for link in self.links[..self.len].iter().rev() {
            match link {
                Link::Affine { scale: factor, .. } => scale *= factor,
                Link::Log if rate == 0.0 => rate = scale,
                _ => return None,
            }
        }
        Some(rate)
    }

    /// Whether a normal `z` gives a normal `y`.
    pub fn is_affine(&self) -> bool {
        self.exponential_rate() == Some(0.0)
    }

    /// The moments of `y` for `z ~ N(mean, variance)`: exact for standardisations and one
    /// logarithm, else by 48-node Gauss-Hermite quadrature.
    #[inline]
    pub fn moments(&self, mean: f64, variance: f64) -> Moments {
        match self.exponential_rate() {
            Some(0.0) => {
                let [mean, slope, _] = self.backward(mean);
                let variance = slope * variance * slope;
                Moments {
                    mean,
                    variance,
                    mean_slopes: [slope, 0.0],
                    variance_slopes: [0.0, slope * slope],
                }
            }
            Some(rate) => {
                let [mean, slope, _] = self.backward(mean + 0.5 * rate * variance);
                let variance = (slope / rate).powi(2) * (rate * rate * variance).exp_m1();
                let variance_slopes =
                    [2.0 * rate * variance, slope * slope + 2.0 * rate * rate * variance];
                Moments {
                    mean,
                    variance,
                    mean_slopes: [slope, 0.5 * rate * slope],
                    variance_slopes,
                }
            }
            None => self.moments_by_quadrature(mean, variance),
        }
    }

    fn moments_by_quadrature(&self, mean: f64, variance: f64) -> Moments {
        const NODES: usize = 48;
        static RULE: LazyLock<(Vec<f64>, Vec<f64>)> =
            LazyLock::new(|| gauss_hermite(NODES).into_iter().unzip());
        let ((nodes, weights), deviation) = (&*RULE, variance.sqrt().max(f64::MIN_POSITIVE));
        let [mut values, mut slopes] = [[0.0; NODES]; 2];
        let (mean, sums) = vectorize!(simd => {
            let (lanes, zero) = (Pair::count(simd), Pair::zero(simd));
            let mut total = zero;
            for k in (0..NODES).step_by(lanes) {
                let [y, slope, _] = self.chain(Pair::load(simd, &nodes[k..]) * deviation + mean);
                total += y * Pair::load(simd, &weights[k..]);
                y.store(&mut values[k..]);
                slope.store(&mut slopes[k..]);
            }
            let (mean, mut sums) = (total.sum(), [zero; 5]);
            for k in (0..NODES).step_by(lanes) {
                let (node, weight) = (Pair::load(simd, &nodes[k..]), Pair::load(simd, &weights[k..]));
                let gap = Pair::load(simd, &values[k..]) - mean;
                let slope = weight * Pair::load(simd, &slopes[k..]);
                let terms = [weight * gap * gap, slope, slope * node, gap * slope, gap * slope * node];
                for (sum, term) in sums.iter_mut().zip(terms) {
                    *sum += term;
                }
            }
            (mean, [sums[0].sum(), sums[1].sum(), sums[2].sum(), sums[3].sum(), sums[4].sum()])
        });
        // What a node of 1 moves for each unit of variance.
        let reach = if variance > 0.0 { 0.5 / deviation } else { 0.0 };
        Moments {
            mean,
            variance: sums[0],
            mean_slopes: [sums[1], reach * sums[2]],
            variance_slopes: [2.0 * sums[3], 2.0 * reach * sums[4]],
        }
    }
}
