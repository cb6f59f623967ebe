//! Which client or source a namespace of one kind belongs to.

use super::{Informer, InformerState};

impl Informer {
    /// The origin that the plan gives to a namespace, or would give it if it were in scope. It is
    /// `None` if the server has never had the kind.
    pub(crate) fn origin_for(&self, namespace: &str) -> Option<usize> {
        let (kind, wanted) = self.read(|state| {
            let route = state.routing.slot(namespace).wanted.as_ref();
            let wanted = route.map(|route| state.feed(route).key.origin);
            Some((state.kind.as_ref()?.served.clone(), wanted))
        })?;
        Some(wanted.unwrap_or_else(|| self.context().origin_if_cached(&kind, namespace)))
    }
}

impl InformerState {
    pub(crate) fn has_own_branch(&self, namespace: &str) -> bool {
        let (name, slot) = self.routing.find(namespace);
        // A namespace of a sharded catch-all has a slot too.
        let is_apart = |route| !self.is_shared_out() || self.feed(route).key.namespace.is_some();
        name.is_some() && slot.planned && slot.wanted.as_ref().is_some_and(is_apart)
    }

    /// The namespaces that the plan treats unlike all others.
    #[cfg_attr(not(feature = "client"), allow(dead_code))]
    pub(crate) fn named_namespaces(&self) -> impl Iterator<Item = &str> {
        self.routing.slots().filter_map(|(name, _)| Some(&**name?))
    }
}
