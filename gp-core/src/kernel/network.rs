use std::f64::consts::{LN_2, PI, TAU};

use serde::{Deserialize, Serialize};

use super::{Columns, Features, Gradient, Inputs, Kernel, Scaled, ScaledPoints, Tile, Tiles};
use crate::linalg::Scratch;
use crate::params::{Param, Params};
use crate::prior::{NoPrior, Prior};
use crate::scalar::Scalar;
use crate::simd::{Lanes, Simd};
use crate::{Error, Real, Result, vectorize};

const MAX_DEPTH: usize = 100;

/// A Bayesian ReLU network of infinite width (Cho and Saul, 2009; Lee et al., 2018). It is not
/// stationary, and has two parameters however many columns there are.
///
/// With `w` the weight variance and `b` the bias variance, start from `K = w x·x' / d + b`, and
/// the same `A` and `B` for each point with itself. Then each hidden layer takes
///
/// ```text
/// cos θ = K / √(A B)
/// K ← w √(A B) (sin θ + (π - θ) cos θ) / 2π + b        A ← w A / 2 + b        B ← w B / 2 + b
/// ```
///
/// Derivatives are finite at `θ = 0`, so coincident points need no margin and get exactly `A`.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct InfiniteWidthBnn<P = NoPrior> {
    /// The variance of a weight, times the width of its layer. It starts at `ln 2`.
    pub weight_var: Param<P>,
    /// The variance of a bias. It starts at `ln 2`.
    pub bias_var: Param<P>,
    #[param(skip)]
    depth: usize,
}

impl Default for InfiniteWidthBnn {
    /// Three hidden layers.
    fn default() -> Self {
        Self::new(3)
    }
}

impl InfiniteWidthBnn {
    /// The network of `depth` hidden layers, at most 100. The cost grows in proportion.
    pub fn new(depth: usize) -> Self {
        Self { weight_var: Param::positive(LN_2), bias_var: Param::positive(LN_2), depth }
    }
}

impl<P> InfiniteWidthBnn<P> {
    /// Puts `prior` on both variances.
    pub fn with_prior<Q: Prior + Clone>(self, prior: Q) -> InfiniteWidthBnn<Q> {
        self.with_priors(prior.clone(), prior)
    }

    /// Gives each variance its own prior. [`AnyPrior`](crate::prior::AnyPrior) mixes kinds.
    pub fn with_priors<Q: Prior>(self, weight_var: Q, bias_var: Q) -> InfiniteWidthBnn<Q> {
        InfiniteWidthBnn {
            weight_var: self.weight_var.with_prior(weight_var),
            bias_var: self.bias_var.with_prior(bias_var),
            depth: self.depth,
        }
    }
}

impl<P: Prior + Clone> Kernel for InfiniteWidthBnn<P> {
    type Bound<T: Real> = BoundNetwork;

    fn check(&self, _: Columns<'_>) -> Result<()> {
        if self.depth > MAX_DEPTH {
            return Err(Error::option("depth", format!("it must be at most {MAX_DEPTH}")));
        }
        Ok(())
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut BoundNetwork) {
        let width = reference.width();
        bound.product.bind_product(width, &[1.0 / width as f64]);
        (bound.weight, bound.bias) = (self.weight_var.value(), self.bias_var.value());
        bound.depth = self.depth;
    }
}

#[derive(Clone, Default)]
pub struct BoundNetwork {
    /// `x·x' / d`
    product: Scaled,
    weight: f64,
    bias: f64,
    depth: usize,
}

#[derive(Clone, Default)]
pub struct NetworkPoints<T: Real> {
    scaled: ScaledPoints<T>,
    /// [`PER_LAYER`] features of the variance `A` before each hidden layer, and after the last.
    layers: Features<T>,
}

/// `√A` and its reciprocal, then the derivatives of `ln √A` by `w`, by `b` and by `x·x / d`.
const ROOT: usize = 0;
const INVERSE_ROOT: usize = 1;
const BY_WEIGHT: usize = 2;
const BY_BIAS: usize = 3;
const BY_NORM: usize = 4;
const PER_LAYER: usize = 5;

