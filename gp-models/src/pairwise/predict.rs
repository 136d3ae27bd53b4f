//! `mean(x) = k(x, X) a` and `covariance(x, x') = k(x, x') - k(x, X) R k(X, x')`.

use faer::{Accum, Mat, MatMut, MatRef};
use gp_core::Result;
use gp_core::covariance::{PointsOf, Workspace};
use gp_core::kernel::{Gradient, Kernel};
use gp_core::linalg::Routines;
use gp_core::rows::Rows;
use gp_core::transform::{Phase, Trace};

use super::{PairwiseGp, Preference};
use crate::model::{Model, Part, Prediction, Query, Stream, remaining};
use crate::posterior::{Gaussian, Posterior, check_covariance_fits};

/// Rows of a long query that are handled together.
const BLOCK: usize = 96;

/// Query points seen from the items.
struct Projection<K: Kernel> {
    trace: Trace,
    points: PointsOf<K, f64>,
    /// `k(X, x)`
    cross: Mat<f64>,
    /// `R k(X, x)`, or as much of it as variances need; see [`half_product`].
    gained: Mat<f64>,
}

impl<K: Kernel> Projection<K> {
    fn new() -> Self {
        let (trace, points) = Default::default();
        Self { trace, points, cross: Mat::new(), gained: Mat::new() }
    }
}

impl<K: Kernel, L: Preference> PairwiseGp<K, L> {
    /// Writes all of `out` but `gained`, reusing its memory.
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
        Ok(())
    }

    fn means(&self, cross: &Mat<f64>) -> impl Iterator<Item = f64> {
        (0..cross.ncols()).map(|j| f64::dot(cross.col_as_slice(j), &self.alpha))
    }

    /// Writes the moments. A utility is never observed, so it has no noise.
    fn fill(&self, part: Part<'_>) -> Result<()> {
        let (mut projection, workspace) = (Projection::new(), &mut Workspace::default());
        part.in_blocks(BLOCK, &mut |block| {
            self.project(block.query.x, &mut projection, workspace)?;
            let Projection { points, cross, gained, .. } = &mut projection;
            half_product(self.gain.as_ref(), cross.as_ref(), gained.as_mut());
            block.mean.iter_mut().zip(self.means(cross)).for_each(|(out, mean)| *out = mean);
            self.covariance.fill_diagonal(points, block.variance, workspace.scratch());
            for (j, prior) in block.variance.iter_mut().enumerate() {
                *prior = remaining(*prior, f64::dot(cross.col_as_slice(j), gained.col_as_slice(j)));
            }
            block.noise.copy_from_slice(block.variance);
            Ok(())
        })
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

/// Writes an `out` whose columns have the same dot products with those of `cross` as
/// `gain · cross` has, in half the work: the blocks below the diagonal stand for those above too.
fn half_product(gain: MatRef<'_, f64>, cross: MatRef<'_, f64>, mut out: MatMut<'_, f64>) {
    const STRIP: usize = 48;
    for top in (0..gain.nrows()).step_by(STRIP) {
        let rows = top..gain.nrows().min(top + STRIP);
        for (columns, accum, factor) in
            [(rows.clone(), Accum::Replace, 1.0), (0..top, Accum::Add, 2.0)]
        {
            let (left, right) = (gain.get(rows.clone(), columns.clone()), cross.get(columns, ..));
            f64::matmul(out.as_mut().get_mut(rows.clone(), ..), accum, left, right, factor);
        }
    }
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
        self.check_query(x, query)?;
        let copies = self.params.input.copies(Phase::Prediction);
        let stream = Stream { x, given: None, copies, outputs: 1, is_affine: true };
        stream.predict(n * (n + 100.0), &|part| self.fill(part))
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        let (x, workspace) = (x.checked("x", self.input_width())?, &mut Workspace::default());
        let q = self.check_query(x.view(), query)?;
        check_covariance_fits(q)?;
        let mut projection = Projection::new();
        self.project(x.view(), &mut projection, workspace)?;
        let Projection { points, cross, gained, .. } = &mut projection;
        f64::matmul(gained.as_mut(), Accum::Replace, self.gain.as_ref(), cross.as_ref(), 1.0);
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
