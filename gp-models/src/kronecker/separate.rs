//! The log likelihood of a complete table with few outputs. Rotated, they are independent GPs with
//! covariances `μⱼ K + τ I`, whose Cholesky factors cost less than one eigendecomposition of `K`.

use faer::Mat;
use gp_core::linalg::{Buffer, Cholesky, Routines, contiguous, contiguous_mut, product};
use gp_core::special::LN_SQRT_TAU;
use gp_core::{Error, Result};

use super::solver::Problem;
use super::spectrum::{OutputBasis, Slopes, half_excess};
use super::structure::OutputPrior;
use super::tensor::Table;

#[derive(Default)]
pub(super) struct Separate {
    factor: Cholesky,
    spare: Buffer<f64>,
}

impl Separate {
    pub(super) fn suits(problem: Problem<'_>) -> bool {
        // About as many factors and inverses as one eigendecomposition costs.
        let most = if problem.kernel.nrows() <= 128 { 16 } else { 8 };
        let few = matches!(&problem.prior.factors[..], [only] if only.nrows() <= most);
        few && problem.missing.is_empty()
    }

    /// The log likelihood of the residuals in `table`, which it replaces by their solve, and its
    /// derivatives. Only the lower triangle of those by the kernel is set.
    pub(super) fn evaluate(
        &mut self,
        Problem { kernel, prior, .. }: Problem<'_>,
        table: &mut Table,
    ) -> Result<(f64, Slopes)> {
        let (basis, n) = (OutputBasis::of(prior)?, kernel.nrows());
        let below = |j: usize| &contiguous(kernel.col(j))[j..];
        let mut log_likelihood =
            -(table.values.len() as f64) * LN_SQRT_TAU - 0.5 * n as f64 * basis.log_determinant;
        let (mut by_kernel, mut traces, mut noise_traces) = (Mat::zeros(n, n), vec![], vec![]);
        basis.rotate(table);
        for (column, &value) in table.values.chunks_mut(n).zip(&basis.values) {
            let positive = self.factor.factor(n, |a| {
                for (j, out) in a.col_iter_mut().enumerate() {
                    let out = &mut contiguous_mut(out)[j..];
                    out.iter_mut().zip(below(j)).for_each(|(out, k)| *out = value * k);
                    out[0] += basis.noise;
                }
            });
            if !positive {
                return Err(Error::NotPositiveDefinite { jitter: 0.0 });
            }
            self.factor.solve_lower(column);
            log_likelihood -= 0.5 * (f64::dot(column, column) + self.factor.log_determinant());
            self.factor.solve_upper(column);

            let (inverse, mut trace, mut noise_trace) =
                (self.factor.invert(&mut self.spare), 0.0, 0.0);
            for (j, weights) in inverse.col_iter_mut().enumerate() {
                let weights = &mut contiguous_mut(weights)[j..];
                trace += 2.0 * f64::dot(weights, below(j)) - weights[0] * kernel[(j, j)];
                noise_trace += weights[0];
                f64::add_scaled(weights, -column[j], &column[j..]);
                f64::add_scaled(&mut by_kernel.col_as_slice_mut(j)[j..], -0.5 * value, weights);
            }
            traces.push(trace);
            noise_traces.push(noise_trace);
        }
        let gram = product(table.view().transpose(), product(kernel, table.view()).as_ref());
        let by_outputs = basis.slopes_back(OutputPrior {
            factors: vec![half_excess(gram, &traces)],
            noise: basis.by_noise(table, &noise_traces),
            mean: Vec::new(),
        });
        basis.rotate_back(table);
        Ok((log_likelihood, Slopes { by_kernel, by_outputs }))
    }
}
