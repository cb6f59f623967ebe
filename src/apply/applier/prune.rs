//! Deletes the children that their owner no longer wants.

use kube::{Resource, core::DynamicObject};
use serde_json::{Value, json};

use super::Applier;
use crate::{
    apply::{Error, compare::controller_uid, endpoint::Name, objects::json_of},
    error::ObjectName,
    informer::InformerState,
    path::Path,
    read::{Object, tracking::untracked},
};

/// How often a delete is tried while others keep changing the object.
const ATTEMPTS: u32 = 8;

/// An object that may have to go, with its cached form if that is as new as our own writes.
type Child = (Name, Option<Object<DynamicObject>>);

impl Applier {
    /// Deletes the objects of this kind that `owner` controls, except those named in `keep`. It
    /// gives the names of those that it deleted.
    ///
    /// `owner` controls an object that has an owner reference to it with `controller: true`, as
    /// [`Resource::controller_owner_ref`] makes. The objects are looked up in the cache, so one that
    /// a rule leaves out stays, and no request is sent when there is nothing to delete. A child that
    /// this applier wrote is found even if the cache does not show it yet.
    ///
    /// An object that has changed since it was cached is read again, and deleted only if `owner`
    /// still controls it. One that is already being deleted is passed over, and the call does not
    /// wait for finalizers. For a cluster-scoped owner, a name in `keep` counts in every namespace.
    ///
    /// It needs the rights to `delete` and `get`. Give the kind to `Controller::owns`, so that a
    /// child which reaches the cache late triggers another reconcile.
    ///
    /// ```no_run
    /// # use k8s_openapi::api::apps::v1::Deployment;
    /// # use kube_cache::apply::{Applier, Error};
    /// # async fn f(services: Applier, web: Deployment) -> Result<(), Error> {
    /// for deleted in services.prune(&web, &["web", "web-admin"]).await? {
    ///     println!("deleted {deleted}");
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidObject`] if `owner` has no uid, or if it is cluster-scoped and this replica
    ///   of a sharded group caches only a share of the kind.
    /// - [`Error::Cache`] if the kind cannot be read in the owner's namespace, or everywhere for a
    ///   cluster-scoped owner.
    /// - [`Error::Refused`] or [`Error::Request`] is the first request that failed. The other objects
    ///   are still tried, so some may have been deleted.
    pub async fn prune(
        &self,
        owner: &impl Resource,
        keep: &[&str],
    ) -> Result<Vec<ObjectName>, Error> {
        let owner = owner.meta();
        let uid = owner.uid.as_deref().filter(|uid| !uid.is_empty());
        let uid = uid.ok_or_else(|| Error::invalid("an owner needs a text in metadata.uid"))?;
        // These come first, so that a child which reaches the cache meanwhile is in one of the two.
        let unseen = self.objects.unseen_children(uid);
        let mut children = self.cached_children(owner.namespace.as_deref(), uid)?;
        for name in unseen {
            match children.iter_mut().find(|(cached, _)| *cached == name) {
                Some((_, cached)) => *cached = None,
                None => children.push((name, None)),
            }
        }

        let mut results = Vec::new();
        for (name, cached) in children {
            if !keep.contains(&&*name.name) {
                let result = self.delete_child(&name, cached, uid).await;
                if result.is_ok() {
                    self.objects.forget_child(&name);
                }
                results.extend(result.transpose());
            }
        }
        results.into_iter().collect()
    }

    fn cached_children(&self, namespace: Option<&str>, owner: &str) -> Result<Vec<Child>, Error> {
        let endpoint = &self.objects.endpoint;
        let unreadable = |source| Error::Cache {
            source: Box::new(source),
        };
        let reader = (endpoint.cache.dynamic(&endpoint.resource)).map_err(unreadable)?;
        let query = match namespace {
            Some(namespace) => reader.query().namespace(namespace),
            None if reader.informer().read(InformerState::is_shared_out) => {
                return Err(Error::invalid(
                    "a cluster-scoped owner may have children in other replicas' namespaces; \
                     cache their kind with Rule::every_replica()",
                ));
            }
            None => reader.query(),
        };
        let owned = untracked(|| query.owned_by(owner).objects()).map_err(unreadable)?;
        let named = owned.into_iter().map(|child| {
            let metadata = json!({"namespace": child.namespace(), "name": child.name()});
            let (name, _) = endpoint.identify(&json!({"metadata": metadata}))?;
            Ok((name, Some(child)))
        });
        named.collect()
    }

    /// Gives the object's name if this call deleted it.
    async fn delete_child(
        &self,
        name: &Name,
        cached: Option<Object<DynamicObject>>,
        owner: &str,
    ) -> Result<Option<ObjectName>, Error> {
        let objects = &self.objects;
        let can_judge = |child: &Object<DynamicObject>| {
            let path = |field| Path::of_keys(["metadata", field].into_iter());
            child.is_intact(&path("ownerReferences")) && child.is_intact(&path("deletionTimestamp"))
        };
        let mut cached = cached.filter(can_judge).as_ref().and_then(json_of);
        let mut attempts = 0;
        loop {
            attempts += 1;
            let live = match cached.take() {
                None => objects.fetch(name, true).await?,
                cached => cached,
            };
            let is_live_child = |live: &Value| {
                live["metadata"]["deletionTimestamp"].is_null()
                    && controller_uid(live) == Some(owner)
            };
            let Some(live) = live.filter(is_live_child) else {
                return Ok(None);
            };
            match objects.delete(name, &live["metadata"]).await {
                Err(error) if error.code() == Some(409) && attempts < ATTEMPTS => {}
                result => return Ok(result?.then(|| objects.endpoint.describe(name))),
            }
        }
    }
}
