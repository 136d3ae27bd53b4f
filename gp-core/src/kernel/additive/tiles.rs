//! Combines the columns' orthogonal kernels `hⱼ`, a strip of a tile at a time.

use std::ops::Range;

use super::column::{Column, ColumnPoints, Rule, Spare};
use super::{Component, pair_index};
use crate::kernel::{Gradient, Inputs, Kernel, Span, Tile, Tiles};
use crate::linalg::Scratch;
use crate::params::Params;
use crate::simd::{Lanes, MAX_LANES};
use crate::{Real, Result, vectorize};

/// Entries that are worked on together, so that they stay in the first-level cache over all columns.
const STRIP: usize = 1024;
/// Vectors that [`mix`] keeps in registers.
const BLOCK: usize = 4;

/// The [`Tiles`] of an [`OrthogonalAdditive`](super::OrthogonalAdditive) kernel.
#[derive(Clone, Default)]
pub struct BoundAdditive<B: Tiles<T>, T: Real> {
    columns: Vec<Column<B, T>>,
    offset: f64,
    first_order: Vec<f64>,
    /// The symmetric matrix of the pairs' weights, with a zero diagonal; empty without pairs.
    second_order: Vec<T>,
    rule: Rule<T>,
    scratch: Spare<Scratch<T>>,
}

#[derive(Clone, Default)]
pub struct AdditivePoints<P, T: Real> {
    columns: Vec<ColumnPoints<P, T>>,
    scratch: Spare<Scratch<T>>,
}

type Pairs<'a, B, T> = Tile<'a, AdditivePoints<<B as Tiles<T>>::Points, T>>;

impl<B: Tiles<T>, T: Real> BoundAdditive<B, T> {
    pub(super) fn bind_weights(&mut self, offset: f64, first_order: &[f64], pairs: &[f64]) {
        let width = if pairs.is_empty() { 0 } else { first_order.len() };
        self.offset = offset;
        first_order.clone_into(&mut self.first_order);
        self.second_order.clear();
        self.second_order.extend((0..width * width).map(|at| match (at / width, at % width) {
            (i, j) if i == j => T::of(0.0),
            (i, j) => T::of(pairs[pair_index(width, i.min(j), i.max(j))]),
        }));
    }

    /// Call it after [`Self::bind_weights`].
    pub(super) fn bind_columns<K: Kernel<Bound<T> = B>>(
        &mut self,
        bases: &[K],
        nodes: usize,
        reference: Inputs<'_>,
    ) {
        let width = self.first_order.len();
        let pairs = self.second_order.len().saturating_sub(width) / 2;
        let mut first_param = 1 + width + pairs;
        self.rule.resize(nodes);
        self.columns.resize_with(width, Column::default);
        for (j, (column, base)) in self.columns.iter_mut().zip(bases.iter().cycle()).enumerate() {
            let places = (reference.source(j), first_param);
            column.bind(base, places, reference, &self.rule, &mut self.scratch.0);
            first_param += if bases.len() > 1 { Params::count(base) } else { 0 };
        }
    }

    /// [`Tiles::fill`] for one term of the kernel alone.
    ///
    /// # Panics
    /// If the kernel has no such `component`.
    pub fn fill_component(
        &self,
        component: Component,
        tile: Tile<'_, <Self as Tiles<T>>::Points>,
        out: &mut [T],
        scratch: &mut Scratch<T>,
    ) {
        match component {
            Component::Bias => out.fill(T::of(self.offset)),
            Component::Column(j) => {
                self.fill_column(j, tile, out, scratch);
                T::scale(out, T::of(self.first_order[j]));
            }
            Component::Pair(i, j) => scratch.with(out.len(), |other, scratch| {
                self.fill_column(i, tile, out, scratch);
                self.fill_column(j, tile, other, scratch);
                T::multiply(out, other);
                T::scale(out, self.pair_weights(i)[j]);
            }),
        }
    }

    fn fill_column(
        &self,
        j: usize,
        tile: Pairs<'_, B, T>,
        out: &mut [T],
        scratch: &mut Scratch<T>,
    ) {
        self.columns[j].fill(tile.map(|points| &points.columns[j]), out, scratch);
    }

    fn pair_weights(&self, j: usize) -> &[T] {
        &self.second_order[j * self.columns.len()..][..self.columns.len()]
    }

    /// Lends `work` every `hⱼ` and one spare array, each padded with zeros to whole blocks.
    fn with_all_columns<R>(
        &self,
        tile: Pairs<'_, B, T>,
        scratch: &mut Scratch<T>,
        work: impl FnOnce(&[T], &mut [T], &mut Scratch<T>) -> R,
    ) -> R {
        // An odd number of blocks keeps the arrays out of each other's cache sets.
        let stride = (tile.len().div_ceil(BLOCK * MAX_LANES) | 1) * BLOCK * MAX_LANES;
        scratch.with((self.columns.len() + 1) * stride, |memory, scratch| {
            let (spare, all) = memory.split_at_mut(stride);
            for (j, h) in all.chunks_mut(stride).enumerate() {
                let (h, padding) = h.split_at_mut(tile.len());
                self.fill_column(j, tile, h, scratch);
                padding.fill(T::of(0.0));
            }
            work(all, spare, scratch)
        })
    }

