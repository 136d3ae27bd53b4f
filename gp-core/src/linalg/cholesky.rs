use faer::reborrow::ReborrowMut;
use faer::{MatMut, MatRef};

use super::panel::{COLUMN_MULTIPLE, Factor};
use super::{Buffer, padded};
use crate::simd::MAX_LANES;
use crate::{Error, Real, Result, threads};

/// The lower Cholesky factor `L` of a symmetric positive definite `A = L Lᵀ`.
///
/// It keeps its memory between factorisations, and can gain or lose a row in `O(n²)`.
#[derive(Clone, Debug, Default)]
pub struct Cholesky<T: Real = f64> {
    entries: Buffer<T>,
    reciprocals: Vec<T>,
    stride: usize,
    order: usize,
}

impl<T: Real> Cholesky<T> {
    /// [`Self::solve_rows`] takes a multiple of this many rows.
    pub const ROW_MULTIPLE: usize = MAX_LANES;

    /// The factor of the matrix whose lower triangle is in `a`, with the jitter that it took;
    /// see [`Self::factor_with_jitter`].
    pub fn of(a: MatRef<'_, T>) -> Result<(Self, f64)> {
        let mut factor = Self::default();
        let jitter =
            factor.factor_with_jitter(a.nrows(), |mut l| l.copy_from_triangular_lower(a))?;
        Ok((factor, jitter))
    }

    /// Factorises the `n x n` matrix whose lower triangle `fill` writes, and tells whether it was
    /// positive definite. If not, the factor is unusable until the next success.
    #[must_use]
    pub fn factor(&mut self, n: usize, fill: impl FnOnce(MatMut<'_, T>)) -> bool {
        fill(self.clear(n));
        T::factor_lower(&mut self.entries, self.stride, &mut self.reciprocals, n)
    }

    /// [`Self::factor`], retried after a failure with jitter on the diagonal. The jitter starts
    /// near the rounding error of the mean diagonal and grows tenfold, up to a hundredth of it.
    ///
    /// Returns the jitter added: 0 if none was needed.
    pub fn factor_with_jitter(
        &mut self,
        n: usize,
        mut fill: impl FnMut(MatMut<'_, T>),
    ) -> Result<f64> {
        let (mut relative, mut mean_diagonal) = (0.0, 0.0);
        loop {
            let succeeded = self.factor(n, |mut a| {
                fill(a.rb_mut());
                mean_diagonal = (0..n).map(|i| a[(i, i)].widen() / n as f64).sum();
                if relative > 0.0 {
                    (0..n).for_each(|i| a[(i, i)] += T::of(relative * mean_diagonal));
                }
            });
            let jitter = relative * mean_diagonal;
            if !mean_diagonal.is_finite() {
                return Err(Error::Overflow { quantity: "covariance" });
            } else if succeeded {
                return Ok(jitter);
            } else if relative > 5e-3 {
                return Err(Error::NotPositiveDefinite { jitter });
            }
            relative = (relative * 10.0).max(if T::DOUBLE { 1e-12 } else { 1e-6 });
        }
    }

    /// The order `n`.
    pub fn order(&self) -> usize {
        self.order
    }

    /// `L` in the lower triangle. **Entries above the diagonal are unspecified.**
    pub fn lower(&self) -> MatRef<'_, T> {
        let n = self.order;
        MatRef::from_column_major_slice_with_stride(&self.entries, n, n, self.stride)
    }

    /// `L` as a matrix of its own, with zeros above the diagonal.
    pub fn to_matrix(&self) -> faer::Mat<T> {
        let mut matrix = faer::Mat::zeros(self.order, self.order);
        matrix.copy_from_triangular_lower(self.lower());
        matrix
    }

    /// `ln det A`.
    pub fn log_determinant(&self) -> f64 {
        // One logarithm for many factors, taken before their product can leave the range.
        let (mut sum, mut product) = (0.0, 1.0_f64);
        for reciprocal in &self.reciprocals[..self.order] {
            product *= reciprocal.widen();
            if !(1e-100..1e100).contains(&product) {
                (sum, product) = (sum + product.ln(), 1.0);
            }
        }
        -2.0 * (sum + product.ln())
    }

    /// `x ← L⁻¹ x`. It is fastest if `x` has [`padded`] length.
    pub fn solve_lower(&self, x: &mut [T]) {
        T::forward(self.view(), x);
    }

    /// `x ← L⁻ᵀ x`. It is fastest if `x` has [`padded`] length.
    pub fn solve_upper(&self, x: &mut [T]) {
        T::backward(self.view(), x);
    }

    /// `x ← A⁻¹ x`.
    pub fn solve(&self, x: &mut [T]) {
        self.solve_lower(x);
        self.solve_upper(x);
    }

    /// `X ← L⁻¹ X`.
    pub fn solve_lower_matrix(&self, x: MatMut<'_, T>) {
        self.solve_matrix(false, x);
    }

    /// `X ← L⁻ᵀ X`.
    pub fn solve_upper_matrix(&self, x: MatMut<'_, T>) {
        self.solve_matrix(true, x);
    }

    /// The number of columns that [`Self::solve_rows`] needs room for.
    pub fn padded_order(&self) -> usize {
        self.order.next_multiple_of(COLUMN_MULTIPLE)
    }

    /// `X ← X L⁻ᵀ`, on this thread and without allocating: the fastest way to whiten many points.
    ///
    /// `x` is column-major, with a multiple of [`Self::ROW_MULTIPLE`] rows (48 is best) and
    /// [`Self::padded_order`] columns, of which those past `n` are overwritten.
    pub fn solve_rows(&self, x: &mut [T], rows: usize) {
        assert!(rows.is_multiple_of(Self::ROW_MULTIPLE) && x.len() == rows * self.padded_order());
        x[rows * self.order..].fill(T::of(0.0));
        T::solve_rows(self.view(), x, rows);
    }

    /// Overwrites the factor with the lower triangle of `A⁻¹`, in `⅔ n³` operations, leaving it
    /// empty. `spare` grows to the factor's size.
    pub fn invert(&mut self, spare: &mut Buffer<T>) -> MatMut<'_, T> {
        let n = std::mem::take(&mut self.order);
        let spare = spare.sized(self.entries.len());
        T::invert_factor(&mut self.entries, spare, self.stride, &self.reciprocals, n);
        MatMut::from_column_major_slice_with_stride_mut(&mut self.entries, n, n, self.stride)
    }

