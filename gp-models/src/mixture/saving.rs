//! Saving a mixture, with the data that its members share written once.

use gp_core::Result;
use serde::de::{DeserializeOwned, Error as _};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::MixtureModel;
use crate::model::{Model, Persist};

/// Stands for the list in the same field of the first member.
const AS_FIRST: &str = "as in the first member";
/// Shorter lists are easier to read in place.
const SHORTEST_SHARED: usize = 6;

/// What a file holds of a [`MixtureModel`] whose members have the state `S`: a list of them, in
/// which a long list that equals the first member's is replaced by a note saying so.
#[derive(Clone, Debug)]
pub struct MixtureState<S>(Vec<S>);

/// Calls `change` on each field of `own`, at any depth, that is a list in `first`.
fn each_list(own: &mut Value, first: &Value, change: fn(&mut Value, &[Value])) {
    match (own, first) {
        (Value::Object(own), Value::Object(first)) => {
            for (name, own) in own {
                first.get(name).into_iter().for_each(|first| each_list(own, first, change));
            }
        }
        (own, Value::Array(first)) => change(own, first),
        _ => {}
    }
}

fn abbreviate(own: &mut Value, first: &[Value]) {
    if first.len() >= SHORTEST_SHARED && own.as_array().is_some_and(|own| own == first) {
        *own = AS_FIRST.into();
    }
}

fn expand(own: &mut Value, first: &[Value]) {
    if own == AS_FIRST {
        *own = first.into();
    }
}

impl<S: Serialize> Serialize for MixtureState<S> {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        let mut members = Vec::new();
        for member in &self.0 {
            let mut own = serde_json::to_value(member).map_err(Z::Error::custom)?;
            members.first().into_iter().for_each(|first| each_list(&mut own, first, abbreviate));
            members.push(own);
        }
        members.serialize(serializer)
    }
}

impl<'de, S: DeserializeOwned> Deserialize<'de> for MixtureState<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let members = Vec::<Value>::deserialize(deserializer)?;
        let first = members.first().cloned().unwrap_or_default();
        let read = |mut own: Value| {
            each_list(&mut own, &first, expand);
            S::deserialize(own).map_err(D::Error::custom)
        };
        members.into_iter().map(read).collect::<Result<_, _>>().map(Self)
    }
}

impl<M: Model + Persist> Persist for MixtureModel<M> {
    type State = MixtureState<M::State>;
    const KIND: &'static str = "mixture";

    fn state(&self) -> Self::State {
        MixtureState(self.members.iter().map(M::state).collect())
    }

    fn signature(MixtureState(members): &Self::State) -> String {
        let mut signatures: Vec<_> = members.iter().map(M::signature).collect();
        signatures.dedup();
        format!("{}: {}", M::KIND, signatures.join("; "))
    }

    fn restore(MixtureState(members): Self::State) -> Result<Self> {
        Self::new(members.into_iter().map(M::restore).collect::<Result<_>>()?)
    }
}
