//! Why an entry cannot be read as asked.

use super::Entry;
use crate::syntax::{
    json::Misfit,
    path::{Path, Step},
};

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

    /// Fails if the entry's rule may have removed what the path leads to, or a key by which one of
    /// its steps picks an element.
    pub(crate) fn check_kept(entry: &Entry, path: &Path) -> Result<(), Self> {
        let (transform, steps) = (&entry.provenance().transform, path.steps());
        let lacks_key = |(at, step): (usize, &Step)| match step {
            Step::Keyed { key, .. } => {
                transform.may_prune(&[&steps[..=at], &[Step::Key(key.clone())]].concat())
            }
            _ => false,
        };
        match transform.may_prune(steps) || steps.iter().enumerate().any(lacks_key) {
            true if entry.is_stub() => Err(Self::MetadataOnly),
            true => Err(Self::Broken(format!(
                "the read needs {path}, which its rule strips"
            ))),
            false => Ok(()),
        }
    }
}
