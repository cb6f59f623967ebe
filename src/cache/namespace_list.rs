//! Lists Namespaces once, with no watch.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Client, core::ApiResource};

use crate::{
    config::{Labels, Limits},
    error::Failure,
    plan::NamespaceLabels,
    store::Header,
    syntax::kind::ServedKind,
    transport::{Endpoint, ListFilter, Origins},
};

/// The labels of the Namespaces that pass a filter, from one list. `own` is the cache's client.
pub(super) async fn list_once(
    own: &Client,
    origins: &Origins,
    limits: &Limits,
    filter: &ListFilter,
) -> Result<NamespaceLabels, Failure> {
    let (kind, limits) = (served_namespaces(), Arc::new(limits.clone()));
    let origin = origins.find(&kind, None).map_or(0, |(number, _)| number);
    let client = origins.client(origin).unwrap_or(own);
    let endpoint = Endpoint::new(client, &limits, &kind.resource, None, true);
    let mut labels = NamespaceLabels::new();
    let mut list = endpoint.list(filter, None, true);
    while let Some(raw) = list.next().await? {
        labels.extend(Header::read(&raw.json).map(|header| {
            let pairs = header.labels.iter().map(|(key, value)| (&**key, &**value));
            (header.name.to_string(), owned(pairs))
        }));
    }
    Ok(labels)
}

pub(super) fn served_namespaces() -> ServedKind {
    ServedKind {
        resource: ApiResource::erase::<Namespace>(&()),
        namespaced: false,
        watchable: true,
        aliases: Vec::new(),
    }
}

pub(super) fn owned<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>) -> Labels {
    labels
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}
