//! Fully Bayesian models: the hyperparameters are sampled from their posterior instead of fitted,
//! and the model is the equal-weight [mixture](crate::mixture) of one member a draw.
//!
//! Any engine whose parameters all have proper priors can be sampled:
//!
//! ```
//! use gp_models::prelude::*;
//!
//! let kernel = Scale::new(Rbf::dimension_scaled(1)).with_prior(Gamma::new(2.0, 0.5));
//! let (x, y) = ([0.0, 0.3, 0.6, 1.0], [0.1, 0.9, 0.4, -0.7]);
//! # #[cfg(feature = "nuts")] {
//! let gp = BayesianGp::builder().kernel(kernel).fit(&x, &y)?;
//! let band = gp.posterior(&[0.45])?;
//! assert!(band.quantile(0.025)?[0] < band.quantile(0.975)?[0]);
//! # }
//! # Ok::<(), gp_models::Error>(())
//! ```
//!
//! Sampling needs the feature `nuts`, which is on by default. Given and saved draws do not.

mod builder;
mod diagnostics;
mod draws;
mod engine;
mod linear;
#[cfg(feature = "nuts")]
mod nuts;
mod tasks;
mod warping;

use std::fmt;
use std::ops::Deref;

pub use builder::{BayesianBuilder, BayesianNoise, NOISE_FLOOR, PriorDraws, bayesian_noise};
pub use diagnostics::{Mixing, SamplingReport};
pub use draws::Draws;
pub use engine::{Engine, Member, MemberBuilder};
use faer::MatRef;
use gp_core::params::{Named, Params};
use gp_core::{Error, Result, threads};
pub use linear::{
    LinearBuilder, LinearEvidence, LinearGp, LinearParams, LinearPredictor, LinearState,
};
#[cfg(feature = "nuts")]
pub use nuts::{Adaptation, Nuts, SamplingProgress};
use serde::{Deserialize, Serialize};
pub use warping::Warping;

use crate::fantasy::{Fantasize, Fantasy};
use crate::mixture::{MixtureModel, MixturePredictor, MixtureState};
use crate::model::{
    Condition, Differentiable, Import, Model, NamedState, Observations, Persist, Prediction, Query,
    Subset, Transfer,
};
use crate::paths::{PathOptions, Paths, SamplePaths};
use crate::posterior::Posterior;

/// The mixture of one model `M` for each draw of its hyperparameters.
///
/// It has the methods of its [`MixtureModel`], such as `members` and `predict_members`. The
/// ready-made ones start at [`BayesianGp`](crate::models::BayesianGp).
#[derive(Clone)]
pub struct Bayesian<M> {
    mixture: MixtureModel<M>,
    report: SamplingReport,
}

impl<M: Member> Bayesian<M> {
    /// Samples the parameters of any engine's `evidence`.
    #[cfg(feature = "nuts")]
    pub fn sample<E: Engine<Model = M>>(evidence: &E, sampler: &Nuts) -> Result<Self> {
        let (draws, report) = sampler.sample(evidence)?;
        Ok(Self { report, ..Self::from_draws(evidence, &draws)? })
    }

    /// The model of `evidence` at given `draws`, which must name every parameter that is not frozen.
    pub fn from_draws<E: Engine<Model = M>>(evidence: &E, draws: &Draws) -> Result<Self> {
        let rows = draws.to_flat(evidence.params())?;
        let each = (evidence.observations() as f64 + 100.0).powi(2) * 100.0;
        let members = threads::map_sized(each * rows.len() as f64, rows, |row| {
            let mut evidence = evidence.clone();
            evidence.params_mut().set_flat(&row);
            evidence.into_model()
        });
        let mixture = MixtureModel::new(members.into_iter().collect::<Result<_>>()?)?;
        Ok(Self { mixture, report: SamplingReport::default() })
    }

    /// Drops the draws and samples again on all the data, observed ones included. The transforms
    /// relearn their statistics. If members hold different data, the first one's are taken.
    #[cfg(feature = "nuts")]
    pub fn refit(&self, sampler: &Nuts) -> Result<Self> {
        Self::sample(&self.members()[0].evidence()?, sampler)
    }

    /// The members' hyperparameters.
    pub fn draws(&self) -> Draws {
        let rows: Vec<_> = self.members().iter().map(|member| member.params().flat()).collect();
        Draws::from_flat(self.members()[0].params(), &rows)
    }
}

impl<M> Bayesian<M> {
    /// How sampling went.
    pub fn report(&self) -> &SamplingReport {
        &self.report
    }

