//! The one conversion through which every table enters the library.

#[cfg(any(feature = "ndarray", feature = "nalgebra"))]
mod foreign;

use std::borrow::Cow;

use faer::{Mat, MatRef};

use crate::{Error, Result};

/// A table of `f64` or `f32` numbers with one row a point.
///
/// Implemented for slices, arrays and vectors of rows (`[T; D]`, `Vec<T>`, `&[T]`, or a bare
/// number for one column), for [`Flat`], for faer matrices and, behind features, for ndarray and
/// nalgebra ones. Contiguous and strided `f64` data are not copied.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a table of rows",
    note = "pass `&[Vec<f64>]`, `&[[f64; D]]`, `&[f64]` for one column, or `Flat::new(slice, width)`",
    note = "ndarray and nalgebra matrices need the feature of that name"
)]
pub trait Rows {
    /// The width, if the type fixes it.
    const WIDTH: Option<usize> = None;

    /// The numbers, not yet checked to be finite. Errors name `argument`.
    fn table(&self, argument: &'static str) -> Result<Table<'_>>;

    /// The numbers, all finite.
    fn finite(&self, argument: &'static str) -> Result<Table<'_>> {
        let table = self.table(argument)?;
        check_finite(argument, table.view())?;
        Ok(table)
    }

    /// The numbers, all finite and `width` to a row. A table with no rows has any width.
    fn checked(&self, argument: &'static str, width: usize) -> Result<Table<'_>> {
        let table = self.finite(argument)?;
        if table.view().nrows() == 0 {
            return Ok(MatRef::from_row_major_slice(&[], 0, width).into());
        }
        Error::check_size(argument, "columns", width, table.view().ncols())?;
        Ok(table)
    }
}

/// Rows as `f64`: borrowed where their layout allows, else copied once.
pub struct Table<'a>(Storage<'a>);

enum Storage<'a> {
    Strided(MatRef<'a, f64>),
    RowMajor { values: Cow<'a, [f64]>, rows: usize, width: usize },
}

impl Table<'_> {
    /// The table as a matrix.
    pub fn view(&self) -> MatRef<'_, f64> {
        match &self.0 {
            Storage::Strided(view) => *view,
            Storage::RowMajor { values, rows, width } => {
                MatRef::from_row_major_slice(values, *rows, *width)
            }
        }
    }
}

impl<'a> From<MatRef<'a, f64>> for Table<'a> {
    fn from(view: MatRef<'a, f64>) -> Self {
        Self(Storage::Strided(view))
    }
}

/// An [`Error::NotFinite`] for the first such entry, in row order.
pub fn check_finite(argument: &'static str, x: MatRef<'_, f64>) -> Result<()> {
    // A test with no early exit vectorises; only a failure needs the slow search.
    let all = |line: &[f64]| line.iter().fold(true, |finite, value| finite & value.is_finite());
    let lines = x.try_as_col_major().or(x.transpose().try_as_col_major());
    if lines.is_some_and(|lines| lines.col_iter().all(|line| all(line.as_slice()))) {
        return Ok(());
    }
    for row in 0..x.nrows() {
        for (column, &value) in x.row(row).iter().enumerate() {
            if !value.is_finite() {
                return Err(Error::NotFinite { argument, row, column, value });
            }
        }
    }
    Ok(())
}

/// An [`Error::Domain`] for the first negative entry of a table of variances.
pub fn check_variances(argument: &'static str, variances: MatRef<'_, f64>) -> Result<()> {
    for row in 0..variances.nrows() {
        if let Some((column, &value)) = variances.row(row).iter().enumerate().find(|v| *v.1 < 0.0) {
            return Err(Error::domain(argument, (row, column), value, "a variance, at least 0"));
        }
    }
    Ok(())
}

/// A number in a table: `f64`, or `f32`, which is widened.
pub trait Number: Copy + Into<f64> + 'static {
    #[doc(hidden)]
    fn widen_all(values: &[Self]) -> Cow<'_, [f64]>;
    #[doc(hidden)]
    fn matrix(view: MatRef<'_, Self>) -> Table<'_>;
}

impl Number for f64 {
    fn widen_all(values: &[f64]) -> Cow<'_, [f64]> {
        Cow::Borrowed(values)
    }
    fn matrix(view: MatRef<'_, f64>) -> Table<'_> {
        view.into()
    }
}

impl Number for f32 {
    fn widen_all(values: &[f32]) -> Cow<'_, [f64]> {
        values.iter().map(|&value| f64::from(value)).collect()
    }
    fn matrix(view: MatRef<'_, f32>) -> Table<'_> {
        let values = view.row_iter().flat_map(|row| row.iter().map(|&v| f64::from(v))).collect();
        Table(Storage::RowMajor { values, rows: view.nrows(), width: view.ncols() })
    }
}

/// One row of a table: an array, vector or slice of numbers, or a single number.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a row of `f64` or `f32` numbers",
    note = "write integers, category codes and task numbers too, as floats: `2.0`"
)]
pub trait Row: Sized {
    #[doc(hidden)]
    const WIDTH: Option<usize> = None;
    #[doc(hidden)]
    fn stack<'a>(rows: &'a [Self], argument: &'static str) -> Result<Table<'a>>;
}

fn contiguous<N: Number>(values: &[N], rows: usize, width: usize) -> Table<'_> {
    Table(Storage::RowMajor { values: N::widen_all(values), rows, width })
}

