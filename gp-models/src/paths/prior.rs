//! Draws from a zero-mean stationary prior, as sums of waves.

use std::f64::consts::TAU;
use std::ops::Range;

use faer::{Accum, Mat, MatMut, MatRef};
use gp_core::kernel::Features;
use gp_core::linalg::{Buffer, Routines, check_memory};
use gp_core::random::{Rng, normal, uniform};
use gp_core::scalar::Scalar;
use gp_core::simd::Vectors;
use gp_core::{Error, Result, vectorize};

use super::PathOptions;

/// Points whose angles are one matrix product, and their shared features another.
const BLOCK: usize = 48;

/// Two vectors at once fill the waits of a cosine.
type Pair<S> = Vectors<f64, S, 2>;

/// Draws one frequency into a zeroed slice.
pub(super) type Spectrum<'a> = &'a dyn Fn(&mut Rng, &mut [f64]);

pub(super) struct PriorPaths {
    /// Angles are measured from here, which keeps them small.
    origin: Vec<f64>,
    /// The number of frequencies in a path.
    waves: usize,
    form: Form,
}

enum Form {
    /// Each path's frequencies, phases and amplitudes. `a sin t + b cos t` is one shifted cosine,
    /// which halves the work.
    Separate(Vec<Features<f64>>),
    /// One set of frequencies, and a column a path of weights on their cosines, then their sines.
    Shared { frequencies: Features<f64>, weights: Mat<f64> },
}

/// One thread's buffers.
#[derive(Default)]
pub(super) struct Buffers {
    offset: Vec<f64>,
    angles: Buffer<f64>,
    features: Buffer<f64>,
    slopes: Buffer<f64>,
}

impl PriorPaths {
    pub(super) fn draw(
        variance: f64,
        spectrum: Spectrum<'_>,
        origin: Vec<f64>,
        options: &PathOptions,
        rng: &mut Rng,
    ) -> Result<Self> {
        let (count, PathOptions { features, share_frequencies, .. }) =
            (options.checked_count()?, *options);
        if features == 0 || features % 2 == 1 {
            return Err(Error::option("features", format!("{features} is not even and positive")));
        }
        let (waves, width) = (features / 2, origin.len());
        let (sets, own) = if share_frequencies { (1, features) } else { (count, 0) };
        let entries = (sets as u128 * (width as u128 + 2)).saturating_mul(waves as u128 + 32);
        let entries = entries.saturating_add(count as u128 * own as u128);
        check_memory::<f64>("the paths' features", entries, "draw fewer paths or features")?;

        let (scale, mut frequency) = ((variance / waves as f64).sqrt(), vec![0.0; width]);
        let mut frequencies = |extra: usize, rng: &mut Rng| {
            let mut table = Features::default();
            table.resize(waves, width + extra);
            for k in 0..waves {
                frequency.fill(0.0);
                spectrum(rng, &mut frequency);
                (0..width).for_each(|j| table.feature_mut(j)[k] = frequency[j]);
            }
            table
        };
        let form = if share_frequencies {
            let (frequencies, mut weights) = (frequencies(0, rng), Mat::zeros(features, count));
            (0..count).for_each(|s| weights.col_as_slice_mut(s).fill_with(|| scale * normal(rng)));
            Form::Shared { frequencies, weights }
        } else {
            let path = |_| {
                let mut table = frequencies(2, rng);
                table.feature_mut(width).fill_with(|| TAU * uniform(rng));
                let amplitude = || scale * (normal(rng).powi(2) + normal(rng).powi(2)).sqrt();
                table.feature_mut(width + 1).fill_with(amplitude);
                table
            };
            Form::Separate((0..count).map(path).collect())
        };
        Ok(Self { origin, waves, form })
    }

    /// Roughly the operations of `members` paths at one point.
    pub(super) fn flops(&self, members: usize) -> f64 {
        let wave = 2.0 * self.origin.len() as f64 + 60.0;
        self.waves as f64
            * match self.form {
                Form::Separate(_) => members as f64 * wave,
                Form::Shared { .. } => 2.0 * wave + 4.0 * members as f64,
            }
    }

