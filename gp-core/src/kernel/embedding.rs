//! Covariances between tasks or contexts from learned positions.

use serde::{Deserialize, Serialize};

use super::{Gradient, TaskCovariance, TaskEntries};
use crate::linalg::check_memory;
use crate::params::{Param, ParamVec, Params};
use crate::prior::AnyPrior;
use crate::random::{normal, seeded};
use crate::rows::Rows;
use crate::{Error, Result};

/// The norm of the longest row of a new table. Rows on the unit sphere could coincide, and then
/// no gradient would part them.
const START_NORM: f64 = 0.5;

/// What is known of some tasks or contexts, from which an [`Embedding`] is built.
///
/// By default each has a number of its own to learn.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EmbeddingOptions {
    cat_features: Option<Vec<Vec<usize>>>,
    dims: Option<Vec<usize>>,
    fixed: Option<Vec<Vec<f64>>>,
    untrained: bool,
    seed: u64,
}

impl EmbeddingOptions {
    /// A row of category codes for each task or context. Each column must use exactly the codes
    /// `0..n`, and gets a table of `n` learned rows.
    pub fn cat_features<R: Into<Vec<usize>>>(self, rows: impl IntoIterator<Item = R>) -> Self {
        Self { cat_features: Some(rows.into_iter().map(R::into).collect()), ..self }
    }

    /// The width of each feature's table. The default is 1.
    pub fn dims(self, dims: impl Into<Vec<usize>>) -> Self {
        Self { dims: Some(dims.into()), ..self }
    }

    /// A row of given numbers for each task or context, which follow the learned ones.
    pub fn fixed<R: Into<Vec<f64>>>(self, rows: impl IntoIterator<Item = R>) -> Self {
        Self { fixed: Some(rows.into_iter().map(R::into).collect()), ..self }
    }

    /// With `false` there are no tables, and [`Self::fixed`] is required.
    pub fn train(self, train: bool) -> Self {
        Self { untrained: !train, ..self }
    }

    /// Seeds the tables' starting values. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The embedding of `count` tasks or contexts, with lengthscales in `(0, 2]` that start at 1.
    pub fn build(self, count: usize) -> Result<Embedding> {
        if self.untrained && self.fixed.is_none() {
            return Err(Error::option("fixed_embeddings", "an untrained embedding needs them"));
        }
        let (codes, dims) = if self.untrained {
            (vec![Vec::new(); count], Vec::new())
        } else {
            let codes = self.cat_features.unwrap_or_else(|| (0..count).map(|c| vec![c]).collect());
            let features = codes.first().map_or(0, Vec::len);
            (codes, self.dims.unwrap_or_else(|| vec![1; features]))
        };
        let fixed = self.fixed.unwrap_or_else(|| vec![Vec::new(); count]);
        Error::check_size("cat_features", "rows", count, codes.len())?;
        let shape = Shape { codes, dims, fixed };
        let (lengths, rng) = (shape.table_lengths()?, &mut seeded(self.seed));
        let table = |(&len, &dim): (&usize, &usize)| {
            let mut values: Vec<_> = (0..len).map(|_| normal(rng)).collect();
            let longest = values.chunks(dim).map(norm).fold(0.0, f64::max);
            values.iter_mut().for_each(|value| *value *= START_NORM / longest);
            Param::real(values).bounded(-1.0, 1.0).with_prior(AnyPrior::None)
        };
        let embedding = lengths.iter().zip(&shape.dims).map(table).collect();
        let lengthscale = Param::positive(vec![1.0; shape.width()]).bounded(0.0, 2.0);
        Ok(Embedding { embedding, lengthscale: lengthscale.with_prior(AnyPrior::None), shape })
    }
}

/// The covariance `B[s][t] = exp(-½ Σⱼ (eₛⱼ - eₜⱼ)² / lengthscaleⱼ²)` between tasks or contexts at
/// positions `e`, built by [`EmbeddingOptions`] (Feng et al. 2020).
///
/// A position joins one row of each table, then any fixed numbers. A row longer than 1 is used
/// rescaled to 1.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct Embedding {
    /// The table of each categorical feature, row by row, with entries in `[-1, 1]`.
    pub embedding: Vec<ParamVec<AnyPrior>>,
    /// One for each entry of a position.
    pub lengthscale: ParamVec<AnyPrior>,
    #[param(skip)]
    shape: Shape,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Shape {
    codes: Vec<Vec<usize>>,
    dims: Vec<usize>,
    fixed: Vec<Vec<f64>>,
}

impl Shape {
    fn width(&self) -> usize {
        self.dims.iter().sum::<usize>() + self.fixed.first().map_or(0, Vec::len)
    }

