//! The metadata that triggers go by, as the server sent it, whatever a transform did to it.
//!
//! It is read from an entry's text. Only for a field that the transform may change does the entry
//! keep something more: the text of the owners, or a digest of any other field.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64;

use super::Header;
use crate::{
    config::Transform,
    syntax::{
        json,
        path::{Path, Step},
    },
};

/// A member of `metadata` that can decide whether a change leads to a reconcile.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MetaField {
    Generation,
    Annotations,
    Finalizers,
    DeletionTimestamp,
    OwnerReferences,
}

impl MetaField {
    pub(super) const ALL: [Self; 5] = [
        Self::Generation,
        Self::Annotations,
        Self::Finalizers,
        Self::DeletionTimestamp,
        Self::OwnerReferences,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Generation => "generation",
            Self::Annotations => "annotations",
            Self::Finalizers => "finalizers",
            Self::DeletionTimestamp => "deletionTimestamp",
            Self::OwnerReferences => "ownerReferences",
        }
    }

    fn path(self) -> Path {
        Path::of_keys(["metadata", self.name()].into_iter())
    }

    pub(super) fn value_in(self, metadata: &[u8]) -> &[u8] {
        let value = json::member(metadata, self.name());
        value.filter(|value| *value != b"null").unwrap_or_default()
    }
}

/// The [`MetaField`]s that a transform may change.
#[derive(Clone, Copy, Default)]
pub(crate) struct HiddenFields {
    fields: [bool; MetaField::ALL.len()],
    is_of_stub: bool,
}

impl HiddenFields {
    pub(crate) fn by(transform: &Transform) -> Self {
        Self {
            fields: MetaField::ALL.map(|field| !transform.spares(field.path().steps())),
            is_of_stub: false,
        }
    }

    /// A stub has its owners, but only where siblings share them.
    pub(crate) fn by_stub() -> Self {
        let is_apart = |field| matches!(field, MetaField::Annotations | MetaField::OwnerReferences);
        Self {
            fields: MetaField::ALL.map(is_apart),
            is_of_stub: true,
        }
    }

    pub(crate) fn has(self, field: MetaField) -> bool {
        self.fields[field as usize]
    }

    pub(super) fn digested(self) -> impl Iterator<Item = MetaField> {
        let all = MetaField::ALL.into_iter();
        all.filter(move |field| self.has(*field) && *field != MetaField::OwnerReferences)
    }

    /// The digests of the hidden fields, which an entry keeps in its own bytes.
    pub(super) fn digests(self, header: &Header<'_>) -> Vec<u8> {
        let of = |field: MetaField| digest(field.value_in(header.metadata())).to_le_bytes();
        self.digested().flat_map(of).collect()
    }

    /// The text of the owners, if they are hidden. An entry keeps it beside its labels, where
    /// siblings share it.
    pub(super) fn owners<'a>(self, header: &Header<'a>) -> Cow<'a, str> {
        if self.is_of_stub {
            sorted_owners(header)
        } else if self.has(MetaField::OwnerReferences) {
            String::from_utf8_lossy(MetaField::OwnerReferences.value_in(header.metadata()))
        } else {
            Cow::Borrowed("")
        }
    }
}

/// A server orders the members of a custom resource in one way, and those of its metadata alone in
/// another. Sorting them makes a stub the same whichever it was made of.
pub(super) fn write_sorted<'a>(
    json: &mut Vec<u8>,
    members: impl Iterator<Item = json::Member<'a>>,
) {
    let mut members: Vec<_> = members.collect();
    members.sort_by_key(|member| member.key);
    for member in members {
        for part in [b",", member.key, b":", member.value] {
            json.extend_from_slice(part);
        }
    }
}

fn sorted_owners(header: &Header<'_>) -> Cow<'static, str> {
    let mut json = Vec::new();
    let owners = json::children(MetaField::OwnerReferences.value_in(header.metadata()));
    for owner in owners.map_while(Result::ok) {
        let start = json.len();
        json.push(if start == 0 { b'[' } else { b',' });
        write_sorted(&mut json, json::children(owner.value).map_while(Result::ok));
        // The brace takes the place of the first member's comma.
        json.splice(start + 1..json.len().min(start + 2), *b"{");
        json.push(b'}');
    }
    json.extend((!json.is_empty()).then_some(b']'));
    String::from_utf8_lossy(&json).into_owned().into()
}

/// Zero stands for a field that is absent.
pub(super) fn digest(value: &[u8]) -> u64 {
    match value {
        [] => 0,
        value => xxh3_64(value).max(1),
    }
}

/// Enough of each [`MetaField`] of one version to tell whether another version has the same.
pub(crate) struct MetaDigests(pub(super) [u64; MetaField::ALL.len()]);

impl MetaDigests {
    /// `None` if the server did not send the field.
    pub(crate) fn get(&self, field: MetaField) -> Option<u64> {
        Some(self.0[field as usize]).filter(|digest| *digest != 0)
    }
}

/// Whether `path` equals [`Path::owner_uids`], without the cost of making that.
pub(super) fn leads_to_owner_uids(path: &Path) -> bool {
    matches!(
        path.steps(),
        [Step::Key(first), Step::Key(second), Step::Any, Step::Key(last)]
            if first == "metadata" && second == "ownerReferences" && last == "uid"
    )
}
