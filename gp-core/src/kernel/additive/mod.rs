//! The orthogonal additive kernel: its parameters, and the numbering of its components.

mod column;
mod tiles;

use std::f64::consts::LN_2;
use std::fmt;

use serde::{Deserialize, Serialize};
pub use tiles::BoundAdditive;

use super::{Columns, Inputs, Kernel, Rbf};
use crate::params::Coordinate::Softplus;
use crate::params::{Param, ParamVec, Params, Storage};
use crate::prior::{NoPrior, Prior};
use crate::{Error, Real, Result};

const MAX_NODES: usize = 256;

/// One term of an [`OrthogonalAdditive`] kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Component {
    /// The constant.
    Bias,
    /// The main effect of a column.
    Column(usize),
    /// The interaction of two columns, the smaller first.
    Pair(usize, usize),
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bias => f.write_str("the bias"),
            Self::Column(j) => write!(f, "column {j}"),
            Self::Pair(i, j) => write!(f, "columns {i} and {j}"),
        }
    }
}

/// A constant, plus an effect of each column and perhaps of each pair, every one of which averages
/// to zero over `[0, 1]` and so can be told from the rest (Lu, Boukouvalas and Hensman, 2022):
///
/// ```text
/// k = offset + Σⱼ coeffs_1ⱼ hⱼ + Σ_{i<j} coeffs_2ᵢⱼ hᵢ hⱼ
/// hⱼ = bⱼ(xⱼ, x'ⱼ) - Sⱼ(xⱼ) Sⱼ(x'ⱼ) / Nⱼ        Sⱼ(u) = ∫ bⱼ(u, z) dz        Nⱼ = max(∫ Sⱼ, 1e-6)
/// ```
///
/// `bⱼ` is column `j`'s base kernel, with parameters `base.j.*`, and the integrals are by
/// Gauss-Legendre quadrature. Untransformed inputs must lie in the unit cube; normalised ones may
/// leave it. A covariance costs `O(d)`, or `O(d²)` with pairs.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct OrthogonalAdditive<B = Rbf, P0 = NoPrior, P1 = NoPrior, P2 = NoPrior> {
    /// The variance of the constant. It starts at `ln 2`.
    pub offset: Param<P0>,
    /// The weight of each column. They start at `ln(1 + 1/d)`.
    pub coeffs_1: ParamVec<P1>,
    /// The weight of each pair, in the order of [`Self::components`]. They start at `ln(1 + 1/d²)`.
    pub coeffs_2: Option<ParamVec<P2>>,
    /// A kernel of one column for each column, or one that they share.
    pub base: Vec<B>,
    #[param(skip)]
    nodes: usize,
}

impl OrthogonalAdditive {
    /// The first-order kernel on `width` columns, each with its own RBF.
    pub fn new(width: usize) -> Self {
        Self::with_base(width, Rbf::isotropic().map_lengthscale(|l| l.in_coordinate(Softplus)))
    }
}

impl<B: Kernel> OrthogonalAdditive<B> {
    /// The first-order kernel on `width` columns, each with its own copy of `base`, which is any
    /// kernel of one column.
    pub fn with_base(width: usize, base: B) -> Self {
        Self {
            offset: weight(LN_2),
            coeffs_1: weight(vec![(1.0 / width as f64).ln_1p(); width]),
            coeffs_2: None,
            base: vec![base; width],
            nodes: 32,
        }
    }
}

impl<B, P0, P1, P2> OrthogonalAdditive<B, P0, P1, P2> {
    /// Makes all columns share the parameters of the first one's base kernel.
    pub fn shared_base(mut self) -> Self {
        self.base.truncate(1);
        self
    }

    /// Integrates with this many `nodes`, from 1 to 256, instead of 32.
    pub fn quadrature(self, nodes: usize) -> Self {
        Self { nodes, ..self }
    }

    /// Adds the interactions of all pairs of columns.
    pub fn second_order(self) -> OrthogonalAdditive<B, P0, P1> {
        self.second_order_with_prior(NoPrior)
    }

    /// [`Self::second_order`], with `prior` on each pair's weight.
    pub fn second_order_with_prior<Q: Prior>(self, prior: Q) -> OrthogonalAdditive<B, P0, P1, Q> {
        let (width, Self { offset, coeffs_1, base, nodes, .. }) = (self.width(), self);
        let start = (1.0 / (width as f64).powi(2)).ln_1p();
        let coeffs_2 = Some(weight(vec![start; pair_count(width)]).with_prior(prior));
        OrthogonalAdditive { offset, coeffs_1, coeffs_2, base, nodes }
    }

