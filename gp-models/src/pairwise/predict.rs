//! `mean(x) = k(x, X) a` and `covariance(x, x') = k(x, x') - k(x, X) R k(X, x')`.

use faer::{Accum, Mat, MatRef};
use gp_core::covariance::{PointsOf, Workspace};
use gp_core::kernel::{Gradient, Kernel, Tile, Tiles};
use gp_core::linalg::{Routines, Scratch};
use gp_core::rows::Rows;
use gp_core::transform::{Phase, Trace};
use gp_core::{Error, Result, threads};

use super::{PairwiseGp, Preference};
use crate::model::{Differentiable, Marginal, Model, Prediction, Predictor, Query, check_point};
use crate::posterior::{Gaussian, Posterior, check_covariance_fits};

/// Rows of a long query that are handled together.
const BLOCK: usize = 96;

/// Query points seen from the items.
struct Projection<K: Kernel> {
    trace: Trace,
    points: PointsOf<K, f64>,
    /// `k(X, x)`
    cross: Mat<f64>,
    /// `R k(X, x)`
    gained: Mat<f64>,
}

impl<K: Kernel> Projection<K> {
    fn new() -> Self {
        let (trace, points) = Default::default();
        Self { trace, points, cross: Mat::new(), gained: Mat::new() }
    }
}

impl<K: Kernel, L: Preference> PairwiseGp<K, L> {
    /// Reuses the memory in `out`.
    fn project(
        &self,
        x: MatRef<'_, f64>,
        out: &mut Projection<K>,
        workspace: &mut Workspace<f64>,
    ) -> Result<()> {
        let Projection { trace, points, cross, gained } = out;
        self.params.input.apply(x, Phase::Prediction, trace)?;
        self.covariance.prepare(trace.inputs(), points)?;
        for table in [&mut *cross, &mut *gained] {
            table.resize_with(self.items.len(), points.len(), |_, _| 0.0);
        }
        self.covariance.fill(&self.points, points, cross.as_mut(), workspace);
        f64::matmul(gained.as_mut(), Accum::Replace, self.gain.as_ref(), cross.as_ref(), 1.0);
        Ok(())
    }

    fn means(&self, cross: &Mat<f64>) -> impl Iterator<Item = f64> {
        (0..cross.ncols()).map(|j| f64::dot(cross.col_as_slice(j), &self.alpha))
    }

    /// The means and the variances, streamed through one set of buffers.
    fn moments(&self, x: MatRef<'_, f64>) -> Result<(Vec<f64>, Vec<f64>)> {
        let (mut block, workspace) = (Projection::new(), &mut Workspace::default());
        let (mut means, mut variances) = (Vec::new(), Vec::new());
        for first in (0..x.nrows()).step_by(BLOCK) {
            self.project(x.subrows(first, BLOCK.min(x.nrows() - first)), &mut block, workspace)
                .map_err(|error| error.in_rows_of("x", first))?;
            let (Projection { points, cross, gained, .. }, done) = (&block, means.len());
            means.extend(self.means(cross));
            variances.resize(means.len(), 0.0);
            self.covariance.fill_diagonal(points, &mut variances[done..], workspace.scratch());
            for (j, prior) in variances[done..].iter_mut().enumerate() {
                *prior = remaining(*prior, f64::dot(cross.col_as_slice(j), gained.col_as_slice(j)));
            }
        }
        Ok((means, variances))
    }

