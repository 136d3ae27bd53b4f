//! The joint posterior and its pullback.

use faer::{Accum, Mat, MatMut, MatRef};
use gp_core::covariance::{PointsOf, Workspace};
use gp_core::kernel::{Gradient, Inputs, Kernel};
use gp_core::likelihood::Likelihood;
use gp_core::linalg::{Buffer, Cholesky, cast};
use gp_core::mean::Mean;
use gp_core::rows::Rows;
use gp_core::transform::{InputTransforms, OutcomeMap, Phase, Trace};
use gp_core::{Error, Real, Result, threads};

use super::Gp;
use super::marginals::{FEWEST_IN_PANEL, PANEL, panel_for};
use crate::model::{Model, ObservationNoise, Query};
use crate::posterior::{Gaussian, Posterior, check_covariance_fits};

/// Points seen from the training data.
pub(crate) struct Projection<K: Kernel, T: Real> {
    pub(crate) points: PointsOf<K, T>,
    /// `L⁻¹ k(X, x)`
    pub(crate) whitened: Mat<T>,
}

/// `x ← L⁻¹ x`, by the panel routine, which is the fastest for several columns.
fn whiten<T: Real>(factor: &Cholesky<T>, mut x: MatMut<'_, T>) {
    let (n, q) = x.shape();
    if q < FEWEST_IN_PANEL {
        return factor.solve_lower_matrix(x);
    }
    let share = q.div_ceil(threads::for_work((n as f64).powi(2) * q as f64));
    // A thread pays for whole vectors of points, however few it has.
    let (share, mut parts) = (share.next_multiple_of(Cholesky::<T>::ROW_MULTIPLE), Vec::new());
    while x.ncols() > 0 {
        let len = share.min(x.ncols());
        let (part, rest) = x.split_at_col_mut(len);
        parts.push(part);
        x = rest;
    }
    threads::map(parts, |mut part| {
        let mut buffer = Buffer::default();
        for first in (0..part.ncols()).step_by(panel_for::<T>(n)) {
            let len = panel_for::<T>(n).min(part.ncols() - first);
            let (mut columns, rows) = (
                part.as_mut().subcols_mut(first, len),
                len.next_multiple_of(Cholesky::<T>::ROW_MULTIPLE),
            );
            let panel = buffer.sized(rows * factor.padded_order());
            if rows > len {
                panel.fill(T::of(0.0));
            }
            MatMut::from_column_major_slice_with_stride_mut(panel, len, n, rows)
                .copy_from(columns.as_ref().transpose());
            factor.solve_rows(panel, rows);
            columns.copy_from(
                MatRef::from_column_major_slice_with_stride(panel, len, n, rows).transpose(),
            );
        }
    });
}

/// Tables of rows after the input transforms, as one set of points.
pub(crate) struct Sites {
    traces: Vec<Trace>,
    /// The transformed and the raw rows of all, if there are several tables.
    stacked: Option<[Mat<f64>; 2]>,
}

