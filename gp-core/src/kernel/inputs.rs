use faer::MatRef;

use crate::{Error, Result};

/// Points as a kernel, mean or likelihood sees them: transformed rows, perhaps only some of their
/// columns, and the same rows before the transforms.
#[derive(Clone, Copy, Debug)]
pub struct Inputs<'a> {
    x: MatRef<'a, f64>,
    raw: MatRef<'a, f64>,
    /// The place of `x` among all the rows that were made of `raw`, and their number.
    first: usize,
    made: usize,
    columns: Option<&'a [usize]>,
    is_as_given: bool,
}

#[allow(clippy::len_without_is_empty)]
impl<'a> Inputs<'a> {
    /// Rows whose form on the user's scale is not at hand, such as inducing points. They stand in
    /// for it.
    #[inline]
    pub fn new(x: MatRef<'a, f64>) -> Self {
        Self { x, raw: x, first: 0, made: x.nrows(), columns: None, is_as_given: false }
    }

    /// Transformed rows `x` with their `raw` form. Each raw row may have become several consecutive
    /// ones; `raw` is dropped if it has another width.
    #[inline]
    pub fn transformed(x: MatRef<'a, f64>, raw: MatRef<'a, f64>) -> Self {
        let copied = || x.nrows() > 0 && x.nrows().is_multiple_of(raw.nrows());
        let matches = raw.ncols() == x.ncols() && (raw.nrows() == x.nrows() || copied());
        let is_as_given = std::ptr::eq(x.as_ptr(), raw.as_ptr());
        Self { raw: if matches { raw } else { x }, is_as_given, ..Self::new(x) }
    }

    /// Whether the rows are known to be the user's own: they are their `raw` form.
    #[inline]
    pub fn is_as_given(&self) -> bool {
        self.is_as_given
    }

    /// The number of points.
    #[inline]
    pub fn len(&self) -> usize {
        self.x.nrows()
    }

    /// The number of columns in view.
    #[inline]
    pub fn width(&self) -> usize {
        self.columns.map_or(self.x.ncols(), <[usize]>::len)
    }

    /// The place in the whole row of a `column` in view.
    #[inline]
    pub fn source(&self, column: usize) -> usize {
        self.columns.map_or(column, |columns| columns[column])
    }

    /// One transformed value.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.x[(row, self.source(column))]
    }

    /// One value on the user's scale.
    #[inline]
    pub fn raw(&self, row: usize, column: usize) -> f64 {
        let row = self.first + row;
        let row =
            if self.made == self.raw.nrows() { row } else { row / (self.made / self.raw.nrows()) };
        self.raw[(row, self.source(column))]
    }

    /// The transformed values of one column.
    #[inline]
    pub fn column(&self, column: usize) -> faer::ColRef<'a, f64> {
        self.x.col(self.source(column))
    }

    /// Some consecutive points.
    #[inline]
    pub fn rows(self, first: usize, len: usize) -> Self {
        Self { x: self.x.subrows(first, len), first: self.first + first, ..self }
    }

    /// Writes the [sources](Self::source) of `columns` to `sources`, which a bound kernel keeps to
    /// pass to [`Self::select`] and [`Gradient::select`](super::Gradient::select).
    pub fn resolve(&self, columns: &[usize], sources: &mut Vec<usize>) {
        sources.clear();
        sources.extend(columns.iter().map(|&column| self.source(column)));
    }

    /// A view of these places in the whole row.
    #[inline]
    pub fn select(self, sources: &'a [usize]) -> Self {
        Self { columns: Some(sources), ..self }
    }

    /// [Rejects](Self::reject) the first transformed value that `allowed` refuses.
    pub fn require(&self, allowed: impl Fn(f64) -> bool, requirement: &str) -> Result<()> {
        (0..self.width()).try_for_each(|column| {
            let refused = self.column(column).iter().position(|&value| !allowed(value));
            refused.map_or(Ok(()), |row| Err(self.reject(row, column, requirement)))
        })
    }

    /// [`Self::require`] for `[0, 1]`, with room for rounding.
    pub fn require_unit_interval(&self, requirement: &str) -> Result<()> {
        const SLACK: f64 = 1e-6;
        self.require(|value| (-SLACK..=1.0 + SLACK).contains(&value), requirement)
    }

    /// The error for a value that does not meet a `requirement`, which completes "must be ...".
    #[cold]
    pub fn reject(&self, row: usize, column: usize, requirement: impl std::fmt::Display) -> Error {
        Error::domain("x", (row, self.source(column)), self.raw(row, column), requirement)
    }
}

/// What a column means to a kernel. Default normalisation touches only continuous columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A real number.
    Continuous,
    /// A category's code.
    Category,
    /// A task's number.
    Task,
    /// A fidelity in `[0, 1]`.
    Fidelity,
    /// A value that switches other columns on.
    Parent,
}

/// The columns offered to [`Kernel::check`](super::Kernel::check).
#[derive(Debug)]
pub struct Columns<'a> {
    roles: &'a mut [Role],
    sources: Vec<usize>,
}

impl<'a> Columns<'a> {
    /// All columns of a row.
    pub fn new(roles: &'a mut [Role]) -> Self {
        Self { sources: (0..roles.len()).collect(), roles }
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.sources.len()
    }

    /// The same columns, to pass to a part.
    pub fn reborrow(&mut self) -> Columns<'_> {
        Columns { roles: self.roles, sources: self.sources.clone() }
    }

    /// Some of the columns; an error names `option` if one is out of range or repeated.
    pub fn select(&mut self, option: &'static str, columns: &[usize]) -> Result<Columns<'_>> {
        crate::rows::check_indices(option, columns, self.width())?;
        let sources = columns.iter().map(|&column| self.sources[column]).collect();
        Ok(Columns { roles: self.roles, sources })
    }

    /// Gives a `column` its role.
    pub fn mark(&mut self, column: usize, role: Role) {
        self.roles[self.sources[column]] = role;
    }

    /// Checks that the vector parameter `name` has an entry for each column, or one if `shared`.
    pub fn check_entries(&self, name: &str, entries: usize, shared: bool) -> Result<()> {
        if entries == if shared { 1 } else { self.width() } {
            return Ok(());
        }
        let problem = format!("it has {entries} entries for {} columns", self.width());
        Err(Error::InvalidParameter { name: name.to_owned(), problem })
    }
}
