use std::collections::BTreeSet;

use generic_array::{ArrayLength, GenericArray};
use serde::{Deserialize, Serialize};

use super::{Entry, EntryMut, Params, Path, SingleParam};
use crate::prior::{NoPrior, Prior};

/// A hyperparameter: its natural value, its bounds, whether it is frozen, and its prior `P`.
///
/// Nothing is checked until a model is built, which reports a bad parameter by name.
///
/// ```
/// use gp_core::{params::Param, prior::Gamma};
///
/// let power = Param::positive(1.0).bounded(0.1, 10.0).with_prior(Gamma::new(3.0, 3.0));
/// assert_eq!(power.value(), 1.0);
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Param<P = NoPrior, V = f64> {
    value: V,
    settings: Settings,
    prior: P,
}

/// A parameter with a run-time number of entries, which share its bounds and prior.
pub type ParamVec<P = NoPrior> = Param<P, Vec<f64>>;

/// What a [`Param`] keeps its entries in: `f64`, `Vec<f64>` or a `GenericArray`.
pub trait Storage: Clone + Send + Sync {
    /// Whether entries are named with an index.
    const IS_VECTOR: bool = true;
    /// The number of entries, if the type fixes it.
    const LEN: Option<usize>;
    /// The entries.
    fn entries(&self) -> &[f64];
    /// The entries, to change.
    fn entries_mut(&mut self) -> &mut [f64];
}

impl Storage for f64 {
    const IS_VECTOR: bool = false;
    const LEN: Option<usize> = Some(1);
    fn entries(&self) -> &[f64] {
        std::slice::from_ref(self)
    }
    fn entries_mut(&mut self) -> &mut [f64] {
        std::slice::from_mut(self)
    }
}

impl Storage for Vec<f64> {
    const LEN: Option<usize> = None;
    fn entries(&self) -> &[f64] {
        self
    }
    fn entries_mut(&mut self) -> &mut [f64] {
        self
    }
}

impl<D: ArrayLength> Storage for GenericArray<f64, D> {
    const LEN: Option<usize> = Some(D::USIZE);
    fn entries(&self) -> &[f64] {
        self
    }
    fn entries_mut(&mut self) -> &mut [f64] {
        self
    }
}

/// The coordinate in which an optimiser moves a parameter. It changes the path, not the optimum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coordinate {
    /// The logarithm, inside the bounds. The value stays positive.
    Log,
    /// The value itself, inside the bounds, which it can reach exactly.
    Linear,
    /// `ρ` in `value = lower + ln(1 + e^ρ)`.
    Softplus,
}

/// Everything about a parameter but its value and prior.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    // Open bounds are `None`, since JSON has no infinity.
    lower: Option<f64>,
    upper: Option<f64>,
    /// How optimisers move it.
    pub coordinate: Coordinate,
    frozen: BTreeSet<usize>,
    /// Whether it is measured in the units of the inputs.
    pub is_length: bool,
    /// Whether the caller, not a preset, chose its value, bounds or prior.
    pub customised: bool,
}

impl Settings {
    /// The closed interval of allowed values; an open side is infinite.
    pub fn bounds(&self) -> (f64, f64) {
        (self.lower.unwrap_or(f64::NEG_INFINITY), self.upper.unwrap_or(f64::INFINITY))
    }

    /// Replaces the bounds.
    pub fn set_bounds(&mut self, lower: f64, upper: f64) {
        self.lower = (lower != f64::NEG_INFINITY).then_some(lower);
        self.upper = (upper != f64::INFINITY).then_some(upper);
    }

    /// Whether fits leave entry `index` alone.
    pub fn is_frozen(&self, index: usize) -> bool {
        self.frozen.contains(&index)
    }

    /// Freezes or frees entry `index`.
    pub fn set_frozen(&mut self, index: usize, frozen: bool) {
        if frozen {
            self.frozen.insert(index);
        } else {
            self.frozen.remove(&index);
        }
    }

    /// What is wrong with `value` under these settings, if anything.
    pub(super) fn problem_with(&self, value: f64) -> Option<String> {
        let (lower, upper) = self.bounds();
        if !value.is_finite() {
            Some(format!("{value} is not finite"))
        } else if !(lower <= value && value <= upper) {
            Some(format!("{value} is outside its bounds [{lower}, {upper}]"))
        } else if self.coordinate == Coordinate::Log && value <= 0.0 {
            Some(format!("{value} is not positive"))
        } else if self.coordinate == Coordinate::Softplus && self.lower.is_none() {
            Some("a softplus coordinate needs a lower bound".to_owned())
        } else {
            None
        }
    }
}

