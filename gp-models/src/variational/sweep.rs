//! One pass over training rows, block by block and thread by thread.

use faer::{Accum, Mat, MatRef, Par};
use gp_core::kernel::{Gradient, Kernel};
use gp_core::linalg::{Routines, product};
use gp_core::mean::Mean;
use gp_core::transform::Phase;
use gp_core::{Result, threads, vectorize};

use super::Response;
use super::algebra::{self, Full, Part, below, below_mut, shaped, zeroed};
use super::basis::{Block, Features, Process, Spare};
use super::whitened::{Sketch, Sums, Whitened};

/// Rows in a block.
const BLOCK: usize = 512;
/// The most whitened covariances kept from one pass for the next: 128 MiB.
const MOST_KEPT: usize = 1 << 24;

/// One output's rows.
pub(super) struct Problem<'a, K: Kernel, M, L> {
    pub(super) process: Process<'a, K, M, L>,
    /// On the user's scale.
    pub(super) x: MatRef<'a, f64>,
    /// Transformed.
    pub(super) z: &'a [f64],
    /// The number of rows that each stands for.
    pub(super) scale: f64,
    /// Whether to ignore negative curvature, which a few rows could not outweigh.
    pub(super) concave: bool,
}

/// A row's expected log likelihood as a parabola in the latent function; see [`Sums`].
#[derive(Clone, Copy, Default)]
pub(super) struct Site {
    centre: f64,
    slope: f64,
    curvature: f64,
}

/// What a pass does to the sites first.
#[derive(Clone, Copy)]
pub(super) enum Sites<'a> {
    /// Leaves them, and the sums.
    Keep,
    /// Moves each parabola's centre to the prior mean.
    Recentre,
    /// Takes expectations under this `q`. Under Gaussian noise they use the prior variances,
    /// which spares a product; the caller makes up the difference from `G`.
    Expect(&'a Whitened),
}

/// What turns sites into weights on `k(x, Z)`: `gᵢ αᵀ - τᵢ aᵢᵀ (S Sᵀ - I) L⁻¹`.
#[derive(Clone, Copy)]
pub(super) struct Backward<'a> {
    /// `α = L⁻ᵀ w`
    pub(super) alpha: &'a [f64],
    /// `(S Sᵀ - I) L⁻¹`, or with a sketch just `L⁻¹`.
    pub(super) bend: Part<'a>,
    pub(super) sketch: Option<&'a Sketch>,
    pub(super) moves_inducing: bool,
}

/// Derivatives by one output's parameters, by the inducing points and by the input transforms.
pub(super) struct Slopes<'a> {
    pub(super) own: &'a mut [f64],
    pub(super) inducing: &'a mut [f64],
    pub(super) input: &'a mut [f64],
}

#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    /// Whether the rows or the parameters have changed since the last pass.
    pub(super) fresh: bool,
    pub(super) sites: Sites<'a>,
    /// Whether to recompute `G`.
    pub(super) gram: bool,
    pub(super) backward: Option<Backward<'a>>,
}

/// The memory of passes.
pub(super) struct Sweep<K: Kernel> {
    workers: Vec<Worker<K>>,
}

struct Worker<K: Kernel> {
    blocks: Vec<Block<K>>,
    spare: Spare,
    sums: Sums,
    /// In the order of [`Slopes`].
    slopes: [Vec<f64>; 3],
    by_inputs: Vec<f64>,
}

impl<K: Kernel> Sweep<K> {
    pub(super) fn new() -> Self {
        Self { workers: Vec::new() }
    }

