//! Holds answers against a case's expectations.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::case::{Answers, Case, field};

#[derive(Clone, Copy)]
struct Tolerance {
    relative: f64,
    absolute: f64,
    /// Whether a larger value than expected is as good.
    at_least: bool,
}

pub(super) fn all_keys(case: &Case, answers: &Answers) -> Result<()> {
    let expect = case
        .expect
        .as_object()
        .filter(|keys| !keys.is_empty())
        .context("the case expects nothing")?;
    let check = |(key, want): (&String, &Value)| {
        let got = answers.get(key.as_str()).with_context(|| format!("unknown key `{key}`"))?;
        let limits = case.tolerance["per_key"].get(key).unwrap_or(&case.tolerance);
        let (relative, absolute) = (field(limits, "rel")?, field(limits, "abs")?);
        agree(
            key,
            got,
            want,
            Tolerance { relative, absolute, at_least: key == "fitted_log_posterior" },
        )
    };
    let problems: Vec<_> = expect
        .iter()
        .filter_map(|entry| check(entry).err())
        .map(|error| error.to_string())
        .collect();
    ensure!(problems.is_empty(), "{}", problems.join("; "));
    Ok(())
}

fn agree(place: &str, got: &Value, want: &Value, tolerance: Tolerance) -> Result<()> {
    match (got, want) {
        (Value::Array(got), Value::Array(want)) => {
            ensure!(
                got.len() == want.len(),
                "{place} has {} entries, not {}",
                got.len(),
                want.len()
            );
            (0..want.len())
                .try_for_each(|i| agree(&format!("{place}[{i}]"), &got[i], &want[i], tolerance))
        }
        (Value::Object(got), Value::Object(want)) => {
            ensure!(
                got.keys().eq(want.keys()),
                "{place} has the keys {:?}",
                got.keys().collect::<Vec<_>>()
            );
            want.iter().try_for_each(|(key, want)| {
                agree(&format!("{place}.{key}"), &got[key], want, tolerance)
            })
        }
        (Value::Number(_), Value::Number(_)) => {
            let [got, want] = [got, want].map(|number| number.as_f64().unwrap_or(f64::NAN));
            let error = if tolerance.at_least { want - got } else { (got - want).abs() };
            ensure!(
                error <= tolerance.absolute + tolerance.relative * want.abs(),
                "{place} is {got}, not {want}"
            );
            Ok(())
        }
        _ if got == want => Ok(()),
        _ => bail!("{place} is {got}, not {want}"),
    }
}
