//! Models that are fixed functions, or weighted ensembles of them. They can stand wherever a
//! Gaussian process does, but are neither fitted nor conditioned.
//!
//! | constructor of [`Deterministic`] | value |
//! |---|---|
//! | [`from_fn`](Deterministic::from_fn), [`ensemble`](Deterministic::ensemble) | a closure's |
//! | [`affine`](Deterministic::affine) | `x · a + b` |
//! | [`fidelity_cost`](Deterministic::fidelity_cost), [`fixed_cost`](Deterministic::fixed_cost) | the cost of an evaluation |
//! | [`posterior_mean`](Deterministic::posterior_mean) | another model's mean |
//! | [`fixed_sample`](Deterministic::fixed_sample) | its mean plus a fixed multiple of its deviation |
//! | [`new`](Deterministic::new) | any [`Function`]'s |
//!
//! [Sample paths](crate::paths) are deterministic models too.

mod affine;
mod closure;
mod derived;
mod function;
mod predictor;

use std::fmt;
use std::ops::Range;

pub use affine::{Affine, AffineState, FidelityCost};
pub use closure::Closure;
pub use derived::Derived;
use faer::{Mat, MatRef};
pub use function::{Evaluator, Function, Shape, Smooth, pull_back_by_points};
use gp_core::linalg::check_memory;
use gp_core::rows::{Rows, check_indices};
use gp_core::transform::{InputTransforms, OutcomeMap, OutcomeTransforms, Phase, Trace};
use gp_core::{Error, Result};
pub use predictor::DeterministicPredictor;

use crate::model::{
    Import, Model, NamedState, ObservationNoise, Prediction, Query, Subset, Transfer,
};
use crate::posterior::{Ensemble, Posterior};

/// The most values, of all members together, that a long query holds at once.
const BLOCK: usize = 1 << 17;
/// The points that it takes at once in any case, so that products over them stay efficient.
const FEWEST_POINTS: usize = 96;

/// The model of a [`Function`] `F`. Choose it for a known outcome or cost beside learned ones.
///
/// Input transforms come first, outcome transforms are undone on each member's values, and then
/// the output subset is taken. Its posterior is an [`Ensemble`], so a single function has variance
/// 0. It has no observation noise, and refuses given variances.
///
/// ```
/// use gp_models::prelude::*;
///
/// let model = Deterministic::affine(&[[2.0], [-1.0]])?.with_offset(&[0.5])?;
/// assert_eq!(model.predict(&[[1.0, 1.0]])?.mean(), [1.5]);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone)]
pub struct Deterministic<F> {
    function: F,
    input: Option<InputTransforms>,
    outcome: OutcomeTransforms,
    /// Those of the function that the model shows.
    outputs: Vec<usize>,
    members: Range<usize>,
    weights: Vec<f64>,
}

impl<F: Function> Deterministic<F> {
    /// The model of `function`, with no transforms and equal weights.
    pub fn new(function: F) -> Result<Self> {
        let Shape { inputs, outputs, members } = function.shape();
        if inputs == 0 || outputs == 0 {
            return Err(Error::option("function", "it needs at least one input and one output"));
        }
        check_memory::<f64>("the values", outputs as u128 * members as u128, "use fewer")?;
        Ok(Self {
            function,
            input: None,
            outcome: OutcomeTransforms::none(outputs),
            outputs: (0..outputs).collect(),
            members: 0..members,
            weights: Ensemble::normalized(members, None)?,
        })
    }

    /// Applies these learned transforms to each query first, in place of any earlier ones.
    pub fn with_input_transforms(self, input: InputTransforms) -> Result<Self> {
        input.check()?;
        let width = self.function.shape().inputs;
        Error::check_size("transformed x", "columns", width, input.output_width())?;
        Ok(Self { input: Some(input), ..self })
    }

    /// Undoes these learned transforms on the function's values, in place of any earlier ones.
    pub fn with_outcome_transforms(self, outcome: OutcomeTransforms) -> Result<Self> {
        outcome.check()?;
        let outputs = self.function.shape().outputs;
        Error::check_size("outcome transforms", "outputs", outputs, outcome.outputs())?;
        Ok(Self { outcome, ..self })
    }

    /// Gives each member its weight. Weights are normalised to sum to 1.
    pub fn with_weights(self, weights: &[f64]) -> Result<Self> {
        Ok(Self { weights: Ensemble::normalized(self.members.len(), Some(weights))?, ..self })
    }

