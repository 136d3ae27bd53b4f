use std::sync::Arc;

use faer::{Mat, MatRef};
use gp_core::Result;
use gp_core::linalg::Routines;

use super::gaussian::scale_both_sides;
use super::outputs::mix_both_sides;
use super::{check_covariance_fits, no_tape};

/// A covariance with structure, which is cheaper to sample than to form.
pub trait StructuredCovariance: Send + Sync {
    /// The diagonal.
    fn variance(&self) -> Vec<f64>;
    /// The whole matrix.
    fn dense(&self) -> Result<Mat<f64>>;
    /// The standard normal numbers that one sample needs.
    fn base_count(&self) -> usize;
    /// A zero-mean sample for each row of `base`.
    fn correlate(&self, base: MatRef<'_, f64>) -> Result<Mat<f64>>;

    /// The whole covariance of `mixing · outputs` at each point; `mixing` has a row a new output.
    /// The default goes through [`Self::dense`].
    fn mixed(&self, mixing: MatRef<'_, f64>) -> Result<Mat<f64>> {
        mix_densely(self, mixing)
    }

    /// Turns derivatives by [`Self::dense`], or by [`Self::mixed`] if there is a `mixing`, into the
    /// matrix that the model's tape takes. By default that holds the derivatives by the dense matrix.
    fn pull_back(
        &self,
        mixing: Option<MatRef<'_, f64>>,
        by_covariance: MatRef<'_, f64>,
    ) -> Result<Mat<f64>> {
        Ok(unmix(mixing, by_covariance))
    }

    /// [`Self::pull_back`] for `sum(weights ∘ correlate(base))`. The default is an error.
    fn pull_back_samples(
        &self,
        _base: MatRef<'_, f64>,
        _weights: MatRef<'_, f64>,
    ) -> Result<Mat<f64>> {
        Err(no_tape())
    }
}

fn mix_densely(
    covariance: &(impl StructuredCovariance + ?Sized),
    mixing: MatRef<'_, f64>,
) -> Result<Mat<f64>> {
    check_covariance_fits(covariance.variance().len())?;
    Ok(mix_both_sides(covariance.dense()?.as_ref(), mixing))
}

fn unmix(mixing: Option<MatRef<'_, f64>>, by_mixed: MatRef<'_, f64>) -> Mat<f64> {
    match mixing {
        Some(mixing) => mix_both_sides(by_mixed, mixing.transpose()),
        None => by_mixed.to_owned(),
    }
}

/// A structured covariance with its entries rescaled.
pub(super) struct Rescaled {
    pub(super) inner: Arc<dyn StructuredCovariance>,
    pub(super) scale: Vec<f64>,
}

impl Rescaled {
    /// `mixing` with the scale folded in, if that is the same at every point.
    fn fold_into(&self, mixing: MatRef<'_, f64>) -> Option<Mat<f64>> {
        let first = self.scale.get(..mixing.ncols())?;
        let folded = || Mat::from_fn(mixing.nrows(), first.len(), |k, j| mixing[(k, j)] * first[j]);
        self.scale.chunks(first.len()).all(|point| point == first).then(folded)
    }

    fn scale_columns(&self, mut samples: Mat<f64>) -> Mat<f64> {
        for (j, &scale) in self.scale.iter().enumerate() {
            f64::scale(samples.col_as_slice_mut(j), scale);
        }
        samples
    }
}

impl StructuredCovariance for Rescaled {
    fn variance(&self) -> Vec<f64> {
        let variances = self.inner.variance().into_iter();
        variances.zip(&self.scale).map(|(variance, s)| s * variance * s).collect()
    }

    fn dense(&self) -> Result<Mat<f64>> {
        let mut matrix = self.inner.dense()?;
        scale_both_sides(&mut matrix, &self.scale);
        Ok(matrix)
    }

    fn base_count(&self) -> usize {
        self.inner.base_count()
    }

    fn correlate(&self, base: MatRef<'_, f64>) -> Result<Mat<f64>> {
        Ok(self.scale_columns(self.inner.correlate(base)?))
    }

    fn mixed(&self, mixing: MatRef<'_, f64>) -> Result<Mat<f64>> {
        match self.fold_into(mixing) {
            Some(folded) => self.inner.mixed(folded.as_ref()),
            None => mix_densely(self, mixing),
        }
    }

    fn pull_back(
        &self,
        mixing: Option<MatRef<'_, f64>>,
        by_covariance: MatRef<'_, f64>,
    ) -> Result<Mat<f64>> {
        if let Some(folded) = mixing.and_then(|mixing| self.fold_into(mixing)) {
            return self.inner.pull_back(Some(folded.as_ref()), by_covariance);
        }
        let mut by_dense = unmix(mixing, by_covariance);
        scale_both_sides(&mut by_dense, &self.scale);
        self.inner.pull_back(None, by_dense.as_ref())
    }

    fn pull_back_samples(
        &self,
        base: MatRef<'_, f64>,
        weights: MatRef<'_, f64>,
    ) -> Result<Mat<f64>> {
        self.inner.pull_back_samples(base, self.scale_columns(weights.to_owned()).as_ref())
    }
}
