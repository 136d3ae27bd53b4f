use gp_core::fit::{Fit, Lbfgs, Objective};
use gp_core::random::seeded;
use gp_core::{Error, Result};
use rand::RngExt;

use super::{Acquisition, UpperConfidenceBound};
use crate::paths::SamplePaths;
use crate::posterior::Sampler;

/// A seeded multi-start search within bounds: it scores Sobol points, and climbs from the best.
#[derive(Clone, Debug)]
#[must_use]
pub struct Maximizer {
    raw_samples: usize,
    starts: usize,
    seed: u64,
    climb: Fit,
}

/// The best that a [`Maximizer`] found.
#[derive(Clone, Debug, PartialEq)]
pub struct Maximum {
    /// The batch, a row a point.
    pub points: Vec<Vec<f64>>,
    /// The acquisition's value there.
    pub value: f64,
}

impl Default for Maximizer {
    fn default() -> Self {
        let climb =
            Fit::default().optimizer(Lbfgs { memory: 10, max_iterations: 200, ..Lbfgs::default() });
        Self { raw_samples: 512, starts: 10, seed: 0, climb }
    }
}

impl Maximizer {
    /// Scores this many Sobol batches instead of 512.
    pub fn raw_samples(self, raw_samples: usize) -> Self {
        Self { raw_samples, ..self }
    }

    /// Climbs from this many of them instead of 10.
    pub fn starts(self, starts: usize) -> Self {
        Self { starts, ..self }
    }

    /// Uses this seed instead of 0. Give each step of a loop its own, or all score the same points.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Climbs with these options instead of up to 200 iterations of L-BFGS-B.
    pub fn climb(self, climb: Fit) -> Self {
        Self { climb, ..self }
    }

    /// The best batch within `bounds`, one `(lower, upper)` a column. Equal ends fix a column.
    pub fn maximize(
        &self,
        acquisition: &mut dyn Acquisition,
        bounds: &[(f64, f64)],
    ) -> Result<Maximum> {
        let unusable =
            |&(lower, upper): &(f64, f64)| !(lower <= upper && (upper - lower).is_finite());
        if bounds.is_empty() {
            return Err(Error::Empty { argument: "bounds" });
        } else if let Some(column) = bounds.iter().position(unusable) {
            return Err(Error::option("bounds", format!("column {column} has no finite interval")));
        } else if !(1..=self.raw_samples).contains(&self.starts) {
            return Err(Error::option("starts", "it must be from 1 to `raw_samples`"));
        }
        let len = acquisition.batch_size().saturating_mul(bounds.len());
        let raw = Sampler::sobol_points(self.seed, self.raw_samples, len)?.transpose().to_owned();
        let (x, start) = (vec![0.0; len], Vec::new());
        let mut cube = Cube { acquisition, bounds, x, start, origin: 0.0, unit: 1.0 };
        let score = |i: usize| Ok((cube.value(raw.col_as_slice(i))?, i));
        let mut ranked = (0..self.raw_samples).map(score).collect::<Result<Vec<_>>>()?;
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));

        let spread = ranked[0].0 - ranked[ranked.len() / 2].0;
        if !cube.acquisition.is_logarithmic() && spread.is_normal() {
            (cube.origin, cube.unit) = (ranked[0].0, spread);
        }
        let (mut value, mut best) = (ranked[0].0, raw.col_as_slice(ranked[0].1).to_vec());
        for &(_, index) in &ranked[..self.starts] {
            cube.start = raw.col_as_slice(index).to_vec();
            let (end, _) = self.climb.minimize(&mut cube)?;
            let reached = cube.value(&end)?;
            if reached > value {
                (value, best) = (reached, end);
            }
        }
        cube.move_to(&best);
        Ok(Maximum { points: cube.x.chunks(bounds.len()).map(<[f64]>::to_vec).collect(), value })
    }

    /// Thompson sampling: `count` points, each the maximum of its own draw from the posterior.
    pub fn thompson(
        &self,
        model: &dyn SamplePaths,
        bounds: &[(f64, f64)],
        count: usize,
    ) -> Result<Vec<Vec<f64>>> {
        let mut seeds = seeded(self.seed);
        let choose = |_| {
            let (path, search) =
                (model.sample_path(seeds.random())?, self.clone().seed(seeds.random()));
            Ok(search
                .maximize(&mut UpperConfidenceBound::new(&path, 0.0)?, bounds)?
                .points
                .remove(0))
        };
        (0..count).map(choose).collect()
    }
}

/// Minus an acquisition on the unit cube, so that tolerances do not depend on the user's units.
struct Cube<'a> {
    acquisition: &'a mut dyn Acquisition,
    bounds: &'a [(f64, f64)],
    x: Vec<f64>,
    start: Vec<f64>,
    origin: f64,
    unit: f64,
}

impl Cube<'_> {
    fn move_to(&mut self, theta: &[f64]) {
        for ((x, share), (lower, upper)) in
            self.x.iter_mut().zip(theta).zip(self.bounds.iter().cycle())
        {
            *x = (lower + share * (upper - lower)).clamp(*lower, *upper);
        }
    }

    fn value(&mut self, theta: &[f64]) -> Result<f64> {
        self.move_to(theta);
        let value = self.acquisition.value(&self.x)?;
        Error::check_computed("acquisition", &[value]).map(|()| value)
    }
}

impl Objective for Cube<'_> {
    fn start(&self) -> Vec<f64> {
        self.start.clone()
    }

    fn bounds(&self) -> Vec<(f64, f64)> {
        vec![(0.0, 1.0); self.x.len()]
    }

    fn value_and_gradient(&mut self, theta: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.move_to(theta);
        let value = self.acquisition.value_and_gradient(&self.x, gradient)?;
        for (entry, (lower, upper)) in gradient.iter_mut().zip(self.bounds.iter().cycle()) {
            *entry *= (lower - upper) / self.unit;
        }
        Ok((self.origin - value) / self.unit)
    }
}
