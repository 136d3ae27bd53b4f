//! The bound with `q` maximised out, and the fit that rests on it.

use faer::{Mat, MatRef};
use gp_core::fit::{Evidence, Fit, FitReport, Lbfgs, LogPosterior, Termination};
use gp_core::kernel::Kernel;
use gp_core::mean::Mean;
use gp_core::params::{EntryMut, Params, Path};
use gp_core::{Error, Result};

use super::bound::{Engine, Search};
use super::data::{Data, Shuffle};
use super::{Hyperparameters, Response, VariationalGp};
use crate::model::Observations;

/// The gain a row at which a search for `q` ends, when its gradient is needed.
const TIGHT: f64 = 1e-8;
/// The same on many rows, where each step is a long pass and only predictions follow.
pub(super) const LOOSE: f64 = 1e-4;

/// The evidence lower bound at its best `q`, as a function of the other parameters, in `O(n M²)`.
///
/// Under Gaussian noise this is the closed form of Titsias (2009). Under any other likelihood each
/// evaluation finds `q` by a few natural-gradient steps.
pub struct Collapsed<K: Kernel, M, L> {
    model: VariationalGp<K, M, L>,
    data: Data,
    searches: Vec<Search>,
    engine: Engine<K>,
}

impl<K: Kernel, M: Mean, L: Response> Collapsed<K, M, L> {
    fn new(model: VariationalGp<K, M, L>, data: Data) -> Self {
        let searches = model.q.iter().cloned().map(Search::from).collect();
        Self { model, data, searches, engine: Engine::new() }
    }

    /// The model at the current parameters, with its best `q`.
    pub fn into_model(mut self) -> Result<VariationalGp<K, M, L>> {
        self.model.check()?;
        self.maximize(None)?;
        let q = self.searches.into_iter().map(|search| search.iterate.q).collect();
        Ok(VariationalGp { q, rows: self.data.len(), ..self.model })
    }

    fn maximize(&mut self, mut gradient: Option<&mut [f64]>) -> Result<f64> {
        let Self { model, data, searches, engine } = self;
        model.bind(&mut engine.workspace)?;
        for (output, search) in searches.iter_mut().enumerate() {
            let problem = model.problem(output, data.x.as_ref(), &data.z);
            let bound = engine.maximize(&problem, search, TIGHT)?;
            if let Some(gradient) = &mut gradient {
                let slopes = model.params.slopes(output, gradient);
                engine.add_gradient(&problem, &search.iterate.q, &mut search.sites, slopes)?;
            }
            model.bounds[output] = bound;
        }
        Ok(model.log_likelihood())
    }
}

impl<K: Kernel, M: Mean, L: Response> Evidence for Collapsed<K, M, L> {
    type Params = Hyperparameters<K, M, L>;

    fn params(&self) -> &Self::Params {
        &self.model.params
    }

    fn params_mut(&mut self) -> &mut Self::Params {
        &mut self.model.params
    }

    fn observations(&self) -> usize {
        self.data.len()
    }

    fn log_likelihood(&mut self, gradient: &mut [f64]) -> Result<f64> {
        Error::check_size("gradient", "entries", self.model.params.count(), gradient.len())?;
        self.maximize(Some(gradient))
    }
}

/// The rows on which a fit looks for hyperparameters and inducing points.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Subsample {
    pub(super) rows: Option<usize>,
    pub(super) seed: u64,
}

impl Subsample {
    /// Some of `len` rows, for this many inducing points.
    pub(super) fn draw(&self, len: usize, inducing: usize) -> Result<Vec<usize>> {
        match self.rows.unwrap_or(inducing.saturating_mul(16).max(10_000)) {
            0 => Err(Error::option("search_rows", "there must be at least 1")),
            count => Ok(Shuffle::new(len, self.seed).draw(count).to_vec()),
        }
    }
}

impl<K: Kernel, M: Mean, L: Response> VariationalGp<K, M, L> {
    /// The bound on `data` at its best `q`, for the caller's own optimiser; see [`LogPosterior`].
    pub fn collapsed(&self, data: &Observations<'_>) -> Result<Collapsed<K, M, L>> {
        Ok(Collapsed::new(self.clone(), self.keep(data)?))
    }

