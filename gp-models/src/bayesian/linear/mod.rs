//! A linear model in weight space (Rasmussen and Williams 2006, section 2.1).

mod evidence;
mod predict;
mod sums;

use std::fmt;
use std::sync::Arc;

pub use evidence::{LinearBuilder, LinearEvidence};
use faer::{Mat, MatRef};
use gp_core::kernel::{Columns, Kernel, SparseLinear};
use gp_core::likelihood::Likelihood;
use gp_core::linalg::{Routines, check_memory};
use gp_core::mean::ConstantMean;
use gp_core::params::Named;
use gp_core::prior::Normal;
use gp_core::random::normal;
use gp_core::rows::{check_indices, serde_rows};
use gp_core::transform::OutcomeTransforms;
use gp_core::{Error, Result};
pub use predict::LinearPredictor;
use serde::{Deserialize, Serialize};
use sums::{Design, Slopes, Sums};

use super::BayesianNoise;
use crate::exact::Hyperparameters;
use crate::fantasy::{Fantasize, Fantasy};
use crate::model::{Condition, Import, NamedState, Observations, Persist, Subset, Transfer};
use crate::paths::{PathOptions, Paths, SamplePaths};

/// The hyperparameters of a [`LinearGp`].
pub type LinearParams = Hyperparameters<SparseLinear, ConstantMean<Normal>, BayesianNoise>;

/// The GP with a [`SparseLinear`] kernel, held as the posterior of its `d` slopes: a member of a
/// [`BayesianLinearGp`](crate::models::BayesianLinearGp). Beside the data, it holds
/// `2 d²` numbers, and a prediction costs `d²` operations.
#[derive(Clone)]
pub struct LinearGp {
    params: LinearParams,
    outcome: OutcomeTransforms,
    data: Arc<Given>,
    sums: Sums,
    slopes: Slopes,
}

/// The data on the user's scale.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Given {
    #[serde(with = "serde_rows")]
    x: Mat<f64>,
    y: Vec<f64>,
    y_var: Option<Vec<f64>>,
}

impl Given {
    /// The rows of `old`, if any, then those of `new`.
    fn joined(old: Option<&Self>, new: &Observations<'_>) -> Self {
        let n = old.map_or(0, |old| old.y.len());
        let entry = |i: usize, j| {
            old.filter(|_| i < n).map_or_else(|| new.x()[(i - n, j)], |old| old.x[(i, j)])
        };
        let column = |old: Option<&Vec<f64>>, new: MatRef<'_, f64>| {
            old.into_iter().flatten().chain(new.col(0).iter()).copied().collect()
        };
        Self {
            x: Mat::from_fn(n + new.len(), new.x().ncols(), entry),
            y: column(old.map(|old| &old.y), new.y()),
            y_var: new.y_var().map(|new| column(old.and_then(|old| old.y_var.as_ref()), new)),
        }
    }
}

impl LinearGp {
    /// Checks the parts against each other and sums the data, leaving the slopes to solve for.
    fn assemble(
        mut params: LinearParams,
        outcome: OutcomeTransforms,
        data: &Observations<'_>,
    ) -> Result<(Self, Design)> {
        params.input.check()?;
        outcome.check()?;
        data.require_data()?;
        data.require_shape(params.input.input_width(), 1)?;
        let width = params.input.output_width();
        let mut roles = params.kernel.roles(width)?;
        check_memory::<f64>("a linear model", 4 * (width as u128).pow(2), "pass fewer columns")?;
        params.likelihood.attach(Columns::new(&mut roles), data.len(), data.y_var().is_some())?;
        if params.likelihood.noise.is_some() && data.y_var().is_some() {
            return Err(Error::option("y_var", "a linear model cannot infer noise on top of it"));
        }
        params.validate()?;
        let (design, mut sums) = (Design::new(data, &params, &outcome)?, Sums::empty(width));
        sums.add(&design);
        let data = Arc::new(Given::joined(None, data));
        Ok((Self { params, outcome, data, sums, slopes: Slopes::default() }, design))
    }

    fn from_parts(
        params: LinearParams,
        outcome: OutcomeTransforms,
        data: &Observations<'_>,
    ) -> Result<Self> {
        let (mut gp, _) = Self::assemble(params, outcome, data)?;
        gp.slopes.solve(&gp.sums, &gp.params).map(|()| gp)
    }

    /// The hyperparameters, on the scale of the transformed data.
    pub fn params(&self) -> &LinearParams {
        &self.params
    }

