//! The categorical, fidelity, network and additive kernels, and the single-task models on them
//! and on the SAAS prior.

use anyhow::{Context, Result, bail};
use gp_models::kernel::profile;
use gp_models::mixture::MixtureModel;
use gp_models::prelude::*;
use serde_json::{Map, Value, json};

use super::any_kernel::AnyKernel;
use super::case::{Answers, Case, Values, field, field_or, matrix, numbers, usual_name};
use super::{exact, kernels, keys, transforms};

pub(super) const FAMILIES: &[&str] = &[
    "kernel_categorical",
    "kernel_downsampling",
    "kernel_exponential_decay",
    "kernel_infinite_width_bnn",
    "kernel_linear_truncated_fidelity",
    "kernel_orthogonal_additive",
    "mixed",
    "multi_fidelity",
    "orthogonal_additive",
    "map_saas",
    "additive_map_saas",
    "ensemble_map_saas",
];

pub(super) fn answer(case: &Case) -> Result<Answers> {
    let (config, values) = (&case.config, Values::usual(&case.params));
    match case.family.as_str() {
        "mixed" => {
            let mixed = Mixed::new(field::<Vec<isize>>(config, "cat_dims")?);
            Ok(exact::keys(mixed.builder(), case, values)?.0)
        }
        "multi_fidelity" => multi_fidelity(case),
        "orthogonal_additive" => with_split_base(case, "kernel.", additive),
        "map_saas" => {
            let tau: Option<f64> = field(config, "tau")?;
            let model = tau.into_iter().fold(MapSaas::new(), MapSaas::tau);
            Ok(exact::keys(model.builder(), case, values)?.0)
        }
        "additive_map_saas" => {
            let model = AdditiveMapSaas::new().taus(field::<Vec<f64>>(config, "taus")?);
            Ok(exact::keys(model.builder(), case, values)?.0)
        }
        "ensemble_map_saas" => ensemble(case),
        "kernel_orthogonal_additive" => with_split_base(case, "", kernel),
        _ => kernel(case),
    }
}

/// `$work` with `$profile` bound to the Matérn profile of `config.nu`.
macro_rules! with_matern {
    ($config:expr, |$profile:ident| $work:expr) => {
        with_matern!($config, $profile, $work; 0.5 => Matern12, 1.5 => Matern32, 2.5 => Matern52)
    };
    ($config:expr, $profile:ident, $work:expr; $($nu:literal => $name:ident),*) => {
        match field_or($config, "nu", 2.5)? {
            $($nu => {
                let $profile = profile::$name;
                $work
            })*
            nu => bail!("there is no Matérn kernel with nu = {nu}"),
        }
    };
}

fn kernel(case: &Case) -> Result<Answers> {
    let (config, values) = (&case.config["kernel"], Values::usual(&case.params));
    let all = (0..matrix(&case.query, "x1")?.ncols()).collect();
    let active: Vec<usize> = field_or(config, "active_dims", all)?;
    let width = active.len();
    macro_rules! keys {
        ($kernel:expr) => {
            kernels::keys($kernel.on(active), case, values)
        };
    }
    match field::<String>(config, "type")?.as_str() {
        "categorical" if field_or(config, "ard", false)? => keys!(Categorical::ard(width)),
        "categorical" => keys!(Categorical::isotropic()),
        "downsampling" => keys!(Downsampling::default()),
        "exponential_decay" => keys!(ExponentialDecay::default()),
        "infinite_width_bnn" => keys!(InfiniteWidthBnn::new(field_or(config, "depth", 3)?)),
        "linear_truncated_fidelity" => {
            let fidelities: Vec<usize> = field(config, "fidelity_dims")?;
            let matern = json!({"type": "matern", "ard": true, "nu": config["nu"]});
            let part = kernels::kernel(&matern, width.saturating_sub(fidelities.len()))?;
            keys!(LinearTruncatedFidelity::with_kernels(width, fidelities, part.clone(), part))
        }
        "orthogonal_additive" => keys!(additive_kernel(config, width)?),
        _ => bail!("unknown kernel {config}"),
    }
}

fn additive_kernel(config: &Value, width: usize) -> Result<OrthogonalAdditive<AnyKernel>> {
    let base = kernels::kernel(&field_or(config, "base", json!({"type": "rbf"}))?, 1)?;
    let mut kernel =
        OrthogonalAdditive::with_base(width, base).quadrature(field_or(config, "quad_deg", 32)?);
    if !field_or(config, "per_dim_lengthscales", true)? {
        kernel = kernel.shared_base();
    }
    Ok(if field_or(config, "second_order", false)? { kernel.second_order() } else { kernel })
}

