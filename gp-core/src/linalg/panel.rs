//! Triangular routines for matrices that fit the cache, with no packing and no recursion.
//!
//! The factorisation, the inverse and the many-row solve are all one step, [`Step`]: subtract a
//! product from six columns held in registers, then divide them by a 6 x 6 triangle.
//!
//! Matrices are column-major. Their columns are padded with zeros to whole vectors, and their
//! count with zero columns to a whole block, so no loop has a remainder. Entries above
//! the diagonal of a factor are scratch: vectors that straddle the diagonal write there.

use std::ops::Range;

use crate::simd::{Lanes, MAX_LANES, Simd, Vectors};
use crate::{Real, vectorize};

/// Columns in one step.
const BLOCK: usize = 6;
/// Stored columns are a multiple of this, which suits substitution's blocks too.
pub(super) const COLUMN_MULTIPLE: usize = 12;
/// Vectors of rows in one step: twelve accumulators and their operands fit AVX2's registers.
const HEIGHT: usize = 2;
/// Columns that a solve eliminates before it moves on, so that they stay in the cache.
const DEPTH: usize = 20 * BLOCK;

/// A padded lower-triangular factor.
#[derive(Clone, Copy)]
pub struct Factor<'a, T> {
    pub(super) entries: &'a [T],
    pub(super) stride: usize,
    /// Of the diagonal; zero in the padding.
    pub(super) reciprocals: &'a [T],
    pub(super) order: usize,
}

/// A diagonal block by rows, with its diagonal inverted.
type Triangle<T, const N: usize = BLOCK> = [[T; N]; N];

impl<T: Real> Factor<'_, T> {
    #[inline(always)]
    pub(super) fn triangle<const N: usize>(&self, first: usize) -> Triangle<T, N> {
        let mut triangle = [[T::of(0.0); N]; N];
        let reciprocals = &self.reciprocals[first..first + N];
        for column in 0..N {
            let entries = &self.entries[(first + column) * self.stride + first..][..N];
            triangle[column][column] = reciprocals[column];
            for row in column + 1..N {
                triangle[row][column] = entries[row];
            }
        }
        triangle
    }
}

/// What a step does with the product `A Bᵀ` and its target `C`.
#[derive(Clone, Copy)]
enum Finish<'a, T> {
    /// `C = A Bᵀ`
    Assign,
    /// `C = C - A Bᵀ`
    Subtract,
    /// `C = (C - A Bᵀ) L⁻ᵀ`
    Solve(&'a Triangle<T>),
}

/// One update of [`BLOCK`] columns. `a` has the target's rows and stride; `b` starts at the first
/// of its [`BLOCK`] rows.
#[derive(Clone, Copy)]
struct Step<'a, T> {
    a: &'a [T],
    stride: usize,
    b: &'a [T],
    b_stride: usize,
    finish: Finish<'a, T>,
}

impl<T: Real> Step<'_, T> {
    /// Applies the step to `rows`, rounded up to whole vectors. `depth` gives the columns of the
    /// operands that can be non-zero from a given row down.
    #[inline(always)]
    fn run<S: Simd>(
        self,
        simd: S,
        target: &mut [T],
        rows: Range<usize>,
        depth: impl Fn(usize) -> Range<usize>,
    ) {
        let lanes = Lanes::<T, S>::COUNT;
        let mut row = rows.start;
        while row + lanes < rows.end {
            self.panel::<S, HEIGHT>(simd, target, row, depth(row));
            row += HEIGHT * lanes;
        }
        if row < rows.end {
            self.panel::<S, 1>(simd, target, row, depth(row));
        }
    }

    #[inline(always)]
    fn panel<S: Simd, const V: usize>(
        &self,
        simd: S,
        target: &mut [T],
        row: usize,
        depth: Range<usize>,
    ) {
        self.finish(simd, self.product::<S, V>(simd, row, depth), &mut target[row..]);
    }

    #[inline(always)]
    #[allow(unsafe_code)]
    fn product<S: Simd, const V: usize>(
        &self,
        simd: S,
        row: usize,
        depth: Range<usize>,
    ) -> [Vectors<T, S, V>; BLOCK] {
        let (Self { a, stride, b, b_stride, .. }, rows) = (*self, Vectors::<T, S, V>::COUNT);
        let mut sums = [Vectors::zero(simd); BLOCK];
        if let Some(last) = depth.clone().next_back() {
            assert!(last * stride + row + rows <= a.len() && last * b_stride + BLOCK <= b.len());
        }
        for k in depth {
            let (i, j) = (k * stride + row, k * b_stride);
            // SAFETY: both ranges grow with `k` and were checked above for its last value.
            let (a, b) = unsafe { (a.get_unchecked(i..i + rows), b.get_unchecked(j..j + BLOCK)) };
            let a = Vectors::load(simd, a);
            for c in 0..BLOCK {
                sums[c] = a.mul_add(Vectors::splat(simd, b[c]), sums[c]);
            }
        }
        sums
    }

    #[inline(always)]
    fn finish<S: Simd, const V: usize>(
        &self,
        simd: S,
        mut columns: [Vectors<T, S, V>; BLOCK],
        target: &mut [T],
    ) {
        let (rows, stride) = (Vectors::<T, S, V>::COUNT, self.stride);
        if !matches!(self.finish, Finish::Assign) {
            for c in 0..BLOCK {
                columns[c] = Vectors::load(simd, &target[c * stride..][..rows]) - columns[c];
            }
        }
        if let Finish::Solve(triangle) = self.finish {
            for c in 0..BLOCK {
                columns[c] *= Vectors::splat(simd, triangle[c][c]);
                for later in c + 1..BLOCK {
                    columns[later] = (-Vectors::splat(simd, triangle[later][c]))
                        .mul_add(columns[c], columns[later]);
                }
            }
        }
        for c in 0..BLOCK {
            columns[c].store(&mut target[c * stride..][..rows]);
        }
    }
}

