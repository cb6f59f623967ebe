//! Reads by kube-runtime's `ObjectRef`, and queries that give them.

use std::sync::Arc;

use kube::runtime::reflector::ObjectRef;
use kube::{Resource, core::ApiResource};
use serde::de::DeserializeOwned;

use super::{Partial, Query, Reader};
use crate::{
    error::{Error, Result},
    informer::InformerState,
    syntax::sealed::Sealed,
};

/// A resource's `DynamicType` that the cache can fill in: `()` for a type of one kind, and
/// [`ApiResource`] for a `DynamicObject`.
pub trait FromApiResource: Sealed + Clone {
    /// The value for this kind.
    fn from_api_resource(resource: ApiResource) -> Self;
}

impl Sealed for () {}
impl FromApiResource for () {
    fn from_api_resource(_: ApiResource) {}
}

impl Sealed for ApiResource {}
impl FromApiResource for ApiResource {
    fn from_api_resource(resource: ApiResource) -> Self {
        resource
    }
}

impl<K: Resource + DeserializeOwned + Send + Sync + 'static> Reader<K> {
    /// As [`get`](Self::get), by a reference's namespace and name. Like kube-runtime's store, it
    /// does not compare the uid. A `DynamicObject`'s reference to another kind is the error
    /// [`Error::KindNotCached`].
    #[inline]
    pub fn get_by_ref(&self, reference: &ObjectRef<K>) -> Result<Option<Arc<K>>> {
        self.check_reference(reference)?;
        self.get(&reference.namespace, &reference.name)
    }

    /// Fails if the reference is to another kind.
    #[inline]
    pub(super) fn check_reference(&self, reference: &ObjectRef<K>) -> Result<()> {
        if size_of::<K::DynamicType>() == 0 {
            return Ok(());
        }
        let dynamic_type = &reference.dyntype;
        let (group, kind) = (K::group(dynamic_type), K::kind(dynamic_type));
        let is_other = |served: ApiResource| group != served.group || kind != served.kind;
        if self.resource().is_some_and(is_other) {
            return Err(Error::KindNotCached {
                kind: K::plural(dynamic_type).into_owned(),
                cached: vec![self.informer.read(InformerState::label)],
            });
        }
        Ok(())
    }
}

impl<K: Resource<DynamicType: FromApiResource>> Query<'_, K> {
    /// Returns a reference to each object that passes, which is what a controller's mapper has to
    /// return. It decodes nothing.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Pod;
    /// # use kube::runtime::reflector::ObjectRef;
    /// # fn users(pods: kube_cache::Reader<Pod>) -> kube_cache::Result<Vec<ObjectRef<Pod>>> {
    /// let mounting = pods.query().at("/spec/volumes/*/secret/secretName", "tls");
    /// mounting.namespace("team-a").refs()
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// It fails as [any query](Query#errors) does.
    pub fn refs(&self) -> Result<Vec<ObjectRef<K>>> {
        self.refs_partial()?.whole()
    }

    /// As [`refs`](Self::refs), but it leaves out what cannot be read, and says which that is.
    pub fn refs_partial(&self) -> Result<Partial<ObjectRef<K>>> {
        let keys = self.keys_partial()?;
        let kind = K::DynamicType::from_api_resource(self.reader.served()?);
        let reference = |(namespace, name): (_, String)| {
            let mut reference = ObjectRef::new_with(&name, kind.clone());
            reference.namespace = namespace;
            reference
        };
        Ok(Partial {
            items: keys.items.into_iter().map(reference).collect(),
            missing: keys.missing,
        })
    }
}
