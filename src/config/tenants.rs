//! The namespaces that have a client or a source of their own.

use std::{collections::BTreeMap, sync::Arc};

use crate::syntax::kind::KindName;

/// Each such namespace, with the kinds that its clients and sources are for. `None` is every kind.
///
/// A tenant's objects must not come by a watch that it shares with others. So wherever it is
/// covered it has a branch of its own, and every cluster-wide watch leaves it out.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Tenants(BTreeMap<Arc<str>, Vec<Option<KindName>>>);

impl Tenants {
    pub(crate) fn add(&mut self, namespace: &str, kind: Option<&KindName>) {
        let kinds = self.0.entry(namespace.into()).or_default();
        kinds.push(kind.cloned());
    }

    pub(crate) fn namespaces(&self) -> impl Iterator<Item = &Arc<str>> {
        self.0.keys()
    }

    pub(crate) fn has(&self, namespace: &str, is_kind: impl Fn(&KindName) -> bool) -> bool {
        let mut kinds = self.0.get(namespace).into_iter().flatten();
        kinds.any(|kind| kind.as_ref().is_none_or(&is_kind))
    }
}
