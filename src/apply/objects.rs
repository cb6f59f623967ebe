//! The newest known state of a kind's objects: from the cache where it can tell, else the server.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use kube::{
    core::{ApiResource, DynamicObject},
    discovery::Scope,
};
use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Error,
    compare::Part,
    endpoint::{Endpoint, Name},
    last_writes::LastWrites,
};
use crate::{
    cache::Cache,
    read::{Lookup, Object, Reader, tracking::untracked},
    store::Version,
};

/// How long a write waits for the cache to show it.
const CATCH_UP: Duration = Duration::from_secs(1);

/// For this long, a cache that lacks our last write is taken to be merely late. After that the
/// server is asked, since the write never arrives if etcd was restored meanwhile.
const MERELY_LATE: Duration = Duration::from_secs(30);

pub(super) struct Objects<T> {
    pub(super) endpoint: Endpoint,
    notes: Mutex<LastWrites<T>>,
    /// Objects that were written with a controller, whose uid is the note's extra. They stay here
    /// until the cache is known to show the write.
    unseen_children: Mutex<LastWrites<String>>,
}

/// What the cache has to say about one object.
pub(super) enum Sight {
    /// The cached object, which is at least as new as all that we have heard from the server.
    Current(Object<DynamicObject>),
    /// The cache has yet to see this version, which the server has just told us of.
    Late(Box<str>),
    /// The object does not exist.
    Absent,
    /// The cache cannot tell, so the server must be asked.
    Blind,
}

impl<T: Default> Objects<T> {
    pub(super) fn new(cache: &Cache, resource: ApiResource, scope: Scope) -> Self {
        Self {
            endpoint: Endpoint {
                cache: cache.clone(),
                resource,
                scope,
            },
            notes: Mutex::new(LastWrites::new()),
            unseen_children: Mutex::new(LastWrites::new()),
        }
    }

