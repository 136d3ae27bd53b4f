//! Preference learning: a latent utility from comparisons, by a Laplace approximation (Chu and
//! Ghahramani 2005). With `D` the matrix that takes utilities to the compared differences, and `s`
//! and `h` the slopes and curvatures of `ln p` at the mode `f̂`:
//!
//! ```text
//! f̂ = argmax Σ ln p(D f) - ½ fᵀ K⁻¹ f
//! a = Dᵀ s        W = Dᵀ diag(h) D        R = (I + W K)⁻¹ W
//! log likelihood = Σ ln p(D f̂) - ½ f̂ᵀ a - ½ ln det (I + K W)
//! posterior mean(x) = k(x, X) a
//! posterior covariance(x, x') = k(x, x') - k(x, X) R k(X, x')
//! ```

mod builder;
mod evidence;
mod items;
mod likelihood;
mod mode;
mod predict;
mod predictor;
mod system;

use std::fmt;

pub use builder::{PairwiseBuilder, PreferenceKernel, PreferenceRbf};
pub use evidence::PairwiseEvidence;
use faer::{Mat, MatRef};
use gp_core::covariance::{CovarianceOf, PointsOf};
use gp_core::fit::{Fit, FitReport};
use gp_core::kernel::Kernel;
use gp_core::params::{Named, Params};
use gp_core::rows::{Rows, check_indices, serde_rows};
use gp_core::transform::InputTransforms;
use gp_core::{Error, Result};
pub use items::comparisons_from;
use items::{Items, check_comparisons};
pub use likelihood::{Logit, Preference, Probit, Verdict};
use mode::Tolerances;
pub use predictor::PairwisePredictor;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fantasy::stack_rows;
use crate::model::{Import, NamedState, Persist, Subset, Transfer};

/// Everything that a fit of a [`PairwiseGp`] can move.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(transparent)]
pub struct Hyperparameters<K> {
    /// The prior covariance of the utility.
    pub kernel: K,
    /// The input transforms, some of which have parameters.
    pub input: InputTransforms,
}

/// A utility learned from comparisons. Choose it when you can tell which of two items is better,
/// but not how good either is.
///
/// The utility has prior mean 0, and its unit is the noise of a judgement. Only its differences
/// are learned, so its variance at one point stays large: compare points through their joint
/// posterior. For `n` items and `c` distinct comparisons, a step of a fit costs
/// `O(min(n, c)³ + n² + c n)`, and the model holds `n²` numbers.
///
/// ```
/// use gp_models::prelude::*;
///
/// // Item 2 beat items 0 and 1, and item 1 beat item 0.
/// let gp = PairwiseGp::fit(&[0.0, 0.5, 1.0], &[[2, 0], [2, 1], [1, 0]])?;
/// let p = gp.predict(&[0.1, 0.9])?;
/// assert!(p.mean()[0] < p.mean()[1]);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone)]
pub struct PairwiseGp<K: Kernel = PreferenceKernel, L = Probit> {
    params: Hyperparameters<K>,
    likelihood: L,
    tolerances: Tolerances,
    items: Items,
    covariance: CovarianceOf<K, f64>,
    points: PointsOf<K, f64>,
    /// `f̂`, `a` and `R`, over the kept items.
    utility: Vec<f64>,
    alpha: Vec<f64>,
    gain: Mat<f64>,
    jitter: f64,
    log_likelihood: f64,
    report: FitReport,
}

impl<K: Kernel, L: Preference + Clone> PairwiseGp<K, L> {
    /// The hyperparameters, on the scale of the transformed items.
    pub fn params(&self) -> &Hyperparameters<K> {
        &self.params
    }

    /// The kernel. Pass a clone to a builder for a warm start on other data.
    pub fn kernel(&self) -> &K {
        &self.params.kernel
    }

    /// The likelihood.
    pub fn likelihood(&self) -> &L {
        &self.likelihood
    }

    /// How the fit ended.
    pub fn report(&self) -> &FitReport {
        &self.report
    }

    /// What had to be added to the prior variances. It is 0 unless a factorisation failed.
    pub fn jitter(&self) -> f64 {
        self.jitter
    }

    /// The Laplace approximation of the comparisons' log marginal likelihood.
    pub fn log_likelihood(&self) -> f64 {
        self.log_likelihood
    }

    /// [`Self::log_likelihood`] plus the log priors: what a fit maximises.
    pub fn log_posterior(&self) -> f64 {
        self.log_likelihood + self.params.log_prior()
    }

