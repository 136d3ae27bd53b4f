//! The exact engine: its objective, the default and NUBO fits, and predictions.

use anyhow::Result;
use benches::{Case, Comparison, Data};
use gp_models::Real;
use gp_models::prelude::*;
use serde_json::json;

fn main() -> Result<()> {
    let comparison = &mut Comparison::from_arguments();
    for (n, d, target) in
        [(50, 6, 4.0), (200, 6, 5.0), (200, 100, 6.0), (1000, 10, 6.0), (3000, 10, 3.5)]
    {
        comparison.case(&format!("exact/objective/{n}x{d}"), target, |case| {
            objective(case, &Data::train(n, d))
        })?;
    }
    for (n, d, target) in [(50, 6, 15.0), (200, 6, 20.0), (200, 100, 15.0), (1000, 10, 12.0)] {
        comparison
            .case(&format!("exact/default_fit/{n}x{d}"), target, |case| default_fit(case, n, d))?;
    }
    comparison.case("exact/nubo_fit/50x6", 100.0, |case| {
        let data = Data::train(50, 6);
        let gp = case.ours(|| Nubo::builder().fit(&data.x, &data.y))?;
        case.note(format!("log likelihood {:.3}", gp.log_likelihood()));
        case.python("NUBO", "exact.nubo_fit", &json!({"x": data.x, "y": data.y}))
    })?;
    for (q, targets) in [(1, [2.0, 2.0, 1.1]), (4096, [3.0, 2.3, 1.7])] {
        for ((n, d), target) in [(50, 6), (200, 6), (1000, 10)].into_iter().zip(targets) {
            comparison.case(&format!("exact/predict_{q}/{n}x{d}"), target, |case| {
                predict(case, n, d, q)
            })?;
        }
    }
    untuned(comparison)?;
    within_the_library(comparison)
}

/// Sizes that nothing was tuned to, under the targets of any other fit and operation.
fn untuned(comparison: &mut Comparison) -> Result<()> {
    for (n, d) in [17, 333, 2500].into_iter().flat_map(|n| [1, 13, 300].map(|d| (n, d))) {
        let name = |work| format!("untuned/{work}/{n}x{d}");
        comparison.case(&name("objective"), 3.0, |case| objective(case, &Data::train(n, d)))?;
        comparison.case(&name("predict_1"), 3.0, |case| predict(case, n, d, 1))?;
        comparison.case(&name("predict_501"), 3.0, |case| predict(case, n, d, 501))?;
        if n < 1000 {
            comparison.case(&name("default_fit"), 10.0, |case| default_fit(case, n, d))?;
        }
    }
    Ok(())
}

/// Whether peers that loop over, or store, all `n² d` differences are worth their minutes and
/// gigabytes. On many wide rows BoTorch, which uses GEMM, is twenty times ahead of them.
fn is_narrow(data: &Data) -> bool {
    data.x[0].len() <= 100 || data.x.len() < 100
}

fn matern(d: usize) -> Scale<Matern52> {
    Scale::new(Matern52::ard(d).with_lengthscale(lengthscale(d))).with_outputscale(1.0)
}

/// Every side evaluates at this lengthscale, an output scale of 1 and a noise variance of `e⁻⁵`.
fn lengthscale(d: usize) -> f64 {
    0.3 * (d as f64).sqrt()
}

/// One evaluation of the objective and its gradient, at a new point each time.
fn evaluation<T: Real>(
    kernel: impl Kernel,
    data: &Data,
) -> Result<impl FnMut() -> gp_models::Result<f64>> {
    let mut objective =
        Gp::builder().kernel(kernel).raw_inputs().precision::<T>().objective(&data.x, &data.y)?;
    let (mut theta, mut gradient) = (objective.start(), objective.start());
    Ok(move || {
        theta[0] += 1e-9;
        objective.value_and_gradient(&theta, &mut gradient)
    })
}

