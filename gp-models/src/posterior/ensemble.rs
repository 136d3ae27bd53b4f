use std::sync::Arc;

use faer::{Mat, MatRef};
use gp_core::rows::check_finite;
use gp_core::special::normal_cdf;
use gp_core::{Error, Result};

use super::gaussian::mix_columns;
use super::{Distribution, Posterior, Tape, no_tape};

/// A weighted set of members, each with a value for every point and output. A deterministic model
/// has one member.
///
/// The variance is `Σ w (v - mean)² / (1 - Σ w²)`, or 0 if one member has all the weight. A base
/// sample is one normal number, whose probability picks a member.
#[derive(Clone)]
pub struct Ensemble<'m> {
    outputs: usize,
    values: Mat<f64>,
    weights: Vec<f64>,
    pub(super) tape: Option<Tape<'m>>,
}

impl<'m> From<Ensemble<'m>> for Posterior<'m> {
    fn from(ensemble: Ensemble<'m>) -> Self {
        Self::Ensemble(ensemble)
    }
}

impl<'m> Ensemble<'m> {
    /// The ensemble whose members are the point-major rows of `values`, with equal weights unless
    /// given. Weights are normalised to sum to 1.
    pub fn new(outputs: usize, values: Mat<f64>, weights: Option<&[f64]>) -> Result<Self> {
        let outputs = outputs.max(1);
        Error::check_size(
            "values",
            "columns",
            values.ncols().next_multiple_of(outputs),
            values.ncols(),
        )?;
        check_finite("values", values.as_ref())?;
        let weights = Self::normalized(values.nrows(), weights)?;
        Ok(Self { outputs, values, weights, tape: None })
    }

    /// The weights of this many `members`, checked and scaled to sum to 1.
    pub(crate) fn normalized(members: usize, weights: Option<&[f64]>) -> Result<Vec<f64>> {
        let weights = weights.map_or_else(|| vec![1.0; members], <[f64]>::to_vec);
        Error::check_size("weights", "entries", members, weights.len())?;
        let total: f64 = weights.iter().sum();
        if members == 0 {
            return Err(Error::Empty { argument: "members" });
        } else if !(weights.iter().all(|&weight| weight >= 0.0) && total > 0.0 && total.is_finite())
        {
            return Err(Error::option("weights", "they must be finite, at least 0 and not all 0"));
        }
        Ok(weights.iter().map(|weight| weight / total).collect())
    }

    /// `w / (1 - Σ w²)` for each of the normalised `weights`, or 0 if one has all the weight.
    pub(crate) fn variance_shares(weights: &[f64]) -> Vec<f64> {
        // As a sum over pairs, the divisor does not cancel when one weight is nearly 1.
        let (_, divisor) = weights.iter().fold((0.0, 0.0), |(earlier, pairs), weight| {
            (earlier + weight, pairs + 2.0 * earlier * weight)
        });
        weights.iter().map(|weight| if divisor > 0.0 { weight / divisor } else { 0.0 }).collect()
    }

    /// Attaches the model's pullback, which takes the derivatives by [`Self::values`].
    pub fn with_tape(
        self,
        tape: impl Fn(MatRef<'_, f64>, &mut [f64]) -> Result<()> + Send + Sync + 'm,
    ) -> Self {
        let tape: Tape<'m> =
            Arc::new(move |_, by_values, by_x| by_values.map_or(Ok(()), |by| tape(by, by_x)));
        Self { tape: Some(tape), ..self }
    }

    /// One row for each member.
    pub fn values(&self) -> MatRef<'_, f64> {
        self.values.as_ref()
    }

    /// The members' probabilities.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// The values of these members, as samples.
    pub fn members(&self, indices: &[usize]) -> Result<Mat<f64>> {
        if let Some(index) = indices.iter().find(|&&index| index >= self.weights.len()) {
            return Err(Error::option(
                "indices",
                format!("{index} is out of range for {}", self.weights.len()),
            ));
        }
        Ok(Mat::from_fn(indices.len(), self.values.ncols(), |s, j| self.values[(indices[s], j)]))
    }

