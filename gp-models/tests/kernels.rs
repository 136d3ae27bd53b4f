//! The kernel suite on the general kernels, and on kernels as users write them.

use gp_models::kernel::Either;
use gp_models::prelude::*;
use gp_models::testing::check_kernel;

/// Wide enough for tiles to go through GEMM.
const WIDE: usize = 100;

#[test]
fn stationary_kernels() {
    for d in [1, 3, WIDE] {
        let length = 0.5 * (d as f64).sqrt();
        check_kernel(&Rbf::ard(d).with_lengthscale(length), d);
        check_kernel(&Matern12::ard(d).with_lengthscale(length), d);
        check_kernel(&Matern32::isotropic().with_lengthscale(length), d);
        check_kernel(&Matern52::ard(d).with_lengthscale(length), d);
        check_kernel(&RationalQuadratic::ard(d).with_lengthscale(length), d);
    }
    check_kernel(&Matern52::fixed::<gp_models::typenum::U2>(), 2);
}

#[test]
fn other_leaves() {
    for d in [2, WIDE] {
        check_kernel(&Periodic::ard(d), d);
        check_kernel(&Periodic::isotropic(), d);
        check_kernel(&Linear::ard(d), d);
        check_kernel(&Linear::isotropic(), d);
        check_kernel(&Polynomial::new(3), d);
    }
    check_kernel(&Constant::default(), 2);
}

#[test]
fn compositions() {
    let inner = Scale::new(Rbf::ard(2).on([1, 0]) + Linear::ard(1).on([2])).on([3, 0, 2]);
    check_kernel(&((inner * Rbf::isotropic()) * (Constant::default() + Linear::ard(4))), 4);
    let parts = || (0..3).map(|j| Scale::new(Rbf::isotropic().on([j])));
    check_kernel(&(SumOf::new(parts()) * ProductOf::new(parts())), 3);
    check_kernel(&Either::<Rbf, Linear>::Right(Linear::ard(2)), 2);
}

#[derive(Clone, Params)]
#[params(values)]
struct GammaExponential {
    power: Param,
}

impl Profile for GammaExponential {
    #[inline(always)]
    fn at<S: Scalar>(r2: S, p: GammaExponentialValues<S>) -> S {
        (-r2.powf(p.power * 0.5)).exp()
    }
}

#[derive(Clone, Params)]
#[params(values)]
struct ScaledWave {
    frequency: Param,
    growth: Param,
}

impl PairFunction for ScaledWave {
    #[inline(always)]
    fn between<S: Scalar>(a: impl Point<S>, b: impl Point<S>, p: ScaledWaveValues<S>) -> S {
        let mut k = (p.growth * (a.get(0) + b.get(0))).exp();
        for j in 0..a.width() {
            k *= (p.frequency * (a.get(j) - b.get(j))).cos();
        }
        k
    }
}

#[test]
fn users_kernels() {
    let power = Param::positive(1.5).bounded(1.0, 2.0);
    check_kernel(&Stationary::new(GammaExponential { power }, 3), 3);
    check_kernel(
        &Pointwise::new(ScaledWave { frequency: Param::positive(2.0), growth: Param::real(0.3) }),
        6,
    );
}

#[test]
#[should_panic(expected = "not positive semi-definite")]
fn the_suite_finds_an_invalid_kernel() {
    check_kernel(&Stationary::new(GammaExponential { power: Param::positive(6.0) }, 3), 3);
}
