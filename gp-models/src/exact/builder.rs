use std::marker::PhantomData;

use gp_core::fit::LogPosterior;
use gp_core::kernel::{Kernel, assert_widths_agree};
use gp_core::likelihood::{Likelihood, Noise};
use gp_core::mean::{ConstantMean, Mean};
use gp_core::rows::Rows;
use gp_core::transform::OutcomeTransforms;
use gp_core::{Error, Real, Result};

use super::{ExactEvidence, Gp, Hyperparameters};
use crate::model::{Builder, Configure, DimensionScaledRbf, KernelRecipe, Observations, Setup};

/// An unfitted [`Gp`]. [`Configure`] has its transforms and fit options, and [`Builder`] ends it.
#[derive(Clone, Debug)]
#[must_use]
pub struct GpBuilder<R = DimensionScaledRbf, M = ConstantMean, L = Noise, T = f64> {
    pub(crate) kernel: R,
    pub(crate) mean: M,
    pub(crate) likelihood: L,
    pub(crate) setup: Setup,
    precision: PhantomData<T>,
}

impl Gp {
    /// Starts from the defaults of [`SingleTaskGp`](crate::models::SingleTaskGp).
    pub fn builder() -> GpBuilder {
        GpBuilder::of(
            DimensionScaledRbf,
            ConstantMean::default(),
            Noise::default(),
            Setup::default(),
        )
    }
}

impl<R, M, L, T> GpBuilder<R, M, L, T> {
    pub(crate) fn of(kernel: R, mean: M, likelihood: L, setup: Setup) -> Self {
        Self { kernel, mean, likelihood, setup, precision: PhantomData }
    }

    /// Replaces the kernel.
    pub fn kernel<S: KernelRecipe>(self, kernel: S) -> GpBuilder<S, M, L, T> {
        GpBuilder::of(kernel, self.mean, self.likelihood, self.setup)
    }

    /// Replaces the prior mean.
    pub fn mean<N: Mean>(self, mean: N) -> GpBuilder<R, N, L, T> {
        GpBuilder::of(self.kernel, mean, self.likelihood, self.setup)
    }

    /// Replaces the noise model.
    pub fn likelihood<N: Likelihood>(self, likelihood: N) -> GpBuilder<R, M, N, T> {
        GpBuilder::of(self.kernel, self.mean, likelihood, self.setup)
    }

    /// Computes covariances and factors in `U`. `f32` halves the memory and nearly halves the
    /// time, and leaves about four digits in a prediction.
    pub fn precision<U: Real>(self) -> GpBuilder<R, M, L, U> {
        GpBuilder::of(self.kernel, self.mean, self.likelihood, self.setup)
    }
}

impl<R: KernelRecipe, M: Mean, L: Likelihood, T: Real> GpBuilder<R, M, L, T> {
    /// The log marginal likelihood of `data` as a function of the hyperparameters' natural values.
    pub fn evidence(self, data: &Observations<'_>) -> Result<ExactEvidence<R::Kernel, M, L, T>> {
        if let outputs @ 2.. = data.y().ncols() {
            let problem = format!(
                "it has {outputs} columns, but this model has one output; for a model of each, \
                 use `MultiOutputGp::fit`, or `.multi_output()` on the builder"
            );
            return Err(Error::option("y", problem));
        }
        let (params, outcome) = self.learn(data)?;
        Gp::assemble(params, outcome, data).map(ExactEvidence::new)
    }

    /// The starting hyperparameters, and the transforms with the statistics of `data`.
    #[allow(clippy::type_complexity)]
    pub(super) fn learn(
        self,
        data: &Observations<'_>,
    ) -> Result<(Hyperparameters<R::Kernel, M, L>, OutcomeTransforms)> {
        let Self { kernel, mean, likelihood, setup, .. } = self;
        data.require_data()?;
        super::check_fits::<T>(data.len())?;
        if M::HAS_UNITS && !(setup.chose_inputs() && setup.outcome_steps().is_some()) {
            return Err(Error::AmbiguousUnits { name: "mean".to_owned() });
        }
        let (kernel, input) = setup.learn_inputs(kernel, data.x())?;
        let outcome = setup.learn_outcomes(data.x(), data.y())?;
        Ok((Hyperparameters { kernel, mean, likelihood, input }, outcome))
    }

    /// What a fit minimises, for the caller's own optimiser or sampler; see [`LogPosterior`].
    pub fn objective<X: Rows>(
        self,
        x: X,
        y: impl Rows,
    ) -> Result<LogPosterior<ExactEvidence<R::Kernel, M, L, T>>> {
        const { assert_widths_agree(Self::WIDTH, X::WIDTH) };
        LogPosterior::new(self.evidence(&Observations::new(&x, &y)?)?)
    }
}

impl<R, M, L, T> Configure for GpBuilder<R, M, L, T> {
    fn setup(&mut self) -> &mut Setup {
        &mut self.setup
    }
}

impl<R: KernelRecipe, M: Mean, L: Likelihood, T: Real> Builder for GpBuilder<R, M, L, T> {
    type Model = Gp<R::Kernel, M, L, T>;
    const WIDTH: Option<usize> = R::Kernel::WIDTH;

    fn fit_to(self, data: &Observations<'_>) -> Result<Self::Model> {
        let fit = self.setup.fit.clone();
        R::maximize(self.evidence(data)?, &fit)
    }

    fn build_on(self, data: &Observations<'_>) -> Result<Self::Model> {
        self.evidence(data)?.into_model()
    }
}