    /// The diagonal of `A⁻¹`, in half the operations of [`Self::invert`].
    pub fn inverse_diagonal(&self) -> Vec<T> {
        let mut diagonal = vec![T::of(0.0); self.order];
        T::inverse_diagonal(
            self.view(),
            Buffer::default().sized(self.entries.len()),
            &mut diagonal,
        );
        diagonal
    }

    /// Appends the rows `[below, corner]`, where `below` is `k x n` and `corner` has order `k`.
    pub fn append(&mut self, below: MatRef<'_, T>, corner: &Self) {
        let (old, n) = (self.order, self.order + corner.order);
        self.reserve(corner.order);
        self.order = n;
        self.clear_padding();
        let mut l = self.lower_mut();
        l.rb_mut().submatrix_mut(old, 0, n - old, old).copy_from(below);
        l.submatrix_mut(old, old, n - old, n - old).copy_from_triangular_lower(corner.lower());
        self.reciprocals[old..n].copy_from_slice(&corner.reciprocals[..n - old]);
    }

    /// Makes room for `extra` more rows, growing geometrically.
    pub fn reserve(&mut self, extra: usize) {
        let columns = (self.order + extra).next_multiple_of(COLUMN_MULTIPLE);
        if padded(columns) > self.stride || columns * self.stride > self.entries.len() {
            *self = self.copy_with_room(extra.max(self.order / 8));
        }
    }

    /// A copy with room for `extra` more rows.
    pub fn copy_with_room(&self, extra: usize) -> Self {
        let mut copy = Self::default();
        copy.clear(self.order + extra);
        copy.order = self.order;
        copy.clear_padding();
        copy.lower_mut().copy_from_triangular_lower(self.lower());
        copy.reciprocals[..self.order].copy_from_slice(&self.reciprocals[..self.order]);
        copy
    }

    /// Removes row and column `index` of `A`, by plane rotations.
    pub fn remove(&mut self, index: usize) {
        let (n, stride) = (self.order, self.stride);
        let mut spill = self.entries[index * stride..][..n].to_vec();
        for column in 0..index {
            self.entries[column * stride..][..n].copy_within(index + 1.., index);
        }
        for j in index + 1..n {
            let (target, source) = self.entries[(j - 1) * stride..].split_at_mut(stride);
            let (target, source, spill) =
                (&mut target[j - 1..n - 1], &source[j..n], &mut spill[j..]);
            let radius = source[0].hypot(spill[0]);
            let (cos, sin) = (source[0] / radius, spill[0] / radius);
            target.copy_from_slice(source);
            T::blend(target, cos, sin, spill);
            T::blend(spill, cos, -sin, source);
            self.reciprocals[j - 1] = T::of(1.0) / radius;
        }
        self.order -= 1;
        self.clear_padding();
    }

    fn solve_matrix(&self, transposed: bool, mut x: MatMut<'_, T>) {
        // Packing pays only for many columns.
        if x.row_stride() == 1 && (x.ncols() < 8 || self.order < 64) {
            for column in x.rb_mut().col_iter_mut().map(super::contiguous_mut) {
                if transposed { self.solve_upper(column) } else { self.solve_lower(column) }
            }
        } else {
            let par = threads::par((self.order as f64).powi(2) * x.ncols() as f64);
            T::solve_matrix(self.lower(), transposed, x, par);
        }
    }