    /// Adds the values of `members` at the rows `x` to `out`, which has a column a member.
    pub(super) fn add_values(
        &self,
        x: MatRef<'_, f64>,
        members: Range<usize>,
        mut out: MatMut<'_, f64>,
    ) {
        let (Buffers { offset, angles, features, .. }, waves) =
            (&mut Buffers::default(), self.waves);
        for first in (0..x.nrows()).step_by(BLOCK) {
            let rows = BLOCK.min(x.nrows() - first);
            offset.clear();
            for row in x.subrows(first, rows).row_iter() {
                offset.extend(row.iter().zip(&self.origin).map(|(x, origin)| x - origin));
            }
            let points = MatRef::from_column_major_slice(offset, self.origin.len(), rows);
            let angles = angles.sized(waves * rows);
            let find_angles = |table: &Features<f64>, angles: &mut [f64]| {
                let angles = MatMut::from_column_major_slice_mut(angles, waves, rows);
                let frequencies = table.matrix().subcols(0, points.nrows());
                f64::gemm(angles, Accum::Replace, frequencies, points, 1.0);
            };
            match &self.form {
                Form::Separate(paths) => {
                    for (s, path) in paths[members.clone()].iter().enumerate() {
                        find_angles(path, angles);
                        for (i, angles) in angles.chunks(waves).enumerate() {
                            out[(first + i, s)] += sum_waves(path, angles, &mut []);
                        }
                    }
                }
                Form::Shared { frequencies, weights } => {
                    find_angles(frequencies, angles);
                    let features = features.sized(2 * waves * rows);
                    for (angles, column) in angles.chunks(waves).zip(features.chunks_mut(2 * waves))
                    {
                        fill_features(angles, column);
                    }
                    f64::matmul(
                        out.as_mut().subrows_mut(first, rows),
                        Accum::Add,
                        MatRef::from_row_major_slice(features, rows, 2 * waves),
                        weights.subcols(members.start, members.len()),
                        1.0,
                    );
                }
            }
        }
    }

    /// Writes the `values` at `x` of the members from `first` on, and their `gradients` unless
    /// that is empty.
    pub(super) fn at(
        &self,
        x: &[f64],
        first: usize,
        values: &mut [f64],
        gradients: &mut [f64],
        buffers: &mut Buffers,
    ) {
        let (Buffers { offset, angles, features, slopes }, waves) = (buffers, self.waves);
        offset.clear();
        offset.extend(x.iter().zip(&self.origin).map(|(x, origin)| x - origin));
        let (features, slopes) = (features.sized(2 * waves), slopes.sized(waves));
        let angles = angles.sized(waves);
        // A matrix product would allocate.
        let find_angles = |table: &Features<f64>, angles: &mut [f64]| {
            angles.fill(0.0);
            offset.iter().zip(table.each()).for_each(|(&x, own)| f64::add_scaled(angles, x, own));
        };
        if let Form::Shared { frequencies, .. } = &self.form {
            find_angles(frequencies, angles);
            fill_features(angles, features);
        }
        let mut gradients = gradients.chunks_mut(x.len());
        for (member, value) in (first..).zip(values) {
            let gradient = gradients.next();
            let frequencies = match &self.form {
                Form::Separate(paths) => {
                    find_angles(&paths[member], angles);
                    let wanted = if gradient.is_some() { waves } else { 0 };
                    *value = sum_waves(&paths[member], angles, &mut slopes[..wanted]);
                    &paths[member]
                }
                Form::Shared { frequencies, weights } => {
                    let weights = weights.col_as_slice(member);
                    *value = f64::dot(weights, features);
                    if gradient.is_some() {
                        slopes.copy_from_slice(&weights[..waves]);
                        f64::multiply(slopes, &features[waves..]);
                        f64::scale(slopes, -1.0);
                        f64::add_product(slopes, &weights[waves..], features);
                    }
                    frequencies
                }
            };
            for (entry, column) in gradient.into_iter().flatten().zip(frequencies.each()) {
                *entry = f64::dot(column, slopes);
            }
        }
    }
}

/// `Σ amplitude · cos(angle + phase)` over the waves of a `path`. Unless `slopes` is empty, also
/// writes each term's derivative by its angle.
fn sum_waves(path: &Features<f64>, angles: &[f64], slopes: &mut [f64]) -> f64 {
    let (phases, amplitudes) = (path.feature(path.width() - 2), path.feature(path.width() - 1));
    vectorize!(simd => {
        let (lanes, mut sum) = (Pair::count(simd), Pair::zero(simd));
        let terms = angles.chunks(lanes).zip(phases.chunks(lanes)).zip(amplitudes.chunks(lanes));
        let mut slopes = slopes.chunks_mut(lanes);
        for ((angle, phase), amplitude) in terms {
            let angle = Pair::load(simd, angle) + Pair::load(simd, phase);
            let amplitude = Pair::load(simd, amplitude);
            sum = amplitude.mul_add(angle.cos(), sum);
            if let Some(slope) = slopes.next() {
                (-amplitude * angle.sin()).store(slope);
            }
        }
        sum.sum()
    })
}

/// Writes the cosine of each angle, then the sine of each.
fn fill_features(angles: &[f64], features: &mut [f64]) {
    let (cosines, sines) = features.split_at_mut(angles.len());
    vectorize!(simd => {
        let lanes = Pair::count(simd);
        let pairs = cosines.chunks_mut(lanes).zip(sines.chunks_mut(lanes));
        for (angle, (cosine, sine)) in angles.chunks(lanes).zip(pairs) {
            let angle = Pair::load(simd, angle);
            angle.cos().store(cosine);
            angle.sin().store(sine);
        }
    })
}
