//! Transforms from a case's `config`, and the `input_*` and `outcome_*` families.

use anyhow::{Result, bail};
use gp_models::faer::Mat;
use gp_models::prelude::*;
use gp_models::transform::{InputTransform, InputTransforms, OutcomeTransforms, Phase, Trace};
use serde_json::Value;

use super::case::{Answers, Case, Values, field, field_or, matrix, numbers, rows, table};
use super::priors;

pub(super) const INPUT_FAMILIES: &[&str] = &[
    "input_append_features",
    "input_chain",
    "input_filter_features",
    "input_learned_feature_imputation",
    "input_log10",
    "input_normalize",
    "input_one_hot_to_numeric",
    "input_perturbation",
    "input_round",
    "input_standardize",
    "input_warp",
];

pub(super) const OUTCOME_FAMILIES: &[&str] = &[
    "outcome_bilog",
    "outcome_chain",
    "outcome_log",
    "outcome_power",
    "outcome_standardize",
    "outcome_stratified_standardize",
];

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
    let groups: Vec<(usize, usize)> = field_or(config, "categorical_features", Vec::new())?;
    let flag = |key| field_or(config, key, false);
    let step: InputTransform = match config["type"].as_str() {
        Some("normalize") => {
            let step = Normalize::new().center(field_or(config, "center", 0.5)?);
            with(with(step, indices, Normalize::on), bounds, Normalize::bounds).into()
        }
        Some("standardize") => with(Standardize::new(), indices, Standardize::on).into(),
        Some("log10") => with(Log10::new(), indices, Log10::on).into(),
        Some("warp") => {
            let prior = |name: &str| priors::prior(&config["priors"][name]);
            let step = Warp::new().with_priors(prior("concentration0")?, prior("concentration1")?);
            let step = with(step, field(config, "eps")?, Warp::epsilon);
            with(with(step, indices, Warp::on), bounds, Warp::bounds).into()
        }
        Some("round") => {
            let integers: Vec<usize> = field_or(config, "integer_indices", Vec::new())?;
            let tau = flag("approximate")?.then_some(field_or(config, "tau", 1e-3)?);
            with(Round::new().integers(integers).one_hot(groups), tau, Round::approximate).into()
        }
        Some("one_hot_to_numeric") => OneHotToNumeric::new(groups).into(),
        Some("filter_features") => FilterFeatures::new(indices.unwrap_or_default()).into(),
        Some("append_features") => AppendFeatures::new(matrix(config, "feature_set")?)?.into(),
        Some("perturbation") => {
            let step = Perturbation::new(matrix(config, "perturbation_set")?)?;
            let step = if flag("multiplicative")? { step.multiplicative() } else { step };
            with(with(step, indices, Perturbation::on), bounds, Perturbation::bounds).into()
        }
        Some("learned_feature_imputation") => {
            let tasks: Vec<i64> = field(config, "task_values")?;
            let columns: Vec<Vec<usize>> = field(config, "feature_indices")?;
            let step = LearnedImputation::new(tasks.into_iter().zip(columns));
            let step = with(step, field(config, "target_task")?, LearnedImputation::target_task);
            with(step, bounds, LearnedImputation::bounds).into()
        }
        _ => bail!("unknown input transform {config}"),
    };
    Ok(if flag("reverse")? { step.reversed() } else { step })
}

/// Sets an option if the case gives it.
fn with<S, V>(step: S, value: Option<V>, set: impl FnMut(S, V) -> S) -> S {
    value.into_iter().fold(step, set)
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

pub(super) fn inputs(case: &Case) -> Result<Answers> {
    let (train, x) = (matrix(&case.data, "x")?, matrix(&case.query, "x")?);
    let mut chain = InputTransforms::learn(input_steps(&case.config)?, train.as_ref())?;
    let values = Values { params: &case.params, spell: &|name| format!("input.{name}") };
    if chain.count() > 0 {
        values.assign(&mut chain)?;
    }
    let mut trace = Trace::default();
    chain.apply(x.as_ref(), Phase::Prediction, &mut trace)?;
    let mut answers = Answers::from([
        ("train_z", rows(chain.transform(&train, Phase::Training)?.as_ref())),
        ("z", rows(trace.output())),
    ]);
    if case.expects("grad_x") {
        let mut by_params = vec![0.0; chain.count()];
        let by_x = chain.pull_back(&mut trace, &numbers(&case.query["weights"]), &mut by_params);
        answers.insert("grad_x", table(by_x, x.ncols()));
        answers.insert("grad", values.named(&chain, &by_params));
    }
    if case.expects("x") {
        answers.insert("x", rows(chain.undo(matrix(&case.query, "z")?)?.as_ref()));
    }
    Ok(answers)
}

pub(super) fn outcomes(case: &Case) -> Result<Answers> {
    let optional = |object: &Value, key| object.get(key).map(|_| matrix(object, key)).transpose();
    let points = |object: &Value| -> Result<Mat<f64>> {
        Ok(optional(object, "x")?.unwrap_or(Mat::zeros(matrix(object, "y")?.nrows(), 0)))
    };
    let (train, x) = (points(&case.data)?, points(&case.query)?);
    let y = matrix(&case.data, "y")?;
    let chain = OutcomeTransforms::learn(outcome_steps(&case.config)?, train.as_ref(), y.as_ref())?;

    let mut answers = Answers::new();
    for (object, x, [from, from_var], [to, to_var]) in [
        (&case.data, &train, ["y", "y_var"], ["train_z", "train_z_var"]),
        (&case.query, &x, ["y", "y_var"], ["z", "z_var"]),
        (&case.query, &x, ["z", "z_var"], ["y", "y_var"]),
    ] {
        let convert = if from == "y" { OutcomeTransforms::apply } else { OutcomeTransforms::undo };
        let (values, variances) = (matrix(object, from)?, optional(object, from_var)?);
        let (values, variances) =
            convert(&chain, x.as_ref(), values.as_ref(), variances.as_ref().map(Mat::as_ref))?;
        answers.insert(to, rows(values.as_ref()));
        answers.extend(variances.map(|variances| (to_var, rows(variances.as_ref()))));
    }
    if case.expects("mean") {
        let latent = numbers(&case.query["z"]).into_iter().zip(numbers(&case.query["z_var"]));
        let moments = chain.maps(x.as_ref())?.into_iter().zip(latent);
        let moments = moments.map(|(map, (mean, variance))| map.moments(mean, variance));
        let (mean, variance): (Vec<_>, Vec<_>) = moments.map(|m| (m.mean, m.variance)).unzip();
        answers
            .extend([("mean", table(&mean, y.ncols())), ("variance", table(&variance, y.ncols()))]);
    }
    Ok(answers)
}
