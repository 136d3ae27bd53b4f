use gp_core::fit::{Evidence, Fit, LogPosterior};
use gp_core::kernel::Kernel;
use gp_core::likelihood::Likelihood;
use gp_core::linalg::check_memory;
use gp_core::mean::Mean;
use gp_core::params::{Named, Params, Path};
use gp_core::transform::OutcomeTransforms;
use gp_core::{Error, Real, Result, threads};

use super::{MultiOutputGp, MultiOutputParams, OutputParams, combine_reports};
use crate::exact::{ExactEvidence, Gp, Hyperparameters};
use crate::list::ModelList;
use crate::model::Observations;

/// The sum of the log marginal likelihoods of a [`MultiOutputGp`]'s outputs, and its gradient.
#[derive(Clone)]
pub struct MultiOutputEvidence<K: Kernel, M, L, T: Real = f64> {
    params: MultiOutputParams<K, M, L>,
    outcome: OutcomeTransforms,
    members: Vec<Member<K, M, L, T>>,
}

/// One output's engine, with its values and their gradient: its own, then the shared ones.
#[derive(Clone)]
struct Member<K: Kernel, M, L, T: Real> {
    evidence: ExactEvidence<K, M, L, T>,
    values: Vec<f64>,
    gradient: Vec<f64>,
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Member<K, M, L, T> {
    fn log_likelihood(&mut self) -> Result<f64> {
        self.evidence.params_mut().set_flat(&self.values);
        self.gradient.clear();
        self.gradient.resize(self.values.len(), 0.0);
        self.evidence.log_likelihood(&mut self.gradient)
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> MultiOutputEvidence<K, M, L, T> {
    pub(super) fn new(
        params: MultiOutputParams<K, M, L>,
        outcome: OutcomeTransforms,
        data: &Observations<'_>,
    ) -> Result<Self> {
        data.require_data()?;
        data.require_shape(params.input.input_width(), params.outputs.len())?;
        let entries =
            (params.outputs.len() as u128 + 1).saturating_mul((data.len() as u128).pow(2));
        check_memory::<T>("an exact fit of each output", entries, "fit fewer outputs at a time")?;
        outcome.check()?;
        // Only on the whole table does a bad outcome get the right column in its error.
        outcome.apply(data.x(), data.y(), data.y_var())?;

        let MultiOutputParams { outputs, input } = params;
        let member = |(j, OutputParams { kernel, mean, likelihood })| {
            let params = Hyperparameters { kernel, mean, likelihood, input: input.clone() };
            let gp = Gp::assemble(params, outcome.subset(&[j])?, &data.outputs(j, 1))?;
            Ok(Member { evidence: ExactEvidence::new(gp), values: vec![], gradient: vec![] })
        };
        let members = outputs.into_iter().enumerate().map(member).collect::<Result<Vec<_>>>()?;
        // Assembling may size a likelihood to the data.
        let params = MultiOutputParams::of(members.iter().map(|member| member.evidence.params()));
        Ok(Self { params, outcome, members })
    }

    /// The work of factorising every output's covariance, in floating-point operations.
    fn flops(&self) -> f64 {
        let n = self.observations() as f64;
        self.members.len() as f64 * n * n * (n + 100.0)
    }

    /// Each output's engine, at the current parameters and with their current settings.
    fn into_engines(self) -> Result<(Vec<ExactEvidence<K, M, L, T>>, OutcomeTransforms)> {
        let Self { params: MultiOutputParams { outputs, input }, outcome, members } = self;
        Error::check_size("outputs", "entries", members.len(), outputs.len())?;
        let update = |(Member { mut evidence, .. }, OutputParams { kernel, mean, likelihood })| {
            *Evidence::params_mut(&mut evidence) =
                Hyperparameters { kernel, mean, likelihood, input: input.clone() };
            evidence
        };
        Ok((members.into_iter().zip(outputs).map(update).collect(), outcome))
    }

    /// The model at the current parameters.
    pub fn into_model(self) -> Result<MultiOutputGp<K, M, L, T>> {
        let (flops, (engines, outcome)) = (self.flops(), self.into_engines()?);
        gather(threads::map_sized(flops, engines, ExactEvidence::into_model), outcome)
    }

    /// Maximises the log posterior from the current parameters, and returns the model there.
    ///
    /// Outputs that share no parameter are fitted separately, each with the options of `fit`.
    pub fn fit(self, fit: &Fit) -> Result<MultiOutputGp<K, M, L, T>> {
        if self.params.input.count() == 0 {
            let (engines, outcome) = self.into_engines()?;
            return gather(threads::map(engines, |engine| engine.fit(fit)), outcome);
        }
        let mut objective = LogPosterior::new(self)?;
        let report = objective.fit(fit)?;
        let mut model = objective.into_evidence().into_model()?;
        model.report = report;
        for gp in model.list.members_mut() {
            gp.report = model.report.clone();
            gp.report.all_noise = gp.explains_nothing();
        }
        model.report.all_noise = model.outputs().iter().any(|gp| gp.report.all_noise);
        Ok(model)
    }
}

fn gather<K: Kernel, M: Mean, L: Likelihood, T: Real>(
    members: Vec<Result<Gp<K, M, L, T>>>,
    outcome: OutcomeTransforms,
) -> Result<MultiOutputGp<K, M, L, T>> {
    let list = ModelList::new(members.into_iter().collect::<Result<Vec<_>>>()?)?;
    let report = combine_reports(list.members().iter().map(Gp::report));
    Ok(MultiOutputGp { list, outcome, report })
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Evidence for MultiOutputEvidence<K, M, L, T> {
    type Params = MultiOutputParams<K, M, L>;

    fn params(&self) -> &Self::Params {
        &self.params
    }

    fn params_mut(&mut self) -> &mut Self::Params {
        &mut self.params
    }

    /// The rows, so that the objective is the sum of the outputs' own.
    fn observations(&self) -> usize {
        self.members[0].evidence.observations()
    }

    fn resolution(&self) -> f64 {
        self.members[0].evidence.resolution()
    }

    fn log_likelihood(&mut self, gradient: &mut [f64]) -> Result<f64> {
        let (flops, Self { params, members, .. }) = (self.flops(), self);
        Error::check_size("gradient", "entries", params.count(), gradient.len())?;
        Error::check_size("outputs", "entries", members.len(), params.outputs.len())?;
        for (Member { evidence, values, .. }, own) in members.iter_mut().zip(&params.outputs) {
            values.clear();
            own.visit(&Path::ROOT, &mut |_, entry| values.extend(entry.values));
            params.input.visit(&Path::ROOT, &mut |_, entry| values.extend(entry.values));
            Error::check_size("outputs", "parameters", evidence.params().count(), values.len())?;
        }
        let total = match threads::for_work(flops) {
            1 => members.iter_mut().map(Member::log_likelihood).sum::<Result<f64>>(),
            _ => threads::map(members.iter_mut(), Member::log_likelihood).into_iter().sum(),
        }?;

        let (by_own, by_shared) = gradient.split_at_mut(params.outputs.count());
        let mut by_own = by_own.iter_mut();
        for Member { gradient, .. } in members {
            let (own, shared) = gradient.split_at(gradient.len() - by_shared.len());
            own.iter().zip(&mut by_own).for_each(|(part, sum)| *sum += part);
            shared.iter().zip(&mut *by_shared).for_each(|(part, sum)| *sum += part);
        }
        Ok(total)
    }
}
