use std::cmp::Ordering;

use faer::{Mat, MatRef};
use gp_core::linalg::check_memory;
use gp_core::rows::check_indices;
use gp_core::{Error, Result};

use super::data::Given;
use super::{LatentKronecker, LatentKroneckerGp};
use crate::dataset::SupervisedDataset;
use crate::model::{Builder, Observations};

/// A long table, with one outcome a row, as the points, steps and table with gaps that a
/// [`LatentKronecker`] model takes.
///
/// ```
/// use gp_models::{kronecker::Curves, prelude::*};
///
/// let (x, y) = ([[0.1, 1.0], [0.1, 2.0], [0.5, 1.0]], [0.3, 0.6, 0.4]);
/// let curves = Curves::from_long(&Observations::new(&x, &y)?, 1)?;
/// assert!(curves.y[(1, 1)].is_nan());
/// let gp = LatentKronecker::new(curves.steps).builder().fit(&curves.x, &curves.y)?;
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Curves {
    /// The distinct rows of the other columns, sorted.
    pub x: Mat<f64>,
    /// The distinct steps, ascending.
    pub steps: Vec<f64>,
    /// A row for each point and a column for each step, with NaN where the pair is absent.
    pub y: Mat<f64>,
}

impl Curves {
    /// Reads the steps from this column of the inputs. A repeated pair of point and step is an error.
    pub fn from_long(data: &Observations<'_>, step_column: usize) -> Result<Self> {
        data.require_data()?;
        let Given { x, y } = Given::of(data)?;
        Error::check_size("y", "columns", 1, y.ncols())?;
        check_indices("step", &[step_column], x.ncols())?;
        let others: Vec<_> = (0..x.ncols()).filter(|&j| j != step_column).collect();
        let (points, point_of) = distinct_rows(x, &others);
        let (steps, step_of) = distinct_rows(x, &[step_column]);
        let entries = points.nrows() as u128 * steps.nrows() as u128;
        check_memory::<f64>("the table of curves", entries, "the curves must share their steps")?;

        let mut table = Mat::full(points.nrows(), steps.nrows(), f64::NAN);
        for (row, entry) in point_of.into_iter().zip(step_of).enumerate() {
            if !std::mem::replace(&mut table[entry], y[(row, 0)]).is_nan() {
                let (at, step) = ((row, step_column), x[(row, step_column)]);
                return Err(Error::domain("x", at, step, "a step that its point does not repeat"));
            }
        }
        Ok(Self { x: points, steps: steps.col_as_slice(0).to_vec(), y: table })
    }

    /// [`Self::from_long`], with the steps in the feature named `step`.
    pub fn from_dataset(data: &SupervisedDataset) -> Result<Self> {
        Self::from_long(&data.observations(), data.feature("step")?)
    }
}

impl LatentKroneckerGp {
    /// Fits the default model to the curves of a long table.
    pub fn fit(curves: &Curves) -> Result<Self> {
        LatentKronecker::new(curves.steps.clone()).builder().fit(&curves.x, &curves.y)
    }
}

/// The distinct rows of these finite `columns`, sorted, and the place of each row among them.
fn distinct_rows(x: MatRef<'_, f64>, columns: &[usize]) -> (Mat<f64>, Vec<usize>) {
    let compare = |&a: &usize, &b: &usize| {
        let values = |row: usize| columns.iter().map(move |&j| x[(row, j)]);
        values(a).partial_cmp(values(b)).unwrap_or(Ordering::Equal)
    };
    let mut order: Vec<_> = (0..x.nrows()).collect();
    order.sort_by(compare);
    let groups: Vec<_> = order.chunk_by(|a, b| compare(a, b).is_eq()).collect();
    let mut places = vec![0; x.nrows()];
    for (place, group) in groups.iter().enumerate() {
        group.iter().for_each(|&row| places[row] = place);
    }
    (Mat::from_fn(groups.len(), columns.len(), |i, j| x[(groups[i][0], columns[j])]), places)
}
