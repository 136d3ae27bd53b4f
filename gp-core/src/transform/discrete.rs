//! Steps for integer columns and one-hot groups.

use serde::{Deserialize, Serialize};

use super::step::{Adjoints, Batch, Inverse, Step};
use crate::params::Params;
use crate::rows::check_indices;
use crate::{Error, Result, vectorize};

/// The first column and the size of each one-hot group, ascending.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
struct Groups(Vec<(usize, usize)>);

impl Groups {
    fn new(mut groups: Vec<(usize, usize)>) -> Self {
        groups.sort_unstable();
        Self(groups)
    }

    fn check(&self, width: usize) -> Result<()> {
        let mut free = 0;
        for &(first, size) in &self.0 {
            let problem = match first.saturating_add(size) {
                _ if size == 0 => "is empty",
                _ if first < free => "overlaps the one before",
                end if end > width => "passes the last column",
                end => {
                    free = end;
                    continue;
                }
            };
            return Err(Error::option("groups", format!("the one at column {first} {problem}")));
        }
        Ok(())
    }

    /// The columns that the groups have beyond one each.
    fn surplus(&self) -> usize {
        self.0.iter().fold(0, |total, group| total.saturating_add(group.1.saturating_sub(1)))
    }

    /// For each column of the numeric form, its first column in a one-hot row of `width`, and its
    /// size if it is a group.
    fn walk(&self, width: usize) -> impl Iterator<Item = (usize, Option<usize>)> {
        let (mut groups, mut next) = (self.0.iter().peekable(), 0);
        std::iter::from_fn(move || {
            let (first, size) =
                (next, groups.next_if(|group| group.0 == next).map(|group| group.1));
            next += size.unwrap_or(1);
            (first < width).then_some((first, size))
        })
    }
}

/// The code `value`, found at this row and column, as one of `count` categories.
pub(super) fn category(value: f64, count: usize, place: (usize, usize)) -> Result<usize> {
    match value as usize {
        code if code < count && code as f64 == value => Ok(code),
        _ => {
            Err(Error::domain("x", place, value, format!("a whole number from 0 to {}", count - 1)))
        }
    }
}

#[inline(always)]
fn first_largest(values: &[f64]) -> usize {
    let (mut best, mut largest) = (0, f64::NEG_INFINITY);
    for (j, &value) in values.iter().enumerate() {
        best = std::hint::select_unpredictable(value > largest, j, best);
        largest = largest.max(value);
    }
    best
}

/// Rounds integer columns, ties to even, and sets each one-hot group to 1 at its first largest
/// entry. Gradients pass through unchanged, so that a relaxed search can still move.
#[derive(Clone, Debug, Default, Params, Serialize, Deserialize)]
pub struct Round {
    #[param(skip)]
    integers: Vec<usize>,
    #[param(skip)]
    groups: Groups,
    #[param(skip)]
    temperature: Option<f64>,
}

impl Round {
    /// Rounds nothing, until it is given columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Rounds these columns to integers.
    pub fn integers(self, columns: impl Into<Vec<usize>>) -> Self {
        Self { integers: columns.into(), ..self }
    }

    /// Makes these groups of columns one-hot; each is `(first column, size)`.
    pub fn one_hot(self, groups: impl Into<Vec<(usize, usize)>>) -> Self {
        Self { groups: Groups::new(groups.into()), ..self }
    }

    /// Rounds smoothly, to `⌊x⌋ + (1 + tanh((x - ⌊x⌋ - ½) / tau)) / 2`, with the true derivative.
    /// A usual `tau` is 1e-3. It is for integer columns only.
    pub fn approximate(self, tau: f64) -> Self {
        Self { temperature: Some(tau), ..self }
    }
}

fn soft_step(x: f64, tau: f64) -> f64 {
    ((x - x.floor() - 0.5) / tau).tanh()
}

impl Step for Round {
    fn check(&self, width: usize) -> Result<()> {
        self.groups.check(width)?;
        if !self.integers.is_empty() || self.groups.0.is_empty() {
            check_indices("integers", &self.integers, width)?;
        }
        let grouped = |j: &&usize| self.groups.0.iter().any(|g| (g.0..g.0 + g.1).contains(j));
        match (self.integers.iter().find(grouped), self.temperature) {
            (Some(j), _) => Err(Error::option("integers", format!("column {j} is in a group"))),
            (_, Some(_)) if !self.groups.0.is_empty() => {
                Err(Error::option("approximate", "it is for integer columns, not one-hot groups"))
            }
            (_, Some(tau)) if !(tau > 0.0 && tau.is_finite()) => {
                Err(Error::option("approximate", "`tau` must be positive and finite"))
            }
            _ => Ok(()),
        }
    }

