//! The latent Kronecker model.

use std::f64::consts::LN_2;
use std::sync::Arc;

use faer::MatRef;
use gp_core::kernel::{Columns, Gradient, Inputs, Kernel, Matern52, Role, Scale};
use gp_core::linalg::check_memory;
use gp_core::mean::{Mean, ZeroMean};
use gp_core::params::{Named, Param, Params};
use gp_core::prior::{NoPrior, Prior};
use gp_core::rows::Rows;
use gp_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::readout::Readout;
use super::route::{Iterative, Route, Routing};
use super::structure::{
    OtherOutputs, OutputNoise, OutputPrior, OutputRecipe, OutputStructure, factor_of,
    pull_back_factor,
};
use super::{KroneckerBuilder, KroneckerGp};
use crate::model::{KernelRecipe, Model};

/// The model that [`LatentKronecker`] builds.
pub type LatentKroneckerGp<
    K = Matern52,
    T = Scale<Matern52>,
    M = ZeroMean,
    N = ZeroMean,
    P = NoPrior,
> = KroneckerGp<K, Steps<T, M, N, P>>;

/// A curve over shared steps at every point, any entries of which may be missing (Lin et al. 2025).
/// Choose it for partly observed learning curves and time series.
///
/// The observed entries have the covariance `K ⊗ K_T + noise · I` and the mean
/// `mean(x) · t_mean(t)`. NaN in `y` marks a gap, and all entries share one standardisation. The
/// steps are never transformed. The cost depends on the [`Route`].
///
/// ```
/// use gp_models::prelude::*;
///
/// let (x, steps) = ([0.0, 0.3, 0.5, 0.8, 1.0], [0.0, 1.0, 2.0, 3.0]);
/// let mut y = x.map(|x: f64| steps.map(|t: f64| (1.0 + x) * (1.0 - (-t).exp())));
/// y[2][2..].fill(f64::NAN);
/// let gp = LatentKronecker::new(steps).builder().fit(&x, &y)?;
/// assert!((gp.predict(&[0.5])?.mean()[3] - 1.425).abs() < 0.05);
/// assert_eq!(gp.at_steps([2.5, 4.0])?.predict(&[0.5])?.outputs(), 2);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct LatentKronecker<T = Scale<Matern52>, M = ZeroMean, N = ZeroMean, P = NoPrior>(
    Steps<T, M, N, P>,
);

impl LatentKronecker {
    /// The model of tables with a column for each of these steps. It has no priors and a zero mean.
    /// The steps' kernel is a scaled Matérn 5/2 whose lengthscale starts at `ln 2` times their range.
    pub fn new(steps: impl Into<Vec<f64>>) -> Self {
        let training: Vec<f64> = steps.into();
        let extreme = |pick: fn(f64, f64) -> f64| training.iter().copied().fold(f64::NAN, pick);
        let range = Some(extreme(f64::max) - extreme(f64::min)).filter(|range| range.is_normal());
        Self(Steps {
            t_kernel: Scale::new(Matern52::ard(1).with_lengthscale(LN_2 * range.unwrap_or(1.0))),
            mean: ZeroMean,
            t_mean: ZeroMean,
            noise: Param::positive(1e-4 + LN_2).bounded(1e-4, f64::INFINITY),
            layout: Layout { training, queried: None, routing: Routing::default() },
        })
    }
}

impl<T, M, N, P> LatentKronecker<T, M, N, P> {
    /// Replaces the kernel over the steps, whose lengths are in the steps' own units.
    pub fn t_kernel<U: Kernel>(self, t_kernel: U) -> LatentKronecker<U, M, N, P> {
        let Steps { mean, t_mean, noise, layout, .. } = self.0;
        LatentKronecker(Steps { t_kernel, mean, t_mean, noise, layout })
    }

