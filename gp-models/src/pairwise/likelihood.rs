use std::f64::consts::FRAC_1_SQRT_2;

use faer::Mat;
use gp_core::Result;
use gp_core::linalg::check_memory;
use gp_core::rows::Rows;
use gp_core::special::{ln_normal_cdf, mills_deficit, normal_cdf, normal_hazard, normal_pdf};
use serde::{Deserialize, Serialize};

use super::items::check_comparisons;

/// `ln p` of a comparison and its derivatives, at one difference `δ` of utilities.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Verdict {
    /// `ln p(δ)`
    pub log_probability: f64,
    /// `(ln p)'`
    pub slope: f64,
    /// `-(ln p)''`, which must not be negative.
    pub curvature: f64,
    /// `-(ln p)'''`
    pub curvature_slope: f64,
}

impl Verdict {
    /// From `p` and its first three derivatives. This loses accuracy where `p` underflows.
    pub fn from_probability(p: f64, derivatives: [f64; 3]) -> Self {
        let [first, second, third] = derivatives.map(|derivative| derivative / p);
        Self {
            log_probability: p.ln(),
            slope: first,
            curvature: first * first - second,
            curvature_slope: 3.0 * first * second - third - 2.0 * first.powi(3),
        }
    }
}

/// The probability `p(δ)` that an item beats one whose utility is lower by `δ`. It must be
/// log-concave, so that the utilities have one mode.
///
/// ```
/// use gp_models::pairwise::{Preference, Verdict};
///
/// /// `p = exp(-exp(-δ))`
/// #[derive(Clone)]
/// struct Gumbel;
///
/// impl Preference for Gumbel {
///     fn at(&self, difference: f64) -> Verdict {
///         let e = (-difference).exp();
///         Verdict { log_probability: -e, slope: e, curvature: e, curvature_slope: -e }
///     }
/// }
/// ```
pub trait Preference: Send + Sync {
    /// The verdict at the winner's utility minus the loser's.
    fn at(&self, difference: f64) -> Verdict;

    /// The name by which a model prints it and a saved model recognises it.
    fn name(&self) -> &'static str {
        let path = std::any::type_name::<Self>().split('<').next().unwrap_or_default();
        path.rsplit("::").next().unwrap_or_default()
    }

    /// `p(difference)`.
    fn probability(&self, difference: f64) -> f64 {
        self.at(difference).log_probability.exp()
    }

    /// The verdict on each `[winner, loser]` of `comparisons`, which index `utility`.
    fn verdicts(&self, utility: &[f64], comparisons: &[[usize; 2]]) -> Result<Vec<Verdict>> {
        utility.finite("utility")?;
        check_comparisons(comparisons, utility.len())?;
        Ok(comparisons.iter().map(|&[i, j]| self.at(utility[i] - utility[j])).collect())
    }

    /// The gradient of `-Σ ln p` by `utility`.
    fn negative_log_gradient(
        &self,
        utility: &[f64],
        comparisons: &[[usize; 2]],
    ) -> Result<Vec<f64>> {
        let mut gradient = vec![0.0; utility.len()];
        for (verdict, &[i, j]) in self.verdicts(utility, comparisons)?.iter().zip(comparisons) {
            gradient[i] -= verdict.slope;
            gradient[j] += verdict.slope;
        }
        Ok(gradient)
    }

    /// The Hessian of `-Σ ln p` by `utility`.
    fn negative_log_hessian(
        &self,
        utility: &[f64],
        comparisons: &[[usize; 2]],
    ) -> Result<Mat<f64>> {
        check_memory::<f64>("the Hessian", (utility.len() as u128).pow(2), "pass fewer items")?;
        let mut hessian = Mat::zeros(utility.len(), utility.len());
        for (verdict, &pair) in self.verdicts(utility, comparisons)?.iter().zip(comparisons) {
            add_edge(&mut hessian, pair, verdict.curvature);
        }
        Ok(hessian)
    }
}

/// Adds `weight (eᵢ - eⱼ)(eᵢ - eⱼ)ᵀ`.
pub(super) fn add_edge(matrix: &mut Mat<f64>, [i, j]: [usize; 2], weight: f64) {
    matrix[(i, i)] += weight;
    matrix[(j, j)] += weight;
    matrix[(i, j)] -= weight;
    matrix[(j, i)] -= weight;
}

/// `p = Φ(δ / √2)`: each item is judged with standard normal noise (Thurstone's model).
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Probit;

impl Preference for Probit {
    fn at(&self, difference: f64) -> Verdict {
        let z = difference * FRAC_1_SQRT_2;
        // The hazard `r = φ / Φ`, and `r + z`, which cancels in the lower tail.
        let (log_probability, r, excess) = if z < -5.0 {
            let r = normal_hazard(z);
            (ln_normal_cdf(z), r, r * mills_deficit(z))
        } else {
            let tail = normal_cdf(-z.abs());
            let (p, log) = if z > 0.0 { (1.0 - tail, (-tail).ln_1p()) } else { (tail, tail.ln()) };
            let r = normal_pdf(z) / p;
            (log, r, r + z)
        };
        let curvature = 0.5 * r * excess;
        let curvature_slope = FRAC_1_SQRT_2 * (0.5 * r - curvature * (r + excess));
        Verdict { log_probability, slope: r * FRAC_1_SQRT_2, curvature, curvature_slope }
    }
}

/// `p = 1 / (1 + e^-δ)` (Bradley and Terry's model). It is less upset by a stray comparison.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Logit;

impl Preference for Logit {
    fn at(&self, difference: f64) -> Verdict {
        let odds = (-difference.abs()).exp();
        let (likely, unlikely) = (1.0 / (1.0 + odds), odds / (1.0 + odds));
        let (p, miss) = if difference > 0.0 { (likely, unlikely) } else { (unlikely, likely) };
        Verdict {
            log_probability: difference.min(0.0) - odds.ln_1p(),
            slope: miss,
            curvature: p * miss,
            curvature_slope: p * miss * (miss - p),
        }
    }
}
