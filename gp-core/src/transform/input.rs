//! The chain of input transforms.

use faer::{Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::columnwise::all_finite;
use super::statistics::check_statistics;
use super::step::{Adjoints, Batch};
use super::{InputTransform, Phase};
use crate::kernel::Inputs;
use crate::linalg::check_memory;
use crate::params::{Named, Params};
use crate::rows::{Flat, Rows, check_finite, check_indices};
use crate::{Error, Result};

/// The most rows that a chain may make of one.
const MOST_COPIES: usize = 1 << 20;
/// The most columns that a query may have beyond those of the training rows.
const MOST_EXTRA_COLUMNS: usize = 1 << 20;
/// Entries that stream through all the steps together, so that each stage stays in the cache.
const BLOCK: usize = 4096;

/// Input transforms, applied in order. The parameters of step `i` have the prefix `i`.
///
/// ```
/// use gp_core::faer::mat;
/// use gp_core::transform::{InputTransforms, Log10, Normalize, Phase};
///
/// let steps = vec![Log10::new().into(), Normalize::new().into()];
/// let chain = InputTransforms::learn(steps, mat![[1.0], [100.0]].as_ref())?;
/// assert!((chain.transform(&[10.0], Phase::Prediction)?[(0, 0)] - 0.5).abs() < 1e-12);
/// assert!((chain.undo(&[0.5])?[(0, 0)] - 10.0).abs() < 1e-12);
/// # Ok::<(), gp_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, Params, Serialize, Deserialize)]
#[params(transparent)]
pub struct InputTransforms {
    #[param(flatten)]
    steps: Vec<InputTransform>,
    /// For each phase, the width of the rows that come out `output_width` wide; 0 if none do.
    #[param(skip)]
    input_widths: [usize; 3],
    #[param(skip)]
    output_width: usize,
}

/// Rows at each stage of [`InputTransforms::apply`], kept for the pullback and reused by the next
/// call, which then allocates nothing.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// Before each step that acted, and after the last. Those past `last` are spare.
    stages: Vec<Stage>,
    last: usize,
    phase: Phase,
    adjoints: [Vec<f64>; 2],
}

#[derive(Clone, Debug, Default)]
struct Stage {
    values: Vec<f64>,
    width: usize,
    /// What the step that read these rows left for its pullback.
    notes: Vec<f64>,
}

impl Stage {
    fn batch(&self) -> Batch<'_> {
        Batch { values: &self.values, width: self.width }
    }

    fn load(&mut self, x: MatRef<'_, f64>) {
        self.width = x.ncols();
        self.values.resize(x.nrows() * x.ncols(), 0.0);
        match x.nrows() {
            1 => self.values.iter_mut().zip(x.row(0).iter()).for_each(|(out, x)| *out = *x),
            rows => {
                MatMut::from_row_major_slice_mut(&mut self.values, rows, self.width).copy_from(x)
            }
        }
    }

    /// Maps these rows through `step` into `out`, which is `rows x width`.
    #[inline]
    fn map(
        &mut self,
        step: &InputTransform,
        undo: bool,
        (rows, width): (usize, usize),
        out: &mut Self,
    ) -> Result<()> {
        out.width = width;
        let x = Batch { values: &self.values, width: self.width };
        step.map(undo, x, sized(&mut out.values, rows, width)?, &mut self.notes)
    }
}

/// Makes `values` a table of this shape, unless it cannot be had.
#[inline]
fn sized(values: &mut Vec<f64>, rows: usize, width: usize) -> Result<&mut [f64]> {
    let entries = rows as u128 * width as u128;
    if entries > values.capacity() as u128 {
        check_memory::<f64>("the transformed rows", entries, "pass fewer rows at once")?;
    }
    values.resize(rows * width, 0.0);
    Ok(values)
}

