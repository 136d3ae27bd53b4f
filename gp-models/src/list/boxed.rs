use std::any::Any;
use std::fmt;

use faer::MatRef;
use gp_core::Result;

use crate::fantasy::{Fantasize, Fantasy};
use crate::model::{
    Condition, Differentiable, Marginal, Model, Observations, Prediction, Predictor, Query,
};
use crate::posterior::Posterior;

/// A model whose type is decided at run time, and which keeps its gradients, conditioning and
/// fantasies. The only cost is one indirect call an operation.
///
/// It cannot be saved: loading needs the code for the model's kernel, which exists only for the
/// types that a program names. [`OneOf`](super::OneOf) names them, and can be. For predictions
/// alone, `Box<dyn Model>` takes any model.
pub struct BoxedModel(Box<dyn Erased>);

trait Erased: Model + fmt::Display + Any {
    fn boxed_clone(&self) -> BoxedModel;
    fn boxed_predictor(&self) -> Box<dyn Predictor + Send + '_>;
    fn boxed_conditioned(&self, new: &Observations<'_>) -> Result<BoxedModel>;
    fn boxed_absorb(&mut self, new: &Observations<'_>) -> Result<()>;
    fn boxed_absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()>;
    fn boxed_joint_ahead(
        &self,
        new: MatRef<'_, f64>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'_>>;
}

impl<M: Differentiable + Fantasize + fmt::Display + 'static> Erased for M {
    fn boxed_clone(&self) -> BoxedModel {
        BoxedModel::new(self.clone())
    }

    fn boxed_predictor(&self) -> Box<dyn Predictor + Send + '_> {
        Box::new(self.predictor())
    }

    fn boxed_conditioned(&self, new: &Observations<'_>) -> Result<BoxedModel> {
        self.conditioned(new).map(BoxedModel::new)
    }

    fn boxed_absorb(&mut self, new: &Observations<'_>) -> Result<()> {
        self.absorb(new)
    }

    fn boxed_absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()> {
        self.absorb_fantasy(fantasy)
    }

    fn boxed_joint_ahead(
        &self,
        new: MatRef<'_, f64>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'_>> {
        self.joint_ahead(new, x, query)
    }
}

impl BoxedModel {
    /// Hides the type of `model`.
    pub fn new(model: impl Differentiable + Fantasize + fmt::Display + 'static) -> Self {
        Self(Box::new(model))
    }

    /// The model, if it is an `M`.
    pub fn downcast<M: 'static>(&self) -> Option<&M> {
        (&*self.0 as &dyn Any).downcast_ref()
    }
}

impl Clone for BoxedModel {
    fn clone(&self) -> Self {
        (*self.0).boxed_clone()
    }
}

impl Model for BoxedModel {
    fn input_width(&self) -> usize {
        self.0.input_width()
    }

    fn output_count(&self) -> usize {
        self.0.output_count()
    }

    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        self.0.marginals(x, query)
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        self.0.joint(x, query)
    }

    fn joints(&self, sets: &[MatRef<'_, f64>], query: &Query) -> Result<Vec<Posterior<'static>>> {
        self.0.joints(sets, query)
    }
}

impl Differentiable for BoxedModel {
    type Predictor<'m> = Box<dyn Predictor + Send + 'm>;

    fn predictor(&self) -> Self::Predictor<'_> {
        (*self.0).boxed_predictor()
    }
}

impl<P: Predictor + ?Sized> Predictor for Box<P> {
    fn at(&mut self, x: &[f64]) -> Result<Marginal> {
        P::at(self, x)
    }

    fn with_gradients(
        &mut self,
        x: &[f64],
        mean_gradient: &mut [f64],
        variance_gradient: &mut [f64],
    ) -> Result<Marginal> {
        P::with_gradients(self, x, mean_gradient, variance_gradient)
    }

    fn select_output(&mut self, output: usize) -> Result<()> {
        P::select_output(self, output)
    }
}

impl Condition for BoxedModel {
    fn absorb(&mut self, new: &Observations<'_>) -> Result<()> {
        (*self.0).boxed_absorb(new)
    }

    fn conditioned(&self, new: &Observations<'_>) -> Result<Self> {
        (*self.0).boxed_conditioned(new)
    }
}

impl Fantasize for BoxedModel {
    fn absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()> {
        (*self.0).boxed_absorb_fantasy(fantasy)
    }

    fn joint_ahead(
        &self,
        new: MatRef<'_, f64>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'_>> {
        (*self.0).boxed_joint_ahead(new, x, query)
    }
}

impl fmt::Display for BoxedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for BoxedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
