//! The exact models of gprx and egobox-gp.

use anyhow::Result;
use egobox_gp::correlation_models::{Matern52Corr, SquaredExponentialCorr};
use egobox_gp::mean_models::ConstantMean;
use egobox_gp::{GpParams, ParamTuning, ThetaTuning};
use gprx::kernel::{ConstantKernel, KernelSpec, MaternArdKernel, MaternNu, RbfArdKernel};
use gprx::transform::StandardizeTarget;
use gprx::{FittedGpr, Fixed, GaussianLikelihood, Gpr, GprError, Prediction};
use linfa::prelude::{Dataset, Fit};
use ndarray::{Array1, Array2};

use crate::{Case, Data};

fn by_columns(rows: &[Vec<f64>]) -> Vec<f64> {
    (0..rows[0].len()).flat_map(|j| rows.iter().map(move |row| row[j])).collect()
}

fn array(rows: &[Vec<f64>]) -> Array2<f64> {
    Array2::from_shape_fn((rows.len(), rows[0].len()), |(i, j)| rows[i][j])
}

fn scaled(kernel: impl Into<KernelSpec>) -> Result<Gpr, GprError> {
    let kernel = KernelSpec::from(ConstantKernel::new(1.0)?) * kernel.into();
    Ok(Gpr::new(kernel, GaussianLikelihood::new((-5.0_f64).exp())?)
        .with_target_transform(StandardizeTarget::new()))
}

fn gprx_matern(data: &Data, lengthscale: f64) -> Result<FittedGpr<Fixed>, GprError> {
    let (n, d) = (data.x.len(), data.x[0].len());
    let trainer = scaled(MaternArdKernel::new(&vec![lengthscale; d], MaternNu::FiveHalves)?)?;
    Ok(trainer.with_optimizer(Fixed).factor(&by_columns(&data.x), n, d, &data.y)?)
}

/// Times the objective and gradient of a scaled Matérn 5/2. egobox-gp has no such call.
pub fn objective(case: &mut Case<'_>, data: &Data, lengthscale: f64) -> Result<()> {
    if case.wants_peers() {
        let mut model = gprx_matern(data, lengthscale)?;
        let (mut theta, mut gradient) =
            (vec![0.0; model.num_params()], vec![0.0; model.num_params()]);
        model.get_params(&mut theta)?;
        case.peer("gprx", || {
            theta[0] += 1e-9;
            model.value_and_gradient_into(&theta, &mut gradient).expect("gprx evaluates")
        });
    }
    Ok(())
}

/// Times each peer's fit of an ARD RBF with inferred noise, from one start.
pub fn fit(case: &mut Case<'_>, data: &Data, test: &Data) -> Result<()> {
    if !case.wants_peers() {
        return Ok(());
    }
    let (n, d, x) = (data.x.len(), data.x[0].len(), by_columns(&data.x));
    let (kernel, mut model) = (RbfArdKernel::new(&vec![0.2 * (d as f64).sqrt(); d])?, None);
    case.peer("gprx", || {
        model = scaled(kernel.clone()).ok().and_then(|gpr| gpr.fit(&x, n, d, &data.y).ok())
    });
    let mean = model
        .ok_or_else(|| anyhow::anyhow!("gprx failed"))?
        .predict(&by_columns(&test.x), test.x.len(), d)?
        .mean;
    case.note(format!("gprx: RMSE {:.4}", test.rmse(&mean)));

    // Larger fits take it minutes.
    if n * d <= 2000 {
        let (dataset, mut model) =
            (Dataset::new(array(&data.x), Array1::from(data.y.clone())), None);
        let noise = ParamTuning::Optimized { init: 1e-2, bounds: (1e-6, 1.0) };
        let options = GpParams::new(ConstantMean::default(), SquaredExponentialCorr::default());
        let options = options.noise_ratio(noise).n_start(0);
        case.peer("egobox", || model = Some(options.fit(&dataset)));
        let mean = model.expect("it ran")?.predict(&array(&test.x))?;
        case.note(format!("egobox: RMSE {:.4}", test.rmse(&mean.to_vec())));
    }
    Ok(())
}

/// Times the mean and variance of a Matérn 5/2 model at `queries`.
pub fn predict(
    case: &mut Case<'_>,
    data: &Data,
    queries: &[Vec<f64>],
    lengthscale: f64,
) -> Result<()> {
    if !case.wants_peers() {
        return Ok(());
    }
    let (mut model, mut out) = (gprx_matern(data, lengthscale)?, Prediction::default());
    let (x, d) = (by_columns(queries), queries[0].len());
    case.peer("gprx", || {
        model.predict_into(&x, queries.len(), d, &mut out).expect("gprx predicts")
    });

    let options = GpParams::new(ConstantMean::default(), Matern52Corr::default());
    let options = options
        .theta_tuning(ThetaTuning::Fixed(Array1::from_elem(d, 0.3 / lengthscale)))
        .nugget(1e-2);
    let (model, x) =
        (options.fit(&Dataset::new(array(&data.x), Array1::from(data.y.clone())))?, array(queries));
    case.peer("egobox", || model.predict_valvar(&x).expect("egobox predicts"));
    Ok(())
}
