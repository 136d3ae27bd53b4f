use gp_core::kernel::{
    Downsampling, Either, ExponentialDecay, Kernel, LinearTruncatedFidelity, Product, ProductOf,
    Profile, Rbf, Scale, Select, Stationary, WithFidelities, profile,
};
use gp_core::prior::{Gamma, LogNormal};
use gp_core::rows::resolve_indices;
use gp_core::{Error, Result};

use crate::exact::{Gp, GpBuilder};
use crate::model::{DimensionScaledRbf, KernelRecipe};

/// The kernel that [`MultiFidelity`] makes with the profile `F`.
pub type MultiFidelityKernel<F = profile::Matern52> = WithFidelities<
    Scale<
        ProductOf<LinearTruncatedFidelity<Stationary<F, Gamma>, Stationary<F, Gamma>, Gamma>>,
        Gamma,
    >,
>;

/// The model that [`MultiFidelity`] builds.
pub type MultiFidelityGp<F = profile::Matern52> = Gp<MultiFidelityKernel<F>>;

/// The kernel that [`SeparableFidelity`] makes from a kernel `K` of the other columns.
pub type SeparableFidelityKernel<K = Rbf<LogNormal>> = WithFidelities<
    Product<Select<K>, ProductOf<Select<Either<ExponentialDecay<Gamma>, Downsampling<Gamma>>>>>,
>;

/// The model that [`SeparableFidelity`] builds.
pub type SeparableFidelityGp<K = Rbf<LogNormal>> = Gp<SeparableFidelityKernel<K>>;

/// A model of a function and of cheaper, biased approximations to it. Choose it when some columns
/// say how faithful each evaluation was, such as the share of the data or of the iterations used.
///
/// Fidelities lie in `[0, 1]`, where 1 is the real function, and are not normalised. The kernel is
/// a scaled product with one [`LinearTruncatedFidelity`] for each data fidelity, paired with the
/// iteration fidelity if there is one. The output scale has the prior `Gamma(2, 0.15)`. Each
/// power is fixed at 1; see [`Self::learned_power`]. [`Self::separable`] is the other form.
///
/// ```
/// use gp_models::prelude::*;
///
/// // Many cheap runs, which are too high by `1 - fidelity`, and two at full fidelity.
/// let x: Vec<_> = (0..12).map(|i| [f64::from(i), if i % 7 == 2 { 1.0 } else { 0.3 }]).collect();
/// let y: Vec<_> = x.iter().map(|[x, fidelity]| (0.5 * x).sin() + 1.0 - fidelity).collect();
/// let gp: MultiFidelityGp = MultiFidelity::new([-1]).builder().fit(&x, &y)?;
/// assert!((gp.predict(&[[6.0, 1.0]])?.mean()[0] - 3_f64.sin()).abs() < 0.2);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct MultiFidelity<F = profile::Matern52> {
    fidelities: Fidelities,
    profile: F,
    fixed_power: Option<u32>,
}

/// The form of [`MultiFidelity`] in which fidelity only rescales the covariance: a kernel of the
/// other columns, times an [`ExponentialDecay`] for the iteration fidelity and a [`Downsampling`]
/// for each data fidelity, all of whose parameters have the prior `Gamma(3, 6)`.
///
/// Choose it to use a kernel of your own, or when the bias is as smooth as the function.
///
/// ```
/// use gp_models::prelude::*;
///
/// let x = [[0.1, 0.2], [0.4, 1.0], [0.6, 0.5], [0.9, 0.2]];
/// let model = MultiFidelity::new([]).iteration_fidelity(1).separable().kernel(Matern32::ard(1));
/// let gp: SeparableFidelityGp<Matern32> = model.builder().fit(&x, &[0.9, 0.2, 0.5, 1.1])?;
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SeparableFidelity<R = DimensionScaledRbf> {
    fidelities: Fidelities,
    kernel: R,
}

#[derive(Clone, Debug)]
struct Fidelities {
    iteration: Option<isize>,
    data: Vec<isize>,
}

impl Fidelities {
    /// The columns, with any iteration fidelity first.
    fn resolve(&self, width: usize) -> Result<Vec<usize>> {
        let listed: Vec<_> = self.iteration.iter().chain(&self.data).copied().collect();
        let columns = resolve_indices("fidelities", &listed, width)?;
        if columns.len() == width {
            return Err(Error::option("fidelities", "at least one column must not be one"));
        }
        Ok(columns)
    }
}