fn gather<N: Number>(rows: &[impl AsRef<[N]>], argument: &'static str) -> Result<Table<'static>> {
    let width = rows.first().map_or(0, |row| row.as_ref().len());
    if let Some(row) = rows.iter().position(|row| row.as_ref().len() != width) {
        let found = rows[row].as_ref().len();
        return Err(Error::Ragged { argument, row, expected: width, found });
    }
    let mut values = Vec::with_capacity(rows.len() * width);
    for row in rows {
        values.extend(row.as_ref().iter().map(|&value| value.into()));
    }
    Ok(Table(Storage::RowMajor { values: values.into(), rows: rows.len(), width }))
}

impl<N: Number> Row for N {
    const WIDTH: Option<usize> = Some(1);
    fn stack<'a>(rows: &'a [N], _: &'static str) -> Result<Table<'a>> {
        Ok(contiguous(rows, rows.len(), 1))
    }
}

impl<N: Number, const D: usize> Row for [N; D] {
    const WIDTH: Option<usize> = Some(D);
    fn stack<'a>(rows: &'a [Self], _: &'static str) -> Result<Table<'a>> {
        Ok(contiguous(rows.as_flattened(), rows.len(), D))
    }
}

impl<N: Number> Row for Vec<N> {
    fn stack<'a>(rows: &'a [Self], argument: &'static str) -> Result<Table<'a>> {
        gather(rows, argument)
    }
}

impl<N: Number> Row for &[N] {
    fn stack<'a>(rows: &'a [Self], argument: &'static str) -> Result<Table<'a>> {
        gather(rows, argument)
    }
}

macro_rules! sequence_of_rows {
    ($([$($generics:tt)*] $sequence:ty;)*) => {$(
        impl<$($generics)*> Rows for $sequence {
            const WIDTH: Option<usize> = R::WIDTH;
            fn table(&self, argument: &'static str) -> Result<Table<'_>> {
                R::stack(self, argument)
            }
        }
    )*};
}
sequence_of_rows! {
    [R: Row] [R];
    [R: Row] Vec<R>;
    [R: Row, const N: usize] [R; N];
}

impl<X: Rows + ?Sized> Rows for &X {
    const WIDTH: Option<usize> = X::WIDTH;
    fn table(&self, argument: &'static str) -> Result<Table<'_>> {
        X::table(self, argument)
    }
}

impl<N: Number> Rows for MatRef<'_, N> {
    fn table(&self, _: &'static str) -> Result<Table<'_>> {
        Ok(N::matrix(*self))
    }
}

impl<N: Number> Rows for Mat<N> {
    fn table(&self, _: &'static str) -> Result<Table<'_>> {
        Ok(N::matrix(self.as_ref()))
    }
}

/// A flat slice that holds rows one after another.
#[derive(Clone, Copy, Debug)]
pub struct Flat<'a, N = f64> {
    values: &'a [N],
    width: usize,
}

impl<'a, N: Number> Flat<'a, N> {
    /// Reads `values` as rows of `width` numbers.
    pub fn new(values: &'a [N], width: usize) -> Self {
        Self { values, width }
    }
}

impl<N: Number> Rows for Flat<'_, N> {
    fn table(&self, argument: &'static str) -> Result<Table<'_>> {
        let row = self.values.len().checked_div(self.width).ok_or(Error::Empty { argument })?;
        match self.values.len() % self.width {
            0 => Ok(contiguous(self.values, row, self.width)),
            found => Err(Error::Ragged { argument, row, expected: self.width, found }),
        }
    }
}

/// Resolves a list of distinct `indices` below `len`, where a negative one counts from the end.
pub fn resolve_indices(option: &'static str, indices: &[isize], len: usize) -> Result<Vec<usize>> {
    let resolve = |&index: &isize| {
        let position = if index < 0 { len.checked_add_signed(index) } else { Some(index as usize) };
        position.ok_or_else(|| Error::option(option, format!("{index} is out of range for {len}")))
    };
    let resolved = indices.iter().map(resolve).collect::<Result<Vec<_>>>()?;
    check_indices(option, &resolved, len)?;
    Ok(resolved)
}

/// Checks that `indices` are not empty, are distinct and lie below `len`.
pub fn check_indices(option: &'static str, indices: &[usize], len: usize) -> Result<()> {
    // A predictor checks its output this way, and must not allocate.
    if matches!(indices, [only] if *only < len) {
        return Ok(());
    }
    let mut sorted = indices.to_vec();
    sorted.sort_unstable();
    match (sorted.last(), sorted.windows(2).find(|pair| pair[0] == pair[1])) {
        (None, _) => Err(Error::option(option, "the list is empty")),
        (Some(last), _) if *last >= len => {
            Err(Error::option(option, format!("{last} is out of range for {len}")))
        }
        (_, Some(pair)) => Err(Error::option(option, format!("{} is repeated", pair[0]))),
        _ => Ok(()),
    }
}

/// Saves a `Mat<f64>` as a list of rows: `#[serde(with = "rows::serde_rows")]`.
pub mod serde_rows {
    use faer::Mat;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use super::Rows;

    /// Writes the rows.
    pub fn serialize<S: Serializer>(matrix: &Mat<f64>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(matrix.row_iter().map(|row| row.iter().collect::<Vec<_>>()))
    }

    /// Reads rows of equal width.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Mat<f64>, D::Error> {
        let rows = Vec::<Vec<f64>>::deserialize(deserializer)?;
        Ok(rows.finite("table").map_err(D::Error::custom)?.view().to_owned())
    }
}
