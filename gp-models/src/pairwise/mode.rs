//! The mode of the utilities by damped Newton steps, and the Laplace approximation there.

use faer::{Mat, MatMut};
use gp_core::linalg::Routines;
use gp_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::system::{System, scatter};
use super::{Preference, Verdict};

/// Halvings of a Newton step before it counts as failed.
const HALVINGS: usize = 40;
/// The relative change of the objective that rounding can explain.
const ROUNDING: f64 = 1e-12;

/// The numerical options of a pairwise model.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Tolerances {
    /// Absolute and relative, for merging items.
    pub(super) merge: (f64, f64),
    pub(super) jitter: f64,
    pub(super) mode: f64,
    pub(super) iterations: usize,
}

impl Default for Tolerances {
    fn default() -> Self {
        Self { merge: (1e-4, 0.0), jitter: 1e-6, mode: 1e-10, iterations: 100 }
    }
}

impl Tolerances {
    pub(super) fn check(&self) -> Result<()> {
        for (option, value) in [
            ("merge_within", self.merge.0),
            ("merge_within", self.merge.1),
            ("jitter", self.jitter),
            ("mode_tolerance", self.mode),
        ] {
            if !(0.0..f64::INFINITY).contains(&value) {
                return Err(Error::option(option, format!("{value} is not finite and at least 0")));
            }
        }
        match self.iterations {
            0 => Err(Error::option("mode_iterations", "it must be at least 1")),
            _ => Ok(()),
        }
    }
}

/// The search for the mode, in reused buffers. It knows no kernel.
#[derive(Clone)]
pub(super) struct Laplace {
    system: System,
    /// How often each of the system's pairs was compared.
    counts: Vec<f64>,
    /// Comparisons of an item with its own duplicate, which say nothing about the utilities.
    void: usize,
    /// At `utility`, each times its count.
    verdicts: Vec<Verdict>,
    /// `f̂`
    pub(super) utility: Vec<f64>,
    /// `a = K⁻¹ f̂`
    pub(super) alpha: Vec<f64>,
    /// `R`, once it has been asked for.
    pub(super) gain: Mat<f64>,
    pub(super) jitter: f64,
    /// Whether `utility` is the mode under some earlier prior.
    warm: bool,
    /// A right-hand side, and its solutions for the utility and for `alpha`.
    steps: [Vec<f64>; 3],
    variances: Vec<f64>,
}

impl Laplace {
    pub(super) fn new(items: usize, mut comparisons: Vec<[usize; 2]>) -> Self {
        let given = comparisons.len();
        comparisons.retain(|[winner, loser]| winner != loser);
        comparisons.sort_unstable();
        let (pairs, counts): (Vec<_>, Vec<_>) =
            comparisons.chunk_by(|a, b| a == b).map(|same| (same[0], same.len() as f64)).unzip();
        let zeros = vec![0.0; items];
        Self {
            void: given - comparisons.len(),
            verdicts: vec![Verdict::default(); pairs.len()],
            variances: vec![0.0; pairs.len()],
            system: System::new(items, pairs),
            counts,
            utility: zeros.clone(),
            alpha: zeros.clone(),
            gain: Mat::zeros(items, items),
            jitter: 0.0,
            warm: false,
            steps: [zeros.clone(), zeros.clone(), zeros],
        }
    }

