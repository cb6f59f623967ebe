//! Refuses a write that would wipe what the cache hid from its readers.

use std::sync::Arc;

use http::{HeaderValue, Method, Response, StatusCode, header, request::Parts};
use kube::client::Body;
use serde_json::Value;

use super::{Answer, Service, across::redirected, answer, buffer, request::Address};
use crate::{
    cache::hooks::{Guard, Handout, Header, Informer, Verb, has_masks},
    syntax::{json, kind::is_built_in},
};

impl Service {
    /// Notes the objects that a response hands out whole, if readers of the cache may get less.
    pub(super) async fn note_read_whole(
        &self,
        address: &Address<'_>,
        response: Response<Body>,
        handout: Handout,
    ) -> Answer {
        let mut informers = self.cache.informers_with_readers(address.kind());
        informers.retain(|informer| has_masks(informer, &address.namespace));
        if informers.is_empty() || !response.status().is_success() || address.subresource == "scale"
        {
            return Ok(response);
        }
        let (response, body) = buffer(response).await?;
        let api_version = json::member(&body, "apiVersion").and_then(json::text);
        if api_version.is_some_and(|version| version != "meta.k8s.io/v1") {
            let objects = json::items(&body).unwrap_or_default();
            for object in objects.iter().chain([&body]) {
                (informers.iter()).for_each(|informer| informer.masks.note_whole(object, handout));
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
        let Some(header) = Header::read(sent).filter(|header| was_read(request, header, sent))
        else {
            return Ok(None);
        };
        let (namespace, parts) = (&*address.namespace, written_parts(address));
        let informers = self.cache.informers_with_readers(address.kind());
        let guard = |informer: &Arc<Informer>| Guard::new(informer, namespace, &header, parts);
        let guards: Vec<_> = informers.iter().filter_map(guard).collect();
        if guards.is_empty() {
            return Ok(None);
        }
        let stored = match guards.iter().find_map(Guard::stored) {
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
        let manager = address.parameters().find(|(key, _)| key == "fieldManager");
        let manager = manager.unwrap_or_default().1;
        let find = |with_status| {
            (guards.iter())
                .find_map(|guard| guard.wiped(&whole, verb(request, &manager), &sent, with_status))
        };
        // A write to the object itself leaves the status alone, if that is a subresource.
        let is_of_object = address.subresource.is_empty();
        let mut lost = find(!is_of_object);
        if lost.is_none() && is_of_object && !is_built_in(address.group) {
            let status = format!("{}/status", address.plural);
            lost = find(true);
            if lost.is_some() && self.discover_resource(address, &status).await?.is_some() {
                lost = None;
            }
        }
        Ok(lost.map(|pointer| {
            let object = informers[0].object_name(namespace, &address.name);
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

/// Whether a request may send back an object that was read. Such an object has its kind, and fields
/// that only the server sets, though the sender may have taken out some of them.
fn was_read(request: &Parts, header: &Header<'_>, sent: &[u8]) -> bool {
    let created = json::member(header.metadata(), "creationTimestamp");
    let is_stored = !header.uid.is_empty() || created.is_some_and(|time| time != b"null");
    match request.method {
        Method::PUT => is_stored || !header.version.is_empty(),
        Method::PATCH => is_stored && json::member(sent, "kind").is_some(),
        _ => false,
    }
}

/// The parts of an object that a write to this address can change, each as the keys that lead to it.
fn written_parts(address: &Address<'_>) -> &'static [&'static [&'static str]] {
    match address.subresource {
        "scale" => &[],
        // Built-in kinds take metadata along with a status.
        "status" | "approval" if is_built_in(address.group) => &[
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

fn verb<'a>(request: &Parts, manager: &'a str) -> Verb<'a> {
    let content_type = request.headers.get(header::CONTENT_TYPE);
    match content_type.map_or(&[][..], HeaderValue::as_bytes) {
        _ if request.method == Method::PUT => Verb::Replace,
        text if text.starts_with(b"application/apply-patch") => Verb::Apply(manager),
        text if text.starts_with(b"application/strategic-merge-patch") => Verb::StrategicPatch,
        _ => Verb::MergePatch,
    }
}