    /// Puts `prior` on the offset.
    pub fn with_offset_prior<Q: Prior>(self, prior: Q) -> OrthogonalAdditive<B, Q, P1, P2> {
        let Self { offset, coeffs_1, coeffs_2, base, nodes } = self;
        OrthogonalAdditive { offset: offset.with_prior(prior), coeffs_1, coeffs_2, base, nodes }
    }

    /// Puts `prior` on each column's weight.
    pub fn with_first_order_prior<Q: Prior>(self, prior: Q) -> OrthogonalAdditive<B, P0, Q, P2> {
        let Self { offset, coeffs_1, coeffs_2, base, nodes } = self;
        OrthogonalAdditive { offset, coeffs_1: coeffs_1.with_prior(prior), coeffs_2, base, nodes }
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.coeffs_1.values().len()
    }

    /// The number of components.
    pub fn component_count(&self) -> usize {
        1 + self.width() + self.coeffs_2.as_ref().map_or(0, |_| pair_count(self.width()))
    }

    /// The components in order: the bias, each column, then any pairs `(0, 1), (0, 2), …, (1, 2), …`.
    pub fn components(&self) -> Vec<Component> {
        let width = self.width();
        let pairs = (0..width).flat_map(|i| (i + 1..width).map(move |j| Component::Pair(i, j)));
        let all =
            [Component::Bias].into_iter().chain((0..width).map(Component::Column)).chain(pairs);
        all.take(self.component_count()).collect()
    }

    /// The position of `component` in [`Self::components`], or an error if there is no such one.
    pub fn component_index(&self, component: Component) -> Result<usize> {
        let width = self.width();
        let problem = match component {
            Component::Bias => return Ok(0),
            Component::Column(j) if j < width => return Ok(1 + j),
            Component::Column(j) => format!("there is no column {j} among {width}"),
            Component::Pair(..) if self.coeffs_2.is_none() => {
                "only a second-order kernel has pairs".to_owned()
            }
            Component::Pair(i, j) if i < j && j < width => {
                return Ok(1 + width + pair_index(width, i, j));
            }
            Component::Pair(i, j) => format!("a pair needs i < j < {width}, not ({i}, {j})"),
        };
        Err(Error::option("component", problem))
    }
}

/// A nearly straight effect lets its weight grow with the square of its lengthscale. In logarithms
/// a fit races along that ridge until `hⱼ` is all rounding error; in softplus coordinates it stops.
fn weight<V: Storage>(start: V) -> Param<NoPrior, V> {
    Param::positive(start).in_coordinate(Softplus)
}

fn pair_count(width: usize) -> usize {
    width * width.saturating_sub(1) / 2
}

/// The position of the pair `i < j` among all pairs.
fn pair_index(width: usize, i: usize, j: usize) -> usize {
    pair_count(width) - pair_count(width - i) + (j - i - 1)
}

impl<B, P0, P1, P2> Kernel for OrthogonalAdditive<B, P0, P1, P2>
where
    B: Kernel,
    P0: Prior + Clone,
    P1: Prior + Clone,
    P2: Prior + Clone,
{
    type Bound<T: Real> = BoundAdditive<B::Bound<T>, T>;

    fn check(&self, mut columns: Columns<'_>) -> Result<()> {
        if !(1..=MAX_NODES).contains(&self.nodes) {
            let problem = format!("it must have from 1 to {MAX_NODES} nodes");
            return Err(Error::option("quadrature", problem));
        }
        columns.check_entries("coeffs_1", self.width(), false)?;
        columns.check_entries("base", self.base.len(), self.base.len() == 1)?;
        if let Some(pairs) = &self.coeffs_2 {
            Error::check_size("coeffs_2", "entries", pair_count(self.width()), pairs.count())?;
        }
        let mut bases = (0..self.width()).zip(self.base.iter().cycle());
        bases.try_for_each(|(j, base)| base.check(columns.select("columns", &[j])?))
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
        let pairs = self.coeffs_2.as_ref().map_or(&[][..], Param::values);
        bound.bind_weights(self.offset.value(), self.coeffs_1.values(), pairs);
        bound.bind_columns(&self.base, self.nodes, reference);
    }
}
