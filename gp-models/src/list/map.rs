use std::collections::BTreeMap;

use gp_core::Result;

use super::model_list::joint_signature;
use crate::model::{Import, NamedState, Persist, Transfer};

/// Models by name. They need nothing in common and have no joint posterior; the map saves and
/// loads as one file.
///
/// ```
/// use gp_models::prelude::*;
///
/// let mut models = ModelMap::new();
/// models.insert("yield".into(), SingleTaskGp::fit(&[0.0, 0.4, 1.0], &[0.0, 1.0, 0.5])?);
/// models.insert("cost".into(), SingleTaskGp::fit(&[[1.0, 2.0], [3.0, 1.0]], &[5.0, 8.0])?);
/// let loaded = ModelMap::<SingleTaskGp>::from_json(&models.to_json()?)?;
/// assert_eq!(loaded["cost"].input_width(), 2);
/// # Ok::<(), gp_models::Error>(())
/// ```
pub type ModelMap<M> = BTreeMap<String, M>;

impl<M: Persist> Persist for ModelMap<M> {
    type State = BTreeMap<String, M::State>;
    const KIND: &'static str = "map";

    fn state(&self) -> Self::State {
        self.iter().map(|(name, model)| (name.clone(), model.state())).collect()
    }

    fn signature(state: &Self::State) -> String {
        joint_signature::<M>(state.values())
    }

    fn restore(state: Self::State) -> Result<Self> {
        state.into_iter().map(|(name, state)| Ok((name, M::restore(state)?))).collect()
    }
}

/// The names of a model's values have its own name as their prefix.
impl<M: Transfer> Transfer for ModelMap<M> {
    fn export(&self, prefix: &str, state: &mut NamedState) {
        self.iter().for_each(|(name, model)| model.export(&format!("{prefix}{name}."), state));
    }

    fn import(&self, prefix: &str, source: &mut Import<'_>) -> Result<Self> {
        let import = |(name, model): (&String, &M)| {
            Ok((name.clone(), model.import(&format!("{prefix}{name}."), source)?))
        };
        self.iter().map(import).collect()
    }
}
