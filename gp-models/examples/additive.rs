//! Splits an outcome into one curve for each input, and plots them with their bands in
//! `additive.svg`: `cargo run --release --example additive [data.csv]`.
//!
//! A table has a header row, and the outcome in its last column. Without one the data are
//! simulated, and the plot also shows the true curves.

mod support;

use std::f64::consts::TAU;

use gp_models::prelude::*;
use gp_models::random::{normal, seeded, uniform};
use support::plot::{self, BLUE, ORANGE, Panel};
use support::table::Table;
use support::{Result, Scores, progress_bar, report, with_progress};

const GRID: usize = 100;

/// The name and the effect of each simulated input on `[0, 1]`. Each averages to zero.
const TRUTH: [(&str, fn(f64) -> f64); 4] = [
    ("slope", |x| 2.0 * x - 1.0),
    ("wave", |x| (TAU * x).sin()),
    ("bowl", |x| 6.0 * (x - 0.5).powi(2) - 0.5),
    ("unused", |_| 0.0),
];

fn simulate(rows: usize) -> Table {
    let rng = &mut seeded(0);
    let x: Vec<Vec<f64>> = (0..rows).map(|_| TRUTH.map(|_| uniform(rng)).into()).collect();
    let signal = |x: &[f64]| TRUTH.iter().zip(x).map(|((_, curve), &x)| curve(x)).sum::<f64>();
    let y = x.iter().map(|x| 10.0 + signal(x) + 0.25 * normal(rng)).collect();
    let names = TRUTH.iter().map(|(name, _)| *name).chain(["outcome"]).map(String::from).collect();
    Table { names, x, y }
}

/// Rows that run evenly from the least value of every column to the greatest.
fn grid(x: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let extreme = |j: usize, pick: fn(f64, f64) -> f64| x.iter().map(|x| x[j]).fold(f64::NAN, pick);
    let ranges: Vec<_> =
        (0..x[0].len()).map(|j| (extreme(j, f64::min), extreme(j, f64::max))).collect();
    let row = |share: f64| ranges.iter().map(|(low, high)| low + share * (high - low)).collect();
    (0..GRID).map(|step| row(step as f64 / (GRID - 1) as f64)).collect()
}

fn main() -> std::process::ExitCode {
    report(run())
}

fn run() -> Result {
    let path = std::env::args().nth(1);
    let table = match &path {
        Some(path) => Table::parse(
            &std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?,
        )?,
        None => simulate(200),
    };
    let (train, test) = table.split(|row| row % 10 == 9);
    let fit = with_progress(Fit::default(), progress_bar("fitting", None));
    let gp = Additive::new().builder().fit_options(fit).fit(&train.x, &train.y)?;
    println!("{gp}\n");
    println!("every tenth row held out: {}", Scores::new(&gp.predict(&test.x)?, &test.y));

    let grid = grid(&train.x);
    let effects = gp.main_effects(&grid)?;
    let (bias, curves) = (&effects[0], &effects[1..]);
    println!("the curves are added to a bias of {:.3}", bias.mean[0]);

    let effect_on = format!("effect on {}", table.names[curves.len()]);
    let panel = |(j, curve): (usize, &Effect)| {
        let x: Vec<f64> = grid.iter().map(|row| row[j]).collect();
        let label = |text| if j == 0 { text } else { "" };
        let panel = Panel::new(&table.names[j], &table.names[j], &effect_on);
        let panel = panel.band(label("mean and 95% band"), BLUE, &x, &curve.mean, &curve.variance);
        if path.is_some() {
            return panel;
        }
        let truth: Vec<f64> = x.iter().copied().map(TRUTH[j].1).collect();
        panel.line(label("truth"), ORANGE, &x, &truth)
    };
    let panels: Vec<_> = curves.iter().enumerate().map(panel).collect();
    plot::save("additive.svg", if panels.len() > 4 { 4 } else { 2 }, &panels)
}

#[test]
fn the_curves_are_recovered() -> Result {
    let Table { x, y, .. } = simulate(200);
    let grid = grid(&x);
    let effects = Additive::new().builder().fit(&x, &y)?.main_effects(&grid)?;
    for (j, (effect, (name, truth))) in effects[1..].iter().zip(TRUTH).enumerate() {
        let errors = grid.iter().zip(&effect.mean).map(|(x, mean)| (mean - truth(x[j])).abs());
        assert!(errors.sum::<f64>() < 0.1 * GRID as f64, "{name}");
    }
    Ok(())
}
