use gp_core::covariance::{CovarianceOf, PointsOf, Workspace};
use gp_core::fit::{Evidence, Fit, FitReport, LogPosterior};
use gp_core::kernel::{Gradient, Kernel};
use gp_core::params::{Named, Params, Path};
use gp_core::{Error, Result};

use super::builder::LARGEST_SCALE;
use super::items::Items;
use super::mode::{Laplace, Tolerances};
use super::{Hyperparameters, PairwiseGp, Preference};
use crate::bayesian::{Engine, Member};

/// The Laplace approximation of the log marginal likelihood of comparisons, and its exact
/// gradient. Each evaluation searches for the mode from the last one.
pub struct PairwiseEvidence<K: Kernel, L> {
    params: Hyperparameters<K>,
    likelihood: L,
    tolerances: Tolerances,
    items: Items,
    covariance: CovarianceOf<K, f64>,
    points: PointsOf<K, f64>,
    laplace: Laplace,
    workspace: Workspace<f64>,
    by_inputs: Vec<f64>,
}

impl<K: Kernel, L: Preference + Clone> Clone for PairwiseEvidence<K, L> {
    fn clone(&self) -> Self {
        let Self { params, likelihood, tolerances, items, .. } = self;
        Self::of(params.clone(), likelihood.clone(), *tolerances, items.clone())
    }
}

impl<K: Kernel, L: Preference + Clone> PairwiseEvidence<K, L> {
    /// Checks the parts against each other and merges duplicates.
    pub(super) fn new(
        params: Hyperparameters<K>,
        likelihood: L,
        tolerances: Tolerances,
        x: faer::MatRef<'_, f64>,
        comparisons: &[[usize; 2]],
    ) -> Result<Self> {
        tolerances.check()?;
        params.input.check()?;
        if params.input.input_width() == 0 {
            return Err(Error::Empty { argument: "x" });
        }
        params.kernel.roles(params.input.output_width())?;
        params.validate()?;
        let items = Items::new(x, comparisons, &params.input, tolerances.merge)?;
        Ok(Self::of(params, likelihood, tolerances, items))
    }

    fn of(params: Hyperparameters<K>, likelihood: L, tolerances: Tolerances, items: Items) -> Self {
        let laplace = Laplace::new(items.len(), items.renumbered());
        let (covariance, points, workspace, by_inputs) = Default::default();
        Self {
            params,
            likelihood,
            tolerances,
            items,
            covariance,
            points,
            laplace,
            workspace,
            by_inputs,
        }
    }

    fn find_mode(&mut self) -> Result<f64> {
        let Self { params, items, covariance, points, laplace, workspace, .. } = self;
        if params.input.count() > 0 {
            items.transform(&params.input)?;
        }
        covariance.bind(&params.kernel, items.inputs());
        covariance.prepare(items.inputs(), points)?;
        laplace.find_mode(&self.likelihood, &self.tolerances, &mut |prior| {
            covariance.fill_lower(points, prior, workspace);
        })
    }

    /// The model at the current parameters. It starts afresh, so that it does not depend on the
    /// path of a search.
    pub fn into_model(self) -> Result<PairwiseGp<K, L>> {
        let Self { params, likelihood, tolerances, items, .. } = self;
        Self::new(params, likelihood, tolerances, items.given.as_ref(), &items.comparisons)?.solve()
    }

    /// [`Self::into_model`], for one that has not been evaluated.
    pub(super) fn solve(mut self) -> Result<PairwiseGp<K, L>> {
        let log_likelihood = self.find_mode()?;
        self.laplace.find_gain();
        let Self { params, likelihood, tolerances, items, covariance, points, laplace, .. } = self;
        let Laplace { utility, alpha, gain, jitter, .. } = laplace;
        Ok(PairwiseGp {
            params,
            likelihood,
            tolerances,
            items,
            covariance,
            points,
            utility,
            alpha,
            gain,
            jitter,
            log_likelihood,
            report: FitReport::default(),
        })
    }

    /// Maximises the log posterior from the current parameters, and returns the model there.
    pub fn fit(mut self, fit: &Fit) -> Result<PairwiseGp<K, L>> {
        if self.items.comparisons.is_empty() {
            return Err(Error::Empty { argument: "comparisons" });
        }
        let mut params = self.params.clone();
        bound_at_wall(&mut self.params.kernel);
        let mut objective = LogPosterior::new(self)?;
        let report = objective.fit(fit)?;
        let evidence = objective.into_evidence();
        params.set_flat(&evidence.params.flat());
        Ok(PairwiseGp { report, ..Self { params, ..evidence }.into_model()? })
    }
}

/// Consistent comparisons push the output scale against the edge of its default prior. That is so
/// steep that a search stalls there before the lengthscales settle, and a bound stands in for it.
fn bound_at_wall(kernel: &mut impl Params) {
    let mut walled = Vec::new();
    kernel.visit(&Path::ROOT, &mut |_, entry| {
        let density = |x| entry.prior.log_density_and_slope(x).0;
        let is_steep = density(1.001 * LARGEST_SCALE) < density(LARGEST_SCALE) - 10.0;
        walled.push(is_steep && entry.values.iter().all(|&value| value <= LARGEST_SCALE));
    });
    let mut walled = walled.into_iter();
    kernel.visit_mut(&Path::ROOT, &mut |_, entry| {
        if walled.next() == Some(true) {
            let (lower, upper) = entry.settings.bounds();
            entry.settings.set_bounds(lower, upper.min(LARGEST_SCALE));
        }
    });
}

impl<K: Kernel, L: Preference + Clone> Evidence for PairwiseEvidence<K, L> {
    type Params = Hyperparameters<K>;

    fn params(&self) -> &Self::Params {
        &self.params
    }

    fn params_mut(&mut self) -> &mut Self::Params {
        &mut self.params
    }

    fn observations(&self) -> usize {
        self.items.comparisons.len()
    }

    fn resolution(&self) -> f64 {
        self.tolerances.mode.clamp(f64::EPSILON, 1e-6)
    }

    fn log_likelihood(&mut self, gradient: &mut [f64]) -> Result<f64> {
        Error::check_size("gradient", "entries", self.params.count(), gradient.len())?;
        let log_likelihood = self.find_mode()?;
        let Self { params, items, covariance, points, laplace, workspace, by_inputs, .. } = self;
        laplace.find_weights();
        let (width, learned_inputs) = (params.input.output_width(), params.input.count() > 0);
        by_inputs.clear();
        by_inputs.resize(if learned_inputs { items.len() * width } else { 0 }, 0.0);
        let sink = Gradient::new(Some(gradient), learned_inputs.then_some(by_inputs), width);
        covariance.pull_back_symmetric(points, laplace.gain.as_ref(), sink, workspace);
        if learned_inputs {
            let own = &mut gradient[params.kernel.count()..];
            params.input.pull_back(&mut items.trace, by_inputs, own);
        }
        Ok(log_likelihood)
    }
}

impl<K: Kernel, L: Preference + Clone> Engine for PairwiseEvidence<K, L> {
    type Model = PairwiseGp<K, L>;

    fn into_model(self) -> Result<Self::Model> {
        Self::into_model(self)
    }
}

impl<K: Kernel, L: Preference + Clone> Member for PairwiseGp<K, L> {
    type Params = Hyperparameters<K>;
    type Evidence = PairwiseEvidence<K, L>;

    fn params(&self) -> &Self::Params {
        &self.params
    }

    fn evidence(&self) -> Result<Self::Evidence> {
        self.relearned()
    }
}
