//! `mean(x) = constant + φ(x) · β` and `covariance(x, x') = φ(x)ᵀ S A⁻¹ S φ(x')`.

use faer::{Mat, MatRef};
use gp_core::kernel::SparseLinear;
use gp_core::linalg::{Routines, product};
use gp_core::rows::Rows;
use gp_core::transform::{Moments, OutcomeMap, Phase, Trace};
use gp_core::{Error, Result};

use super::LinearGp;
use crate::model::{
    Differentiable, Marginal, Model, ObservationNoise, Prediction, Predictor, Query,
    check_gradient_lengths, check_point,
};
use crate::posterior::{Gaussian, Posterior, check_covariance_fits};

/// Rows of a long query that are handled together.
const BLOCK: usize = 256;

/// Some points on the transformed scale.
struct Projection {
    trace: Trace,
    maps: Vec<OutcomeMap>,
    mean: Vec<f64>,
    /// `L⁻¹ S φ(x)`, a column a point.
    root: Mat<f64>,
}

impl LinearGp {
    /// Writes `S φ` for a transformed point, and returns its mean.
    fn scale_features(&self, u: faer::RowRef<'_, f64>, out: &mut [f64]) -> f64 {
        let features = out.iter_mut().zip(u.iter()).zip(&self.slopes.deviations);
        features.for_each(|((out, u), deviation)| *out = (u - SparseLinear::CENTRE) * deviation);
        self.params.mean.constant.value() + f64::dot(out, &self.slopes.whitened)
    }

    fn project(&self, x: MatRef<'_, f64>) -> Result<Projection> {
        let (mut trace, copies) = (Trace::default(), self.params.input.copies(Phase::Prediction));
        self.params.input.apply(x, Phase::Prediction, &mut trace)?;
        let (u, maps) = (trace.output(), self.outcome.maps(x)?);
        let maps = maps.into_iter().flat_map(|map| std::iter::repeat_n(map, copies)).collect();
        let mut root = Mat::zeros(u.ncols(), u.nrows());
        let mean = (0..u.nrows()).map(|i| self.scale_features(u.row(i), root.col_as_slice_mut(i)));
        let mean = mean.collect();
        self.slopes.factor.solve_lower_matrix(root.as_mut());
        Ok(Projection { trace, maps, mean, root })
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
        let q = x.nrows() * self.params.input.copies(Phase::Prediction);
        check_covariance_fits(q)?;
        let given = query.given_noise(q, 1)?;
        let Projection { trace, maps, mean, root } = self.project(x)?;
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
        let (given, own) = (query.given_noise(x.nrows() * copies, 1)?, self.own_noise());
        let [mut means, mut variances, mut noisy_means, mut noisy_variances] =
            [(); 4].map(|()| Vec::with_capacity(x.nrows() * copies));
        for first in (0..x.nrows()).step_by(BLOCK) {
            let block = self.project(x.subrows(first, BLOCK.min(x.nrows() - first)));
            let Projection { maps, mean, root, .. } =
                block.map_err(|e| e.in_rows_of("x", first))?;
            for (i, (map, mean)) in maps.iter().zip(mean).enumerate() {
                let variance = f64::dot(root.col_as_slice(i), root.col_as_slice(i));
                let noise = given.map_or(own, |v| map.transform_noise(v[(means.len(), 0)], mean).0);
                let (latent, noisy) =
                    (map.moments(mean, variance), map.moments(mean, variance + noise));
                means.push(latent.mean);
                variances.push(latent.variance);
                noisy_means.push(noisy.mean);
                noisy_variances.push(noisy.variance);
            }
        }
        Prediction::new(1, means, variances, noisy_variances)?.with_noisy_mean(noisy_means)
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
        let mut predictor = LinearPredictor { gp: self, trace, root };
        // One call grows every buffer, so that not even the caller's first allocates.
        let x: Vec<_> = self.data.x.row(0).iter().copied().take(self.input_width()).collect();
        let _ = predictor.with_gradients(&x, &mut x.clone(), &mut x.clone());
        predictor
    }
}

impl LinearPredictor<'_> {
    fn moments(&mut self, x: &[f64]) -> Result<Moments> {
        let Self { gp, trace, root } = self;
        let x = check_point(x, gp.input_width())?;
        gp.params.input.apply(x, Phase::Prediction, trace)?;
        if trace.output().nrows() != 1 {
            let problem = "it makes several rows of one; use `predict`";
            return Err(Error::option("input_transform", problem));
        }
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
