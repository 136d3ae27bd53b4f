//! Steps that shift and scale each column.

use serde::{Deserialize, Serialize};

use super::columnwise::{Watch, check_result};
use super::selection::{Selection, check_interval};
use super::statistics::{check_statistics, column_ranges, mean_and_deviation, range};
use super::step::{Adjoints, Batch, Inverse, Step};
use crate::params::Params;
use crate::simd::Lanes;
use crate::{Error, Result, vectorize};

/// `(x - lower) / (upper - lower) + center - ½`: each column's range to `[0, 1]`, without clamping.
///
/// The range is that of the training data unless it is given. A constant training column has the
/// range `[0, 1]`.
#[derive(Clone, Debug, Default, Params, Serialize, Deserialize)]
pub struct Normalize {
    #[param(skip)]
    columns: Selection,
    #[param(skip)]
    bounds: Option<Vec<(f64, f64)>>,
    /// `center - ½`
    #[param(skip)]
    shift: f64,
    #[param(skip)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    groups: Vec<Vec<usize>>,
    #[param(skip)]
    learned: Affine,
}

impl Normalize {
    /// Normalises all columns by their range in the training data.
    pub fn new() -> Self {
        Self::default()
    }

    /// Changes only these columns.
    pub fn on(self, columns: impl Into<Vec<usize>>) -> Self {
        Self { columns: Selection::of(columns), ..self }
    }

    /// Uses these `(lower, upper)` ranges: one for each chosen column, or for each input column.
    pub fn bounds(self, bounds: impl Into<Vec<(f64, f64)>>) -> Self {
        Self { bounds: Some(bounds.into()), ..self }
    }

    /// Learns one range for all the columns of each group, so that their values stay comparable.
    pub fn together(self, groups: Vec<Vec<usize>>) -> Self {
        Self { groups, ..self }
    }

    /// Maps the middle of each range to `center` instead of ½.
    pub fn center(self, center: f64) -> Self {
        Self { shift: center - 0.5, ..self }
    }

    fn chosen_statistics(&self, x: Batch<'_>) -> Result<Vec<(f64, f64)>> {
        if !self.shift.is_finite() {
            return Err(Error::option("center", "it must be finite"));
        }
        let mut ranges = origins_and_units(&self.columns, self.bounds.as_deref(), x)?;
        for group in self.groups.iter().filter(|_| self.bounds.is_none()) {
            crate::rows::check_indices("groups", group, x.width)?;
            let values = x.rows().flat_map(|row| group.iter().map(|&j| row[j]));
            let (lower, upper) = range(values).unwrap_or((0.0, 1.0));
            check_interval(group[0], (lower, upper))?;
            let chosen = self.columns.iter(x.width).zip(&mut ranges);
            chosen
                .filter(|(j, _)| group.contains(j))
                .for_each(|(_, own)| *own = (lower, upper - lower));
        }
        Ok(ranges.into_iter().map(|(lower, unit)| (lower - self.shift * unit, unit)).collect())
    }
}

/// The lower end and the length of each chosen column's range: as given, or else in `x`.
pub(super) fn origins_and_units(
    columns: &Selection,
    bounds: Option<&[(f64, f64)]>,
    x: Batch<'_>,
) -> Result<Vec<(f64, f64)>> {
    columns.check(x.width)?;
    let ranges = match bounds {
        Some(bounds) => columns.pick("bounds", bounds, x.width)?,
        None => {
            let all = column_ranges(x);
            columns.iter(x.width).map(|j| all[j].unwrap_or((0.0, 1.0))).collect()
        }
    };
    let measure =
        |(j, (lower, upper))| check_interval(j, (lower, upper)).map(|()| (lower, upper - lower));
    columns.iter(x.width).zip(ranges).map(measure).collect()
}

/// `(x - μ) / σ`, with each column's mean and sample deviation in the training data. A constant
/// column is left as it is.
#[derive(Clone, Debug, Default, Params, Serialize, Deserialize)]
pub struct Standardize {
    #[param(skip)]
    columns: Selection,
    #[param(skip)]
    given: Option<Vec<(f64, f64)>>,
    #[param(skip)]
    learned: Affine,
}

impl Standardize {
    /// Standardises all columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Changes only these columns.
    pub fn on(self, columns: impl Into<Vec<usize>>) -> Self {
        Self { columns: Selection::of(columns), ..self }
    }

    /// Uses these `(μ, σ)`: one for each chosen column, or for each input column.
    pub fn with_statistics(self, statistics: impl Into<Vec<(f64, f64)>>) -> Self {
        Self { given: Some(statistics.into()), ..self }
    }

    fn chosen_statistics(&self, x: Batch<'_>) -> Result<Vec<(f64, f64)>> {
        self.columns.check(x.width)?;
        let column = |j: usize| x.rows().map(|row| row[j]).collect::<Vec<_>>();
        let in_data = |j| match mean_and_deviation(&column(j)) {
            (mean, Some(deviation)) => (mean, deviation),
            (_, None) => (0.0, 1.0),
        };
        match &self.given {
            Some(given) => self.columns.pick("statistics", given, x.width),
            None => Ok(self.columns.iter(x.width).map(in_data).collect()),
        }
    }
}