    /// Updates `sites` and `sums`, and in a backward pass adds to `slopes`.
    pub(super) fn run<M: Mean, L: Response>(
        &mut self,
        problem: &Problem<'_, K, M, L>,
        pass: Pass<'_>,
        sites: &mut [Site],
        sums: &mut Sums,
        slopes: Option<&mut Slopes<'_>>,
    ) -> Result<()> {
        let (n, order) = (sites.len(), problem.process.basis.points.len());
        let quadrature = if problem.process.output.likelihood.gaussian_variance().is_some() {
            0
        } else {
            30_000
        };
        let flops = n as f64 * (order * (order + 100) + quadrature) as f64;
        let share = n.div_ceil(threads::for_work(flops)).max(1);
        self.workers.resize_with(n.div_ceil(share), Worker::new);
        let lens =
            slopes.as_ref().map_or([0; 3], |s| [s.own.len(), s.inducing.len(), s.input.len()]);
        let keeps = n.saturating_mul(order) <= MOST_KEPT;

        let jobs = self.workers.iter_mut().zip(sites.chunks_mut(share)).enumerate();
        let results = threads::map(jobs, |(index, (worker, sites))| {
            worker.slopes.iter_mut().zip(lens).for_each(|(slopes, len)| _ = zeroed(slopes, len));
            worker.run(problem, pass, keeps, index * share, sites)
        });
        results.into_iter().collect::<Result<()>>()?;

        if !matches!(pass.sites, Sites::Keep) {
            sums.clear(order, problem.process.output.likelihood.count(), pass.gram);
            self.workers.iter().for_each(|worker| sums.add(&worker.sums, pass.gram));
        }
        if let Some(Slopes { own, inducing, input }) = slopes {
            for (k, total) in [own, inducing, input].into_iter().enumerate() {
                self.workers
                    .iter()
                    .for_each(|worker| f64::add_scaled(total, 1.0, &worker.slopes[k]));
            }
        }
        Ok(())
    }
}

impl<K: Kernel> Worker<K> {
    fn new() -> Self {
        let (blocks, spare, sums, slopes, by_inputs) = Default::default();
        Self { blocks, spare, sums, slopes, by_inputs }
    }

    /// Handles the rows of `sites`, from row `start` on.
    fn run<M: Mean, L: Response>(
        &mut self,
        problem: &Problem<'_, K, M, L>,
        pass: Pass<'_>,
        keeps: bool,
        start: usize,
        sites: &mut [Site],
    ) -> Result<()> {
        let (process, likelihood) = (&problem.process, &problem.process.output.likelihood);
        self.blocks
            .resize_with(if keeps { sites.len().div_ceil(BLOCK) } else { 1 }, Block::default);
        self.sums.clear(process.basis.points.len(), likelihood.count(), pass.gram);
        for (index, sites) in sites.chunks_mut(BLOCK).enumerate() {
            let (first, slot) = (start + index * BLOCK, if keeps { index } else { 0 });
            let block = &mut self.blocks[slot];
            if pass.fresh || !keeps {
                let x = problem.x.subrows(first, sites.len());
                let projected = block.project(process, x, Phase::Training, &mut self.spare);
                projected.map_err(|error| error.in_rows_of("x", first))?;
            }
            match pass.sites {
                Sites::Keep => {}
                Sites::Recentre => recentre(sites, &block.features),
                Sites::Expect(q) => self.expect(problem, q, slot, &problem.z[first..], sites),
            }
            if !matches!(pass.sites, Sites::Keep) {
                let whitened = &self.blocks[slot].features.whitened;
                self.sums.gather(whitened, sites, pass.gram.then_some(&mut self.spare.matrix));
            }
            if let Some(backward) = pass.backward {
                self.pull_back(problem, backward, slot, sites);
            }
        }
        Ok(())
    }

    fn expect<M, L: Response>(
        &mut self,
        problem: &Problem<'_, K, M, L>,
        q: &Whitened,
        slot: usize,
        z: &[f64],
        sites: &mut [Site],
    ) {
        let (features, likelihood) =
            (&self.blocks[slot].features, &problem.process.output.likelihood);
        let (spread, gaussian) = (&mut self.spare.matrix, likelihood.gaussian_variance().is_some());
        if !gaussian {
            q.spread(features.whitened.as_ref(), spread, self.spare.par);
        }
        for (i, site) in sites.iter_mut().enumerate() {
            let centre = features.mean(i, q);
            let variance =
                if gaussian { features.prior_variance[i] } else { features.variance(i, spread) };
            let gradient = Gradient::by_params(&mut self.sums.by_likelihood);
            let expectation = likelihood.expectation(z[i], centre, variance, gradient);
            let curvature = -2.0 * expectation.by_variance;
            let curvature = if problem.concave { curvature.max(0.0) } else { curvature };
            *site = Site { centre, slope: expectation.by_mean, curvature };
            self.sums.value += expectation.value;
        }
    }

