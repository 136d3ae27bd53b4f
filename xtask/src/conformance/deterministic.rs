//! The families of deterministic models, ensembles, sample paths and fantasies.

use anyhow::{Result, bail, ensure};
use gp_models::deterministic::{FidelityCost, Function};
use gp_models::faer::{Mat, MatRef};
use gp_models::prelude::*;
use gp_models::transform::{InputTransforms, OutcomeTransforms};
use serde_json::Value;

use super::case::{Answers, Case, Values, field, field_or, matrix, numbers, rows, table};
use super::{exact, keys, transforms};

/// A matrix of point-major rows as a list of `q x m` tables.
fn tables(sets: MatRef<'_, f64>, outputs: usize) -> Value {
    sets.row_iter().map(|set| table(&set.iter().copied().collect::<Vec<_>>(), outputs)).collect()
}

/// With no data to learn from, only transforms that are given in full make sense.
fn transformed<F: Function>(model: Deterministic<F>, case: &Case) -> Result<Deterministic<F>> {
    let (x, config) = (matrix(&case.query, "x")?, &case.config);
    let y = Mat::ones(x.nrows(), model.output_count());
    let input = InputTransforms::learn(transforms::input_steps(config)?, x.as_ref())?;
    let outcome =
        OutcomeTransforms::learn(transforms::outcome_steps(config)?, x.as_ref(), y.as_ref())?;
    Ok(model.with_input_transforms(input)?.with_outcome_transforms(outcome)?)
}

pub(super) fn closed_form(case: &Case) -> Result<Answers> {
    let (config, width) = (&case.config, matrix(&case.query, "x")?.ncols());
    let model = match config["model"].as_str() {
        Some("affine") => {
            let model = Deterministic::affine(matrix(config, "a")?)?;
            config.get("b").iter().try_fold(model, |model, b| model.with_offset(&numbers(b)))?
        }
        Some("affine_fidelity_cost") => {
            let columns: Vec<isize> = field_or(config, "fidelity_dims", vec![-1])?;
            let weights =
                columns.into_iter().zip(field_or(config, "weights", vec![1.0])?).collect();
            let fixed_cost = field_or(config, "fixed_cost", FidelityCost::default().fixed_cost)?;
            Deterministic::fidelity_cost(width, &FidelityCost { weights, fixed_cost })?
        }
        Some("fixed_cost") => Deterministic::fixed_cost(width, &numbers(&config["fixed_cost"]))?,
        _ => bail!("unknown model {}", config["model"]),
    };
    keys::moments(&transformed(model, case)?, case)
}

pub(super) fn ensemble(case: &Case) -> Result<Answers> {
    let (a, b): (Vec<Vec<Vec<f64>>>, _) = (field(&case.config, "a")?, matrix(&case.config, "b")?);
    let (x, (members, outputs)) = (matrix(&case.query, "x")?, b.shape());
    let mut model = Deterministic::ensemble(x.ncols(), outputs, members, move |k, x| {
        let linear = |i, j| (0..x.ncols()).map(|c| x[(i, c)] * a[k][c][j]).sum::<f64>();
        Mat::from_fn(x.nrows(), outputs, |i, j| linear(i, j) + b[(k, j)])
    })?;
    if let Some(weights) = field::<Option<Vec<f64>>>(&case.config, "weights")? {
        model = model.with_weights(&weights)?;
    }
    let model = transformed(model, case)?;
    let mut answers = keys::moments(&model, case)?;
    answers.insert("member_mean", tables(model.evaluate(&x)?.as_ref(), outputs));
    Ok(answers)
}

pub(super) fn derived(case: &Case) -> Result<Answers> {
    let (config, base) = (&case.config, exact::single_task_model(case)?.1);
    let mut model = match config["model"].as_str() {
        Some("posterior_mean") => Deterministic::posterior_mean(base)?,
        Some("fixed_single_sample") => {
            Deterministic::fixed_sample(base, 0)?.with_deviates(&numbers(&config["w"]))?
        }
        _ => bail!("unknown model {}", config["model"]),
    };
    if let Some(jitter) = field(config, "jitter")? {
        model = model.with_jitter(jitter)?;
    }
    keys::moments(&model, case)
}

pub(super) fn paths(case: &Case) -> Result<Answers> {
    ensure!(case.config.get("kernel").is_none(), "only the default kernel is checked");
    let builder = transforms::configure(Gp::builder(), &case.config)?;
    let mut evidence = builder.evidence(&case.training()?.observations()?)?;
    keys::evidence(&mut evidence, Values::usual(&case.params))?;
    let options = PathOptions::default().count(field(&case.config, "paths")?).features(field_or(
        &case.config,
        "features",
        1024,
    )?);
    let paths = evidence.into_model()?.sample_paths(&options)?;
    let posterior = paths.posterior(matrix(&case.query, "x")?)?;
    let covariance = posterior.covariance()?;
    let sd: Vec<_> = posterior.variance()?.into_iter().map(f64::sqrt).collect();
    let correlation = Mat::from_fn(sd.len(), sd.len(), |i, j| covariance[(i, j)] / sd[i] / sd[j]);
    Ok(Answers::from([
        ("path_mean", table(&posterior.mean()?, 1)),
        ("path_sd", table(&sd, 1)),
        ("path_correlation", rows(correlation.as_ref())),
    ]))
}

pub(super) fn fantasize(case: &Case) -> Result<Answers> {
    let (query, model) = (&case.query, exact::single_task_model(case)?.1);
    let (x, outputs) = (matrix(query, "x")?, model.output_count());
    let base: Vec<_> = field::<Vec<Value>>(query, "base_samples")?.iter().map(numbers).collect();
    let mut plan = FantasyPlan::from_base_samples(base)?;
    if let Some(mask) = field::<Option<Vec<Vec<bool>>>>(query, "evaluation_mask")? {
        plan = plan.with_mask(&mask);
    }
    let fantasies = model.fantasize(matrix(query, "new_x")?, &plan)?;
    let ahead = fantasies.predict(&x)?;
    let mut answers = Answers::from([
        ("fantasy_y", tables(fantasies.outcomes().as_ref(), outputs)),
        ("fantasy_mean", tables(ahead.mean.as_ref(), outputs)),
        ("fantasy_variance", tables(ahead.variance.as_ref(), outputs)[0].take()),
    ]);
    if let Some(weights) = field::<Option<Vec<f64>>>(query, "weights")? {
        let scalar = model.posterior(&x)?.scalarize(&weights, field_or(query, "offset", 0.0)?)?;
        answers.insert("scalarized_mean", table(&scalar.mean()?, 1));
        answers.insert("scalarized_covariance", rows(scalar.covariance()?.as_ref()));
    }
    Ok(answers)
}
