use faer::{Mat, MatRef};
use gp_core::covariance::Workspace;
use gp_core::fit::{Evidence, Fit, LogPosterior, Scoring};
use gp_core::kernel::{Gradient, Kernel};
use gp_core::likelihood::Likelihood;
use gp_core::linalg::{Buffer, Cholesky, contiguous, contiguous_mut};
use gp_core::mean::Mean;
use gp_core::params::{Named, Params};
use gp_core::special::LN_SQRT_TAU;
use gp_core::{Error, Real, Result};

use super::{Gp, Hyperparameters};

/// The log marginal likelihood of an exact GP and its gradient, in reused buffers: two `n x n`
/// matrices and a few tiles a thread.
///
/// Every parameter's derivative is one pullback of the weights `W = (α αᵀ - A⁻¹) / 2`.
#[derive(Clone)]
pub struct ExactEvidence<K: Kernel, M, L, T: Real = f64> {
    /// Its factor is consumed by each gradient.
    pub(crate) gp: Gp<K, M, L, T>,
    buffers: Buffers<T>,
}

#[derive(Default)]
struct Buffers<T> {
    spare: Buffer<T>,
    workspace: Workspace<T>,
    /// Weights on each row's noise, on its mean, and on the kernel's diagonal.
    by_noise: Vec<f64>,
    by_mean: Vec<f64>,
    by_diagonal: Vec<f64>,
    by_inputs: Vec<f64>,
}

impl<T: Default> Clone for Buffers<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> ExactEvidence<K, M, L, T> {
    pub(crate) fn new(gp: Gp<K, M, L, T>) -> Self {
        Self { gp, buffers: Buffers::default() }
    }

    /// The model at the current parameters.
    pub fn into_model(self) -> Result<Gp<K, M, L, T>> {
        let Self { mut gp, mut buffers } = self;
        gp.params.validate()?;
        gp.solve(&mut buffers.workspace)?;
        Ok(gp)
    }

    /// Maximises the log posterior from the current parameters, and returns the model there.
    pub fn fit(self, fit: &Fit) -> Result<Gp<K, M, L, T>> {
        let scoring =
            self.gp.suits_scoring().then(|| fit.clone().default_optimizer(Scoring::default()));
        let mut objective = LogPosterior::new(self)?;
        let report = objective.fit(scoring.as_ref().unwrap_or(fit))?;
        let mut gp = objective.into_evidence().into_model()?;
        gp.report = report;
        gp.report.all_noise = gp.explains_nothing();
        Ok(gp)
    }

