use gp_core::fit::LogPosterior;
use gp_core::kernel::{Kernel, assert_widths_agree};
use gp_core::likelihood::{Likelihood, Noise};
use gp_core::mean::{ConstantMean, Mean};
use gp_core::rows::Rows;
use gp_core::{Real, Result};

use super::{MultiOutputEvidence, MultiOutputGp, MultiOutputParams};
use crate::exact::GpBuilder;
use crate::model::{Builder, Configure, DimensionScaledRbf, KernelRecipe, Observations, Setup};

/// An unfitted [`MultiOutputGp`], from [`GpBuilder::multi_output`].
#[derive(Clone, Debug)]
#[must_use]
pub struct MultiOutputBuilder<R = DimensionScaledRbf, M = ConstantMean, L = Noise, T = f64>(
    GpBuilder<R, M, L, T>,
);

impl<R, M, L, T> GpBuilder<R, M, L, T> {
    /// Makes such a model for each column of the outcomes; see [`MultiOutputGp`].
    pub fn multi_output(self) -> MultiOutputBuilder<R, M, L, T> {
        MultiOutputBuilder(self)
    }
}

impl<R: KernelRecipe, M: Mean, L: Likelihood, T: Real> MultiOutputBuilder<R, M, L, T> {
    /// The log marginal likelihood of `data` as a function of the hyperparameters' natural values.
    pub fn evidence(
        self,
        data: &Observations<'_>,
    ) -> Result<MultiOutputEvidence<R::Kernel, M, L, T>> {
        let (params, outcome) = self.0.learn(data)?;
        let params = MultiOutputParams::of(std::iter::repeat_n(&params, data.y().ncols()));
        MultiOutputEvidence::new(params, outcome, data)
    }

    /// The sum of what the outputs' fits minimise, for the caller's own optimiser or sampler.
    pub fn objective<X: Rows>(
        self,
        x: X,
        y: impl Rows,
    ) -> Result<LogPosterior<MultiOutputEvidence<R::Kernel, M, L, T>>> {
        const { assert_widths_agree(Self::WIDTH, X::WIDTH) };
        LogPosterior::new(self.evidence(&Observations::new(&x, &y)?)?)
    }
}

impl<R, M, L, T> Configure for MultiOutputBuilder<R, M, L, T> {
    fn setup(&mut self) -> &mut Setup {
        self.0.setup()
    }
}

impl<R: KernelRecipe, M: Mean, L: Likelihood, T: Real> Builder for MultiOutputBuilder<R, M, L, T> {
    type Model = MultiOutputGp<R::Kernel, M, L, T>;
    const WIDTH: Option<usize> = R::Kernel::WIDTH;

    fn fit_to(self, data: &Observations<'_>) -> Result<Self::Model> {
        let fit = self.0.setup.fit.clone();
        self.evidence(data)?.fit(&fit)
    }

    fn build_on(self, data: &Observations<'_>) -> Result<Self::Model> {
        self.evidence(data)?.into_model()
    }
}
