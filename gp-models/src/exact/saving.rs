use faer::Mat;
use gp_core::fit::FitReport;
use gp_core::kernel::Kernel;
use gp_core::likelihood::Likelihood;
use gp_core::mean::Mean;
use gp_core::params::Named;
use gp_core::rows::serde_rows;
use gp_core::transform::OutcomeTransforms;
use gp_core::{Real, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Gp, Hyperparameters};
use crate::model::{Import, NamedState, Observations, Persist, Transfer};

/// What a file holds of a [`Gp`]. It does not depend on the precision.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GpState<K, M, L> {
    pub(crate) params: Hyperparameters<K, M, L>,
    pub(crate) outcome: OutcomeTransforms,
    #[serde(with = "serde_rows")]
    x: Mat<f64>,
    y: Vec<f64>,
    y_var: Option<Vec<f64>>,
    report: FitReport,
}

impl<K, M, L, T> Persist for Gp<K, M, L, T>
where
    K: Kernel + Serialize + DeserializeOwned,
    M: Mean + Serialize + DeserializeOwned,
    L: Likelihood + Serialize + DeserializeOwned,
    T: Real,
{
    type State = GpState<K, M, L>;
    const KIND: &'static str = "exact";

    fn state(&self) -> Self::State {
        let data = self.observations();
        GpState {
            params: self.params.clone(),
            outcome: self.outcome.clone(),
            x: data.x().to_owned(),
            y: data.y().col(0).iter().copied().collect(),
            y_var: data.y_var().map(|y_var| y_var.col(0).iter().copied().collect()),
            report: self.report.clone(),
        }
    }

    fn signature(state: &Self::State) -> String {
        state.params.signature()
    }

    fn restore(state: Self::State) -> Result<Self> {
        let mut data = Observations::new(&state.x, &state.y)?;
        if let Some(y_var) = &state.y_var {
            data = data.with_variances(y_var)?;
        }
        Ok(Self { report: state.report, ..Self::from_parts(state.params, state.outcome, &data)? })
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Transfer for Gp<K, M, L, T> {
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
