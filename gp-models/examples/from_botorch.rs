//! Serves a `SingleTaskGP` that was fitted in BoTorch and exported by `from_botorch.py`:
//! `cargo run --example from_botorch [model.json]`. Without a file it uses one that is kept here.

use std::collections::BTreeMap;

use gp_models::prelude::*;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const KEPT: &str = include_str!("data/botorch_model.json");

#[derive(serde::Deserialize)]
struct Export {
    x: Vec<Vec<f64>>,
    y: Vec<f64>,
    /// Natural values, under this library's names.
    params: BTreeMap<String, Vec<f64>>,
    /// The statistics of `Normalize` and of `Standardize`.
    bounds: Vec<(f64, f64)>,
    standardize: (f64, f64),
    /// BoTorch's own predictions.
    queries: Vec<Vec<f64>>,
    mean: Vec<f64>,
    variance: Vec<f64>,
}

/// Nothing is fitted: both libraries have the same default model.
fn rebuild(export: &Export) -> gp_models::Result<SingleTaskGp> {
    Gp::builder()
        .bounds(export.bounds.clone())
        .outcome_transform(OutcomeTransform::standardize_with(&[export.standardize]))
        .build(&export.x, &export.y)?
        .with_params(|own| {
            export.params.iter().try_for_each(|(name, values)| own.set(name, values))
        })
}

fn main() -> Result {
    let text = std::env::args().nth(1).map_or(Ok(KEPT.to_owned()), std::fs::read_to_string)?;
    let export: Export = serde_json::from_str(&text)?;
    let gp = rebuild(&export)?;
    println!("{gp}\n\n{:>16}{:>16}{:>16}{:>16}", "mean", "BoTorch's", "variance", "BoTorch's");
    let mut predictor = gp.predictor();
    for ((query, mean), variance) in export.queries.iter().zip(&export.mean).zip(&export.variance) {
        let at = predictor.at(query)?;
        println!("{:16.9}{mean:16.9}{:16.9}{variance:16.9}", at.mean, at.variance);
    }
    Ok(())
}

#[test]
fn the_predictions_are_botorchs() -> Result {
    let export: Export = serde_json::from_str(KEPT)?;
    let p = rebuild(&export)?.predict(&export.queries)?;
    let ours = p.mean().iter().chain(p.variance());
    for (ours, theirs) in ours.zip(export.mean.iter().chain(&export.variance)) {
        assert!((ours - theirs).abs() < 1e-9 * theirs.abs(), "{ours} against {theirs}");
    }
    Ok(())
}
