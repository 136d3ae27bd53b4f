//! The route for many gaps and many observed entries: conjugate gradients on `H_MM`.
//!
//! `H_MM⁻¹` is the posterior covariance of the missing outcomes. The data have already removed
//! its large eigenvalues, so it is far better conditioned than the observed entries' prior
//! covariance. What remains is mostly correlation within a curve, which the preconditioner takes
//! out: `H_MM`'s own diagonal blocks, `L Lᵀ`. The iteration runs on `L⁻¹ H_MM L⁻ᵀ`.

use std::ops::Range;

use faer::{Accum, Mat};
use gp_core::linalg::{Cholesky, Routines, Scratch, product};
use gp_core::random::{normal, seeded, uniform};
use gp_core::{Error, Result, threads};

use super::gaps::Gaps;
use super::route::Iterative;
use super::spectrum::{Slopes, Spectrum};
use super::structure::OutputNoise;
use super::tensor::{scale_columns, scale_rows, symmetric_part, to_table, view, view_mut};

/// The most gaps in a block, which keeps the preconditioner's memory linear in the table.
const LARGEST_BLOCK: usize = 128;

pub(super) struct Preconditioner(Vec<(Range<usize>, Cholesky)>);

impl Preconditioner {
    pub(super) fn new(spectrum: &Spectrum, gaps: &Gaps) -> Result<Self> {
        let basis = &gaps.points.basis;
        let squares = Mat::from_fn(basis.nrows(), basis.ncols(), |g, a| basis[(g, a)].powi(2));
        let weights = product(spectrum.reciprocals().transpose(), squares.transpose());
        let mut blocks = Vec::new();
        for (group, run) in gaps.runs().enumerate() {
            for first in run.clone().step_by(LARGEST_BLOCK) {
                let rows = gaps.step_rows(first..run.end.min(first + LARGEST_BLOCK));
                let mut scaled = rows.clone();
                scale_columns(scaled.as_mut(), rows.as_ref(), weights.col_as_slice(group));
                let block = product(scaled.as_ref(), rows.transpose());
                blocks.push((first..first + rows.nrows(), Cholesky::of(block.as_ref())?.0));
            }
        }
        Ok(Self(blocks))
    }

    fn solve_lower(&self, x: &mut [f64]) {
        self.0.iter().for_each(|(gaps, factor)| factor.solve_lower(&mut x[gaps.clone()]));
    }

    fn solve_upper(&self, x: &mut [f64]) {
        self.0.iter().for_each(|(gaps, factor)| factor.solve_upper(&mut x[gaps.clone()]));
    }
}

/// A random `z ~ (0, L Lᵀ)`, as `H_MM⁻¹ z` and `(L Lᵀ)⁻¹ z`. The mean of their outer product is `H_MM⁻¹`.
pub(super) struct Probe {
    solved: Vec<f64>,
    preconditioned: Vec<f64>,
}

#[derive(Clone, Copy)]
pub(super) struct System<'a> {
    pub(super) spectrum: &'a Spectrum,
    pub(super) gaps: &'a Gaps,
    pub(super) preconditioner: &'a Preconditioner,
    pub(super) options: &'a Iterative,
}

