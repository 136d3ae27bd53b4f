//! The No-U-Turn sampler (Hoffman and Gelman 2014) over any engine's hyperparameters.

mod chain;
mod start;
mod target;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use chain::Run;
use gp_core::fit::Evidence;
use gp_core::linalg::check_memory;
use gp_core::params::{Named, Params};
use gp_core::random::seeded;
use gp_core::{Error, Result, threads};
use target::{Axis, Density, Target};

use super::{Draws, Mixing, SamplingReport};

/// Deeper trees would take over a billion steps a draw.
const DEEPEST: usize = 30;

/// What the warm-up learns about the posterior's shape, from both the draws and their gradients.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Adaptation {
    /// [`Self::LowRank`] for up to 160 parameters, given three warm-up draws for each; otherwise
    /// [`Self::Diagonal`].
    #[default]
    Automatic,
    /// A scale for each coordinate, which costs nothing to learn.
    Diagonal,
    /// Also the directions in which coordinates are most correlated, as an output scale is with
    /// its lengthscales. It gives several times the effective draws, unless the parameters are so
    /// many that the warm-up cannot estimate those directions.
    LowRank,
}

/// What a callback is told after each draw.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SamplingProgress {
    /// The chain that took it.
    pub chain: usize,
    /// That chain's draws so far, the warm-up's included.
    pub draws: usize,
    /// The draws of all chains together once they finish, the warm-up's included.
    pub total: usize,
    /// Whether it belongs to the warm-up.
    pub warming_up: bool,
    /// That chain's divergences since the warm-up.
    pub divergences: usize,
}

type Callback = dyn Fn(&SamplingProgress) -> ControlFlow<()> + Send + Sync;

/// The sampler and its options. It draws every parameter that is not frozen from
/// `likelihood x priors`, moving in logarithms of the distance from a bound, or in logits between
/// two. The same options and seed give the same draws.
///
/// Each chain starts beside the best of four short climbs: one from the parameters' own values,
/// and three from random points. A draw takes up to `2^max_tree_depth - 1` gradients.
///
/// ```
/// use gp_models::prelude::*;
///
/// let (x, y) = ([0.0, 0.3, 0.6, 1.0], [0.1, 0.9, 0.4, -0.7]);
/// let gp = BayesianGp::builder().sampler(Nuts::default().chains(2).seed(7)).fit(&x, &y)?;
/// assert_eq!(gp.members().len(), 32);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Nuts {
    warmup: usize,
    samples: usize,
    thinning: usize,
    max_tree_depth: usize,
    chains: usize,
    seed: u64,
    target_acceptance: f64,
    adaptation: Adaptation,
    time_limit: Option<Duration>,
    callback: Option<Arc<Callback>>,
}

impl Default for Nuts {
    fn default() -> Self {
        Self {
            warmup: 512,
            samples: 256,
            thinning: 16,
            max_tree_depth: 6,
            chains: 1,
            seed: 0,
            target_acceptance: 0.8,
            adaptation: Adaptation::default(),
            time_limit: None,
            callback: None,
        }
    }
}

impl fmt::Debug for Nuts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nuts")
            .field("warmup", &self.warmup)
            .field("samples", &self.samples)
            .field("thinning", &self.thinning)
            .field("max_tree_depth", &self.max_tree_depth)
            .field("chains", &self.chains)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}

impl Nuts {
    /// The draws that each chain spends on tuning itself and then discards. The default is 512.
    pub fn warmup(self, warmup: usize) -> Self {
        Self { warmup, ..self }
    }

    /// The draws of each chain after the warm-up, before thinning. The default is 256.
    pub fn samples(self, samples: usize) -> Self {
        Self { samples, ..self }
    }

    /// Keeps draws 0, `thinning`, 2 `thinning`, ... of each chain. The default is 16.
    pub fn thinning(self, thinning: usize) -> Self {
        Self { thinning, ..self }
    }

    /// Ends a trajectory after this many doublings, from 1 to 30. The default is 6.
    pub fn max_tree_depth(self, max_tree_depth: usize) -> Self {
        Self { max_tree_depth, ..self }
    }

    /// Runs this many chains, in parallel, and keeps draws of all. The default is 1.
    pub fn chains(self, chains: usize) -> Self {
        Self { chains, ..self }
    }

    /// Seeds the chains. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The acceptance rate to which the step size is tuned. The default is 0.8; a higher one takes
    /// smaller steps and diverges less.
    pub fn target_acceptance(self, target_acceptance: f64) -> Self {
        Self { target_acceptance, ..self }
    }

    /// Chooses what the warm-up learns.
    pub fn adaptation(self, adaptation: Adaptation) -> Self {
        Self { adaptation, ..self }
    }

