//! Products that skip the zeros of triangular matrices, in memory that is reused.

pub(super) use faer::linalg::matmul::triangular::BlockStructure::{
    Rectangular as Full, TriangularLower as Lower, TriangularUpper as Upper,
};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use gp_core::linalg::Routines;
use gp_core::simd::Lanes;
use gp_core::{threads, vectorize};

/// Below this many columns, a product goes column by column instead of packing its operands.
pub(super) const FEWEST_PACKED: usize = 4;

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

/// Column `j` from the diagonal down.
pub(super) fn below(matrix: &Mat<f64>, j: usize) -> &[f64] {
    &matrix.col_as_slice(j)[j..]
}

/// [`below`], to change it.
pub(super) fn below_mut(matrix: &mut Mat<f64>, j: usize) -> &mut [f64] {
    &mut matrix.col_as_slice_mut(j)[j..]
}

/// The four columns of the square `l` from `first` on, below row `first`. The last one repeats if
/// there are fewer.
#[inline(always)]
fn panel(l: &Mat<f64>, first: usize) -> [&[f64]; 4] {
    let column = |c: usize| &l.col_as_slice((first + c).min(l.ncols() - 1))[first..];
    [column(0), column(1), column(2), column(3)]
}

/// `out = Lᵀ x`, for an `L` with zeros above its diagonal.
pub(super) fn upper_times(l: &Mat<f64>, x: &[f64], out: &mut [f64]) {
    vectorize!(simd => for (first, out) in (0..l.ncols()).step_by(4).zip(out.chunks_mut(4)) {
        let (columns, lanes) = (panel(l, first), Lanes::<f64, _>::count(simd));
        let mut sums = [Lanes::zero(simd); 4];
        for (row, x) in (0..).step_by(lanes).zip(x[first..l.nrows()].chunks(lanes)) {
            let x = Lanes::load(simd, x);
            for c in 0..4 {
                sums[c] = Lanes::load(simd, &columns[c][row..]).mul_add(x, sums[c]);
            }
        }
        for (out, sum) in out.iter_mut().zip(sums) {
            *out = sum.sum();
        }
    })
}

/// `out += factor · L x`, for an `L` with zeros above its diagonal.
pub(super) fn add_lower_times(l: &Mat<f64>, x: &[f64], factor: f64, out: &mut [f64]) {
    vectorize!(_simd => for (first, x) in (0..l.ncols()).step_by(4).zip(x.chunks(4)) {
        let ([a, b, c, d], mut w) = (panel(l, first), [0.0; 4]);
        w.iter_mut().zip(x).for_each(|(w, x)| *w = factor * x);
        for ((((out, a), b), c), d) in out[first..].iter_mut().zip(a).zip(b).zip(c).zip(d) {
            *out += (w[0] * a + w[1] * b) + (w[2] * c + w[3] * d);
        }
    })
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
