//! Works out what a write would lose of the parts of an object that a reader was not shown.

use std::collections::BTreeSet;

use serde_json::Value;

/// What shows that a write was made from the whole object, and so may remove hidden values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    /// Nothing does. The write must keep or overwrite every hidden value.
    None,
    /// A hidden value that it sends back as it is stored, in the field from which another goes.
    KeptValue,
    /// Any value in a hidden part.
    AnyValue,
}

#[derive(Default)]
struct Loss {
    /// The pointers to the hidden parts from which a value goes.
    lost: Vec<String>,
    /// The [fields](field_of) in which a hidden value is sent back.
    kept: BTreeSet<String>,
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
    loss.lost.into_iter().find(|part| match evidence {
        Evidence::None => true,
        Evidence::KeptValue => !loss.kept.contains(field_of(part)),
        Evidence::AnyValue => !loss.differs_from_shown,
    })
}

/// The start of a pointer, up to a member of the object or of its metadata.
fn field_of(pointer: &str) -> &str {
    let depth = 1 + usize::from(pointer.starts_with("/metadata/"));
    let end = pointer.match_indices('/').nth(depth);
    end.map_or(pointer, |(end, _)| &pointer[..end])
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
            _ if written == stored => {
                self.kept
                    .extend((!is_blank(written)).then(|| field_of(at).to_owned()));
            }
            _ if written != shown && !is_blank(written) => {}
            _ if self.lost.last().is_some_and(|last| last == at) => {}
            _ => self.lost.push(at.to_owned()),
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
            (json!({"a": "new"}), &[None, KeptValue]),
            (json!({"c": "3"}), &[None, KeptValue]),
            (json!({"a": "", "b": ""}), &[None, KeptValue, AnyValue]),
            (Value::Null, &[None, KeptValue, AnyValue]),
        ] {
            for evidence in [None, KeptValue, AnyValue] {
                let wiped = wiped(&stored, &shown, &json!({"data": data}), evidence);
                let expected = refused_under.contains(&evidence).then_some("/data");
                assert_eq!(wiped.as_deref(), expected, "{data} {evidence:?}");
            }
        }
    }

    #[test]
    fn a_value_that_is_kept_excuses_no_loss_in_another_field() {
        let stored = json!({"metadata": {"labels": {"a": "1"}, "annotations": {"b": "2"}}});
        let (shown, written) = (
            json!({"metadata": {}}),
            json!({"metadata": {"labels": {"a": "1"}}}),
        );
        let wiped = wiped(&stored, &shown, &written, KeptValue);
        assert_eq!(wiped.as_deref(), Some("/metadata/annotations"));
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
        assert!(wiped(&stored, &shown, &shown, AnyValue).is_some());
        assert!(wiped(&stored, &shown, &json!({"key": "new"}), None).is_none());
    }
}
