//! Loops over slices.

use crate::simd::Lanes;
use crate::{Real, vectorize};

/// Independent partial sums, enough to hide the latency of an addition.
const PARTIALS: usize = 4;

pub(super) fn dot<T: Real>(a: &[T], b: &[T]) -> f64 {
    let len = a.len().min(b.len());
    vectorize!(simd => {
        let lanes = Lanes::<T, _>::count(simd);
        let mut sums = [Lanes::zero(simd); PARTIALS];
        let (a, b) = (a[..len].chunks_exact(PARTIALS * lanes), b[..len].chunks_exact(PARTIALS * lanes));
        for (a, b) in a.remainder().chunks(lanes).zip(b.remainder().chunks(lanes)) {
            sums[0] = Lanes::load(simd, a).mul_add(Lanes::load(simd, b), sums[0]);
        }
        for (a, b) in a.zip(b) {
            for k in 0..PARTIALS {
                let (a, b) = (Lanes::load(simd, &a[k * lanes..]), Lanes::load(simd, &b[k * lanes..]));
                sums[k] = a.mul_add(b, sums[k]);
            }
        }
        ((sums[0] + sums[1]) + (sums[2] + sums[3])).sum().widen()
    })
}

pub(super) fn total<T: Real>(a: &[T]) -> f64 {
    let ones = [T::of(1.0); 256];
    a.chunks(ones.len()).map(|chunk| T::dot(chunk, &ones)).sum()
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
