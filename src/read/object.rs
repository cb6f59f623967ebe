//! A handle on one version of one object.

use std::{fmt, sync::Arc};

use kube::runtime::reflector::ObjectRef;
use kube::{Resource, core::ApiResource};
use serde::de::DeserializeOwned;

use super::Reader;
use crate::{
    error::Result,
    store::{Entry, Unreadable},
    syntax::{
        json,
        path::{IntoPath, Path},
    },
};

/// One version of one object, still packed. Events and [`Query::objects`](crate::Query::objects)
/// give these.
///
/// Its name, namespace, version and labels cost nothing to read. It never changes, and it stays
/// readable after the cache has moved on.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// # let pods = cache.reader::<Pod>()?;
/// let db = &pods.query().labels("app=db").objects()?[0];
/// assert_eq!((db.namespace(), db.name()), (Some("team-a"), "db"));
/// assert!(db.decode()?.spec.is_some());
/// # Ok(()) });
/// ```
pub struct Object<K> {
    pub(crate) reader: Reader<K>,
    pub(crate) entry: Arc<Entry>,
    /// Its owners and what it owns are also looked for among the deleted objects.
    pub(crate) sees_deleted: bool,
}

impl<K> Object<K> {
    /// Its name.
    pub fn name(&self) -> &str {
        self.entry.name()
    }

    /// Its namespace, unless it is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        Some(self.entry.namespace()).filter(|namespace| !namespace.is_empty())
    }

    /// Its kind as in a manifest, such as `Deployment`.
    pub fn kind(&self) -> String {
        self.resource().kind
    }

    /// Its kind's group, version and names, as [`Cache::dynamic`](crate::Cache::dynamic) takes them.
    pub fn resource(&self) -> ApiResource {
        (self.reader.resource()).expect("a kind that has had an object is known")
    }

    /// Whether the cache has seen the object deleted, with this as its last version.
    pub fn is_deleted(&self) -> bool {
        self.entry.is_deleted()
    }

    pub(crate) fn seeing_deleted(self, sees_deleted: bool) -> Self {
        Self {
            sees_deleted,
            ..self
        }
    }

    /// Its resource version.
    pub fn resource_version(&self) -> &str {
        self.entry.resource_version()
    }

    /// Its labels as the server sent them, whatever a transform did.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entry.labels()
    }

    /// Whether the cached content at and under `path` is certain to be as the server sent it, and
    /// not stripped or changed. It is always `false` for an object from a [`Source`](crate::Source)
    /// of your own, and for a path that does not parse.
    pub fn is_intact(&self, path: impl IntoPath) -> bool {
        path.into_path().is_ok_and(|path| self.spares(&path))
    }

    pub(crate) fn spares(&self, path: &Path) -> bool {
        !self.entry.provenance().second_hand
            && (!self.entry.provenance().metadata_only || path.is_in_metadata())
            && self.entry.provenance().transform.spares(path.steps())
    }

    /// What is cached of it, as JSON, with `apiVersion` and `kind`. This unpacks it, which takes
    /// about a tenth of the time of a decode.
    ///
    /// # Errors
    ///
    /// [`Error::Unusable`](crate::Error::Unusable) if the object was too large or malformed, or its
    /// transform failed.
    pub fn json(&self) -> Result<Vec<u8>> {
        let json = Unreadable::unpack(&self.entry, false);
        json.map_err(|why| self.reader.unreadable(&self.entry, why))
    }

    /// The value at a [`Path`], or `None` if there is none or it is `null`. Only that value is
    /// decoded. If the path leads to several, this is the first.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Pod;
    /// # fn read(pod: kube_cache::Object<Pod>) -> kube_cache::Result<()> {
    /// let node: Option<String> = pod.value_at("/spec/nodeName")?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Path`](crate::Error::Path) if the path does not parse,
    /// [`Error::Decode`](crate::Error::Decode) if the value is no `T`,
    /// [`Error::MetadataOnly`](crate::Error::MetadataOnly) if the path leads outside the metadata
    /// and only that is cached, and [`Error::Unusable`](crate::Error::Unusable) if a rule strips the
    /// path. A map or a list of which a rule strips only a part is given as it is cached.
    pub fn value_at<T: DeserializeOwned>(&self, path: impl IntoPath) -> Result<Option<T>> {
        let path = &path.into_path()?;
        let decode = |value| {
            json::decode(value).map_err(|mut misfit| {
                misfit.field.insert_str(0, &path.to_string());
                Unreadable::Misfit(misfit)
            })
        };
        let unreadable = |why| self.reader.unreadable(&self.entry, why);
        let json = Unreadable::unpack(&self.entry, !path.is_in_metadata()).map_err(unreadable)?;
        let found = path.find(&json);
        if !(found.iter()).any(|value| matches!(value.first(), Some(b'{' | b'['))) {
            Unreadable::check_kept(&self.entry, path).map_err(unreadable)?;
        }
        let first = found.into_iter().find(|value| *value != b"null");
        first.map(decode).transpose().map_err(unreadable)
    }

    pub(crate) fn object_name(&self) -> crate::error::ObjectName {
        self.reader
            .informer
            .object_name(self.entry.namespace(), self.name())
    }

    /// Returns kube-runtime's reference to the object, with its namespace and name.
    pub fn to_ref(&self) -> ObjectRef<K>
    where
        K: Resource<DynamicType: Default>,
    {
        self.entry.key().to_ref(Default::default())
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> Object<K> {
    /// The object, decoded. It is a read like a [`get`](Reader::get): if this is the current
    /// version and it is in use, the cache keeps the copy and hands it out again.
    ///
    /// # Errors
    ///
    /// [`Error::Decode`](crate::Error::Decode) if it does not fit `K`,
    /// [`Error::MetadataOnly`](crate::Error::MetadataOnly) if `K` needs more than is cached, and
    /// [`Error::Unusable`](crate::Error::Unusable) if the object could not be stored.
    pub fn decode(&self) -> Result<Arc<K>> {
        self.reader.decode(&self.entry)
    }
}

impl<K> Clone for Object<K> {
    fn clone(&self) -> Self {
        (self.reader.object(self.entry.clone())).seeing_deleted(self.sees_deleted)
    }
}

/// Shows no content, which may be a Secret's.
impl<K> fmt::Debug for Object<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object")
            .field("namespace", &self.namespace())
            .field("name", &self.name())
            .field("resource_version", &self.resource_version())
            .finish_non_exhaustive()
    }
}
