//! Kernels whose columns are switched off by a global and a local shrinkage, for sampling.

use std::cell::Cell;

use faer::MatRef;
use serde::{Deserialize, Serialize};

use super::dot::Identity;
use super::profile::{self, BoundProfile, Profile};
use super::{
    Columns, Gradient, Inputs, Kernel, ScaledPoints, Spectral, SpectralProfile, Tile, Tiles,
};
use crate::linalg::Scratch;
use crate::params::{Param, ParamVec, Params};
use crate::prior::HalfCauchy;
use crate::random::{Rng, normal};
use crate::{Real, Result};

/// A relevance `global_shrinkage · local_shrinkageⱼ` for each column, with the half-Cauchy priors of
/// Eriksson and Jankowiak (2021): most stay near 0, and the heavy tail lets a few escape.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(transparent)]
pub struct Shrinkage {
    /// The factor of all columns, with the prior `HalfCauchy(alpha)`.
    pub global_shrinkage: Param<HalfCauchy>,
    /// The factor of each column, with the prior `HalfCauchy(1)`.
    pub local_shrinkage: ParamVec<HalfCauchy>,
}

impl Shrinkage {
    /// The usual `alpha`. A smaller one expects fewer columns to matter.
    pub const ALPHA: f64 = 0.1;

    /// The shrinkage of `width` columns, starting at the priors' medians.
    pub fn new(width: usize, alpha: f64) -> Self {
        Self {
            global_shrinkage: Param::positive(alpha).with_prior(HalfCauchy::new(alpha)),
            local_shrinkage: Param::positive(vec![1.0; width]).with_prior(HalfCauchy::new(1.0)),
        }
    }

    /// The square root of each column's relevance.
    fn roots(&self) -> impl Iterator<Item = f64> {
        let global = self.global_shrinkage.value().sqrt();
        self.local_shrinkage.values().iter().map(move |local| global * local.sqrt())
    }

    fn check(&self, columns: &Columns<'_>) -> Result<()> {
        columns.check_entries("local_shrinkage", self.local_shrinkage.count(), false)
    }
}

/// A [`Profile`] of the distance under the lengthscales `(global_shrinkage · local_shrinkageⱼ)^(-½)`:
/// the sparse axis-aligned subspace (SAAS) kernel, in the form that suits a sampler. It assumes
/// normalised inputs.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct Sparse<F = profile::Matern52> {
    /// The relevance of each column.
    #[param(flatten)]
    pub shrinkage: Shrinkage,
    /// The function of the distance.
    #[param(flatten)]
    pub profile: F,
}

impl<F: Profile> Sparse<F> {
    /// `profile` on `width` columns; see [`Shrinkage::ALPHA`].
    pub fn new(profile: F, width: usize, alpha: f64) -> Self {
        Self { shrinkage: Shrinkage::new(width, alpha), profile }
    }

    /// The lengthscale of each column.
    pub fn lengthscales(&self) -> Vec<f64> {
        self.shrinkage.roots().map(f64::recip).collect()
    }
}

impl<F: Profile> Kernel for Sparse<F> {
    type Bound<T: Real> = BoundShrunk<F>;

    fn check(&self, columns: Columns<'_>) -> Result<()> {
        self.shrinkage.check(&columns)
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut BoundShrunk<F>) {
        bound.derive(&self.shrinkage, -0.5, self.profile.count());
        bound.inner.bind_distance(&self.profile, reference, &bound.derived);
    }
}

impl<F: SpectralProfile> Spectral for Sparse<F> {
    fn variance(&self) -> f64 {
        1.0
    }

    fn add_frequency(&self, rng: &mut Rng, frequency: &mut [f64]) {
        let spread = self.profile.draw_precision(rng).sqrt();
        for (entry, root) in frequency.iter_mut().zip(self.shrinkage.roots()) {
            *entry += spread * normal(rng) * root;
        }
    }
}

/// `Σ wⱼ (xⱼ - ½)(x'ⱼ - ½)` with the weight variances `wⱼ = (global_shrinkage · local_shrinkageⱼ)^½`:
/// linear functions through the centre of the unit cube, with few large slopes.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct SparseLinear {
    /// The relevance of each column.
    #[param(flatten)]
    pub shrinkage: Shrinkage,
}

impl SparseLinear {
    /// The value of every column at which all the functions are 0.
    pub const CENTRE: f64 = 0.5;

    /// The kernel on `width` columns; see [`Shrinkage::ALPHA`].
    pub fn new(width: usize, alpha: f64) -> Self {
        Self { shrinkage: Shrinkage::new(width, alpha) }
    }

