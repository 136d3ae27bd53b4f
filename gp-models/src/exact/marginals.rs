//! Means and variances of many points, streamed through fixed buffers.

use faer::{MatMut, MatRef};
use gp_core::covariance::{PointsOf, Workspace};
use gp_core::kernel::{Inputs, Kernel};
use gp_core::likelihood::Likelihood;
use gp_core::linalg::{Buffer, Cholesky, padded};
use gp_core::mean::Mean;
use gp_core::transform::Phase;
use gp_core::{Real, Result};

use super::Gp;
use crate::model::{Prediction, Query, Stream, remaining};

/// Points that are whitened together.
pub(super) const PANEL: usize = 48;
/// Below this many, a panel would be mostly padding and points go one by one.
pub(super) const FEWEST_IN_PANEL: usize = 5;
/// Rows that are transformed together.
const BLOCK: usize = 8 * PANEL;
const LARGE_PANEL: usize = 4 * PANEL;

/// The points to whiten together. Each panel reads the whole factor, so one that outgrows the cache
/// takes larger panels.
pub(super) fn panel_for<T>(order: usize) -> usize {
    if order * order * size_of::<T>() > 1 << 24 { LARGE_PANEL } else { PANEL }
}

/// One thread's buffers.
struct Buffers<K: Kernel, T: Real> {
    points: PointsOf<K, T>,
    cross: Buffer<T>,
    workspace: Workspace<T>,
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Gp<K, M, L, T> {
    pub(super) fn stream_marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        let (copies, n) = (self.params.input.copies(Phase::Prediction), self.data.len() as f64);
        let given = query.given_noise(x.nrows() * copies, 1)?;
        let is_affine = self.outcome.affine(0).is_some();
        Stream { x, given, copies, outputs: 1, is_affine }.predict(n * (n + 100.0), &|part| {
            let (mut trace, points, cross, workspace) = Default::default();
            let buffers = &mut Buffers { points, cross, workspace };
            part.in_blocks(BLOCK, &mut |mut block| {
                self.params.input.apply(block.query.x, Phase::Prediction, &mut trace)?;
                self.params.mean.fill(trace.inputs(), block.mean)?;
                self.noise_at(trace.inputs(), block.noise)?;
                self.add_latent(trace.inputs(), buffers, block.mean, block.variance)?;
                block.undo_output(&self.outcome, 0, 0)
            })
        })
    }

    /// Adds `k(x, X) α` to `mean` and writes the latent `variance`, on the transformed scale.
    fn add_latent(
        &self,
        x: Inputs<'_>,
        buffers: &mut Buffers<K, T>,
        mean: &mut [f64],
        variance: &mut [f64],
    ) -> Result<()> {
        let (Buffers { points, cross, workspace }, n) = (buffers, self.data.len());
        let (whitened, panel) = (&self.solution.whitened, panel_for::<T>(n));
        let [mut prior, mut shift, mut explained] = [[T::of(0.0); LARGE_PANEL]; 3];
        for first in (0..x.len()).step_by(panel) {
            let len = panel.min(x.len() - first);
            self.covariance
                .prepare(x.rows(first, len), points)
                .map_err(|error| error.in_rows_of("x", first))?;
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
