use std::f64::consts::LN_2;

use serde::{Deserialize, Serialize};

use super::{Columns, Features, Gradient, Inputs, Kernel, Role, Tile, Tiles, exponential};
use crate::linalg::Scratch;
use crate::params::{Param, ParamVec, Params};
use crate::prior::{NoPrior, Prior};
use crate::scalar::Scalar;
use crate::simd::Vectors;
use crate::{Real, Result, vectorize};

/// `exp(-(1/d) Σⱼ [xⱼ ≠ x'ⱼ] / lengthscaleⱼ)` on `d` columns of unordered category codes.
///
/// A code is any number; codes are only compared for equality, in the model's precision. Default
/// normalisation leaves the columns alone, and derivatives by them are 0.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct Categorical<P = NoPrior> {
    /// How alike different categories are: one entry a column, or one for all. It has no units,
    /// and starts at `ln 2`.
    pub lengthscale: ParamVec<P>,
    #[param(skip)]
    isotropic: bool,
}

impl Categorical {
    /// A lengthscale for each of `width` columns.
    pub fn ard(width: usize) -> Self {
        Self { lengthscale: Param::positive(vec![LN_2; width]), isotropic: false }
    }

    /// One lengthscale for any number of columns.
    pub fn isotropic() -> Self {
        Self { isotropic: true, ..Self::ard(1) }
    }
}

impl<P> Categorical<P> {
    /// Puts `prior` on each lengthscale.
    pub fn with_prior<Q: Prior>(self, prior: Q) -> Categorical<Q> {
        self.map_lengthscale(|lengthscale| lengthscale.with_prior(prior))
    }

    /// Changes the lengthscale parameter in any way: `|l| l.bounded(0.1, 10.0)`.
    pub fn map_lengthscale<Q>(
        self,
        change: impl FnOnce(ParamVec<P>) -> ParamVec<Q>,
    ) -> Categorical<Q> {
        Categorical { lengthscale: change(self.lengthscale), isotropic: self.isotropic }
    }
}

impl<P: Prior + Clone> Kernel for Categorical<P> {
    type Bound<T: Real> = BoundCategorical<T>;

    fn check(&self, mut columns: Columns<'_>) -> Result<()> {
        (0..columns.width()).for_each(|column| columns.mark(column, Role::Category));
        columns.check_entries("lengthscale", self.lengthscale.count(), self.isotropic)
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut BoundCategorical<T>) {
        let (lengthscales, width) = (self.lengthscale.values(), reference.width());
        bound.0.clear();
        bound.0.extend(lengthscales.iter().enumerate().cycle().take(width).map(|(param, l)| {
            let rate = 1.0 / (width as f64 * l);
            Mismatch { factor: T::of((-rate).exp()), param, sensitivity: rate / l }
        }));
    }
}

/// What differing in one column does. A covariance is a product of these factors, so no pair
/// needs an exponential.
#[derive(Clone)]
struct Mismatch<T> {
    factor: T,
    param: usize,
    /// `d ln factor / d lengthscale`.
    sensitivity: f64,
}

#[derive(Clone, Default)]
pub struct BoundCategorical<T>(Vec<Mismatch<T>>);

/// Each step of a product or a sum waits for the last, and four vectors in step fill that wait.
type Wide<T, S> = Vectors<T, S, 4>;

impl<T: Real> Tiles<T> for BoundCategorical<T> {
    type Points = Features<T>;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut Features<T>) -> Result<()> {
        if !T::DOUBLE {
            let largest = 2.0 / T::RESOLUTION;
            inputs.require(
                |code| code.abs() <= largest,
                "a category code of at most 2²⁴, since f32 confuses larger ones",
            )?;
        }
        points.assign(inputs, |_, code| code);
        Ok(())
    }

    fn fill(&self, tile: Tile<'_, Features<T>>, out: &mut [T], _: &mut Scratch<T>) {
        if tile.span.diagonal {
            return out.fill(T::of(1.0));
        }
        vectorize!(simd => {
            let (lanes, zero) = (Wide::<T, _>::count(simd), Wide::<T, _>::zero(simd));
            let negligible = zero.constant(T::RESOLUTION * T::RESOLUTION);
            for (column, out) in tile.columns().zip(out.chunks_mut(tile.span.rows)) {
                for (row, out) in tile.rows().step_by(lanes).zip(out.chunks_mut(lanes)) {
                    let mut k = zero.constant(1.0);
                    for ((a, b), mismatch) in tile.a.each().zip(tile.b.each()).zip(&self.0) {
                        let gap = Wide::load(simd, &a[row..]) - Wide::splat(simd, b[column]);
                        k = zero.if_less(gap.abs(), k * Wide::splat(simd, mismatch.factor), k);
                    }
                    k.if_less(negligible, zero, k).store(out);
                }
            }
        })
    }

    fn pull_back(
        &self,
        tile: Tile<'_, Features<T>>,
        weights: &[T],
        values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        let fill = |out: &mut [T], scratch: &mut Scratch<T>| self.fill(tile, out, scratch);
        exponential::pull_back(weights, values, scratch, fill, |weighted, _| {
            if gradient.wants_params() && !tile.span.diagonal {
                for (j, mismatch) in self.0.iter().enumerate() {
                    let sum = sum_where_different(tile, j, weighted);
                    gradient.add_param(mismatch.param, mismatch.sensitivity * sum);
                }
            }
        })
    }
}

/// The sum of `entries` over the pairs whose codes differ in column `j`.
fn sum_where_different<T: Real>(tile: Tile<'_, Features<T>>, j: usize, entries: &[T]) -> f64 {
    let (a, b) = (&tile.a.feature(j)[tile.span.first_row..], &tile.b.feature(j)[tile.columns()]);
    vectorize!(simd => {
        let (lanes, zero) = (Wide::<T, _>::count(simd), Wide::<T, _>::zero(simd));
        let mut sum = zero;
        for (&b, entries) in b.iter().zip(entries.chunks(tile.span.rows)) {
            for (a, entries) in a.chunks(lanes).zip(entries.chunks(lanes)) {
                let gap = Wide::load(simd, a) - Wide::splat(simd, b);
                sum += zero.if_less(gap.abs(), Wide::load(simd, entries), zero);
            }
        }
        sum.sum().widen()
    })
}
