//! The families of the Kronecker engine.

use anyhow::{Result, bail, ensure};
use gp_models::kronecker::{
    KroneckerBuilder, KroneckerGp, LatentInit, OutputRecipe, OutputStructure, Route,
};
use gp_models::mean::Mean;
use gp_models::model::KernelRecipe;
use gp_models::prelude::*;

use super::case::{Answers, Case, Values, field, field_or, matrix, rows};
use super::{compare, keys, task_kernels, transforms};

type ModelOf<R, S> = KroneckerGp<<R as KernelRecipe>::Kernel, <S as OutputRecipe>::Structure>;

/// The keys of the evidence, with the model at the case's parameters.
fn build<R: KernelRecipe, S: OutputRecipe>(
    builder: KroneckerBuilder<R, S>,
    case: &Case,
) -> Result<(Answers, ModelOf<R, S>)> {
    let (builder, data) = (transforms::configure(builder, &case.config)?, case.training()?);
    let mut evidence = builder.evidence(&data.x, &data.y)?;
    let answers = keys::evidence(&mut evidence, Values::usual(&case.params))?;
    Ok((answers, evidence.into_model()?))
}

/// [`keys::posterior`], for new rows that may have gaps.
fn posterior<K: Kernel, O: OutputStructure>(
    gp: &KroneckerGp<K, O>,
    case: &Case,
) -> Result<Answers> {
    let (mut answers, new) = (keys::moments(gp, case)?, case.new_data()?);
    answers.extend(keys::gradients(&mut gp.predictor(), case)?);
    answers.extend(keys::conditioned(&gp.condition_on(&new.x, &new.y)?, case)?);
    Ok(answers)
}

pub(super) fn multi_task(case: &Case) -> Result<Answers> {
    let (config, tasks) = (&case.config, matrix(&case.data, "y")?.ncols());
    let options = KroneckerMultiTask::new()
        .rank(field_or(config, "rank", tasks)?)
        .likelihood_rank(field_or(config, "likelihood_rank", 0)?)
        .task_prior(task_kernels::matrix_prior(&config["task_prior"])?);
    let (mut answers, gp) = build(options.builder(), case)?;
    answers.extend(posterior(&gp, case)?);
    answers.insert("task_covariance", rows(gp.task_covariance()));
    Ok(answers)
}

pub(super) fn higher_order(case: &Case) -> Result<Answers> {
    let (config, shape) = (&case.config, field::<Vec<usize>>(&case.config, "output_shape")?);
    let init = match config["latent_init"].as_str() {
        None | Some("default") => LatentInit::Uniform,
        Some("gp") => LatentInit::Gp,
        Some(other) => bail!("unknown `latent_init` {other}"),
    };
    let options = HigherOrder::new(shape.clone())
        .latent_dims(field_or(config, "latent_dims", vec![1; shape.len()])?)
        .latent_init(init)
        .learn_latents(field_or(config, "learn_latents", true)?);
    let (mut answers, gp) = build(options.builder(), case)?;
    answers.extend(posterior(&gp, case)?);
    Ok(answers)
}

pub(super) fn latent(case: &Case) -> Result<Answers> {
    let constant = |key: &str| case.config[key] == "constant";
    ensure!(constant("mean") == constant("t_mean"), "one zero mean makes the other moot");
    match constant("mean") {
        true => both_routes(ConstantMean::default(), case),
        false => both_routes(ZeroMean, case),
    }
}

/// Holds the observed route against the case, and answers by the complement route.
fn both_routes(mean: impl Mean, case: &Case) -> Result<Answers> {
    let steps: Vec<f64> = field(&case.data, "t")?;
    let answer = |route| -> Result<Answers> {
        let options = LatentKronecker::new(steps.clone()).means(mean.clone(), mean.clone());
        let (mut answers, gp) = build(options.route(route).builder(), case)?;
        answers.extend(posterior(&gp.at_steps(field_or(&case.query, "t", steps.clone())?)?, case)?);
        Ok(answers)
    };
    compare::all_keys(case, &answer(Route::Observed)?)?;
    answer(Route::Complement)
}
