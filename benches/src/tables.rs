use gp_models::random::{normal, seeded, uniform};
use serde_json::{Value, json};

use crate::Data;

/// The points of [`Data`] with a row of outcomes each, under noise of deviation 0.05. NaN is a gap.
#[derive(Clone, Debug)]
pub struct Table {
    /// The inputs.
    pub x: Vec<Vec<f64>>,
    /// The outcomes.
    pub y: Vec<Vec<f64>>,
}

impl Table {
    /// `m` tasks, each its own mixture of two functions.
    pub fn tasks(n: usize, d: usize, m: usize, seed: u64) -> Self {
        Self::of(n, d, m, seed, |x, j| {
            let (sin, cos) = (0.5 * j as f64).sin_cos();
            cos * x.iter().take(4).map(|x| (3.0 * x).sin()).sum::<f64>() + sin * 2.0 * x[0] * x[1]
        })
    }

    /// Square images of a bump on a wave, both of which move with the point's three columns.
    pub fn images(n: usize, side: usize, seed: u64) -> Self {
        Self::of(n, 3, side * side, seed, |x, j| {
            let [u, v] = [j / side, j % side].map(|index| index as f64 / (side - 1) as f64);
            let bump = (-8.0 * ((u - x[0]).powi(2) + (v - x[1]).powi(2))).exp();
            2.0 * bump + 0.5 * (4.0 * u + 3.0 * v + 3.0 * x[2]).sin()
        })
    }

    /// Curves over [`Self::steps`] that rise to a limit, at a rate set by the point's three columns.
    pub fn curves(n: usize, t: usize, seed: u64) -> Self {
        let steps = Self::steps(t);
        Self::of(n, 3, t, seed, |x, j| {
            (1.0 + (3.0 * x[0]).sin() + x[1] * x[2])
                * (1.0 - (-(1.0 + 6.0 * x[1]) * steps[j]).exp())
        })
    }

    /// `t` even steps from 0 to 1.
    pub fn steps(t: usize) -> Vec<f64> {
        (0..t).map(|j| j as f64 / (t - 1) as f64).collect()
    }

    fn of(n: usize, d: usize, m: usize, seed: u64, signal: impl Fn(&[f64], usize) -> f64) -> Self {
        let (x, rng) = (Data::seeded(n, d, seed).x, &mut seeded(!seed));
        let mut row = |x| (0..m).map(|j| signal(x, j) + 0.05 * normal(rng)).collect();
        Self { y: x.iter().map(|x| row(x)).collect(), x }
    }

    /// Ends each curve at a random step, which leaves 30% of the entries missing.
    pub fn cut_short(mut self) -> Self {
        let rng = &mut seeded(2);
        for row in &mut self.y {
            let end = (row.len() as f64 * (1.0 - 0.6 * uniform(rng))).round() as usize;
            row[end..].fill(f64::NAN);
        }
        self
    }

    /// The root mean squared error of point-major `predicted` outcomes.
    pub fn rmse(&self, predicted: &[f64]) -> f64 {
        Data { x: Vec::new(), y: self.y.concat() }.rmse(predicted)
    }

    /// The arguments `x`, `y`, `test_x` and `test_y` of a Python peer; a gap is `None`.
    pub fn with_test(&self, test: &Self) -> Value {
        json!({"x": self.x, "y": self.y, "test_x": test.x, "test_y": test.y})
    }
}
