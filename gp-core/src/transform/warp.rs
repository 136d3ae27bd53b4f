use serde::{Deserialize, Serialize};

use super::affine::origins_and_units;
use super::columnwise::check_result;
use super::selection::Selection;
use super::statistics::check_statistics;
use super::step::{Adjoints, Batch, Inverse, Step};
use crate::params::{Param, ParamVec, Params};
use crate::prior::AnyPrior;
use crate::scalar::Scalar;
use crate::simd::Lanes;
use crate::{Error, Result, vectorize};

/// Stretches each column by a Kumaraswamy distribution function that is fitted with the model
/// (Snoek et al. 2014). Choose it for functions that vary faster at one end of a range.
///
/// ```text
/// u = clamp((x - lower) / (upper - lower), 0, 1)
/// w = ε + (1 - 2ε) u
/// z = 1 - (1 - w^concentration1)^concentration0
/// ```
///
/// The range is that of the training data unless it is given. A model is constant beyond it, so
/// give the search space as [`Self::bounds`] where there is one.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct Warp {
    /// One for each chosen column; at least 1e-4, starting at 1.
    pub concentration0: ParamVec<AnyPrior>,
    /// One for each chosen column; at least 1e-4, starting at 1.
    pub concentration1: ParamVec<AnyPrior>,
    #[param(skip)]
    columns: Selection,
    #[param(skip)]
    bounds: Option<Vec<(f64, f64)>>,
    #[param(skip)]
    epsilon: f64,
    /// The lower end and the length of each chosen column's range.
    #[param(skip)]
    learned: Vec<(f64, f64)>,
}

impl Default for Warp {
    fn default() -> Self {
        let concentration =
            Param::positive(Vec::new()).bounded(1e-4, f64::INFINITY).with_prior(AnyPrior::None);
        Self {
            concentration0: concentration.clone(),
            concentration1: concentration,
            columns: Selection::default(),
            bounds: None,
            epsilon: 1e-7,
            learned: Vec::new(),
        }
    }
}

impl Warp {
    /// Warps all columns, with no prior on the concentrations.
    pub fn new() -> Self {
        Self::default()
    }

    /// Changes only these columns.
    pub fn on(self, columns: impl Into<Vec<usize>>) -> Self {
        Self { columns: Selection::of(columns), ..self }
    }

    /// Uses these `(lower, upper)` ranges: one for each chosen column, or for each input column.
    pub fn bounds(self, bounds: impl Into<Vec<(f64, f64)>>) -> Self {
        Self { bounds: Some(bounds.into()), ..self }
    }

    /// Sets `ε`, by default 1e-7, which keeps the slope finite at both ends.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Starts from these concentrations, one of each for each chosen column.
    pub fn concentrations(mut self, zero: impl Into<Vec<f64>>, one: impl Into<Vec<f64>>) -> Self {
        self.concentration0.replace(zero.into());
        self.concentration1.replace(one.into());
        self
    }

    /// Puts `prior` on all concentrations.
    pub fn with_prior(self, prior: impl Into<AnyPrior>) -> Self {
        let prior = prior.into();
        self.with_priors(prior, prior)
    }

    /// Puts one prior on `concentration0` and another on `concentration1`.
    pub fn with_priors(self, zero: impl Into<AnyPrior>, one: impl Into<AnyPrior>) -> Self {
        Self {
            concentration0: self.concentration0.with_prior(zero.into()),
            concentration1: self.concentration1.with_prior(one.into()),
            ..self
        }
    }

    /// Each chosen column with its range and concentrations.
    fn chosen(&self, width: usize) -> impl Iterator<Item = (usize, (f64, f64), (f64, f64))> {
        let concentrations = self.concentration0.values().iter().zip(self.concentration1.values());
        let columns = self.columns.iter(width).zip(&self.learned).zip(concentrations);
        columns.map(|((j, &range), (&c0, &c1))| (j, range, (c0, c1)))
    }
}

