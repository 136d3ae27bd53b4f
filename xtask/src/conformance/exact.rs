//! The families `single_task` and `nubo`, and the keys of any exact model with one output.

use anyhow::Result;
use gp_models::exact::{GpBuilder, HeldOut};
use gp_models::faer::Mat;
use gp_models::likelihood::Likelihood;
use gp_models::mean::Mean;
use gp_models::model::KernelRecipe;
use gp_models::prelude::*;
use gp_models::prior::AnyPrior;
use serde_json::{Value, json};

use super::any_kernel::AnyKernel;
use super::case::{Answers, Case, Values, field, field_or, rows, table};
use super::{kernels, keys, priors, transforms};

/// The shared keys of the model that `builder` makes, with that model at the case's parameters.
pub(super) fn keys<R: KernelRecipe + Clone, M: Mean, L: Likelihood>(
    builder: GpBuilder<R, M, L>,
    case: &Case,
    values: Values<'_>,
) -> Result<(Answers, Gp<R::Kernel, M, L>)> {
    let (builder, tables) = (transforms::configure(builder, &case.config)?, case.training()?);
    let data = tables.observations()?;
    let mut evidence = builder.clone().evidence(&data)?;
    let mut answers = keys::evidence(&mut evidence, values)?;
    let gp = evidence.into_model()?;
    answers.extend(keys::posterior(&gp, case)?);
    let held_out = gp.leave_one_out()?;
    answers.extend([
        ("loo_mean", table(held_out.mean(), 1)),
        ("loo_variance", table(held_out.variance(), 1)),
    ]);
    if case.expects("fitted_log_posterior") {
        answers.insert("fitted_log_posterior", json!(builder.fit_to(&data)?.log_posterior()));
    }
    Ok((answers, gp))
}

/// The builder of a `single_task` model on rows of `width` columns, without its transforms.
pub(super) fn single_task_builder(
    config: &Value,
    width: usize,
) -> Result<GpBuilder<AnyKernel, ConstantMean, Noise<AnyPrior>>> {
    let kernel = match config.get("kernel") {
        Some(kernel) => kernels::kernel(kernel, width)?,
        None => {
            let preset = Rbf::dimension_scaled(width);
            let prior = AnyPrior::from(*preset.lengthscale.prior());
            preset.with_prior(prior).into()
        }
    };
    let noise_prior =
        config.get("noise_prior").map_or(Ok(LogNormal::new(-4.0, 1.0).into()), priors::prior)?;
    Ok(Gp::builder().kernel(kernel).likelihood(Noise::default().with_prior(noise_prior)))
}

pub(super) fn single_task(case: &Case) -> Result<Answers> {
    Ok(single_task_model(case)?.0)
}

type OneOutput = Gp<AnyKernel, ConstantMean, Noise<AnyPrior>>;
type SeveralOutputs = MultiOutputGp<AnyKernel, ConstantMean, Noise<AnyPrior>>;

/// The keys of a `single_task` case with any number of outputs, and its model.
pub(super) fn single_task_model(
    case: &Case,
) -> Result<(Answers, OneOf<OneOutput, SeveralOutputs>)> {
    let (tables, values) = (case.training()?, Values::usual(&case.params));
    let builder = single_task_builder(&case.config, tables.x.ncols())?;
    if tables.y.ncols() == 1 {
        return keys(builder, case, values).map(|(answers, gp)| (answers, OneOf::First(gp)));
    }
    let builder = transforms::configure(builder.multi_output(), &case.config)?;
    let data = tables.observations()?;
    let mut evidence = builder.clone().evidence(&data)?;
    let mut answers = keys::evidence(&mut evidence, values)?;
    let gp = evidence.into_model()?;
    answers.extend(keys::posterior(&gp, case)?);
    let held_out = gp.outputs().iter().map(Gp::leave_one_out).collect::<Result<Vec<_>, _>>()?;
    let join = |part: fn(&HeldOut) -> &[f64]| {
        rows(Mat::from_fn(data.len(), held_out.len(), |i, j| part(&held_out[j])[i]).as_ref())
    };
    answers.extend([("loo_mean", join(HeldOut::mean)), ("loo_variance", join(HeldOut::variance))]);
    if case.expects("fitted_log_posterior") {
        answers.insert("fitted_log_posterior", json!(builder.fit_to(&data)?.log_posterior()));
    }
    Ok((answers, OneOf::Second(gp)))
}

pub(super) fn nubo(case: &Case) -> Result<Answers> {
    let values = Values::usual(&case.params);
    let (mut answers, _) = keys(Nubo::builder(), case, values)?;
    let (config, default) = (&case.config["adam"], Adam::default());
    let adam = Adam {
        learning_rate: field_or(config, "lr", default.learning_rate)?,
        steps: field_or(config, "steps", default.steps)?,
        betas: field_or(config, "betas", default.betas)?,
        epsilon: field_or(config, "eps", default.epsilon)?,
        weight_decay: field_or(config, "weight_decay", default.weight_decay)?,
        amsgrad: field::<Option<bool>>(config, "amsgrad")? == Some(true),
    };
    let builder = Nubo::builder().fit_options(Fit::default().optimizer(adam));
    let fitted = builder.fit_to(&case.training()?.observations()?)?;
    answers.insert("adam_params", values.named(fitted.params(), &fitted.params().flat()));
    answers.insert("adam_log_likelihood", json!(fitted.log_likelihood()));
    Ok(answers)
}
