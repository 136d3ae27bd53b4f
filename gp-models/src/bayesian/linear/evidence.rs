use faer::{Accum, Mat, MatMut};
use gp_core::fit::{Evidence, LogPosterior};
use gp_core::kernel::SparseLinear;
use gp_core::linalg::{Buffer, Routines};
use gp_core::mean::ConstantMean;
use gp_core::params::{Named, Params, Path};
use gp_core::prior::Normal;
use gp_core::random::{Rng, normal};
use gp_core::transform::OutcomeTransforms;
use gp_core::{Error, Result};

use super::sums::Design;
use super::{LinearGp, LinearParams};
use crate::bayesian::engine::draw_noise;
use crate::bayesian::{BayesianNoise, Engine, Member, MemberBuilder};
use crate::exact::{ExactEvidence, Gp, GpBuilder, Hyperparameters};
use crate::model::{Builder, Configure, Observations, Setup};
use crate::models::BayesianLinear;

/// The log marginal likelihood of a [`LinearGp`] and its gradient: `O(d³)` whatever the rows, plus
/// `O(n d²)` if the inputs are warped. With more columns than rows it works over the rows instead.
#[derive(Clone)]
pub struct LinearEvidence {
    gp: LinearGp,
    design: Design,
    over_rows: Option<ExactEvidence<SparseLinear, ConstantMean<Normal>, BayesianNoise>>,
    spare: Buffer<f64>,
    /// The slopes' covariance and the derivatives by the features, if the inputs are learned.
    covariance: Mat<f64>,
    by_inputs: Vec<f64>,
}

impl LinearEvidence {
    fn new(
        params: LinearParams,
        outcome: OutcomeTransforms,
        data: &Observations<'_>,
    ) -> Result<Self> {
        let (gp, design) = LinearGp::assemble(params, outcome, data)?;
        let over_rows = (data.len() < gp.params.input.output_width())
            .then(|| Gp::assemble(gp.params.clone(), gp.outcome.clone(), data))
            .transpose()?
            .map(ExactEvidence::new);
        let (spare, covariance, by_inputs) = (Buffer::default(), Mat::new(), Vec::new());
        Ok(Self { gp, design, over_rows, spare, covariance, by_inputs })
    }

    fn solve(&mut self) -> Result<()> {
        let LinearGp { params, data, sums, slopes, .. } = &mut self.gp;
        if params.input.count() > 0 {
            self.design.transform(data.x.as_ref(), &params.input)?;
            sums.renew(&self.design);
        }
        slopes.solve(sums, params)
    }

    /// Adds the derivatives by the transforms' parameters, through those by the features:
    /// `N⁻¹ ((r - Φ β) βᵀ - Φ Σ)`, where `Σ` is the slopes' covariance.
    fn pull_back_inputs(&mut self, gradient: &mut [f64]) {
        let Self { gp: LinearGp { params, slopes, .. }, design, covariance, by_inputs, .. } = self;
        let (d, n, constant) =
            (slopes.mean.len(), design.known.len(), params.mean.constant.value());
        by_inputs.resize(n * d, 0.0);
        let out = MatMut::from_column_major_slice_mut(by_inputs, d, n);
        f64::matmul(out, Accum::Replace, covariance.as_ref(), design.columns.subrows(0, d), 1.0);
        for (i, out) in by_inputs.chunks_mut(d).enumerate() {
            let row = design.columns.col_as_slice(i);
            let residual = row[d + 1] - constant * row[d] - f64::dot(row, &slopes.mean);
            let weight = row[d] / slopes.noise;
            f64::blend(out, -weight, weight * residual, &slopes.mean);
        }
        params.input.pull_back(&mut design.trace, by_inputs, gradient);
    }
}

impl Evidence for LinearEvidence {
    type Params = LinearParams;

    fn params(&self) -> &LinearParams {
        &self.gp.params
    }

    fn params_mut(&mut self) -> &mut LinearParams {
        &mut self.gp.params
    }

    fn observations(&self) -> usize {
        self.design.known.len()
    }

