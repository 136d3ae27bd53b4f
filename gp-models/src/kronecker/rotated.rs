//! Joint samples from a complete table. Rotated, its outputs are independent, with covariances
//! `Cⱼ = μⱼ (k(x, x) - μⱼ k̃ᵀ diag(1 / D·ⱼ) k̃)`, where `k̃ = Uᵀ k(X, x)`. Noise adds `τ I`.

use faer::{Accum, Mat, MatMut, MatRef};
use gp_core::linalg::{Cholesky, Routines, check_memory, contiguous, product};
use gp_core::{Result, threads};

use super::joint::{Adjoint, Joint};
use super::spectrum::Spectrum;
use super::tensor::{Table, multiply, scale_rows, symmetric_part, view, view_mut};
use crate::posterior::pull_back_root;

/// Up to this many points, dot products and scaled sums beat the overhead of matrix products.
const FEW_POINTS: usize = 12;

/// Factorises one rotated output after another.
struct Roots<'a> {
    joint: &'a Joint,
    spectrum: &'a Spectrum,
    root: Cholesky,
    /// `diag(1 / D·ⱼ) k̃`
    scaled: Mat<f64>,
}

impl<'a> Roots<'a> {
    fn new(joint: &'a Joint) -> Self {
        let (spectrum, (n, q, _)) = (spectrum(joint), joint.shape());
        Self { joint, spectrum, root: Cholesky::default(), scaled: Mat::zeros(n, q) }
    }

    /// Writes `Cⱼ` as `amplitude² · L Lᵀ`, so that `L` stays regular where `μⱼ` is 0. Returns the
    /// amplitude, and the factor on the bracket within `L Lᵀ`.
    fn factorise(&mut self, j: usize) -> Result<(f64, f64)> {
        let Self { joint, spectrum, root, scaled } = self;
        let (value, rotated) = (spectrum.outputs.values[j], joint.rotated());
        let (amplitude, factor, noise) = match joint.noisy {
            true => (1.0, value, spectrum.outputs.noise),
            false => (value.sqrt(), 1.0, 0.0),
        };
        scale_rows(scaled.as_mut(), contiguous(spectrum.reciprocals().col(j)), rotated);
        joint.factorise(root, factor, |mut matrix| {
            let q = matrix.nrows();
            if q > FEW_POINTS {
                multiply(matrix.as_mut(), rotated.transpose(), scaled.as_ref());
            }
            for b in 0..q {
                for a in b..q {
                    let explained = match q > FEW_POINTS {
                        true => matrix[(a, b)],
                        false => f64::dot(contiguous(rotated.col(a)), scaled.col_as_slice(b)),
                    };
                    matrix[(a, b)] = factor * (joint.own[(a, b)] - value * explained);
                }
                matrix[(b, b)] += noise;
            }
        })?;
        Ok((amplitude, factor))
    }

    /// `out = amplitude · base Lᵀ`
    fn correlate(&self, amplitude: f64, base: MatRef<'_, f64>, out: &mut [f64]) {
        let (count, q) = base.shape();
        if q > FEW_POINTS {
            let root = self.root.to_matrix();
            return f64::matmul(
                view_mut(out, count),
                Accum::Add,
                base,
                root.transpose(),
                amplitude,
            );
        }
        for (a, out) in out.chunks_mut(count).enumerate() {
            for b in 0..=a {
                f64::add_scaled(
                    out,
                    amplitude * self.root.lower()[(a, b)],
                    contiguous(base.col(b)),
                );
            }
        }
    }
}

fn spectrum(joint: &Joint) -> &Spectrum {
    joint.readout.solver().spectrum().expect("a complete table has a spectrum")
}

/// A table with a row for each sample and point, and a column for each output.
fn empty_table(joint: &Joint, samples: usize) -> Result<Table> {
    let (rows, m) = (samples * joint.own.nrows(), joint.readout.outputs());
    check_memory::<f64>("the samples", 3 * rows as u128 * m as u128, "ask for fewer")?;
    Ok(Table::new(vec![0.0; rows * m], rows))
}

/// Copies the base numbers of rotated output `j` to `out`, a column for each point.
fn gather(joint: &Joint, base: MatRef<'_, f64>, j: usize, out: MatMut<'_, f64>) {
    for (p, mut out) in out.col_iter_mut().enumerate() {
        out.copy_from(base.col(joint.first_base(p) + j));
    }
}

pub(super) fn sample(joint: &Joint, base: MatRef<'_, f64>) -> Result<Mat<f64>> {
    let ((n, q, r), count, m) = (joint.shape(), base.nrows(), joint.readout.outputs());
    let mut table = empty_table(joint, count)?;
    let work = m as f64 * ((q * q) as f64 * (2 * n + 2 * count + q) as f64 + 2e4);
    let share = m.div_ceil(threads::for_work(work));
    let parts = table.values.chunks_mut(share * count * q).enumerate();
    let results = threads::map(parts, |(part, columns)| {
        let (mut roots, mut own_base) = (Roots::new(joint), Mat::zeros(count, q));
        for (j, out) in (part * share..).zip(columns.chunks_mut(count * q)) {
            let (amplitude, _) = roots.factorise(j)?;
            gather(joint, base, j, own_base.as_mut());
            roots.correlate(amplitude, own_base.as_ref(), out);
        }
        Ok(())
    });
    results.into_iter().collect::<Result<()>>()?;
    spectrum(joint).outputs.undo_rotation(&mut table);

    let (columns, mut samples) = (view(&table.values, count), Mat::zeros(count, q * r));
    for (entry, mut out) in samples.col_iter_mut().enumerate() {
        out.copy_from(columns.col(joint.chosen[entry % r] * q + entry / r));
    }
    Ok(samples)
}

/// Adds the derivatives of `sum(weights ∘ sample)`.
pub(super) fn pull_back(
    joint: &Joint,
    base: MatRef<'_, f64>,
    weights: MatRef<'_, f64>,
    adjoint: &mut Adjoint,
) -> Result<()> {
    let ((_, q, r), count) = (joint.shape(), base.nrows());
    let mut table = empty_table(joint, count)?;
    let mut columns = view_mut(&mut table.values, count);
    for (entry, weights) in weights.col_iter().enumerate() {
        columns.as_mut().col_mut(joint.chosen[entry % r] * q + entry / r).copy_from(weights);
    }
    let outputs = &spectrum(joint).outputs;
    outputs.pull_back_undo(&mut table);

    let (mut roots, mut own_base) = (Roots::new(joint), Mat::zeros(count, q));
    for (j, weights) in table.values.chunks(count * q).enumerate() {
        let (amplitude, factor) = roots.factorise(j)?;
        gather(joint, base, j, own_base.as_mut());
        let by_root = product(view(weights, count).transpose(), own_base.as_ref());
        let by_matrix = symmetric_part(pull_back_root(&roots.root, by_root.as_ref()).as_ref());
        for p in 0..q {
            let by_own = adjoint.by_own.col_as_slice_mut(p);
            f64::add_scaled(by_own, amplitude * factor, by_matrix.col_as_slice(p));
        }
        let (out, scale) =
            (adjoint.by_rotated.as_mut(), -2.0 * amplitude * factor * outputs.values[j]);
        f64::matmul(out, Accum::Add, roots.scaled.as_ref(), by_matrix.as_ref(), scale);
    }
    Ok(())
}
