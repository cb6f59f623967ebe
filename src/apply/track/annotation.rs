//! Which annotation holds an object's record, and how large the record may be.
//!
//! Annotations get copied. Kubernetes keeps those of a Deployment on its ReplicaSet, and tools
//! mirror objects or apply exported ones. To overwrite such a copy would start a fight with whatever
//! made it, so the record then goes under a second key, which has the kind's name added.

use kube::core::ApiResource;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::record;

/// The server's limit on the keys and values of an object's annotations together.
const ANNOTATION_BYTES: usize = 256 << 10;

/// A record with a copy may take one part in this many of the room that the other annotations
/// leave. Those must be able to grow: `kubectl apply` keeps the whole object in one of them.
const SHARE: usize = 8;

/// The server's limit on the part of a key that follows the slash.
const NAME_BYTES: usize = 63;

/// The two keys under which a tracker may have a record.
pub(super) struct Keys {
    given: String,
    of_kind: String,
    /// Whether Kubernetes itself would overwrite a record under the given key, as it does on a
    /// ReplicaSet.
    inherits: bool,
}

/// Where the next record of one object goes.
pub(super) struct RecordPlace {
    key: String,
    /// The key under which the object's record is now, if the next record goes under the other key.
    former: Option<String>,
}

impl Keys {
    pub(super) fn new(given: &str, resource: &ApiResource) -> Self {
        Self {
            given: given.to_owned(),
            of_kind: with_kind(given, &resource.kind),
            inherits: resource.group == "apps" && resource.kind == "ReplicaSet",
        }
    }

    pub(super) fn both(&self) -> [&str; 2] {
        [&self.given, &self.of_kind]
    }

    /// The record of the object with this uid, if it has one, and where the next one goes.
    pub(super) fn find(&self, annotations: &Value, uid: &str) -> (Option<String>, RecordPlace) {
        let [given, of_kind] = self.both().map(|key| annotations[key].as_str());
        let is_own = |record: &&str| !record::is_foreign(record, uid);
        let (own_given, own_of_kind) = (given.filter(is_own), of_kind.filter(is_own));
        let is_taken = self.inherits || given != own_given;
        let slot = if is_taken || own_of_kind.is_some() {
            let moves = own_of_kind.is_none() && own_given.is_some();
            RecordPlace {
                key: self.of_kind.clone(),
                former: moves.then(|| self.given.clone()),
            }
        } else {
            RecordPlace {
                key: self.given.clone(),
                former: None,
            }
        };
        (own_of_kind.or(own_given).map(str::to_owned), slot)
    }
}

impl RecordPlace {
    /// How long a record with a copy may be.
    pub(super) fn room_for_copy(&self, annotations: &Value) -> usize {
        let all = annotations.as_object().into_iter().flatten();
        let others = all.filter(|(key, _)| **key != self.key && Some(*key) != self.former.as_ref());
        let taken: usize = others
            .map(|(key, value)| key.len() + value.as_str().map_or(0, str::len))
            .sum();
        ANNOTATION_BYTES.saturating_sub(taken + self.key.len()) / SHARE
    }

    /// The merge patch of the annotations that stores `record`.
    pub(super) fn patch(&self, record: &str) -> Value {
        let mut patch = json!({&self.key: record});
        if let Some(former) = &self.former {
            patch[former] = Value::Null;
        }
        patch
    }
}

/// `key` with a dot and the kind in lower case added. A name that gets too long is cut, and ends in
/// a hash of all of it instead. Records are stored under these keys, so this must never change.
fn with_kind(key: &str, kind: &str) -> String {
    let (prefix, name) = key.split_at(key.find('/').map_or(0, |slash| slash + 1));
    let name = format!("{name}.{}", kind.to_ascii_lowercase());
    if name.len() <= NAME_BYTES {
        return format!("{prefix}{name}");
    }
    let digest = Sha256::digest(&name);
    let hash: String = digest[..6]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let start: String = name.chars().take(NAME_BYTES - hash.len() - 1).collect();
    format!("{prefix}{start}.{hash}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_of_a_kind_stays_as_it_is() {
        assert_eq!(
            with_kind("example.com/handled", "ReplicaSet"),
            "example.com/handled.replicaset"
        );
        assert_eq!(with_kind("handled", "Pod"), "handled.pod");
        assert_eq!(
            with_kind(&format!("example.com/{}", "a".repeat(63)), "Pod"),
            format!("example.com/{}.d58fb8778974", "a".repeat(50))
        );
    }
}
