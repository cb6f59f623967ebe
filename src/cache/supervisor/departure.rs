//! Finds out what went with a selected Namespace, before the namespace leaves the scope.
//!
//! The watch of Namespaces may hear of a deletion before a namespace's own watches hear of the
//! objects that were deleted with it. Those must not leave as `Dropped`.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::timeout;

use crate::{
    cache::namespace_list::list_once,
    error::Error,
    informer::{Extent, Informer, Shortfall, refresh, remove_deleted},
    syntax::key::Span,
    transport::{ListFilter, persist},
};

/// How long each of the two ways to find out may take.
const PATIENCE: Duration = Duration::from_secs(15);

/// Returns the name when it is done. What is left then is dropped, which claims nothing about it.
pub(in crate::cache) async fn find_deletions(
    informers: Vec<Arc<Informer>>,
    name: Arc<str>,
) -> Arc<str> {
    let each = informers.iter().map(async |informer| {
        let has_objects = informer.read(|state| state.table().objects().count_in(&name) > 0);
        if has_objects && timeout(PATIENCE, list_again(informer, &name)).await != Ok(true) {
            drop(timeout(PATIENCE, delete_with_namespace(informer, &name)).await);
        }
    });
    join_all(each.collect::<Vec<_>>()).await;
    name
}

/// A list is the surest way, since a Namespace can be removed by force, or be made again at once.
async fn list_again(informer: &Informer, name: &str) -> bool {
    let attempt = || async {
        match refresh(informer, Some(name)).await {
            Err(Error::Request { failure, .. }) if failure.may_pass() => Err(failure),
            outcome => Ok(outcome.is_ok()),
        }
    };
    persist(attempt).await == Ok(true)
}

/// The right to list may have gone with the Namespace. If that is not there now, neither is anything
/// that was cached of it before the question.
async fn delete_with_namespace(informer: &Arc<Informer>, name: &str) {
    let held: Vec<_> = informer.read(|state| {
        let objects = state.table().objects().in_namespace(name);
        // What a user's source brings need not be of this cluster.
        let is_ours = Extent::new(state, Span::Namespace(name)).check() != Err(Shortfall::Source);
        objects.filter(|_| is_ours).cloned().collect()
    });
    let (context, filter) = (informer.context(), ListFilter::named(name));
    let found =
        persist(|| list_once(&context.client, &context.origins, &context.limits, &filter)).await;
    if found.is_ok_and(|found| found.is_empty()) {
        // It fails only as the runtime shuts down.
        drop(remove_deleted(informer, held).await);
    }
}
