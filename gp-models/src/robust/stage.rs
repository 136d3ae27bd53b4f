//! One stage of a pursuit for outliers, in coordinates that suit variances.

use gp_core::fit::{Evidence, Fit, FitReport, Lbfgs, LogPosterior, Objective};
use gp_core::kernel::Kernel;
use gp_core::likelihood::Likelihood;
use gp_core::mean::Mean;
use gp_core::prior::Prior;
use gp_core::random::Rng;
use gp_core::{Real, Result};

use super::{ExpansionScore, OutlierNoise, SparseEvidence, SparseParam};
use crate::exact::{ExactEvidence, Gp};

impl<K: Kernel, M: Mean, B: Likelihood, P: Prior + Clone, T: Real> Gp<K, M, OutlierNoise<B, P>, T> {
    /// Each training row's extra variance `e`, on the transformed scale; 0 off the support.
    pub fn outlier_variances(&self) -> Result<Vec<f64>> {
        let mut base = vec![0.0; self.data.len()];
        self.params.likelihood.base.fill(self.data.observed(&self.solution.diagonal), &mut base)?;
        Ok(self.solution.noise.iter().zip(base).map(|(noise, base)| noise - base).collect())
    }
}

/// How the other rows predict one row.
struct LeftOut {
    error: f64,
    variance: f64,
    /// The derivative of the log likelihood by its noise.
    slope: f64,
    /// Its extra variance.
    extra: f64,
    /// The extra variance that a small `ρ` gives, over `ρ`.
    unit: f64,
}

impl<K: Kernel, M: Mean, B: Likelihood, P: Prior + Clone, T: Real>
    ExactEvidence<K, M, OutlierNoise<B, P>, T>
{
    /// The `score` of each row off the support, in row order, in `O(n³)` for all together.
    pub fn outlier_scores(&mut self, score: ExpansionScore) -> Result<Vec<f64>> {
        let rows = self.left_out()?;
        let score = |row: &LeftOut| match score {
            ExpansionScore::LeaveOneOut => (row.error.powi(2) - row.variance).max(0.0),
            ExpansionScore::Gradient => row.slope * row.unit,
        };
        Ok(self.sparse().complement().into_iter().map(|i| score(&rows[i])).collect())
    }

    fn left_out(&mut self) -> Result<Vec<LeftOut>> {
        self.log_terms()?;
        let (solution, convex) = (&self.gp.solution, self.gp.params.likelihood.is_convex());
        let row = |(i, (&slope, extra)): (usize, (&f64, f64))| {
            let alpha = solution.alpha[i].widen();
            let variance = (alpha * alpha - 2.0 * slope).recip();
            let unit = if convex { solution.diagonal[i] + solution.noise[i] - extra } else { 1.0 };
            LeftOut { error: alpha * variance, variance, slope, extra, unit }
        };
        let rows = self.noise_gradient().iter().zip(self.gp.outlier_variances()?);
        Ok(rows.enumerate().map(row).collect())
    }
}

impl<K: Kernel, M: Mean, B: Likelihood, P: Prior + Clone, T: Real> SparseEvidence
    for ExactEvidence<K, M, OutlierNoise<B, P>, T>
{
    fn sparse(&self) -> &SparseParam {
        &self.gp.params.likelihood.rho
    }

    fn sparse_mut(&mut self) -> &mut SparseParam {
        &mut self.gp.params.likelihood.rho
    }

    fn expansion_scores(&mut self) -> Result<Vec<f64>> {
        self.outlier_scores(self.gp.params.likelihood.score())
    }

    fn maximize(mut self, fit: &Fit) -> Result<(Self, FitReport)> {
        const PREFIX: &str = "likelihood.rho[";
        let rows = self.left_out()?;
        let (support, convex) =
            (self.sparse().support().to_vec(), self.gp.params.likelihood.is_convex());
        let mut objective = LogPosterior::new(self)?;
        let stretch = |(axis, name): (usize, String)| {
            let position: usize = name.strip_prefix(PREFIX)?.strip_suffix(']')?.parse().ok()?;
            let row = &rows[support[position]];
            let knee = ((row.variance - row.extra) / row.unit).max(1e-10);
            Some(Stretch { axis, knee, convex })
        };
        let stretches = objective.names().into_iter().enumerate().filter_map(stretch).collect();
        let mut stretched = Stretched::new(&mut objective, stretches);
        let ahead = stretched.fit_rho_alone();
        let (theta, mut report) = fit.minimize(&mut stretched)?;
        report.evaluations += ahead;
        let theta = stretched.unstretch(&theta).to_vec();
        objective.move_to(&theta)?;
        // A `ρ` of 0 is an answer, not a warning.
        report.on_bounds.retain(|name| !name.starts_with(PREFIX));
        Ok((objective.into_evidence(), report))
    }
}

