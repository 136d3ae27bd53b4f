//! The Monte Carlo log expected improvement of a batch (Ament et al. 2023).

use faer::Mat;
use gp_core::rows::{Flat, Rows};
use gp_core::special::{sigmoid, softplus};
use gp_core::{Error, Result};

use super::Acquisition;
use crate::model::{Differentiable, Predict, Query};
use crate::posterior::{Sampler, Tracked};

/// The width of the smoothed `max(·, 0)`, as a share of the outcomes' range.
const RAMP_WIDTH: f64 = 1e-6;
/// The width of the smoothed maximum over the batch's log improvements.
const MAX_WIDTH: f64 = 1e-2;

/// `ln E[max over the batch of max(f(xⱼ) - best, 0)]`, from fixed base samples. Choose it to pick
/// several points at once, or when the posterior is a mixture or transformed.
///
/// Both maxima are smoothed with heavy tails, so that every point of a batch keeps a gradient.
pub struct BatchLogExpectedImprovement<'m, M> {
    model: &'m M,
    best: f64,
    ramp_width: f64,
    size: usize,
    count: usize,
    sampler: Sampler,
    /// Drawn at the first evaluation, when the posterior says how wide they must be.
    base: Mat<f64>,
}

impl<'m, M: Differentiable> BatchLogExpectedImprovement<'m, M> {
    /// For batches of `size` points, with 512 Sobol samples. The largest of the `outcomes` so far
    /// is the value to beat, and their range sets the scale of the smoothing.
    pub fn new(model: &'m M, outcomes: &[f64], size: usize) -> Result<Self> {
        outcomes.finite("outcomes")?;
        let best = outcomes.iter().copied().reduce(f64::max);
        let best = best.ok_or(Error::Empty { argument: "outcomes" })?;
        if size == 0 {
            return Err(Error::option("size", "a batch has at least one point"));
        }
        let range = outcomes.iter().fold(0.0, |range, y| (best - y).max(range));
        let ramp_width = RAMP_WIDTH * if range > 0.0 { range } else { 1.0 };
        let (count, sampler, base) = (512, Sampler::Sobol(0), Mat::new());
        Ok(Self { model, best, ramp_width, size, count, sampler, base })
    }

    /// Uses `count` base samples of `sampler`.
    pub fn with_samples(self, count: usize, sampler: Sampler) -> Result<Self> {
        if count == 0 {
            return Err(Error::option("count", "at least one sample is needed"));
        }
        Ok(Self { count, sampler, base: Mat::new(), ..self })
    }

    /// The value, the posterior, and the value's derivatives by its samples.
    fn evaluate(&mut self, x: &[f64]) -> Result<(f64, Tracked<'m>, Mat<f64>)> {
        let width = self.model.input_width();
        Error::check_size("x", "entries", self.size.saturating_mul(width), x.len())?;
        let first_output = Query::latent().outputs([0]);
        let posterior = self.model.tracked_posterior(Flat::new(x, width), &first_output)?;
        if self.base.shape() != (self.count, posterior.base_count()) {
            self.base = self.sampler.base_samples(self.count, posterior.base_count())?;
        }
        let mut samples = posterior.samples_from(&self.base)?;
        Ok((log_mean_improvement(&mut samples, self.best, self.ramp_width), posterior, samples))
    }
}

/// Returns the value for these `samples`, and replaces each by the derivative by it.
fn log_mean_improvement(samples: &mut Mat<f64>, best: f64, ramp_width: f64) -> f64 {
    let (count, size) = samples.shape();
    let (mut logs, mut slopes, mut total) = (vec![0.0; size], vec![0.0; size], 0.0);
    for s in 0..count {
        let (mut top, mut peak) = (0, 0.0);
        for j in 0..size {
            let (ramp, slope) = smooth_ramp((samples[(s, j)] - best) / ramp_width);
            (logs[j], slopes[j]) = (ramp.ln(), slope / (ramp * ramp_width));
            if ramp > peak {
                (top, peak) = (j, ramp);
            }
        }
        // The smoothed maximum is `top + width · ln Σ 1 / (1 + g + g² / 2)`, over gaps `g` in widths.
        let (highest, mut sum, mut pull) = (logs[top], 0.0, 0.0);
        for j in (0..size).filter(|&j| j != top) {
            let gap = (highest - logs[j]) / MAX_WIDTH;
            let term = (1.0 + gap * (1.0 + 0.5 * gap)).recip();
            logs[j] = term * term * (1.0 + gap);
            (sum, pull) = (sum + term, pull + logs[j]);
        }
        logs[top] = 1.0 + sum - pull;
        let improvement = peak * (MAX_WIDTH * sum.ln_1p()).exp();
        (0..size).for_each(|j| samples[(s, j)] = improvement * logs[j] / (1.0 + sum) * slopes[j]);
        total += improvement;
    }
    *samples *= faer::Scale(total.recip());
    (total / count as f64).ln() + ramp_width.ln()
}

/// `softplus(u) + 0.1 / (1 + u²)` and its slope. The tail cannot underflow, so nor can the mean.
fn smooth_ramp(u: f64) -> (f64, f64) {
    let u = u.clamp(-1e60, 1e60);
    let (ramp, slope) = match u {
        ..-60.0 => (0.0, 0.0),
        60.0.. => (u, 1.0),
        _ => (softplus(u), sigmoid(u)),
    };
    let tail = (1.0 + u * u).recip();
    (ramp + 0.1 * tail, slope - 0.2 * u * tail * tail)
}

impl<M: Differentiable> Acquisition for BatchLogExpectedImprovement<'_, M> {
    fn value(&mut self, x: &[f64]) -> Result<f64> {
        Ok(self.evaluate(x)?.0)
    }

    fn value_and_gradient(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        Error::check_size("gradient", "entries", x.len(), gradient.len())?;
        let (value, posterior, weights) = self.evaluate(x)?;
        let by_x = posterior.pull_back_samples(&self.base, &weights)?;
        let entries = by_x.row_iter().flat_map(|row| row.iter());
        gradient.iter_mut().zip(entries).for_each(|(out, entry)| *out = *entry);
        Ok(value)
    }

    fn batch_size(&self) -> usize {
        self.size
    }

    fn is_logarithmic(&self) -> bool {
        true
    }
}
