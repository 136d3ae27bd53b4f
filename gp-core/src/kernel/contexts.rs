//! Inputs that are the same parameters set once for each context, and their additive kernel.

use std::f64::consts::LN_2;

use serde::{Deserialize, Serialize};

use super::{Columns, Gradient, Inputs, Kernel, Rbf, Tile, Tiles};
use crate::linalg::Scratch;
use crate::params::{Param, ParamVec, Params};
use crate::prior::{Gamma, LogNormal, Prior};
use crate::{Error, Real, Result};

/// The columns of each context. All lists have one length, and entry `j` of each is the same
/// parameter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contexts {
    columns: Vec<Vec<usize>>,
    names: Vec<String>,
}

impl Contexts {
    /// Contexts with these columns, named by their position.
    pub fn new<C: Into<Vec<usize>>>(lists: impl IntoIterator<Item = C>) -> Self {
        Self::named(lists.into_iter().enumerate())
    }

    /// Contexts with these names and columns.
    pub fn named<N: ToString, C: Into<Vec<usize>>>(
        lists: impl IntoIterator<Item = (N, C)>,
    ) -> Self {
        let own = |(name, columns): (N, C)| (name.to_string(), columns.into());
        let (names, columns) = lists.into_iter().map(own).unzip();
        Self { columns, names }
    }

    /// Named contexts that list their columns by name, out of all the `features` of a row.
    pub fn by_feature<N: ToString, C: IntoIterator<Item: AsRef<str>>>(
        lists: impl IntoIterator<Item = (N, C)>,
        features: &[impl AsRef<str>],
    ) -> Result<Self> {
        let column = |name: C::Item| {
            let name = name.as_ref();
            let found = features.iter().position(|feature| feature.as_ref() == name);
            found.ok_or_else(|| Error::option("contexts", format!("no column is named `{name}`")))
        };
        let resolve = |(name, list): (N, C)| {
            Ok((name, list.into_iter().map(column).collect::<Result<Vec<_>>>()?))
        };
        Ok(Self::named(lists.into_iter().map(resolve).collect::<Result<Vec<_>>>()?))
    }

    /// The columns of each context.
    pub fn columns(&self) -> &[Vec<usize>] {
        &self.columns
    }

    /// The name of each context.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The number of columns in a context.
    pub fn width(&self) -> usize {
        self.columns.first().map_or(0, Vec::len)
    }

    /// Checks the lists, and `base` on each.
    pub(super) fn check(&self, base: &impl Kernel, mut columns: Columns<'_>) -> Result<()> {
        if self.columns.is_empty() {
            return Err(Error::option("contexts", "there is none"));
        }
        Error::check_size("contexts", "names", self.columns.len(), self.names.len())?;
        let mut lists = self.names.iter().zip(&self.columns);
        if let Some((name, list)) = lists.find(|(_, list)| list.len() != self.width()) {
            let problem =
                format!("`{name}` has {} columns, the first {}", list.len(), self.width());
            return Err(Error::option("contexts", problem));
        }
        self.columns.iter().try_for_each(|list| base.check(columns.select("contexts", list)?))
    }
}

/// `count` scales of contexts, with their usual start and prior.
pub(super) fn context_scales(count: usize) -> ParamVec<Gamma> {
    Param::positive(vec![LN_2; count]).with_prior(Gamma::new(2.0, 15.0))
}

/// The structural additive contextual (SAC) kernel of Feng et al. (2020),
/// `Σ outputscales[c] · base(x_c, x'_c)`, where `x_c` is the columns of context `c`.
///
/// The contexts are independent functions with the same smoothness. It costs one `base` a context.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(operators)]
pub struct ContextSum<K = Rbf<LogNormal>, P = Gamma> {
    /// The kernel that all contexts share.
    #[param(flatten)]
    pub base: K,
    /// The variance of each context. They start at `ln 2`, with the prior `Gamma(2, 15)`.
    pub outputscales: ParamVec<P>,
    #[param(skip)]
    contexts: Contexts,
}

