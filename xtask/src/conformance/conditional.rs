//! The contextual and conditional kernels, and their single-task models.

use anyhow::Result;
use gp_models::kernel::{Branch, Hierarchy, TaskConditional};
use gp_models::model::KernelRecipe;
use gp_models::prelude::*;
use gp_models::rows::resolve_indices;
use serde_json::{Value, json};

use super::case::{Answers, Case, Values, field, field_or, matrix, usual_name};
use super::{exact, kernels};

pub(super) fn embedding(config: &Value) -> Result<EmbeddingOptions> {
    let options = EmbeddingOptions::default().train(field_or(config, "train_embedding", true)?);
    let codes: Option<Vec<Vec<usize>>> = field(config, "cat_features")?;
    let dims: Option<Vec<usize>> = field(config, "embedding_dims")?;
    let fixed: Option<Vec<Vec<f64>>> = field(config, "fixed_embeddings")?;
    let options = codes.into_iter().fold(options, EmbeddingOptions::cat_features);
    let options = dims.into_iter().fold(options, EmbeddingOptions::dims);
    Ok(fixed.into_iter().fold(options, EmbeddingOptions::fixed))
}

fn contexts(config: &Value) -> Result<Contexts> {
    Ok(Contexts::new(field::<Vec<Vec<usize>>>(config, "contexts")?))
}

fn lcea(config: &Value) -> Result<Lcea> {
    let model = Lcea::new(contexts(config)?).embedding(embedding(config)?);
    let weights: Option<Vec<f64>> = field(config, "context_weights")?;
    Ok(weights.into_iter().fold(model, Lcea::context_weights))
}

fn parents(config: &Value, keep: &str) -> Result<Parents> {
    let separate = field_or(config, "separate_hierarchical_features", true)?;
    Ok(match (field_or(config, keep, true)?, separate) {
        (true, true) => Parents::Separate,
        (true, false) => Parents::Merged,
        (false, _) => Parents::Dropped,
    })
}

pub(super) fn hierarchical(config: &Value) -> Result<Hierarchical> {
    Ok(Hierarchical::new(field::<Vec<Rule>>(config, "dependencies")?)
        .parents(parents(config, "eval_hierarchical_features")?)
        .saas_prior(field_or(config, "use_saas_prior", true)?)
        .outputscale(field_or(config, "use_outputscale", true)?))
}

fn spell(name: &str) -> String {
    let name = usual_name(name).replace("context.embedding", "embedding");
    name.replace("context.lengthscale", "context_lengthscale")
}

pub(super) fn kernel(case: &Case) -> Result<Answers> {
    let (config, width) = (&case.config["kernel"], matrix(&case.query, "x1")?.ncols());
    let values = Values { params: &case.params, spell: &spell };
    let (blocks, mut answers) = match config["type"].as_str() {
        Some("sac") => {
            return kernels::keys(Sac::new(contexts(config)?).kernel_for(width)?, case, values);
        }
        Some("lcea") => return kernels::keys(lcea(config)?.kernel_for(width)?, case, values),
        Some("hierarchical") => {
            let kernel = hierarchical(config)?.kernel_for(width)?;
            let blocks = kernel.partition().iter().map(|block| json!(block.columns)).collect();
            (blocks, kernels::keys(kernel, case, values)?)
        }
        _ => {
            let task = [field_or(config, "task_feature_index", -1)?];
            let task = resolve_indices("task_feature_index", &task, width)?[0];
            let features: Vec<Vec<usize>> = field(config, "feature_indices")?;
            let mut kernel = TaskConditional::new(&features, task)?;
            if !field_or(config, "use_saas_prior", true)? {
                kernel = kernel.without_saas_prior();
            }
            if !field_or(config, "use_combinatorial_kernel", true)? {
                kernel = kernel.without_combinatorial();
            }
            (json!(kernel.partition()), kernels::keys(kernel, case, values)?)
        }
    };
    answers.insert("blocks", blocks);
    Ok(answers)
}

pub(super) fn model(case: &Case) -> Result<Answers> {
    let (config, values) = (&case.config, Values { params: &case.params, spell: &spell });
    Ok(match case.family.as_str() {
        "sac" => exact::keys(Sac::new(contexts(config)?).builder(), case, values)?.0,
        "lcea" => exact::keys(lcea(config)?.builder(), case, values)?.0,
        _ => exact::keys(hierarchical(config)?.builder(), case, values)?.0,
    })
}

pub(super) fn hierarchy(case: &Case) -> Result<Answers> {
    let (config, width) = (&case.config, field(&case.config, "dim")?);
    let hierarchy = Hierarchy::new(width, field::<Vec<Rule>>(config, "dependencies")?)?;
    let blocks = hierarchy.blocks(parents(config, "keep_hierarchical_features")?);
    let pairs = |path: &[Branch]| -> Value {
        path.iter().map(|step| json!([step.parent, step.value])).collect()
    };
    Ok(Answers::from([
        ("orphans", json!(hierarchy.orphans())),
        ("paths", (0..width).map(|column| pairs(&hierarchy.path(column))).collect()),
        ("blocks", blocks.iter().map(|block| json!(block.columns)).collect()),
        ("block_paths", blocks.iter().map(|block| pairs(&block.path)).collect()),
    ]))
}
