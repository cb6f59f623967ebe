//! Judges one write that may send back an object which was read.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use serde_json::{Value, json};

use super::{
    history::{Handout, Mask, mask_of},
    loss::{Evidence, wiped},
    outcome::{Verb, outcome, with_string_data},
};
use crate::{
    informer::{Informer, bodies},
    store::{Entry, Header, StubForm},
    syntax::path::Path,
};

/// The members of `metadata` that the server keeps if a write lacks them.
const KEPT_BY_SERVER: [&str; 6] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "selfLink",
];

/// The parts of an object that a write can change, each as the keys that lead to it.
type Parts<'a> = &'a [&'a [&'a str]];

pub(crate) struct Guard<'a> {
    parts: Parts<'a>,
    masks: Vec<(Mask, Evidence)>,
    /// The cached object, if it is the version that the write names.
    held: Option<Arc<Entry>>,
    is_secret: bool,
}

/// Every way in which a reader may have got less of an object in this namespace than there is, and
/// what a write must show to count as made from the whole.
fn masks(informer: &Informer, namespace: &str) -> Vec<(Mask, Evidence)> {
    let (of_rule, has_stubs) = informer.read(|state| {
        let slot = state.routing.slot(namespace);
        let has_stubs = slot
            .routes()
            .any(|route| route.rule.provenance.stub.is_some());
        (mask_of(slot), has_stubs)
    });
    // Bodies are read without a view.
    let (mut of_views, mut has_unmasked_reads) = (Vec::new(), has_stubs);
    informer.views.each_key(|key, has_decoded| {
        if has_stubs && has_decoded && !key.needs_body {
            of_views.push(Mask {
                transform: StubForm::as_transform(),
                metadata_only: true,
            });
        }
        if key.drops_body && has_decoded || key.left_out.may_hide() {
            let (transform, metadata_only) = (key.left_out.clone(), key.drops_body);
            of_views.push(Mask {
                transform,
                metadata_only,
            });
        } else {
            has_unmasked_reads |= has_decoded;
        }
    });
    let of_views =
        of_views
            .into_iter()
            .map(|mask| match (has_unmasked_reads, mask.metadata_only) {
                (false, _) => (mask, Evidence::None),
                (true, false) => (mask, Evidence::KeptValue),
                (true, true) => (mask, Evidence::AnyValue),
            });
    let of_rules = of_rule.into_iter().chain(informer.masks.retired(namespace));
    of_rules
        .map(|mask| (mask, Evidence::None))
        .chain(of_views)
        .collect()
}

/// Whether a reader may get less than there is in a namespace, or if that is empty in any.
pub(crate) fn has_masks(informer: &Informer, namespace: &str) -> bool {
    !masks(informer, namespace).is_empty()
        || namespace.is_empty()
            && informer.read(|state| {
                state
                    .routing
                    .slots()
                    .any(|(_, slot)| mask_of(slot).is_some())
            })
}

impl<'a> Guard<'a> {
    /// `None` if nothing that the write can change was hidden from its sender.
    pub(crate) fn new(
        informer: &Informer,
        namespace: &str,
        sent: &Header<'_>,
        parts: Parts<'a>,
    ) -> Option<Self> {
        let (held, is_secret) = informer.read(|state| {
            let held = state.table.objects().get(namespace, &sent.name).cloned();
            (held, state.kind.as_ref().is_some_and(|kind| kind.is_secret))
        });
        let held = held.filter(|held| held.resource_version() == sent.version);
        let was_whole = |handout| informer.masks.was_whole(sent, handout);
        let is_unread = held
            .as_ref()
            .is_some_and(|held| held.reads.decoded.load(Relaxed) == 0);
        if is_unread && (was_whole(Handout::Read) || was_whole(Handout::Written)) {
            return None;
        }
        let mut masks = masks(informer, namespace);
        masks.retain(|(mask, _)| parts.iter().any(|part| may_hide(mask, part)));
        if was_whole(Handout::Read) {
            for (_, evidence) in &mut masks {
                *evidence = Evidence::KeptValue.max(*evidence);
            }
        }
        let is_second_hand = held
            .as_ref()
            .is_some_and(|held| held.provenance().second_hand);
        let held = held.map(|held| bodies::peek(informer, held));
        (is_second_hand || !masks.is_empty()).then_some(Self {
            parts,
            masks,
            held,
            is_secret,
        })
    }

    /// The stored object, if the cache has all that the server sent of it.
    pub(crate) fn stored(&self) -> Option<Vec<u8>> {
        let held = self.held.as_ref()?;
        let is_whole = !held.provenance().metadata_only && held.is_as_sent(false);
        is_whole.then(|| held.unpack().ok())?
    }

    /// The pointer to a hidden part of `stored` that the write would wipe.
    pub(crate) fn wiped(
        &self,
        stored: &Value,
        verb: Verb<'_>,
        sent: &Value,
        with_status: bool,
    ) -> Option<String> {
        let sent = &match self.is_secret {
            true => with_string_data(sent.clone()),
            false => sent.clone(),
        };
        let (written, text) = (outcome(verb, stored, sent), stored.to_string());
        let of_source = self
            .held
            .as_ref()
            .filter(|held| held.provenance().second_hand);
        let of_source =
            of_source.and_then(|held| serde_json::from_slice(&held.unpack().ok()?).ok());
        let of_masks = (self.masks.iter())
            .filter_map(|(mask, evidence)| Some((shown(mask, text.as_bytes())?, *evidence)));
        let stored = writable(stored, self.parts, with_status);
        let mut views = of_masks.chain(of_source.map(|shown| (shown, Evidence::None)));
        views.find_map(|(shown, evidence)| {
            // A patch keeps stored values without naming them, so only what it sends is evidence.
            wiped(&stored, &shown, sent, evidence)?;
            wiped(&stored, &shown, &written, Evidence::None)
        })
    }
}

fn may_hide(mask: &Mask, part: &[&str]) -> bool {
    mask.metadata_only && part.first() != Some(&"metadata")
        || !(mask.transform).spares(Path::of_keys(part.iter().copied()).steps())
}

/// What a reader sees of a stored object. It is `None` if the reader gets no such object.
fn shown(mask: &Mask, stored: &[u8]) -> Option<Value> {
    let json = mask.transform.apply(stored.trim_ascii()).ok()??;
    let mut shown: Value = serde_json::from_slice(&json).ok()?;
    let is_shown = |key: &str| matches!(key, "apiVersion" | "kind" | "metadata");
    (shown.as_object_mut()?).retain(|key, _| !mask.metadata_only || is_shown(key));
    Some(shown)
}

/// The stored object, cut down to what a write of these parts can remove.
fn writable(stored: &Value, parts: Parts<'_>, with_status: bool) -> Value {
    let mut cut = json!({});
    for part in parts {
        let value = part.iter().fold(stored, |value, key| &value[key]);
        *part.iter().fold(&mut cut, |place, key| &mut place[key]) = value.clone();
    }
    if let Some(members) = cut.as_object_mut() {
        members.retain(|key, _| with_status || key != "status");
    }
    if let Some(metadata) = cut.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !KEPT_BY_SERVER.contains(&&**key));
    }
    cut
}
