use faer::Mat;
use gp_core::fit::FitReport;
use gp_core::kernel::Kernel;
use gp_core::mean::Mean;
use gp_core::params::Named;
use gp_core::transform::OutcomeTransforms;
use gp_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::algebra::{below, below_mut};
use super::{ElboParameters, Hyperparameters, Response, VariationalGp, Whitened};
use crate::model::{Import, NamedState, Persist, Transfer};

/// What a file holds of a [`VariationalGp`]: no training rows, so its size does not grow with them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VariationalState<K, M, L> {
    params: Hyperparameters<K, M, L>,
    outcome: OutcomeTransforms,
    jitter: f64,
    q: Vec<SavedWhitened>,
    rows: usize,
    bounds: Vec<f64>,
    report: FitReport,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct SavedWhitened {
    mean_field: bool,
    mean: Vec<f64>,
    /// Each column from the diagonal down; under mean field, its diagonal entry alone.
    root: Vec<Vec<f64>>,
}

impl SavedWhitened {
    fn of(q: &Whitened) -> Self {
        let kept = |column: &[f64]| column[..if q.mean_field { 1 } else { column.len() }].to_vec();
        let root = (0..q.mean.len()).map(|j| kept(below(&q.root, j))).collect();
        Self { mean_field: q.mean_field, mean: q.mean.clone(), root }
    }

    fn read(&self, order: usize) -> Result<Whitened> {
        Error::check_size("variational_mean", "entries", order, self.mean.len())?;
        Error::check_size("variational_chol", "columns", order, self.root.len())?;
        self.root.iter().enumerate().try_for_each(|(j, column)| {
            let len = if self.mean_field { 1 } else { order - j };
            Error::check_size("variational_chol", "entries", len, column.len())
        })?;
        let mut root = Mat::zeros(order, order);
        for (j, column) in self.root.iter().enumerate() {
            below_mut(&mut root, j)[..column.len()].copy_from_slice(column);
        }
        Whitened::new(self.mean.clone(), root.as_ref(), self.mean_field)
    }
}

impl<K, M, L> Persist for VariationalGp<K, M, L>
where
    K: Kernel + Serialize + DeserializeOwned,
    M: Mean + Serialize + DeserializeOwned,
    L: Response + Serialize + DeserializeOwned,
{
    type State = VariationalState<K, M, L>;
    const KIND: &'static str = "variational";

    fn state(&self) -> Self::State {
        VariationalState {
            params: self.params.clone(),
            outcome: self.outcome.clone(),
            jitter: self.jitter,
            q: self.q.iter().map(SavedWhitened::of).collect(),
            rows: self.rows,
            bounds: self.bounds.clone(),
            report: self.report.clone(),
        }
    }

    fn signature(state: &Self::State) -> String {
        state.params.signature()
    }

    fn restore(state: Self::State) -> Result<Self> {
        let VariationalState { params, outcome, jitter, q, rows, bounds, report } = state;
        Error::check_size("q", "outputs", params.outputs.len(), q.len())?;
        Error::check_size("bounds", "outputs", q.len(), bounds.len())?;
        let order = params.inducing().nrows();
        let model = Self::from_parts(params, outcome, jitter, |output| q[output].read(order))?;
        Ok(Self { rows, bounds, report, ..model })
    }
}

/// The model keeps no rows, so `q` moves with the parameters, under the names of
/// [`ElboParameters`]. The result counts as having seen none; [`VariationalGp::collapsed`] finds
/// its `q` on other data.
impl<K: Kernel, M: Mean, L: Response> Transfer for VariationalGp<K, M, L> {
    fn export(&self, prefix: &str, state: &mut NamedState) {
        state.add_params(prefix, &self.all_params());
        state.add_input_statistics(prefix, &self.params.input);
        state.add_outcome_statistics(prefix, &self.outcome);
    }

    fn import(&self, prefix: &str, source: &mut Import<'_>) -> Result<Self> {
        let mut all = self.all_params();
        all.model.input = source.input_statistics(prefix, all.model.input)?;
        source.read_params(prefix, &mut all)?;
        let outcome = source.outcome_statistics(prefix, self.outcome.clone())?;
        let ElboParameters { model, q } = all;
        Self::from_parts(model, outcome, self.jitter, |output| q[output].read(&self.q[output]))
    }
}
