//! Transforms from a case's `config`.

use anyhow::{Result, bail};
use gp_models::prelude::*;
use gp_models::transform::InputTransform;
use serde_json::Value;

use super::case::{field, field_or};

/// Gives `builder` exactly the transforms that `config` lists.
pub(super) fn configure<B: Configure>(builder: B, config: &Value) -> Result<B> {
    let builder = input_steps(config)?.into_iter().fold(builder.raw_inputs(), B::input_transform);
    Ok(outcome_steps(config)?.into_iter().fold(builder.raw_outcomes(), B::outcome_transform))
}

pub(super) fn input_steps(config: &Value) -> Result<Vec<InputTransform>> {
    field_or(config, "input_transforms", Vec::new())?.iter().map(input_step).collect()
}

pub(super) fn outcome_steps(config: &Value) -> Result<Vec<OutcomeTransform>> {
    field_or(config, "outcome_transforms", Vec::new())?.iter().map(outcome_step).collect()
}

fn input_step(config: &Value) -> Result<InputTransform> {
    let bounds: Option<[Vec<f64>; 2]> = field(config, "bounds")?;
    let bounds: Option<Vec<_>> =
        bounds.map(|[lower, upper]| lower.into_iter().zip(upper).collect());
    let indices: Option<Vec<usize>> = field(config, "indices")?;
    match config["type"].as_str() {
        Some("normalize") => {
            let step = indices.into_iter().fold(Normalize::new(), Normalize::on);
            Ok(bounds.into_iter().fold(step, Normalize::bounds).into())
        }
        _ => bail!("unknown input transform {config}"),
    }
}

fn outcome_step(config: &Value) -> Result<OutcomeTransform> {
    let step = match config["type"].as_str() {
        Some("standardize") => OutcomeTransform::standardize(),
        Some("flattened_standardize") => OutcomeTransform::flattened_standardize(),
        Some("stratified_standardize") => OutcomeTransform::stratified_standardize(
            field(config, "column")?,
            field::<Vec<f64>>(config, "values")?,
        ),
        Some("log") => OutcomeTransform::log(),
        Some("power") => OutcomeTransform::power(field(config, "power")?),
        Some("bilog") => OutcomeTransform::bilog(),
        _ => bail!("unknown outcome transform {config}"),
    };
    let step = step.min_deviation(field_or(config, "min_stdv", 0.0)?);
    Ok(field::<Option<Vec<isize>>>(config, "outputs")?.into_iter().fold(step, OutcomeTransform::on))
}
