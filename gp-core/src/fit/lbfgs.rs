//! L-BFGS-B. The only module that names `basin`, whose types change often.

use std::cell::RefCell;
use std::convert::Infallible;

use basin::{
    BoxBounds, Constrained, ConstraintSet, CostFunction, Executor, FirstOrderState, Gradient,
    Lbfgsb, StepOutcome,
};

use super::Termination;
use super::options::{Run, Search};
use crate::{Error, Result};

/// L-BFGS-B (Byrd, Lu, Nocedal and Zhu 1995), with SciPy's default tolerances.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lbfgs {
    /// The curvature pairs remembered; 30.
    pub memory: usize,
    /// The most iterations in a run; 2000.
    pub max_iterations: usize,
    /// Stops when no entry of the projected gradient is larger; 1e-5.
    pub gradient_tolerance: f64,
    /// Stops when an iteration gains less than this share of the value, or of 1 if that is
    /// larger; 2.2e-9. It is never taken below the objective's own resolution.
    pub value_tolerance: f64,
}

impl Default for Lbfgs {
    fn default() -> Self {
        Self { memory: 30, max_iterations: 2000, gradient_tolerance: 1e-5, value_tolerance: 2.2e-9 }
    }
}

impl Lbfgs {
    pub(super) fn check(&self) -> Result<()> {
        let valid = |tolerance: f64| (0.0..f64::INFINITY).contains(&tolerance);
        if !(1..=1000).contains(&self.memory) {
            return Err(Error::option("memory", "it must be from 1 to 1000"));
        } else if !(valid(self.gradient_tolerance) && valid(self.value_tolerance)) {
            return Err(Error::option("tolerance", "it must be finite and at least 0"));
        }
        Ok(())
    }

    pub(super) fn run(&self, search: &mut Search<'_>, start: Vec<f64>) -> Result<Run> {
        let mut gradient = vec![0.0; start.len()];
        let value = search.evaluate(&start, &mut gradient)?;
        let solver = Lbfgsb::new()
            .with_m_capacity(self.memory)
            .with_absolute_projected_gradient_tolerance(self.gradient_tolerance)
            .with_relative_cost_reduction_tolerance(
                self.value_tolerance.max(search.objective.resolution()),
            );
        let (lower, upper) = search.bounds.iter().copied().unzip();
        let best = Best { theta: start.clone(), value, gradient };
        let state = RefCell::new((search, best));
        let problem = Problem { state: &state, penalty: value + value.abs() + 1.0 };
        let problem = Constrained::new(
            problem,
            ConstraintSet::new().with_bounds(BoxBounds::new(Some(lower), Some(upper))),
        );

        let executor = Executor::new(problem, solver, FirstOrderState::new(start));
        let mut stepper = executor.max_iter(self.max_iterations as u64).into_stepper().ok();
        let termination = loop {
            match stepper.as_mut().and_then(|stepper| stepper.step().ok()) {
                Some(StepOutcome::Continue) => {
                    let (search, best) = &mut *state.borrow_mut();
                    if let Some(termination) = search.finish_iteration(best.value) {
                        break termination;
                    }
                }
                Some(StepOutcome::Stopped(report)) => {
                    break match report.termination {
                        basin::Termination::Converged(_) => Termination::Converged,
                        basin::Termination::Limit(_) => Termination::IterationLimit,
                        _ => Termination::Stalled,
                    };
                }
                None => break Termination::Stalled,
            }
        };
        drop(stepper);
        let (_, Best { theta, value, .. }) = state.into_inner();
        Ok(Run { theta, value, termination })
    }
}

/// Kept here because the solver discards its state when it fails.
struct Best {
    theta: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
}

struct Problem<'a, 'b, 'c> {
    state: &'a RefCell<(&'b mut Search<'c>, Best)>,
    /// Reported for a failed evaluation: the line search backs off from this, but not from infinity.
    penalty: f64,
}

impl CostFunction for Problem<'_, '_, '_> {
    type Param = Vec<f64>;
    type Output = f64;
    type Error = Infallible;

    fn cost(&self, theta: &Vec<f64>) -> Result<f64, Infallible> {
        self.cost_and_gradient(theta).map(|(value, _)| value)
    }
}

impl Gradient for Problem<'_, '_, '_> {
    type Gradient = Vec<f64>;

    fn gradient(&self, theta: &Vec<f64>) -> Result<Vec<f64>, Infallible> {
        self.cost_and_gradient(theta).map(|(_, gradient)| gradient)
    }

    fn cost_and_gradient(&self, theta: &Vec<f64>) -> Result<(f64, Vec<f64>), Infallible> {
        let mut gradient = Vec::new();
        self.cost_and_gradient_into(theta, &mut gradient).map(|value| (value, gradient))
    }

    fn cost_and_gradient_into(
        &self,
        theta: &Vec<f64>,
        gradient: &mut Vec<f64>,
    ) -> Result<f64, Infallible> {
        let (search, best) = &mut *self.state.borrow_mut();
        gradient.clone_from(&best.gradient);
        if *theta == best.theta {
            return Ok(best.value);
        }
        let Ok(value) = search.evaluate(theta, gradient) else {
            gradient.fill(0.0);
            return Ok(self.penalty);
        };
        if value < best.value {
            best.value = value;
            best.theta.clone_from(theta);
            best.gradient.clone_from(gradient);
        }
        Ok(value)
    }
}