impl ContextSum {
    /// The kernel with a dimension-scaled RBF as its base.
    pub fn new(contexts: Contexts) -> Self {
        let outputscales = context_scales(contexts.columns.len());
        Self { base: Rbf::dimension_scaled(contexts.width()), outputscales, contexts }
    }
}

impl<K, P> ContextSum<K, P> {
    /// Replaces the base by another kernel of one context's columns.
    pub fn with_base<L: Kernel>(self, base: L) -> ContextSum<L, P> {
        ContextSum { base, outputscales: self.outputscales, contexts: self.contexts }
    }

    /// Changes the output scales' parameter in any way.
    pub fn map_outputscales<Q>(
        self,
        change: impl FnOnce(ParamVec<P>) -> ParamVec<Q>,
    ) -> ContextSum<K, Q> {
        let Self { base, outputscales, contexts } = self;
        ContextSum { base, outputscales: change(outputscales), contexts }
    }

    /// The contexts, in the order of the output scales.
    pub fn contexts(&self) -> &Contexts {
        &self.contexts
    }
}

impl<K: Kernel, P: Prior + Clone> Kernel for ContextSum<K, P> {
    type Bound<T: Real> = BoundContextSum<K::Bound<T>>;

    fn check(&self, columns: Columns<'_>) -> Result<()> {
        self.contexts.check(&self.base, columns)?;
        let count = self.contexts.columns.len();
        Error::check_size("outputscales", "entries", count, self.outputscales.count())
    }

    fn bind<T: Real>(&self, reference: Inputs<'_>, bound: &mut Self::Bound<T>) {
        bound.first_scale = self.base.count();
        bound.terms.resize_with(self.contexts.columns.len(), Default::default);
        let contexts = self.contexts.columns.iter().zip(self.outputscales.values());
        for (term, (columns, &scale)) in bound.terms.iter_mut().zip(contexts) {
            term.scale = scale;
            reference.resolve(columns, &mut term.sources);
            self.base.bind(reference.select(&term.sources), &mut term.base);
        }
    }
}

#[derive(Clone, Default)]
pub struct BoundContextSum<B> {
    terms: Vec<Term<B>>,
    first_scale: usize,
}

#[derive(Clone, Default)]
struct Term<B> {
    base: B,
    sources: Vec<usize>,
    scale: f64,
}

impl<T: Real, B: Tiles<T>> Tiles<T> for BoundContextSum<B> {
    type Points = Vec<B::Points>;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut Self::Points) -> Result<()> {
        points.resize_with(self.terms.len(), Default::default);
        let mut terms = self.terms.iter().zip(points);
        terms.try_for_each(|(term, points)| term.base.prepare(inputs.select(&term.sources), points))
    }

    fn fill(&self, tile: Tile<'_, Self::Points>, out: &mut [T], scratch: &mut Scratch<T>) {
        out.fill(T::of(0.0));
        scratch.with(out.len(), |own, scratch| {
            for (c, term) in self.terms.iter().enumerate() {
                term.base.fill(tile.map(|points| &points[c]), own, scratch);
                T::add_scaled(out, T::of(term.scale), own);
            }
        });
    }

    fn pull_back(
        &self,
        tile: Tile<'_, Self::Points>,
        weights: &[T],
        mut values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        values.iter_mut().for_each(|values| values.fill(T::of(0.0)));
        scratch.with(tile.len(), |own, scratch| {
            self.terms.iter().enumerate().fold(0.0, |total, (c, term)| {
                let sum = term.base.pull_back(
                    tile.map(|points| &points[c]),
                    weights,
                    values.is_some().then_some(own),
                    gradient.part(0).select(&term.sources).scaled(term.scale),
                    scratch,
                );
                gradient.add_param(self.first_scale + c, sum);
                values.iter_mut().for_each(|values| T::add_scaled(values, T::of(term.scale), own));
                total + term.scale * sum
            })
        })
    }
}
