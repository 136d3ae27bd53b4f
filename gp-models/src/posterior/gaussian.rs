use std::sync::{Arc, OnceLock};

use faer::{Accum, Mat, MatMut, MatRef};
use gp_core::linalg::{Cholesky, Routines, product};
use gp_core::special::{normal_cdf, normal_pdf, normal_quantile};
use gp_core::{Error, Result};

use super::structured::{Rescaled, StructuredCovariance};
use super::{Distribution, Posterior, Tape, check_covariance_fits, jittered_root, no_tape};

#[derive(Clone)]
enum Spread {
    Dense(Arc<Dense>),
    Structured(Arc<dyn StructuredCovariance>),
}

struct Dense {
    matrix: Mat<f64>,
    root: OnceLock<Result<Cholesky, f64>>,
}

/// A multivariate normal over points and outputs.
#[derive(Clone)]
pub struct Gaussian<'m> {
    outputs: usize,
    mean: Vec<f64>,
    spread: Spread,
    /// The size of the covariance's rounding errors, at which jitter starts.
    pub(super) rounding: f64,
    pub(super) tape: Option<Tape<'m>>,
}

impl<'m> From<Gaussian<'m>> for Posterior<'m> {
    fn from(gaussian: Gaussian<'m>) -> Self {
        Self::Gaussian(gaussian)
    }
}

impl<'m> Gaussian<'m> {
    /// The normal with this point-major `mean` over `outputs` outputs, and the covariance whose
    /// lower triangle is given. A negative variance is taken for a rounding error and set to 0.
    pub fn new(outputs: usize, mean: Vec<f64>, mut covariance: Mat<f64>) -> Result<Self> {
        Error::check_size("covariance", "rows", mean.len(), covariance.nrows())?;
        Error::check_size("covariance", "columns", mean.len(), covariance.ncols())?;
        mirror_lower(covariance.as_mut());
        for j in 0..mean.len() {
            Error::check_computed("posterior covariance", covariance.col_as_slice(j))?;
            covariance[(j, j)] = covariance[(j, j)].max(0.0);
        }
        Self::with_spread(
            outputs,
            mean,
            Spread::Dense(Arc::new(Dense { matrix: covariance, root: OnceLock::new() })),
        )
    }

    /// The normal with this `mean` and a structured covariance.
    pub fn structured(
        outputs: usize,
        mean: Vec<f64>,
        covariance: impl StructuredCovariance + 'static,
    ) -> Result<Self> {
        Self::with_spread(outputs, mean, Spread::Structured(Arc::new(covariance)))
    }

    fn with_spread(outputs: usize, mean: Vec<f64>, spread: Spread) -> Result<Self> {
        let outputs = outputs.max(1);
        Error::check_size("mean", "entries", mean.len().next_multiple_of(outputs), mean.len())?;
        Error::check_computed("posterior mean", &mean)?;
        Ok(Self { outputs, mean, spread, rounding: 0.0, tape: None })
    }

    /// Says how large the covariance's rounding errors can be: the precision times the prior
    /// variance that it was subtracted from. Sampling a singular covariance starts its jitter there.
    pub fn with_rounding(self, rounding: f64) -> Self {
        Self { rounding, ..self }
    }

    /// Attaches the model's pullback, which takes derivatives by the mean and by the covariance.
    /// The latter need not be symmetric, and are `None` if all zero. A structured covariance
    /// may put them in a form of its own; see [`StructuredCovariance::pull_back`].
    pub fn with_tape(
        self,
        tape: impl Fn(&[f64], Option<MatRef<'_, f64>>, &mut [f64]) -> Result<()> + Send + Sync + 'm,
    ) -> Self {
        Self { tape: Some(Arc::new(tape)), ..self }
    }

    /// Reads the entries as having this many outputs for each point.
    pub fn regrouped(self, outputs: usize) -> Result<Self> {
        let regrouped = Self::with_spread(outputs, self.mean, self.spread)?;
        Ok(Self { rounding: self.rounding, tape: self.tape, ..regrouped })
    }

    pub(super) fn detach(self) -> Gaussian<'static> {
        let Self { outputs, mean, spread, rounding, .. } = self;
        Gaussian { outputs, mean, spread, rounding, tape: None }
    }