/// What is noted of each changed entry, in four runs that go column by column: the result, and its
/// derivatives by the argument, by `concentration0` and by `concentration1`.
fn split(notes: &mut [f64]) -> [&mut [f64]; 4] {
    let (first, second) = notes.split_at_mut(notes.len() / 2);
    let ((a, b), (c, d)) =
        (first.split_at_mut(first.len() / 2), second.split_at_mut(second.len() / 2));
    [a, b, c, d]
}

/// `1 - power`, where `power = exp(s)` and `s < 0`.
#[inline(always)]
fn complement<S: Scalar>(s: S, power: S) -> S {
    // Near `power = 1` the difference cancels, so its series stands in.
    let series = -s * (s * (s * (s * (1.0 / 24.0) + 1.0 / 6.0) + 0.5) + 1.0);
    s.if_less(s.constant(-1e-3), -power + 1.0, series).max(s.constant(f64::MIN_POSITIVE))
}

/// Fills in the notes of [`split`]. They arrive as `w`, its slope, `c0` and `c1`.
///
/// The two logarithms and two exponentials depend on each other. Taking each over a block before
/// the next lets the processor overlap neighbours, where one long chain would leave it waiting.
fn kumaraswamy([value, slope, first, second]: [&mut [f64]; 4]) {
    const BLOCK: usize = 64;
    let [mut log_w, mut power, mut log_rest, mut survival] = [[0.0; BLOCK]; 4];
    let blocks = value.chunks_mut(BLOCK).zip(slope.chunks_mut(BLOCK));
    let blocks = blocks.zip(first.chunks_mut(BLOCK).zip(second.chunks_mut(BLOCK)));
    vectorize!(simd => for ((value, slope), (first, second)) in blocks {
        let starts = (0..value.len()).step_by(Lanes::<f64, _>::count(simd));
        macro_rules! at {
            ($run:ident[$k:ident]) => {
                Lanes::load(simd, &$run[$k..])
            };
        }
        for k in starts.clone() {
            at!(value[k]).ln().store(&mut log_w[k..]);
        }
        for k in starts.clone() {
            (at!(second[k]) * at!(log_w[k])).exp().store(&mut power[k..]);
        }
        for k in starts.clone() {
            complement(at!(second[k]) * at!(log_w[k]), at!(power[k])).ln().store(&mut log_rest[k..]);
        }
        for k in starts.clone() {
            (at!(first[k]) * at!(log_rest[k])).exp().store(&mut survival[k..]);
        }
        for k in starts {
            let (c1, log_w, power, survival) = (at!(second[k]), at!(log_w[k]), at!(power[k]), at!(survival[k]));
            let by_s = at!(first[k]) * power * survival / complement(c1 * log_w, power);
            (at!(slope[k]) * by_s * c1 / at!(value[k])).store(&mut slope[k..]);
            (-survival + 1.0).store(&mut value[k..]);
            (-survival * at!(log_rest[k])).store(&mut first[k..]);
            (by_s * log_w).store(&mut second[k..]);
        }
    })
}

impl Step for Warp {
    fn learn(&mut self, x: Batch<'_>) -> Result<()> {
        self.learned = origins_and_units(&self.columns, self.bounds.as_deref(), x)?;
        for concentration in [&mut self.concentration0, &mut self.concentration1] {
            if concentration.values().is_empty() {
                concentration.replace(vec![1.0; self.learned.len()]);
            }
        }
        Ok(())
    }

    fn statistics(&self) -> &[(f64, f64)] {
        &self.learned
    }

    fn statistics_mut(&mut self) -> &mut [(f64, f64)] {
        &mut self.learned
    }

    fn check(&self, width: usize) -> Result<()> {
        if !(self.epsilon > 0.0 && self.epsilon < 0.5) {
            return Err(Error::option("epsilon", "it must lie strictly between 0 and 0.5"));
        }
        self.columns.check(width)?;
        let chosen = self.learned.len();
        Error::check_size("x", "columns", chosen, self.columns.len(width))?;
        Error::check_size("concentration0", "entries", chosen, self.concentration0.count())?;
        Error::check_size("concentration1", "entries", chosen, self.concentration1.count())?;
        check_statistics(&self.learned)
    }

