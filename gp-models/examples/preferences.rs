//! Learns how much someone likes each strength of coffee from nothing but "this cup or that one?",
//! and writes `preferences.svg`: `cargo run --release --example preferences`.

mod support;

use gp_models::prelude::*;
use gp_models::random::{Rng, normal, seeded, uniform};
use gp_models::special::normal_cdf;
use support::plot::{self, BLUE, GREY, ORANGE, Panel};
use support::{Result, report};

/// Grams of coffee to a litre.
const STRENGTHS: (f64, f64) = (30.0, 90.0);
const FAVOURITE: f64 = 62.0;
const TASTINGS: usize = 80;

/// The taster's utility, which the model never sees.
fn enjoyment(strength: f64) -> f64 {
    let bump = |centre: f64, width: f64| (-0.5 * ((strength - centre) / width).powi(2)).exp();
    6.0 * bump(FAVOURITE, 8.0) + 2.5 * bump(38.0, 6.0)
}

/// Two cups, the preferred one first. Each is judged with standard normal noise.
fn taste(rng: &mut Rng) -> [f64; 2] {
    let [a, b] = [(); 2].map(|()| STRENGTHS.0 + (STRENGTHS.1 - STRENGTHS.0) * uniform(rng));
    if enjoyment(a) + normal(rng) > enjoyment(b) + normal(rng) { [a, b] } else { [b, a] }
}

fn learn() -> Result<PairwiseGp> {
    let rng = &mut seeded(0);
    let cups: Vec<f64> = (0..TASTINGS).flat_map(|_| taste(rng)).collect();
    let verdicts: Vec<[usize; 2]> = (0..TASTINGS).map(|k| [2 * k, 2 * k + 1]).collect();
    Ok(PairwiseGp::builder().bounds([STRENGTHS]).fit(&cups, &verdicts)?)
}

fn grid() -> Vec<f64> {
    (0..=120).map(|i| STRENGTHS.0 + (STRENGTHS.1 - STRENGTHS.0) * f64::from(i) / 120.0).collect()
}

/// The place in the grid of the highest mean utility.
fn best(gp: &PairwiseGp) -> Result<usize> {
    let p = gp.predict(grid())?;
    Ok((0..p.points()).max_by(|&a, &b| p.mean()[a].total_cmp(&p.mean()[b])).unwrap_or(0))
}

fn main() -> std::process::ExitCode {
    report(run())
}

fn run() -> Result {
    let (gp, grid) = (learn()?, grid());
    let best = best(&gp)?;
    println!("{gp}\n");
    println!("best guess: {} g/l (the favourite is {FAVOURITE})", grid[best]);

    // Comparisons fix only differences, so measure each cup against the best one.
    let posterior = gp.posterior(&grid)?;
    let (mean, c) = (posterior.mean()?, posterior.covariance()?);
    let gap = |i: usize| {
        (mean[i] - mean[best], (c[(i, i)] + c[(best, best)] - 2.0 * c[(i, best)]).max(0.0))
    };
    let (gaps, variances): (Vec<_>, Vec<_>) = (0..grid.len()).map(gap).unzip();
    let chance: Vec<f64> =
        gaps.iter().zip(&variances).map(|(gap, v)| normal_cdf(gap / (2.0 + v).sqrt())).collect();
    let truth: Vec<f64> = grid.iter().map(|&x| enjoyment(x) - enjoyment(grid[best])).collect();
    let true_chance: Vec<f64> = truth.iter().map(|gap| normal_cdf(gap / 2_f64.sqrt())).collect();

    let utility = Panel::new("Utility beside the best guess", "coffee (g/l)", "difference")
        .band("mean and 95% band", BLUE, &grid, &gaps, &variances)
        .line("truth", GREY, &grid, &truth);
    let winning = Panel::new("Chance to beat the best guess", "coffee (g/l)", "probability")
        .line("predicted", ORANGE, &grid, &chance)
        .line("truth", GREY, &grid, &true_chance);
    plot::save("preferences.svg", 2, &[utility, winning])
}

#[test]
fn the_favourite_is_found() -> Result {
    assert!((grid()[best(&learn()?)?] - FAVOURITE).abs() < 4.0);
    Ok(())
}
