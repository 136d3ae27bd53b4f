//! Moving fitted values by name into a model on other data.

use std::collections::{BTreeMap, BTreeSet};

use faer::MatRef;
use gp_core::params::{Named, Params};
use gp_core::transform::{InputTransforms, OutcomeTransforms};
use gp_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Persist;

const INPUT_STATISTICS: [&str; 2] = ["origin", "unit"];
const OUTCOME_STATISTICS: [&str; 2] = ["mean", "deviation"];

/// Reading a model's fitted values by name, and loading them into another of the same structure.
///
/// ```
/// use gp_models::prelude::*;
///
/// let (x, y) = ([0.0, 0.3, 0.6, 1.0], [0.1, 0.9, 0.4, -0.7]);
/// let state = SingleTaskGp::fit(&x, &y)?.named_state();
///
/// // A fold of a cross-validation, with the full model's parameters and scale.
/// let fold = Gp::builder().build(&x[1..], &y[1..])?.with_state(&state)?;
/// assert_eq!(fold.named_state(), state);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` cannot load values by name")]
pub trait Transfer: Sized {
    /// Adds every value to `state`, with `prefix` before its name.
    fn export(&self, prefix: &str, state: &mut NamedState);

    /// The model on this one's data with the values under `prefix`, all caches recomputed.
    fn import(&self, prefix: &str, source: &mut Import<'_>) -> Result<Self>;

    /// The parameters and the transforms' statistics.
    fn named_state(&self) -> NamedState {
        let mut state = NamedState::default();
        self.export("", &mut state);
        state
    }

    /// The model on this one's data with the parameters and statistics of `state`, which must have
    /// exactly this model's names.
    fn with_state(&self, state: &NamedState) -> Result<Self> {
        Ok(self.load_state(state, LoadOptions::default())?.0)
    }

    /// [`Self::with_state`] with options. Values of the wrong length or out of their bounds are
    /// always an error.
    fn load_state(&self, state: &NamedState, options: LoadOptions) -> Result<(Self, LoadReport)> {
        let mut source = Import { state, options, seen: BTreeSet::new(), missing: Vec::new() };
        let model = self.import("", &mut source)?;
        let Import { seen, missing, .. } = source;
        let unknown: Vec<_> =
            state.0.keys().filter(|&name| !seen.contains(name)).cloned().collect();
        if let Some(name) = unknown.first().filter(|_| options.strict) {
            let known = seen.into_iter().collect();
            return Err(Error::UnknownParameter { name: name.clone(), known });
        }
        Ok((model, LoadReport { missing, unknown }))
    }
}

/// How [`Transfer::load_state`] treats a state. Both are on by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadOptions {
    /// Whether the state's transform statistics are loaded. If not, they are learned from the
    /// receiving model's own data.
    pub keep_transforms: bool,
    /// Whether a missing or unknown name is an error. If not, it goes in the report.
    pub strict: bool,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self { keep_transforms: true, strict: true }
    }
}

/// The names that a lenient [`Transfer::load_state`] could not match.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadReport {
    /// The model has them and the state does not, so they keep their values.
    pub missing: Vec<String>,
    /// The state has them and the model does not.
    pub unknown: Vec<String>,
}

/// Parameters and transform statistics by name. It holds no data, and is a plain JSON object of
/// lists of numbers, so other programs can write it.
///
/// | name | values |
/// |---|---|
/// | as a model prints it, such as `kernel.lengthscale` | natural values |
/// | `input.i.origin`, `input.i.unit` | of input step `i`, which reads `(x - origin) / unit` |
/// | `outcome.i.mean`, `outcome.i.deviation` | of outcome step `i`, for each output or stratum |
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct NamedState(BTreeMap<String, Vec<f64>>);

impl NamedState {
    /// The values of `name`.
    pub fn get(&self, name: &str) -> Option<&[f64]> {
        self.0.get(name).map(Vec::as_slice)
    }

    /// Sets the values of `name`.
    pub fn insert(&mut self, name: impl Into<String>, values: impl Into<Vec<f64>>) {
        self.0.insert(name.into(), values.into());
    }

    /// Takes `name` out.
    pub fn remove(&mut self, name: &str) -> Option<Vec<f64>> {
        self.0.remove(name)
    }

    /// Each name with its values, in alphabetical order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[f64])> {
        self.0.iter().map(|(name, values)| (name.as_str(), values.as_slice()))
    }

    /// Adds each parameter of `params`.
    pub fn add_params(&mut self, prefix: &str, params: &impl Params) {
        let flat = params.flat();
        for (name, range) in params.layout().into_iter().filter(|(_, range)| !range.is_empty()) {
            self.insert(format!("{prefix}{name}"), &flat[range]);
        }
    }

    /// Adds the statistics of each input step that has any.
    pub fn add_input_statistics(&mut self, prefix: &str, chain: &InputTransforms) {
        for (i, step) in chain.steps().iter().enumerate() {
            self.add_pairs(&format!("{prefix}input.{i}."), INPUT_STATISTICS, step.statistics());
        }
    }

    /// Adds the statistics of each outcome step that has any.
    pub fn add_outcome_statistics(&mut self, prefix: &str, chain: &OutcomeTransforms) {
        for (i, step) in chain.steps().iter().enumerate() {
            let stem = format!("{prefix}outcome.{i}.");
            self.add_pairs(&stem, OUTCOME_STATISTICS, &step.statistics());
        }
    }

    fn add_pairs(&mut self, stem: &str, [first, second]: [&str; 2], pairs: &[(f64, f64)]) {
        if !pairs.is_empty() {
            let (firsts, seconds): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
            self.insert(format!("{stem}{first}"), firsts);
            self.insert(format!("{stem}{second}"), seconds);
        }
    }
}

