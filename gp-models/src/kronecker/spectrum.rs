//! The basis in which the covariance of a complete table is diagonal, and the derivatives of the
//! log likelihood in it. No eigendecomposition is differentiated, so repeated eigenvalues are safe.

use faer::{Mat, MatRef};
use gp_core::linalg::{Cholesky, Routines, product};
use gp_core::scalar::Scalar;
use gp_core::simd::Lanes;
use gp_core::{Error, Result, threads, vectorize};

use super::eigen::Eigen;
use super::structure::{OutputNoise, OutputPrior};
use super::tensor::{Table, kronecker, sandwich, scale_columns, scale_rows, view, view_mut};
use crate::posterior::mirror_lower;

/// The vectors that join a Gram matrix at once, few enough to stay in the cache.
const PIECE: usize = 256;

/// The `P` for which `Pᵀ B P = diag(μ)` and `Pᵀ N P = τ I`, one factor an axis.
#[derive(Default)]
pub(super) struct OutputBasis {
    pub(super) axes: Vec<Eigen>,
    /// `P⁻ᵀ`, where it is not `P`: that is, under a noise matrix.
    dual: Option<Mat<f64>>,
    /// `μ`
    pub(super) values: Vec<f64>,
    /// `τ`
    pub(super) noise: f64,
    /// `ln det (N / τ)`
    pub(super) log_determinant: f64,
}

impl OutputBasis {
    pub(super) fn of(prior: &OutputPrior) -> Result<Self> {
        let singular = || Error::option("noise", "a Kronecker model needs positive noise");
        let mut basis = match &prior.noise {
            OutputNoise::Level(level) if !(*level > 0.0) => return Err(singular()),
            OutputNoise::Level(level) => {
                let axes = prior.factors.iter().map(|factor| Eigen::of(factor.as_ref()));
                Self { axes: axes.collect::<Result<_>>()?, noise: *level, ..Self::default() }
            }
            OutputNoise::Matrix(noise) => {
                let mut root = Cholesky::default();
                if !root.factor(noise.nrows(), |mut l| l.copy_from_triangular_lower(noise)) {
                    return Err(singular());
                }
                let mut half = prior.factors[0].clone();
                root.solve_lower_matrix(half.as_mut());
                let mut whitened = half.transpose().to_owned();
                root.solve_lower_matrix(whitened.as_mut());
                let mut eigen = Eigen::of(whitened.as_ref())?;
                let dual = Some(product(root.to_matrix().as_ref(), eigen.vectors.as_ref()));
                root.solve_upper_matrix(eigen.vectors.as_mut());
                let log_determinant = root.log_determinant();
                Self { axes: vec![eigen], dual, values: Vec::new(), noise: 1.0, log_determinant }
            }
        };
        basis.values = kronecker(basis.axes.iter().map(|axis| &axis.values));
        Ok(basis)
    }

    /// `table ← table P`
    pub(super) fn rotate(&self, table: &mut Table) {
        table.times(self.axes.iter().map(|axis| axis.vectors.as_ref()));
    }

    /// `table ← table Pᵀ`, which takes a solve back to the outputs.
    pub(super) fn rotate_back(&self, table: &mut Table) {
        table.times(self.axes.iter().map(|axis| axis.vectors.transpose()));
    }

    /// `table ← table P⁻¹`, which takes values back to the outputs.
    pub(super) fn undo_rotation(&self, table: &mut Table) {
        match &self.dual {
            Some(dual) => table.times([dual.transpose()].into_iter()),
            None => self.rotate_back(table),
        }
    }

    /// The pullback of [`Self::undo_rotation`].
    pub(super) fn pull_back_undo(&self, table: &mut Table) {
        match &self.dual {
            Some(dual) => table.times([dual.as_ref()].into_iter()),
            None => self.rotate(table),
        }
    }

    /// The derivative by the noise in this basis, from the solve and the trace of each column's
    /// inverse.
    pub(super) fn by_noise(&self, solved: &Table, traces: &[f64]) -> OutputNoise {
        if self.dual.is_none() {
            let squares = f64::dot(&solved.values, &solved.values);
            return OutputNoise::Level(0.5 * (squares - f64::total(traces)));
        }
        let gram = product(solved.view().transpose(), solved.view());
        OutputNoise::Matrix(half_excess(gram, traces))
    }

