//! The `prior_*` families.

use anyhow::{Result, bail};
use gp_models::prelude::*;
use gp_models::prior::{AnyPrior, Prior};
use serde_json::{Value, json};

use super::case::{Answers, Case, field, field_or};

pub(super) const FAMILIES: &[&str] = &[
    "prior_beta",
    "prior_gamma",
    "prior_half_cauchy",
    "prior_half_normal",
    "prior_log_normal",
    "prior_normal",
    "prior_smoothed_box",
    "prior_uniform",
];

/// The prior that `config` describes; none for `null`.
pub(super) fn prior(config: &Value) -> Result<AnyPrior> {
    let number = |key| field::<f64>(config, key);
    Ok(match config["type"].as_str() {
        None if config.is_null() => AnyPrior::None,
        Some("normal") => Normal::new(number("loc")?, number("scale")?).into(),
        Some("log_normal") => LogNormal::new(number("loc")?, number("scale")?).into(),
        Some("gamma") => Gamma::new(number("concentration")?, number("rate")?).into(),
        Some("half_cauchy") => HalfCauchy::new(number("scale")?).into(),
        Some("half_normal") => HalfNormal::new(number("scale")?).into(),
        Some("beta") => Beta::new(number("alpha")?, number("beta")?).into(),
        Some("uniform") => Uniform::new(number("low")?, number("high")?).into(),
        Some("smoothed_box") => {
            SmoothedBox::new(number("low")?, number("high")?, field_or(config, "sigma", 0.01)?)
                .into()
        }
        _ => bail!("unknown prior {config}"),
    })
}

pub(super) fn answer(case: &Case) -> Result<Answers> {
    let prior = prior(&case.config["prior"])?;
    prior.check()?;
    let x: Vec<f64> = field(&case.query, "x")?;
    let (density, slope): (Vec<_>, Vec<_>) =
        x.iter().map(|&x| prior.log_density_and_slope(x)).unzip();
    Ok(Answers::from([("log_density", json!(density)), ("grad_x", json!(slope))]))
}
