use std::sync::LazyLock;

use super::columnwise::{all_finite, all_positive, exponentials, map_each, scaled_logarithms};
use crate::quadrature::gauss_hermite;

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
    fn backward(self, z: f64) -> [f64; 3] {
        match self {
            Self::Affine { shift, scale } => [shift + scale * z, scale, 0.0],
            Self::Log => [z.exp(); 3],
            // No outcome maps below 0, so the nearest one stands in.
            Self::Power(p) if z <= 0.0 => [0_f64.powf(p.recip()), 0.0, 0.0],
            Self::Power(p) => {
                let y = z.powf(p.recip());
                [y, y / (p * z), y * (1.0 - p) / (p * z).powi(2)]
            }
            Self::Bilog => [z.abs().exp_m1().copysign(z), z.abs().exp(), z.abs().exp().copysign(z)],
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
        self.links[..self.len].iter().rev().fold([z, 1.0, 0.0], |[value, slope, bend], link| {
            let [next, first, second] = link.backward(value);
            [next, first * slope, first * bend + second * slope * slope]
        })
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
                Link::Log => exponentials(values),
                _ => values.iter_mut().for_each(|z| *z = link.backward(*z)[0]),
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
        static RULE: LazyLock<Vec<(f64, f64)>> = LazyLock::new(|| gauss_hermite(NODES));
        let deviation = variance.sqrt().max(f64::MIN_POSITIVE);
        let terms: [_; NODES] =
            std::array::from_fn(|k| (RULE[k], self.backward(mean + deviation * RULE[k].0)));
        let mean = terms.iter().map(|((_, weight), [y, ..])| weight * y).sum();
        let mut moments =
            Moments { mean, variance: 0.0, mean_slopes: [0.0; 2], variance_slopes: [0.0; 2] };
        for ((node, weight), [y, slope, _]) in terms {
            moments.variance += weight * (y - mean).powi(2);
            let by_variance = if variance > 0.0 { 0.5 * node / deviation } else { 0.0 };
            for (k, movement) in [1.0, by_variance].into_iter().enumerate() {
                moments.mean_slopes[k] += weight * slope * movement;
                moments.variance_slopes[k] += 2.0 * weight * (y - mean) * slope * movement;
            }
        }
        moments
    }
}
