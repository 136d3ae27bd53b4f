use faer::{Mat, MatRef};
use gp_core::{Error, Result};

use crate::model::{Condition, Observations};

/// The observations of one fantasy, on their way into a model; see
/// [`Fantasize::absorb_fantasy`](super::Fantasize::absorb_fantasy).
#[derive(Clone, Debug)]
pub struct Fantasy {
    pub(super) x: Mat<f64>,
    /// For each member of a mixture, the `k x m` outcomes, NaN where masked, and their variances.
    pub(super) draws: Vec<[Mat<f64>; 2]>,
    /// Whether the caller chose the noise.
    pub(super) noise_is_given: bool,
}

/// The rows of a [`Fantasy`] at which all outputs are observed.
pub(crate) struct ObservedRows {
    pub(crate) x: Mat<f64>,
    pub(crate) y: Mat<f64>,
    pub(crate) y_var: Mat<f64>,
    noise_is_given: bool,
}

impl ObservedRows {
    /// Given noise is passed on in any case, for a model that cannot keep it to refuse.
    pub(crate) fn observations(&self, known_noise: bool) -> Result<Observations<'_>> {
        let y_var = (known_noise || self.noise_is_given).then_some(self.y_var.as_ref());
        Observations::from_views(self.x.as_ref(), self.y.as_ref(), y_var)
    }
}

impl Fantasy {
    /// The share of a part that has `count` outputs from `first` on.
    pub(crate) fn outputs(&self, first: usize, count: usize) -> Self {
        let cut =
            |draw: &[Mat<f64>; 2]| draw.each_ref().map(|all| all.subcols(first, count).to_owned());
        Self { x: self.x.clone(), draws: self.draws.iter().map(cut).collect(), ..*self }
    }

    /// The share of member `index` of a mixture of `count`.
    pub(super) fn member(&self, index: usize, count: usize) -> Self {
        let each = self.draws.len() / count;
        Self { x: self.x.clone(), draws: self.draws[index * each..][..each].to_vec(), ..*self }
    }

    /// The rows that are observed.
    pub(crate) fn points(&self) -> MatRef<'_, f64> {
        self.x.as_ref()
    }

    /// The same observations as one output at the rows `x`: one for each output of each point.
    pub(crate) fn stacked(&self, x: Mat<f64>) -> Self {
        let stack = |all: &Mat<f64>| {
            Mat::from_fn(x.nrows(), 1, |i, _| all[(i / all.ncols(), i % all.ncols())])
        };
        let draws = self.draws.iter().map(|draw| draw.each_ref().map(stack)).collect();
        Self { x, draws, ..*self }
    }

    /// Conditions `model` on the observed rows, with their variances if it has `known_noise`. It
    /// is an error if the mask leaves only some outputs of a row.
    pub fn add_to(&self, model: &mut impl Condition, known_noise: bool) -> Result<()> {
        self.rows()?.map_or(Ok(()), |rows| model.absorb(&rows.observations(known_noise)?))
    }

    /// The observed rows, if any.
    pub(crate) fn rows(&self) -> Result<Option<ObservedRows>> {
        let [y, y_var] = &self.draws[0];
        // Beside a mixture, a plain model has the same draw in each member.
        let same = |[other, _]: &[Mat<f64>; 2]| {
            let bits = |column: &[f64]| column.iter().map(|y| y.to_bits()).collect::<Vec<_>>();
            (0..y.ncols()).all(|j| bits(y.col_as_slice(j)) == bits(other.col_as_slice(j)))
        };
        if !self.draws[1..].iter().all(same) {
            return Err(Error::option(
                "model",
                "it must hand each member of its mixture its own draw",
            ));
        }
        let seen = |i: usize| y.row(i).iter().filter(|y| !y.is_nan()).count();
        let kept: Vec<_> = (0..y.nrows()).filter(|&i| seen(i) > 0).collect();
        if let Some(row) = kept.iter().find(|&&i| seen(i) < y.ncols()) {
            let problem = format!("row {row} splits outputs that this model observes together");
            return Err(Error::option("mask", problem));
        }
        let pick =
            |all: MatRef<'_, f64>| Mat::from_fn(kept.len(), all.ncols(), |i, j| all[(kept[i], j)]);
        let [x, y, y_var] = [&self.x, y, y_var].map(|all| pick(all.as_ref()));
        Ok((!kept.is_empty()).then_some(ObservedRows {
            x,
            y,
            y_var,
            noise_is_given: self.noise_is_given,
        }))
    }
}
