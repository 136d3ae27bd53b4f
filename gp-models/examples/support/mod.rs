//! What the examples share: plots, progress bars, scores and reading tables.
#![allow(dead_code, unreachable_pub, reason = "each example uses its own part")]

pub mod plot;
pub mod table;

use std::ops::ControlFlow;
use std::process::ExitCode;

use gp_models::fit::Fit;
use gp_models::model::Prediction;
use gp_models::special::LN_SQRT_TAU;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Standard deviations on each side of a 95% band.
pub const BAND: f64 = 1.959_964;

/// Prints an error as a sentence, where returning it from `main` would print its fields.
pub fn report(outcome: Result) -> ExitCode {
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// A bar of `steps` steps, or a spinner if their number is unknown. It clears itself when dropped.
pub fn progress_bar(label: &'static str, steps: Option<u64>) -> ProgressBar {
    let (bar, template) = match steps {
        Some(steps) => (ProgressBar::new(steps), "{prefix} {bar:30} {pos}/{len} {msg} [{elapsed}]"),
        None => (ProgressBar::new_spinner(), "{spinner} {prefix}, step {pos} {msg} [{elapsed}]"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_prefix(label).with_finish(ProgressFinish::AndClear)
}

/// `fit`, showing its iterations and objective on `bar`.
pub fn with_progress(fit: Fit, bar: ProgressBar) -> Fit {
    fit.on_progress(move |progress| {
        bar.set_position(progress.iterations as u64);
        bar.set_message(format!("objective {:.5}", progress.value));
        ControlFlow::Continue(())
    })
}

/// How well a prediction matches held-out outcomes.
pub struct Scores {
    pub rmse: f64,
    /// The mean negative log density of the outcomes.
    pub nlpd: f64,
    /// The share of outcomes inside the 95% band.
    pub coverage: f64,
}

impl Scores {
    pub fn new(prediction: &Prediction, y: &[f64]) -> Self {
        let mean_of = |score: fn(f64, f64) -> f64| {
            let rows = y.iter().zip(prediction.mean()).zip(prediction.noisy_variance());
            rows.map(|((y, mean), &variance)| score(y - mean, variance)).sum::<f64>()
                / y.len() as f64
        };
        Self {
            rmse: mean_of(|error, _| error * error).sqrt(),
            nlpd: mean_of(|error, variance| {
                LN_SQRT_TAU + 0.5 * (variance.ln() + error * error / variance)
            }),
            coverage: mean_of(|error, variance| f64::from(error.abs() <= BAND * variance.sqrt())),
        }
    }
}

impl std::fmt::Display for Scores {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { rmse, nlpd, coverage } = self;
        let digits = (3.0 - rmse.log10().floor()).clamp(0.0, 20.0) as usize;
        write!(
            f,
            "RMSE {rmse:.digits$}, NLPD {nlpd:.3}, {:.0}% inside the 95% band",
            100.0 * coverage
        )
    }
}
