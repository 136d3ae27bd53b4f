//! Searching among the maxima of a MAP-SAAS posterior.
//!
//! Once a lengthscale is long, its gradient vanishes and its column stays off. So a climb keeps
//! the columns that looked good early, and with few rows those are often the wrong ones. The search
//! takes several rough climbs, and then finishes the best.

use std::cell::Cell;

use gp_core::fit::{Evidence, Fit, LogPosterior, Objective};
use gp_core::kernel::Kernel;
use gp_core::likelihood::Likelihood;
use gp_core::mean::Mean;
use gp_core::random::{Rng, normal};
use gp_core::{Real, Result};

use crate::exact::{ExactEvidence, Gp};

/// A rough climb ends when a step gains less than this share of the objective.
const ROUGH: f64 = 1e-5;

/// Where a rough climb starts.
#[derive(Clone, Copy)]
enum Start {
    /// With this lengthscale in every column, and this output scale.
    Afresh(f64, f64),
    /// At the best point so far, with no lengthscale above this, which switches all columns on.
    Revived(f64),
    /// With random lengthscales, so that the terms of a sum differ. It begins a new line of climbs.
    Random,
    /// At the best point of the current line, with a random ceiling near this on each lengthscale.
    Shaken(f64),
}

use Start::{Afresh, Random, Revived, Shaken};

/// The climbs after the first, for a kernel of `terms` terms. More rows make each dearer, and poor
/// maxima rarer.
#[rustfmt::skip]
fn plan(rows: usize, terms: usize) -> &'static [Start] {
    match (rows, terms) {
        (..=300, 2..) => &[
            Shaken(10.0), Shaken(20.0), Shaken(20.0),
            Random, Shaken(10.0), Shaken(20.0), Shaken(20.0),
            Random, Shaken(10.0), Shaken(20.0), Shaken(20.0),
            Random, Shaken(10.0), Shaken(20.0), Shaken(20.0),
            Afresh(2.0, 10.0), Afresh(1.0, 1.0), Revived(15.0),
        ],
        (..=80, _) => &[
            Revived(5.0),
            Afresh(2.0, 10.0), Afresh(1.0, 1.0), Afresh(2.0, 1.0),
            Revived(3.0), Revived(15.0),
        ],
        _ => &[Revived(5.0), Revived(15.0)],
    }
}

/// The model at the best maximum found, or at that of one climb if the caller chose the optimiser.
pub(super) fn maximize<K: Kernel, M: Mean, L: Likelihood, T: Real>(
    evidence: ExactEvidence<K, M, L, T>,
    terms: usize,
    fit: &Fit,
) -> Result<Gp<K, M, L, T>> {
    let plan = plan(evidence.observations(), terms);
    let Some(search) = fit.with_planned_restarts(plan.len() + 1) else { return evidence.fit(fit) };
    let mut objective = LogPosterior::new(evidence)?;
    let (theta, report) = search.minimize(&mut Planned::new(&mut objective, plan))?;
    objective.move_to(&theta)?;
    let mut gp = objective.into_evidence().into_model()?;
    gp.report = report;
    gp.report.all_noise = gp.explains_nothing();
    Ok(gp)
}

/// The lowest value seen, and where it was.
#[derive(Clone)]
struct Lowest {
    value: Cell<f64>,
    theta: Vec<f64>,
}

/// An objective that restarts as its `plan` says, then at its best point, then as `inner` does.
struct Planned<'a> {
    inner: &'a mut dyn Objective,
    plan: &'static [Start],
    restarts: Cell<usize>,
    best: Lowest,
    best_of_line: Lowest,
    /// The coordinates that are the logarithms of these.
    lengthscales: Vec<usize>,
    outputscales: Vec<usize>,
}

impl<'a> Planned<'a> {
    fn new(inner: &'a mut dyn Objective, plan: &'static [Start]) -> Self {
        let names = inner.names();
        let [lengthscales, outputscales] = [".lengthscale", ".outputscale"].map(|field| {
            let is_wanted = |name: &str| name.starts_with("kernel.") && name.contains(field);
            (0..names.len()).filter(|&axis| is_wanted(&names[axis])).collect()
        });
        let best = Lowest { value: Cell::new(f64::INFINITY), theta: inner.start() };
        let (restarts, best_of_line) = (Cell::new(0), best.clone());
        Self { inner, plan, restarts, best, best_of_line, lengthscales, outputscales }
    }

    /// The first start, with lengthscales of this median and logarithmic `spread`.
    fn fresh(&self, lengthscale: f64, spread: f64, outputscale: f64, rng: &mut Rng) -> Vec<f64> {
        let mut theta = self.inner.start();
        for &axis in &self.lengthscales {
            theta[axis] = lengthscale.ln() + spread * normal(rng);
        }
        self.outputscales.iter().for_each(|&axis| theta[axis] = outputscale.ln());
        theta
    }

    /// `from`, under ceilings on its lengthscales of this median and logarithmic `spread`.
    fn capped(&self, from: &Lowest, ceiling: f64, spread: f64, rng: &mut Rng) -> Vec<f64> {
        let mut theta = from.theta.clone();
        for &axis in &self.lengthscales {
            theta[axis] = theta[axis].min(ceiling.ln() + spread * normal(rng));
        }
        theta
    }
}

impl Objective for Planned<'_> {
    fn start(&self) -> Vec<f64> {
        self.inner.start()
    }

    fn bounds(&self) -> Vec<(f64, f64)> {
        self.inner.bounds()
    }

    fn names(&self) -> Vec<String> {
        self.inner.names()
    }

    fn value_and_gradient(&mut self, theta: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let value = self.inner.value_and_gradient(theta, gradient)?;
        for lowest in [&mut self.best, &mut self.best_of_line] {
            if value < lowest.value.get() {
                lowest.value.set(value);
                lowest.theta.copy_from_slice(theta);
            }
        }
        Ok(value)
    }

    fn restart(&self, rng: &mut Rng) -> Vec<f64> {
        let earlier = self.restarts.replace(self.restarts.get() + 1);
        match self.plan.get(earlier) {
            Some(&Afresh(lengthscale, outputscale)) => {
                self.fresh(lengthscale, 0.0, outputscale, rng)
            }
            Some(&Revived(ceiling)) => self.capped(&self.best, ceiling, 0.0, rng),
            Some(&Random) => {
                self.best_of_line.value.set(f64::INFINITY);
                self.fresh(3.0, 1.0, 1.0, rng)
            }
            Some(&Shaken(ceiling)) => self.capped(&self.best_of_line, ceiling, 1.0, rng),
            None if earlier == self.plan.len() => self.best.theta.clone(),
            None => self.inner.restart(rng),
        }
    }

    fn resolution(&self) -> f64 {
        let is_rough = self.restarts.get() <= self.plan.len();
        self.inner.resolution().max(if is_rough { ROUGH } else { 0.0 })
    }
}
