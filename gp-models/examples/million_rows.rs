//! Fits a million noisy rows, first in memory and then as a stream that is never held at once, and
//! writes `million_rows.svg`: `cargo run --release --example million_rows [ROWS]`.

mod support;

use std::time::Instant;

use gp_models::prelude::*;
use gp_models::random::{normal, seeded, uniform};
use support::plot::{self, BLUE, GREY, ORANGE, Panel};
use support::{Result, Scores, progress_bar, report, with_progress};

const NOISE: f64 = 0.3;
const BATCH: usize = 1000;

fn signal(x: &[f64; 3]) -> f64 {
    (12.0 * x[0] * x[0]).sin() + x[1] * x[2]
}

fn rows(count: usize, seed: u64) -> (Vec<[f64; 3]>, Vec<f64>) {
    let mut rng = seeded(seed);
    let x: Vec<_> = (0..count).map(|_| [(); 3].map(|()| uniform(&mut rng))).collect();
    let y = x.iter().map(|x| signal(x) + NOISE * normal(&mut rng)).collect();
    (x, y)
}

fn in_memory(total: usize) -> Result<VariationalGp> {
    let (x, y) = rows(total, 0);
    let fit = with_progress(Fit::default(), progress_bar("fitting", None));
    Ok(VariationalGp::builder().inducing_count(128).fit_options(fit).fit(&x, &y)?)
}

fn streamed(total: usize) -> Result<VariationalGp> {
    // A sample gives the transforms, the inducing points and good hyperparameters to start from.
    let (x, y) = rows(5 * BATCH, 1);
    let start = VariationalGp::builder().inducing_count(128).fit(&x, &y)?;
    let count = total.div_ceil(BATCH) as u64;
    let fit = with_progress(Fit::default(), progress_bar("streaming", Some(count)));
    let batches = (0..count).map(|index| rows(BATCH, 3 + index));
    // Those need only a gentle polish; the remaining batches go to the inducing values.
    let mut options = Minibatches::default();
    (options.adam.steps, options.adam.learning_rate) = (count as usize / 4, 0.003);
    Ok(start.fit_batches(batches, total, options, &fit)?)
}

fn main() -> std::process::ExitCode {
    report(run())
}

fn run() -> Result {
    let total = std::env::args().nth(1).map_or(Ok(1_000_000), |rows| {
        rows.parse().map_err(|_| format!("ROWS must be a whole number, not {rows:?}"))
    })?;
    let (test_x, test_y) = rows(10_000, 2);
    let along: Vec<f64> = (0..=200).map(|i| f64::from(i) / 200.0).collect();
    let slice: Vec<_> = along.iter().map(|&x| [x, 0.5, 0.5]).collect();
    let truth: Vec<_> = slice.iter().map(signal).collect();
    let near = test_x.iter().zip(&test_y).filter(|(x, _)| (x[1] * x[2] - 0.25).abs() < 0.015);
    let (near_x, near_y): (Vec<_>, Vec<_>) = near.map(|(x, &y)| (x[0], y)).unzip();

    let mut panels = Vec::new();
    for (title, fit) in [("In memory", in_memory as fn(usize) -> _), ("Streamed", streamed)] {
        let began = Instant::now();
        let gp: VariationalGp = fit(total)?;
        println!("{title}, {:.1} s\n{gp}", began.elapsed().as_secs_f64());
        println!("{}, at a noise of {NOISE}\n", Scores::new(&gp.predict(&test_x)?, &test_y));
        let p = gp.predict(&slice)?;
        let panel = Panel::new(title, "x0, with x1 = x2 = 0.5", "y")
            .dots("held-out rows nearby", GREY, &near_x, &near_y)
            .band("mean and 95% band", BLUE, &along, p.mean(), p.noisy_variance())
            .line("truth", ORANGE, &along, &truth);
        panels.push(panel);
    }
    plot::save("million_rows.svg", 2, &panels)
}
