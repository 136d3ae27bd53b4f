use faer::Mat;
use gp_core::fit::FitReport;
use gp_core::kernel::Kernel;
use gp_core::likelihood::Likelihood;
use gp_core::mean::Mean;
use gp_core::params::Named;
use gp_core::rows::serde_rows;
use gp_core::transform::OutcomeTransforms;
use gp_core::{Error, Real, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{MultiOutputEvidence, MultiOutputGp, MultiOutputParams};
use crate::model::{Import, NamedState, Observations, Persist, Transfer};

/// What a file holds of a [`MultiOutputGp`]. It does not depend on the precision.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MultiOutputState<K, M, L> {
    params: MultiOutputParams<K, M, L>,
    outcome: OutcomeTransforms,
    #[serde(with = "serde_rows")]
    x: Mat<f64>,
    #[serde(with = "serde_rows")]
    y: Mat<f64>,
    y_var: Option<Vec<Vec<f64>>>,
    report: FitReport,
    output_reports: Vec<FitReport>,
}

impl<K, M, L, T> Persist for MultiOutputGp<K, M, L, T>
where
    K: Kernel + Serialize + DeserializeOwned,
    M: Mean + Serialize + DeserializeOwned,
    L: Likelihood + Serialize + DeserializeOwned,
    T: Real,
{
    type State = MultiOutputState<K, M, L>;
    const KIND: &'static str = "multi_output";

    fn state(&self) -> Self::State {
        let data = self.dataset();
        let rows = |all: faer::MatRef<'_, f64>| {
            all.row_iter().map(|row| row.iter().copied().collect()).collect()
        };
        MultiOutputState {
            params: self.params(),
            outcome: self.outcome.clone(),
            x: data.x().to_owned(),
            y: data.y().to_owned(),
            y_var: data.y_var().map(rows),
            report: self.report.clone(),
            output_reports: self.outputs().iter().map(|gp| gp.report.clone()).collect(),
        }
    }

    fn signature(state: &Self::State) -> String {
        let mut signatures: Vec<_> = state.params.outputs.iter().map(Named::signature).collect();
        signatures.dedup();
        signatures.join("; ")
    }

    fn restore(state: Self::State) -> Result<Self> {
        let mut data = Observations::new(&state.x, &state.y)?;
        if let Some(y_var) = &state.y_var {
            data = data.with_variances(y_var)?;
        }
        let reports = state.output_reports;
        Error::check_size("output_reports", "entries", data.y().ncols(), reports.len())?;
        let mut model =
            MultiOutputEvidence::new(state.params, state.outcome, &data)?.into_model()?;
        model.list.members_mut().iter_mut().zip(reports).for_each(|(gp, own)| gp.report = own);
        Ok(Self { report: state.report, ..model })
    }
}

impl<K: Kernel, M: Mean, L: Likelihood, T: Real> Transfer for MultiOutputGp<K, M, L, T> {
    fn export(&self, prefix: &str, state: &mut NamedState) {
        state.add_params(prefix, &self.params());
        state.add_input_statistics(prefix, self.input_transforms());
        state.add_outcome_statistics(prefix, &self.outcome);
    }

    fn import(&self, prefix: &str, source: &mut Import<'_>) -> Result<Self> {
        let (data, mut params) = (self.dataset(), self.params());
        params.input = source.input_transforms(prefix, &params.input, data.x())?;
        source.read_params(prefix, &mut params)?;
        let outcome = source.outcome_transforms(prefix, &self.outcome, data.x(), data.y())?;
        MultiOutputEvidence::new(params, outcome, &data.observations())?.into_model()
    }
}
