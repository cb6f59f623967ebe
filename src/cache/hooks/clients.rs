//! Finds the client to use for an object, so that a write goes to the server that the reads come
//! from.
//!
//! An *origin* is a client or a user's source. Origins are known by number, and 0 is the cache's
//! own client.

use std::sync::Arc;

use kube::{
    Client,
    core::{ApiResource, DynamicObject},
};

use crate::{
    cache::Cache,
    config::{Limits, Purpose},
    error::Result,
    informer::{Informer, InformerState},
    read::Reader,
    syntax::kind::{KindName, ServedKind},
};

fn is_at((group, plural): (&str, &str), name: &KindName, served: Option<&ServedKind>) -> bool {
    match served {
        Some(kind) => kind.resource.plural == plural && kind.resource.group == group,
        // An optional kind that is not installed has only the name that the config gives it.
        None => {
            let name = name.in_any_version().as_ref().unwrap_or(name).to_string();
            name.split_once('.') == Some((plural, group))
        }
    }
}

impl Cache {
    /// Returns the origin that the plan gives to the objects of a kind in a namespace. If they are
    /// not cached, it is the one that they would get if they were.
    pub(crate) fn origin_for(&self, resource: &ApiResource, namespace: Option<&str>) -> usize {
        let (supervisor, slot) = (self.supervisor(), namespace.unwrap_or_default());
        let informer = supervisor.informer(&resource.into()).ok();
        (informer.and_then(|kind| kind.origin_for(slot))).unwrap_or_else(|| {
            let kind = ServedKind {
                resource: resource.clone(),
                namespaced: namespace.is_some(),
                watchable: false,
                aliases: Vec::new(),
            };
            supervisor.context.origin_if_cached(&kind, slot)
        })
    }

    /// Returns the client of an origin. A user's source takes no requests, so the client that its
    /// objects would have without it stands in.
    pub(crate) fn client_of(&self, origin: usize) -> &Client {
        self.supervisor().context.client_of(origin)
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.supervisor().context.limits
    }
}

impl Cache {
    /// The informer that answers for the kind with this group and plural, in whatever version: the
    /// configured one, or else one that reads have added.
    pub(crate) fn informer_at(&self, kind: (&str, &str)) -> Option<Arc<Informer>> {
        let inputs = self.supervisor().inputs.lock();
        let position =
            (inputs.planner.configured()).position(|(name, served)| is_at(kind, name, served));
        if let Some(position) = position {
            return Some(inputs.informers.current[position].clone());
        }
        let mut opened = inputs.opened();
        let added = opened.find(|(own, served, informer)| {
            own.purpose() == Some(Purpose::Kind)
                && is_at(kind, &own.name, *served)
                && informer.hold().is_some()
        });
        Some(added?.2.clone())
    }

    /// The informers of a kind that a write to this namespace and name may concern. An empty name
    /// stands for any.
    pub(crate) fn informers_at(
        &self,
        kind: (&str, &str),
        object: (&str, &str),
    ) -> Vec<Arc<Informer>> {
        let mut all = self.informers_where(kind, |_| true);
        all.retain(|informer| informer.users.is_none() || informer.may_hold(object));
        all
    }

    /// The informers of a kind that users can have a reader of.
    pub(crate) fn informers_with_readers(&self, kind: (&str, &str)) -> Vec<Arc<Informer>> {
        self.informers_where(kind, |purpose| {
            matches!(purpose, None | Some(Purpose::Reader))
        })
    }

    fn informers_where(
        &self,
        kind: (&str, &str),
        test: impl Fn(Option<Purpose>) -> bool,
    ) -> Vec<Arc<Informer>> {
        let inputs = self.supervisor().inputs.lock();
        let all = inputs.planner.kinds().zip(&inputs.informers.current);
        let of_kind = all.filter(|((name, served), informer)| {
            test(informer.purpose()) && is_at(kind, name, *served)
        });
        of_kind.map(|(_, informer)| informer.clone()).collect()
    }

    /// As [`dynamic`](Self::dynamic), also for a kind that reads have added.
    pub(crate) fn reader_at(&self, resource: &ApiResource) -> Result<Reader<DynamicObject>> {
        self.dynamic(resource).or_else(|error| {
            let is_it =
                |state: &InformerState| state.served().is_some_and(|own| own.resource == *resource);
            let added = self.informer_at((&resource.group, &resource.plural));
            Ok(Reader::new(
                added.filter(|kind| kind.read(is_it)).ok_or(error)?,
                true,
                None,
            ))
        })
    }

    /// Whether any objects have another client or a source.
    pub(crate) fn has_targets(&self) -> bool {
        self.supervisor().context.origins.targets().next().is_some()
    }

    /// Returns the origin of a request that spans the namespaces of a kind, and each namespace that
    /// has another client than that, with its origin.
    pub(crate) fn origins_across(&self, resource: &ApiResource) -> (usize, Vec<(String, usize)>) {
        let (supervisor, rest) = (self.supervisor(), self.origin_for(resource, Some("")));
        let origins = &supervisor.context.origins;
        let tenants = origins.namespaces().map(|(name, _)| name.to_owned());
        let mut names: std::collections::BTreeSet<_> = tenants.collect();
        if origins.client_number(rest) != 0 {
            // A namespace with branches of its own has the cache's client, and not the catch-all's.
            for informer in supervisor.configured() {
                informer.read(|state| names.extend(state.named_namespaces().map(String::from)));
            }
        }
        let apart = names.into_iter().filter_map(|name| {
            let origin = self.origin_for(resource, Some(&name));
            (origins.client_number(origin) != origins.client_number(rest)).then_some((name, origin))
        });
        (rest, apart.collect())
    }

    /// As [`Config::expects_kind`](crate::Config::expects_kind), for the running config.
    pub(crate) fn expects_kind(&self, name: &KindName) -> bool {
        self.supervisor().planner().config().expects_kind(name)
    }

    pub(crate) fn runtime(&self) -> &tokio::runtime::Handle {
        &self.supervisor().context.runtime
    }
}
