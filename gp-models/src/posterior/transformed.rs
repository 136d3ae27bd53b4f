use faer::{Mat, MatRef};
use gp_core::transform::{Moments, OutcomeMap};
use gp_core::{Error, Result};

use super::{Distribution, Gaussian, Posterior, not_gaussian};

/// A normal on the transformed scale, with each entry mapped back by a nonlinear [`OutcomeMap`].
#[derive(Clone)]
pub struct Transformed<'m> {
    pub(super) latent: Gaussian<'m>,
    pub(super) maps: Vec<OutcomeMap>,
}

impl<'m> Gaussian<'m> {
    /// Returns to the user's scale through one map an entry. The result stays Gaussian if all
    /// the maps are affine.
    pub fn undo(self, maps: Vec<OutcomeMap>) -> Result<Posterior<'m>> {
        let (points, outputs) = self.shape();
        Error::check_size("maps", "entries", points * outputs, maps.len())?;
        if !maps.iter().all(OutcomeMap::is_affine) {
            return Ok(Posterior::Transformed(Transformed { latent: self, maps }));
        }
        let (shift, scale): (Vec<_>, _) =
            maps.iter().map(|map| map.backward(0.0)).map(|[y, slope, _]| (y, slope)).unzip();
        self.rescaled(&shift, scale).map(Posterior::from)
    }
}

impl<'m> Transformed<'m> {
    /// The normal on the transformed scale.
    pub fn latent(&self) -> Posterior<'m> {
        self.latent.clone().into()
    }

    pub(super) fn detach(self) -> Transformed<'static> {
        Transformed { latent: self.latent.detach(), maps: self.maps }
    }

    pub(super) fn select(self, picks: MatRef<'_, f64>, outputs: &[usize]) -> Result<Posterior<'m>> {
        let maps =
            self.maps.chunks(picks.ncols()).flat_map(|point| outputs.iter().map(|&j| point[j]));
        self.latent.combine(picks, 0.0)?.undo(maps.collect())
    }

    fn moments(&self) -> impl Iterator<Item = Moments> {
        let latent = self.latent.mean().into_iter().zip(self.latent.variance());
        self.maps.iter().zip(latent).map(|(map, (mean, variance))| map.moments(mean, variance))
    }

    /// For each entry `y = a + b exp(s z)`: the rate `s` and the slope `g` of its mean. Two entries
    /// have the covariance `g g' (exp(s s' C) - 1) / (s s')`.
    fn rates_and_slopes(&self) -> Result<Vec<(f64, f64)>> {
        let both = |(map, moments): (&OutcomeMap, Moments)| {
            Some((map.exponential_rate()?, moments.mean_slopes[0]))
        };
        self.maps
            .iter()
            .zip(self.moments())
            .map(both)
            .collect::<Option<_>>()
            .ok_or_else(not_gaussian)
    }

    /// Replaces each latent sample by one of the three results of [`OutcomeMap::backward`].
    fn mapped_samples(&self, base: MatRef<'_, f64>, derivative: usize) -> Result<Mat<f64>> {
        let mut samples = self.latent.samples(base)?;
        for (j, map) in self.maps.iter().enumerate() {
            samples.col_as_slice_mut(j).iter_mut().for_each(|z| *z = map.backward(*z)[derivative]);
        }
        Ok(samples)
    }
}

/// `(exp(rate · c) - 1) / rate`, with its limit at rate 0.
fn grown(rate: f64, c: f64) -> f64 {
    if rate == 0.0 { c } else { (rate * c).exp_m1() / rate }
}

