//! The algebra of fantasies on one normal posterior: a plain model's, or a mixture member's.

use faer::{Accum, Mat, MatRef};
use gp_core::linalg::{Cholesky, Routines, product};
use gp_core::transform::{Moments, OutcomeMap};
use gp_core::{Error, Result};

use crate::posterior::{Gaussian, Normal, Posterior, jittered_root, pull_back_root};

pub(super) struct Branch<'m> {
    /// At the new points, with noise.
    noisy: Normal<'m>,
    /// The entries of `noisy` that are observed, their mean, and the factor `L` of their covariance.
    observed: Vec<usize>,
    mean: Vec<f64>,
    root: Cholesky,
    /// `z`, with a row an observed entry and a column a fantasy.
    deviates: Mat<f64>,
    /// Whether the outcomes, rather than `z`, stay the same when the new points move.
    fixed_outcomes: bool,
}

/// A [`Branch`] at some query points, whose entries follow the new points' in `joint`.
pub(super) struct View<'a, 'm> {
    branch: &'a Branch<'m>,
    joint: Normal<'m>,
    /// The present one, new points included.
    covariance: Mat<f64>,
    /// `B = L⁻¹ C(observed, x)`
    gain: Mat<f64>,
    /// A row a fantasy.
    means: Mat<f64>,
    variances: Vec<f64>,
}

impl<'m> Branch<'m> {
    /// `sets` has a row a fantasy, of base samples or else of `fixed_outcomes`.
    pub(super) fn new(
        noisy: Normal<'m>,
        observed: Vec<usize>,
        sets: MatRef<'_, f64>,
        fixed_outcomes: bool,
    ) -> Result<Self> {
        let ((mean, covariance), len) = (noisy.moments()?, observed.len());
        let mean: Vec<_> = observed.iter().map(|&entry| mean[entry]).collect();
        let rounding = |i: usize| noisy.rounding[observed[i]];
        let mut own = Mat::from_fn(len, len, |i, j| covariance[(observed[i], observed[j])]);
        // Dividing by a variance that is all rounding error would blow up the gain.
        (0..len).for_each(|i| own[(i, i)] = own[(i, i)].max(rounding(i)));
        let root = jittered_root(own.as_ref(), &rounding)
            .map_err(|jitter| Error::NotPositiveDefinite { jitter })?;

        let mut deviates = Mat::from_fn(len, sets.nrows(), |i, s| sets[(s, observed[i])]);
        if fixed_outcomes {
            for (s, set) in sets.row_iter().enumerate() {
                for (i, &entry) in observed.iter().enumerate() {
                    let outside = |needed| Error::domain("y", (s, entry), set[entry], needed);
                    deviates[(i, s)] =
                        noisy.maps[entry].forward(set[entry]).map_err(outside)?.0 - mean[i];
                }
            }
            root.solve_lower_matrix(deviates.as_mut());
        }
        Ok(Self { noisy, observed, mean, root, deviates, fixed_outcomes })
    }

    /// Each entry's outcome in one `fantasy`, with its slope by the latent one; NaN where masked.
    pub(super) fn outcomes(&self, fantasy: usize) -> Vec<[f64; 2]> {
        let (mut all, root) = (vec![[f64::NAN; 2]; self.noisy.maps.len()], self.root.lower());
        for (i, &entry) in self.observed.iter().enumerate() {
            let shift: f64 = (0..=i).map(|j| root[(i, j)] * self.deviates[(j, fantasy)]).sum();
            let [y, slope, _] = self.noisy.maps[entry].backward(self.mean[i] + shift);
            all[entry] = [y, slope];
        }
        all
    }

    /// Each entry's noise variance before its map, given the `latent` posterior at the new points.
    pub(super) fn noise(&self, latent: &Normal<'_>) -> Result<Vec<f64>> {
        let ((_, with), (_, without)) = (self.noisy.moments()?, latent.moments()?);
        Ok((0..with.nrows()).map(|i| (with[(i, i)] - without[(i, i)]).max(0.0)).collect())
    }

    /// `joint` is the latent posterior at the new points, then at a query.
    pub(super) fn at(&self, joint: Normal<'m>) -> Result<View<'_, 'm>> {
        Error::check_size("x", "outputs", self.noisy.shape().1, joint.shape().1)?;
        let ((mean, covariance), first) = (joint.moments()?, self.noisy.maps.len());
        let len = mean.len() - first;
        let mut gain = Mat::from_fn(self.observed.len(), len, |i, j| {
            covariance[(self.observed[i], first + j)]
        });
        self.root.solve_lower_matrix(gain.as_mut());
        let mut means = Mat::from_fn(self.deviates.ncols(), len, |_, j| mean[first + j]);
        f64::matmul(means.as_mut(), Accum::Add, self.deviates.transpose(), gain.as_ref(), 1.0);
        let left = |j: usize| covariance[(first + j, first + j)] - gain.col(j).squared_norm_l2();
        let variances = (0..len).map(|j| left(j).max(0.0)).collect();
        Ok(View { branch: self, joint, covariance, gain, means, variances })
    }
}

