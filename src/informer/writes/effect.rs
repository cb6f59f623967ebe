//! Compares two versions of an object value by value, and tells whether a request accounts for what
//! differs.
//!
//! The answer to a write does not say so. A patch that changes nothing is answered with whatever
//! version the server has, which somebody else may just have made.

use std::collections::{HashMap, HashSet};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::syntax::json::{self, Member};

/// What lies deeper counts as one value.
const MAX_DEPTH: u8 = 48;

/// A path, in which all elements of a list are alike.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Field {
    hash: u64,
    pub(super) is_in_list: bool,
    /// It is outside the metadata and the status.
    pub(super) is_content: bool,
}

impl Field {
    /// What a create or a delete changes.
    pub(super) const EXISTENCE: Self = Self {
        hash: 0,
        is_in_list: false,
        is_content: true,
    };

    /// Whatever has changed that the cache does not hold.
    pub(super) const UNSEEN: Self = Self {
        hash: 1,
        is_in_list: false,
        is_content: false,
    };
}

#[derive(Clone, Copy, Default)]
struct Place {
    field: Field,
    depth: u8,
    /// The request removes this place, or one above it.
    is_cleared: bool,
}

impl Place {
    /// `None` stands for an element.
    fn child(self, key: Option<&str>, request: &Request) -> Self {
        let field = Field {
            hash: xxh3_64_with_seed(key.map_or(b"\xff", str::as_bytes), self.field.hash),
            is_in_list: self.field.is_in_list || key.is_none(),
            is_content: self.field.is_content
                || self.depth == 0 && !matches!(key, Some("metadata" | "status")),
        };
        Self {
            field,
            depth: self.depth.saturating_add(1),
            is_cleared: self.is_cleared || request.cleared.contains(&field),
        }
    }

    /// Whether the server sets this member by itself.
    fn is_bookkeeping(self, key: &str) -> bool {
        match (self.depth, key) {
            (0, "apiVersion" | "kind") => true,
            (1, "resourceVersion" | "generation" | "managedFields") => {
                self.field.hash == xxh3_64_with_seed(b"metadata", 0)
            }
            _ => false,
        }
    }

    /// Calls `visit` for each scalar and each `null` in `value`.
    fn walk(self, value: &[u8], request: &Request, visit: &mut impl FnMut(Self, &[u8])) {
        if self.depth >= MAX_DEPTH || !matches!(value.first(), Some(b'{' | b'[')) {
            return visit(self, value);
        }
        for member in members(value) {
            let key = member.name();
            if !key.as_ref().is_some_and(|key| self.is_bookkeeping(key)) {
                (self.child(key.as_deref(), request)).walk(member.value, request, visit);
            }
        }
    }
}

fn members(value: &[u8]) -> impl Iterator<Item = Member<'_>> {
    json::children(value).map_while(Result::ok)
}

fn digest(value: &[u8]) -> u64 {
    let text = json::text(value);
    xxh3_64_with_seed(text.as_deref().map_or(value, str::as_bytes), 0)
}

/// What the body of a write sets and removes.
#[derive(Default)]
pub(super) struct Request {
    /// A value of `None` is one that the server works out.
    set: HashSet<(Field, Option<u64>)>,
    cleared: HashSet<Field>,
}

impl Request {
    /// What a delete does to an object that stays for a while.
    pub(super) fn delete() -> Self {
        let (none, keys) = (
            Self::default(),
            ["deletionTimestamp", "deletionGracePeriodSeconds"],
        );
        let metadata = Place::default().child(Some("metadata"), &none);
        let set = keys
            .map(|key| (metadata.child(Some(key), &none).field, None))
            .into();
        Self { set, ..none }
    }

    /// Reads an object, a patch in the shape of one, or a JSON patch.
    pub(super) fn read(body: &[u8]) -> Self {
        let (mut request, root, none) = (Self::default(), Place::default(), Self::default());
        if let Some(data) = json::member(body, "stringData") {
            let mut note = |place: Place, _: &[u8]| request.set.extend([(place.field, None)]);
            root.child(Some("data"), &none).walk(data, &none, &mut note);
        }
        let mut note = |place: Place, value: &[u8]| match value {
            b"null" => request.cleared.extend([place.field]),
            _ => request.set.extend([(place.field, Some(digest(value)))]),
        };
        if !body.starts_with(b"[") {
            root.walk(body, &none, &mut note);
            return request;
        }
        for Member { value: step, .. } in members(body) {
            let text = |key| json::member(step, key).and_then(json::text);
            let value = match text("op").as_deref() {
                Some("add" | "replace") => json::member(step, "value"),
                Some("remove") => Some(&b"null"[..]),
                _ => None,
            };
            let Some((path, value)) = text("path").zip(value) else {
                continue;
            };
            let place = path.split('/').skip(1).fold(root, |place, key| {
                let is_index = key == "-" || key.parse::<usize>().is_ok();
                let key = key.replace("~1", "/").replace("~0", "~");
                place.child((!is_index).then_some(&key), &none)
            });
            place.walk(value, &none, &mut note);
        }
        request
    }
}

/// How two versions differ.
#[derive(Default)]
pub(super) struct Effect {
    /// The fields that differ, and that the request names.
    pub(super) named: HashSet<Field>,
    /// The fields in which the request does not account for the difference. A server may ignore
    /// or rewrite a value, so one field can be in both.
    pub(super) unexplained: HashSet<Field>,
}