    /// Fits to `data` as the default builder does, starting from the current parameters. The
    /// transforms keep their statistics.
    pub fn refit(&self, data: &Observations<'_>, fit: &Fit) -> Result<Self> {
        self.clone().search(data, fit, Subsample::default())
    }

    /// Maximises the collapsed bound on a subsample, and then finds `q` on all the rows.
    pub(super) fn search(
        self,
        data: &Observations<'_>,
        fit: &Fit,
        subsample: Subsample,
    ) -> Result<Self> {
        // Inducing points go on creeping for thousands of iterations, with no gain in predictions.
        let lbfgs =
            Lbfgs { memory: 20, max_iterations: 200, value_tolerance: 1e-6, ..Lbfgs::default() };
        let z = self.transformed_outcomes(data)?;
        let rows = subsample.draw(data.len(), self.inducing_count())?;
        let some = Data::pick(data.x(), z.as_ref(), &rows);
        let fit = fit.clone().default_optimizer(lbfgs);
        let mut model = self.clone().climb(&some, &fit).map_err(|error| restated(error, &rows))?;
        let cut = matches!(model.report.termination, Termination::Stopped | Termination::TimeLimit);
        if model.report.all_noise && !cut {
            // Detail finer than the starting lengths looks like noise, which is a local maximum.
            let FitReport { iterations, evaluations, runs, .. } = model.report;
            if let Ok(second) = self.with_shorter_lengths().climb(&some, &fit) {
                let spent = second.report.clone();
                model = if second.log_posterior() > model.log_posterior() { second } else { model };
                model.report.iterations = iterations + spent.iterations;
                model.report.evaluations = evaluations + spent.evaluations;
                model.report.runs = runs + spent.runs;
            }
        }
        if rows.len() < data.len() { model.solved(data.x(), &z, LOOSE) } else { Ok(model) }
    }

    fn climb(self, data: &Data, fit: &Fit) -> Result<Self> {
        let mut objective = LogPosterior::new(Collapsed::new(self, data.clone()))?;
        let report = objective.fit(fit)?;
        Ok(objective.into_evidence().into_model()?.reporting(report).judged(&data.z))
    }

    fn with_shorter_lengths(mut self) -> Self {
        self.params.outputs.visit_mut(&Path::ROOT, &mut |_, EntryMut { values, settings }| {
            for index in (0..values.len()).filter(|&i| settings.is_length && !settings.is_frozen(i))
            {
                values[index] = (0.25 * values[index]).max(settings.bounds().0);
            }
        });
        self
    }

    /// Notes in the report if Gaussian noise takes up nearly all the variance of an output of `z`.
    pub(super) fn judged(mut self, z: &Mat<f64>) -> Self {
        let n = z.nrows() as f64;
        self.report.all_noise = z.col_iter().zip(self.params.outputs.iter()).any(|(z, output)| {
            let mean = z.sum() / n;
            let variance = z.iter().map(|z| (z - mean).powi(2)).sum::<f64>() / n;
            let noise = output.likelihood.gaussian_variance().unwrap_or(0.0);
            n >= 8.0 && variance > 0.0 && noise > 0.8 * variance
        });
        self
    }

    /// The model with its best `q` for these rows, at the current parameters.
    pub(super) fn solved_on(self, data: &Observations<'_>) -> Result<Self> {
        let z = self.transformed_outcomes(data)?;
        self.solved(data.x(), &z, TIGHT)
    }

    pub(super) fn solved(
        mut self,
        x: MatRef<'_, f64>,
        z: &Mat<f64>,
        tolerance: f64,
    ) -> Result<Self> {
        let engine = &mut Engine::new();
        self.rows = x.nrows();
        for output in 0..self.q.len() {
            let mut search = Search::from(self.q[output].clone());
            self.bounds[output] =
                engine.maximize(&self.problem(output, x, z), &mut search, tolerance)?;
            self.q[output] = search.iterate.q;
        }
        Ok(self)
    }

    pub(super) fn reporting(self, report: FitReport) -> Self {
        Self { report, ..self }
    }
}

/// Restates an error about some `rows` of `x` in terms of all of them.
pub(super) fn restated(mut error: Error, rows: &[usize]) -> Error {
    if let Error::Domain { argument: "x", row, .. } = &mut error {
        *row = rows.get(*row).copied().unwrap_or(*row);
    }
    error
}