impl View<'_, '_> {
    /// The entries of the query.
    pub(super) fn len(&self) -> usize {
        self.variances.len()
    }

    fn maps(&self) -> &[OutcomeMap] {
        &self.joint.maps[self.branch.noisy.maps.len()..]
    }

    /// On the user's scale.
    #[inline]
    pub(super) fn moments(&self, fantasy: usize, entry: usize) -> Moments {
        self.maps()[entry].moments(self.means[(fantasy, entry)], self.variances[entry])
    }

    /// Each fantasy's joint posterior. All share one covariance.
    pub(super) fn posteriors(&self) -> Result<Vec<Posterior<'static>>> {
        let (first, len) = (self.branch.noisy.maps.len(), self.len());
        let mut covariance = self.covariance.submatrix(first, first, len, len).to_owned();
        f64::add_gram(covariance.as_mut(), self.gain.transpose(), -1.0);
        let error = |j: usize| self.joint.rounding[j] + f64::EPSILON * self.covariance[(j, j)];
        let shared = Gaussian::new(self.joint.shape().1, vec![0.0; len], covariance)?
            .with_rounding_of_each((first..first + len).map(error));
        let is_plain = self.maps().iter().all(|map| *map == OutcomeMap::IDENTITY);
        let one = |mean: faer::RowRef<'_, f64>| {
            let latent = shared.recentred(mean.iter().copied().collect())?;
            if is_plain { Ok(latent.into()) } else { latent.undo(self.maps().to_vec()) }
        };
        self.means.row_iter().map(one).collect()
    }

    /// Adds the derivatives of a scalar to `by_points`: those by the `new_len` numbers of the new
    /// points, then those by the query. `weights` gives its derivatives by the mean and the
    /// variance of [`Self::moments`].
    pub(super) fn pull_back(
        &self,
        weights: &dyn Fn(usize, usize, &Moments) -> [f64; 2],
        new_len: usize,
        by_points: &mut [f64],
    ) -> Result<()> {
        let Branch { noisy, observed, root, deviates, fixed_outcomes, .. } = self.branch;
        let (first, len, count) = (noisy.maps.len(), self.len(), deviates.ncols());
        let (mut by_means, mut by_mean) = (Mat::zeros(count, len), vec![0.0; first + len]);
        let mut by_covariance = Mat::zeros(first + len, first + len);
        for j in 0..len {
            for s in 0..count {
                let moments = self.moments(s, j);
                let [on_mean, on_variance] = weights(s, j, &moments);
                let slope = |k: usize| {
                    on_mean * moments.mean_slopes[k] + on_variance * moments.variance_slopes[k]
                };
                by_means[(s, j)] = slope(0);
                by_mean[first + j] += slope(0);
                by_covariance[(first + j, first + j)] += slope(1);
            }
        }
        let mut by_cross = product(deviates.as_ref(), by_means.as_ref());
        for j in 0..len {
            let factor = -2.0 * by_covariance[(first + j, first + j)];
            f64::add_scaled(by_cross.col_as_slice_mut(j), factor, self.gain.col_as_slice(j));
        }
        root.solve_upper_matrix(by_cross.as_mut());
        for (i, &entry) in observed.iter().enumerate() {
            (0..len).for_each(|j| by_covariance[(entry, first + j)] = by_cross[(i, j)]);
        }
        self.joint.pull_back(&by_mean, by_covariance.as_ref(), by_points)?;

        let (mut by_root, mut by_mean) = (Mat::zeros(root.order(), root.order()), vec![0.0; first]);
        f64::matmul(by_root.as_mut(), Accum::Add, by_cross.as_ref(), self.gain.transpose(), -1.0);
        if *fixed_outcomes {
            let mut by_residuals = product(self.gain.as_ref(), by_means.transpose());
            root.solve_upper_matrix(by_residuals.as_mut());
            f64::matmul(
                by_root.as_mut(),
                Accum::Add,
                by_residuals.as_ref(),
                deviates.transpose(),
                -1.0,
            );
            observed
                .iter()
                .zip(by_residuals.row_iter())
                .for_each(|(&entry, by)| by_mean[entry] = -by.sum());
        }
        let (by_own, mut by_covariance) =
            (pull_back_root(root, by_root.as_ref()), Mat::zeros(first, first));
        for (j, &column) in observed.iter().enumerate() {
            observed
                .iter()
                .enumerate()
                .for_each(|(i, &row)| by_covariance[(row, column)] = by_own[(i, j)]);
        }
        noisy.pull_back(&by_mean, by_covariance.as_ref(), &mut by_points[..new_len])
    }
}
