//! The normal distributions inside a posterior.

use faer::{Mat, MatRef};
use gp_core::transform::OutcomeMap;
use gp_core::{Error, Result};

use super::{List, Posterior};

/// A multivariate normal, with each entry's way to the user's scale and its rounding error.
pub(crate) struct Normal<'m> {
    latent: Posterior<'m>,
    pub(crate) maps: Vec<OutcomeMap>,
    pub(crate) rounding: Vec<f64>,
}

impl<'m> Normal<'m> {
    /// One for each member of a mixture, or else one.
    pub(crate) fn all_of(posterior: Posterior<'m>) -> Result<Vec<Self>> {
        let Posterior::Mixture(mixture) = posterior else { return Ok(vec![Self::of(posterior)?]) };
        let members = mixture.members.into_iter().map(Self::all_of).collect::<Result<Vec<_>>>()?;
        Ok(members.into_iter().flatten().collect())
    }

    fn of(posterior: Posterior<'m>) -> Result<Self> {
        let (len, outputs) = (posterior.len(), posterior.outputs());
        let (latent, maps) = match posterior {
            Posterior::Gaussian(latent) => (latent, vec![OutcomeMap::IDENTITY; len]),
            Posterior::Transformed(transformed) => (transformed.latent, transformed.maps),
            Posterior::List(List { members, places }) => {
                let (mut maps, mut rounding) = (vec![OutcomeMap::IDENTITY; len], vec![0.0; len]);
                let mut latents = Vec::new();
                for (member, places) in members.into_iter().zip(&places) {
                    let own = Self::of(member)?;
                    for j in 0..own.maps.len() {
                        let entry = j / places.len() * outputs + places[j % places.len()];
                        (maps[entry], rounding[entry]) = (own.maps[j], own.rounding[j]);
                    }
                    latents.push(own.latent);
                }
                let latent = Posterior::List(List { members: latents, places });
                return Ok(Self { latent, maps, rounding });
            }
            Posterior::Mixture(_) | Posterior::Ensemble(_) => {
                let problem = "an ensemble, or mixtures of unequal sizes, cannot be conditioned";
                return Err(Error::option("model", problem));
            }
        };
        Ok(Self { rounding: latent.rounding.to_vec(), latent: latent.into(), maps })
    }

    /// The numbers of points and outputs.
    pub(crate) fn shape(&self) -> (usize, usize) {
        self.latent.inner().shape()
    }

    /// The mean and the covariance, before the maps.
    pub(crate) fn moments(&self) -> Result<(Vec<f64>, Mat<f64>)> {
        Ok((self.latent.mean()?, self.latent.covariance()?))
    }

    /// Adds the derivatives by the query to `by_x`, from those by [`Self::moments`].
    pub(crate) fn pull_back(
        &self,
        by_mean: &[f64],
        by_covariance: MatRef<'_, f64>,
        by_x: &mut [f64],
    ) -> Result<()> {
        self.latent.inner().pull_back_moments(by_mean, Some(by_covariance), by_x)
    }
}
