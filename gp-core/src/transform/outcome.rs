//! The chain of outcome transforms.

use faer::{Mat, MatRef, RowRef};
use serde::{Deserialize, Serialize};

use super::OutcomeMap;
use super::columnwise::all_finite;
use super::outcome_map::{Link, MAX_LINKS};
use super::statistics::{check_statistics, mean_and_deviation};
use crate::rows::{check_indices, resolve_indices};
use crate::{Error, Result};

/// One step of [`OutcomeTransforms`], from an outcome `y` to its image `z`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutcomeTransform {
    kind: Kind,
    outputs: Option<Vec<isize>>,
    min_deviation: f64,
    /// Given statistics, which are never relearned.
    fixed: bool,
    /// The mean and deviation of each output, or of each stratum; `None` where the step is off.
    learned: Vec<Option<(f64, f64)>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Standardize,
    FlattenedStandardize,
    StratifiedStandardize { column: usize, values: Vec<f64> },
    Log,
    Power(f64),
    Bilog,
}

impl OutcomeTransform {
    fn new(kind: Kind) -> Self {
        Self { kind, outputs: None, min_deviation: 0.0, fixed: false, learned: Vec::new() }
    }

    /// `(y - μ) / σ`, with each output's mean and sample deviation. A constant output has `σ = 1`.
    pub fn standardize() -> Self {
        Self::new(Kind::Standardize)
    }

    /// [`Self::standardize`] with a given `(μ, σ)` for each output.
    pub fn standardize_with(statistics: &[(f64, f64)]) -> Self {
        Self {
            fixed: true,
            learned: statistics.iter().copied().map(Some).collect(),
            ..Self::standardize()
        }
    }

    /// [`Self::standardize`] with one `μ` and `σ` over all outputs.
    pub fn flattened_standardize() -> Self {
        Self::new(Kind::FlattenedStandardize)
    }

    /// [`Self::standardize`] of one output within each stratum: the rows that have one of `values`
    /// in this `column` of `x`. A stratum with no training row has `μ = 0` and `σ = 1`.
    pub fn stratified_standardize(column: usize, values: impl Into<Vec<f64>>) -> Self {
        Self::new(Kind::StratifiedStandardize { column, values: values.into() })
    }

    /// `ln y`, for positive outcomes.
    pub fn log() -> Self {
        Self::new(Kind::Log)
    }

    /// `y^power`, for outcomes that are not negative. A `z` below 0 is undone as 0 is.
    ///
    /// Under a negative power that is an infinite `y`, so where the posterior reaches 0 its mean
    /// and variance are an overflow error. Its quantiles still serve.
    pub fn power(power: f64) -> Self {
        Self::new(Kind::Power(power))
    }

    /// `sign(y) ln(1 + |y|)`, which tames both tails and keeps 0.
    pub fn bilog() -> Self {
        Self::new(Kind::Bilog)
    }

    /// Changes only these outputs; a negative index counts from the end.
    pub fn on(self, outputs: impl Into<Vec<isize>>) -> Self {
        Self { outputs: Some(outputs.into()), ..self }
    }

    /// Takes `σ = 1` where the deviation is below this.
    pub fn min_deviation(self, min_deviation: f64) -> Self {
        Self { min_deviation, ..self }
    }

    /// Turns a plain standardisation into a flattened one.
    pub fn flattened(self) -> Self {
        if self.kind == Kind::Standardize {
            Self { kind: Kind::FlattenedStandardize, ..self }
        } else {
            self
        }
    }

    /// What a standardisation learned: `(μ, σ)` of each output that it changes, or of each stratum.
    /// The other steps have none.
    pub fn statistics(&self) -> Vec<(f64, f64)> {
        match self.kind {
            Kind::Log | Kind::Power(_) | Kind::Bilog => Vec::new(),
            _ => self.learned.iter().flatten().copied().collect(),
        }
    }

