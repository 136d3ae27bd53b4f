//! The equal-weight mixture of any engine's models. With member means `μ_s` and covariances `C_s`:
//!
//! ```text
//! mean = avg μ_s        covariance = avg [C_s + (μ_s - mean)(μ_s - mean)ᵀ]
//! ```

mod predictor;
mod saving;
mod transfer;

use std::fmt;

use faer::MatRef;
use gp_core::rows::Rows;
use gp_core::{Error, Result, threads};
pub use predictor::MixturePredictor;
pub use saving::MixtureState;

use crate::model::{Condition, Marginal, Model, Observations, Prediction, Query};
use crate::posterior::Posterior;

/// The least that a member spends on a point, in floating-point operations.
const FLOPS_A_POINT: f64 = 1e4;

/// An equal-weight mixture of one or more models of the same shape, such as one GP for each draw
/// of its hyperparameters. Every operation costs that of a member times their number.
///
/// [`Predict::predict`](crate::model::Predict::predict) gives the mixture's moments. Its joint
/// posterior is a [`Mixture`](crate::posterior::Mixture), which has exact quantiles and gives one
/// sample a member for each base sample.
///
/// ```
/// use gp_models::{mixture::MixtureModel, prelude::*};
///
/// let gp = SingleTaskGp::fit(&[0.0, 0.4, 1.0], &[0.0, 1.0, 0.5])?;
/// let rougher = gp.with_params(|params| params.set("kernel.lengthscale", &[0.05]))?;
/// let mixture = MixtureModel::new(vec![gp, rougher])?;
/// let upper = mixture.posterior(&[0.7])?.quantile(0.975)?;
/// assert!(upper[0] > mixture.predict(&[0.7])?.mean()[0]);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone)]
pub struct MixtureModel<M> {
    members: Vec<M>,
}

impl<M: Model> MixtureModel<M> {
    /// The mixture of `members`, which must agree in their inputs and outputs.
    pub fn new(members: Vec<M>) -> Result<Self> {
        let first = members.first().ok_or(Error::Empty { argument: "members" })?;
        for member in &members {
            Error::check_size("members", "inputs", first.input_width(), member.input_width())?;
            Error::check_size("members", "outputs", first.output_count(), member.output_count())?;
        }
        Ok(Self { members })
    }

    /// The mixture of what `change` makes of each member and its position, computed in parallel.
    pub fn map<N: Model>(
        &self,
        change: impl Fn(usize, &M) -> Result<N> + Send + Sync,
    ) -> Result<MixtureModel<N>> {
        let members = threads::map(self.members.iter().enumerate(), |(s, one)| change(s, one));
        MixtureModel::new(members.into_iter().collect::<Result<_>>()?)
    }

    /// Each member's own [`Prediction`].
    pub fn predict_members(&self, x: impl Rows) -> Result<Vec<Prediction>> {
        let x = x.table("x")?;
        let x = x.view();
        each(&self.members, x.nrows(), |member| member.marginals(x, &Query::default()))
    }
}

impl<M> MixtureModel<M> {
    /// The members; there is at least one.
    pub fn members(&self) -> &[M] {
        &self.members
    }

    /// Gives the members back.
    pub fn into_members(self) -> Vec<M> {
        self.members
    }

    /// The median over members of each entry of `quantity`: the lower middle value if their
    /// number is even.
    pub fn median(&self, quantity: impl Fn(&M) -> Vec<f64>) -> Vec<f64> {
        let values: Vec<_> = self.members.iter().map(quantity).collect();
        let median = |j: usize| {
            let mut entries: Vec<f64> = values.iter().map(|member| member[j]).collect();
            *entries.select_nth_unstable_by((values.len() - 1) / 2, f64::total_cmp).1
        };
        (0..values.iter().map(Vec::len).min().unwrap_or(0)).map(median).collect()
    }
}

/// Runs `job` on each member, on threads if this many `points` are worth it.
fn each<'m, M: Sync, O: Send>(
    members: &'m [M],
    points: usize,
    job: impl Fn(&'m M) -> Result<O> + Send + Sync,
) -> Result<Vec<O>> {
    let flops = FLOPS_A_POINT * points as f64 * members.len() as f64;
    threads::map_sized(flops, members, job).into_iter().collect()
}