    /// Takes derivatives in this basis to those by the prior's own matrices.
    pub(super) fn slopes_back(&self, mut by: OutputPrior) -> OutputPrior {
        for (factor, axis) in by.factors.iter_mut().zip(&self.axes) {
            *factor = sandwich(axis.vectors.as_ref(), factor.as_ref());
        }
        if let OutputNoise::Matrix(noise) = &mut by.noise {
            *noise = sandwich(self.axes[0].vectors.as_ref(), noise.as_ref());
        }
        by
    }
}

/// `(gram - diag(traces)) / 2`, from the lower triangle of `gram`.
pub(super) fn half_excess(mut gram: Mat<f64>, traces: &[f64]) -> Mat<f64> {
    for (j, trace) in traces.iter().enumerate() {
        gram[(j, j)] -= trace;
        f64::scale(&mut gram.col_as_slice_mut(j)[j..], 0.5);
    }
    mirror_lower(gram.as_mut());
    gram
}

/// Derivatives of the log likelihood by `K` and by the outputs' matrices.
pub(super) struct Slopes {
    pub(super) by_kernel: Mat<f64>,
    pub(super) by_outputs: OutputPrior,
}

/// `K = U diag(λ) Uᵀ` and an [`OutputBasis`], which turn the covariance into `Dᵢⱼ = λᵢ μⱼ + τ`.
#[derive(Default)]
pub(super) struct Spectrum {
    pub(super) points: Eigen,
    pub(super) outputs: OutputBasis,
    /// The table `1 / D`.
    pub(super) reciprocals: Vec<f64>,
    pub(super) log_determinant: f64,
}

impl Spectrum {
    pub(super) fn decompose(&mut self, kernel: MatRef<'_, f64>, prior: &OutputPrior) -> Result<()> {
        let n = kernel.nrows();
        let smaller = prior.factors.iter().map(Mat::nrows).fold(0, usize::max).min(n);
        let (points, outputs) = (|| Eigen::of(kernel), || OutputBasis::of(prior));
        let (points, outputs) = match threads::for_work(100.0 * (smaller as f64).powi(3)) {
            1 => (points(), outputs()),
            _ => threads::join(points, outputs),
        };
        (self.points, self.outputs) = (points?, outputs?);

        let Self { points, outputs, reciprocals, .. } = self;
        reciprocals.resize(n * outputs.values.len(), 0.0);
        for (column, value) in reciprocals.chunks_mut(n).zip(&outputs.values) {
            column.iter_mut().zip(&points.values).for_each(|(out, own)| *out = own * value);
        }
        self.log_determinant =
            n as f64 * outputs.log_determinant + invert_shifted(reciprocals, outputs.noise);
        Error::check_computed("covariance", &[self.log_determinant])
    }

    pub(super) fn len(&self) -> usize {
        self.points.values.len()
    }