/// The coordinate `ln(1 + e / v) / STIFFNESS` of one `ρ`, where `v` is its row's leave-one-out
/// variance without `e`. The log likelihood's curvature in `ρ` itself spans many orders of
/// magnitude; in this it is about the same for all rows, and `ρ = 0` is still a bound.
struct Stretch {
    axis: usize,
    /// The `ρ`, or `ρ / (1 - ρ)`, at which `e = v`.
    knee: f64,
    convex: bool,
}

/// Brings the curvature near that of a lengthscale's logarithm, which many rows inform.
const STIFFNESS: f64 = 4.0;

impl Stretch {
    fn coordinate_of(&self, rho: f64) -> f64 {
        let ratio = if self.convex { rho / (1.0 - rho) } else { rho };
        (ratio / self.knee).ln_1p() / STIFFNESS
    }

    /// `ρ` and its derivative.
    fn rho_at(&self, coordinate: f64) -> (f64, f64) {
        let ratio = self.knee * (STIFFNESS * coordinate).exp_m1();
        let slope = STIFFNESS * (ratio + self.knee);
        let shrink = if self.convex { 1.0 / (1.0 + ratio) } else { 1.0 };
        (ratio * shrink, slope * shrink * shrink)
    }
}

struct Stretched<'a> {
    inner: &'a mut dyn Objective,
    stretches: Vec<Stretch>,
    /// In the inner coordinates, as are `bounds` and `theta`.
    start: Vec<f64>,
    bounds: Vec<(f64, f64)>,
    theta: Vec<f64>,
    slopes: Vec<f64>,
}

impl<'a> Stretched<'a> {
    fn new(inner: &'a mut dyn Objective, stretches: Vec<Stretch>) -> Self {
        let (bounds, theta, slopes) = (inner.bounds(), inner.start(), vec![0.0; stretches.len()]);
        Self { inner, stretches, start: theta.clone(), bounds, theta, slopes }
    }

    /// Moves the start of `ρ` with all else held, and returns the evaluations spent. At `ρ = 0`
    /// the outliers would otherwise drag the kernel and the noise towards another optimum.
    fn fit_rho_alone(&mut self) -> usize {
        if self.stretches.is_empty() {
            return 0;
        }
        let mut held: Vec<_> = self.start.iter().map(|&value| (value, value)).collect();
        self.stretches.iter().for_each(|s| held[s.axis] = self.bounds[s.axis]);
        let bounds = std::mem::replace(&mut self.bounds, held);
        let rough =
            Lbfgs { memory: 5, max_iterations: 40, value_tolerance: 1e-3, ..Lbfgs::default() };
        let found = Fit::default().optimizer(rough).minimize(self);
        self.bounds = bounds;
        found.map_or(0, |(theta, report)| {
            self.start = self.unstretch(&theta).to_vec();
            report.evaluations
        })
    }

    fn stretch(&self, mut theta: Vec<f64>) -> Vec<f64> {
        self.stretches.iter().for_each(|s| theta[s.axis] = s.coordinate_of(theta[s.axis]));
        theta
    }

    fn unstretch(&mut self, theta: &[f64]) -> &[f64] {
        self.theta.copy_from_slice(theta);
        for (stretch, slope) in self.stretches.iter().zip(&mut self.slopes) {
            let ((lower, upper), rho);
            (lower, upper) = self.bounds[stretch.axis];
            (rho, *slope) = stretch.rho_at(theta[stretch.axis]);
            self.theta[stretch.axis] = rho.clamp(lower, upper);
        }
        &self.theta
    }
}

impl Objective for Stretched<'_> {
    fn start(&self) -> Vec<f64> {
        self.stretch(self.start.clone())
    }

    fn bounds(&self) -> Vec<(f64, f64)> {
        let (lower, upper) = self.bounds.iter().copied().unzip();
        self.stretch(lower).into_iter().zip(self.stretch(upper)).collect()
    }

    fn names(&self) -> Vec<String> {
        self.inner.names()
    }

    fn value_and_gradient(&mut self, theta: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.unstretch(theta);
        let value = self.inner.value_and_gradient(&self.theta, gradient)?;
        self.stretches.iter().zip(&self.slopes).for_each(|(s, slope)| gradient[s.axis] *= slope);
        Ok(value)
    }

    fn restart(&self, rng: &mut Rng) -> Vec<f64> {
        self.stretch(self.inner.restart(rng))
    }

    fn resolution(&self) -> f64 {
        self.inner.resolution()
    }
}
