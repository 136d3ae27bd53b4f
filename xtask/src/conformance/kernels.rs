//! The families of the general kernels, and the keys that all `kernel_*` families share.

use anyhow::{Result, bail};
use gp_models::covariance::{CovarianceOf, Workspace};
use gp_models::kernel::{Gradient, Inputs, profile};
use gp_models::prelude::*;
use serde_json::{Value, json};

use super::any_kernel::AnyKernel;
use super::case::{Answers, Case, Values, field, field_or, matrix, rows, table};
use super::priors::prior;

pub(super) const FAMILIES: &[&str] = &[
    "kernel_composite",
    "kernel_constant",
    "kernel_linear",
    "kernel_matern12",
    "kernel_matern32",
    "kernel_matern52",
    "kernel_periodic",
    "kernel_polynomial",
    "kernel_rational_quadratic",
    "kernel_rbf",
];

/// The general kernel that `config` describes, for rows of `width` columns.
pub(super) fn kernel(config: &Value, width: usize) -> Result<AnyKernel> {
    let active: Option<Vec<usize>> = field(config, "active_dims")?;
    let width = active.as_ref().map_or(width, Vec::len);
    let (ard, prior_on) =
        (field_or(config, "ard", false)?, |name: &str| prior(&config["priors"][name]));
    macro_rules! stationary {
        ($profile:expr) => {
            if ard { Stationary::new($profile, width) } else { Stationary::new_isotropic($profile) }
                .with_prior(prior_on("lengthscale")?)
                .into()
        };
    }
    let kernel: AnyKernel =
        match (field::<String>(config, "type")?.as_str(), field_or(config, "nu", 2.5)?) {
            ("rbf", _) => stationary!(profile::Rbf),
            ("matern", 0.5) => stationary!(profile::Matern12),
            ("matern", 1.5) => stationary!(profile::Matern32),
            ("matern", 2.5) => stationary!(profile::Matern52),
            ("rational_quadratic", _) => {
                let alpha =
                    profile::RationalQuadratic::default().alpha.with_prior(prior_on("alpha")?);
                stationary!(profile::RationalQuadratic { alpha })
            }
            ("periodic", _) => if ard { Periodic::ard(width) } else { Periodic::isotropic() }
                .with_prior(prior_on("lengthscale")?)
                .with_period_prior(prior_on("period_length")?)
                .into(),
            ("linear", _) => if ard { Linear::ard(width) } else { Linear::isotropic() }
                .with_prior(prior_on("variance")?)
                .into(),
            ("polynomial", _) => {
                Polynomial::new(field(config, "degree")?).with_prior(prior_on("offset")?).into()
            }
            ("constant", _) => Constant::default().with_prior(prior_on("constant")?).into(),
            ("scale", _) => Scale::new(kernel(&config["base"], width)?)
                .with_prior(prior_on("outputscale")?)
                .into(),
            (kind @ ("sum" | "product"), _) => {
                let parts: Vec<Value> = field(config, "parts")?;
                let parts =
                    parts.iter().map(|part| kernel(part, width)).collect::<Result<Vec<_>>>()?;
                match (kind, <[_; 2]>::try_from(parts)) {
                    ("sum", Ok([left, right])) => Sum::new(left, right).into(),
                    ("sum", Err(parts)) => SumOf::new(parts).into(),
                    (_, Ok([left, right])) => Product::new(left, right).into(),
                    (_, Err(parts)) => ProductOf::new(parts).into(),
                }
            }
            _ => bail!("unknown kernel {config}"),
        };
    Ok(match active {
        Some(columns) => kernel.on(columns).into(),
        None => kernel,
    })
}

pub(super) fn answer(case: &Case) -> Result<Answers> {
    let width = matrix(&case.query, "x1")?.ncols();
    keys(kernel(&case.config["kernel"], width)?, case, Values::usual(&case.params))
}

/// `matrix`, `diag`, `grad` and `grad_x1`.
pub(super) fn keys<K: Kernel>(mut kernel: K, case: &Case, values: Values<'_>) -> Result<Answers> {
    values.assign(&mut kernel)?;
    let (x1, x2) = (matrix(&case.query, "x1")?, matrix(&case.query, "x2")?);
    let full = kernel.matrix(&x1, &x2)?;

    let (x1, x2) = (Inputs::new(x1.as_ref()), Inputs::new(x2.as_ref()));
    let (covariance, workspace) =
        (CovarianceOf::<K, f64>::new(&kernel, x1), &mut Workspace::default());
    let (a, b) = (covariance.points(x1, "x1")?, covariance.points(x2, "x2")?);
    let (mut diagonal, mut by_params, mut by_x1) =
        (vec![0.0; x1.len()], vec![0.0; kernel.count()], vec![0.0; x1.len() * x1.width()]);
    covariance.fill_diagonal(&a, &mut diagonal, workspace.scratch());
    let gradient = Gradient::new(Some(&mut by_params), Some(&mut by_x1), x1.width());
    covariance.pull_back(&b, &a, matrix(&case.query, "weights")?.transpose(), gradient, workspace);
    Ok(Answers::from([
        ("matrix", rows(full.as_ref())),
        ("diag", json!(diagonal)),
        ("grad", values.named(&kernel, &by_params)),
        ("grad_x1", table(&by_x1, x1.width())),
    ]))
}
