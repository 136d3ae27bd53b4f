use std::f64::consts::LN_2;

use gp_core::Result;
use gp_core::fit::{Adam, Fit};
use gp_core::kernel::{Matern52, Scale};
use gp_core::likelihood::Noise;
use gp_core::mean::ConstantMean;
use gp_core::params::Coordinate::Softplus;
use gp_core::params::Param;
use gp_core::prior::NoPrior;

use crate::exact::{Gp, GpBuilder};
use crate::model::{Configure, KernelRecipe};

/// The model that [`Nubo`] builds.
pub type NuboGp = Gp<Scale<Matern52>, ConstantMean, Noise<NoPrior>>;

/// NUBO's model. Choose it to reproduce NUBO's numbers.
///
/// It is a scaled Matérn 5/2 with a constant mean, no priors and no transforms, fitted by 200
/// steps of Adam on softplus coordinates.
///
/// ```
/// use gp_models::prelude::*;
///
/// let gp: NuboGp = Nubo::builder().fit(&[0.0, 0.3, 0.6, 1.0], &[0.1, 0.9, 0.4, -0.7])?;
/// assert_eq!(gp.report().iterations, 200);
/// # Ok::<(), gp_models::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Nubo;

impl Nubo {
    /// The builder with NUBO's defaults.
    pub fn builder() -> GpBuilder<Self, ConstantMean, Noise<NoPrior>> {
        let fit = Fit::default().optimizer(Adam::default());
        Gp::builder()
            .kernel(Self)
            .likelihood(Self::noise())
            .raw_inputs()
            .raw_outcomes()
            .fit_options(fit)
    }

    /// NUBO's noise, `1e-4 + softplus ρ`. To infer it on top of known variances, pass
    /// `Nubo::noise().added_to_known()` as the likelihood.
    pub fn noise() -> Noise<NoPrior> {
        Noise::new(
            Param::positive(1e-4 + LN_2).bounded(1e-4, f64::INFINITY).in_coordinate(Softplus),
        )
    }
}

impl KernelRecipe for Nubo {
    type Kernel = Scale<Matern52>;

    fn kernel_for(self, width: usize) -> Result<Self::Kernel> {
        let matern = Matern52::ard(width).map_lengthscale(|l| l.in_coordinate(Softplus));
        Ok(Scale::new(matern).map_outputscale(|scale| scale.in_coordinate(Softplus)))
    }
}