    /// The model of one member alone, which can then be queried at points of its own.
    pub fn member(&self, index: usize) -> Result<Self>
    where
        F: Clone,
    {
        check_indices("index", &[index], self.members.len())?;
        let first = self.members.start + index;
        Ok(Self {
            function: self.function.clone(),
            input: self.input.clone(),
            outcome: self.outcome.clone(),
            outputs: self.outputs.clone(),
            members: first..first + 1,
            weights: vec![1.0],
        })
    }

    /// The function, without the transforms.
    pub fn function(&self) -> &F {
        &self.function
    }

    /// The input transforms, if it has any.
    pub fn input_transforms(&self) -> Option<&InputTransforms> {
        self.input.as_ref()
    }

    /// The members' probabilities.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// A row for each member, with its values at `x` in point-major order.
    pub fn evaluate(&self, x: impl Rows) -> Result<Mat<f64>> {
        let x = x.checked("x", self.input_width())?;
        Ok(self.values(x.view(), 0..self.members.len())?.transpose().to_owned())
    }

    fn own(&self, members: Range<usize>) -> Range<usize> {
        self.members.start + members.start..self.members.start + members.end
    }

    fn transform<'a>(&self, x: MatRef<'a, f64>, trace: &'a mut Trace) -> Result<MatRef<'a, f64>> {
        let Some(input) = &self.input else { return Ok(x) };
        input.apply(x, Phase::Prediction, trace)?;
        Ok(trace.output())
    }

    /// Whether the function's values are the model's as they stand.
    fn shows_all(&self) -> bool {
        self.outcome.steps().is_empty()
            && self.outputs.iter().copied().eq(0..self.outcome.outputs())
    }

    /// For each of the model's values at the rows `x`, of which there are some: its place among the
    /// function's `entries`, and its way back to the user's scale.
    fn sources(
        &self,
        x: MatRef<'_, f64>,
        entries: usize,
    ) -> impl Iterator<Item = Result<(usize, OutcomeMap)>> {
        let all = self.outcome.outputs();
        let copies = entries / all / x.nrows();
        (0..entries / all).flat_map(move |point| {
            self.outputs.iter().map(move |&j| {
                let map = self.outcome.map(j, x.row(point / copies));
                Ok((point * all + j, map.map_err(|error| error.in_rows_of("x", point / copies))?))
            })
        })
    }

    /// The outputs that `query` asks for.
    fn chosen(&self, query: &Query) -> Result<Vec<usize>> {
        if matches!(query.noise, ObservationNoise::Given(_)) {
            return Err(Error::option("noise", "a deterministic model takes no variances"));
        }
        query.chosen(self.outputs.len())
    }

    /// All members and outputs at the checked rows `x`, with no tape.
    fn ensemble_at(&self, x: MatRef<'_, f64>) -> Result<Ensemble<'_>> {
        let values = self.values(x, 0..self.members.len())?;
        Ok(Ensemble::of_columns(self.outputs.len(), values, self.weights.clone()))
    }
}

/// With its transforms and subset, so that models can be combined into larger functions.
impl<F: Function> Function for Deterministic<F> {
    fn shape(&self) -> Shape {
        let (outputs, members) = (self.outputs.len(), self.members.len());
        Shape { inputs: self.input_width(), outputs, members }
    }

    fn values(&self, x: MatRef<'_, f64>, members: Range<usize>) -> Result<Mat<f64>> {
        let (mut trace, all) = (Trace::default(), self.outcome.outputs());
        if x.nrows() == 0 {
            return Ok(Mat::zeros(0, members.len()));
        }
        let entries = x.nrows() as u128 * all as u128 * members.len() as u128;
        check_memory::<f64>("the members' values", 2 * entries, "pass fewer rows at once")?;
        let inputs = self.transform(x, &mut trace)?;
        let mut values = self.function.values(inputs, self.own(members.clone()))?;
        // A function that wraps a model may itself make several points of each row.
        let whole = values.nrows().max(1).next_multiple_of(inputs.nrows() * all);
        Error::check_size("values", "rows", whole, values.nrows())?;
        Error::check_size("values", "columns", members.len(), values.ncols())?;
        if !self.shows_all() {
            let shown = Mat::zeros(whole / all * self.outputs.len(), members.len());
            let latent = std::mem::replace(&mut values, shown);
            for (row, source) in values.row_iter_mut().zip(self.sources(x, whole)) {
                let (source, map) = source?;
                let pairs = row.iter_mut().zip(latent.row(source).iter());
                pairs.for_each(|(y, &z)| *y = map.backward(z)[0]);
            }
        }
        for member in 0..members.len() {
            Error::check_computed("function's value", values.col_as_slice(member))?;
        }
        Ok(values)
    }

