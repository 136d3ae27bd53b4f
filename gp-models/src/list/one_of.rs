use std::fmt;

use faer::MatRef;
use gp_core::Result;
use serde::{Deserialize, Serialize};

use crate::fantasy::{Fantasize, Fantasy};
use crate::model::{
    Condition, Differentiable, Import, Marginal, Model, NamedState, Observations, Persist,
    Prediction, Predictor, Query, Subset, Transfer,
};
use crate::paths::{PathOptions, Paths, SamplePaths};
use crate::posterior::Posterior;

/// A model of one of two types, with every ability that both have. Nest it for more.
///
/// [`ModelList::new`](super::ModelList::new) makes these of a tuple.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OneOf<A, B> {
    /// One of the first type.
    First(A),
    /// One of the second type.
    Second(B),
}

/// The same expression for either variant.
macro_rules! either {
    ($value:expr, $inner:ident => $body:expr) => {
        match $value {
            OneOf::First($inner) => $body,
            OneOf::Second($inner) => $body,
        }
    };
}

/// [`either!`], keeping the result in the same variant.
macro_rules! same_side {
    ($value:expr, $inner:ident => $body:expr) => {
        match $value {
            OneOf::First($inner) => OneOf::First($body),
            OneOf::Second($inner) => OneOf::Second($body),
        }
    };
}

impl<A: Model, B: Model> Model for OneOf<A, B> {
    fn input_width(&self) -> usize {
        either!(self, model => model.input_width())
    }

    fn output_count(&self) -> usize {
        either!(self, model => model.output_count())
    }

    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        either!(self, model => model.marginals(x, query))
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        either!(self, model => model.joint(x, query))
    }

    fn joints(&self, sets: &[MatRef<'_, f64>], query: &Query) -> Result<Vec<Posterior<'static>>> {
        either!(self, model => model.joints(sets, query))
    }
}

impl<A: Differentiable, B: Differentiable> Differentiable for OneOf<A, B> {
    type Predictor<'m>
        = OneOf<A::Predictor<'m>, B::Predictor<'m>>
    where
        Self: 'm;

    fn predictor(&self) -> Self::Predictor<'_> {
        same_side!(self, model => model.predictor())
    }
}

impl<A: Predictor, B: Predictor> Predictor for OneOf<A, B> {
    fn at(&mut self, x: &[f64]) -> Result<Marginal> {
        either!(self, predictor => predictor.at(x))
    }

    fn with_gradients(
        &mut self,
        x: &[f64],
        mean_gradient: &mut [f64],
        variance_gradient: &mut [f64],
    ) -> Result<Marginal> {
        either!(self, predictor => predictor.with_gradients(x, mean_gradient, variance_gradient))
    }

    fn select_output(&mut self, output: usize) -> Result<()> {
        either!(self, predictor => predictor.select_output(output))
    }
}

impl<A: Condition, B: Condition> Condition for OneOf<A, B> {
    fn absorb(&mut self, new: &Observations<'_>) -> Result<()> {
        either!(self, model => model.absorb(new))
    }

    fn conditioned(&self, new: &Observations<'_>) -> Result<Self> {
        Ok(same_side!(self, model => model.conditioned(new)?))
    }
}

impl<A: Fantasize, B: Fantasize> Fantasize for OneOf<A, B> {
    fn absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()> {
        either!(self, model => model.absorb_fantasy(fantasy))
    }

    fn joint_ahead(
        &self,
        new: MatRef<'_, f64>,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<Posterior<'_>> {
        either!(self, model => model.joint_ahead(new, x, query))
    }
}

impl<A: SamplePaths, B: SamplePaths> SamplePaths for OneOf<A, B> {
    fn sample_paths(&self, options: &PathOptions) -> Result<Paths> {
        either!(self, model => model.sample_paths(options))
    }

    fn sample_path(&self, seed: u64) -> Result<Paths> {
        either!(self, model => model.sample_path(seed))
    }
}

impl<A: Subset, B: Subset> Subset for OneOf<A, B> {
    fn select_outputs(&self, outputs: &[usize]) -> Result<Self> {
        Ok(same_side!(self, model => model.select_outputs(outputs)?))
    }

    fn has_independent_outputs(&self) -> bool {
        either!(self, model => model.has_independent_outputs())
    }
}

impl<A: Persist, B: Persist> Persist for OneOf<A, B> {
    type State = OneOf<A::State, B::State>;
    const KIND: &'static str = "one_of";

    fn state(&self) -> Self::State {
        same_side!(self, model => model.state())
    }

    fn signature(state: &Self::State) -> String {
        match state {
            OneOf::First(state) => format!("{}({})", A::KIND, A::signature(state)),
            OneOf::Second(state) => format!("{}({})", B::KIND, B::signature(state)),
        }
    }

    fn restore(state: Self::State) -> Result<Self> {
        Ok(same_side!(state, state => Persist::restore(state)?))
    }
}

impl<A: Transfer, B: Transfer> Transfer for OneOf<A, B> {
    fn export(&self, prefix: &str, state: &mut NamedState) {
        either!(self, model => model.export(prefix, state))
    }

    fn import(&self, prefix: &str, source: &mut Import<'_>) -> Result<Self> {
        Ok(same_side!(self, model => model.import(prefix, source)?))
    }
}

impl<A: fmt::Display, B: fmt::Display> fmt::Display for OneOf<A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        either!(self, model => model.fmt(f))
    }
}
