use faer::Mat;
use gp_core::rows::Rows;
use gp_core::{Error, Result};

use crate::model::{ObservationNoise, Query};
use crate::posterior::Sampler;

/// Where the `S` sets of outcomes at `k` points come from, with what noise, and which are observed.
/// A set is a row of `k m` entries in point-major order.
#[derive(Clone, Debug)]
#[must_use]
pub struct FantasyPlan {
    source: Source,
    pub(super) query: Query,
    mask: Option<Vec<Vec<bool>>>,
}

#[derive(Clone, Debug)]
enum Source {
    Sampler(usize, Sampler),
    Base(Mat<f64>),
    Outcomes(Mat<f64>),
}

impl FantasyPlan {
    fn new(source: Source) -> Self {
        Self { source, query: Query::noisy(), mask: None }
    }

    /// `count` draws from the noisy posterior.
    pub fn sampled(count: usize, sampler: Sampler) -> Self {
        Self::new(Source::Sampler(count, sampler))
    }

    /// The draws of these standard normal rows.
    pub fn from_base_samples(base: impl Rows) -> Result<Self> {
        Ok(Self::new(Source::Base(base.finite("base")?.view().to_owned())))
    }

    /// These outcomes, on the user's scale: conditioning on several sets that share one factor.
    pub fn from_outcomes(y: impl Rows) -> Result<Self> {
        Ok(Self::new(Source::Outcomes(y.finite("y")?.view().to_owned())))
    }

    /// Observes with these variances instead of the model's own noise: a column an output, and a
    /// row a point or one for all. They are on the user's scale, and a nonlinear outcome transform
    /// converts them at the posterior median.
    pub fn with_noise(self, variances: impl Rows) -> Result<Self> {
        Ok(Self { query: Query::with_noise(variances)?, ..self })
    }

    /// Observes only the entries that are `true` in this mask of a row a point and a column an
    /// output. The others' base samples, outcomes and noise are not used.
    pub fn with_mask(self, mask: &[impl AsRef<[bool]>]) -> Self {
        Self { mask: Some(mask.iter().map(|row| row.as_ref().to_vec()).collect()), ..self }
    }

    pub(super) fn has_outcomes(&self) -> bool {
        matches!(self.source, Source::Outcomes(_))
    }

    pub(super) fn has_noise(&self) -> bool {
        matches!(self.query.noise, ObservationNoise::Given(_))
    }

    /// The point-major entries that are observed.
    pub(super) fn observed(&self, points: usize, outputs: usize) -> Result<Vec<usize>> {
        let Some(mask) = &self.mask else { return Ok((0..points * outputs).collect()) };
        Error::check_size("mask", "rows", points, mask.len())?;
        mask.iter().try_for_each(|row| Error::check_size("mask", "columns", outputs, row.len()))?;
        Ok((0..points * outputs).filter(|entry| mask[entry / outputs][entry % outputs]).collect())
    }

    /// The base samples or the outcomes, with this many `entries` a set.
    pub(super) fn sets(&self, entries: usize) -> Result<Mat<f64>> {
        let (argument, sets) = match &self.source {
            Source::Sampler(count, sampler) => ("count", sampler.base_samples(*count, entries)?),
            Source::Base(base) => ("base", base.clone()),
            Source::Outcomes(y) => ("y", y.clone()),
        };
        if sets.nrows() == 0 {
            return Err(Error::option(argument, "at least one fantasy is needed"));
        }
        Error::check_size(argument, "columns", entries, sets.ncols()).map(|()| sets)
    }
}
