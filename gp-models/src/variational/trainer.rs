//! Stochastic fits: natural gradients for `q`, and Adam for all else (Salimbeni et al. 2018).

use faer::Mat;
use gp_core::fit::{Adam, AdamState, Evidence, Fit, LogPosterior, Objective, Termination};
use gp_core::kernel::Kernel;
use gp_core::mean::Mean;
use gp_core::params::Named;
use gp_core::random::{Rng, seeded};
use gp_core::rows::Rows;
use gp_core::{Error, Result};

use super::bound::Engine;
use super::collapsed::{LOOSE, restated};
use super::data::{Data, Shuffle};
use super::sweep::{Problem, Site};
use super::whitened::{Iterate, Sketch};
use super::{Hyperparameters, Response, VariationalGp};
use crate::model::Observations;

/// Steps that move `q` alone. Gradients at a `q` that has seen no data would mislead Adam for long.
const WARM_UP: usize = 5;

/// The options of a fit by minibatches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Minibatches {
    /// The rows in a batch, where the library draws them; 1024.
    pub batch_size: usize,
    /// The optimiser of the hyperparameters and inducing points; 500 steps of size 0.02.
    pub adam: Adam,
    /// The size of a natural-gradient step, above 0 and at most 1; 0.1. `q` remembers about its
    /// inverse in batches.
    pub natural_rate: f64,
    /// The random vectors that stand in for the covariance of `q` in a step of Adam; 8. The
    /// estimates have no bias, and spare up to a third of the work. With fewer than eight inducing points for
    /// each it would spare little, and the covariance itself is used.
    pub probes: usize,
    /// Seeds those vectors, and the batches where the library draws them; 0.
    pub seed: u64,
}

impl Default for Minibatches {
    fn default() -> Self {
        let adam = Adam { learning_rate: 0.02, steps: 500, ..Adam::default() };
        Self { batch_size: 1024, adam, natural_rate: 0.1, probes: 8, seed: 0 }
    }
}

/// A fit that the caller feeds one batch at a time, so the data need not fit in memory. Batches
/// must be random samples of the data. A step costs `O(B M² + M³ + B M d)` for `B` rows.
pub struct Trainer<K: Kernel, M, L> {
    objective: LogPosterior<Stochastic<K, M, L>>,
    options: Minibatches,
    theta: Vec<f64>,
    gradient: Vec<f64>,
    bounds: Vec<(f64, f64)>,
    moments: AdamState,
    steps: usize,
    /// Batches since the hyperparameters last moved.
    settled: usize,
}

/// The bound as one batch estimates it. Each evaluation also moves `q`.
struct Stochastic<K: Kernel, M, L> {
    model: VariationalGp<K, M, L>,
    iterates: Vec<Iterate>,
    batch: Data,
    rate: f64,
    /// The columns of a sketch, if one is worth drawing.
    probes: Option<usize>,
    rng: Rng,
    /// Batches seen.
    steps: usize,
    estimate: f64,
    sites: Vec<Site>,
    engine: Engine<K>,
}

impl<K: Kernel, M: Mean, L: Response> Stochastic<K, M, L> {
    fn advance(&mut self, mut gradient: Option<&mut [f64]>) -> Result<f64> {
        let Self { model, iterates, batch, rate, probes, rng, steps, sites, engine, .. } = self;
        let (scale, mut total) = (model.rows as f64 / batch.len() as f64, 0.0);
        for (output, iterate) in iterates.iter_mut().enumerate() {
            let whole = model.problem(output, batch.x.as_ref(), &batch.z);
            let problem = Problem { scale, concave: true, ..whole };
            let draw =
                |columns| Sketch::draw(&iterate.q, &problem.process.basis.inverse, columns, rng);
            engine.sketch = probes.filter(|_| gradient.is_some()).map(draw);
            let estimate = engine.evaluate(&problem, &iterate.q, sites, true)?;
            Error::check_computed("evidence lower bound", &[estimate])?;
            if let Some(gradient) = &mut gradient {
                let slopes = model.params.slopes(output, gradient);
                engine.add_gradient(&problem, &iterate.q, sites, slopes)?;
            }
            engine.step(iterate, scale, *rate)?;
            let share = if *steps < WARM_UP { 1.0 } else { *rate };
            model.bounds[output] += share * (estimate - model.bounds[output]);
            total += estimate;
        }
        (self.estimate, self.steps) = (total, self.steps + 1);
        Ok(total)
    }
}