    /// The mixture alone.
    pub fn into_mixture(self) -> MixtureModel<M> {
        self.mixture
    }

    /// Another mixture of the same draws.
    fn with_mixture(&self, mixture: MixtureModel<M>) -> Self {
        Self { mixture, report: self.report.clone() }
    }
}

impl<M> Deref for Bayesian<M> {
    type Target = MixtureModel<M>;

    fn deref(&self) -> &MixtureModel<M> {
        &self.mixture
    }
}

impl<M: Model> Model for Bayesian<M> {
    fn input_width(&self) -> usize {
        self.mixture.input_width()
    }

    fn output_count(&self) -> usize {
        self.mixture.output_count()
    }

    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        self.mixture.marginals(x, query)
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        self.mixture.joint(x, query)
    }
}

impl<M: Differentiable> Differentiable for Bayesian<M> {
    type Predictor<'m>
        = MixturePredictor<M::Predictor<'m>>
    where
        Self: 'm;

    fn predictor(&self) -> Self::Predictor<'_> {
        self.mixture.predictor()
    }
}

/// Every member takes the new data, and the weights stay equal: the draws are not updated.
impl<M: Condition> Condition for Bayesian<M> {
    fn absorb(&mut self, new: &Observations<'_>) -> Result<()> {
        self.mixture.absorb(new)
    }

    fn conditioned(&self, new: &Observations<'_>) -> Result<Self> {
        Ok(self.with_mixture(self.mixture.conditioned(new)?))
    }
}

impl<M: Condition> Bayesian<M> {
    /// A copy in which each member has taken its own entry of `new`.
    pub fn conditioned_each(&self, new: &[Observations<'_>]) -> Result<Self> {
        Ok(self.with_mixture(self.mixture.conditioned_each(new)?))
    }
}

impl<M: Fantasize> Fantasize for Bayesian<M> {
    fn absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()> {
        self.mixture.absorb_fantasy(fantasy)
    }

    fn joint_ahead(
        &self,
        new: MatRef<'_, f64>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'_>> {
        self.mixture.joint_ahead(new, x, query)
    }
}

impl<M: SamplePaths> SamplePaths for Bayesian<M> {
    fn sample_paths(&self, options: &PathOptions) -> Result<Paths> {
        self.mixture.sample_paths(options)
    }

    fn sample_path(&self, seed: u64) -> Result<Paths> {
        self.mixture.sample_path(seed)
    }
}

impl<M: Subset> Subset for Bayesian<M> {
    fn select_outputs(&self, outputs: &[usize]) -> Result<Self> {
        Ok(self.with_mixture(self.mixture.select_outputs(outputs)?))
    }
}

impl<M: Model + Transfer> Transfer for Bayesian<M> {
    fn export(&self, prefix: &str, state: &mut NamedState) {
        self.mixture.export(prefix, state);
    }

    fn import(&self, prefix: &str, source: &mut Import<'_>) -> Result<Self> {
        Ok(Self { mixture: self.mixture.import(prefix, source)?, report: Default::default() })
    }
}

/// What a file holds of a [`Bayesian`] model whose members have the state `S`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "S: serde::de::DeserializeOwned"))]
pub struct BayesianState<S> {
    members: MixtureState<S>,
    report: SamplingReport,
}

impl<M: Member + Persist> Persist for Bayesian<M> {
    type State = BayesianState<M::State>;
    const KIND: &'static str = "bayesian";

    fn state(&self) -> Self::State {
        BayesianState { members: self.mixture.state(), report: self.report.clone() }
    }

    fn signature(state: &Self::State) -> String {
        MixtureModel::<M>::signature(&state.members)
    }

    fn restore(state: Self::State) -> Result<Self> {
        let mixture = MixtureModel::<M>::restore(state.members)?;
        let layout = mixture.members()[0].params().layout();
        if mixture.members().iter().any(|member| member.params().layout() != layout) {
            return Err(Error::Format { problem: "its members differ in their parameters".into() });
        }
        Ok(Self { mixture, report: state.report })
    }
}

impl<M: Member> fmt::Display for Bayesian<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut medians = self.members()[0].params().clone();
        medians.set_flat(&self.median(|member| member.params().flat()));
        writeln!(f, "Fully Bayesian mixture of {}: {}", self.members().len(), medians.structure())?;
        writeln!(f, "medians over the draws, in the units of the transformed data")?;
        write!(f, "{}{}", medians.summary(), self.report)
    }
}

impl<M: Member> fmt::Debug for Bayesian<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
