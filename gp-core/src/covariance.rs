//! Whole covariance matrices and their pullbacks: cuts them into tiles and spreads those over
//! threads. Every engine evaluates its kernels through this.

use std::marker::PhantomData;
use std::ops::Range;

use faer::{MatMut, MatRef};

use crate::kernel::{Gradient, Inputs, Kernel, Tile, Tiles};
use crate::linalg::{Scratch, contiguous, contiguous_mut};
use crate::{Real, Result, threads};

/// The largest tile; a few of them fit the second-level cache.
const TILE_ROWS: usize = 256;
const TILE_COLUMNS: usize = 48;
const CACHED_ENTRIES: usize = 1 << 15;
/// Roughly the operations that one covariance costs, for deciding on threads.
const ENTRY_FLOPS: f64 = 150.0;

/// A kernel bound in precision `T`; see [`CovarianceOf`].
///
/// Matrices passed to it must have contiguous columns, as a `Mat` has.
#[derive(Clone, Default)]
pub struct Covariance<B, T> {
    /// The kernel, for work on single tiles.
    pub tiles: B,
    precision: PhantomData<T>,
}

/// A set of points prepared for a [`Covariance`]; `P` is its `Tiles::Points`.
#[derive(Clone, Default)]
pub struct Points<P> {
    /// What the kernel keeps of them.
    pub prepared: P,
    len: usize,
    width: usize,
}

/// The [`Points`] of kernel `K` in precision `T`.
pub type PointsOf<K, T> = Points<<<K as Kernel>::Bound<T> as Tiles<T>>::Points>;
/// The [`Covariance`] of kernel `K` in precision `T`.
pub type CovarianceOf<K, T> = Covariance<<K as Kernel>::Bound<T>, T>;

#[allow(clippy::len_without_is_empty)]
impl<P> Points<P> {
    /// The number of points.
    pub fn len(&self) -> usize {
        self.len
    }
}

/// Reusable memory for each thread.
#[derive(Debug, Default)]
pub struct Workspace<T> {
    workers: Vec<Worker<T>>,
}

#[derive(Debug, Default)]
struct Worker<T> {
    scratch: Scratch<T>,
    params: Vec<f64>,
}

impl<T: Real> Workspace<T> {
    /// The calling thread's scratch.
    pub fn scratch(&mut self) -> &mut Scratch<T> {
        &mut self.workers(1)[0].scratch
    }

    fn workers(&mut self, count: usize) -> &mut [Worker<T>] {
        if self.workers.len() < count {
            self.workers.resize_with(count, Worker::default);
        }
        &mut self.workers[..count]
    }
}

/// The tiles of a matrix, or of its lower triangle, within a range of columns.
#[derive(Clone)]
struct Plan {
    rows: usize,
    columns: Range<usize>,
    lower: bool,
    /// Columns in a tile.
    step: usize,
    threads: usize,
}

impl Plan {
    fn new<P>(a: &Points<P>, b: &Points<P>, lower: bool) -> Self {
        // Narrow tiles waste little above a diagonal; wide points need wide ones for GEMM.
        let narrow = (a.len / 16).max(a.width / 4).max(1).next_multiple_of(8);
        let step = if lower { narrow.min(TILE_COLUMNS) } else { TILE_COLUMNS };
        let entries = a.len as f64 * b.len as f64 * if lower { 0.5 } else { 1.0 };
        let threads = threads::for_work(entries * (ENTRY_FLOPS + 4.0 * a.width as f64));
        Self {
            rows: a.len,
            columns: 0..b.len,
            lower,
            step,
            threads: threads.min(b.len / step).max(1),
        }
    }

    /// Two plans with work in proportion to their threads.
    fn split(&self) -> (Self, Self) {
        let (threads, Range { start, end }) = (self.threads / 2, self.columns.clone());
        let middle = match self.lower {
            true => threads::split_triangle(self.rows, start..end, threads, self.threads),
            false => start + (end - start) * threads / self.threads,
        };
        let middle = (end - (end - middle) / 16 * 16).max(start);
        let rest = Self { columns: middle..end, threads: self.threads - threads, ..*self };
        (Self { columns: start..middle, threads, ..*self }, rest)
    }

