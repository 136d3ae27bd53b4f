use std::f64::consts::{LN_2, TAU};

use serde::{Deserialize, Serialize};

use super::geometry::{FeatureTile, Metric};
use super::profile::Rbf;
use super::{Columns, Features, Gradient, Inputs, Kernel, Tile, Tiles, exponential, profile};
use crate::linalg::Scratch;
use crate::params::{Lift, Param, ParamVec, Params};
use crate::prior::{NoPrior, Prior};
use crate::scalar::Scalar;
use crate::simd::Lanes;
use crate::{Real, Result, vectorize};

/// `exp(-2 Σ sin²(π (xⱼ - x'ⱼ) / period_lengthⱼ) / lengthscaleⱼ)`: functions that repeat exactly.
///
/// The lengthscale is not squared, and has no units. Both parameters have one entry a column, or
/// one for all, and start at `ln 2`.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct Periodic<P = NoPrior, Q = NoPrior> {
    /// How smooth the function is within a period.
    pub lengthscale: ParamVec<P>,
    /// The period.
    pub period_length: ParamVec<Q>,
    #[param(skip)]
    isotropic: bool,
}

impl Periodic {
    /// A lengthscale and a period for each of `width` columns.
    pub fn ard(width: usize) -> Self {
        let start = vec![LN_2; width];
        Self {
            lengthscale: Param::positive(start.clone()),
            period_length: Param::length(start),
            isotropic: false,
        }
    }

    /// One lengthscale and one period for any number of columns.
    pub fn isotropic() -> Self {
        Self { isotropic: true, ..Self::ard(1) }
    }
}

impl<P, Q> Periodic<P, Q> {
    /// Starts every period at `value`.
    pub fn with_period(self, value: f64) -> Self {
        Self { period_length: self.period_length.starting_at(value), ..self }
    }

    /// Fixes every period at `value`.
    pub fn with_frozen_period(self, value: f64) -> Self {
        Self { period_length: self.period_length.starting_at(value).frozen(), ..self }
    }

    /// Puts `prior` on each lengthscale.
    pub fn with_prior<R: Prior>(self, prior: R) -> Periodic<R, Q> {
        let Self { lengthscale, period_length, isotropic } = self;
        Periodic { lengthscale: lengthscale.with_prior(prior), period_length, isotropic }
    }

    /// Puts `prior` on each period.
    pub fn with_period_prior<R: Prior>(self, prior: R) -> Periodic<P, R> {
        let Self { lengthscale, period_length, isotropic } = self;
        Periodic { lengthscale, period_length: period_length.with_prior(prior), isotropic }
    }
}

impl<P: Prior + Clone, Q: Prior + Clone> Kernel for Periodic<P, Q> {
    type Bound<T: Real> = BoundPeriodic;

    fn check(&self, columns: Columns<'_>) -> Result<()> {
        columns.check_entries("lengthscale", self.lengthscale.count(), self.isotropic)?;
        columns.check_entries("period_length", self.period_length.count(), self.isotropic)
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut BoundPeriodic) {
        bound.entries = self.lengthscale.count();
        let pairs = self.lengthscale.values().iter().zip(self.period_length.values());
        bound.circles.clear();
        bound.circles.extend(pairs.cycle().take(reference.width()).enumerate().map(
            |(j, (&lengthscale, &period))| {
                let origin = if reference.len() > 0 { reference.get(0, j) } else { 0.0 };
                Circle { origin, lengthscale, period }
            },
        ));
    }
}

/// A column wound on a circle of radius `1 / √lengthscale`. The kernel is an RBF of the chords,
/// so it needs no sine of a pair.
#[derive(Clone)]
struct Circle {
    origin: f64,
    lengthscale: f64,
    period: f64,
}

#[derive(Clone, Default)]
pub struct BoundPeriodic {
    circles: Vec<Circle>,
    entries: usize,
}

#[derive(Clone, Default)]
pub struct WoundPoints<T: Real> {
    /// The cosine and the sine of each column.
    places: super::ScaledPoints<T>,
    angles: Features<T>,
}

