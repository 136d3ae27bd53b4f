//! Location and spread of a column, with no absolute threshold and no overflow.

use super::columnwise::fold_runs;
use super::step::Batch;
use crate::{Error, Result};

/// The smallest and largest value, or `None` if they are the same but for rounding.
pub(super) fn range(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let extend = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
    let (low, high) = values.fold((f64::INFINITY, f64::NEG_INFINITY), extend);
    let rounding = 4.0 * f64::EPSILON * low.abs().max(high.abs());
    (high - low > rounding.max(f64::MIN_POSITIVE)).then_some((low, high))
}

/// The [`range`] of each column, in one pass over the rows.
pub(super) fn column_ranges(x: Batch<'_>) -> Vec<Option<(f64, f64)>> {
    let [mut lows, mut highs] = [f64::INFINITY, f64::NEG_INFINITY].map(|end| vec![end; x.width]);
    for row in x.rows() {
        for ((low, high), &value) in lows.iter_mut().zip(&mut highs).zip(row) {
            (*low, *high) = (lesser(*low, value), greater(*high, value));
        }
    }
    lows.into_iter().zip(highs).map(|(low, high)| range_of_ends([low, high])).collect()
}

/// One instruction each, unlike `min` and `max`, which look out for NaN.
#[inline(always)]
fn lesser(a: f64, b: f64) -> f64 {
    if b < a { b } else { a }
}

#[inline(always)]
fn greater(a: f64, b: f64) -> f64 {
    if b > a { b } else { a }
}

/// A search that met no value leaves its end infinite.
fn range_of_ends(ends: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    range(ends.into_iter().filter(|end| end.is_finite()))
}

/// The mean, and the deviation with divisor `n - 1` unless the values are constant.
pub(super) fn mean_and_deviation(values: &[f64]) -> (f64, Option<f64>) {
    let lows = fold_runs(values, f64::INFINITY, lesser);
    let highs = fold_runs(values, f64::NEG_INFINITY, greater);
    let Some((low, high)) = range_of_ends(lows.into_iter().chain(highs)) else {
        return (values.first().copied().unwrap_or(0.0), None);
    };
    // In units of the range, neither an offset nor a square can swamp the result.
    let (centre, unit) = (0.5 * low + 0.5 * high, 0.5 * high - 0.5 * low);
    let (factor, count) = (unit.recip(), values.len() as f64);
    let sums = fold_runs(values, 0.0, |sum, value| sum + (value - centre) * factor);
    let mean = sums.iter().sum::<f64>() / count;
    let squares =
        fold_runs(values, 0.0, |sum, value| sum + ((value - centre) * factor - mean).powi(2));
    (centre + unit * mean, Some(unit * (squares.iter().sum::<f64>() / (count - 1.0)).sqrt()))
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