    fn pull_back<M: Mean, L>(
        &mut self,
        problem: &Problem<'_, K, M, L>,
        backward: Backward<'_>,
        slot: usize,
        sites: &[Site],
    ) {
        let Process { output, input, basis, .. } = problem.process;
        let (block, Spare { workspace, matrix, .. }) = (&mut self.blocks[slot], &mut self.spare);
        let (by_mean, by_variance) = weigh(&block.features, sites, problem.scale, backward, matrix);
        let (x, [own, by_inducing, by_transforms]) = (block.trace.inputs(), &mut self.slopes);
        let (covariance, weights, width) = (&basis.covariance, matrix.as_ref(), x.width());

        let by_inducing = backward.moves_inducing.then_some(&mut by_inducing[..]);
        let sink = Gradient::new(Some(own), by_inducing, width);
        covariance.pull_back(&block.points, &basis.points, weights, sink, workspace);

        let learned = !by_transforms.is_empty();
        let by_inputs = learned.then(|| zeroed(&mut self.by_inputs, x.len() * width));
        let mut sink = Gradient::new(Some(own), by_inputs, width);
        covariance.pull_back_diagonal(
            &block.points,
            &by_variance,
            sink.part(0),
            workspace.scratch(),
        );
        output.mean.pull_back(x, &by_mean, sink.part(output.kernel.count()));
        if learned {
            let (weights, sink) = (weights.transpose(), sink.without_params());
            covariance.pull_back(&basis.points, &block.points, weights, sink, workspace);
            input.pull_back(&mut block.trace, &self.by_inputs, by_transforms);
        }
    }
}

fn recentre(sites: &mut [Site], features: &Features) {
    for (site, &centre) in sites.iter_mut().zip(&features.prior_mean) {
        *site =
            Site { centre, slope: site.slope + site.curvature * (site.centre - centre), ..*site };
    }
}

/// Writes the `weights` on `k(x, Z)`, and returns those on the prior means and variances.
fn weigh(
    features: &Features,
    sites: &[Site],
    scale: f64,
    backward: Backward<'_>,
    weights: &mut Mat<f64>,
) -> (Vec<f64>, Vec<f64>) {
    let (by_mean, by_variance): (Vec<_>, Vec<_>) =
        sites.iter().map(|site| (scale * site.slope, -0.5 * scale * site.curvature)).unzip();
    let (rows, mut factor) = (features.whitened.transpose(), 2.0);
    algebra::multiply(weights, Full, (rows, Full), backward.bend, Par::Seq);
    if let Some(Sketch { draws, solved }) = backward.sketch {
        // Thin on the left, since that is the operand that gets packed.
        let seen = product(draws.transpose(), features.whitened.as_ref());
        f64::matmul(weights.as_mut(), Accum::Add, seen.transpose(), solved.transpose(), -1.0);
        factor = -factor;
    }
    vectorize!(_simd => for (j, &alpha) in backward.alpha.iter().enumerate() {
        let column = weights.col_as_slice_mut(j).iter_mut();
        for ((weight, by_variance), by_mean) in column.zip(&by_variance).zip(&by_mean) {
            *weight = factor * by_variance * *weight + alpha * by_mean;
        }
    });
    (by_mean, by_variance)
}

impl Sums {
    fn clear(&mut self, order: usize, likelihood_count: usize, gram: bool) {
        self.value = 0.0;
        zeroed(&mut self.pull, order);
        zeroed(&mut self.by_likelihood, likelihood_count);
        if gram {
            shaped(&mut self.gram, order, order);
            (0..order).for_each(|j| below_mut(&mut self.gram, j).fill(0.0));
        }
    }

    fn add(&mut self, other: &Self, gram: bool) {
        self.value += other.value;
        f64::add_scaled(&mut self.pull, 1.0, &other.pull);
        f64::add_scaled(&mut self.by_likelihood, 1.0, &other.by_likelihood);
        for j in (0..self.pull.len()).filter(|_| gram) {
            f64::add_scaled(below_mut(&mut self.gram, j), 1.0, below(&other.gram, j));
        }
    }

    /// Adds the sites' terms to `h` and, given `spare` memory, to `G`.
    fn gather(&mut self, whitened: &Mat<f64>, sites: &[Site], spare: Option<&mut Mat<f64>>) {
        for (i, site) in sites.iter().enumerate() {
            f64::add_scaled(&mut self.pull, site.slope, whitened.col_as_slice(i));
        }
        let (Some(weighted), a, common) = (spare, whitened.as_ref(), sites[0].curvature) else {
            return;
        };
        if sites.iter().all(|site| site.curvature == common) {
            return algebra::add_outer(&mut self.gram, a, a, common);
        }
        shaped(weighted, a.nrows(), a.ncols()).copy_from(a);
        for (i, site) in sites.iter().enumerate() {
            f64::scale(weighted.col_as_slice_mut(i), site.curvature);
        }
        algebra::add_outer(&mut self.gram, weighted.as_ref(), a, 1.0);
    }
}
