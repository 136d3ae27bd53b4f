use std::f64::consts::LN_2;

use serde::{Deserialize, Serialize};

use crate::kernel::{
    Columns, Inputs, Kernel, Matern52, PairFunction, Point, Pointwise, Product, Profile, Role,
    Select, Stationary, Sum, profile,
};
use crate::params::{Param, Params};
use crate::prior::{Gamma, NoPrior, Prior};
use crate::scalar::Scalar;
use crate::{Error, Real, Result};

/// `unbiased(z, z') + c · biased(z, z')`: the function at full fidelity, plus a bias that vanishes
/// there. `s` and `t` are one or two fidelity columns, clamped to `[0, 1]`, and `z` the others:
///
/// ```text
/// one:  c = (1-s)(1-s') (1 + s s')^power
/// two:  c = that, plus the same in t, plus (1-s)(1-s') (1-t)(1-t') (1 + s s' + t t')^power
/// ```
///
/// `power` starts at `ln 2`. Default normalisation leaves the fidelity columns alone. At a
/// fidelity of exactly 0 or 1 the derivative by it is the one from inside.
///
/// `c` is positive semi-definite only at whole powers. At others it has small negative eigenvalues,
/// which the noise must outweigh, so with hundreds of precise rows freeze `power` at 1 or 2.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct LinearTruncatedFidelity<K0 = Matern52<Gamma>, K1 = K0, P = NoPrior> {
    unbiased: Select<K0>,
    #[param(flatten)]
    bias: Select<Pointwise<Bias<P>>>,
    biased: Select<K1>,
}

impl LinearTruncatedFidelity {
    /// The kernel on `width` columns, of which one or two are `fidelities`, with ARD Matérn 5/2
    /// kernels on the rest; see [`Self::with_profile`].
    pub fn new(width: usize, fidelities: impl Into<Vec<usize>>) -> Self {
        Self::with_profile(width, fidelities, profile::Matern52)
    }
}

impl<F: Profile> LinearTruncatedFidelity<Stationary<F, Gamma>> {
    /// The kernel with ARD kernels of any `profile`. The unbiased lengthscales have the prior
    /// `Gamma(3, 6)` and the biased ones `Gamma(6, 2)`.
    pub fn with_profile(width: usize, fidelities: impl Into<Vec<usize>>, profile: F) -> Self {
        let fidelities = fidelities.into();
        let [unbiased, biased] = [Gamma::new(3.0, 6.0), Gamma::new(6.0, 2.0)].map(|prior| {
            Stationary::new(profile.clone(), others(width, &fidelities).len())
                .map_lengthscale(|lengthscale| lengthscale.with_prior(prior).preset())
        });
        Self::with_kernels(width, fidelities, unbiased, biased)
    }
}

impl<K0: Kernel, K1: Kernel> LinearTruncatedFidelity<K0, K1> {
    /// The kernel with any two kernels, which see the columns that are not fidelities, ascending.
    pub fn with_kernels(
        width: usize,
        fidelities: impl Into<Vec<usize>>,
        unbiased: K0,
        biased: K1,
    ) -> Self {
        let fidelities = fidelities.into();
        let others = others(width, &fidelities);
        let bias = Pointwise::new(Bias { power: Param::positive(LN_2) }).on(fidelities);
        Self { unbiased: unbiased.on(others.clone()), bias, biased: biased.on(others) }
    }
}

impl<K0, K1, P> LinearTruncatedFidelity<K0, K1, P> {
    /// Puts `prior` on the power.
    pub fn with_prior<Q: Prior>(self, prior: Q) -> LinearTruncatedFidelity<K0, K1, Q> {
        self.map_power(|power| power.with_prior(prior))
    }

    /// Changes the power parameter in any way: `|power| power.starting_at(1.0).frozen()`.
    pub fn map_power<Q>(
        self,
        change: impl FnOnce(Param<P>) -> Param<Q>,
    ) -> LinearTruncatedFidelity<K0, K1, Q> {
        let Self { unbiased, bias, biased } = self;
        let fidelities = bias.columns().to_vec();
        let function = Bias { power: change(bias.inner.function.power) };
        let bias = Select::new(Pointwise { function }, fidelities);
        LinearTruncatedFidelity { unbiased, bias, biased }
    }

    /// The kernel of the function at full fidelity.
    pub fn unbiased(&self) -> &K0 {
        &self.unbiased.inner
    }

    /// The kernel of the bias.
    pub fn biased(&self) -> &K1 {
        &self.biased.inner
    }
}

fn others(width: usize, fidelities: &[usize]) -> Vec<usize> {
    (0..width).filter(|column| !fidelities.contains(column)).collect()
}

type Composed<K0, K1, P> = Sum<Select<K0>, Product<Select<Pointwise<Bias<P>>>, Select<K1>>>;

impl<K0: Kernel, K1: Kernel, P: Prior + Clone> Kernel for LinearTruncatedFidelity<K0, K1, P> {
    type Bound<T: Real> = <Composed<K0, K1, P> as Kernel>::Bound<T>;

    fn check(&self, mut columns: Columns<'_>) -> Result<()> {
        let (fidelities, width) = (self.bias.columns(), columns.width());
        let mut chosen = columns.select("fidelities", fidelities)?;
        (0..chosen.width()).for_each(|column| chosen.mark(column, Role::Fidelity));
        if fidelities.len() > 2 {
            return Err(Error::option("fidelities", "there must be one or two"));
        } else if fidelities.len() == width {
            return Err(Error::option("fidelities", "at least one column must not be one"));
        }
        let others = others(width, fidelities);
        if self.unbiased.columns() != others || self.biased.columns() != others {
            return Err(Error::option("width", format!("the rows have {width} columns")));
        }
        self.unbiased.check(columns.reborrow())?;
        self.biased.check(columns)
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
        let (unbiased, product) = bound.parts(self.unbiased.count());
        let (bias, biased) = product.parts(self.bias.count());
        self.unbiased.bind::<T>(reference, unbiased);
        self.bias.bind::<T>(reference, bias);
        self.biased.bind::<T>(reference, biased);
    }
}

/// The factor `c`.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(values, transparent)]
pub struct Bias<P> {
    power: Param<P>,
}

impl<P: Prior + Clone> PairFunction for Bias<P> {
    #[inline(always)]
    fn between<S: Scalar>(a: impl Point<S>, b: impl Point<S>, p: BiasValues<S>) -> S {
        let (gaps, overlap) = gaps_and_overlap(a.get(0), b.get(0));
        let first = gaps * growth(overlap, p.power);
        if a.width() == 1 {
            return first;
        }
        let (other_gaps, other_overlap) = gaps_and_overlap(a.get(1), b.get(1));
        let both = gaps * growth(overlap + other_overlap, p.power);
        first + other_gaps * (growth(other_overlap, p.power) + both)
    }
}

/// `(1 - s)(1 - s')` and `s s'`, after clamping.
#[inline(always)]
fn gaps_and_overlap<S: Scalar>(a: S, b: S) -> (S, S) {
    let (zero, one) = (a.constant(0.0), a.constant(1.0));
    let (a, b) = (a.max(zero).min(one), b.max(zero).min(one));
    ((one - a) * (one - b), a * b)
}

#[inline(always)]
fn growth<S: Scalar>(overlap: S, power: S) -> S {
    ((overlap + 1.0).ln() * power).exp()
}