    /// The items, as they were given.
    pub fn items(&self) -> MatRef<'_, f64> {
        self.items.given.as_ref()
    }

    /// The `[winner, loser]` rows of [`Self::items`].
    pub fn comparisons(&self) -> &[[usize; 2]] {
        &self.items.comparisons
    }

    /// The most probable utility of each row of [`Self::items`].
    pub fn utilities(&self) -> Vec<f64> {
        self.items.places.iter().map(|&place| self.utility[place]).collect()
    }

    /// The items that remain once duplicates are merged.
    pub fn merged_items(&self) -> MatRef<'_, f64> {
        self.items.kept.as_ref()
    }

    /// For each row of [`Self::items`], the row of [`Self::merged_items`] that stands for it.
    pub fn merged_index(&self) -> &[usize] {
        &self.items.places
    }

    /// [`Self::comparisons`] as rows of [`Self::merged_items`]. One between duplicates has the
    /// same row twice.
    pub fn merged_comparisons(&self) -> Vec<[usize; 2]> {
        self.items.renumbered()
    }

    /// A copy with the items `x` and `comparisons` between them added, and with the parameters and
    /// transforms frozen. To compare with an old item, repeat it in `x`.
    pub fn condition_on(&self, x: impl Rows, comparisons: &[[usize; 2]]) -> Result<Self> {
        let (new, n) = (x.checked("x", self.items().ncols())?, self.items().nrows());
        check_comparisons(comparisons, new.view().nrows())?;
        let mut joined = self.items.comparisons.clone();
        joined.extend(comparisons.iter().map(|pair| pair.map(|index| n + index)));
        self.with_data(stack_rows(self.items(), new.view())?, &joined)
    }

    /// [`Self::condition_on`] in place. An error leaves the model as it was.
    pub fn observe(&mut self, x: impl Rows, comparisons: &[[usize; 2]]) -> Result<()> {
        self.condition_on(x, comparisons).map(|model| *self = model)
    }

    /// The model on other items and comparisons, with the parameters and transforms frozen.
    pub fn with_data(&self, x: impl Rows, comparisons: &[[usize; 2]]) -> Result<Self> {
        let evidence = self.evidence(self.params.clone(), x.table("x")?.view(), comparisons)?;
        Ok(Self { report: self.report.clone(), ..evidence.solve()? })
    }

    /// The model on the same data after `change` to its hyperparameters.
    pub fn with_params(
        &self,
        change: impl FnOnce(&mut Hyperparameters<K>) -> Result<()>,
    ) -> Result<Self> {
        let mut params = self.params.clone();
        change(&mut params)?;
        self.evidence(params, self.items(), self.comparisons())?.solve()
    }

    /// Fits again on all the comparisons: the transforms relearn their statistics, and the search
    /// starts from the current hyperparameters.
    pub fn refit(&self, fit: &Fit) -> Result<Self> {
        self.relearned()?.fit(fit)
    }

    fn relearned(&self) -> Result<PairwiseEvidence<K, L>> {
        if self.comparisons().is_empty() {
            return Err(Error::Empty { argument: "comparisons" });
        }
        let input = self.params.input.relearned(self.items())?;
        let params = Hyperparameters { kernel: self.params.kernel.clone(), input };
        self.evidence(params, self.items(), self.comparisons())
    }

    fn evidence(
        &self,
        params: Hyperparameters<K>,
        x: MatRef<'_, f64>,
        comparisons: &[[usize; 2]],
    ) -> Result<PairwiseEvidence<K, L>> {
        PairwiseEvidence::new(params, self.likelihood.clone(), self.tolerances, x, comparisons)
    }
}

impl<K: Kernel, L: Preference + Clone> Subset for PairwiseGp<K, L> {
    fn select_outputs(&self, outputs: &[usize]) -> Result<Self> {
        check_indices("outputs", outputs, 1).map(|()| self.clone())
    }
}

impl<K: Kernel, L: Preference + Clone> Transfer for PairwiseGp<K, L> {
    fn export(&self, prefix: &str, state: &mut NamedState) {
        state.add_params(prefix, &self.params);
        state.add_input_statistics(prefix, &self.params.input);
    }

    fn import(&self, prefix: &str, source: &mut Import<'_>) -> Result<Self> {
        self.with_params(|params| {
            params.input = source.input_transforms(prefix, &params.input, self.items())?;
            source.read_params(prefix, params)
        })
    }
}

/// What a file holds of a [`PairwiseGp`]. The mode is found again on loading.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PairwiseState<K, L> {
    params: Hyperparameters<K>,
    likelihood: L,
    tolerances: Tolerances,
    #[serde(with = "serde_rows")]
    x: Mat<f64>,
    comparisons: Vec<[usize; 2]>,
    report: FitReport,
}

impl<K, L> Persist for PairwiseGp<K, L>
where
    K: Kernel + Serialize + DeserializeOwned,
    L: Preference + Clone + Serialize + DeserializeOwned,
{
    type State = PairwiseState<K, L>;
    const KIND: &'static str = "pairwise";

    fn state(&self) -> Self::State {
        PairwiseState {
            params: self.params.clone(),
            likelihood: self.likelihood.clone(),
            tolerances: self.tolerances,
            x: self.items.given.clone(),
            comparisons: self.items.comparisons.clone(),
            report: self.report.clone(),
        }
    }

    fn signature(state: &Self::State) -> String {
        format!("{}, {}", state.likelihood.name(), state.params.signature())
    }

    fn restore(state: Self::State) -> Result<Self> {
        let PairwiseState { params, likelihood, tolerances, x, comparisons, report } = state;
        let evidence =
            PairwiseEvidence::new(params, likelihood, tolerances, x.as_ref(), &comparisons)?;
        Ok(Self { report, ..evidence.solve()? })
    }
}

impl<K: Kernel, L: Preference + Clone> fmt::Display for PairwiseGp<K, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((items, width), comparisons) = (self.merged_items().shape(), self.comparisons().len());
        writeln!(
            f,
            "Pairwise GP of {comparisons} comparisons among {items} x {width}: {}, {}",
            self.likelihood.name(),
            self.params.kernel.structure()
        )?;
        match self.params.input.steps() {
            [] => writeln!(f, "lengths are in the data's units")?,
            _ => writeln!(f, "lengths are in transformed (normalised) units")?,
        }
        f.write_str(&self.params.summary())?;
        if self.jitter > 0.0 {
            writeln!(f, "jitter {:.1e} was added to the diagonal", self.jitter)?;
        }
        write!(f, "log posterior {:.4}; {}", self.log_posterior(), self.report)
    }
}

impl<K: Kernel, L: Preference + Clone> fmt::Debug for PairwiseGp<K, L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

static_assertions::assert_impl_all!(PairwiseGp: Send, Sync, Clone);
