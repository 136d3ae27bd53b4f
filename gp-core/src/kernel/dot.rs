//! Kernels of the inner product.

use std::f64::consts::LN_2;

use serde::{Deserialize, Serialize};

use super::profile::{BoundProfile, Profile};
use super::{Columns, Inputs, Kernel};
use crate::params::{Param, ParamVec, Params};
use crate::prior::{NoPrior, Prior};
use crate::scalar::Scalar;
use crate::{Error, Real, Result};

/// `Σ varianceⱼ xⱼ x'ⱼ`: linear functions through the origin.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct Linear<P = NoPrior> {
    /// The prior variance of each slope: one entry a column, or one for all. It starts at `ln 2`.
    pub variance: ParamVec<P>,
    #[param(skip)]
    isotropic: bool,
}

impl Linear {
    /// A variance for each of `width` columns.
    pub fn ard(width: usize) -> Self {
        Self { variance: Param::positive(vec![LN_2; width]), isotropic: false }
    }

    /// One variance for any number of columns.
    pub fn isotropic() -> Self {
        Self { isotropic: true, ..Self::ard(1) }
    }
}

impl<P> Linear<P> {
    /// Puts `prior` on each variance.
    pub fn with_prior<Q: Prior>(self, prior: Q) -> Linear<Q> {
        Linear { variance: self.variance.with_prior(prior), isotropic: self.isotropic }
    }
}

impl<P: Prior + Clone> Kernel for Linear<P> {
    type Bound<T: Real> = BoundProfile<Identity>;

    fn check(&self, columns: Columns<'_>) -> Result<()> {
        columns.check_entries("variance", self.variance.count(), self.isotropic)
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
        bound.bind_product(&Identity, reference.width(), Some(self.variance.values()));
    }
}

#[derive(Clone, Params)]
#[params(values)]
pub struct Identity;

impl Profile for Identity {
    #[inline(always)]
    fn at<S: Scalar>(product: S, _: Self::Values<S>) -> S {
        product
    }
}

/// `(x · x' + offset)^degree`: polynomials up to that degree.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct Polynomial<P = NoPrior> {
    /// The weight of the lower degrees. It starts at `ln 2`.
    pub offset: Param<P>,
    #[param(skip)]
    degree: u32,
}

impl Polynomial {
    /// The kernel of this `degree`, at least 1.
    pub fn new(degree: u32) -> Self {
        Self { offset: Param::positive(LN_2), degree }
    }
}

impl<P> Polynomial<P> {
    /// Puts `prior` on the offset.
    pub fn with_prior<Q: Prior>(self, prior: Q) -> Polynomial<Q> {
        Polynomial { offset: self.offset.with_prior(prior), degree: self.degree }
    }
}

impl<P: Prior + Clone> Kernel for Polynomial<P> {
    type Bound<T: Real> = BoundProfile<Power>;

    fn check(&self, _: Columns<'_>) -> Result<()> {
        if self.degree == 0 {
            Err(Error::option("degree", "it must be at least 1"))
        } else {
            Ok(())
        }
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
        let power = Power { offset: Param::real(self.offset.value()), degree: self.degree };
        bound.bind_product(&power, reference.width(), None);
    }
}

#[derive(Clone, Params)]
#[params(values)]
pub struct Power {
    offset: Param,
    #[param(skip)]
    degree: u32,
}

impl Profile for Power {
    #[inline(always)]
    fn at<S: Scalar>(product: S, p: Self::Values<S>) -> S {
        (product + p.offset).powi(p.degree)
    }
}