    /// The data, as they were given.
    pub fn observations(&self) -> Observations<'_> {
        let Given { x, y, y_var } = &*self.data;
        let column = |values| MatRef::from_column_major_slice(values, y.len(), 1);
        Observations::trusted(x.as_ref(), column(y), y_var.as_deref().map(column))
    }

    /// The posterior mean of each slope, between transformed inputs and outcomes.
    pub fn slopes(&self) -> &[f64] {
        &self.slopes.mean
    }

    /// The log marginal likelihood of the transformed outcomes.
    pub fn log_likelihood(&self) -> f64 {
        self.slopes.log_likelihood
    }

    /// [`Self::log_likelihood`] plus the log priors.
    pub fn log_posterior(&self) -> f64 {
        self.log_likelihood() + self.params.log_prior()
    }
}

/// `k` rows cost `O(k d² + d³)`, and a copy of the data.
impl Condition for LinearGp {
    fn absorb(&mut self, new: &Observations<'_>) -> Result<()> {
        if new.len() == 0 {
            return Ok(());
        }
        new.require_shape(self.params.input.input_width(), 1)?;
        if self.data.y_var.is_some() != new.y_var().is_some() {
            let problem = match new.y_var() {
                None => "a model with known noise needs the new variances",
                Some(_) => "this model infers its noise and takes no variances",
            };
            return Err(Error::option("y_var", problem));
        }
        let (mut sums, mut slopes) = (self.sums.clone(), Slopes::default());
        sums.add(&Design::new(new, &self.params, &self.outcome)?);
        slopes.solve(&sums, &self.params)?;
        let data = Arc::new(Given::joined(Some(&self.data), new));
        (self.sums, self.slopes, self.data) = (sums, slopes, data);
        Ok(())
    }
}

impl Fantasize for LinearGp {
    fn absorb_fantasy(&mut self, fantasy: &Fantasy) -> Result<()> {
        fantasy.add_to(self, self.data.y_var.is_some())
    }
}

/// A path is a draw of the slopes, so it is exact and needs no Fourier features.
impl SamplePaths for LinearGp {
    fn sample_paths(&self, options: &PathOptions) -> Result<Paths> {
        let Slopes { deviations, factor, whitened, .. } = &self.slopes;
        let paths = Paths::linear(deviations.len(), options, &mut |slopes, rng| {
            slopes.fill_with(|| normal(rng));
            factor.solve_upper(slopes);
            f64::add_scaled(slopes, 1.0, whitened);
            f64::multiply(slopes, deviations);
            self.params.mean.constant.value() - SparseLinear::CENTRE * f64::total(slopes)
        })?;
        paths
            .with_input_transforms(self.params.input.clone())?
            .with_outcome_transforms(self.outcome.clone())
    }
}

impl Subset for LinearGp {
    fn select_outputs(&self, outputs: &[usize]) -> Result<Self> {
        check_indices("outputs", outputs, 1).map(|()| self.clone())
    }
}

impl Transfer for LinearGp {
    fn export(&self, prefix: &str, state: &mut NamedState) {
        state.add_params(prefix, &self.params);
        state.add_input_statistics(prefix, &self.params.input);
        state.add_outcome_statistics(prefix, &self.outcome);
    }

    fn import(&self, prefix: &str, source: &mut Import<'_>) -> Result<Self> {
        let (data, mut params) = (self.observations(), self.params.clone());
        params.input = source.input_transforms(prefix, &params.input, data.x())?;
        source.read_params(prefix, &mut params)?;
        let outcome = source.outcome_transforms(prefix, &self.outcome, data.x(), data.y())?;
        Self::from_parts(params, outcome, &data)
    }
}

/// What a file holds of a [`LinearGp`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinearState {
    params: LinearParams,
    outcome: OutcomeTransforms,
    data: Arc<Given>,
}

impl Persist for LinearGp {
    type State = LinearState;
    const KIND: &'static str = "linear";

    fn state(&self) -> LinearState {
        let Self { params, outcome, data, .. } = self;
        LinearState { params: params.clone(), outcome: outcome.clone(), data: Arc::clone(data) }
    }

    fn signature(state: &LinearState) -> String {
        state.params.signature()
    }

    fn restore(LinearState { params, outcome, data: given }: LinearState) -> Result<Self> {
        let mut data = Observations::new(&given.x, &given.y)?;
        if let Some(y_var) = &given.y_var {
            data = data.with_variances(y_var)?;
        }
        Self::from_parts(params, outcome, &data)
    }
}

impl fmt::Display for LinearGp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rows, width) = self.data.x.shape();
        writeln!(f, "Linear model of {rows} x {width}, in the units of the transformed data")?;
        write!(f, "{}log posterior {:.4}", self.params.summary(), self.log_posterior())
    }
}

impl fmt::Debug for LinearGp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
