//! Data and assertions that the test programs share.
#![allow(dead_code, unreachable_pub, reason = "each program uses its own part")]

use gp_models::random::{normal, seeded, uniform};

/// `n` rows uniform on the unit cube of `d` columns.
pub fn points(n: usize, d: usize, seed: u64) -> Vec<Vec<f64>> {
    let mut rng = seeded(seed);
    (0..n).map(|_| (0..d).map(|_| uniform(&mut rng)).collect()).collect()
}

/// A smooth function of each row, with noise of deviation 0.05.
pub fn outcomes(x: &[Vec<f64>], seed: u64) -> Vec<f64> {
    let mut rng = seeded(!seed);
    x.iter()
        .map(|x| x.iter().take(4).map(|x| (3.0 * x).sin()).sum::<f64>() + 0.05 * normal(&mut rng))
        .collect()
}

/// [`points`] with their [`outcomes`].
pub fn data(n: usize, d: usize, seed: u64) -> (Vec<Vec<f64>>, Vec<f64>) {
    let x = points(n, d, seed);
    let y = outcomes(&x, seed);
    (x, y)
}

/// Asserts `|got - want| <= absolute + relative · |want|` for each entry.
#[track_caller]
pub fn assert_close(got: &[f64], want: &[f64], absolute: f64, relative: f64) {
    assert_eq!(got.len(), want.len());
    for (index, (got, want)) in got.iter().zip(want).enumerate() {
        assert!(
            (got - want).abs() <= absolute + relative * want.abs(),
            "entry {index} is {got}, expected {want}"
        );
    }
}

/// Asserts that the gradient of `objective` at its start equals central differences.
#[track_caller]
pub fn assert_gradient(objective: &mut dyn gp_models::fit::Objective) {
    let theta = objective.start();
    let (mut gradient, mut unused) = (theta.clone(), theta.clone());
    objective.value_and_gradient(&theta, &mut gradient).unwrap();
    let mut at = |index: usize, step: f64| {
        let mut theta = theta.clone();
        theta[index] += step;
        objective.value_and_gradient(&theta, &mut unused).unwrap()
    };
    let differences: Vec<_> =
        (0..theta.len()).map(|index| (at(index, 1e-5) - at(index, -1e-5)) / 2e-5).collect();
    assert_close(&gradient, &differences, 1e-7, 1e-5);
}

/// A seeded, quick configuration for `proptest!`.
pub fn quick(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