impl Trace {
    /// The transformed rows.
    ///
    /// # Panics
    /// If nothing has been applied yet.
    pub fn output(&self) -> MatRef<'_, f64> {
        self.stages[self.last].batch().matrix()
    }

    /// The transformed rows with their raw form, as kernels take them.
    pub fn inputs(&self) -> Inputs<'_> {
        Inputs::transformed(self.output(), self.stages[0].batch().matrix())
    }
}

impl InputTransforms {
    /// Learns each step's statistics from the finite training rows `x`.
    pub fn learn(steps: Vec<InputTransform>, x: MatRef<'_, f64>) -> Result<Self> {
        let width = x.ncols();
        let mut chain = Self { steps: Vec::new(), input_widths: [width; 3], output_width: width };
        let mut trace = Trace::default();
        for mut step in steps {
            chain.apply(x, Phase::Training, &mut trace)?;
            step.learn(trace.stages[trace.last].batch())?;
            step.validate()?;
            chain.steps.push(step);
            chain.output_width = chain.width_after(width, Phase::Training)?;
        }
        for phase in [Phase::Prediction, Phase::Fantasy] {
            chain.input_widths[phase as usize] = chain.matching_width(phase).unwrap_or(0);
        }
        Ok(chain)
    }

    /// The same steps and parameters, with statistics learned from other rows.
    pub fn relearned(&self, x: MatRef<'_, f64>) -> Result<Self> {
        Self::learn(self.steps.clone(), x)
    }

    /// Checks that a chain, which may come from a file, suits a model: training rows and queries
    /// both come out at [`Self::output_width`].
    pub fn check(&self) -> Result<()> {
        let trained = self.width_after(self.input_width(), Phase::Training)?;
        Error::check_size("x", "columns", self.output_width, trained)?;
        let query_width = self.matching_width(Phase::Prediction)?;
        Error::check_size("x", "columns", query_width, self.query_width())?;
        let fantasy_width = self.matching_width(Phase::Fantasy).unwrap_or(0);
        Error::check_size("x", "columns", fantasy_width, self.input_widths[Phase::Fantasy as usize])
    }

    /// The steps.
    pub fn steps(&self) -> &[InputTransform] {
        &self.steps
    }

    /// Replaces the [statistics](InputTransform::statistics) of one `step` by as many others.
    pub fn set_statistics(&mut self, step: usize, statistics: &[(f64, f64)]) -> Result<()> {
        check_indices("step", &[step], self.steps.len())?;
        check_statistics(statistics)?;
        let own = self.steps[step].statistics_mut();
        Error::check_size("statistics", "entries", own.len(), statistics.len())?;
        own.copy_from_slice(statistics);
        Ok(())
    }

    /// The width of the training rows.
    pub fn input_width(&self) -> usize {
        self.input_widths[Phase::Training as usize]
    }

    /// The width of the rows that a kernel sees.
    pub fn output_width(&self) -> usize {
        self.output_width
    }

    /// The width of the rows that a query has. It differs from [`Self::input_width`] if a step that
    /// changes the width acts on only one of the two.
    pub fn query_width(&self) -> usize {
        self.input_widths[Phase::Prediction as usize]
    }

    /// The rows that each row becomes in this phase.
    pub fn copies(&self, phase: Phase) -> usize {
        self.acting(phase).map(|step| step.step().copies()).fold(1, usize::saturating_mul)
    }

    fn acting(&self, phase: Phase) -> impl DoubleEndedIterator<Item = &InputTransform> {
        self.steps.iter().filter(move |step| step.acts_in(phase))
    }

    /// Checks each step on the way from rows of `width` columns.
    fn width_after(&self, width: usize, phase: Phase) -> Result<usize> {
        if self.copies(phase) > MOST_COPIES {
            let problem = format!("the steps make more than {MOST_COPIES} rows of each row");
            return Err(Error::option("input_transform", problem));
        }
        self.acting(phase).try_fold(width, |width, step| {
            step.check(width).map(|()| step.step().output_width(width))
        })
    }

