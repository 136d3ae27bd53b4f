//! Gaussian observation noise, as the exact engine needs it. Variances here are on the scale of
//! the transformed outcomes.

use serde::{Deserialize, Serialize};

use crate::kernel::{Columns, Gradient, Inputs};
use crate::params::{Coordinate, Param, Params};
use crate::prior::{LogNormal, NoPrior, Prior};
use crate::{Error, Result};

/// The rows whose noise a [`Likelihood`] is asked about.
#[derive(Clone, Copy, Debug)]
pub struct Observed<'a> {
    /// Their inputs.
    pub x: Inputs<'a>,
    /// The position of the first of them in the model's data; not 0 when conditioning.
    pub first: usize,
    /// Their known variances, if the model was given any.
    pub known: Option<&'a [f64]>,
    /// The kernel's variance at each; empty unless [`Likelihood::READS_DIAGONAL`].
    pub diagonal: &'a [f64],
}

/// Independent Gaussian noise with a variance for each row.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not Gaussian noise, which an exact model needs",
    note = "classes, counts and heavy tails need `VariationalGp::builder()`"
)]
pub trait Likelihood: Params + Clone + Send + Sync {
    /// Whether the noise depends on the kernel's variance at each row.
    const READS_DIAGONAL: bool = false;

    /// Fits the parameters' shape to the data, when a model is built or loaded, or refuses them.
    /// There are `rows` rows, with `known` variances or without.
    fn attach(&mut self, columns: Columns<'_>, rows: usize, known: bool) -> Result<()>;

    /// Writes the noise variance of each row.
    fn fill(&self, rows: Observed<'_>, out: &mut [f64]) -> Result<()>;

    /// Adds the derivatives of `Σ weightsᵢ noiseᵢ` to `gradient` and, if it reads the kernel's
    /// diagonal, to `by_diagonal`.
    fn pull_back(
        &self,
        rows: Observed<'_>,
        weights: &[f64],
        gradient: Gradient<'_>,
        by_diagonal: &mut [f64],
    );

    /// Writes the noise variance of a new observation at each `query`, given the `training` rows,
    /// which come without a diagonal.
    fn predict(&self, training: Observed<'_>, query: Inputs<'_>, out: &mut [f64]) -> Result<()>;

    /// Forgets anything kept for this `row`, which leaves the data.
    fn remove(&mut self, _row: usize) {}
}

/// One noise level for all rows, known variances, or both added.
///
/// By default the level is inferred, unless the model is given variances, which then replace it.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct Noise<P = LogNormal> {
    /// The inferred variance; absent once known variances have replaced it.
    pub noise: Option<Param<P>>,
    #[param(skip)]
    adds_to_known: bool,
    #[param(skip)]
    known_floor: f64,
}

impl Default for Noise {
    /// A variance of at least 1e-4 with the prior `LogNormal(-4, 1)`, starting at its mode.
    fn default() -> Self {
        let prior = LogNormal::new(-4.0, 1.0);
        Self::new(Param::positive(prior.mode()).bounded(1e-4, f64::INFINITY).with_prior(prior))
    }
}

impl Noise<NoPrior> {
    /// This variance for every row, never fitted. It may be 0.
    pub fn fixed(variance: f64) -> Self {
        Self::new(Param::positive(variance).in_coordinate(Coordinate::Linear).frozen())
    }
}

impl<P> Noise<P> {
    /// Infers the variance as this parameter, whose lower bound is the noise floor.
    pub fn new(noise: Param<P>) -> Self {
        Self { noise: Some(noise), adds_to_known: false, known_floor: 1e-6 }
    }

    /// Keeps the inferred variance when variances are known, as an extra on top of them.
    pub fn added_to_known(self) -> Self {
        Self { adds_to_known: true, ..self }
    }

    /// Raises known variances to at least `floor` instead of 1e-6.
    pub fn with_known_floor(self, floor: f64) -> Self {
        Self { known_floor: floor, ..self }
    }

    /// Puts `prior` on the inferred variance.
    pub fn with_prior<Q: Prior>(self, prior: Q) -> Noise<Q> {
        let Self { noise, adds_to_known, known_floor } = self;
        Noise { noise: noise.map(|noise| noise.with_prior(prior)), adds_to_known, known_floor }
    }

    /// What known variances are raised to.
    pub fn known_floor(&self) -> f64 {
        self.known_floor
    }

    fn inferred(&self) -> f64 {
        self.noise.as_ref().map_or(0.0, Param::value)
    }
}

impl<P: Prior + Clone> Likelihood for Noise<P> {
    fn attach(&mut self, _: Columns<'_>, _: usize, known: bool) -> Result<()> {
        if !(0.0..f64::INFINITY).contains(&self.known_floor) {
            return Err(Error::option("known_floor", "it must be finite and at least 0"));
        } else if self.inferred() < 0.0 {
            return Err(Error::option("noise", "a variance must be at least 0"));
        } else if known && !self.adds_to_known {
            self.noise = None;
        } else if !known && (self.noise.is_none() || self.adds_to_known) {
            return Err(Error::option("y_var", "this noise model needs known variances"));
        }
        Ok(())
    }

    fn fill(&self, rows: Observed<'_>, out: &mut [f64]) -> Result<()> {
        out.fill(self.inferred());
        for (out, known) in out.iter_mut().zip(rows.known.unwrap_or_default()) {
            *out += known.max(self.known_floor);
        }
        Ok(())
    }

    fn pull_back(
        &self,
        _: Observed<'_>,
        weights: &[f64],
        mut gradient: Gradient<'_>,
        _: &mut [f64],
    ) {
        if self.noise.is_some() {
            gradient.add_param(0, weights.iter().sum());
        }
    }

    fn predict(&self, training: Observed<'_>, _: Inputs<'_>, out: &mut [f64]) -> Result<()> {
        let known = training.known.unwrap_or_default();
        let total: f64 = known.iter().map(|known| known.max(self.known_floor)).sum();
        out.fill(self.inferred() + total / known.len().max(1) as f64);
        Ok(())
    }
}
