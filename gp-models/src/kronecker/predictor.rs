use gp_core::covariance::PointsOf;
use gp_core::kernel::{Gradient, Kernel, Tile, Tiles};
use gp_core::linalg::{Routines, Scratch};
use gp_core::transform::{Moments, Phase, Trace};
use gp_core::{Error, Result};

use super::KroneckerGp;
use super::evidence::Parts;
use super::readout::Readout;
use super::structure::OutputStructure;
use super::tensor::{view, view_mut};
use crate::model::{Differentiable, Marginal, Model, Predictor, check_point};

/// The [`Predictor`] of a [`KroneckerGp`]. A call costs `2 n²` operations however many outputs
/// there are, and a solve more if the table has gaps.
pub struct KroneckerPredictor<'m, K: Kernel, O> {
    gp: &'m KroneckerGp<K, O>,
    trace: Trace,
    point: PointsOf<K, f64>,
    by_input: Vec<f64>,
    buffers: Buffers,
}

/// The part of a predictor that knows no kernel.
struct Buffers {
    output: usize,
    /// `k(X, x)`, then the variance's derivatives by it.
    cross: Vec<f64>,
    rotated: Vec<f64>,
    /// Half the variance's derivatives by `rotated`, from the grid term.
    by_rotated: Vec<f64>,
    link: Vec<f64>,
    weighed_link: Vec<f64>,
    scratch: Scratch<f64>,
}

impl Buffers {
    fn new(readout: &Readout) -> Self {
        let [cross, rotated, by_rotated] = [(); 3].map(|()| vec![0.0; readout.all.weights.nrows()]);
        let [link, weighed_link] = [(); 2].map(|()| vec![0.0; readout.solver().link_count()]);
        let scratch = Scratch::default();
        Self { output: 0, cross, rotated, by_rotated, link, weighed_link, scratch }
    }

    fn moments(&mut self, readout: &Readout, point_mean: f64, variance: f64) -> Result<Moments> {
        let Self { output, cross, rotated, by_rotated, link, weighed_link, scratch } = self;
        let (all, solver, n) = (&readout.all, readout.solver(), cross.len());
        let own = all.each[*output];
        let mean = point_mean * own.mean + f64::dot(cross, all.weights.col_as_slice(*output));
        solver.rotate_points(view(cross, n), view_mut(rotated, n));
        by_rotated.fill(0.0);
        f64::add_product(by_rotated, rotated, all.explained.col_as_slice(*output));
        f64::scale(by_rotated, -1.0);
        let mut variance = variance * own.variance + f64::dot(by_rotated, rotated);
        if let len @ 1.. = link.len() {
            solver.links(rotated, all.steps.subcols(*output, 1), view_mut(link, len), scratch);
            weighed_link.copy_from_slice(link);
            solver.weigh(weighed_link, scratch)?;
            variance += f64::dot(link, weighed_link);
        }
        Error::check_computed("prediction", &[variance])?;
        let moments = all.maps[*output].moments(mean, variance.max(0.0));
        Error::check_computed("prediction", &[moments.mean, moments.variance]).map(|()| moments)
    }

    /// Leaves in `cross` half the derivatives of the last variance by it.
    fn pull_back_variance(&mut self, readout: &Readout) {
        let Self { output, cross, by_rotated, weighed_link, scratch, .. } = self;
        let (solver, n) = (readout.solver(), cross.len());
        let (by_link, step) =
            (view(weighed_link, weighed_link.len()), readout.all.steps.subcols(*output, 1));
        solver.pull_back_links(by_link, step, by_rotated, scratch);
        solver.pull_back_rotation(view(by_rotated, n), view_mut(cross, n));
    }
}

impl<K: Kernel, O: OutputStructure> Differentiable for KroneckerGp<K, O> {
    type Predictor<'m>
        = KroneckerPredictor<'m, K, O>
    where
        Self: 'm;

