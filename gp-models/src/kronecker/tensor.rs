//! Tables, and products with one Kronecker factor at a time.
//!
//! A table is a column-major slice with a row for each point and a column for each output. Outputs
//! are flattened with the last axis fastest, so the points are the fastest axis of all.

use faer::{Accum, Mat, MatMut, MatRef, Par};
use gp_core::linalg::{Routines, contiguous, contiguous_mut, product};
use gp_core::threads;

pub(super) fn view(table: &[f64], rows: usize) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(table, rows, table.len() / rows.max(1))
}

pub(super) fn view_mut(table: &mut [f64], rows: usize) -> MatMut<'_, f64> {
    let columns = table.len() / rows.max(1);
    MatMut::from_column_major_slice_mut(table, rows, columns)
}

pub(super) fn to_table(matrix: MatRef<'_, f64>) -> Vec<f64> {
    let mut table = vec![0.0; matrix.nrows() * matrix.ncols()];
    MatMut::from_column_major_slice_mut(&mut table, matrix.nrows(), matrix.ncols())
        .copy_from(matrix);
    table
}

/// `out = a b`.
pub(super) fn multiply(out: MatMut<'_, f64>, a: MatRef<'_, f64>, b: MatRef<'_, f64>) {
    f64::matmul(out, Accum::Replace, a, b, 1.0);
}

/// [`multiply`] on this thread, for work that is already spread over the pool.
pub(super) fn multiply_here(out: MatMut<'_, f64>, a: MatRef<'_, f64>, b: MatRef<'_, f64>) {
    faer::linalg::matmul::matmul(out, Accum::Replace, a, b, 1.0, Par::Seq);
}

/// `outer · inner · outerᵀ`.
pub(super) fn sandwich(outer: MatRef<'_, f64>, inner: MatRef<'_, f64>) -> Mat<f64> {
    product(product(outer, inner).as_ref(), outer.transpose())
}

/// `out = diag(factors) · matrix`, for contiguous columns.
pub(super) fn scale_rows(out: MatMut<'_, f64>, factors: &[f64], matrix: MatRef<'_, f64>) {
    for (out, column) in out.col_iter_mut().zip(matrix.col_iter()) {
        let out = contiguous_mut(out);
        out.copy_from_slice(contiguous(column));
        f64::multiply(out, factors);
    }
}

/// `out = matrix · diag(factors)`, for contiguous columns.
pub(super) fn scale_columns(out: MatMut<'_, f64>, matrix: MatRef<'_, f64>, factors: &[f64]) {
    for ((out, column), &factor) in out.col_iter_mut().zip(matrix.col_iter()).zip(factors) {
        let out = contiguous_mut(out);
        out.copy_from_slice(contiguous(column));
        f64::scale(out, factor);
    }
}

/// `(matrix + matrixᵀ) / 2`.
pub(super) fn symmetric_part(matrix: MatRef<'_, f64>) -> Mat<f64> {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| 0.5 * (matrix[(i, j)] + matrix[(j, i)]))
}

pub(super) fn diagonal(matrix: MatRef<'_, f64>) -> Vec<f64> {
    matrix.diagonal().column_vector().iter().copied().collect()
}

/// The Kronecker product of vectors.
pub(super) fn kronecker(vectors: impl IntoIterator<Item: AsRef<[f64]>>) -> Vec<f64> {
    vectors.into_iter().fold(vec![1.0], |so_far, next| {
        so_far.iter().flat_map(|a| next.as_ref().iter().map(move |b| a * b)).collect()
    })
}

/// A table with the room that products need.
#[derive(Default)]
pub(super) struct Table {
    pub(super) values: Vec<f64>,
    pub(super) spare: Vec<f64>,
    pub(super) rows: usize,
}

impl Table {
    pub(super) fn new(values: Vec<f64>, rows: usize) -> Self {
        Self { values, spare: Vec::new(), rows }
    }

    pub(super) fn view(&self) -> MatRef<'_, f64> {
        view(&self.values, self.rows)
    }

    /// Sets these `(row, column)` to 0.
    pub(super) fn clear_at(&mut self, entries: &[(usize, usize)]) {
        entries.iter().for_each(|(i, j)| self.values[j * self.rows + i] = 0.0);
    }

    /// `self ← matrix · self`, for a square matrix.
    pub(super) fn premultiply(&mut self, matrix: MatRef<'_, f64>) {
        self.along(1, matrix.transpose());
    }

    /// `self ← self · (F₀ ⊗ F₁ ⊗ …)`.
    pub(super) fn times<'a>(&mut self, factors: impl DoubleEndedIterator<Item = MatRef<'a, f64>>) {
        let mut faster = self.rows.max(1);
        for factor in factors.rev() {
            self.along(faster, factor);
            faster *= factor.ncols();
        }
    }

    /// Multiplies the axis that has `faster` entries below it.
    fn along(&mut self, faster: usize, matrix: MatRef<'_, f64>) {
        let (Self { values, spare, .. }, (old, new)) = (&mut *self, matrix.shape());
        spare.resize(values.len() / old * new, 0.0);
        if faster == 1 {
            multiply(view_mut(spare, new), matrix.transpose(), view(values, old));
        } else if values.len() == faster * old {
            multiply(view_mut(spare, faster), view(values, faster), matrix);
        } else {
            let blocks = values.chunks(faster * old).zip(spare.chunks_mut(faster * new));
            threads::map_sized(2.0 * (values.len() * new) as f64, blocks, |(from, to)| {
                multiply_here(view_mut(to, faster), view(from, faster), matrix);
            });
        }
        std::mem::swap(values, spare);
    }
}
