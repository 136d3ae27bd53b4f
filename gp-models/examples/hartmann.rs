//! Bayesian optimisation of the Hartmann function of six inputs, one point and a batch at a time:
//! `cargo run --release --example hartmann`.

use gp_models::Result;
use gp_models::acquisition::{BatchLogExpectedImprovement, LogExpectedImprovement, Maximizer};
use gp_models::posterior::Sampler;
use gp_models::prelude::*;

const BOUNDS: [(f64, f64); 6] = [(0.0, 1.0); 6];
const MAXIMUM: f64 = 3.32237;
const FIRST_POINTS: usize = 16;

/// The usual function is minimised; this is its negative.
fn hartmann(x: &[f64]) -> f64 {
    const PEAKS: [(f64, [f64; 6], [f64; 6]); 4] = [
        (1.0, [10.0, 3.0, 17.0, 3.5, 1.7, 8.0], [0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886]),
        (1.2, [0.05, 10.0, 17.0, 0.1, 8.0, 14.0], [0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991]),
        (3.0, [3.0, 3.5, 1.7, 10.0, 17.0, 8.0], [0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650]),
        (3.2, [17.0, 8.0, 0.05, 10.0, 0.1, 14.0], [0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381]),
    ];
    let peak = |(height, rates, centre): (f64, [f64; 6], [f64; 6])| {
        height * (-(0..6).map(|j| rates[j] * (x[j] - centre[j]).powi(2)).sum::<f64>()).exp()
    };
    PEAKS.into_iter().map(peak).sum()
}

fn best(y: &[f64]) -> f64 {
    y.iter().copied().fold(f64::MIN, f64::max)
}

/// Chooses the next points from a model and the outcomes so far.
type Strategy = fn(&Gp, &[f64], &Maximizer) -> Result<Vec<Vec<f64>>>;

const STRATEGIES: [(&str, Strategy); 3] = [
    ("log EI, one at a time", |gp, y, search| {
        Ok(search.maximize(&mut LogExpectedImprovement::new(gp, best(y))?, &BOUNDS)?.points)
    }),
    ("log EI, four at a time", |gp, y, search| {
        Ok(search.maximize(&mut BatchLogExpectedImprovement::new(gp, y, 4)?, &BOUNDS)?.points)
    }),
    ("Thompson, four at a time", |gp, _, search| search.thompson(gp, &BOUNDS, 4)),
];

/// The outcomes, in the order in which they were evaluated.
fn optimise(choose: Strategy, evaluations: usize) -> Result<Vec<f64>> {
    let design = Sampler::sobol_points(0, FIRST_POINTS, BOUNDS.len())?;
    let mut x: Vec<Vec<f64>> = design.row_iter().map(|row| row.iter().copied().collect()).collect();
    let mut y: Vec<f64> = x.iter().map(|x| hartmann(x)).collect();
    while y.len() < evaluations {
        let gp = Gp::builder().bounds(BOUNDS).fit(&x, &y)?;
        for point in choose(&gp, &y, &Maximizer::default().seed(y.len() as u64))? {
            y.push(hartmann(&point));
            x.push(point);
        }
    }
    Ok(y)
}

fn main() -> Result<()> {
    let counts = [FIRST_POINTS, 40, 60, 80, 100];
    println!("The maximum is {MAXIMUM}; a local one is 3.2032.\n");
    println!("{:26}{}", "best after evaluation", counts.map(|count| format!("{count:8}")).concat());
    for (name, strategy) in STRATEGIES {
        let y = optimise(strategy, 100)?;
        println!("{name:26}{}", counts.map(|count| format!("{:8.4}", best(&y[..count]))).concat());
    }
    Ok(())
}

#[test]
fn expected_improvement_beats_a_space_filling_search() -> Result<()> {
    assert!(
        (hartmann(&[0.20169, 0.150011, 0.476874, 0.275332, 0.311652, 0.6573]) - MAXIMUM).abs()
            < 1e-5
    );
    let design = Sampler::sobol_points(0, 100, BOUNDS.len())?.transpose().to_owned();
    let blind: Vec<_> = (0..100).map(|i| hartmann(design.col_as_slice(i))).collect();
    assert!(best(&optimise(STRATEGIES[0].1, 100)?) > best(&blind));
    Ok(())
}
