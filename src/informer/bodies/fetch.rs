//! Asks the server for a body, once for all who want it.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, stream};
use tokio::time::Instant;

use super::{read_ahead, store};
use crate::{
    error::{Error, Failure},
    feed::Feed,
    informer::Informer,
    store::{Entry, Header},
    syntax::key::Key,
    transport::{Cooldown, Endpoint, ListFilter, Raw},
};

/// For how long lists by name stand in for gets, after one was forbidden.
const WITHOUT_GET: Duration = Duration::from_secs(10 * 60);
const FETCHES_OF_A_LIST: usize = 8;

/// The body of an entry, or of a later version of its object. It is `None` if the server does not
/// give one, and the caller's own request will then tell why. `has_fetched` is set unless it was held.
pub(crate) async fn body_of(
    informer: &Arc<Informer>,
    entry: &Arc<Entry>,
    has_fetched: &mut bool,
) -> Option<Arc<Entry>> {
    match store::held(informer, entry) {
        None if entry.may_have_body() => {
            *has_fetched = true;
            Box::pin(fetch(informer, entry)).await
        }
        held => held,
    }
}

async fn fetch(informer: &Arc<Informer>, entry: &Arc<Entry>) -> Option<Arc<Entry>> {
    let key = entry.key();
    read_ahead::wait_for(informer, entry).await;
    let shared = informer.read(|state| {
        let current = state.table.objects().get(entry.namespace(), entry.name())?;
        let mut held = informer.bodies.held.lock();
        if let Some(body) = held.get(key.clone(), current) {
            return Some(std::future::ready(Some(body)).left_future());
        }
        // From here on the watch keeps the body, so no change during the request is missed.
        let slot = held.want(key.clone());
        let shared = slot.fetch.as_ref().and_then(|fetch| fetch.upgrade());
        let shared = shared
            .filter(|shared| shared.peek().is_none())
            .unwrap_or_else(|| {
                let shared = request(informer.clone(), key).boxed().shared();
                slot.fetch = shared.downgrade();
                shared
            });
        Some(shared.right_future())
    });
    // A request that was sent before this call may have an older answer than the caller has seen.
    let is_later = |body: &Entry| entry.version().is_some() && body.version() > entry.version();
    (shared?.await).filter(|body| body.is_body_of(entry) || is_later(body))
}

/// The entries of a list, each with its body in its place. If more are missing than gets are worth,
/// it is `None`. `has_fetched` is set if it has asked the server.
pub(crate) async fn fetch_few(
    informer: &Arc<Informer>,
    mut entries: Vec<Arc<Entry>>,
    may_fetch: bool,
    has_fetched: &mut bool,
) -> Option<Vec<Arc<Entry>>> {
    let most = usize::from(may_fetch) * (1 + entries.len() / read_ahead::REQUEST);
    let mut missing = Vec::new();
    for (at, entry) in entries
        .iter_mut()
        .enumerate()
        .filter(|(_, entry)| entry.may_have_body())
    {
        match store::held(informer, entry) {
            Some(body) => *entry = body,
            None if missing.len() < most => missing.push((at, entry.clone())),
            None => return None,
        }
    }
    *has_fetched = !missing.is_empty();
    // A later version may no longer belong in the list.
    let exactly = |(at, entry): (usize, Arc<Entry>)| async move {
        Some((
            at,
            fetch(informer, &entry)
                .await
                .filter(|body| body.is_body_of(&entry))?,
        ))
    };
    let each: Vec<_> = missing.into_iter().map(exactly).collect();
    let mut fetched = stream::iter(each).buffer_unordered(FETCHES_OF_A_LIST);
    while let Some(found) = fetched.next().await {
        let (at, body) = found?;
        entries[at] = body;
    }
    Some(entries)
}

async fn request(informer: Arc<Informer>, key: Key) -> Option<Arc<Entry>> {
    let feed = informer.read(|state| {
        Some(
            state
                .feed(state.routing.slot(key.parts().0).served.as_ref()?)
                .clone(),
        )
    })?;
    let found = get(&informer, &feed, &key).await;
    let raw = found
        .inspect_err(|error| tracing::debug!(%error, "cannot fetch a body"))
        .ok()??;
    let header = Header::read(&raw.json)?;
    let body = store::of_answer(&informer, &header, &raw).filter(|body| body.key() == key)?;
    if store::keep(&informer, &key, &body) {
        read_ahead::note_fetch(&informer, &feed, &body);
    }
    Some(body)
}

/// Gets an object. The rights of its feed are enough, since a list by name stands in for a get.
async fn get(informer: &Informer, feed: &Feed, key: &Key) -> Result<Option<Raw>, Error> {
    let without_get = &informer.bodies.without_get;
    if !without_get.lock().is_on(Instant::now()) {
        match informer.get_from_server(key).await {
            Err(Error::Request {
                failure: Failure::Forbidden { .. },
                ..
            }) => {
                *without_get.lock() = Cooldown::until(Instant::now() + WITHOUT_GET);
            }
            found => return found.map(|json| json.map(Raw::from)),
        }
    }
    // It asks for JSON as a get does, since one field that we do not know would fail protobuf.
    let (context, resource) = (informer.context(), &feed.kind.resource);
    let client = context.client_of(feed.key.origin);
    let endpoint = Endpoint::new(client, &context.limits, resource, key.namespace(), false);
    for filter in ListFilter::all_named(&feed.key.spec, key.name()) {
        let (mut list, mut found) = (endpoint.list(&filter, None, false), None);
        let failed = |failure| Error::Request {
            action: format!("list {}", informer.object_name(key.parts().0, key.name())),
            failure,
        };
        while let Some(raw) = list.next().await.map_err(failed)? {
            found = Some(raw);
        }
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}
