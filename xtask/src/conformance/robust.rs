//! The families `sparse_outlier` and `relevance_pursuit`.

use anyhow::{Result, bail};
use gp_models::prelude::*;
use gp_models::robust::ExpansionScore;
use serde_json::{Value, json};

use super::case::{Answers, Case, Values, field, field_or};
use super::{keys, transforms};

fn noise(config: &Value) -> Result<OutlierNoise> {
    let convex = field_or(config, "convex", true)?;
    let noise = if convex { OutlierNoise::convex } else { OutlierNoise::plain }(Noise::default());
    let loo = field_or(config, "loo", true)?;
    let score = if loo { ExpansionScore::LeaveOneOut } else { ExpansionScore::Gradient };
    Ok(noise.with_score(score).with_support(field_or(config, "support", Vec::new())?))
}

fn pursuit(config: &Value) -> Result<RelevancePursuit> {
    let mut pursuit = RelevancePursuit::new(match config["direction"].as_str() {
        None | Some("backward") => Direction::Backward,
        Some("forward") => Direction::Forward,
        Some(other) => bail!("unknown direction `{other}`"),
    });
    if let Some(fractions) = field::<Option<Vec<f64>>>(config, "fractions_of_outliers")? {
        pursuit = pursuit.fractions(fractions);
    }
    if let Some(sizes) = field::<Option<Vec<usize>>>(config, "numbers_of_outliers")? {
        pursuit = pursuit.sizes(sizes);
    }
    if let Some(mean) = field(config, "prior_mean_of_support")? {
        pursuit = pursuit.prior_mean_of_support(mean);
    }
    Ok(pursuit
        .reset_parameters(field_or(config, "reset_parameters", true)?)
        .reset_dense_parameters(field_or(config, "reset_dense_parameters", false)?))
}

pub(super) fn sparse_outlier(case: &Case) -> Result<Answers> {
    let (config, tables) = (&case.config, case.training()?);
    let builder = transforms::configure(Gp::builder().likelihood(noise(config)?), config)?;
    let mut evidence = builder.evidence(&tables.observations()?)?;
    let mut answers = keys::evidence(&mut evidence, Values::usual(&case.params))?;
    answers.extend([
        ("expansion_loo", json!(evidence.outlier_scores(ExpansionScore::LeaveOneOut)?)),
        ("expansion_gradient", json!(evidence.outlier_scores(ExpansionScore::Gradient)?)),
    ]);
    let gp = evidence.into_model()?;
    answers.extend(keys::posterior(&gp, case)?);
    answers.insert("outlier_variance", json!(gp.outlier_variances()?));

    let support = gp.params().likelihood.rho.support();
    let nested = |size: usize| {
        let smaller = gp.with_params(|params| params.likelihood.rho.remove(&support[size..]))?;
        Ok((size, smaller.log_posterior()))
    };
    let sizes: Vec<usize> = field(&case.query, "nested_sizes")?;
    let models = sizes.into_iter().map(nested).collect::<Result<Vec<_>>>()?;
    let probabilities = pursuit(config)?.probabilities(&models, tables.x.nrows())?;
    answers.insert("support_probabilities", json!(probabilities));
    Ok(answers)
}

pub(super) fn relevance_pursuit(case: &Case) -> Result<Answers> {
    let config = &case.config;
    let builder = RobustGp::builder().likelihood(noise(config)?).pursuit(pursuit(config)?);
    let gp = transforms::configure(builder, config)?.fit_to(&case.training()?.observations()?)?;
    let mut answers = keys::moments(&gp, case)?;
    answers.insert("support", json!(gp.support()));
    answers.insert("fitted_log_posterior", json!(gp.log_posterior()));
    Ok(answers)
}