impl<K: Kernel, M: Mean, L: Response> Evidence for Stochastic<K, M, L> {
    type Params = Hyperparameters<K, M, L>;

    fn params(&self) -> &Self::Params {
        &self.model.params
    }

    fn params_mut(&mut self) -> &mut Self::Params {
        &mut self.model.params
    }

    fn observations(&self) -> usize {
        self.model.rows
    }

    fn log_likelihood(&mut self, gradient: &mut [f64]) -> Result<f64> {
        self.model.bind(&mut self.engine.workspace)?;
        self.advance(Some(gradient))
    }
}

impl<K: Kernel, M: Mean, L: Response> Trainer<K, M, L> {
    /// Moves `q`, the hyperparameters and the inducing points by one batch. Returns the batch's
    /// estimate of the bound before the step.
    pub fn step(&mut self, batch: &Observations<'_>) -> Result<f64> {
        self.step_on(self.objective.evidence().model.keep(batch)?)
    }

    /// Moves `q` alone, by steps that shrink so that it averages over all the batches given since
    /// the last [`Self::step`]. End a fit with as many of these as there is time for.
    pub fn settle(&mut self, batch: &Observations<'_>) -> Result<f64> {
        let evidence = self.objective.evidence_mut();
        evidence.batch = evidence.model.keep(batch)?;
        // Weights that grow with time forget what was gathered under other hyperparameters.
        evidence.rate = self.options.natural_rate.min(2.0 / (self.settled + 2) as f64);
        self.settled += 1;
        evidence.advance(None)
    }

    /// The model so far. Its bound is a running average of the estimates.
    pub fn model(&self) -> Result<VariationalGp<K, M, L>> {
        let Stochastic { model, iterates, .. } = self.objective.evidence();
        let q = iterates.iter().map(|iterate| iterate.q.clone()).collect();
        let mut model = VariationalGp { q, ..model.clone() };
        model.bind(&mut Default::default())?;
        Ok(model)
    }

    fn step_on(&mut self, batch: Data) -> Result<f64> {
        let evidence = self.objective.evidence_mut();
        (evidence.batch, evidence.rate) = (batch, self.options.natural_rate);
        if evidence.steps < WARM_UP {
            evidence.advance(None)?;
        } else {
            self.objective.value_and_gradient(&self.theta, &mut self.gradient)?;
            self.options.adam.step(&mut self.moments, &mut self.theta, &self.gradient);
            let bounded = self.theta.iter_mut().zip(&self.bounds);
            bounded.for_each(|(theta, &(lower, upper))| *theta = theta.clamp(lower, upper));
        }
        (self.steps, self.settled) = (self.steps + 1, 0);
        Ok(self.objective.evidence().estimate)
    }

    /// An estimate of the bound as a fit's objective.
    fn objective_at(&self, bound: f64) -> f64 {
        let model = &self.objective.evidence().model;
        -(bound + model.params.log_prior()) / model.rows as f64
    }
}

