//! Adds a kind to the cache when it is first read.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Service, request::Address};
use crate::{
    Kind, KindName,
    cache::hooks::{Informer, discover},
    syntax::kind::ServedKind,
};

/// A kind that could not be added is tried again after this long, since it may be installed later.
const RETRY: Duration = Duration::from_secs(60);

/// Discovery that has failed is tried again sooner, but not for every read.
const RETRY_AFTER_FAILURE: Duration = Duration::from_secs(2);

/// Until when no read is to try again to cache each kind in each version.
pub(super) type Refusals = Mutex<HashMap<String, Instant>>;

impl Service {
    pub(super) async fn start_caching(&self, address: &Address<'_>) -> Option<Arc<Informer>> {
        let label = address.label();
        let key = format!("{label}/{}", address.version);
        if (self.refusals.lock().get(&key)).is_some_and(|until| Instant::now() < *until) {
            return None;
        }
        let name = match address.group {
            "" => label.clone(),
            group => [address.plural, address.version, group].join("."),
        };
        // The kind may be bypassed under another of its names, and only discovery knows them all.
        let sought = [(KindName::from(name), true)];
        let found = discover(self.cache.client(), self.cache.limits(), &sought).await;
        let pause = match found.iter().any(Result::is_err) {
            true => RETRY_AFTER_FAILURE,
            false => RETRY,
        };
        let found = found.into_iter().flatten().flatten().next();
        let is_wanted = |kind: &ServedKind| {
            kind.watchable && kind.resource.group == address.group && !self.bypasses(kind)
        };
        if let Some(kind) = found.filter(is_wanted)
            && let Err(error) = self.cache.add_kind(Kind::named(&kind.resource)).await
        {
            tracing::warn!(kind = label, %error, "a kind that was read cannot be cached");
        }
        let informer = self.cache.informer_at(address.kind());
        if informer.is_none() {
            let mut refusals = self.refusals.lock();
            refusals.retain(|_, until| Instant::now() < *until);
            refusals.insert(key, Instant::now() + pause);
        }
        informer
    }
}
