use gp_core::Result;
use gp_core::rows::Rows;

use super::{Model, Observations};

/// Adding observations with the parameters and transforms frozen. The result equals a direct solve
/// on the joined data; an exact model pays `O(n² k)` for `k` rows.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot be conditioned on new outcomes")]
pub trait Condition: Model + Clone {
    /// Adds `new` in place. An error leaves the model as it was.
    ///
    /// A model with known noise needs their variances.
    fn absorb(&mut self, new: &Observations<'_>) -> Result<()>;

    /// A copy with `new` added.
    fn conditioned(&self, new: &Observations<'_>) -> Result<Self> {
        let mut model = self.clone();
        model.absorb(new)?;
        Ok(model)
    }

    /// [`Self::absorb`] for plain rows and outcomes.
    fn observe(&mut self, x: impl Rows, y: impl Rows) -> Result<()> {
        self.absorb(&Observations::new(&x, &y)?)
    }

    /// [`Self::conditioned`] for plain rows and outcomes.
    fn condition_on(&self, x: impl Rows, y: impl Rows) -> Result<Self> {
        self.conditioned(&Observations::new(&x, &y)?)
    }
}
