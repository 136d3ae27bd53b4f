//! Means and variances of many points, streamed through fixed buffers.

use faer::MatRef;
use gp_core::covariance::{PointsOf, Workspace};
use gp_core::kernel::Kernel;
use gp_core::linalg::{Buffer, check_memory};
use gp_core::rows::Rows;
use gp_core::transform::{Phase, Trace};
use gp_core::{Error, Result, threads};

use super::KroneckerGp;
use super::readout::{Columns, Readout};
use super::structure::OutputStructure;
use super::tensor::{view, view_mut};
use crate::model::{Model, Prediction, Query};

/// Rows that go through the buffers together.
const BLOCK: usize = 96;

/// The mean, variance and noisy variance of some points.
type Moments<'a> = [&'a mut [f64]; 3];

/// What a prediction is asked for.
#[derive(Clone, Copy)]
struct Request<'a> {
    columns: &'a Columns,
    affine: Option<&'a (Vec<f64>, Vec<f64>)>,
    /// The model's outputs, which are the columns of `given`.
    chosen: &'a [usize],
    given: Option<MatRef<'a, f64>>,
    /// If not, they come out as 0.
    variances: bool,
}

/// One thread's buffers for a block of points.
#[derive(Default)]
struct Block {
    cross: Buffer<f64>,
    rotated: Buffer<f64>,
    point_mean: Buffer<f64>,
    prior_variance: Buffer<f64>,
    workspace: Workspace<f64>,
}

impl<K: Kernel, O: OutputStructure> KroneckerGp<K, O> {
    /// The posterior means alone, point-major as in [`Prediction::mean`], in `O(n m)` a point.
    ///
    /// It spares the variances, which cost much more when the table has gaps. Under a nonlinear
    /// outcome transform the mean depends on them, and nothing is spared.
    pub fn predict_mean(&self, x: impl Rows) -> Result<Vec<f64>> {
        let variances = self.readout.all.affine_maps().is_none();
        let [mean, ..] = self.stream(x.table("x")?.view(), &Query::latent(), variances)?;
        Error::check_computed("predicted mean", &mean).map(|()| mean)
    }

    pub(super) fn stream_marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        let [mean, variance, noisy] = self.stream(x, query, true)?;
        let outputs = query.outputs.as_ref().map_or(self.output_count(), Vec::len);
        Prediction::new(outputs, mean, variance, noisy)
    }

    fn stream(&self, x: MatRef<'_, f64>, query: &Query, variances: bool) -> Result<[Vec<f64>; 3]> {
        let (x, chosen) = (x.checked("x", self.input_width())?, query.chosen(self.output_count())?);
        let (x, copies) = (x.view(), self.parts.params.input.copies(Phase::Prediction));
        let (points, r, n) = (x.nrows() * copies, chosen.len(), self.parts.points.len());
        let advice = "ask for fewer points or outputs at once";
        check_memory::<f64>("the prediction", 3 * points as u128 * r as u128, advice)?;
        let (columns, given) = (
            self.readout.columns(&self.columns_of(&chosen)),
            query.given_noise(points, self.output_count())?,
        );
        let affine = columns.affine_maps();
        let request = Request {
            columns: &columns,
            affine: affine.as_ref(),
            chosen: &chosen,
            given,
            variances,
        };

        let links = if variances { self.readout.solver().link_count() as f64 } else { 0.0 };
        let each = 2.0 * (n * (n + 2 * r + 50)) as f64 + r as f64 * links * links;
        let share = x.nrows().div_ceil(threads::for_work(points as f64 * each)).max(1);
        let mut moments = [(); 3].map(|()| vec![0.0; points * r]);
        let [mean, variance, noisy] =
            moments.each_mut().map(|all| all.chunks_mut(share * copies * r));
        let parts = mean.zip(variance).zip(noisy).enumerate();
        let results = threads::map(parts, |(index, ((mean, variance), noisy))| {
            self.stream_part(x, index * share, request, [mean, variance, noisy])
        });
        results.into_iter().collect::<Result<()>>()?;
        Ok(moments)
    }

    /// Predicts as many rows from `start` on as `out` has room for.
    fn stream_part(
        &self,
        x: MatRef<'_, f64>,
        start: usize,
        request: Request<'_>,
        mut out: Moments<'_>,
    ) -> Result<()> {
        let (params, n) = (&self.parts.params, self.parts.points.len());
        let copies = params.input.copies(Phase::Prediction);
        let per_row = copies * request.chosen.len();
        let (mut trace, mut block, rows) =
            (Trace::default(), Block::default(), out[0].len() / per_row);
        let (covariance, mut points) = (&self.parts.covariance, PointsOf::<K, f64>::default());
        for first in (0..rows).step_by(BLOCK) {
            let raw = x.subrows(start + first, BLOCK.min(rows - first));
            let (Block { cross, point_mean, prior_variance, workspace, .. }, len) =
                (&mut block, raw.nrows() * copies);
            let mut prepare = || {
                params.input.apply(raw, Phase::Prediction, &mut trace)?;
                params.outputs.point_mean(trace.inputs(), point_mean.sized(len))?;
                covariance.prepare(trace.inputs(), &mut points)
            };
            prepare().map_err(|error| error.in_rows_of("x", start + first))?;
            covariance.fill(
                &self.parts.points,
                &points,
                view_mut(cross.sized(n * len), n),
                workspace,
            );
            covariance.fill_diagonal(&points, prior_variance.sized(len), workspace.scratch());
            let out =
                out.each_mut().map(|all| &mut all[first * per_row..][..raw.nrows() * per_row]);
            block.finish(&self.readout, request, (start + first) * copies, out)?;
        }
        Ok(())
    }
}

impl Block {
    /// Writes the moments of the block, whose points start at `first`, on the user's scale.
    fn finish(
        &mut self,
        readout: &Readout,
        Request { columns, affine, chosen, given, variances }: Request<'_>,
        first: usize,
        [mean, variance, noisy]: Moments<'_>,
    ) -> Result<()> {
        let Self { cross, rotated, point_mean, prior_variance, workspace } = self;
        let (n, r) = columns.weights.shape();
        columns.means(view(cross, n), point_mean, mean);
        if variances {
            readout.solver().rotate_points(view(cross, n), view_mut(rotated.sized(cross.len()), n));
            readout.variances(columns, rotated, prior_variance, variance, workspace.scratch())?;
        }
        let points = mean.chunks_mut(r).zip(variance.chunks_mut(r)).zip(noisy.chunks_mut(r));
        for (point, ((mean, variance), noisy)) in (first..).zip(points) {
            if let (Some((shift, scale)), None) = (affine, given) {
                for a in 0..r {
                    noisy[a] = scale[a] * (variance[a] + columns.each[a].noise) * scale[a];
                    variance[a] = scale[a] * variance[a] * scale[a];
                    mean[a] = shift[a] + scale[a] * mean[a];
                }
                continue;
            }
            for (a, map) in columns.maps.iter().enumerate() {
                let noise = given.map_or(columns.each[a].noise, |given| {
                    map.transform_noise(given[(point, chosen[a])], mean[a]).0
                });
                let latent = map.moments(mean[a], variance[a]);
                noisy[a] = map.moments(mean[a], variance[a] + noise).variance;
                (mean[a], variance[a]) = (latent.mean, latent.variance);
            }
        }
        Ok(())
    }
}
