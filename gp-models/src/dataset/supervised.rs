use faer::{Mat, MatRef};
use gp_core::rows::Rows;
use gp_core::{Error, Result};

use crate::model::Observations;

/// Inputs, outcomes and perhaps their noise variances, with a name for each column.
///
/// ```
/// use gp_models::prelude::*;
///
/// let data = SupervisedDataset::new(&[[20.0, 1.0], [35.0, 2.0], [50.0, 1.5]], &[0.3, 0.8, 0.6])?
///     .with_names(["temperature", "pressure"], ["yield"])?;
/// let warp = Warp::new().on([data.feature("temperature")?]);
/// let gp = Gp::builder().normalize().input_transform(warp).fit_dataset(&data)?;
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct SupervisedDataset {
    pub(super) x: Mat<f64>,
    pub(super) y: Mat<f64>,
    pub(super) y_var: Option<Mat<f64>>,
    pub(super) feature_names: Vec<String>,
    pub(super) outcome_names: Vec<String>,
}

impl From<&Observations<'_>> for SupervisedDataset {
    /// Copies the data, naming the columns `x0, x1, ...` and `y0, y1, ...`.
    fn from(data: &Observations<'_>) -> Self {
        let names = |stem, count| (0..count).map(|j| format!("{stem}{j}")).collect();
        Self {
            x: data.x().to_owned(),
            y: data.y().to_owned(),
            y_var: data.y_var().map(|y_var| y_var.to_owned()),
            feature_names: names("x", data.x().ncols()),
            outcome_names: names("y", data.y().ncols()),
        }
    }
}

impl SupervisedDataset {
    /// Checks and copies the data, naming the columns `x0, x1, ...` and `y0, y1, ...`.
    pub fn new(x: impl Rows, y: impl Rows) -> Result<Self> {
        Ok(Self::from(&Observations::new(&x, &y)?))
    }

    /// Adds the noise variance of each outcome.
    pub fn with_variances(self, y_var: impl Rows) -> Result<Self> {
        let checked = self.observations().with_variances(&y_var)?;
        let y_var = checked.y_var().map(|y_var| y_var.to_owned());
        Ok(Self { y_var, ..self })
    }

    /// Names each column of `x` and of `y`. The names on each side must differ.
    pub fn with_names(
        self,
        features: impl IntoIterator<Item: Into<String>>,
        outcomes: impl IntoIterator<Item: Into<String>>,
    ) -> Result<Self> {
        let feature_names = distinct_names("feature_names", features, self.x.ncols())?;
        let outcome_names = distinct_names("outcome_names", outcomes, self.y.ncols())?;
        Ok(Self { feature_names, outcome_names, ..self })
    }

    /// The data as models take them.
    pub fn observations(&self) -> Observations<'_> {
        Observations::trusted(self.x(), self.y(), self.y_var())
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.x.nrows()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The inputs.
    pub fn x(&self) -> MatRef<'_, f64> {
        self.x.as_ref()
    }

    /// The outcomes.
    pub fn y(&self) -> MatRef<'_, f64> {
        self.y.as_ref()
    }

    /// The outcomes' noise variances, if known.
    pub fn y_var(&self) -> Option<MatRef<'_, f64>> {
        self.y_var.as_ref().map(Mat::as_ref)
    }

    /// The name of each column of `x`.
    pub fn feature_names(&self) -> &[String] {
        &self.feature_names
    }

    /// The name of each column of `y`.
    pub fn outcome_names(&self) -> &[String] {
        &self.outcome_names
    }

    /// The column of `x` that has this name.
    pub fn feature(&self, name: &str) -> Result<usize> {
        position("feature", &self.feature_names, name)
    }

    /// The column of `y` that has this name.
    pub fn outcome(&self, name: &str) -> Result<usize> {
        position("outcome", &self.outcome_names, name)
    }

    /// Some of the rows, in this order, as for a fold of a cross-validation.
    pub fn select_rows(&self, rows: &[usize]) -> Result<Self> {
        if let Some(row) = rows.iter().find(|&&row| row >= self.len()) {
            return Err(Error::option("rows", format!("{row} is out of range for {}", self.len())));
        }
        let pick = |all: &Mat<f64>| Mat::from_fn(rows.len(), all.ncols(), |i, j| all[(rows[i], j)]);
        Ok(Self {
            x: pick(&self.x),
            y: pick(&self.y),
            y_var: self.y_var.as_ref().map(pick),
            feature_names: self.feature_names.clone(),
            outcome_names: self.outcome_names.clone(),
        })
    }
}

/// Exactly `count` names, all different.
pub(super) fn distinct_names(
    option: &'static str,
    names: impl IntoIterator<Item: Into<String>>,
    count: usize,
) -> Result<Vec<String>> {
    let names: Vec<String> = names.into_iter().map(Into::into).collect();
    Error::check_size(option, "entries", count, names.len())?;
    let mut seen = std::collections::BTreeSet::new();
    match names.iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::option(option, format!("`{name}` is repeated"))),
        None => Ok(names),
    }
}

pub(super) fn position(option: &'static str, names: &[String], name: &str) -> Result<usize> {
    let problem = || format!("none is named `{name}`; there are: {}", names.join(", "));
    names.iter().position(|own| own == name).ok_or_else(|| Error::option(option, problem()))
}
