use gp_models::random::{normal, seeded, uniform};
use serde_json::{Value, json};

/// Rows uniform on the unit cube, with `y = Σ_{j<4} sin(3 xⱼ) + x₀ x₁ + 0.05 ε`.
#[derive(Clone, Debug)]
pub struct Data {
    /// The inputs.
    pub x: Vec<Vec<f64>>,
    /// The outcomes.
    pub y: Vec<f64>,
}

impl Data {
    /// `n` training rows of `d` columns.
    pub fn train(n: usize, d: usize) -> Self {
        Self::seeded(n, d, 0)
    }

    /// `n` other rows, to query.
    pub fn test(n: usize, d: usize) -> Self {
        Self::seeded(n, d, 1)
    }

    /// The rows of any seed.
    pub fn seeded(n: usize, d: usize, seed: u64) -> Self {
        let mut rng = seeded(seed);
        let x: Vec<Vec<f64>> =
            (0..n).map(|_| (0..d).map(|_| uniform(&mut rng)).collect()).collect();
        let signal = |x: &[f64]| {
            x.iter().take(4).map(|x| (3.0 * x).sin()).sum::<f64>() + x[0] * x.get(1).unwrap_or(&0.0)
        };
        let y = x.iter().map(|x| signal(x) + 0.05 * normal(&mut rng)).collect();
        Self { x, y }
    }

    /// The root mean squared error of `predicted` outcomes.
    pub fn rmse(&self, predicted: &[f64]) -> f64 {
        let squares: f64 =
            self.y.iter().zip(predicted).map(|(y, predicted)| (y - predicted).powi(2)).sum();
        (squares / self.y.len() as f64).sqrt()
    }

    /// The arguments `x`, `y`, `test_x` and `test_y` of a Python peer.
    pub fn with_test(&self, test: &Self) -> Value {
        json!({"x": self.x, "y": self.y, "test_x": test.x, "test_y": test.y})
    }
}