    pub(super) fn notes(&self) -> MutexGuard<'_, LastWrites<T>> {
        self.notes.lock()
    }

    /// Makes a reader of the kind. It is not kept, since a running cache may gain or lose the kind.
    fn reader(&self) -> Option<Reader<DynamicObject>> {
        self.endpoint.cache.dynamic(&self.endpoint.resource).ok()
    }

    /// Returns the reader, unless the object's namespace is moving to another client and the cache
    /// still shows what the old one brought.
    fn reader_of(&self, name: &Name) -> Option<Reader<DynamicObject>> {
        let Endpoint {
            cache, resource, ..
        } = &self.endpoint;
        let served = cache.served_origin(resource, name.namespace.as_deref());
        self.reader()
            .filter(|_| served.is_none_or(|origin| origin == name.origin))
    }

    pub(super) fn sight(&self, name: &Name) -> Sight {
        let namespace = name.namespace.as_deref();
        let reader = self
            .reader_of(name)
            .filter(|reader| reader.is_fresh(namespace));
        let notes = self.notes();
        let lookup =
            reader.and_then(|reader| untracked(|| reader.lookup(namespace, &name.name)).ok());
        match (lookup, notes.get(name)) {
            (Some(Lookup::Found(object)), None) => Sight::Current(object),
            (Some(Lookup::Found(object)), Some(note)) => match &note.version {
                Some(heard) if has_reached(object.resource_version(), heard) => {
                    Sight::Current(object)
                }
                Some(heard) if note.time.elapsed() < MERELY_LATE => Sight::Late(heard.clone()),
                _ => Sight::Blind,
            },
            // If we have heard of the object, its absence may only mean that the cache is behind.
            (Some(Lookup::Absent), None) => Sight::Absent,
            _ => Sight::Blind,
        }
    }

    pub(super) async fn fetch_metadata(&self, name: &Name) -> Result<Option<Value>, Error> {
        let object = self.endpoint.get(name, true).await?;
        self.note(name, object.as_ref().and_then(version_of));
        Ok(object)
    }

    /// Fetches the whole object for a writer of `part`, who need not have the right to `get`.
    pub(super) async fn fetch_to_write(
        &self,
        name: &Name,
        part: Part,
    ) -> Result<Option<Value>, Error> {
        let object = match self.endpoint.get(name, false).await {
            Err(error) if error.code() == Some(403) => {
                self.endpoint.get_by_patch(name, part).await?
            }
            object => object?,
        };
        self.note(name, object.as_ref().and_then(version_of));
        Ok(object)
    }

    /// Runs `write` so that the cache is not trusted until it shows the result, even if the caller
    /// gives up halfway. `in_doubt` is the flag that `write` was made with.
    #[cfg_attr(not(feature = "client"), allow(unused_variables))]
    pub(super) async fn write(
        &self,
        name: &Name,
        write: impl Future<Output = Result<(bool, Value), Error>>,
        in_doubt: &AtomicBool,
    ) -> Result<(bool, Value), Error> {
        self.note(name, None);
        #[cfg(feature = "client")]
        let write = self.for_cached_clients(name, write, in_doubt, false);
        let (is_new, written) = write.await?;
        self.note(name, version_of(&written));
        Ok((is_new, written))
    }

    /// Deletes the version of the object that has `metadata`, and says whether this call may have
    /// removed it. The next apply of that name asks the server, since the cache may still hold it.
    pub(super) async fn delete(&self, name: &Name, metadata: &Value) -> Result<bool, Error> {
        self.note(name, None);
        let in_doubt = AtomicBool::new(false);
        let delete = self.endpoint.delete(name, metadata, &in_doubt);
        #[cfg(feature = "client")]
        let delete = self.for_cached_clients(name, delete, &in_doubt, true);
        match delete.await {
            Err(error) if error.code() == Some(404) => Ok(in_doubt.load(Relaxed)),
            result => result.map(|_| true),
        }
    }

    /// Notes that a write is about to make the object a child of the owner with this uid.
    pub(super) fn expect_child(&self, name: &Name, owner: &str) {
        let mut unseen = self.unseen_children.lock();
        unseen.set(name, None, |_| false);
        if let Some(uid) = unseen.extra(name) {
            owner.clone_into(uid);
        }
    }

    /// The children that were written for `owner`, and that the cache may not show yet.
    pub(super) fn unseen_children(&self, owner: &str) -> Vec<Name> {
        self.unseen_children.lock().names(|uid| uid == owner)
    }

    pub(super) fn forget_child(&self, name: &Name) {
        self.unseen_children.lock().remove(name);
    }

    /// Runs `write` so that the reads of cached clients show it.
    #[cfg(feature = "client")]
    async fn for_cached_clients(
        &self,
        name: &Name,
        write: impl Future<Output = Result<(bool, Value), Error>>,
        in_doubt: &AtomicBool,
        is_delete: bool,
    ) -> Result<(bool, Value), Error> {
        let Endpoint {
            cache, resource, ..
        } = &self.endpoint;
        let kind = (&*resource.group, &*resource.plural);
        let namespace = name.namespace.as_deref().unwrap_or_default();
        let subject = crate::informer::Subject::Named(name.name.clone());
        let noted = cache.begin_write(kind, namespace, subject, name.origin);
        let result = write.await;
        match &result {
            Ok((_, written)) => noted.accepted(written.to_string().into(), is_delete).await,
            Err(Error::Refused { status, .. }) if !in_doubt.load(Relaxed) => {
                noted.refused(status.code);
            }
            // The write is left in doubt, since one of its tries may have landed.
            Err(_) => {}
        }
        result
    }

    pub(super) async fn wait_for(&self, name: &Name, written: &Value) {
        if let Some(reader) = self.reader_of(name)
            && let Ok(written) = DynamicObject::deserialize(written)
        {
            // A time-out does no harm: the note of this write keeps the next call from trusting the
            // cache.
            if reader.wait_for_write(&written, CATCH_UP).await.is_ok() {
                self.forget_child(name);
            }
        }
    }

    /// Changes what is remembered of an object. If nothing is yet, the note starts from `live`.
    pub(super) fn remember(&self, name: &Name, live: &Value, change: impl FnOnce(&mut T)) {
        let mut notes = self.notes();
        if notes.get(name).is_none() {
            notes.set(name, version_of(live), |name| self.is_cached(name));
        }
        notes.extra(name).map(change);
    }

    fn note(&self, name: &Name, version: Option<&str>) {
        self.notes().set(name, version, |name| self.is_cached(name));
    }

    fn is_cached(
        &self,
        Name {
            namespace, name, ..
        }: &Name,
    ) -> bool {
        let lookup = |reader: Reader<_>| untracked(|| reader.lookup(namespace.as_deref(), name));
        matches!(self.reader().map(lookup), Some(Ok(Lookup::Found(_))))
    }
}

fn has_reached(cached: &str, heard: &str) -> bool {
    let versions = Version::parse(cached).zip(Version::parse(heard));
    versions.map_or(cached == heard, |(cached, heard)| cached >= heard)
}

/// Parses what is cached of `object`. It does not go through the set of decoded objects, whose room
/// is for readers.
pub(super) fn json_of(object: &Object<DynamicObject>) -> Option<Value> {
    serde_json::from_slice(&object.json().ok()?).ok()
}

pub(super) fn version_of(object: &Value) -> Option<&str> {
    object["metadata"]["resourceVersion"].as_str()
}
