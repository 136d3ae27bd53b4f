use std::cell::Cell;

use gp_core::kernel::{Columns, Gradient, Inputs};
use gp_core::likelihood::{Likelihood, Noise, Observed};
use gp_core::params::Params;
use gp_core::prior::{NoPrior, Prior};
use gp_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::SparseParam;

/// How a forward pursuit ranks the rows that are off the support.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExpansionScore {
    /// The best extra variance with all else fixed: the row's squared leave-one-out error less
    /// its leave-one-out variance, or 0.
    #[default]
    LeaveOneOut,
    /// The derivative of the log likelihood by the row's `ρ`, at 0.
    Gradient,
}

/// The noise `σᵢ²` of a base likelihood `B`, plus an extra variance `eᵢ` for a few training rows:
///
/// ```text
/// convex: eᵢ = (k(xᵢ, xᵢ) + σᵢ²) ρᵢ / (1 - ρᵢ)        plain: eᵢ = ρᵢ
/// ```
///
/// Predictions and rows added by conditioning have the base noise alone. Given to
/// [`Gp::builder`](crate::exact::Gp::builder), its support is fixed;
/// [`RobustGp`](super::RobustGp) searches for it.
#[derive(Clone, Debug, Serialize, Deserialize, Params)]
#[params(joint_prior = log_prior_of_rho)]
pub struct OutlierNoise<B: Params = Noise, P: Prior = NoPrior> {
    /// The noise of every row.
    #[param(flatten)]
    pub base: B,
    /// `ρ`, with an index for each training row.
    pub rho: SparseParam,
    #[param(skip)]
    convex: bool,
    #[param(skip)]
    score: ExpansionScore,
    #[param(skip)]
    prior: P,
}

impl Default for OutlierNoise {
    fn default() -> Self {
        Self::convex(Noise::default())
    }
}

impl<B: Likelihood> OutlierNoise<B> {
    /// The convex form, with `ρ` in `[0, 0.999]` and an empty support.
    pub fn convex(base: B) -> Self {
        let rho = SparseParam::new(0, 0.0, 0.999);
        Self { base, rho, convex: true, score: ExpansionScore::default(), prior: NoPrior }
    }

    /// The plain form, with `ρ ≥ 0` and an empty support.
    pub fn plain(base: B) -> Self {
        Self { rho: SparseParam::new(0, 0.0, f64::INFINITY), convex: false, ..Self::convex(base) }
    }
}

impl<B: Params, P: Prior> OutlierNoise<B, P> {
    /// Starts with these rows on the support, at the lower bound of `ρ`.
    pub fn with_support(mut self, rows: impl Into<Vec<usize>>) -> Self {
        self.rho.start_from(rows.into());
        self
    }

    /// Keeps `ρ` on the support in `[lower, upper]`, and restarts it at `lower`. That is at least
    /// 0, and in the convex form `upper` is at most 1.
    pub fn bounded(mut self, lower: f64, upper: f64) -> Self {
        self.rho.set_bounds(lower, upper);
        self.rho.reset();
        self
    }

    /// Chooses the score of a forward pursuit.
    pub fn with_score(self, score: ExpansionScore) -> Self {
        Self { score, ..self }
    }

    /// Puts `prior` on every row's `ρ`, or on `ρ / (1 - ρ)` in the convex form. Rows off the
    /// support count too, so its density at 0 must be positive and finite.
    pub fn with_prior<Q: Prior>(self, prior: Q) -> OutlierNoise<B, Q> {
        let Self { base, rho, convex, score, .. } = self;
        OutlierNoise { base, rho, convex, score, prior }
    }

    /// Whether this is the convex form.
    pub fn is_convex(&self) -> bool {
        self.convex
    }

    /// The score of a forward pursuit.
    pub fn score(&self) -> ExpansionScore {
        self.score
    }

    /// What the extra variance is proportional to, and its derivative by `ρ`.
    fn ratio(&self, rho: f64) -> (f64, f64) {
        if self.convex { (rho / (1.0 - rho), (1.0 - rho).powi(-2)) } else { (rho, 1.0) }
    }