/// For a field and a value: by how many the new version has more of them.
type Counts = HashMap<(Field, u64), (Place, i32)>;

impl Effect {
    pub(super) fn between(old: &[u8], new: &[u8], request: &Request) -> Self {
        let mut counts = Counts::new();
        count(Place::default(), [old, new], request, &mut counts);
        let mut growth = HashMap::<Field, i32>::new();
        for (place, more) in counts.values() {
            *growth.entry(place.field).or_default() += more;
        }
        let mentioned: HashSet<_> = request.set.iter().map(|(field, _)| *field).collect();
        let mut effect = Self::default();
        for ((field, value), (place, more)) in counts {
            let is_explained = match more {
                0 => continue,
                // A value that was replaced is judged by what has taken its place.
                ..0 if growth[&field] >= 0 => continue,
                ..0 => place.is_cleared,
                1.. => [None, Some(value)]
                    .iter()
                    .any(|value| request.set.contains(&(field, *value))),
            };
            if is_explained || !field.is_in_list && mentioned.contains(&field) {
                effect.named.insert(field);
            }
            effect.unexplained.extend((!is_explained).then_some(field));
        }
        effect
    }
}

fn count(place: Place, [old, new]: [&[u8]; 2], request: &Request, counts: &mut Counts) {
    if old == new {
        return;
    }
    if place.depth < MAX_DEPTH && old.starts_with(b"{") && new.starts_with(b"{") {
        let mut both = HashMap::<_, [&[u8]; 2]>::new();
        for (side, object) in [old, new].into_iter().enumerate() {
            for member in members(object) {
                both.entry(member.name()).or_insert([b"null"; 2])[side] = member.value;
            }
        }
        for (key, values) in both {
            if !key.as_ref().is_some_and(|key| place.is_bookkeeping(key)) {
                count(
                    place.child(key.as_deref(), request),
                    values,
                    request,
                    counts,
                );
            }
        }
        return;
    }
    for (value, more) in [(old, -1), (new, 1)] {
        place.walk(value, request, &mut |place, value| {
            if value != b"null" {
                let key = (place.field, digest(value));
                counts.entry(key).or_insert((place, 0)).1 += more;
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Whether the request names some difference, and whether it fails to account for some.
    fn judge(change: Value, request: Value) -> (bool, bool) {
        let old = json!({
            "metadata": {"resourceVersion": "1", "finalizers": ["a"]},
            "data": {"x": "1", "y": "1"},
            "status": {"conditions": [{"type": "A", "at": "1"}, {"type": "B", "at": "1"}]},
        });
        let mut new = old.clone();
        json_patch::merge(&mut new, &change);
        new["metadata"]["resourceVersion"] = "2".into();
        let [old, new, request] = [old, new, request].map(|value| value.to_string().into_bytes());
        let effect = Effect::between(&old, &new, &Request::read(&request));
        (!effect.named.is_empty(), !effect.unexplained.is_empty())
    }

    #[test]
    fn each_form_of_request_accounts_for_what_it_asks_and_no_more() {
        let (own, foreign, mixed) = ((true, false), (false, true), (true, true));
        let data = |data| json!({"data": data});
        let conditions = |list| json!({"status": {"conditions": list}});
        let stamped = |a, b| conditions(json!([{"type": "A", "at": a}, {"type": "B", "at": b}]));
        let only_a = |at| conditions(json!([{"type": "A", "at": at}]));
        let finalizers = |list| json!({"metadata": {"finalizers": list}});
        let x = || data(json!({"x": "2"}));
        for (change, request, expected) in [
            (x(), x(), own),
            (x(), data(json!({"x": "1"})), mixed),
            (x(), json!({"stringData": {"x": "text"}}), own),
            (x(), data(json!({"y": "1"})), foreign),
            (data(json!({"x": "2", "y": "2"})), x(), mixed),
            (data(json!({"y": null})), data(json!({"x": "1"})), foreign),
            (data(Value::Null), data(Value::Null), own),
            (stamped("2", "1"), only_a("2"), own),
            (stamped("1", "2"), only_a("1"), foreign),
            (only_a("1"), only_a("1"), foreign),
            (json!({}), x(), (false, false)),
            (
                finalizers(json!(["a", "b"])),
                json!([{"op": "add", "path": "/metadata/finalizers/-", "value": "b"}]),
                own,
            ),
            (
                finalizers(json!([])),
                json!([{"op": "remove", "path": "/metadata/finalizers/0"}]),
                own,
            ),
            (
                x(),
                json!([{"op": "test", "path": "/data/x", "value": "2"}]),
                foreign,
            ),
        ] {
            assert_eq!(
                judge(change.clone(), request.clone()),
                expected,
                "{change} by {request}"
            );
        }
    }

    #[test]
    fn deep_nesting_is_compared_as_one_value() {
        let nested = |leaf| format!("{}{leaf}{}", r#"{"a":"#.repeat(50_000), "}".repeat(50_000));
        let (old, new) = (nested(1), nested(2));
        let effect = Effect::between(old.as_bytes(), new.as_bytes(), &Request::read(b""));
        assert_eq!(effect.unexplained.len(), 1);
    }
}
