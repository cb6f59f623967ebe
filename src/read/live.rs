//! Asks the server for an object that the cache cannot tell about.

use std::sync::Arc;

use dashmap::DashMap;
use futures::{
    FutureExt,
    future::{BoxFuture, Shared, WeakShared},
};
use serde::de::DeserializeOwned;

use super::{AsNamespace, Lookup, Reader};
use crate::{
    decoded::Unreadable,
    error::{Error, Result},
    failure::Failure,
    informer::Informer,
    json,
    store::ObjectKey,
    transport::{Endpoint, Raw},
};

type Flight = BoxFuture<'static, Result<Option<Raw>, Failure>>;

/// The GETs of one kind that are under way.
#[derive(Default)]
pub(crate) struct Flights(DashMap<ObjectKey, WeakShared<Flight>>);

/// Takes a GET off the list when it ends, or when nobody waits for it any longer.
struct Landing(Arc<Informer>, ObjectKey);

impl Drop for Landing {
    fn drop(&mut self) {
        self.0.flights.0.remove(&self.1);
    }
}

fn join_flight(informer: &Arc<Informer>, key: ObjectKey, endpoint: Endpoint) -> Shared<Flight> {
    let slot = informer.flights.0.entry(key.clone());
    if let dashmap::Entry::Occupied(known) = &slot
        && let Some(flight) = known.get().upgrade()
    {
        return flight;
    }
    let landing = Landing(informer.clone(), key);
    let flight = async move {
        let landing = landing;
        endpoint.get(&landing.1.1).await
    };
    let flight = flight.boxed().shared();
    if let Some(weak) = flight.downgrade() {
        slot.insert(weak);
    }
    flight
}

impl<K: DeserializeOwned + Send + Sync + 'static> Reader<K> {
    /// As [`get`](Self::get), but where the cache cannot tell, one GET answers: for a miss under a
    /// selector, a metadata-only branch, and a namespace that is not cached or not synced.
    ///
    /// Calls for one object at the same time share a request. It needs the right to `get`, and uses
    /// the branch's client, or else the cache's. The result is neither transformed nor cached.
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
        match cached {
            Ok(Some(answer)) => return Ok(answer),
            Ok(None)
            | Err(
                Error::MetadataOnly { .. }
                | Error::NamespaceNotCached { .. }
                | Error::NotSynced { .. }
                | Error::TooStale { .. },
            ) => {}
            Err(error) => return Err(error),
        }
        // These would name something else in a URL, and no object has such a name.
        if [namespace, name]
            .iter()
            .any(|part| matches!(*part, "." | "..") || part.contains('/'))
            || name.is_empty()
        {
            return Ok(None);
        }

        let (flight, object) = {
            let (state, context) = (self.informer.state.read(), &self.informer.context);
            let namespace = self.stored_namespace(&state, namespace)?;
            let kind = state.kind.as_ref().ok_or_else(|| Error::NotInstalled {
                kind: state.label(),
            })?;
            let client = state.client(namespace).unwrap_or(&context.client);
            let scope = Some(namespace).filter(|namespace| !namespace.is_empty());
            let endpoint =
                Endpoint::new(client, &context.limits, &kind.served.resource, scope, false);
            let object = crate::error::ObjectName::new(state.label(), namespace, name);
            (
                join_flight(&self.informer, (namespace.into(), name.into()), endpoint),
                object,
            )
        };
        let raw = flight.await.map_err(|failure| Error::Request {
            action: format!("get {object}"),
            failure,
        })?;
        let decoded = raw.map(|raw| json::decode(raw.json.trim_ascii()).map(Arc::new));
        decoded
            .transpose()
            .map_err(|misfit| Unreadable::Misfit(misfit).about(object))
    }
}
