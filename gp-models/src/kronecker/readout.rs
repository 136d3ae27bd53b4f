//! What a fitted model precomputes, so that an output's mean and variance at a point are each one
//! dot product with that point's covariances. Nothing here knows a kernel.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use faer::{Accum, Mat, MatRef};
use gp_core::linalg::{Routines, Scratch, check_memory, product};
use gp_core::transform::{OutcomeMap, OutcomeTransforms};
use gp_core::{Error, Result};

use super::data::Data;
use super::matheron::PriorRoots;
use super::route::{Route, Routing};
use super::solver::{Problem, Solver};
use super::structure::{OtherOutputs, OutputPrior};
use super::tensor::{Table, diagonal, kronecker, multiply, view, view_mut};

/// The links that are whitened together.
const LINKS_AT_ONCE: usize = 192;
/// The most numbers in them, unless there is a single link.
const LINK_MEMORY: usize = 1 << 21;

/// The training table, solved.
pub(super) struct Solution {
    pub(super) kernel: Mat<f64>,
    pub(super) prior: OutputPrior,
    pub(super) missing: Vec<(usize, usize)>,
    pub(super) solver: Solver,
    /// In the solver's basis.
    solved: Vec<f64>,
    pub(super) log_likelihood: f64,
}

impl Solution {
    pub(super) fn new(
        kernel: Mat<f64>,
        prior: OutputPrior,
        data: &Data,
        mut residuals: Table,
        routing: Routing,
    ) -> Result<Self> {
        let problem = Problem { kernel: kernel.as_ref(), prior: &prior, missing: &data.missing };
        let (mut solver, route) = (Solver::default(), routing.for_predictions(data.sizes()));
        let log_likelihood = if route == Route::Iterative && !routing.iterative.log_determinants {
            let mut exact = Solver::default();
            exact.factorise(problem, data.sizes().exact().0, routing.iterative)?;
            solver.factorise(problem, route, routing.iterative)?;
            let mut copy = Table::new(residuals.values.clone(), residuals.rows);
            solver.solve(&mut residuals)?;
            exact.log_likelihood(&mut copy)?.0
        } else {
            solver.factorise(problem, route, routing.iterative)?;
            solver.log_likelihood(&mut residuals)?.0
        };
        solver.draw_root()?;
        let (missing, solved) = (data.missing.clone(), residuals.values);
        Ok(Self { kernel, prior, missing, solver, solved, log_likelihood })
    }
}

/// A [`Solution`] seen from the outputs of a posterior.
pub(super) struct Readout {
    pub(super) solution: Arc<Solution>,
    pub(super) other: Option<OtherOutputs>,
    /// The factors of those outputs' prior covariance.
    pub(super) own: Vec<Mat<f64>>,
    /// The factors of the training outputs' covariance with them, with rows in the solver's basis.
    pub(super) rotated: Vec<Mat<f64>>,
    pub(super) all: Columns,
    pub(super) roots: OnceLock<PriorRoots>,
}

/// What is kept for each of some outputs.
#[derive(Clone)]
pub(super) struct Columns {
    /// The posterior mean's weights on `k(X, x)`.
    pub(super) weights: Mat<f64>,
    /// The grid term's weights on the squares of `Uᵀ k(X, x)`; no rows without a grid term.
    pub(super) explained: Mat<f64>,
    /// Their columns of [`Readout::rotated`]; no rows if that has several factors.
    pub(super) steps: Mat<f64>,
    pub(super) each: Vec<Output>,
    pub(super) maps: Vec<OutcomeMap>,
}

/// One output's prior, on the transformed scale.
#[derive(Clone, Copy)]
pub(super) struct Output {
    pub(super) mean: f64,
    pub(super) variance: f64,
    pub(super) noise: f64,
}

/// The map of each training output, which must be the same at every point.
pub(super) fn outcome_maps(outcome: &OutcomeTransforms) -> Result<Vec<OutcomeMap>> {
    let no_point = MatRef::from_row_major_slice(&[], 1, 0).row(0);
    let maps = (0..outcome.outputs()).map(|j| outcome.map(j, no_point));
    let problem = "a Kronecker model takes none that depends on the point";
    maps.collect::<Result<_>>().map_err(|_| Error::option("outcome_transform", problem))
}