/// Takes member `index` into the moments of those before it, by Welford's recurrence, which does not
/// cancel. Returns its share, and the deviation of its mean from the others' times their share.
#[inline]
fn pool(sum: &mut Marginal, index: usize, own: Marginal) -> (f64, f64) {
    let (share, deviation) = (1.0 / (index + 1) as f64, own.mean - sum.mean);
    let weighted = (1.0 - share) * deviation;
    sum.mean += share * deviation;
    sum.variance += share * (own.variance + weighted * deviation - sum.variance);
    (share, weighted)
}

/// The moments of the members so far: of the latent function, and of new observations.
#[derive(Default)]
struct Pool {
    count: usize,
    outputs: usize,
    sums: [Vec<Marginal>; 2],
}

impl Pool {
    fn add(&mut self, member: &Prediction) -> Result<()> {
        let own =
            [(member.mean(), member.variance()), (member.noisy_mean(), member.noisy_variance())];
        for (sums, (means, variances)) in self.sums.iter_mut().zip(own) {
            if self.count == 0 {
                sums.resize(means.len(), Marginal::default());
            }
            Error::check_size("members", "predictions", sums.len(), means.len())?;
            for (sum, (&mean, &variance)) in sums.iter_mut().zip(means.iter().zip(variances)) {
                pool(sum, self.count, Marginal { mean, variance });
            }
        }
        (self.count, self.outputs) = (self.count + 1, member.outputs());
        Ok(())
    }

    fn finish(self) -> Result<Prediction> {
        let [(mean, variance), (noisy_mean, noisy_variance)] =
            self.sums.map(|sums| sums.iter().map(|sum| (sum.mean, sum.variance)).unzip());
        Prediction::new(self.outputs, mean, variance, noisy_variance)?.with_noisy_mean(noisy_mean)
    }
}

impl<M: Model> Model for MixtureModel<M> {
    fn input_width(&self) -> usize {
        self.members[0].input_width()
    }

    fn output_count(&self) -> usize {
        self.members[0].output_count()
    }

    fn marginals(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Prediction> {
        let mut pool = Pool::default();
        // A few members at a time, so that memory does not grow with their number.
        for group in self.members.chunks(4 * threads::available()) {
            for own in each(group, x.nrows(), |member| member.marginals(x, query))? {
                pool.add(&own)?;
            }
        }
        pool.finish()
    }

    fn joint(&self, x: MatRef<'_, f64>, query: &Query) -> Result<Posterior<'_>> {
        let entries = (x.nrows() as u128 * self.output_count() as u128).pow(2);
        gp_core::linalg::check_memory::<f64>(
            "the members' joint covariances",
            entries.saturating_mul(self.members.len() as u128),
            "ask for marginals with `predict`, or for fewer points at once",
        )?;
        Posterior::mixture(each(&self.members, x.nrows(), |member| member.joint(x, query))?)
    }
}

/// Every member takes the new data, and the weights stay equal.
impl<M: Condition> Condition for MixtureModel<M> {
    fn absorb(&mut self, new: &Observations<'_>) -> Result<()> {
        *self = self.conditioned(new)?;
        Ok(())
    }

    fn conditioned(&self, new: &Observations<'_>) -> Result<Self> {
        Ok(Self { members: each(&self.members, new.len(), |member| member.conditioned(new))? })
    }
}

impl<M: Condition> MixtureModel<M> {
    /// A copy in which each member has taken its own entry of `new`.
    pub fn conditioned_each(&self, new: &[Observations<'_>]) -> Result<Self> {
        Error::check_size("new", "entries", self.members.len(), new.len())?;
        let pairs: Vec<_> = self.members.iter().zip(new).collect();
        Ok(Self { members: each(&pairs, new[0].len(), |(member, new)| member.conditioned(new))? })
    }
}

impl<M: fmt::Display> fmt::Display for MixtureModel<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Equal-weight mixture of {} members", self.members.len())?;
        self.members.iter().enumerate().try_for_each(|(s, one)| write!(f, "\nmember {s}: {one}"))
    }
}

impl<M: fmt::Debug> fmt::Debug for MixtureModel<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MixtureModel").field(&self.members).finish()
    }
}
