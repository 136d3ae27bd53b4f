use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use super::{Entry, Params, Path, Settings};
use crate::{Error, Result};

/// Reading, changing and checking the parameters of any [`Params`].
///
/// A name is a parameter (`inner.lengthscale`), one entry of it (`inner.lengthscale[2]`), or a
/// component (`inner`), which stands for all entries below it.
pub trait Named: Params {
    /// The name of every entry, in flat order.
    fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        self.visit(&Path::ROOT, &mut |path, entry| {
            names.extend((0..entry.values.len()).map(|index| path.entry(index, entry.is_vector)));
        });
        names
    }

    /// The value of every entry, in flat order.
    fn flat(&self) -> Vec<f64> {
        let mut flat = Vec::new();
        self.visit(&Path::ROOT, &mut |_, entry| flat.extend(entry.values));
        flat
    }

    /// Overwrites every entry, without checking bounds.
    ///
    /// # Panics
    /// If there are fewer than [`Params::count`] values.
    fn set_flat(&mut self, mut flat: &[f64]) {
        self.visit_mut(&Path::ROOT, &mut |_, entry| {
            let (own, rest) = flat.split_at(entry.values.len());
            entry.values.copy_from_slice(own);
            flat = rest;
        });
    }

    /// Each parameter's name with its place in the flat order.
    fn layout(&self) -> Vec<(String, Range<usize>)> {
        let (mut layout, mut end) = (Vec::new(), 0);
        self.visit(&Path::ROOT, &mut |path, entry| {
            layout.push((path.to_string(), end..end + entry.values.len()));
            end += entry.values.len();
        });
        layout
    }

    /// The values under `name`.
    fn get(&self, name: &str) -> Result<Vec<f64>> {
        let flat = self.flat();
        Ok(positions(self.layout(), name)?.into_iter().map(|position| flat[position]).collect())
    }

    /// Sets the values under `name`; a single value fills them all. An error changes nothing.
    fn set(&mut self, name: &str, values: &[f64]) -> Result<()> {
        let count = self.get(name)?.len();
        if values.len() != count && values.len() != 1 {
            return Err(invalid(name, format!("{} values for {count} entries", values.len())));
        }
        let (mut next, mut problem) = (values.iter().cycle(), None);
        edit(self, name, |_, settings, _| {
            let found = next.next().and_then(|&value| settings.problem_with(value));
            problem = problem.take().or(found);
        })?;
        problem.map_or(Ok(()), |problem| Err(invalid(name, problem)))?;
        let mut next = values.iter().copied().cycle();
        edit(self, name, |value, settings, _| {
            *value = next.next().unwrap_or(*value);
            settings.customised = true;
        })
    }

    /// Bounds all entries of the parameters under `name`, moving values inside if need be.
    fn set_bounds(&mut self, name: &str, lower: f64, upper: f64) -> Result<()> {
        if name.ends_with(']') {
            return Err(invalid(name, "all entries of a parameter share its bounds".into()));
        } else if !(lower <= upper) {
            return Err(invalid(name, format!("the bounds [{lower}, {upper}] are empty")));
        }
        edit(self, name, |value, settings, _| {
            *value = value.clamp(lower, upper);
            settings.set_bounds(lower, upper);
            settings.customised = true;
        })
    }

    /// Makes fits leave the entries under `name` alone.
    fn freeze(&mut self, name: &str) -> Result<()> {
        edit(self, name, |_, settings, index| settings.set_frozen(index, true))
    }

    /// Undoes [`Self::freeze`].
    fn unfreeze(&mut self, name: &str) -> Result<()> {
        edit(self, name, |_, settings, index| settings.set_frozen(index, false))
    }

    /// The sum of the log priors.
    fn log_prior(&self) -> f64 {
        self.add_log_prior(&mut vec![0.0; self.count()])
    }

    /// Checks that names are unique, priors valid, and values finite and within their bounds.
    fn validate(&self) -> Result<()> {
        let (mut seen, mut first_error) = (BTreeSet::new(), None);
        self.visit(&Path::ROOT, &mut |path, entry| {
            first_error = first_error.take().or_else(|| check(path, entry, &mut seen).err());
        });
        first_error.map_or(Ok(()), Err)
    }

    /// The first length whose value, bounds or prior the caller chose.
    fn customised_length(&self) -> Option<String> {
        let mut found = None;
        self.visit(&Path::ROOT, &mut |path, entry| {
            if entry.settings.is_length && entry.settings.customised {
                found.get_or_insert_with(|| path.to_string());
            }
        });
        found
    }

    /// [`Params::structure`] with the kinds of prior, which together identify a saved type.
    fn signature(&self) -> String {
        let mut priors = Vec::new();
        self.visit(&Path::ROOT, &mut |_, entry| {
            priors.extend(entry.prior.is_proper().then(|| entry.prior.name()));
        });
        if priors.is_empty() {
            return self.structure();
        }
        format!("{} with priors {}", self.structure(), priors.join(", "))
    }

    /// One indented line for each parameter.
    fn summary(&self) -> String {
        let width = self.layout().iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        let mut text = String::new();
        self.visit(&Path::ROOT, &mut |path, entry| {
            let _ = writeln!(text, "  {:width$}  {}", path.to_string(), show(entry));
        });
        text
    }
}

