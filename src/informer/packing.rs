//! Makes entries of objects, within the memory limit.

use std::sync::Arc;

use super::{
    Informer,
    ingest_rule::{IngestRule, Shaped},
};
use crate::{
    error::Failure,
    store::{Entry, Header},
};

/// The entry for an object: `current` if that is the same, which saves packing it again.
pub(super) fn pack(
    informer: &Informer,
    rule: &IngestRule,
    header: &Header<'_>,
    shaped: &Shaped,
    current: Option<Arc<Entry>>,
) -> Arc<Entry> {
    let content = shaped.as_deref().map_err(String::as_str);
    if let Some(current) = current.filter(|current| current.is(header, content, &rule.provenance)) {
        return current;
    }
    if let Err(reason) = content {
        let (namespace, name) = (&*header.namespace, &*header.name);
        tracing::warn!(kind = %rule.kind.served, namespace, name, reason, "reads of an object will fail");
    }
    informer
        .packer
        .pack(header, content, &rule.provenance, rule.kind.is_secret)
}

/// Fails if the cache would be over its memory limit even once `leaving` bytes have been freed.
pub(super) fn check_memory(informer: &Informer, leaving: usize) -> Result<(), Failure> {
    let context = informer.context();
    context.keep_to_limits();
    match context.memory.limit {
        Some(limit) if context.memory.charged.get().saturating_sub(leaving) > limit => {
            Err(Failure::MemoryLimit(limit))
        }
        _ => Ok(()),
    }
}
