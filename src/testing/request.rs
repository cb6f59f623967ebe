//! What a request asks for.

use http::{Method, Uri, header, request::Parts};
use percent_encoding::percent_decode_str;
use tokio::time::Instant;

use super::response::Refusal;

/// A request that the server has received. A part that it does not have, such as the name in a
/// list, is an empty string.
#[derive(Debug, Clone)]
pub struct Request {
    verb: &'static str,
    uri: Uri,
    at: Instant,
    pub(super) api_version: String,
    resource: String,
    namespace: String,
    name: String,
    subresource: String,
    pub(super) form: Form,
    pub(super) accept: String,
    pub(super) content_type: String,
    pub(super) if_none_match: String,
    user_agent: String,
}

/// The form in which `Accept` asks for objects.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Whole,
    Metadata,
    MetadataList,
}

impl Request {
    pub(super) fn new(parts: &Parts) -> Self {
        let segments: Vec<_> = parts
            .uri
            .path()
            .split('/')
            .filter(|s| !s.is_empty())
            .collect();
        let (api_version, rest) = match &segments[..] {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => (String::new(), &[][..]),
        };
        let (namespace, rest) = match rest {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", rest),
        };
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let part = |index: usize| decoded(rest.get(index).copied().unwrap_or_default());
        let header = |name| {
            let value = parts
                .headers
                .get(name)
                .and_then(|value| value.to_str().ok());
            value.unwrap_or_default()
        };
        let mut accept = header(header::ACCEPT).split([';', ',']);
        let mut request = Self {
            verb: "",
            uri: parts.uri.clone(),
            at: Instant::now(),
            api_version,
            resource: part(0),
            namespace: decoded(namespace),
            name: part(1),
            subresource: part(2),
            form: match accept.find_map(|part| part.trim().strip_prefix("as=")) {
                Some("PartialObjectMetadata") => Form::Metadata,
                Some("PartialObjectMetadataList") => Form::MetadataList,
                _ => Form::Whole,
            },
            accept: header(header::ACCEPT).to_owned(),
            content_type: header(header::CONTENT_TYPE).to_owned(),
            if_none_match: header(header::IF_NONE_MATCH).to_owned(),
            user_agent: header(header::USER_AGENT).to_owned(),
        };
        let collection = rest.len() == 1;
        request.verb = match parts.method {
            Method::GET if collection && request.flag("watch") => "watch",
            Method::GET if collection => "list",
            Method::GET => "get",
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE if collection => "deletecollection",
            Method::DELETE => "delete",
            _ => "",
        };
        request
    }

    /// The verb as RBAC has it: `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or
    /// `deletecollection`.
    pub fn verb(&self) -> &str {
        self.verb
    }

    /// The kind's plural, as `configmaps`. It is empty for discovery.
    pub fn resource(&self) -> &str {
        &self.resource
    }

    /// The namespace in the path.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The object's name in the path.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What follows the name, as `status`.
    pub fn subresource(&self) -> &str {
        &self.subresource
    }

    /// The decoded value of a query parameter, such as `labelSelector` or `continue`. An empty
    /// value counts as none.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.uri.query()?.as_bytes());
        let (_, value) = pairs.find(|(key, value)| key == name && !value.is_empty())?;
        Some(value.into_owned())
    }

    /// Whether it asks for metadata only.
    pub fn is_metadata_only(&self) -> bool {
        self.form != Form::Whole
    }

    /// The path and query.
    pub fn uri(&self) -> &Uri {
        &self.uri
    }

    /// When it arrived, by tokio's clock.
    pub fn at(&self) -> Instant {
        self.at
    }

    /// The name under which its write goes into `managedFields`.
    pub(super) fn field_manager(&self) -> String {
        let program = self
            .user_agent
            .split('/')
            .next()
            .filter(|name| !name.is_empty());
        (self.parameter("fieldManager")).unwrap_or_else(|| program.unwrap_or("unknown").to_owned())
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        let value = self.parameter(name);
        value.is_some_and(|value| value != "false" && value != "0")
    }

    pub(super) fn number(&self, name: &str) -> Result<Option<u64>, Refusal> {
        let parse = |text: String| {
            let message = format!("{name} must be a number, not {text:?}");
            let refuse = |_| Refusal::new(400, message);
            text.parse().map_err(refuse)
        };
        self.parameter(name).map(parse).transpose()
    }
}