fn objective(case: &mut Case<'_>, data: &Data) -> Result<()> {
    let d = data.x[0].len();
    case.ours(evaluation::<f64>(matern(d), data)?)?;
    let arguments = json!({"x": data.x, "y": data.y, "lengthscale": lengthscale(d)});
    case.python("BoTorch", "exact.botorch_objective", &arguments)?;
    if !is_narrow(data) {
        return Ok(());
    }
    #[cfg(feature = "rust-peers")]
    benches::rust_peers::objective(case, data, lengthscale(d))?;
    case.python("scikit-learn", "exact.sklearn_objective", &arguments)?;
    case.python("tinygp", "exact.tinygp_objective", &arguments)
}

fn default_fit(case: &mut Case<'_>, n: usize, d: usize) -> Result<()> {
    let (data, test) = (Data::train(n, d), Data::test(500, d));
    let gp = case.ours(|| SingleTaskGp::fit(&data.x, &data.y))?;
    let error = test.rmse(gp.predict(&test.x)?.mean());
    case.note(format!("log posterior {:.2}, RMSE {error:.4}", gp.log_posterior()));
    case.note(format!("{} evaluations", gp.report().evaluations));
    case.python("BoTorch", "exact.botorch_fit", &data.with_test(&test))?;
    if !is_narrow(&data) {
        return Ok(());
    }
    #[cfg(feature = "rust-peers")]
    benches::rust_peers::fit(case, &data, &test)?;
    case.python("scikit-learn", "exact.sklearn_fit", &data.with_test(&test))
}

fn predict(case: &mut Case<'_>, n: usize, d: usize, q: usize) -> Result<()> {
    let (data, queries) = (Data::train(n, d), Data::test(q, d).x);
    let gp = Gp::builder().kernel(matern(d)).normalize().build(&data.x, &data.y)?;
    if q == 1 {
        let mut predictor = gp.predictor();
        case.ours(|| predictor.at(&queries[0]))?;
    } else {
        case.ours(|| gp.predict(&queries))?;
    }
    #[cfg(feature = "rust-peers")]
    benches::rust_peers::predict(case, &data, &queries, lengthscale(d))?;
    let arguments =
        json!({"x": data.x, "y": data.y, "lengthscale": lengthscale(d), "queries": queries});
    // BoTorch copies the training rows for each point.
    if n * d * q <= 100_000_000 {
        case.python("BoTorch", "exact.botorch_predict", &arguments)?;
    }
    case.python("scikit-learn", "exact.sklearn_predict", &arguments)
}

/// Matérn 5/2 as a user would write it.
#[derive(Clone, Params)]
#[params(values)]
struct OwnMatern;

impl Profile for OwnMatern {
    #[inline(always)]
    fn at<S: Scalar>(r2: S, _: OwnMaternValues<S>) -> S {
        let r = r2.sqrt() * 5_f64.sqrt();
        (r * r * (1.0 / 3.0) + r + 1.0) * (-r).exp()
    }
}

/// Each row's peer is `Scale<Matern52>` in `f64`.
fn within_the_library(comparison: &mut Comparison) -> Result<()> {
    let mut row =
        |name: &str, (n, d), target, work: &dyn Fn(&mut Case<'_>, &Data) -> Result<f64>| {
            comparison.case(&format!("exact/within/{name}/{n}x{d}"), target, |case| {
                let data = Data::train(n, d);
                work(case, &data)?;
                case.peer("built-in", evaluation::<f64>(matern(d), &data)?);
                Ok(())
            })
        };
    for (n, d) in [(50, 6), (1000, 10)] {
        let own = Scale::new(Stationary::new(OwnMatern, d).with_lengthscale(lengthscale(d)));
        row("own_profile", (n, d), 1.0 / 1.2, &|case, data| {
            case.ours(evaluation::<f64>(own.clone(), data)?)
        })?;
    }
    let sum = Scale::new(matern(10).inner + Rbf::ard(10));
    row("sum", (1000, 10), 1.0 / 1.2, &|case, data| {
        case.ours(evaluation::<f64>(sum.clone(), data)?)
    })?;
    for n in [1000, 2000] {
        row("f32", (n, 10), 1.6, &|case, data| case.ours(evaluation::<f32>(matern(10), data)?))?;
    }
    Ok(())
}
