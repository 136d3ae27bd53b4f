//! Dense linear algebra: vector loops, products and the Cholesky factor.
//!
//! The hot routines are methods of [`Routines`], called as `T::dot(a, b)`. That way they are
//! compiled once, in this crate, instead of again in every crate that names a kernel.

mod blocked;
mod cholesky;
mod memory;
mod panel;
mod product;
mod substitute;
mod vector;

pub use cholesky::Cholesky;
use faer::{Accum, ColMut, ColRef, MatMut, MatRef, Par};
pub use memory::{Buffer, Scratch, check_memory};

use crate::simd::MAX_LANES;

/// The length to give a vector so that substitution with a factor of order `n` needs no partial
/// loads. Entries past `n` are overwritten.
pub const fn padded(n: usize) -> usize {
    n + MAX_LANES
}

/// The entries of a column of a `Mat`, or of any view with contiguous columns.
///
/// # Panics
/// If the column is strided.
#[inline]
pub fn contiguous<T>(column: ColRef<'_, T>) -> &[T] {
    column.try_as_col_major().expect("columns are contiguous").as_slice()
}

/// [`contiguous`], to change them.
#[inline]
pub fn contiguous_mut<T>(column: ColMut<'_, T>) -> &mut [T] {
    column.try_as_col_major_mut().expect("columns are contiguous").as_slice_mut()
}

macro_rules! routines {
    ($($(#[$doc:meta])* fn $module:ident::$name:ident $signature:tt $(-> $output:ty)?;)*) => {
        /// Routines for `f64` and `f32`. Loops over two slices stop at the shorter.
        pub trait Routines: Copy + Default {
            $($(#[$doc])* fn $name $signature $(-> $output)?;)*
        }
        impl Routines for f64 {
            $(routines!(@forward $module $name $signature $($output)?);)*
        }
        impl Routines for f32 {
            $(routines!(@forward $module $name $signature $($output)?);)*
        }
    };
    (@forward $module:ident $name:ident ($($argument:ident: $type:ty),*) $($output:ty)?) => {
        #[inline(never)]
        fn $name($($argument: $type),*) $(-> $output)? {
            $module::$name($($argument),*)
        }
    };
}

use crate::kernel::geometry;

routines! {
    /// `Σ aᵢ bᵢ`.
    fn vector::dot(a: &[Self], b: &[Self]) -> f64;
    /// `Σ aᵢ`.
    fn vector::total(a: &[Self]) -> f64;
    /// `out += factor · a`.
    fn vector::add_scaled(out: &mut [Self], factor: Self, a: &[Self]);
    /// `out += a ∘ b`.
    fn vector::add_product(out: &mut [Self], a: &[Self], b: &[Self]);
    /// `out *= factor`.
    fn vector::scale(out: &mut [Self], factor: Self);
    /// `out ∘= a`.
    fn vector::multiply(out: &mut [Self], a: &[Self]);
    /// `out = keep · out + factor · a`.
    fn vector::blend(out: &mut [Self], keep: Self, factor: Self, a: &[Self]);
    /// For column-major `x` with as many rows as `products` has entries, a multiple of 16: writes
    /// `x w` to `products` and each row's sum of squares to `squares`.
    fn vector::row_sums(x: &[Self], w: &[Self], products: &mut [Self], squares: &mut [Self]);
    /// `out = factor · a b`, or `out +=` that, on this thread by packed GEMM. It suits tiles.
    fn product::gemm(out: MatMut<'_, Self>, accum: Accum, a: MatRef<'_, Self>, b: MatRef<'_, Self>, factor: Self);
    /// The same through faer, on as many threads as the size deserves. It suits whole matrices.
    fn product::matmul(out: MatMut<'_, Self>, accum: Accum, a: MatRef<'_, Self>, b: MatRef<'_, Self>, factor: Self);
    /// Adds `factor · a aᵀ` to the lower triangle of `out`, in half the work of the full product.
    fn product::add_gram(out: MatMut<'_, Self>, a: MatRef<'_, Self>, factor: Self);

    #[doc(hidden)]
    fn blocked::factor_lower(l: &mut [Self], stride: usize, reciprocals: &mut [Self], n: usize) -> bool;
    #[doc(hidden)]
    fn blocked::invert_factor(l: &mut [Self], spare: &mut [Self], stride: usize, reciprocals: &[Self], n: usize);
    #[doc(hidden)]
    fn blocked::inverse_diagonal(l: panel::Factor<'_, Self>, spare: &mut [Self], out: &mut [Self]);
    #[doc(hidden)]
    fn blocked::solve_matrix(l: MatRef<'_, Self>, transposed: bool, x: MatMut<'_, Self>, par: Par);
    #[doc(hidden)]
    fn panel::solve_rows(l: panel::Factor<'_, Self>, x: &mut [Self], rows: usize);
    #[doc(hidden)]
    fn substitute::forward(l: panel::Factor<'_, Self>, x: &mut [Self]);
    #[doc(hidden)]
    fn substitute::backward(l: panel::Factor<'_, Self>, x: &mut [Self]);
    #[doc(hidden)]
    fn geometry::measure(metric: geometry::Metric, tile: geometry::FeatureTile<'_, Self>, out: &mut [Self]);
    #[doc(hidden)]
    fn geometry::pull_back_measure(metric: geometry::Metric, tile: geometry::FeatureTile<'_, Self>, measured: &mut [Self], weights: &mut [Self], out: geometry::FeatureAdjoint<'_, Self>, scratch: &mut Scratch<Self>);
}

/// `a b` as a new matrix. Unlike faer's `*`, it follows this library's rule for threads.
pub fn product<T: crate::Real>(a: MatRef<'_, T>, b: MatRef<'_, T>) -> faer::Mat<T> {
    let mut out = faer::Mat::zeros(a.nrows(), b.ncols());
    T::matmul(out.as_mut(), Accum::Replace, a, b, T::of(1.0));
    out
}

/// A copy of `matrix` in another precision.
pub fn cast<T: crate::Real, U: crate::Real>(matrix: MatRef<'_, T>) -> faer::Mat<U> {
    faer::Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| U::of(matrix[(i, j)].widen()))
}