    /// The width at which rows must come in `phase` to end up as wide as the training rows do.
    fn matching_width(&self, phase: Phase) -> Result<usize> {
        if self.steps.iter().all(|step| step.acts_in(phase) == step.acts_in(Phase::Training)) {
            return Ok(self.input_width());
        }
        let back = |width, step: &InputTransform| step.step().input_width(width);
        let width = self.acting(phase).rev().fold(self.output_width, back);
        let problem = match self.width_after(width, phase) {
            _ if width.saturating_sub(self.input_width()) > MOST_EXTRA_COLUMNS => {
                format!("it would need {width}")
            }
            Ok(found) if width > 0 && found == self.output_width => return Ok(width),
            Err(error) if width > 0 => error.to_string(),
            _ => "the training rows must already hold any appended columns".to_owned(),
        };
        let wanted = self.output_width;
        let problem = format!("no query gets the {wanted} columns of the training rows: {problem}");
        Err(Error::option("input_transform", problem))
    }

    /// The width that a model passes in `phase`.
    fn usual_width(&self, phase: Phase) -> usize {
        match self.input_widths[phase as usize] {
            0 => self.input_width(),
            usual => usual,
        }
    }

    /// Accepts rows of another width than a model would pass, where the steps can handle them.
    #[cold]
    fn check_unusual(&self, width: usize, phase: Phase) -> Result<()> {
        let lacks_task =
            width + 1 == self.input_width() && self.acting(phase).any(|step| step.supplies_task());
        if width == 0 || !(width == self.input_width() || lacks_task) {
            return Error::check_size("x", "columns", self.usual_width(phase), width);
        }
        self.width_after(width, phase).map(drop)
    }

    /// Transforms the finite rows `x` into `trace`, which keeps every stage for [`Self::pull_back`].
    pub fn apply(&self, x: MatRef<'_, f64>, phase: Phase, trace: &mut Trace) -> Result<()> {
        if x.ncols() != self.input_widths[phase as usize] || x.ncols() == 0 {
            self.check_unusual(x.ncols(), phase)?;
        }
        if trace.stages.len() <= self.steps.len() {
            trace.stages.resize_with(self.steps.len() + 1, Stage::default);
        }
        (trace.phase, trace.last) = (phase, 0);
        trace.stages[0].load(x);
        let mut copies = 1;
        for step in self.acting(phase) {
            let (before, after) = trace.stages.split_at_mut(trace.last + 1);
            let (stage, more) = (&mut before[trace.last], step.step().copies());
            let shape = (x.nrows() * copies * more, step.step().output_width(stage.width));
            stage.map(step, false, shape, &mut after[0]).map_err(|error| in_row(error, copies))?;
            (trace.last, copies) = (trace.last + 1, copies * more);
        }
        Ok(())
    }

    /// The rows `x` as a kernel sees them in `phase`.
    pub fn transform(&self, x: impl Rows, phase: Phase) -> Result<Mat<f64>> {
        let mut trace = Trace::default();
        self.apply(x.finite("x")?.view(), phase, &mut trace)?;
        Ok(trace.output().to_owned())
    }

