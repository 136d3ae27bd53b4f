use gp_core::{Error, Result};

use super::Posterior;

impl Posterior<'_> {
    /// Reads the same entries as having this many outputs for each point. Lists and ensembles
    /// cannot be regrouped.
    pub fn regrouped(self, outputs: usize) -> Result<Self> {
        match self {
            _ if outputs == self.outputs() => Ok(self),
            Self::Gaussian(gaussian) => gaussian.regrouped(outputs).map(Self::Gaussian),
            Self::Transformed(mut transformed) => {
                transformed.latent = transformed.latent.regrouped(outputs)?;
                Ok(Self::Transformed(transformed))
            }
            Self::Mixture(mixture) => {
                let members = mixture.members.into_iter().map(|member| member.regrouped(outputs));
                Self::mixture(members.collect::<Result<_>>()?)
            }
            _ => Err(Error::option("posterior", "a list or an ensemble cannot be regrouped")),
        }
    }
}
