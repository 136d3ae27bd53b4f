//! Robust regression by relevance pursuit, beside BoTorch's.

use anyhow::Result;
use benches::{Comparison, Data};
use gp_models::prelude::*;
use serde_json::json;

/// The usual data with every tenth outcome off by 3, up and down in turn.
fn corrupted(n: usize, d: usize) -> Data {
    let mut data = Data::train(n, d);
    for (k, y) in data.y.iter_mut().skip(3).step_by(10).enumerate() {
        *y += if k % 2 == 0 { 3.0 } else { -3.0 };
    }
    data
}

fn main() -> Result<()> {
    let mut comparison = Comparison::from_arguments();
    for (n, d, target) in [(20, 2, 10.0), (100, 6, 25.0)] {
        let (data, test) = (corrupted(n, d), Data::test(1000, d));
        comparison.case(
            &format!("robust fit, {} outliers, {n} x {d}", n / 10),
            target,
            |case| {
                let gp = case.ours(|| RobustGp::fit(&data.x, &data.y))?;
                let (support, error) = (gp.support(), test.rmse(gp.predict(&test.x)?.mean()));
                let found = support.iter().filter(|&row| row % 10 == 3).count();
                case.note(format!(
                    "log posterior {:.2}, RMSE {error:.4}, {found} found in a support of {}",
                    gp.log_posterior(),
                    support.len()
                ));
                case.python("BoTorch", "robust.fit", &data.with_test(&test))
            },
        )?;
    }
    for (n, points) in [(100, 1), (100, 4096), (1000, 4096)] {
        let (data, test) = (corrupted(n, 6), Data::test(points, 6));
        let support: Vec<usize> = (3..n).step_by(10).collect();
        comparison.case(&format!("robust prediction of {points}, {n} x 6"), 3.0, |case| {
            let noise = OutlierNoise::default().bounded(0.9, 0.999).with_support(support.clone());
            let gp = RobustGp::builder().likelihood(noise).build(&data.x, &data.y)?;
            case.ours(|| gp.predict(&test.x))?;
            let arguments = json!({"x": data.x, "y": data.y, "test_x": test.x, "support": support});
            case.python("BoTorch", "robust.predict", &arguments)
        })?;
    }
    Ok(())
}
