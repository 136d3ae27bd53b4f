use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{
    ComputeEigenvectors, SelfAdjointEvdParams, self_adjoint_evd, self_adjoint_evd_scratch,
};
use faer::{Auto, ColMut, Mat, MatRef};
use gp_core::linalg::contiguous;
use gp_core::{Error, Result, threads};

/// The order below which QR iteration beats divide and conquer.
const SMALLEST_DIVIDED: usize = 16;

/// A covariance as `vectors · diag(values) · vectorsᵀ`.
pub(super) struct Eigen {
    pub(super) vectors: Mat<f64>,
    /// Never negative.
    pub(super) values: Vec<f64>,
}

impl Default for Eigen {
    fn default() -> Self {
        Self { vectors: Mat::new(), values: Vec::new() }
    }
}

impl Eigen {
    /// Decomposes a symmetric matrix with contiguous columns. A negative eigenvalue is taken for a
    /// rounding error.
    pub(super) fn of(matrix: MatRef<'_, f64>) -> Result<Self> {
        let n = matrix.nrows();
        matrix.col_iter().try_for_each(|c| Error::check_computed("covariance", contiguous(c)))?;
        let (mut vectors, mut values) = (Mat::zeros(n, n), vec![0.0; n]);
        // Half the work is products with a vector, which threads speed up only when they are long.
        let par = threads::par(0.1 * (n as f64).powi(3));
        let params =
            SelfAdjointEvdParams { recursion_threshold: SMALLEST_DIVIDED, ..Auto::<f64>::auto() };
        let room = self_adjoint_evd_scratch::<f64>(n, ComputeEigenvectors::Yes, par, params.into());
        self_adjoint_evd(
            matrix,
            ColMut::from_slice_mut(&mut values).as_diagonal_mut(),
            Some(vectors.as_mut()),
            par,
            MemStack::new(&mut MemBuffer::new(room)),
            params.into(),
        )
        .map_err(|_| Error::Overflow { quantity: "eigendecomposition" })?;
        Error::check_computed("eigendecomposition", &values)?;
        values.iter_mut().for_each(|value| *value = value.max(0.0));
        Ok(Self { vectors, values })
    }
}
