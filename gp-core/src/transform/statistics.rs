//! Location and spread of a column, with no absolute threshold and no overflow.

use crate::{Error, Result};

/// The smallest and largest value, or `None` if they are the same but for rounding.
pub(super) fn range(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let extend = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
    let (low, high) = values.fold((f64::INFINITY, f64::NEG_INFINITY), extend);
    let rounding = 4.0 * f64::EPSILON * low.abs().max(high.abs());
    (high - low > rounding.max(f64::MIN_POSITIVE)).then_some((low, high))
}

/// The mean, and the deviation with divisor `n - 1` unless the values are constant.
pub(super) fn mean_and_deviation(values: impl Iterator<Item = f64> + Clone) -> (f64, Option<f64>) {
    let Some((low, high)) = range(values.clone()) else {
        return (values.clone().next().unwrap_or(0.0), None);
    };
    // In units of the range, neither an offset nor a square can swamp the result.
    let (centre, unit) = (0.5 * low + 0.5 * high, 0.5 * high - 0.5 * low);
    let (scaled, count) =
        (values.clone().map(|value| (value - centre) / unit), values.count() as f64);
    let mean = scaled.clone().sum::<f64>() / count;
    let squares: f64 = scaled.map(|value| (value - mean).powi(2)).sum();
    (centre + unit * mean, Some(unit * (squares / (count - 1.0)).sqrt()))
}

/// Checks pairs of an origin and a unit.
pub(super) fn check_statistics(statistics: &[(f64, f64)]) -> Result<()> {
    let usable =
        |&(origin, unit): &(f64, f64)| origin.is_finite() && unit.is_finite() && unit > 0.0;
    match statistics.iter().all(usable) {
        true => Ok(()),
        false => Err(Error::option("statistics", "each needs a finite origin and a positive unit")),
    }
}
