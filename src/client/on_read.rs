//! Opens what a read needs and the config lacks.

use std::sync::Arc;

use super::{
    Service,
    request::{Address, Selectors},
};
use crate::{
    cache::hooks::{
        Held, Informer,
        tracking::{Selection, Wanted, follow},
    },
    syntax::kind::ServedKind,
};

impl Service {
    /// The kind may be bypassed under another of its names, and only discovery knows them all.
    async fn kind_to_cache(&self, address: &Address<'_>) -> Option<ServedKind> {
        let kind = (self.cache).watchable_kind([address.group, address.version, address.plural]);
        kind.await.filter(|kind| !self.bypasses(kind))
    }

    pub(super) async fn start_caching(&self, address: &Address<'_>) -> Option<Arc<Informer>> {
        let kind = self.kind_to_cache(address).await?;
        Some(self.cache.open_for_reads(kind).await?.0)
    }

    /// The watch for just what a tracked read asks for.
    pub(super) async fn follow(&self, address: &Address<'_>) -> Option<Held> {
        let selection = match (address.key().1, address.selectors()) {
            (Some(name), _) => Selection::Name(name.to_owned()),
            (
                None,
                Selectors {
                    are_valid: false, ..
                },
            ) => return None,
            (None, Selectors { labels, fields, .. }) => Selection::Matching(labels, fields),
        };
        let wanted = Wanted {
            kind: self.kind_to_cache(address).await?,
            origin: (self.cache.context().origins).client_number(self.origin(address)),
            namespace: address.namespace.to_string(),
            selection,
        };
        follow(self.cache.context(), wanted).await
    }
}
