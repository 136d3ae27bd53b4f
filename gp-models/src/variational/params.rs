use std::ops::{Deref, DerefMut};

use faer::MatRef;
use gp_core::params::{Entry, EntryMut, ParamVec, Params, Path};
use gp_core::transform::InputTransforms;
use serde::{Deserialize, Serialize};

/// The parameters of a [`VariationalGp`](super::VariationalGp), other than `q`.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(transparent)]
pub struct Hyperparameters<K, M, L> {
    /// What each output has of its own.
    #[param(flatten)]
    pub outputs: Outputs<Output<K, M, L>>,
    /// The inducing points in the transformed input space, one row after another.
    pub inducing_points: ParamVec,
    /// The input transforms, some of which have parameters.
    pub input: InputTransforms,
}

/// The components of one output.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(transparent)]
pub struct Output<K, M, L> {
    /// The kernel.
    pub kernel: K,
    /// The prior mean.
    pub mean: M,
    /// The distribution of an outcome given the latent function.
    pub likelihood: L,
}

impl<K, M, L> Hyperparameters<K, M, L> {
    /// The inducing points as rows.
    pub(super) fn inducing(&self) -> MatRef<'_, f64> {
        let (values, width) = (self.inducing_points.values(), self.input.output_width().max(1));
        MatRef::from_row_major_slice(
            &values[..values.len() / width * width],
            values.len() / width,
            width,
        )
    }
}

/// A value for each output. Several have their parameters under `outputs.<j>`; one has no prefix.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Outputs<P>(pub(super) Vec<P>);

impl<P> Deref for Outputs<P> {
    type Target = [P];
    fn deref(&self) -> &[P] {
        &self.0
    }
}

impl<P> DerefMut for Outputs<P> {
    fn deref_mut(&mut self) -> &mut [P] {
        &mut self.0
    }
}

impl<P: Params> Params for Outputs<P> {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn visit(&self, path: &Path<'_>, visitor: &mut impl FnMut(&Path<'_>, Entry<'_>)) {
        match &self[..] {
            [only] => only.visit(path, visitor),
            _ => self.0.visit(&path.field("outputs"), visitor),
        }
    }

    fn visit_mut(&mut self, path: &Path<'_>, visitor: &mut impl FnMut(&Path<'_>, EntryMut<'_>)) {
        match &mut self[..] {
            [only] => only.visit_mut(path, visitor),
            _ => self.0.visit_mut(&path.field("outputs"), visitor),
        }
    }

    fn add_log_prior(&self, gradient: &mut [f64]) -> f64 {
        self.0.add_log_prior(gradient)
    }

    fn structure(&self) -> String {
        self.0.structure()
    }
}
