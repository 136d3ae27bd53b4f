//! One column's base kernel `b`, made orthogonal to constants: `h = b(x, x') - s(x) s(x')`, with
//! `s = S / √N`.

use std::sync::{Mutex, OnceLock};

use faer::{ColRef, MatRef};

use crate::kernel::{Features, Gradient, Inputs, Kernel, Tile, Tiles, outer};
use crate::linalg::Scratch;
use crate::quadrature::gauss_legendre;
use crate::{Error, Real, Result};

const LEAST_NORMALIZER: f64 = 1e-6;
/// Points whose integrals are taken together.
const PANEL: usize = 64;

/// Working memory, which a copy does not inherit.
#[derive(Default)]
pub(super) struct Spare<M>(pub(super) M);

impl<M: Default> Clone for Spare<M> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// A quadrature rule on `[0, 1]`.
#[derive(Clone, Default)]
pub(super) struct Rule<T> {
    nodes: Vec<f64>,
    weights: Vec<T>,
    /// The product of the weights of each pair of nodes.
    pair_weights: Vec<T>,
}

impl<T: Real> Rule<T> {
    pub(super) fn resize(&mut self, len: usize) {
        if self.nodes.len() != len {
            let (nodes, weights): (_, Vec<_>) = gauss_legendre(len).into_iter().unzip();
            self.nodes = nodes;
            self.weights = weights.iter().map(|&weight| T::of(weight)).collect();
            self.pair_weights =
                weights.iter().flat_map(|a| weights.iter().map(move |b| T::of(a * b))).collect();
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Column<B: Tiles<T>, T: Real> {
    base: B,
    /// The column's place in the whole row.
    source: [usize; 1],
    /// The position of the base's first parameter among the kernel's.
    first_param: usize,
    /// `None` if the base refuses them.
    nodes: Option<B::Points>,
    /// The rule's weights over `√N`.
    weights: Vec<T>,
    /// The derivative of `ln √N` by each of the base's parameters.
    normalizer_slopes: Vec<f64>,
}

#[derive(Clone, Default)]
pub(super) struct ColumnPoints<P, T: Real> {
    base: P,
    /// `s` as its only feature.
    integral: Features<T>,
    /// The derivative of `s` by each parameter. Only fits need it, so the first pullback makes it.
    slopes: OnceLock<Features<T>>,
    old_slopes: Spare<Mutex<Features<T>>>,
}

impl<B: Tiles<T>, T: Real> Column<B, T> {
    pub(super) fn bind<K: Kernel<Bound<T> = B>>(
        &mut self,
        base: &K,
        (source, first_param): (usize, usize),
        reference: Inputs<'_>,
        rule: &Rule<T>,
        scratch: &mut Scratch<T>,
    ) {
        (self.source, self.first_param) = ([source], first_param);
        base.bind::<T>(reference.select(&self.source), &mut self.base);
        self.normalizer_slopes.clear();
        self.normalizer_slopes.resize(base.count(), 0.0);

        // The base may have noted its place in the whole row, so the nodes are put there too.
        let rows = MatRef::from_repeated_col(ColRef::from_slice(&rule.nodes), source + 1);
        let nodes = self.nodes.get_or_insert_default();
        if self.base.prepare(Inputs::new(rows).select(&self.source), nodes).is_err() {
            return self.nodes = None;
        }
        let all = 0..rule.nodes.len();
        let (tile, gradient) = (
            Tile::grid(&*nodes, all.clone(), nodes, all),
            Gradient::by_params(&mut self.normalizer_slopes),
        );
        let normalizer = self.base.pull_back(tile, &rule.pair_weights, None, gradient, scratch);
        let factor = if normalizer > LEAST_NORMALIZER { 0.5 / normalizer } else { 0.0 };
        self.normalizer_slopes.iter_mut().for_each(|slope| *slope *= factor);
        self.weights.clone_from(&rule.weights);
        T::scale(&mut self.weights, T::of(normalizer.max(LEAST_NORMALIZER).sqrt().recip()));
    }

    fn nodes(&self) -> &B::Points {
        self.nodes.as_ref().expect("no point is prepared if the nodes were refused")
    }

    pub(super) fn prepare(
        &self,
        inputs: Inputs<'_>,
        points: &mut ColumnPoints<B::Points, T>,
        scratch: &mut Scratch<T>,
    ) -> Result<()> {
        let Some(nodes) = &self.nodes else {
            return Err(Error::option("base", "it must be defined on all of [0, 1]"));
        };
        self.base.prepare(inputs.select(&self.source), &mut points.base)?;
        if let Some(slopes) = points.slopes.take() {
            points.old_slopes.0 = Mutex::new(slopes);
        }
        points.integral.resize(inputs.len(), 1);
        let (integral, count) = (points.integral.feature_mut(0), self.weights.len());
        for (first, integral) in (0..).step_by(PANEL).zip(integral.chunks_mut(PANEL)) {
            let tile = Tile::grid(nodes, 0..count, &points.base, first..first + integral.len());
            scratch.with(tile.len(), |values, scratch| {
                self.base.fill(tile, values, scratch);
                for (integral, values) in integral.iter_mut().zip(values.chunks(count)) {
                    *integral = T::of(T::dot(values, &self.weights));
                }
            });
        }
        Ok(())
    }

    fn slopes<'p>(
        &self,
        points: &'p ColumnPoints<B::Points, T>,
        scratch: &mut Scratch<T>,
    ) -> &'p Features<T> {
        points.slopes.get_or_init(|| {
            let old = points.old_slopes.0.lock().map(|mut old| std::mem::take(&mut *old));
            let (mut slopes, count) = (old.unwrap_or_default(), self.normalizer_slopes.len());
            slopes.resize(points.integral.len(), count);
            // On the stack, unless the base is unusually rich.
            let (mut few, mut many) = ([0.0; 16], Vec::new());
            let by_params = few.get_mut(..count).unwrap_or_else(|| {
                many.resize(count, 0.0);
                &mut many
            });
            for i in 0..slopes.len() {
                by_params.fill(0.0);
                let tile = Tile::grid(self.nodes(), 0..self.weights.len(), &points.base, i..i + 1);
                let gradient = Gradient::by_params(by_params);
                let integral = self.base.pull_back(tile, &self.weights, None, gradient, scratch);
                for (p, (own, shared)) in by_params.iter().zip(&self.normalizer_slopes).enumerate()
                {
                    slopes.feature_mut(p)[i] = T::of(own - integral * shared);
                }
            }
            slopes
        })
    }

    /// Writes `h`.
    pub(super) fn fill(
        &self,
        tile: Tile<'_, ColumnPoints<B::Points, T>>,
        out: &mut [T],
        scratch: &mut Scratch<T>,
    ) {
        self.base.fill(tile.map(|points| &points.base), out, scratch);
        outer::add(tile.map(|points| &points.integral), 0, T::of(-1.0), out);
    }

    /// Returns `sum(weights ∘ h)`, and adds its derivatives to the whole kernel's `gradient`.
    pub(super) fn pull_back(
        &self,
        tile: Tile<'_, ColumnPoints<B::Points, T>>,
        weights: &[T],
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        let mut gradient = gradient.part(self.first_param).select(&self.source);
        let (base, integrals) = (tile.map(|p| &p.base), tile.map(|p| &p.integral));
        let total = self.base.pull_back(base, weights, None, gradient.part(0), scratch);
        outer::with_adjoint(integrals, 0, weights, scratch, |adjoint, scratch| {
            if gradient.wants_params() {
                let (a, b) = (self.slopes(tile.a, scratch), self.slopes(tile.b, scratch));
                for p in 0..a.width() {
                    gradient.add_param(p, -adjoint.along(Tile { a, b, span: tile.span }, p));
                }
            }
            if gradient.wants_inputs() {
                let count = self.weights.len();
                let tile = Tile::grid(self.nodes(), 0..count, base.b, adjoint.points.clone());
                scratch.with(tile.len(), |weights, scratch| {
                    for (weights, &by_integral) in weights.chunks_mut(count).zip(adjoint.by_b) {
                        weights.copy_from_slice(&self.weights);
                        T::scale(weights, -by_integral);
                    }
                    self.base.pull_back(tile, weights, None, gradient.without_params(), scratch);
                });
            }
            total - adjoint.total
        })
    }
}
