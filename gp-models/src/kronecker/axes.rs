//! The higher-order model.

use faer::{Mat, MatRef};
use gp_core::kernel::{Columns, Gradient, Kernel, Rbf};
use gp_core::linalg::{Cholesky, Routines, check_memory, product};
use gp_core::params::{Named, Param, ParamVec, Params};
use gp_core::prior::{LogNormal, Prior};
use gp_core::random::{Rng, normal, seeded, uniform};
use gp_core::rows::serde_rows;
use gp_core::special::LN_SQRT_TAU;
use gp_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::structure::{
    OutputNoise, OutputPrior, OutputRecipe, OutputStructure, default_noise, factor_of,
    pull_back_factor,
};
use super::tensor::to_table;
use super::{KroneckerBuilder, KroneckerGp, seriation};
use crate::model::{DimensionScaledRbf, KernelRecipe};

/// The model that [`HigherOrder`] builds.
pub type HigherOrderGp<K = Rbf<LogNormal>, L = Rbf<LogNormal>, P = LogNormal> =
    KroneckerGp<K, Axes<L, P>>;

/// An array of outputs at every point (Zhe, Xing and Kirby 2019). Choose it for images, fields and
/// other grids of hundreds or thousands of outputs: an evaluation costs `O(Σ s³ + n m Σ s)` for axes
/// of sizes `s`, the points' included.
///
/// The covariance is `K ⊗ K₀ ⊗ K₁ ⊗ … + noise · I`, where `Kₐ` is a kernel on one learned point for
/// each index of axis `a`. A row of `y` is one array, flattened with its last axis fastest. All
/// outputs share one standardisation.
///
/// ```
/// use gp_models::prelude::*;
///
/// let x: Vec<f64> = (0..8).map(|i| f64::from(i) / 7.0).collect();
/// let image = |x: &f64| (0..12).map(|k| (x + f64::from(k / 4) - 0.3 * f64::from(k % 4)).sin()).collect();
/// let y: Vec<Vec<f64>> = x.iter().map(image).collect();
/// let gp = HigherOrder::new([3, 4]).builder().fit(&x, &y)?;
/// assert!((gp.predict(&[0.5])?.mean()[0] - 0.5_f64.sin()).abs() < 0.05);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct HigherOrder<R = DimensionScaledRbf, P = LogNormal> {
    layout: Layout,
    kernels: Vec<R>,
    noise: Param<P>,
}

#[derive(Clone, Debug)]
struct Layout {
    shape: Vec<usize>,
    latent_dims: Vec<usize>,
    init: LatentInit,
    learn: bool,
    seed: u64,
}

/// Where the latent points of a [`HigherOrder`] model start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LatentInit {
    /// Indices whose slices of the data are alike start near each other: the first column is the
    /// distance along a short path through the slices, from 0 to 1. Any others are uniform draws
    /// from `[0, 0.1)`. There is no prior.
    ///
    /// A fit cannot change the order of points on a line, so this finds a far better one than
    /// random points do, whether or not the indices have an order of their own.
    #[default]
    Similarity,
    /// Uniform draws from `[0, 1)`, sorted in the first column, with no prior.
    Uniform,
    /// Each column is drawn from `N(0, C)`, which stays its prior. `C` is the axis's starting kernel
    /// on evenly spaced points of `[0, 1]`, plus `1e-4 I`.
    Gp,
    /// Evenly spaced points of `[0, 1]` in the first column and uniform draws in any others, with no
    /// prior.
    Grid,
}

impl HigherOrder {
    /// The model of arrays of this shape, with one latent dimension an axis.
    pub fn new(shape: impl Into<Vec<usize>>) -> Self {
        let (shape, init) = (shape.into(), LatentInit::default());
        let (kernels, latent_dims) = (vec![DimensionScaledRbf; shape.len()], vec![1; shape.len()]);
        let layout = Layout { shape, latent_dims, init, learn: true, seed: 0 };
        Self { layout, kernels, noise: default_noise() }
    }
}

impl<R, P> HigherOrder<R, P> {
    /// The dimension of each axis's latent points.
    pub fn latent_dims(mut self, dims: impl Into<Vec<usize>>) -> Self {
        self.layout.latent_dims = dims.into();
        self
    }

    /// Where the latent points start.
    pub fn latent_init(mut self, init: LatentInit) -> Self {
        self.layout.init = init;
        self
    }

    /// Whether a fit moves the latent points, as it does by default.
    pub fn learn_latents(mut self, learn: bool) -> Self {
        self.layout.learn = learn;
        self
    }

