use gp_core::kernel::Kernel;
use gp_core::linalg::{Routines, Scratch};
use gp_core::rows::check_indices;
use gp_core::transform::Moments;
use gp_core::{Error, Result};

use super::KroneckerGp;
use super::evidence::Parts;
use super::readout::Readout;
use super::structure::OutputStructure;
use super::tensor::{view, view_mut};
use crate::model::{
    Differentiable, Marginal, Model, Predictor, Probe, check_gradient_lengths, check_point, warmed,
};

/// The [`Predictor`] of a [`KroneckerGp`]. A call costs `2 n²` operations however many outputs
/// there are, and a solve more if the table has gaps.
pub struct KroneckerPredictor<'m, K: Kernel, O> {
    gp: &'m KroneckerGp<K, O>,
    probe: Probe<'m, K>,
    buffers: Buffers,
}

/// The part of a predictor that knows no kernel.
struct Buffers {
    /// The readout's column.
    output: usize,
    /// `k(X, x)`, then minus half the variance's derivatives by it.
    cross: Vec<f64>,
    rotated: Vec<f64>,
    /// Half the variance's derivatives by `rotated`, from the grid term.
    by_rotated: Vec<f64>,
    link: Vec<f64>,
    weighed_link: Vec<f64>,
    scratch: Scratch<f64>,
}

impl Buffers {
    fn new(readout: &Readout, output: usize) -> Self {
        let [cross, rotated, by_rotated] = [(); 3].map(|()| vec![0.0; readout.all.weights.nrows()]);
        let [link, weighed_link] = [(); 2].map(|()| vec![0.0; readout.solver().link_count()]);
        let scratch = Scratch::default();
        Self { output, cross, rotated, by_rotated, link, weighed_link, scratch }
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

    /// Leaves in `cross` minus half the derivatives of the last variance by it.
    fn pull_back_variance(&mut self, readout: &Readout) {
        let Self { output, cross, by_rotated, weighed_link, scratch, .. } = self;
        let (solver, n) = (readout.solver(), cross.len());
        let (by_link, step) =
            (view(weighed_link, weighed_link.len()), readout.all.steps.subcols(*output, 1));
        solver.pull_back_links(by_link, step, by_rotated, scratch);
        solver.pull_back_rotation(view(by_rotated, n), view_mut(cross, n));
        f64::scale(cross, -1.0);
    }
}

impl<K: Kernel, O: OutputStructure> Differentiable for KroneckerGp<K, O> {
    type Predictor<'m>
        = KroneckerPredictor<'m, K, O>
    where
        Self: 'm;

    fn predictor(&self) -> Self::Predictor<'_> {
        let Parts { params, covariance, points, .. } = &*self.parts;
        let probe = Probe::new(&params.input, covariance, points);
        let buffers = Buffers::new(&self.readout, self.column_of(0));
        warmed(KroneckerPredictor { gp: self, probe, buffers }, self.x(), self.input_width())
    }
}

impl<K: Kernel, O: OutputStructure> KroneckerPredictor<'_, K, O> {
    fn moments(&mut self, x: &[f64]) -> Result<Moments> {
        let (Self { gp, probe, buffers }, mut point_mean) = (self, [0.0]);
        let variance = probe.locate(check_point(x, gp.input_width())?, &mut buffers.cross)?;
        gp.params().outputs.point_mean(probe.inputs(), &mut point_mean)?;
        buffers.moments(&gp.readout, point_mean[0], variance)
    }
}

impl<K: Kernel, O: OutputStructure> Predictor for KroneckerPredictor<'_, K, O> {
    fn at(&mut self, x: &[f64]) -> Result<Marginal> {
        self.moments(x).map(Marginal::from)
    }

    fn with_gradients(
        &mut self,
        x: &[f64],
        mean_gradient: &mut [f64],
        variance_gradient: &mut [f64],
    ) -> Result<Marginal> {
        check_gradient_lengths(x, mean_gradient, variance_gradient)?;
        let moments = self.moments(x)?;
        let Self { gp, probe, buffers } = self;
        let (all, outputs) = (&gp.readout.all, &gp.params().outputs);
        let (own, weights) = (all.each[buffers.output], all.weights.col_as_slice(buffers.output));
        probe.mean_gradient(
            weights,
            |x, sink| outputs.pull_back_point_mean(x, &[own.mean], sink),
            mean_gradient,
        );
        buffers.pull_back_variance(&gp.readout);
        probe.variance_gradient(own.variance, &buffers.cross, variance_gradient);
        Marginal::on_user_scale(moments, mean_gradient, variance_gradient)
    }

    fn select_output(&mut self, output: usize) -> Result<()> {
        check_indices("output", &[output], self.gp.output_count())?;
        self.buffers.output = self.gp.column_of(output);
        Ok(())
    }
}
