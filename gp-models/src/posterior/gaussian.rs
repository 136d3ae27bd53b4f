use std::sync::{Arc, OnceLock};

use faer::{Mat, MatMut, MatRef};
use gp_core::linalg::{Cholesky, product};
use gp_core::special::{normal_cdf, normal_pdf, normal_quantile};
use gp_core::{Error, Result};

use super::outputs::{mix, mix_both_sides};
use super::root::{correlate, jittered_root, pull_back_root};
use super::structured::{Rescaled, StructuredCovariance};
use super::{Distribution, Posterior, Tape, check_covariance_fits, no_tape};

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
    /// The rounding error of each entry's variance, at which its jitter starts. Outputs may differ
    /// in scale by any factor, so one number would not do.
    pub(super) rounding: Arc<[f64]>,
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
        let rounding = mean.iter().map(|_| 0.0).collect();
        Ok(Self { outputs, mean, spread, rounding, tape: None })
    }

    /// Says how large the covariance's rounding errors can be: the precision times the prior
    /// variance that it was subtracted from. Sampling a singular covariance starts its jitter there.
    pub fn with_rounding(self, rounding: f64) -> Self {
        let each = std::iter::repeat_n(rounding, self.mean.len());
        self.with_rounding_of_each(each)
    }

    pub(crate) fn with_rounding_of_each(self, rounding: impl IntoIterator<Item = f64>) -> Self {
        Self { rounding: rounding.into_iter().collect(), ..self }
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
    pub(crate) fn regrouped(self, outputs: usize) -> Result<Self> {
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
        scaled.rounding = scale.iter().zip(&*self.rounding).map(|(s, own)| s * own * s).collect();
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
        let mean = mix(&self.mean, weights).into_iter().map(|mean| mean + offset).collect();
        let (covariance, structured) = match &self.spread {
            Spread::Dense(dense) => (mix_both_sides(dense.matrix.as_ref(), weights), None),
            Spread::Structured(structured) => {
                check_covariance_fits(self.shape().0 * weights.nrows())?;
                (structured.mixed(weights)?, Some(Arc::clone(structured)))
            }
        };
        let combined = Self::new(weights.nrows(), mean, covariance)?;
        let squares =
            Mat::from_fn(weights.nrows(), weights.ncols(), |k, j| weights[(k, j)].powi(2));
        let combined = combined.with_rounding_of_each(mix(&self.rounding, squares.as_ref()));
        let (Some(tape), back) = (self.tape.clone(), weights.transpose().to_owned()) else {
            return Ok(combined);
        };
        Ok(combined.with_tape(move |by_mean, by_covariance, by_x| {
            let by_mean = mix(by_mean, back.as_ref());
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
        let rounding = self.rounding.iter().zip(&*other.rounding).map(|(a, b)| a + b);
        let sum = sum.with_rounding_of_each(rounding);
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
        Error::check_computed("posterior mean", &mean)?;
        let (spread, rounding) = (self.spread.clone(), Arc::clone(&self.rounding));
        Ok(Gaussian { outputs: self.outputs, mean, spread, rounding, tape: None })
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
        Ok(Gaussian { rounding: self.rounding[first..][..len].into(), ..part })
    }

    fn root<'a>(&self, dense: &'a Dense) -> Result<&'a Cholesky> {
        let factor = || jittered_root(dense.matrix.as_ref(), &|entry| self.rounding[entry]);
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
            Spread::Dense(dense) => correlate(self.root(dense)?, base, samples.as_mut()),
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
