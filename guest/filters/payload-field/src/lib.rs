//! Accepts the events whose payload meets a condition: `--filter 'payload_field.wasm=user.level>=3'`.
//!
//! A condition is a path of keys with dots between them, and then perhaps one of `=`, `!=`, `<`,
//! `<=`, `>`, `>=` and a value. A bare path asks whether the field is there. The value is JSON,
//! or else a string. An event without the field is always rejected.

mod lookup;

use std::cmp::Ordering;
use std::sync::OnceLock;

use exports::evq::filter::plugin::{Event, Guest};
use serde_json::Value;

wit_bindgen::generate!({ path: "../../../wit/filter", world: "filter" });

/// Whether a field passes, given how it compares with the value, if it does at all.
type Test = fn(Option<Ordering>) -> bool;

const OPERATORS: [(&str, Test); 6] = [
    ("!=", |order| order != Some(Ordering::Equal)),
    ("<=", |order| order.is_some_and(Ordering::is_le)),
    (">=", |order| order.is_some_and(Ordering::is_ge)),
    ("=", |order| order == Some(Ordering::Equal)),
    ("<", |order| order == Some(Ordering::Less)),
    (">", |order| order == Some(Ordering::Greater)),
];

struct Condition {
    path: Vec<String>,
    comparison: Option<(Test, Value)>,
}

static CONDITION: OnceLock<Condition> = OnceLock::new();

fn compare(field: &Value, value: &Value) -> Option<Ordering> {
    match (field, value) {
        (Value::Number(a), Value::Number(b)) => match a.as_i128().zip(b.as_i128()) {
            Some((a, b)) => Some(a.cmp(&b)),
            None => a.as_f64().partial_cmp(&b.as_f64()),
        },
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        _ => (field == value).then_some(Ordering::Equal),
    }
}

struct Plugin;

impl Guest for Plugin {
    fn configure(config: String) -> Result<Vec<String>, String> {
        let (path, rest) =
            config.split_at(config.find(['!', '<', '>', '=']).unwrap_or(config.len()));
        let comparison = OPERATORS.iter().find_map(|&(operator, test)| {
            let value = rest.strip_prefix(operator)?.trim();
            Some((test, serde_json::from_str(value).unwrap_or_else(|_| value.into())))
        });
        if path.trim().is_empty()
            || comparison.is_none() && !rest.is_empty()
            || rest.starts_with("==")
        {
            return Err("give a condition such as status=open or user.level>=3 after =".into());
        }
        CONDITION.get_or_init(|| Condition {
            path: path.trim().split('.').map(String::from).collect(),
            comparison,
        });
        Ok(Vec::new())
    }

    fn accept(event: Event) -> Result<bool, String> {
        let Condition { path, comparison } = CONDITION.get().ok_or("not configured")?;
        let field =
            path.iter().try_fold(event.payload.as_str(), |json, key| lookup::field(json, key));
        Ok(field.is_some_and(|field| {
            comparison.as_ref().is_none_or(|(test, value)| {
                test(serde_json::from_str(field).ok().and_then(|field| compare(&field, value)))
            })
        }))
    }
}

export!(Plugin);