    /// The rows and columns of each tile. Columns are counted off from the right, so that in a
    /// triangle all tiles but the first few hold whole vectors of rows.
    fn tiles(&self) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
        let Range { start, end } = self.columns;
        (start + 1..end + 1).rev().step_by(self.step).flat_map(move |last| {
            let columns = last.saturating_sub(self.step).max(start)..last;
            let top = if self.lower { columns.start } else { 0 };
            (top..self.rows)
                .step_by(TILE_ROWS)
                .map(move |row| (row..self.rows.min(row + TILE_ROWS), columns.clone()))
        })
    }
}

impl<T: Real, B: Tiles<T>> Covariance<B, T> {
    /// Binds `kernel`, which must have passed its check; see [`Kernel::bind`].
    pub fn new<K: Kernel<Bound<T> = B>>(kernel: &K, reference: Inputs<'_>) -> Self {
        let mut covariance = Self::default();
        covariance.bind(kernel, reference);
        covariance
    }

    /// Binds `kernel` again, after its parameters changed. Points must then be prepared again.
    pub fn bind<K: Kernel<Bound<T> = B>>(&mut self, kernel: &K, reference: Inputs<'_>) {
        kernel.bind::<T>(reference, &mut self.tiles);
    }

    /// Prepares `inputs`, reusing the memory in `points`.
    #[inline]
    pub fn prepare(&self, inputs: Inputs<'_>, points: &mut Points<B::Points>) -> Result<()> {
        (points.len, points.width) = (inputs.len(), inputs.width());
        self.tiles.prepare(inputs, &mut points.prepared)
    }

    /// Prepares `inputs`; errors name `argument`.
    pub fn points(&self, inputs: Inputs<'_>, argument: &'static str) -> Result<Points<B::Points>> {
        let mut points = Points::default();
        self.prepare(inputs, &mut points).map_err(|error| error.in_rows_of(argument, 0))?;
        Ok(points)
    }

    /// Writes `k(aᵢ, bⱼ)` to `out`.
    pub fn fill(
        &self,
        a: &Points<B::Points>,
        b: &Points<B::Points>,
        out: MatMut<'_, T>,
        workspace: &mut Workspace<T>,
    ) {
        let plan = Plan::new(a, b, false);
        self.fill_plan(&plan, a, b, out, workspace.workers(plan.threads));
    }

    /// [`Self::fill`] for a few rows `a`, on this thread, straight into the column-major `out`.
    pub fn fill_panel(
        &self,
        a: &Points<B::Points>,
        b: &Points<B::Points>,
        out: &mut [T],
        scratch: &mut Scratch<T>,
    ) {
        let step = (TILE_ROWS * 8 / a.len.max(1)).next_multiple_of(8).max(TILE_COLUMNS);
        for (first, out) in
            (0..).step_by(step).zip(out[..a.len * b.len].chunks_mut(step * a.len.max(1)))
        {
            let columns = first..b.len.min(first + step);
            self.tiles.fill(Tile::grid(&a.prepared, 0..a.len, &b.prepared, columns), out, scratch);
        }
    }

    /// Writes the lower triangle of `k(xᵢ, xⱼ)` to `out`, and some entries above it.
    pub fn fill_lower(
        &self,
        x: &Points<B::Points>,
        out: MatMut<'_, T>,
        workspace: &mut Workspace<T>,
    ) {
        let plan = Plan::new(x, x, true);
        self.fill_plan(&plan, x, x, out, workspace.workers(plan.threads));
    }