    fn learn(&mut self, x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<()> {
        let chosen = match &self.outputs {
            Some(outputs) if outputs.is_empty() => Vec::new(),
            Some(outputs) => resolve_indices("outputs", outputs, y.ncols())?,
            None => (0..y.ncols()).collect(),
        };
        if self.fixed {
            Error::check_size("statistics", "entries", y.ncols(), self.learned.len())?;
        }
        let column = |j: usize| y.col(j).iter().copied();
        let mut learned = vec![None; y.ncols()];
        match &self.kind {
            _ if self.fixed => chosen.iter().for_each(|&j| learned[j] = self.learned[j]),
            Kind::StratifiedStandardize { column, values } => {
                check_indices("column", &[*column], x.ncols())?;
                let stratum = |&value: &f64| {
                    let rows = (0..y.nrows()).filter(|&i| x[(i, *column)] == value);
                    Some(self.measure(&rows.map(|i| y[(i, 0)]).collect::<Vec<_>>()))
                };
                learned = values.iter().map(stratum).collect();
            }
            Kind::FlattenedStandardize => {
                let all: Vec<_> = chosen.iter().flat_map(|&j| column(j)).collect();
                let pooled = self.measure(&all);
                chosen.iter().for_each(|&j| learned[j] = Some(pooled));
            }
            Kind::Standardize => {
                for j in chosen {
                    learned[j] = Some(match y.col(j).try_as_col_major() {
                        Some(column) => self.measure(column.as_slice()),
                        None => self.measure(&column(j).collect::<Vec<_>>()),
                    });
                }
            }
            _ => chosen.iter().for_each(|&j| learned[j] = Some((0.0, 1.0))),
        }
        self.learned = learned;
        Ok(())
    }

    /// `(μ, σ)` of those `values` that are not missing.
    fn measure(&self, values: &[f64]) -> (f64, f64) {
        let present = || values.iter().copied().filter(|y| !y.is_nan()).collect::<Vec<_>>();
        let (mean, deviation) = match all_finite(values) {
            true => mean_and_deviation(values),
            false => mean_and_deviation(&present()),
        };
        (mean, deviation.filter(|&deviation| deviation >= self.min_deviation).unwrap_or(1.0))
    }

    fn check(&self, outputs: usize) -> Result<()> {
        let expected = match &self.kind {
            Kind::StratifiedStandardize { values, .. } => {
                Error::check_size("y", "columns", 1, outputs)?;
                values.len()
            }
            Kind::Power(power) if *power == 0.0 || !power.is_finite() => {
                return Err(Error::option("power", "it must be finite and not 0"));
            }
            _ => outputs,
        };
        let usable = |&(mean, deviation): &(f64, f64)| {
            mean.is_finite() && deviation.is_normal() && deviation > 0.0
        };
        if !self.learned.iter().flatten().all(usable) || !self.min_deviation.is_finite() {
            return Err(Error::option(
                "standardize",
                "it needs a finite mean and a positive deviation",
            ));
        }
        Error::check_size("statistics", "entries", expected, self.learned.len())
    }

    fn link(&self, output: usize, x: RowRef<'_, f64>) -> Result<Option<Link>> {
        let index = match &self.kind {
            Kind::StratifiedStandardize { column, values } => {
                if *column >= x.ncols() {
                    return Err(Error::option(
                        "column",
                        format!("the rows have no column {column} of strata"),
                    ));
                }
                let unlisted = || Error::domain("x", (0, *column), x[*column], "a listed stratum");
                values.iter().position(|&value| value == x[*column]).ok_or_else(unlisted)?
            }
            _ => output,
        };
        Ok(self.learned[index].map(|(shift, scale)| match self.kind {
            Kind::Log => Link::Log,
            Kind::Power(power) => Link::Power(power),
            Kind::Bilog => Link::Bilog,
            _ => Link::Affine { shift, scale },
        }))
    }
}

/// Up to six outcome transforms, applied in order and undone in reverse.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutcomeTransforms {
    steps: Vec<OutcomeTransform>,
    outputs: usize,
}

