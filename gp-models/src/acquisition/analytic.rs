//! Functions of one point's mean and variance. They allocate nothing, and treat a posterior that
//! is not normal as the normal with its moments.

use gp_core::rows::Rows;
use gp_core::special::{LN_SQRT_TAU, mills_deficit, normal_cdf, normal_pdf};
use gp_core::{Error, Result};

use super::Acquisition;
use crate::model::{Differentiable, Marginal, Predictor};

/// A predictor, with room for the chain rule.
struct Chain<P> {
    predictor: P,
    by_variance: Vec<f64>,
}

impl<P: Predictor> Chain<P> {
    fn new<'m, M: Differentiable<Predictor<'m> = P>>(model: &'m M) -> Self {
        Self { predictor: model.predictor(), by_variance: vec![0.0; model.input_width()] }
    }

    /// `score` gives a value with its derivatives by the mean and by the variance.
    fn differentiate(
        &mut self,
        x: &[f64],
        gradient: &mut [f64],
        score: impl Fn(Marginal) -> [f64; 3],
    ) -> Result<f64> {
        self.by_variance.resize(x.len(), 0.0);
        let [value, by_mean, by_variance] =
            score(self.predictor.with_gradients(x, gradient, &mut self.by_variance)?);
        for (entry, slope) in gradient.iter_mut().zip(&self.by_variance) {
            *entry = by_mean * *entry + by_variance * slope;
        }
        Error::check_computed("gradient of the acquisition", gradient).map(|()| value)
    }
}

/// `ln E[max(f(x) - best, 0)]`, which keeps a slope where the improvement itself underflows
/// (Ament et al. 2023). Choose it by default.
pub struct LogExpectedImprovement<P> {
    chain: Chain<P>,
    best: f64,
}

impl<P: Predictor> LogExpectedImprovement<P> {
    /// The improvement of `model` over `best`, usually the largest outcome so far.
    pub fn new<'m, M: Differentiable<Predictor<'m> = P>>(model: &'m M, best: f64) -> Result<Self> {
        [best].finite("best")?;
        Ok(Self { chain: Chain::new(model), best })
    }
}

/// `ln σ + ln h(z)` for `z = (mean - best) / σ` and `h(z) = φ(z) + z Φ(z)`.
fn log_improvement(Marginal { mean, variance }: Marginal, best: f64) -> [f64; 3] {
    // The floor keeps the value finite where the model is certain.
    let floor = (1e-12 * (mean - best).abs()).max(1e-150);
    let deviation = variance.sqrt().max(floor);
    let z = (mean - best) / deviation;
    let (log_h, cdf_share, pdf_share) = if z > -1.0 {
        let (cdf, pdf) = (normal_cdf(z), normal_pdf(z));
        let h = pdf + z * cdf;
        (h.ln(), cdf / h, pdf / h)
    } else {
        let ratio = mills_deficit(z);
        (ratio.ln() - 0.5 * z * z - LN_SQRT_TAU, (ratio - 1.0) / (z * ratio), ratio.recip())
    };
    let by_variance = if deviation > floor { 0.5 * pdf_share / variance } else { 0.0 };
    [deviation.ln() + log_h, cdf_share / deviation, by_variance]
}

impl<P: Predictor> Acquisition for LogExpectedImprovement<P> {
    fn value(&mut self, x: &[f64]) -> Result<f64> {
        Ok(log_improvement(self.chain.predictor.at(x)?, self.best)[0])
    }

    fn value_and_gradient(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.chain.differentiate(x, gradient, |at| log_improvement(at, self.best))
    }

    fn is_logarithmic(&self) -> bool {
        true
    }
}

/// `mean + √(beta · variance)`. A larger `beta` explores more, and 0 gives the posterior mean.
pub struct UpperConfidenceBound<P> {
    chain: Chain<P>,
    beta: f64,
}

impl<P: Predictor> UpperConfidenceBound<P> {
    /// The bound of `model`; `beta = 4` puts it two deviations above the mean.
    pub fn new<'m, M: Differentiable<Predictor<'m> = P>>(model: &'m M, beta: f64) -> Result<Self> {
        if !(0.0..f64::INFINITY).contains(&beta) {
            return Err(Error::option("beta", "it must be finite and at least 0"));
        }
        Ok(Self { chain: Chain::new(model), beta })
    }
}

fn upper_bound(Marginal { mean, variance }: Marginal, beta: f64) -> [f64; 3] {
    let margin = beta.sqrt() * variance.sqrt();
    [mean + margin, 1.0, if margin > 0.0 { 0.5 * beta / margin } else { 0.0 }]
}

impl<P: Predictor> Acquisition for UpperConfidenceBound<P> {
    fn value(&mut self, x: &[f64]) -> Result<f64> {
        Ok(upper_bound(self.chain.predictor.at(x)?, self.beta)[0])
    }

    fn value_and_gradient(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.chain.differentiate(x, gradient, |at| upper_bound(at, self.beta))
    }
}
