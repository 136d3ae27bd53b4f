//! The paths of mixtures, of several outputs and of lists, from those of their parts.

use std::ops::Range;
use std::sync::Arc;

use faer::{Mat, MatRef};
use gp_core::random::seeded;
use gp_core::{Error, Result};
use rand::RngExt;

use super::{PathOptions, Paths, SamplePaths};
use crate::deterministic::{Deterministic, Evaluator, Function, Shape, Smooth};
use crate::list::ModelList;
use crate::mixture::MixtureModel;
use crate::posterior::{Ensemble, Sampler, least_common_multiple};

impl Paths {
    /// The paths of an equal-weight mixture: those of its first member, then of the next.
    pub fn of_mixture<M: SamplePaths>(
        members: impl IntoIterator<Item = M>,
        options: &PathOptions,
    ) -> Result<Self> {
        let draw = |(index, member): (_, M)| member.sample_paths(&options.for_part(index));
        Self::stack(members.into_iter().enumerate().map(draw).collect::<Result<_>>()?)
    }

    /// The paths of independent `models`, with their outputs side by side. Beside a mixture, a
    /// plain model draws as many paths as all of the mixture's members do; mixtures of unequal sizes
    /// draw up to their least common multiple.
    pub fn of_outputs<M: SamplePaths>(
        models: impl IntoIterator<Item = M>,
        options: &PathOptions,
    ) -> Result<Self> {
        let models: Vec<M> = models.into_iter().collect();
        let draw = |index: usize, times: usize| {
            models[index].sample_paths(&options.for_part(index).count(options.count * times))
        };
        let mut parts =
            (0..models.len()).map(|index| draw(index, 1)).collect::<Result<Vec<_>>>()?;
        let most = parts.iter().map(|part| part.shape().members).fold(1, least_common_multiple);
        for (index, part) in parts.iter_mut().enumerate() {
            if most / part.shape().members > 1 {
                *part = draw(index, most / part.shape().members)?;
            }
        }
        Self::side_by_side(parts)
    }

    /// The members of all `parts`, one part after another, with equal weights.
    pub fn stack(parts: Vec<Self>) -> Result<Self> {
        Combined::along(Axis::Members, parts)
    }

    /// The outputs of all `parts`, which have equally many members.
    pub fn side_by_side(parts: Vec<Self>) -> Result<Self> {
        Combined::along(Axis::Outputs, parts)
    }
}

impl<M: SamplePaths> SamplePaths for MixtureModel<M> {
    fn sample_paths(&self, options: &PathOptions) -> Result<Paths> {
        Paths::of_mixture(self.members(), options)
    }

    /// Only the member that is picked draws.
    fn sample_path(&self, seed: u64) -> Result<Paths> {
        let mut rng = seeded(seed);
        self.members()[rng.random_range(0..self.members().len())].sample_path(rng.random())
    }
}

impl<M: SamplePaths> SamplePaths for ModelList<M> {
    fn sample_paths(&self, options: &PathOptions) -> Result<Paths> {
        Paths::of_outputs(self.members(), options)
    }

    fn sample_path(&self, seed: u64) -> Result<Paths> {
        let mut rng = seeded(seed);
        let parts = self.members().iter().map(|member| member.sample_path(rng.random()));
        Paths::side_by_side(parts.collect::<Result<_>>()?)
    }
}