    fn fill_strip(&self, tile: Pairs<'_, B, T>, out: &mut [T], scratch: &mut Scratch<T>) {
        out.fill(T::of(self.offset));
        if self.second_order.is_empty() {
            return scratch.with(out.len(), |h, scratch| {
                for (j, &weight) in self.first_order.iter().enumerate() {
                    self.fill_column(j, tile, h, scratch);
                    T::add_scaled(out, T::of(weight), h);
                }
            });
        }
        self.with_all_columns(tile, scratch, |all, factor, _| {
            for (j, h) in all.chunks(factor.len()).enumerate() {
                mix(factor, T::of(self.first_order[j]), &self.pair_weights(j)[..j], all);
                T::add_product(out, factor, h);
            }
        });
    }

    /// The pullback of everything but the offset.
    fn pull_back_strip(
        &self,
        tile: Pairs<'_, B, T>,
        weights: &[T],
        gradient: &mut Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        let (width, mut total) = (self.columns.len(), 0.0);
        let column = |j: usize| tile.map(|points| &points.columns[j]);
        if self.second_order.is_empty() {
            for (j, &weight) in self.first_order.iter().enumerate() {
                let scaled = gradient.part(0).scaled(weight);
                let sum = self.columns[j].pull_back(column(j), weights, scaled, scratch);
                gradient.add_param(1 + j, sum);
                total += weight * sum;
            }
            return total;
        }
        self.with_all_columns(tile, scratch, |all, spare, scratch| {
            let (stride, len) = (spare.len(), weights.len());
            for (j, h) in all.chunks(stride).enumerate() {
                // `∂k/∂hⱼ`, then the weights on `hⱼ`.
                mix(spare, T::of(self.first_order[j]), self.pair_weights(j), all);
                let spare = &mut spare[..len];
                T::multiply(spare, weights);
                self.columns[j].pull_back(column(j), spare, gradient.part(0), scratch);

                spare.copy_from_slice(weights);
                T::multiply(spare, h);
                let sum = T::dot(weights, h);
                gradient.add_param(1 + j, sum);
                total += self.first_order[j] * sum;
                for (i, other) in all.chunks(stride).take(j).enumerate() {
                    let sum = T::dot(spare, other);
                    gradient.add_param(1 + width + pair_index(width, i, j), sum);
                    total += self.pair_weights(j)[i].widen() * sum;
                }
            }
            total
        })
    }
}

/// `out = start + Σ factorsᵢ · partᵢ`, for parts that are as long as `out`: whole blocks.
fn mix<T: Real>(out: &mut [T], start: T, factors: &[T], parts: &[T]) {
    let stride = out.len();
    vectorize!(simd => {
        let lanes = Lanes::<T, _>::count(simd);
        for (index, out) in out.chunks_exact_mut(BLOCK * lanes).enumerate() {
            let mut sums = [Lanes::splat(simd, start); BLOCK];
            for (i, &factor) in factors.iter().enumerate() {
                let part = &parts[i * stride + index * BLOCK * lanes..][..BLOCK * lanes];
                for v in 0..BLOCK {
                    sums[v] = Lanes::load(simd, &part[v * lanes..]).mul_add(Lanes::splat(simd, factor), sums[v]);
                }
            }
            for v in 0..BLOCK {
                sums[v].store(&mut out[v * lanes..]);
            }
        }
    })
}

/// Runs of the tile's columns, each with its place among the tile's entries.
fn strips<P>(tile: Tile<'_, P>) -> impl Iterator<Item = (Tile<'_, P>, Range<usize>)> {
    let (Span { rows, columns, first_column, .. }, whole) = (tile.span, tile.span);
    let step = (STRIP / rows).max(1).next_multiple_of(4);
    (0..columns).step_by(step).map(move |first| {
        let columns = step.min(columns - first);
        let span = Span { first_column: first_column + first, columns, ..whole };
        (Tile { span, ..tile }, first * rows..(first + columns) * rows)
    })
}

impl<B: Tiles<T>, T: Real> Tiles<T> for BoundAdditive<B, T> {
    type Points = AdditivePoints<B::Points, T>;

    fn prepare(&self, inputs: Inputs<'_>, points: &mut Self::Points) -> Result<()> {
        if inputs.is_as_given() {
            inputs.require_unit_interval("in [0, 1] for an additive kernel, unless normalised")?;
        }
        points.columns.resize_with(self.columns.len(), Default::default);
        let mut columns = self.columns.iter().zip(&mut points.columns);
        columns.try_for_each(|(column, own)| column.prepare(inputs, own, &mut points.scratch.0))
    }

    fn fill(&self, tile: Tile<'_, Self::Points>, out: &mut [T], scratch: &mut Scratch<T>) {
        strips(tile)
            .for_each(|(strip, entries)| self.fill_strip(strip, &mut out[entries], scratch));
    }

    fn pull_back(
        &self,
        tile: Tile<'_, Self::Points>,
        weights: &[T],
        values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        if let Some(values) = values {
            self.fill(tile, values, scratch);
        }
        let weight = T::total(weights);
        gradient.add_param(0, weight);
        strips(tile).fold(self.offset * weight, |total, (strip, entries)| {
            total + self.pull_back_strip(strip, &weights[entries], &mut gradient, scratch)
        })
    }
}
