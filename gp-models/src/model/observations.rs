use faer::MatRef;
use gp_core::rows::{Rows, Table, check_variances};
use gp_core::{Error, Result};

/// Checked data on the user's scale: `n x d` inputs, `n x m` outcomes and perhaps their `n x m`
/// noise variances.
///
/// ```
/// use gp_models::prelude::*;
///
/// let (x, y, y_var) = ([0.0, 0.5, 1.0], [1.0, 3.0, 2.0], [0.01, 0.04, 0.01]);
/// let gp = Gp::builder().fit_to(&Observations::new(&x, &y)?.with_variances(&y_var)?)?;
/// # Ok::<(), gp_models::Error>(())
/// ```
pub struct Observations<'a> {
    x: Table<'a>,
    y: Table<'a>,
    y_var: Option<Table<'a>>,
}

#[allow(clippy::len_without_is_empty)]
impl<'a> Observations<'a> {
    /// Checks that all numbers are finite and that the row counts agree.
    pub fn new(x: &'a (impl Rows + ?Sized), y: &'a (impl Rows + ?Sized)) -> Result<Self> {
        Self::from_tables(x.finite("x")?, y.finite("y")?)
    }

    /// Adds the noise variance of each outcome.
    pub fn with_variances(self, y_var: &'a (impl Rows + ?Sized)) -> Result<Self> {
        self.with_variance_table(y_var.table("y_var")?)
    }

    /// [`Self::new`] and [`Self::with_variances`] for matrix views.
    pub fn from_views(
        x: MatRef<'a, f64>,
        y: MatRef<'a, f64>,
        y_var: Option<MatRef<'a, f64>>,
    ) -> Result<Self> {
        x.finite("x")?;
        y.finite("y")?;
        let data = Self::from_tables(x.into(), y.into())?;
        match y_var {
            Some(y_var) => data.with_variance_table(y_var.into()),
            None => Ok(data),
        }
    }

    /// Views of data that were checked before.
    pub(crate) fn trusted(
        x: MatRef<'a, f64>,
        y: MatRef<'a, f64>,
        y_var: Option<MatRef<'a, f64>>,
    ) -> Self {
        Self { x: x.into(), y: y.into(), y_var: y_var.map(Table::from) }
    }

    fn from_tables(x: Table<'a>, y: Table<'a>) -> Result<Self> {
        Error::check_size("y", "rows", x.view().nrows(), y.view().nrows())?;
        Ok(Self { x, y, y_var: None })
    }

    fn with_variance_table(self, y_var: Table<'a>) -> Result<Self> {
        Error::check_size("y_var", "rows", self.len(), y_var.view().nrows())?;
        y_var.view().checked("y_var", self.y().ncols())?;
        check_variances("y_var", y_var.view())?;
        Ok(Self { y_var: Some(y_var), ..self })
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.x().nrows()
    }

    /// The inputs.
    pub fn x(&self) -> MatRef<'_, f64> {
        self.x.view()
    }

    /// The outcomes.
    pub fn y(&self) -> MatRef<'_, f64> {
        self.y.view()
    }

    /// The outcomes' noise variances, if known.
    pub fn y_var(&self) -> Option<MatRef<'_, f64>> {
        self.y_var.as_ref().map(Table::view)
    }

    /// The same inputs with `count` outputs from `first` on.
    ///
    /// # Panics
    /// If there are not that many.
    pub fn outputs(&self, first: usize, count: usize) -> Observations<'_> {
        let y_var = self.y_var().map(|y_var| y_var.subcols(first, count));
        Observations::trusted(self.x(), self.y().subcols(first, count), y_var)
    }

    /// An error unless there is a row, an input column and an outcome column.
    pub fn require_data(&self) -> Result<()> {
        match (self.x().shape(), self.y().ncols()) {
            ((0, _) | (_, 0), _) => Err(Error::Empty { argument: "x" }),
            (_, 0) => Err(Error::Empty { argument: "y" }),
            _ => Ok(()),
        }
    }

    /// An error unless rows have this many inputs and outputs.
    pub fn require_shape(&self, width: usize, outputs: usize) -> Result<()> {
        Error::check_size("x", "columns", width, self.x().ncols())?;
        Error::check_size("y", "columns", outputs, self.y().ncols())
    }
}
