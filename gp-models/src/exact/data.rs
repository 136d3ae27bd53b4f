use faer::{Mat, MatRef};
use gp_core::kernel::Inputs;
use gp_core::likelihood::Observed;
use gp_core::transform::{InputTransforms, OutcomeTransforms, Phase, Trace};
use gp_core::{Error, Result};

use crate::model::Observations;

/// A model's rows, as given and as transformed. Tables hold one row after another.
#[derive(Clone)]
pub(crate) struct Data {
    raw_x: Vec<f64>,
    raw_width: usize,
    raw_y: Vec<f64>,
    raw_y_var: Option<Vec<f64>>,
    /// By columns, the order in which kernels prepare points.
    x: Mat<f64>,
    is_transformed: bool,
    pub(crate) z: Vec<f64>,
    known: Option<Vec<f64>>,
    /// The stages of `x`, kept only if the transforms have parameters to differentiate.
    pub(super) trace: Trace,
}

impl Data {
    pub(crate) fn new(
        data: &Observations<'_>,
        input: &InputTransforms,
        outcome: &OutcomeTransforms,
    ) -> Result<Self> {
        if input.copies(Phase::Training) != 1 {
            return Err(Error::option("input_transform", "it makes several training rows of one"));
        }
        let column = |table: MatRef<'_, f64>| table.col(0).iter().copied().collect::<Vec<_>>();
        let (z, known) = outcome.apply(data.x(), data.y(), data.y_var())?;
        let mut transformed = Self {
            raw_x: data.x().row_iter().flat_map(|row| row.iter().copied()).collect(),
            raw_width: data.x().ncols(),
            raw_y: column(data.y()),
            raw_y_var: data.y_var().map(column),
            x: Mat::zeros(data.len(), input.output_width()),
            is_transformed: !input.steps().is_empty(),
            z: column(z.as_ref()),
            known: known.map(|known| column(known.as_ref())),
            trace: Trace::default(),
        };
        transformed.transform_inputs(input)?;
        transformed.trace = Trace::default();
        Ok(transformed)
    }

    pub(super) fn transform_inputs(&mut self, input: &InputTransforms) -> Result<()> {
        let raw = MatRef::from_row_major_slice(&self.raw_x, self.raw_y.len(), self.raw_width);
        input.apply(raw, Phase::Training, &mut self.trace)?;
        self.x.copy_from(self.trace.output());
        Ok(())
    }

    pub(crate) fn len(&self) -> usize {
        self.raw_y.len()
    }

    pub(crate) fn raw_x(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.raw_x, self.len(), self.raw_width)
    }

    pub(crate) fn inputs(&self) -> Inputs<'_> {
        let x = self.x.as_ref();
        Inputs::transformed(x, if self.is_transformed { self.raw_x() } else { x })
    }

    pub(crate) fn observed<'a>(&'a self, diagonal: &'a [f64]) -> Observed<'a> {
        Observed { x: self.inputs(), first: 0, known: self.known.as_deref(), diagonal }
    }

    pub(super) fn observations(&self) -> Observations<'_> {
        let column = |values| MatRef::from_column_major_slice(values, self.len(), 1);
        Observations::trusted(
            self.raw_x(),
            column(&self.raw_y),
            self.raw_y_var.as_deref().map(column),
        )
    }

    pub(super) fn append(&mut self, new: &Self) {
        let n = self.len();
        self.x.resize_with(n + new.len(), self.x.ncols(), |i, j| new.x[(i - n, j)]);
        self.raw_x.extend(&new.raw_x);
        for (own, new) in self.columns_mut().zip(
            [Some(&new.raw_y), Some(&new.z), new.raw_y_var.as_ref(), new.known.as_ref()]
                .into_iter()
                .flatten(),
        ) {
            own.extend(new);
        }
    }

    pub(super) fn remove(&mut self, row: usize) {
        self.x = Mat::from_fn(self.len() - 1, self.x.ncols(), |i, j| {
            self.x[(i + usize::from(i >= row), j)]
        });
        self.raw_x.drain(row * self.raw_width..(row + 1) * self.raw_width);
        self.columns_mut().for_each(|column| _ = column.remove(row));
    }

    fn columns_mut(&mut self) -> impl Iterator<Item = &mut Vec<f64>> {
        [Some(&mut self.raw_y), Some(&mut self.z), self.raw_y_var.as_mut(), self.known.as_mut()]
            .into_iter()
            .flatten()
    }
}
