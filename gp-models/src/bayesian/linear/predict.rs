//! `mean(x) = constant + φ(x) · β` and `covariance(x, x') = φ(x)ᵀ S A⁻¹ S φ(x')`.

use faer::{Mat, MatRef};
use gp_core::kernel::SparseLinear;
use gp_core::linalg::{Buffer, Routines, product};
use gp_core::rows::Rows;
use gp_core::transform::{Moments, OutcomeMap, Phase, Trace};
use gp_core::{Error, Result};

use super::{LinearGp, Slopes};
use crate::model::{
    Differentiable, Marginal, Model, ObservationNoise, Prediction, Predictor, Query, Stream,
    check_gradient_lengths, check_point, transform_point, warmed,
};
use crate::posterior::{Gaussian, Posterior, check_covariance_fits};

/// Points that are whitened together, and rows that are transformed together.
const PANEL: usize = 48;
const BLOCK: usize = 2 * PANEL;

impl LinearGp {
    /// Writes `S φ` for a transformed point, and returns its mean.
    fn scale_features(&self, u: faer::RowRef<'_, f64>, out: &mut [f64]) -> f64 {
        let features = out.iter_mut().zip(u.iter()).zip(&self.slopes.deviations);
        features.for_each(|((out, u), deviation)| *out = (u - SparseLinear::CENTRE) * deviation);
        self.params.mean.constant.value() + f64::dot(out, &self.slopes.whitened)
    }

    /// Adds `φ · β` to `mean` and the latent variance to `variance`, for the transformed rows `u`.
    fn add_latent(
        &self,
        u: MatRef<'_, f64>,
        panel: &mut Buffer<f64>,
        mean: &mut [f64],
        variance: &mut [f64],
    ) {
        let Slopes { deviations, factor, whitened, .. } = &self.slopes;
        let parts = mean.chunks_mut(PANEL).zip(variance.chunks_mut(PANEL));
        for (first, (mean, variance)) in (0..).step_by(PANEL).zip(parts) {
            let (panel, len) = (panel.sized(PANEL * factor.padded_order()), mean.len());
            let columns = u.subrows(first, len).col_iter().zip(deviations).zip(whitened);
            for (out, ((u, deviation), &weight)) in panel.chunks_mut(PANEL).zip(columns) {
                let scaled = u.iter().map(|u| (u - SparseLinear::CENTRE) * deviation);
                out.iter_mut().zip(scaled).for_each(|(out, value)| *out = value);
                out[len..].fill(0.0);
                f64::add_scaled(mean, weight, out);
            }
            factor.solve_rows(panel, PANEL);
            for root in panel.chunks(PANEL).take(deviations.len()) {
                f64::add_product(variance, root, root);
            }
        }
    }

    /// The inferred variance, or the mean of the known ones.
    fn own_noise(&self) -> f64 {
        self.slopes.noise * self.sums.total_known / self.sums.rows
    }

    /// The posterior at the checked rows `x` on the transformed scale, with each point's way back.
    pub(super) fn latent_joint(
        &self,
        x: MatRef<'_, f64>,
        query: &Query,
    ) -> Result<(Gaussian<'_>, Vec<OutcomeMap>)> {
        let copies = self.params.input.copies(Phase::Prediction);
        let q = x.nrows() * copies;
        check_covariance_fits(q)?;
        let given = query.given_noise(q, 1)?;
        let mut trace = Trace::default();
        self.params.input.apply(x, Phase::Prediction, &mut trace)?;
        let maps = self.outcome.maps(x)?.into_iter();
        let maps: Vec<_> = maps.flat_map(|map| std::iter::repeat_n(map, copies)).collect();
        // `L⁻¹ S φ(x)`, a column a point.
        let mut root = Mat::zeros(self.slopes.mean.len(), q);
        let mean =
            (0..q).map(|i| self.scale_features(trace.output().row(i), root.col_as_slice_mut(i)));
        let mean: Vec<_> = mean.collect();
        self.slopes.factor.solve_lower_matrix(root.as_mut());
        let own = if matches!(query.noise, ObservationNoise::On) { self.own_noise() } else { 0.0 };
        let noise =
            |i: usize| given.map_or((own, 0.0), |v| maps[i].transform_noise(v[(i, 0)], mean[i]));
        let (noise, noise_slopes): (Vec<_>, Vec<_>) = (0..q).map(noise).unzip();
        let mut covariance = Mat::from_fn(q, q, |i, j| if i == j { noise[i] } else { 0.0 });
        f64::add_gram(covariance.as_mut(), root.transpose(), 1.0);

        let tape = move |by_mean: &[f64],
                         by_covariance: Option<MatRef<'_, f64>>,
                         by_x: &mut [f64]| {
            let mut by_scaled = match by_covariance {
                Some(by) => product(root.as_ref(), (by + by.transpose()).as_ref()),
                None => Mat::zeros(root.nrows(), q),
            };
            self.slopes.factor.solve_upper_matrix(by_scaled.as_mut());
            let mut by_inputs = Vec::with_capacity(q * root.nrows());
            for i in 0..q {
                let by_noise = by_covariance.map_or(0.0, |by| noise_slopes[i] * by[(i, i)]);
                let column = by_scaled.col_as_slice_mut(i);
                f64::add_scaled(column, by_mean[i] + by_noise, &self.slopes.whitened);
                by_inputs.extend(column.iter().zip(&self.slopes.deviations).map(|(by, s)| by * s));
            }
            let mut trace = trace.clone();
            f64::add_scaled(
                by_x,
                1.0,
                self.params.input.pull_back(&mut trace, &by_inputs, &mut []),
            );
            Ok(())
        };
        Ok((Gaussian::new(1, mean, covariance)?.with_tape(tape), maps))
    }
}

