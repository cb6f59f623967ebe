//! Works out what a write would lose of the parts of an object that a reader was not shown.

use serde_json::Value;

/// What speaks for a write having been made from the whole object, and not from what was shown. The
/// more does, the more of the hidden parts it may remove.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Evidence {
    /// It must keep or overwrite every hidden value.
    None,
    /// It must keep or overwrite some hidden value.
    Weak,
    /// It must differ from what was shown in some hidden part.
    Strong,
}

#[derive(Default)]
struct Loss {
    /// The pointer to the first hidden part from which a value goes.
    first: Option<String>,
    keeps_a_value: bool,
    differs_from_shown: bool,
}

/// Returns the pointer to a part of `stored` that `shown` lacks and that `written` would wipe.
pub(super) fn wiped(
    stored: &Value,
    shown: &Value,
    written: &Value,
    evidence: Evidence,
) -> Option<String> {
    let mut loss = Loss::default();
    loss.walk("", stored, shown, written);
    loss.first.filter(|_| match evidence {
        Evidence::None => true,
        Evidence::Weak => !loss.keeps_a_value,
        Evidence::Strong => !loss.differs_from_shown,
    })
}

/// Whether it is what a Rust type makes of a field that it was not given.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(value) => !value,
        Value::Number(value) => value.as_f64() == Some(0.0),
        Value::String(value) => value.is_empty(),
        Value::Array(values) => values.is_empty(),
        Value::Object(members) => members.values().all(is_blank),
    }
}

/// Finds the element of `other` that stands for `list[index]`: by its name or type if that is
/// unique, else an equal one, else for an object the one at its position in a list of the same
/// length.
fn counterpart<'a>(list: &[Value], index: usize, other: &'a Value) -> &'a Value {
    let (element, others) = (&list[index], other.as_array().map_or(&[][..], |all| all));
    let key = ["name", "type"].into_iter().find(|key| {
        element[key].is_string()
            && list.iter().filter(|e| e[key] == element[key]).count() == 1
            && others.iter().any(|other| other[key].is_string())
    });
    let found = match key {
        Some(key) => others.iter().find(|other| other[key] == element[key]),
        None => (others.iter().find(|other| *other == element)).or(others
            .get(index)
            .filter(|_| element.is_object() && others.len() == list.len())),
    };
    found.unwrap_or(&Value::Null)
}

impl Loss {
    /// Goes down to the parts that were hidden or changed.
    fn walk(&mut self, at: &str, stored: &Value, shown: &Value, written: &Value) {
        match (stored, shown) {
            _ if stored == shown => {}
            (Value::Object(members), Value::Object(_)) => {
                for (key, value) in members {
                    let at = format!("{at}/{}", key.replace('~', "~0").replace('/', "~1"));
                    self.walk(&at, value, &shown[key], &written[key]);
                }
            }
            (Value::Array(list), Value::Array(shown_list)) => {
                for (index, value) in list.iter().enumerate() {
                    let shown = counterpart(list, index, shown);
                    let mut kept = counterpart(list, index, written);
                    if kept.is_null() && !shown.is_null() {
                        let position = shown_list.iter().position(|e| std::ptr::eq(e, shown));
                        kept = position.map_or(kept, |at| counterpart(shown_list, at, written));
                        // To remove an element that was shown is meant, with all that it has.
                        if kept.is_null() {
                            continue;
                        }
                    }
                    self.walk(&format!("{at}/{index}"), value, shown, kept);
                }
            }
            _ => {
                self.differs_from_shown |= written != shown && !is_blank(written);
                self.weigh(at, stored, shown, written);
            }
        }
    }

    /// Looks at each value in the hidden part `at`.
    fn weigh(&mut self, at: &str, stored: &Value, shown: &Value, written: &Value) {
        match stored {
            Value::Object(members) if !members.is_empty() => {
                for (key, value) in members {
                    self.weigh(at, value, &shown[key], &written[key]);
                }
            }
            Value::Array(list) => {
                for (index, value) in list.iter().enumerate() {
                    self.weigh(at, value, &Value::Null, counterpart(list, index, written));
                }
            }
            Value::Null => {}
            _ if written == stored || written != shown && !is_blank(written) => {
                self.keeps_a_value |= !is_blank(written);
            }
            _ => drop(self.first.get_or_insert_with(|| at.to_owned())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Evidence::*, *};

    #[test]
    fn the_more_speaks_for_a_whole_read_the_more_a_write_may_remove() {
        let (stored, shown) = (json!({"data": {"a": "1", "b": "2"}}), json!({}));
        for (data, refused_under) in [
            (json!({"a": "1", "b": "new", "c": "3"}), &[][..]),
            (json!({"a": "1"}), &[None]),
            (json!({"c": "3"}), &[None, Weak]),
            (json!({"a": "", "b": ""}), &[None, Weak, Strong]),
            (Value::Null, &[None, Weak, Strong]),
        ] {
            for evidence in [None, Weak, Strong] {
                let wiped = wiped(&stored, &shown, &json!({"data": data}), evidence);
                let expected = refused_under.contains(&evidence).then_some("/data");
                assert_eq!(wiped.as_deref(), expected, "{data} {evidence:?}");
            }
        }
    }

    #[test]
    fn elements_are_followed_when_a_list_changes() {
        let stored = json!([{"name": "a"}, {"name": "b", "env": ["x"]}]);
        let shown = json!([{"name": "a"}, {"name": "b"}]);
        for (written, expected) in [
            (json!([{"name": "b"}, {"name": "c"}]), Some("/1/env")),
            (json!([{"name": "b", "env": ["y", "x"]}]), Option::None),
            (json!([{"name": "a"}]), Option::None),
        ] {
            assert_eq!(wiped(&stored, &shown, &written, None).as_deref(), expected);
        }
        let (stored, shown) = (json!(["a", "hidden"]), json!(["a"]));
        assert!(wiped(&stored, &shown, &json!(["a"]), None).is_some());
        assert!(wiped(&stored, &shown, &json!(["a", "new"]), None).is_some());
    }

    #[test]
    fn a_value_that_a_function_changed_is_not_written_back() {
        let (stored, shown) = (json!({"key": "secret"}), json!({"key": "***"}));
        assert!(wiped(&stored, &shown, &shown, Strong).is_some());
        assert!(wiped(&stored, &shown, &json!({"key": "new"}), None).is_none());
    }
}