    /// Checks the shape, and returns the number of entries in each table.
    fn table_lengths(&self) -> Result<Vec<usize>> {
        let count = self.codes.len();
        Error::check_size("fixed_embeddings", "rows", count, self.fixed.len())?;
        self.fixed.finite("fixed_embeddings")?;
        if let Some(row) = self.codes.iter().find(|row| row.len() != self.dims.len()) {
            let problem = format!("{} are given for {} features", self.dims.len(), row.len());
            return Err(Error::option("embedding_dims", problem));
        }
        let width = self.dims.iter().map(|&dim| dim as u128).sum::<u128>();
        let entries = (count as u128).saturating_mul(3 * count as u128 + 8 * width);
        check_memory::<f64>("the embedding", entries, "use fewer tasks or narrower tables")?;
        if count == 0 || self.dims.contains(&0) || self.width() == 0 {
            return Err(Error::option("embedding_dims", "an embedding cannot be empty"));
        }
        let length = |(feature, dim): (usize, &usize)| {
            let mut codes: Vec<_> = self.codes.iter().map(|row| row[feature]).collect();
            codes.sort_unstable();
            codes.dedup();
            if !codes.iter().copied().eq(0..codes.len()) {
                let problem = format!("column {feature} has the codes {codes:?}, not 0, 1, ...");
                return Err(Error::option("cat_features", problem));
            }
            Ok(codes.len() * dim)
        };
        self.dims.iter().enumerate().map(length).collect()
    }
}

fn norm(row: &[f64]) -> f64 {
    row.iter().map(|value| value * value).sum::<f64>().sqrt()
}

impl TaskCovariance for Embedding {
    type Entries = Embedded;

    fn tasks(&self) -> usize {
        self.shape.codes.len()
    }

    fn check_shape(&self) -> Result<()> {
        let lengths = self.shape.table_lengths()?;
        Error::check_size("embedding", "tables", lengths.len(), self.embedding.len())?;
        for (table, length) in self.embedding.iter().zip(lengths) {
            Error::check_size("embedding", "entries", length, table.count())?;
        }
        Error::check_size("lengthscale", "entries", self.shape.width(), self.lengthscale.count())
    }

    fn bind_entries(&self, entries: &mut Embedded) {
        let Embedded { positions, sources, dims, lengthscales, first_lengthscale } = entries;
        self.lengthscale.values().clone_into(lengthscales);
        dims.clone_from(&self.shape.dims);
        *first_lengthscale = self.embedding.count();
        positions.clear();
        sources.clear();
        for (codes, fixed) in self.shape.codes.iter().zip(&self.shape.fixed) {
            let mut first = 0;
            for ((table, &dim), code) in self.embedding.iter().zip(&*dims).zip(codes) {
                let row = &table.values()[code * dim..][..dim];
                let shrink = norm(row).max(1.0).recip();
                positions.extend(row.iter().map(|value| value * shrink));
                sources.push((first + code * dim, shrink));
                first += table.count();
            }
            positions.extend(fixed);
        }
    }
}

/// The entries of an [`Embedding`].
#[derive(Clone, Debug, Default)]
pub struct Embedded {
    positions: Vec<f64>,
    /// For each task and table: the first parameter of its row, and the factor that rescaled it.
    sources: Vec<(usize, f64)>,
    dims: Vec<usize>,
    lengthscales: Vec<f64>,
    first_lengthscale: usize,
}

impl Embedded {
    fn position(&self, task: usize) -> &[f64] {
        &self.positions[task * self.lengthscales.len()..][..self.lengthscales.len()]
    }

    /// Entry `k` of the difference between two positions, in lengthscales.
    fn gap(&self, i: usize, j: usize, k: usize) -> f64 {
        (self.position(i)[k] - self.position(j)[k]) / self.lengthscales[k]
    }
}

impl TaskEntries for Embedded {
    fn entry(&self, i: usize, j: usize) -> f64 {
        (-0.5 * (0..self.lengthscales.len()).map(|k| self.gap(i, j, k).powi(2)).sum::<f64>()).exp()
    }

    fn pull_back(&self, i: usize, j: usize, weight: f64, gradient: &mut Gradient<'_>) {
        let by_exponent = weight * self.entry(i, j);
        if i == j || by_exponent == 0.0 {
            return;
        }
        for (k, lengthscale) in self.lengthscales.iter().enumerate() {
            let slope = by_exponent * self.gap(i, j, k).powi(2) / lengthscale;
            gradient.add_param(self.first_lengthscale + k, slope);
        }
        for (task, other) in [(i, j), (j, i)] {
            let slope = |k: usize| -by_exponent * self.gap(task, other, k) / self.lengthscales[k];
            let (position, mut start) = (self.position(task), 0);
            for (dim, &(first, shrink)) in
                self.dims.iter().zip(&self.sources[task * self.dims.len()..])
            {
                let own = start..start + dim;
                // A rescaled row cannot move along itself.
                let along: f64 = own.clone().map(|k| slope(k) * position[k]).sum();
                let along = if shrink < 1.0 { along } else { 0.0 };
                for k in own {
                    gradient
                        .add_param(first + k - start, shrink * (slope(k) - along * position[k]));
                }
                start += dim;
            }
        }
    }
}
