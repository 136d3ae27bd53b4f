use std::sync::Arc;

use faer::{Mat, MatRef, RowRef};
use gp_core::linalg::{Routines, product};
use gp_core::rows::check_finite;
use gp_core::special::normal_cdf;
use gp_core::{Error, Result};

use super::outputs::mix_rows;
use super::{Distribution, Posterior, Tape, no_tape};

/// A weighted set of members, each with a value for every point and output. A deterministic model
/// has one member.
///
/// The variance is `Σ w (v - mean)² / (1 - Σ w²)`, or 0 if one member has all the weight. A base
/// sample is one normal number, whose probability picks a member.
#[derive(Clone)]
pub struct Ensemble<'m> {
    outputs: usize,
    /// A column a member.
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
        Ok(Self::of_columns(outputs, values.transpose().to_owned(), weights))
    }

    /// The ensemble of checked `values`, a column a member, and normalised `weights`.
    pub(crate) fn of_columns(outputs: usize, values: Mat<f64>, weights: Vec<f64>) -> Self {
        Self { outputs, values, weights, tape: None }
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

    /// The member that each standard normal number in `base` picks, among these `weights`.
    pub(crate) fn picks(weights: &[f64], base: MatRef<'_, f64>) -> Vec<usize> {
        let totals = running_totals(weights.iter().copied());
        base.col(0).iter().map(|&z| reach(&totals, normal_cdf(z))).collect()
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
        self.values.transpose()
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
        Ok(Mat::from_fn(indices.len(), self.values.nrows(), |s, j| self.values[(j, indices[s])]))
    }

    pub(super) fn detach(self) -> Ensemble<'static> {
        Ensemble { outputs: self.outputs, values: self.values, weights: self.weights, tape: None }
    }

    pub(super) fn combine(&self, weights: MatRef<'_, f64>, offset: f64) -> Self {
        let mut values = mix_rows(self.values.as_ref(), weights);
        values.col_iter_mut().flat_map(|member| member.iter_mut()).for_each(|v| *v += offset);
        let combined = Self::of_columns(weights.nrows(), values, self.weights.clone());
        let (Some(tape), back) = (self.tape.clone(), weights.transpose().to_owned()) else {
            return combined;
        };
        combined.with_tape(move |by_values, by_x| {
            tape(&[], Some(mix_rows(by_values.transpose(), back.as_ref()).transpose()), by_x)
        })
    }

    /// The deviations from the mean, and the same times each member's share of the covariance.
    fn deviations(&self) -> (Mat<f64>, Mat<f64>) {
        let (mean, (len, members)) = (self.mean(), self.values.shape());
        let shares = Self::variance_shares(&self.weights);
        let plain = Mat::from_fn(len, members, |j, k| self.values[(j, k)] - mean[j]);
        let weighted = Mat::from_fn(len, members, |j, k| shares[k] * plain[(j, k)]);
        (plain, weighted)
    }

    /// `by_values` has a column a member.
    fn pull_back(&self, by_values: &Mat<f64>, by_x: &mut [f64]) -> Result<()> {
        self.tape.as_ref().ok_or_else(no_tape)?(&[], Some(by_values.transpose()), by_x)
    }
}

fn running_totals(weights: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut total = 0.0;
    let add = |weight| {
        total += weight;
        total
    };
    weights.map(add).collect()
}

/// The first place with a positive weight at which the running `totals` reach `level`.
fn reach(totals: &[f64], level: f64) -> usize {
    let level = level.clamp(f64::MIN_POSITIVE, totals[totals.len() - 1]);
    totals.partition_point(|&total| total < level)
}

impl Distribution for Ensemble<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.values.nrows() / self.outputs, self.outputs)
    }

    fn mean(&self) -> Vec<f64> {
        let mut mean = vec![0.0; self.values.nrows()];
        for (k, &weight) in self.weights.iter().enumerate() {
            f64::add_scaled(&mut mean, weight, self.values.col_as_slice(k));
        }
        mean
    }

    fn variance(&self) -> Vec<f64> {
        let (mean, mut variance) = (self.mean(), vec![0.0; self.values.nrows()]);
        for (k, share) in Self::variance_shares(&self.weights).into_iter().enumerate() {
            let entries = variance.iter_mut().zip(self.values.col_as_slice(k)).zip(&mean);
            entries
                .for_each(|((sum, value), mean)| *sum += share * (value - mean) * (value - mean));
        }
        variance
    }

    fn covariance(&self) -> Result<Mat<f64>> {
        let (plain, weighted) = self.deviations();
        Ok(product(plain.as_ref(), weighted.transpose()))
    }

    fn quantile(&self, level: f64) -> Vec<f64> {
        let of = |values: RowRef<'_, f64>| {
            let mut members: Vec<_> = values.iter().copied().zip(&self.weights).collect();
            members.sort_by(|a, b| a.0.total_cmp(&b.0));
            members[reach(&running_totals(members.iter().map(|member| *member.1)), level)].0
        };
        self.values.row_iter().map(of).collect()
    }

    fn cdf_and_density(&self, values: &[f64]) -> Vec<(f64, f64)> {
        let of = |(members, at): (RowRef<'_, f64>, &f64)| {
            let mass = |test: fn(&f64, &f64) -> bool| -> f64 {
                let members = members.iter().zip(&self.weights);
                members.filter(|(value, _)| test(value, at)).map(|(_, weight)| weight).sum()
            };
            (mass(f64::le), if mass(f64::eq) > 0.0 { f64::INFINITY } else { 0.0 })
        };
        self.values.row_iter().zip(values).map(of).collect()
    }

    fn base_count(&self) -> usize {
        1
    }

    fn samples(&self, base: MatRef<'_, f64>) -> Result<Mat<f64>> {
        self.members(&Self::picks(&self.weights, base))
    }

    fn pull_back_moments(
        &self,
        by_mean: &[f64],
        by_covariance: Option<MatRef<'_, f64>>,
        by_x: &mut [f64],
    ) -> Result<()> {
        let mut by_values =
            Mat::from_fn(by_mean.len(), self.weights.len(), |j, k| self.weights[k] * by_mean[j]);
        if let Some(weights) = by_covariance {
            let symmetric = weights + weights.transpose();
            by_values += product(symmetric.as_ref(), self.deviations().1.as_ref());
        }
        self.pull_back(&by_values, by_x)
    }

    fn pull_back_samples(
        &self,
        base: MatRef<'_, f64>,
        weights: MatRef<'_, f64>,
        by_x: &mut [f64],
    ) -> Result<()> {
        let mut by_values = Mat::zeros(weights.ncols(), self.weights.len());
        for (member, row) in Self::picks(&self.weights, base).into_iter().zip(weights.row_iter()) {
            let sums = by_values.col_as_slice_mut(member).iter_mut();
            sums.zip(row.iter()).for_each(|(sum, weight)| *sum += weight);
        }
        self.pull_back(&by_values, by_x)
    }
}