    /// The derivatives by the query. With `S` the symmetric part of `by_covariance`, the weights
    /// are `S` on `k(x, x)` and `a by_meanᵀ - 2 R k(X, x) S` on `k(X, x)`.
    fn pull_back(
        &self,
        Projection { trace, points, gained, .. }: &Projection<K>,
        by_mean: &[f64],
        by_covariance: Option<MatRef<'_, f64>>,
    ) -> Vec<f64> {
        let (q, width, workspace) =
            (points.len(), trace.output().ncols(), &mut Workspace::default());
        let mut by_inputs = vec![0.0; q * width];
        let mut sink = Gradient::by_inputs(&mut by_inputs, width);
        let mut weights = Mat::from_fn(self.items.len(), q, |i, j| self.alpha[i] * by_mean[j]);
        if let Some(by) = by_covariance {
            let symmetric = Mat::from_fn(q, q, |i, j| 0.5 * (by[(i, j)] + by[(j, i)]));
            self.covariance.pull_back_symmetric(
                points,
                symmetric.as_ref(),
                sink.part(0),
                workspace,
            );
            f64::matmul(weights.as_mut(), Accum::Add, gained.as_ref(), symmetric.as_ref(), -2.0);
        }
        self.covariance.pull_back(&self.points, points, weights.as_ref(), sink, workspace);
        self.params.input.pull_back(&mut trace.clone(), &by_inputs, &mut []).to_vec()
    }

    /// Checks a query, and returns its number of transformed rows.
    fn check_query(&self, x: MatRef<'_, f64>, query: &Query) -> Result<usize> {
        let points = x.nrows() * self.params.input.copies(Phase::Prediction);
        query.chosen(1)?;
        query.given_noise(points, 1).map(|_| points)
    }
}

/// The prior variance less the explained part, kept from going negative; NaN stays NaN.
fn remaining(prior: f64, explained: f64) -> f64 {
    if explained > prior { 0.0 } else { prior - explained }
}

/// The one output is the utility. It is never observed, so observation noise adds nothing.
impl<K: Kernel, L: Preference> Model for PairwiseGp<K, L> {
    fn input_width(&self) -> usize {
        self.params.input.query_width()
    }

    fn output_count(&self) -> usize {
        1
    }

    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        let x = x.checked("x", self.input_width())?;
        let (x, n) = (x.view(), self.items.len() as f64);
        let flops = self.check_query(x, query)? as f64 * n * (2.0 * n + 100.0);
        let share = x.nrows().div_ceil(threads::for_work(flops)).max(1);
        let blocks = threads::map((0..x.nrows()).step_by(share), |first| {
            self.moments(x.subrows(first, share.min(x.nrows() - first)))
                .map_err(|error| error.in_rows_of("x", first))
        });
        let (means, variances): (Vec<_>, Vec<_>) = blocks.into_iter().collect::<Result<_>>()?;
        let variance = variances.concat();
        Prediction::new(1, means.concat(), variance.clone(), variance)
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        let (x, workspace) = (x.checked("x", self.input_width())?, &mut Workspace::default());
        let q = self.check_query(x.view(), query)?;
        check_covariance_fits(q)?;
        let mut projection = Projection::new();
        self.project(x.view(), &mut projection, workspace)?;
        let Projection { points, cross, gained, .. } = &projection;
        let mut covariance = Mat::zeros(q, q);
        self.covariance.fill_lower(points, covariance.as_mut(), workspace);
        let largest = (0..q).fold(0.0, |largest, i| covariance[(i, i)].max(largest));
        f64::matmul(covariance.as_mut(), Accum::Add, cross.transpose(), gained.as_ref(), -1.0);
        let gaussian = Gaussian::new(1, self.means(cross).collect(), covariance)?;
        let gaussian = gaussian.with_rounding(16.0 * f64::EPSILON * largest);
        Ok(Posterior::from(gaussian.with_tape(move |by_mean, by_covariance, by_x| {
            f64::add_scaled(by_x, 1.0, &self.pull_back(&projection, by_mean, by_covariance));
            Ok(())
        })))
    }
}

/// The [`Predictor`] of a [`PairwiseGp`]. A call costs `n²` operations, with or without gradients.
pub struct PairwisePredictor<'m, K: Kernel, L> {
    gp: &'m PairwiseGp<K, L>,
    trace: Trace,
    point: PointsOf<K, f64>,
    cross: Vec<f64>,
    gained: Vec<f64>,
    scratch: Scratch<f64>,
    by_input: Vec<f64>,
}

