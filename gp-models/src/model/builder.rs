use gp_core::fit::Fit;
use gp_core::kernel::{Kernel, Rbf, assert_widths_agree};
use gp_core::likelihood::Likelihood;
use gp_core::mean::Mean;
use gp_core::prior::LogNormal;
use gp_core::rows::Rows;
use gp_core::{Real, Result};

use super::{Model, Observations};
use crate::dataset::SupervisedDataset;
use crate::exact::{ExactEvidence, Gp};

/// An unfitted model: options that become a [`Model`] once they meet data.
pub trait Builder: Sized {
    /// What it builds.
    type Model: Model;

    /// The number of input columns, if the kernel's type fixes it. Array rows of another width
    /// then fail the build:
    ///
    /// ```compile_fail,E0080
    /// use gp_models::{prelude::*, typenum::U6};
    ///
    /// let _ = Gp::builder().kernel(Matern52::fixed::<U6>()).fit([[0.0; 5]], [0.0]);
    /// ```
    const WIDTH: Option<usize> = None;

    /// The model with its hyperparameters fitted to `data`.
    fn fit_to(self, data: &Observations<'_>) -> Result<Self::Model>;

    /// The model on `data` with its hyperparameters as given. Transforms still learn their statistics.
    fn build_on(self, data: &Observations<'_>) -> Result<Self::Model>;

    /// [`Self::fit_to`] for plain rows and outcomes.
    fn fit<X: Rows>(self, x: X, y: impl Rows) -> Result<Self::Model> {
        const { assert_widths_agree(Self::WIDTH, X::WIDTH) };
        self.fit_to(&Observations::new(&x, &y)?)
    }

    /// [`Self::fit_to`] for a data set.
    fn fit_dataset(self, data: &SupervisedDataset) -> Result<Self::Model> {
        self.fit_to(&data.observations())
    }

    /// [`Self::build_on`] for plain rows and outcomes.
    fn build<X: Rows>(self, x: X, y: impl Rows) -> Result<Self::Model> {
        const { assert_widths_agree(Self::WIDTH, X::WIDTH) };
        self.build_on(&Observations::new(&x, &y)?)
    }
}

/// A kernel, or a description of one that waits to learn the number of columns.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel",
    note = "wrap a `Profile` in `Stationary::new(..)` and a `PairFunction` in `Pointwise::new(..)`"
)]
pub trait KernelRecipe {
    /// The kernel that it makes.
    type Kernel: Kernel;

    /// The kernel for transformed rows of `width` columns.
    fn kernel_for(self, width: usize) -> Result<Self::Kernel>;

    /// Groups of columns that the kernel compares with each other, and that default normalisation
    /// therefore gives one range.
    fn comparable_columns(&self) -> Vec<Vec<usize>> {
        Vec::new()
    }

    /// Fits an exact model of this recipe's kernel. One with many maxima may search among them.
    fn maximize<M: Mean, L: Likelihood, T: Real>(
        evidence: ExactEvidence<Self::Kernel, M, L, T>,
        fit: &Fit,
    ) -> Result<Gp<Self::Kernel, M, L, T>> {
        evidence.fit(fit)
    }
}

impl<K: Kernel> KernelRecipe for K {
    type Kernel = K;

    fn kernel_for(self, _: usize) -> Result<K> {
        Ok(self)
    }
}

/// The default kernel: `Rbf::dimension_scaled` on all columns.
#[derive(Clone, Copy, Debug, Default)]
pub struct DimensionScaledRbf;

impl KernelRecipe for DimensionScaledRbf {
    type Kernel = Rbf<LogNormal>;

    fn kernel_for(self, width: usize) -> Result<Self::Kernel> {
        Ok(Rbf::dimension_scaled(width))
    }
}
