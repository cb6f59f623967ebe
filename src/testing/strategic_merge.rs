//! Strategic merge patches: merge patches that merge some lists too, and may have directives.

use serde_json::{Map, Value};

use super::{response::Refusal, schema::Schema};

type Members = Map<String, Value>;

const PATCH: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const DELETE_FROM: &str = "$deleteFromPrimitiveList/";
const SET_ORDER: &str = "$setElementOrder/";

pub(super) fn merge(schema: &Schema, object: &mut Value, patch: &Value) -> Result<(), Refusal> {
    match (object, patch) {
        (Value::Object(members), Value::Object(patch)) if !schema.has_patch_strategy("replace") => {
            merge_members(schema, members, patch)
        }
        (Value::Array(items), Value::Array(patch)) if schema.has_patch_strategy("merge") => {
            merge_items(schema, items, patch)
        }
        (object, _) => {
            *object = as_new_value(patch).unwrap_or_default();
            Ok(())
        }
    }
}

fn merge_members(schema: &Schema, members: &mut Members, patch: &Members) -> Result<(), Refusal> {
    if let Some(directive) = patch.get(PATCH) {
        *members = match directive.as_str() {
            Some("replace") => patch.clone(),
            Some("delete") => Members::new(),
            _ => return Err(unknown_directive()),
        };
        members.remove(PATCH);
        return Ok(());
    }
    let changes = || patch.iter().filter(|(name, _)| !is_directive(name));
    if let Some(retained) = patch.get(RETAIN_KEYS) {
        let retained = list_of(RETAIN_KEYS, retained)?;
        let is_retained = |name: &str| retained.iter().any(|key| key == name);
        if changes().any(|(name, value)| !value.is_null() && !is_retained(name)) {
            return Err(Refusal::new(
                400,
                "$retainKeys must name each member that the patch sets",
            ));
        }
        members.retain(|name, _| is_retained(name));
    }

    let orders = patch
        .iter()
        .filter_map(|(key, order)| Some((key.strip_prefix(SET_ORDER)?, order)));
    let orders: Vec<_> = orders
        .map(|(name, order)| (name, order, members.get(name).cloned()))
        .collect();
    for (name, value) in changes() {
        let member = members.entry(name).or_insert(Value::Null);
        merge(schema.member(name), member, value)?;
        if member.is_null() {
            members.remove(name);
        }
    }
    for (key, unwanted) in patch {
        let name = key.strip_prefix(DELETE_FROM);
        if let Some(Value::Array(items)) = name.and_then(|name| members.get_mut(name)) {
            let unwanted = list_of(key, unwanted)?;
            items.retain(|item| !unwanted.contains(item));
        }
    }
    for (name, order, before) in orders {
        let order = list_of(SET_ORDER, order)?;
        if let Some(Value::Array(items)) = members.get_mut(name) {
            let before = before
                .as_ref()
                .and_then(Value::as_array)
                .map_or(&[][..], Vec::as_slice);
            arrange(schema.member(name), items, order, before);
        }
    }
    Ok(())
}

fn merge_items(schema: &Schema, items: &mut Vec<Value>, patch: &[Value]) -> Result<(), Refusal> {
    let (directives, changes): (Vec<_>, Vec<_>) = patch
        .iter()
        .cloned()
        .partition(|item| item.get(PATCH).is_some());
    let require_key = |item: &Value| match schema.patch_merge_key() {
        Some(key) if item.get(key).is_none() => Err(Refusal::new(
            500,
            format!("an item of a list does not contain declared merge key: {key}"),
        )),
        _ => Ok(()),
    };
    for directive in &directives {
        match directive[PATCH].as_str() {
            Some("replace") => {
                *items = changes;
                return Ok(());
            }
            Some("delete") => {
                require_key(directive)?;
                items.retain(|item| key_of(schema, item) != key_of(schema, directive));
            }
            _ => return Err(unknown_directive()),
        }
    }
    let before = items.clone();
    for change in &changes {
        require_key(change)?;
        match position(schema, items, change) {
            Some(at) => merge(schema.items(), &mut items[at], change)?,
            None => items.push(change.clone()),
        }
    }
    arrange(schema, items, &changes, &before);
    Ok(())
}

/// Puts the items that `order` names into that order. Any other item goes in front of a named one
/// only if it stood in front of it `before`, so a new item comes first.
fn arrange(schema: &Schema, items: &mut Vec<Value>, order: &[Value], before: &[Value]) {
    let (mut named, mut others): (Vec<_>, Vec<_>) = items
        .drain(..)
        .partition(|item| position(schema, order, item).is_some());
    named.sort_by_cached_key(|item| position(schema, order, item));
    others.sort_by_cached_key(|item| position(schema, before, item));
    let mut others = others.into_iter().peekable();
    for item in named {
        let stood_at = position(schema, before, &item);
        let stood_in_front = |other: &Value| {
            let both = position(schema, before, other).zip(stood_at);
            both.is_some_and(|(other, item)| other < item)
        };
        items.extend(std::iter::from_fn(|| others.next_if(stood_in_front)));
        items.push(item);
    }
    items.extend(others);
}

fn key_of<'a>(list: &Schema, item: &'a Value) -> &'a Value {
    list.patch_merge_key().map_or(item, |key| &item[key])
}

fn position(list: &Schema, items: &[Value], wanted: &Value) -> Option<usize> {
    items
        .iter()
        .position(|item| key_of(list, item) == key_of(list, wanted))
}

/// A part of a patch that has nothing to merge with. `None` if it is only a directive.
fn as_new_value(patch: &Value) -> Option<Value> {
    match patch {
        Value::Object(members) if members.contains_key(PATCH) => None,
        Value::Object(members) => {
            let kept = members
                .iter()
                .filter(|(name, value)| !value.is_null() && !is_directive(name));
            Some(
                kept.filter_map(|(name, value)| Some((name.clone(), as_new_value(value)?)))
                    .collect(),
            )
        }
        Value::Array(items) => Some(items.iter().filter_map(as_new_value).collect()),
        other => Some(other.clone()),
    }
}

fn is_directive(name: &str) -> bool {
    name == RETAIN_KEYS || name.starts_with(DELETE_FROM) || name.starts_with(SET_ORDER)
}

fn list_of<'a>(directive: &str, value: &'a Value) -> Result<&'a [Value], Refusal> {
    let items = value.as_array().map(Vec::as_slice);
    items.ok_or_else(|| Refusal::new(400, format!("{directive} must be a list")))
}

fn unknown_directive() -> Refusal {
    Refusal::new(500, "unknown patch type: $patch must be replace or delete")
}
