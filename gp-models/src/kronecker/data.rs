use faer::{Mat, MatRef};
use gp_core::kernel::Inputs;
use gp_core::rows::check_finite;
use gp_core::transform::{InputTransforms, OutcomeTransforms, Phase, Trace};
use gp_core::{Error, Result};

use super::route::Sizes;
use super::tensor::{Table, to_table};
use crate::model::Observations;

/// Checked rows on the user's scale. Unlike in [`Observations`], an outcome may be NaN: a gap.
#[derive(Clone, Copy)]
pub(super) struct Given<'a> {
    pub(super) x: MatRef<'a, f64>,
    pub(super) y: MatRef<'a, f64>,
}

impl<'a> Given<'a> {
    pub(super) fn new(x: MatRef<'a, f64>, y: MatRef<'a, f64>, allow_gaps: bool) -> Result<Self> {
        check_finite("x", x)?;
        for row in 0..y.nrows() {
            let refused = |value: f64| value.is_infinite() || value.is_nan() && !allow_gaps;
            if let Some((column, &value)) = y.row(row).iter().enumerate().find(|v| refused(*v.1)) {
                return Err(Error::NotFinite { argument: "y", row, column, value });
            }
        }
        Error::check_size("y", "rows", x.nrows(), y.nrows())?;
        Ok(Self { x, y })
    }

    pub(super) fn of(data: &'a Observations<'_>) -> Result<Self> {
        if data.y_var().is_some() {
            let problem = "known variances break the Kronecker structure; use an exact model";
            return Err(Error::option("y_var", problem));
        }
        Ok(Self { x: data.x(), y: data.y() })
    }

    pub(super) fn require_data(self) -> Result<()> {
        if self.x.nrows() == 0 || self.x.ncols() == 0 {
            Err(Error::Empty { argument: "x" })
        } else if self.y.col_iter().all(|column| column.iter().all(|y| y.is_nan())) {
            Err(Error::Empty { argument: "y" })
        } else {
            Ok(())
        }
    }

    pub(super) fn sizes(self) -> Sizes {
        let gaps = self.y.col_iter().flat_map(|column| column.iter()).filter(|y| y.is_nan());
        Sizes { points: self.y.nrows(), steps: self.y.ncols(), gaps: gaps.count() }
    }
}

/// A model's rows, as given and as transformed.
#[derive(Clone)]
pub(super) struct Data {
    x: Mat<f64>,
    y: Mat<f64>,
    /// The table of transformed outcomes.
    z: Vec<f64>,
    /// The `(point, output)` of each gap, ascending.
    pub(super) missing: Vec<(usize, usize)>,
    pub(super) trace: Trace,
}

impl Data {
    pub(super) fn new(
        Given { x, y }: Given<'_>,
        input: &InputTransforms,
        outcome: &OutcomeTransforms,
    ) -> Result<Self> {
        let z = to_table(outcome.apply(x, y, None)?.0.as_ref());
        let gaps = z.iter().enumerate().filter(|(_, z)| z.is_nan());
        let mut missing: Vec<_> = gaps.map(|(at, _)| (at % y.nrows(), at / y.nrows())).collect();
        missing.sort_unstable();
        let mut data =
            Self { x: x.to_owned(), y: y.to_owned(), z, missing, trace: Trace::default() };
        data.transform_inputs(input)?;
        Ok(data)
    }

    pub(super) fn transform_inputs(&mut self, input: &InputTransforms) -> Result<()> {
        input.apply(self.x.as_ref(), Phase::Training, &mut self.trace)?;
        Error::check_size("transformed x", "rows", self.x.nrows(), self.trace.output().nrows())
    }

    pub(super) fn given(&self) -> Given<'_> {
        Given { x: self.x.as_ref(), y: self.y.as_ref() }
    }

    pub(super) fn inputs(&self) -> Inputs<'_> {
        self.trace.inputs()
    }

    pub(super) fn sizes(&self) -> Sizes {
        Sizes { points: self.y.nrows(), steps: self.y.ncols(), gaps: self.missing.len() }
    }

    pub(super) fn observed_count(&self) -> usize {
        self.z.len() - self.missing.len()
    }

    /// Writes the transformed outcomes less the mean `point_mean ⊗ output_mean`, with 0 in the gaps.
    pub(super) fn residuals(&self, point_mean: &[f64], output_mean: &[f64], table: &mut Table) {
        table.rows = self.y.nrows();
        table.values.clone_from(&self.z);
        for (column, own) in table.values.chunks_mut(table.rows).zip(output_mean) {
            column.iter_mut().zip(point_mean).for_each(|(z, factor)| *z -= factor * own);
        }
        table.clear_at(&self.missing);
    }

    /// The log likelihood of the transformed outcomes as independent draws around their mean.
    pub(super) fn independent_log_likelihood(&self) -> f64 {
        let (observed, count) =
            (self.z.iter().filter(|z| !z.is_nan()), self.observed_count() as f64);
        let mean = observed.clone().sum::<f64>() / count;
        let variance = observed.map(|z| (z - mean).powi(2)).sum::<f64>() / count;
        -count * (0.5 * variance.ln() + gp_core::special::LN_SQRT_TAU + 0.5)
    }
}
