//! Cross-validation in closed form (Rasmussen and Williams 2006, section 5.4.2). With `P = A⁻¹`,
//! the rows `G` given all others have mean `z_G - P_GG⁻¹ α_G` and covariance `P_GG⁻¹`.

use std::collections::BTreeMap;

use gp_core::kernel::Kernel;
use gp_core::likelihood::Likelihood;
use gp_core::linalg::{Buffer, Cholesky};
use gp_core::mean::Mean;
use gp_core::special::{LN_SQRT_TAU, normal_quantile};
use gp_core::{Error, Real, Result};

use super::Gp;

/// The distribution of each observation given others, on the user's scale, and how well those
/// distributions fit what was observed.
///
/// ```
/// use gp_models::prelude::*;
///
/// let x: Vec<f64> = (0..12).map(|i| f64::from(i) / 11.0).collect();
/// let y: Vec<f64> = x.iter().map(|x| (6.0 * x).sin()).collect();
/// let held_out = SingleTaskGp::fit(&x, &y)?.leave_one_out()?;
/// assert!(held_out.rmse() < 0.1 && held_out.coverage(0.95)? > 0.9);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct HeldOut {
    mean: Vec<f64>,
    variance: Vec<f64>,
    errors: Vec<f64>,
    standardized: Vec<f64>,
    log_density: Vec<f64>,
}

impl HeldOut {
    /// The mean for each row.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The variance for each row, observation noise included.
    pub fn variance(&self) -> &[f64] {
        &self.variance
    }

    /// Each outcome less its mean, over its deviation, on the transformed scale. They are standard
    /// normal if the model is right.
    pub fn standardized_residuals(&self) -> &[f64] {
        &self.standardized
    }

    /// The log density of each row's outcome. It is on the user's scale, so models with different
    /// outcome transforms can be compared.
    pub fn log_density(&self) -> &[f64] {
        &self.log_density
    }

    /// The root mean squared error of the means.
    pub fn rmse(&self) -> f64 {
        faer::ColRef::from_slice(&self.errors).norm_l2() / self.rows().sqrt()
    }

    /// The average of [`Self::log_density`]. Higher is better.
    pub fn mean_log_density(&self) -> f64 {
        self.log_density.iter().sum::<f64>() / self.rows()
    }

    /// The mean square of the standardised residuals: near 1 if the variances are right, and
    /// above it if the model is too sure.
    pub fn dispersion(&self) -> f64 {
        self.standardized.iter().map(|residual| residual * residual).sum::<f64>() / self.rows()
    }

    /// The share of outcomes inside their central interval of probability `level`.
    pub fn coverage(&self, level: f64) -> Result<f64> {
        if !(0.0 < level && level < 1.0) {
            return Err(Error::option("level", format!("{level} is not strictly between 0 and 1")));
        }
        let reach = -normal_quantile(0.5 - 0.5 * level);
        let inside = self.standardized.iter().filter(|residual| residual.abs() <= reach);
        Ok(inside.count() as f64 / self.rows())
    }

    fn rows(&self) -> f64 {
        self.mean.len() as f64
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Gp<K, M, L, T> {
    /// Predicts each observation from all the others, in `O(n³)` for all together. Parameters and
    /// transforms stay as they were fitted on all rows.
    pub fn leave_one_out(&self) -> Result<HeldOut> {
        let rows = self.solution.alpha.iter().zip(self.factor.inverse_diagonal());
        self.held_out(rows.map(|(alpha, precision)| {
            let variance = precision.widen().recip();
            (alpha.widen() * variance, variance)
        }))
    }

    /// [`Self::leave_one_out`], holding out together all rows that have the same entry in `groups`:
    /// repeats of one experiment, say, or the folds `row % 5`.
    pub fn leave_group_out(&self, groups: &[impl Ord]) -> Result<HeldOut> {
        Error::check_size("groups", "entries", self.data.len(), groups.len())?;
        let mut members = BTreeMap::<_, Vec<usize>>::new();
        groups
            .iter()
            .enumerate()
            .for_each(|(row, group)| members.entry(group).or_default().push(row));
        let (mut factor, mut block) = (self.factor.clone(), Cholesky::<T>::default());
        let (spare, mut results) = (&mut Buffer::default(), vec![(0.0, 0.0); groups.len()]);
        let precision = factor.invert(spare);
        for rows in members.values() {
            block.factor_with_jitter(rows.len(), |mut own| {
                for (j, &column) in rows.iter().enumerate() {
                    (j..rows.len()).for_each(|i| own[(i, j)] = precision[(rows[i], column)]);
                }
            })?;
            let mut residuals: Vec<_> = rows.iter().map(|&row| self.solution.alpha[row]).collect();
            block.solve(&mut residuals);
            let covariance = block.invert(spare);
            for (i, &row) in rows.iter().enumerate() {
                results[row] = (residuals[i].widen(), covariance[(i, i)].widen());
            }
        }
        self.held_out(results.into_iter())
    }

    /// From each row's residual and variance on the transformed scale.
    fn held_out(&self, rows: impl Iterator<Item = (f64, f64)>) -> Result<HeldOut> {
        let (data, [mean, variance, errors, standardized, log_density]) =
            (self.observations(), Default::default());
        let mut all = HeldOut { mean, variance, errors, standardized, log_density };
        for ((i, map), (residual, variance)) in
            self.outcome.maps(data.x())?.iter().enumerate().zip(rows)
        {
            let (y, moments) = (data.y()[(i, 0)], map.moments(self.data.z[i] - residual, variance));
            let (deviation, slope) =
                (variance.sqrt(), map.forward(y).map_or(0.0, |(_, slope)| slope));
            let standardized = residual / deviation;
            all.mean.push(moments.mean);
            all.variance.push(moments.variance);
            all.errors.push(y - moments.mean);
            all.standardized.push(standardized);
            all.log_density
                .push((slope / deviation).abs().ln() - 0.5 * standardized.powi(2) - LN_SQRT_TAU);
        }
        Error::check_computed("held-out mean", &all.mean)?;
        Error::check_computed("held-out variance", &all.variance)?;
        Error::check_computed("held-out residual", &all.standardized).map(|()| all)
    }
}
