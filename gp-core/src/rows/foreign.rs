//! The matrices of ndarray and nalgebra, read in place whatever their strides.

use faer::MatRef;

use super::{Number, Rows, Table};
use crate::Result;

/// The table of `$array`, a shared borrow, which has this shape and these strides in entries.
macro_rules! strided {
    ($array:ident, $shape:expr, $strides:expr) => {{
        let ((rows, width), (row_stride, column_stride)) = ($shape, $strides);
        if rows == 0 || width == 0 {
            return Ok(MatRef::from_row_major_slice(&[], rows, width).into());
        }
        #[allow(unsafe_code, reason = "a strided view with gaps cannot be had as a slice")]
        // SAFETY: both libraries guarantee that for `i < rows` and `j < width`, the pointer offset
        // by `i * row_stride + j * column_stride` is an aligned, initialised entry of the array's
        // one allocation. The view lives no longer than the shared borrow, so nothing writes there.
        let view = unsafe {
            MatRef::from_raw_parts($array.as_ptr(), rows, width, row_stride, column_stride)
        };
        Ok(N::matrix(view))
    }};
}

#[cfg(feature = "ndarray")]
mod of_ndarray {
    use ndarray::{ArrayBase, ArrayRef, Data, Dimension, Ix1, Ix2};

    use super::*;

    impl<N: Number> Rows for ArrayRef<N, Ix2> {
        fn table(&self, _: &'static str) -> Result<Table<'_>> {
            strided!(self, self.dim(), (self.strides()[0], self.strides()[1]))
        }
    }

    /// One column.
    impl<N: Number> Rows for ArrayRef<N, Ix1> {
        const WIDTH: Option<usize> = Some(1);
        fn table(&self, _: &'static str) -> Result<Table<'_>> {
            strided!(self, (self.len(), 1), (self.strides()[0], 0))
        }
    }

    impl<N: Number, S: Data<Elem = N>, D: Dimension> Rows for ArrayBase<S, D, N>
    where
        ArrayRef<N, D>: Rows,
    {
        const WIDTH: Option<usize> = ArrayRef::<N, D>::WIDTH;
        fn table(&self, argument: &'static str) -> Result<Table<'_>> {
            ArrayRef::table(self, argument)
        }
    }
}

#[cfg(feature = "nalgebra")]
impl<N, R, C, S> Rows for nalgebra::Matrix<N, R, C, S>
where
    N: Number,
    R: nalgebra::Dim,
    C: nalgebra::Dim,
    S: nalgebra::RawStorage<N, R, C>,
{
    fn table(&self, _: &'static str) -> Result<Table<'_>> {
        let (row_stride, column_stride) = self.strides();
        strided!(self, self.shape(), (row_stride as isize, column_stride as isize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asserts that `rows` reads as `want`, from the memory at `first`.
    #[track_caller]
    fn assert_borrowed(rows: impl Rows, first: *const f64, want: impl Rows) {
        let (table, want) = (rows.finite("x").unwrap(), want.table("want").unwrap());
        assert_eq!((table.view(), table.view().as_ptr()), (want.view(), first));
    }

    #[cfg(feature = "ndarray")]
    #[test]
    fn ndarray_views_are_read_in_place() {
        use ndarray::{Array2, array, s};

        let a = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
        assert_borrowed(&a, &a[(0, 0)], [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
        assert_borrowed(a.t(), &a[(0, 0)], [[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]]);
        assert_borrowed(a.slice(s![..;-1, ..;2]), &a[(1, 0)], [[4.0, 6.0], [1.0, 3.0]]);
        assert_borrowed(a.column(1), &a[(0, 1)], [2.0, 5.0]);
        let single = a.mapv(|value| value as f32);
        assert_eq!(single.table("x").unwrap().view(), a.table("x").unwrap().view());
        assert_eq!(Array2::<f64>::zeros((0, 3)).table("x").unwrap().view().shape(), (0, 3));
    }

    #[cfg(feature = "nalgebra")]
    #[test]
    fn nalgebra_views_are_read_in_place() {
        use nalgebra::{DMatrix, DVector};

        let a = DMatrix::from_row_slice(2, 3, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
        assert_borrowed(&a, &a[(0, 0)], [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
        assert_borrowed(a.columns_with_step(0, 2, 1), &a[(0, 0)], [[1.0, 3.0], [4.0, 6.0]]);
        assert_borrowed(a.row(1), &a[(1, 0)], [[4.0, 5.0, 6.0]]);
        let single = DVector::from_vec(vec![2.0_f32, 5.0]);
        assert_eq!(single.table("y").unwrap().view(), a.column(1).table("y").unwrap().view());
        assert_eq!(DMatrix::<f64>::zeros(0, 3).table("x").unwrap().view().shape(), (0, 3));
    }
}
