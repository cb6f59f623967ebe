//! Finds where a value does not fit its schema.
//!
//! Each problem names a path and quotes no value, since the object may be a Secret.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::{Schema, Type};

#[derive(Clone, Copy, PartialEq)]
enum Rules {
    /// Go's types take a null anywhere, and ignore what they do not know.
    Go,
    /// The schema of a custom resource also says what is required, and which values are allowed.
    Custom,
    /// An applied configuration may lack anything, but must not have unknown fields.
    Applied,
}

impl Schema {
    /// Why an object cannot be stored.
    pub(in crate::testing) fn problems(&self, object: &Value) -> Vec<String> {
        let mut problems = Vec::new();
        self.check(object, Rules::Custom, "", &mut problems);
        problems
    }

    /// Why a part of an object cannot be applied.
    pub(in crate::testing) fn problems_of_applied(&self, config: &Value) -> Vec<String> {
        let mut problems = Vec::new();
        self.check(config, Rules::Applied, "", &mut problems);
        problems
    }

    fn check(&self, value: &Value, rules: Rules, path: &str, problems: &mut Vec<String>) {
        if value.is_null() && (self.nullable || rules != Rules::Custom || self.go_type.is_some()) {
            return;
        }
        let rules = match rules {
            Rules::Custom if self.go_type.is_some() => Rules::Go,
            rules => rules,
        };
        if let Some(expected) = self.expected_instead_of(value) {
            return problems.push(format!("{path}: expected {expected}"));
        }
        if rules == Rules::Custom && !self.allowed.is_empty() && !self.allowed.contains(value) {
            problems.push(format!("{path}: Unsupported value"));
        }
        match value {
            Value::Object(members) => {
                for (name, member) in members {
                    let path = format!("{path}.{name}");
                    match self.known_member(name) {
                        Some(schema) => schema.check(member, rules, &path, problems),
                        // An object with no properties at all takes any, and loses them later.
                        None if rules == Rules::Applied
                            && !self.resolved().properties.is_empty() =>
                        {
                            problems.push(format!("{path}: field not declared in schema"));
                        }
                        None => {}
                    }
                }
                let required = self.required.iter().filter(|_| rules == Rules::Custom);
                let missing = required.filter(|name| !members.contains_key(*name));
                problems.extend(missing.map(|name| format!("{path}.{name}: Required value")));
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    (self.items()).check(item, rules, &format!("{path}[{index}]"), problems);
                }
                if rules != Rules::Go {
                    self.check_keys(items, path, problems);
                }
            }
            _ => {}
        }
    }

    fn check_keys(&self, items: &[Value], path: &str, problems: &mut Vec<String>) {
        let Some(keys) = self.list_keys() else { return };
        let mut seen = std::collections::BTreeSet::new();
        for (index, item) in items.iter().enumerate() {
            let why = match self.identity(item) {
                None if keys.is_empty() => "a set may not have a null".to_owned(),
                None => format!("the item omits its key ({})", keys.join(", ")),
                Some(identity) if seen.contains(&identity) => {
                    "duplicate entries for key".to_owned()
                }
                Some(identity) => {
                    seen.insert(identity);
                    continue;
                }
            };
            problems.push(format!("{path}[{index}]: {why}"));
        }
    }

    fn expected_instead_of(&self, value: &Value) -> Option<&'static str> {
        let is_integer = value.is_i64() || value.is_u64();
        let (fits, expected) = match self.resolved().json_type {
            _ if self.format == "quantity" => {
                (value.is_string() || value.is_number(), "a quantity")
            }
            _ if self.is_int_or_string => {
                (value.is_string() || is_integer, "an integer or a string")
            }
            Type::String if self.format == "byte" => {
                (value.as_str().is_some_and(is_base64), "base64")
            }
            Type::String => (value.is_string(), "a string"),
            Type::Integer => (is_integer, "an integer"),
            Type::Number => (value.is_number(), "a number"),
            Type::Boolean => (value.is_boolean(), "a boolean"),
            Type::Array => (value.is_array(), "a list"),
            Type::Object => (value.is_object(), "a map"),
            Type::Any => return None,
        };
        (!fits).then_some(expected)
    }
}

/// Go's decoder skips line ends.
fn is_base64(text: &str) -> bool {
    STANDARD.decode(text.replace(['\r', '\n'], "")).is_ok()
}