    /// Finds the mode under the prior whose lower triangle `fill` writes, and returns
    /// `Σ ln p - ½ f̂ᵀa - ½ ln det (I + K W)`.
    pub(super) fn find_mode(
        &mut self,
        likelihood: &dyn Preference,
        tolerances: &Tolerances,
        fill: &mut dyn FnMut(MatMut<'_, f64>),
    ) -> Result<f64> {
        let tie = likelihood.at(0.0).log_probability;
        let mut value = self.void as f64 * tie;
        if !self.counts.is_empty() {
            let warm = std::mem::take(&mut self.warm);
            self.jitter = self.system.set_prior(tolerances.jitter, fill)?;
            let at_zero = tie * f64::total(&self.counts);
            let resumed = warm.then(|| self.resume(likelihood)).flatten().filter(|&v| v >= at_zero);
            let start = resumed.unwrap_or_else(|| {
                self.utility.fill(0.0);
                self.alpha.fill(0.0);
                self.evaluate(likelihood)
            });
            value += self.climb(likelihood, tolerances, start)?;
            value -= 0.5 * self.system.log_determinant();
        }
        Error::check_computed("log likelihood", &[value])?;
        self.warm = true;
        Ok(value)
    }

    /// One full step from the last mode, `f ← (K⁻¹ + W)⁻¹ (W f + Dᵀs)`, which needs no `alpha`.
    fn resume(&mut self, likelihood: &dyn Preference) -> Option<f64> {
        self.factorize().ok()?;
        let Self { system, verdicts, utility, alpha, steps: [target, ..], .. } = self;
        target.fill(0.0);
        scatter(&system.pairs, target, |k, [i, j]| {
            verdicts[k].slope + verdicts[k].curvature * (utility[i] - utility[j])
        });
        system.solve(target, utility, alpha);
        Some(self.evaluate(likelihood))
    }

    /// Takes Newton steps from a point of this `value` until they are negligible.
    fn climb(
        &mut self,
        likelihood: &dyn Preference,
        tolerances: &Tolerances,
        mut value: f64,
    ) -> Result<f64> {
        let largest = |values: &[f64]| values.iter().fold(0.0, |most, v| v.abs().max(most));
        let mut last_size = f64::INFINITY;
        for _ in 0..tolerances.iterations {
            self.factorize()?;
            let Self { system, verdicts, utility, alpha, steps, .. } = self;
            let [gradient, by_utility, by_alpha] = steps;
            gradient.iter_mut().zip(&*alpha).for_each(|(gradient, a)| *gradient = -a);
            scatter(&system.pairs, gradient, |k, _| verdicts[k].slope);
            system.solve(gradient, by_utility, by_alpha);

            let (size, slack) = (largest(by_utility), ROUNDING * (1.0 + value.abs()));
            let promised = f64::dot(gradient, by_utility);
            Error::check_computed("Newton step", &[promised, value])?;
            let at_rounding = promised <= slack && size > 0.5 * last_size;
            if size <= tolerances.mode * largest(utility).max(1.0) || at_rounding {
                self.step(1.0);
                return Ok(value);
            }
            last_size = size;
            // Each try moves from the last one to half its length.
            let moves = (0..HALVINGS).map(|k| if k == 0 { 1.0 } else { -(0.5_f64.powi(k as i32)) });
            let mut tries = moves.map(|length| {
                self.step(length);
                self.evaluate(likelihood)
            });
            match tries.find(|&reached| reached >= value - slack) {
                Some(reached) => value = reached,
                None => break,
            }
        }
        let method = "the search for the utilities' mode";
        Err(Error::NotConverged { method, iterations: tolerances.iterations })
    }

    fn step(&mut self, length: f64) {
        f64::add_scaled(&mut self.utility, length, &self.steps[1]);
        f64::add_scaled(&mut self.alpha, length, &self.steps[2]);
    }

    /// Judges the comparisons at `utility`, and returns `Σ ln p - ½ fᵀa`.
    fn evaluate(&mut self, likelihood: &dyn Preference) -> f64 {
        let Self { system, counts, verdicts, utility, alpha, .. } = self;
        let mut total = -0.5 * f64::dot(utility, alpha);
        for ((verdict, &[i, j]), &count) in verdicts.iter_mut().zip(&system.pairs).zip(&*counts) {
            let one = likelihood.at(utility[i] - utility[j]);
            *verdict = Verdict {
                log_probability: count * one.log_probability,
                slope: count * one.slope,
                curvature: count * one.curvature,
                curvature_slope: count * one.curvature_slope,
            };
            total += verdict.log_probability;
        }
        total
    }

    fn factorize(&mut self) -> Result<()> {
        for (curvature, verdict) in self.system.curvatures.iter_mut().zip(&self.verdicts) {
            // A formula's rounding may dip just below 0.
            if !(verdict.curvature > -1e-9) {
                let problem =
                    format!("it is not log-concave: a curvature is {}", verdict.curvature);
                return Err(Error::option("likelihood", problem));
            }
            // Subnormal products would slow the factorisation, and cannot change it.
            *curvature = if verdict.curvature < 1e-100 { 0.0 } else { verdict.curvature };
        }
        self.system.factorize()
    }

    /// Writes `R` to `gain`, after the mode was found.
    pub(super) fn find_gain(&mut self) {
        match self.counts.is_empty() {
            true => self.gain.fill(0.0),
            false => self.system.invert(&mut self.gain, &mut self.variances),
        }
    }

    /// Writes the derivatives of the evidence by `K` to the lower triangle of `gain`: the symmetric
    /// part of `½ (a aᵀ - R) + b aᵀ`, where `b` carries the movement of the mode.
    pub(super) fn find_weights(&mut self) {
        self.find_gain();
        if self.counts.is_empty() {
            return;
        }
        let Self { system, verdicts, alpha, gain, steps: [t, unused, b], variances, .. } = self;
        t.fill(0.0);
        scatter(&system.pairs, t, |k, _| -0.5 * verdicts[k].curvature_slope * variances[k]);
        system.solve(t, unused, b);
        for j in 0..alpha.len() {
            let column = &mut gain.col_as_slice_mut(j)[j..];
            f64::blend(column, -0.5, 0.5 * (alpha[j] + b[j]), &alpha[j..]);
            f64::add_scaled(column, 0.5 * alpha[j], &b[j..]);
        }
    }
}
