use super::Termination;
use super::options::{Run, Search};
use crate::{Error, Result};

/// Adam (Kingma and Ba 2015), with PyTorch's conventions and NUBO's defaults. Each step is
/// clamped to the bounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adam {
    /// The step size; 0.1.
    pub learning_rate: f64,
    /// The number of steps; 200.
    pub steps: usize,
    /// The decay of the first and second moments; 0.9 and 0.999.
    pub betas: (f64, f64),
    /// Added to the root of the second moment; 1e-8.
    pub epsilon: f64,
    /// Adds this multiple of the point to the gradient; 0.
    pub weight_decay: f64,
    /// Whether to use the largest second moment so far; false.
    pub amsgrad: bool,
}

impl Default for Adam {
    fn default() -> Self {
        Self {
            learning_rate: 0.1,
            steps: 200,
            betas: (0.9, 0.999),
            epsilon: 1e-8,
            weight_decay: 0.0,
            amsgrad: false,
        }
    }
}

/// Adam's moments, for a caller with a loop of its own.
#[derive(Clone, Debug, Default)]
pub struct AdamState {
    /// For each coordinate: the first moment, the second, and the largest second.
    moments: Vec<[f64; 3]>,
    steps: i32,
}

impl Adam {
    /// Checks the options.
    pub fn check(&self) -> Result<()> {
        let options = [
            ("learning_rate", self.learning_rate, f64::INFINITY),
            ("epsilon", self.epsilon, f64::INFINITY),
            ("weight_decay", self.weight_decay, f64::INFINITY),
            ("betas", self.betas.0, 1.0),
            ("betas", self.betas.1, 1.0),
        ];
        match options.into_iter().find(|(_, value, limit)| !(0.0..*limit).contains(value)) {
            Some((name, value, limit)) => {
                Err(Error::option(name, format!("{value} is not in [0, {limit})")))
            }
            None => Ok(()),
        }
    }

    /// Moves `theta` one step against `gradient`.
    pub fn step(&self, state: &mut AdamState, theta: &mut [f64], gradient: &[f64]) {
        let (b1, b2) = self.betas;
        state.moments.resize(theta.len(), [0.0; 3]);
        state.steps = state.steps.saturating_add(1);
        let (bias1, bias2) = (1.0 - b1.powi(state.steps), 1.0 - b2.powi(state.steps));
        for ((theta, gradient), [m, v, peak]) in
            theta.iter_mut().zip(gradient).zip(&mut state.moments)
        {
            let g = gradient + self.weight_decay * *theta;
            *m = b1 * *m + (1.0 - b1) * g;
            *v = b2 * *v + (1.0 - b2) * g * g;
            *peak = if self.amsgrad { peak.max(*v) } else { *v };
            if *m != 0.0 {
                *theta -=
                    self.learning_rate * (*m / bias1) / ((*peak / bias2).sqrt() + self.epsilon);
            }
        }
    }

    pub(super) fn run(&self, search: &mut Search<'_>, mut theta: Vec<f64>) -> Result<Run> {
        let (mut state, mut gradient) = (AdamState::default(), vec![0.0; theta.len()]);
        let mut value = search.evaluate(&theta, &mut gradient)?;
        let mut next = theta.clone();
        for _ in 0..self.steps {
            self.step(&mut state, &mut next, &gradient);
            search.clamp(&mut next);
            let Ok(reached) = search.evaluate(&next, &mut gradient) else {
                return Ok(Run { theta, value, termination: Termination::EvaluationFailed });
            };
            theta.copy_from_slice(&next);
            value = reached;
            if let Some(termination) = search.finish_iteration(value) {
                return Ok(Run { theta, value, termination });
            }
        }
        Ok(Run { theta, value, termination: Termination::IterationLimit })
    }
}
