//! The map between an optimiser's vector and the natural values of the free parameters.

use crate::params::{Coordinate, Params, Path};
use crate::special::{inverse_softplus, sigmoid, softplus};
use crate::{Error, Result};

/// One entry that is not frozen.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    /// Its place in the flat order.
    pub(super) position: usize,
    coordinate: Coordinate,
    lower: f64,
    upper: f64,
}

/// The free entries of `params`, each within its bounds and its prior's support.
pub(super) fn axes(params: &impl Params) -> Result<Vec<Axis>> {
    let (mut axes, mut position, mut disjoint) = (Vec::new(), 0, None);
    params.visit(&Path::ROOT, &mut |path, entry| {
        let (bounds, support) = (entry.settings.bounds(), entry.prior.support());
        let (lower, upper) = (bounds.0.max(support.0), bounds.1.min(support.1));
        let coordinate = entry.settings.coordinate;
        for (index, value) in entry.values.iter().enumerate() {
            let frozen = entry.settings.is_frozen(index);
            if lower > upper || frozen && !(lower..=upper).contains(value) {
                disjoint.get_or_insert_with(|| path.entry(index, entry.is_vector));
            } else if !frozen {
                axes.push(Axis { position: position + index, coordinate, lower, upper });
            }
        }
        position += entry.values.len();
    });
    match disjoint {
        Some(name) => Err(Error::InvalidParameter {
            name,
            problem: "its prior is zero at every value that it may take".into(),
        }),
        None => Ok(axes),
    }
}

impl Axis {
    /// The coordinate of the allowed value nearest to `value`.
    pub(super) fn coordinate_of(&self, value: f64) -> f64 {
        let value = value.clamp(self.lower, self.upper);
        match self.coordinate {
            Coordinate::Linear => value,
            Coordinate::Log => value.max(f64::MIN_POSITIVE).ln(),
            Coordinate::Softplus => inverse_softplus((value - self.lower).max(f64::MIN_POSITIVE)),
        }
    }

    /// The natural value at `theta`, and its derivative.
    pub(super) fn value_at(&self, theta: f64) -> (f64, f64) {
        let (value, slope) = match self.coordinate {
            Coordinate::Linear => (theta, 1.0),
            Coordinate::Log => {
                let value = theta.exp().max(f64::MIN_POSITIVE);
                (value, value)
            }
            Coordinate::Softplus => (self.lower + softplus(theta), sigmoid(theta)),
        };
        // Rounding must not carry a value on its bound to the other side.
        let inside = value.clamp(self.lower, self.upper);
        (if (inside - value).abs() <= 1e-13 * inside.abs() { inside } else { value }, slope)
    }

    pub(super) fn bounds(&self) -> (f64, f64) {
        let open_below = match self.coordinate {
            Coordinate::Linear => false,
            Coordinate::Log => self.lower <= f64::MIN_POSITIVE,
            Coordinate::Softplus => true,
        };
        let lower = if open_below { f64::NEG_INFINITY } else { self.coordinate_of(self.lower) };
        (lower, self.coordinate_of(self.upper))
    }
}
