//! The posterior density in unbounded coordinates.

use gp_core::fit::Evidence;
use gp_core::params::{Named, Params, Path};
use gp_core::special::{sigmoid, softplus};
use gp_core::{Error, Result};

use crate::bayesian::draws::interval;

/// A sampled entry: its place in the flat order, and its closed interval.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub(super) position: usize,
    lower: f64,
    upper: f64,
}

/// A natural value with its slope by the coordinate, that slope's logarithm, and the slope of that.
#[derive(Clone, Copy, Default)]
pub(super) struct Image {
    pub(super) value: f64,
    slope: f64,
    log_jacobian: f64,
    jacobian_slope: f64,
}

impl Axis {
    /// The entries of `params` that are not frozen, all of which must have proper priors.
    pub(super) fn all(params: &impl Params) -> Result<Vec<Self>> {
        params.validate()?;
        let (mut axes, mut first) = (Vec::new(), 0);
        params.visit(&Path::ROOT, &mut |path, entry| {
            for index in (0..entry.values.len()).filter(|&j| !entry.settings.is_frozen(j)) {
                let axis = |(lower, upper)| Self { position: first + index, lower, upper };
                axes.push(interval(path, entry, index).map(axis));
            }
            first += entry.values.len();
        });
        let mut axes = axes.into_iter().collect::<Result<Vec<_>>>()?;
        axes.retain(|axis| axis.lower < axis.upper);
        Ok(axes)
    }

    /// The coordinate of `value`, or 0 if that is not strictly inside the interval.
    pub(super) fn coordinate_of(&self, value: f64) -> f64 {
        let (above, below) = ((value - self.lower).ln(), (self.upper - value).ln());
        let theta = match (self.lower.is_finite(), self.upper.is_finite()) {
            (false, false) => value,
            (true, true) => above - below,
            (true, false) => above,
            (false, true) => below,
        };
        if theta.is_finite() { theta } else { 0.0 }
    }

    /// The identity on the whole line, an exponential from one bound, a sigmoid between two.
    #[inline]
    pub(super) fn image(&self, theta: f64) -> Image {
        let Self { lower, upper, .. } = *self;
        let (value, slope, log_jacobian, jacobian_slope) =
            match (lower.is_finite(), upper.is_finite()) {
                (false, false) => (theta, 1.0, 0.0, 0.0),
                (true, true) => {
                    let (up, down) = (sigmoid(theta), sigmoid(-theta));
                    let value = (lower * down + upper * up).clamp(lower, upper);
                    let log_jacobian = -softplus(theta) - softplus(-theta);
                    (value, (upper - lower) * up * down, log_jacobian, down - up)
                }
                (from_lower, _) => {
                    let (bound, step) =
                        if from_lower { (lower, theta.exp()) } else { (upper, -theta.exp()) };
                    (bound + step, step, theta, 1.0)
                }
            };
        Image { value, slope, log_jacobian, jacobian_slope }
    }
}

/// A log density to sample. Chains see only this, so they are compiled once for all kernels.
pub(super) trait Density {
    /// The log density at `theta`, up to a constant. Overwrites `gradient`.
    fn at(&mut self, theta: &[f64], gradient: &mut [f64]) -> Result<f64>;
}

/// The log likelihood, log priors and log Jacobians of an engine.
pub(super) struct Target<'a, E> {
    evidence: E,
    axes: &'a [Axis],
    images: Vec<Image>,
    natural: Vec<f64>,
    by_natural: Vec<f64>,
}

impl<'a, E: Evidence> Target<'a, E> {
    pub(super) fn new(evidence: E, axes: &'a [Axis]) -> Self {
        let (natural, images) = (evidence.params().flat(), vec![Image::default(); axes.len()]);
        Self { evidence, axes, images, by_natural: natural.clone(), natural }
    }
}

impl<E: Evidence> Density for Target<'_, E> {
    fn at(&mut self, theta: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let Self { evidence, axes, images, natural, by_natural } = self;
        for ((image, axis), &theta) in images.iter_mut().zip(*axes).zip(theta) {
            *image = axis.image(theta);
            natural[axis.position] = image.value;
        }
        Error::check_computed("parameter", natural)?;
        evidence.params_mut().set_flat(natural);
        by_natural.fill(0.0);
        let mut total = evidence.log_likelihood(by_natural)?;
        total += evidence.params().add_log_prior(by_natural);
        for ((out, image), axis) in gradient.iter_mut().zip(&*images).zip(*axes) {
            *out = image.slope * by_natural[axis.position] + image.jacobian_slope;
            total += image.log_jacobian;
        }
        Error::check_computed("log posterior", &[total])?;
        Error::check_computed("gradient of the log posterior", gradient).map(|()| total)
    }
}
