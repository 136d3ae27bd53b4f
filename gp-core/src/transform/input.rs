//! The chain of input transforms.

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::Normalize;
use crate::kernel::Inputs;
use crate::params::{Named, Params};
use crate::{Error, Result, delegate_params};

/// What points are being transformed for; a step can be switched off for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// Observations that a model is fitted or conditioned on.
    Training,
    /// Queries.
    #[default]
    Prediction,
    /// The points of fantasies.
    Fantasy,
}

/// Rows one after another.
#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    pub(super) values: &'a [f64],
    pub(super) width: usize,
}

impl<'a> Batch<'a> {
    pub(super) fn rows(self) -> std::slice::ChunksExact<'a, f64> {
        self.values.chunks_exact(self.width.max(1))
    }

    fn matrix(self) -> MatRef<'a, f64> {
        MatRef::from_row_major_slice(self.values, self.rows().len(), self.width)
    }
}

/// The arithmetic of one kind of input transform.
pub(super) trait Step: Params {
    /// Learns the statistics, and sizes any parameters. It may be called again on other data.
    fn learn(&mut self, x: MatRef<'_, f64>) -> Result<()>;

    /// Checks the learned step against rows of `width` columns, and returns the result's width.
    /// The methods below may assume that this passed, also on a step read from a file.
    fn output_width(&self, width: usize) -> Result<usize>;

    /// The rows that each row becomes.
    fn copies(&self) -> usize {
        1
    }

    /// Writes the transformed rows, without allocating.
    fn apply(&self, x: Batch<'_>, out: &mut [f64]) -> Result<()>;

    /// From derivatives `by_output`, writes those `by_input`, which arrives zeroed, and adds to
    /// those `by_params`, which is empty if they are not wanted.
    fn pull_back(
        &self,
        x: Batch<'_>,
        by_output: &[f64],
        by_input: &mut [f64],
        by_params: &mut [f64],
    );
}

macro_rules! input_transforms {
    ($($name:ident),*) => {
        /// One step of [`InputTransforms`]. Each kind of step converts into it.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum InputTransform {
            $(#[doc = concat!("See [`", stringify!($name), "`].")] $name($name)),*
        }

        $(impl From<$name> for InputTransform {
            fn from(step: $name) -> Self {
                Self::$name(step)
            }
        })*

        impl Params for InputTransform {
            delegate_params!(step in $(Self::$name(step)),*);
        }

        impl Step for InputTransform {
            fn learn(&mut self, x: MatRef<'_, f64>) -> Result<()> {
                match self { $(Self::$name(step) => step.learn(x)),* }
            }
            fn output_width(&self, width: usize) -> Result<usize> {
                match self { $(Self::$name(step) => step.output_width(width)),* }
            }
            fn copies(&self) -> usize {
                match self { $(Self::$name(step) => step.copies()),* }
            }
            fn apply(&self, x: Batch<'_>, out: &mut [f64]) -> Result<()> {
                match self { $(Self::$name(step) => step.apply(x, out)),* }
            }
            fn pull_back(&self, x: Batch<'_>, by_output: &[f64], by_input: &mut [f64], by_params: &mut [f64]) {
                match self { $(Self::$name(step) => step.pull_back(x, by_output, by_input, by_params)),* }
            }
        }
    };
}
input_transforms!(Normalize);

/// Input transforms, applied in order. The parameters of step `i` have the prefix `i`.
#[derive(Clone, Debug, Default, Params, Serialize, Deserialize)]
#[params(transparent)]
pub struct InputTransforms {
    #[param(flatten)]
    steps: Vec<InputTransform>,
    /// The width of the training rows before each step, and after the last.
    #[param(skip)]
    widths: Vec<usize>,
}

/// Rows at each stage of [`InputTransforms::apply`], kept for the pullback and reused by the next
/// call, which then allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The values and the width before each step, and after the last.
    stages: Vec<(Vec<f64>, usize)>,
    adjoints: [Vec<f64>; 2],
}

impl Trace {
    fn stage(&self, index: usize) -> Batch<'_> {
        let (values, width) = &self.stages[index];
        Batch { values, width: *width }
    }

    /// The transformed rows.
    pub fn output(&self) -> MatRef<'_, f64> {
        self.stage(self.stages.len() - 1).matrix()
    }

    /// The transformed rows with their raw form, as kernels take them.
    pub fn inputs(&self) -> Inputs<'_> {
        Inputs::transformed(self.output(), self.stage(0).matrix())
    }
}

