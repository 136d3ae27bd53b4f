//! The families of the long-format multi-task models.

use anyhow::Result;
use gp_models::exact::ExactEvidence;
use gp_models::kernel::TaskCovariance;
use gp_models::long_format::{LongFormat, TaskLayout};
use gp_models::model::KernelRecipe;
use gp_models::prelude::*;
use gp_models::task::{Coregional, TaskMean, TaskNoise};
use serde_json::{Value, json};

use super::case::{Answers, Case, Tables, Values, field, field_or, rows, usual_name};
use super::{conditional, keys, task_kernels, transforms};

/// The options that all the families share.
pub(super) fn options(config: &Value) -> Result<MultiTask> {
    let mut options = MultiTask::new(field_or(config, "task_feature", -1)?)
        .validate_tasks(field_or(config, "validate_task_values", true)?);
    if let Some(ids) = field::<Option<Vec<i64>>>(config, "all_tasks")? {
        options = options.all_tasks(ids);
    }
    if let Some(ids) = field::<Option<Vec<i64>>>(config, "output_tasks")? {
        options = options.output_tasks(ids);
    }
    if let Some(prior) = config.get("task_prior") {
        options = options.task_prior(task_kernels::matrix_prior(prior)?);
    }
    Ok(field::<Option<usize>>(config, "rank")?.into_iter().fold(options, MultiTask::rank))
}

fn spell(name: &str) -> String {
    usual_name(name).replace("kernel.task.", "task.").replace("kernel.data.", "kernel.")
}

/// The keys of the model at the case's parameters.
fn model_keys<K: Kernel, B: TaskCovariance>(
    (mut evidence, layout): (ExactEvidence<Coregional<K, B>, TaskMean, TaskNoise>, TaskLayout),
    case: &Case,
) -> Result<Answers> {
    let mut answers =
        keys::evidence(&mut evidence, Values { params: &case.params, spell: &spell })?;
    let gp = LongFormat::new(evidence.into_model()?, layout)?;
    answers.extend(keys::posterior(&gp, case)?);
    answers.insert("task_covariance", rows(gp.task_covariance()?.as_ref()));
    Ok(answers)
}

fn builder_keys<R: KernelRecipe + Clone, C: TaskRecipe + Clone>(
    builder: MultiTaskBuilder<R, C>,
    case: &Case,
) -> Result<Answers> {
    let (builder, tables) = (transforms::configure(builder, &case.config)?, case.training()?);
    let data = tables.observations()?;
    let mut answers = model_keys(builder.clone().evidence(&data)?, case)?;
    if case.expects("fitted_log_posterior") {
        answers.insert("fitted_log_posterior", json!(builder.fit_to(&data)?.log_posterior()));
    }
    Ok(answers)
}

pub(super) fn multi_task(case: &Case) -> Result<Answers> {
    builder_keys(options(&case.config)?.builder(), case)
}

pub(super) fn lcem(case: &Case) -> Result<Answers> {
    let embedding = conditional::embedding(&case.config)?;
    builder_keys(options(&case.config)?.task_kernel(EmbeddedTasks(embedding)).builder(), case)
}

pub(super) fn hierarchical(case: &Case) -> Result<Answers> {
    builder_keys(conditional::hierarchical(&case.config)?.multi_task(options(&case.config)?), case)
}

pub(super) fn heterogeneous(case: &Case) -> Result<Answers> {
    let config = &case.config;
    let features: Vec<Vec<usize>> = field(config, "feature_indices")?;
    let model = Heterogeneous::new(features, field(config, "full_feature_dim")?)
        .saas_prior(field_or(config, "use_saas_prior", true)?)
        .combinatorial_kernel(field_or(config, "use_combinatorial_kernel", true)?);
    let model =
        field::<Option<usize>>(config, "rank")?.into_iter().fold(model, Heterogeneous::rank);
    let model = transforms::configure(model, config)?;

    let tasks: Vec<Value> = field(&case.data, "tasks")?;
    let tables = tasks.iter().map(|task| Tables::read(task, "")).collect::<Result<Vec<_>>>()?;
    let tasks = tables.iter().map(Tables::observations).collect::<Result<Vec<_>>>()?;
    let mut answers = model_keys(model.clone().evidence(&tasks)?, case)?;
    answers.insert("full_x", rows(model.build_on(&tasks)?.inner().observations().x()));
    Ok(answers)
}
