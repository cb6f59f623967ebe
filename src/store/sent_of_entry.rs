//! Reads an entry's metadata as the server sent it.

use std::borrow::Cow;

use super::{
    Entry, Unreadable, Values,
    sent::{MetaDigests, MetaField, digest},
};
use crate::syntax::json;

impl Entry {
    pub(crate) fn meta_digests(&self) -> Result<MetaDigests, Unreadable> {
        let json = Unreadable::unpack(self, false)?;
        let metadata = json::member(&json, "metadata").unwrap_or_default();
        let mut digests = MetaField::ALL.map(|field| digest(field.value_in(metadata)));
        let (hidden, (kept, owners)) = (self.provenance().hidden, self.hidden_parts());
        for (field, kept) in hidden.digested().zip(kept.as_chunks().0) {
            digests[field as usize] = u64::from_le_bytes(*kept);
        }
        if hidden.has(MetaField::OwnerReferences) {
            digests[MetaField::OwnerReferences as usize] = digest(owners.as_bytes());
        }
        Ok(MetaDigests(digests))
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.meta_digests()
            .is_ok_and(|digests| digests.get(MetaField::DeletionTimestamp).is_some())
    }

    /// The JSON of `metadata.ownerReferences`; empty if there is none. Every lookup of owners goes
    /// through this.
    pub(crate) fn owner_references(&self) -> Result<Cow<'_, [u8]>, Unreadable> {
        if self.provenance().hidden.has(MetaField::OwnerReferences) {
            return Ok(self.hidden_parts().1.as_bytes().into());
        }
        let json = Unreadable::unpack(self, false)?;
        let metadata = json::member(&json, "metadata").unwrap_or_default();
        let references = MetaField::OwnerReferences.value_in(metadata);
        Ok(references.to_vec().into())
    }

    pub(crate) fn owner_uids(&self) -> Values {
        let references = self.owner_references()?;
        let uid = |reference: json::Member<'_>| {
            Some(json::scalar(json::member(reference.value, "uid")?)?.into_owned())
        };
        let references = json::children(&references).map_while(Result::ok);
        Ok(references.filter_map(uid).collect())
    }
}