    fn view(&self) -> Factor<'_, T> {
        let Self { entries, reciprocals, stride, order } = self;
        Factor { entries, stride: *stride, reciprocals, order: *order }
    }

    fn lower_mut(&mut self) -> MatMut<'_, T> {
        let n = self.order;
        MatMut::from_column_major_slice_with_stride_mut(&mut self.entries, n, n, self.stride)
    }

    /// Lays the memory out for order `n`, and returns the matrix to fill.
    fn clear(&mut self, n: usize) -> MatMut<'_, T> {
        let (columns, line) = (n.next_multiple_of(COLUMN_MULTIPLE), 64 / size_of::<T>());
        // An odd number of cache lines apart, a row's entries do not evict each other.
        self.stride = (padded(columns).div_ceil(line) | 1) * line;
        self.order = n;
        self.entries.sized(self.stride * columns);
        self.clear_padding();
        self.lower_mut()
    }

    fn clear_padding(&mut self) {
        let (n, zero) = (self.order, T::of(0.0));
        for (j, column) in self
            .entries
            .chunks_mut(self.stride)
            .take(n.next_multiple_of(COLUMN_MULTIPLE))
            .enumerate()
        {
            column[n..n + MAX_LANES].fill(zero);
            if j >= n {
                column[..n].fill(zero);
            }
        }
        self.reciprocals.resize(self.padded_order(), zero);
        self.reciprocals[n..].fill(zero);
    }
}

#[cfg(test)]
mod tests {
    use faer::Mat;

    use super::*;
    use crate::random::{seeded, uniform};

    fn positive_definite<T: Real>(n: usize) -> Mat<T> {
        let mut rng = seeded(n as u64);
        let root = Mat::from_fn(n, n, |_, _| T::of((uniform(&mut rng) - 0.5) / (n as f64).sqrt()));
        &root * root.transpose() + Mat::<T>::identity(n, n)
    }

    #[track_caller]
    fn assert_close<T: Real>(got: &Mat<T>, want: &Mat<T>) {
        assert!((got - want).norm_max().widen() < 100.0 * T::RESOLUTION, "order {}", got.nrows());
    }

    fn check<T: Real>(n: usize) {
        let a = positive_definite::<T>(n);
        let (mut factor, jitter) = Cholesky::of(a.as_ref()).unwrap();
        let l = factor.to_matrix();
        assert_eq!(jitter, 0.0);
        assert_close(&(&l * l.transpose()), &a);
        let log_determinant: f64 = (0..n).map(|i| 2.0 * l[(i, i)].widen().ln()).sum();
        assert!(
            (factor.log_determinant() - log_determinant).abs() < 10.0 * n as f64 * T::RESOLUTION
        );

        let b = Mat::from_fn(n, 16, |i, j| T::of(((i + 3 * j) as f64).sin()));
        for columns in [2, 16] {
            let mut x = b.subcols(0, columns).to_owned();
            factor.solve_lower_matrix(x.as_mut());
            factor.solve_upper_matrix(x.as_mut());
            assert_close(&(&a * &x), &b.subcols(0, columns).to_owned());
        }
        let mut rows = vec![T::nan(); 16 * factor.padded_order()];
        MatMut::from_row_major_slice_mut(&mut rows[..16 * n], n, 16).copy_from(&b);
        factor.solve_rows(&mut rows, 16);
        assert_close(&(&l * MatRef::from_row_major_slice(&rows[..16 * n], n, 16)), &b);

        let (mut grown, half) = (Cholesky::default(), n / 2);
        assert!(grown.factor(half, |mut out| out.copy_from(a.submatrix(0, 0, half, half))));
        let corner = l.submatrix(half, half, n - half, n - half);
        let (corner, _) = Cholesky::of((corner * corner.transpose()).as_ref()).unwrap();
        grown.append(l.submatrix(half, 0, n - half, half), &corner);
        assert_close(&grown.to_matrix(), &l);
        grown.remove(half);
        let skip = |i: usize| i + usize::from(i >= half);
        let smaller = Mat::from_fn(n - 1, n - 1, |i, j| a[(skip(i), skip(j))]);
        let mut x = smaller.to_owned();
        x.col_iter_mut().for_each(|column| grown.solve(crate::linalg::contiguous_mut(column)));
        assert_close(&x, &Mat::identity(n - 1, n - 1));

        let diagonal = factor.inverse_diagonal();
        let inverse = factor.invert(&mut Buffer::default());
        let inverse = Mat::from_fn(n, n, |i, j| inverse[(i.max(j), i.min(j))]);
        assert_close(&(&a * &inverse), &Mat::identity(n, n));
        let column = |entry: &dyn Fn(usize) -> T| Mat::from_fn(n, 1, |i, _| entry(i));
        assert_close(&column(&|i| diagonal[i]), &column(&|i| inverse[(i, i)]));
    }

    #[test]
    fn every_routine_satisfies_its_equation_at_all_edges() {
        for n in (1..=70).chain([131, 257, 701]) {
            check::<f64>(n);
            check::<f32>(n);
        }
    }

    #[test]
    fn jitter_rescues_a_singular_matrix_but_not_an_indefinite_one() {
        let (_, jitter) = Cholesky::of(Mat::<f64>::full(5, 5, 4.0).as_ref()).unwrap();
        assert!(jitter > 0.0 && jitter < 1e-10);
        let indefinite = faer::mat![[1.0, 2.0], [2.0, 1.0]];
        assert!(matches!(
            Cholesky::of(indefinite.as_ref()),
            Err(Error::NotPositiveDefinite { .. })
        ));
    }
}
