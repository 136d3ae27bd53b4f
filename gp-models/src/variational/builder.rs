use std::sync::Arc;

use faer::{Mat, MatMut, MatRef};
use gp_core::kernel::{Kernel, Role};
use gp_core::likelihood::Noise;
use gp_core::mean::{ConstantMean, Mean};
use gp_core::params::{Named, Param, ParamVec, Params, Path};
use gp_core::rows::Rows;
use gp_core::transform::{InputTransforms, OutcomeTransforms, Phase, Trace};
use gp_core::{Error, Result};

use super::allocator::{Filled, allocate};
use super::collapsed::{Subsample, restated};
use super::data::pick;
use super::{Allocator, GreedyVariance, Hyperparameters, Minibatches, Output, Outputs, Response};
use super::{VariationalGp, Whitened};
use crate::model::{Builder, Configure, DimensionScaledRbf, KernelRecipe, Observations, Setup};

/// An unfitted [`VariationalGp`]. [`Configure`] has its transforms and fit options, and
/// [`Builder`] ends it. Each output gets its own copy of the kernel, mean and likelihood.
#[derive(Clone)]
#[must_use]
pub struct VariationalBuilder<R = DimensionScaledRbf, M = ConstantMean, L = Noise> {
    kernel: R,
    mean: M,
    likelihood: L,
    options: Options,
}

#[derive(Clone)]
struct Options {
    setup: Setup,
    count: Option<usize>,
    points: Option<Mat<f64>>,
    allocator: Option<Arc<dyn Allocator>>,
    learn_inducing: bool,
    jitter: f64,
    mean_field: bool,
    subsample: Subsample,
    minibatches: Option<Minibatches>,
}

impl VariationalGp {
    /// Starts from the kernel, mean, noise and transforms of
    /// [`SingleTaskGp`](crate::models::SingleTaskGp).
    pub fn builder() -> VariationalBuilder {
        let options = Options {
            setup: Setup::default(),
            count: None,
            points: None,
            allocator: None,
            learn_inducing: true,
            jitter: 1e-6,
            mean_field: false,
            subsample: Subsample::default(),
            minibatches: None,
        };
        let (mean, likelihood) = Default::default();
        VariationalBuilder { kernel: DimensionScaledRbf, mean, likelihood, options }
    }

    /// Fits the default model, with Gaussian noise, to raw data.
    pub fn fit(x: impl Rows, y: impl Rows) -> Result<Self> {
        Self::builder().fit(x, y)
    }
}

impl<R, M, L> VariationalBuilder<R, M, L> {
    /// Replaces the kernel. The default has no output scale, which suits standardised outcomes;
    /// sharp class boundaries and large counts want a [`Scale`](gp_core::kernel::Scale).
    pub fn kernel<S: KernelRecipe>(self, kernel: S) -> VariationalBuilder<S, M, L> {
        let Self { mean, likelihood, options, .. } = self;
        VariationalBuilder { kernel, mean, likelihood, options }
    }

    /// Replaces the prior mean.
    pub fn mean<N: Mean>(self, mean: N) -> VariationalBuilder<R, N, L> {
        let Self { kernel, likelihood, options, .. } = self;
        VariationalBuilder { kernel, mean, likelihood, options }
    }

    /// Replaces the Gaussian noise.
    pub fn likelihood<N: Response>(self, likelihood: N) -> VariationalBuilder<R, M, N> {
        let Self { kernel, mean, options, .. } = self;
        VariationalBuilder { kernel, mean, likelihood, options }
    }

    /// Asks the allocator for this many inducing points, instead of a quarter of the rows and at
    /// most 512. There are never more than distinct rows.
    pub fn inducing_count(mut self, count: usize) -> Self {
        (self.options.count, self.options.points) = (Some(count), None);
        self
    }

    /// Starts the inducing points at these rows, which are on the user's scale.
    pub fn inducing_points(mut self, x: impl Rows) -> Result<Self> {
        self.options.points = Some(x.finite("inducing_points")?.view().to_owned());
        Ok(self)
    }