    /// The normal of `shift + scale ∘ self`.
    pub(crate) fn rescaled(self, shift: &[f64], scale: Vec<f64>) -> Result<Self> {
        let mean = (0..shift.len()).map(|i| shift[i] + scale[i] * self.mean[i]).collect();
        let structured = matches!(self.spread, Spread::Structured(_));
        let mut scaled = match self.spread {
            Spread::Dense(dense) => {
                let mut matrix = Arc::try_unwrap(dense)
                    .map_or_else(|shared| shared.matrix.clone(), |own| own.matrix);
                scale_both_sides(&mut matrix, &scale);
                Self::new(self.outputs, mean, matrix)?
            }
            Spread::Structured(inner) => {
                Self::structured(self.outputs, mean, Rescaled { inner, scale: scale.clone() })?
            }
        };
        scaled.rounding = scale.iter().fold(0.0, |largest, s| (s * self.rounding * s).max(largest));
        let Some(tape) = self.tape else { return Ok(scaled) };
        Ok(scaled.with_tape(move |by_mean, by_covariance, by_x| {
            let by_mean: Vec<_> = by_mean.iter().zip(&scale).map(|(w, s)| w * s).collect();
            if structured {
                return tape(&by_mean, by_covariance, by_x);
            }
            let mut by_covariance = by_covariance.map(|weights| weights.to_owned());
            by_covariance.iter_mut().for_each(|weights| scale_both_sides(weights, &scale));
            tape(&by_mean, by_covariance.as_ref().map(Mat::as_ref), by_x)
        }))
    }

    /// The normal of `offset + weights · outputs` at each point; `weights` has a row a new output.
    pub(super) fn combine(&self, weights: MatRef<'_, f64>, offset: f64) -> Result<Self> {
        let mean =
            mix_columns(row(&self.mean), weights).row(0).iter().map(|mean| mean + offset).collect();
        let (covariance, structured) = match &self.spread {
            Spread::Dense(dense) => (mix_both_sides(dense.matrix.as_ref(), weights), None),
            Spread::Structured(structured) => {
                check_covariance_fits(self.shape().0 * weights.nrows())?;
                (structured.mixed(weights)?, Some(Arc::clone(structured)))
            }
        };
        let combined = Self::new(weights.nrows(), mean, covariance)?;
        let combined = combined.with_rounding(self.rounding * weights.squared_norm_l2());
        let (Some(tape), back) = (self.tape.clone(), weights.transpose().to_owned()) else {
            return Ok(combined);
        };
        Ok(combined.with_tape(move |by_mean, by_covariance, by_x| {
            let by_mean: Vec<_> =
                mix_columns(row(by_mean), back.as_ref()).row(0).iter().copied().collect();
            let by_covariance = by_covariance.map(|weights| match &structured {
                Some(structured) => structured.pull_back(Some(back.transpose()), weights),
                None => Ok(mix_both_sides(weights, back.as_ref())),
            });
            let by_covariance = by_covariance.transpose()?;
            tape(&by_mean, by_covariance.as_ref().map(Mat::as_ref), by_x)
        }))
    }

    /// The sum of two independent normals of the same shape.
    pub(super) fn plus(self, other: Self) -> Result<Self> {
        let mean = self.mean.iter().zip(&other.mean).map(|(a, b)| a + b).collect();
        let sum = Self::new(self.outputs, mean, self.covariance()? + other.covariance()?)?;
        let sum = sum.with_rounding(self.rounding + other.rounding);
        if self.tape.is_none() || other.tape.is_none() {
            return Ok(sum);
        }
        Ok(sum.with_tape(move |by_mean, by_covariance, by_x| {
            self.pull_back_moments(by_mean, by_covariance, by_x)?;
            other.pull_back_moments(by_mean, by_covariance, by_x)
        }))
    }

