//! Why an entry cannot be read as asked.

use super::Entry;
use crate::json::Misfit;

#[derive(Debug, Clone)]
pub(crate) enum Unreadable {
    MetadataOnly,
    Misfit(Misfit),
    Broken(String),
}

impl Unreadable {
    pub(crate) fn unpack(entry: &Entry, needs_body: bool) -> Result<Vec<u8>, Self> {
        if needs_body && entry.provenance().metadata_only {
            return Err(Self::MetadataOnly);
        }
        entry.unpack().map_err(Self::Broken)
    }
}
