use faer::Mat;

use super::coordinates::{Axis, axes};
use super::{Fit, FitReport};
use crate::params::{Coordinate, Named, Params, Path};
use crate::random::{Rng, normal, uniform};
use crate::{Error, Result};

/// A smooth function to minimise inside a box.
pub trait Objective {
    /// The point to start from.
    fn start(&self) -> Vec<f64>;

    /// The interval of each coordinate; an open side is infinite.
    fn bounds(&self) -> Vec<(f64, f64)>;

    /// The name of each coordinate.
    fn names(&self) -> Vec<String> {
        (0..self.start().len()).map(|index| format!("theta[{index}]")).collect()
    }

    /// Returns the value at `theta` and overwrites `gradient`. An error leaves the objective usable.
    fn value_and_gradient(&mut self, theta: &[f64], gradient: &mut [f64]) -> Result<f64>;

    /// [`Self::value_and_gradient`], with a positive semi-definite stand-in for the Hessian if
    /// there is one. [`Scoring`](super::Scoring) steps by it.
    fn value_and_curvature(
        &mut self,
        theta: &[f64],
        gradient: &mut [f64],
    ) -> Result<(f64, Option<Mat<f64>>)> {
        Ok((self.value_and_gradient(theta, gradient)?, None))
    }

    /// A random point to restart from: uniform where bounded, else near the start.
    fn restart(&self, rng: &mut Rng) -> Vec<f64> {
        let draw = |(start, (lower, upper)): (f64, (f64, f64))| match upper - lower {
            width if width.is_finite() => lower + width * uniform(rng),
            _ => (start + normal(rng)).clamp(lower, upper),
        };
        self.start().into_iter().zip(self.bounds()).map(draw).collect()
    }

    /// The relative rounding error of the value, below which a search cannot see progress.
    fn resolution(&self) -> f64 {
        f64::EPSILON
    }
}

/// An inference engine's score of its hyperparameters: a log marginal likelihood, or a bound on or
/// approximation of one. [`LogPosterior`] makes an [`Objective`] of it.
pub trait Evidence {
    /// All that can be fitted.
    type Params: Params;

    /// The current parameters.
    fn params(&self) -> &Self::Params;

    /// The parameters, to move before the next evaluation.
    fn params_mut(&mut self) -> &mut Self::Params;

    /// The number of observations, by which the objective is divided.
    fn observations(&self) -> usize;

    /// The log likelihood at the current parameters. Adds its derivatives by their natural values
    /// to `gradient`, which is in flat order.
    fn log_likelihood(&mut self, gradient: &mut [f64]) -> Result<f64>;

    /// [`Self::log_likelihood`], with the information about the natural values if the engine has
    /// it: a positive semi-definite stand-in for minus the Hessian.
    fn log_likelihood_and_information(
        &mut self,
        gradient: &mut [f64],
    ) -> Result<(f64, Option<Mat<f64>>)> {
        Ok((self.log_likelihood(gradient)?, None))
    }

    /// See [`Objective::resolution`].
    fn resolution(&self) -> f64 {
        f64::EPSILON
    }

    /// The log likelihood and the log prior, with the gradient of their sum.
    fn log_terms(&mut self) -> Result<(f64, f64, Vec<f64>)> {
        let mut gradient = vec![0.0; self.params().count()];
        let log_likelihood = self.log_likelihood(&mut gradient)?;
        Ok((log_likelihood, self.params().add_log_prior(&mut gradient), gradient))
    }
}

/// Minus the log likelihood and log priors, over the number of observations, as a function of the
/// [coordinates](Coordinate) of the parameters that are not frozen.
pub struct LogPosterior<E> {
    evidence: E,
    axes: Vec<Axis>,
    start: Vec<f64>,
    natural: Vec<f64>,
    natural_gradient: Vec<f64>,
    slopes: Vec<f64>,
}

impl<E: Evidence> LogPosterior<E> {
    /// The objective of `evidence`, starting at its current parameters, which must be valid.
    pub fn new(evidence: E) -> Result<Self> {
        evidence.params().validate()?;
        let (axes, natural) = (axes(evidence.params())?, evidence.params().flat());
        let start: Vec<_> =
            axes.iter().map(|axis| axis.coordinate_of(natural[axis.position])).collect();
        let (natural_gradient, slopes) = (natural.clone(), start.clone());
        Ok(Self { evidence, axes, start, natural, natural_gradient, slopes })
    }

    /// Minimises the objective, and leaves the parameters at the result.
    pub fn fit(&mut self, fit: &Fit) -> Result<FitReport> {
        let (theta, report) = fit.minimize(self)?;
        self.move_to(&theta)?;
        Ok(report)
    }

    /// Sets the parameters to their natural values at `theta`.
    pub fn move_to(&mut self, theta: &[f64]) -> Result<()> {
        Error::check_size("theta", "entries", self.axes.len(), theta.len())?;
        for (column, (axis, &value)) in self.axes.iter().zip(theta).enumerate() {
            if !value.is_finite() {
                return Err(Error::NotFinite { argument: "theta", row: 0, column, value });
            }
            (self.natural[axis.position], self.slopes[column]) = axis.value_at(value);
        }
        self.evidence.params_mut().set_flat(&self.natural);
        Ok(())
    }

