use std::fmt;

use faer::{Mat, MatRef};
use gp_core::linalg::check_memory;
use gp_core::rows::{Rows, check_indices};
use gp_core::transform::Moments;
use gp_core::{Error, Result};

use super::branch::{Branch, View};
use super::{Fantasize, Fantasy, FantasyPlan, stack_rows};
use crate::model::{Differentiable, ObservationNoise, Query};
use crate::posterior::{Normal, Posterior};

/// The most query points, and about the most entries, that share a joint posterior with the new
/// points. Its covariance is dense, whereas only its diagonal and its first rows are used.
const BLOCK_POINTS: usize = 32;
const BLOCK_ENTRIES: usize = 128;

/// `S` fantasies of a model `M`, which they borrow.
pub struct Fantasies<'m, M> {
    model: &'m M,
    new: Mat<f64>,
    /// One for each member of a mixture.
    branches: Vec<Branch<'m>>,
    count: usize,
    outputs: usize,
    noise_is_given: bool,
}

/// The latent function under each fantasy, on the user's scale: a row a fantasy, and `q m` columns
/// in point-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct FantasyMoments {
    /// The means.
    pub mean: Mat<f64>,
    /// The variances. For a Gaussian posterior all rows are the same.
    pub variance: Mat<f64>,
}

/// The derivatives of a scalar that depends on [`FantasyMoments`].
#[derive(Clone, Debug, PartialEq)]
pub struct FantasyGradient {
    /// By the `k` rows at which the fantasies were made.
    pub by_new: Mat<f64>,
    /// By the `q` rows of the query.
    pub by_query: Mat<f64>,
}

#[allow(clippy::len_without_is_empty, reason = "there is at least one")]
impl<'m, M: Fantasize> Fantasies<'m, M> {
    pub(super) fn new(model: &'m M, new: MatRef<'_, f64>, plan: &FantasyPlan) -> Result<Self> {
        let new =
            if new.nrows() == 0 { Mat::zeros(0, model.input_width()) } else { new.to_owned() };
        let noisy = model.joint_ahead(new.as_ref(), new.subrows(0, 0), &plan.query)?;
        let (points, outputs) = (noisy.points(), noisy.outputs());
        if points != new.nrows() {
            return Err(Error::option("input_transform", "it makes several rows of a new point"));
        }
        let (observed, sets) = (plan.observed(points, outputs)?, plan.sets(points * outputs)?);
        let branch =
            |noisy| Branch::new(noisy, observed.clone(), sets.as_ref(), plan.has_outcomes());
        let branches = Normal::all_of(noisy)?.into_iter().map(branch).collect::<Result<_>>()?;
        let (count, noise_is_given) = (sets.nrows(), plan.has_noise());
        Ok(Self { model, new, branches, count, outputs, noise_is_given })
    }

    /// The number of fantasies `S`.
    pub fn len(&self) -> usize {
        self.count
    }

    /// The outcomes: a row a fantasy, with `k m` entries in point-major order, NaN where masked.
    /// A mixture gives the `S` rows of its first member, then of the next.
    pub fn outcomes(&self) -> Mat<f64> {
        let sets = self.branches.iter().flat_map(|own| (0..self.count).map(|s| own.outcomes(s)));
        let sets: Vec<_> = sets.collect();
        Mat::from_fn(sets.len(), sets[0].len(), |s, entry| sets[s][entry][0])
    }

    /// Each fantasy's latent mean and variance at `x`.
    pub fn predict(&self, x: impl Rows) -> Result<FantasyMoments> {
        let x = x.finite("x")?;
        let [mut mean, mut variance] = [(); 2].map(|()| Mat::zeros(self.count, 0));
        self.for_blocks(x.view(), |_, views, first, all| {
            if first == 0 {
                let entries = 2 * self.count as u128 * all as u128;
                check_memory::<f64>("the fantasies' moments", entries, "pass fewer rows at once")?;
                [mean, variance] = [(); 2].map(|()| Mat::zeros(self.count, all));
            }
            for j in 0..views[0].len() {
                let (mean, variance) =
                    (mean.col_as_slice_mut(first + j), variance.col_as_slice_mut(first + j));
                (0..self.count).for_each(|s| (mean[s], variance[s]) = pool(views, s, j));
                Error::check_computed("fantasy mean", mean)?;
                Error::check_computed("fantasy variance", variance)?;
            }
            Ok(())
        })?;
        Ok(FantasyMoments { mean, variance })
    }