    fn pull_back(
        &self,
        x: MatRef<'_, f64>,
        members: Range<usize>,
        weights: MatRef<'_, f64>,
        by_x: &mut [f64],
    ) -> Result<()> {
        if x.nrows() == 0 {
            return Ok(());
        }
        let (mut trace, members) = (Trace::default(), self.own(members));
        let inputs = self.transform(x, &mut trace)?;
        let entries = weights.nrows() / self.outputs.len() * self.outcome.outputs();
        let latent = match self.outcome.steps() {
            [] => Mat::zeros(entries, members.len()),
            _ => self.function.values(inputs, members.clone())?,
        };
        let mut by_latent = Mat::zeros(entries, members.len());
        for (entry, source) in self.sources(x, entries).enumerate() {
            let (source, map) = source?;
            for k in 0..members.len() {
                by_latent[(source, k)] = weights[(entry, k)] * map.backward(latent[(source, k)])[1];
            }
        }
        let Some(input) = &self.input else {
            return self.function.pull_back(inputs, members, by_latent.as_ref(), by_x);
        };
        let mut by_inputs = vec![0.0; inputs.nrows() * inputs.ncols()];
        self.function.pull_back(inputs, members, by_latent.as_ref(), &mut by_inputs)?;
        let by_rows = input.pull_back(&mut trace, &by_inputs, &mut []);
        by_x.iter_mut().zip(by_rows).for_each(|(sum, derivative)| *sum += derivative);
        Ok(())
    }
}

impl<F: Function> Model for Deterministic<F> {
    fn input_width(&self) -> usize {
        self.input.as_ref().map_or(self.function.shape().inputs, InputTransforms::query_width)
    }

    fn output_count(&self) -> usize {
        self.outputs.len()
    }

    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        let (chosen, x) = (self.chosen(query)?, x.checked("x", self.input_width())?);
        let (x, mut mean, mut variance) = (x.view(), Vec::new(), Vec::new());
        let block = (BLOCK / self.members.len() / self.outcome.outputs()).max(FEWEST_POINTS);
        for first in (0..x.nrows()).step_by(block) {
            let ensemble = self.ensemble_at(x.subrows(first, block.min(x.nrows() - first)));
            let ensemble = ensemble.map_err(|error| after_rows(error, first))?;
            let ensemble = Posterior::from(ensemble).select(&chosen)?;
            mean.extend(ensemble.mean()?);
            variance.extend(ensemble.variance()?);
        }
        Prediction::new(chosen.len(), mean, variance.clone(), variance)
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        let chosen = self.chosen(query)?;
        let x = x.checked("x", self.input_width())?.view().to_owned();
        let ensemble = self.ensemble_at(x.as_ref())?.with_tape(move |weights, by_x| {
            self.pull_back(x.as_ref(), 0..self.members.len(), weights.transpose(), by_x)
        });
        Posterior::from(ensemble).select(&chosen)
    }
}

/// Counts the rows that came before a block into an error about its points or its values.
fn after_rows(error: Error, first: usize) -> Error {
    match error {
        Error::NotFinite { argument, .. } | Error::Domain { argument, .. } => {
            error.in_rows_of(argument, first)
        }
        _ => error,
    }
}

impl<F: Function + Clone> Subset for Deterministic<F> {
    fn select_outputs(&self, outputs: &[usize]) -> Result<Self> {
        check_indices("outputs", outputs, self.outputs.len())?;
        Ok(Self { outputs: outputs.iter().map(|&j| self.outputs[j]).collect(), ..self.clone() })
    }

    /// An ensemble's outputs vary together, from member to member.
    fn has_independent_outputs(&self) -> bool {
        self.outputs.len() == 1 || self.members.len() == 1
    }
}

/// Nothing in it is fitted, so it has no names. A list that holds one can still move its other
/// members' values.
impl<F: Clone> Transfer for Deterministic<F> {
    fn export(&self, _: &str, _: &mut NamedState) {}

    fn import(&self, _: &str, _: &mut Import<'_>) -> Result<Self> {
        Ok(self.clone())
    }
}

impl<F: Function> fmt::Display for Deterministic<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shape { inputs, outputs, members } = self.shape();
        write!(f, "Deterministic model (inputs: {inputs}, outputs: {outputs}, members: {members})")
    }
}

impl<F: Function> fmt::Debug for Deterministic<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