impl<T: Real> Tiles<T> for BoundPeriodic {
    type Points = WoundPoints<T>;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut WoundPoints<T>) -> Result<()> {
        let turns = |j: usize, x: f64| (x - self.circles[j].origin) / self.circles[j].period;
        points.angles.assign(inputs, |j, x| (TAU * turns(j, x)).clamp(-1e30, 1e30));
        let places = &mut points.places.features;
        places.resize(inputs.len(), 2 * inputs.width());
        for (j, circle) in self.circles.iter().enumerate() {
            let radius = circle.lengthscale.sqrt().recip();
            // Whole turns are dropped in `f64`, so that the phase keeps its digits in `f32` too.
            let phases = inputs.column(j).iter().map(|&x| T::of(TAU * turns(j, x).fract()));
            places.feature_mut(2 * j).iter_mut().zip(phases).for_each(|(out, phase)| *out = phase);
            vectorize!(simd => for i in (0..inputs.len()).step_by(Lanes::<T, _>::count(simd)) {
                let phase = Lanes::load(simd, &places.feature(2 * j)[i..]);
                (phase.cos() * radius).store(&mut places.feature_mut(2 * j)[i..]);
                (phase.sin() * radius).store(&mut places.feature_mut(2 * j + 1)[i..]);
            });
        }
        super::geometry::take_norms(Metric::SquaredDistance, &mut points.places);
        Ok(())
    }

    fn fill(&self, tile: Tile<'_, WoundPoints<T>>, out: &mut [T], _: &mut Scratch<T>) {
        T::measure(Metric::SquaredDistance, FeatureTile(tile.map(|points| &points.places)), out);
        profile::apply::<T, Rbf>(&Rbf.plain(), T::RESOLUTION * T::RESOLUTION, out);
    }

    fn pull_back(
        &self,
        tile: Tile<'_, WoundPoints<T>>,
        weights: &[T],
        values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        let fill = |out: &mut [T], scratch: &mut Scratch<T>| self.fill(tile, out, scratch);
        exponential::pull_back(weights, values, scratch, fill, |weighted, _| {
            if !tile.span.diagonal {
                for (j, circle) in self.circles.iter().enumerate() {
                    let entry = j % self.entries;
                    for (point, weighted) in tile.columns().zip(weighted.chunks(tile.span.rows)) {
                        let [chords, sines, moments] = sums(tile, j, point, weighted);
                        gradient.add_param(entry, 0.5 * chords / circle.lengthscale);
                        gradient.add_param(self.entries + entry, moments / circle.period);
                        gradient.add_input(point, j, sines * TAU / circle.period);
                    }
                }
            }
        })
    }
}

/// Weighted sums over the rows, for column `j` of one `point` of side `b`: of the squared chord,
/// of `radius² sin Δ`, and of `radius² Δ sin Δ`, where `Δ` is the angle from `b` to `a`.
fn sums<T: Real>(
    tile: Tile<'_, WoundPoints<T>>,
    j: usize,
    point: usize,
    weights: &[T],
) -> [f64; 3] {
    fn features<T: Real>(points: &WoundPoints<T>, j: usize) -> [&[T]; 3] {
        let places = &points.places.features;
        [places.feature(2 * j), places.feature(2 * j + 1), points.angles.feature(j)]
    }
    let ([cos, sin, angle], other) = (features(tile.a, j), features(tile.b, j).map(|b| b[point]));
    vectorize!(simd => {
        let lanes = Lanes::<T, _>::count(simd);
        let [mut chords, mut sines, mut moments] = [Lanes::zero(simd); 3];
        let (cos_b, sin_b) = (Lanes::splat(simd, other[0]), Lanes::splat(simd, other[1]));
        for (row, weights) in tile.rows().step_by(lanes).zip(weights.chunks(lanes)) {
            let weight = Lanes::load(simd, weights);
            let (cos_gap, sin_gap) =
                (Lanes::load(simd, &cos[row..]) - cos_b, Lanes::load(simd, &sin[row..]) - sin_b);
            let sine = weight * (sin_gap * cos_b - cos_gap * sin_b);
            chords += weight * cos_gap.mul_add(cos_gap, sin_gap * sin_gap);
            sines += sine;
            moments += sine * (Lanes::load(simd, &angle[row..]) - Lanes::splat(simd, other[2]));
        }
        [chords.sum().widen(), sines.sum().widen(), moments.sum().widen()]
    })
}
