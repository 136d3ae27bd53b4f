//! A case's JSON, and conversions between it and the library's types.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use gp_models::faer::{Mat, MatRef};
use gp_models::params::{Named, Params};
use gp_models::prelude::Observations;
use gp_models::serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Results by `expect` key.
pub(super) type Answers = BTreeMap<&'static str, Value>;

#[derive(Clone)]
pub(super) struct Case {
    pub(super) family: String,
    pub(super) config: Value,
    pub(super) data: Value,
    pub(super) params: Value,
    pub(super) query: Value,
    pub(super) expect: Value,
    pub(super) tolerance: Value,
}

impl Case {
    pub(super) fn new(case: Value) -> Result<Self> {
        let family = field(&case, "family")?;
        let [config, data, params, query, expect, tolerance] =
            ["config", "data", "params", "query", "expect", "tolerance"]
                .map(|key| case[key].clone());
        Ok(Self { family, config, data, params, query, expect, tolerance })
    }

    pub(super) fn expects(&self, key: &str) -> bool {
        self.expect.get(key).is_some()
    }

    /// `data.x`, `data.y` and `data.y_var`.
    pub(super) fn training(&self) -> Result<Tables> {
        Tables::read(&self.data, "")
    }

    /// `query.new_x`, `query.new_y` and `query.new_y_var`.
    pub(super) fn new_data(&self) -> Result<Tables> {
        Tables::read(&self.query, "new_")
    }
}

/// The tables that [`Observations`] borrow.
pub(super) struct Tables {
    pub(super) x: Mat<f64>,
    pub(super) y: Mat<f64>,
    pub(super) y_var: Option<Mat<f64>>,
}

impl Tables {
    pub(super) fn read(object: &Value, prefix: &str) -> Result<Self> {
        let [x, y, y_var] = ["x", "y", "y_var"].map(|key| format!("{prefix}{key}"));
        let y_var = object.get(&y_var).map(|_| matrix(object, &y_var)).transpose()?;
        Ok(Self { x: matrix(object, &x)?, y: matrix(object, &y)?, y_var })
    }

    pub(super) fn observations(&self) -> Result<Observations<'_>> {
        Ok(Observations::from_views(
            self.x.as_ref(),
            self.y.as_ref(),
            self.y_var.as_ref().map(Mat::as_ref),
        )?)
    }
}

/// `object[key]` as any type. An absent key is `null`, which suits an `Option`.
pub(super) fn field<T: DeserializeOwned>(object: &Value, key: &str) -> Result<T> {
    serde_json::from_value(object[key].clone()).with_context(|| format!("reading `{key}`"))
}

/// `object[key]`, or `default` if it is absent.
pub(super) fn field_or<T: DeserializeOwned>(object: &Value, key: &str, default: T) -> Result<T> {
    Ok(field::<Option<T>>(object, key)?.unwrap_or(default))
}

/// A list of rows; `null` becomes NaN.
pub(super) fn matrix(object: &Value, key: &str) -> Result<Mat<f64>> {
    let rows: Vec<Vec<Option<f64>>> = field(object, key)?;
    let width = rows.first().map_or(0, Vec::len);
    Ok(Mat::from_fn(rows.len(), width, |i, j| rows[i][j].unwrap_or(f64::NAN)))
}

/// A matrix as a list of rows.
pub(super) fn rows(matrix: MatRef<'_, f64>) -> Value {
    matrix.row_iter().map(|row| row.iter().copied().collect::<Value>()).collect()
}

/// A point-major vector as a list of rows.
pub(super) fn table(values: &[f64], width: usize) -> Value {
    values.chunks(width).map(|row| json!(row)).collect()
}

/// The numbers in nested lists, in order.
pub(super) fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        _ => vec![value.as_f64().unwrap_or(f64::NAN)],
    }
}

/// The next of `values` in the shape of `like`.
pub(super) fn shaped(like: &Value, values: &mut dyn Iterator<Item = f64>) -> Value {
    match like {
        Value::Array(items) => items.iter().map(|item| shaped(item, values)).collect(),
        _ => json!(values.next()),
    }
}

/// A parameter's name in the library as the cases usually spell it.
pub(super) fn usual_name(name: &str) -> String {
    let respell = |segment| match segment {
        "inner" => "base",
        "left" => "0",
        "right" => "1",
        other => other,
    };
    let name = name.split('.').map(respell).collect::<Vec<_>>().join(".");
    name.replace("mean.constant", "mean_constant").replace("likelihood.", "")
}

/// A case's `params`, with the way to spell the library's names as it does.
#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    pub(super) params: &'a Value,
    pub(super) spell: &'a dyn Fn(&str) -> String,
}

impl<'a> Values<'a> {
    pub(super) fn usual(params: &'a Value) -> Self {
        Self { params, spell: &usual_name }
    }

    /// Sets every parameter of `target`, which must have just those of the case.
    pub(super) fn assign(self, target: &mut impl Params) -> Result<()> {
        let layout: Vec<_> =
            target.layout().into_iter().filter(|(_, range)| !range.is_empty()).collect();
        let names: Vec<_> = layout.iter().map(|(name, _)| (self.spell)(name)).collect();
        let given = self.params.as_object().context("`params` is not an object")?;
        if given.len() != names.len() || names.iter().any(|name| !given.contains_key(name)) {
            bail!(
                "the case has parameters {:?}, the library {names:?}",
                given.keys().collect::<Vec<_>>()
            );
        }
        for ((name, range), spelled) in layout.iter().zip(&names) {
            let values = numbers(&given[spelled]);
            anyhow::ensure!(values.len() == range.len(), "`{name}` has {} entries", range.len());
            target.set(name, &values)?;
        }
        Ok(())
    }

    /// A vector in the flat order of `owner`, named and shaped like the case's parameters.
    pub(super) fn named(self, owner: &impl Params, flat: &[f64]) -> Value {
        let entry = |(name, range): (String, std::ops::Range<usize>)| {
            let name = (self.spell)(&name);
            let value = shaped(&self.params[&name], &mut flat[range].iter().copied());
            (name, value)
        };
        Value::Object(
            owner.layout().into_iter().filter(|(_, range)| !range.is_empty()).map(entry).collect(),
        )
    }
}