/// A vector of covariances with their derivatives. Those that nobody reads are compiled away.
struct Covariances<V> {
    value: V,
    by_product: V,
    by_weight: V,
    by_bias: V,
    /// By `x'·x' / d`.
    by_norm: V,
}

impl BoundNetwork {
    /// The recursion for consecutive points from `row` on against the point `column`.
    #[inline(always)]
    fn propagate<T: Real, S: Simd>(
        &self,
        simd: S,
        layers: Tile<'_, Features<T>>,
        (row, column): (usize, usize),
        product: Lanes<T, S>,
    ) -> Covariances<Lanes<T, S>> {
        let (one, gain) = (product.constant(1.0), self.weight / TAU);
        let mut k = Covariances {
            value: product * self.weight + self.bias,
            by_product: one * self.weight,
            by_weight: product,
            by_bias: one,
            by_norm: Lanes::zero(simd),
        };
        for first in (0..self.depth * PER_LAYER).step_by(PER_LAYER) {
            let (mut a, mut b) = ([one; PER_LAYER], [one; PER_LAYER]);
            for f in 0..PER_LAYER {
                a[f] =
                    Lanes::load(simd, &layers.a.feature(first + f)[row..][..Lanes::<T, S>::COUNT]);
                b[f] = Lanes::splat(simd, layers.b.feature(first + f)[column]);
            }
            let cosine = (k.value * (a[INVERSE_ROOT] * b[INVERSE_ROOT])).max(-one).min(one);
            // The layer is `gain (sine + angle K) + b`, which is stationary in the angle.
            let angle = -cosine.acos() + PI;
            let sine = a[ROOT] * b[ROOT] * ((one - cosine) * (one + cosine)).sqrt();
            let (moment, carry, spread) = (angle.mul_add(k.value, sine), angle * gain, sine * gain);
            k = Covariances {
                value: moment * gain + self.bias,
                by_product: carry * k.by_product,
                by_weight: carry * k.by_weight
                    + spread * (a[BY_WEIGHT] + b[BY_WEIGHT])
                    + moment * (1.0 / TAU),
                by_bias: carry * k.by_bias + spread * (a[BY_BIAS] + b[BY_BIAS]) + one,
                by_norm: carry * k.by_norm + spread * b[BY_NORM],
            };
        }
        k
    }

    /// Feature `feature` of the output layer at `point`.
    fn last<T: Real>(&self, points: &NetworkPoints<T>, feature: usize, point: usize) -> f64 {
        points.layers.feature(self.depth * PER_LAYER + feature)[point].widen()
    }

    fn pull_back_diagonal<T: Real>(
        &self,
        tile: Tile<'_, NetworkPoints<T>>,
        weights: &[T],
        mut gradient: Gradient<'_>,
    ) -> f64 {
        tile.rows().zip(weights).fold(0.0, |total, (point, weight)| {
            let weighted = weight.widen() * self.last(tile.a, ROOT, point).powi(2);
            gradient.add_param(0, 2.0 * weighted * self.last(tile.a, BY_WEIGHT, point));
            gradient.add_param(1, 2.0 * weighted * self.last(tile.a, BY_BIAS, point));
            // One side of the pair carries half of the derivative by the point.
            add_norm(tile.a, point, weighted * self.last(tile.a, BY_NORM, point), &mut gradient);
            total + weighted
        })
    }
}

/// Turns a derivative by `x·x / d` into those by the coordinates of the `point`.
fn add_norm<T: Real>(
    points: &NetworkPoints<T>,
    point: usize,
    by_norm: f64,
    gradient: &mut Gradient<'_>,
) {
    if gradient.wants_inputs() {
        let features = &points.scaled.features;
        let factor = 2.0 * by_norm / (features.width() as f64).sqrt();
        for (j, feature) in features.each().enumerate() {
            gradient.add_input(point, j, factor * feature[point].widen());
        }
    }
}

