use std::fmt;

use faer::MatRef;
use gp_core::fit::FitReport;
use gp_core::kernel::{Kernel, Rbf, Spectral};
use gp_core::likelihood::{Likelihood, Noise};
use gp_core::mean::{ConstantMean, Mean};
use gp_core::params::Params;
use gp_core::prior::{LogNormal, NoPrior, Prior};
use gp_core::rows::check_indices;
use gp_core::{Real, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{OutlierNoise, Stage};
use crate::exact::{Gp, GpPredictor, GpState, Hyperparameters};
use crate::fantasy::{Fantasize, Fantasy};
use crate::model::{
    Condition, Differentiable, Import, Model, NamedState, Observations, Persist, Prediction, Query,
    Subset, Transfer,
};
use crate::paths::{PathOptions, Paths, SamplePaths};
use crate::posterior::Posterior;

/// An exact GP that finds the rows it should not trust. Choose it when a few measurements may be
/// grossly wrong; for noise that is heavy-tailed throughout, take a Student-t likelihood.
///
/// It is a [`Gp`] with [`OutlierNoise`] over the base likelihood `B`, whose support a
/// [`RelevancePursuit`](super::RelevancePursuit) chose. That takes about ten ordinary fits;
/// predictions cost what they cost a `Gp`.
///
/// ```
/// use gp_models::prelude::*;
///
/// let x: Vec<f64> = (0..30).map(|i| f64::from(i) / 29.0).collect();
/// let mut y: Vec<f64> = x.iter().map(|x| (5.0 * x).sin()).collect();
/// y[11] += 4.0;
///
/// let gp = RobustGp::fit(&x, &y)?;
/// assert_eq!(gp.outliers()?[0].row, 11);
/// assert!((gp.predict(&x[11..12])?.mean()[0] - (y[11] - 4.0)).abs() < 0.02);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone)]
pub struct RobustGp<
    K: Kernel = Rbf<LogNormal>,
    M = ConstantMean,
    B: Params = Noise,
    P: Prior = NoPrior,
    T: Real = f64,
> {
    pub(super) gp: Gp<K, M, OutlierNoise<B, P>, T>,
    pub(super) stages: Vec<Stage>,
    pub(super) trace: Vec<Hyperparameters<K, M, OutlierNoise<B, P>>>,
}

/// A training row that a [`RobustGp`] distrusts.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outlier {
    /// Its place in the data, from 0.
    pub row: usize,
    /// Its outcome less the model's median there, on the user's scale.
    pub residual: f64,
    /// Its extra noise variance, on the user's scale.
    pub variance: f64,
}

/// Takes a model with a fixed support, such as a refit of [`RobustGp::gp`]. It has no stages.
impl<K: Kernel, M, B: Params, P: Prior, T: Real> From<Gp<K, M, OutlierNoise<B, P>, T>>
    for RobustGp<K, M, B, P, T>
{
    fn from(gp: Gp<K, M, OutlierNoise<B, P>, T>) -> Self {
        Self { gp, stages: Vec::new(), trace: Vec::new() }
    }
}

impl<K: Kernel, M: Mean, B: Likelihood, P: Prior + Clone, T: Real> RobustGp<K, M, B, P, T> {
    /// The rows with an extra variance above 0, the most distrusted first.
    ///
    /// A pursuit tries only some sizes, so the last few may be ordinary rows that fill up a level.
    /// Their variance is then near the noise's.
    pub fn outliers(&self) -> Result<Vec<Outlier>> {
        let (extra, Gp { data, solution, outcome, .. }) = (self.outlier_variances()?, &self.gp);
        let mut rows: Vec<_> = (0..extra.len()).filter(|&row| extra[row] > 0.0).collect();
        rows.sort_by(|&a, &b| extra[b].total_cmp(&extra[a]));
        let describe = |row: usize| {
            let misfit = (solution.noise[row] + solution.jitter) * solution.alpha[row].widen();
            let map = outcome.map(0, data.raw_x().row(row))?;
            let [median, slope, _] = map.backward(data.z[row] - misfit);
            let residual = self.gp.observations().y()[(row, 0)] - median;
            Ok(Outlier { row, residual, variance: slope * extra[row] * slope })
        };
        rows.into_iter().map(describe).collect()
    }

    /// The rows that may have an extra variance, ascending.
    pub fn support(&self) -> Vec<usize> {
        let mut rows = self.params().likelihood.rho.support().to_vec();
        rows.sort_unstable();
        rows
    }

    /// Each training row's extra variance, on the transformed scale; 0 off the support.
    pub fn outlier_variances(&self) -> Result<Vec<f64>> {
        self.gp.outlier_variances()
    }

    /// Each size that the pursuit fitted, with its probability.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// The model of each stage, in `O(n³)` apiece, if the pursuit was told to
    /// [keep them](super::RelevancePursuit::keep_trace). They are not saved.
    pub fn trace(&self) -> impl Iterator<Item = Result<Gp<K, M, OutlierNoise<B, P>, T>>> {
        let (data, outcome) = (self.gp.observations(), &self.gp.outcome);
        self.trace.iter().map(move |params| Gp::from_parts(params.clone(), outcome.clone(), &data))
    }

    /// The same model as a plain GP with a fixed support, to cross-validate or refit as one.
    pub fn gp(&self) -> &Gp<K, M, OutlierNoise<B, P>, T> {
        &self.gp
    }

    /// The hyperparameters, on the scale of the transformed data.
    pub fn params(&self) -> &Hyperparameters<K, M, OutlierNoise<B, P>> {
        self.gp.params()
    }

