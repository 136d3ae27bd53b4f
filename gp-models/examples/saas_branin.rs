//! Minimises the Branin function hidden among 100 columns in 50 evaluations, with the fully
//! Bayesian SAAS model (Eriksson and Jankowiak 2021), and writes `saas_branin.svg`:
//! `cargo run --release --example saas_branin [seed]`.

mod support;

use std::f64::consts::PI;
use std::ops::ControlFlow;

use gp_models::acquisition::{Averaged, LogExpectedImprovement, Maximizer};
use gp_models::posterior::Sampler;
use gp_models::prelude::*;
use indicatif::ProgressBar;
use support::plot::{self, BLUE, GREY, ORANGE, Panel};
use support::{Result, progress_bar, report};

const BOUNDS: [(f64, f64); 100] = [(0.0, 1.0); 100];
/// The columns that matter, which the model is not told.
const LIVE: [usize; 2] = [17, 64];
const MINIMUM: f64 = 0.397_887;
const SOBOL_POINTS: usize = 10;
const EVALUATIONS: usize = 50;
const WARMUP: usize = 256;
const SAMPLES: usize = 128;

fn branin(x: &[f64]) -> f64 {
    let (a, b) = (15.0 * x[LIVE[0]] - 5.0, 15.0 * x[LIVE[1]]);
    let valley = b - 5.1 / (4.0 * PI * PI) * a * a + 5.0 / PI * a - 6.0;
    valley * valley + 10.0 * (1.0 - 1.0 / (8.0 * PI)) * a.cos() + 10.0
}

/// The model of the negated `values`, since acquisitions maximise. Each draw moves `bar`.
fn fit(x: &[Vec<f64>], values: &[f64], seed: u64, bar: &ProgressBar) -> Result<BayesianSaasGp> {
    let bar = bar.clone();
    let sampler = Nuts::default().warmup(WARMUP).samples(SAMPLES).thinning(8).seed(seed);
    let sampler = sampler.on_progress(move |_| {
        bar.inc(1);
        ControlFlow::Continue(())
    });
    let (y, exact): (Vec<_>, _) = (values.iter().map(|value| -value).collect(), vec![0.0; x.len()]);
    let data = Observations::new(x, &y)?.with_variances(&exact)?;
    Ok(BayesianSaas::new().builder().bounds(BOUNDS).sampler(sampler).fit_to(&data)?)
}

fn main() -> std::process::ExitCode {
    report(run())
}

fn run() -> Result {
    let seed: u64 = std::env::args().nth(1).map_or(Ok(0), |seed| seed.parse())?;
    let start = Sampler::sobol_points(seed, SOBOL_POINTS, BOUNDS.len())?;
    let mut x: Vec<Vec<f64>> = start.row_iter().map(|row| row.iter().copied().collect()).collect();
    let mut values: Vec<f64> = x.iter().map(|x| branin(x)).collect();
    let lowest = |values: &[f64]| values.iter().copied().fold(f64::INFINITY, f64::min);

    let draws = (EVALUATIONS - SOBOL_POINTS + 1) * (WARMUP + SAMPLES);
    let bar = progress_bar("NUTS draws", Some(draws as u64));
    let gp = loop {
        let (best, seed) = (lowest(&values), seed.wrapping_mul(1000).wrapping_add(x.len() as u64));
        bar.set_message(format!("best {best:.3} of {}", x.len()));
        let gp = fit(&x, &values, seed, &bar)?;
        if x.len() == EVALUATIONS {
            break gp;
        }
        let mut improvement =
            Averaged::over(gp.members(), |member| LogExpectedImprovement::new(member, -best))?;
        let next = Maximizer::default().seed(seed).maximize(&mut improvement, &BOUNDS)?.points;
        values.push(branin(&next[0]));
        x.extend(next);
    };
    bar.finish_and_clear();

    let lengths = gp.median_lengthscales();
    let mut order: Vec<usize> = (0..lengths.len()).collect();
    order.sort_by(|&a, &b| lengths[a].total_cmp(&lengths[b]));
    println!("{}", gp.report());
    println!(
        "best of {EVALUATIONS} evaluations: {:.4} (the minimum is {MINIMUM:.4})",
        lowest(&values)
    );
    for &column in &order[..4] {
        let role = if LIVE.contains(&column) { "live" } else { "dead" };
        println!("column {column:2} ({role}) has the median lengthscale {:.2}", lengths[column]);
    }

    let steps: Vec<f64> = (1..=EVALUATIONS).map(|count| count as f64).collect();
    let gaps: Vec<f64> = values.iter().map(|value| (value - MINIMUM).log10()).collect();
    let record: Vec<f64> = (1..=EVALUATIONS).map(|count| lowest(&gaps[..count])).collect();
    let search = Panel::new("The search", "evaluation", "log10 (value - minimum)")
        .dots("each", GREY, &steps, &gaps)
        .line("best so far", BLUE, &steps, &record);
    let columns: Vec<f64> = (0..lengths.len()).map(|column| column as f64).collect();
    let logs: Vec<f64> = lengths.iter().map(|length| length.log10()).collect();
    let relevance = Panel::new("Median lengthscales", "column", "log10 lengthscale")
        .dots("dead", GREY, &columns, &logs)
        .dots("live", ORANGE, &LIVE.map(|j| columns[j]), &LIVE.map(|j| logs[j]));
    plot::save("saas_branin.svg", 2, &[search, relevance])
}

#[test]
fn the_live_columns_stand_out_among_random_points() -> Result {
    let points = Sampler::sobol_points(0, 40, BOUNDS.len())?;
    let x: Vec<Vec<f64>> = points.row_iter().map(|row| row.iter().copied().collect()).collect();
    let values: Vec<f64> = x.iter().map(|x| branin(x)).collect();
    let lengths = fit(&x, &values, 0, &ProgressBar::hidden())?.median_lengthscales();
    let longer = lengths[LIVE[0]].max(lengths[LIVE[1]]);
    assert_eq!(lengths.iter().filter(|&&length| length <= longer).count(), 2);
    Ok(())
}
