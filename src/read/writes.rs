//! Waits until reads reflect a write.

use std::time::Duration;

use bytes::Bytes;
use either::Either;
use kube::{Resource, core::Status};
use serde::Serialize;

use super::{AsNamespace, Reader};
use crate::{
    error::{Error, Result},
    informer::Awaited,
    store::Header,
};

impl<K> Reader<K> {
    /// Takes what a create, update or patch returned, and waits until reads show that version or a
    /// later state. If the write removed the last finalizer, it waits for the deletion.
    ///
    /// If the branch does not select the result, no event may ever come. The object's older
    /// versions are then hidden at once, and the call returns. Do not pass the result of a dry run.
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
        let namespace = self.stored_namespace(&self.informer.state.read(), namespace)?;
        let json = Bytes::from(serde_json::to_vec(written).unwrap_or_default());
        let Some(header) = Header::read(&json).filter(|header| !header.version.is_empty()) else {
            return Err(self.not_from_server(namespace, name, "a name and a resource version"));
        };
        let expect = || {
            self.informer
                .expect_write(&header, &json, !W::metadata_api())
        };
        self.wait(namespace, name, timeout, expect).await
    }

    /// Takes what a delete returned, and waits until reads show it: the object is gone, or it has
    /// its deletion timestamp and waits for finalizers or a grace period.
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
    pub async fn wait_until_gone(
        &self,
        namespace: impl AsNamespace,
        name: &str,
        uid: &str,
        timeout: Duration,
    ) -> Result<()> {
        let namespace = namespace.as_namespace().unwrap_or_default();
        let namespace = self.stored_namespace(&self.informer.state.read(), namespace)?;
        if name.is_empty() || uid.is_empty() {
            return Err(self.not_from_server(namespace, name, "a name and a uid"));
        }
        self.wait(namespace, name, timeout, || {
            self.informer.expect_deletion(namespace, name, uid)
        })
        .await
    }

    fn not_from_server(&self, namespace: &str, name: &str, needs: &'static str) -> Error {
        let object = self.informer.object_name(namespace, name);
        Error::NotFromServer { object, needs }
    }

    async fn wait(
        &self,
        namespace: &str,
        name: &str,
        timeout: Duration,
        expect: impl Fn() -> Result<Awaited>,
    ) -> Result<()> {
        let shown = async {
            let mut awaited = None;
            loop {
                let changed = self.informer.changed.notified();
                if awaited.is_none() {
                    match expect() {
                        Err(Error::NotSynced { .. }) => {}
                        expected => awaited = Some(expected?),
                    }
                }
                if let Some(awaited) = &awaited {
                    let state = self.informer.state.read();
                    self.informer.check_object(&state, namespace)?;
                    if state.shows(namespace, name, awaited) {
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