    /// Stops, as the callback can, at the first draw that finishes after `limit`.
    pub fn time_limit(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self }
    }

    /// Calls `callback` after each draw, from its chain's thread. `Break` stops all chains and keeps
    /// the draws so far, or each chain's last point if none has finished its warm-up.
    pub fn on_progress(
        self,
        callback: impl Fn(&SamplingProgress) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        Self { callback: Some(Arc::new(callback)), ..self }
    }

    /// The thinned draws of the parameters of `evidence`, one chain after another.
    ///
    /// A parameter that is neither frozen nor has a proper prior is an error that names it.
    pub fn sample<E: Evidence + Clone + Sync>(
        &self,
        evidence: &E,
    ) -> Result<(Draws, SamplingReport)> {
        let params = evidence.params();
        let axes = Axis::all(params)?;
        let target = || Box::new(Target::new(evidence.clone(), &axes)) as Box<dyn Density + '_>;
        let (rows, report) = self.explore(&target, &axes, params.flat(), params.names())?;
        Ok((Draws::from_flat(params, &rows), report))
    }

    /// [`Self::sample`] with no observations, so that the target is the prior. Unlike
    /// [`Draws::from_prior`], it takes in any joint prior.
    pub fn sample_prior<P: Params + Clone + Sync>(
        &self,
        params: &P,
    ) -> Result<(Draws, SamplingReport)> {
        self.sample(&NoData(params.clone()))
    }

    fn draws_a_chain(&self) -> usize {
        self.warmup.saturating_add(self.samples)
    }

    fn check(&self, entries: usize) -> Result<()> {
        let Self { samples, thinning, chains, max_tree_depth, target_acceptance, .. } = *self;
        for (option, count) in [("samples", samples), ("thinning", thinning), ("chains", chains)] {
            if count == 0 {
                return Err(Error::option(option, "it must be at least 1"));
            }
        }
        if !(1..=DEEPEST).contains(&max_tree_depth) {
            return Err(Error::option("max_tree_depth", format!("it must be from 1 to {DEEPEST}")));
        } else if !(0.0 < target_acceptance && target_acceptance < 1.0) {
            return Err(Error::option("target_acceptance", "it must be strictly between 0 and 1"));
        }
        let values = (chains as u128 * samples as u128).saturating_mul(entries as u128 + 4);
        check_memory::<f64>("the chains", values, "take fewer samples")
    }

    /// The kept draws in flat order, where `flat` holds the entries that are not sampled.
    fn explore<'a>(
        &self,
        target: &(dyn Fn() -> Box<dyn Density + 'a> + Sync),
        axes: &[Axis],
        flat: Vec<f64>,
        mut names: Vec<String>,
    ) -> Result<(Vec<Vec<f64>>, SamplingReport)> {
        self.check(flat.len())?;
        if axes.is_empty() {
            return Ok((vec![flat], SamplingReport::default()));
        }
        let given: Vec<_> =
            axes.iter().map(|axis| axis.coordinate_of(flat[axis.position])).collect();
        let runs = self.run_chains(target, &given)?;
        let sampled: Vec<_> = runs.iter().filter(|run| !run.draws.is_empty()).collect();
        let natural = |theta: &[f64]| {
            let mut row = flat.clone();
            axes.iter().zip(theta).for_each(|(axis, &t)| row[axis.position] = axis.image(t).value);
            row
        };
        let rows = if sampled.is_empty() {
            runs.iter().filter_map(|run| run.warmed.as_deref().map(natural)).collect()
        } else {
            let kept = sampled.iter().flat_map(|run| run.draws.iter().step_by(self.thinning));
            kept.map(|theta| natural(theta)).collect()
        };
        let judge = |(k, axis): (usize, &Axis)| {
            let series = |run: &&Run| run.draws.iter().map(|theta| theta[k]).collect::<Vec<_>>();
            let chains: Vec<_> = sampled.iter().map(series).collect();
            (std::mem::take(&mut names[axis.position]), Mixing::of(&chains))
        };
        let total = |count: fn(&Run) -> usize| runs.iter().map(count).sum::<usize>();
        let samples = total(|run| run.draws.len());
        let report = SamplingReport {
            chains: runs.len(),
            samples,
            divergences: total(|run| run.divergences),
            at_max_depth: total(|run| run.at_max_depth),
            evaluations: total(|run| run.evaluations),
            stopped: samples < self.chains * self.samples,
            mixing: axes.iter().enumerate().map(judge).collect(),
        };
        Ok((rows, report))
    }

    /// The chains that started before any stop.
    fn run_chains<'a>(
        &self,
        target: &(dyn Fn() -> Box<dyn Density + 'a> + Sync),
        given: &[f64],
    ) -> Result<Vec<Run>> {
        let (stop, began) = (AtomicBool::new(false), self.time_limit.map(|_| Instant::now()));
        let total = self.draws_a_chain().saturating_mul(self.chains);
        let runs = threads::map(0..self.chains, |chain| {
            let go_on = |draws: usize, run: &Run| {
                let (warming_up, divergences) = (draws <= self.warmup, run.divergences);
                let progress = SamplingProgress { chain, draws, total, warming_up, divergences };
                let asked = self.callback.as_ref().is_some_and(|call| call(&progress).is_break());
                let late =
                    began.zip(self.time_limit).is_some_and(|(at, most)| at.elapsed() >= most);
                !(stop.fetch_or(asked || late, Ordering::Relaxed) || asked || late)
            };
            let mut rng = seeded(self.seed);
            rng.set_stream(chain as u64);
            (!stop.load(Ordering::Relaxed))
                .then(|| chain::run(self, &mut *target(), given, &mut rng, &go_on))
        });
        runs.into_iter().flatten().collect()
    }
}

/// The evidence of no observations.
#[derive(Clone)]
struct NoData<P>(P);

impl<P: Params> Evidence for NoData<P> {
    type Params = P;

    fn params(&self) -> &P {
        &self.0
    }

    fn params_mut(&mut self) -> &mut P {
        &mut self.0
    }

    fn observations(&self) -> usize {
        0
    }

    fn log_likelihood(&mut self, _: &mut [f64]) -> Result<f64> {
        Ok(0.0)
    }
}