impl OutcomeTransforms {
    /// Learns each step's statistics from `y`, skipping NaN as missing. Strata are read from the
    /// untransformed rows `x`.
    pub fn learn(
        steps: Vec<OutcomeTransform>,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
    ) -> Result<Self> {
        if y.nrows() == 0 || y.ncols() == 0 {
            return Err(Error::Empty { argument: "y" });
        }
        Error::check_size("y", "rows", x.nrows(), y.nrows())?;
        let mut chain = Self { steps: Vec::new(), outputs: y.ncols() };
        for mut step in steps {
            let z = chain.steps.first().map(|_| chain.apply(x, y, None)).transpose()?;
            step.learn(x, z.as_ref().map_or(y, |(z, _)| z.as_ref()))?;
            chain.steps.push(step);
            chain.check()?;
        }
        Ok(chain)
    }

    /// No transform of this many outputs.
    pub fn none(outputs: usize) -> Self {
        Self { steps: Vec::new(), outputs }
    }

    /// The same steps, with statistics learned from other data.
    pub fn relearned(&self, x: MatRef<'_, f64>, y: MatRef<'_, f64>) -> Result<Self> {
        Self::learn(self.steps.clone(), x, y)
    }

    /// Checks a chain that was read from a file.
    pub fn check(&self) -> Result<()> {
        if self.steps.len() > MAX_LINKS {
            return Err(Error::option(
                "outcome_transform",
                format!("a chain has at most {MAX_LINKS} steps"),
            ));
        }
        self.steps.iter().try_for_each(|step| step.check(self.outputs))
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// The steps.
    pub fn steps(&self) -> &[OutcomeTransform] {
        &self.steps
    }

    /// Replaces the [statistics](OutcomeTransform::statistics) of one `step` by as many others.
    pub fn set_statistics(&mut self, step: usize, statistics: &[(f64, f64)]) -> Result<()> {
        check_indices("step", &[step], self.steps.len())?;
        check_statistics(statistics)?;
        let step = &mut self.steps[step];
        Error::check_size("statistics", "entries", step.statistics().len(), statistics.len())?;
        step.learned.iter_mut().flatten().zip(statistics).for_each(|(own, given)| *own = *given);
        Ok(())
    }

    /// The chain for some of the outputs, in this order, with their statistics.
    pub fn subset(&self, outputs: &[usize]) -> Result<Self> {
        check_indices("outputs", outputs, self.outputs)?;
        let cut = |step: &OutcomeTransform| match step.kind {
            Kind::StratifiedStandardize { .. } => step.clone(),
            _ => {
                let learned: Vec<_> = outputs.iter().map(|&j| step.learned[j]).collect();
                let on = (0..).zip(&learned).filter_map(|(j, on)| on.map(|_| j)).collect();
                OutcomeTransform { outputs: Some(on), learned, ..step.clone() }
            }
        };
        Ok(Self { steps: self.steps.iter().map(cut).collect(), outputs: outputs.len() })
    }

    /// The map of one `output` at the untransformed point `x`. An error names row 0.
    ///
    /// # Panics
    /// If there is no such output.
    #[inline]
    pub fn map(&self, output: usize, x: RowRef<'_, f64>) -> Result<OutcomeMap> {
        let mut map = OutcomeMap::IDENTITY;
        for step in &self.steps {
            if let Some(link) = step.link(output, x)? {
                map.push(link);
            }
        }
        Ok(map)
    }

    /// The `(shift, scale)` with which `y = shift + scale · z` for this `output` at every point,
    /// if there are such.
    ///
    /// # Panics
    /// If there is no such output.
    pub fn affine(&self, output: usize) -> Option<(f64, f64)> {
        self.steps.iter().try_fold((0.0, 1.0), |(shift, scale), step| {
            matches!(step.kind, Kind::Standardize | Kind::FlattenedStandardize).then(|| {
                let (mean, deviation) = step.learned[output].unwrap_or((0.0, 1.0));
                (shift + scale * mean, scale * deviation)
            })
        })
    }

    /// The map of each output at each row of `x`, in point-major order.
    pub fn maps(&self, x: MatRef<'_, f64>) -> Result<Vec<OutcomeMap>> {
        let entries = (0..x.nrows()).flat_map(|i| (0..self.outputs).map(move |j| (i, j)));
        entries
            .map(|(i, j)| self.map(j, x.row(i)).map_err(|error| error.in_rows_of("x", i)))
            .collect()
    }

    /// Transforms outcomes `y` at the points `x`, and their variances if given. NaN stays NaN.
    pub fn apply(
        &self,
        x: MatRef<'_, f64>,
        y: MatRef<'_, f64>,
        y_var: Option<MatRef<'_, f64>>,
    ) -> Result<(Mat<f64>, Option<Mat<f64>>)> {
        self.convert(x, y, y_var, OutcomeMap::forward_all, |map, at, y| {
            map.forward(y).map_err(|needed| Error::domain("y", at, y, needed))
        })
    }

    /// The inverse of [`Self::apply`].
    pub fn undo(
        &self,
        x: MatRef<'_, f64>,
        z: MatRef<'_, f64>,
        z_var: Option<MatRef<'_, f64>>,
    ) -> Result<(Mat<f64>, Option<Mat<f64>>)> {
        self.convert(x, z, z_var, OutcomeMap::backward_all, |map, _, z| {
            let [y, slope, _] = map.backward(z);
            Ok((y, slope))
        })
    }

    /// Converts whole columns where it can. Entry by entry handles the rest, and names any fault.
    fn convert(
        &self,
        x: MatRef<'_, f64>,
        values: MatRef<'_, f64>,
        variances: Option<MatRef<'_, f64>>,
        convert_all: fn(&OutcomeMap, &mut [f64]) -> bool,
        convert: impl Fn(&OutcomeMap, (usize, usize), f64) -> Result<(f64, f64)>,
    ) -> Result<(Mat<f64>, Option<Mat<f64>>)> {
        Error::check_size("y", "columns", self.outputs, values.ncols())?;
        Error::check_size("y", "rows", x.nrows(), values.nrows())?;
        if let Some(variances) = variances {
            Error::check_size("y_var", "rows", values.nrows(), variances.nrows())?;
            Error::check_size("y_var", "columns", values.ncols(), variances.ncols())?;
        }
        let (given, mut variances) = (values, variances.map(|given| given.to_owned()));
        let mut values = given.to_owned();
        let is_stratified =
            |step: &OutcomeTransform| matches!(step.kind, Kind::StratifiedStandardize { .. });
        let by_columns = variances.is_none() && !self.steps.iter().any(is_stratified);
        for j in (0..self.outputs).filter(|_| !self.steps.is_empty() && given.nrows() > 0) {
            if by_columns && convert_all(&self.map(j, x.row(0))?, values.col_as_slice_mut(j)) {
                continue;
            }
            values.col_mut(j).copy_from(given.col(j));
            for i in 0..values.nrows() {
                if values[(i, j)].is_nan() {
                    continue;
                }
                let map = self.map(j, x.row(i)).map_err(|error| error.in_rows_of("x", i))?;
                let (value, slope) = convert(&map, (i, j), values[(i, j)])?;
                Error::check_computed("transformed outcome", &[value])?;
                values[(i, j)] = value;
                if let Some(variances) = variances.as_mut().filter(|given| given[(i, j)] != 0.0) {
                    variances[(i, j)] = slope * variances[(i, j)] * slope;
                    Error::check_computed("transformed variance", &[variances[(i, j)]])?;
                }
            }
        }
        Ok((values, variances))
    }
}
