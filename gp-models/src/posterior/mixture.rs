use faer::{Mat, MatRef};
use gp_core::{Error, Result};

use super::{Distribution, Posterior};

/// An equal-weight mixture of posteriors of one shape.
#[derive(Clone)]
pub struct Mixture<'m> {
    pub(super) members: Vec<Posterior<'m>>,
}

impl<'m> Posterior<'m> {
    /// The equal-weight mixture of one or more `members`, which must agree in shape.
    pub fn mixture(members: Vec<Self>) -> Result<Self> {
        let first = members.first().ok_or(Error::Empty { argument: "members" })?;
        for member in &members {
            Error::check_size("members", "points", first.points(), member.points())?;
            Error::check_size("members", "outputs", first.outputs(), member.outputs())?;
            Error::check_size("members", "base samples", first.base_count(), member.base_count())?;
            Error::check_size("members", "draws", first.draws_per_base(), member.draws_per_base())?;
        }
        Ok(Self::Mixture(Mixture { members }))
    }
}

impl<'m> Mixture<'m> {
    /// The members.
    pub fn members(&self) -> &[Posterior<'m>] {
        &self.members
    }

    pub(super) fn map(
        &self,
        change: impl Fn(&Posterior<'m>) -> Result<Posterior<'m>>,
    ) -> Result<Posterior<'m>> {
        Posterior::mixture(self.members.iter().map(change).collect::<Result<_>>()?)
    }

    pub(super) fn detach(self) -> Mixture<'static> {
        Mixture { members: self.members.into_iter().map(Posterior::detach).collect() }
    }

    fn weight(&self) -> f64 {
        1.0 / self.members.len() as f64
    }

    fn average(&self, of: impl Fn(&dyn Distribution) -> Vec<f64>) -> Vec<f64> {
        self.members.iter().fold(vec![0.0; self.members[0].len()], |mut sum, member| {
            sum.iter_mut()
                .zip(of(member.inner()))
                .for_each(|(sum, value)| *sum += self.weight() * value);
            sum
        })
    }
}

fn deviations(member: &dyn Distribution, mean: &[f64]) -> Vec<f64> {
    member.mean().iter().zip(mean).map(|(own, mean)| own - mean).collect()
}

impl Distribution for Mixture<'_> {
    fn shape(&self) -> (usize, usize) {
        self.members[0].inner().shape()
    }

    fn mean(&self) -> Vec<f64> {
        self.average(|member| member.mean())
    }

    fn variance(&self) -> Vec<f64> {
        let mean = self.mean();
        self.average(|member| {
            deviations(member, &mean)
                .iter()
                .zip(member.variance())
                .map(|(d, v)| v + d * d)
                .collect()
        })
    }

    fn covariance(&self) -> Result<Mat<f64>> {
        let mean = self.mean();
        self.members.iter().try_fold(Mat::zeros(mean.len(), mean.len()), |mut sum, member| {
            let (own, d) = (member.inner().covariance()?, deviations(member.inner(), &mean));
            for j in 0..mean.len() {
                let column = sum.col_as_slice_mut(j).iter_mut().zip(own.col_as_slice(j)).zip(&d);
                column.for_each(|((sum, own), di)| *sum += self.weight() * (own + di * d[j]));
            }
            Ok(sum)
        })
    }

    /// Newton's method, kept inside a shrinking bracket that starts at the members' own quantiles.
    fn quantile(&self, level: f64) -> Vec<f64> {
        let mut brackets = vec![(f64::INFINITY, f64::NEG_INFINITY); self.members[0].len()];
        for member in &self.members {
            for ((low, high), own) in brackets.iter_mut().zip(member.inner().quantile(level)) {
                (*low, *high) = (low.min(own), high.max(own));
            }
        }
        let mut values: Vec<_> =
            brackets.iter().map(|(low, high)| 0.5 * low + 0.5 * high).collect();
        for _ in 0..200 {
            let mut settled = true;
            for (i, (cdf, density)) in self.cdf_and_density(&values).into_iter().enumerate() {
                let (value, (low, high)) = (values[i], &mut brackets[i]);
                if (cdf - level).abs() <= 4.0 * f64::EPSILON * level {
                    continue;
                }
                *if cdf < level { &mut *low } else { &mut *high } = value;
                let newton = value - (cdf - level) / density;
                let accept =
                    (*low < newton && newton < *high) || (newton == value && density.is_finite());
                values[i] = if accept { newton } else { 0.5 * *low + 0.5 * *high };
                settled &= (values[i] - value).abs() <= 2.0 * f64::EPSILON * value.abs();
            }
            if settled {
                break;
            }
        }
        values
    }

    fn cdf_and_density(&self, values: &[f64]) -> Vec<(f64, f64)> {
        self.members.iter().fold(vec![(0.0, 0.0); values.len()], |mut sums, member| {
            for (sum, (cdf, density)) in sums.iter_mut().zip(member.inner().cdf_and_density(values))
            {
                *sum = (sum.0 + self.weight() * cdf, sum.1 + self.weight() * density);
            }
            sums
        })
    }

    fn base_count(&self) -> usize {
        self.members[0].base_count()
    }

    fn draws_per_base(&self) -> usize {
        self.members.len() * self.members[0].draws_per_base()
    }

    fn samples(&self, base: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let each = base.nrows() * self.members[0].draws_per_base();
        let mut samples = Mat::zeros(each * self.members.len(), self.members[0].len());
        for (k, member) in self.members.iter().enumerate() {
            samples.subrows_mut(k * each, each).copy_from(member.inner().samples(base)?);
        }
        Ok(samples)
    }

    fn pull_back_moments(
        &self,
        by_mean: &[f64],
        by_covariance: Option<MatRef<'_, f64>>,
        by_x: &mut [f64],
    ) -> Result<()> {
        let mean = self.mean();
        let shared = by_covariance.map(|weights| weights * faer::Scale(self.weight()));
        self.members.iter().try_for_each(|member| {
            // The mixture's mean drops out, because the deviations from it sum to zero.
            let d = deviations(member.inner(), &mean);
            let spread = |i: usize| {
                shared
                    .as_ref()
                    .map_or(0.0, |w| (0..d.len()).map(|j| (w[(i, j)] + w[(j, i)]) * d[j]).sum())
            };
            let own: Vec<_> =
                (0..d.len()).map(|i| self.weight() * by_mean[i] + spread(i)).collect();
            member.inner().pull_back_moments(&own, shared.as_ref().map(Mat::as_ref), by_x)
        })
    }

    fn pull_back_samples(
        &self,
        base: MatRef<'_, f64>,
        weights: MatRef<'_, f64>,
        by_x: &mut [f64],
    ) -> Result<()> {
        let each = weights.nrows() / self.members.len();
        self.members.iter().enumerate().try_for_each(|(k, member)| {
            member.inner().pull_back_samples(base, weights.subrows(k * each, each), by_x)
        })
    }
}
