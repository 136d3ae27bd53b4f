//! Loops over slices.

use crate::simd::{Lanes, Vectors};
use crate::{Real, vectorize};

/// Independent partial sums, enough to hide the latency of an addition.
const PARTIALS: usize = 4;

pub(super) fn dot<T: Real>(a: &[T], b: &[T]) -> f64 {
    let len = a.len().min(b.len());
    vectorize!(simd => {
        let (mut sum, lanes) = (Vectors::<T, _, PARTIALS>::zero(simd), Vectors::<T, _, PARTIALS>::count(simd));
        for (a, b) in a[..len].chunks(lanes).zip(b[..len].chunks(lanes)) {
            sum = Vectors::load(simd, a).mul_add(Vectors::load(simd, b), sum);
        }
        sum.sum().widen()
    })
}

pub(super) fn total<T: Real>(a: &[T]) -> f64 {
    vectorize!(simd => {
        let mut sum = Vectors::<T, _, PARTIALS>::zero(simd);
        for chunk in a.chunks(Vectors::<T, _, PARTIALS>::count(simd)) {
            sum += Vectors::load(simd, chunk);
        }
        sum.sum().widen()
    })
}

pub(super) fn add_scaled<T: Real>(out: &mut [T], factor: T, a: &[T]) {
    vectorize!(_simd => for (out, &a) in out.iter_mut().zip(a) {
        *out += factor * a;
    })
}

pub(super) fn add_product<T: Real>(out: &mut [T], a: &[T], b: &[T]) {
    vectorize!(_simd => for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *out += a * b;
    })
}

pub(super) fn scale<T: Real>(out: &mut [T], factor: T) {
    vectorize!(_simd => for out in out.iter_mut() {
        *out *= factor;
    })
}

pub(super) fn multiply<T: Real>(out: &mut [T], a: &[T]) {
    vectorize!(_simd => for (out, &a) in out.iter_mut().zip(a) {
        *out *= a;
    })
}

pub(super) fn blend<T: Real>(out: &mut [T], keep: T, factor: T, a: &[T]) {
    vectorize!(_simd => for (out, &a) in out.iter_mut().zip(a) {
        *out = keep * *out + factor * a;
    })
}

pub(super) fn row_sums<T: Real>(x: &[T], w: &[T], products: &mut [T], squares: &mut [T]) {
    const ROWS: usize = crate::simd::MAX_LANES;
    let rows = products.len();
    vectorize!(simd => for first in (0..rows).step_by(ROWS) {
        let lanes = Lanes::<T, _>::count(simd);
        let mut sums = [[Lanes::zero(simd); 2]; ROWS / 2];
        for (column, &w) in x.chunks_exact(rows).zip(w) {
            for (x, [product, square]) in column[first..][..ROWS].chunks_exact(lanes).zip(&mut sums) {
                let x = Lanes::load(simd, x);
                (*product, *square) = (x.mul_add(Lanes::splat(simd, w), *product), x.mul_add(x, *square));
            }
        }
        for v in 0..ROWS / lanes {
            sums[v][0].store(&mut products[first + v * lanes..]);
            sums[v][1].store(&mut squares[first + v * lanes..]);
        }
    })
}
