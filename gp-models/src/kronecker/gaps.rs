//! The missing entries `M` of a table, seen from the [`Spectrum`] of the complete one.
//!
//! With `H` the complete table's inverse covariance, the observed entries' inverse, padded with
//! zeros, is `H - H·M H_MM⁻¹ H_M·`, and their log determinant is the table's plus `ln det H_MM`.

use std::ops::Range;

use faer::{Mat, MatMut, MatRef};
use gp_core::linalg::{Routines, Scratch, contiguous, contiguous_mut};

use super::spectrum::Spectrum;
use super::tensor::{multiply_here, scale_columns, scale_rows, view, view_mut};

/// The points, or the steps, that have a gap.
pub(super) struct Side {
    /// Which of them each gap is at.
    pub(super) group: Vec<usize>,
    /// Their rows of the eigenvectors.
    pub(super) basis: Mat<f64>,
}

impl Side {
    fn new(places: impl Iterator<Item = usize> + Clone, vectors: MatRef<'_, f64>) -> Self {
        let mut used = vec![false; vectors.nrows()];
        places.clone().for_each(|place| used[place] = true);
        let rows: Vec<_> = (0..used.len()).filter(|&row| used[row]).collect();
        Self {
            group: places.map(|place| rows.partition_point(|&row| row < place)).collect(),
            basis: Mat::from_fn(rows.len(), vectors.ncols(), |g, j| vectors[(rows[g], j)]),
        }
    }

    pub(super) fn groups(&self) -> usize {
        self.basis.nrows()
    }
}

pub(super) struct Gaps {
    pub(super) points: Side,
    pub(super) steps: Side,
}

impl Gaps {
    /// `missing` lists `(point, step)` in ascending order.
    pub(super) fn new(spectrum: &Spectrum, missing: &[(usize, usize)]) -> Self {
        let vectors = spectrum.outputs.axes[0].vectors.as_ref();
        Self {
            points: Side::new(missing.iter().map(|gap| gap.0), spectrum.points.vectors.as_ref()),
            steps: Side::new(missing.iter().map(|gap| gap.1), vectors),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.points.group.len()
    }

    /// The gaps of each point that has any.
    pub(super) fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        self.points.group.chunk_by(|a, b| a == b).scan(0, |end, run| {
            *end += run.len();
            Some(*end - run.len()..*end)
        })
    }

    /// The row of the steps' eigenvectors for each of these gaps.
    pub(super) fn step_rows(&self, gaps: Range<usize>) -> Mat<f64> {
        let (Side { group, basis }, first) = (&self.steps, gaps.start);
        Mat::from_fn(gaps.len(), basis.ncols(), |m, j| basis[(group[first + m], j)])
    }

    /// Writes the gaps' entries of the table that is `rotated` in the spectrum's basis.
    pub(super) fn restrict(&self, rotated: &[f64], out: &mut [f64], scratch: &mut Scratch<f64>) {
        let (basis, (rows, n)) = (self.points.basis.as_ref(), self.points.basis.shape());
        scratch.with(self.half_len(), |half, scratch| {
            multiply_here(view_mut(half, rows), basis, view(rotated, n));
            self.gather(half, out, scratch);
        });
    }

    /// Writes `H·M values` in the spectrum's basis.
    pub(super) fn lift(
        &self,
        spectrum: &Spectrum,
        values: &[f64],
        out: &mut [f64],
        scratch: &mut Scratch<f64>,
    ) {
        let (basis, (rows, n)) = (self.points.basis.as_ref(), self.points.basis.shape());
        scratch.with(self.half_len(), |half, scratch| {
            self.scatter(values, half, scratch);
            multiply_here(view_mut(out, n), basis.transpose(), view(half, rows));
        });
        f64::multiply(out, &spectrum.reciprocals);
    }

    /// Writes `H_M· (point ⊗ step)` for each column of `steps`, both in the spectrum's basis.
    pub(super) fn links(
        &self,
        spectrum: &Spectrum,
        point: &[f64],
        steps: MatRef<'_, f64>,
        out: MatMut<'_, f64>,
        scratch: &mut Scratch<f64>,
    ) {
        let (basis, (rows, n)) = (self.points.basis.as_ref(), self.points.basis.shape());
        scratch.with(spectrum.reciprocals.len() + self.half_len(), |memory, scratch| {
            let (scaled, shared) = memory.split_at_mut(spectrum.reciprocals.len());
            scale_rows(view_mut(scaled, n), point, spectrum.reciprocals());
            multiply_here(view_mut(shared, rows), basis, view(scaled, n));
            let half = &mut scaled[..self.half_len()];
            for (out, step) in out.col_iter_mut().zip(steps.col_iter()) {
                scale_columns(view_mut(half, rows), view(shared, rows), contiguous(step));
                self.gather(half, contiguous_mut(out), scratch);
            }
        });
    }

    /// Adds the pullback of [`Self::links`] to `by_point`.
    pub(super) fn pull_back_links(
        &self,
        spectrum: &Spectrum,
        by_links: MatRef<'_, f64>,
        steps: MatRef<'_, f64>,
        by_point: &mut [f64],
        scratch: &mut Scratch<f64>,
    ) {
        let (basis, (rows, n)) = (self.points.basis.as_ref(), self.points.basis.shape());
        scratch.with(spectrum.reciprocals.len() + self.half_len(), |memory, scratch| {
            let (by_scaled, by_shared) = memory.split_at_mut(spectrum.reciprocals.len());
            by_shared.fill(0.0);
            let half = &mut by_scaled[..self.half_len()];
            for (by_link, step) in by_links.col_iter().zip(steps.col_iter()) {
                self.scatter(contiguous(by_link), half, scratch);
                let columns = by_shared.chunks_mut(rows).zip(half.chunks(rows)).zip(step.iter());
                columns.for_each(|((sum, column), &weight)| f64::add_scaled(sum, weight, column));
            }
            multiply_here(view_mut(by_scaled, n), basis.transpose(), view(by_shared, rows));
            for (by, reciprocals) in by_scaled.chunks(n).zip(spectrum.reciprocals.chunks(n)) {
                f64::add_product(by_point, by, reciprocals);
            }
        });
    }

    /// The size of a half-rotated table: the points that have gaps by the steps' eigenvectors.
    fn half_len(&self) -> usize {
        self.points.groups() * self.steps.basis.ncols()
    }

    /// Writes the gaps' entries of a half-rotated table.
    fn gather(&self, half: &[f64], out: &mut [f64], scratch: &mut Scratch<f64>) {
        let rows = self.points.groups();
        scratch.with(rows * self.steps.groups(), |grid, _| {
            multiply_here(view_mut(grid, rows), view(half, rows), self.steps.basis.transpose());
            out.iter_mut().zip(self.cells()).for_each(|(out, cell)| *out = grid[cell]);
        });
    }

    /// The transpose of [`Self::gather`].
    fn scatter(&self, values: &[f64], half: &mut [f64], scratch: &mut Scratch<f64>) {
        let rows = self.points.groups();
        scratch.with(rows * self.steps.groups(), |grid, _| {
            grid.fill(0.0);
            values.iter().zip(self.cells()).for_each(|(value, cell)| grid[cell] = *value);
            multiply_here(view_mut(half, rows), view(grid, rows), self.steps.basis.as_ref());
        });
    }

    /// Each gap's place in the grid of the points and steps that have any.
    fn cells(&self) -> impl Iterator<Item = usize> {
        let rows = self.points.groups();
        self.points.group.iter().zip(&self.steps.group).map(move |(i, s)| s * rows + i)
    }
}
