//! Steps that make `k` rows of each: row `i` becomes rows `i k .. (i + 1) k`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::columnwise::check_result;
use super::row_set::RowSet;
use super::selection::{Selection, check_interval};
use super::step::{Adjoints, Batch, Step};
use crate::params::Params;
use crate::rows::Rows;
use crate::simd::Lanes;
use crate::{Error, Result, vectorize};

/// Follows each query by each of `k` rows of features, such as samples of an environment: query
/// `i` becomes rows `i k .. (i + 1) k`.
///
/// By default it acts only on queries, and the training rows already hold those columns. Put steps
/// that rescale the appended columns after it.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct AppendFeatures {
    #[param(skip)]
    features: RowSet,
}

impl AppendFeatures {
    /// Appends the same `features` to every query.
    pub fn new(features: impl Rows) -> Result<Self> {
        Ok(Self { features: RowSet::table("features", features)? })
    }

    /// Appends `rows` rows of `width` features, which `fill(x, out)` writes one after another.
    ///
    /// Derivatives through `fill` are central differences. A model with this step cannot be saved.
    pub fn from_fn(
        rows: usize,
        width: usize,
        fill: impl Fn(&[f64], &mut [f64]) + Send + Sync + 'static,
    ) -> Self {
        Self { features: RowSet::function(rows, width, Arc::new(fill)) }
    }
}

impl Step for AppendFeatures {
    fn learn(&mut self, x: Batch<'_>) -> Result<()> {
        self.features.learn(x);
        self.features.check("features")
    }

    fn check(&self, _: usize) -> Result<()> {
        self.features.check("features")
    }

    fn output_width(&self, width: usize) -> usize {
        width.saturating_add(self.features.width)
    }

    fn input_width(&self, width: usize) -> usize {
        width.saturating_sub(self.features.width)
    }

    fn copies(&self) -> usize {
        self.features.rows
    }

    fn apply(&self, x: Batch<'_>, out: &mut [f64], notes: &mut Vec<f64>) -> Result<()> {
        self.features.reserve(x.width, notes);
        let [room, ..] = self.features.split(notes);
        let mut copies = out.chunks_exact_mut(self.output_width(x.width));
        for row in x.rows() {
            let set = self.features.at(row, room).chunks_exact(self.features.width);
            for (features, out) in set.zip(&mut copies) {
                out[..x.width].copy_from_slice(row);
                out[x.width..].copy_from_slice(features);
            }
        }
        check_result(out)
    }

    fn pull_back(&self, x: Batch<'_>, notes: &mut [f64], adjoints: Adjoints<'_>) {
        let mut weights = adjoints.by_output.chunks_exact(self.output_width(x.width));
        for (row, by_row) in x.rows().zip(adjoints.by_input.chunks_exact_mut(x.width)) {
            let [_, by_set, _] = self.features.split(notes);
            for (by_set, weights) in by_set.chunks_exact_mut(self.features.width).zip(&mut weights)
            {
                by_row.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += weight);
                by_set.copy_from_slice(&weights[x.width..]);
            }
            self.features.pull_back(row, notes, by_row);
        }
    }
}

/// Moves each query by each of `k` perturbations, for objectives that are robust to noise in the
/// inputs: query `i` becomes rows `i k .. (i + 1) k`. By default it acts only on queries.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct Perturbation {
    #[param(skip)]
    set: RowSet,
    #[param(skip)]
    columns: Selection,
    #[param(skip)]
    bounds: Option<Vec<(f64, f64)>>,
    #[param(skip)]
    multiplicative: bool,
}

impl Perturbation {
    /// Adds each row of `set`, which has an entry for each chosen column.
    pub fn new(set: impl Rows) -> Result<Self> {
        RowSet::table("perturbations", set).map(Self::of)
    }

    /// Adds `rows` perturbations of `width` entries, which `fill(x, out)` writes one after another.
    ///
    /// Derivatives through `fill` are central differences. A model with this step cannot be saved.
    pub fn from_fn(
        rows: usize,
        width: usize,
        fill: impl Fn(&[f64], &mut [f64]) + Send + Sync + 'static,
    ) -> Self {
        Self::of(RowSet::function(rows, width, Arc::new(fill)))
    }

    fn of(set: RowSet) -> Self {
        Self { set, columns: Selection::default(), bounds: None, multiplicative: false }
    }

    /// Changes only these columns.
    pub fn on(self, columns: impl Into<Vec<usize>>) -> Self {
        Self { columns: Selection::of(columns), ..self }
    }

    /// Clamps the results to these `(lower, upper)` ranges: one for each chosen column, or for
    /// each input column.
    pub fn bounds(self, bounds: impl Into<Vec<(f64, f64)>>) -> Self {
        Self { bounds: Some(bounds.into()), ..self }
    }

    /// Multiplies by the perturbations instead of adding them.
    pub fn multiplicative(self) -> Self {
        Self { multiplicative: true, ..self }
    }