/// A function is its own path, and an ensemble's paths are drawn from its members.
impl<F: Smooth + Clone + 'static> SamplePaths for Deterministic<F> {
    fn sample_paths(&self, options: &PathOptions) -> Result<Paths> {
        let base = Sampler::Normal(options.seed).base_samples(options.checked_count()?, 1)?;
        let picks = Ensemble::picks(self.weights(), base.as_ref());
        let shared = Paths::new(Arc::new(self.clone()))?;
        Paths::stack(picks.into_iter().map(|pick| shared.member(pick)).collect::<Result<_>>()?)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Axis {
    Members,
    Outputs,
}

struct Combined {
    /// Each with the members and outputs that it supplies.
    parts: Vec<(Paths, Range<usize>, Range<usize>)>,
    shape: Shape,
}

impl Combined {
    fn along(axis: Axis, mut parts: Vec<Paths>) -> Result<Paths> {
        let first = parts.first().ok_or(Error::Empty { argument: "parts" })?.shape();
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let (mut end, mut placed, mut shape) = (0, Vec::new(), first);
        for part in parts {
            let (own, start) = (part.shape(), end);
            Error::check_size("parts", "inputs", first.inputs, own.inputs)?;
            if axis == Axis::Members {
                Error::check_size("parts", "outputs", first.outputs, own.outputs)?;
                end += own.members;
                shape.members = end;
                placed.push((part, start..end, 0..own.outputs));
            } else {
                Error::check_size("parts", "members", first.members, own.members)?;
                end += own.outputs;
                shape.outputs = end;
                placed.push((part, 0..own.members, start..end));
            }
        }
        Paths::new(Arc::new(Self { parts: placed, shape }))
    }

    /// For each part that has some of `members`: its index, their indices in it, and the place of
    /// the first of them among `members`.
    fn holders(&self, members: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>, usize)> {
        self.parts.iter().enumerate().filter_map(move |(index, (_, held, _))| {
            let (start, end) = (members.start.max(held.start), members.end.min(held.end));
            (start < end)
                .then(|| (index, start - held.start..end - held.start, start - members.start))
        })
    }

    /// The place among all values of an `entry` of a part with these `outputs`.
    fn place(&self, outputs: &Range<usize>, entry: usize) -> usize {
        entry / outputs.len() * self.shape.outputs + outputs.start + entry % outputs.len()
    }
}

impl Function for Combined {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn values(&self, x: MatRef<'_, f64>, members: Range<usize>) -> Result<Mat<f64>> {
        let mut all = None;
        for (index, own, first) in self.holders(members.clone()) {
            let (part, _, outputs) = &self.parts[index];
            let values = part.values(x, own.clone())?;
            let points = values.nrows() / outputs.len();
            let all =
                all.get_or_insert_with(|| Mat::zeros(points * self.shape.outputs, members.len()));
            Error::check_size("parts", "points", all.nrows() / self.shape.outputs, points)?;
            for k in 0..own.len() {
                let slots = all.col_as_slice_mut(first + k).chunks_exact_mut(self.shape.outputs);
                for (slot, point) in slots.zip(values.col_as_slice(k).chunks_exact(outputs.len())) {
                    slot[outputs.clone()].copy_from_slice(point);
                }
            }
        }
        all.ok_or(Error::Empty { argument: "members" })
    }

    fn pull_back(
        &self,
        x: MatRef<'_, f64>,
        members: Range<usize>,
        weights: MatRef<'_, f64>,
        by_x: &mut [f64],
    ) -> Result<()> {
        self.holders(members).try_for_each(|(index, own, first)| {
            let (part, _, outputs) = &self.parts[index];
            let entries = weights.nrows() / self.shape.outputs * outputs.len();
            let weights = Mat::from_fn(entries, own.len(), |j, k| {
                weights[(self.place(outputs, j), first + k)]
            });
            part.pull_back(x, own, weights.as_ref(), by_x)
        })
    }
}

struct CombinedEvaluator<'p> {
    combined: &'p Combined,
    parts: Vec<Box<dyn Evaluator + 'p>>,
}

impl Smooth for Combined {
    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        let parts = self.parts.iter().map(|(part, ..)| part.evaluator()).collect();
        Box::new(CombinedEvaluator { combined: self, parts })
    }
}

impl Evaluator for CombinedEvaluator<'_> {
    fn evaluate(
        &mut self,
        x: &[f64],
        output: usize,
        first_member: usize,
        values: &mut [f64],
        gradients: &mut [f64],
    ) -> Result<()> {
        let width = gradients.len() / values.len().max(1);
        for (index, own, first) in self.combined.holders(first_member..first_member + values.len())
        {
            let outputs = &self.combined.parts[index].2;
            if outputs.contains(&output) {
                let values = &mut values[first..][..own.len()];
                let gradients = &mut gradients[first * width..][..own.len() * width];
                self.parts[index].evaluate(
                    x,
                    output - outputs.start,
                    own.start,
                    values,
                    gradients,
                )?;
            }
        }
        Ok(())
    }
}
