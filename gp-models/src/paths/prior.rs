//! Draws from a zero-mean stationary prior, as sums of waves.

use std::f64::consts::TAU;
use std::ops::Range;

use faer::{Accum, Mat, MatMut, MatRef};
use gp_core::kernel::Features;
use gp_core::linalg::{Buffer, Routines, check_memory};
use gp_core::random::{Rng, normal, uniform};
use gp_core::scalar::Scalar;
use gp_core::simd::Lanes;
use gp_core::{Error, Result, vectorize};

use super::PathOptions;

/// Points whose shared features are multiplied by the weights together.
const BLOCK: usize = 64;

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
        let PathOptions { count, features, share_frequencies, .. } = *options;
        if features == 0 || features % 2 == 1 {
            return Err(Error::option("features", format!("{features} is not even and positive")));
        } else if count == 0 {
            return Err(Error::option("count", "at least one path is needed"));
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

    /// Adds the values of `members` at the rows `x` to `out`, which has a row a member.
    pub(super) fn add_values(
        &self,
        x: MatRef<'_, f64>,
        members: Range<usize>,
        mut out: MatMut<'_, f64>,
        buffers: &mut Buffers,
    ) {
        let (width, len) = (self.origin.len(), 2 * self.waves);
        for first in (0..x.nrows()).step_by(BLOCK) {
            let rows = BLOCK.min(x.nrows() - first);
            let Buffers { offset, features, .. } = &mut *buffers;
            offset.clear();
            for row in x.subrows(first, rows).row_iter() {
                offset.extend(row.iter().zip(&self.origin).map(|(x, origin)| x - origin));
            }
            match &self.form {
                Form::Separate(paths) => {
                    for (s, path) in paths[members.clone()].iter().enumerate() {
                        for (i, point) in offset.chunks(width).enumerate() {
                            out[(s, first + i)] += sum_waves::<false>(path, point, &mut []);
                        }
                    }
                }
                Form::Shared { frequencies, weights } => {
                    let features = features.sized(rows * len);
                    for (point, column) in offset.chunks(width).zip(features.chunks_mut(len)) {
                        fill_features(frequencies, point, column);
                    }
                    f64::matmul(
                        out.as_mut().subcols_mut(first, rows),
                        Accum::Add,
                        weights.subcols(members.start, members.len()).transpose(),
                        MatRef::from_column_major_slice(features, len, rows),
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
        let (Buffers { offset, features, slopes }, waves) = (buffers, self.waves);
        offset.clear();
        offset.extend(x.iter().zip(&self.origin).map(|(x, origin)| x - origin));
        let (features, slopes) = (features.sized(2 * waves), slopes.sized(waves));
        if let Form::Shared { frequencies, .. } = &self.form {
            fill_features(frequencies, offset, features);
        }
        let mut gradients = gradients.chunks_mut(x.len());
        for (member, value) in (first..).zip(values) {
            let gradient = gradients.next();
            let frequencies = match &self.form {
                Form::Separate(paths) => {
                    *value = match gradient {
                        Some(_) => sum_waves::<true>(&paths[member], offset, slopes),
                        None => sum_waves::<false>(&paths[member], offset, &mut []),
                    };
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

/// Waves whose angles are found before their cosines are, so that both loops are short.
const RUN: usize = 128;

/// Adds `ω · x` to the `angles` of the waves from `first` on. Their number is a multiple of 16.
#[inline(always)]
fn add_angles<S: gp_core::simd::Simd>(
    simd: S,
    frequencies: &Features<f64>,
    x: &[f64],
    first: usize,
    angles: &mut [f64],
) {
    let lanes = Lanes::<f64, S>::COUNT;
    for (&x, column) in x.iter().zip(frequencies.each()) {
        let (x, column) = (Lanes::splat(simd, x), &column[first..]);
        for (angles, column) in angles.chunks_exact_mut(lanes).zip(column.chunks_exact(lanes)) {
            Lanes::load(simd, column).mul_add(x, Lanes::load(simd, angles)).store(angles);
        }
    }
}

/// `Σ amplitude · cos(ω · x + phase)`. With `SLOPES`, writes each term's derivative by its angle.
fn sum_waves<const SLOPES: bool>(path: &Features<f64>, x: &[f64], slopes: &mut [f64]) -> f64 {
    let (phases, amplitudes) = (path.feature(x.len()), path.feature(x.len() + 1));
    vectorize!(simd => {
        let (lanes, mut sum) = (Lanes::<f64, _>::count(simd), Lanes::<f64, _>::zero(simd));
        let mut angles = [0.0; RUN];
        for first in (0..path.len()).step_by(RUN) {
            let len = RUN.min(path.len() - first);
            let angles = &mut angles[..len.next_multiple_of(16)];
            angles.copy_from_slice(&phases[first..][..len.next_multiple_of(16)]);
            add_angles(simd, path, x, first, angles);
            let terms = angles.chunks_exact(lanes).zip(amplitudes[first..].chunks_exact(lanes));
            for (index, (angle, amplitude)) in terms.enumerate() {
                let (angle, amplitude) = (Lanes::load(simd, angle), Lanes::load(simd, amplitude));
                sum = amplitude.mul_add(angle.cos(), sum);
                if SLOPES && index * lanes < len {
                    (-amplitude * angle.sin()).store(&mut slopes[first + index * lanes..]);
                }
            }
        }
        sum.sum()
    })
}

/// Writes `cos(ω · x)` of each frequency, then `sin(ω · x)`.
fn fill_features(frequencies: &Features<f64>, x: &[f64], features: &mut [f64]) {
    let (cosines, sines) = features.split_at_mut(frequencies.len());
    vectorize!(simd => {
        let lanes = Lanes::<f64, _>::count(simd);
        for (run, (cosines, sines)) in cosines.chunks_mut(RUN).zip(sines.chunks_mut(RUN)).enumerate() {
            let mut angles = [0.0; RUN];
            let angles = &mut angles[..cosines.len().next_multiple_of(16)];
            add_angles(simd, frequencies, x, run * RUN, angles);
            let pairs = cosines.chunks_mut(lanes).zip(sines.chunks_mut(lanes));
            for (angle, (cosine, sine)) in angles.chunks_exact(lanes).zip(pairs) {
                let angle = Lanes::load(simd, angle);
                angle.cos().store(cosine);
                angle.sin().store(sine);
            }
        }
    })
}