impl<T: Real> Tiles<T> for BoundNetwork {
    type Points = NetworkPoints<T>;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut NetworkPoints<T>) -> Result<()> {
        self.product.prepare(inputs, &mut points.scaled);
        points.layers.resize(inputs.len(), (self.depth + 1) * PER_LAYER);
        let (w, b) = (self.weight, self.bias);
        for i in 0..inputs.len() {
            let norm: f64 = points.scaled.features.each().map(|x| x[i].widen().powi(2)).sum();
            let (mut variance, mut by_weight, mut by_bias, mut by_norm) =
                (w * norm + b, norm, 1.0, w);
            for first in (0..points.layers.width()).step_by(PER_LAYER) {
                let root = variance.sqrt();
                let inverse = if root > 0.0 { root.recip() } else { 0.0 };
                let half = 0.5 * inverse * inverse;
                let features = [root, inverse, half * by_weight, half * by_bias, half * by_norm];
                for (f, value) in features.into_iter().enumerate() {
                    points.layers.feature_mut(first + f)[i] = T::of(value);
                }
                by_weight = 0.5 * (w * by_weight + variance);
                (by_bias, by_norm) = (0.5 * w * by_bias + 1.0, 0.5 * w * by_norm);
                variance = 0.5 * w * variance + b;
            }
        }
        Ok(())
    }

    fn fill(&self, tile: Tile<'_, NetworkPoints<T>>, out: &mut [T], _: &mut Scratch<T>) {
        if tile.span.diagonal {
            let variance = |point| T::of(self.last(tile.a, ROOT, point).powi(2));
            return tile.rows().zip(out).for_each(|(point, out)| *out = variance(point));
        }
        self.product.fill(tile.map(|points| &points.scaled), out);
        let layers = tile.map(|points| &points.layers);
        vectorize!(simd => {
            let lanes = Lanes::<T, _>::count(simd);
            for (column, out) in tile.columns().zip(out.chunks_mut(tile.span.rows)) {
                for (row, out) in tile.rows().step_by(lanes).zip(out.chunks_mut(lanes)) {
                    self.propagate(simd, layers, (row, column), Lanes::load(simd, out)).value.store(out);
                }
            }
        })
    }

    fn pull_back(
        &self,
        tile: Tile<'_, NetworkPoints<T>>,
        weights: &[T],
        mut values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        if tile.span.diagonal {
            if let Some(values) = values {
                self.fill(tile, values, scratch);
            }
            return self.pull_back_diagonal(tile, weights, gradient);
        }
        let (scaled, layers) = (tile.map(|p| &p.scaled), tile.map(|p| &p.layers));
        scratch.with(2 * tile.len(), |memory, scratch| {
            let (products, slopes) = memory.split_at_mut(tile.len());
            self.product.fill(scaled, products);
            let total = vectorize!(simd => {
                let (lanes, zero) = (Lanes::<T, _>::count(simd), Lanes::<T, _>::zero(simd));
                let (mut total, mut by_weight, mut by_bias) = (zero, zero, zero);
                for (c, column) in tile.columns().enumerate() {
                    let (mut by_norm, end) = (zero, (c + 1) * tile.span.rows);
                    for (at, row) in (c * tile.span.rows..).zip(tile.rows()).step_by(lanes) {
                        let k = self.propagate(simd, layers, (row, column), Lanes::load(simd, &products[at..end]));
                        let weight = Lanes::load(simd, &weights[at..end]);
                        total += weight * k.value;
                        by_weight += weight * k.by_weight;
                        by_bias += weight * k.by_bias;
                        by_norm += weight * k.by_norm;
                        (weight * k.by_product).store(&mut slopes[at..end]);
                        if let Some(values) = &mut values {
                            k.value.store(&mut values[at..end]);
                        }
                    }
                    add_norm(tile.b, column, by_norm.sum().widen(), &mut gradient);
                }
                gradient.add_param(0, by_weight.sum().widen());
                gradient.add_param(1, by_bias.sum().widen());
                total.sum().widen()
            });
            if gradient.wants_inputs() {
                self.product.pull_back(scaled, products, slopes, gradient.without_params(), scratch);
            }
            total
        })
    }
}
