//! Writes JSON so that equal values always give the same text.
//!
//! Records hold digests of this text, so it must never change. That is why keys and floats are not
//! left to `serde_json`, whose output depends on its version and features.

use std::fmt::Write;

use serde_json::Value;

pub(super) fn canonical(value: &Value) -> String {
    let mut text = String::new();
    write(value, &mut text);
    text
}

fn write(value: &Value, text: &mut String) {
    match value {
        Value::Object(map) => {
            let mut members: Vec<_> = map.iter().collect();
            members.sort_unstable_by_key(|(name, _)| *name);
            text.push('{');
            for (index, (name, member)) in members.into_iter().enumerate() {
                text.push_str(if index == 0 { "" } else { "," });
                let _ = write!(text, "{}:", Value::from(name.as_str()));
                write(member, text);
            }
            text.push('}');
        }
        Value::Array(list) => {
            text.push('[');
            for (index, element) in list.iter().enumerate() {
                text.push_str(if index == 0 { "" } else { "," });
                write(element, text);
            }
            text.push(']');
        }
        // Writing to a `String` cannot fail.
        scalar => {
            let _ = match scalar.as_f64() {
                Some(float) if scalar.is_f64() => write!(text, "{float}"),
                _ => write!(text, "{scalar}"),
            };
        }
    }
}