    /// Chooses the inducing points by this rule, under the starting kernel. The default is
    /// [`GreedyVariance`], filled up with far-apart rows if it stops short of the count.
    pub fn allocator(mut self, allocator: impl Allocator + 'static) -> Self {
        self.options.allocator = Some(Arc::new(allocator));
        self
    }

    /// Whether a fit moves the inducing points; true by default. Only continuous columns move.
    pub fn learn_inducing_points(mut self, learn: bool) -> Self {
        self.options.learn_inducing = learn;
        self
    }

    /// Adds this, instead of 1e-6, to the prior variance of the inducing values and of each query.
    pub fn jitter(mut self, jitter: f64) -> Self {
        self.options.jitter = jitter;
        self
    }

    /// Holds the covariance of `q` diagonal. It has `M` parameters instead of `M²`, and its
    /// variances are too large near the data.
    pub fn mean_field(mut self) -> Self {
        self.options.mean_field = true;
        self
    }

    /// Looks for hyperparameters and inducing points on at most this many random rows; `q` always
    /// sees all. The default is 10,000, or 16 for each inducing point if that is more.
    pub fn search_rows(mut self, rows: usize) -> Self {
        self.options.subsample.rows = Some(rows);
        self
    }

    /// Looks for hyperparameters and inducing points by stochastic steps over all rows, instead of
    /// by the [fit options](Configure::fit_options)' optimiser on [some](Self::search_rows).
    pub fn minibatches(mut self, options: Minibatches) -> Self {
        self.options.minibatches = Some(options);
        self
    }

    /// Seeds the choice of the [search rows](Self::search_rows). The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.subsample.seed = seed;
        self
    }
}

impl<R: KernelRecipe, M: Mean, L: Response> VariationalBuilder<R, M, L> {
    /// The model before any outcomes, for [`VariationalGp::fit_batches`]. The inputs `x`, which
    /// may be a sample, give the transforms and the inducing points.
    ///
    /// With no outcomes to learn from, a standardisation does nothing: give its statistics by
    /// [`standardize_with`](gp_core::transform::OutcomeTransform::standardize_with), or
    /// [build](Builder::build) on a sample that has outcomes.
    pub fn prior_on(self, x: impl Rows, outputs: usize) -> Result<VariationalGp<R::Kernel, M, L>> {
        let x = x.finite("x")?;
        super::check_fits(1, outputs)?;
        let missing = MatRef::from_repeated_ref(&f64::NAN, x.view().nrows(), outputs);
        self.assemble(&Observations::trusted(x.view(), missing, None))
    }

    /// The model with `q` at its prior.
    fn assemble(self, data: &Observations<'_>) -> Result<VariationalGp<R::Kernel, M, L>> {
        let (Self { kernel, mean, likelihood, options }, x) = (self, data.x());
        let setup = &options.setup;
        data.require_data()?;
        let chose_outcomes = setup.outcome_steps().is_some() || !L::ADDITIVE;
        if M::HAS_UNITS && !(setup.chose_inputs() && chose_outcomes) {
            return Err(Error::AmbiguousUnits { name: "mean".to_owned() });
        }
        let outcome = match !L::ADDITIVE && setup.outcome_steps().is_none() {
            true => OutcomeTransforms::none(data.y().ncols()),
            false => setup.learn_outcomes(x, data.y())?,
        };
        let (kernel, input) = setup.learn_inputs(kernel, x)?;
        super::check_transforms(&input)?;
        kernel.validate()?;
        let inducing = options.place(&kernel, &input, x)?;
        let roles = kernel.roles(input.output_width())?;
        let inducing_points = as_parameter(inducing.as_ref(), &roles, options.learn_inducing);
        let outputs = Outputs(vec![Output { kernel, mean, likelihood }; data.y().ncols()]);
        let params = Hyperparameters { outputs, inducing_points, input };
        let prior = |_| Ok(Whitened::prior(inducing.nrows(), options.mean_field));
        VariationalGp::from_parts(params, outcome, options.jitter, prior)
    }
}

