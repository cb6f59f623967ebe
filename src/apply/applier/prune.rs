//! Deletes the children that their owner no longer wants.

use std::collections::BTreeMap;

use kube::{Resource, api::ListParams, core::DynamicObject};
use serde_json::{Value, json};

use super::{
    Applier,
    pass::{ATTEMPTS, CONFLICTS},
};
use crate::{
    Object, ObjectName, Path, Reader,
    apply::{
        Error,
        compare::{controller, is_made_by},
        endpoint::Name,
        objects::{CATCH_UP, json_of},
    },
    cache::hooks::{
        Extent, InformerState,
        writes::{self, Visibility},
    },
    syntax::key::{Key, Span},
};

/// The objects that may have to go. Each has its metadata, unless that must be fetched.
type Children = BTreeMap<Name, Option<Value>>;

/// One call of [`Applier::prune`].
struct Prune<'a> {
    applier: &'a Applier,
    /// The owner's uid.
    owner: &'a str,
    keep: &'a [&'a str],
    /// Whether the owner is being deleted without its children, once the server has been asked.
    is_orphaning: Option<bool>,
}

impl Applier {
    /// Deletes the objects of this kind that we made for `owner`, except those named in `keep`. It
    /// gives the names of those that it deleted.
    ///
    /// Those are the objects to which our field manager gave an owner reference to `owner` with
    /// `controller: true`, as [`Resource::controller_owner_ref`] makes. Another operator's children
    /// of the same owner stay. So do all children while `owner` is being deleted with
    /// `--cascade=orphan`, which the server is asked before the first delete.
    ///
    /// The objects are looked up in the cache, once that shows our writes. Where a rule leaves
    /// objects out, or the cache has lost touch or is over a second late with a write, each call
    /// also lists the metadata of what the cache may lack. For a cluster-scoped owner it
    /// searches the namespaces in which the kind is cached, and a name in `keep` counts in each.
    /// Another instance of your program may be in charge of the other namespaces.
    ///
    /// An object that has changed since it was found is read and judged again. One that is already
    /// being deleted is passed over, and the call does not wait for finalizers.
    ///
    /// It needs the rights to `delete`, `get` and `list` the kind, and to `get` or `list` the owner.
    /// Give the kind to `Controller::owns`, so that a child which reaches the cache late triggers
    /// another reconcile.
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
        if is_orphaning(&json!(owner)) {
            return Ok(Vec::new());
        }
        let prune = Prune {
            applier: self,
            owner: uid,
            keep,
            is_orphaning: None,
        };
        prune.run(owner.namespace.as_deref()).await
    }
}

