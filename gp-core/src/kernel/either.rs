use serde::{Deserialize, Serialize};

use super::{Columns, Gradient, Inputs, Kernel, Tile, Tiles};
use crate::linalg::Scratch;
use crate::params::Params;
use crate::{Real, Result, delegate_params};

/// One of two kernels, chosen at run time. It costs one branch a tile, and adds nothing to the
/// names of the parameters.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Either<L, R> {
    /// The first choice.
    Left(L),
    /// The second choice.
    Right(R),
}

impl<L: Params, R: Params> Params for Either<L, R> {
    delegate_params!(chosen in Self::Left(chosen), Self::Right(chosen));
}

impl<L: Kernel, R: Kernel> Kernel for Either<L, R> {
    type Bound<T: Real> = BoundEither<L::Bound<T>, R::Bound<T>>;

    fn check(&self, columns: Columns<'_>) -> Result<()> {
        match self {
            Self::Left(left) => left.check(columns),
            Self::Right(right) => right.check(columns),
        }
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
        bound.is_left = matches!(self, Self::Left(_));
        match self {
            Self::Left(left) => left.bind(reference, &mut bound.left),
            Self::Right(right) => right.bind(reference, &mut bound.right),
        }
    }
}

#[derive(Clone, Default)]
pub struct BoundEither<L, R> {
    left: L,
    right: R,
    is_left: bool,
}

impl<T: Real, L: Tiles<T>, R: Tiles<T>> Tiles<T> for BoundEither<L, R> {
    type Points = (L::Points, R::Points);

    fn prepare(&self, inputs: Inputs<'_>, points: &mut Self::Points) -> Result<()> {
        match self.is_left {
            true => self.left.prepare(inputs, &mut points.0),
            false => self.right.prepare(inputs, &mut points.1),
        }
    }

    fn fill(&self, tile: Tile<'_, Self::Points>, out: &mut [T], scratch: &mut Scratch<T>) {
        match self.is_left {
            true => self.left.fill(tile.map(|points| &points.0), out, scratch),
            false => self.right.fill(tile.map(|points| &points.1), out, scratch),
        }
    }

    fn pull_back(
        &self,
        tile: Tile<'_, Self::Points>,
        weights: &[T],
        values: Option<&mut [T]>,
        gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        match self.is_left {
            true => self.left.pull_back(tile.map(|p| &p.0), weights, values, gradient, scratch),
            false => self.right.pull_back(tile.map(|p| &p.1), weights, values, gradient, scratch),
        }
    }
}