/// The cases keep a parameter of all base kernels in one list, `base.name`; the library has
/// `base.j.name`. Runs `answer` in the library's terms.
fn with_split_base(
    case: &Case,
    owner: &str,
    answer: fn(&Case) -> Result<Answers>,
) -> Result<Answers> {
    let (prefix, given) = (format!("{owner}base."), entries(&case.params)?);
    let parts = |name: &str, value: &Value| -> Option<Vec<(String, Value)>> {
        let own = name.strip_prefix(&prefix)?;
        let part = |(j, value): (usize, &Value)| (format!("{prefix}{j}.{own}"), value.clone());
        Some(value.as_array()?.iter().enumerate().map(part).collect())
    };
    let split = given.iter().flat_map(|(name, value)| {
        parts(name, value).unwrap_or(vec![(name.clone(), value.clone())])
    });
    let mut answers = answer(&Case { params: split.collect(), ..case.clone() })?;
    let gradient = &answers["grad"];
    let joined = given.iter().map(|(name, value)| match parts(name, value) {
        Some(parts) => (name, parts.iter().map(|(part, _)| gradient[part].clone()).collect()),
        None => (name, gradient[name].clone()),
    });
    let joined = joined.collect();
    answers.insert("grad", joined);
    Ok(answers)
}

fn entries(object: &Value) -> Result<&Map<String, Value>> {
    object.as_object().context("the parameters are not an object")
}

fn additive(case: &Case) -> Result<Answers> {
    let mut model = Additive::new();
    if field_or(&case.config, "second_order", false)? {
        model = model.second_order();
    }
    let (mut answers, gp) = exact::keys(model.builder(), case, Values::usual(&case.params))?;
    let effects = gp.effects(matrix(&case.query, "x")?)?;
    let curves = gp.main_effects(numbers(&case.query["grid"]))?;
    let means = |effects: &[Effect]| effects.iter().map(|effect| json!(effect.mean)).collect();
    let variances =
        |effects: &[Effect]| effects.iter().map(|effect| json!(effect.variance)).collect();
    answers.extend([
        ("component_mean", means(&effects)),
        ("component_variance", variances(&effects)),
        ("grid_mean", means(&curves[1..])),
        ("grid_variance", variances(&curves[1..])),
    ]);
    Ok(answers)
}

fn multi_fidelity(case: &Case) -> Result<Answers> {
    let config = &case.config;
    let model =
        MultiFidelity::new(field_or(config, "data_fidelities", Vec::new())?).learned_power();
    let iteration: Option<isize> = field(config, "iteration_fidelity")?;
    let model = iteration.into_iter().fold(model, MultiFidelity::iteration_fidelity);
    if field_or(config, "linear_truncated", true)? {
        let values = Values::usual(&case.params);
        return with_matern!(config, |matern| {
            Ok(exact::keys(model.profile(matern).builder(), case, values)?.0)
        });
    }
    // The cases number the fidelity factors on from the first kernel.
    let spell = |name: &str| {
        let factor = name.strip_prefix("kernel.right.").and_then(|rest| rest.split_once('.'));
        match factor.and_then(|(index, rest)| Some((index.parse::<usize>().ok()?, rest))) {
            Some((index, rest)) => format!("kernel.{}.{rest}", index + 1),
            None => usual_name(name),
        }
    };
    let values = Values { params: &case.params, spell: &spell };
    Ok(exact::keys(model.separable().builder(), case, values)?.0)
}

fn ensemble(case: &Case) -> Result<Answers> {
    let model = EnsembleMapSaas::new().taus(field::<Vec<f64>>(&case.config, "taus")?);
    let (builder, tables) =
        (transforms::configure(model.builder(), &case.config)?, case.training()?);
    let data = tables.observations()?;

    let (mut members, mut gradient, mut log_prior) = (Vec::new(), Map::new(), 0.0);
    for (index, member) in builder.clone().members()?.into_iter().enumerate() {
        let prefix = format!("members.{index}.");
        let own = entries(&case.params)?.iter().filter(|(name, _)| name.starts_with(&prefix));
        let params = own.map(|(name, value)| (name, value.clone())).collect();
        let spell = |name: &str| format!("{prefix}{}", usual_name(name));
        let mut evidence = member.evidence(&data)?;
        let terms = keys::evidence(&mut evidence, Values { params: &params, spell: &spell })?;
        gradient.extend(entries(&terms["grad"])?.clone());
        log_prior += numbers(&terms["log_prior"])[0];
        members.push(evidence.into_model()?);
    }
    let mixture = MixtureModel::new(members)?;
    let each = mixture.predict_members(matrix(&case.query, "x")?)?;
    let mut answers = keys::posterior(&mixture, case)?;
    answers.extend([
        ("log_likelihood", json!(mixture.log_likelihood())),
        ("log_prior", json!(log_prior)),
        ("grad", Value::Object(gradient)),
        ("member_mean", each.iter().map(|member| json!(member.mean())).collect()),
        ("member_variance", each.iter().map(|member| json!(member.variance())).collect()),
        ("fitted_log_posterior", json!(builder.fit_to(&data)?.log_posterior())),
    ]);
    Ok(answers)
}