impl Model for LinearGp {
    fn input_width(&self) -> usize {
        self.params.input.query_width()
    }

    fn output_count(&self) -> usize {
        1
    }

    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        query.chosen(1)?;
        let x = x.checked("x", self.input_width())?;
        let (x, copies) = (x.view(), self.params.input.copies(Phase::Prediction));
        let given = query.given_noise(x.nrows() * copies, 1)?;
        let (is_affine, d) = (self.outcome.affine(0).is_some(), self.slopes.mean.len() as f64);
        Stream { x, given, copies, outputs: 1, is_affine }.predict(d * (d + 100.0), &|part| {
            let (mut trace, mut panel) = Default::default();
            part.in_blocks(BLOCK, &mut |mut block| {
                self.params.input.apply(block.query.x, Phase::Prediction, &mut trace)?;
                block.mean.fill(self.params.mean.constant.value());
                block.noise.fill(self.own_noise());
                self.add_latent(trace.output(), &mut panel, block.mean, block.variance);
                block.undo_output(&self.outcome, 0, 0)
            })
        })
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        query.chosen(1)?;
        let (latent, maps) =
            self.latent_joint(x.checked("x", self.input_width())?.view(), query)?;
        latent.undo(maps)
    }
}

/// The [`Predictor`] of a [`LinearGp`]. A call costs `d²` operations, and twice that with gradients.
pub struct LinearPredictor<'m> {
    gp: &'m LinearGp,
    trace: Trace,
    root: Vec<f64>,
}

impl Differentiable for LinearGp {
    type Predictor<'m> = LinearPredictor<'m>;

    fn predictor(&self) -> LinearPredictor<'_> {
        let (trace, root) = (Trace::default(), self.slopes.mean.clone());
        warmed(LinearPredictor { gp: self, trace, root }, self.data.x.as_ref(), self.input_width())
    }
}

impl LinearPredictor<'_> {
    fn moments(&mut self, x: &[f64]) -> Result<Moments> {
        let Self { gp, trace, root } = self;
        let x = check_point(x, gp.input_width())?;
        transform_point(&gp.params.input, x, trace)?;
        let mean = gp.scale_features(trace.output().row(0), root);
        gp.slopes.factor.solve_lower(root);
        let moments = gp.outcome.map(0, x.row(0))?.moments(mean, f64::dot(root, root));
        Error::check_computed("prediction", &[moments.mean, moments.variance]).map(|()| moments)
    }
}

impl Predictor for LinearPredictor<'_> {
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
        let Self { gp: LinearGp { params, slopes, .. }, trace, root } = self;
        mean_gradient.copy_from_slice(params.input.pull_back(trace, &slopes.mean, &mut []));
        slopes.factor.solve_upper(root);
        root.iter_mut().zip(&slopes.deviations).for_each(|(by, deviation)| *by *= 2.0 * deviation);
        variance_gradient.copy_from_slice(params.input.pull_back(trace, root, &mut []));
        Marginal::on_user_scale(moments, mean_gradient, variance_gradient)
    }
}