    /// The perturbed entry of column `j`, the chosen one at `position`, and its derivatives by `x`
    /// and by `change`.
    #[inline]
    fn perturb(&self, (position, j): (usize, usize), x: f64, change: f64) -> [f64; 3] {
        let moved =
            if self.multiplicative { [x * change, change, x] } else { [x + change, 1.0, 1.0] };
        let Some(bounds) = &self.bounds else { return moved };
        match bounds[if bounds.len() == self.set.width { position } else { j }] {
            (lower, _) if moved[0] < lower => [lower, 0.0, 0.0],
            (_, upper) if moved[0] > upper => [upper, 0.0, 0.0],
            _ => moved,
        }
    }

    /// [`Step::apply`] where every column is shifted and none is clamped.
    fn shift(&self, x: Batch<'_>, out: &mut [f64], room: &mut [f64]) -> Result<()> {
        let blocks = out.chunks_exact_mut(self.set.rows * x.width);
        // Anything that is not finite leaves NaN in this sum of products with 0.
        let residue = vectorize!(simd => {
            let (lanes, zero) = (Lanes::<f64, _>::count(simd), Lanes::<f64, _>::zero(simd));
            let (whole, mut residue, mut rest) = (x.width - x.width % lanes, zero, 0.0);
            for (row, copies) in x.rows().zip(blocks) {
                let set = self.set.at(row, room).chunks_exact(x.width);
                for (changes, out) in set.zip(copies.chunks_exact_mut(x.width)) {
                    let (pairs, mut own) = (row.chunks_exact(lanes).zip(changes.chunks_exact(lanes)), zero);
                    for (out, (x, change)) in out.chunks_exact_mut(lanes).zip(pairs) {
                        let moved = Lanes::load(simd, x) + Lanes::load(simd, change);
                        moved.store(out);
                        own = moved.mul_add(zero, own);
                    }
                    for j in whole..x.width {
                        out[j] = row[j] + changes[j];
                        rest += 0.0 * out[j];
                    }
                    residue += own;
                }
            }
            residue.sum() + rest
        });
        check_result(&[residue])
    }
}

impl Step for Perturbation {
    fn learn(&mut self, x: Batch<'_>) -> Result<()> {
        self.set.learn(x);
        self.set.check("perturbations")
    }

    fn check(&self, width: usize) -> Result<()> {
        self.set.check("perturbations")?;
        self.columns.check(width)?;
        Error::check_size("perturbations", "columns", self.columns.len(width), self.set.width)?;
        let Some(bounds) = &self.bounds else { return Ok(()) };
        let bounds = self.columns.pick("bounds", bounds, width)?;
        self.columns.iter(width).zip(bounds).try_for_each(|(j, ends)| check_interval(j, ends))
    }

    fn copies(&self) -> usize {
        self.set.rows
    }

    fn refuses_non_finite(&self) -> bool {
        self.bounds.is_none()
    }

    fn apply(&self, x: Batch<'_>, out: &mut [f64], notes: &mut Vec<f64>) -> Result<()> {
        self.set.reserve(x.width, notes);
        let [room, ..] = self.set.split(notes);
        if !self.multiplicative && self.bounds.is_none() && self.columns.0.is_none() {
            return self.shift(x, out, room);
        }
        for (row, copies) in x.rows().zip(out.chunks_exact_mut(self.set.rows * x.width)) {
            let set = self.set.at(row, room).chunks_exact(self.set.width);
            for (changes, out) in set.zip(copies.chunks_exact_mut(x.width)) {
                out.copy_from_slice(row);
                for (position, j) in self.columns.iter(x.width).enumerate() {
                    out[j] = self.perturb((position, j), row[j], changes[position])[0];
                }
            }
        }
        check_result(out)
    }

    fn pull_back(&self, x: Batch<'_>, notes: &mut [f64], adjoints: Adjoints<'_>) {
        let mut weights = adjoints.by_output.chunks_exact(x.width);
        for (row, by_row) in x.rows().zip(adjoints.by_input.chunks_exact_mut(x.width)) {
            let [room, by_set, by_copy] = self.set.split(notes);
            let set = self.set.at(row, room).chunks_exact(self.set.width);
            let set = set.zip(by_set.chunks_exact_mut(self.set.width));
            for ((changes, by_changes), weights) in set.zip(&mut weights) {
                by_copy.copy_from_slice(weights);
                for (position, j) in self.columns.iter(x.width).enumerate() {
                    let [_, by_x, by_change] =
                        self.perturb((position, j), row[j], changes[position]);
                    (by_copy[j], by_changes[position]) =
                        (weights[j] * by_x, weights[j] * by_change);
                }
                by_row.iter_mut().zip(&*by_copy).for_each(|(sum, part)| *sum += part);
            }
            self.set.pull_back(row, notes, by_row);
        }
    }
}
