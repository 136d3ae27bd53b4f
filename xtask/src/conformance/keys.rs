//! The keys that all model families share.

use anyhow::Result;
use gp_models::faer::Mat;
use gp_models::fit::Evidence;
use gp_models::prelude::*;
use serde_json::json;

use super::case::{Answers, Case, Values, matrix, rows, table};

/// Sets the parameters, then answers `log_likelihood`, `log_prior` and `grad`.
pub(super) fn evidence(evidence: &mut impl Evidence, values: Values<'_>) -> Result<Answers> {
    values.assign(evidence.params_mut())?;
    let (log_likelihood, log_prior, gradient) = evidence.log_terms()?;
    Ok(Answers::from([
        ("log_likelihood", json!(log_likelihood)),
        ("log_prior", json!(log_prior)),
        ("grad", values.named(evidence.params(), &gradient)),
    ]))
}

/// `mean`, `variance`, `noisy_variance` and, if expected, `covariance`, at `query.x`.
pub(super) fn moments(model: &dyn Model, case: &Case) -> Result<Answers> {
    let x = matrix(&case.query, "x")?;
    let p = model.predict(&x)?;
    let mut answers = Answers::from([
        ("mean", table(p.mean(), p.outputs())),
        ("variance", table(p.variance(), p.outputs())),
        ("noisy_variance", table(p.noisy_variance(), p.outputs())),
    ]);
    if case.expects("covariance") {
        answers.insert("covariance", rows(model.posterior(&x)?.covariance()?.as_ref()));
    }
    Ok(answers)
}

/// `mean_grad_x` and `variance_grad_x`, of the first output.
pub(super) fn gradients(predictor: &mut dyn Predictor, case: &Case) -> Result<Answers> {
    let x = matrix(&case.query, "x")?.transpose().to_owned();
    let (mut mean, mut variance) =
        (Mat::zeros(x.nrows(), x.ncols()), Mat::zeros(x.nrows(), x.ncols()));
    for i in 0..x.ncols() {
        predictor.with_gradients(
            x.col_as_slice(i),
            mean.col_as_slice_mut(i),
            variance.col_as_slice_mut(i),
        )?;
    }
    Ok(Answers::from([
        ("mean_grad_x", rows(mean.transpose())),
        ("variance_grad_x", rows(variance.transpose())),
    ]))
}

/// `conditioned_mean` and `conditioned_variance`, of a model that has the new data.
pub(super) fn conditioned(model: &dyn Model, case: &Case) -> Result<Answers> {
    let p = model.predict(matrix(&case.query, "x")?)?;
    Ok(Answers::from([
        ("conditioned_mean", table(p.mean(), p.outputs())),
        ("conditioned_variance", table(p.variance(), p.outputs())),
    ]))
}

/// All of the above but [`evidence`].
pub(super) fn posterior(model: &(impl Differentiable + Condition), case: &Case) -> Result<Answers> {
    let mut answers = moments(model, case)?;
    answers.extend(gradients(&mut model.predictor(), case)?);
    if case.expects("conditioned_mean") {
        answers.extend(conditioned(&model.conditioned(&case.new_data()?.observations()?)?, case)?);
    }
    Ok(answers)
}
