//! Affine functions, of which the cost models are special cases.

use std::ops::Range;

use faer::{Accum, Mat, MatMut, MatRef};
use gp_core::linalg::{Routines, check_memory};
use gp_core::rows::{Rows, check_indices, resolve_indices, serde_rows};
use gp_core::transform::{InputTransforms, OutcomeTransforms};
use gp_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Deterministic, Evaluator, Function, Shape, Smooth, pull_back_by_points};
use crate::model::Persist;

/// Keeps a cost positive where its columns are 0.
const DEFAULT_OFFSET: f64 = 0.01;

/// `x · a + b`, for a `d x m` matrix `a`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Affine {
    #[serde(with = "serde_rows")]
    a: Mat<f64>,
    b: Vec<f64>,
}

/// The options of [`Deterministic::fidelity_cost`].
#[derive(Clone, Debug, PartialEq)]
pub struct FidelityCost {
    /// Each fidelity column, where a negative one counts from the end, with its weight. The
    /// default is the last column, with weight 1.
    pub weights: Vec<(isize, f64)>,
    /// The cost of any evaluation; 0.01.
    pub fixed_cost: f64,
}

impl Default for FidelityCost {
    fn default() -> Self {
        Self { weights: vec![(-1, 1.0)], fixed_cost: DEFAULT_OFFSET }
    }
}

impl Deterministic<Affine> {
    /// `x · a + 0.01`, for a `d x m` matrix `a`; [`Self::with_offset`] changes the constant.
    pub fn affine(a: impl Rows) -> Result<Self> {
        let a = a.finite("a")?.view().to_owned();
        Self::new(Affine { b: vec![DEFAULT_OFFSET; a.ncols()], a })
    }

    /// Sets the constant `b`: one number, or one for each column of `a`.
    pub fn with_offset(mut self, b: &[f64]) -> Result<Self> {
        b.finite("b")?;
        if b.len() != 1 {
            Error::check_size("b", "entries", self.function.a.ncols(), b.len())?;
        }
        self.function.b.iter_mut().zip(b.iter().cycle()).for_each(|(own, b)| *own = *b);
        Ok(self)
    }

    /// The cost `fixed_cost + Σ weight · x[column]` of evaluating rows of `width` columns.
    pub fn fidelity_cost(width: usize, cost: &FidelityCost) -> Result<Self> {
        let (columns, weights): (Vec<_>, Vec<_>) = cost.weights.iter().copied().unzip();
        weights.finite("weights")?;
        [cost.fixed_cost].finite("fixed_cost")?;
        let mut a = zero_slopes(width, 1)?;
        for (column, weight) in
            resolve_indices("weights", &columns, width)?.into_iter().zip(weights)
        {
            a[(column, 0)] = weight;
        }
        Self::new(Affine { a, b: vec![cost.fixed_cost] })
    }

    /// The same `costs`, one an output, at every row of `width` columns.
    pub fn fixed_cost(width: usize, costs: &[f64]) -> Result<Self> {
        costs.finite("costs")?;
        Self::new(Affine { a: zero_slopes(width, costs.len())?, b: costs.to_vec() })
    }
}

fn zero_slopes(width: usize, outputs: usize) -> Result<Mat<f64>> {
    check_memory::<f64>("the slopes", width as u128 * outputs as u128, "use fewer columns")?;
    Ok(Mat::zeros(width, outputs))
}

impl Function for Affine {
    fn shape(&self) -> Shape {
        Shape { inputs: self.a.nrows(), outputs: self.a.ncols(), members: 1 }
    }

    fn values(&self, x: MatRef<'_, f64>, _: Range<usize>) -> Result<Mat<f64>> {
        let (points, outputs) = (x.nrows(), self.b.len());
        let mut values = Mat::zeros(points * outputs, 1);
        let entries = values.col_as_slice_mut(0);
        entries.iter_mut().zip(self.b.iter().cycle()).for_each(|(value, b)| *value = *b);
        let table = MatMut::from_row_major_slice_mut(entries, points, outputs);
        f64::matmul(table, Accum::Add, x, self.a.as_ref(), 1.0);
        Ok(values)
    }

    fn pull_back(
        &self,
        x: MatRef<'_, f64>,
        members: Range<usize>,
        weights: MatRef<'_, f64>,
        by_x: &mut [f64],
    ) -> Result<()> {
        pull_back_by_points(self, x, members, weights, by_x)
    }
}

impl Smooth for Affine {
    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        Box::new(self)
    }
}

impl Evaluator for &Affine {
    fn evaluate(
        &mut self,
        x: &[f64],
        output: usize,
        _: usize,
        values: &mut [f64],
        gradients: &mut [f64],
    ) -> Result<()> {
        let slopes = self.a.col_as_slice(output);
        values[0] = self.b[output] + f64::dot(x, slopes);
        gradients.iter_mut().zip(slopes).for_each(|(out, slope)| *out = *slope);
        Ok(())
    }
}

/// What a file holds of an affine or cost model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AffineState {
    function: Affine,
    input: Option<InputTransforms>,
    outcome: OutcomeTransforms,
    outputs: Vec<usize>,
}

impl Persist for Deterministic<Affine> {
    type State = AffineState;
    const KIND: &'static str = "deterministic";

    fn state(&self) -> AffineState {
        let Self { function, input, outcome, outputs, .. } = self.clone();
        AffineState { function, input, outcome, outputs }
    }

    fn signature(_: &AffineState) -> String {
        "Affine".to_owned()
    }

    fn restore(AffineState { function, input, outcome, outputs }: AffineState) -> Result<Self> {
        check_indices("outputs", &outputs, function.a.ncols())?;
        let model = Self::affine(&function.a)?.with_offset(&function.b)?;
        let model = Self { outputs, ..model.with_outcome_transforms(outcome)? };
        input.into_iter().try_fold(model, Self::with_input_transforms)
    }
}
