//! The algebra of the linear model, from sums over its rows.

use faer::{Mat, MatRef};
use gp_core::kernel::SparseLinear;
use gp_core::linalg::{Cholesky, Routines};
use gp_core::special::LN_SQRT_TAU;
use gp_core::transform::{InputTransforms, OutcomeTransforms, Phase, Trace};
use gp_core::{Error, Result};

use super::LinearParams;
use crate::model::Observations;

/// Transformed rows `[φ, 1, z]`, each over the deviation of its known noise, if any.
#[derive(Clone)]
pub(super) struct Design {
    /// A column for each row of the data.
    pub(super) columns: Mat<f64>,
    /// The known variances after their floor; 1 where the noise is inferred.
    pub(super) known: Vec<f64>,
    pub(super) trace: Trace,
}

impl Design {
    pub(super) fn new(
        data: &Observations<'_>,
        params: &LinearParams,
        outcome: &OutcomeTransforms,
    ) -> Result<Self> {
        let (z, known) = outcome.apply(data.x(), data.y(), data.y_var())?;
        let (d, floor) = (params.input.output_width(), params.likelihood.known_floor());
        let known: Vec<f64> =
            (0..data.len()).map(|i| known.as_ref().map_or(1.0, |v| v[(i, 0)].max(floor))).collect();
        let mut columns = Mat::zeros(d + 2, data.len());
        for (i, variance) in known.iter().enumerate() {
            let weight = variance.sqrt().recip();
            (columns[(d, i)], columns[(d + 1, i)]) = (weight, weight * z[(i, 0)]);
        }
        let mut design = Self { columns, known, trace: Trace::default() };
        design.transform(data.x(), &params.input).map(|()| design)
    }

    pub(super) fn transform(&mut self, x: MatRef<'_, f64>, input: &InputTransforms) -> Result<()> {
        input.apply(x, Phase::Training, &mut self.trace)?;
        let u = self.trace.output();
        Error::check_size("transformed x", "rows", x.nrows(), u.nrows())?;
        for (i, row) in u.row_iter().enumerate() {
            let (features, rest) = self.columns.col_as_slice_mut(i).split_at_mut(u.ncols());
            let centred = row.iter().map(|u| (u - SparseLinear::CENTRE) * rest[0]);
            features.iter_mut().zip(centred).for_each(|(out, value)| *out = value);
        }
        Ok(())
    }
}

/// All that the posterior needs of the data.
#[derive(Clone)]
pub(super) struct Sums {
    /// The lower triangle of the Gram matrix of a [`Design`].
    pub(super) gram: Mat<f64>,
    pub(super) rows: f64,
    log_known: f64,
    pub(super) total_known: f64,
}

impl Sums {
    pub(super) fn empty(width: usize) -> Self {
        Self { gram: Mat::zeros(width + 2, width + 2), rows: 0.0, log_known: 0.0, total_known: 0.0 }
    }

    pub(super) fn add(&mut self, design: &Design) {
        f64::add_gram(self.gram.as_mut(), design.columns.as_ref(), 1.0);
        self.rows += design.known.len() as f64;
        self.log_known += design.known.iter().map(|variance| variance.ln()).sum::<f64>();
        self.total_known += f64::total(&design.known);
    }

    /// Follows a change to the features of `design`, whose rows are all that were added.
    pub(super) fn renew(&mut self, design: &Design) {
        self.gram.fill(0.0);
        f64::add_gram(self.gram.as_mut(), design.columns.as_ref(), 1.0);
    }
}

/// The posterior of the slopes `β = S v`, where `S` holds their prior deviations: `v` is normal
/// with the precision `A = I + S Φᵀ N⁻¹ Φ S`, for features `Φ` and noise variances `N`.
#[derive(Clone, Default)]
pub(super) struct Slopes {
    pub(super) deviations: Vec<f64>,
    pub(super) factor: Cholesky,
    /// The means of `v` and of `β`.
    pub(super) whitened: Vec<f64>,
    pub(super) mean: Vec<f64>,
    /// The factor on the design's variances: the inferred noise, or 1.
    pub(super) noise: f64,
    /// `rᵀ (Φ S² Φᵀ + N)⁻¹ r` for the residuals `r` from the constant mean.
    pub(super) misfit: f64,
    pub(super) log_likelihood: f64,
}

impl Slopes {
    pub(super) fn solve(&mut self, sums: &Sums, params: &LinearParams) -> Result<()> {
        let Self { deviations, factor, whitened, mean, .. } = self;
        deviations.clear();
        deviations.extend(params.kernel.weight_variances().map(f64::sqrt));
        let noise = params.likelihood.noise.as_ref().map_or(1.0, |noise| noise.value());
        let (d, gram, constant) = (deviations.len(), &sums.gram, params.mean.constant.value());
        factor.factor_with_jitter(d, |mut a| {
            for (j, column) in a.as_mut().col_iter_mut().enumerate() {
                let column = &mut gp_core::linalg::contiguous_mut(column)[j..];
                let (sums, scale) = (&gram.col_as_slice(j)[j..], deviations[j] / noise);
                let entries = column.iter_mut().zip(sums).zip(&deviations[j..]);
                entries.for_each(|((out, sum), deviation)| *out = deviation * sum * scale);
                column[0] += 1.0;
            }
        })?;
        let with_residual = |j: usize| (gram[(d + 1, j)] - constant * gram[(d, j)]) / noise;
        whitened.clear();
        whitened.extend((0..d).map(|j| deviations[j] * with_residual(j)));
        factor.solve_lower(whitened);
        let with_outcome = (gram[(d + 1, d + 1)] - constant * gram[(d + 1, d)]) / noise;
        self.misfit = with_outcome - constant * with_residual(d) - f64::dot(whitened, whitened);
        factor.solve_upper(whitened);
        mean.clone_from(whitened);
        f64::multiply(mean, deviations);

        let log_determinant = factor.log_determinant() + sums.log_known + sums.rows * noise.ln();
        self.noise = noise;
        self.log_likelihood = -0.5 * (self.misfit + log_determinant) - sums.rows * LN_SQRT_TAU;
        Error::check_computed("log likelihood", &[self.log_likelihood])
    }
}