    /// Makes the prior mean `mean(x) · t_mean(t)`. If the parameters of both are all 0, where their
    /// product has no gradient, the last one of `t_mean` starts at 1.
    pub fn means<A: Mean, B: Mean>(self, mean: A, mut t_mean: B) -> LatentKronecker<T, A, B, P> {
        let mut values = t_mean.flat();
        if values.iter().chain(&mean.flat()).all(|&value| value == 0.0) {
            values.last_mut().into_iter().for_each(|last| *last = 1.0);
            t_mean.set_flat(&values);
        }
        let Steps { t_kernel, noise, layout, .. } = self.0;
        LatentKronecker(Steps { t_kernel, mean, t_mean, noise, layout })
    }

    /// The start, bounds and prior of the noise variance.
    pub fn noise<Q: Prior>(self, noise: Param<Q>) -> LatentKronecker<T, M, N, Q> {
        let Steps { t_kernel, mean, t_mean, layout, .. } = self.0;
        LatentKronecker(Steps { t_kernel, mean, t_mean, noise, layout })
    }

    /// Takes this route instead of the cheapest.
    pub fn route(mut self, route: Route) -> Self {
        self.0.layout.routing.route = Some(route);
        self
    }

    /// The options of the iterative route, should it be taken.
    pub fn iterative(mut self, options: Iterative) -> Self {
        self.0.layout.routing.iterative = options;
        self
    }

    /// The builder, with a Matérn 5/2 kernel over the points.
    pub fn builder(self) -> KroneckerBuilder<ArdMatern52, Self> {
        KroneckerBuilder::of(ArdMatern52, self)
    }
}

impl<T: Kernel, M: Mean, N: Mean, P: Prior + Clone> OutputRecipe for LatentKronecker<T, M, N, P> {
    type Structure = Steps<T, M, N, P>;
    const HAS_UNITS: bool = M::HAS_UNITS || N::HAS_UNITS;

    fn structure_for(self, _: MatRef<'_, f64>) -> Result<Self::Structure> {
        Ok(self.0)
    }
}

/// The default kernel of a [`LatentKronecker`] model: `Matern52::ard` on all columns.
#[derive(Clone, Copy, Debug, Default)]
pub struct ArdMatern52;

impl KernelRecipe for ArdMatern52 {
    type Kernel = Matern52;

    fn kernel_for(self, width: usize) -> Result<Matern52> {
        Ok(Matern52::ard(width))
    }
}

/// The outputs of a [`LatentKroneckerGp`].
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct Steps<T = Scale<Matern52>, M = ZeroMean, N = ZeroMean, P = NoPrior> {
    /// The points' factor of the prior mean.
    pub mean: M,
    /// The steps' factor of the prior mean.
    pub t_mean: N,
    /// The kernel over the steps.
    pub t_kernel: T,
    /// The noise variance of every entry.
    pub noise: Param<P>,
    #[param(skip)]
    layout: Layout,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Layout {
    training: Vec<f64>,
    /// The outputs of a posterior, if they are not the training steps.
    queried: Option<Vec<f64>>,
    routing: Routing,
}

impl Layout {
    fn check(&self) -> Result<()> {
        let queried = self.queried.as_deref().unwrap_or(&self.training);
        if queried.is_empty() {
            return Err(Error::Empty { argument: "steps" });
        }
        [&self.training[..], queried]
            .iter()
            .try_for_each(|steps| steps.finite("steps").map(drop))?;
        let numbers = 4 * (self.training.len() as u128 + queried.len() as u128).pow(2);
        check_memory::<f64>("the steps' covariance", numbers, "use fewer steps")?;
        self.routing.iterative.check()
    }
}

fn column(steps: &[f64]) -> MatRef<'_, f64> {
    MatRef::from_column_major_slice(steps, steps.len(), 1)
}

impl<T, M, N: Mean, P> Steps<T, M, N, P> {
    fn mean_at(&self, steps: &[f64]) -> Result<Vec<f64>> {
        let mut mean = vec![0.0; steps.len()];
        self.t_mean.fill(Inputs::new(column(steps)), &mut mean).map(|()| mean)
    }
}

