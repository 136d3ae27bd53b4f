use faer::{Mat, MatRef};
use gp_core::linalg::check_memory;
use gp_core::params::{Coordinate, Entry, Named, Params, Path};
use gp_core::random::seeded;
use gp_core::rows::Rows;
use gp_core::{Error, Result};

/// Tries at a prior's draw that lies within its parameter's bounds.
const TRIES: usize = 10_000;

/// Draws of hyperparameters by name, at their natural values on the scale of the transformed data.
/// Each parameter has a table with a row for each draw and a column for each entry.
///
/// ```
/// use gp_models::bayesian::Draws;
///
/// let draws = Draws::new()
///     .with("kernel.lengthscale", &[[0.3, 2.0], [0.4, 1.5], [0.2, 3.0]])?
///     .with("mean.constant", &[0.0, 0.1, -0.1])?;
/// assert_eq!(draws.count(), 3);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Draws {
    tables: Vec<(String, Mat<f64>)>,
    count: usize,
}

impl Draws {
    /// No parameters yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds or replaces the parameter `name`, which must have as many draws as the others.
    pub fn with(mut self, name: &str, draws: impl Rows) -> Result<Self> {
        let draws = draws.finite("draws")?.view().to_owned();
        self.tables.retain(|(other, _)| other != name);
        if !self.tables.is_empty() && draws.nrows() != self.count {
            let problem = format!("it has {} draws, and the others {}", draws.nrows(), self.count);
            return Err(invalid(name, problem));
        }
        self.count = draws.nrows();
        self.tables.push((name.to_owned(), draws));
        Ok(self)
    }

    /// `count` independent draws of `params` from their priors, cut to their bounds. Frozen entries
    /// keep their values; any other without a prior is an error.
    pub fn from_prior(params: &impl Params, count: usize, seed: u64) -> Result<Self> {
        params.validate()?;
        check_memory::<f64>("the draws", count as u128 * params.count() as u128, "ask for fewer")?;
        let (rng, mut tables, mut error) = (&mut seeded(seed), Vec::new(), None);
        params.visit(&Path::ROOT, &mut |path, entry| {
            let mut table = Mat::from_fn(count, entry.values.len(), |_, j| entry.values[j]);
            for j in (0..entry.values.len()).filter(|&j| !entry.settings.is_frozen(j)) {
                let drawn = interval(path, entry, j).and_then(|(lower, upper)| {
                    table.col_as_slice_mut(j).iter_mut().try_for_each(|value| {
                        let mut tries = (0..TRIES).filter_map(|_| entry.prior.sample(rng));
                        *value = tries.find(|x| (lower..=upper).contains(x)).ok_or_else(|| {
                            invalid(&path.to_string(), "its prior gives no draw within its bounds")
                        })?;
                        Ok(())
                    })
                });
                error = error.take().or(drawn.err());
            }
            tables.push((path.to_string(), table));
        });
        error.map_or(Ok(Self { tables, count }), Err)
    }

    /// Names the `rows`, each of which holds all entries of `params` in flat order.
    pub(crate) fn from_flat(params: &impl Params, rows: &[Vec<f64>]) -> Self {
        let table = |(name, range): (String, std::ops::Range<usize>)| {
            (name, Mat::from_fn(rows.len(), range.len(), |s, j| rows[s][range.start + j]))
        };
        Self { tables: params.layout().into_iter().map(table).collect(), count: rows.len() }
    }

    /// The number of draws.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The parameters' names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tables.iter().map(|(name, _)| name.as_str())
    }

    /// The draws of the parameter `name`, one a row.
    pub fn get(&self, name: &str) -> Result<MatRef<'_, f64>> {
        self.find(name).ok_or_else(|| Error::UnknownParameter {
            name: name.to_owned(),
            known: self.names().map(str::to_owned).collect(),
        })
    }

    fn find(&self, name: &str) -> Option<MatRef<'_, f64>> {
        self.tables.iter().find(|(other, _)| other == name).map(|(_, table)| table.as_ref())
    }

    /// Each draw in the flat order of `params`. Only frozen parameters may be left out.
    pub(crate) fn to_flat(&self, params: &impl Params) -> Result<Vec<Vec<f64>>> {
        let known: Vec<_> = params.layout().into_iter().map(|(name, _)| name).collect();
        if self.count == 0 {
            return Err(Error::Empty { argument: "draws" });
        } else if let Some(name) = self.names().find(|name| !known.iter().any(|k| k == name)) {
            return Err(Error::UnknownParameter { name: name.to_owned(), known });
        }
        let (mut rows, mut error) = (vec![Vec::new(); self.count], None);
        params.visit(&Path::ROOT, &mut |path, entry| {
            error = error.take().or_else(|| self.append(&path.to_string(), entry, &mut rows).err());
        });
        error.map_or(Ok(rows), Err)
    }

    fn append(&self, name: &str, entry: Entry<'_>, rows: &mut [Vec<f64>]) -> Result<()> {
        let len = entry.values.len();
        let Some(table) = self.find(name) else {
            if !(0..len).all(|j| entry.settings.is_frozen(j)) {
                return Err(invalid(name, "it has no draws"));
            }
            rows.iter_mut().for_each(|row| row.extend(entry.values));
            return Ok(());
        };
        if table.ncols() != len {
            return Err(invalid(name, format!("a draw has {} entries, not {len}", table.ncols())));
        }
        let (lower, upper) = allowed(entry);
        for (s, (row, draw)) in rows.iter_mut().zip(table.row_iter()).enumerate() {
            if let Some(value) = draw.iter().find(|value| !(lower..=upper).contains(*value)) {
                return Err(invalid(name, format!("{value}, in draw {s}, is out of its range")));
            }
            row.extend(draw.iter());
        }
        Ok(())
    }
}

fn invalid(name: &str, problem: impl ToString) -> Error {
    Error::InvalidParameter { name: name.to_owned(), problem: problem.to_string() }
}

/// The closed interval in which a parameter's bounds and its prior's support overlap.
fn allowed(entry: Entry<'_>) -> (f64, f64) {
    let (bounds, support) = (entry.settings.bounds(), entry.prior.support());
    let positive = entry.settings.coordinate == Coordinate::Log;
    let floor = if positive { f64::MIN_POSITIVE } else { f64::NEG_INFINITY };
    (bounds.0.max(support.0).max(floor), bounds.1.min(support.1))
}

/// Where entry `index` of a parameter can be drawn. An error names it if it has no proper prior.
pub(super) fn interval(path: &Path<'_>, entry: Entry<'_>, index: usize) -> Result<(f64, f64)> {
    let (lower, upper) = allowed(entry);
    let problem = if !entry.prior.is_proper() {
        "it has no proper prior, so it cannot be sampled; give it one or freeze it"
    } else if !(lower <= upper) {
        "its prior is zero at every value that it may take"
    } else {
        return Ok((lower, upper));
    };
    Err(invalid(&path.entry(index, entry.is_vector), problem))
}