    /// The same covariance, and its factor, around another mean. There is no tape.
    pub(crate) fn recentred(&self, mean: Vec<f64>) -> Result<Gaussian<'static>> {
        Error::check_size("mean", "entries", self.mean.len(), mean.len())?;
        Ok(Gaussian::with_spread(self.outputs, mean, self.spread.clone())?
            .with_rounding(self.rounding))
    }

    /// The distribution of some consecutive points, with no tape.
    pub(crate) fn at_points(&self, first: usize, points: usize) -> Result<Gaussian<'static>> {
        let (first, len) = (first * self.outputs, points * self.outputs);
        let cut = |all: &Mat<f64>| all.submatrix(first, first, len, len).to_owned();
        let covariance = match &self.spread {
            Spread::Dense(dense) => cut(&dense.matrix),
            Spread::Structured(structured) => cut(&structured.dense()?),
        };
        let part = Gaussian::new(self.outputs, self.mean[first..][..len].to_vec(), covariance)?;
        Ok(part.with_rounding(self.rounding))
    }

    fn root<'a>(&self, dense: &'a Dense) -> Result<&'a Cholesky> {
        let factor = || jittered_root(dense.matrix.as_ref(), &|_| self.rounding);
        let root = dense.root.get_or_init(factor).as_ref();
        root.map_err(|&jitter| Error::NotPositiveDefinite { jitter })
    }
}

impl Distribution for Gaussian<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.mean.len() / self.outputs, self.outputs)
    }

    fn mean(&self) -> Vec<f64> {
        self.mean.clone()
    }

    fn variance(&self) -> Vec<f64> {
        match &self.spread {
            Spread::Dense(dense) => {
                dense.matrix.diagonal().column_vector().iter().copied().collect()
            }
            Spread::Structured(structured) => structured.variance(),
        }
    }

    fn covariance(&self) -> Result<Mat<f64>> {
        match &self.spread {
            Spread::Dense(dense) => Ok(dense.matrix.clone()),
            Spread::Structured(structured) => structured.dense(),
        }
    }

    fn quantile(&self, level: f64) -> Vec<f64> {
        let z = normal_quantile(level);
        self.mean
            .iter()
            .zip(self.variance())
            .map(|(mean, variance)| mean + z * variance.sqrt())
            .collect()
    }

    fn cdf_and_density(&self, values: &[f64]) -> Vec<(f64, f64)> {
        let at = |((value, mean), variance): ((&f64, &f64), f64)| match variance.sqrt() {
            0.0 => (f64::from(value >= mean), if value == mean { f64::INFINITY } else { 0.0 }),
            deviation => (
                normal_cdf((value - mean) / deviation),
                normal_pdf((value - mean) / deviation) / deviation,
            ),
        };
        values.iter().zip(&self.mean).zip(self.variance()).map(at).collect()
    }

    fn base_count(&self) -> usize {
        match &self.spread {
            Spread::Dense(_) => self.mean.len(),
            Spread::Structured(structured) => structured.base_count(),
        }
    }

    fn samples(&self, base: MatRef<'_, f64>) -> Result<Mat<f64>> {
        let mut samples = Mat::from_fn(base.nrows(), self.mean.len(), |_, j| self.mean[j]);
        match &self.spread {
            Spread::Dense(dense) => {
                f64::matmul(
                    samples.as_mut(),
                    Accum::Add,
                    base,
                    self.root(dense)?.to_matrix().transpose(),
                    1.0,
                );
            }
            Spread::Structured(structured) => samples += structured.correlate(base)?,
        }
        Ok(samples)
    }

    fn pull_back_moments(
        &self,
        by_mean: &[f64],
        by_covariance: Option<MatRef<'_, f64>>,
        by_x: &mut [f64],
    ) -> Result<()> {
        let tape = self.tape.as_ref().ok_or_else(no_tape)?;
        match (&self.spread, by_covariance) {
            (Spread::Structured(structured), Some(weights)) => {
                tape(by_mean, Some(structured.pull_back(None, weights)?.as_ref()), by_x)
            }
            _ => tape(by_mean, by_covariance, by_x),
        }
    }

    fn pull_back_samples(
        &self,
        base: MatRef<'_, f64>,
        weights: MatRef<'_, f64>,
        by_x: &mut [f64],
    ) -> Result<()> {
        let tape = self.tape.as_ref().ok_or_else(no_tape)?;
        let by_covariance = match &self.spread {
            Spread::Dense(dense) => {
                pull_back_root(self.root(dense)?, product(weights.transpose(), base).as_ref())
            }
            Spread::Structured(structured) => structured.pull_back_samples(base, weights)?,
        };
        let by_mean: Vec<_> = weights.col_iter().map(|column| column.sum()).collect();
        tape(&by_mean, Some(by_covariance.as_ref()), by_x)
    }
}

