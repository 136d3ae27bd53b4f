//! Means and variances of many points, streamed through fixed buffers.

use faer::{MatMut, MatRef};
use gp_core::covariance::{PointsOf, Workspace};
use gp_core::kernel::{Inputs, Kernel};
use gp_core::likelihood::Likelihood;
use gp_core::linalg::{Buffer, Cholesky, padded};
use gp_core::mean::Mean;
use gp_core::transform::{OutcomeTransforms, Phase, Trace};
use gp_core::{Real, Result, threads};

use super::Gp;
use crate::model::{Prediction, Query};

/// Points that are whitened together.
pub(super) const PANEL: usize = 48;
/// Below this many, a panel would be mostly padding and points go one by one.
pub(super) const FEWEST_IN_PANEL: usize = 5;
/// Rows that are transformed together.
const BLOCK: usize = 8 * PANEL;

/// One thread's buffers.
struct Stream<K: Kernel, T: Real> {
    points: PointsOf<K, T>,
    cross: Buffer<T>,
    workspace: Workspace<T>,
}

/// The mean, variance and noisy variance of some points.
type Columns<'a> = [&'a mut [f64]; 3];

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Gp<K, M, L, T> {
    pub(super) fn stream_marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        let copies = self.params.input.copies(Phase::Prediction);
        let (len, n) = (x.nrows() * copies, self.data.len() as f64);
        let given = query.given_noise(len, 1)?;
        let [mut mean, mut variance, mut noisy] = [(); 3].map(|()| vec![0.0; len]);

        let threads = threads::for_work(len as f64 * n * (n + 100.0));
        let share =
            x.nrows().div_ceil(threads).max(1).next_multiple_of(Cholesky::<T>::ROW_MULTIPLE);
        let parts = mean.chunks_mut(share * copies).zip(variance.chunks_mut(share * copies));
        let parts = parts.zip(noisy.chunks_mut(share * copies)).enumerate();
        let results = threads::map(parts, |(index, ((mean, variance), noisy))| {
            let (first, rows) = (index * share, mean.len() / copies);
            let given = given.map(|given| given.subrows(first * copies, mean.len()));
            let out = [mean, variance, noisy];
            self.stream_part(x.subrows(first, rows), given, out)
                .map_err(|error| error.in_rows_of("x", first))
        });
        let noisy_mean = results.into_iter().collect::<Result<Vec<_>>>()?.concat();
        Prediction::new(1, mean, variance, noisy)?.with_noisy_mean(noisy_mean)
    }

    /// Returns the means of new observations, unless the outcome transform is affine.
    fn stream_part(
        &self,
        x: MatRef<'_, f64>,
        given: Option<MatRef<'_, f64>>,
        mut out: Columns<'_>,
    ) -> Result<Vec<f64>> {
        let copies = self.params.input.copies(Phase::Prediction);
        let (mut trace, mut noisy_mean) = (Trace::default(), Vec::new());
        let mut stream = Stream::<K, T> {
            points: Default::default(),
            cross: Buffer::default(),
            workspace: Workspace::default(),
        };
        for first in (0..x.nrows()).step_by(BLOCK) {
            let raw = x.subrows(first, BLOCK.min(x.nrows() - first));
            let entries = first * copies..(first + raw.nrows()) * copies;
            let [mean, variance, noise] = out.each_mut().map(|column| &mut column[entries.clone()]);
            let mut block = || {
                self.params.input.apply(raw, Phase::Prediction, &mut trace)?;
                self.params.mean.fill(trace.inputs(), mean)?;
                self.noise_at(trace.inputs(), noise)?;
                self.add_latent(trace.inputs(), &mut stream, mean, variance)?;
                let given = given.map(|given| given.subrows(entries.start, entries.len()));
                undo_outcomes(&self.outcome, raw, given, [mean, variance, noise], &mut noisy_mean)
            };
            block().map_err(|error: gp_core::Error| error.in_rows_of("x", first))?;
        }
        Ok(noisy_mean)
    }

    /// Adds `k(x, X) α` to `mean` and writes the latent `variance`, on the transformed scale.
    fn add_latent(
        &self,
        x: Inputs<'_>,
        stream: &mut Stream<K, T>,
        mean: &mut [f64],
        variance: &mut [f64],
    ) -> Result<()> {
        let (Stream { points, cross, workspace }, n) = (stream, self.data.len());
        let whitened = &self.solution.whitened;
        for first in (0..x.len()).step_by(PANEL) {
            let len = PANEL.min(x.len() - first);
            self.covariance
                .prepare(x.rows(first, len), points)
                .map_err(|error| error.in_rows_of("x", first))?;
            let [mut prior, mut shift, mut explained] = [[T::of(0.0); PANEL]; 3];
            self.covariance.fill_diagonal(points, &mut prior, workspace.scratch());
            if len < FEWEST_IN_PANEL {
                let cross = cross.sized(len * padded(n));
                let columns =
                    MatMut::from_column_major_slice_with_stride_mut(cross, n, len, padded(n));
                self.covariance.fill(&self.points, points, columns, workspace);
                for (i, column) in cross.chunks_mut(padded(n)).enumerate() {
                    self.factor.solve_lower(column);
                    (shift[i], explained[i]) =
                        (T::of(T::dot(column, whitened)), T::of(T::dot(column, column)));
                }
            } else {
                let rows = len.next_multiple_of(Cholesky::<T>::ROW_MULTIPLE);
                let cross = cross.sized(rows * self.factor.padded_order());
                self.covariance.fill_panel(points, &self.points, cross, workspace.scratch());
                if rows > len {
                    for j in (0..n).rev() {
                        cross.copy_within(j * len..(j + 1) * len, j * rows);
                        cross[j * rows + len..(j + 1) * rows].fill(T::of(0.0));
                    }
                }
                self.factor.solve_rows(cross, rows);
                T::row_sums(cross, whitened, &mut shift[..rows], &mut explained[..rows]);
            }
            for i in 0..len {
                mean[first + i] += shift[i].widen();
                variance[first + i] = remaining(prior[i].widen(), explained[i].widen());
            }
        }
        Ok(())
    }
}

