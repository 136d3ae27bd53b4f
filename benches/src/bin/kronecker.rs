//! The Kronecker models beside BoTorch's.

use anyhow::Result;
use benches::{Comparison, Table};
use gp_models::kronecker::{KroneckerGp, OutputStructure};
use gp_models::posterior::Sampler;
use gp_models::prelude::*;
use serde_json::json;

const QUERIES: usize = 64;
const SAMPLES: usize = 64;

fn main() -> Result<()> {
    let comparison = &mut Comparison::from_arguments();
    comparison.case(
        "Kronecker multi-task objective and gradient, 100 x 6, 10 tasks",
        50.0,
        |case| {
            let Table { x, y } = Table::tasks(100, 6, 10, 0);
            let mut objective = KroneckerMultiTask::new().builder().objective(&x, &y)?;
            let theta = objective.start();
            let mut gradient = theta.clone();
            case.ours(|| objective.value_and_gradient(&theta, &mut gradient))?;
            case.python("BoTorch", "kronecker.objective", &json!({"x": x, "y": y}))
        },
    )?;
    for (n, d, m) in [(10, 2, 2), (20, 3, 3)] {
        let name = ("Kronecker multi-task", format!("{n} x {d}, {m} tasks"));
        let data = [Table::tasks(n, d, m, 0), Table::tasks(QUERIES, d, m, 1)];
        let fit = |data: &Table| KroneckerMultiTaskGp::fit(&data.x, &data.y);
        compare(comparison, name, "multi_task", data, fit)?;
    }
    for (n, side) in [(12, 4), (20, 6)] {
        let name = ("higher-order", format!("{n} x 3, {side} x {side} outputs"));
        let data = [Table::images(n, side, 0), Table::images(QUERIES, side, 1)];
        let fit = |data: &Table| HigherOrder::new([side, side]).builder().fit(&data.x, &data.y);
        compare(comparison, name, "higher_order", data, fit)?;
    }
    for (n, t) in [(16, 10), (50, 24)] {
        let name = ("latent Kronecker", format!("{n} x 3, {t} steps, 30% missing"));
        let data = [Table::curves(n, t, 0).cut_short(), Table::curves(QUERIES, t, 1)];
        let fit =
            |data: &Table| LatentKronecker::new(Table::steps(t)).builder().fit(&data.x, &data.y);
        compare(comparison, name, "latent", data, fit)?;
    }
    Ok(())
}

/// The rows of one model at one size.
fn compare<K: Kernel, O: OutputStructure>(
    comparison: &mut Comparison,
    (model, size): (&str, String),
    kind: &str,
    [train, test]: [Table; 2],
    fit: impl Fn(&Table) -> gp_models::Result<KroneckerGp<K, O>>,
) -> Result<()> {
    let mut arguments = train.with_test(&test);
    arguments["kind"] = json!(kind);
    comparison.case(&format!("{model} fit, {size}"), 10.0, |case| {
        let gp = case.ours(|| fit(&train))?;
        let (score, error) = (gp.log_posterior(), test.rmse(&gp.predict_mean(&test.x)?));
        case.note(format!("ours: log posterior {score:.2}, RMSE {error:.4}"));
        case.python("BoTorch", "kronecker.fit", &arguments)
    })?;
    comparison.case(
        &format!("{model} mean and variance, {QUERIES} points, {size}"),
        3.0,
        |case| {
            let gp = fit(&train)?;
            case.ours(|| gp.predict(&test.x))?;
            case.python("BoTorch", "kronecker.predict", &arguments)
        },
    )?;
    comparison.case(&format!("{model} {SAMPLES} joint samples, 4 points, {size}"), 3.0, |case| {
        let gp = fit(&train)?;
        case.ours(|| gp.posterior(&test.x[..4])?.sample(SAMPLES, Sampler::Normal(0)))?;
        case.python("BoTorch", "kronecker.sample", &arguments)
    })
}