/// Entries of consecutive rows that are mapped as one run.
const TILE: usize = 320;

/// The origin and the unit of every input column.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
struct Affine(Vec<(f64, f64)>);

impl Affine {
    const IDENTITY: (f64, f64) = (0.0, 1.0);

    /// Queries may lack trailing columns that a later step appends, if this one leaves them alone.
    fn check(&self, width: usize) -> Result<()> {
        match self.0.get(width..) {
            Some(rest) if width > 0 && rest.iter().all(|&pair| pair == Self::IDENTITY) => {}
            _ => Error::check_size("x", "columns", self.0.len(), width)?,
        }
        check_statistics(&self.0)
    }

    #[inline(always)]
    fn map(&self, from: Batch<'_>, to: &mut [f64], map: impl Fn(f64, f64, f64) -> f64) {
        for (row, out) in from.rows().zip(to.chunks_exact_mut(from.width.max(1))) {
            for ((&value, out), &(origin, unit)) in row.iter().zip(out).zip(&self.0) {
                *out = map(value, origin, unit);
            }
        }
    }

    #[inline]
    fn apply(&self, x: Batch<'_>, out: &mut [f64], notes: &mut Vec<f64>) -> Result<()> {
        let has_reciprocal = |&(_, unit): &(f64, f64)| (1e-300..1e300).contains(&unit);
        if x.values.len() >= 2 * TILE.max(2 * x.width) && self.0.iter().all(has_reciprocal) {
            return self.apply_in_tiles(x, out, notes);
        }
        self.map(x, out, |x, origin, unit| (x - origin) / unit);
        check_result(out)
    }

    /// Repeats the statistics over several rows, so that short rows fill the vectors too.
    fn apply_in_tiles(&self, x: Batch<'_>, out: &mut [f64], notes: &mut Vec<f64>) -> Result<()> {
        let (statistics, len) = (&self.0[..x.width], TILE.next_multiple_of(x.width));
        notes.clear();
        for part in 0..3 {
            notes.extend(
                statistics.iter().map(|&(origin, unit)| [origin, unit, unit.recip()][part]),
            );
            while notes.len() < (part + 1) * len {
                let done = notes.len() - part * len;
                notes.extend_from_within(part * len..part * len + done.min(len - done));
            }
        }
        let statistics = notes.iter().zip(&notes[len..]).zip(&notes[2 * len..]);
        vectorize!(simd => {
            let mut watch = Watch::default();
            for (tile, out) in x.values.chunks(len).zip(out.chunks_mut(len)) {
                let entries = out.iter_mut().zip(tile).zip(statistics.clone());
                for ((out, &value), ((&origin, &unit), &reciprocal)) in entries {
                    let offset = value - origin;
                    // Wide vectors divide slowly, but fuse their products. One correction by the exact
                    // remainder then gives the rounded quotient itself.
                    *out = watch.pass(if Lanes::<f64, _>::count(simd) > 2 {
                        let estimate = offset * reciprocal;
                        estimate.mul_add(-unit, offset).mul_add(reciprocal, estimate)
                    } else {
                        offset / unit
                    });
                }
            }
            watch.check()
        })
    }
}

impl Inverse for Affine {
    fn undo(&self, z: Batch<'_>, out: &mut [f64], _: &mut Vec<f64>) -> Result<()> {
        self.map(z, out, |z, origin, unit| origin + unit * z);
        check_result(out)
    }

    fn pull_back_undone(&self, z: Batch<'_>, _: &mut [f64], adjoints: Adjoints<'_>) {
        let weights = Batch { values: adjoints.by_output, ..z };
        self.map(weights, adjoints.by_input, |weight, _, unit| weight * unit);
    }
}

macro_rules! affine_steps {
    ($($name:ident),*) => {$(
        impl Step for $name {
            fn learn(&mut self, x: Batch<'_>) -> Result<()> {
                let chosen = self.chosen_statistics(x)?;
                self.learned = Affine(vec![Affine::IDENTITY; x.width]);
                for (j, pair) in self.columns.iter(x.width).zip(chosen) {
                    self.learned.0[j] = pair;
                }
                Ok(())
            }

            fn statistics(&self) -> &[(f64, f64)] {
                &self.learned.0
            }

            fn statistics_mut(&mut self) -> &mut [(f64, f64)] {
                &mut self.learned.0
            }

            fn check(&self, width: usize) -> Result<()> {
                self.learned.check(width)
            }

            fn refuses_non_finite(&self) -> bool {
                true
            }

            fn apply(&self, x: Batch<'_>, out: &mut [f64], notes: &mut Vec<f64>) -> Result<()> {
                self.learned.apply(x, out, notes)
            }

            fn pull_back(&self, x: Batch<'_>, _: &mut [f64], adjoints: Adjoints<'_>) {
                let weights = Batch { values: adjoints.by_output, ..x };
                self.learned.map(weights, adjoints.by_input, |weight, _, unit| weight / unit);
            }

            fn inverse(&self) -> Option<&dyn Inverse> {
                Some(&self.learned)
            }
        }
    )*};
}
affine_steps!(Normalize, Standardize);
