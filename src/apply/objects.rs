//! The newest known state of a kind's objects: from the cache where it can tell, else the server.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use kube::{
    core::{ApiResource, DynamicObject},
    discovery::Scope,
};
use serde_json::Value;

use super::{
    Error,
    compare::Part,
    endpoint::{Endpoint, Name},
};
use crate::{
    Cache, FieldSelector, LabelSelector, Lookup, Object, Reader,
    cache::hooks::{
        Extent, Write, bodies,
        tracking::{Read, Until, follow_get, is_tracked, track, untracked},
        writes::{self, Operation, ServerRead, Subject, Visibility},
    },
    syntax::key::Span,
};

/// How long a write is waited for.
pub(super) const CATCH_UP: Duration = Duration::from_secs(1);

pub(super) struct Objects {
    pub(super) endpoint: Endpoint,
}

/// What the cache has to say about one object.
pub(super) enum Cached {
    /// The cached object, which is at least as new as all that we have heard from the server.
    Current(Object<DynamicObject>),
    /// The cache has yet to see this version, which the server has just told us of.
    Late(Box<str>),
    /// The object does not exist.
    Absent,
    /// The cache cannot tell, so the server must be asked.
    Unknown,
}

impl Objects {
    pub(super) fn new(cache: &Cache, resource: ApiResource, scope: Scope) -> Self {
        let cache = cache.clone();
        Self {
            endpoint: Endpoint {
                cache,
                resource,
                scope,
            },
        }
    }

    /// Makes a reader of the kind. It is not kept, since a running cache may gain or lose the kind.
    /// There is none while the namespace is moving to another client, and the cache still shows what
    /// the old one brought.
    pub(super) fn reader(&self, name: &Name) -> Option<Reader<DynamicObject>> {
        let reader = self.endpoint.cache.reader_at(&self.endpoint.resource).ok();
        reader.filter(|reader| reader.informer().is_fed_by(name.key.parts().0, name.origin))
    }

    pub(super) fn cached(&self, name: &Name) -> Cached {
        let key = &name.key;
        let Some(reader) = self
            .reader(name)
            .filter(|reader| reader.is_fresh(key.namespace()))
        else {
            return Cached::Unknown;
        };
        let informer = reader.informer();
        let visibility = writes::visibility(informer, key, writes::horizon(informer));
        match (
            visibility,
            untracked(|| reader.lookup(key.namespace(), key.name())),
        ) {
            (Visibility::Shown, Ok(Lookup::Found(object))) => Cached::Current(object),
            (Visibility::Shown, Ok(Lookup::Absent)) => {
                bodies::expect(informer, key.parts().0, key.name());
                Cached::Absent
            }
            (Visibility::Late, Ok(Lookup::Found(_))) => {
                writes::coming_version(informer, key).map_or(Cached::Unknown, Cached::Late)
            }
            _ => Cached::Unknown,
        }
    }

    /// The object's JSON as the server has it, if the cache has that or keeps it on demand.
    pub(super) async fn body(&self, name: &Name) -> Option<Value> {
        match self.cached(name) {
            Cached::Current(object) => json_of(&object.body().await?),
            _ => None,
        }
    }

    /// Makes an object a read of the reconcile that this task belongs to. Call it before the look. If
    /// the cache would not hold it with these labels, it gets a watch of its own; the result says so.
    pub(super) async fn track(&self, name: &Name, labels: &Value) -> bool {
        if !is_tracked() {
            return false;
        }
        let (namespace, own_name) = name.key.parts();
        if let Some(reader) = self.reader(name) {
            track(|tracker| tracker.read(reader.informer(), namespace, Read::Get(own_name)));
            let labels = labels.as_object().into_iter().flatten();
            let labels = labels.map(|(key, value)| (&**key, value.as_str().unwrap_or_default()));
            let labels = LabelSelector::of_labels(labels);
            let fields = FieldSelector::default().with_term("metadata.name", true, own_name);
            let covered = (reader.informer())
                .read(|state| Extent::new(state, Span::of(namespace)).list(&labels, &fields));
            if self.is_cached(name) || !covered.is_err_and(|shortfall| shortfall.is_unwatched()) {
                return false;
            }
        }
        let Endpoint {
            cache, resource, ..
        } = &self.endpoint;
        let follow = async {
            let kind = cache.watchable_kind([&resource.group, &resource.version, &resource.plural]);
            match kind.await {
                Some(kind) => {
                    follow_get(cache.context(), (kind, name.origin), name.key.parts()).await
                }
                None => false,
            }
        };
        Box::pin(follow).await
    }