    /// Writes `k(xᵢ, xᵢ)` to `out`.
    pub fn fill_diagonal(&self, x: &Points<B::Points>, out: &mut [T], scratch: &mut Scratch<T>) {
        for (row, out) in (0..).step_by(TILE_ROWS).zip(out[..x.len].chunks_mut(TILE_ROWS)) {
            self.tiles.fill(Tile::diagonal(&x.prepared, row..row + out.len()), out, scratch);
        }
    }

    /// Returns `Σ weightsᵢⱼ k(aᵢ, bⱼ)` and adds its derivatives, by the parameters and by `b`.
    /// The weights may have any strides, so a transpose gives the derivatives by `a`.
    pub fn pull_back(
        &self,
        a: &Points<B::Points>,
        b: &Points<B::Points>,
        weights: MatRef<'_, T>,
        gradient: Gradient<'_>,
        workspace: &mut Workspace<T>,
    ) -> f64 {
        let plan = Plan::new(a, b, false);
        let weights = Weights { matrix: weights, layout: Layout::Full };
        self.pull_back_plan(&plan, (a, b), weights, gradient, workspace.workers(plan.threads))
    }

    /// Returns `Σ Wᵢⱼ k(xᵢ, xⱼ)` for the symmetric `W` whose lower triangle is in `weights`, and adds
    /// its derivatives, by the parameters and by `x`. Those by `x` double the cost.
    pub fn pull_back_symmetric(
        &self,
        x: &Points<B::Points>,
        weights: MatRef<'_, T>,
        gradient: Gradient<'_>,
        workspace: &mut Workspace<T>,
    ) -> f64 {
        let (layout, factor, gradient) = match gradient.wants_inputs() {
            true => (Layout::Mirrored, 1.0, gradient.inputs_scaled(2.0)),
            false => (Layout::Half, 2.0, gradient.scaled(2.0)),
        };
        let plan = Plan::new(x, x, layout == Layout::Half);
        let weights = Weights { matrix: weights, layout };
        factor
            * self.pull_back_plan(&plan, (x, x), weights, gradient, workspace.workers(plan.threads))
    }

    /// Returns `Σ weightsᵢ k(xᵢ, xᵢ)` and adds its derivatives, by the parameters and by `x`.
    pub fn pull_back_diagonal(
        &self,
        x: &Points<B::Points>,
        weights: &[T],
        gradient: Gradient<'_>,
        scratch: &mut Scratch<T>,
    ) -> f64 {
        let mut gradient = gradient.inputs_scaled(2.0);
        let chunks = (0..).step_by(TILE_ROWS).zip(weights[..x.len].chunks(TILE_ROWS));
        chunks.fold(0.0, |total, (row, weights)| {
            let tile = Tile::diagonal(&x.prepared, row..row + weights.len());
            total + self.tiles.pull_back(tile, weights, None, gradient.part(0), scratch)
        })
    }

    /// For each point `i`, adds the derivatives of `Σⱼ weightsⱼ k(xⱼ, xᵢ)` by the parameters to
    /// chunk `i` of `out`, whose chunks have `stride` entries.
    pub fn pull_back_rows(
        &self,
        x: &Points<B::Points>,
        weights: &[T],
        out: &mut [f64],
        stride: usize,
    ) {
        let share = x.len.div_ceil(Plan::new(x, x, false).threads).max(1);
        // Every column reads all of a tile's rows, which must stay in the cache.
        let step = (CACHED_ENTRIES / x.width.max(1)).clamp(32, TILE_ROWS) / 16 * 16;
        threads::map(out.chunks_mut(share * stride).enumerate(), |(part, out)| {
            let scratch = &mut Scratch::default();
            for (row, weights) in (0..).step_by(step).zip(weights.chunks(step)) {
                for (i, out) in (part * share..).zip(out.chunks_mut(stride)) {
                    let rows = row..row + weights.len();
                    let tile = Tile::grid(&x.prepared, rows, &x.prepared, i..i + 1);
                    self.tiles.pull_back(tile, weights, None, Gradient::by_params(out), scratch);
                }
            }
        });
    }

