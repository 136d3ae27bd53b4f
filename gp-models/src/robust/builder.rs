use gp_core::fit::Lbfgs;
use gp_core::kernel::Kernel;
use gp_core::likelihood::{Likelihood, Noise};
use gp_core::mean::{ConstantMean, Mean};
use gp_core::params::Params;
use gp_core::prior::{NoPrior, Prior};
use gp_core::rows::Rows;
use gp_core::{Real, Result};

use super::{OutlierNoise, Pursued, RelevancePursuit, RobustGp};
use crate::exact::{Gp, GpBuilder};
use crate::model::{Builder, Configure, DimensionScaledRbf, KernelRecipe, Observations, Setup};

/// An unfitted [`RobustGp`]. Its [fit options](Configure::fit_options) apply to each stage.
#[derive(Clone, Debug)]
#[must_use]
pub struct RobustBuilder<
    R = DimensionScaledRbf,
    M = ConstantMean,
    B: Params = Noise,
    P: Prior = NoPrior,
    T = f64,
> {
    gp: GpBuilder<R, M, OutlierNoise<B, P>, T>,
    pursuit: RelevancePursuit,
}

impl RobustGp {
    /// Starts from the defaults of [`SingleTaskGp`](crate::models::SingleTaskGp), with convex
    /// outlier noise and a backward pursuit.
    pub fn builder() -> RobustBuilder {
        Gp::builder().robust()
    }

    /// Fits the default robust model to raw data.
    pub fn fit(x: impl Rows, y: impl Rows) -> Result<Self> {
        Self::builder().fit(x, y)
    }
}

impl<R, M, L: Likelihood, T> GpBuilder<R, M, L, T> {
    /// The same model with convex [`OutlierNoise`] on top of its likelihood, and a pursuit of the
    /// rows that need it.
    pub fn robust(self) -> RobustBuilder<R, M, L, NoPrior, T> {
        let noise = OutlierNoise::convex(self.likelihood.clone());
        RobustBuilder { gp: self.likelihood(noise), pursuit: RelevancePursuit::default() }
    }
}

impl<R, M, B: Params, P: Prior, T> RobustBuilder<R, M, B, P, T> {
    /// Replaces the kernel.
    pub fn kernel<S: KernelRecipe>(self, kernel: S) -> RobustBuilder<S, M, B, P, T> {
        RobustBuilder { gp: self.gp.kernel(kernel), pursuit: self.pursuit }
    }

    /// Replaces the prior mean.
    pub fn mean<N: Mean>(self, mean: N) -> RobustBuilder<R, N, B, P, T> {
        RobustBuilder { gp: self.gp.mean(mean), pursuit: self.pursuit }
    }

    /// Replaces the noise: its base, its form, and the support that the pursuit starts from.
    pub fn likelihood<C: Likelihood, Q: Prior + Clone>(
        self,
        noise: OutlierNoise<C, Q>,
    ) -> RobustBuilder<R, M, C, Q, T> {
        RobustBuilder { gp: self.gp.likelihood(noise), pursuit: self.pursuit }
    }

    /// See [`GpBuilder::precision`].
    pub fn precision<U: Real>(self) -> RobustBuilder<R, M, B, P, U> {
        RobustBuilder { gp: self.gp.precision(), pursuit: self.pursuit }
    }

    /// Replaces the search for the support.
    pub fn pursuit(self, pursuit: RelevancePursuit) -> Self {
        Self { pursuit, ..self }
    }
}

impl<R, M, B: Params, P: Prior, T> Configure for RobustBuilder<R, M, B, P, T> {
    fn setup(&mut self) -> &mut Setup {
        self.gp.setup()
    }
}

impl<R: KernelRecipe, M: Mean, B: Likelihood, P: Prior + Clone, T: Real> Builder
    for RobustBuilder<R, M, B, P, T>
{
    type Model = RobustGp<R::Kernel, M, B, P, T>;
    const WIDTH: Option<usize> = R::Kernel::WIDTH;

    fn fit_to(self, data: &Observations<'_>) -> Result<Self::Model> {
        let (gradient_tolerance, value_tolerance) = (1e-8, 1e-8);
        let lbfgs =
            Lbfgs { memory: 15, max_iterations: 10_000, gradient_tolerance, value_tolerance };
        let fit = self.gp.setup.fit.clone().default_optimizer(lbfgs);
        let Pursued { evidence, stages, trace, report } =
            self.pursuit.with_model_defaults().run(self.gp.evidence(data)?, &fit)?;
        let mut gp = evidence.into_model()?;
        gp.report = report;
        // Outliers are meant to go unexplained, so the usual test holds only without any.
        gp.report.all_noise = gp.params.likelihood.rho.count() == 0 && gp.explains_nothing();
        Ok(RobustGp { gp, stages, trace })
    }

    fn build_on(self, data: &Observations<'_>) -> Result<Self::Model> {
        self.gp.build_on(data).map(RobustGp::from)
    }
}
