use gp_core::params::{Coordinate, Param, ParamVec, Params};
use gp_core::rows::check_indices;
use gp_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// A parameter vector that is 0 outside its *support*. Only the entries on the support are
/// parameters, in the support's order. They move inside a plain box, so that they can reach 0.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(transparent)]
pub struct SparseParam {
    #[param(flatten)]
    values: ParamVec,
    #[param(skip)]
    support: Vec<usize>,
    #[param(skip)]
    dim: usize,
}

impl SparseParam {
    /// `dim` zeros with an empty support. Entries stay in `[lower, upper]`; either may be infinite.
    pub fn new(dim: usize, lower: f64, upper: f64) -> Self {
        let values = Param::real(Vec::new()).bounded(lower, upper);
        Self { values: values.in_coordinate(Coordinate::Linear), support: Vec::new(), dim }
    }

    /// The length of the whole vector.
    pub fn dim(&self) -> usize {
        self.dim
    }

    /// The interval of the entries on the support.
    pub fn bounds(&self) -> (f64, f64) {
        self.values.settings().bounds()
    }

    /// The indices that may be non-zero, in the order in which they were added.
    pub fn support(&self) -> &[usize] {
        &self.support
    }

    /// The other indices, ascending.
    pub fn complement(&self) -> Vec<usize> {
        let mut present = vec![false; self.dim];
        self.support.iter().filter(|&&i| i < self.dim).for_each(|&i| present[i] = true);
        (0..self.dim).filter(|&i| !present[i]).collect()
    }

    /// The entries on the support, in its order.
    pub fn values(&self) -> &[f64] {
        self.values.values()
    }

    /// Each index of the support with its entry.
    pub fn entries(&self) -> impl Iterator<Item = (usize, f64)> {
        self.support.iter().copied().zip(self.values().iter().copied())
    }

    /// The whole vector.
    pub fn dense(&self) -> Vec<f64> {
        let mut dense = vec![0.0; self.dim];
        self.entries().filter(|&(i, _)| i < self.dim).for_each(|(i, value)| dense[i] = value);
        dense
    }

    /// Adds absent `indices` to the support, at 0 or at the bound nearest to it.
    pub fn add(&mut self, indices: &[usize]) -> Result<()> {
        let support = [&self.support, indices].concat();
        check_support(&support, self.dim)?;
        self.grow_to(support);
        Ok(())
    }

    /// Removes present `indices` from the support.
    pub fn remove(&mut self, indices: &[usize]) -> Result<()> {
        check_support(indices, self.dim)?;
        if let Some(absent) = indices.iter().find(|index| !self.support.contains(index)) {
            return Err(Error::option("support", format!("{absent} is not in it")));
        }
        self.retain(|index| !indices.contains(&index));
        Ok(())
    }

    /// Adds every absent index.
    pub fn fill(&mut self) {
        self.grow_to([self.support.clone(), self.complement()].concat());
    }

    /// Empties the support.
    pub fn clear(&mut self) {
        self.retain(|_| false);
    }

    /// Sets the entries on the support to 0, or to the bound nearest to it.
    pub fn reset(&mut self) {
        self.values.replace(vec![self.start(); self.support.len()]);
    }

    /// Adds up to `count` indices, those whose `map` of their score is largest and above 0, and
    /// tells if there were any. `scores` follow [`Self::complement`].
    pub fn expand(
        &mut self,
        count: usize,
        scores: &[f64],
        map: impl Fn(f64) -> f64,
    ) -> Result<bool> {
        let absent = self.complement();
        Error::check_size("scores", "entries", absent.len(), scores.len())?;
        let scored = absent.into_iter().zip(scores.iter().map(|&score| map(score)));
        let mut ranked: Vec<_> = scored.filter(|&(_, score)| score > 0.0).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let chosen: Vec<_> = ranked.into_iter().take(count).map(|(index, _)| index).collect();
        self.add(&chosen).map(|()| !chosen.is_empty())
    }

    /// Removes up to `count` indices, those whose `map` of their entry is smallest, and tells if
    /// there were any.
    pub fn contract(&mut self, count: usize, map: impl Fn(f64) -> f64) -> bool {
        let mut ranked: Vec<_> = self.entries().map(|(index, value)| (index, map(value))).collect();
        ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
        let mut dropped: Vec<_> = ranked.into_iter().take(count).map(|(index, _)| index).collect();
        dropped.sort_unstable();
        self.retain(|index| dropped.binary_search(&index).is_err());
        !dropped.is_empty()
    }

    /// Takes this support, which waits for [`Self::resize`] to be checked.
    pub(super) fn start_from(&mut self, support: Vec<usize>) {
        self.clear();
        self.grow_to(support);
    }

    /// Changes the bounds, leaving the entries as they are.
    pub(super) fn set_bounds(&mut self, lower: f64, upper: f64) {
        self.values = self.values.clone().bounded(lower, upper);
    }

    /// Changes the length, and checks a vector that may come from a file.
    pub(super) fn resize(&mut self, dim: usize) -> Result<()> {
        check_support(&self.support, dim)?;
        Error::check_size("rho", "entries", self.support.len(), self.values().len())?;
        self.dim = dim;
        Ok(())
    }

    /// Deletes an index from the whole vector; later ones move down.
    pub(super) fn delete(&mut self, index: usize) {
        if self.support.contains(&index) {
            self.retain(|other| other != index);
        }
        self.support.iter_mut().for_each(|other| *other -= usize::from(*other > index));
        self.dim -= usize::from(index < self.dim);
    }

    fn start(&self) -> f64 {
        let (lower, upper) = self.bounds();
        0_f64.max(lower).min(upper)
    }

    fn grow_to(&mut self, support: Vec<usize>) {
        let mut values = self.values().to_vec();
        values.resize(support.len(), self.start());
        self.values.replace(values);
        self.support = support;
    }

    fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        let (support, values) = self.entries().filter(|&(index, _)| keep(index)).unzip();
        self.values.replace(values);
        self.support = support;
    }
}

fn check_support(support: &[usize], dim: usize) -> Result<()> {
    if support.is_empty() { Ok(()) } else { check_indices("support", support, dim) }
}
