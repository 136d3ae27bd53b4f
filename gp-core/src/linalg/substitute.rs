//! Triangular solves for one vector, four columns at a time.

use super::panel::Factor;
use crate::simd::{Lanes, Simd};
use crate::{Real, vectorize};

const BLOCK: usize = 4;

/// The columns of the diagonal block at `first`, from the row after it down, padded to whole vectors.
#[inline(always)]
fn below<'a, T>(l: &Factor<'a, T>, first: usize, lanes: usize) -> [&'a [T]; BLOCK] {
    let len = l.order.saturating_sub(first + BLOCK).next_multiple_of(lanes);
    let column = |c: usize| &l.entries[(first + c) * l.stride + first + BLOCK..][..len];
    [column(0), column(1), column(2), column(3)]
}

/// The vector at `row` of each column.
#[inline(always)]
fn load_row<T: Real, S: Simd>(simd: S, columns: [&[T]; BLOCK], row: usize) -> [Lanes<T, S>; BLOCK] {
    let mut vectors = [Lanes::zero(simd); BLOCK];
    for c in 0..BLOCK {
        vectors[c] = Lanes::load(simd, &columns[c][row..row + Lanes::<T, S>::COUNT]);
    }
    vectors
}

#[inline(always)]
fn read_block<T: Real>(x: &[T]) -> [T; BLOCK] {
    let at = |c: usize| x.get(c).copied().unwrap_or(T::of(0.0));
    x.first_chunk().copied().unwrap_or_else(|| [at(0), at(1), at(2), at(3)])
}

#[inline(always)]
fn write_block<T: Real>(x: &mut [T], block: [T; BLOCK]) {
    match x.first_chunk_mut() {
        Some(whole) => *whole = block,
        None => x.iter_mut().zip(block).for_each(|(slot, value)| *slot = value),
    }
}

/// `x ← L⁻¹ x`.
pub(super) fn forward<T: Real>(l: Factor<'_, T>, x: &mut [T]) {
    x[l.order..].fill(T::of(0.0));
    vectorize!(simd => for j in (0..l.order).step_by(BLOCK) {
        let lanes = Lanes::<T, _>::count(simd);
        let (triangle, mut block) = (l.triangle::<BLOCK>(j), read_block(&x[j..]));
        let mut minus = [Lanes::zero(simd); BLOCK];
        for c in 0..BLOCK {
            for done in 0..c {
                block[c] -= triangle[c][done] * block[done];
            }
            block[c] *= triangle[c][c];
            minus[c] = Lanes::splat(simd, -block[c]);
        }
        write_block(&mut x[j..], block);

        let (columns, rest) = (below(&l, j, lanes), x.get_mut(j + BLOCK..).unwrap_or_default());
        let len = columns[0].len();
        macro_rules! eliminate {
            ($row:expr, $part:expr) => {{
                let (part, entries) = ($part, load_row(simd, columns, $row));
                let mut sum = Lanes::load(simd, part);
                for c in 0..BLOCK {
                    sum = entries[c].mul_add(minus[c], sum);
                }
                sum.store(part);
            }};
        }
        let (whole, mut row) = (len.min(rest.len()), 0);
        while row + lanes <= whole {
            eliminate!(row, &mut rest[row..row + lanes]);
            row += lanes;
        }
        if row < len {
            eliminate!(row, &mut rest[row..]);
        }
    })
}

/// `x ← L⁻ᵀ x`.
pub(super) fn backward<T: Real>(l: Factor<'_, T>, x: &mut [T]) {
    x[l.order..].fill(T::of(0.0));
    vectorize!(simd => for j in (0..l.order).step_by(BLOCK).rev() {
        let lanes = Lanes::<T, _>::count(simd);
        let mut sums = [Lanes::zero(simd); BLOCK];
        let [c0, c1, c2, c3] = below(&l, j, lanes).map(|column| column.chunks_exact(lanes));
        let rest = x.get(j + BLOCK..).unwrap_or_default();
        // From the bottom, since the entries just solved are the last to be ready.
        let rows = c0.zip(c1).zip(c2).zip(c3).zip(rest.chunks(lanes));
        for ((((c0, c1), c2), c3), rest) in rows.rev() {
            let solved = Lanes::load(simd, rest);
            for (column, sum) in [c0, c1, c2, c3].into_iter().zip(&mut sums) {
                *sum = Lanes::load(simd, column).mul_add(solved, *sum);
            }
        }

        let (triangle, mut block) = (l.triangle::<BLOCK>(j), read_block(&x[j..]));
        for c in (0..BLOCK).rev() {
            block[c] -= sums[c].sum();
            for done in (c + 1..BLOCK).rev() {
                block[c] -= triangle[done][c] * block[done];
            }
            block[c] *= triangle[c][c];
        }
        write_block(&mut x[j..], block);
    })
}