    pub(super) fn reciprocals(&self) -> MatRef<'_, f64> {
        view(&self.reciprocals, self.len())
    }

    /// `table ← (Uᵀ table P) ⊘ D`: the solve, in this basis.
    pub(super) fn solve(&self, table: &mut Table) {
        table.premultiply(self.points.vectors.transpose());
        self.outputs.rotate(table);
        f64::multiply(&mut table.values, &self.reciprocals);
    }

    /// The quadratic form of the table whose solve is `solved`: `sum(solved² ∘ D)`.
    pub(super) fn misfit(&self, solved: &mut Table) -> f64 {
        solved.spare.clear();
        solved.spare.extend(solved.values.iter().zip(&self.reciprocals).map(|(a, r)| a / r));
        f64::dot(&solved.spare, &solved.values)
    }

    /// The derivatives in this basis. Each is half of the solve's Gram matrix along one axis,
    /// weighted by the other axes' eigenvalues, less the same sum of `1 / D`.
    pub(super) fn slopes(&self, solved: &Table) -> Slopes {
        let columns = || self.reciprocals.chunks(self.len());
        let noise = self.outputs.by_noise(solved, &columns().map(f64::total).collect::<Vec<_>>());
        let sums: Vec<_> = columns().map(|column| f64::dot(column, &self.points.values)).collect();
        let along = |axis: Option<usize>| match axis {
            None => self.slopes_by_points(&solved.values),
            Some(axis) => self.slopes_by_axis(axis, &solved.values, &sums),
        };
        let all = std::iter::once(None).chain((0..self.outputs.axes.len()).map(Some));
        let shared: usize = self.outputs.axes.iter().map(|axis| axis.values.len()).sum();
        let work = solved.values.len() as f64 * shared.min(self.len()) as f64;
        let mut factors = threads::map_sized(work, all, along);
        let by_kernel = factors.remove(0);
        Slopes { by_kernel, by_outputs: OutputPrior { factors, noise, mean: Vec::new() } }
    }

    fn slopes_by_points(&self, solved: &[f64]) -> Mat<f64> {
        let (n, values) = (self.len(), &self.outputs.values);
        let (mut gram, mut traces) = (Mat::zeros(n, n), vec![0.0; n]);
        let mut scaled = vec![0.0; n * PIECE.min(values.len())];
        for (piece, weights) in solved.chunks(n * PIECE).zip(values.chunks(PIECE)) {
            let scaled = &mut scaled[..piece.len()];
            scale_columns(view_mut(scaled, n), view(piece, n), &roots(weights));
            f64::add_gram(gram.as_mut(), view(scaled, n), 1.0);
        }
        for (column, &value) in self.reciprocals.chunks(n).zip(values) {
            f64::add_scaled(&mut traces, value, column);
        }
        half_excess(gram, &traces)
    }

    /// `sums` has `Σᵢ λᵢ / Dᵢⱼ` for each output.
    fn slopes_by_axis(&self, axis: usize, solved: &[f64], sums: &[f64]) -> Mat<f64> {
        let (n, axes) = (self.len(), &self.outputs.axes);
        let values = |axes: &[Eigen]| kronecker(axes.iter().map(|axis| &axis.values));
        let (slower, faster) = (values(&axes[..axis]), values(&axes[axis + 1..]));
        let (size, rows) = (axes[axis].values.len(), n * faster.len());
        let (mut gram, mut traces) = (Mat::zeros(size, size), vec![0.0; size]);
        let row_roots = kronecker([roots(&faster), roots(&self.points.values)]);
        let mut scaled = Mat::zeros(rows.min(PIECE), size);
        let blocks = solved.chunks(rows * size).zip(sums.chunks(faster.len() * size));
        for ((block, sums), &weight) in blocks.zip(&slower) {
            for (trace, sums) in traces.iter_mut().zip(sums.chunks(faster.len())) {
                *trace += weight * f64::dot(sums, &faster);
            }
            for (first, roots) in (0..).step_by(PIECE).zip(row_roots.chunks(PIECE)) {
                let mut scaled = scaled.subrows_mut(0, roots.len());
                scale_rows(scaled.as_mut(), roots, view(block, rows).subrows(first, roots.len()));
                f64::add_gram(gram.as_mut(), scaled.as_ref().transpose(), weight);
            }
        }
        half_excess(gram, &traces)
    }

    /// Takes derivatives in this basis to those by the covariances themselves.
    pub(super) fn slopes_back(&self, slopes: Slopes) -> Slopes {
        Slopes {
            by_kernel: sandwich(self.points.vectors.as_ref(), slopes.by_kernel.as_ref()),
            by_outputs: self.outputs.slopes_back(slopes.by_outputs),
        }
    }
}

fn roots(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| value.sqrt()).collect()
}

/// Replaces each value by `1 / (value + shift)`, and returns the sum of `ln(value + shift)`.
fn invert_shifted(values: &mut [f64], shift: f64) -> f64 {
    let whole = values.len() - values.len() % gp_core::simd::MAX_LANES;
    let (vectors, rest) = values.split_at_mut(whole);
    let total = vectorize!(simd => {
        let mut total = Lanes::<f64, _>::zero(simd);
        for chunk in vectors.chunks_exact_mut(Lanes::<f64, _>::count(simd)) {
            let shifted = Lanes::load(simd, chunk) + shift;
            total += shifted.ln();
            shifted.recip().store(chunk);
        }
        total.sum()
    });
    rest.iter_mut().fold(total, |total, value| {
        *value = f64::recip(*value + shift);
        total - f64::ln(*value)
    })
}
