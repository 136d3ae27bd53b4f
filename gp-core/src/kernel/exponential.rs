//! The pullback of a kernel that is the exponential of a sum over columns.

use crate::Real;
use crate::linalg::Scratch;

/// Returns `sum(weights ∘ K)` for the `K` that `fill` writes, and copies `K` to any `values`.
///
/// Each derivative of such a kernel is a multiple of `K`, so `differentiate` is lent `weights ∘ K`.
pub(super) fn pull_back<T: Real>(
    weights: &[T],
    values: Option<&mut [T]>,
    scratch: &mut Scratch<T>,
    fill: impl FnOnce(&mut [T], &mut Scratch<T>),
    differentiate: impl FnOnce(&[T], &mut Scratch<T>),
) -> f64 {
    scratch.with(weights.len(), |weighted, scratch| {
        fill(weighted, scratch);
        if let Some(values) = values {
            values.copy_from_slice(weighted);
        }
        T::multiply(weighted, weights);
        differentiate(weighted, scratch);
        T::total(weighted)
    })
}