    /// Seeds the random part of the latent points. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.layout.seed = seed;
        self
    }

    /// Replaces the kernel of each axis. `Either` gives kernels of different kinds one type.
    pub fn latent_kernels<S: KernelRecipe>(self, kernels: impl Into<Vec<S>>) -> HigherOrder<S, P> {
        HigherOrder { layout: self.layout, kernels: kernels.into(), noise: self.noise }
    }

    /// The start, bounds and prior of the noise variance.
    pub fn noise<Q: Prior>(self, noise: Param<Q>) -> HigherOrder<R, Q> {
        HigherOrder { layout: self.layout, kernels: self.kernels, noise }
    }

    /// The builder, with the default kernel of `SingleTaskGp` over the points.
    pub fn builder(self) -> KroneckerBuilder<DimensionScaledRbf, Self> {
        KroneckerBuilder::of(DimensionScaledRbf, self)
    }
}

impl<R: KernelRecipe, P: Prior + Clone> OutputRecipe for HigherOrder<R, P> {
    type Structure = Axes<R::Kernel, P>;

    fn structure_for(self, z: MatRef<'_, f64>) -> Result<Self::Structure> {
        let Layout { shape, latent_dims, init, learn, seed } = self.layout;
        Error::check_size("latent_dims", "entries", shape.len(), latent_dims.len())?;
        Error::check_size("latent_kernels", "entries", shape.len(), self.kernels.len())?;
        check_shape(shape.iter().copied().zip(latent_dims.iter().copied()), z.ncols())?;
        let mut axes = Axes { latent_kernel: Vec::new(), latent: Vec::new(), noise: self.noise };
        let (rng, table) = (&mut seeded(seed), to_table(z));
        let mut faster = table.len();
        for ((size, width), recipe) in shape.into_iter().zip(latent_dims).zip(self.kernels) {
            let kernel = recipe.kernel_for(width)?;
            kernel.validate()?;
            kernel.roles(width)?;
            faster /= size;
            let alike = || seriation::places(&table, faster, size);
            let mut latent = LatentPoints::draw(&kernel, (size, width), init, &alike, rng)?;
            if !learn {
                latent.points = latent.points.frozen();
            }
            axes.latent_kernel.push(kernel);
            axes.latent.push(latent);
        }
        Ok(axes)
    }
}

/// Checks the size and latent dimension of each axis.
fn check_shape(axes: impl ExactSizeIterator<Item = (usize, usize)>, outputs: usize) -> Result<()> {
    if axes.len() == 0 {
        return Err(Error::option("shape", "it needs at least one axis"));
    }
    let mut entries = 1_usize;
    for (size, width) in axes {
        if size == 0 || width == 0 {
            let option = if size == 0 { "shape" } else { "latent_dims" };
            return Err(Error::option(option, "every entry must be at least 1"));
        }
        entries = entries.saturating_mul(size);
        let numbers = (size as u128).saturating_mul(8 * (size as u128 + width as u128));
        check_memory::<f64>("an axis's covariance", numbers, "split the axis in two")?;
    }
    Error::check_size("y", "columns", entries, outputs)
}

/// The latent points of one axis.
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
#[params(transparent, joint_prior = Self::add_gp_prior)]
pub struct LatentPoints {
    #[param(flatten)]
    points: ParamVec,
    #[param(skip)]
    width: usize,
    /// The covariance of each column's prior; empty if there is none.
    #[param(skip)]
    #[serde(with = "serde_rows")]
    covariance: Mat<f64>,
}

impl LatentPoints {
    fn draw(
        kernel: &impl Kernel,
        (size, width): (usize, usize),
        init: LatentInit,
        alike: &dyn Fn() -> Vec<f64>,
        rng: &mut Rng,
    ) -> Result<Self> {
        let spaced = |i: usize| i as f64 / (size - 1).max(1) as f64;
        let mut covariance = Mat::new();
        let points = match init {
            LatentInit::Similarity => {
                let places = alike();
                Mat::from_fn(
                    size,
                    width,
                    |i, j| if j == 0 { places[i] } else { 0.1 * uniform(rng) },
                )
            }
            LatentInit::Uniform => {
                let mut points = Mat::from_fn(size, width, |_, _| uniform(rng));
                points.col_as_slice_mut(0).sort_by(f64::total_cmp);
                points
            }
            LatentInit::Grid => {
                Mat::from_fn(size, width, |i, j| if j == 0 { spaced(i) } else { uniform(rng) })
            }
            LatentInit::Gp => {
                covariance =
                    factor_of(kernel, Mat::from_fn(size, width, |i, _| spaced(i)).as_ref())?;
                (0..size).for_each(|i| covariance[(i, i)] += 1e-4);
                let root = Cholesky::of(covariance.as_ref())?.0.to_matrix();
                product(root.as_ref(), Mat::from_fn(size, width, |_, _| normal(rng)).as_ref())
            }
        };
        Ok(Self { points: Param::real(to_table(points.transpose())), width, covariance })
    }

