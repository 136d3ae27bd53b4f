use faer::MatRef;
use gp_core::kernel::Role;
use gp_core::prior::LogNormal;
use gp_core::rows::check_indices;
use gp_core::transform::{InputTransforms, Warp};
use gp_core::{Error, Result};

/// A [`Warp`] of the unit interval that follows all other input transforms, with a
/// `LogNormal(0, √0.1)` prior on each concentration. Each member has its own.
///
/// The model is constant beyond that interval, so give the builder the search space as its bounds.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Warping {
    columns: Option<Vec<usize>>,
    warp: Warp,
}

impl Warping {
    /// Warps every continuous column.
    pub fn all() -> Self {
        Self::default()
    }

    /// Warps these continuous columns. An empty list warps none.
    pub fn on(columns: impl Into<Vec<usize>>) -> Self {
        Self { columns: Some(columns.into()), ..Self::default() }
    }

    /// Keeps inputs this far inside the unit interval. The default is 1e-7.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { warp: self.warp.epsilon(epsilon), ..self }
    }

    /// `chain`, which was learned from `x` and gives columns with these `roles`, then the warp.
    pub(crate) fn after(
        &self,
        chain: InputTransforms,
        roles: &[Role],
        x: MatRef<'_, f64>,
    ) -> Result<InputTransforms> {
        let continuous = |j: &usize| roles[*j] == Role::Continuous;
        let all = || (0..roles.len()).filter(continuous).collect();
        let columns: Vec<usize> = self.columns.clone().unwrap_or_else(all);
        if columns.is_empty() {
            return Ok(chain);
        }
        check_indices("warping", &columns, roles.len())?;
        if let Some(j) = columns.iter().find(|j| !continuous(j)) {
            return Err(Error::option("warping", format!("column {j} is not continuous")));
        }
        let warp = self.warp.clone().bounds(vec![(0.0, 1.0); columns.len()]).on(columns);
        let mut steps = chain.steps().to_vec();
        steps.push(warp.with_prior(LogNormal::new(0.0, 0.1_f64.sqrt())).into());
        InputTransforms::learn(steps, x)
    }
}