impl MultiFidelity {
    /// The model in which these columns hold the share of the data used; a negative one counts
    /// from the end. There may be none if there is an [iteration fidelity](Self::iteration_fidelity).
    pub fn new(data_fidelities: impl Into<Vec<isize>>) -> Self {
        let fidelities = Fidelities { iteration: None, data: data_fidelities.into() };
        Self { fidelities, profile: profile::Matern52, fixed_power: Some(1) }
    }

    /// Changes to the [separable form](SeparableFidelity), on the same columns.
    pub fn separable(self) -> SeparableFidelity {
        SeparableFidelity { fidelities: self.fidelities, kernel: DimensionScaledRbf }
    }
}

impl<F: Profile> MultiFidelity<F> {
    /// Declares the `column` that holds the share of the iterations run.
    pub fn iteration_fidelity(mut self, column: isize) -> Self {
        self.fidelities.iteration = Some(column);
        self
    }

    /// Replaces the Matérn 5/2 by another `profile`, such as [`profile::Matern32`].
    pub fn profile<G: Profile>(self, profile: G) -> MultiFidelity<G> {
        MultiFidelity { fidelities: self.fidelities, profile, fixed_power: self.fixed_power }
    }

    /// Fixes each power at this positive whole number, where the kernel is positive semi-definite
    /// for any data. The default is 1.
    pub fn fixed_power(self, power: u32) -> Self {
        Self { fixed_power: Some(power), ..self }
    }

    /// Fits each power from 1, under the prior `Gamma(3, 3)`, as BoTorch does. At a fractional
    /// power the kernel is not positive semi-definite, and predicted variances can fall to 0.
    pub fn learned_power(self) -> Self {
        Self { fixed_power: None, ..self }
    }

    /// The builder with this kernel, and otherwise the defaults of [`Gp::builder`].
    pub fn builder(self) -> GpBuilder<Self> {
        Gp::builder().kernel(self)
    }
}

impl<F: Profile> KernelRecipe for MultiFidelity<F> {
    type Kernel = MultiFidelityKernel<F>;

    fn kernel_for(self, width: usize) -> Result<Self::Kernel> {
        let columns = self.fidelities.resolve(width)?;
        let (iteration, data) = columns.split_at(columns.len() - self.fidelities.data.len());
        let factors = (0..data.len().max(1)).map(|i| {
            let own: Vec<_> = iteration.iter().chain(data.get(i)).copied().collect();
            LinearTruncatedFidelity::with_profile(width, own, self.profile.clone())
                .with_prior(Gamma::new(3.0, 3.0))
                .map_power(|power| match self.fixed_power {
                    Some(whole) => power.starting_at(whole.into()).frozen(),
                    None => power.starting_at(1.0),
                })
        });
        let scaled = Scale::new(ProductOf::new(factors)).with_prior(Gamma::new(2.0, 0.15));
        Ok(WithFidelities::new(scaled, columns))
    }
}

impl<R: KernelRecipe> SeparableFidelity<R> {
    /// Replaces the dimension-scaled RBF. `kernel` sees the columns that are not fidelities, ascending.
    pub fn kernel<S: KernelRecipe>(self, kernel: S) -> SeparableFidelity<S> {
        SeparableFidelity { fidelities: self.fidelities, kernel }
    }

    /// The builder with this kernel, and otherwise the defaults of [`Gp::builder`].
    pub fn builder(self) -> GpBuilder<Self> {
        Gp::builder().kernel(self)
    }
}

impl<R: KernelRecipe> KernelRecipe for SeparableFidelity<R> {
    type Kernel = SeparableFidelityKernel<R::Kernel>;

    fn kernel_for(self, width: usize) -> Result<Self::Kernel> {
        let (columns, prior) = (self.fidelities.resolve(width)?, Gamma::new(3.0, 6.0));
        let others: Vec<_> = (0..width).filter(|column| !columns.contains(column)).collect();
        let factors = columns.iter().enumerate().map(|(position, &column)| {
            match position == 0 && self.fidelities.iteration.is_some() {
                true => Either::Left(ExponentialDecay::default().with_prior(prior)),
                false => Either::Right(Downsampling::default().with_prior(prior)),
            }
            .on([column])
        });
        let factors = ProductOf::new(factors);
        Ok(WithFidelities::new(self.kernel.kernel_for(others.len())?.on(others) * factors, columns))
    }
}
