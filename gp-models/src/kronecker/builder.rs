use gp_core::fit::LogPosterior;
use gp_core::kernel::{Kernel, assert_widths_agree};
use gp_core::rows::Rows;
use gp_core::transform::{OutcomeTransform, OutcomeTransforms};
use gp_core::{Error, Result};

use super::data::Given;
use super::evidence::Parts;
use super::structure::{OutputRecipe, OutputStructure};
use super::{Hyperparameters, KroneckerEvidence, KroneckerGp};
use crate::model::{Builder, Configure, KernelRecipe, Observations, Setup};

/// An unfitted [`KroneckerGp`]: the kernel `R` over the points, and the options `S` of the outputs.
/// [`Configure`] has its transforms and fit options, and [`Builder`] ends it.
#[derive(Clone, Debug)]
#[must_use]
pub struct KroneckerBuilder<R, S> {
    kernel: R,
    outputs: S,
    setup: Setup,
}

type EvidenceOf<R, S> =
    KroneckerEvidence<<R as KernelRecipe>::Kernel, <S as OutputRecipe>::Structure>;

impl<R, S> KroneckerBuilder<R, S> {
    pub(crate) fn of(kernel: R, outputs: S) -> Self {
        Self { kernel, outputs, setup: Setup::default() }
    }

    /// Replaces the kernel over the points.
    pub fn kernel<Q: KernelRecipe>(self, kernel: Q) -> KroneckerBuilder<Q, S> {
        KroneckerBuilder { kernel, outputs: self.outputs, setup: self.setup }
    }
}

impl<R: KernelRecipe, S: OutputRecipe> KroneckerBuilder<R, S> {
    /// The log marginal likelihood of the table `y` as a function of the hyperparameters' natural
    /// values. NaN marks a gap, where the model allows any.
    pub fn evidence<X: Rows>(self, x: X, y: impl Rows) -> Result<EvidenceOf<R, S>> {
        const { assert_widths_agree(Self::WIDTH, X::WIDTH) };
        let (x, y) = (x.table("x")?, y.table("y")?);
        self.evidence_of(Given::new(x.view(), y.view(), S::Structure::ALLOWS_GAPS)?)
    }

    /// What a fit minimises, for the caller's own optimiser or sampler; see [`LogPosterior`].
    pub fn objective(self, x: impl Rows, y: impl Rows) -> Result<LogPosterior<EvidenceOf<R, S>>> {
        LogPosterior::new(self.evidence(x, y)?)
    }

    fn evidence_of(self, given: Given<'_>) -> Result<EvidenceOf<R, S>> {
        let Self { kernel, outputs, setup } = self;
        given.require_data()?;
        if S::HAS_UNITS && !(setup.chose_inputs() && setup.outcome_steps().is_some()) {
            return Err(Error::AmbiguousUnits { name: "mean".to_owned() });
        }
        let (kernel, input) = setup.learn_inputs(kernel, given.x)?;
        let default = [OutcomeTransform::standardize()];
        let steps = setup.outcome_steps().unwrap_or(&default).iter().cloned();
        let steps = steps.map(|step| if S::FLATTENED { step.flattened() } else { step });
        let outcome = OutcomeTransforms::learn(steps.collect(), given.x, given.y)?;
        let outputs = outputs.structure_for(outcome.apply(given.x, given.y, None)?.0.as_ref())?;
        Parts::new(Hyperparameters { kernel, outputs, input }, outcome, given)
            .map(KroneckerEvidence::new)
    }
}

impl<R, S> Configure for KroneckerBuilder<R, S> {
    fn setup(&mut self) -> &mut Setup {
        &mut self.setup
    }
}

/// `fit` and `build` read NaN in `y` as a gap, where the model allows any.
impl<R: KernelRecipe, S: OutputRecipe> Builder for KroneckerBuilder<R, S> {
    type Model = KroneckerGp<R::Kernel, S::Structure>;
    const WIDTH: Option<usize> = R::Kernel::WIDTH;

    fn fit_to(self, data: &Observations<'_>) -> Result<Self::Model> {
        let fit = self.setup.fit.clone();
        self.evidence_of(Given::of(data)?)?.fit(&fit)
    }

    fn build_on(self, data: &Observations<'_>) -> Result<Self::Model> {
        self.evidence_of(Given::of(data)?)?.into_model()
    }

    fn fit<X: Rows>(self, x: X, y: impl Rows) -> Result<Self::Model> {
        let fit = self.setup.fit.clone();
        self.evidence(x, y)?.fit(&fit)
    }

    fn build<X: Rows>(self, x: X, y: impl Rows) -> Result<Self::Model> {
        self.evidence(x, y)?.into_model()
    }
}
