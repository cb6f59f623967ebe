//! Where a tracker keeps its records.

use std::{fmt, sync::Arc};

use futures::future::BoxFuture;

use crate::apply::error::StoreError;

/// A place of the user's own for records, such as a status field or a database.
///
/// A record is a line of ASCII. Do not keep it in a part of the object that the tracker compares,
/// or storing it would count as a change.
///
/// This store uses a field of a custom resource's status:
///
/// ```no_run
/// use kube::{Api, Client, CustomResource, ResourceExt, api::Patch};
/// use kube_cache::{Cache, apply::{RecordStore, Records, StoreError, Tracker}};
/// use schemars::JsonSchema;
/// use serde::{Deserialize, Serialize};
/// use serde_json::json;
///
/// #[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
/// #[kube(group = "example.com", version = "v1", kind = "Backup", namespaced, status = "BackupStatus")]
/// struct BackupSpec {
///     schedule: String,
/// }
///
/// #[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
/// struct BackupStatus {
///     handled: Option<String>,
/// }
///
/// struct InStatus(Client);
///
/// impl RecordStore<Backup> for InStatus {
///     async fn fetch(&self, backup: &Backup) -> Result<Option<String>, StoreError> {
///         Ok(backup.status.as_ref().and_then(|status| status.handled.clone()))
///     }
///
///     async fn store(&self, backup: &Backup, record: &str) -> Result<(), StoreError> {
///         let namespace = backup.namespace().ok_or("a Backup has a namespace")?;
///         let patch = Patch::Merge(json!({"status": {"handled": record}}));
///         Api::<Backup>::namespaced(self.0.clone(), &namespace)
///             .patch_status(&backup.name_any(), &Default::default(), &patch)
///             .await?;
///         Ok(())
///     }
/// }
///
/// fn tracker(cache: &Cache, client: Client) -> Tracker<Backup> {
///     Tracker::new(cache).storage(Records::custom(InStatus(client)))
/// }
/// ```
///
/// This store takes the record from the object that it is given. If the cache has not yet seen the
/// last mark, that object has the older record, and the change is handled a second time. To rule
/// that out, have `store` wait for the cache with [`wait_for_write`](crate::guide::reading).
pub trait RecordStore<K>: Send + Sync + 'static {
    /// The record that was last stored for `object`, if any.
    fn fetch(&self, object: &K) -> impl Future<Output = Result<Option<String>, StoreError>> + Send;

    /// Replaces the record of `object`.
    fn store(
        &self,
        object: &K,
        record: &str,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// How many bytes a record may take if it includes a compressed copy of the object, which
    /// [`Check::diff`](super::Check::diff) needs. With the default of 0, each record is a digest of
    /// under 100 bytes.
    fn room_for_copy(&self) -> usize {
        0
    }
}

/// [`RecordStore`] as a trait object.
pub(super) trait BoxedStore<K>: Send + Sync {
    fn fetch<'a>(&'a self, object: &'a K) -> BoxFuture<'a, Result<Option<String>, StoreError>>;
    fn store<'a>(&'a self, object: &'a K, record: &'a str)
    -> BoxFuture<'a, Result<(), StoreError>>;
    fn room_for_copy(&self) -> usize;
}

impl<K, S: RecordStore<K>> BoxedStore<K> for S {
    fn fetch<'a>(&'a self, object: &'a K) -> BoxFuture<'a, Result<Option<String>, StoreError>> {
        Box::pin(RecordStore::fetch(self, object))
    }

    fn store<'a>(
        &'a self,
        object: &'a K,
        record: &'a str,
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(RecordStore::store(self, object, record))
    }

    fn room_for_copy(&self) -> usize {
        RecordStore::room_for_copy(self)
    }
}

/// Where a [`Tracker`](super::Tracker) records what was last handled, and how much of it.
pub struct Records<K>(pub(super) Location<K>);

pub(super) enum Location<K> {
    Nowhere,
    Annotation { key: Arc<str>, with_copy: bool },
    Custom(Arc<dyn BoxedStore<K>>),
}

impl<K> Records<K> {
    /// Nothing is recorded, and every object counts as changed. This is the default.
    pub fn off() -> Self {
        Self(Location::Nowhere)
    }

    /// A digest of under 100 bytes, in the annotation with this key.
    pub fn digest(annotation: &str) -> Self {
        Self(Location::Annotation {
            key: annotation.into(),
            with_copy: false,
        })
    }

    /// A compressed copy in the annotation with this key, which also gives the diff. A Secret gets
    /// the digest alone, and so does an object whose record would take more than an eighth of the
    /// room that its other annotations leave, which is at most 32 KiB, or whose copy would unpack to
    /// over 8 MiB.
    pub fn compressed(annotation: &str) -> Self {
        Self(Location::Annotation {
            key: annotation.into(),
            with_copy: true,
        })
    }

    /// The user's own store.
    pub fn custom(store: impl RecordStore<K>) -> Self {
        Self(Location::Custom(Arc::new(store)))
    }
}

impl<K> Default for Records<K> {
    fn default() -> Self {
        Self::off()
    }
}

impl<K> fmt::Debug for Records<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Location::Nowhere => f.write_str("Off"),
            Location::Annotation {
                key,
                with_copy: false,
            } => write!(f, "Digest({key:?})"),
            Location::Annotation {
                key,
                with_copy: true,
            } => write!(f, "Compressed({key:?})"),
            Location::Custom(_) => f.write_str("Custom"),
        }
    }
}
