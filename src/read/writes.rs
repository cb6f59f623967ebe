//! Waits until reads reflect a write.

use std::{any::Any, borrow::Cow, time::Duration};

use bytes::Bytes;
use either::Either;
use kube::{Resource, core::Status};
use serde::Serialize;

use super::{AsNamespace, Reader};
use crate::{
    error::{Error, Result},
    informer::{Awaited, InformerState},
    store::{Header, uid_hash},
    syntax::json,
};

impl<K> Reader<K> {
    /// Takes what a create, update or patch returned, and waits until reads show that version or a
    /// later state. If the write removed the last finalizer, it waits for the deletion.
    ///
    /// If the branch does not select the result, no event may ever come. The object's older
    /// versions are then hidden at once, and the call returns. Do not pass the result of a dry run.
    ///
    /// You may also pass the `Scale` that a write to the scale subresource returned.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// let api = Api::<ConfigMap>::namespaced(server.client(), "team-a");
    /// let patch = kube::api::Patch::Merge(json!({"data": {"mode": "safe"}}));
    /// let written = api.patch("settings", &Default::default(), &patch).await?;
    ///
    /// let config_maps = cache.reader::<ConfigMap>()?;
    /// config_maps.wait_for_write(&written, Duration::from_secs(5)).await?;
    /// assert_eq!(config_maps.get("team-a", "settings")?.unwrap().data, written.data);
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Timeout`] if the cache does not show the write in time, though the write stands.
    /// [`Error::NotFromServer`] if `written` has no name or resource version, and
    /// [`Error::WrongKind`] if it is of another kind than the reader's. If the namespace cannot be
    /// read, it fails as [`get`](Self::get) does.
    pub async fn wait_for_write<W: Resource + Serialize>(
        &self,
        written: &W,
        timeout: Duration,
    ) -> Result<()> {
        let meta = written.meta();
        let (namespace, name) = (
            meta.namespace.as_deref().unwrap_or_default(),
            meta.name.as_deref().unwrap_or_default(),
        );
        let namespace = self
            .informer
            .read(|state| self.stored_namespace(state, namespace))?;
        let json = Bytes::from(serde_json::to_vec(written).unwrap_or_default());
        let Some(header) = Header::read(&json).filter(|header| !header.version.is_empty()) else {
            return Err(self.not_from_server(namespace, name, "a name and a resource version"));
        };
        let (header, json) = (&header, &json);
        let expect = || async move {
            match self
                .informer
                .read(|state| kinship::<W>(state, header, json))
            {
                Kinship::Same { has_body } => {
                    self.detached(self.informer.clone().expect_write(json.clone(), has_body))
                        .await
                }
                Kinship::SharesVersions => {
                    self.informer.read(|state| state.check_object(namespace))?;
                    Ok(Awaited::Version(header.version.to_string()))
                }
                Kinship::Other(written) => {
                    let object = self.informer.object_name(namespace, name);
                    Err(Error::WrongKind { object, written })
                }
            }
        };
        self.wait(namespace, name, timeout, expect).await
    }

    /// Takes what a delete returned, and waits until reads show it: the object is gone, or it has
    /// its deletion timestamp and waits for finalizers or a grace period.
    ///
    /// # Errors
    ///
    /// It fails as [`wait_for_write`](Self::wait_for_write) does, and with [`Error::NotFromServer`]
    /// if the answer names no object and uid.
    pub async fn wait_for_delete<W: Resource + Serialize>(
        &self,
        namespace: impl AsNamespace,
        deleted: &Either<W, Status>,
        timeout: Duration,
    ) -> Result<()> {
        let (name, uid) = match deleted {
            Either::Left(object) if object.meta().deletion_timestamp.is_some() => {
                return self.wait_for_write(object, timeout).await;
            }
            Either::Left(object) => (object.meta().name.as_deref(), object.meta().uid.as_deref()),
            Either::Right(status) => status.details.as_ref().map(|d| (&*d.name, &*d.uid)).unzip(),
        };
        self.wait_until_gone(
            namespace,
            name.unwrap_or_default(),
            uid.unwrap_or_default(),
            timeout,
        )
        .await
    }

    /// Waits until the object with this uid is no longer cached. Call it once the server has
    /// accepted its delete: if the watch has yet to bring the object, it is hidden when it does.
    ///
    /// # Errors
    ///
    /// [`Error::Timeout`] if the object is still cached after `timeout`, and
    /// [`Error::NotFromServer`] if the name or the uid is empty. If the namespace cannot be read,
    /// it fails as [`get`](Self::get) does.
    pub async fn wait_until_gone(
        &self,
        namespace: impl AsNamespace,
        name: &str,
        uid: &str,
        timeout: Duration,
    ) -> Result<()> {
        let namespace = namespace.as_namespace().unwrap_or_default();
        let namespace = self
            .informer
            .read(|state| self.stored_namespace(state, namespace))?;
        if name.is_empty() || uid.is_empty() {
            return Err(self.not_from_server(namespace, name, "a name and a uid"));
        }
        self.wait(namespace, name, timeout, || {
            let key = (namespace.into(), name.into());
            self.detached(self.informer.clone().expect_deletion(key, uid_hash(uid)))
        })
        .await
    }

    async fn detached(
        &self,
        expect: impl Future<Output = Result<Awaited>> + Send + 'static,
    ) -> Result<Awaited> {
        let action = "wait for a write".to_owned();
        let outcome = self.informer.context().detach(expect).await;
        outcome.map_err(|failure| Error::Request { action, failure })?
    }

    fn not_from_server(&self, namespace: &str, name: &str, needs: &'static str) -> Error {
        let object = self.informer.object_name(namespace, name);
        Error::NotFromServer { object, needs }
    }

    async fn wait<F: Future<Output = Result<Awaited>>>(
        &self,
        namespace: &str,
        name: &str,
        timeout: Duration,
        expect: impl Fn() -> F,
    ) -> Result<()> {
        let shown = async {
            let (mut awaited, mut judged_at) = (None, 0);
            loop {
                let changed = self.informer.feeds.changed.notified();
                // A rule that takes over meanwhile may not select the object, and then no event comes.
                let stamp = self.informer.read(|state| state.list_stamp(namespace));
                if awaited.is_none() || stamp != judged_at {
                    match expect().await {
                        Err(Error::NotSynced { .. }) => {}
                        // Only the cached object showed that this answer belongs to it, and it has gone.
                        Err(Error::WrongKind { .. }) if awaited.is_some() => {}
                        expected => (awaited, judged_at) = (Some(expected?), stamp),
                    }
                }
                if let Some(awaited) = &awaited {
                    let shows = |state: &InformerState| {
                        state
                            .check_object(namespace)
                            .map(|()| state.shows(namespace, name, awaited))
                    };
                    if self.informer.read(shows)? {
                        return Ok(());
                    }
                }
                changed.await;
            }
        };
        tokio::time::timeout(timeout, shown)
            .await
            .unwrap_or_else(|_| {
                self.check(namespace)?;
                Err(Error::Timeout {
                    object: self.informer.object_name(namespace, name),
                })
            })
    }
}

/// How a written object relates to the reader's kind.
enum Kinship {
    Same {
        has_body: bool,
    },
    /// It has the name and resource version of an object of the kind, but not its labels and
    /// fields. A `Scale` is an example.
    SharesVersions,
    Other(String),
}

fn kinship<W: Resource>(state: &InformerState, header: &Header<'_>, object: &[u8]) -> Kinship {
    // A Rust type of one fixed kind tells its kind even if the JSON leaves it out.
    let (api_version, kind) = match (&() as &dyn Any).downcast_ref::<W::DynamicType>() {
        Some(typed) => (Some(W::api_version(typed)), Some(W::kind(typed))),
        None => {
            let text = |key| json::member(object, key).and_then(json::text);
            (text("apiVersion"), text("kind"))
        }
    };
    let named = api_version
        .zip(kind)
        .filter(|(_, kind)| kind != "PartialObjectMetadata");
    let held = state.table().objects().get(&header.namespace, &header.name);
    let is_held = held.map(|held| held.uid() == uid_hash(&header.uid));
    let has_body = !W::metadata_api();
    let Some(((api_version, kind), own)) = named.zip(state.served().map(|served| &served.resource))
    else {
        // Its kind is unknown, so it must not replace a cached object that has another uid.
        return if is_held == Some(false) {
            Kinship::SharesVersions
        } else {
            Kinship::Same { has_body }
        };
    };
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    if (group, &*kind) == (&own.group, &own.kind) {
        let has_body = has_body && api_version == own.api_version;
        Kinship::Same { has_body }
    } else if (group, &*kind) == ("autoscaling", "Scale") || is_held == Some(true) {
        Kinship::SharesVersions
    } else {
        Kinship::Other(Cow::into_owned(kind))
    }
}
