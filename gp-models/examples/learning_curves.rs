//! Extrapolates the learning curves of training runs that were stopped early, and writes
//! `learning_curves.svg`: `cargo run --release --example learning_curves`.

mod support;

use gp_models::prelude::*;
use gp_models::random::{normal, seeded, uniform};
use support::plot::{self, BLUE, GREY, ORANGE, Panel};
use support::{Result, Scores, progress_bar, report, with_progress};

const RUNS: usize = 48;
const EPOCHS: usize = 40;

/// Made-up runs of a classifier. One in four was trained to the end.
struct Runs {
    /// The logarithms, to base 10, of the learning rate and the network's width.
    settings: Vec<[f64; 2]>,
    epochs: Vec<f64>,
    accuracy: Vec<Vec<f64>>,
    /// The epochs seen of each run.
    seen: Vec<usize>,
}

impl Runs {
    fn simulate() -> Self {
        let rng = &mut seeded(0);
        let settings: Vec<_> =
            (0..RUNS).map(|_| [-4.0 + 2.5 * uniform(rng), 1.0 + 2.0 * uniform(rng)]).collect();
        let epochs: Vec<_> = (1..=EPOCHS).map(|epoch| epoch as f64).collect();
        let mut train = |&[rate, width]: &[f64; 2]| {
            let limit = 0.65 + 0.1 * width - 0.08 * (rate + 2.8).powi(2);
            let speed = 0.15 * 10_f64.powf(0.4 * (rate + 2.8) - 0.15 * (width - 2.0));
            let at = |epoch: &f64| limit - (limit - 0.1) * (-speed * epoch).exp();
            epochs.iter().map(|epoch| at(epoch) + 0.01 * normal(rng)).collect()
        };
        let accuracy = settings.iter().map(&mut train).collect();
        let seen = (0..RUNS).map(|run| if run % 4 == 0 { EPOCHS } else { 4 + run % 11 }).collect();
        Self { settings, epochs, accuracy, seen }
    }

    fn fit(&self, fit: Fit) -> Result<LatentKroneckerGp> {
        let mut table = self.accuracy.clone();
        table.iter_mut().zip(&self.seen).for_each(|(curve, &seen)| curve[seen..].fill(f64::NAN));
        let builder = LatentKronecker::new(self.epochs.clone()).builder();
        Ok(builder.fit_options(fit).fit(&self.settings, &table)?)
    }

    /// How well the last epoch of the stopped runs is foreseen.
    fn scores(&self, gp: &LatentKroneckerGp) -> Result<Scores> {
        let stopped = (0..RUNS).filter(|&run| self.seen[run] < EPOCHS);
        let (settings, last): (Vec<_>, Vec<_>) =
            stopped.map(|run| (self.settings[run], self.accuracy[run][EPOCHS - 1])).unzip();
        Ok(Scores::new(&gp.predict_with(&settings, &Query::latent().outputs([-1]))?, &last))
    }
}

fn main() -> std::process::ExitCode {
    report(run())
}

fn run() -> Result {
    let runs = Runs::simulate();
    let gp = runs.fit(with_progress(Fit::default(), progress_bar("fitting", None)))?;
    println!("{gp}\n\nfinal accuracy of the stopped runs: {}", runs.scores(&gp)?);

    let panel = |run: usize| -> Result<Panel> {
        let (forecast, [rate, width]) = (gp.predict([runs.settings[run]])?, runs.settings[run]);
        let (epochs, accuracy, seen) = (&runs.epochs, &runs.accuracy[run], runs.seen[run]);
        let title = format!("rate {:.0e}, width {:.0}", 10_f64.powf(rate), 10_f64.powf(width));
        Ok(Panel::new(&title, "epoch (grey: seen, orange: hidden)", "accuracy")
            .band("", BLUE, epochs, forecast.mean(), forecast.noisy_variance())
            .dots("", GREY, &epochs[..seen], &accuracy[..seen])
            .dots("", ORANGE, &epochs[seen..], &accuracy[seen..]))
    };
    let panels = [1, 2, 3, 5, 6, 7].into_iter().map(panel).collect::<Result<Vec<_>>>()?;
    plot::save("learning_curves.svg", 3, &panels)
}

#[test]
fn the_final_accuracy_is_foreseen() -> Result {
    let runs = Runs::simulate();
    let scores = runs.scores(&runs.fit(Fit::default())?)?;
    assert!(scores.rmse < 0.03 && scores.coverage > 0.8, "{scores}");
    Ok(())
}
