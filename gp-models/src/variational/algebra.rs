//! Products that skip the zeros of triangular matrices, in memory that is reused.

pub(super) use faer::linalg::matmul::triangular::BlockStructure::{
    Rectangular as Full, TriangularLower as Lower, TriangularUpper as Upper,
};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use gp_core::linalg::Routines;
use gp_core::threads;

/// A matrix with the part of it that counts.
pub(super) type Part<'a> = (MatRef<'a, f64>, BlockStructure);

/// Gives `matrix` this shape, with unspecified entries unless it was empty, when they are 0.
pub(super) fn shaped(matrix: &mut Mat<f64>, rows: usize, columns: usize) -> MatMut<'_, f64> {
    if matrix.shape() != (rows, columns) {
        // An odd number of cache lines apart, a row's entries do not evict each other.
        matrix.reserve((rows.div_ceil(8) | 1) * 8, columns);
        matrix.resize_with(rows, columns, |_, _| 0.0);
    }
    matrix.as_mut()
}

/// Writes a `part` of `a b` to `out`.
pub(super) fn multiply(out: &mut Mat<f64>, part: BlockStructure, a: Part, b: Part, par: Par) {
    let out = shaped(out, a.0.nrows(), b.0.ncols());
    matmul(out, part, Accum::Replace, a.0, a.1, b.0, b.1, 1.0, par);
}

/// Adds the lower triangle of `factor · a bᵀ` to `out`, on this thread.
pub(super) fn add_outer(out: &mut Mat<f64>, a: MatRef<'_, f64>, b: MatRef<'_, f64>, factor: f64) {
    matmul(out.as_mut(), Lower, Accum::Add, a, Full, b.transpose(), Full, factor, Par::Seq);
}

/// The threads for work on square matrices of this order.
pub(super) fn square_par(order: usize) -> Par {
    threads::par((order as f64).powi(3) / 3.0)
}

/// Writes the inverse of the lower triangle of `l` to the lower triangle of `out`.
pub(super) fn invert_lower(out: &mut Mat<f64>, l: MatRef<'_, f64>) {
    invert_lower_triangular(shaped(out, l.nrows(), l.nrows()), l, square_par(l.nrows()));
}

/// Calls `visit` with each `(i, j)` below the diagonal, in an order that keeps the entries and
/// their mirror images in the cache.
pub(super) fn each_below(order: usize, mut visit: impl FnMut(usize, usize)) {
    for first in (0..order).step_by(8) {
        for i in first + 1..order {
            (first..i.min(first + 8)).for_each(|j| visit(i, j));
        }
    }
}

/// Copies the lower triangle to the upper.
pub(super) fn mirror(matrix: &mut Mat<f64>) {
    let mut matrix = matrix.as_mut();
    each_below(matrix.nrows(), |i, j| matrix[(j, i)] = matrix[(i, j)]);
}

/// Column `j` from the diagonal down.
pub(super) fn below(matrix: &Mat<f64>, j: usize) -> &[f64] {
    &matrix.col_as_slice(j)[j..]
}

/// [`below`], to change it.
pub(super) fn below_mut(matrix: &mut Mat<f64>, j: usize) -> &mut [f64] {
    &mut matrix.col_as_slice_mut(j)[j..]
}

/// `out = Lᵀ x` for the lower triangle `L` of `l`.
pub(super) fn upper_times(l: &Mat<f64>, x: &[f64], out: &mut [f64]) {
    (0..l.ncols()).for_each(|j| out[j] = f64::dot(below(l, j), &x[j..]));
}

/// `out += factor · L x` for the lower triangle `L` of `l`.
pub(super) fn add_lower_times(l: &Mat<f64>, x: &[f64], factor: f64, out: &mut [f64]) {
    (0..l.ncols()).for_each(|j| f64::add_scaled(&mut out[j..], factor * x[j], below(l, j)));
}

/// `tr(A B)` for symmetric matrices, from their lower triangles.
pub(super) fn trace_of_product(a: &Mat<f64>, b: &Mat<f64>) -> f64 {
    let column = |j| 2.0 * f64::dot(below(a, j), below(b, j)) - a[(j, j)] * b[(j, j)];
    (0..a.ncols()).map(column).sum()
}

/// Makes `values` this many zeros.
pub(super) fn zeroed(values: &mut Vec<f64>, len: usize) -> &mut [f64] {
    values.clear();
    values.resize(len, 0.0);
    values
}