/// The prior variance less the explained part, kept from going negative; NaN stays NaN.
#[inline]
pub(crate) fn remaining(prior: f64, explained: f64) -> f64 {
    if explained > prior { 0.0 } else { prior - explained }
}

/// Takes latent moments and a noise variance at the rows `raw` to the user's scale, where the
/// third column becomes the noisy variance. `given` variances replace the noise.
pub(crate) fn undo_outcomes(
    outcome: &OutcomeTransforms,
    raw: MatRef<'_, f64>,
    given: Option<MatRef<'_, f64>>,
    [mean, variance, noise]: Columns<'_>,
    noisy_mean: &mut Vec<f64>,
) -> Result<()> {
    if let (Some((shift, scale)), None) = (outcome.affine(0), given) {
        for ((mean, variance), noise) in mean.iter_mut().zip(variance).zip(noise) {
            *noise = scale * (*variance + *noise) * scale;
            (*mean, *variance) = (shift + scale * *mean, scale * *variance * scale);
        }
        return Ok(());
    }
    let copies = mean.len() / raw.nrows();
    for i in 0..mean.len() {
        let map = outcome
            .map(0, raw.row(i / copies))
            .map_err(|error| error.in_rows_of("x", i / copies))?;
        if let Some(given) = given {
            noise[i] = map.transform_noise(given[(i, 0)], mean[i]).0;
        }
        let latent = map.moments(mean[i], variance[i]);
        let noisy = map.moments(mean[i], variance[i] + noise[i]);
        (mean[i], variance[i], noise[i]) = (latent.mean, latent.variance, noisy.variance);
        noisy_mean.push(noisy.mean);
    }
    Ok(())
}