impl<N: Into<String>, V: Into<Vec<f64>>> FromIterator<(N, V)> for NamedState {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(entries: I) -> Self {
        Self(entries.into_iter().map(|(name, values)| (name.into(), values.into())).collect())
    }
}

impl Persist for NamedState {
    type State = Self;
    const KIND: &'static str = "named_state";

    fn state(&self) -> Self {
        self.clone()
    }

    fn signature(_: &Self) -> String {
        String::new()
    }

    fn restore(state: Self) -> Result<Self> {
        Ok(state)
    }
}

/// A [`NamedState`] being read by [`Transfer::import`], which notes the names that are asked for.
#[derive(Debug)]
pub struct Import<'a> {
    state: &'a NamedState,
    options: LoadOptions,
    seen: BTreeSet<String>,
    missing: Vec<String>,
}

impl Import<'_> {
    /// Whether the state has a name that starts with `prefix`.
    pub fn has_prefix(&self, prefix: &str) -> bool {
        let next = self.state.0.range(prefix.to_owned()..).next();
        next.is_some_and(|(name, _)| name.starts_with(prefix))
    }

    /// Overwrites `values` by those of `name`, unless it is missing and that is allowed.
    pub fn read(&mut self, name: String, values: &mut [f64]) -> Result<()> {
        let problem = match self.state.get(&name) {
            None if self.options.strict => Some("the state has no values for it".to_owned()),
            None => {
                self.missing.push(name.clone());
                None
            }
            Some(given) if given.len() != values.len() => {
                Some(format!("{} values for {} entries", given.len(), values.len()))
            }
            Some(given) => {
                values.copy_from_slice(given);
                given.iter().find(|value| !value.is_finite()).map(|v| format!("{v} is not finite"))
            }
        };
        match problem {
            Some(problem) => Err(Error::InvalidParameter { name, problem }),
            None => {
                self.seen.insert(name);
                Ok(())
            }
        }
    }

    /// Reads each parameter of `params`, and checks them against their bounds.
    pub fn read_params(&mut self, prefix: &str, params: &mut impl Params) -> Result<()> {
        let mut flat = params.flat();
        for (name, range) in params.layout().into_iter().filter(|(_, range)| !range.is_empty()) {
            self.read(format!("{prefix}{name}"), &mut flat[range])?;
        }
        params.set_flat(&flat);
        params.validate().map_err(|mut error| {
            if let Error::InvalidParameter { name, .. } = &mut error {
                name.insert_str(0, prefix);
            }
            error
        })
    }

    /// The steps of `chain` with the state's statistics, or with those of the rows `x`.
    pub fn input_transforms(
        &mut self,
        prefix: &str,
        chain: &InputTransforms,
        x: MatRef<'_, f64>,
    ) -> Result<InputTransforms> {
        let chain =
            if self.options.keep_transforms { chain.clone() } else { chain.relearned(x)? };
        self.input_statistics(prefix, chain)
    }

    /// `chain` with the state's statistics, or with its own.
    pub(crate) fn input_statistics(
        &mut self,
        prefix: &str,
        mut chain: InputTransforms,
    ) -> Result<InputTransforms> {
        for i in 0..chain.steps().len() {
            let own = chain.steps()[i].statistics().to_vec();
            let pairs = self.read_pairs(&format!("{prefix}input.{i}."), INPUT_STATISTICS, own)?;
            chain.set_statistics(i, &pairs)?;
        }
        Ok(chain)
    }

    /// The steps of `chain` with the state's statistics, or with those of the outcomes `y` at `x`.
    pub fn outcome_transforms(
        &mut self,
        prefix: &str,
        chain: &OutcomeTransforms,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
    ) -> Result<OutcomeTransforms> {
        let keep = self.options.keep_transforms;
        self.outcome_statistics(prefix, if keep { chain.clone() } else { chain.relearned(x, y)? })
    }

    /// `chain` with the state's statistics, or with its own.
    pub(crate) fn outcome_statistics(
        &mut self,
        prefix: &str,
        mut chain: OutcomeTransforms,
    ) -> Result<OutcomeTransforms> {
        for i in 0..chain.steps().len() {
            let own = chain.steps()[i].statistics();
            let pairs =
                self.read_pairs(&format!("{prefix}outcome.{i}."), OUTCOME_STATISTICS, own)?;
            chain.set_statistics(i, &pairs)?;
        }
        Ok(chain)
    }

    fn read_pairs(
        &mut self,
        stem: &str,
        names: [&str; 2],
        own: Vec<(f64, f64)>,
    ) -> Result<Vec<(f64, f64)>> {
        let [first, second] = names.map(|name| format!("{stem}{name}"));
        if !self.options.keep_transforms {
            self.seen.extend([first, second]);
            return Ok(own);
        } else if own.is_empty() {
            return Ok(own);
        }
        let (mut firsts, mut seconds): (Vec<_>, Vec<_>) = own.into_iter().unzip();
        self.read(first, &mut firsts)?;
        self.read(second, &mut seconds)?;
        Ok(firsts.into_iter().zip(seconds).collect())
    }
}
