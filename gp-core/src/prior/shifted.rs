use serde::{Deserialize, Serialize};

use super::Prior;
use crate::random::Rng;
use crate::{Error, Result};

/// The density of `x` where `x - shift` has the prior `P`: a variance above a floor, say.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shifted<P> {
    prior: P,
    shift: f64,
}

impl<P> Shifted<P> {
    /// `prior`, moved up by `shift`.
    pub const fn new(prior: P, shift: f64) -> Self {
        Self { prior, shift }
    }
}

impl<P: Prior> Prior for Shifted<P> {
    fn log_density_and_slope(&self, x: f64) -> (f64, f64) {
        self.prior.log_density_and_slope(x - self.shift)
    }

    fn sample(&self, rng: &mut Rng) -> Option<f64> {
        let (lower, upper) = self.support();
        self.prior.sample(rng).map(|x| (x + self.shift).max(lower).min(upper))
    }

    fn support(&self) -> (f64, f64) {
        let (lower, upper) = self.prior.support();
        // An end that rounds to a point outside the support moves inside.
        let (low, high) = (lower + self.shift, upper + self.shift);
        (
            if low - self.shift < lower { low.next_up() } else { low },
            if high - self.shift > upper { high.next_down() } else { high },
        )
    }

    fn check(&self) -> Result<()> {
        if !self.shift.is_finite() {
            return Err(Error::option("shift", format!("{} is not finite", self.shift)));
        }
        self.prior.check()
    }

    fn is_proper(&self) -> bool {
        self.prior.is_proper()
    }

    fn name(&self) -> &'static str {
        "Shifted"
    }
}