impl<K: Kernel, M: Mean, L: Response> VariationalGp<K, M, L> {
    /// Starts a fit by minibatches, from the current parameters, on data of `total_rows` rows.
    pub fn trainer(&self, total_rows: usize, options: Minibatches) -> Result<Trainer<K, M, L>> {
        options.adam.check()?;
        if total_rows == 0 {
            return Err(Error::option("total_rows", "there must be at least 1"));
        } else if options.batch_size == 0 {
            return Err(Error::option("batch_size", "a minibatch needs at least 1 row"));
        } else if options.probes == 0 {
            return Err(Error::option("probes", "there must be at least 1"));
        } else if !(0.0 < options.natural_rate && options.natural_rate <= 1.0) {
            return Err(Error::option("natural_rate", "it must be above 0 and at most 1"));
        }
        let objective = LogPosterior::new(Stochastic {
            model: Self { rows: total_rows, q: Vec::new(), ..self.clone() },
            iterates: self.q.iter().cloned().map(Iterate::at).collect(),
            batch: Data { x: Mat::new(), z: Mat::new() },
            rate: options.natural_rate,
            probes: Some(options.probes).filter(|&probes| probes <= self.inducing_count() / 8),
            rng: seeded(!options.seed),
            steps: 0,
            estimate: 0.0,
            sites: Vec::new(),
            engine: Engine::new(),
        })?;
        let (theta, bounds, moments) =
            (objective.start(), objective.bounds(), AdamState::default());
        let gradient = theta.clone();
        Ok(Trainer { objective, options, theta, gradient, bounds, moments, steps: 0, settled: 0 })
    }

    /// Fits to `batches` of inputs and outcomes, random samples from `total_rows` rows that need
    /// not fit in memory. `fit` gives the time limit and the callback.
    ///
    /// The first `options.adam.steps` batches are [steps](Trainer::step), and the others
    /// [settle](Trainer::settle) `q` until they have shown `total_rows` rows. The iterator may end
    /// sooner, or never. An error about a row counts the rows of all batches so far.
    pub fn fit_batches<X: Rows, Y: Rows>(
        &self,
        batches: impl IntoIterator<Item = (X, Y)>,
        total_rows: usize,
        options: Minibatches,
        fit: &Fit,
    ) -> Result<Self> {
        let (mut trainer, mut batches) = (self.trainer(total_rows, options)?, batches.into_iter());
        let (mut seen, mut settled) = (0, 0);
        let report = fit.drive(&mut || {
            let next = if settled < total_rows { batches.next() } else { None };
            let Some((x, y)) = next else { return Ok(None) };
            let take = |batch: Observations<'_>| {
                if trainer.steps < options.adam.steps {
                    return Ok((trainer.step(&batch)?, batch.len()));
                }
                settled += batch.len();
                Ok((trainer.settle(&batch)?, batch.len()))
            };
            let taken = Observations::new(&x, &y).and_then(take);
            let (bound, len) = taken.map_err(|error| after_rows(error, seen))?;
            seen += len;
            Ok(Some(trainer.objective_at(bound)))
        })?;
        if seen == 0 {
            return Err(Error::Empty { argument: "batches" });
        }
        Ok(trainer.model()?.reporting(report))
    }

    /// Takes steps on shuffled batches of `data`, and then finds `q` on all the rows.
    pub(super) fn descend(
        self,
        data: &Observations<'_>,
        fit: &Fit,
        options: Minibatches,
    ) -> Result<Self> {
        let (z, mut shuffle) =
            (self.transformed_outcomes(data)?, Shuffle::new(data.len(), options.seed));
        let mut trainer = self.trainer(data.len(), options)?;
        let mut report = fit.drive(&mut || {
            if trainer.steps >= options.adam.steps {
                return Ok(None);
            }
            let rows = shuffle.draw(options.batch_size);
            let bound = trainer.step_on(Data::pick(data.x(), z.as_ref(), rows));
            Ok(Some(trainer.objective_at(bound.map_err(|error| restated(error, rows))?)))
        })?;
        if report.iterations == 0 {
            report.termination = Termination::NotFitted;
        }
        Ok(trainer.model()?.solved(data.x(), &z, LOOSE)?.reporting(report).judged(&z))
    }
}

fn after_rows(error: Error, earlier: usize) -> Error {
    match error {
        Error::NotFinite { argument, .. } | Error::Domain { argument, .. } => {
            error.in_rows_of(argument, earlier)
        }
        _ => error,
    }
}
