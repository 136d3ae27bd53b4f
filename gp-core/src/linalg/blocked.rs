//! Chooses by size between the panel routines and faer's packed, threaded ones.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::{triangular_inverse, triangular_solve};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};

use super::panel::{self, Factor};
use crate::{Real, threads};

/// The largest order at which the panel routines beat faer's.
const LARGEST_PANEL: usize = 450;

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
    let mut l = square(l, stride, n);
    let mut memory = MemBuffer::new(cholesky_in_place_scratch::<T>(n, par(n), Default::default()));
    let stack = MemStack::new(&mut memory);
    let factored =
        cholesky_in_place(l.rb_mut(), Default::default(), par(n), stack, Default::default());
    for (j, reciprocal) in reciprocals.iter_mut().enumerate() {
        *reciprocal = if j < n { T::of(1.0) / l[(j, j)] } else { T::of(0.0) };
    }
    factored.is_ok()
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
