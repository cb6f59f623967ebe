//! Reads a real server's audit log.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;

/// Records who asked for what, except for the server itself and the tests' own set-up.
pub(super) const POLICY: &str = r#"{
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "None", "users": ["admin", "system:apiserver"]}, {"level": "Metadata"}]
}"#;

/// One request, as the server saw it. Fields that do not apply are empty.
#[derive(Clone, Debug)]
pub struct AuditEvent {
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    pub uri: String,
    /// The plural, as `configmaps`; empty for discovery.
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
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

    pub fn is_write(&self) -> bool {
        ["create", "update", "patch", "delete", "deletecollection"].contains(&&*self.verb)
    }

    pub fn is_open_watch(&self) -> bool {
        self.verb == "watch" && self.code == Some(200) && !self.complete
    }
}

/// The requests of `user` in order of arrival, each at the latest stage that was logged.
pub(super) fn read(log: &Path, user: &str) -> Vec<AuditEvent> {
    let log = std::fs::read_to_string(log).expect("read the audit log");
    let marker = format!(r#""username":"{user}""#);
    let mut requests = IndexMap::new();
    // A last line without its end is still being written.
    for line in log.split_inclusive('\n') {
        if !line.ends_with('\n') || !line.contains(&marker) {
            continue;
        }
        let entry: Value = serde_json::from_str(line).expect("an audit entry is JSON");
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
    requests.into_values().collect()
}
