use faer::Mat;
use gp_core::covariance::{CovarianceOf, PointsOf, Workspace};
use gp_core::fit::{Evidence, Fit, LogPosterior};
use gp_core::kernel::{Columns, Gradient, Kernel};
use gp_core::linalg::{Buffer, Routines};
use gp_core::params::{Named, Params};
use gp_core::transform::OutcomeTransforms;
use gp_core::{Error, Result};

use super::data::{Data, Given};
use super::readout::{Readout, Solution, outcome_maps};
use super::route::{Route, Routing};
use super::separate::Separate;
use super::solver::{Problem, Solver, check_fits};
use super::spectrum::Slopes;
use super::structure::{OutputPrior, OutputStructure};
use super::tensor::Table;
use super::{Hyperparameters, KroneckerGp};
use crate::posterior::mirror_lower;

/// The gain in log likelihood below which a search cannot trust an estimated one.
const ESTIMATE_RESOLUTION: f64 = 0.02;

/// What a model and its evidence share: parameters and data that have been checked together.
#[derive(Clone)]
pub(super) struct Parts<K: Kernel, O> {
    pub(super) params: Hyperparameters<K, O>,
    pub(super) outcome: OutcomeTransforms,
    pub(super) data: Data,
    pub(super) covariance: CovarianceOf<K, f64>,
    pub(super) points: PointsOf<K, f64>,
}

impl<K: Kernel, O: OutputStructure> Parts<K, O> {
    pub(super) fn new(
        params: Hyperparameters<K, O>,
        outcome: OutcomeTransforms,
        given: Given<'_>,
    ) -> Result<Self> {
        params.input.check()?;
        outcome.check()?;
        outcome_maps(&outcome)?;
        given.require_data()?;
        Error::check_size("x", "columns", params.input.input_width(), given.x.ncols())?;
        let mut roles = params.kernel.roles(params.input.output_width())?;
        params.outputs.check(Columns::new(&mut roles), given.y.ncols())?;
        params.validate()?;
        let (routing, sizes) = (params.outputs.routing(), given.sizes());
        for route in [routing.for_likelihood(sizes), routing.for_predictions(sizes)] {
            check_fits(sizes, route, &routing.iterative)?;
        }
        let data = Data::new(given, &params.input, &outcome)?;
        let (covariance, points) = Default::default();
        Ok(Self { params, outcome, data, covariance, points })
    }

    /// Writes `K` and the residuals at the current parameters, and returns the outputs' prior.
    fn evaluate(&mut self, buffers: &mut Buffers) -> Result<OutputPrior> {
        let Self { params, data, covariance, points, .. } = self;
        if params.input.count() > 0 {
            data.transform_inputs(&params.input)?;
        }
        covariance.bind(&params.kernel, data.inputs());
        covariance.prepare(data.inputs(), points)?;
        let kernel = buffers.kernel.get_or_insert_with(|| Mat::zeros(points.len(), points.len()));
        covariance.fill_lower(points, kernel.as_mut(), &mut buffers.workspace);
        mirror_lower(kernel.as_mut());
        buffers.point_mean.resize(points.len(), 0.0);
        params.outputs.point_mean(data.inputs(), &mut buffers.point_mean)?;
        let prior = params.outputs.prior()?;
        data.residuals(&buffers.point_mean, &prior.mean, &mut buffers.table);
        Ok(prior)
    }

    pub(super) fn into_model(mut self) -> Result<KroneckerGp<K, O>> {
        let mut buffers = Buffers::default();
        let prior = self.evaluate(&mut buffers)?;
        let (Self { params, data, outcome, .. }, kernel) = (&self, buffers.kernel);
        let kernel = kernel.expect("it was just evaluated");
        let solution = Solution::new(kernel, prior, data, buffers.table, params.outputs.routing())?;
        let readout = Readout::new(solution.into(), params.outputs.other_outputs()?, outcome)?;
        let (shown, report) = Default::default();
        Ok(KroneckerGp { parts: self.into(), readout: readout.into(), shown, report })
    }
}

/// The log marginal likelihood of a [`KroneckerGp`] and its gradient, in closed form.
#[derive(Clone)]
pub struct KroneckerEvidence<K: Kernel, O> {
    parts: Parts<K, O>,
    buffers: Buffers,
}

#[derive(Default)]
struct Buffers {
    kernel: Option<Mat<f64>>,
    point_mean: Vec<f64>,
    /// The residuals, then their solve.
    table: Table,
    solver: Solver,
    separate: Separate,
    spare: Buffer<f64>,
    workspace: Workspace<f64>,
}

