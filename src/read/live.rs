//! Asks the server for an object that the cache cannot tell about.

use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::{
    AsNamespace, Lookup, Reader,
    tracking::{Until, track},
};
use crate::{
    error::{Error, Result},
    informer::{Handout, InformerState, has_masks},
    store::Unreadable,
    syntax::{
        json,
        key::{Key, is_name},
    },
};

impl<K: DeserializeOwned + Send + Sync + 'static> Reader<K> {
    /// Returns an object as [`get`](Self::get) does, but asks the server with one GET where the
    /// cache cannot tell. That is so for a miss under a selector, in a metadata-only branch, and in
    /// a namespace that is not cached, has not synced or is stale.
    ///
    /// Where the cache can tell, its answer counts, even if it has yet to show a write of yours; see
    /// [`wait_for_write`](Self::wait_for_write).
    ///
    /// Calls for one object at the same time share a GET, but never one that was sent before the
    /// call. It needs the right to `get`, and uses the [client](crate::Builder::client_for) of the
    /// namespace. The result is not cached, and no rule's transform is applied to it.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// let builder = Cache::builder().namespaces(["team-a"]).kind(Kind::<Pod>::new());
    /// let cache = builder.start(server.client()).await?;
    /// assert!(cache.reader::<Pod>()?.get_live("team-b", "web").await?.is_some());
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Request`] if the GET fails, [`Error::Decode`] if the object does not fit `K`, and
    /// the errors of [`get`](Self::get) that a GET cannot mend, such as [`Error::KindNotCached`].
    #[doc(alias = "APIReader")]
    pub async fn get_live(
        &self,
        namespace: impl AsNamespace,
        name: &str,
    ) -> Result<Option<Arc<K>>> {
        let namespace = namespace.as_namespace().unwrap_or_default();
        let cached = self
            .lookup(namespace, name)
            .and_then(|lookup| match lookup {
                Lookup::Found(object) => object.decode().map(|object| Some(Some(object))),
                Lookup::Absent => Ok(Some(None)),
                Lookup::Unknown => Ok(None),
            });
        let is_filtered = match cached {
            Ok(Some(answer)) if self.is_fresh(namespace) => return Ok(answer),
            Ok(Some(_)) => false,
            Ok(None) => true,
            Err(
                Error::MetadataOnly { .. }
                | Error::NamespaceNotCached { .. }
                | Error::NotSynced { .. }
                | Error::TooStale { .. },
            ) => false,
            Err(error) => return Err(error),
        };
        if !is_name(name) || !namespace.is_empty() && !is_name(namespace) {
            return Ok(None);
        }

        let namespace = (self.informer).read(|state| self.stored_namespace(state, namespace))?;
        track(|tracker| tracker.wait(&self.informer, namespace, Until::Listed));
        let object = self.informer.object_name(namespace, name);
        let raw = (self.informer)
            .get_from_server(&Key::new(namespace, name))
            .await?;
        if is_filtered {
            track(|tracker| {
                let kind = self.informer.read(InformerState::label);
                match raw {
                    None => tracker.uncovered_miss(kind, &object),
                    Some(_) => tracker
                        .uncovered(kind, &format!("the cache's rules may filter out {object}")),
                }
            });
        }
        let key = &self.view.key;
        if let Some(raw) = &raw
            && key.needs_body
            && !key.left_out.may_hide()
            && has_masks(&self.informer, namespace)
        {
            self.informer.masks.note_whole(raw, Handout::Read);
        }
        let decode = |raw: Bytes| {
            let json = key.left_out.apply(raw.trim_ascii());
            let json = json.map_err(Unreadable::Broken)?.unwrap_or_default();
            json::decode(&json)
                .map(Arc::new)
                .map_err(Unreadable::Misfit)
        };
        raw.map(decode).transpose().map_err(|why| why.about(object))
    }
}
