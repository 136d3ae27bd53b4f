//! Sums and products, of two kernels or of a run-time number of like ones.

use serde::{Deserialize, Serialize};

use super::{Columns, Gradient, Inputs, Kernel, Tile, Tiles, common_width};
use crate::linalg::Scratch;
use crate::params::Params;
use crate::{Error, Real, Result};

macro_rules! combination {
    ($(#[$pair_doc:meta])* $pair:ident, $(#[$list_doc:meta])* $list:ident, $multiply:literal) => {
        $(#[$pair_doc])*
        #[derive(Clone, Debug, Params, Serialize, Deserialize)]
        #[params(operators)]
        pub struct $pair<L, R> {
            /// The first kernel.
            pub left: L,
            /// The second kernel.
            pub right: R,
        }

        impl<L, R> $pair<L, R> {
            /// Combines two kernels on the same columns.
            pub fn new(left: L, right: R) -> Self {
                Self { left, right }
            }
        }

        impl<L: Kernel, R: Kernel> Kernel for $pair<L, R> {
            type Bound<T: Real> = BoundPair<L::Bound<T>, R::Bound<T>, $multiply>;
            const WIDTH: Option<usize> = common_width(L::WIDTH, R::WIDTH);

            fn check(&self, mut columns: Columns<'_>) -> Result<()> {
                self.left.check(columns.reborrow())?;
                self.right.check(columns)
            }

            fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
                bound.left_count = self.left.count();
                self.left.bind(reference, &mut bound.left);
                self.right.bind(reference, &mut bound.right);
            }
        }

        $(#[$list_doc])*
        #[derive(Clone, Debug, Params, Serialize, Deserialize)]
        #[params(operators)]
        pub struct $list<K> {
            /// The kernels, whose parameters are prefixed with their position.
            #[param(flatten)]
            pub parts: Vec<K>,
        }

        impl<K> $list<K> {
            /// Combines one or more kernels on the same columns.
            pub fn new(parts: impl IntoIterator<Item = K>) -> Self {
                Self { parts: parts.into_iter().collect() }
            }
        }

        impl<K: Kernel> Kernel for $list<K> {
            type Bound<T: Real> = BoundList<K::Bound<T>, $multiply>;
            const WIDTH: Option<usize> = K::WIDTH;

            fn check(&self, mut columns: Columns<'_>) -> Result<()> {
                if self.parts.is_empty() {
                    return Err(Error::option("parts", "the list is empty"));
                }
                self.parts.iter().try_for_each(|part| part.check(columns.reborrow()))
            }

            fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
                bound.0.resize_with(self.parts.len(), Default::default);
                let mut first = 0;
                for (part, (offset, bound)) in self.parts.iter().zip(&mut bound.0) {
                    part.bind(reference, bound);
                    (*offset, first) = (first, first + part.count());
                }
            }
        }
    };
}

combination! {
    /// `left(x, x') + right(x, x')`: two independent effects. Also written `left + right`.
    Sum,
    /// The sum of a run-time number of kernels of one type.
    SumOf,
    false
}

combination! {
    /// `left(x, x') · right(x, x')`: points are alike only if both say so. Also `left * right`.
    Product,
    /// The product of a run-time number of kernels of one type.
    ProductOf,
    true
}

/// One operand of a combination, on one tile.
trait Operand<T: Real>: Copy {
    fn fill(self, out: &mut [T], scratch: &mut Scratch<T>);
    fn pull_back(
        self,
        weights: &[T],
        values: Option<&mut [T]>,
        gradient: &mut Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64;
}

/// A bound kernel, the position of its first parameter, and its tile.
impl<T: Real, B: Tiles<T>> Operand<T> for (&B, usize, Tile<'_, B::Points>) {
    fn fill(self, out: &mut [T], scratch: &mut Scratch<T>) {
        self.0.fill(self.2, out, scratch);
    }

    fn pull_back(
        self,
        weights: &[T],
        values: Option<&mut [T]>,
        gradient: &mut Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        self.0.pull_back(self.2, weights, values, gradient.part(self.1), scratch)
    }
}

#[derive(Clone, Copy)]
struct Both<L, R, const MULTIPLY: bool>(L, R);

impl<T: Real, L: Operand<T>, R: Operand<T>, const MULTIPLY: bool> Operand<T>
    for Both<L, R, MULTIPLY>
{
    fn fill(self, out: &mut [T], scratch: &mut Scratch<T>) {
        self.0.fill(out, scratch);
        scratch.with(out.len(), |right, scratch| {
            self.1.fill(right, scratch);
            if MULTIPLY { T::multiply(out, right) } else { T::add_scaled(out, T::of(1.0), right) }
        });
    }

    fn pull_back(
        self,
        weights: &[T],
        values: Option<&mut [T]>,
        gradient: &mut Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        let (Self(left, right), len) = (self, weights.len());
        match values {
            // Each factor's weights are the product's times the other factor.
            mut values if MULTIPLY => scratch.with(2 * len, |memory, scratch| {
                let (for_left, for_right) = memory.split_at_mut(len);
                right.fill(for_left, scratch);
                if let Some(values) = &mut values {
                    values.copy_from_slice(for_left);
                }
                T::multiply(for_left, weights);
                let total = left.pull_back(for_left, Some(for_right), gradient, scratch);
                if let Some(values) = values {
                    T::multiply(values, for_right);
                }
                T::multiply(for_right, weights);
                right.pull_back(for_right, None, gradient, scratch);
                total
            }),
            Some(values) => scratch.with(len, |other, scratch| {
                let total = left.pull_back(weights, Some(values), gradient, scratch)
                    + right.pull_back(weights, Some(other), gradient, scratch);
                T::add_scaled(values, T::of(1.0), other);
                total
            }),
            None => {
                left.pull_back(weights, None, gradient, scratch)
                    + right.pull_back(weights, None, gradient, scratch)
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct BoundPair<L, R, const MULTIPLY: bool> {
    left: L,
    right: R,
    left_count: usize,
}

impl<L, R, const MULTIPLY: bool> BoundPair<L, R, MULTIPLY> {
    /// The two sides, to bind one by one; the left has `left_count` parameters.
    pub(super) fn parts(&mut self, left_count: usize) -> (&mut L, &mut R) {
        self.left_count = left_count;
        (&mut self.left, &mut self.right)
    }

    fn operand<'a, T: Real>(&'a self, tile: Tile<'a, (L::Points, R::Points)>) -> impl Operand<T>
    where
        L: Tiles<T>,
        R: Tiles<T>,
    {
        let left = (&self.left, 0, tile.map(|points| &points.0));
        Both::<_, _, MULTIPLY>(left, (&self.right, self.left_count, tile.map(|points| &points.1)))
    }
}

impl<T: Real, L: Tiles<T>, R: Tiles<T>, const MULTIPLY: bool> Tiles<T>
    for BoundPair<L, R, MULTIPLY>
{
    type Points = (L::Points, R::Points);

    fn prepare(&self, inputs: Inputs<'_>, points: &mut Self::Points) -> Result<()> {
        self.left.prepare(inputs, &mut points.0)?;
        self.right.prepare(inputs, &mut points.1)
    }

    fn fill(&self, tile: Tile<'_, Self::Points>, out: &mut [T], scratch: &mut Scratch<T>) {
        self.operand(tile).fill(out, scratch);
    }

    fn pull_back(
        &self,
        tile: Tile<'_, Self::Points>,
        weights: &[T],
        values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        self.operand(tile).pull_back(weights, values, &mut gradient, scratch)
    }
}

/// Each part with the position of its first parameter.
#[derive(Clone, Default)]
pub struct BoundList<B, const MULTIPLY: bool>(Vec<(usize, B)>);

/// Consecutive parts of a list, combined by halves so that scratch grows with their logarithm.
struct Run<'a, B, P, const MULTIPLY: bool> {
    parts: &'a [(usize, B)],
    first: usize,
    tile: Tile<'a, Vec<P>>,
}

impl<B, P, const MULTIPLY: bool> Clone for Run<'_, B, P, MULTIPLY> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B, P, const MULTIPLY: bool> Copy for Run<'_, B, P, MULTIPLY> {}

impl<'a, B, P, const MULTIPLY: bool> Run<'a, B, P, MULTIPLY> {
    fn single(self) -> Option<(&'a B, usize, Tile<'a, P>)> {
        let [(offset, part)] = self.parts else { return None };
        Some((part, *offset, self.tile.map(|points| &points[self.first])))
    }

    fn halves(self) -> Both<Self, Self, MULTIPLY> {
        let (left, right) = self.parts.split_at(self.parts.len() / 2);
        Both(
            Self { parts: left, ..self },
            Self { parts: right, first: self.first + left.len(), ..self },
        )
    }
}

impl<T: Real, B: Tiles<T>, const MULTIPLY: bool> Operand<T> for Run<'_, B, B::Points, MULTIPLY> {
    fn fill(self, out: &mut [T], scratch: &mut Scratch<T>) {
        match self.single() {
            Some(part) => part.fill(out, scratch),
            None => self.halves().fill(out, scratch),
        }
    }

    fn pull_back(
        self,
        weights: &[T],
        values: Option<&mut [T]>,
        gradient: &mut Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        match self.single() {
            Some(part) => part.pull_back(weights, values, gradient, scratch),
            None => self.halves().pull_back(weights, values, gradient, scratch),
        }
    }
}

impl<T: Real, B: Tiles<T>, const MULTIPLY: bool> Tiles<T> for BoundList<B, MULTIPLY> {
    type Points = Vec<B::Points>;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut Self::Points) -> Result<()> {
        points.resize_with(self.0.len(), Default::default);
        self.0.iter().zip(points).try_for_each(|((_, part), points)| part.prepare(inputs, points))
    }

    fn fill(&self, tile: Tile<'_, Self::Points>, out: &mut [T], scratch: &mut Scratch<T>) {
        Run::<_, _, MULTIPLY> { parts: &self.0, first: 0, tile }.fill(out, scratch);
    }

    fn pull_back(
        &self,
        tile: Tile<'_, Self::Points>,
        weights: &[T],
        values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        Run::<_, _, MULTIPLY> { parts: &self.0, first: 0, tile }.pull_back(
            weights,
            values,
            &mut gradient,
            scratch,
        )
    }
}
