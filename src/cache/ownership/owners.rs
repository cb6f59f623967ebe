//! The walk up from an object.

use std::{collections::HashSet, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};

use super::Relative;
use crate::{
    cache::{Cache, kinds::not_cached},
    error::{Error, Result},
    informer::{Extent, Informer, InformerState},
    read::{
        Object, Partial,
        tracking::{Read, Until, track},
    },
    store::{Entry, Unreadable, uid_hash},
    syntax::{json, key::Span},
};

/// Walks along owner references. These go by uid, through the kinds that the config names or matches,
/// and send no request. They decode no object, and so work on stubs and on metadata alone. In a tracked
/// reconcile they are reads like any other.
///
/// If the object came from a query [`with_deleted`](crate::Query::with_deleted), they also find the
/// deleted objects that are still kept.
impl<K> Object<K> {
    /// The object's direct owners. `missing` has an [`Error::MissingOwner`] for each that is gone, or
    /// that the cache cannot tell of.
    ///
    /// # Errors
    ///
    /// [`Error::Unusable`] if the object itself could not be stored, and [`Error::Closed`].
    pub fn owners(&self) -> Result<Partial<Object<DynamicObject>>> {
        let (cache, mut owners) = (self.cache()?, Partial::new(Vec::new(), Vec::new()));
        for reference in self.references()? {
            match self.owner(&cache, reference) {
                Ok(owner) => owners.items.push(owner),
                Err(error) => owners.missing.push(error),
            }
        }
        Ok(owners)
    }

    /// The object at the top of this one's owners, which is itself if it has none. Of several owners it
    /// follows the controller, and else the first.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// let pod = pods.lookup("team-a", "web")?.found().unwrap();
    /// let (kind, name) = match pod.root() {
    ///     Ok(root) => (root.kind(), root.name().to_owned()),
    ///     Err(Error::MissingOwner { owner, .. }) => (owner.kind, owner.name),
    ///     Err(error) => return Err(error.into()),
    /// };
    /// assert_eq!((&*kind, &*name), ("Pod", "web"));
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::MissingOwner`] with the highest owner that is known by name, [`Error::OwnerCycle`], and
    /// those of [`owners`](Self::owners).
    pub fn root(&self) -> Result<Object<DynamicObject>> {
        let (cache, mut top, mut seen) = (self.cache()?, self.as_relative(), HashSet::new());
        while seen.insert(top.entry.uid()) {
            let references = top.references()?.into_iter();
            match references.min_by_key(|owner| owner.controller != Some(true)) {
                Some(reference) => top = top.owner(&cache, reference)?,
                None => return Ok(top),
            }
        }
        let object = top.object_name();
        Err(Error::OwnerCycle { object })
    }

    fn references(&self) -> Result<Vec<OwnerReference>> {
        let references = self.entry.owner_references().and_then(|text| match &*text {
            [] => Ok(Vec::new()),
            text => json::decode(text).map_err(Unreadable::Misfit),
        });
        references.map_err(|why| why.about(self.object_name()))
    }

    fn owner(&self, cache: &Cache, reference: OwnerReference) -> Result<Relative> {
        let found = self.kind_of(cache, &reference).and_then(|kind| {
            let namespace = self.entry.namespace();
            track(|tracker| tracker.read(&kind, namespace, Read::Get(&reference.name)));
            let found = kind.read(|state| self.find_owner(state, &reference));
            if !kind.read(|state| state.availability(Span::of(namespace)).is_readable()) {
                track(|tracker| tracker.wait(&kind, namespace, Until::Readable));
            }
            Ok(found?.map(|entry| self.relative(&kind, entry)))
        });
        match found {
            Ok(Some(owner)) => Ok(owner),
            missing => Err(Error::MissingOwner {
                object: self.object_name(),
                owner: Box::new(reference),
                cause: missing.err().map(Box::new),
            }),
        }
    }

    fn kind_of(&self, cache: &Cache, owner: &OwnerReference) -> Result<Arc<Informer>> {
        let (group, version) =
            (owner.api_version.split_once('/')).unwrap_or(("", &owner.api_version));
        let find = || {
            let inputs = cache.supervisor().inputs.lock();
            let found = (inputs.served())
                .find(|(own, _)| own.resource.kind == owner.kind && own.resource.group == group);
            found.map(|(_, informer)| informer.clone())
        };
        let again = || {
            track(|tracker| tracker.kinds(self.reader.informer()));
            find()
        };
        find().or_else(again).ok_or_else(|| {
            let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &owner.kind));
            not_cached(&cache.supervisor().planner(), &(&kind).into())
        })
    }

    /// It is `None` if the owner is gone.
    fn find_owner(
        &self,
        state: &InformerState,
        owner: &OwnerReference,
    ) -> Result<Option<Arc<Entry>>> {
        let (name, uid) = (&*owner.name, uid_hash(&owner.uid));
        let namespace = match (state.is_namespaced(), self.entry.namespace()) {
            (false, _) => "",
            (true, "") => {
                return Err(Error::NamespaceRequired {
                    kind: state.label(),
                });
            }
            (true, namespace) => namespace,
        };
        let span = Span::of(namespace);
        state.check(span)?;
        let living = state.table().objects().get(namespace, name);
        let deleted = state.deleted_in(Span::Namespace(namespace), Some(name));
        let mut all = living
            .into_iter()
            .chain(deleted.filter(|_| self.sees_deleted));
        match all.find(|entry| entry.uid() == uid) {
            Some(found) => Ok(Some(found.clone())),
            None if living.is_some() || Extent::new(state, span).is_exhaustive(name) => Ok(None),
            None => Err(Error::PartlyCached {
                kind: state.label(),
            }),
        }
    }
}