    /// Each fantasy's joint latent posterior at `x`. They share one covariance and its factor.
    pub fn posteriors(&self, x: impl Rows) -> Result<Vec<Posterior<'static>>> {
        self.posteriors_with(x, &Query::latent())
    }

    /// [`Self::posteriors`] for some outputs, or with observation noise. A nonlinear outcome
    /// transform converts given variances at the model's present median.
    pub fn posteriors_with(&self, x: impl Rows, query: &Query) -> Result<Vec<Posterior<'static>>> {
        let (chosen, new) = (query.chosen(self.outputs)?, self.new.nrows());
        let noise = match &query.noise {
            ObservationNoise::Given(given) if given.nrows() != 1 => {
                query.given_noise(given.nrows(), self.outputs)?;
                let unused = Mat::zeros(new, self.outputs);
                ObservationNoise::Given(stack_rows(unused.as_ref(), given.as_ref())?)
            }
            noise => noise.clone(),
        };
        let views = self.views(x.finite("x")?.view(), &Query { outputs: None, noise })?;
        let members = views.iter().map(View::posteriors).collect::<Result<Vec<_>>>()?;
        let one = |s: usize| match &members[..] {
            [only] => only[s].clone().select(&chosen),
            all => {
                Posterior::mixture(all.iter().map(|own| own[s].clone()).collect())?.select(&chosen)
            }
        };
        (0..self.count).map(one).collect()
    }

    /// The gradient of `sum(by_mean ∘ mean) + sum(by_variance ∘ variance)` for the moments at `x`,
    /// with the plan's base samples, or its outcomes, held fixed.
    pub fn pull_back(
        &self,
        x: impl Rows,
        by_mean: impl Rows,
        by_variance: Option<MatRef<'_, f64>>,
    ) -> Result<FantasyGradient>
    where
        M: Differentiable,
    {
        let (x, by_mean) = (x.finite("x")?, by_mean.finite("by_mean")?);
        let (x, by_mean) = (x.view(), by_mean.view());
        Error::check_size("by_mean", "rows", self.count, by_mean.nrows())?;
        if let Some(weights) = by_variance {
            Error::check_size("by_variance", "rows", self.count, weights.nrows())?;
            weights.checked("by_variance", by_mean.ncols())?;
        }
        let new_len = self.new.nrows() * self.new.ncols();
        let (mut by_new, mut by_query) = (vec![0.0; new_len], Vec::new());
        self.for_blocks(x, |rows, views, first, all| {
            Error::check_size("by_mean", "columns", all, by_mean.ncols())?;
            let means = Mat::from_fn(self.count, views[0].len(), |s, j| pool(views, s, j).0);
            // The mixture's mean drops out of its variance's slope, as deviations sum to zero.
            let weights = |s: usize, j: usize, own: &Moments| {
                let on_variance = by_variance.map_or(0.0, |weights| weights[(s, first + j)]);
                let spread = 2.0 * on_variance * (own.mean - means[(s, j)]);
                [by_mean[(s, first + j)] + spread, on_variance].map(|w| w / views.len() as f64)
            };
            by_new.resize(new_len + rows * x.ncols(), 0.0);
            views.iter().try_for_each(|view| view.pull_back(&weights, new_len, &mut by_new))?;
            by_query.extend(by_new.drain(new_len..));
            Ok(())
        })?;
        let table = |values: &[f64], like: MatRef<'_, f64>| {
            Error::check_computed("gradient of the fantasies", values).map(|()| {
                MatRef::from_row_major_slice(values, like.nrows(), like.ncols()).to_owned()
            })
        };
        Ok(FantasyGradient {
            by_new: table(&by_new, self.new.as_ref())?,
            by_query: table(&by_query, x)?,
        })
    }

    /// One fantasy as a model of its own, by copying and conditioning.
    ///
    /// It is an error if an `M` cannot hold the result: one that infers its noise has no place for
    /// given variances, nor one whose outputs share their rows for a mask that splits them. The
    /// other methods have no such limits.
    pub fn model(&self, index: usize) -> Result<M> {
        check_indices("index", &[index], self.count)?;
        let (new, m) = (self.new.as_ref(), self.outputs);
        let latent =
            Normal::all_of(self.model.joint_ahead(new, new.subrows(0, 0), &Query::latent())?)?;
        let draw = |(branch, latent): (&Branch<'_>, &Normal<'_>)| {
            let (outcomes, noise) = (branch.outcomes(index), branch.noise(latent)?);
            let variance = |entry: usize| outcomes[entry][1] * noise[entry] * outcomes[entry][1];
            let y = Mat::from_fn(new.nrows(), m, |i, j| outcomes[i * m + j][0]);
            Ok([y, Mat::from_fn(new.nrows(), m, |i, j| variance(i * m + j))])
        };
        let draws = self.branches.iter().zip(&latent).map(draw).collect::<Result<_>>()?;
        let mut model = self.model.clone();
        model.absorb_fantasy(&Fantasy {
            x: self.new.clone(),
            draws,
            noise_is_given: self.noise_is_given,
        })?;
        Ok(model)
    }

    fn views(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Vec<View<'_, 'm>>> {
        let joint = self.model.joint_ahead(self.new.as_ref(), x, query)?;
        self.branches.iter().zip(Normal::all_of(joint)?).map(|(own, joint)| own.at(joint)).collect()
    }

    /// Calls `work` for each block of `x` with its number of rows, its views, the place of its
    /// first entry, and the number of entries in all.
    fn for_blocks(
        &self,
        x: MatRef<'_, f64>,
        mut work: impl FnMut(usize, &[View<'_, 'm>], usize, usize) -> Result<()>,
    ) -> Result<()> {
        let block = (BLOCK_ENTRIES / self.outputs).clamp(1, BLOCK_POINTS).max(self.new.nrows());
        (0..x.nrows()).step_by(block).try_for_each(|first| {
            let rows = block.min(x.nrows() - first);
            let views = self.views(x.subrows(first, rows), &Query::latent());
            let views = views.map_err(|error| error.in_rows_of("x", first))?;
            let each = views[0].len() / rows;
            work(rows, &views, first * each, x.nrows() * each)
        })
    }
}

/// The mean and variance of the mixture of all `views`.
#[inline]
fn pool(views: &[View<'_, '_>], fantasy: usize, entry: usize) -> (f64, f64) {
    let first = views[0].moments(fantasy, entry);
    (2..).zip(&views[1..]).fold((first.mean, first.variance), |(mean, variance), (count, view)| {
        let (own, share) = (view.moments(fantasy, entry), f64::from(count).recip());
        let spread = (1.0 - share) * (own.mean - mean).powi(2);
        (mean + share * (own.mean - mean), variance + share * (own.variance + spread - variance))
    })
}

impl<M> fmt::Debug for Fantasies<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fantasies = f.debug_struct("Fantasies");
        fantasies
            .field("count", &self.count)
            .field("points", &self.new.nrows())
            .finish_non_exhaustive()
    }
}
