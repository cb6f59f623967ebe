//! Deletes the children that their owner no longer wants.

use kube::{Resource, core::DynamicObject};
use serde_json::{Value, json};

use super::Applier;
use crate::{
    apply::{Error, objects::json_of},
    error::ObjectName,
    path::Path,
    read::{Object, tracking::untracked},
};

/// How often a delete is tried while others keep changing the object.
const ATTEMPTS: u32 = 8;

impl Applier {
    /// Deletes the objects of this kind that `owner` controls, except those named in `keep`. It
    /// gives the names of those that it deleted.
    ///
    /// `owner` controls an object that has an owner reference to it with `controller: true`, as
    /// [`Resource::controller_owner_ref`] makes. The objects are looked up in the cache, so one that
    /// a rule leaves out stays, and no request is sent when there is nothing to delete. An object
    /// that is already being deleted is passed over. One that has changed since it was cached is
    /// read again, and deleted only if `owner` still controls it.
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
    /// [`Error::InvalidObject`] if `owner` has no uid, and [`Error::Cache`] if the kind cannot be
    /// read in the owner's namespace, or everywhere for a cluster-scoped owner. [`Error::Refused`]
    /// or [`Error::Request`] is the first request that failed; the other objects are still tried.
    pub async fn prune(
        &self,
        owner: &impl Resource,
        keep: &[&str],
    ) -> Result<Vec<ObjectName>, Error> {
        let (owner, endpoint) = (owner.meta(), &self.objects.endpoint);
        let uid = owner.uid.as_deref().filter(|uid| !uid.is_empty());
        let uid = uid.ok_or_else(|| Error::invalid("an owner needs a text in metadata.uid"))?;
        let owned = untracked(|| {
            let reader = endpoint.cache.dynamic(&endpoint.resource)?;
            match &owner.namespace {
                Some(namespace) => reader.query().namespace(namespace).owned_by(uid).objects(),
                None => reader.query().owned_by(uid).objects(),
            }
        });
        let owned = owned.map_err(|source| Error::Cache {
            source: Box::new(source),
        })?;

        let mut results = Vec::new();
        for child in owned {
            if !keep.contains(&child.name()) {
                results.extend(self.delete_child(&child, uid).await.transpose());
            }
        }
        results.into_iter().collect()
    }

    /// Gives the object's name if this call deleted it.
    async fn delete_child(
        &self,
        child: &Object<DynamicObject>,
        owner: &str,
    ) -> Result<Option<ObjectName>, Error> {
        let objects = &self.objects;
        let metadata = json!({"namespace": child.namespace(), "name": child.name()});
        let (name, _) = objects.endpoint.identify(&json!({"metadata": metadata}))?;
        let is_intact = |field| child.is_intact(&Path::of_keys(["metadata", field].into_iter()));
        let mut cached = json_of(child)
            .filter(|_| is_intact("ownerReferences") && is_intact("deletionTimestamp"));
        let mut attempts = 0;
        loop {
            attempts += 1;
            let live = match cached.take() {
                None => objects.fetch(&name, true).await?,
                cached => cached,
            };
            let Some(live) = live.filter(|live| is_live_child(&live["metadata"], owner)) else {
                return Ok(None);
            };
            match objects.delete(&name, &live["metadata"]).await {
                Ok(()) => return Ok(Some(objects.endpoint.describe(&name))),
                Err(error) if error.code() == Some(404) => return Ok(None),
                Err(error) if error.code() == Some(409) && attempts < ATTEMPTS => {}
                Err(error) => return Err(error),
            }
        }
    }
}

/// Whether the object with the uid `owner` controls this one, and nobody has deleted it yet.
fn is_live_child(metadata: &Value, owner: &str) -> bool {
    let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
    metadata["deletionTimestamp"].is_null()
        && owners.any(|found| found["uid"] == owner && found["controller"] == true)
}
