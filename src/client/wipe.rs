//! Refuses a write that would wipe what the cache hid from its readers.
//!
//! A request does not say where its object came from. So it is held against the stored object as
//! each of the kind's masks shows it.

use std::sync::atomic::Ordering::Relaxed;

use http::{HeaderValue, Method, Response, StatusCode, header, request::Parts};
use kube::client::Body;
use serde_json::{Value, json};

use super::{
    Answer, Service,
    across::redirected,
    answer, buffer,
    doubt::items,
    loss::{Evidence, wiped},
    request::Address,
};
use crate::{
    informer::Mask,
    store::{Entry, Header},
    syntax::{json, path::Path},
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

impl Service {
    /// Notes the objects that a response hands out whole, if readers of the cache may get less.
    pub(super) async fn note_read_whole(
        &self,
        address: &Address<'_>,
        response: Response<Body>,
    ) -> Answer {
        let informer = self.cache.informer_at(address.kind());
        let is_noted = response.status().is_success() && address.subresource != "scale";
        let Some(informer) = informer.filter(|k| is_noted && k.has_masks(&address.namespace))
        else {
            return Ok(response);
        };
        let (response, body) = buffer(response).await?;
        let api_version = json::member(&body, "apiVersion").and_then(json::text);
        if api_version.is_some_and(|version| version != "meta.k8s.io/v1") {
            let objects = items(&body).unwrap_or_default();
            for object in objects.iter().chain([&body]) {
                informer.note_read_whole(object);
            }
        }
        Ok(response)
    }

    /// Returns the answer to give in the place of a write that must not be sent.
    pub(super) async fn refuse_wipe(
        &self,
        address: &Address<'_>,
        request: &Parts,
        sent: &[u8],
    ) -> kube::Result<Option<Response<Body>>> {
        let informer = self.cache.informer_at(address.kind());
        let header = Header::read(sent).filter(|header| was_read(request, header, sent));
        let (Some(informer), Some(header)) = (informer, header) else {
            return Ok(None);
        };
        let (namespace, parts) = (&*address.namespace, written_parts(address));
        let held = informer.read(|s| s.table().objects().get(namespace, &address.name).cloned());
        let held = held.filter(|held| held.resource_version() == header.version);
        let second_hand = held.as_ref().filter(|held| held.provenance().second_hand);
        let mut masks = informer.masks(namespace);
        masks.retain(|mask| parts.iter().any(|part| may_hide(mask, part)));
        let is_read_whole = informer.was_read_whole(&header);
        let is_unseen = held
            .as_ref()
            .is_some_and(|e| e.reads.decoded.load(Relaxed) == 0);
        if masks.is_empty() && second_hand.is_none() || is_read_whole && is_unseen {
            return Ok(None);
        }

        let stored = match held.as_deref().and_then(whole_text) {
            Some(stored) => stored,
            None => match buffer(self.get_stored(address, request).await?).await? {
                (response, body) if response.status().is_success() => body.into(),
                (response, _) if response.status() == StatusCode::NOT_FOUND => return Ok(None),
                (response, _) => return Ok(Some(response)),
            },
        };
        let parse = |json: &[u8]| serde_json::from_slice::<Value>(json);
        let whole = parse(&stored).map_err(kube::Error::SerdeError)?;
        if !header.version.is_empty() && whole["metadata"]["resourceVersion"] != *header.version {
            // The server refuses it as a conflict.
            return Ok(None);
        }
        let sent = parse(sent).map_err(kube::Error::SerdeError)?;
        let written = outcome(address, request, &whole, sent.clone());

        let of_source = second_hand.and_then(|held| held.unpack().ok());
        let of_source = of_source.and_then(|json| Some((parse(&json).ok()?, Evidence::None)));
        let of_masks = masks.iter().filter_map(|mask| {
            let evidence = match (mask.has_unmasked_reads, mask.metadata_only) {
                (false, _) => Evidence::None,
                (true, false) => Evidence::Weak,
                (true, true) => Evidence::Strong,
            };
            Some((shown(mask, &stored)?, evidence))
        });
        let views: Vec<_> = of_masks.chain(of_source).collect();
        let is_patch = request.method == Method::PATCH;
        let find = |with_status: bool| {
            let stored = writable(&whole, parts, with_status);
            views.iter().find_map(|(shown, evidence)| {
                let evidence = if is_read_whole {
                    Evidence::Strong
                } else {
                    *evidence
                };
                // A patch keeps stored values without naming them, so only what it sends is evidence.
                let sent = if is_patch { &sent } else { &written };
                wiped(&stored, shown, sent, evidence)?;
                wiped(&stored, shown, &written, Evidence::None)
            })
        };
        // A write to the object itself leaves the status alone, if that is a subresource.
        let is_of_object = address.subresource.is_empty();
        let mut lost = find(!is_of_object);
        if lost.is_none() && is_of_object && !answer::is_built_in(address.group) {
            let status = format!("{}/status", address.plural);
            lost = find(true);
            if lost.is_some() && self.discover_resource(address, &status).await?.is_some() {
                lost = None;
            }
        }
        Ok(lost.map(|pointer| {
            let object = informer.object_name(namespace, &address.name);
            let message = format!(
                "this write would wipe {pointer} of {object}, which the cache hides from its \
                 readers; send a patch with only your changes"
            );
            answer::refusal("WouldWipeHiddenFields", &message)
        }))
    }

    /// Gets the object that a write is for, as the same user.
    async fn get_stored(&self, address: &Address<'_>, write: &Parts) -> Answer {
        let path = write.uri.path();
        let path = match path.rsplit_once('/') {
            Some((object, _)) if !address.subresource.is_empty() => object,
            _ => path,
        };
        let mut get = redirected(write, path, "", Body::empty())?;
        *get.method_mut() = Method::GET;
        let headers = get.headers_mut();
        headers.remove(header::CONTENT_LENGTH);
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json"));
        self.cache.client_of(self.origin(address)).send(get).await
    }
}

/// Whether a request may send back an object that was read. Such an object has its kind, its uid and
/// its version, though the sender of a replace may have taken out some of them.
fn was_read(request: &Parts, header: &Header<'_>, sent: &[u8]) -> bool {
    let (has_uid, has_version) = (!header.uid.is_empty(), !header.version.is_empty());
    match request.method {
        Method::PUT => has_uid || has_version,
        Method::PATCH => has_uid && json::member(sent, "kind").is_some(),
        _ => false,
    }
}

/// The parts of an object that a write to this address can change, each as the keys that lead to it.
fn written_parts(address: &Address<'_>) -> &'static [&'static [&'static str]] {
    match address.subresource {
        "scale" => &[],
        // Built-in kinds take metadata along with a status.
        "status" | "approval" if answer::is_built_in(address.group) => &[
            &["status"],
            &["metadata", "annotations"],
            &["metadata", "finalizers"],
            &["metadata", "labels"],
        ],
        "status" => &[&["status"]],
        "ephemeralcontainers" => &[&["spec", "ephemeralContainers"]],
        _ => &[&[]],
    }
}

fn may_hide(mask: &Mask, part: &[&str]) -> bool {
    mask.metadata_only && part.first() != Some(&"metadata")
        || !(mask.transform).spares(Path::of_keys(part.iter().copied()).steps())
}

/// The text of an entry, if that is all that the server sent.
fn whole_text(entry: &Entry) -> Option<Vec<u8>> {
    let is_whole = !entry.provenance().metadata_only && entry.is_as_sent(false);
    is_whole.then(|| entry.unpack().ok())?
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
fn writable(stored: &Value, parts: &[&[&str]], with_status: bool) -> Value {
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

/// The object as a replace or a patch would leave it, as far as the loss of values goes.
fn outcome(address: &Address<'_>, request: &Parts, stored: &Value, mut sent: Value) -> Value {
    if address.kind() == ("", "secrets") {
        let given = json!({"data": sent["stringData"]});
        if given["data"].is_object() {
            merge(&mut sent, &given, true);
        }
    }
    if request.method == Method::PUT {
        return sent;
    }
    let content_type = request.headers.get(header::CONTENT_TYPE);
    let content_type = content_type.map_or(&[][..], HeaderValue::as_bytes);
    let mut outcome = stored.clone();
    if content_type.starts_with(b"application/apply-patch") {
        let manager = address.parameters().find(|(key, _)| key == "fieldManager");
        let manager = manager.unwrap_or_default().1;
        let entries = stored["metadata"]["managedFields"].as_array().into_iter();
        for entry in entries.flatten() {
            if entry["manager"] == *manager && entry["operation"] == "Apply" {
                remove_owned(&mut outcome, &entry["fieldsV1"]);
            }
        }
    }
    let is_strategic = content_type.starts_with(b"application/strategic-merge-patch");
    merge(&mut outcome, &sent, !is_strategic);
    outcome
}

/// A merge patch. Without `replaces_lists`, lists keep their values, as in a merge by key.
fn merge(target: &mut Value, patch: &Value, replaces_lists: bool) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                merge(
                    target.entry(key).or_insert(Value::Null),
                    value,
                    replaces_lists,
                );
            }
        }
        (Value::Array(_), Value::Array(_)) if !replaces_lists => {}
        (target, _) => patch.clone_into(target),
    }
}

/// Removes the fields of a manager, as its apply does with those that it does not send again.
fn remove_owned(object: &mut Value, fields: &Value) {
    for (key, inner) in fields.as_object().into_iter().flatten() {
        let Some(value) = key.strip_prefix("f:").and_then(|key| object.get_mut(key)) else {
            continue;
        };
        match value.is_object() && *inner != json!({}) {
            true => remove_owned(value, inner),
            false => *value = Value::Null,
        }
    }
}
