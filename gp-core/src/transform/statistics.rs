//! Location and spread of a column, with no absolute threshold and no overflow.

use super::columnwise::{fold_runs, map_each};
use crate::{Error, Result};

/// The smallest and largest value, or `None` if they are the same but for rounding.
pub(super) fn range(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let extend = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
    let (low, high) = values.fold((f64::INFINITY, f64::NEG_INFINITY), extend);
    let rounding = 4.0 * f64::EPSILON * low.abs().max(high.abs());
    (high - low > rounding.max(f64::MIN_POSITIVE)).then_some((low, high))
}

/// The mean, and the deviation with divisor `n - 1` unless the values are constant.
pub(super) fn mean_and_deviation(mut values: Vec<f64>) -> (f64, Option<f64>) {
    let lows =
        fold_runs(&values, f64::INFINITY, |low, value| if value < low { value } else { low });
    let highs =
        fold_runs(&values, -f64::INFINITY, |high, value| if value > high { value } else { high });
    let Some((low, high)) = range(lows.into_iter().chain(highs).filter(|end| end.is_finite()))
    else {
        return (values.first().copied().unwrap_or(0.0), None);
    };
    // In units of the range, neither an offset nor a square can swamp the result.
    let (centre, unit, count) =
        (0.5 * low + 0.5 * high, 0.5 * high - 0.5 * low, values.len() as f64);
    map_each(&mut values, |value| (value - centre) / unit);
    let mean = fold_runs(&values, 0.0, |sum, value| sum + value).iter().sum::<f64>() / count;
    let squares: f64 =
        fold_runs(&values, 0.0, |sum, value| sum + (value - mean).powi(2)).iter().sum();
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