impl Options {
    /// The inducing points, transformed.
    fn place(
        &self,
        kernel: &impl Kernel,
        input: &InputTransforms,
        x: MatRef<'_, f64>,
    ) -> Result<Mat<f64>> {
        let Some(points) = &self.points else {
            let count = self.count.unwrap_or((x.nrows() / 4).clamp(1, 512));
            let allocator = self.allocator.as_deref().unwrap_or(&Filled(&GreedyVariance));
            return allocated(allocator, kernel, input, x, count, self.subsample);
        };
        if points.nrows() == 0 {
            return Err(Error::Empty { argument: "inducing_points" });
        }
        Error::check_size("inducing_points", "columns", x.ncols(), points.ncols())?;
        input.transform(points, Phase::Training).map_err(|e| e.in_rows_of("inducing_points", 0))
    }
}

/// The transformed rows that `allocator` picks from a subsample of `x`.
fn allocated(
    allocator: &dyn Allocator,
    kernel: &impl Kernel,
    input: &InputTransforms,
    x: MatRef<'_, f64>,
    count: usize,
    subsample: Subsample,
) -> Result<Mat<f64>> {
    let rows = subsample.draw(x.nrows(), count)?;
    let (x, mut trace) = (pick(x, &rows), Trace::default());
    let picks = input
        .apply(x.as_ref(), Phase::Training, &mut trace)
        .and_then(|()| allocate(allocator, kernel, x.as_ref(), trace.inputs(), count));
    let picks = picks.map_err(|error| restated(error, &rows))?;
    Ok(pick(trace.output(), &picks))
}

/// The rows `z` as one parameter, of which only the continuous columns can be free.
fn as_parameter(z: MatRef<'_, f64>, roles: &[Role], learn: bool) -> ParamVec {
    let mut points =
        Param::real(z.row_iter().flat_map(|row| row.iter().copied()).collect::<Vec<_>>());
    points.visit_mut(&Path::ROOT, &mut |_, entry| {
        for (index, role) in roles.iter().cycle().take(entry.values.len()).enumerate() {
            entry.settings.set_frozen(index, !learn || *role != Role::Continuous);
        }
    });
    points
}

impl<K: Kernel, M: Mean, L: Response> VariationalGp<K, M, L> {
    /// The model with as many inducing points, chosen anew among the rows `x` under the first
    /// output's current kernel, and with `q` back at its prior. If `allocator` stops short,
    /// far-apart rows make up the number. Follow it with [`Self::refit`].
    pub fn reallocated(&self, x: impl Rows, allocator: &dyn Allocator) -> Result<Self> {
        let (mut params, count) = (self.params.clone(), self.inducing_count());
        let (x, kernel) = (x.checked("x", params.input.input_width())?, &params.outputs[0].kernel);
        let (allocator, subsample) = (&Filled(allocator), Subsample::default());
        let z = allocated(allocator, kernel, &params.input, x.view(), count, subsample)?;
        Error::check_size("x", "distinct rows", count, z.nrows())?;
        MatMut::from_row_major_slice_mut(params.inducing_points.values_mut(), count, z.ncols())
            .copy_from(z);
        let prior = |output: usize| Ok(Whitened::prior(count, self.q[output].mean_field));
        Self::from_parts(params, self.outcome.clone(), self.jitter, prior)
    }
}

impl<R, M, L> Configure for VariationalBuilder<R, M, L> {
    fn setup(&mut self) -> &mut Setup {
        &mut self.options.setup
    }
}

impl<R, M, L> std::fmt::Debug for VariationalBuilder<R, M, L> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("VariationalBuilder")
            .field("setup", &self.options.setup)
            .finish_non_exhaustive()
    }
}

impl<R: KernelRecipe, M: Mean, L: Response> Builder for VariationalBuilder<R, M, L> {
    type Model = VariationalGp<R::Kernel, M, L>;
    const WIDTH: Option<usize> = R::Kernel::WIDTH;

    fn fit_to(self, data: &Observations<'_>) -> Result<Self::Model> {
        let Options { subsample, minibatches, .. } = self.options;
        let fit = self.options.setup.fit.clone();
        let model = self.assemble(data)?;
        match minibatches {
            Some(options) => model.descend(data, &fit, options),
            None => model.search(data, &fit, subsample),
        }
    }

    /// Only `q` is fitted.
    fn build_on(self, data: &Observations<'_>) -> Result<Self::Model> {
        self.assemble(data)?.solved_on(data)
    }
}