    /// The points, a row for each index of the axis.
    pub fn points(&self) -> MatRef<'_, f64> {
        let values = self.points.values();
        let size = values.len() / self.width.max(1);
        MatRef::from_row_major_slice(&values[..size * self.width], size, self.width)
    }

    fn add_gp_prior(&self, gradient: &mut [f64]) -> f64 {
        let (points, size) = (self.points(), self.covariance.nrows());
        if size == 0 {
            return 0.0;
        }
        let fits = self.covariance.shape() == (points.nrows(), points.nrows());
        let Some(Ok((root, _))) = fits.then(|| Cholesky::of(self.covariance.as_ref())) else {
            return f64::NEG_INFINITY;
        };
        let each = -0.5 * root.log_determinant() - size as f64 * LN_SQRT_TAU;
        points.col_iter().enumerate().fold(0.0, |total, (j, column)| {
            let mut column: Vec<_> = column.iter().copied().collect();
            root.solve_lower(&mut column);
            let misfit = f64::dot(&column, &column);
            root.solve_upper(&mut column);
            (0..size).for_each(|i| gradient[i * self.width + j] -= column[i]);
            total + each - 0.5 * misfit
        })
    }
}

/// The outputs of a [`HigherOrderGp`].
#[derive(Clone, Debug, Params, Serialize, Deserialize)]
pub struct Axes<L = Rbf<LogNormal>, P = LogNormal> {
    /// The kernel of each axis.
    pub latent_kernel: Vec<L>,
    /// The points of each axis, row by row in the flat order.
    pub latent: Vec<LatentPoints>,
    /// The noise variance of every entry.
    pub noise: Param<P>,
}

impl<L: Kernel, P: Prior + Clone> OutputStructure for Axes<L, P> {
    const KIND: &'static str = "higher_order";
    const TITLE: &'static str = "Higher-order GP";

    fn check(&self, _: Columns<'_>, outputs: usize) -> Result<()> {
        Error::check_size("latent_kernel", "entries", self.latent.len(), self.latent_kernel.len())?;
        check_shape(self.latent.iter().map(|latent| latent.points().shape()), outputs)?;
        for (kernel, latent) in self.latent_kernel.iter().zip(&self.latent) {
            let (size, width) = latent.points().shape();
            Error::check_size("latent", "entries", size * width, latent.count())?;
            Error::check_computed("prior of the latent points", &[latent.log_prior()])?;
            kernel.roles(width)?;
        }
        Ok(())
    }

    fn prior(&self) -> Result<OutputPrior> {
        let axes = self.latent_kernel.iter().zip(&self.latent);
        let factors = axes.map(|(kernel, latent)| factor_of(kernel, latent.points()));
        let noise = OutputNoise::Level(self.noise.value());
        Ok(OutputPrior { factors: factors.collect::<Result<_>>()?, noise, mean: Vec::new() })
    }

    fn pull_back(&self, by: &OutputPrior, gradient: &mut [f64]) -> Result<()> {
        let (mut by_kernels, mut rest) = gradient.split_at_mut(self.latent_kernel.count());
        for ((kernel, latent), by) in self.latent_kernel.iter().zip(&self.latent).zip(&by.factors) {
            let by_kernel = by_kernels.split_off_mut(..kernel.count());
            let sink = Gradient::new(by_kernel, rest.split_off_mut(..latent.count()), latent.width);
            pull_back_factor(kernel, latent.points(), by.as_ref(), sink)?;
        }
        rest[0] += by.noise.by_level();
        Ok(())
    }

    /// With far too little noise, the first steps scatter the latent points to explain it.
    fn noisier(&self) -> Option<Self> {
        let noise = self.noise.clone().starting_at(4.0 * self.noise.value());
        let allowed =
            !noise.settings().is_frozen(0) && noise.value() <= noise.settings().bounds().1;
        allowed.then(|| Self { noise, ..self.clone() })
    }
}

impl<K: Kernel, L: Kernel, P: Prior + Clone> HigherOrderGp<K, L, P> {
    /// The shape of the whole array at each point.
    pub fn output_shape(&self) -> Vec<usize> {
        self.readout.own.iter().map(Mat::nrows).collect()
    }
}