impl<V: Storage> Param<NoPrior, V> {
    /// A parameter that can take any value.
    pub fn real(value: V) -> Self {
        let settings = Settings {
            lower: None,
            upper: None,
            coordinate: Coordinate::Linear,
            frozen: BTreeSet::new(),
            is_length: false,
            customised: false,
        };
        Self { value, settings, prior: NoPrior }
    }

    /// A positive parameter, fitted in logarithms.
    pub fn positive(value: V) -> Self {
        let mut param = Self::real(value).in_coordinate(Coordinate::Log);
        param.settings.lower = Some(0.0);
        param
    }

    /// A positive parameter in the units of the inputs, such as a lengthscale or a period.
    ///
    /// Once its value, bounds or prior are changed, a model insists on being told whether
    /// inputs are normalised.
    pub fn length(value: V) -> Self {
        let mut param = Self::positive(value);
        param.settings.is_length = true;
        param
    }
}

impl<P, V: Storage> Param<P, V> {
    /// Sets every entry to `value`.
    pub fn starting_at(mut self, value: f64) -> Self {
        self.values_mut().fill(value);
        self
    }

    /// Keeps every entry in `[lower, upper]`. Either may be infinite.
    pub fn bounded(mut self, lower: f64, upper: f64) -> Self {
        self.settings.set_bounds(lower, upper);
        self.settings.customised = true;
        self
    }

    /// Puts `prior` on every entry.
    pub fn with_prior<Q: Prior>(self, prior: Q) -> Param<Q, V> {
        Param { value: self.value, settings: Settings { customised: true, ..self.settings }, prior }
    }

    /// Makes fits leave it alone.
    pub fn frozen(mut self) -> Self {
        self.settings.frozen = (0..self.values().len()).collect();
        self
    }

    /// Chooses how optimisers move it.
    pub fn in_coordinate(mut self, coordinate: Coordinate) -> Self {
        self.settings.coordinate = coordinate;
        self
    }

    /// Declares its value, bounds and prior to be meant for normalised inputs.
    pub fn preset(mut self) -> Self {
        self.settings.customised = false;
        self
    }

    /// The natural values.
    pub fn values(&self) -> &[f64] {
        self.value.entries()
    }

    /// The natural values, to change.
    pub fn values_mut(&mut self) -> &mut [f64] {
        self.settings.customised = true;
        self.value.entries_mut()
    }

    /// The bounds and options.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The prior on each entry.
    pub fn prior(&self) -> &P {
        &self.prior
    }
}

impl<P> Param<P> {
    /// The natural value.
    pub fn value(&self) -> f64 {
        self.value
    }
}

impl<P> ParamVec<P> {
    /// Replaces the entries by any number of others, none of them frozen.
    pub fn replace(&mut self, values: Vec<f64>) {
        self.value = values;
        self.settings.frozen.clear();
    }
}

impl<P> SingleParam for Param<P> {
    fn single(&self) -> f64 {
        self.value
    }
}

impl<P: Prior, V: Storage> Params for Param<P, V> {
    fn count(&self) -> usize {
        self.values().len()
    }

    fn visit(&self, path: &Path<'_>, visitor: &mut impl FnMut(&Path<'_>, Entry<'_>)) {
        let Self { value, settings, prior } = self;
        visitor(path, Entry { values: value.entries(), is_vector: V::IS_VECTOR, settings, prior });
    }

    fn visit_mut(&mut self, path: &Path<'_>, visitor: &mut impl FnMut(&Path<'_>, EntryMut<'_>)) {
        visitor(path, EntryMut { values: self.value.entries_mut(), settings: &mut self.settings });
    }

    fn add_log_prior(&self, gradient: &mut [f64]) -> f64 {
        self.values().iter().zip(gradient).fold(0.0, |total, (&value, derivative)| {
            let (density, slope) = self.prior.log_density_and_slope(value);
            *derivative += slope;
            total + density
        })
    }

    fn structure(&self) -> String {
        String::new()
    }
}
