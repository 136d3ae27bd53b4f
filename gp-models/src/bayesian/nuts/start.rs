//! Where a chain starts.
//!
//! A posterior over many lengthscales has poor local modes, in which a few idle columns happen to
//! explain the data. A chain from a random point often settles in one and never leaves, so it starts
//! beside the best of a few short climbs instead.

use gp_core::Result;
use gp_core::fit::{Fit, Lbfgs, Objective};
use gp_core::linalg::Routines;
use gp_core::random::{Rng, uniform};
use rand::RngExt;

use super::target::Density;

/// Climbs from random points, after the one from the parameters' own values.
const RANDOM_CLIMBS: usize = 3;
const ITERATIONS: usize = 60;
/// Points to try beside the summit, and then anywhere, before giving up.
const TRIES: usize = 100;

/// A point at which the density can be evaluated. `given` is that of the parameters' own values.
pub(super) fn find(density: &mut dyn Density, given: &[f64], rng: &mut Rng) -> Result<Vec<f64>> {
    let climb = Lbfgs { max_iterations: ITERATIONS, memory: 10, ..Lbfgs::default() };
    let fit = Fit::default().optimizer(climb).restarts(RANDOM_CLIMBS).seed(rng.random());
    let summit = fit.minimize(&mut Descent { density, given }).ok().map(|(summit, _)| summit);

    // The first mass matrix comes from the gradient, which must therefore not vanish.
    let (mut gradient, mut tries) = (vec![0.0; given.len()], 0);
    loop {
        let start: Vec<f64> = match summit.as_ref().filter(|_| tries < TRIES / 2) {
            Some(summit) => summit.iter().map(|theta| theta + uniform(rng) - 0.5).collect(),
            None => anywhere(given.len(), rng),
        };
        tries += 1;
        match density.at(&start, &mut gradient) {
            Ok(_) => return Ok(start),
            Err(error) if tries == TRIES => return Err(error),
            Err(_) => {}
        }
    }
}

/// Uniform on `(-2, 2)` in each coordinate.
fn anywhere(dimension: usize, rng: &mut Rng) -> Vec<f64> {
    (0..dimension).map(|_| 4.0 * uniform(rng) - 2.0).collect()
}

/// Minus the log density, over the number of coordinates so that first steps are modest.
struct Descent<'a> {
    density: &'a mut dyn Density,
    given: &'a [f64],
}

impl Objective for Descent<'_> {
    fn start(&self) -> Vec<f64> {
        self.given.to_vec()
    }

    fn bounds(&self) -> Vec<(f64, f64)> {
        vec![(f64::NEG_INFINITY, f64::INFINITY); self.given.len()]
    }

    fn value_and_gradient(&mut self, theta: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let (value, factor) = (self.density.at(theta, gradient)?, -1.0 / theta.len() as f64);
        f64::scale(gradient, factor);
        Ok(factor * value)
    }

    fn restart(&self, rng: &mut Rng) -> Vec<f64> {
        anywhere(self.given.len(), rng)
    }
}
