use std::ops::Range;
use std::sync::Arc;

use faer::{Mat, MatRef};
use gp_core::linalg::Routines;
use gp_core::{Error, Result};

/// The sizes of a [`Function`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The columns `d` of a point.
    pub inputs: usize,
    /// The outputs `m`.
    pub outputs: usize,
    /// The members `s` of an ensemble, or 1.
    pub members: usize,
}

/// One or more fixed maps from `d` inputs to `m` outputs, of which
/// [`Deterministic`](super::Deterministic) makes a model. Arguments have been checked.
pub trait Function: Send + Sync {
    /// Its sizes, none of them 0.
    fn shape(&self) -> Shape;

    /// A column for each of these `members`, with its `q m` values at the rows `x` in point-major
    /// order. A point's values must not depend on the other rows.
    fn values(&self, x: MatRef<'_, f64>, members: Range<usize>) -> Result<Mat<f64>>;

    /// Adds the derivatives of `sum(weights ∘ values)` by the rows `x`, one row after another, to
    /// `by_x`. A [`Smooth`] function must replace this refusal; see [`pull_back_by_points`].
    fn pull_back(
        &self,
        _x: MatRef<'_, f64>,
        _members: Range<usize>,
        _weights: MatRef<'_, f64>,
        _by_x: &mut [f64],
    ) -> Result<()> {
        Err(Error::option("function", "it has no derivatives by its inputs"))
    }
}

/// A [`Function`] with derivatives, which makes its model differentiable.
#[diagnostic::on_unimplemented(message = "`{Self}` has no derivatives by its inputs")]
pub trait Smooth: Function {
    /// The buffers of one thread.
    fn evaluator(&self) -> Box<dyn Evaluator + '_>;
}

/// A [`Smooth`] function at one point at a time. Only the first call may allocate.
pub trait Evaluator: Send {
    /// Writes one `output` at `x` of as many members, from `first_member` on, as `values` has
    /// entries. Unless `gradients` is empty, also writes each one's `d` derivatives there.
    fn evaluate(
        &mut self,
        x: &[f64],
        output: usize,
        first_member: usize,
        values: &mut [f64],
        gradients: &mut [f64],
    ) -> Result<()>;
}

/// [`Function::pull_back`] through the function's [`Evaluator`].
pub fn pull_back_by_points(
    function: &dyn Smooth,
    x: MatRef<'_, f64>,
    members: Range<usize>,
    weights: MatRef<'_, f64>,
    by_x: &mut [f64],
) -> Result<()> {
    let Shape { inputs, outputs, .. } = function.shape();
    let (mut evaluator, mut point) = (function.evaluator(), Vec::new());
    let (mut values, mut gradients) = (vec![0.0; members.len()], vec![0.0; members.len() * inputs]);
    for (i, by_point) in by_x.chunks_mut(inputs).enumerate() {
        point.clear();
        point.extend(x.row(i).iter());
        for output in 0..outputs {
            evaluator.evaluate(&point, output, members.start, &mut values, &mut gradients)?;
            let of_members = weights.row(i * outputs + output);
            for (&weight, gradient) in of_members.iter().zip(gradients.chunks(inputs)) {
                f64::add_scaled(by_point, weight, gradient);
            }
        }
    }
    Ok(())
}

impl<F: Function + ?Sized> Function for Arc<F> {
    fn shape(&self) -> Shape {
        F::shape(self)
    }

    fn values(&self, x: MatRef<'_, f64>, members: Range<usize>) -> Result<Mat<f64>> {
        F::values(self, x, members)
    }

    fn pull_back(
        &self,
        x: MatRef<'_, f64>,
        members: Range<usize>,
        weights: MatRef<'_, f64>,
        by_x: &mut [f64],
    ) -> Result<()> {
        F::pull_back(self, x, members, weights, by_x)
    }
}

impl<F: Smooth + ?Sized> Smooth for Arc<F> {
    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        F::evaluator(self)
    }
}
