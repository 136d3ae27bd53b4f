//! The variational distribution, and the ways in which it moves.

use faer::{Mat, MatRef, Par};
use gp_core::linalg::{Cholesky, Routines, contiguous, contiguous_mut};
use gp_core::random::{Rng, uniform};
use gp_core::{Error, Result};

use super::algebra::{self, Full, Lower, Upper, below, below_mut, shaped};

/// `q(v) = N(w, S Sᵀ)` over the whitened inducing values, whose prior is `N(0, I)`.
#[derive(Clone, Debug)]
pub struct Whitened {
    pub(super) mean: Vec<f64>,
    /// Zero above the diagonal.
    pub(super) root: Mat<f64>,
    pub(super) mean_field: bool,
}

/// What some rows say about `q`. With `aᵢ` a row's whitened covariances, `gᵢ` the slope of its
/// expected log likelihood by the latent mean and `-τᵢ / 2` that by the latent variance:
#[derive(Clone)]
pub(super) struct Sums {
    /// The expected log likelihood.
    pub(super) value: f64,
    /// `h = Σ gᵢ aᵢ`
    pub(super) pull: Vec<f64>,
    /// The lower triangle of `G = Σ τᵢ aᵢ aᵢᵀ`.
    pub(super) gram: Mat<f64>,
    pub(super) by_likelihood: Vec<f64>,
}

impl Default for Sums {
    fn default() -> Self {
        Self { value: 0.0, pull: Vec::new(), gram: Mat::new(), by_likelihood: Vec::new() }
    }
}

impl Whitened {
    pub(super) fn prior(order: usize, mean_field: bool) -> Self {
        let mut root = Mat::new();
        shaped(&mut root, order, order).diagonal_mut().fill(1.0);
        Self { mean: vec![0.0; order], root, mean_field }
    }

    /// The distribution with the lower triangle of `root`, or its diagonal alone.
    pub(super) fn new(mean: Vec<f64>, root: MatRef<'_, f64>, mean_field: bool) -> Result<Self> {
        let mut q = Self { mean, ..Self::prior(root.nrows(), mean_field) };
        match mean_field {
            true => q.root.diagonal_mut().copy_from(root.diagonal()),
            false => q.root.copy_from_triangular_lower(root),
        }
        if let Some(i) = (0..q.mean.len()).find(|&i| q.root[(i, i)] == 0.0) {
            let problem = format!("entry {i} of its diagonal is 0");
            return Err(Error::InvalidParameter { name: "variational_chol".to_owned(), problem });
        }
        Error::check_computed("divergence from the prior", &[q.kl()]).map(|()| q)
    }

    /// `w`.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// `S`, which is lower triangular.
    pub fn root(&self) -> MatRef<'_, f64> {
        self.root.as_ref()
    }

    /// Whether `S` is held diagonal.
    pub fn is_mean_field(&self) -> bool {
        self.mean_field
    }

    /// The Kullback-Leibler divergence from the prior.
    pub fn kl(&self) -> f64 {
        let columns = (0..self.mean.len()).map(|j| below(&self.root, j));
        let spread: f64 = columns.map(|column| f64::dot(column, column) - 1.0).sum();
        0.5 * (spread + f64::dot(&self.mean, &self.mean)) - self.log_root_determinant()
    }

    pub(super) fn log_root_determinant(&self) -> f64 {
        self.root.diagonal().column_vector().iter().map(|entry| entry.abs().ln()).sum()
    }

    /// `out = Sᵀ a`.
    pub(super) fn spread(&self, a: MatRef<'_, f64>, out: &mut Mat<f64>, par: Par) {
        if self.mean_field {
            let diagonal: Vec<_> = self.root.diagonal().column_vector().iter().copied().collect();
            shaped(out, a.nrows(), a.ncols()).copy_from(a);
            (0..a.ncols()).for_each(|j| f64::multiply(out.col_as_slice_mut(j), &diagonal));
        } else if a.ncols() < algebra::FEWEST_PACKED {
            for (out, a) in shaped(out, a.nrows(), a.ncols()).col_iter_mut().zip(a.col_iter()) {
                algebra::upper_times(&self.root, contiguous(a), contiguous_mut(out));
            }
        } else {
            algebra::multiply(out, Full, (self.root.transpose(), Upper), (a, Full), par);
        }
    }

    /// Writes the lower triangle of `S Sᵀ - I`.
    pub(super) fn excess(&self, out: &mut Mat<f64>) {
        let (root, par) = (self.root.as_ref(), algebra::square_par(self.mean.len()));
        algebra::multiply(out, Lower, (root, Lower), (root.transpose(), Upper), par);
        (0..self.mean.len()).for_each(|i| out[(i, i)] -= 1.0);
    }

    /// Bayes' rule for `residual = aᵀ v + N(0, noise)`, in `O(M²)`. Returns the error and the
    /// variance of its prediction beforehand.
    ///
    /// With `p = Sᵀ a` and `tⱼ = noise + Σ_{i ≥ j} pᵢ²`, the factor of `I - p pᵀ / t₀` has
    /// `√(tⱼ₊₁ / tⱼ)` on its diagonal and `-pᵢ pⱼ / √(tⱼ tⱼ₊₁)` below; `S` is multiplied by it.
    pub(super) fn observe(&mut self, a: &[f64], residual: f64, noise: f64) -> (f64, f64) {
        let order = self.mean.len();
        let (mut gain, mut old, mut variance) = (vec![0.0; order], vec![0.0; order], noise);
        for j in (0..order).rev() {
            let (column, old) = (below_mut(&mut self.root, j), &mut old[j..]);
            let p = f64::dot(column, &a[j..]);
            let keep = (variance / (variance + p * p)).sqrt();
            old.copy_from_slice(column);
            f64::blend(column, keep, -p * keep / variance, &gain[j..]);
            f64::add_scaled(&mut gain[j..], p, old);
            variance += p * p;
        }
        let error = residual - f64::dot(a, &self.mean);
        f64::add_scaled(&mut self.mean, error / variance, &gain);
        self.mean_field = false;
        (error, variance)
    }
}