    /// The derivative of the log likelihood by each row's noise variance, `(αᵢ² - A⁻¹ᵢᵢ) / 2`, at
    /// the last evaluation.
    pub fn noise_gradient(&self) -> &[f64] {
        &self.buffers.by_noise
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Evidence for ExactEvidence<K, M, L, T> {
    type Params = Hyperparameters<K, M, L>;

    fn params(&self) -> &Self::Params {
        &self.gp.params
    }

    fn params_mut(&mut self) -> &mut Self::Params {
        &mut self.gp.params
    }

    fn observations(&self) -> usize {
        self.gp.data.len()
    }

    fn resolution(&self) -> f64 {
        if T::DOUBLE { T::RESOLUTION } else { 100.0 * T::RESOLUTION }
    }

    fn log_likelihood(&mut self, gradient: &mut [f64]) -> Result<f64> {
        self.solve()?;
        self.differentiate(gradient)
    }

    fn log_likelihood_and_information(
        &mut self,
        gradient: &mut [f64],
    ) -> Result<(f64, Option<Mat<f64>>)> {
        self.solve()?;
        let information = self.gp.information();
        Ok((self.differentiate(gradient)?, information))
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> ExactEvidence<K, M, L, T> {
    fn solve(&mut self) -> Result<()> {
        self.gp.solve(&mut self.buffers.workspace)?;
        refuse_indefinite(&self.gp.factor, self.gp.jitter())
    }

    /// The log likelihood of the solved model; adds its derivatives to `gradient`.
    fn differentiate(&mut self, gradient: &mut [f64]) -> Result<f64> {
        Error::check_size("gradient", "entries", self.gp.params.count(), gradient.len())?;
        let Buffers { spare, workspace, by_noise, by_mean, by_diagonal, by_inputs } =
            &mut self.buffers;
        let log_likelihood = self.gp.log_likelihood();

        let Gp { params, data, covariance, points, factor, solution, .. } = &mut self.gp;
        let weights = weigh(factor.invert(spare), &solution.alpha, by_noise, by_mean);
        let (x, learned_inputs) = (data.inputs(), params.input.count() > 0);
        by_inputs.clear();
        by_inputs.resize(if learned_inputs { x.len() * x.width() } else { 0 }, 0.0);

        let mean_first = params.kernel.count();
        let likelihood_first = mean_first + params.mean.count();
        let mut sink =
            Gradient::new(Some(gradient), learned_inputs.then_some(by_inputs), x.width());
        covariance.pull_back_symmetric(points, weights, sink.part(0), workspace);
        params.mean.pull_back(x, by_mean, sink.part(mean_first));
        by_diagonal.clear();
        by_diagonal.resize(solution.diagonal.len(), 0.0);
        let rows = data.observed(&solution.diagonal);
        params.likelihood.pull_back(rows, by_noise, sink.part(likelihood_first), by_diagonal);
        if L::READS_DIAGONAL {
            workspace.scratch().with(x.len(), |weights, scratch| {
                weights
                    .iter_mut()
                    .zip(&*by_diagonal)
                    .for_each(|(out, &weight)| *out = T::of(weight));
                covariance.pull_back_diagonal(points, weights, sink, scratch);
            });
        }
        if learned_inputs {
            let own = &mut gradient[likelihood_first + params.likelihood.count()..];
            params.input.pull_back(&mut data.trace, by_inputs, own);
        }
        Ok(log_likelihood)
    }
}

/// Jitter far above rounding means that the kernel is indefinite at these parameters. A search must
/// back away from them, or it would fit the jitter, which jumps tenfold, as if it were noise.
fn refuse_indefinite<T: Real>(factor: &Cholesky<T>, jitter: f64) -> Result<()> {
    if T::DOUBLE && jitter > 0.0 {
        let (l, n) = (factor.lower(), factor.order());
        let below = (0..n).map(|j| &contiguous(l.col(j))[j..]);
        let trace: f64 = below.map(|column| T::dot(column, column)).sum();
        if jitter > 2e-8 * trace / n as f64 {
            return Err(Error::NotPositiveDefinite { jitter: 0.1 * jitter });
        }
    }
    Ok(())
}

/// Turns the lower triangle of `A⁻¹` into that of `W`, and notes its diagonal and `α`.
fn weigh<'a, T: Real>(
    mut inverse: faer::MatMut<'a, T>,
    alpha: &[T],
    by_noise: &mut Vec<f64>,
    by_mean: &mut Vec<f64>,
) -> MatRef<'a, T> {
    by_noise.clear();
    by_mean.clear();
    for (j, column) in inverse.as_mut().col_iter_mut().enumerate() {
        let column = &mut contiguous_mut(column)[j..];
        T::blend(column, T::of(-0.5), T::of(0.5) * alpha[j], &alpha[j..]);
        by_noise.push(column[0].widen());
        by_mean.push(alpha[j].widen());
    }
    faer::reborrow::IntoConst::into_const(inverse)
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Gp<K, M, L, T> {
    /// Whether the model does no better than independent draws around the outcomes' mean: it
    /// leaves nearly all their variance as noise, or its likelihood is higher only by chance.
    pub(crate) fn explains_nothing(&self) -> bool {
        /// What fitting a kernel to pure noise commonly adds to the log likelihood.
        const CHANCE: f64 = 2.0;
        let (z, n) = (&self.data.z, self.data.len() as f64);
        let mean = z.iter().sum::<f64>() / n;
        let variance = z.iter().map(|z| (z - mean).powi(2)).sum::<f64>() / n;
        let misfits = self
            .solution
            .noise
            .iter()
            .zip(&self.solution.alpha)
            .map(|(noise, a)| noise * a.widen());
        let unexplained = misfits.map(|misfit| misfit * misfit).sum::<f64>() / n;
        let independent = -n * (0.5 * variance.ln() + LN_SQRT_TAU + 0.5);
        n >= 8.0
            && variance > 0.0
            && (unexplained > 0.85 * variance || self.log_likelihood() < independent + CHANCE)
    }
}