impl<K: Kernel, L: Preference> Differentiable for PairwiseGp<K, L> {
    type Predictor<'m>
        = PairwisePredictor<'m, K, L>
    where
        Self: 'm;

    fn predictor(&self) -> Self::Predictor<'_> {
        let (trace, point, scratch) = Default::default();
        let (cross, gained) = (self.alpha.clone(), self.alpha.clone());
        let by_input = vec![0.0; self.params.input.output_width()];
        let mut predictor =
            PairwisePredictor { gp: self, trace, point, cross, gained, scratch, by_input };
        // One call grows every buffer, so that not even the caller's first allocates.
        let first = self.items.kept.row_iter().take(1).flat_map(|row| row.iter().copied());
        let x: Vec<_> = first.chain(std::iter::repeat(1.0)).take(self.input_width()).collect();
        let _ = predictor.with_gradients(&x, &mut x.clone(), &mut x.clone());
        predictor
    }
}

impl<K: Kernel, L: Preference> Predictor for PairwisePredictor<'_, K, L> {
    fn at(&mut self, x: &[f64]) -> Result<Marginal> {
        let Self { gp, trace, point, cross, gained, scratch, .. } = self;
        gp.params.input.apply(check_point(x, gp.input_width())?, Phase::Prediction, trace)?;
        if trace.output().nrows() != 1 {
            let problem = "it makes several rows of one; use `predict`";
            return Err(Error::option("input_transform", problem));
        }
        gp.covariance.prepare(trace.inputs(), point)?;
        let mut prior = [0.0];
        gp.covariance.fill_diagonal(point, &mut prior, scratch);
        if !cross.is_empty() {
            let tile = Tile::grid(&gp.points.prepared, 0..cross.len(), &point.prepared, 0..1);
            gp.covariance.tiles.fill(tile, cross, scratch);
        }
        (0..cross.len()).for_each(|i| gained[i] = f64::dot(gp.gain.col_as_slice(i), cross));
        let (mean, variance) =
            (f64::dot(cross, &gp.alpha), remaining(prior[0], f64::dot(cross, gained)));
        Error::check_computed("prediction", &[mean, variance]).map(|()| Marginal { mean, variance })
    }

    fn with_gradients(
        &mut self,
        x: &[f64],
        mean_gradient: &mut [f64],
        variance_gradient: &mut [f64],
    ) -> Result<Marginal> {
        Error::check_size("mean_gradient", "entries", x.len(), mean_gradient.len())?;
        Error::check_size("variance_gradient", "entries", x.len(), variance_gradient.len())?;
        let marginal = self.at(x)?;
        let Self { gp, trace, point, gained, scratch, by_input, .. } = self;
        let (n, width) = (gained.len(), by_input.len());
        // Each gradient has weights on `k(X, x)`, their factor, and perhaps `k(x, x)` too.
        for (out, weights, factor, has_prior) in
            [(mean_gradient, &gp.alpha, 1.0, false), (variance_gradient, &*gained, -2.0, true)]
        {
            by_input.fill(0.0);
            let mut sink = Gradient::by_inputs(by_input, width);
            if n > 0 {
                let tile = Tile::grid(&gp.points.prepared, 0..n, &point.prepared, 0..1);
                gp.covariance.tiles.pull_back(
                    tile,
                    weights,
                    None,
                    sink.part(0).scaled(factor),
                    scratch,
                );
            }
            if has_prior {
                gp.covariance.pull_back_diagonal(point, &[1.0], sink, scratch);
            }
            out.copy_from_slice(gp.params.input.pull_back(trace, by_input, &mut []));
            Error::check_computed("gradient of the prediction", out)?;
        }
        Ok(marginal)
    }
}
