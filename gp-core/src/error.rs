use std::fmt;
use std::path::PathBuf;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong. Rows and columns count from 0.
#[derive(Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's summary names its fields")]
pub enum Error {
    /// `argument` has no rows, or its rows have no columns.
    Empty { argument: &'static str },
    /// `argument` holds NaN or an infinity.
    NotFinite { argument: &'static str, row: usize, column: usize, value: f64 },
    /// `argument` has `found` rows, columns or entries (the `unit`) instead of `expected`.
    Size { argument: &'static str, unit: &'static str, expected: usize, found: usize },
    /// A `row` of `argument` differs in width from the first.
    Ragged { argument: &'static str, row: usize, expected: usize, found: usize },
    /// A finite `value` does not meet a `requirement`, such as being positive or a known task.
    Domain { argument: &'static str, row: usize, column: usize, value: f64, requirement: String },
    /// An `option` of a component, a fit or a call has a `problem`.
    InvalidOption { option: &'static str, problem: String },
    /// The parameter `name` has a `problem` with its value, length, bounds or prior.
    InvalidParameter { name: String, problem: String },
    /// No parameter has this `name`; those in `known` exist.
    UnknownParameter { name: String, known: Vec<String> },
    /// `name` was given in units that a default transform would silently change.
    AmbiguousUnits { name: String },
    /// A covariance could not be factorised, even with `jitter` added to its diagonal.
    NotPositiveDefinite { jitter: f64 },
    /// A `quantity` overflowed or is undefined, although the arguments were finite.
    Overflow { quantity: &'static str },
    /// An iterative `method` did not reach its tolerance in `iterations`.
    NotConverged { method: &'static str, iterations: usize },
    /// `what` needs `bytes` of memory, more than there is; `advice` says what to do instead.
    TooLarge { what: &'static str, bytes: u128, advice: &'static str },
    /// Reading or writing `path` failed.
    Io { path: PathBuf, source: std::io::Error },
    /// A saved model is truncated or malformed.
    Format { problem: String },
    /// A saved model has format version `found`, and this release reads up to `supported`.
    NewerFormat { found: u64, supported: u64 },
    /// A saved model is of type `found`, not `expected`.
    WrongModel { expected: String, found: String },
}

impl Error {
    /// An [`Error::InvalidOption`].
    #[cold]
    pub fn option(option: &'static str, problem: impl fmt::Display) -> Self {
        Self::InvalidOption { option, problem: problem.to_string() }
    }

    /// An [`Error::Domain`] at `(row, column)`; `requirement` completes "must be ...".
    #[cold]
    pub fn domain(
        argument: &'static str,
        (row, column): (usize, usize),
        value: f64,
        requirement: impl fmt::Display,
    ) -> Self {
        Self::Domain { argument, row, column, value, requirement: requirement.to_string() }
    }

    /// An [`Error::Size`] unless the two sizes agree.
    #[inline]
    pub fn check_size(
        argument: &'static str,
        unit: &'static str,
        expected: usize,
        found: usize,
    ) -> Result<()> {
        if expected == found { Ok(()) } else { Err(Self::Size { argument, unit, expected, found }) }
    }

    /// An [`Error::Overflow`] unless all of a computed `quantity` is finite.
    #[inline]
    pub fn check_computed(quantity: &'static str, values: &[f64]) -> Result<()> {
        let finite = values.iter().fold(true, |finite, value| finite & value.is_finite());
        if finite { Ok(()) } else { Err(Self::Overflow { quantity }) }
    }

    /// Restates an error about a chunk of rows in terms of the caller's whole `argument`.
    #[cold]
    pub fn in_rows_of(mut self, name: &'static str, first_row: usize) -> Self {
        if let Self::NotFinite { argument, row, .. } | Self::Domain { argument, row, .. } =
            &mut self
        {
            (*argument, *row) = (name, *row + first_row);
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty { argument } => write!(f, "`{argument}` is empty"),
            Self::NotFinite { argument, row, column, value } => {
                write!(f, "`{argument}` is {value} at row {row}, column {column}")
            }
            Self::Size { argument, unit, expected, found } => {
                write!(f, "`{argument}` has {found} {unit}, expected {expected}")
            }
            Self::Ragged { argument, row, expected, found } => {
                write!(f, "row {row} of `{argument}` has {found} columns, but row 0 has {expected}")
            }
            Self::Domain { argument, row, column, value, requirement } => write!(
                f,
                "`{argument}` is {value} at row {row}, column {column}, but must be {requirement}"
            ),
            Self::InvalidOption { option, problem } => write!(f, "invalid `{option}`: {problem}"),
            Self::InvalidParameter { name, problem } => write!(f, "parameter `{name}`: {problem}"),
            Self::UnknownParameter { name, known } => {
                write!(f, "no parameter is named `{name}`; there are: {}", known.join(", "))
            }
            Self::AmbiguousUnits { name } => write!(
                f,
                "the units of `{name}` are ambiguous, because data are rescaled by default. Call \
                 `.raw_inputs()` on the builder if it is in your data's units, or `.normalize()` \
                 if it is a fraction of each column's range. A mean function also needs \
                 `.raw_outcomes()` or `.standardize()`"
            ),
            Self::NotPositiveDefinite { jitter } => {
                write!(f, "the covariance is not positive definite, even with jitter {jitter:e}")
            }
            Self::Overflow { quantity } => write!(f, "the {quantity} overflowed or is undefined"),
            Self::NotConverged { method, iterations } => {
                write!(f, "{method} did not converge in {iterations} iterations")
            }
            Self::TooLarge { what, bytes, advice } => {
                write!(f, "{what} needs {bytes} bytes, more memory than there is; {advice}")
            }
            Self::Io { path, source } => write!(f, "{}: {source}", path.display()),
            Self::Format { problem } => write!(f, "not a valid saved model: {problem}"),
            Self::NewerFormat { found, supported } => write!(
                f,
                "the file has format version {found}, but this release reads up to {supported}"
            ),
            Self::WrongModel { expected, found } => {
                write!(f, "the file holds a `{found}`, not a `{expected}`")
            }
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Io { source, .. } => Some(source),
            _ => None,
        }
    }
}
