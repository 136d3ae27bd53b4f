//! The family `model_list`. Log terms and their gradients are the members'; the rest is the list's.

use anyhow::{Context, Result, ensure};
use gp_models::prelude::*;
use serde_json::{Map, Value, json};

use super::case::{Answers, Case, Tables, field};
use super::{exact, keys};

const SUMMED: [&str; 3] = ["log_likelihood", "log_prior", "fitted_log_posterior"];

/// Member `i` as a case of its own.
fn member(case: &Case, i: usize) -> Result<Case> {
    let (config, prefix) = (&case.config["models"][i], format!("models.{i}."));
    let params = case.params.as_object().context("`params` is not an object")?;
    let own = |(name, value): (&String, &Value)| {
        Some((name.strip_prefix(&prefix)?.to_owned(), value.clone()))
    };
    let expected = SUMMED.into_iter().filter(|key| case.expects(key));
    Ok(Case {
        family: field(config, "family")?,
        config: config["config"].clone(),
        data: case.data["models"][i].clone(),
        params: params.iter().filter_map(own).collect(),
        query: json!({"x": case.query["x"]}),
        expect: expected.map(|key| (key, Value::Null)).collect(),
        tolerance: case.tolerance.clone(),
    })
}

pub(super) fn answer(case: &Case) -> Result<Answers> {
    let count = field::<Vec<Value>>(&case.config, "models")?.len();
    let (mut sums, mut gradient, mut members) = ([0.0; 3], Map::new(), Vec::new());
    for i in 0..count {
        let own = member(case, i)?;
        ensure!(own.family == "single_task", "a member of family `{}`", own.family);
        let (answers, model) = exact::single_task_model(&own)?;
        for (sum, key) in sums.iter_mut().zip(SUMMED) {
            *sum += answers.get(key).and_then(Value::as_f64).unwrap_or(f64::NAN);
        }
        let parts = answers["grad"].as_object().into_iter().flatten();
        gradient.extend(parts.map(|(name, part)| (format!("models.{i}.{name}"), part.clone())));
        members.push(model);
    }
    let list = ModelList::new(members)?;
    let mut answers = keys::moments(&list, case)?;
    answers.extend(SUMMED.into_iter().zip(sums.map(Value::from)));
    answers.insert("grad", gradient.into());
    answers.extend(keys::gradients(&mut list.predictor(), case)?);
    if case.expects("conditioned_mean") {
        let tables = (0..count).map(|i| Tables::read(&case.query["models"][i], "new_"));
        let tables = tables.collect::<Result<Vec<_>>>()?;
        let new = tables.iter().map(Tables::observations).collect::<Result<Vec<_>>>()?;
        answers.extend(keys::conditioned(&list.conditioned_each(&new)?, case)?);
    }
    Ok(answers)
}