    /// Each parameter's position, its row's place among `rows`, and its `ρ`.
    fn within(&self, rows: Observed<'_>) -> impl Iterator<Item = (usize, usize, f64)> {
        let (first, len) = (rows.first, rows.x.len());
        self.rho.entries().enumerate().filter_map(move |(position, (row, rho))| {
            row.checked_sub(first).filter(|&i| i < len).map(|i| (position, i, rho))
        })
    }

    fn check_options(&mut self) -> Result<()> {
        let invalid = |problem: String| Error::InvalidParameter { name: "rho".to_owned(), problem };
        let (lower, upper) = self.rho.bounds();
        let most = if self.convex { 1.0 } else { f64::INFINITY };
        if !(0.0 <= lower && lower <= upper && upper <= most) {
            return Err(invalid(format!("its bounds [{lower}, {upper}] must lie in [0, {most}]")));
        }
        self.prior.check()?;
        if !self.prior.log_density_and_slope(0.0).0.is_finite() {
            return Err(invalid("its prior needs a positive, finite density at 0".to_owned()));
        }
        // Fits stay where the prior is not zero, with room for the rounding of the ratio.
        let edge = self.prior.support().1 * (1.0 - 1e-9);
        let edge = if self.convex { 1.0 / (1.0 + 1.0 / edge) } else { edge };
        if edge < upper {
            self.rho.set_bounds(lower, edge.max(lower));
        }
        Ok(())
    }
}

fn log_prior_of_rho<B: Params, P: Prior>(noise: &OutlierNoise<B, P>, gradient: &mut [f64]) -> f64 {
    let absent = noise.rho.dim().saturating_sub(noise.rho.count());
    let mut total = absent as f64 * noise.prior.log_density_and_slope(0.0).0;
    for (&rho, derivative) in noise.rho.values().iter().zip(&mut gradient[noise.base.count()..]) {
        let (ratio, slope) = noise.ratio(rho);
        let (density, by_ratio) = noise.prior.log_density_and_slope(ratio);
        total += density;
        *derivative += by_ratio * slope;
    }
    total
}

impl<B: Likelihood, P: Prior + Clone> Likelihood for OutlierNoise<B, P> {
    const READS_DIAGONAL: bool = true;

    fn attach(&mut self, columns: Columns<'_>, rows: usize, known: bool) -> Result<()> {
        self.base.attach(columns, rows, known)?;
        self.check_options()?;
        self.rho.resize(rows)
    }

    fn fill(&self, rows: Observed<'_>, out: &mut [f64]) -> Result<()> {
        self.base.fill(rows, out)?;
        for (_, i, rho) in self.within(rows) {
            let unit = if self.convex { rows.diagonal[i] + out[i] } else { 1.0 };
            out[i] += unit * self.ratio(rho).0;
        }
        Ok(())
    }

    fn pull_back(
        &self,
        rows: Observed<'_>,
        weights: &[f64],
        mut gradient: Gradient<'_>,
        by_diagonal: &mut [f64],
    ) {
        thread_local! {
            /// Kept so that a repeated objective does not allocate.
            static SPARE: Cell<Vec<f64>> = const { Cell::new(Vec::new()) };
        }
        let first = self.base.count();
        if !self.convex {
            self.within(rows).for_each(|(k, i, _)| gradient.add_param(first + k, weights[i]));
            return self.base.pull_back(rows, weights, gradient, by_diagonal);
        }
        let mut spare = SPARE.take();
        spare.resize(2 * weights.len(), 0.0);
        let (base_noise, by_base) = spare.split_at_mut(weights.len());
        // `fill` has accepted these rows.
        let _ = self.base.fill(rows, base_noise);
        by_base.copy_from_slice(weights);
        for (k, i, rho) in self.within(rows) {
            let (ratio, slope) = self.ratio(rho);
            gradient.add_param(first + k, weights[i] * (rows.diagonal[i] + base_noise[i]) * slope);
            by_diagonal[i] += weights[i] * ratio;
            by_base[i] += weights[i] * ratio;
        }
        self.base.pull_back(rows, by_base, gradient, by_diagonal);
        SPARE.set(spare);
    }

    fn predict(&self, training: Observed<'_>, query: Inputs<'_>, out: &mut [f64]) -> Result<()> {
        self.base.predict(training, query, out)
    }

    fn remove(&mut self, row: usize) {
        self.base.remove(row);
        self.rho.delete(row);
    }
}
