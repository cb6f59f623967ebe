//! Turns a value into what a real server would make of it, by decoding and encoding it.

use serde_json::Value;

use super::{Schema, Type};

impl Schema {
    /// Drops unknown members and nulls, and leaves out or adds empty values as Go's types do.
    /// A value of the wrong type stays as it is.
    pub(in crate::testing) fn normalize(&self, value: &mut Value) {
        match value {
            Value::Object(members)
                if matches!(self.resolved().json_type, Type::Object | Type::Any) =>
            {
                for (name, schema) in &self.resolved().properties {
                    if schema.zero.is_some() && !members.contains_key(name) {
                        members.insert(name.clone(), Value::Null);
                    }
                }
                members.retain(|name, member| {
                    (self.known_member(name)).is_some_and(|schema| schema.normalize_member(member))
                });
            }
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| self.items().normalize(item)),
            Value::Number(number) if self.format == "quantity" => {
                *value = number.to_string().into()
            }
            _ => {}
        }
    }

    /// Returns whether the member stays.
    fn normalize_member(&self, value: &mut Value) -> bool {
        // Storage cannot tell an empty list from none.
        let is_unset = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
        match &self.zero {
            // Go writes absent bytes as `null` at first, but as an empty string once they have been
            // stored.
            Some(_) if is_unset && self.format == "byte" => *value = "".into(),
            Some(zero) if is_unset => *value = zero.clone(),
            None if value.is_null() => return self.nullable,
            _ => {}
        }
        self.normalize(value);
        !(self.omits_empty && is_empty(value))
    }
}

pub(super) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(is_set) => !is_set,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
    }
}

/// Writes `2.0` as `2`. A real server does not tell them apart, and [`Value`] does.
pub(in crate::testing) fn whole_numbers(value: &mut Value) {
    match value {
        Value::Object(members) => members.values_mut().for_each(whole_numbers),
        Value::Array(items) => items.iter_mut().for_each(whole_numbers),
        Value::Number(number) if number.is_f64() => {
            let is_whole = |float: &f64| float.fract() == 0.0 && float.abs() < i64::MAX as f64;
            if let Some(float) = number.as_f64().filter(is_whole) {
                *value = (float as i64).into();
            }
        }
        _ => {}
    }
}
