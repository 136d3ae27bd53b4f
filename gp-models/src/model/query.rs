use faer::{Mat, MatRef};
use gp_core::rows::{Rows, check_variances, resolve_indices};
use gp_core::{Error, Result};

/// What a posterior adds to the latent function.
#[derive(Clone, Debug, Default)]
pub enum ObservationNoise {
    /// Nothing.
    #[default]
    Off,
    /// The inferred noise, or the mean of the known training variances.
    On,
    /// These variances, on the user's scale: a column for each of the model's outputs, and a row
    /// for each point or one for all.
    Given(Mat<f64>),
}

/// Options of a prediction. The default is the latent function, for all outputs.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// The outputs wanted, in order; a negative index counts from the end.
    pub outputs: Option<Vec<isize>>,
    /// The observation noise.
    pub noise: ObservationNoise,
}

impl Query {
    /// The latent function.
    pub fn latent() -> Self {
        Self::default()
    }

    /// New observations, with the model's own noise.
    pub fn noisy() -> Self {
        Self { outputs: None, noise: ObservationNoise::On }
    }

    /// New observations with these noise variances; see [`ObservationNoise::Given`].
    pub fn with_noise(variances: impl Rows) -> Result<Self> {
        let noise = ObservationNoise::Given(variances.table("noise")?.view().to_owned());
        Ok(Self { outputs: None, noise })
    }

    /// Only these outputs, in this order.
    pub fn outputs(self, outputs: impl Into<Vec<isize>>) -> Self {
        Self { outputs: Some(outputs.into()), ..self }
    }

    /// The outputs wanted of a model that has `count`.
    pub fn chosen(&self, count: usize) -> Result<Vec<usize>> {
        match &self.outputs {
            Some(outputs) => resolve_indices("outputs", outputs, count),
            None => Ok((0..count).collect()),
        }
    }

    /// Any given variances, checked and repeated to `points x outputs`.
    pub fn given_noise(&self, points: usize, outputs: usize) -> Result<Option<MatRef<'_, f64>>> {
        let ObservationNoise::Given(given) = &self.noise else { return Ok(None) };
        given.checked("noise", outputs)?;
        check_variances("noise", given.as_ref())?;
        if given.nrows() == 1 {
            return Ok(Some(MatRef::from_repeated_row(given.row(0), points)));
        }
        Error::check_size("noise", "rows", points, given.nrows())?;
        Ok(Some(given.as_ref()))
    }
}