    fn predictor(&self) -> Self::Predictor<'_> {
        let ((trace, point), buffers) = (Default::default(), Buffers::new(&self.readout));
        let by_input = vec![0.0; self.parts.params.input.output_width()];
        let mut predictor = KroneckerPredictor { gp: self, trace, point, by_input, buffers };
        // One call grows every buffer, so that not even the caller's first allocates.
        let x: Vec<_> = self.x().row(0).iter().copied().take(self.input_width()).collect();
        let _ = predictor.with_gradients(&x, &mut x.clone(), &mut x.clone());
        predictor
    }
}

impl<K: Kernel, O: OutputStructure> KroneckerPredictor<'_, K, O> {
    fn moments(&mut self, x: &[f64]) -> Result<Moments> {
        let Self { gp, trace, point, buffers, .. } = self;
        let Parts { params, covariance, points, .. } = &*gp.parts;
        params.input.apply(check_point(x, gp.input_width())?, Phase::Prediction, trace)?;
        if trace.inputs().len() != 1 {
            let problem = "it makes several rows of one; use `predict`";
            return Err(Error::option("input_transform", problem));
        }
        covariance.prepare(trace.inputs(), point)?;
        let (mut point_mean, mut variance) = ([0.0], [0.0]);
        params.outputs.point_mean(trace.inputs(), &mut point_mean)?;
        covariance.fill_diagonal(point, &mut variance, &mut buffers.scratch);
        let tile = Tile::grid(&points.prepared, 0..points.len(), &point.prepared, 0..1);
        covariance.tiles.fill(tile, &mut buffers.cross, &mut buffers.scratch);
        buffers.moments(&gp.readout, point_mean[0], variance[0])
    }
}

impl<K: Kernel, O: OutputStructure> Predictor for KroneckerPredictor<'_, K, O> {
    fn at(&mut self, x: &[f64]) -> Result<Marginal> {
        self.moments(x).map(|Moments { mean, variance, .. }| Marginal { mean, variance })
    }

    fn with_gradients(
        &mut self,
        x: &[f64],
        mean_gradient: &mut [f64],
        variance_gradient: &mut [f64],
    ) -> Result<Marginal> {
        Error::check_size("mean_gradient", "entries", x.len(), mean_gradient.len())?;
        Error::check_size("variance_gradient", "entries", x.len(), variance_gradient.len())?;
        let moments = self.moments(x)?;
        let Self { gp, trace, point, by_input, buffers } = self;
        buffers.pull_back_variance(&gp.readout);
        let (Parts { params, covariance, points, .. }, all) = (&*gp.parts, &gp.readout.all);
        let (Buffers { output, cross, scratch, .. }, width) = (buffers, by_input.len());
        let tile = Tile::grid(&points.prepared, 0..points.len(), &point.prepared, 0..1);
        let (own, weights) = (all.each[*output], all.weights.col_as_slice(*output));

        by_input.fill(0.0);
        let mut sink = Gradient::by_inputs(by_input, width);
        covariance.tiles.pull_back(tile, weights, None, sink.part(0), scratch);
        params.outputs.pull_back_point_mean(trace.inputs(), &[own.mean], sink);
        mean_gradient.copy_from_slice(params.input.pull_back(trace, by_input, &mut []));

        by_input.fill(0.0);
        let mut sink = Gradient::by_inputs(by_input, width);
        covariance.tiles.pull_back(tile, cross, None, sink.part(0).scaled(2.0), scratch);
        covariance.pull_back_diagonal(point, &[own.variance], sink, scratch);
        variance_gradient.copy_from_slice(params.input.pull_back(trace, by_input, &mut []));

        Marginal::on_user_scale(moments, mean_gradient, variance_gradient)
    }

    fn select_output(&mut self, output: usize) -> Result<()> {
        let outputs = self.gp.output_count();
        if output >= outputs {
            return Err(Error::option("output", format!("{output} is out of range for {outputs}")));
        }
        self.buffers.output = output;
        Ok(())
    }
}
