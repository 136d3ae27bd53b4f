//! Means and variances of many points, streamed through fixed buffers.

use faer::MatRef;
use gp_core::covariance::Workspace;
use gp_core::kernel::Kernel;
use gp_core::linalg::Buffer;
use gp_core::rows::Rows;
use gp_core::transform::{Phase, Trace};
use gp_core::{Error, Result};

use super::readout::{Columns, Readout};
use super::structure::OutputStructure;
use super::tensor::{view, view_mut};
use super::{KroneckerGp, Parts};
use crate::model::{Fill, Model, Part, Prediction, Query, Stream};

/// Rows that go through the buffers together.
const BLOCK: usize = 96;

/// What a prediction is asked for.
#[derive(Clone, Copy)]
struct Request<'a> {
    columns: &'a Columns,
    affine: Option<&'a (Vec<f64>, Vec<f64>)>,
    /// The model's outputs.
    chosen: &'a [usize],
    /// If not, they come out as 0.
    variances: bool,
}

/// One thread's buffers for a block of points.
#[derive(Default)]
struct Buffers {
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
        let answer = |stream: Stream<'_>, flops, fill: Fill<'_>| stream.run(flops, fill);
        let [mean, ..] = self.stream(x.table("x")?.view(), &Query::latent(), variances, answer)?;
        Error::check_computed("predicted mean", &mean).map(|()| mean)
    }

    pub(super) fn stream_marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        self.stream(x, query, true, |stream, flops, fill| stream.predict(flops, fill))
    }

    fn stream<A>(
        &self,
        x: MatRef<'_, f64>,
        query: &Query,
        variances: bool,
        answer: fn(Stream<'_>, f64, Fill<'_>) -> Result<A>,
    ) -> Result<A> {
        let (x, chosen) = (x.checked("x", self.input_width())?, query.chosen(self.output_count())?);
        let (x, copies) = (x.view(), self.parts.params.input.copies(Phase::Prediction));
        let given = query.given_noise(x.nrows() * copies, self.output_count())?;
        let columns = &self.readout.columns(&self.columns_of(&chosen));
        let (affine, outputs, n) = (columns.affine_maps(), chosen.len(), self.parts.points.len());
        let request = Request { columns, affine: affine.as_ref(), chosen: &chosen, variances };

        let links = if variances { self.readout.solver().link_count() as f64 } else { 0.0 };
        let flops = 2.0 * (n * (n + 2 * outputs + 50)) as f64 + outputs as f64 * links * links;
        let stream = Stream { x, given, copies, outputs, is_affine: affine.is_some() };
        answer(stream, flops, &|part| self.fill(part, request))
    }

    fn fill(&self, part: Part<'_>, request: Request<'_>) -> Result<()> {
        let (Parts { params, covariance, points: own, .. }, n) =
            (&*self.parts, self.parts.points.len());
        let (mut trace, mut buffers, mut points): (Trace, Buffers, _) = Default::default();
        part.in_blocks(BLOCK, &mut |block| {
            let Buffers { cross, point_mean, prior_variance, workspace, .. } = &mut buffers;
            params.input.apply(block.query.x, Phase::Prediction, &mut trace)?;
            let len = trace.inputs().len();
            params.outputs.point_mean(trace.inputs(), point_mean.sized(len))?;
            covariance.prepare(trace.inputs(), &mut points)?;
            covariance.fill(own, &points, view_mut(cross.sized(n * len), n), workspace);
            covariance.fill_diagonal(&points, prior_variance.sized(len), workspace.scratch());
            buffers.finish(&self.readout, request, block)
        })
    }
}

impl Buffers {
    /// Writes the moments of the `block`, on the user's scale.
    fn finish(
        &mut self,
        readout: &Readout,
        Request { columns, affine, chosen, variances }: Request<'_>,
        mut block: Part<'_>,
    ) -> Result<()> {
        let Self { cross, rotated, point_mean, prior_variance, workspace } = self;
        let (n, r) = columns.weights.shape();
        columns.means(view(cross, n), point_mean, block.mean);
        if variances {
            readout.solver().rotate_points(view(cross, n), view_mut(rotated.sized(cross.len()), n));
            let scratch = workspace.scratch();
            readout.variances(columns, rotated, prior_variance, block.variance, scratch)?;
        }
        let affine = affine.filter(|_| block.is_plain());
        for first in (0..block.mean.len()).step_by(r) {
            for (a, i) in (first..first + r).enumerate() {
                block.noise[i] = columns.each[a].noise;
                match affine {
                    Some((shift, scale)) => block.undo_affine(i, (shift[a], scale[a])),
                    None => block.undo(i, chosen[a], &columns.maps[a]),
                }
            }
        }
        Ok(())
    }
}
