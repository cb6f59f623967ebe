//! Asks the server for an object that the cache cannot tell about.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::{
    AsNamespace, Lookup, Reader,
    tracking::{Until, follow_get, is_tracked, track, untracked},
};
use crate::{
    config::Transform,
    error::{Error, ObjectName, Result},
    informer::{Extent, Handout, InformerState, bodies, has_masks},
    store::Unreadable,
    syntax::{
        json,
        key::{Key, Span, is_name},
    },
};

impl<K: DeserializeOwned + Send + Sync + 'static> Reader<K> {
    /// Returns an object as [`get`](Self::get) does, but asks the server with one GET where the
    /// cache cannot tell. That is so for a miss under a selector, in a metadata-only branch, and in
    /// a namespace that is not cached, has not synced or is stale.
    ///
    /// Under [`on_demand`](crate::Rule::on_demand) it fetches the object once, and the cache keeps it.
    ///
    /// Where the cache can tell, its answer counts, even if it has yet to show a write of yours; see
    /// [`wait_for_write`](Self::wait_for_write).
    ///
    /// Calls for one object at the same time share a GET, but never one that was sent before the
    /// call. It needs the right to `get`, and uses the [client](crate::Builder::client_for) of the
    /// namespace. What the cache cannot tell about is not cached, and gets no rule's transform.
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
        let is_followed = is_tracked() && Box::pin(self.follow(namespace, name)).await;
        let lookup = match is_followed {
            true => untracked(|| self.lookup(namespace, name)),
            false => self.lookup(namespace, name),
        };
        let is_fresh = self.is_fresh(namespace);
        let mut transform = Transform::default();
        if let Ok(Lookup::Found(object)) = &lookup
            && let Some(form) = &object.entry.provenance().stub
        {
            if is_fresh
                && let Some(body) = bodies::body_of(&self.informer, &object.entry, &mut false).await
            {
                let json = self.object(body).json()?;
                return self.decode_whole(&json, &form.transform, object.object_name());
            }
            transform = form.transform.clone();
        }
        let cached = lookup.and_then(|lookup| match lookup {
            Lookup::Found(object) if object.entry.is_stub() => Err(Error::MetadataOnly {
                object: object.object_name(),
            }),
            Lookup::Found(object) => object.decode().map(|object| Some(Some(object))),
            Lookup::Absent => Ok(Some(None)),
            Lookup::Unknown => Ok(None),
        });
        let stored = || (self.informer).read(|state| self.stored_namespace(state, namespace));
        let is_filtered = match cached {
            Ok(Some(answer)) if is_fresh => {
                if answer.is_none() {
                    bodies::expect(&self.informer, stored()?, name);
                }
                return Ok(answer);
            }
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

        let namespace = stored()?;
        track(|tracker| tracker.wait(&self.informer, namespace, Until::Listed));
        let object = self.informer.object_name(namespace, name);
        let raw = (self.informer)
            .get_from_server(&Key::new(namespace, name))
            .await?;
        if is_filtered && !is_followed {
            track(|tracker| {
                let kind = self.informer.read(InformerState::label);
                match raw {
                    None => tracker.uncovered_miss(kind, &object),
                    Some(_) => tracker
                        .uncovered(kind, &format!("the cache's rules may filter out {object}")),
                }
            });
        }
        raw.map_or(Ok(None), |raw| self.decode_whole(&raw, &transform, object))
    }

    /// Gives a tracked get a watch of its own if no other covers it, and says whether it has one.
    async fn follow(&self, namespace: &str, name: &str) -> bool {
        let informer = &self.informer;
        let unwatched = informer.read(|state| {
            let namespace = self.stored_namespace(state, namespace).ok()?;
            let shortfall = Extent::new(state, Span::of(namespace)).get(name).err()?;
            Some((state.served()?.clone(), namespace)).filter(|_| shortfall.is_unwatched())
        });
        let Some((kind, namespace)) = unwatched else {
            return false;
        };
        let origin = informer.origin_for(namespace).unwrap_or_default();
        follow_get(informer.context(), (kind, origin), (namespace, name)).await
    }

    /// Decodes an object as the server has sent it, after `transform`.
    fn decode_whole(
        &self,
        sent: &[u8],
        transform: &Transform,
        object: ObjectName,
    ) -> Result<Option<Arc<K>>> {
        let key = &self.view.key;
        if key.needs_body
            && !(key.left_out.may_hide() || transform.may_hide())
            && has_masks(&self.informer, object.namespace().unwrap_or_default())
        {
            self.informer.masks.note_whole(sent, Handout::Read);
        }
        let decode = || {
            let Some(json) = transform
                .apply(sent.trim_ascii())
                .map_err(Unreadable::Broken)?
            else {
                return Ok(None);
            };
            let json = key.left_out.apply(&json).map_err(Unreadable::Broken)?;
            let decoded = json::decode(&json.unwrap_or_default()).map_err(Unreadable::Misfit)?;
            Ok(Some(Arc::new(decoded)))
        };
        decode().map_err(|why: Unreadable| why.about(object))
    }
}
