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
use gp_core::rows::{Rows, check_indices, resolve_indices};
use gp_core::transform::{InputTransforms, OutcomeMap, OutcomeTransforms, Phase, Trace};
use gp_core::{Error, Result};
pub use predictor::DeterministicPredictor;

use crate::model::{Model, ObservationNoise, Prediction, Query};
use crate::posterior::{Ensemble, Posterior};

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

    /// The model of only these outputs, in this order; a negative index counts from the end.
    pub fn subset(&self, outputs: &[isize]) -> Result<Self>
    where
        F: Clone,
    {
        let chosen = resolve_indices("outputs", outputs, self.outputs.len())?;
        Ok(Self { outputs: chosen.iter().map(|&j| self.outputs[j]).collect(), ..self.clone() })
    }

    /// The model of one member alone, which can then be queried at points of its own.
    pub fn member(&self, index: usize) -> Result<Self>
    where
        F: Clone,
    {
        check_indices("index", &[index], self.members.len())?;
        let first = self.members.start + index;
        Ok(Self { members: first..first + 1, weights: vec![1.0], ..self.clone() })
    }

    /// The function, without the transforms.
    pub fn function(&self) -> &F {
        &self.function
    }

    /// The members' probabilities.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// A row for each member, with its values at `x` in point-major order.
    pub fn evaluate(&self, x: impl Rows) -> Result<Mat<f64>> {
        self.values(x.checked("x", self.input_width())?.view(), 0..self.members.len())
    }

    fn own(&self, members: Range<usize>) -> Range<usize> {
        self.members.start + members.start..self.members.start + members.end
    }

    fn transform<'a>(&self, x: MatRef<'a, f64>, trace: &'a mut Trace) -> Result<MatRef<'a, f64>> {
        let Some(input) = &self.input else { return Ok(x) };
        input.apply(x, Phase::Prediction, trace)?;
        Ok(trace.output())
    }

    /// For each column of the model's values at `x`: its place among the function's `columns`,
    /// and its way back to the user's scale.
    fn sources(
        &self,
        x: MatRef<'_, f64>,
        columns: usize,
    ) -> impl Iterator<Item = Result<(usize, OutcomeMap)>> {
        let all = self.outcome.outputs();
        let copies = columns / all / x.nrows().max(1);
        (0..columns / all).flat_map(move |point| {
            self.outputs.iter().map(move |&j| {
                let row = point / copies.max(1);
                let map = self.outcome.map(j, x.row(row.min(x.nrows() - 1)));
                Ok((point * all + j, map.map_err(|error| error.in_rows_of("x", row))?))
            })
        })
    }

    /// The ensemble of the outputs that `query` asks for.
    fn ensemble_at(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        if matches!(query.noise, ObservationNoise::Given(_)) {
            return Err(Error::option("noise", "a deterministic model takes no variances"));
        }
        let (chosen, all) = (query.chosen(self.outputs.len())?, 0..self.members.len());
        let x = x.checked("x", self.input_width())?.view().to_owned();
        let values = self.values(x.as_ref(), all.clone())?;
        let ensemble = Ensemble::new(self.outputs.len(), values, Some(&self.weights))?
            .with_tape(move |weights, by_x| self.pull_back(x.as_ref(), all.clone(), weights, by_x));
        Posterior::from(ensemble).select(&chosen)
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
            return Ok(Mat::zeros(members.len(), 0));
        }
        let entries = x.nrows() as u128 * all as u128 * members.len() as u128;
        check_memory::<f64>("the members' values", 2 * entries, "pass fewer rows at once")?;
        let latent =
            self.function.values(self.transform(x, &mut trace)?, self.own(members.clone()))?;
        Error::check_size("values", "rows", members.len(), latent.nrows())?;
        let mut values = Mat::zeros(members.len(), latent.ncols() / all * self.outputs.len());
        for (column, source) in self.sources(x, latent.ncols()).enumerate() {
            let ((source, map), out) = (source?, values.col_as_slice_mut(column));
            let pairs = out.iter_mut().zip(latent.col_as_slice(source));
            pairs.for_each(|(y, &z)| *y = map.backward(z)[0]);
            Error::check_computed("function's value", out)?;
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
        let columns = weights.ncols() / self.outputs.len() * self.outcome.outputs();
        let latent = match self.outcome.steps() {
            [] => Mat::zeros(members.len(), columns),
            _ => self.function.values(inputs, members.clone())?,
        };
        let mut by_latent = Mat::zeros(members.len(), columns);
        for (column, source) in self.sources(x, columns).enumerate() {
            let (source, map) = source?;
            for k in 0..members.len() {
                by_latent[(k, source)] =
                    weights[(k, column)] * map.backward(latent[(k, source)])[1];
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
        let ensemble = self.ensemble_at(x, query)?;
        let variance = ensemble.variance()?;
        Prediction::new(ensemble.outputs(), ensemble.mean()?, variance.clone(), variance)
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        self.ensemble_at(x, query)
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
