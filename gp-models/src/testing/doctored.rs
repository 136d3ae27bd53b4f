//! Damaged files must not bring a model down.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use faer::MatRef;
use serde_json::{Value, json};

use crate::model::{Model, Persist, Predict};

/// Changes each field of the saved `text` in turn to something extreme. Loading the result, and
/// predicting at `x` if it loads, may fail but must not panic.
#[track_caller]
pub(super) fn check_doctored<M: Model + Persist>(text: &str, x: MatRef<'_, f64>) {
    let (file, mut pointers) = (serde_json::from_str::<Value>(text).unwrap(), Vec::new());
    collect(&file["state"], "/state", &mut BTreeSet::new(), &mut pointers);
    let mut panics = Vec::new();
    for pointer in pointers {
        for replacement in replacements(file.pointer(&pointer).unwrap()) {
            let mut doctored = file.clone();
            *doctored.pointer_mut(&pointer).unwrap() = replacement.clone();
            let attempt = || {
                M::from_json(&doctored.to_string())
                    .map(|model| (model.predict(x).is_ok(), model.posterior(x).is_ok()))
            };
            if catch_unwind(AssertUnwindSafe(attempt)).is_err() {
                panics.push(format!("{pointer} = {replacement:.60}"));
            }
        }
    }
    assert!(panics.is_empty(), "these changes to the file panic:\n{}", panics.join("\n"));
}

/// Lists the JSON pointers below `value`, taking the first item of a list for all that are like it.
fn collect(value: &Value, pointer: &str, seen: &mut BTreeSet<String>, pointers: &mut Vec<String>) {
    if seen.insert(pointer.replace(|c: char| c.is_ascii_digit(), "")) {
        pointers.push(pointer.to_owned());
    }
    let mut descend = |key: &dyn std::fmt::Display, child| {
        collect(child, &format!("{pointer}/{key}"), seen, pointers)
    };
    match value {
        Value::Array(items) => {
            items.iter().take(4).enumerate().for_each(|(index, item)| descend(&index, item))
        }
        Value::Object(fields) => fields.iter().for_each(|(key, field)| descend(key, field)),
        _ => {}
    }
}

fn replacements(value: &Value) -> Vec<Value> {
    match value {
        Value::Bool(flag) => vec![json!(!flag)],
        Value::Number(number) => match number.as_u64() {
            Some(count) => vec![json!(0), json!(count + 1), json!(1_u64 << 40), json!(u64::MAX)],
            None => vec![json!(0.0), json!(-1.0), json!(1e308)],
        },
        Value::Array(items) if !items.is_empty() => {
            vec![
                json!([]),
                json!(items[1..]),
                json!([&items[..], &items[..1]].concat()),
                Value::Null,
            ]
        }
        _ => vec![Value::Null],
    }
}
