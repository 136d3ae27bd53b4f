//! A kernel whose composition is read at run time, so that one engine serves every case.

use gp_models::kernel::{Columns, Gradient, Inputs, Tile, Tiles, profile};
use gp_models::linalg::Scratch;
use gp_models::params::Params;
use gp_models::prelude::*;
use gp_models::prior::AnyPrior;
use gp_models::{Real, Result, delegate_params};

macro_rules! any_kernel {
    ($($name:ident($kernel:ty),)*) => {
        #[derive(Clone)]
        pub(super) enum AnyKernel {
            $($name(Box<$kernel>)),*
        }

        #[derive(Clone, Default)]
        pub(super) enum AnyBound<T: Real> {
            #[default]
            Unbound,
            $($name(Box<<$kernel as Kernel>::Bound<T>>)),*
        }

        #[derive(Clone, Default)]
        pub(super) enum AnyPoints<T: Real> {
            #[default]
            Unprepared,
            $($name(Box<<<$kernel as Kernel>::Bound<T> as Tiles<T>>::Points>)),*
        }

        $(impl From<$kernel> for AnyKernel {
            fn from(kernel: $kernel) -> Self {
                Self::$name(Box::new(kernel))
            }
        })*

        impl Params for AnyKernel {
            delegate_params!(kernel in $(Self::$name(kernel)),*);
        }

        impl Kernel for AnyKernel {
            type Bound<T: Real> = AnyBound<T>;

            fn check(&self, columns: Columns<'_>) -> Result<()> {
                match self { $(Self::$name(kernel) => kernel.check(columns)),* }
            }

            fn bind<T: Real>(&self, reference: Inputs<'_>, out: &mut AnyBound<T>) {
                match self { $(Self::$name(kernel) => {
                    let mut bound = Box::default();
                    kernel.bind::<T>(reference, &mut *bound);
                    *out = AnyBound::$name(bound);
                })* }
            }
        }

        impl<T: Real> Tiles<T> for AnyBound<T> {
            type Points = AnyPoints<T>;

            fn prepare(&self, inputs: Inputs<'_>, out: &mut AnyPoints<T>) -> Result<()> {
                match self {
                    Self::Unbound => unreachable!("kernels are bound first"),
                    $(Self::$name(bound) => {
                        let mut points = Box::default();
                        Tiles::<T>::prepare(&**bound, inputs, &mut *points)?;
                        *out = AnyPoints::$name(points);
                    })*
                }
                Ok(())
            }

            fn fill(&self, tile: Tile<'_, AnyPoints<T>>, out: &mut [T], scratch: &mut Scratch<T>) {
                match (self, tile.a, tile.b) {
                    $((Self::$name(bound), AnyPoints::$name(a), AnyPoints::$name(b)) => {
                        bound.fill(Tile { a: &**a, b: &**b, span: tile.span }, out, scratch);
                    })*
                    _ => unreachable!("points are prepared by their own kernel"),
                }
            }

            fn pull_back(&self, tile: Tile<'_, AnyPoints<T>>, weights: &[T], values: Option<&mut [T]>, gradient: Gradient<'_>, scratch: &mut Scratch<T>) -> f64 {
                match (self, tile.a, tile.b) {
                    $((Self::$name(bound), AnyPoints::$name(a), AnyPoints::$name(b)) => {
                        bound.pull_back(Tile { a: &**a, b: &**b, span: tile.span }, weights, values, gradient, scratch)
                    })*
                    _ => unreachable!("points are prepared by their own kernel"),
                }
            }
        }
    };
}

any_kernel! {
    Rbf(Rbf<AnyPrior>),
    Matern12(Matern12<AnyPrior>),
    Matern32(Matern32<AnyPrior>),
    Matern52(Matern52<AnyPrior>),
    RationalQuadratic(Stationary<profile::RationalQuadratic<AnyPrior>, AnyPrior>),
    Periodic(Periodic<AnyPrior, AnyPrior>),
    Linear(Linear<AnyPrior>),
    Polynomial(Polynomial<AnyPrior>),
    Constant(Constant<AnyPrior>),
    Scale(Scale<AnyKernel, AnyPrior>),
    Sum(Sum<AnyKernel, AnyKernel>),
    Product(Product<AnyKernel, AnyKernel>),
    SumOf(SumOf<AnyKernel>),
    ProductOf(ProductOf<AnyKernel>),
    Select(Select<AnyKernel>),
}
