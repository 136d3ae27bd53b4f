use serde::{Deserialize, Serialize};
use typenum::{U4, Unsigned};

use super::{Columns, Features, Gradient, Inputs, Kernel, Tile, Tiles};
use crate::linalg::Scratch;
use crate::params::{Lift, Params};
use crate::scalar::{Dual, Scalar, Width};
use crate::simd::{Lanes, MAX_LANES, Simd};
use crate::{Real, Result, vectorize};

/// A point's coordinates, as the scalar `S` of a formula.
pub trait Point<S>: Copy {
    /// The number of coordinates.
    fn width(self) -> usize;
    /// Coordinate `j`.
    fn get(self, j: usize) -> S;
}

/// A covariance as any function of two points. [`Pointwise`] makes it a kernel, with vector code
/// over pairs and every gradient.
///
/// ```
/// use gp_core::kernel::{PairFunction, Point, Pointwise};
/// use gp_core::params::{Param, Params};
/// use gp_core::scalar::Scalar;
///
/// #[derive(Clone, Params)]
/// #[params(values)]
/// struct Wave {
///     frequency: Param,
/// }
///
/// impl PairFunction for Wave {
///     #[inline(always)] // or the loop around it is not vectorised
///     fn between<S: Scalar>(a: impl Point<S>, b: impl Point<S>, p: WaveValues<S>) -> S {
///         let mut phase = p.frequency.constant(0.0);
///         for j in 0..a.width() {
///             phase += p.frequency * (a.get(j) - b.get(j));
///         }
///         phase.cos()
///     }
/// }
///
/// let kernel = Pointwise::new(Wave { frequency: Param::positive(1.0) });
/// ```
pub trait PairFunction: Params + Lift + Clone + Send + Sync {
    /// The covariance of `a` and `b`. Mark it `#[inline(always)]`.
    fn between<S: Scalar>(a: impl Point<S>, b: impl Point<S>, parameters: Self::Values<S>) -> S;

    /// Checks the columns, and marks any that normalisation should leave alone.
    fn check(&self, _columns: Columns<'_>) -> Result<()> {
        Ok(())
    }

    /// Checks that points lie in the function's domain; see [`Inputs::reject`].
    fn admit(_inputs: Inputs<'_>) -> Result<()> {
        Ok(())
    }
}

/// The kernel of a [`PairFunction`].
#[derive(Clone, Debug, Default, Params, Serialize, Deserialize)]
#[params(operators, transparent)]
pub struct Pointwise<F> {
    /// The function and its parameters.
    #[param(flatten)]
    pub function: F,
}

impl<F: PairFunction> Pointwise<F> {
    /// The kernel of `function`.
    pub fn new(function: F) -> Self {
        Self { function }
    }
}

impl<F: PairFunction> Kernel for Pointwise<F> {
    type Bound<T: Real> = BoundPointwise<F>;

    fn check(&self, columns: Columns<'_>) -> Result<()> {
        self.function.check(columns)
    }

    fn bind<T: Real>(&self, _: Inputs<'_>, bound: &mut BoundPointwise<F>) {
        bound.0 = Some(self.function.plain());
    }
}

#[derive(Clone)]
pub struct BoundPointwise<F: Lift>(Option<F::Plain>);

impl<F: Lift> Default for BoundPointwise<F> {
    fn default() -> Self {
        Self(None)
    }
}

/// A point whose coordinates a closure supplies.
#[derive(Clone, Copy)]
pub(crate) struct Lazy<G>(pub(crate) usize, pub(crate) G);

impl<S, G: Fn(usize) -> S + Copy> Point<S> for Lazy<G> {
    #[inline(always)]
    fn width(self) -> usize {
        self.0
    }
    #[inline(always)]
    fn get(self, j: usize) -> S {
        self.1(j)
    }
}

/// One vector of pairs: consecutive rows of a tile against one of its columns.
#[derive(Clone, Copy)]
struct Pairs<'a, T: Real, S> {
    simd: S,
    tile: Tile<'a, Features<T>>,
    row: usize,
    column: usize,
}

impl<T: Real, S: Simd> Pairs<'_, T, S> {
    /// `F` at these pairs, with `lift_a` and `lift_b` turning each coordinate into its scalar.
    #[inline(always)]
    fn evaluate<F: PairFunction, V: Scalar>(
        self,
        lift_a: impl Fn(Lanes<T, S>) -> V + Copy,
        lift_b: impl Fn(usize, Lanes<T, S>) -> V + Copy,
        parameters: F::Values<V>,
    ) -> V {
        let Self { simd, tile, row, column } = self;
        let a = Lazy(
            tile.a.width(),
            #[inline(always)]
            |j| lift_a(Lanes::load(simd, &tile.a.feature(j)[row..])),
        );
        let b = Lazy(
            tile.a.width(),
            #[inline(always)]
            |j| match tile.span.diagonal {
                true => lift_b(j, Lanes::load(simd, &tile.a.feature(j)[row..])),
                false => lift_b(j, Lanes::splat(simd, tile.b.feature(j)[column])),
            },
        );
        F::between(a, b, parameters)
    }
}

