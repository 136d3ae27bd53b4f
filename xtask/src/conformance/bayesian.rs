//! The families `bayesian_*`.

use anyhow::{Context, Result, bail};
use gp_models::bayesian::{Bayesian, BayesianBuilder, MemberBuilder};
use gp_models::fit::Evidence;
use gp_models::prelude::*;
use serde_json::{Value, json};

use super::case::{Answers, Case, Values, field, field_or, matrix, numbers, table};
use super::{keys, multi_task, transforms};

pub(super) fn answer(case: &Case) -> Result<Answers> {
    let saas = BayesianSaas::new().alpha(field_or(&case.config, "alpha", 0.1)?);
    let (mut answers, key, median) = match case.family.as_str() {
        "bayesian_nuts" => return long_run(saas, case),
        "bayesian_matern" => {
            let (answers, gp) = given_draws(BayesianMatern::new().builder(), case)?;
            (answers, "median_lengthscale", gp.median_lengthscales())
        }
        "bayesian_saas" => {
            let (answers, gp) = given_draws(saas.builder(), case)?;
            (answers, "median_lengthscale", gp.median_lengthscales())
        }
        "bayesian_linear" => {
            let linear = BayesianLinear::new().alpha(field_or(&case.config, "alpha", 0.1)?);
            let (answers, gp) = given_draws(linear.builder(), case)?;
            (answers, "median_weight_variance", gp.median_weight_variances())
        }
        "bayesian_multi_task" => {
            let tasks = BayesianMultiTask::of(multi_task::options(&case.config)?).saas(saas);
            let rank: Option<usize> = field(&case.config, "rank")?;
            let tasks = rank.into_iter().fold(tasks, BayesianMultiTask::rank);
            let (answers, gp) = given_draws(tasks.builder(), case)?;
            (answers, "median_lengthscale", gp.median_lengthscales())
        }
        family => bail!("unknown family `{family}`"),
    };
    answers.insert(key, json!(median));
    Ok(answers)
}

/// The cases name a parameter by its last part alone.
fn spell(name: &str) -> String {
    match name.rsplit_once('.').unwrap_or(("", name)) {
        (owner, last) if owner.ends_with("task") => format!("task_{last}"),
        (_, "constant") => "mean_constant".to_owned(),
        (_, last) => last.to_owned(),
    }
}

fn configure<B: MemberBuilder>(
    builder: BayesianBuilder<B>,
    config: &Value,
) -> Result<BayesianBuilder<B>> {
    let warping = Warping::on(field_or(config, "warp_indices", Vec::new())?);
    Ok(transforms::configure(builder, config)?.warping(warping))
}

fn given_draws<B: MemberBuilder<Model: Differentiable + Condition> + Clone>(
    builder: BayesianBuilder<B>,
    case: &Case,
) -> Result<(Answers, Bayesian<B::Model>)> {
    let (builder, tables) = (configure(builder, &case.config)?, case.training()?);
    let data = tables.observations()?;
    let mut evidence = builder.clone().evidence(&data)?;
    let mut answers =
        keys::evidence(&mut evidence, Values { params: &case.params, spell: &spell })?;

    let (given, mut draws) = (case.query["draws"].as_array().context("no draws")?, Draws::new());
    for (name, _) in evidence.params().layout() {
        let rows: Vec<_> = given.iter().map(|draw| numbers(&draw[spell(&name)])).collect();
        draws = draws.with(&name, &rows)?;
    }
    let gp = builder.with_draws(&data, &draws)?;
    answers.extend(keys::posterior(&gp, case)?);

    let x = matrix(&case.query, "x")?;
    let (members, posterior) = (gp.predict_members(&x)?, gp.posterior(&x)?);
    let (levels, m): (Vec<f64>, _) = (field(&case.query, "quantile_levels")?, posterior.outputs());
    let quantiles = levels.iter().map(|&level| Ok(table(&posterior.quantile(level)?, m)));
    answers.extend([
        ("member_mean", members.iter().map(|p| table(p.mean(), m)).collect()),
        ("member_variance", members.iter().map(|p| table(p.variance(), m)).collect()),
        ("quantiles", quantiles.collect::<Result<_>>()?),
    ]);
    Ok((answers, gp))
}

fn long_run(saas: BayesianSaas, case: &Case) -> Result<Answers> {
    let config = &case.config;
    anyhow::ensure!(config["model"] == "bayesian_saas", "unknown model {}", config["model"]);
    let sampler = Nuts::default()
        .warmup(field_or(config, "warmup", 512)?)
        .samples(field_or(config, "samples", 256)?)
        .thinning(field_or(config, "thinning", 16)?)
        .max_tree_depth(field_or(config, "max_tree_depth", 6)?)
        .seed(field_or(config, "seed", 0)?);
    let builder = configure(saas.builder(), config)?.sampler(sampler);
    let gp = builder.fit_to(&case.training()?.observations()?)?;

    let (members, draws) = (gp.members(), gp.draws());
    let average =
        |of: &dyn Fn(usize) -> f64| (0..members.len()).map(of).sum::<f64>() / members.len() as f64;
    let lengths: Vec<_> = members.iter().map(|gp| gp.kernel().lengthscales()).collect();
    let centres: Vec<f64> =
        (0..gp.input_width()).map(|j| average(&|s| lengths[s][j].ln())).collect();
    let spread = |j: usize| average(&|s| (lengths[s][j].ln() - centres[j]).abs());
    let mut answers = keys::moments(&gp, case)?;
    answers.insert("spread_log_lengthscale", (0..centres.len()).map(spread).collect());
    answers.insert("average_log_lengthscale", json!(centres));
    for (key, name, map) in [
        ("average_log_outputscale", "kernel.outputscale", f64::ln as fn(f64) -> f64),
        ("average_log_noise", "likelihood.noise", f64::ln),
        ("average_mean_constant", "mean.constant", |constant| constant),
    ] {
        let values = draws.get(name)?;
        answers.insert(key, json!(average(&|s| map(values[(s, 0)]))));
    }
    Ok(answers)
}