impl<T: Kernel, M: Mean, N: Mean, P: Prior + Clone> OutputStructure for Steps<T, M, N, P> {
    const KIND: &'static str = "latent_kronecker";
    const TITLE: &'static str = "Latent Kronecker GP";
    const ALLOWS_GAPS: bool = true;

    fn check(&self, columns: Columns<'_>, outputs: usize) -> Result<()> {
        Error::check_size("steps", "entries", outputs, self.layout.training.len())?;
        self.layout.check()?;
        self.t_kernel.roles(1)?;
        self.t_mean.check(Columns::new(&mut [Role::Continuous]))?;
        self.mean.check(columns)
    }

    fn prior(&self) -> Result<OutputPrior> {
        Ok(OutputPrior {
            factors: vec![factor_of(&self.t_kernel, column(&self.layout.training))?],
            noise: OutputNoise::Level(self.noise.value()),
            mean: self.mean_at(&self.layout.training)?,
        })
    }

    fn pull_back(&self, by: &OutputPrior, gradient: &mut [f64]) -> Result<()> {
        let (steps, mut sink) = (column(&self.layout.training), Gradient::by_params(gradient));
        let kernel_first = self.mean.count() + self.t_mean.count();
        self.t_mean.pull_back(Inputs::new(steps), &by.mean, sink.part(self.mean.count()));
        sink.add_param(kernel_first + self.t_kernel.count(), by.noise.by_level());
        pull_back_factor(&self.t_kernel, steps, by.factors[0].as_ref(), sink.part(kernel_first))
    }

    fn point_mean(&self, x: Inputs<'_>, out: &mut [f64]) -> Result<()> {
        self.mean.fill(x, out)
    }

    fn pull_back_point_mean(&self, x: Inputs<'_>, weights: &[f64], gradient: Gradient<'_>) {
        self.mean.pull_back(x, weights, gradient);
    }

    fn routing(&self) -> Routing {
        self.layout.routing
    }

    fn other_outputs(&self) -> Result<Option<OtherOutputs>> {
        let Some(queried) = &self.layout.queried else { return Ok(None) };
        let mut union = self.layout.training.clone();
        let place = |step: &f64| {
            union.iter().position(|known| known == step).unwrap_or_else(|| {
                union.push(*step);
                union.len() - 1
            })
        };
        let (places, mean) = (queried.iter().map(place).collect(), self.mean_at(queried)?);
        Ok(Some(OtherOutputs { joined: factor_of(&self.t_kernel, column(&union))?, places, mean }))
    }
}

impl<K: Kernel, T: Kernel, M: Mean, N: Mean, P: Prior + Clone> LatentKroneckerGp<K, T, M, N, P> {
    /// The steps that are its outputs: the training ones, unless it came from [`Self::at_steps`] or
    /// is a subset.
    pub fn steps(&self) -> Vec<f64> {
        let layout = &self.params().outputs.layout;
        let all = layout.queried.as_ref().unwrap_or(&layout.training);
        (0..self.output_count()).map(|output| all[self.column_of(output)]).collect()
    }

    /// The route that its predictions take.
    pub fn route(&self) -> Route {
        self.readout.solver().route()
    }

    /// The same model with any `steps` as its outputs. It shares this one's solve. Rows to condition
    /// on still cover the training steps.
    pub fn at_steps(&self, steps: impl Into<Vec<f64>>) -> Result<Self> {
        let mut parts = (*self.parts).clone();
        let outputs = &mut parts.params.outputs;
        outputs.layout.queried =
            Some(steps.into()).filter(|steps| *steps != outputs.layout.training);
        outputs.layout.check()?;
        let solution = Arc::clone(&self.readout.solution);
        let readout = Readout::new(solution, outputs.other_outputs()?, &parts.outcome)?;
        let report = self.report.clone();
        Ok(Self { parts: parts.into(), readout: readout.into(), shown: None, report })
    }
}