    fn apply(&self, x: Batch<'_>, out: &mut [f64], notes: &mut Vec<f64>) -> Result<()> {
        let (rows, squeeze) = (x.rows().len(), 1.0 - 2.0 * self.epsilon);
        notes.resize(4 * rows * self.learned.len(), 0.0);
        let [value, slope, by_c0, by_c1] = split(notes);
        // One flat run fills the vectors whether there are many rows or a single one.
        for (position, (j, (lower, unit), (c0, c1))) in self.chosen(x.width).enumerate() {
            let run = position * rows..(position + 1) * rows;
            by_c0[run.clone()].fill(c0);
            by_c1[run.clone()].fill(c1);
            let (stretch, entries) = (squeeze / unit, value[run.clone()].iter_mut());
            for ((w, slope), row) in entries.zip(&mut slope[run]).zip(x.rows()) {
                let offset = row[j] - lower;
                let inside = offset.clamp(0.0, unit);
                *w = (self.epsilon + stretch * inside).min(1.0 - self.epsilon);
                *slope = if inside == offset { stretch } else { 0.0 };
            }
        }
        kumaraswamy([value, slope, by_c0, by_c1]);
        if self.learned.len() < x.width {
            out.copy_from_slice(x.values);
        }
        for (j, run) in self.columns.iter(x.width).zip(value.chunks(rows.max(1))) {
            out.chunks_exact_mut(x.width).zip(run).for_each(|(row, &z)| row[j] = z);
        }
        check_result(value)
    }

    fn pull_back(&self, x: Batch<'_>, notes: &mut [f64], adjoints: Adjoints<'_>) {
        let Adjoints { by_output, by_input, by_params } = adjoints;
        let (rows, [_, slope, by_c0, by_c1]) = (x.rows().len(), split(notes));
        by_input.copy_from_slice(by_output);
        for (position, j) in self.columns.iter(x.width).enumerate() {
            let mut sums = [0.0; 2];
            for (at, row) in (position * rows..).zip(by_input.chunks_exact_mut(x.width)) {
                sums = [sums[0] + row[j] * by_c0[at], sums[1] + row[j] * by_c1[at]];
                row[j] *= slope[at];
            }
            if !by_params.is_empty() {
                by_params[position] += sums[0];
                by_params[self.learned.len() + position] += sums[1];
            }
        }
    }

    fn inverse(&self) -> Option<&dyn Inverse> {
        Some(self)
    }
}

impl Inverse for Warp {
    fn undo(&self, z: Batch<'_>, out: &mut [f64], notes: &mut Vec<f64>) -> Result<()> {
        let (rows, squeeze) = (z.rows().len(), 1.0 - 2.0 * self.epsilon);
        notes.resize(4 * rows * self.learned.len(), 0.0);
        let [value, slope, by_c0, by_c1] = split(notes);
        out.copy_from_slice(z.values);
        for (position, (j, (lower, unit), (c0, c1))) in self.chosen(z.width).enumerate() {
            for (at, row) in (position * rows..).zip(out.chunks_exact_mut(z.width)) {
                let w = (-((-row[j].clamp(0.0, 1.0)).ln_1p() / c0).exp_m1()).powf(c1.recip());
                let u = (w - self.epsilon) / squeeze;
                row[j] = lower + unit * u.clamp(0.0, 1.0);
                let stretch = if (0.0..=1.0).contains(&u) { squeeze / unit } else { 0.0 };
                value[at] = w.clamp(self.epsilon, 1.0 - self.epsilon);
                (slope[at], by_c0[at], by_c1[at]) = (stretch, c0, c1);
            }
        }
        // By the implicit function theorem, the slopes follow from those of the forward map.
        kumaraswamy([value, slope, by_c0, by_c1]);
        for at in 0..slope.len() {
            slope[at] = if slope[at] == 0.0 { 0.0 } else { slope[at].recip() };
            (by_c0[at], by_c1[at]) = (-slope[at] * by_c0[at], -slope[at] * by_c1[at]);
        }
        check_result(out)
    }

    fn pull_back_undone(&self, z: Batch<'_>, notes: &mut [f64], adjoints: Adjoints<'_>) {
        self.pull_back(z, notes, adjoints);
    }
}
