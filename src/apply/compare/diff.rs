//! Finds what an apply would change, in values and in ownership.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::{
    Difference, Reason,
    built_in::Schema,
    defaults::{Question, may_become},
    fields::Fields,
    pairing::pair,
    place::Place,
};
use crate::apply::{Fingerprint, canonical::canonical};

/// The differences between `sent` and the live object at `root`, a fingerprint of them that includes
/// the values on both sides, and a question for each that a published schema may explain.
pub(super) fn diff(
    root: &Place<'_>,
    sent: &Value,
) -> (Vec<Difference>, Fingerprint, Vec<Question>) {
    let mut diff = Diff {
        sent,
        live: root.live.unwrap_or(&Value::Null),
        found: Vec::new(),
        questions: Vec::new(),
        hasher: Sha256::new(),
    };
    diff.fields(root, sent.as_object());
    (diff.found, diff.hasher.finalize().into(), diff.questions)
}

struct Diff<'a> {
    sent: &'a Value,
    live: &'a Value,
    found: Vec<Difference>,
    questions: Vec<Question>,
    hasher: Sha256,
}

impl Diff<'_> {
    fn report(&mut self, place: &Place<'_>, reason: Reason, sent: Option<&Value>) {
        let path = place.field_path.path();
        let owned = place.ours.is_some();
        self.hasher.update(format!("{path} {reason:?} {owned}\n"));
        for side in [sent, self.stored(place)].map(|side| side.map(canonical)) {
            self.hasher.update(side.unwrap_or_default());
            self.hasher.update("\n");
        }
        self.found.push(Difference { path, reason });
    }

    fn visit(&mut self, place: &Place<'_>, sent: Option<&Value>) {
        let is_carried = place.is_grow_only() || !place.may_grow() || sent == place.live;
        if (place.is_grow_only() && (sent.is_none() || sent == place.live))
            || (place.is_ignored() && !place.is_grow_only() && is_carried)
        {
            return;
        }
        let has_parts = place.ours.is_some_and(|ours| !ours.is_leaf());
        let Some(sent) = sent else {
            if has_parts && place.has_rules() {
                self.parts(place, &Value::Null);
            } else if place.ours.is_some() {
                self.report(place, Reason::Unwanted, None);
            }
            return;
        };
        match sent {
            Value::Array(list) if place.is_merged() => self.elements(place, list),
            Value::Array(list) if list.is_empty() && place.schema.is_keyed(&place.field_path) => {
                self.elements(place, list);
            }
            // A custom resource keeps an empty keyed list, and nobody comes to own it. An atomic one
            // that we had sent would be ours.
            Value::Array(list)
                if list.is_empty()
                    && place.schema == Schema::Custom
                    && place.live == Some(sent)
                    && place.owners().next().is_none() => {}
            Value::Object(map) if !map.is_empty() && !place.is_atomic() => {
                let before = self.found.len();
                self.fields(place, Some(map));
                if self.found.len() == before && !place.has_rules() {
                    self.owned_when_empty(place, sent);
                }
            }
            // An empty map claims the map, and leaves what is in it alone.
            Value::Object(_) | Value::Null if place.is_merged() => {
                if has_parts {
                    self.parts(place, sent);
                } else if place.ours.is_none() && !place.is_ignored() {
                    self.report(place, Reason::Ownership, Some(sent));
                }
            }
            _ => self.whole(place, sent),
        }
    }

    /// Visits what we own under `place`, of which nothing is sent.
    fn parts(&mut self, place: &Place<'_>, sent: &Value) {
        match place.live {
            Some(Value::Array(_)) => self.elements(place, &[]),
            _ => self.fields(place, sent.as_object()),
        }
    }

    /// Reports a place that we own as a whole because we once sent it as `{}` or `null`. An apply
    /// with content gives that ownership up, which is a change.
    fn owned_when_empty(&mut self, place: &Place<'_>, sent: &Value) {
        if place.ours.is_some_and(Fields::is_leaf) {
            self.report(place, Reason::Ownership, Some(sent));
        }
    }

    fn fields(&mut self, place: &Place<'_>, sent: Option<&Map<String, Value>>) {
        for (name, value) in sent.into_iter().flatten() {
            self.visit(&place.field(name), Some(value));
        }
        for name in place.ours.into_iter().flat_map(Fields::names) {
            if !sent.is_some_and(|sent| sent.contains_key(name)) {
                self.visit(&place.field(name), None);
            }
        }
    }

    fn elements(&mut self, place: &Place<'_>, sent: &[Value]) {
        let before = self.found.len();
        let pairs = pair(place, sent);
        for pair in &pairs {
            let place = place.element(pair);
            let is_member = place.ours.is_some_and(Fields::is_member);
            match (pair.wanted, pair.live) {
                (Some(_), Some(_)) => {
                    let before = self.found.len();
                    self.visit(&place, pair.wanted);
                    if self.found.len() == before && !is_member && !place.is_ignored() {
                        self.report(&place, Reason::Ownership, pair.wanted);
                    }
                }
                _ if place.is_ignored() => {}
                (Some(_), None) => self.report(&place, Reason::Value, pair.wanted),
                (None, _) if place.ours.is_some() => self.report(&place, Reason::Unwanted, None),
                (None, _) => {}
            }
        }
        if self.found.len() > before || place.is_ignored() {
            return;
        }

        // An element that we own may be missing from the live list, if a webhook took it out.
        let seen: HashSet<_> = pairs.iter().filter_map(|pair| pair.id).collect();
        let mut owned = place.ours.into_iter().flat_map(Fields::elements);
        let placed = pairs[..sent.len()].iter();
        let placed = placed.filter(|pair| !place.element(pair).is_ignored_by_path());
        let is_in_order = placed.map(|pair| pair.live_index).is_sorted();
        if !place.has_rules() && owned.any(|(id, _)| !seen.contains(id)) {
            self.report(place, Reason::Unwanted, Some(&sent.into()));
        } else if !is_in_order {
            self.report(place, Reason::Value, Some(&sent.into()));
        } else if !place.has_rules() {
            self.owned_when_empty(place, &sent.into());
        }
    }

    /// Compares a scalar, or a value that the server replaces as a whole.
    fn whole(&mut self, place: &Place<'_>, sent: &Value) {
        // Another manager's edit of an ignored part makes it the owner of the whole atomic value.
        // That we do not own such a value is therefore no difference.
        let is_shared = place.has_paths() && (sent.is_object() || sent.is_array());
        let is_owned = place.ours.is_some() || is_shared || place.under_ignored;
        let (is_custom, at) = (place.schema == Schema::Custom, || place.field_path.path());
        if !self.is_stored(place, sent) {
            self.report(place, Reason::Value, Some(sent));
            if let Some(live) = place.live.filter(|_| is_custom && is_owned)
                && may_become(sent, live)
            {
                let (at, sent, live) = (at(), sent.clone(), live.clone());
                self.questions
                    .push(Question::AreDefaults { at, sent, live });
            }
        } else if !is_owned {
            self.report(place, Reason::Ownership, Some(sent));
            if is_custom && sent.as_array().is_some_and(Vec::is_empty) {
                self.questions.push(Question::IsKeyed { at: at() });
            }
        }
    }

    fn is_stored(&self, place: &Place<'_>, sent: &Value) -> bool {
        if secret_key(place, "/stringData/*").is_some() {
            let encoded = BASE64_STANDARD.encode(sent.as_str().unwrap_or_default());
            return sent.is_string() && self.stored(place).is_some_and(|data| *data == encoded);
        }
        // `stringData` wins over `data`.
        let key = secret_key(place, "/data/*");
        key.is_some_and(|key| self.sent["stringData"].get(key).is_some())
            // A field that we own is absent only if the server drops the null that we sent.
            || (sent.is_null() && place.live.is_none() && place.ours.is_some())
            || place.schema.stores(&place.field_path, Some(sent), place.live)
    }

    fn stored<'a>(&'a self, place: &Place<'a>) -> Option<&'a Value> {
        match secret_key(place, "/stringData/*") {
            Some(key) => self.live["data"].get(key),
            None => place.live,
        }
    }
}

fn secret_key<'a>(place: &Place<'a>, pattern: &str) -> Option<&'a str> {
    let is_there = place.schema.is("Secret") && place.field_path.ends_with(pattern);
    place.field_path.name(0).filter(|_| is_there)
}