impl Distribution for Transformed<'_> {
    fn shape(&self) -> (usize, usize) {
        self.latent.shape()
    }

    fn mean(&self) -> Vec<f64> {
        self.moments().map(|moments| moments.mean).collect()
    }

    fn variance(&self) -> Vec<f64> {
        self.moments().map(|moments| moments.variance).collect()
    }

    fn covariance(&self) -> Result<Mat<f64>> {
        let (entries, latent) = (self.rates_and_slopes()?, self.latent.covariance()?);
        Ok(Mat::from_fn(entries.len(), entries.len(), |i, j| {
            entries[i].1 * entries[j].1 * grown(entries[i].0 * entries[j].0, latent[(i, j)])
        }))
    }

    fn quantile(&self, level: f64) -> Vec<f64> {
        let latent = self.latent.quantile(level).into_iter().zip(self.latent.mean());
        let undo = |(map, (z, mean)): (&OutcomeMap, (f64, f64))| {
            map.backward(if map.is_decreasing() { 2.0 * mean - z } else { z })[0]
        };
        self.maps.iter().zip(latent).map(undo).collect()
    }

    fn cdf_and_density(&self, values: &[f64]) -> Vec<(f64, f64)> {
        let images: Vec<_> =
            self.maps.iter().zip(values).map(|(map, &y)| map.forward(y).ok()).collect();
        let z: Vec<_> = images.iter().map(|image| image.map_or(0.0, |(z, _)| z)).collect();
        let mean = self.latent.mean();
        let restate = |(i, (cdf, density)): (usize, (f64, f64))| match images[i] {
            Some((_, slope)) => (
                if self.maps[i].is_decreasing() { 1.0 - cdf } else { cdf },
                if density > 0.0 { density * slope.abs() } else { 0.0 },
            ),
            // The value is beyond one end of the support, on its side of the median.
            None => (f64::from(values[i] > self.maps[i].backward(mean[i])[0]), 0.0),
        };
        self.latent.cdf_and_density(&z).into_iter().enumerate().map(restate).collect()
    }

    fn base_count(&self) -> usize {
        self.latent.base_count()
    }

    fn samples(&self, base: MatRef<'_, f64>) -> Result<Mat<f64>> {
        self.mapped_samples(base, 0)
    }

    fn pull_back_moments(
        &self,
        by_mean: &[f64],
        by_covariance: Option<MatRef<'_, f64>>,
        by_x: &mut [f64],
    ) -> Result<()> {
        let n = self.maps.len();
        let (mut by_latent_mean, mut by_latent) = (vec![0.0; n], Mat::zeros(n, n));
        for (i, moments) in self.moments().enumerate() {
            let by_variance = by_covariance.map_or(0.0, |weights| weights[(i, i)]);
            let slope = |k: usize| {
                by_mean[i] * moments.mean_slopes[k] + by_variance * moments.variance_slopes[k]
            };
            (by_latent_mean[i], by_latent[(i, i)]) = (slope(0), slope(1));
        }
        let off_diagonal =
            || (0..n).flat_map(|i| (0..n).filter(move |&j| j != i).map(move |j| (i, j)));
        if let Some(weights) =
            by_covariance.filter(|weights| off_diagonal().any(|at| weights[at] != 0.0))
        {
            let (entries, latent) = (self.rates_and_slopes()?, self.latent.covariance()?);
            for (i, j) in off_diagonal() {
                let (rate, factor) =
                    (entries[i].0 * entries[j].0, weights[(i, j)] * entries[i].1 * entries[j].1);
                by_latent[(i, j)] += factor * (rate * latent[(i, j)]).exp();
                for k in [i, j] {
                    let by_slope = factor * grown(rate, latent[(i, j)]) * entries[k].0;
                    by_latent_mean[k] += by_slope;
                    by_latent[(k, k)] += 0.5 * entries[k].0 * by_slope;
                }
            }
        }
        self.latent.pull_back_moments(&by_latent_mean, Some(by_latent.as_ref()), by_x)
    }

    fn pull_back_samples(
        &self,
        base: MatRef<'_, f64>,
        weights: MatRef<'_, f64>,
        by_x: &mut [f64],
    ) -> Result<()> {
        let slopes = self.mapped_samples(base, 1)?;
        let weights =
            Mat::from_fn(slopes.nrows(), slopes.ncols(), |s, j| slopes[(s, j)] * weights[(s, j)]);
        self.latent.pull_back_samples(base, weights.as_ref(), by_x)
    }
}