    pub(super) fn detach(self) -> Ensemble<'static> {
        Ensemble { outputs: self.outputs, values: self.values, weights: self.weights, tape: None }
    }

    pub(super) fn combine(&self, weights: MatRef<'_, f64>, offset: f64) -> Self {
        let mut values = mix_columns(self.values(), weights);
        values
            .col_iter_mut()
            .for_each(|column| column.iter_mut().for_each(|value| *value += offset));
        let combined =
            Self { outputs: weights.nrows(), values, weights: self.weights.clone(), tape: None };
        let (Some(tape), back) = (self.tape.clone(), weights.transpose().to_owned()) else {
            return combined;
        };
        combined.with_tape(move |by_values, by_x| {
            tape(&[], Some(mix_columns(by_values, back.as_ref()).as_ref()), by_x)
        })
    }

    /// The first of `members` at which the cumulated weight reaches `level`.
    fn reach(&self, members: impl Iterator<Item = usize>, level: f64) -> usize {
        let (mut total, mut last) = (0.0, 0);
        for member in members.filter(|&member| self.weights[member] > 0.0) {
            (total, last) = (total + self.weights[member], member);
            if total >= level {
                break;
            }
        }
        last
    }

    fn picks(&self, base: MatRef<'_, f64>) -> Vec<usize> {
        base.col(0).iter().map(|&z| self.reach(0..self.weights.len(), normal_cdf(z))).collect()
    }

    /// The deviations from the mean, and the same times each member's share of the covariance.
    fn deviations(&self) -> (Mat<f64>, Mat<f64>) {
        let (mean, (members, len)) = (self.mean(), self.values.shape());
        let shares = Self::variance_shares(&self.weights);
        let plain = Mat::from_fn(members, len, |k, j| self.values[(k, j)] - mean[j]);
        let weighted = Mat::from_fn(members, len, |k, j| shares[k] * plain[(k, j)]);
        (plain, weighted)
    }
}

impl Distribution for Ensemble<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.values.ncols() / self.outputs, self.outputs)
    }

    fn mean(&self) -> Vec<f64> {
        self.values
            .col_iter()
            .map(|values| values.iter().zip(&self.weights).map(|(v, w)| v * w).sum())
            .collect()
    }

    fn variance(&self) -> Vec<f64> {
        let (plain, weighted) = self.deviations();
        plain
            .col_iter()
            .zip(weighted.col_iter())
            .map(|(a, b)| a.iter().zip(b.iter()).map(|(a, b)| a * b).sum())
            .collect()
    }

    fn covariance(&self) -> Result<Mat<f64>> {
        let (plain, weighted) = self.deviations();
        Ok(gp_core::linalg::product(plain.transpose(), weighted.as_ref()))
    }

    fn quantile(&self, level: f64) -> Vec<f64> {
        let mut order: Vec<_> = (0..self.weights.len()).collect();
        let of = |values: faer::ColRef<'_, f64>| {
            order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
            values[self.reach(order.iter().copied(), level)]
        };
        self.values.col_iter().map(of).collect()
    }

    fn cdf_and_density(&self, values: &[f64]) -> Vec<(f64, f64)> {
        let of = |(members, at): (faer::ColRef<'_, f64>, &f64)| {
            let mass = |test: fn(&f64, &f64) -> bool| -> f64 {
                members
                    .iter()
                    .zip(&self.weights)
                    .filter(|(value, _)| test(value, at))
                    .map(|(_, w)| w)
                    .sum()
            };
            (mass(f64::le), if mass(f64::eq) > 0.0 { f64::INFINITY } else { 0.0 })
        };
        self.values.col_iter().zip(values).map(of).collect()
    }

    fn base_count(&self) -> usize {
        1
    }

    fn samples(&self, base: MatRef<'_, f64>) -> Result<Mat<f64>> {
        self.members(&self.picks(base))
    }

    fn pull_back_moments(
        &self,
        by_mean: &[f64],
        by_covariance: Option<MatRef<'_, f64>>,
        by_x: &mut [f64],
    ) -> Result<()> {
        let mut by_values =
            Mat::from_fn(self.weights.len(), by_mean.len(), |k, j| self.weights[k] * by_mean[j]);
        if let Some(weights) = by_covariance {
            by_values += gp_core::linalg::product(
                self.deviations().1.as_ref(),
                (weights + weights.transpose()).as_ref(),
            );
        }
        self.tape.as_ref().ok_or_else(no_tape)?(&[], Some(by_values.as_ref()), by_x)
    }

    fn pull_back_samples(
        &self,
        base: MatRef<'_, f64>,
        weights: MatRef<'_, f64>,
        by_x: &mut [f64],
    ) -> Result<()> {
        let mut by_values = Mat::zeros(self.weights.len(), weights.ncols());
        for (member, weights) in self.picks(base).into_iter().zip(weights.row_iter()) {
            weights.iter().enumerate().for_each(|(j, weight)| by_values[(member, j)] += weight);
        }
        self.tape.as_ref().ok_or_else(no_tape)?(&[], Some(by_values.as_ref()), by_x)
    }
}
