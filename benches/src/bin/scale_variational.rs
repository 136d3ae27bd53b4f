//! The default variational fit on a million rows, and on a tenth of that. The target for the
//! million, on two cores, is 60 s and 500 MB beyond the data, with a test error within 10% of the
//! noise of 0.05.

use anyhow::Result;
use benches::{Comparison, Data};
use gp_models::prelude::*;

const WIDTH: usize = 10;

/// A line of the process's status, in MB, where the system has one.
fn megabytes(key: &str) -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(key))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0 / 1e6)
}

fn main() -> Result<()> {
    const PART: usize = 10_000;
    let mut comparison = Comparison::from_arguments();
    // Ascending, since the process's peak memory never falls.
    for n in [100_000, 1_000_000] {
        comparison.case(&format!("variational fit, {n} x {WIDTH}, 512 inducing"), 0.0, |case| {
            let (mut x, mut y) = (Vec::with_capacity(n * WIDTH), Vec::with_capacity(n));
            for part in (0..n / PART).map(|k| Data::seeded(PART, WIDTH, 2 + k as u64)) {
                x.extend(part.x.iter().flatten());
                y.extend(part.y);
            }
            let before = megabytes("VmRSS:");
            let gp = case.ours(|| VariationalGp::fit(Flat::<f64>::new(&x, WIDTH), &y))?;
            let peak = megabytes("VmHWM:").zip(before).map(|(peak, before)| peak - before);
            let test = Data::test(10_000, WIDTH);
            case.note(format!(
                "RMSE {:.4} at a noise of 0.05",
                test.rmse(gp.predict(&test.x)?.mean())
            ));
            case.note(format!("{} evaluations", gp.report().evaluations));
            peak.into_iter().for_each(|peak| case.note(format!("{peak:.0} MB beyond the data")));
            Ok(())
        })?;
    }
    Ok(())
}
