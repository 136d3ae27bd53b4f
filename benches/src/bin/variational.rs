//! The variational model, beside BoTorch's and gprx's.

use anyhow::Result;
use benches::{Case, Comparison, Data};
use gp_models::prelude::*;
use gp_models::variational::Response;
use serde_json::json;

fn main() -> Result<()> {
    let mut comparison = Comparison::from_arguments();
    let (name, options) = ("SVGP step, 512 inducing, batch 1024 x 10", Minibatches::default());
    comparison.case(name, 4.0, |case| step(case, options))?;
    let unsketched = Minibatches { probes: usize::MAX, ..options };
    comparison.case(&format!("{name}, no probes"), 0.0, |case| step(case, unsketched))?;
    for (n, d, inducing) in [(40, 2, 10), (1100, 4, 32)] {
        let name = format!("variational fit, {n} x {d}, {inducing} inducing");
        comparison.case(&name, 10.0, |case| {
            fit(case, Noise::default(), "gaussian", (n, d, inducing), |y| y)
        })?;
    }
    comparison.case("variational fit, Bernoulli, 100 x 2, 10 inducing", 10.0, |case| {
        fit(case, Bernoulli, "bernoulli", (100, 2, 10), |y| f64::from(y > 1.6))
    })?;
    for (inducing, points) in [(64, 1), (64, 4096), (512, 1), (512, 4096)] {
        let (data, test) = (Data::train(2048, 10), Data::test(points, 10));
        let name = format!("variational prediction of {points}, {inducing} inducing x 10");
        comparison.case(&name, 3.0, |case| {
            let gp = VariationalGp::builder().inducing_count(inducing).build(&data.x, &data.y)?;
            case.ours(|| gp.predict(&test.x))?;
            let arguments =
                json!({"x": data.x, "y": data.y, "test_x": test.x, "inducing": inducing});
            case.python("BoTorch", "variational.predict", &arguments)
        })?;
        if points == 1 {
            comparison.case(&format!("{name}, by a predictor"), 0.0, |case| {
                let gp =
                    VariationalGp::builder().inducing_count(inducing).build(&data.x, &data.y)?;
                let mut predictor = gp.predictor();
                case.ours(|| predictor.at(&test.x[0])).map(drop)
            })?;
        }
    }
    Ok(())
}

/// One update of `q`, the hyperparameters and the inducing points.
fn step(case: &mut Case<'_>, options: Minibatches) -> Result<()> {
    const TOTAL: usize = 1_000_000;
    let (data, inducing) = (Data::train(1024, 10), Data::test(512, 10).x);
    let gp = VariationalGp::builder().inducing_points(&inducing)?.build(&data.x, &data.y)?;
    let mut trainer = gp.trainer(TOTAL, options)?;
    let mut step = || trainer.step(&Observations::new(&data.x, &data.y)?);
    // The first few steps move `q` alone, and are cheaper.
    (0..8).try_for_each(|_| step().map(drop))?;
    case.ours(step)?;
    #[cfg(feature = "rust-peers")]
    if case.wants_peers() {
        gprx_step(case, &data, &inducing)?;
    }
    let arguments = json!({"x": data.x, "y": data.y, "inducing": inducing, "total": TOTAL});
    case.python("BoTorch", "variational.step", &arguments)
}

#[cfg(feature = "rust-peers")]
fn gprx_step(case: &mut Case<'_>, data: &Data, inducing: &[Vec<f64>]) -> Result<()> {
    use gprx::kernel::{KernelSpec, RbfArdKernel};

    let width = inducing[0].len();
    let by_columns = |rows: &[Vec<f64>]| -> Vec<f64> {
        (0..width).flat_map(|j| rows.iter().map(move |row| row[j])).collect()
    };
    let kernel = KernelSpec::from(RbfArdKernel::new(&vec![0.65; width])?);
    let (x, z) = (by_columns(&data.x), by_columns(inducing));
    let mut model = gprx::Svgp::new(kernel, gprx::GaussianLikelihood::new(0.01)?)
        .factor(&x, data.y.len(), width, &data.y, &z, inducing.len())
        .map_err(|(_, error)| error)?;
    let mut params = vec![0.0; model.num_params()];
    model.get_params(&mut params)?;
    let mut gradient = params.clone();
    model.value_and_gradient_into(&params, &mut gradient)?;
    case.peer("gprx", || {
        // As in a fit, the kernel differs from one step to the next.
        params[0] += 1e-6;
        model.value_and_gradient_into(&params, &mut gradient).is_ok()
    });
    case.note("gprx: the bound and its gradient, with fixed inducing points and no update");
    Ok(())
}

fn fit(
    case: &mut Case<'_>,
    likelihood: impl Response,
    name: &str,
    (n, d, inducing): (usize, usize, usize),
    outcome: fn(f64) -> f64,
) -> Result<()> {
    let [data, test] = [Data::train(n, d), Data::test(1000, d)]
        .map(|Data { x, y }| Data { x, y: y.into_iter().map(outcome).collect() });
    let builder = VariationalGp::builder().likelihood(likelihood).inducing_count(inducing);
    let gp = case.ours(|| builder.clone().fit(&data.x, &data.y))?;
    let error = test.rmse(gp.predict_response(&test.x)?.mean());
    case.note(format!("bound {:.2}, RMSE {error:.4}", gp.log_posterior()));
    let mut arguments = data.with_test(&test);
    (arguments["inducing"], arguments["likelihood"]) = (json!(inducing), json!(name));
    case.python("BoTorch", "variational.fit", &arguments)
}