/// Left-looking Cholesky in place; false if a pivot is not positive.
pub(super) fn factor<T: Real>(l: &mut [T], stride: usize, reciprocals: &mut [T], n: usize) -> bool {
    vectorize!(simd => {
        let lanes = Lanes::<T, _>::count(simd);
        for j in (0..n).step_by(BLOCK) {
            let (a, target) = l.split_at_mut(j * stride);
            let b = a.get(j..).unwrap_or_default();
            let step = Step { a, stride, b, b_stride: stride, finish: Finish::Subtract };
            let top = j - j % lanes;
            let below = n.min(top + (j + BLOCK - top).next_multiple_of(HEIGHT * lanes));
            step.run(simd, target, top..below, |_| 0..j);

            let Some(triangle) = factor_block(&target[j..], stride, n - j) else { return false };
            for c in 0..BLOCK {
                reciprocals[j + c] = triangle[c][c];
            }
            let step = Step { finish: Finish::Solve(&triangle), ..step };
            step.run(simd, target, top..below, |_| 0..0);
            step.run(simd, target, below..n, |_| 0..j);
        }
        true
    })
}

/// Factorises the leading block of `a`, of which `left` columns are not padding.
#[inline(always)]
fn factor_block<T: Real>(a: &[T], stride: usize, left: usize) -> Option<Triangle<T>> {
    // As L D Lᵀ, so that the square roots are off the chain of dependent operations.
    let mut block = [[T::of(0.0); BLOCK]; BLOCK];
    for c in 0..BLOCK {
        let column = &a[c * stride..][..BLOCK];
        for r in c..BLOCK {
            block[r][c] = column[r];
        }
    }
    let mut triangle = [[T::of(0.0); BLOCK]; BLOCK];
    for c in 0..BLOCK {
        let pivot = block[c][c];
        if c >= left {
            break;
        } else if !(pivot > T::min_positive_value() && pivot < T::infinity()) {
            return None;
        }
        let inverse = T::of(1.0) / pivot;
        triangle[c][c] = pivot.sqrt() * inverse;
        for r in c + 1..BLOCK {
            triangle[r][c] = block[r][c] * triangle[c][c];
            for k in c + 1..=r {
                block[r][k] -= block[r][c] * inverse * block[k][c];
            }
        }
    }
    Some(triangle)
}

/// Writes `L⁻ᵀ` to the upper triangle of `x`, which has the factor's shape.
pub(super) fn invert_transposed<T: Real>(l: Factor<'_, T>, x: &mut [T]) {
    let stride = l.stride;
    vectorize!(simd => for j in (0..l.order).step_by(BLOCK) {
        let (a, target) = x.split_at_mut(j * stride);
        for c in 0..BLOCK {
            // Panels reach below the diagonal, and must find zeros there.
            let reach = (j + BLOCK + HEIGHT * Lanes::<T, _>::count(simd)).min(l.order + MAX_LANES);
            target[c * stride..][..reach].fill(T::of(0.0));
            target[c * stride + j + c] = T::of(1.0);
        }
        let finish = Finish::Solve(&l.triangle(j));
        let step = Step { a, stride, b: &l.entries[j..], b_stride: stride, finish };
        step.run(simd, target, 0..l.order.min(j + BLOCK), |row| row..j);
    })
}

/// Writes the lower triangle of `X Xᵀ`, for `x` as [`invert_transposed`] leaves it.
pub(super) fn square_upper<T: Real>(x: &[T], stride: usize, n: usize, out: &mut [T]) {
    vectorize!(simd => for j in (0..n).step_by(BLOCK) {
        let step = Step { a: x, stride, b: &x[j..], b_stride: stride, finish: Finish::Assign };
        let top = j - j % Lanes::<T, _>::count(simd);
        step.run(simd, &mut out[j * stride..], top..n, |row| row.max(j)..n);
    })
}

/// `X ← X L⁻ᵀ`, for `x` with `rows` rows, a multiple of [`MAX_LANES`], and padded columns.
pub(super) fn solve_rows<T: Real>(l: Factor<'_, T>, x: &mut [T], rows: usize) {
    vectorize!(simd => for first in (0..l.order).step_by(DEPTH) {
        for j in (first..l.order).step_by(BLOCK) {
            let (a, target) = x.split_at_mut(j * rows);
            let (triangle, last) = ((j < first + DEPTH).then(|| l.triangle(j)), j.min(first + DEPTH));
            let finish = triangle.as_ref().map_or(Finish::Subtract, Finish::Solve);
            let step = Step { a, stride: rows, b: &l.entries[j..], b_stride: l.stride, finish };
            step.run(simd, target, 0..rows, |_| first..last);
        }
    })
}