    /// The engine, at the parameters last evaluated or moved to.
    pub fn evidence(&self) -> &E {
        &self.evidence
    }

    /// The engine, to evaluate directly. Changes to its parameters last until the next move.
    pub fn evidence_mut(&mut self) -> &mut E {
        &mut self.evidence
    }

    /// Gives the engine back.
    pub fn into_evidence(self) -> E {
        self.evidence
    }

    /// What turns the log posterior into the objective.
    fn factor(&self) -> f64 {
        -1.0 / self.evidence.observations().max(1) as f64
    }

    /// Adds the priors to a log likelihood and its gradient, and takes both to the coordinates.
    fn finish(&mut self, log_likelihood: f64, gradient: &mut [f64]) -> Result<f64> {
        Error::check_size("gradient", "entries", self.axes.len(), gradient.len())?;
        let log_posterior =
            log_likelihood + self.evidence.params().add_log_prior(&mut self.natural_gradient);
        for ((out, axis), slope) in gradient.iter_mut().zip(&self.axes).zip(&self.slopes) {
            *out = self.factor() * slope * self.natural_gradient[axis.position];
        }
        Error::check_computed("log posterior", &[log_posterior])?;
        Error::check_computed("gradient of the log posterior", gradient)?;
        Ok(self.factor() * log_posterior)
    }

    /// The derivatives of the log prior by the coordinates, at `theta`.
    fn prior_slopes(&mut self, theta: &[f64]) -> Result<Vec<f64>> {
        self.move_to(theta)?;
        let mut natural = vec![0.0; self.natural.len()];
        self.evidence.params().add_log_prior(&mut natural);
        let chain = |(axis, slope): (&Axis, &f64)| slope * natural[axis.position];
        Ok(self.axes.iter().zip(&self.slopes).map(chain).collect())
    }
}

impl<E: Evidence> Objective for LogPosterior<E> {
    fn start(&self) -> Vec<f64> {
        self.start.clone()
    }

    fn bounds(&self) -> Vec<(f64, f64)> {
        self.axes.iter().map(Axis::bounds).collect()
    }

    fn names(&self) -> Vec<String> {
        let mut names = self.evidence.params().names();
        self.axes.iter().map(|axis| std::mem::take(&mut names[axis.position])).collect()
    }

    fn value_and_gradient(&mut self, theta: &[f64], gradient: &mut [f64]) -> Result<f64> {
        self.move_to(theta)?;
        self.natural_gradient.fill(0.0);
        let log_likelihood = self.evidence.log_likelihood(&mut self.natural_gradient)?;
        self.finish(log_likelihood, gradient)
    }

    /// The engine's information, plus each prior's own curvature where that is positive. One
    /// difference of the priors' slopes gives them all.
    fn value_and_curvature(
        &mut self,
        theta: &[f64],
        gradient: &mut [f64],
    ) -> Result<(f64, Option<Mat<f64>>)> {
        const STEP: f64 = 1e-4;
        let beside = self.prior_slopes(&theta.iter().map(|at| at + STEP).collect::<Vec<_>>())?;
        let here = self.prior_slopes(theta)?;
        self.natural_gradient.fill(0.0);
        let (log_likelihood, information) =
            self.evidence.log_likelihood_and_information(&mut self.natural_gradient)?;
        let value = self.finish(log_likelihood, gradient)?;
        let (Self { axes, slopes, .. }, factor) = (&*self, self.factor());
        let in_coordinates = |information: Mat<f64>| {
            Mat::from_fn(axes.len(), axes.len(), |i, j| {
                let prior = if i == j { ((here[i] - beside[i]) / STEP).max(0.0) } else { 0.0 };
                let own = slopes[i] * information[(axes[i].position, axes[j].position)] * slopes[j];
                -factor * (own + prior)
            })
        };
        Ok((value, information.map(in_coordinates)))
    }

    /// Draws from the priors. A parameter without one moves a random step from its start, unless
    /// it is linear, since then no step size suits all.
    fn restart(&self, rng: &mut Rng) -> Vec<f64> {
        let mut draws = Vec::new();
        self.evidence.params().visit(&Path::ROOT, &mut |_, entry| {
            let spread = f64::from(entry.settings.coordinate != Coordinate::Linear);
            draws.extend(
                entry.values.iter().map(|_| (entry.prior.sample(rng), spread * normal(rng))),
            );
        });
        let place = |(axis, start): (&Axis, &f64)| match (draws[axis.position], axis.bounds()) {
            ((Some(value), _), _) => axis.coordinate_of(value),
            ((None, step), (lower, upper)) => (start + step).clamp(lower, upper),
        };
        self.axes.iter().zip(&self.start).map(place).collect()
    }

    fn resolution(&self) -> f64 {
        self.evidence.resolution()
    }
}
