use gp_core::linalg::Routines;
use gp_core::{Error, Result};

use super::Acquisition;

/// The average of an acquisition over the members of a mixture, which is its expectation over the
/// hyperparameters. Logarithms are averaged as what they are logarithms of.
///
/// ```
/// use gp_models::acquisition::{Averaged, LogExpectedImprovement, Maximizer};
/// use gp_models::prelude::*;
///
/// let gp = BayesianGp::builder().fit(&[0.0, 0.3, 0.6, 1.0], &[0.0, 0.9, 1.0, 0.1])?;
/// let mut improvement = Averaged::over(gp.members(), |gp| LogExpectedImprovement::new(gp, 1.0))?;
/// let next = Maximizer::default().maximize(&mut improvement, &[(0.0, 1.0)])?;
/// # Ok::<(), gp_models::Error>(())
/// ```
pub struct Averaged<A> {
    parts: Vec<A>,
    own_gradient: Vec<f64>,
}

impl<A: Acquisition> Averaged<A> {
    /// The average of what `make` gives for each of one or more `members`.
    pub fn over<'m, M>(members: &'m [M], make: impl FnMut(&'m M) -> Result<A>) -> Result<Self> {
        if members.is_empty() {
            return Err(Error::Empty { argument: "members" });
        }
        Ok(Self {
            parts: members.iter().map(make).collect::<Result<_>>()?,
            own_gradient: Vec::new(),
        })
    }

    /// The value, and its gradient if there is room for one.
    fn pool(&mut self, x: &[f64], mut gradient: Option<&mut [f64]>) -> Result<f64> {
        let (logarithmic, count) = (self.is_logarithmic(), self.parts.len() as f64);
        // Of logarithms, `total` sums the exponentials relative to the `largest` so far.
        let (mut total, mut largest) = (0.0, f64::MIN);
        gradient.iter_mut().for_each(|gradient| gradient.fill(0.0));
        self.own_gradient.resize(gradient.as_ref().map_or(0, |gradient| gradient.len()), 0.0);
        for part in &mut self.parts {
            let value = match gradient {
                Some(_) => part.value_and_gradient(x, &mut self.own_gradient)?,
                None => part.value(x)?,
            };
            let top = largest.max(value);
            let (keep, weight) =
                if logarithmic { ((largest - top).exp(), (value - top).exp()) } else { (1.0, 1.0) };
            (total, largest) = (keep * total + if logarithmic { weight } else { value }, top);
            gradient.iter_mut().for_each(|sum| f64::blend(sum, keep, weight, &self.own_gradient));
        }
        let divisor = if logarithmic { total } else { count };
        gradient.iter_mut().for_each(|sum| f64::scale(sum, divisor.recip()));
        Ok(if logarithmic { largest + (total / count).ln() } else { total / count })
    }
}

impl<A: Acquisition> Acquisition for Averaged<A> {
    fn value(&mut self, x: &[f64]) -> Result<f64> {
        self.pool(x, None)
    }

    fn value_and_gradient(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.pool(x, Some(gradient))
    }

    fn batch_size(&self) -> usize {
        self.parts[0].batch_size()
    }

    fn is_logarithmic(&self) -> bool {
        self.parts[0].is_logarithmic()
    }
}
