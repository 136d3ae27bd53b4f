//! The exact route for few observed entries: a Cholesky factor of their own covariance.

use faer::{Mat, MatMut, MatRef};
use gp_core::Result;
use gp_core::linalg::{Buffer, Cholesky, Routines, contiguous, contiguous_mut};

use super::solver::Problem;
use super::spectrum::Slopes;
use super::structure::{OutputNoise, OutputPrior};
use super::tensor::{Table, symmetric_part};

/// The `(point, step)` of each observed entry.
pub(super) struct Entries(Vec<(usize, usize)>);

impl Entries {
    pub(super) fn factorise(problem: Problem<'_>, factor: &mut Cholesky) -> Result<Self> {
        let (Problem { kernel, prior, missing }, steps) = (problem, &problem.prior.factors[0]);
        let all = (0..kernel.nrows()).flat_map(|i| (0..steps.nrows()).map(move |s| (i, s)));
        let entries: Vec<_> = all.filter(|entry| missing.binary_search(entry).is_err()).collect();
        factor.factor_with_jitter(entries.len(), |matrix| {
            for (e, (out, &(i, s))) in matrix.col_iter_mut().zip(&entries).enumerate() {
                let (by_point, by_step) = (contiguous(kernel.col(i)), steps.col_as_slice(s));
                let out = &mut contiguous_mut(out)[e..];
                for (out, &(i, s)) in out.iter_mut().zip(&entries[e..]) {
                    *out = by_point[i] * by_step[s];
                }
                out[0] += prior.noise.at(s, s);
            }
        })?;
        Ok(Self(entries))
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Replaces `table` by its solve, padded with zeros, and returns its quadratic form.
    pub(super) fn solve(&self, factor: &Cholesky, table: &mut Table) -> f64 {
        let Table { values, spare, rows } = table;
        spare.clear();
        spare.extend(self.0.iter().map(|(i, s)| values[s * *rows + i]));
        factor.solve_lower(spare);
        let misfit = f64::dot(spare, spare);
        factor.solve_upper(spare);
        values.fill(0.0);
        self.0.iter().zip(spare).for_each(|((i, s), solved)| values[s * *rows + i] = *solved);
        misfit
    }

    /// Sums the weights `(α αᵀ - A⁻¹) / 2` against each factor to give the other's derivatives.
    /// It consumes the factor.
    pub(super) fn slopes(
        &self,
        Problem { kernel, prior, .. }: Problem<'_>,
        solved: &Table,
        factor: &mut Cholesky,
        spare: &mut Buffer<f64>,
    ) -> Slopes {
        let (steps, (n, t)) = (&prior.factors[0], solved.view().shape());
        let alpha: Vec<_> = self.0.iter().map(|&entry| solved.view()[entry]).collect();
        let (mut by_kernel, mut by_steps, mut by_noise) = (Mat::zeros(n, n), Mat::zeros(t, t), 0.0);
        for (e, (weights, &(i, s))) in factor.invert(spare).col_iter_mut().zip(&self.0).enumerate()
        {
            // Twice the weights, for an entry below the diagonal stands for its mirror image too.
            let weights = &mut contiguous_mut(weights)[e..];
            f64::blend(weights, -1.0, alpha[e], &alpha[e..]);
            weights[0] *= 0.5;
            by_noise += weights[0];
            let (at_point, at_step) = (contiguous(kernel.col(i)), steps.col_as_slice(s));
            let (by_point, by_step) = (by_kernel.col_as_slice_mut(i), by_steps.col_as_slice_mut(s));
            for (weight, &(i, s)) in weights.iter().zip(&self.0[e..]) {
                by_point[i] += weight * at_step[s];
                by_step[s] += weight * at_point[i];
            }
        }
        let (factors, noise) =
            (vec![symmetric_part(by_steps.as_ref())], OutputNoise::Level(by_noise));
        Slopes {
            by_kernel: symmetric_part(by_kernel.as_ref()),
            by_outputs: OutputPrior { factors, noise, mean: Vec::new() },
        }
    }

    /// Writes the observed entries of `point ⊗ step` for each column of `steps`.
    pub(super) fn links(&self, point: &[f64], steps: MatRef<'_, f64>, out: MatMut<'_, f64>) {
        for (out, step) in out.col_iter_mut().zip(steps.col_iter().map(contiguous)) {
            let out = contiguous_mut(out).iter_mut();
            out.zip(&self.0).for_each(|(out, &(i, s))| *out = point[i] * step[s]);
        }
    }

    /// Adds the pullback of [`Self::links`] to `by_point`.
    pub(super) fn pull_back_links(
        &self,
        by_links: MatRef<'_, f64>,
        steps: MatRef<'_, f64>,
        by_point: &mut [f64],
    ) {
        for (by, step) in by_links.col_iter().zip(steps.col_iter().map(contiguous)) {
            by.iter().zip(&self.0).for_each(|(by, &(i, s))| by_point[i] += by * step[s]);
        }
    }
}
