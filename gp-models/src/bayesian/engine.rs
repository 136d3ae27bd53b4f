//! What an inference engine offers to be sampled, and the exact engine's offer.

use faer::Mat;
use gp_core::covariance::Workspace;
use gp_core::fit::Evidence;
use gp_core::kernel::Kernel;
use gp_core::likelihood::Likelihood;
use gp_core::linalg::{Cholesky, Routines, cast};
use gp_core::mean::Mean;
use gp_core::params::Params;
use gp_core::random::{Rng, normal};
use gp_core::{Real, Result};

use crate::exact::{ExactEvidence, Gp, GpBuilder, Hyperparameters};
use crate::model::{Builder, Configure, KernelRecipe, Model, Observations};

/// An [`Evidence`] that makes a model at its current parameters.
pub trait Engine: Evidence + Clone + Send + Sync {
    /// What it makes.
    type Model: Member;

    /// The model at the current parameters.
    fn into_model(self) -> Result<Self::Model>;
}

/// A model that stands for one draw of its hyperparameters.
pub trait Member: Model + Sized {
    /// Its hyperparameters.
    type Params: Params + Clone;
    /// Its engine.
    type Evidence: Engine<Model = Self>;

    /// The draw.
    fn params(&self) -> &Self::Params;

    /// The evidence of all its data, with the transforms' statistics learned again.
    fn evidence(&self) -> Result<Self::Evidence>;
}

/// A builder whose models a [`BayesianBuilder`](super::BayesianBuilder) can sample.
pub trait MemberBuilder: Builder<Model: Member> + Configure {
    /// The log marginal likelihood of `data` as a function of the hyperparameters.
    fn evidence(self, data: &Observations<'_>) -> Result<<Self::Model as Member>::Evidence>;

    /// A draw from the prior of `model` at its own rows: of the function, and of the noise.
    fn draw_from_prior(model: &Self::Model, rng: &mut Rng) -> Result<[Vec<f64>; 2]>;
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Engine for ExactEvidence<K, M, L, T> {
    type Model = Gp<K, M, L, T>;

    fn into_model(self) -> Result<Self::Model> {
        Self::into_model(self)
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Member for Gp<K, M, L, T> {
    type Params = Hyperparameters<K, M, L>;
    type Evidence = ExactEvidence<K, M, L, T>;

    fn params(&self) -> &Self::Params {
        &self.params
    }

    fn evidence(&self) -> Result<Self::Evidence> {
        let data = self.observations();
        let input = self.params.input.relearned(data.x())?;
        let outcome = self.outcome.relearned(data.x(), data.y())?;
        Self::assemble(Hyperparameters { input, ..self.params.clone() }, outcome, &data)
            .map(ExactEvidence::new)
    }
}

impl<R: KernelRecipe, M: Mean, L: Likelihood, T: Real> MemberBuilder for GpBuilder<R, M, L, T> {
    fn evidence(self, data: &Observations<'_>) -> Result<ExactEvidence<R::Kernel, M, L, T>> {
        Self::evidence(self, data)
    }

    fn draw_from_prior(gp: &Self::Model, rng: &mut Rng) -> Result<[Vec<f64>; 2]> {
        gp.draw_from_prior(rng)
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Gp<K, M, L, T> {
    pub(crate) fn draw_from_prior(&self, rng: &mut Rng) -> Result<[Vec<f64>; 2]> {
        let n = self.data.len();
        let (mut covariance, mut f) = (Mat::<T>::zeros(n, n), vec![0.0; n]);
        self.covariance.fill_lower(&self.points, covariance.as_mut(), &mut Workspace::default());
        self.params.mean.fill(self.data.inputs(), &mut f)?;
        let root = Cholesky::of(covariance.as_ref())?.0.to_matrix();
        let root = cast::<T, f64>(root.as_ref());
        (0..n).for_each(|j| f64::add_scaled(&mut f, normal(rng), root.col_as_slice(j)));
        Ok([f, draw_noise(self.noise_variances().iter().copied(), rng)])
    }
}

/// Independent normal draws with these `variances`.
pub(super) fn draw_noise(variances: impl Iterator<Item = f64>, rng: &mut Rng) -> Vec<f64> {
    variances.map(|variance| variance.sqrt() * normal(rng)).collect()
}
