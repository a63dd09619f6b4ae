//! Values in a model's JSON files. Each is what is expected, or an error that names it.

use serde_json::Value;

use crate::files::{Reason, quote};
use crate::limits::{self, SIDE};

/// A setting must be absent, or in the list of those `supported`.
pub fn expect(json: &Value, name: &str, supported: Value) -> Result<(), Reason> {
    let is_same = |a: &Value, b: &Value| a == b || a.as_f64().is_some_and(|a| Some(a) == b.as_f64());
    match &json[name] {
        value
            if value.is_null()
                || supported.as_array().is_some_and(|all| all.iter().any(|one| is_same(one, value))) =>
        {
            Ok(())
        }
        value => Err(format!(
            "`{name}` is {}, which is not supported: it can be {supported}",
            quote(&value.to_string())
        )),
    }
}

pub fn flag(json: &Value, name: &str, default: bool) -> Result<bool, Reason> {
    expect(json, name, serde_json::json!([true, false])).map(|()| json[name].as_bool().unwrap_or(default))
}

pub fn number(json: &Value, name: &str, default: Option<f64>) -> Result<f64, Reason> {
    match &json[name] {
        Value::Null => default.ok_or_else(|| format!("it has no `{name}`")),
        value => (value.as_f64().filter(|&number| number > 0.0)).ok_or_else(|| {
            format!("`{name}` is {}, and must be a number above zero", quote(&value.to_string()))
        }),
    }
}

pub fn count(json: &Value, name: &str, default: u32) -> Result<u32, Reason> {
    let value = number(json, name, Some(default.into()))?;
    if value.fract() != 0.0 {
        return Err(format!("`{name}` is {value}, and must be a whole number"));
    }
    limits::check(&format!("`{name}`"), value as u64, SIDE).map(|()| value as u32)
}
