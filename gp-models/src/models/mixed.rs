use gp_core::Result;
use gp_core::kernel::{Categorical, Either, Kernel, Product, Rbf, Scale, Select, Sum};
use gp_core::prior::LogNormal;
use gp_core::rows::resolve_indices;

use crate::exact::{Gp, GpBuilder};
use crate::model::{DimensionScaledRbf, KernelRecipe};

/// The kernel that [`Mixed`] makes from a kernel `K` of the continuous columns: the first choice
/// if there are any, else the second.
pub type MixedKernel<K = Rbf<LogNormal>> = Either<
    Sum<
        Scale<Sum<Select<K>, Scale<Select<Categorical>>>>,
        Scale<Product<Select<K>, Select<Categorical>>>,
    >,
    Scale<Select<Categorical>>,
>;

/// The model that [`Mixed`] builds.
pub type MixedGp<K = Rbf<LogNormal>> = Gp<MixedKernel<K>>;

/// A model of categorical and continuous columns together. Choose it when some columns are codes
/// without an order, such as a solvent or an optimiser's name.
///
/// With `R` a kernel of the continuous columns and `C` a [`Categorical`] one, the kernel is
/// `s₁ (R + s₂ C) + s₃ R C`: effects of each kind alone, and their interaction. Each occurrence has
/// its own parameters. Without continuous columns it is `s C`.
///
/// Only continuous columns are normalised. A code that is not in the data is a new category.
///
/// ```
/// use gp_models::prelude::*;
///
/// // A temperature and a solvent.
/// let x = [[20.0, 0.0], [60.0, 0.0], [90.0, 0.0], [30.0, 1.0], [70.0, 1.0], [50.0, 2.0]];
/// let gp: MixedGp = Mixed::new([1]).builder().fit(&x, &[0.2, 0.5, 0.6, 1.3, 1.6, 0.1])?;
/// let p = gp.predict(&[[55.0, 0.0], [55.0, 1.0]])?;
/// assert!(p.mean()[0] < p.mean()[1]);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Mixed<R = DimensionScaledRbf> {
    categorical: Vec<isize>,
    continuous: R,
}

impl Mixed {
    /// The model in which these columns are `categorical`; a negative one counts from the end.
    pub fn new(categorical: impl Into<Vec<isize>>) -> Self {
        Self { categorical: categorical.into(), continuous: DimensionScaledRbf }
    }
}

impl<R: KernelRecipe> Mixed<R> {
    /// Replaces the dimension-scaled RBF. `kernel` sees the continuous columns, ascending.
    pub fn continuous_kernel<S: KernelRecipe>(self, kernel: S) -> Mixed<S> {
        Mixed { categorical: self.categorical, continuous: kernel }
    }

    /// The builder with this kernel, and otherwise the defaults of [`Gp::builder`].
    pub fn builder(self) -> GpBuilder<Self> {
        Gp::builder().kernel(self)
    }
}

impl<R: KernelRecipe> KernelRecipe for Mixed<R> {
    type Kernel = MixedKernel<R::Kernel>;

    fn kernel_for(self, width: usize) -> Result<Self::Kernel> {
        let codes = resolve_indices("categorical", &self.categorical, width)?;
        let numbers: Vec<_> = (0..width).filter(|column| !codes.contains(column)).collect();
        let categorical = Categorical::ard(codes.len())
            .map_lengthscale(|lengthscale| lengthscale.bounded(1e-6, f64::INFINITY))
            .on(codes);
        if numbers.is_empty() {
            return Ok(Either::Right(Scale::new(categorical)));
        }
        let continuous = self.continuous.kernel_for(numbers.len())?.on(numbers);
        let apart = Scale::new(continuous.clone() + Scale::new(categorical.clone()));
        Ok(Either::Left(apart + Scale::new(continuous * categorical)))
    }
}
