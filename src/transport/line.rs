//! One event of a watch.

use super::Raw;
use crate::{error::Failure, syntax::json};

/// One event of a watch.
pub(crate) enum Line {
    Added(Raw),
    Modified(Raw),
    Delete(Raw),
    /// Some proxies and aggregated servers leave its version empty.
    Bookmark {
        version: String,
        ends_list: bool,
    },
}

impl Line {
    pub(super) fn parse(line: &Raw, right: &str) -> Result<Self, Failure> {
        let Some(([b'"', kind @ .., b'"'], object)) = split_event(line) else {
            return Err(Self::malformed());
        };
        let object = Raw {
            json: line.json.slice_ref(object),
            truncated: line.truncated,
        };
        Self::new(kind, object, right)
    }

    fn malformed() -> Failure {
        Failure::malformed("a line of a watch is not an event")
    }

    pub(super) fn new(kind: &[u8], object: Raw, right: &str) -> Result<Self, Failure> {
        let malformed = Self::malformed;
        match kind {
            b"ADDED" => Ok(Self::Added(object)),
            b"MODIFIED" => Ok(Self::Modified(object)),
            b"DELETED" => Ok(Self::Delete(object)),
            b"ERROR" => Err(Failure::answer(0, &object.json, None, right)),
            b"BOOKMARK" => {
                let metadata = json::member(&object.json, "metadata").ok_or_else(malformed)?;
                let version = json::member(metadata, "resourceVersion").and_then(json::text);
                let mark = json::member(metadata, "annotations")
                    .and_then(|annotations| json::member(annotations, "k8s.io/initial-events-end"));
                Ok(Self::Bookmark {
                    version: version.unwrap_or_default().into(),
                    ends_list: mark == Some(b"\"true\""),
                })
            }
            _ => Err(malformed()),
        }
    }
}

/// The type and the object of an event. What follows the object may still be attached to it.
fn split_event(line: &Raw) -> Option<(&[u8], &[u8])> {
    let text = line.json.trim_ascii();
    // The form that servers write is taken apart without a pass over the object.
    let usual = text.strip_prefix(b"{\"type\":").and_then(|rest| {
        let (kind, rest) = rest.split_at(rest.iter().position(|&byte| byte == b',')?);
        let object = rest
            .strip_prefix(b",\"object\":")
            .filter(|rest| rest.starts_with(b"{"))?;
        let object = if line.truncated {
            object
        } else {
            object.strip_suffix(b"}")?
        };
        kind.starts_with(b"\"").then_some((kind, object))
    });
    usual.or_else(|| Some((json::member(text, "type")?, json::member(text, "object")?)))
}