    /// The kernel.
    pub fn kernel(&self) -> &K {
        self.gp.kernel()
    }

    /// The data, as they were given.
    pub fn observations(&self) -> Observations<'_> {
        self.gp.observations()
    }

    /// How the chosen stage ended, with the counts of all stages.
    pub fn report(&self) -> &FitReport {
        self.gp.report()
    }

    /// The log marginal likelihood of the transformed outcomes.
    pub fn log_likelihood(&self) -> f64 {
        self.gp.log_likelihood()
    }

    /// [`Self::log_likelihood`] plus the log priors of the parameters.
    pub fn log_posterior(&self) -> f64 {
        self.gp.log_posterior()
    }
}

impl<K: Kernel, M: Mean, B: Likelihood, P: Prior + Clone, T: Real> Model
    for RobustGp<K, M, B, P, T>
{
    fn input_width(&self) -> usize {
        self.gp.input_width()
    }

    fn output_count(&self) -> usize {
        1
    }

    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        self.gp.marginals(x, query)
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        self.gp.joint(x, query)
    }

    fn joints(&self, sets: &[MatRef<'_, f64>], query: &Query) -> Result<Vec<Posterior<'static>>> {
        self.gp.joints(sets, query)
    }
}

impl<K: Kernel, M: Mean, B: Likelihood, P: Prior + Clone, T: Real> Differentiable
    for RobustGp<K, M, B, P, T>
{
    type Predictor<'m>
        = GpPredictor<'m, K, M, OutlierNoise<B, P>, T>
    where
        Self: 'm;

    fn predictor(&self) -> Self::Predictor<'_> {
        self.gp.predictor()
    }
}

/// New rows are trusted.
impl<K: Kernel, M: Mean, B: Likelihood, P: Prior + Clone, T: Real> Condition
    for RobustGp<K, M, B, P, T>
{
    fn absorb(&mut self, new: &Observations<'_>) -> Result<()> {
        self.gp.absorb(new)
    }

    fn conditioned(&self, new: &Observations<'_>) -> Result<Self> {
        let gp = self.gp.conditioned(new)?;
        Ok(Self { gp, stages: self.stages.clone(), trace: self.trace.clone() })
    }
}

impl<K: Kernel, M: Mean, B: Likelihood, P: Prior + Clone, T: Real> Subset
    for RobustGp<K, M, B, P, T>
{
    fn select_outputs(&self, outputs: &[usize]) -> Result<Self> {
        check_indices("outputs", outputs, 1).map(|()| self.clone())
    }
}

impl<K: Spectral + 'static, M: Mean + 'static, B: Likelihood, P: Prior + Clone, T: Real> SamplePaths
    for RobustGp<K, M, B, P, T>
{
    fn sample_paths(&self, options: &PathOptions) -> Result<Paths> {
        self.gp.sample_paths(options)
    }
}

impl<K: Kernel, M: Mean, B: Likelihood, P: Prior + Clone, T: Real> Fantasize
    for RobustGp<K, M, B, P, T>
{
    fn absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()> {
        self.gp.absorb_fantasy(fantasy)
    }

    fn joint_ahead(
        &self,
        new: MatRef<'_, f64>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'_>> {
        self.gp.joint_ahead(new, x, query)
    }
}

/// The support is no parameter: the receiving model keeps its own, which must be as large.
impl<K: Kernel, M: Mean, B: Likelihood, P: Prior + Clone, T: Real> Transfer
    for RobustGp<K, M, B, P, T>
{
    fn export(&self, prefix: &str, state: &mut NamedState) {
        self.gp.export(prefix, state);
    }

    fn import(&self, prefix: &str, source: &mut Import<'_>) -> Result<Self> {
        self.gp.import(prefix, source).map(Self::from)
    }
}

/// What a file holds of a [`RobustGp`] whose likelihood is `L`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RobustState<K, M, L> {
    gp: GpState<K, M, L>,
    stages: Vec<Stage>,
}

impl<K, M, B, P, T> Persist for RobustGp<K, M, B, P, T>
where
    K: Kernel + Serialize + DeserializeOwned,
    M: Mean + Serialize + DeserializeOwned,
    B: Likelihood + Serialize + DeserializeOwned,
    P: Prior + Clone + Serialize + DeserializeOwned,
    T: Real,
{
    type State = RobustState<K, M, OutlierNoise<B, P>>;
    const KIND: &'static str = "robust";

    fn state(&self) -> Self::State {
        RobustState { gp: self.gp.state(), stages: self.stages.clone() }
    }

    fn signature(state: &Self::State) -> String {
        Gp::<K, M, OutlierNoise<B, P>, T>::signature(&state.gp)
    }

    fn restore(state: Self::State) -> Result<Self> {
        Ok(Self { stages: state.stages, ..Gp::restore(state.gp)?.into() })
    }
}

impl<K: Kernel, M: Mean, B: Likelihood, P: Prior + Clone, T: Real> fmt::Display
    for RobustGp<K, M, B, P, T>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_SHOWN: usize = 24;
        let outliers = self.outliers().unwrap_or_default();
        write!(f, "{}\n{} rows are distrusted", self.gp, outliers.len())?;
        for Outlier { row, residual, .. } in outliers.iter().take(MOST_SHOWN) {
            write!(f, "\n  row {row} is off by {residual:+.3e}")?;
        }
        match outliers.len().saturating_sub(MOST_SHOWN) {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}

impl<K: Kernel, M: Mean, B: Likelihood, P: Prior + Clone, T: Real> fmt::Debug
    for RobustGp<K, M, B, P, T>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

static_assertions::assert_impl_all!(RobustGp: Send, Sync, Clone);