    /// `out` holds the plan's columns only.
    fn fill_plan(
        &self,
        plan: &Plan,
        a: &Points<B::Points>,
        b: &Points<B::Points>,
        mut out: MatMut<'_, T>,
        workers: &mut [Worker<T>],
    ) {
        if plan.threads > 1 {
            let (left, right) = plan.split();
            let (left_out, right_out) = out.split_at_col_mut(left.columns.len());
            let (left_workers, right_workers) = workers.split_at_mut(left.threads);
            threads::join(
                || self.fill_plan(&left, a, b, left_out, left_workers),
                || self.fill_plan(&right, a, b, right_out, right_workers),
            );
            return;
        }
        for (rows, columns) in plan.tiles() {
            let first = columns.start - plan.columns.start;
            let target = out.as_mut().submatrix_mut(rows.start, first, rows.len(), columns.len());
            let tile = Tile::grid(&a.prepared, rows, &b.prepared, columns);
            workers[0].scratch.with(tile.len(), |values, scratch| {
                self.tiles.fill(tile, values, scratch);
                for (target, values) in target.col_iter_mut().zip(values.chunks(tile.span.rows)) {
                    contiguous_mut(target).copy_from_slice(values);
                }
            });
        }
    }

    fn pull_back_plan(
        &self,
        plan: &Plan,
        sides @ (a, b): (&Points<B::Points>, &Points<B::Points>),
        weights: Weights<'_, T>,
        mut gradient: Gradient<'_>,
        workers: &mut [Worker<T>],
    ) -> f64 {
        if plan.threads > 1 {
            let (left, right) = plan.split();
            let (left_workers, right_workers) = workers.split_at_mut(left.threads);
            let mut params = std::mem::take(&mut right_workers[0].params);
            params.clear();
            params.resize(gradient.param_count(), 0.0);
            let (left_gradient, right_gradient) = gradient.split(right.columns.start, &mut params);
            let (left_total, right_total) = threads::join(
                || self.pull_back_plan(&left, sides, weights, left_gradient, left_workers),
                || self.pull_back_plan(&right, sides, weights, right_gradient, right_workers),
            );
            params.iter().enumerate().for_each(|(index, &sum)| gradient.add_param(index, sum));
            right_workers[0].params = params;
            return left_total + right_total;
        }
        plan.tiles().fold(0.0, |total, (rows, columns)| {
            let tile = Tile::grid(&a.prepared, rows, &b.prepared, columns);
            total
                + workers[0].scratch.with(tile.len(), |packed, scratch| {
                    weights.pack(tile.rows(), tile.columns(), packed);
                    self.tiles.pull_back(tile, packed, None, gradient.part(0), scratch)
                })
        })
    }
}

#[derive(Clone, Copy)]
struct Weights<'a, T> {
    matrix: MatRef<'a, T>,
    layout: Layout,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// Every entry as stored.
    Full,
    /// The lower triangle, reflected.
    Mirrored,
    /// The lower triangle with half its diagonal: half of a symmetric sum.
    Half,
}

impl<T: Real> Weights<'_, T> {
    fn pack(self, rows: Range<usize>, columns: Range<usize>, packed: &mut [T]) {
        let Self { matrix, layout } = self;
        if layout == Layout::Full {
            let mut packed = MatMut::from_column_major_slice_mut(packed, rows.len(), columns.len());
            return packed.copy_from(matrix.get(rows, columns));
        }
        for (j, packed) in columns.zip(packed.chunks_mut(rows.len())) {
            let diagonal = j.clamp(rows.start, rows.end);
            let (above, below) = packed.split_at_mut(diagonal - rows.start);
            below.copy_from_slice(&contiguous(matrix.col(j))[diagonal..rows.end]);
            if layout == Layout::Mirrored {
                above.iter_mut().zip(rows.clone()).for_each(|(weight, i)| *weight = matrix[(j, i)]);
            } else {
                above.fill(T::of(0.0));
                if rows.contains(&j) {
                    below[0] *= T::of(0.5);
                }
            }
        }
    }
}
