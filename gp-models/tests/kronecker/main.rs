//! The Kronecker models, and the data that their tests share.

#[path = "../common/mod.rs"]
mod common;
mod engine;
mod higher_order;
mod inputs;
mod latent;
mod multi_task;

use common::points;
use gp_models::Result;
use gp_models::faer::{Mat, MatRef};
use gp_models::linalg::product;
use gp_models::posterior::Posterior;
use gp_models::random::{normal, seeded, uniform};

type Table = Vec<Vec<f64>>;

/// `n` points of two columns, each with a smooth, positive curve of `m` noisy outcomes.
fn table(n: usize, m: usize, seed: u64) -> (Table, Table) {
    let (x, mut rng) = (points(n, 2, seed), seeded(!seed));
    let mut curve = |x: &Vec<f64>| {
        let at = |t: f64| 4.0 + (3.0 * x[0] + 2.0 * t).sin() + x[1] * t + 0.05 * normal(&mut rng);
        steps(m).into_iter().map(at).collect()
    };
    let y = x.iter().map(&mut curve).collect();
    (x, y)
}

fn steps(m: usize) -> Vec<f64> {
    (0..m).map(|j| j as f64 / m as f64).collect()
}

/// Cuts every other curve short, and makes a few holes in all.
fn with_gaps(mut y: Table) -> Table {
    let mut rng = seeded(7);
    for (i, row) in y.iter_mut().enumerate() {
        let end = if i % 2 == 1 { 1 + i % row.len() } else { row.len() };
        row[end..].fill(f64::NAN);
        row.iter_mut().filter(|_| uniform(&mut rng) < 0.1).for_each(|y| *y = f64::NAN);
    }
    y
}

fn entries(matrix: MatRef<'_, f64>) -> Vec<f64> {
    matrix.row_iter().flat_map(|row| row.iter().copied()).collect()
}

/// The covariance that a posterior's samples have.
fn sampled_covariance(posterior: &Posterior<'_>) -> Result<Mat<f64>> {
    let (count, mean) = (posterior.base_count(), posterior.mean()?);
    let samples = posterior.samples_from(Mat::<f64>::identity(count, count))?;
    let root = Mat::from_fn(count, mean.len(), |s, j| samples[(s, j)] - mean[j]);
    Ok(product(root.transpose(), root.as_ref()))
}
