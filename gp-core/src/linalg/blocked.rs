//! Chooses by size between the panel routines and faer's packed, threaded ones.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::{triangular_inverse, triangular_solve};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};

use super::panel::{self, Factor};
use super::{contiguous, contiguous_mut};
use crate::{Real, threads};

/// The largest order at which the panel routines beat faer's.
const LARGEST_PANEL: usize = 450;
/// Columns that a large factorisation takes at a time.
const WIDTH: usize = 96;

fn square<T>(entries: &mut [T], stride: usize, n: usize) -> MatMut<'_, T> {
    MatMut::from_column_major_slice_with_stride_mut(entries, n, n, stride)
}

fn par(n: usize) -> Par {
    threads::par((n as f64).powi(3) / 3.0)
}

pub(super) fn factor_lower<T: Real>(
    l: &mut [T],
    stride: usize,
    reciprocals: &mut [T],
    n: usize,
) -> bool {
    if n <= LARGEST_PANEL {
        return panel::factor(l, stride, reciprocals, n);
    }
    // Right-looking, so that nearly all the work is one large product a step. faer's own
    // factorisation is left-looking, and gains a fifth from a second thread where this nearly doubles.
    let mut corner = [T::of(0.0); WIDTH * WIDTH];
    for j in (0..n).step_by(WIDTH) {
        let (l, reciprocals, order) = (&mut l[j * stride + j..], &mut reciprocals[j..], n - j);
        if !panel::factor(l, stride, reciprocals, order.min(WIDTH)) {
            return false;
        } else if order > WIDTH {
            let (diagonal, _, mut below, rest) =
                square(l, stride, order).split_at_mut(WIDTH, WIDTH);
            square(&mut corner, WIDTH, WIDTH).copy_from(diagonal);
            let threads = threads::for_work(4.0 * (order * WIDTH * WIDTH) as f64);
            divide(
                below.rb_mut(),
                Factor { entries: &corner, stride: WIDTH, reciprocals, order: WIDTH },
                threads,
            );
            T::add_gram(rest, below.rb(), T::of(-1.0));
        }
    }
    true
}

/// `X ← X L⁻ᵀ` for [`WIDTH`] columns, a strip of rows at a time.
fn divide<T: Real>(mut x: MatMut<'_, T>, l: Factor<'_, T>, threads: usize) {
    const STRIP: usize = 48;
    if threads > 1 {
        let share = (x.nrows() * (threads / 2) / threads) / STRIP * STRIP;
        let (top, bottom) = x.split_at_row_mut(share);
        threads::join(|| divide(top, l, threads / 2), || divide(bottom, l, threads - threads / 2));
        return;
    }
    let mut strip = [T::of(0.0); STRIP * WIDTH];
    for first in (0..x.nrows()).step_by(STRIP) {
        let rows = STRIP.min(x.nrows() - first);
        let mut part = x.rb_mut().subrows_mut(first, rows);
        for (strip, column) in strip.chunks_mut(STRIP).zip(part.rb().col_iter()) {
            strip[..rows].copy_from_slice(contiguous(column));
        }
        T::solve_rows(l, &mut strip, STRIP);
        for (strip, column) in strip.chunks(STRIP).zip(part.rb_mut().col_iter_mut()) {
            contiguous_mut(column).copy_from_slice(&strip[..rows]);
        }
    }
}

pub(super) fn invert_factor<T: Real>(
    l: &mut [T],
    spare: &mut [T],
    stride: usize,
    reciprocals: &[T],
    n: usize,
) {
    if n <= LARGEST_PANEL {
        panel::invert_transposed(Factor { entries: l, stride, reciprocals, order: n }, spare);
        return panel::square_upper(spare, stride, n, l);
    }
    let (l, mut root) = (square(l, stride, n), square(spare, stride, n));
    triangular_inverse::invert_lower_triangular(root.rb_mut(), l.rb(), par(n));
    let (lower, upper) = (BlockStructure::TriangularLower, BlockStructure::TriangularUpper);
    let root = root.rb();
    matmul(l, lower, Accum::Replace, root.transpose(), upper, root, lower, T::of(1.0), par(n));
}

/// Writes the squared norm of each column of `L⁻¹` to `out`, which starts as zeros.
pub(super) fn inverse_diagonal<T: Real>(l: Factor<'_, T>, spare: &mut [T], out: &mut [T]) {
    let Factor { entries, stride, order: n, .. } = l;
    if n <= LARGEST_PANEL {
        panel::invert_transposed(l, spare);
        for (j, column) in spare.chunks(stride).take(n).enumerate() {
            T::add_product(out, &column[..=j], column);
        }
        return;
    }
    let l = MatRef::from_column_major_slice_with_stride(entries, n, n, stride);
    triangular_inverse::invert_lower_triangular(square(spare, stride, n), l, par(n));
    for (j, (out, column)) in out.iter_mut().zip(spare.chunks(stride)).enumerate() {
        *out = T::of(T::dot(&column[j..n], &column[j..n]));
    }
}

pub(super) fn solve_matrix<T: Real>(
    l: MatRef<'_, T>,
    transposed: bool,
    x: MatMut<'_, T>,
    par: Par,
) {
    if transposed {
        triangular_solve::solve_upper_triangular_in_place(l.transpose(), x, par);
    } else {
        triangular_solve::solve_lower_triangular_in_place(l, x, par);
    }
}
