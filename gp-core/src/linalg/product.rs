//! General matrix products.

use faer::linalg::matmul::triangular;
use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::{Accum, MatMut, MatRef, Par};

use crate::{Real, threads};

#[allow(unsafe_code)]
pub(super) fn gemm<T: Real>(
    out: MatMut<'_, T>,
    accum: Accum,
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    factor: T,
) {
    let (m, k, n) = (a.nrows(), a.ncols(), b.ncols());
    assert_eq!((out.nrows(), b.nrows(), out.ncols()), (m, k, n), "shapes of a product");
    let keep = u8::from(accum == Accum::Add);
    macro_rules! call {
        ($routine:ident, $factor:expr) => {
            // SAFETY: `T` is the routine's float type, as `DOUBLE` tells. The shapes were checked
            // above, a faer view is valid at its own strides, and `out` is borrowed uniquely.
            unsafe {
                matrixmultiply::$routine(
                    m,
                    k,
                    n,
                    $factor,
                    a.as_ptr().cast(),
                    a.row_stride(),
                    a.col_stride(),
                    b.as_ptr().cast(),
                    b.row_stride(),
                    b.col_stride(),
                    keep.into(),
                    out.as_ptr_mut().cast(),
                    out.row_stride(),
                    out.col_stride(),
                )
            }
        };
    }
    if T::DOUBLE { call!(dgemm, factor.widen()) } else { call!(sgemm, factor.widen() as f32) }
}

pub(super) fn matmul<T: Real>(
    out: MatMut<'_, T>,
    accum: Accum,
    a: MatRef<'_, T>,
    b: MatRef<'_, T>,
    factor: T,
) {
    let flops = 2.0 * a.nrows() as f64 * a.ncols() as f64 * b.ncols() as f64;
    faer::linalg::matmul::matmul(out, accum, a, b, factor, threads::par(flops));
}

pub(super) fn add_gram<T: Real>(out: MatMut<'_, T>, a: MatRef<'_, T>, factor: T) {
    add_trapezoid(out, a, factor, threads::for_work((a.nrows() as f64).powi(2) * a.ncols() as f64));
}

/// The first columns of the lower triangle of `factor · a aᵀ`. faer's threads share a triangle
/// unevenly, so it is cut here into parts of equal area.
fn add_trapezoid<T: Real>(out: MatMut<'_, T>, a: MatRef<'_, T>, factor: T, threads: usize) {
    let (rows, columns) = out.shape();
    if threads > 1 {
        let middle = threads::split_triangle(rows, 0..columns, threads / 2, threads);
        let (left, right) = out.split_at_col_mut(middle);
        threads::join(
            || add_trapezoid(left, a, factor, threads / 2),
            || {
                add_trapezoid(
                    right.get_mut(middle.., ..),
                    a.get(middle.., ..),
                    factor,
                    threads - threads / 2,
                )
            },
        );
        return;
    }
    let ((triangle, below), (top, bottom)) =
        (out.split_at_row_mut(columns), a.split_at_row(columns));
    triangular::matmul(
        triangle,
        TriangularLower,
        Accum::Add,
        top,
        Rectangular,
        top.transpose(),
        Rectangular,
        factor,
        Par::Seq,
    );
    faer::linalg::matmul::matmul(below, Accum::Add, bottom, top.transpose(), factor, Par::Seq);
}