/// `weight · value`, with 0 in the padding lanes, where the function may be undefined.
#[inline(always)]
fn weighted<V: Scalar>(weight: V, value: V) -> V {
    let zero = weight.constant(0.0);
    zero.if_less(weight.abs(), weight * value, zero)
}

#[allow(
    clippy::redundant_closure,
    reason = "a function item is called through a shim that may not inline"
)]
impl<F: PairFunction> BoundPointwise<F> {
    fn plain(&self) -> &F::Plain {
        self.0.as_ref().expect("a kernel is bound before it is used")
    }

    fn pull_back_params<T: Real>(
        &self,
        tile: Tile<'_, Features<T>>,
        weights: &[T],
        mut values: Option<&mut [T]>,
        gradient: &mut Gradient<'_>,
    ) -> f64 {
        vectorize!(simd => {
            let (lanes, zero) = (Lanes::<T, _>::count(simd), Lanes::<T, _>::zero(simd));
            let parameters = F::lift(
                self.plain(),
                #[inline(always)]
                |index, value| Dual::<_, F::Count>::variable(zero.constant(value), index),
            );
            let (mut total, mut partials) = (zero, F::Count::repeat(zero));
            for (c, column) in tile.columns().enumerate() {
                let entries = c * tile.span.rows..(c + 1) * tile.span.rows;
                for (offset, row) in tile.rows().enumerate().step_by(lanes) {
                    let k = Pairs { simd, tile, row, column }.evaluate::<F, _>(
                        #[inline(always)] |x| Dual::fixed(x),
                        #[inline(always)] |_, x| Dual::fixed(x),
                        parameters,
                    );
                    let weight = Lanes::load(simd, &weights[entries.start + offset..entries.end]);
                    total += weighted(weight, k.value);
                    for p in 0..F::Count::USIZE {
                        F::Count::slice_mut(&mut partials)[p] += weighted(weight, k.partial(p));
                    }
                    if let Some(values) = &mut values {
                        k.value.store(&mut values[entries.start + offset..entries.end]);
                    }
                }
            }
            for p in 0..F::Count::USIZE {
                gradient.add_param(p, F::Count::slice(&partials)[p].sum().widen());
            }
            total.sum().widen()
        })
    }

    /// Differentiates by the four coordinates of side `b` from `first` on.
    fn pull_back_inputs<T: Real>(
        &self,
        tile: Tile<'_, Features<T>>,
        first: usize,
        weights: &[T],
        gradient: &mut Gradient<'_>,
    ) {
        let coordinates = first..tile.a.width().min(first + U4::USIZE);
        vectorize!(simd => {
            let (lanes, zero) = (Lanes::<T, _>::count(simd), Lanes::<T, _>::zero(simd));
            let fixed = Dual::<_, U4>::fixed(zero);
            let parameters = F::lift(self.plain(), #[inline(always)] |_, value| fixed.constant(value));
            for (column, weights) in tile.columns().zip(weights.chunks(tile.span.rows)) {
                let mut sums = [zero; U4::USIZE];
                for (row, weights) in tile.rows().step_by(lanes).zip(weights.chunks(lanes)) {
                    let k = Pairs { simd, tile, row, column }.evaluate::<F, _>(
                        #[inline(always)] |x| Dual::fixed(x),
                        #[inline(always)] |j, x| Dual::variable(x, j.wrapping_sub(first)),
                        parameters,
                    );
                    for j in coordinates.clone() {
                        let slopes = weighted(Lanes::load(simd, weights), k.partial(j - first));
                        if tile.span.diagonal {
                            let mut each = [T::of(0.0); MAX_LANES];
                            slopes.store(&mut each);
                            (0..weights.len()).for_each(|i| gradient.add_input(row + i, j, each[i].widen()));
                        } else {
                            sums[j - first] += slopes;
                        }
                    }
                }
                for j in coordinates.clone() {
                    gradient.add_input(column, j, sums[j - first].sum().widen());
                }
            }
        })
    }
}

impl<T: Real, F: PairFunction> Tiles<T> for BoundPointwise<F> {
    type Points = Features<T>;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut Features<T>) -> Result<()> {
        F::admit(inputs)?;
        points.assign(inputs, |_, x| x);
        Ok(())
    }

    fn fill(&self, tile: Tile<'_, Features<T>>, out: &mut [T], _: &mut Scratch<T>) {
        vectorize!(simd => {
            let (lanes, zero) = (Lanes::<T, _>::count(simd), Lanes::<T, _>::zero(simd));
            let parameters = F::lift(self.plain(), #[inline(always)] |_, value| zero.constant(value));
            for (column, out) in tile.columns().zip(out.chunks_mut(tile.span.rows)) {
                for (row, out) in tile.rows().step_by(lanes).zip(out.chunks_mut(lanes)) {
                    Pairs { simd, tile, row, column }
                        .evaluate::<F, _>(#[inline(always)] |x| x, #[inline(always)] |_, x| x, parameters)
                        .store(out);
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
        _: &mut Scratch<T>,
    ) -> f64 {
        if gradient.wants_inputs() {
            for first in (0..tile.a.width()).step_by(U4::USIZE) {
                self.pull_back_inputs(tile, first, weights, &mut gradient);
            }
        }
        self.pull_back_params(tile, weights, values, &mut gradient)
    }
}
