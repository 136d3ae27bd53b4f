use faer::Mat;
use gp_core::Result;
use gp_core::fit::FitReport;
use gp_core::kernel::Kernel;
use gp_core::params::Named;
use gp_core::rows::{Rows, serde_rows};
use gp_core::transform::OutcomeTransforms;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::data::Given;
use super::evidence::Parts;
use super::{Hyperparameters, KroneckerGp, OutputStructure};
use crate::model::{Import, NamedState, Persist, Transfer};

/// What a file holds of a [`KroneckerGp`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KroneckerState<K, O> {
    params: Hyperparameters<K, O>,
    outcome: OutcomeTransforms,
    #[serde(with = "serde_rows")]
    x: Mat<f64>,
    /// A gap is `null`.
    y: Vec<Vec<Option<f64>>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    subset: Option<Vec<usize>>,
    report: FitReport,
}

impl<K, O> Persist for KroneckerGp<K, O>
where
    K: Kernel + Serialize + DeserializeOwned,
    O: OutputStructure + Serialize + DeserializeOwned,
{
    type State = KroneckerState<K, O>;
    const KIND: &'static str = O::KIND;

    fn state(&self) -> Self::State {
        let observed = |&y: &f64| (!y.is_nan()).then_some(y);
        KroneckerState {
            params: self.params().clone(),
            outcome: self.outcome_transforms().clone(),
            x: self.x().to_owned(),
            y: self.y().row_iter().map(|row| row.iter().map(observed).collect()).collect(),
            subset: self.shown.clone(),
            report: self.report.clone(),
        }
    }

    fn signature(state: &Self::State) -> String {
        state.params.signature()
    }

    fn restore(state: Self::State) -> Result<Self> {
        let with_nan = |row: &Vec<Option<f64>>| row.iter().map(|y| y.unwrap_or(f64::NAN)).collect();
        let y: Vec<Vec<f64>> = state.y.iter().map(with_nan).collect();
        let y = y.table("y")?;
        let given = Given::new(state.x.as_ref(), y.view(), O::ALLOWS_GAPS)?;
        let model = Parts::new(state.params, state.outcome, given)?.into_model()?;
        Self { report: state.report, ..model }.showing(state.subset)
    }
}

impl<K: Kernel, O: OutputStructure> Transfer for KroneckerGp<K, O> {
    fn export(&self, prefix: &str, state: &mut NamedState) {
        state.add_params(prefix, self.params());
        state.add_input_statistics(prefix, &self.params().input);
        state.add_outcome_statistics(prefix, self.outcome_transforms());
    }

    fn import(&self, prefix: &str, source: &mut Import<'_>) -> Result<Self> {
        let (given, mut params) = (self.parts.data.given(), self.params().clone());
        params.input = source.input_transforms(prefix, &params.input, given.x)?;
        source.read_params(prefix, &mut params)?;
        let outcome = source.outcome_transforms(prefix, &self.parts.outcome, given.x, given.y)?;
        self.rebuilt(params, outcome, given)
    }
}