    /// The prior variance of each column's slope.
    pub fn weight_variances(&self) -> impl Iterator<Item = f64> {
        self.shrinkage.roots()
    }
}

impl Kernel for SparseLinear {
    type Bound<T: Real> = BoundCentred;

    fn check(&self, columns: Columns<'_>) -> Result<()> {
        self.shrinkage.check(&columns)
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, BoundCentred(bound): &mut BoundCentred) {
        bound.derive(&self.shrinkage, 0.5, 0);
        bound.inner.bind_product(&Identity, reference.width(), Some(&bound.derived));
    }
}

/// A profile whose lengthscales or variances are a power of the relevances.
#[derive(Clone)]
pub struct BoundShrunk<F: Profile> {
    inner: BoundProfile<F>,
    derived: Vec<f64>,
    /// The derivatives of each derived value by the global and by its local shrinkage.
    slopes: Vec<(f64, f64)>,
    profile_params: usize,
}

impl<F: Profile> Default for BoundShrunk<F> {
    fn default() -> Self {
        let (inner, derived, slopes, profile_params) = Default::default();
        Self { inner, derived, slopes, profile_params }
    }
}

impl<F: Profile> BoundShrunk<F> {
    /// Takes the relevances to the `power` ½ or -½.
    fn derive(&mut self, shrinkage: &Shrinkage, power: f64, profile_params: usize) {
        self.derived.clear();
        self.derived.extend(shrinkage.roots().map(|r| if power < 0.0 { r.recip() } else { r }));
        let by_global = power / shrinkage.global_shrinkage.value();
        let pairs = self.derived.iter().zip(shrinkage.local_shrinkage.values());
        self.slopes.clear();
        self.slopes.extend(pairs.map(|(value, local)| (by_global * value, power * value / local)));
        self.profile_params = profile_params;
    }
}

thread_local! {
    /// Derivatives by the derived values. They are `f64` in either precision, so not in a `Scratch`.
    static BY_DERIVED: Cell<Vec<f64>> = const { Cell::new(Vec::new()) };
}

impl<T: Real, F: Profile> Tiles<T> for BoundShrunk<F> {
    type Points = ScaledPoints<T>;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut Self::Points) -> Result<()> {
        self.inner.prepare(inputs, points)
    }

    fn fill(&self, tile: Tile<'_, Self::Points>, out: &mut [T], scratch: &mut Scratch<T>) {
        self.inner.fill(tile, out, scratch);
    }

    fn pull_back(
        &self,
        tile: Tile<'_, Self::Points>,
        weights: &[T],
        values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        if !gradient.wants_params() {
            return self.inner.pull_back(tile, weights, values, gradient, scratch);
        }
        let (mut own, width) = (BY_DERIVED.take(), self.derived.len());
        own.clear();
        own.resize(width + self.profile_params, 0.0);
        let total =
            self.inner.pull_back(tile, weights, values, gradient.redirected(&mut own), scratch);
        let mut by_global = 0.0;
        for (j, (derivative, (global, local))) in own.iter().zip(&self.slopes).enumerate() {
            by_global += derivative * global;
            gradient.add_param(1 + j, derivative * local);
        }
        gradient.add_param(0, by_global);
        (width..own.len()).for_each(|index| gradient.add_param(1 + index, own[index]));
        BY_DERIVED.set(own);
        total
    }
}

#[derive(Clone, Default)]
pub struct BoundCentred(BoundShrunk<Identity>);

impl<T: Real> Tiles<T> for BoundCentred {
    /// The scaled points, and the centred columns that they were made from.
    type Points = (ScaledPoints<T>, Vec<f64>);

    fn prepare(&self, inputs: Inputs<'_>, (points, centred): &mut Self::Points) -> Result<()> {
        centred.clear();
        for j in 0..inputs.width() {
            centred.extend(inputs.column(j).iter().map(|x| x - SparseLinear::CENTRE));
        }
        let centred = MatRef::from_column_major_slice(centred, inputs.len(), inputs.width());
        self.0.prepare(Inputs::new(centred), points)
    }

    fn fill(&self, tile: Tile<'_, Self::Points>, out: &mut [T], scratch: &mut Scratch<T>) {
        self.0.fill(tile.map(|points| &points.0), out, scratch);
    }

    fn pull_back(
        &self,
        tile: Tile<'_, Self::Points>,
        weights: &[T],
        values: Option<&mut [T]>,
        gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        self.0.pull_back(tile.map(|points| &points.0), weights, values, gradient, scratch)
    }
}