/// A few random columns `V` for which the mean of `V Vᵀ` is `S Sᵀ`. Given the sites, the bound
/// and its gradient are linear in that matrix, so `V` estimates them without bias, and without the
/// products that involve `S`.
pub(super) struct Sketch {
    /// `V`
    pub(super) draws: Mat<f64>,
    /// `L⁻ᵀ V`
    pub(super) solved: Mat<f64>,
}

impl Sketch {
    /// `S` times this many `columns` of random signs. `inverse` is `L⁻¹`.
    pub(super) fn draw(q: &Whitened, inverse: &Mat<f64>, columns: usize, rng: &mut Rng) -> Self {
        let size = (columns as f64).sqrt().recip();
        let signs = Mat::from_fn(q.mean.len(), columns, |_, _| size.copysign(uniform(rng) - 0.5));
        let (mut draws, mut solved) = (Mat::new(), Mat::new());
        algebra::multiply(&mut draws, Full, (q.root(), Lower), (signs.as_ref(), Full), Par::Seq);
        let inverse = (inverse.transpose(), Upper);
        algebra::multiply(&mut solved, Full, inverse, (draws.as_ref(), Full), Par::Seq);
        Self { draws, solved }
    }
}

/// A point of a natural-gradient search: `q` with the lower triangle of its precision `P`. Under
/// mean field `P` stays full, and only its diagonal reaches `S`.
#[derive(Clone)]
pub(super) struct Iterate {
    pub(super) q: Whitened,
    precision: Mat<f64>,
}

impl Iterate {
    pub(super) fn at(q: Whitened) -> Self {
        let (mut inverse, mut precision) = (Mat::new(), Mat::new());
        algebra::invert_lower(&mut inverse, q.root());
        let (inverse, par) = (inverse.as_ref(), algebra::square_par(q.mean.len()));
        let transposed = (inverse.transpose(), Upper);
        algebra::multiply(&mut precision, Lower, transposed, (inverse, Lower), par);
        Self { q, precision }
    }

    /// Goes back to the prior.
    pub(super) fn reset(&mut self) {
        self.q.mean.fill(0.0);
        for matrix in [&mut self.q.root, &mut self.precision] {
            matrix.fill(0.0);
            matrix.diagonal_mut().fill(1.0);
        }
    }

    /// Becomes the natural-gradient step of size `γ = rate` from `start`, for `sums` that stand
    /// for `scale` times their rows, and tells if its precision is positive definite:
    ///
    /// ```text
    /// P ← (1 - γ) P + γ (I + scale G)        w ← w + γ P⁻¹ (scale h - w)
    /// ```
    #[must_use]
    pub(super) fn step_from(
        &mut self,
        start: &Self,
        sums: &Sums,
        (scale, rate): (f64, f64),
        (factor, spare): (&mut Cholesky, &mut Mat<f64>),
    ) -> bool {
        let (Self { q, precision }, order) = (self, start.q.mean.len());
        for j in 0..order {
            let column = below_mut(precision, j);
            column.copy_from_slice(below(&start.precision, j));
            f64::blend(column, 1.0 - rate, rate * scale, below(&sums.gram, j));
            column[0] += rate;
        }
        // Factorising in reverse order makes the root of the inverse lower triangular.
        let reversed = precision.transpose().reverse_rows_and_cols();
        if !factor.factor(order, |mut l| l.copy_from_triangular_lower(reversed)) {
            return false;
        }
        algebra::invert_lower(spare, factor.lower());
        q.root.copy_from_triangular_lower(spare.transpose().reverse_rows_and_cols());

        let (mut slope, mut half) = (start.q.mean.clone(), vec![0.0; order]);
        f64::blend(&mut slope, -1.0, scale, &sums.pull);
        algebra::upper_times(&q.root, &slope, &mut half);
        q.mean.clone_from(&start.q.mean);
        algebra::add_lower_times(&q.root, &half, rate, &mut q.mean);
        q.mean_field = start.q.mean_field;
        for j in (0..order).filter(|_| q.mean_field) {
            below_mut(&mut q.root, j).fill(0.0);
            q.root[(j, j)] = precision[(j, j)].sqrt().recip();
        }
        q.mean.iter().all(|entry| entry.is_finite())
    }
}
