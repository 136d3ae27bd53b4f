//! One chain of nuts-rs, whose types stay in this file.

use std::collections::HashMap;
use std::fmt;

use gp_core::random::Rng;
use gp_core::{Error, Result};
use nuts_rs::{
    Chain, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError,
    LowRankNutsSettings, Settings,
};

use super::target::Density;
use super::{Adaptation, Nuts};

/// Beyond this many coordinates, learning correlations takes longer than the gradients do.
const WIDEST_LOW_RANK: usize = 160;

/// What a chain left.
#[derive(Default)]
pub(super) struct Run {
    /// The coordinates of each draw after the warm-up.
    pub(super) draws: Vec<Box<[f64]>>,
    /// The last point of the warm-up.
    pub(super) warmed: Option<Box<[f64]>>,
    pub(super) divergences: usize,
    pub(super) at_max_depth: usize,
    pub(super) evaluations: usize,
}

/// Runs a chain whose parameters have the coordinates `given`. After each draw, `go_on` is told
/// how many have been taken and the run so far.
pub(super) fn run(
    nuts: &Nuts,
    density: &mut dyn Density,
    given: &[f64],
    rng: &mut Rng,
    go_on: &dyn Fn(usize, &Run) -> bool,
) -> Result<Run> {
    let (start, dimension) = (super::start::find(density, given, rng)?, given.len());
    let math = CpuMath::new(Adapter { density, dimension });
    macro_rules! drive_with {
        ($settings:ty) => {{
            let mut settings = <$settings>::default();
            (settings.num_tune, settings.maxdepth) =
                (nuts.warmup as u64, nuts.max_tree_depth as u64);
            settings.adapt_options.step_size_settings.target_accept = nuts.target_acceptance;
            drive(nuts, settings.new_chain(0, math, rng).map_err(failed)?, &start, go_on)
        }};
    }
    let low_rank = match nuts.adaptation {
        Adaptation::Automatic => dimension <= WIDEST_LOW_RANK.min(nuts.warmup / 3),
        chosen => chosen == Adaptation::LowRank,
    };
    if low_rank { drive_with!(LowRankNutsSettings) } else { drive_with!(DiagNutsSettings) }
}

fn drive<'a>(
    nuts: &Nuts,
    mut chain: impl Chain<CpuMath<Adapter<'a>>>,
    start: &[f64],
    go_on: &dyn Fn(usize, &Run) -> bool,
) -> Result<Run> {
    chain.set_position(start).map_err(failed)?;
    let (mut run, most_steps) = (Run::default(), (1 << nuts.max_tree_depth) - 1);
    for index in 0..nuts.draws_a_chain() {
        let (position, progress) = chain.draw().map_err(failed)?;
        run.evaluations += progress.num_gradients as usize;
        if index < nuts.warmup {
            run.warmed = Some(position);
        } else {
            run.draws.push(position);
            run.divergences += usize::from(progress.diverging);
            run.at_max_depth += usize::from(progress.num_steps >= most_steps);
        }
        if !go_on(index + 1, &run) {
            break;
        }
    }
    Ok(run)
}

fn failed(error: impl fmt::Display) -> Error {
    Error::option("sampler", format!("NUTS cannot explore this posterior: {error}"))
}

struct Adapter<'a> {
    density: &'a mut dyn Density,
    dimension: usize,
}

/// A point at which the density cannot be evaluated, which ends its trajectory.
#[derive(Debug)]
struct Divergence;

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the density cannot be evaluated")
    }
}

impl std::error::Error for Divergence {}

impl LogpError for Divergence {
    fn is_recoverable(&self) -> bool {
        true
    }
}

impl HasDims for Adapter<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".to_owned(), self.dimension as u64)])
    }
}

impl CpuLogpFunc for Adapter<'_> {
    type LogpError = Divergence;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.dimension
    }

    fn logp(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Divergence> {
        let value = self.density.at(position, gradient).map_err(|_| Divergence)?;
        // nuts-rs refuses a slope of exactly 0, as on a flat prior. Leapfrog steps under any other
        // force still preserve volume and reverse, so the stationary distribution is unchanged.
        gradient.iter_mut().filter(|slope| **slope == 0.0).for_each(|slope| *slope = 1e-2);
        Ok(value)
    }

    fn expand_vector<R: rand::Rng + ?Sized>(
        &mut self,
        _: &mut R,
        position: &[f64],
    ) -> Result<Vec<f64>, CpuMathError> {
        Ok(position.to_vec())
    }
}
