//! The families `variational`, `variational_collapsed` and `inducing_allocator`.

use anyhow::{Result, bail};
use gp_models::faer::MatRef;
use gp_models::fit::Evidence;
use gp_models::model::Prediction;
use gp_models::posterior::Posterior;
use gp_models::prelude::*;
use gp_models::variational::{Allocator, GreedyImprovement, GreedyVariance, Response};
use serde_json::json;

use super::case::{Answers, Case, Values, field, field_or, matrix, rows, table, usual_name};
use super::{keys, transforms};

/// The model with as many inducing points as the case, and `q` at its best.
fn model<L: Response>(
    case: &Case,
    likelihood: L,
) -> Result<VariationalGp<Rbf<LogNormal>, ConstantMean, L>> {
    let (tables, count) = (case.training()?, matrix(&case.params, "inducing_points")?.nrows());
    let builder = VariationalGp::builder().likelihood(likelihood).inducing_count(count);
    let builder = builder.jitter(field_or(&case.config, "jitter", 1e-6)?);
    Ok(transforms::configure(builder, &case.config)?.build_on(&tables.observations()?)?)
}

fn predictions<L: Response>(
    gp: &VariationalGp<Rbf<LogNormal>, ConstantMean, L>,
    case: &Case,
) -> Result<Answers> {
    let mut answers = keys::moments(gp, case)?;
    answers.extend(keys::gradients(&mut gp.predictor(), case)?);
    let response = gp.predict_response(matrix(&case.query, "x")?)?;
    answers.extend([
        ("response_mean", table(response.mean(), gp.output_count())),
        ("response_variance", table(response.variance(), gp.output_count())),
        ("kl", json!(gp.kl())),
        ("variational_mean", json!(gp.whitened()[0].mean())),
        ("variational_chol", rows(gp.whitened()[0].root())),
    ]);
    Ok(answers)
}

pub(super) fn uncollapsed(case: &Case) -> Result<Answers> {
    match case.config["likelihood"].as_str() {
        None | Some("gaussian") => bound(case, Noise::default()),
        Some("student_t") => bound(case, StudentT::default()),
        Some("bernoulli") => bound(case, Bernoulli),
        Some("poisson") => bound(case, Poisson),
        Some(other) => bail!("unknown likelihood `{other}`"),
    }
}

fn bound(case: &Case, likelihood: impl Response) -> Result<Answers> {
    let mut elbo = model(case, likelihood)?.elbo(&case.training()?.observations()?)?;
    let mut answers = keys::evidence(&mut elbo, Values::usual(&case.params))?;
    if case.expects("minibatch_bound") {
        elbo.select(&field::<Vec<usize>>(&case.query, "minibatch")?)?;
        answers.insert("minibatch_bound", json!(elbo.log_terms()?.0));
    }
    answers.extend(predictions(&elbo.into_model()?, case)?);
    Ok(answers)
}

pub(super) fn collapsed(case: &Case) -> Result<Answers> {
    let mut bound = model(case, Noise::default())?.collapsed(&case.training()?.observations()?)?;
    let mut answers = keys::evidence(&mut bound, Values::usual(&case.params))?;
    answers.extend(predictions(&bound.into_model()?, case)?);
    Ok(answers)
}

/// A model known only by its marginals at the candidates.
struct Tabulated {
    width: usize,
    mean: Vec<f64>,
    variance: Vec<f64>,
}

impl Model for Tabulated {
    fn input_width(&self) -> usize {
        self.width
    }

    fn output_count(&self) -> usize {
        1
    }

    fn marginals(&self, _: MatRef<'_, f64>, _: &Query) -> gp_models::Result<Prediction> {
        Prediction::new(1, self.mean.clone(), self.variance.clone(), self.variance.clone())
    }

    fn joint(&self, _: MatRef<'_, f64>, _: &Query) -> gp_models::Result<Posterior<'_>> {
        Err(gp_models::Error::option("model", "the case gives no covariances"))
    }
}

pub(super) fn allocator(case: &Case) -> Result<Answers> {
    let (x, count) = (matrix(&case.data, "x")?, field(&case.config, "count")?);
    let mut kernel = Rbf::ard(x.ncols());
    let spell = &|name: &str| format!("kernel.{}", usual_name(name));
    Values { params: &case.params, spell }.assign(&mut kernel)?;
    match case.config["allocator"].as_str() {
        None | Some("greedy_variance") => {
            Ok(Answers::from([("indices", json!(GreedyVariance.choose(&kernel, &x, count)?))]))
        }
        Some("greedy_improvement") => {
            let (mean, variance) =
                (field(&case.data, "model_mean")?, field(&case.data, "model_variance")?);
            let model = Tabulated { width: x.ncols(), mean, variance };
            let allocator = match field(&case.config, "maximize")? {
                true => GreedyImprovement::maximizing(model),
                false => GreedyImprovement::minimizing(model),
            };
            Ok(Answers::from([
                ("indices", json!(allocator.choose(&kernel, &x, count)?)),
                ("quality", json!(allocator.quality(&x)?)),
            ]))
        }
        Some(other) => bail!("unknown allocator `{other}`"),
    }
}