impl<P: Params + ?Sized> Named for P {}

fn invalid(name: &str, problem: String) -> Error {
    Error::InvalidParameter { name: name.to_owned(), problem }
}

fn check(path: &Path<'_>, entry: Entry<'_>, seen: &mut BTreeSet<String>) -> Result<()> {
    let name = path.to_string();
    entry.prior.check().map_err(|error| invalid(&name, format!("its prior has an {error}")))?;
    for (index, &value) in entry.values.iter().enumerate() {
        if let Some(problem) = entry.settings.problem_with(value) {
            return Err(invalid(&path.entry(index, entry.is_vector), problem));
        }
    }
    match seen.replace(name) {
        Some(name) => Err(invalid(&name, "two parameters have this name".into())),
        None => Ok(()),
    }
}

/// The flat positions, ascending, that `name` stands for.
fn positions(layout: Vec<(String, Range<usize>)>, name: &str) -> Result<Vec<usize>> {
    let indexed = name.strip_suffix(']').and_then(|name| name.rsplit_once('['));
    let matches = |(path, range): &(String, Range<usize>)| match indexed {
        Some((stem, index)) if stem == path => {
            range.clone().nth(index.parse().ok()?).map(|position| position..position + 1)
        }
        _ => {
            let rest = path.strip_prefix(name)?;
            (rest.is_empty() || rest.starts_with('.')).then(|| range.clone())
        }
    };
    let ranges: Vec<_> = layout.iter().filter_map(matches).collect();
    if ranges.is_empty() {
        let known = layout.into_iter().map(|(path, _)| path).collect();
        return Err(Error::UnknownParameter { name: name.to_owned(), known });
    }
    Ok(ranges.into_iter().flatten().collect())
}

/// Calls `change` with the value, settings and index of each entry under `name`.
fn edit<P: Params + ?Sized>(
    params: &mut P,
    name: &str,
    mut change: impl FnMut(&mut f64, &mut Settings, usize),
) -> Result<()> {
    let (chosen, mut position) = (positions(params.layout(), name)?, 0);
    params.visit_mut(&Path::ROOT, &mut |_, entry| {
        for (index, value) in entry.values.iter_mut().enumerate() {
            if chosen.binary_search(&position).is_ok() {
                change(value, entry.settings, index);
            }
            position += 1;
        }
    });
    Ok(())
}

fn show(entry: Entry<'_>) -> String {
    const MOST_SHOWN: usize = 24;
    let number = |(index, value): (usize, &f64)| {
        let mark = if entry.settings.is_frozen(index) { " (frozen)" } else { "" };
        let plain = *value == 0.0 || (1e-2..1e5).contains(&value.abs());
        if plain { format!("{value:.4}{mark}") } else { format!("{value:.3e}{mark}") }
    };
    let mut shown: Vec<_> = entry.values.iter().enumerate().take(MOST_SHOWN).map(number).collect();
    if entry.values.len() > MOST_SHOWN {
        shown.push(format!("and {} more", entry.values.len() - MOST_SHOWN));
    }
    if entry.is_vector { format!("[{}]", shown.join(", ")) } else { shown.concat() }
}