    /// Call it after the look. No event need tell of a change of an object that is not cached.
    pub(super) fn track_if_unwatched(&self, name: &Name) {
        track(|tracker| {
            if !self.is_cached(name) {
                tracker.unwatched();
            }
        });
    }

    pub(super) fn is_cached(&self, name: &Name) -> bool {
        (self.reader(name))
            .is_some_and(|reader| reader.informer().held_uid(name.key.parts()).is_some())
    }

    pub(super) async fn fetch_metadata(&self, name: &Name) -> Result<Option<Value>, Error> {
        self.fetch(name, self.endpoint.get(name, true)).await
    }

    /// Fetches the whole object for a writer of `part`, who need not have the right to `get`.
    pub(super) async fn fetch_to_write(
        &self,
        name: &Name,
        part: Part,
    ) -> Result<Option<Value>, Error> {
        if let Some(reader) = self.reader(name) {
            track(|tracker| tracker.wait(reader.informer(), name.key.parts().0, Until::Listed));
        }
        let get = async {
            match self.endpoint.get(name, false).await {
                Err(error) if error.code() == Some(403) => {
                    self.endpoint.get_by_patch(name, part).await
                }
                object => object,
            }
        };
        self.fetch(name, get).await
    }

    /// Runs `get` so that the cache is not trusted until it shows what that has found.
    async fn fetch(
        &self,
        name: &Name,
        get: impl Future<Output = Result<Option<Value>, Error>>,
    ) -> Result<Option<Value>, Error> {
        let (span, key) = (Span::of(name.key.parts().0), &name.key);
        let read = (self.reader(name))
            .map(|reader| ServerRead::begin(reader.informer(), span, Some(key.name())));
        let object = get.await?;
        if let Some(read) = read {
            let json = object.as_ref().map(|object| object.to_string().into());
            read.finish(json.as_slice(), true).await;
        }
        Ok(object)
    }

    /// Runs `write` so that the cache is not trusted until it shows the result, even if the caller
    /// gives up halfway. `body` and `in_doubt` are what `write` was made with; a delete has no body.
    pub(super) async fn write(
        &self,
        name: &Name,
        body: Option<&Value>,
        write: impl Future<Output = Result<(bool, Value), Error>>,
        in_doubt: &AtomicBool,
    ) -> Result<(bool, Value), Error> {
        let Endpoint {
            cache, resource, ..
        } = &self.endpoint;
        let kind = (&*resource.group, &*resource.plural);
        let target = (name.key.parts().0, Subject::Named(name.key.name().into()));
        let operation = body.map_or(Operation::Delete, |_| Operation::Change);
        let noted = Write::begin(cache, kind, target, operation, name.origin);
        let result = write.await;
        match &result {
            Ok((has_created, written)) => {
                let request = || body.map(Value::to_string).unwrap_or_default().into();
                (noted.accepted(request, written.to_string().into(), *has_created)).await
            }
            Err(Error::Refused { status, .. }) if !in_doubt.load(Relaxed) => {
                // A server error that leaves no doubt has blamed the request.
                noted.refused(if status.code < 500 { status.code } else { 400 })
            }
            // The write is left in doubt, since one of its tries may have landed.
            Err(_) => {}
        }
        result
    }

    /// Deletes the version of the object that has `metadata`, and says whether this call may have
    /// removed it.
    pub(super) async fn delete(&self, name: &Name, metadata: &Value) -> Result<bool, Error> {
        let in_doubt = AtomicBool::new(false);
        let delete = self.endpoint.delete(name, metadata, &in_doubt);
        match self.write(name, None, delete, &in_doubt).await {
            Err(error) if error.code() == Some(404) => Ok(in_doubt.load(Relaxed)),
            result => result.map(|_| true),
        }
    }

    /// A time-out does no harm: the note of a write keeps the next call from trusting the cache.
    pub(super) async fn wait_for_writes(&self, name: &Name) {
        if let Some(reader) = self.reader(name) {
            let (informer, key) = (reader.informer(), &name.key);
            let read = (Span::of(key.parts().0), Some(key.name()));
            writes::catch_up(informer, read, writes::horizon(informer), CATCH_UP).await;
        }
    }
}

/// Parses what is cached of `object`. It does not go through the set of decoded objects, whose room
/// is for readers.
pub(super) fn json_of(object: &Object<DynamicObject>) -> Option<Value> {
    serde_json::from_slice(&object.json().ok()?).ok()
}

pub(super) fn version_of(object: &Value) -> Option<&str> {
    object["metadata"]["resourceVersion"].as_str()
}