    fn apply(&self, x: Batch<'_>, out: &mut [f64], _: &mut Vec<f64>) -> Result<()> {
        out.copy_from_slice(x.values);
        // The baseline instruction set rounds through a library call.
        vectorize!(_simd => for row in out.chunks_exact_mut(x.width) {
            for &j in &self.integers {
                row[j] = match self.temperature {
                    Some(tau) => row[j].floor() + 0.5 * (1.0 + soft_step(row[j], tau)),
                    None => row[j].round_ties_even(),
                };
            }
            for &(first, size) in &self.groups.0 {
                let group = &mut row[first..first + size];
                let hot = first_largest(group);
                group.iter_mut().enumerate().for_each(|(j, entry)| *entry = f64::from(j == hot));
            }
        });
        Ok(())
    }

    fn pull_back(&self, x: Batch<'_>, _: &mut [f64], adjoints: Adjoints<'_>) {
        adjoints.by_input.copy_from_slice(adjoints.by_output);
        let Some(tau) = self.temperature else { return };
        for (row, weights) in x.rows().zip(adjoints.by_input.chunks_exact_mut(x.width)) {
            for &j in &self.integers {
                weights[j] *= 0.5 * (1.0 - soft_step(row[j], tau).powi(2)) / tau;
            }
        }
    }
}

/// Shrinks each one-hot group, in place, to one column: the position of its first largest entry.
/// That column has no derivative.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct OneHotToNumeric {
    #[param(skip)]
    groups: Groups,
}

impl OneHotToNumeric {
    /// Each group is `(first column, size)`.
    pub fn new(groups: impl Into<Vec<(usize, usize)>>) -> Self {
        Self { groups: Groups::new(groups.into()) }
    }
}

impl Step for OneHotToNumeric {
    fn check(&self, width: usize) -> Result<()> {
        self.groups.check(width)
    }

    fn output_width(&self, width: usize) -> usize {
        width - self.groups.surplus()
    }

    fn input_width(&self, width: usize) -> usize {
        width.checked_add(self.groups.surplus()).unwrap_or(0)
    }

    fn apply(&self, x: Batch<'_>, out: &mut [f64], _: &mut Vec<f64>) -> Result<()> {
        for (row, out) in x.rows().zip(out.chunks_exact_mut(self.output_width(x.width))) {
            for (out, (first, size)) in out.iter_mut().zip(self.groups.walk(x.width)) {
                *out = size.map_or(row[first], |size| first_largest(&row[first..][..size]) as f64);
            }
        }
        Ok(())
    }

    fn pull_back(&self, x: Batch<'_>, _: &mut [f64], adjoints: Adjoints<'_>) {
        let weights = adjoints.by_output.chunks_exact(self.output_width(x.width));
        for (weights, out) in weights.zip(adjoints.by_input.chunks_exact_mut(x.width)) {
            for (&weight, (first, size)) in weights.iter().zip(self.groups.walk(x.width)) {
                out[first] = if size.is_none() { weight } else { 0.0 };
            }
        }
    }

    fn inverse(&self) -> Option<&dyn Inverse> {
        Some(self)
    }
}

impl Inverse for OneHotToNumeric {
    fn undo(&self, z: Batch<'_>, out: &mut [f64], _: &mut Vec<f64>) -> Result<()> {
        let width = self.input_width(z.width);
        out.fill(0.0);
        for (i, (row, out)) in z.rows().zip(out.chunks_exact_mut(width)).enumerate() {
            for (j, (&value, (first, size))) in row.iter().zip(self.groups.walk(width)).enumerate()
            {
                match size {
                    None => out[first] = value,
                    Some(size) => out[first + category(value, size, (i, j))?] = 1.0,
                }
            }
        }
        Ok(())
    }

    fn pull_back_undone(&self, z: Batch<'_>, _: &mut [f64], adjoints: Adjoints<'_>) {
        let width = self.input_width(z.width);
        let weights = adjoints.by_output.chunks_exact(width);
        for (weights, out) in weights.zip(adjoints.by_input.chunks_exact_mut(z.width)) {
            for (out, (first, size)) in out.iter_mut().zip(self.groups.walk(width)) {
                *out = if size.is_none() { weights[first] } else { 0.0 };
            }
        }
    }
}