/// Turns derivatives by a Cholesky factor into those by its matrix, not yet symmetric, as in
/// Murray (2016): `L⁻ᵀ Φ(Lᵀ L̄) L⁻¹`, where `Φ` keeps the lower triangle and halves the diagonal.
pub(crate) fn pull_back_root(root: &Cholesky, by_root: MatRef<'_, f64>) -> Mat<f64> {
    // The upper triangle of `by_root` cannot reach the lower one of this product.
    let mut inner = product(root.to_matrix().transpose(), by_root);
    for j in 0..root.order() {
        inner.col_as_slice_mut(j)[..j].fill(0.0);
        inner[(j, j)] *= 0.5;
    }
    root.solve_upper_matrix(inner.as_mut());
    let mut by_matrix = inner.transpose().to_owned();
    root.solve_upper_matrix(by_matrix.as_mut());
    by_matrix
}

fn row(values: &[f64]) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(values, 1, values.len())
}

/// Copies the lower triangle to the upper, in blocks that stay in the cache.
pub(crate) fn mirror_lower(mut matrix: MatMut<'_, f64>) {
    let n = matrix.nrows();
    for first in (0..n).step_by(16) {
        for i in first + 1..n {
            (first..i.min(first + 16)).for_each(|j| matrix[(j, i)] = matrix[(i, j)]);
        }
    }
}

pub(super) fn scale_both_sides(matrix: &mut Mat<f64>, scale: &[f64]) {
    for (j, &s) in scale.iter().enumerate() {
        matrix
            .col_as_slice_mut(j)
            .iter_mut()
            .zip(scale)
            .for_each(|(entry, other)| *entry = other * *entry * s);
    }
}

/// Applies `weights` to the outputs of each point, along the point-major columns of `matrix`.
pub(super) fn mix_columns(matrix: MatRef<'_, f64>, weights: MatRef<'_, f64>) -> Mat<f64> {
    let (new, old) = weights.shape();
    let mut mixed = Mat::zeros(matrix.nrows(), matrix.ncols() / old * new);
    for column in 0..mixed.ncols() {
        for (j, &weight) in
            weights.row(column % new).iter().enumerate().filter(|(_, weight)| **weight != 0.0)
        {
            let source = matrix.col(column / new * old + j);
            mixed
                .col_as_slice_mut(column)
                .iter_mut()
                .zip(source.iter())
                .for_each(|(out, x)| *out += weight * x);
        }
    }
    mixed
}

pub(super) fn mix_both_sides(matrix: MatRef<'_, f64>, weights: MatRef<'_, f64>) -> Mat<f64> {
    mix_columns(mix_columns(matrix.transpose(), weights).transpose(), weights)
}
