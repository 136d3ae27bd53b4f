//! Sums of kernels on blocks of columns, each of which only some points have.

use super::{Gradient, Inputs, Kernel, Tile, Tiles};
use crate::linalg::Scratch;
use crate::{Real, Result};

/// `Σ m_b(x) m_b(x') k_b(x, x')` for masks `m_b` of zeros and ones. A block is skipped on any tile
/// that has none of its points.
#[derive(Clone, Default)]
pub(super) struct MaskedSum<B> {
    blocks: Vec<MaskedBlock<B>>,
}

#[derive(Clone, Default)]
struct MaskedBlock<B> {
    kernel: B,
    sources: Vec<usize>,
    first_param: usize,
}

/// The points of one block.
#[derive(Clone, Default)]
pub struct Masked<P, T> {
    points: P,
    mask: Vec<T>,
}

/// How much of a tile a block covers.
#[derive(PartialEq)]
enum Cover {
    Nothing,
    Part,
    All,
}

impl<P, T: Real> Masked<P, T> {
    fn cover(tile: Tile<'_, Self>) -> Cover {
        let rows = T::total(&tile.a.mask[tile.rows()]);
        let columns = if tile.span.diagonal { 1.0 } else { T::total(&tile.b.mask[tile.columns()]) };
        match rows * columns {
            0.0 => Cover::Nothing,
            pairs if pairs == tile.len() as f64 => Cover::All,
            _ => Cover::Part,
        }
    }

    /// Adds the entries of `own` whose points both have the block to `out`.
    fn add_covered(tile: Tile<'_, Self>, out: &mut [T], own: &[T]) {
        let (rows, len) = (&tile.a.mask[tile.rows()], tile.span.rows);
        for ((out, own), j) in out.chunks_mut(len).zip(own.chunks(len)).zip(tile.columns()) {
            if tile.span.diagonal || tile.b.mask[j] != T::of(0.0) {
                T::add_product(out, rows, own);
            }
        }
    }
}

impl<B> MaskedSum<B> {
    /// Binds each block's kernel to its columns; `has(block, row)` reads the rows of `reference`.
    pub(super) fn bind<'k, T: Real, K: Kernel<Bound<T> = B> + 'k>(
        &mut self,
        blocks: impl ExactSizeIterator<Item = (&'k K, &'k [usize])>,
        reference: Inputs<'_>,
        has: impl Fn(usize, usize) -> bool,
    ) where
        B: Default,
    {
        self.blocks.resize_with(blocks.len(), Default::default);
        let mut first = 0;
        for (b, (bound, (kernel, columns))) in self.blocks.iter_mut().zip(blocks).enumerate() {
            (bound.first_param, first) = (first, first + kernel.count());
            reference.resolve(columns, &mut bound.sources);
            // Placeholders in unused columns may be anywhere, and must not steer the rounding.
            let sample = (0..reference.len()).find(|&row| has(b, row));
            let sample = sample.map_or(reference.rows(0, 0), |row| reference.rows(row, 1));
            kernel.bind::<T>(sample.select(&bound.sources), &mut bound.kernel);
        }
    }

    pub(super) fn prepare<T: Real>(
        &self,
        inputs: Inputs<'_>,
        has: impl Fn(usize, usize) -> bool,
        points: &mut Vec<Masked<B::Points, T>>,
    ) -> Result<()>
    where
        B: Tiles<T>,
    {
        points.resize_with(self.blocks.len(), Default::default);
        for (b, (block, Masked { points, mask })) in self.blocks.iter().zip(points).enumerate() {
            mask.clear();
            mask.extend((0..inputs.len()).map(|row| T::of(f64::from(has(b, row)))));
            block.kernel.prepare(inputs.select(&block.sources), points)?;
        }
        Ok(())
    }

    /// Adds the tile to `out`.
    pub(super) fn add<T: Real>(
        &self,
        tile: Tile<'_, Vec<Masked<B::Points, T>>>,
        out: &mut [T],
        scratch: &mut Scratch<T>,
    ) where
        B: Tiles<T>,
    {
        scratch.with(out.len(), |own, scratch| {
            for (b, block) in self.blocks.iter().enumerate() {
                let tile = tile.map(|blocks| &blocks[b]);
                let cover = Masked::cover(tile);
                if cover != Cover::Nothing {
                    block.kernel.fill(tile.map(|masked| &masked.points), own, scratch);
                }
                match cover {
                    Cover::Nothing => {}
                    Cover::Part => Masked::add_covered(tile, out, own),
                    Cover::All => T::add_scaled(out, T::of(1.0), own),
                }
            }
        });
    }

    /// [`Tiles::pull_back`], except that it adds to `values`.
    pub(super) fn pull_back<T: Real>(
        &self,
        tile: Tile<'_, Vec<Masked<B::Points, T>>>,
        weights: &[T],
        mut values: Option<&mut [T]>,
        mut gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64
    where
        B: Tiles<T>,
    {
        scratch.with(2 * tile.len(), |memory, scratch| {
            let (covered, own) = memory.split_at_mut(tile.len());
            self.blocks.iter().enumerate().fold(0.0, |total, (b, block)| {
                let tile = tile.map(|blocks| &blocks[b]);
                let weights = match Masked::cover(tile) {
                    Cover::Nothing => return total,
                    Cover::All => weights,
                    Cover::Part => {
                        covered.fill(T::of(0.0));
                        Masked::add_covered(tile, covered, weights);
                        &*covered
                    }
                };
                let sum = block.kernel.pull_back(
                    tile.map(|masked| &masked.points),
                    weights,
                    values.is_some().then_some(own),
                    gradient.part(block.first_param).select(&block.sources),
                    scratch,
                );
                values.iter_mut().for_each(|values| Masked::add_covered(tile, values, own));
                total + sum
            })
        })
    }
}
