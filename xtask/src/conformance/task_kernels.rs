//! The LKJ prior and the task kernels.

use anyhow::Result;
use gp_models::faer::Mat;
use gp_models::kernel::{Index, PositiveIndex};
use gp_models::prior::{AnyMatrixPrior, Correlations, Lkj, MatrixPrior};
use serde_json::{Value, json};

use super::case::{Answers, Case, Values, field, field_or, matrix, rows};
use super::{kernels, priors};

/// The prior on a matrix that `config` describes; a scalar prior acts on each correlation.
pub(super) fn matrix_prior(config: &Value) -> Result<AnyMatrixPrior> {
    Ok(match config["type"].as_str() {
        None => AnyMatrixPrior::None,
        Some("lkj_covariance") => {
            Lkj::new(field(config, "eta")?, priors::prior(&config["sd_prior"])?)
                .density(field_or(config, "density", Default::default())?)
                .into()
        }
        Some(_) => Correlations::new(priors::prior(config)?).into(),
    })
}

pub(super) fn lkj(case: &Case) -> Result<Answers> {
    let (prior, x) = (matrix_prior(&case.config["prior"])?, matrix(&case.query, "x")?);
    prior.check_options()?;
    let mut slopes = Mat::zeros(x.nrows(), x.ncols());
    let density = prior.log_density_and_slopes(x.as_ref(), slopes.as_mut());
    Ok(Answers::from([("log_density", json!(density)), ("grad_x", rows(slopes.as_ref()))]))
}

pub(super) fn index(case: &Case) -> Result<Answers> {
    let (config, values) = (&case.config["kernel"], Values::usual(&case.params));
    let (tasks, rank) = (field(config, "num_tasks")?, field_or(config, "rank", 1)?);
    if config["type"] == "index" {
        return kernels::keys(Index::new(tasks, rank), case, values);
    }
    let kernel = PositiveIndex::new(tasks, rank).target(field_or(config, "target_task_index", 0)?);
    let scaled = field_or(config, "unit_scale_for_target", true)?;
    kernels::keys(if scaled { kernel } else { kernel.unscaled() }, case, values)
}