    /// [`Self::transform`] for many rows, one after another in `x` and in the reused `out`, of
    /// which it returns a view. It keeps no stages, so it reads and writes each entry once.
    pub fn transform_into<'o>(
        &self,
        x: &[f64],
        phase: Phase,
        out: &'o mut Vec<f64>,
    ) -> Result<MatRef<'o, f64>> {
        let (width, copies) = (self.usual_width(phase), self.copies(phase));
        let (flat, output_width) = (Flat::new(x, width), self.width_after(width, phase)?);
        let table = flat.table("x")?;
        let out = sized(out, table.view().nrows().saturating_mul(copies), output_width)?;
        let steps: Vec<_> = self.acting(phase).collect();
        let first_step_checks = steps.first().is_some_and(|step| step.step().refuses_non_finite());
        let (rows, mut stages) = (BLOCK.div_ceil(width), vec![Stage::default(); steps.len()]);
        let blocks = x.chunks(rows * width).zip(out.chunks_mut(rows * copies * output_width));
        for (index, (values, out)) in blocks.enumerate() {
            if !first_step_checks && !all_finite(values) {
                check_finite("x", table.view())?;
            }
            if let Err(error) = pass(&steps, Batch { values, width }, &mut stages, out) {
                check_finite("x", table.view())?;
                return Err(error.in_rows_of("x", index * rows));
            }
        }
        Ok(Batch { values: out, width: output_width }.matrix())
    }

    /// The queries that transform to the rows `z`. It is an error if a step has no inverse.
    pub fn undo(&self, z: impl Rows) -> Result<Mat<f64>> {
        let width = self.matching_width(Phase::Prediction)?;
        let (z, [mut stage, mut next]) = (z.checked("z", self.output_width)?, Default::default());
        Stage::load(&mut stage, z.view());
        for step in self.acting(Phase::Prediction).rev() {
            let shape = (z.view().nrows(), step.step().input_width(stage.width));
            stage.map(step, true, shape, &mut next).map_err(|error| error.in_rows_of("z", 0))?;
            std::mem::swap(&mut stage, &mut next);
        }
        Error::check_size("x", "columns", width, stage.width)?;
        Ok(stage.batch().matrix().to_owned())
    }

    /// Turns derivatives by the rows in `trace`'s output into those by its input, which it
    /// returns, both one row after another. Adds to `by_params` unless that is empty.
    ///
    /// # Panics
    /// It may, unless this chain filled `trace` and the slices have the lengths of its output and
    /// of the parameters.
    pub fn pull_back<'t>(
        &self,
        trace: &'t mut Trace,
        by_output: &[f64],
        by_params: &mut [f64],
    ) -> &'t [f64] {
        let Trace { stages, last, phase, adjoints: [current, next] } = trace;
        // Equal room in both, so that it does not matter which ends up where.
        let room = stages[..=*last].iter().map(|stage| stage.values.len()).max().unwrap_or(0);
        for buffer in [&mut *current, &mut *next] {
            buffer.clear();
            buffer.reserve(room);
        }
        current.extend(by_output);
        let mut stages = stages[..*last].iter_mut().rev();
        let mut end = if by_params.is_empty() { 0 } else { self.count() };
        for step in self.steps.iter().rev() {
            let own = if end == 0 { 0..0 } else { end - step.count()..end };
            end = own.start;
            if step.acts_in(*phase)
                && let Some(Stage { values, width, notes }) = stages.next()
            {
                next.clear();
                next.resize(values.len(), 0.0);
                let by_params = by_params.get_mut(own).unwrap_or_default();
                let adjoints = Adjoints { by_output: current, by_input: next, by_params };
                step.pull_back(Batch { values, width: *width }, notes, adjoints);
                std::mem::swap(current, next);
            }
        }
        current
    }
}

/// Maps `x` through `steps` into `out`, with a stage of room for each step.
fn pass(
    steps: &[&InputTransform],
    x: Batch<'_>,
    stages: &mut [Stage],
    out: &mut [f64],
) -> Result<()> {
    match (steps, stages) {
        ([step], [stage]) => step.map(false, x, out, &mut stage.notes),
        ([step, rest @ ..], [stage, later @ ..]) => {
            let (copies, width) = (step.step().copies(), step.step().output_width(x.width));
            let values = sized(&mut stage.values, x.rows().len() * copies, width)?;
            step.map(false, x, values, &mut stage.notes)?;
            pass(rest, Batch { values, width }, later, out).map_err(|error| in_row(error, copies))
        }
        _ => {
            out.copy_from_slice(x.values);
            Ok(())
        }
    }
}

/// Restates an error about one of the `copies` of a row in terms of that row.
#[cold]
fn in_row(mut error: Error, copies: usize) -> Error {
    if let Error::Domain { row, .. } = &mut error {
        *row /= copies;
    }
    error
}
