//! The families `pairwise` and `pairwise_likelihood`.

use anyhow::{Result, bail};
use gp_models::faer::Mat;
use gp_models::pairwise::{Preference, Verdict, comparisons_from};
use gp_models::prelude::*;
use serde_json::{Value, json};

use super::case::{Answers, Case, Values, field, field_or, matrix, rows};
use super::{keys, transforms};

fn comparisons(object: &Value, key: &str) -> Result<Vec<[usize; 2]>> {
    Ok(comparisons_from(matrix(object, key)?)?)
}

fn is_logit(case: &Case) -> Result<bool> {
    match case.config["likelihood"].as_str() {
        None | Some("probit") => Ok(false),
        Some("logit") => Ok(true),
        Some(other) => bail!("unknown likelihood `{other}`"),
    }
}

pub(super) fn model(case: &Case) -> Result<Answers> {
    if is_logit(case)? { model_with(Logit, case) } else { model_with(Probit, case) }
}

fn model_with(likelihood: impl Preference + Clone, case: &Case) -> Result<Answers> {
    let config = &case.config;
    let builder = PairwiseGp::builder()
        .likelihood(likelihood)
        .merge_within(
            field_or(config, "consolidate_atol", 1e-4)?,
            field_or(config, "consolidate_rtol", 0.0)?,
        )
        .jitter(field_or(config, "jitter", 1e-6)?);
    let builder = transforms::configure(builder, config)?;
    let (mut x, pairs) = (matrix(&case.data, "x")?, comparisons(&case.data, "comparisons")?);
    if x.nrows() == 0 {
        x = Mat::zeros(0, matrix(&case.query, "x")?.ncols());
    }
    let mut evidence = builder.clone().evidence(&x, &pairs)?;
    let mut answers = keys::evidence(&mut evidence, Values::usual(&case.params))?;
    let gp = evidence.into_model()?;
    answers.extend(keys::moments(&gp, case)?);
    answers.extend(keys::gradients(&mut gp.predictor(), case)?);
    answers.insert("consolidated_index", json!(gp.merged_index()));
    answers.insert("utility", json!(gp.utilities()));
    if case.expects("conditioned_mean") {
        let new_pairs = comparisons(&case.query, "new_comparisons")?;
        let joined = gp.condition_on(matrix(&case.query, "new_x")?, &new_pairs)?;
        answers.extend(keys::conditioned(&joined, case)?);
    }
    if case.expects("fitted_log_posterior") {
        answers.insert("fitted_log_posterior", json!(builder.fit(&x, &pairs)?.log_posterior()));
    }
    Ok(answers)
}

pub(super) fn likelihood(case: &Case) -> Result<Answers> {
    let likelihood: &dyn Preference = if is_logit(case)? { &Logit } else { &Probit };
    let (utility, differences): (Vec<f64>, Vec<f64>) =
        (field(&case.query, "utility")?, field(&case.query, "difference")?);
    let pairs = comparisons(&case.data, "comparisons")?;
    let table = likelihood.verdicts(&utility, &pairs)?;
    let single: Vec<_> = differences.iter().map(|&difference| likelihood.at(difference)).collect();
    let each = |verdicts: &[Verdict], of: fn(&Verdict) -> f64| verdicts.iter().map(of).collect();
    Ok(Answers::from([
        ("p", each(&table, |verdict| verdict.log_probability.exp())),
        ("log_p", each(&table, |verdict| verdict.log_probability)),
        ("negative_log_gradient", json!(likelihood.negative_log_gradient(&utility, &pairs)?)),
        ("negative_log_hessian", rows(likelihood.negative_log_hessian(&utility, &pairs)?.as_ref())),
        ("difference_p", differences.iter().map(|&d| likelihood.probability(d)).collect()),
        ("difference_log_p", each(&single, |verdict| verdict.log_probability)),
        ("difference_slope", each(&single, |verdict| verdict.slope)),
        ("difference_curvature", each(&single, |verdict| verdict.curvature)),
    ]))
}
