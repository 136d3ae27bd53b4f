use std::ops::Range;
use std::sync::Arc;

use faer::{Mat, MatMut, MatRef};
use gp_core::rows::Rows;
use gp_core::{Error, Result};

use super::{Deterministic, Function, Shape};

type Members = dyn Fn(MatRef<'_, f64>, Range<usize>) -> Result<Mat<f64>> + Send + Sync;

/// A caller's closure as a [`Function`]. It has no derivatives; for those, implement
/// [`Smooth`](super::Smooth) on a type of your own.
#[derive(Clone)]
pub struct Closure {
    shape: Shape,
    members: Arc<Members>,
}

impl Deterministic<Closure> {
    /// The model of a `function` from `q x inputs` points to `q x outputs` values. A result of
    /// another shape, or one that is not finite, is an error of the query that met it. A long query
    /// may come in several calls.
    ///
    /// ```
    /// use gp_models::prelude::*;
    ///
    /// let area = Deterministic::from_fn(2, 1, |x| x.row_iter().map(|x| x[0] * x[1]).collect::<Vec<_>>())?;
    /// assert_eq!(area.predict(&[[2.0, 3.0]])?.mean(), [6.0]);
    /// # Ok::<(), gp_models::Error>(())
    /// ```
    pub fn from_fn<Y: Rows>(
        inputs: usize,
        outputs: usize,
        function: impl Fn(MatRef<'_, f64>) -> Y + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::ensemble(inputs, outputs, 1, move |_, x| function(x))
    }

    /// The ensemble of this many `members`, of equal weight. `function` takes a member's index and
    /// `q x inputs` points, and returns that member's `q x outputs` values.
    pub fn ensemble<Y: Rows>(
        inputs: usize,
        outputs: usize,
        members: usize,
        function: impl Fn(usize, MatRef<'_, f64>) -> Y + Send + Sync + 'static,
    ) -> Result<Self> {
        let gather = move |x: MatRef<'_, f64>, members: Range<usize>| {
            let mut values = Mat::zeros(x.nrows() * outputs, members.len());
            for (column, member) in members.enumerate() {
                let own = function(member, x);
                let own = own.checked("values", outputs)?;
                Error::check_size("values", "rows", x.nrows(), own.view().nrows())?;
                let entries = values.col_as_slice_mut(column);
                MatMut::from_row_major_slice_mut(entries, x.nrows(), outputs).copy_from(own.view());
            }
            Ok(values)
        };
        Self::new(Closure { shape: Shape { inputs, outputs, members }, members: Arc::new(gather) })
    }
}

impl Function for Closure {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn values(&self, x: MatRef<'_, f64>, members: Range<usize>) -> Result<Mat<f64>> {
        (self.members)(x, members)
    }
}