    fn log_likelihood(&mut self, gradient: &mut [f64]) -> Result<f64> {
        Error::check_size("gradient", "entries", self.gp.params.count(), gradient.len())?;
        if let Some(exact) = &mut self.over_rows {
            copy_values(&self.gp.params, exact.params_mut(), &mut self.by_inputs);
            return exact.log_likelihood(gradient);
        }
        self.solve()?;
        let LinearGp { params, sums, slopes, .. } = &mut self.gp;
        let (d, shrinkage) = (slopes.mean.len(), &params.kernel.shrinkage);
        let inverse = slopes.factor.invert(&mut self.spare);
        // The derivative by the logarithm of each weight variance is `(v² + A⁻¹ - 1) / 2`.
        let mut total = 0.0;
        for (j, local) in shrinkage.local_shrinkage.values().iter().enumerate() {
            let by_log = 0.5 * (slopes.whitened[j].powi(2) + inverse[(j, j)] - 1.0);
            gradient[1 + j] += 0.5 * by_log / local;
            total += by_log;
        }
        gradient[0] += 0.5 * total / shrinkage.global_shrinkage.value();
        let explained: f64 = (0..d).map(|j| sums.gram[(d, j)] * slopes.mean[j]).sum();
        let offset = sums.gram[(d + 1, d)] - params.mean.constant.value() * sums.gram[(d, d)];
        gradient[d + 1] += (offset - explained) / slopes.noise;
        if params.likelihood.noise.is_some() {
            // Scaling the noise and all weight variances together has the slope `(misfit - n) / 2`.
            gradient[d + 2] += (0.5 * (slopes.misfit - sums.rows) - total) / slopes.noise;
        }
        if params.input.count() > 0 {
            self.covariance.resize_with(d, d, |_, _| 0.0);
            for (i, j) in (0..d).flat_map(|j| (j..d).map(move |i| (i, j))) {
                let entry = slopes.deviations[i] * inverse[(i, j)] * slopes.deviations[j];
                (self.covariance[(i, j)], self.covariance[(j, i)]) = (entry, entry);
            }
            let first = params.count() - params.input.count();
            self.pull_back_inputs(&mut gradient[first..]);
        }
        Ok(self.gp.slopes.log_likelihood)
    }
}

/// Gives `to` the values of `from`, through a reused `buffer`.
fn copy_values(from: &LinearParams, to: &mut LinearParams, buffer: &mut Vec<f64>) {
    buffer.clear();
    from.visit(&Path::ROOT, &mut |_, entry| buffer.extend(entry.values));
    to.set_flat(buffer);
}

impl Engine for LinearEvidence {
    type Model = LinearGp;

    fn into_model(mut self) -> Result<LinearGp> {
        self.gp.params.validate()?;
        self.solve().map(|()| self.gp)
    }
}

impl Member for LinearGp {
    type Params = LinearParams;
    type Evidence = LinearEvidence;

    fn params(&self) -> &LinearParams {
        &self.params
    }

    fn evidence(&self) -> Result<LinearEvidence> {
        let data = self.observations();
        let input = self.params.input.relearned(data.x())?;
        let outcome = self.outcome.relearned(data.x(), data.y())?;
        LinearEvidence::new(Hyperparameters { input, ..self.params.clone() }, outcome, &data)
    }
}

/// The builder of a [`LinearGp`], from [`BayesianLinear::builder`].
#[derive(Clone, Debug)]
#[must_use]
pub struct LinearBuilder(pub(crate) GpBuilder<BayesianLinear, ConstantMean<Normal>, BayesianNoise>);

impl Configure for LinearBuilder {
    fn setup(&mut self) -> &mut Setup {
        self.0.setup()
    }
}

impl Builder for LinearBuilder {
    type Model = LinearGp;

    fn fit_to(self, data: &Observations<'_>) -> Result<LinearGp> {
        let fit = self.0.setup.fit.clone();
        let mut objective = LogPosterior::new(self.evidence(data)?)?;
        objective.fit(&fit)?;
        objective.into_evidence().into_model()
    }

    fn build_on(self, data: &Observations<'_>) -> Result<LinearGp> {
        self.evidence(data)?.into_model()
    }
}

impl MemberBuilder for LinearBuilder {
    fn evidence(self, data: &Observations<'_>) -> Result<LinearEvidence> {
        let GpBuilder { kernel, mean, likelihood, setup, .. } = self.0;
        data.require_data()?;
        Error::check_size("y", "columns", 1, data.y().ncols())?;
        let (kernel, input) = setup.learn_inputs(kernel, data.x())?;
        let outcome = setup.learn_outcomes(data.x(), data.y())?;
        LinearEvidence::new(Hyperparameters { kernel, mean, likelihood, input }, outcome, data)
    }

    fn draw_from_prior(gp: &LinearGp, rng: &mut Rng) -> Result<[Vec<f64>; 2]> {
        let Design { columns, known, .. } =
            Design::new(&gp.observations(), &gp.params, &gp.outcome)?;
        let mut weights: Vec<f64> = gp.slopes.deviations.iter().map(|s| s * normal(rng)).collect();
        weights.push(gp.params.mean.constant.value());
        let value = |i: usize| known[i].sqrt() * f64::dot(columns.col_as_slice(i), &weights);
        let noise = known.iter().map(|known| known * gp.slopes.noise);
        Ok([(0..known.len()).map(value).collect(), draw_noise(noise, rng)])
    }
}
