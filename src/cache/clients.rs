//! Finds the client to use for an object, so that a write goes to the server that the reads come
//! from.
//!
//! An *origin* is a client or a user's source. Origins are known by number, and 0 is the cache's
//! own client.

use kube::{Client, core::ApiResource};

use super::Cache;
use crate::{
    informer::InformerState,
    kind::ServedKind,
    transport::{Limits, Origin},
};

impl Cache {
    /// Returns the origin that the plan gives to the objects of a kind in a namespace. If they are
    /// not cached, it is the one that they would get if they were.
    pub(crate) fn origin_for(&self, resource: &ApiResource, namespace: Option<&str>) -> usize {
        let (supervisor, slot) = (self.supervisor(), namespace.unwrap_or_default());
        let informer = supervisor.informer(&resource.into()).ok();
        let informer = informer.as_deref();
        if let Some(origin) = informer.and_then(|kind| kind.read(|state| state.wanted_origin(slot)))
        {
            return origin;
        }
        let served = informer.and_then(|kind| kind.read(|state| state.served().cloned()));
        let kind = served.unwrap_or_else(|| ServedKind {
            resource: resource.clone(),
            namespaced: namespace.is_some(),
            watchable: false,
            aliases: Vec::new(),
        });
        let origins = &supervisor.context.origins;
        let catch_all = || {
            let is_apart = |state: &InformerState| state.has_own_branch(slot);
            origins.find(&kind, None).filter(|_| {
                !supervisor
                    .informers()
                    .iter()
                    .any(|kind| kind.read(is_apart))
            })
        };
        let found = origins.find(&kind, namespace).or_else(catch_all);
        found.map_or(0, |(number, _)| number)
    }

    /// Returns the origin that the cached objects of a kind in a namespace have come from. While
    /// the namespace moves to another branch, that may differ from
    /// [`origin_for`](Self::origin_for).
    #[cfg(feature = "apply")]
    pub(crate) fn served_origin(
        &self,
        resource: &ApiResource,
        namespace: Option<&str>,
    ) -> Option<usize> {
        let informer = self.supervisor().informer(&resource.into()).ok()?;
        informer.read(|state| state.served_origin(namespace.unwrap_or_default()))
    }

    /// Returns the client of an origin. A user's source takes no requests, so the cache's own
    /// client stands in for it.
    pub(crate) fn client_of(&self, origin: usize) -> &Client {
        match self.supervisor().context.origins.get(origin) {
            Some(Origin::Client(client)) => client,
            Some(Origin::Custom(_)) | None => self.client(),
        }
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.supervisor().context.limits
    }
}

#[cfg(feature = "client")]
impl Cache {
    /// The informer of the kind with this group and plural, in whatever version it is cached.
    pub(crate) fn informer_at(
        &self,
        (group, plural): (&str, &str),
    ) -> Option<std::sync::Arc<crate::informer::Informer>> {
        let inputs = self.supervisor().inputs.lock();
        let position = inputs
            .planner
            .kinds()
            .position(|(name, served)| match served {
                Some(kind) => kind.resource.plural == plural && kind.resource.group == group,
                // An optional kind that is not installed has only the name that the config gives it.
                None => {
                    let name = name.in_any_version().as_ref().unwrap_or(name).to_string();
                    name.split_once('.') == Some((plural, group))
                }
            })?;
        inputs.informers.current.get(position).cloned()
    }

    pub(crate) fn runtime(&self) -> &tokio::runtime::Handle {
        &self.supervisor().context.runtime
    }
}