impl Readout {
    pub(super) fn new(
        solution: Arc<Solution>,
        other: Option<OtherOutputs>,
        outcome: &OutcomeTransforms,
    ) -> Result<Self> {
        let (Solution { prior, solver, solved, .. }, n) = (&*solution, solution.kernel.nrows());
        let mut maps = outcome_maps(outcome)?;
        let (own, mut rotated, mean) = match &other {
            None => (prior.factors.clone(), prior.factors.clone(), &prior.mean),
            Some(OtherOutputs { joined, places, mean }) => {
                let (t, count) = (maps.len(), places.len());
                check_memory::<f64>("the steps", 3 * n as u128 * count as u128, "ask for fewer")?;
                if maps.iter().any(|map| *map != maps[0]) {
                    let problem = "other steps need one outcome transform for all steps";
                    return Err(Error::option("steps", problem));
                }
                maps.resize(count, maps[0]);
                let own = Mat::from_fn(count, count, |a, b| joined[(places[a], places[b])]);
                (vec![own], vec![Mat::from_fn(t, count, |s, a| joined[(s, places[a])])], mean)
            }
        };
        let (mut weights, mut explained) =
            (Table::new(solved.clone(), n), Mat::zeros(0, maps.len()));
        if let Some(spectrum) = solver.spectrum() {
            for (factor, axis) in rotated.iter_mut().zip(&spectrum.outputs.axes) {
                *factor = product(axis.vectors.transpose(), factor.as_ref());
            }
            let square =
                |f: &Mat<f64>| Mat::from_fn(f.nrows(), f.ncols(), |i, j| f[(i, j)].powi(2));
            let squares: Vec<_> = rotated.iter().map(square).collect();
            let mut table = Table::new(spectrum.reciprocals.clone(), n);
            table.times(squares.iter().map(Mat::as_ref));
            explained = table.view().to_owned();
            weights.premultiply(spectrum.points.vectors.as_ref());
        }
        weights.times(rotated.iter().map(Mat::as_ref));

        let variances = kronecker(own.iter().map(|factor| diagonal(factor.as_ref())));
        let output = |(j, variance)| Output {
            mean: mean.get(j).copied().unwrap_or(0.0),
            variance,
            noise: prior.noise.at(j, j),
        };
        let each = variances.into_iter().enumerate().map(output).collect();
        let steps =
            if let [only] = &rotated[..] { only.clone() } else { Mat::zeros(0, maps.len()) };
        let all = Columns { weights: weights.view().to_owned(), explained, steps, each, maps };
        Ok(Self { solution, other, own, rotated, all, roots: OnceLock::new() })
    }

    pub(super) fn solver(&self) -> &Solver {
        &self.solution.solver
    }

    pub(super) fn outputs(&self) -> usize {
        self.all.each.len()
    }

    /// These distinct outputs, in this order.
    pub(super) fn columns(&self, chosen: &[usize]) -> Cow<'_, Columns> {
        if chosen.iter().copied().eq(0..self.outputs()) {
            return Cow::Borrowed(&self.all);
        }
        let pick =
            |all: &Mat<f64>| Mat::from_fn(all.nrows(), chosen.len(), |i, a| all[(i, chosen[a])]);
        Cow::Owned(Columns {
            weights: pick(&self.all.weights),
            explained: pick(&self.all.explained),
            steps: pick(&self.all.steps),
            each: chosen.iter().map(|&j| self.all.each[j]).collect(),
            maps: chosen.iter().map(|&j| self.all.maps[j]).collect(),
        })
    }

    /// Writes the latent variances, point-major, of the points with these prior `variances` and
    /// the covariances `rotated` into the solver's basis.
    pub(super) fn variances(
        &self,
        columns: &Columns,
        rotated: &[f64],
        variances: &[f64],
        out: &mut [f64],
        scratch: &mut Scratch<f64>,
    ) -> Result<()> {
        let (solver, (n, r)) = (self.solver(), columns.weights.shape());
        for (out, variance) in out.chunks_mut(r).zip(variances) {
            out.iter_mut().zip(&columns.each).for_each(|(out, own)| *out = variance * own.variance);
        }
        if solver.spectrum().is_some() {
            scratch.with(rotated.len(), |squares, _| {
                squares.copy_from_slice(rotated);
                f64::multiply(squares, rotated);
                let explained = columns.explained.transpose();
                f64::matmul(view_mut(out, r), Accum::Add, explained, view(squares, n), -1.0);
            });
        }
        if let len @ 1.. = solver.link_count() {
            let batch = (LINK_MEMORY / len).clamp(1, LINKS_AT_ONCE);
            // Whole points if a batch holds one, else some of the outputs of one point.
            let (points, width) = ((batch / r).max(1), batch.min(r));
            for (out, rotated) in out.chunks_mut(points * r).zip(rotated.chunks(points * n)) {
                for (part, out) in out.chunks_mut(points * width).enumerate() {
                    let steps = columns.steps.subcols(part * width, width.min(out.len()));
                    scratch.with(len * out.len(), |links, scratch| {
                        for (links, point) in links.chunks_mut(len * width).zip(rotated.chunks(n)) {
                            solver.links(point, steps, view_mut(links, len), scratch);
                        }
                        solver.add_quadratics(links, out, scratch)
                    })?;
                }
            }
        }
        // Unlike `max`, this keeps NaN for the caller to report.
        out.iter_mut()
            .for_each(|variance| *variance = if *variance < 0.0 { 0.0 } else { *variance });
        Ok(())
    }
}

impl Columns {
    /// Writes the means, point-major, of the points with these factors of the prior mean and the
    /// covariances `cross`.
    pub(super) fn means(&self, cross: MatRef<'_, f64>, point_mean: &[f64], out: &mut [f64]) {
        multiply(view_mut(out, self.each.len()), self.weights.transpose(), cross);
        for (out, factor) in out.chunks_mut(self.each.len()).zip(point_mean) {
            out.iter_mut().zip(&self.each).for_each(|(out, own)| *out += factor * own.mean);
        }
    }

    /// The shift and scale that take each output back to the user's scale, if that is all it takes.
    pub(super) fn affine_maps(&self) -> Option<(Vec<f64>, Vec<f64>)> {
        let both = |map: &OutcomeMap| {
            let [shift, scale, _] = map.backward(0.0);
            map.is_affine().then_some((shift, scale))
        };
        self.maps.iter().map(both).collect()
    }
}
