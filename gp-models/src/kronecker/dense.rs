//! The whole covariance of a [`Joint`], or of linear mixtures of its outputs, when it is asked for.

use faer::{Accum, Mat, MatRef};
use gp_core::Result;
use gp_core::linalg::{Routines, Scratch, check_memory, contiguous, product};

use super::joint::{Adjoint, Joint};
use super::structure::OutputNoise;
use super::tensor::{Table, sandwich, scale_rows, symmetric_part, to_table, view, view_mut};
use crate::posterior::{check_covariance_fits, mirror_lower};

/// Mixtures of the outputs, seen as outputs themselves.
struct Mixtures {
    /// A row of weights for each, on the chosen outputs.
    mixing: Mat<f64>,
    /// Their prior covariance.
    own: Mat<f64>,
    /// The training outputs' covariance with each, in the solver's basis.
    rotated: Mat<f64>,
}

impl Mixtures {
    /// Without a `mixing`, the chosen outputs themselves.
    fn new(joint: &Joint, mixing: Option<MatRef<'_, f64>>) -> Result<Self> {
        let ((_, q, chosen), outputs) = (joint.shape(), joint.readout.outputs());
        let r = mixing.map_or(chosen, |mixing| mixing.nrows());
        check_covariance_fits(q * r)?;
        let widest = outputs.max(joint.readout.solver().link_count()) as u128;
        check_memory::<f64>("the joint covariance", 4 * widest * (q * r) as u128, "ask for less")?;
        let mixing = mixing.map_or_else(|| Mat::identity(r, r), |mixing| mixing.to_owned());
        let mut on_all = Mat::zeros(r, outputs);
        for (column, &output) in mixing.col_iter().zip(&joint.chosen) {
            on_all.col_mut(output).copy_from(column);
        }
        let times = |factors: &[Mat<f64>]| {
            let mut table = Table::new(to_table(on_all.as_ref()), r);
            table.times(factors.iter().map(Mat::transpose));
            table.view().transpose().to_owned()
        };
        let own = product(on_all.as_ref(), times(&joint.readout.own).as_ref());
        Ok(Self { mixing, own, rotated: times(&joint.readout.rotated) })
    }

    /// The table of all links, and the same weighed by the solver.
    fn links(&self, joint: &Joint, scratch: &mut Scratch<f64>) -> Result<[Vec<f64>; 2]> {
        let (solver, (n, q, _)) = (joint.readout.solver(), joint.shape());
        let (len, r) = (solver.link_count(), self.own.nrows());
        let mut links = vec![0.0; len * q * r];
        for (links, point) in links.chunks_mut(len * r).zip(joint.rotated.chunks(n)) {
            solver.links(point, self.rotated.as_ref(), view_mut(links, len), scratch);
        }
        let mut weighed = links.clone();
        solver.weigh(&mut weighed, scratch)?;
        Ok([links, weighed])
    }
}

pub(super) fn covariance(joint: &Joint, mixing: Option<MatRef<'_, f64>>) -> Result<Mat<f64>> {
    let (mixtures, solver) = (Mixtures::new(joint, mixing)?, joint.readout.solver());
    let ((n, q, chosen), (m, r)) = (joint.shape(), mixtures.rotated.shape());
    let prior = |i: usize, j: usize| joint.own[(i / r, j / r)] * mixtures.own[(i % r, j % r)];
    let mut out = Mat::from_fn(q * r, q * r, prior);
    if let Some(spectrum) = solver.spectrum() {
        let (points, outputs) = ((joint.rotated(), r), (mixtures.rotated.as_ref(), 1));
        let cost = |[q, n, m, r]: [usize; 4]| (q * q) as f64 * m as f64 * (n + r * r) as f64;
        if cost([q, n, m, r]) <= cost([r, m, n, q]) {
            subtract_grid_term(points, spectrum.reciprocals(), outputs, &mut out);
        } else {
            subtract_grid_term(outputs, spectrum.reciprocals().transpose(), points, &mut out);
        }
    }
    if let len @ 1.. = solver.link_count() {
        let [links, weighed] = mixtures.links(joint, &mut Scratch::default())?;
        let (links, weighed) = (view(&links, len), view(&weighed, len));
        f64::matmul(out.as_mut(), Accum::Add, links.transpose(), weighed, 1.0);
    }
    mirror_lower(out.as_mut());
    let variances = out.diagonal_mut().column_vector_mut().iter_mut();
    variances.filter(|variance| **variance < 0.0).for_each(|variance| *variance = 0.0);

    let mixing = mixtures.mixing.as_ref();
    let with_variances = |variances: &[f64]| {
        let scaled = Mat::from_fn(r, chosen, |a, j| mixing[(a, j)] * variances[j]);
        product(scaled.as_ref(), mixing.transpose())
    };
    let shared = joint.noisy.then(|| match &joint.readout.solution.prior.noise {
        OutputNoise::Level(level) => with_variances(&vec![*level; chosen]),
        OutputNoise::Matrix(all) => {
            let own = Mat::from_fn(chosen, chosen, |a, b| all[(joint.chosen[a], joint.chosen[b])]);
            sandwich(mixing, own.as_ref())
        }
    });
    for p in 0..q {
        let given = joint.independent.chunks(chosen).nth(p).map(with_variances);
        if let Some(noise) = shared.as_ref().or(given.as_ref()) {
            let mut block = out.submatrix_mut(p * r, p * r, r, r);
            block += symmetric_part(noise.as_ref());
        }
    }
    Ok(out)
}