impl InputTransforms {
    /// Learns each step's statistics from the training rows `x`.
    pub fn learn(steps: Vec<InputTransform>, x: MatRef<'_, f64>) -> Result<Self> {
        let mut chain = Self { steps: Vec::new(), widths: vec![x.ncols()] };
        let mut trace = Trace::default();
        for mut step in steps {
            chain.apply(x, Phase::Training, &mut trace)?;
            step.learn(trace.output())?;
            step.validate()?;
            chain.widths.push(step.output_width(chain.output_width())?);
            chain.steps.push(step);
        }
        Ok(chain)
    }

    /// The same steps and parameters, with statistics learned from other rows.
    pub fn relearned(&self, x: MatRef<'_, f64>) -> Result<Self> {
        Self::learn(self.steps.clone(), x)
    }

    /// Checks a chain that was read from a file.
    pub fn check(&self) -> Result<()> {
        Error::check_size("widths", "entries", self.steps.len() + 1, self.widths.len())?;
        self.steps.iter().zip(self.widths.windows(2)).try_for_each(|(step, widths)| {
            Error::check_size("x", "columns", widths[1], step.output_width(widths[0])?)
        })
    }

    /// The steps.
    pub fn steps(&self) -> &[InputTransform] {
        &self.steps
    }

    /// The width of the training rows.
    pub fn input_width(&self) -> usize {
        self.widths.first().copied().unwrap_or(0)
    }

    /// The width of the rows that a kernel sees.
    pub fn output_width(&self) -> usize {
        self.widths.last().copied().unwrap_or(0)
    }

    /// The width of the rows that a query has.
    pub fn query_width(&self) -> usize {
        self.input_width()
    }

    /// The rows that each row becomes in this phase.
    pub fn copies(&self, _phase: Phase) -> usize {
        self.steps.iter().map(Step::copies).product()
    }

    /// Transforms the finite rows `x` into `trace`.
    pub fn apply(&self, x: MatRef<'_, f64>, _phase: Phase, trace: &mut Trace) -> Result<()> {
        Error::check_size("x", "columns", self.input_width(), x.ncols())?;
        trace.stages.resize_with(self.widths.len(), Default::default);
        let (values, width) = &mut trace.stages[0];
        *width = x.ncols();
        values.resize(x.nrows() * x.ncols(), 0.0);
        match x.nrows() {
            1 => values.iter_mut().zip(x.row(0).iter()).for_each(|(out, x)| *out = *x),
            rows => MatMut::from_row_major_slice_mut(values, rows, *width).copy_from(x),
        }
        let mut rows = x.nrows();
        for (index, step) in self.steps.iter().enumerate() {
            let (before, after) = trace.stages.split_at_mut(index + 1);
            let ((values, width), (out, out_width)) = (&before[index], &mut after[0]);
            (rows, *out_width) = (rows * step.copies(), self.widths[index + 1]);
            out.resize(rows * *out_width, 0.0);
            step.apply(Batch { values, width: *width }, out)?;
            Error::check_computed("transformed input", out)?;
        }
        Ok(())
    }

    /// Turns derivatives by the rows in `trace`'s output into those by its input, which it
    /// returns, both one row after another. Adds to `by_params` unless that is empty.
    pub fn pull_back<'t>(
        &self,
        trace: &'t mut Trace,
        by_output: &[f64],
        by_params: &mut [f64],
    ) -> &'t [f64] {
        let [mut current, mut next] = std::mem::take(&mut trace.adjoints);
        // Equal room in both, so that it does not matter which ends up where.
        let room = trace.stages.iter().map(|(values, _)| values.len()).max().unwrap_or(0);
        for buffer in [&mut current, &mut next] {
            buffer.clear();
            buffer.reserve(room);
        }
        current.extend(by_output);
        let mut end = self.count();
        for (index, step) in self.steps.iter().enumerate().rev() {
            let x = trace.stage(index);
            next.clear();
            next.resize(x.values.len(), 0.0);
            step.pull_back(
                x,
                &current,
                &mut next,
                by_params.get_mut(end - step.count()..end).unwrap_or_default(),
            );
            end -= step.count();
            std::mem::swap(&mut current, &mut next);
        }
        trace.adjoints = [current, next];
        &trace.adjoints[0]
    }
}
