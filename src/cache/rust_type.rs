//! Adds a kind to a config, with what its Rust type says of it.

use std::{
    any::{Any, TypeId},
    sync::Arc,
};

use kube::{
    Resource,
    core::{ClusterResourceScope, NamespaceResourceScope},
};
use serde::de::DeserializeOwned;

use crate::{
    config::{Config, Kind, RustType},
    informer::Informer,
    read::Reader,
    syntax::kind::{KindName, Naming, ServedKind},
};

impl Config {
    /// Caches a kind, or the kinds of a pattern.
    #[must_use]
    pub fn kind<K>(mut self, Kind(mut kind, _): Kind<K>) -> Self
    where
        K: Resource + DeserializeOwned + Send + Sync + 'static,
    {
        kind.rust_type = RustType {
            declared: declared::<K>(&kind.name),
            prefer: Some(prefer::<K>),
        };
        match kind.name.is_pattern() {
            true => self.patterns.push(kind),
            false => self.kinds.push(kind),
        }
        self
    }
}

fn prefer<K: Resource + DeserializeOwned + Send + Sync + 'static>(informer: &dyn Any) {
    informer
        .downcast_ref::<Arc<Informer>>()
        .and_then(typed_reader::<K>);
}

/// It is `None` if the type does not say which kind it is for.
pub(super) fn typed_reader<K>(informer: &Arc<Informer>) -> Option<Reader<K>>
where
    K: Resource + DeserializeOwned + Send + Sync + 'static,
{
    let version = K::api_version((&() as &dyn Any).downcast_ref()?).into_owned();
    Some(Reader::primary(
        informer.clone(),
        !K::metadata_api(),
        version,
    ))
}

/// What discovery would say of the kind, if its type says all of that.
fn declared<K: Resource + 'static>(name: &KindName) -> Option<ServedKind> {
    let scope = TypeId::of::<K::Scope>();
    let namespaced = scope == TypeId::of::<NamespaceResourceScope>();
    let has_scope = namespaced || scope == TypeId::of::<ClusterResourceScope>();
    match &name.0 {
        Naming::Exact(resource) if has_scope => Some(ServedKind {
            resource: resource.clone(),
            namespaced,
            watchable: true,
            aliases: Vec::new(),
        }),
        _ => None,
    }
}