/// Subtracts `Σᵢⱼ aᵢₚ aᵢₚ' middleᵢⱼ bⱼₛ bⱼₛ'` from the lower triangle of `out`. Each side comes
/// with the stride of its columns in the index of `out`.
fn subtract_grid_term(
    (a, a_stride): (MatRef<'_, f64>, usize),
    middle: MatRef<'_, f64>,
    (b, b_stride): (MatRef<'_, f64>, usize),
    out: &mut Mat<f64>,
) {
    let (count, (m, r)) = (a.ncols(), b.shape());
    for p in 0..count {
        let mut pairs = Mat::zeros(a.nrows(), count - p);
        scale_rows(pairs.as_mut(), contiguous(a.col(p)), a.subcols(p, count - p));
        let sums = product(middle.transpose(), pairs.as_ref());
        let mut scaled = Mat::zeros(m, (count - p) * r);
        for later in 0..count - p {
            scale_rows(scaled.subcols_mut(later * r, r), sums.col_as_slice(later), b);
        }
        let block = product(scaled.transpose(), b);
        for s in 0..r {
            let column = p * a_stride + s * b_stride;
            for (later, values) in block.col_as_slice(s).chunks(r).enumerate() {
                for (t, value) in values.iter().enumerate().skip(if later == 0 { s } else { 0 }) {
                    let row = (p + later) * a_stride + t * b_stride;
                    out[(row.max(column), row.min(column))] -= value;
                }
            }
        }
    }
}

/// Adds the derivatives of `sum(by_covariance ∘ covariance)`.
pub(super) fn pull_back(
    joint: &Joint,
    mixing: Option<MatRef<'_, f64>>,
    by_covariance: MatRef<'_, f64>,
    adjoint: &mut Adjoint,
) -> Result<()> {
    let (mixtures, solver) = (Mixtures::new(joint, mixing)?, joint.readout.solver());
    let ((_, q, _), (m, r)) = (joint.shape(), mixtures.rotated.shape());
    let (weights, steps) = (symmetric_part(by_covariance), mixtures.rotated.as_ref());
    for (j, column) in weights.col_iter().map(contiguous).enumerate() {
        for (p, block) in column.chunks(r).enumerate() {
            adjoint.by_own[(p, j / r)] += f64::dot(block, mixtures.own.col_as_slice(j % r));
        }
    }
    for p in (0..q).filter(|_| !joint.independent.is_empty()) {
        let mixed = product(weights.submatrix(p * r, p * r, r, r), mixtures.mixing.as_ref());
        for (j, by) in adjoint.by_independent.col_as_slice_mut(p).iter_mut().enumerate() {
            *by += f64::dot(mixed.col_as_slice(j), mixtures.mixing.col_as_slice(j));
        }
    }
    if let Some(spectrum) = solver.spectrum() {
        for p in 0..q {
            let (mixed, mut sums) = (product(steps, weights.subrows(p * r, r)), Mat::zeros(m, q));
            for j in 0..q * r {
                let (mixed, step) = (mixed.col_as_slice(j), contiguous(steps.col(j % r)));
                f64::add_product(sums.col_as_slice_mut(j / r), mixed, step);
            }
            let mut by_pairs = Mat::zeros(spectrum.len(), q);
            f64::matmul(by_pairs.as_mut(), Accum::Add, spectrum.reciprocals(), sums.as_ref(), -2.0);
            for (by, other) in by_pairs.col_iter().zip(joint.rotated().col_iter()) {
                let out = adjoint.by_rotated.col_as_slice_mut(p);
                f64::add_product(out, contiguous(by), contiguous(other));
            }
        }
    }
    if let len @ 1.. = solver.link_count() {
        let scratch = &mut Scratch::default();
        let [mut by_links, weighed] = mixtures.links(joint, scratch)?;
        let out = view_mut(&mut by_links, len);
        f64::matmul(out, Accum::Replace, view(&weighed, len), weights.as_ref(), 2.0);
        for (p, by_links) in by_links.chunks(len * r).enumerate() {
            let by_point = adjoint.by_rotated.col_as_slice_mut(p);
            solver.pull_back_links(view(by_links, len), steps, by_point, scratch);
        }
    }
    Ok(())
}