impl System<'_> {
    /// The operations of a typical solve.
    pub(super) fn work(self) -> f64 {
        let (n, t) = self.spectrum.reciprocals().shape();
        50.0 * (n * t) as f64 * (n + t) as f64
    }

    /// `x ← H_MM⁻¹ x`. If `xᵀ H_MM⁻¹ x` is to be taken from a `total`, the tolerance is also
    /// relative to what is left of that.
    pub(super) fn solve(
        self,
        x: &mut [f64],
        total: Option<f64>,
        scratch: &mut Scratch<f64>,
    ) -> Result<()> {
        self.preconditioner.solve_lower(x);
        self.iterate(x, total.unwrap_or(f64::INFINITY), scratch, &mut |_, _| {})?;
        self.preconditioner.solve_upper(x);
        Ok(())
    }

    /// Estimates `ln det H_MM` by stochastic Lanczos quadrature (Ubaru, Chen and Saad 2017). The
    /// signs are the same on every call, so the estimate is smooth in the parameters.
    pub(super) fn log_determinant(self) -> Result<(f64, Vec<Probe>)> {
        let (len, count) = (self.gaps.len(), self.options.probes);
        let probe = |index: usize| {
            let mut rng = seeded(self.options.seed);
            rng.set_stream(index as u64);
            let sign = |_| if uniform(&mut rng) < 0.5 { -1.0 } else { 1.0 };
            let mut preconditioned: Vec<f64> = (0..len).map(sign).collect();
            let (mut solved, mut steps) = (preconditioned.clone(), Vec::new());
            let record = &mut |step, ratio| steps.push((step, ratio));
            self.iterate(&mut solved, f64::INFINITY, &mut Scratch::default(), record)?;
            self.preconditioner.solve_upper(&mut solved);
            self.preconditioner.solve_upper(&mut preconditioned);
            Ok((len as f64 * mean_logarithm(&steps), Probe { solved, preconditioned }))
        };
        let probes = threads::map_sized(count as f64 * self.work(), 0..count, probe);
        let (estimates, probes): (Vec<_>, _) = probes.into_iter().collect::<Result<_>>()?;
        let blocks = self.preconditioner.0.iter().map(|(_, factor)| factor.log_determinant());
        Ok((blocks.sum::<f64>() + f64::total(&estimates) / count as f64, probes))
    }

    /// Adds an estimate of the derivatives of `-½ ln det H_MM`, in the spectrum's basis.
    pub(super) fn add_slopes(
        self,
        probes: &[Probe],
        Slopes { by_kernel, by_outputs }: &mut Slopes,
    ) {
        let (Self { spectrum, gaps, .. }, n) = (self, self.spectrum.len());
        let [mut left, mut right, mut scaled] = [(); 3].map(|()| spectrum.reciprocals.clone());
        let (share, scratch) = (0.5 / probes.len() as f64, &mut Scratch::default());
        let (by_steps, mut by_noise) = (&mut by_outputs.factors[0], by_outputs.noise.by_level());
        for probe in probes {
            gaps.lift(spectrum, &probe.solved, &mut left, scratch);
            gaps.lift(spectrum, &probe.preconditioned, &mut right, scratch);
            by_noise += share * f64::dot(&left, &right);
            let (left, right) = (view(&left, n), view(&right, n));
            scale_columns(view_mut(&mut scaled, n), left, &spectrum.outputs.values);
            f64::matmul(by_kernel.as_mut(), Accum::Add, view(&scaled, n), right.transpose(), share);
            scale_rows(view_mut(&mut scaled, n), &spectrum.points.values, left);
            f64::matmul(by_steps.as_mut(), Accum::Add, view(&scaled, n).transpose(), right, share);
        }
        *by_kernel = symmetric_part(by_kernel.as_ref());
        *by_steps = symmetric_part(by_steps.as_ref());
        by_outputs.noise = OutputNoise::Level(by_noise);
    }

    /// A random `R` of this many columns, for which the mean of `R Rᵀ` is `H_MM⁻¹`.
    pub(super) fn inverse_root(self, columns: usize) -> Result<Mat<f64>> {
        let column = |index: usize| {
            let (mut rng, scratch) = (seeded(!self.options.seed), &mut Scratch::default());
            rng.set_stream(index as u64);
            let mut draw = to_table(self.spectrum.reciprocals());
            draw.iter_mut().for_each(|r| *r = normal(&mut rng) * (*r / columns as f64).sqrt());
            let mut column = vec![0.0; self.gaps.len()];
            self.gaps.restrict(&draw, &mut column, scratch);
            self.solve(&mut column, None, scratch).map(|()| column)
        };
        let root = threads::map_sized(columns as f64 * self.work(), 0..columns, column);
        let root = root.into_iter().collect::<Result<Vec<_>>>()?;
        Ok(Mat::from_fn(self.gaps.len(), columns, |m, j| root[j][m]))
    }

    /// Solves the preconditioned system in place, telling `record` each step's length and the
    /// ratio of its squared residuals.
    fn iterate(
        self,
        x: &mut [f64],
        total: f64,
        scratch: &mut Scratch<f64>,
        record: &mut dyn FnMut(f64, f64),
    ) -> Result<()> {
        let (Self { spectrum, gaps, preconditioner, options }, len) = (self, x.len());
        scratch.with(3 * len + spectrum.reciprocals.len(), |memory, scratch| {
            let (residual, memory) = memory.split_at_mut(len);
            let (direction, memory) = memory.split_at_mut(len);
            let (image, table) = memory.split_at_mut(len);
            residual.copy_from_slice(x);
            direction.copy_from_slice(x);
            x.fill(0.0);
            let first = f64::dot(residual, residual);
            let (mut squares, mut left) = (first, total);
            for iteration in 0.. {
                Error::check_computed("residual of conjugate gradients", &[squares])?;
                let scale = left.clamp(f64::EPSILON * first, first);
                if squares <= options.tolerance.powi(2) * scale || squares < f64::MIN_POSITIVE {
                    break;
                } else if iteration == options.max_iterations {
                    let method = "conjugate gradients";
                    return Err(Error::NotConverged { method, iterations: iteration });
                }
                image.copy_from_slice(direction);
                preconditioner.solve_upper(image);
                gaps.lift(spectrum, image, table, scratch);
                gaps.restrict(table, image, scratch);
                preconditioner.solve_lower(image);

                let step = squares / f64::dot(direction, image);
                f64::add_scaled(x, step, direction);
                f64::add_scaled(residual, -step, image);
                left -= step * squares;
                let before = std::mem::replace(&mut squares, f64::dot(residual, residual));
                f64::blend(direction, squares / before, 1.0, residual);
                record(step, squares / before);
            }
            Ok(())
        })
    }
}

/// `e₁ᵀ ln(T) e₁` for the Lanczos matrix of these steps of conjugate gradients. It is the integral
/// over `s > 0` of `1 / (1 + s) - e₁ᵀ (T + s)⁻¹ e₁`, whose last term is a continued fraction; the
/// trapezoid rule in `ln s` is exact to rounding.
fn mean_logarithm(steps: &[(f64, f64)]) -> f64 {
    const SPACING: f64 = 0.5;
    let term = |node: i32| {
        let shift = (SPACING * f64::from(node)).exp();
        let tail = |later: f64, k: usize| {
            let (step, ratio) = steps[k];
            let carried = k.checked_sub(1).map_or(0.0, |k| steps[k].1 / steps[k].0);
            step.recip() + carried + shift - ratio / (step * step * later)
        };
        shift / (1.0 + shift) - shift / (0..steps.len()).rev().fold(f64::INFINITY, tail)
    };
    SPACING * (-120..=80).map(term).sum::<f64>()
}
