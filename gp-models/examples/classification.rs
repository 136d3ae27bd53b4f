//! Separates two noisy, interlocking arcs with a Bernoulli likelihood, and writes
//! `classification.svg`: `cargo run --release --example classification`.

mod support;

use std::f64::consts::PI;

use gp_models::prelude::*;
use gp_models::random::{normal, seeded, uniform};
use gp_models::special::normal_cdf;
use support::plot::{self, BLUE, GREY, ORANGE, Panel};
use support::{BAND, Result, progress_bar, report, with_progress};

type Classifier = VariationalGp<Scale<Rbf<LogNormal>>, ConstantMean, Bernoulli>;

fn arcs(count: usize, seed: u64) -> (Vec<[f64; 2]>, Vec<f64>) {
    let mut rng = seeded(seed);
    let point = |index: usize| {
        let (class, angle) = ((index % 2) as f64, PI * uniform(&mut rng));
        let (x, y) = (class + angle.cos(), 0.5 * class + (1.0 - 2.0 * class) * angle.sin());
        ([x + 0.25 * normal(&mut rng), y + 0.25 * normal(&mut rng)], class)
    };
    (0..count).map(point).unzip()
}

fn fit(x: &[[f64; 2]], class: &[f64]) -> Result<Classifier> {
    // The output scale lets the model become sure of a class.
    let builder = VariationalGp::builder().kernel(Scale::new(Rbf::dimension_scaled(2)));
    let fit = with_progress(Fit::default(), progress_bar("fitting", None));
    Ok(builder.likelihood(Bernoulli).inducing_count(32).fit_options(fit).fit(x, class)?)
}

fn accuracy(gp: &Classifier) -> Result<f64> {
    let (x, class) = arcs(2000, 1);
    let probability = gp.predict_response(&x)?;
    let right = probability.mean().iter().zip(&class).filter(|(p, class)| p.round() == **class);
    Ok(right.count() as f64 / class.len() as f64)
}

fn main() -> std::process::ExitCode {
    report(run())
}

fn run() -> Result {
    let (x, class) = arcs(500, 0);
    let gp = fit(&x, &class)?;
    println!("{gp}\n{:.1}% of held-out points are classified rightly", 100.0 * accuracy(&gp)?);

    let steps =
        |from: f64, to: f64| (0..=300).map(move |i| from + (to - from) * f64::from(i) / 300.0);
    let grid: Vec<_> =
        steps(-1.5, 2.5).flat_map(|a| steps(-1.2, 1.7).map(move |b| [a, b])).collect();
    let probability = gp.predict_response(&grid)?;
    let undecided: Vec<_> =
        probability.mean().iter().map(|p| f64::from((p - 0.5).abs() < 0.01)).collect();
    let dots = |panel: Panel, label, color, points: &[[f64; 2]], marks: &[f64], wanted: f64| {
        let chosen = points.iter().zip(marks).filter(|(_, mark)| **mark == wanted);
        let (a, b): (Vec<_>, Vec<_>) = chosen.map(|(&[a, b], _)| (a, b)).unzip();
        panel.dots(label, color, &a, &b)
    };
    let plane = Panel::new("Training points", "x0", "x1");
    let plane = dots(plane, "class 0", BLUE, &x, &class, 0.0);
    let plane = dots(plane, "class 1", ORANGE, &x, &class, 1.0);
    let plane = dots(plane, "even odds", GREY, &grid, &undecided, 1.0);

    let along: Vec<_> = steps(-2.5, 3.5).collect();
    let line: Vec<_> = along.iter().map(|&a| [a, 0.25]).collect();
    let latent = gp.predict(&line)?;
    let edge = |side: f64| -> Vec<f64> {
        let moments = latent.mean().iter().zip(latent.variance());
        moments.map(|(mean, variance)| normal_cdf(mean + side * variance.sqrt())).collect()
    };
    let section = Panel::new("Along x1 = 0.25", "x0", "probability of class 1")
        .line("95% interval", GREY, &along, &edge(-BAND))
        .line("", GREY, &along, &edge(BAND))
        .line("probability", ORANGE, &along, gp.predict_response(&line)?.mean());
    plot::save("classification.svg", 2, &[plane, section])
}

#[test]
fn the_classes_are_separated() -> Result {
    let (x, class) = arcs(500, 0);
    assert!(accuracy(&fit(&x, &class)?)? > 0.92);
    Ok(())
}
