//! The joint posterior and its pullback.

use faer::{Accum, Mat, MatRef};
use gp_core::covariance::{PointsOf, Workspace};
use gp_core::kernel::{Gradient, Kernel};
use gp_core::likelihood::Likelihood;
use gp_core::linalg::cast;
use gp_core::mean::Mean;
use gp_core::transform::{OutcomeMap, Phase, Trace};
use gp_core::{Real, Result};

use super::Gp;
use crate::model::{ObservationNoise, Query};
use crate::posterior::{Gaussian, check_covariance_fits};

/// Points seen from the training data.
pub(crate) struct Projection<K: Kernel, T: Real> {
    pub(crate) points: PointsOf<K, T>,
    /// `L⁻¹ k(X, x)`
    pub(crate) whitened: Mat<T>,
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Gp<K, M, L, T> {
    pub(crate) fn project(
        &self,
        points: PointsOf<K, T>,
        workspace: &mut Workspace<T>,
    ) -> Projection<K, T> {
        let mut whitened = Mat::zeros(self.data.len(), points.len());
        self.covariance.fill(&self.points, &points, whitened.as_mut(), workspace);
        self.factor.solve_lower_matrix(whitened.as_mut());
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

    /// The posterior at the checked rows `x` on the transformed scale, with each point's way back.
    pub(crate) fn latent_joint(
        &self,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<(Gaussian<'_>, Vec<OutcomeMap>)> {
        let copies = self.params.input.copies(Phase::Prediction);
        let q = x.nrows() * copies;
        check_covariance_fits(q)?;
        let given = query.given_noise(q, 1)?;
        let maps: Vec<_> = self
            .outcome
            .maps(x)?
            .into_iter()
            .flat_map(|map| std::iter::repeat_n(map, copies))
            .collect();
        let (mut trace, workspace) = (Trace::default(), &mut Workspace::default());
        self.params.input.apply(x, Phase::Prediction, &mut trace)?;
        let projection = self.project(self.covariance.points(trace.inputs(), "x")?, workspace);

        let mut mean = vec![0.0; q];
        self.params.mean.fill(trace.inputs(), &mut mean)?;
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
            self.noise_at(trace.inputs(), &mut noise)?;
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
            let by_inputs = self.pull_back_joint(&trace, &projection, &by_mean, by_covariance);
            let mut trace = trace.clone();
            let by_rows = self.params.input.pull_back(&mut trace, &by_inputs, &mut []);
            by_x.iter_mut().zip(by_rows).for_each(|(sum, derivative)| *sum += derivative);
            Ok(())
        });
        Ok((gaussian, maps))
    }

    /// The derivatives by the transformed points. With `S` the symmetric part of `by_covariance`,
    /// the weights are `S` on `k(x, x)` and `α by_meanᵀ - 2 A⁻¹ k(X, x) S` on `k(X, x)`.
    fn pull_back_joint(
        &self,
        trace: &Trace,
        projection: &Projection<K, T>,
        by_mean: &[f64],
        by_covariance: Option<MatRef<'_, f64>>,
    ) -> Vec<f64> {
        let (x, workspace) = (trace.inputs(), &mut Workspace::default());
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