impl Sites {
    pub(crate) fn new(
        input: &InputTransforms,
        tables: &[(MatRef<'_, f64>, Phase)],
    ) -> Result<Self> {
        let mut traces = vec![Trace::default(); tables.len()];
        for (trace, &(x, phase)) in traces.iter_mut().zip(tables) {
            input.apply(x, phase, trace)?;
            Error::check_size(
                "transformed x",
                "columns",
                input.output_width(),
                trace.output().ncols(),
            )?;
        }
        let stacked = (traces.len() > 1).then(|| {
            let rows = |inputs: Inputs<'_>| 0..inputs.len();
            let all = traces.iter().map(Trace::inputs);
            let all: Vec<_> = all.flat_map(|own| rows(own).map(move |i| (own, i))).collect();
            [Inputs::get, Inputs::raw].map(|read| {
                Mat::from_fn(all.len(), input.output_width(), |i, j| read(&all[i].0, all[i].1, j))
            })
        });
        Ok(Self { traces, stacked })
    }

    pub(crate) fn inputs(&self) -> Inputs<'_> {
        match &self.stacked {
            Some([x, raw]) => Inputs::transformed(x.as_ref(), raw.as_ref()),
            None => self.traces[0].inputs(),
        }
    }

    pub(crate) fn pull_back(
        &self,
        input: &InputTransforms,
        mut by_inputs: &[f64],
        by_x: &mut [f64],
    ) {
        let mut sums = by_x.iter_mut();
        for mut trace in self.traces.iter().cloned() {
            let own;
            (own, by_inputs) = by_inputs.split_at(trace.output().nrows() * input.output_width());
            let by_rows = input.pull_back(&mut trace, own, &mut []);
            by_rows.iter().zip(&mut sums).for_each(|(derivative, sum)| *sum += derivative);
        }
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Gp<K, M, L, T> {
    pub(crate) fn project(
        &self,
        points: PointsOf<K, T>,
        workspace: &mut Workspace<T>,
    ) -> Projection<K, T> {
        let mut whitened = Mat::zeros(self.data.len(), points.len());
        self.covariance.fill(&self.points, &points, whitened.as_mut(), workspace);
        whiten(&self.factor, whitened.as_mut());
        Projection { points, whitened }
    }

    /// The lower triangle of the points' latent posterior covariance, and their largest prior variance.
    pub(crate) fn latent_covariance(
        &self,
        projection: &Projection<K, T>,
        workspace: &mut Workspace<T>,
    ) -> (Mat<T>, f64) {
        let (Projection { points, whitened }, q) = (projection, projection.points.len());
        let mut covariance = Mat::<T>::zeros(q, q);
        self.covariance.fill_lower(points, covariance.as_mut(), workspace);
        let largest = (0..q).fold(0.0, |largest, i| covariance[(i, i)].widen().max(largest));
        T::add_gram(covariance.as_mut(), whitened.transpose(), T::of(-1.0));
        (covariance, largest)
    }

    /// [`Model::joints`]. Small sets are whitened together, which reads the factor once for all.
    pub(super) fn grouped_joints(
        &self,
        sets: &[MatRef<'_, f64>],
        query: &Query,
    ) -> Result<Vec<Posterior<'static>>> {
        query.chosen(1)?;
        let (width, copies) = (self.input_width(), self.params.input.copies(Phase::Prediction));
        let largest = sets.iter().map(|x| x.nrows() * copies).max().unwrap_or(0).max(1);
        let each = if matches!(query.noise, ObservationNoise::Given(_)) {
            1
        } else {
            (PANEL / largest).max(1)
        };
        let together = |group: &[MatRef<'_, f64>]| {
            let mut rows = Vec::<f64>::new();
            for x in group {
                let x = x.checked("x", width)?;
                x.view().row_iter().for_each(|row| rows.extend(row.iter()));
            }
            let x = MatRef::from_row_major_slice(&rows, rows.len() / width, width);
            let ((latent, maps), mut end) = (self.latent_joint(x, query)?, 0);
            let own = |x: &MatRef<'_, f64>| {
                let (first, len) = (end, x.nrows() * copies);
                end += len;
                latent.at_points(first, len)?.undo(maps[first..end].to_vec())
            };
            group.iter().map(own).collect::<Result<Vec<_>>>()
        };
        let apart = |group: &[MatRef<'_, f64>]| -> Result<Vec<_>> {
            group.iter().map(|&x| Ok(self.joint(x, query)?.detach())).collect()
        };
        let flops = (sets.len() * largest) as f64 * (self.data.len() as f64 + 100.0).powi(2);
        let groups = threads::map_sized(flops, sets.chunks(each), |group| match group.len() {
            1 => apart(group),
            // Going one by one after a failure counts the error's row within its own set.
            _ => together(group).or_else(|_| apart(group)),
        });
        Ok(groups.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// The posterior at the checked rows `x` on the transformed scale, with each point's way back.
    pub(crate) fn latent_joint(
        &self,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<(Gaussian<'_>, Vec<OutcomeMap>)> {
        self.latent_joint_of(&[(x, Phase::Prediction)], query)
    }

    /// [`Self::latent_joint`] at several tables of rows, each transformed for its own phase. The
    /// tape reports to one table after another.
    pub(super) fn latent_joint_of(
        &self,
        tables: &[(MatRef<'_, f64>, Phase)],
        query: &Query,
    ) -> Result<(Gaussian<'_>, Vec<OutcomeMap>)> {
        let copies = |phase| self.params.input.copies(phase);
        let q = tables.iter().map(|&(x, phase)| x.nrows() * copies(phase)).sum();
        check_covariance_fits(q)?;
        let (given, mut maps) = (query.given_noise(q, 1)?, Vec::with_capacity(q));
        for &(x, phase) in tables {
            let own = self.outcome.maps(x)?.into_iter();
            maps.extend(own.flat_map(|map| std::iter::repeat_n(map, copies(phase))));
        }
        let (sites, workspace) =
            (Sites::new(&self.params.input, tables)?, &mut Workspace::default());
        let projection = self.project(self.covariance.points(sites.inputs(), "x")?, workspace);

        let mut mean = vec![0.0; q];
        self.params.mean.fill(sites.inputs(), &mut mean)?;
        for (j, mean) in mean.iter_mut().enumerate() {
            *mean += T::dot(projection.whitened.col_as_slice(j), &self.solution.whitened);
        }
        let (covariance, largest) = self.latent_covariance(&projection, workspace);
        let mut covariance = cast::<T, f64>(covariance.as_ref());

        let (mut noise, mut noise_slopes) = (vec![0.0; q], Vec::new());
        if let Some(given) = given {
            (noise, noise_slopes) =
                (0..q).map(|i| maps[i].transform_noise(given[(i, 0)], mean[i])).unzip();
        } else if matches!(query.noise, ObservationNoise::On) {
            self.noise_at(sites.inputs(), &mut noise)?;
        }
        (0..q).for_each(|i| covariance[(i, i)] = covariance[(i, i)].max(0.0) + noise[i]);

        let gaussian =
            Gaussian::new(1, mean, covariance)?.with_rounding(4.0 * T::RESOLUTION * largest);
        let gaussian = gaussian.with_tape(move |by_mean, by_covariance, by_x| {
            let mut by_mean = by_mean.to_vec();
            if let Some(weights) = by_covariance {
                noise_slopes
                    .iter()
                    .enumerate()
                    .for_each(|(i, slope)| by_mean[i] += slope * weights[(i, i)]);
            }
            let by_inputs =
                self.pull_back_joint(sites.inputs(), &projection, &by_mean, by_covariance);
            sites.pull_back(&self.params.input, &by_inputs, by_x);
            Ok(())
        });
        Ok((gaussian, maps))
    }

    /// The derivatives by the transformed points. With `S` the symmetric part of `by_covariance`,
    /// the weights are `S` on `k(x, x)` and `α by_meanᵀ - 2 A⁻¹ k(X, x) S` on `k(X, x)`.
    fn pull_back_joint(
        &self,
        x: Inputs<'_>,
        projection: &Projection<K, T>,
        by_mean: &[f64],
        by_covariance: Option<MatRef<'_, f64>>,
    ) -> Vec<f64> {
        let workspace = &mut Workspace::default();
        let mut by_inputs = vec![0.0; x.len() * x.width()];
        let mut sink = Gradient::by_inputs(&mut by_inputs, x.width());
        let mut weights = Mat::zeros(self.data.len(), x.len());
        if let Some(by) = by_covariance {
            let symmetric =
                Mat::from_fn(x.len(), x.len(), |i, j| T::of(0.5 * (by[(i, j)] + by[(j, i)])));
            self.covariance.pull_back_symmetric(
                &projection.points,
                symmetric.as_ref(),
                sink.part(0),
                workspace,
            );
            T::matmul(
                weights.as_mut(),
                Accum::Replace,
                projection.whitened.as_ref(),
                symmetric.as_ref(),
                T::of(-2.0),
            );
            self.factor.solve_upper_matrix(weights.as_mut());
        }
        for (j, &weight) in by_mean.iter().enumerate() {
            T::add_scaled(weights.col_as_slice_mut(j), T::of(weight), &self.solution.alpha);
        }
        self.covariance.pull_back(
            &self.points,
            &projection.points,
            weights.as_ref(),
            sink.part(0),
            workspace,
        );
        self.params.mean.pull_back(x, by_mean, sink);
        by_inputs
    }
}
