//! Newton steps on an objective's own curvature.

use faer::Mat;

use super::options::{Run, Search};
use super::{Lbfgs, Termination};
use crate::linalg::{Cholesky, Routines};
use crate::{Error, Result};

/// The most that the first step, and any later one, moves a coordinate.
const FIRST_REACH: f64 = 1.5;
const LONGEST_REACH: f64 = 3.0;
/// After a shorter step the curvature is updated by BFGS, not computed again.
const STALE_STEP: f64 = 0.5;
/// The share of each slope that is added to its curvature. The information lacks the term that
/// logarithms give the Hessian, and without it steps far from the optimum overshoot.
const DAMPING: f64 = 0.7;
/// So short a last step is taken without an evaluation to confirm it.
const TRUSTED_STEP: f64 = 0.05;
const MOST_BACKTRACKS: usize = 6;

/// Fisher scoring inside the bounds: Newton steps on [`Objective::value_and_curvature`].
///
/// Where priors keep the optimum sharp it takes about half the evaluations of [`Lbfgs`]. It hands
/// over to that method if the objective has no curvature, or once it stops making headway. Each
/// step costs `O(p³)` for `p` coordinates.
///
/// [`Objective::value_and_curvature`]: super::Objective::value_and_curvature
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scoring {
    /// The most steps before it hands over; 40.
    pub max_iterations: usize,
    /// The last step is the first that promises to lower the value by less; 5e-7.
    pub tolerance: f64,
    /// The method that it hands over to.
    pub then: Lbfgs,
}

impl Default for Scoring {
    fn default() -> Self {
        Self { max_iterations: 40, tolerance: 5e-7, then: Lbfgs::default() }
    }
}

struct Point {
    theta: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
    curvature: Option<Mat<f64>>,
}

impl Point {
    fn at(search: &mut Search<'_>, theta: Vec<f64>, wants_curvature: bool) -> Result<Self> {
        let mut gradient = vec![0.0; theta.len()];
        let (value, mut curvature) = match wants_curvature {
            true => search.evaluate_curved(&theta, &mut gradient)?,
            false => (search.evaluate(&theta, &mut gradient)?, None),
        };
        if let Some(curvature) = &mut curvature {
            (0..theta.len()).for_each(|i| curvature[(i, i)] += DAMPING * gradient[i].abs());
        }
        Ok(Self { theta, value, gradient, curvature })
    }

    fn end(self, termination: Termination) -> Result<Run> {
        Ok(Run { theta: self.theta, value: self.value, termination })
    }
}

impl Scoring {
    pub(super) fn check(&self) -> Result<()> {
        if !(0.0..f64::INFINITY).contains(&self.tolerance) {
            return Err(Error::option("tolerance", "it must be finite and at least 0"));
        }
        self.then.check()
    }

    pub(super) fn run(&self, search: &mut Search<'_>, start: Vec<f64>) -> Result<Run> {
        let (mut here, mut reach) = (Point::at(search, start, true)?, FIRST_REACH);
        for _ in 0..self.max_iterations {
            let Some(mut curvature) = here.curvature.take() else { break };
            let Some(mut step) = newton_step(&here, &curvature, &search.bounds) else { break };
            let promise = -0.5 * f64::dot(&here.gradient, &step);
            let rounding = search.objective.resolution() * here.value.abs().max(1.0);
            if !(promise >= 0.0) {
                break;
            } else if promise <= self.tolerance.max(rounding) {
                if longest(&step) <= TRUSTED_STEP {
                    here.theta = moved(&here.theta, &step, &search.bounds);
                }
                return here.end(Termination::Converged);
            }
            let shortening = (reach / longest(&step)).min(1.0);
            f64::scale(&mut step, shortening);
            let Some(mut next) = descend(search, &here, &mut step) else { break };
            if next.curvature.is_none() {
                update(&mut curvature, &step, &here.gradient, &next.gradient);
                next.curvature = Some(curvature);
            }
            (here, reach) = (next, (2.0 * longest(&step)).clamp(reach, LONGEST_REACH));
            if let Some(termination) = search.finish_iteration(here.value) {
                return here.end(termination);
            }
        }
        self.then.run(search, here.theta)
    }
}

