use gp_core::Result;
use gp_core::kernel::Kernel;
use gp_core::rows::check_indices;

use super::{KroneckerGp, OutputStructure};
use crate::model::{Model, Subset};

/// The outputs inform each other, so the data of all stay and only the predictions are restricted.
/// Rows to condition on still cover the training outputs.
impl<K: Kernel, O: OutputStructure> Subset for KroneckerGp<K, O> {
    fn select_outputs(&self, outputs: &[usize]) -> Result<Self> {
        check_indices("outputs", outputs, self.output_count())?;
        self.clone().showing(Some(self.columns_of(outputs)))
    }
}

impl<K: Kernel, O: OutputStructure> KroneckerGp<K, O> {
    /// The model whose outputs are these columns of its readout, or all.
    pub(super) fn showing(self, columns: Option<Vec<usize>>) -> Result<Self> {
        let count = self.readout.outputs();
        columns.iter().try_for_each(|columns| check_indices("outputs", columns, count))?;
        let shown = columns.filter(|columns| !columns.iter().copied().eq(0..count));
        Ok(Self { shown, ..self })
    }

    /// The readout's column for an `output`.
    pub(super) fn column_of(&self, output: usize) -> usize {
        self.shown.as_ref().map_or(output, |shown| shown[output])
    }

    pub(super) fn columns_of(&self, outputs: &[usize]) -> Vec<usize> {
        outputs.iter().map(|&output| self.column_of(output)).collect()
    }
}
