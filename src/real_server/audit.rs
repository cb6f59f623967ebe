//! Reads a real server's audit log.

use std::{io, path::Path};

use indexmap::IndexMap;
use serde_json::Value;

/// Records who asked for what, except for the server itself and the tests' own set-up.
pub(super) const POLICY: &str = r#"{
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "None", "users": ["admin", "system:apiserver"]}, {"level": "Metadata"}]
}"#;

/// One request, as a [`RealServer`](super::RealServer) logged it. Fields that do not apply are empty.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AuditEvent {
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The path and query.
    pub uri: String,
    /// The plural, as `configmaps`; empty for discovery.
    pub resource: String,
    /// What follows the name, as `status`.
    pub subresource: String,
    /// The namespace that the request was made in.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The status of the answer. The server logs it just after the client has it.
    pub code: Option<u16>,
    /// Whether the answer has ended.
    pub complete: bool,
}

impl AuditEvent {
    /// The decoded value of a query parameter, such as `labelSelector`.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let (_, query) = self.uri.split_once('?')?;
        let mut pairs = form_urlencoded::parse(query.as_bytes());
        Some(pairs.find(|(key, _)| key == name)?.1.into_owned())
    }

    /// Whether it is a create, update, patch or delete.
    pub fn is_write(&self) -> bool {
        ["create", "update", "patch", "delete", "deletecollection"].contains(&&*self.verb)
    }

    /// Whether it is a watch that the server has accepted, and that has not ended.
    pub fn is_open_watch(&self) -> bool {
        self.verb == "watch" && self.code == Some(200) && !self.complete
    }
}

/// The requests of `user` in order of arrival, each at the latest stage that was logged.
pub(super) fn read(log: &Path, user: &str) -> io::Result<Vec<AuditEvent>> {
    let log = std::fs::read(log)?;
    let log = String::from_utf8_lossy(&log);
    // A search for this text spares parsing the lines of other users. Go escapes `<`, `>` and `&`
    // in JSON, so the text is cut before the first of those.
    let marker = format!(r#""username":"{user}""#);
    let marker = marker.split(['<', '>', '&']).next().unwrap_or_default();
    let mut requests = IndexMap::new();
    // A last line without its end is still being written.
    for line in log.split_inclusive('\n') {
        if !line.ends_with('\n') || !line.contains(marker) {
            continue;
        }
        let entry: Value = serde_json::from_str(line)?;
        if entry["user"]["username"] != user {
            continue;
        }
        let text = |pointer| {
            let value = entry.pointer(pointer).and_then(Value::as_str);
            value.unwrap_or_default().to_owned()
        };
        let event = AuditEvent {
            verb: text("/verb"),
            uri: text("/requestURI"),
            resource: text("/objectRef/resource"),
            subresource: text("/objectRef/subresource"),
            namespace: text("/objectRef/namespace"),
            name: text("/objectRef/name"),
            code: entry["responseStatus"]["code"].as_u64().map(|c| c as u16),
            complete: entry["stage"] == "ResponseComplete" || entry["stage"] == "Panic",
        };
        requests.insert(text("/auditID"), event);
    }
    Ok(requests.into_values().collect())
}
