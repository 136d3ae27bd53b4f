//! The mixed, multi-fidelity, additive and MAP-SAAS models against BoTorch's.

use anyhow::Result;
use benches::{Comparison, Data};
use gp_models::prelude::*;
use serde_json::json;

const QUERIES: usize = 1024;
const TAUS: [f64; 4] = [0.02, 0.06, 0.15, 0.5];

/// Rounds the last two columns to codes of three and of five categories, each with an effect.
fn with_codes(mut data: Data) -> Data {
    for (x, y) in data.x.iter_mut().zip(&mut data.y) {
        let [.., first, second] = &mut x[..] else { continue };
        (*first, *second) = ((3.0 * *first).floor(), (5.0 * *second).floor());
        let (first, second) = (*first, *second);
        *y += 0.5 * (2.0 * first).cos() + 0.3 * (3.0 * second).sin() * x[0];
    }
    data
}

/// Adds a bias that vanishes as the last two columns, the fidelities, reach 1.
fn with_bias(mut data: Data) -> Data {
    for (x, y) in data.x.iter().zip(&mut data.y) {
        let [first, .., iterations, share] = x[..] else { continue };
        *y += 0.5 * (1.0 - share) * (2.0 * first).cos() + 0.3 * (1.0 - iterations).powi(2);
    }
    data
}

/// The fit and the prediction of one model at each size. `name` also picks the peer's model.
fn compare<B: Builder + Clone>(
    comparison: &mut Comparison,
    (name, builder): (&str, B),
    log_posterior: fn(&B::Model) -> f64,
    shape: fn(Data) -> Data,
    sizes: [(usize, usize); 2],
) -> Result<()> {
    for (n, d) in sizes {
        let (train, test) = (shape(Data::train(n, d)), shape(Data::test(QUERIES, d)));
        let mut arguments = train.with_test(&test);
        (arguments["model"], arguments["taus"]) = (json!(name), json!(TAUS));

        comparison.case(&format!("{name} fit, {n} x {d}"), 10.0, |case| {
            let gp = case.ours(|| builder.clone().fit(&train.x, &train.y))?;
            let error = test.rmse(gp.predict(&test.x)?.mean());
            case.note(format!("log posterior {:.2}, RMSE {error:.4}", log_posterior(&gp)));
            case.python("BoTorch", "structured.fit", &arguments)
        })?;
        comparison.case(
            &format!("{name} prediction, {QUERIES} points, {n} x {d}"),
            3.0,
            |case| {
                let gp = builder.clone().build(&train.x, &train.y)?;
                case.ours(|| gp.predict(&test.x))?;
                case.python("BoTorch", "structured.predict", &arguments)
            },
        )?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let all = &mut Comparison::from_arguments();
    let (plain, sizes) = (|data| data, [(50, 6), (200, 6)]);
    compare(
        all,
        ("mixed", Mixed::new([-2, -1]).builder()),
        Gp::log_posterior,
        with_codes,
        [(30, 6), (120, 6)],
    )?;

    let fidelities = MultiFidelity::new([-1]).learned_power().iteration_fidelity(-2);
    let truncated = ("multi-fidelity", fidelities.clone().builder());
    // At 200 rows BoTorch cannot fit this kernel.
    compare(all, truncated, Gp::log_posterior, with_bias, [(50, 6), (120, 6)])?;
    let separable = ("separable fidelity", fidelities.separable().builder());
    compare(all, separable, Gp::log_posterior, with_bias, sizes)?;

    // The data lie in the unit cube, which BoTorch's kernel does not let a query leave.
    let columns = ("first-order additive", Additive::new().builder().raw_inputs());
    compare(all, columns, Gp::log_posterior, plain, sizes)?;
    let pairs = ("second-order additive", Additive::new().second_order().builder().raw_inputs());
    compare(all, pairs, Gp::log_posterior, plain, sizes)?;
    let grid: Vec<_> = (0..100).map(|i| f64::from(i) / 99.0).collect();
    for (n, d) in sizes {
        let Data { x, y } = Data::train(n, d);
        all.case(&format!("additive curves, 100 points, {n} x {d}"), 3.0, |case| {
            let gp = Additive::new().builder().raw_inputs().build(&x, &y)?;
            case.ours(|| gp.main_effects(&grid))?;
            case.python("BoTorch", "structured.curves", &json!({"x": x, "y": y, "grid": grid}))
        })?;
    }

    let sizes = [(50, 30), (150, 50)];
    compare(all, ("single MAP-SAAS", MapSaas::new().builder()), Gp::log_posterior, plain, sizes)?;
    let sum = ("additive MAP-SAAS", AdditiveMapSaas::new().taus(TAUS).builder());
    compare(all, sum, Gp::log_posterior, plain, [(30, 8), (100, 12)])?;
    let ensemble = ("ensemble MAP-SAAS", EnsembleMapSaas::new().taus(TAUS).builder());
    compare(all, ensemble, EnsembleMapSaasGp::log_posterior, plain, sizes)
}
