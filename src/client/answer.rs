//! Builds, from cached entries, the responses that the server would have sent.

use std::sync::Arc;

use http::{HeaderValue, Response, StatusCode, header};
use kube::{client::Body, core::ApiResource};
use serde_json::json;

use super::{
    Reason,
    request::{Address, Form},
};
use crate::{
    cache::hooks::{Entry, Version},
    syntax::{json, kind::is_built_in},
};

const METADATA_START: &[u8] =
    br#"{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":"#;

pub(super) fn response(status: StatusCode, body: Vec<u8>) -> Response<Body> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(header::CONTENT_TYPE, json);
    response
}

/// Fails unless the part of the object that `form` asks for is cached just as the server sent it.
pub(super) fn check(entry: &Entry, form: Form) -> Result<(), Reason> {
    match form {
        _ if entry.is_stub() => Err(Reason::NotFetched),
        Form::Whole if entry.provenance().metadata_only => Err(Reason::MetadataOnly),
        _ if entry.is_as_sent(form == Form::Metadata) => Ok(()),
        _ => Err(Reason::Transformed),
    }
}

fn text(entry: &Entry, form: Form) -> Result<Vec<u8>, Reason> {
    let whole = entry.unpack().map_err(|_| Reason::Unreadable)?;
    Ok(match form {
        Form::Whole => whole,
        Form::Metadata => {
            let metadata = json::member(&whole, "metadata").ok_or(Reason::Unreadable)?;
            [METADATA_START, metadata, b"}"].concat()
        }
    })
}

pub(super) fn object(entry: &Entry, form: Form) -> Result<Response<Body>, Reason> {
    check(entry, form)?;
    Ok(response(StatusCode::OK, text(entry, form)?))
}

pub(super) fn not_found(address: &Address<'_>) -> Response<Body> {
    let mut details = json!({"name": address.name, "kind": address.plural});
    if !address.group.is_empty() {
        details["group"] = address.group.into();
    }
    let status = json!({
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": format!("{} \"{}\" not found", address.label(), address.name),
        "reason": "NotFound",
        "details": details,
        "code": 404,
    });
    response(StatusCode::NOT_FOUND, status.to_string().into())
}

/// The answer to a request that the cached client will not send. Callers match on `reason`.
pub(super) fn refusal(reason: &str, message: &str) -> Response<Body> {
    let status = json!({
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": message,
        "reason": reason,
        "code": 400,
    });
    response(StatusCode::BAD_REQUEST, status.to_string().into())
}

/// Builds the response to a list. A watch that starts at `version` misses no change to `entries`.
pub(super) fn list(
    resource: &ApiResource,
    mut entries: Vec<Arc<Entry>>,
    version: Option<Version>,
    form: Form,
) -> Result<Response<Body>, Reason> {
    entries.iter().try_for_each(|entry| check(entry, form))?;
    // The server sorts by `namespace/name`, which puts the namespace `a-b` before `a`.
    entries.sort_by(|a, b| {
        let [a, b] = [a, b].map(|entry| entry.namespace().bytes().chain([b'/']));
        a.cmp(b)
    });
    let (api_version, kind) = match form {
        Form::Whole => (&*resource.api_version, &*resource.kind),
        Form::Metadata => ("meta.k8s.io/v1", "PartialObjectMetadata"),
    };
    let (api_version, list_kind) = (json!(api_version), json!(format!("{kind}List")));
    let version = json!(
        version
            .map(|version| version.to_string())
            .unwrap_or_default()
    );
    let mut body = format!(
        r#"{{"kind":{list_kind},"apiVersion":{api_version},"metadata":{{"resourceVersion":{version}}},"items":["#
    )
    .into_bytes();

    // The items in a list of a built-in kind do not say their type.
    let typed = format!(r#"{{"apiVersion":{api_version},"kind":{},"#, json!(kind));
    let is_built_in = is_built_in(&resource.group);
    for (index, entry) in entries.iter().enumerate() {
        let item = text(entry, form)?;
        body.extend((index > 0).then_some(b','));
        match item.strip_prefix(typed.as_bytes()).filter(|_| is_built_in) {
            Some(members) => {
                body.push(b'{');
                body.extend_from_slice(members);
            }
            None => body.extend_from_slice(&item),
        }
    }
    body.extend_from_slice(b"]}");
    Ok(response(StatusCode::OK, body))
}
