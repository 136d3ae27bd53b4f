use faer::{Mat, MatRef};
use gp_core::fit::LogPosterior;
use gp_core::kernel::{Kernel, Rbf, Scale, assert_widths_agree};
use gp_core::prior::{Gamma, SmoothedBox};
use gp_core::rows::Rows;
use gp_core::{Error, Result};

use super::mode::Tolerances;
use super::{Hyperparameters, PairwiseEvidence, PairwiseGp, Preference, Probit};
use crate::dataset::RankingDataset;
use crate::model::{Configure, KernelRecipe, Setup};

/// Where the default prior on the output scale ends.
pub(super) const LARGEST_SCALE: f64 = 100.0;

/// The kernel that [`PreferenceRbf`] makes.
pub type PreferenceKernel = Scale<Rbf<Gamma>, SmoothedBox>;

/// The default kernel of a [`PairwiseGp`]: an RBF with a `Gamma(2.4, 2.7)` prior on each column's
/// lengthscale, times an output scale that is free from 0.01 to 100.
#[derive(Clone, Copy, Debug, Default)]
pub struct PreferenceRbf;

impl KernelRecipe for PreferenceRbf {
    type Kernel = PreferenceKernel;

    fn kernel_for(self, width: usize) -> Result<PreferenceKernel> {
        let rbf = Rbf::ard(width).map_lengthscale(|lengthscale| {
            let lengthscale = lengthscale.starting_at(1.4 / 2.7).bounded(1e-4, f64::INFINITY);
            lengthscale.with_prior(Gamma::new(2.4, 2.7)).preset()
        });
        Ok(Scale::new(rbf).map_outputscale(|scale| {
            let prior = SmoothedBox::new(0.01, LARGEST_SCALE, 0.01);
            scale.starting_at(1.0).bounded(0.005, 200.0).with_prior(prior)
        }))
    }
}

/// An unfitted [`PairwiseGp`]. [`Configure`] has its input transforms and fit options.
#[derive(Clone, Debug)]
#[must_use]
pub struct PairwiseBuilder<R = PreferenceRbf, L = Probit> {
    kernel: R,
    likelihood: L,
    tolerances: Tolerances,
    setup: Setup,
}

impl PairwiseGp {
    /// Starts from the default kernel and the probit likelihood, with inputs normalised.
    pub fn builder() -> PairwiseBuilder {
        let (kernel, likelihood, tolerances, setup) = Default::default();
        PairwiseBuilder { kernel, likelihood, tolerances, setup }
    }

    /// Fits the default model to the items `x` and `[winner, loser]` pairs of their row numbers.
    pub fn fit(x: impl Rows, comparisons: &[[usize; 2]]) -> Result<Self> {
        Self::builder().fit(x, comparisons)
    }
}

impl<R, L> PairwiseBuilder<R, L> {
    /// Replaces the kernel. Give it an output scale, which is what sets how noisy comparisons are.
    pub fn kernel<S: KernelRecipe>(self, kernel: S) -> PairwiseBuilder<S, L> {
        let Self { likelihood, tolerances, setup, .. } = self;
        PairwiseBuilder { kernel, likelihood, tolerances, setup }
    }

    /// Replaces the likelihood.
    pub fn likelihood<N: Preference + Clone>(self, likelihood: N) -> PairwiseBuilder<R, N> {
        let Self { kernel, tolerances, setup, .. } = self;
        PairwiseBuilder { kernel, likelihood, tolerances, setup }
    }

    /// Merges items for which `‖x - x'‖∞ < absolute + relative · max(‖x‖∞, ‖x'‖∞)` after the input
    /// transforms. The defaults are 1e-4 and 0.
    pub fn merge_within(mut self, absolute: f64, relative: f64) -> Self {
        self.tolerances.merge = (absolute, relative);
        self
    }

    /// The first jitter, relative to the mean prior variance, to add if the covariance cannot be
    /// factorised. It then grows tenfold. The default is 1e-6.
    pub fn jitter(mut self, jitter: f64) -> Self {
        self.tolerances.jitter = jitter;
        self
    }

    /// Ends the search for the mode once no utility moves by more than this, relative to the
    /// largest if that is above 1. The default is 1e-10.
    pub fn mode_tolerance(mut self, tolerance: f64) -> Self {
        self.tolerances.mode = tolerance;
        self
    }

    /// The Newton steps after which the search for the mode fails. The default is 100.
    pub fn mode_iterations(mut self, iterations: usize) -> Self {
        self.tolerances.iterations = iterations;
        self
    }
}

impl<R: KernelRecipe, L: Preference + Clone> PairwiseBuilder<R, L> {
    /// The model with its hyperparameters fitted to the items `x` and `[winner, loser]` pairs of
    /// their row numbers. Pairs may repeat and may contradict each other.
    pub fn fit(self, x: impl Rows, comparisons: &[[usize; 2]]) -> Result<PairwiseGp<R::Kernel, L>> {
        let fit = self.setup.fit.clone();
        self.evidence(x, comparisons)?.fit(&fit)
    }

    /// [`Self::fit`] to every two items of a group whose ranks differ.
    pub fn fit_rankings(self, data: &RankingDataset) -> Result<PairwiseGp<R::Kernel, L>> {
        self.fit(data.items(), &data.comparisons())
    }

    /// The model with its hyperparameters as given. With no comparisons it is the prior.
    pub fn build(
        self,
        x: impl Rows,
        comparisons: &[[usize; 2]],
    ) -> Result<PairwiseGp<R::Kernel, L>> {
        self.evidence(x, comparisons)?.solve()
    }

    /// The prior over items of `width` columns, ready to be conditioned. With no items to learn a
    /// range from, it takes the unit cube unless it is given [`Configure::bounds`].
    pub fn prior(self, width: usize) -> Result<PairwiseGp<R::Kernel, L>> {
        self.build(MatRef::<f64>::from_row_major_slice(&[], 0, width), &[])
    }

    /// What a fit minimises, for the caller's own optimiser or sampler; see [`LogPosterior`].
    pub fn objective(
        self,
        x: impl Rows,
        comparisons: &[[usize; 2]],
    ) -> Result<LogPosterior<PairwiseEvidence<R::Kernel, L>>> {
        LogPosterior::new(self.evidence(x, comparisons)?)
    }

    /// The approximate log marginal likelihood as a function of the hyperparameters.
    pub fn evidence<X: Rows>(
        self,
        x: X,
        comparisons: &[[usize; 2]],
    ) -> Result<PairwiseEvidence<R::Kernel, L>> {
        const { assert_widths_agree(R::Kernel::WIDTH, X::WIDTH) };
        let Self { kernel, likelihood, tolerances, setup } = self;
        let x = x.finite("x")?;
        let x = x.view();
        if setup.outcome_steps().is_some_and(|steps| !steps.is_empty()) {
            return Err(Error::option(
                "outcome_transform",
                "comparisons have no values to transform",
            ));
        } else if x.ncols() == 0 {
            return Err(Error::Empty { argument: "x" });
        }
        let corners = Mat::from_fn(2, x.ncols(), |i, _| i as f64);
        let (kernel, input) =
            setup.learn_inputs(kernel, if x.nrows() == 0 { corners.as_ref() } else { x })?;
        let params = Hyperparameters { kernel, input };
        PairwiseEvidence::new(params, likelihood, tolerances, x, comparisons)
    }
}

impl<R, L> Configure for PairwiseBuilder<R, L> {
    fn setup(&mut self) -> &mut Setup {
        &mut self.setup
    }
}