impl Clone for Buffers {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Buffers {
    /// The log likelihood and its derivatives, with those by the points' factors of the mean.
    fn differentiate(
        &mut self,
        prior: &OutputPrior,
        data: &Data,
        routing: Routing,
    ) -> Result<(f64, Slopes, Vec<f64>)> {
        let Self { kernel, point_mean, table, solver, separate, spare, .. } = self;
        let kernel = kernel.as_ref().expect("it was just evaluated").as_ref();
        let problem = Problem { kernel, prior, missing: &data.missing };
        let (log_likelihood, mut slopes) = if Separate::suits(problem) {
            separate.evaluate(problem, table)?
        } else {
            solver.factorise(problem, routing.for_likelihood(data.sizes()), routing.iterative)?;
            let (log_likelihood, probes) = solver.log_likelihood(table)?;
            let slopes = solver.slopes(problem, table, &probes, spare);
            if !prior.mean.is_empty() {
                solver.rotate_back(table);
            }
            (log_likelihood, slopes)
        };
        let mut by_point_mean = vec![0.0; table.rows];
        for (solved, &mean) in table.values.chunks(table.rows).zip(&prior.mean) {
            slopes.by_outputs.mean.push(f64::dot(solved, point_mean));
            f64::add_scaled(&mut by_point_mean, mean, solved);
        }
        Ok((log_likelihood, slopes, by_point_mean))
    }
}

impl<K: Kernel, O: OutputStructure> KroneckerEvidence<K, O> {
    pub(super) fn new(parts: Parts<K, O>) -> Self {
        Self { parts, buffers: Buffers::default() }
    }

    /// The model at the current parameters.
    pub fn into_model(self) -> Result<KroneckerGp<K, O>> {
        let Self { parts, buffers } = self;
        drop(buffers);
        parts.params.validate()?;
        parts.into_model()
    }

    /// Maximises the log posterior from the current parameters, and returns the model there.
    pub fn fit(mut self, fit: &Fit) -> Result<KroneckerGp<K, O>> {
        self.parts.params.validate()?;
        let evaluations = self.raise_noise();
        let mut objective = LogPosterior::new(self)?;
        let mut report = objective.fit(fit)?;
        report.evaluations += evaluations;
        let mut gp = KroneckerGp { report, ..objective.into_evidence().into_model()? };
        let independent = gp.parts.data.independent_log_likelihood();
        gp.report.all_noise = gp.parts.data.observed_count() >= 8
            && independent.is_finite()
            && gp.log_likelihood() < independent;
        Ok(gp)
    }

    /// Takes a noisier start for as long as that is a better one. Returns the evaluations spent.
    fn raise_noise(&mut self) -> usize {
        let score = |evidence: &mut Self| {
            evidence
                .log_terms()
                .map_or(f64::NEG_INFINITY, |(likelihood, prior, _)| likelihood + prior)
        };
        let (mut best, mut evaluations) = (None, 0);
        while let Some(noisier) = self.parts.params.outputs.noisier() {
            evaluations += 1 + usize::from(best.is_none());
            let before = best.unwrap_or_else(|| score(self));
            let quieter = std::mem::replace(&mut self.parts.params.outputs, noisier);
            best = Some(score(self)).filter(|&after| after > before);
            if best.is_none() {
                self.parts.params.outputs = quieter;
                break;
            }
        }
        evaluations
    }
}

impl<K: Kernel, O: OutputStructure> Evidence for KroneckerEvidence<K, O> {
    type Params = Hyperparameters<K, O>;

    fn params(&self) -> &Self::Params {
        &self.parts.params
    }

    fn params_mut(&mut self) -> &mut Self::Params {
        &mut self.parts.params
    }

    fn observations(&self) -> usize {
        self.parts.data.observed_count()
    }

    fn resolution(&self) -> f64 {
        match self.parts.params.outputs.routing().for_likelihood(self.parts.data.sizes()) {
            Route::Iterative => ESTIMATE_RESOLUTION / self.observations() as f64,
            _ => f64::EPSILON,
        }
    }

    fn log_likelihood(&mut self, gradient: &mut [f64]) -> Result<f64> {
        Error::check_size("gradient", "entries", self.parts.params.count(), gradient.len())?;
        let prior = self.parts.evaluate(&mut self.buffers)?;
        let Parts { params, data, covariance, points, .. } = &mut self.parts;
        let (log_likelihood, slopes, by_point_mean) =
            self.buffers.differentiate(&prior, data, params.outputs.routing())?;

        let (x, learned_inputs) = (data.inputs(), params.input.count() > 0);
        let (first, end) = (params.kernel.count(), gradient.len() - params.input.count());
        params.outputs.pull_back(&slopes.by_outputs, &mut gradient[first..end])?;
        let mut by_inputs = vec![0.0; if learned_inputs { x.len() * x.width() } else { 0 }];
        let mut sink =
            Gradient::new(Some(gradient), learned_inputs.then_some(&mut by_inputs), x.width());
        let workspace = &mut self.buffers.workspace;
        covariance.pull_back_symmetric(points, slopes.by_kernel.as_ref(), sink.part(0), workspace);
        params.outputs.pull_back_point_mean(x, &by_point_mean, sink.part(first));
        if learned_inputs {
            params.input.pull_back(&mut data.trace, &by_inputs, &mut gradient[end..]);
        }
        Ok(log_likelihood)
    }
}
