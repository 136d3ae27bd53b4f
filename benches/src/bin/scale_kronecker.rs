//! The Kronecker models at scale, and at a tenth of it.

use anyhow::Result;
use benches::{Comparison, Table};
use gp_models::kronecker::{KroneckerGp, OutputStructure};
use gp_models::prelude::*;

fn main() -> Result<()> {
    let comparison = &mut Comparison::from_arguments();
    for (size, n) in [("tenth", 10), ("full", 100)] {
        let name = format!("scale, {size}: higher-order fit, {n} x 3, 64 x 64 outputs");
        let data = || [Table::images(n, 64, 0), Table::images(20, 64, 1)];
        measure(comparison, &name, data, |data| {
            HigherOrder::new([64, 64]).builder().fit(&data.x, &data.y)
        })?;
    }
    for (size, n) in [("tenth", 100), ("full", 1000)] {
        let name = format!("scale, {size}: latent Kronecker fit, {n} x 3, 100 steps, 30% missing");
        let data = || [Table::curves(n, 100, 0).cut_short(), Table::curves(200, 100, 1)];
        measure(comparison, &name, data, |data| {
            LatentKronecker::new(Table::steps(100)).builder().fit(&data.x, &data.y)
        })?;
    }
    Ok(())
}

fn measure<K: Kernel, O: OutputStructure>(
    comparison: &mut Comparison,
    name: &str,
    data: impl FnOnce() -> [Table; 2],
    fit: impl Fn(&Table) -> gp_models::Result<KroneckerGp<K, O>>,
) -> Result<()> {
    comparison.case(name, 0.0, |case| {
        let [train, test] = data();
        // Linux then forgets the earlier cases' peak.
        let _ = std::fs::write("/proc/self/clear_refs", "5");
        let gp = case.ours(|| fit(&train))?;
        case.note(format!("peak memory {}", peak_memory().unwrap_or("unknown".to_owned())));
        case.note(format!(
            "{:?} after {} evaluations",
            gp.report().termination,
            gp.report().evaluations
        ));
        let (score, error) = (gp.log_posterior(), test.rmse(&gp.predict_mean(&test.x)?));
        case.note(format!("log posterior {score:.1}, RMSE {error:.4} at noise 0.05"));
        Ok(())
    })
}

/// The most memory that this process has held, data included.
fn peak_memory() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    let kibibytes: f64 = line.split_whitespace().next()?.parse().ok()?;
    Some(format!("{:.0} MB", kibibytes * 1024.0 / 1e6))
}
