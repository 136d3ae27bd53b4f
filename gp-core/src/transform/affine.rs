//! Steps that shift and scale each column.

use serde::{Deserialize, Serialize};

use super::columnwise::{all_finite, is_finite_run, require_finite};
use super::selection::{Selection, check_interval};
use super::statistics::{check_statistics, column_ranges, mean_and_deviation, range};
use super::step::{Adjoints, Batch, Inverse, Step};
use crate::params::Params;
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
const TILE: usize = 192;
const FEWEST_IN_TILES: usize = 4 * TILE;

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

    /// Returns whether all results are finite.
    #[inline(always)]
    fn map(&self, from: Batch<'_>, to: &mut [f64], map: impl Fn(f64, f64, f64) -> f64) -> bool {
        if from.values.len() >= FEWEST_IN_TILES && from.width <= TILE {
            return self.map_tiles(from, to, map);
        }
        for (row, out) in from.rows().zip(to.chunks_exact_mut(from.width.max(1))) {
            for ((&value, out), &(origin, unit)) in row.iter().zip(out).zip(&self.0) {
                *out = map(value, origin, unit);
            }
        }
        all_finite(to)
    }

    /// Repeats the statistics over several rows, so that short rows fill the vectors too.
    #[inline(never)]
    fn map_tiles(
        &self,
        from: Batch<'_>,
        to: &mut [f64],
        map: impl Fn(f64, f64, f64) -> f64,
    ) -> bool {
        let ([mut origins, mut units], len) = ([[0.0; TILE]; 2], TILE - TILE % from.width);
        for (k, &pair) in self.0[..from.width].iter().cycle().take(len).enumerate() {
            (origins[k], units[k]) = pair;
        }
        let (mut finite, statistics) = (true, origins.iter().zip(&units));
        vectorize!(_simd => for (tile, out) in from.values.chunks(len).zip(to.chunks_mut(len)) {
            let entries = out.iter_mut().zip(tile).zip(statistics.clone());
            for ((out, &value), (&origin, &unit)) in entries {
                *out = map(value, origin, unit);
            }
            finite &= is_finite_run(out);
        });
        finite
    }
}

impl Inverse for Affine {
    fn undo(&self, z: Batch<'_>, out: &mut [f64], _: &mut Vec<f64>) -> Result<()> {
        require_finite(self.map(z, out, |z, origin, unit| origin + unit * z))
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

            fn apply(&self, x: Batch<'_>, out: &mut [f64], _: &mut Vec<f64>) -> Result<()> {
                require_finite(self.learned.map(x, out, |x, origin, unit| (x - origin) / unit))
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
