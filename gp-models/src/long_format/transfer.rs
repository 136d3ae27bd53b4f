//! Loading a multi-task model by name, and cutting it down to some outputs.

use gp_core::Result;
use gp_core::rows::check_indices;

use super::LongFormat;
use crate::model::{Import, Model, NamedState, Subset, Transfer};

/// Values that are stored by task go by position, so both models should have the same tasks.
impl<M: Transfer> Transfer for LongFormat<M> {
    fn export(&self, prefix: &str, state: &mut NamedState) {
        self.inner.export(prefix, state);
    }

    fn import(&self, prefix: &str, source: &mut Import<'_>) -> Result<Self> {
        Ok(Self { inner: self.inner.import(prefix, source)?, layout: self.layout.clone() })
    }
}

/// The output tasks are restricted, and the data of all tasks stay.
impl<M: Model + Clone> Subset for LongFormat<M> {
    fn select_outputs(&self, outputs: &[usize]) -> Result<Self> {
        check_indices("outputs", outputs, self.output_count())?;
        let ids: Vec<_> = outputs.iter().map(|&output| self.output_tasks()[output]).collect();
        self.clone().with_output_tasks(ids)
    }
}
