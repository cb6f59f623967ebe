//! Reads from an object's text the little that the store needs, and gives it its stored form.

use std::borrow::Cow;

use kube::core::ApiResource;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::syntax::json::{self, Member};

/// The longest name, namespace or resource version. The longest real ones are names of RBAC
/// objects, which etcd's keys bound.
const MAX_FIELD: usize = u16::MAX as usize;

/// An object as the server sent it.
pub(crate) struct Header<'a> {
    /// Empty for a cluster-scoped object.
    pub(crate) namespace: Cow<'a, str>,
    pub(crate) name: Cow<'a, str>,
    pub(crate) uid: Cow<'a, str>,
    pub(crate) version: Cow<'a, str>,
    pub(crate) labels: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    /// Identifies the object's family. Objects that were made from one template have the same
    /// value.
    pub(crate) family: Option<u64>,
    pub(crate) terminating: bool,
    /// The metadata could be read, but the rest is not JSON.
    pub(crate) damaged: bool,
    /// The top-level members other than `apiVersion` and `kind`.
    members: Vec<Member<'a>>,
    metadata: Member<'a>,
}

/// The start of every stored object of one kind: `{"apiVersion":"v1","kind":"Pod"`.
///
/// Items of a list lack these two, watch events have them, and metadata-only answers have others.
/// Writing them anew makes an object the same bytes whichever way it came.
#[derive(Clone)]
pub(crate) struct TypePrefix(String);

impl TypePrefix {
    pub(crate) fn new(resource: &ApiResource) -> Self {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let (version, kind) = (quoted(&resource.api_version), quoted(&resource.kind));
        Self(format!(r#"{{"apiVersion":{version},"kind":{kind}"#))
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl<'a> Header<'a> {
    /// Reads an object's header. It gives `None` if the text does not even say which object it is.
    pub(crate) fn read(object: &'a [u8]) -> Option<Self> {
        let (mut members, mut metadata, mut damaged) = (Vec::with_capacity(4), None, false);
        for member in json::children(object) {
            match member {
                Err(_) => damaged = true,
                Ok(member) if matches!(member.key, b"\"apiVersion\"" | b"\"kind\"") => {}
                Ok(member) => {
                    if member.key == b"\"metadata\"" {
                        metadata = Some(member);
                    }
                    members.push(member);
                }
            }
        }
        let mut header = Self {
            namespace: "".into(),
            name: "".into(),
            uid: "".into(),
            version: "".into(),
            labels: Vec::new(),
            family: None,
            terminating: false,
            damaged,
            members,
            metadata: metadata?,
        };
        header.read_metadata()?;
        Some(header)
    }

    fn read_metadata(&mut self) -> Option<()> {
        let (mut owners, mut generate_name) = (None, None);
        for member in json::children(self.metadata.value) {
            let Member { key, value, .. } = member.ok()?;
            match key {
                _ if value == b"null" => {}
                b"\"name\"" => self.name = json::text(value)?,
                b"\"namespace\"" => self.namespace = json::text(value)?,
                b"\"uid\"" => self.uid = json::text(value)?,
                b"\"resourceVersion\"" => self.version = json::text(value)?,
                b"\"labels\"" => self.damaged |= self.read_labels(value).is_none(),
                b"\"deletionTimestamp\"" => self.terminating = true,
                b"\"ownerReferences\"" => owners = Some(value),
                b"\"generateName\"" => generate_name = Some(value),
                _ => {}
            }
        }
        let seed = xxh3_64(self.namespace.as_bytes());
        self.family = generate_name
            .or(owners)
            .map(|text| xxh3_64_with_seed(text, seed));
        let fits = [&self.name, &self.namespace, &self.version].map(|text| text.len() <= MAX_FIELD);
        (!self.name.is_empty() && fits == [true; 3]).then_some(())
    }

    fn read_labels(&mut self, labels: &'a [u8]) -> Option<()> {
        self.labels.reserve(8);
        for label in json::children(labels) {
            let label = label.ok()?;
            self.labels.push((label.name()?, json::text(label.value)?));
        }
        Some(())
    }

    pub(crate) fn metadata(&self) -> &'a [u8] {
        self.metadata.value
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, value)| &**value)
    }

    /// Says whether `stored` still has the metadata as the server sent it, and whether it has all
    /// members so.
    pub(super) fn is_kept_in(&self, stored: &[u8]) -> (bool, bool) {
        if json::member(stored, "metadata") != Some(self.metadata.value) {
            return (false, false);
        }
        let kept = json::children(stored).map_while(Result::ok);
        let kept = kept.filter(|member| !matches!(member.key, b"\"apiVersion\"" | b"\"kind\""));
        let sent = self.members.iter().map(|member| (member.key, member.value));
        (true, sent.eq(kept.map(|member| (member.key, member.value))))
    }

    /// The object in the form that is transformed and stored.
    pub(crate) fn canonical(&self, prefix: &TypePrefix, metadata_only: bool) -> Vec<u8> {
        let members = if metadata_only {
            std::slice::from_ref(&self.metadata)
        } else {
            &self.members
        };
        let len: usize = members
            .iter()
            .map(|m| m.key.len() + m.value.len() + 2)
            .sum();
        let mut json = Vec::with_capacity(prefix.0.len() + len + 1);
        json.extend_from_slice(prefix.0.as_bytes());
        for member in members {
            json.push(b',');
            json.extend_from_slice(member.key);
            json.push(b':');
            json.extend_from_slice(member.value);
        }
        json.push(b'}');
        json
    }
}
