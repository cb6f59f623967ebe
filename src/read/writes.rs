//! Waits until reads reflect a write.

use std::{any::Any, time::Duration};

use bytes::Bytes;
use either::Either;
use kube::{Resource, core::Status};
use serde::Serialize;

use super::{AsNamespace, Reader};
use crate::{
    error::{Error, Result},
    informer::writes::{Answer, TypeHint, wait_for},
    store::{Header, uid_hash},
    syntax::key::Key,
};

impl<K> Reader<K> {
    /// Takes what a create, update or patch returned, and waits until reads show that version or a
    /// later state. If the write removed the last finalizer, it waits for the deletion.
    ///
    /// If the branch does not select the result, no event may ever come. The object's older
    /// versions are then hidden at once, and the call returns. Do not pass the result of a dry run.
    ///
    /// You may also pass the `Scale` that a write to the scale subresource returned. If that does not
    /// tell whether the branch selects the object, the call gets the object from the server.
    ///
    /// When older versions are hidden, subscribers get [`Deleted`](crate::Event::Deleted). On a
    /// branch that a [`Source`](crate::Source) feeds, the cache cannot tell which of two versions
    /// is the newer, so the call hides nothing and waits for the source's event.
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
        // A Rust type of one fixed kind tells its kind even if the JSON leaves it out.
        let typed = (&() as &dyn Any).downcast_ref::<W::DynamicType>();
        let hint = TypeHint {
            kind: typed.map(|unit| {
                (
                    W::api_version(unit).into_owned(),
                    W::kind(unit).into_owned(),
                )
            }),
            is_metadata: W::metadata_api(),
        };
        let answer = Answer::read(&self.informer, json.clone(), &header, hint);
        let answer = answer.map_err(|written| Error::WrongKind {
            object: self.informer.object_name(namespace, name),
            written,
        })?;
        self.wait(Key::new(namespace, name), answer, timeout).await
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
        let answer = Answer::Deleted(uid_hash(uid));
        self.wait(Key::new(namespace, name), answer, timeout).await
    }

    fn not_from_server(&self, namespace: &str, name: &str, needs: &'static str) -> Error {
        let object = self.informer.object_name(namespace, name);
        Error::NotFromServer { object, needs }
    }

    async fn wait(&self, key: Key, answer: Answer, timeout: Duration) -> Result<()> {
        let shown = tokio::time::timeout(timeout, wait_for(&self.informer, &key, answer));
        shown.await.unwrap_or_else(|_| {
            self.check(key.namespace())?;
            let object = self.informer.object_name(key.parts().0, key.name());
            Err(Error::Timeout { object })
        })
    }
}