fn longest(step: &[f64]) -> f64 {
    step.iter().fold(0.0, |longest, entry| entry.abs().max(longest))
}

/// The minimum of the quadratic model, with each coordinate that would leave the box held on it.
fn newton_step(here: &Point, curvature: &Mat<f64>, bounds: &[(f64, f64)]) -> Option<Vec<f64>> {
    let room = |i: usize| (bounds[i].0 - here.theta[i], bounds[i].1 - here.theta[i]);
    let pressed = |i: usize| 0.0 == if here.gradient[i] > 0.0 { room(i).0 } else { room(i).1 };
    let mut free: Vec<_> = (0..bounds.len()).filter(|&i| !pressed(i)).collect();
    let (mut step, mut slopes) = (vec![0.0; bounds.len()], here.gradient.clone());
    let mut factor = Cholesky::<f64>::default();
    while !free.is_empty() {
        let fill = |mut a: faer::MatMut<'_, f64>| {
            for (j, &column) in free.iter().enumerate() {
                let column = curvature.col_as_slice(column);
                (j..free.len()).for_each(|i| a[(i, j)] = column[free[i]]);
            }
        };
        factor.factor_with_jitter(free.len(), fill).ok()?;
        let mut wanted: Vec<_> = free.iter().map(|&i| -slopes[i]).collect();
        factor.solve(&mut wanted);
        let mut wishes = wanted.iter();
        free.retain(|&i| {
            let wish = wishes.next().copied().unwrap_or_default();
            step[i] = wish.clamp(room(i).0, room(i).1);
            if step[i] != wish {
                f64::add_scaled(&mut slopes, step[i], curvature.col_as_slice(i));
            }
            step[i] == wish
        });
        if free.len() == wanted.len() {
            break;
        }
    }
    Some(step)
}

/// `theta + step`. A step to a bound ends on it, whatever the rounding of their difference.
fn moved(theta: &[f64], step: &[f64], bounds: &[(f64, f64)]) -> Vec<f64> {
    let each = |((theta, step), &(lower, upper)): ((&f64, &f64), &(f64, f64))| {
        let bound = [lower, upper].into_iter().find(|bound| bound - theta == *step);
        bound.unwrap_or((theta + step).clamp(lower, upper))
    };
    theta.iter().zip(step).zip(bounds).map(each).collect()
}

/// A lower point along `step`, which is shortened to end there.
fn descend(search: &mut Search<'_>, here: &Point, step: &mut [f64]) -> Option<Point> {
    for _ in 0..=MOST_BACKTRACKS {
        let theta = moved(&here.theta, step, &search.bounds);
        let rise = match Point::at(search, theta, longest(step) > STALE_STEP) {
            Ok(next) if next.value < here.value => return Some(next),
            Ok(next) => next.value - here.value,
            Err(_) => f64::INFINITY,
        };
        // The minimum of the parabola through both values with this slope.
        let slope = f64::dot(&here.gradient, step);
        f64::scale(step, (0.5 * slope / (slope - rise)).clamp(0.1, 0.5));
    }
    None
}

/// The BFGS update, damped as Powell (1978) does so that `curvature` stays positive definite.
fn update(curvature: &mut Mat<f64>, step: &[f64], before: &[f64], after: &[f64]) {
    let expected: Vec<_> =
        (0..step.len()).map(|j| f64::dot(curvature.col_as_slice(j), step)).collect();
    let mut seen: Vec<_> = after.iter().zip(before).map(|(after, before)| after - before).collect();
    let (old, new) = (f64::dot(step, &expected), f64::dot(step, &seen));
    if new < 0.2 * old {
        let share = 0.8 * old / (old - new);
        f64::blend(&mut seen, share, 1.0 - share, &expected);
    }
    let new = f64::dot(step, &seen);
    for j in 0..step.len() {
        let column = curvature.col_as_slice_mut(j);
        f64::add_scaled(column, seen[j] / new, &seen);
        f64::add_scaled(column, -expected[j] / old, &expected);
    }
}