impl Prune<'_> {
    async fn run(mut self, namespace: Option<&str>) -> Result<Vec<ObjectName>, Error> {
        let objects = &self.applier.objects;
        let endpoint = &objects.endpoint;
        let reader = endpoint.cache.reader_at(&endpoint.resource);
        let reader = reader.map_err(unreadable)?;
        let (informer, span) = (
            reader.informer(),
            namespace.map_or(Span::All, Span::Namespace),
        );
        let span = if reader.is_namespaced() {
            span
        } else {
            Span::All
        };
        let horizon = writes::horizon(informer);
        let mut visibility = writes::catch_up(informer, (span, None), horizon, CATCH_UP).await;
        if visibility == Visibility::InDoubt {
            visibility = writes::settle_doubts(informer, (span, None), CATCH_UP).await;
        }
        let is_behind = visibility != Visibility::Shown;
        let mut children = self.cached(&reader, namespace)?;

        let mut results = Vec::new();
        let blind_spots = informer.read(|state| Extent::new(state, span).blind_spots(is_behind));
        for spot in blind_spots {
            let scope = Name {
                origin: spot.origin,
                key: Key::new(spot.namespace.as_deref().unwrap_or_default(), "*"),
            };
            let params = ListParams {
                label_selector: (!spot.labels.is_empty()).then(|| spot.labels.to_string()),
                field_selector: (!spot.fields.is_empty()).then(|| spot.fields.to_string()),
                ..ListParams::default()
            };
            match self.listed(&scope, params).await {
                Ok(listed) => children.extend(listed),
                Err(error) => results.push(Err(error)),
            }
        }

        for (name, known) in children {
            if !self.keep.contains(&name.key.name()) {
                results.extend(self.delete(&name, known).await.transpose());
            }
        }
        results.into_iter().collect()
    }

    fn cached(
        &self,
        reader: &Reader<DynamicObject>,
        namespace: Option<&str>,
    ) -> Result<Children, Error> {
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
        let owned = query.owned_by(self.owner).objects().map_err(unreadable)?;
        let unwanted = owned
            .iter()
            .filter(|child| !self.keep.contains(&child.name()));
        let named = unwanted.map(|child| {
            let name = self.name(json!({"namespace": child.namespace(), "name": child.name()}))?;
            Ok((name, can_judge(child).then(|| json_of(child)).flatten()))
        });
        named.collect()
    }

    async fn listed(&self, scope: &Name, params: ListParams) -> Result<Children, Error> {
        let endpoint = &self.applier.objects.endpoint;
        let listed = endpoint.list_metadata(scope, params, |child| self.is_our_child(child));
        let named = (listed.await?.into_iter())
            .map(|child| Ok((self.name(child["metadata"].clone())?, Some(child))));
        named.collect()
    }

    fn name(&self, metadata: Value) -> Result<Name, Error> {
        let endpoint = &self.applier.objects.endpoint;
        Ok(endpoint.identify(&json!({"metadata": metadata}))?.0)
    }

    fn is_our_child(&self, object: &Value) -> bool {
        object["metadata"]["deletionTimestamp"].is_null()
            && controller(object).is_some_and(|owner| owner["uid"] == self.owner)
            && is_made_by(object, &self.applier.manager, self.owner)
    }

    /// Gives the object's name if this call deleted it.
    async fn delete(
        &mut self,
        name: &Name,
        mut known: Option<Value>,
    ) -> Result<Option<ObjectName>, Error> {
        let objects = &self.applier.objects;
        let mut attempts = 0;
        if known.is_none() {
            known = objects.body(name).await;
        }
        loop {
            attempts += 1;
            let live = match known.take() {
                None => objects.fetch_metadata(name).await?,
                known => known,
            };
            let Some(live) = live.filter(|live| self.is_our_child(live)) else {
                return Ok(None);
            };
            if let (None, Some(reference)) = (self.is_orphaning, controller(&live)) {
                let owner = objects.endpoint.owner(name, reference).await?;
                self.is_orphaning = Some(owner.as_ref().is_some_and(is_orphaning));
            }
            // An owner that is gone has already been taken out of its orphans. That gave each a new
            // version, so the delete fails its precondition.
            if self.is_orphaning == Some(true) {
                return Ok(None);
            }
            match objects.delete(name, &live["metadata"]).await {
                Err(error) if error.code() == Some(409) && attempts < ATTEMPTS => {
                    tokio::time::sleep(CONFLICTS.after(attempts, fastrand::f64())).await;
                }
                result => return Ok(result?.then(|| objects.endpoint.describe(name))),
            }
        }
    }
}

/// Whether the object with this metadata is being deleted, and its children are to stay.
fn is_orphaning(metadata: &Value) -> bool {
    let mut finalizers = metadata["finalizers"].as_array().into_iter().flatten();
    !metadata["deletionTimestamp"].is_null() && finalizers.any(|name| name == "orphan")
}

fn can_judge(child: &Object<DynamicObject>) -> bool {
    let fields = ["ownerReferences", "deletionTimestamp", "managedFields"];
    let path = |field| Path::of_keys(["metadata", field].into_iter());
    fields.into_iter().all(|field| child.spares(&path(field)))
}

fn unreadable(source: crate::Error) -> Error {
    let source = Box::new(source);
    Error::Cache { source }
}
