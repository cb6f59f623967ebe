//! Finds every kind that a server can list and watch.

use std::{collections::HashSet, sync::Arc, time::SystemTime};

use futures::{StreamExt, stream};
use http::HeaderValue;
use kube::Client;

use super::{
    catalog::{Catalog, GroupVersion},
    discovery::SIDE_BY_SIDE,
};
use crate::{
    config::Limits,
    error::Failure,
    plan::{Inventory, UnavailableGroup},
    syntax::kind::ServedKind,
};

/// Asks for all kinds again and again, with one request each time, whose answer is empty if nothing
/// has changed.
#[derive(Default)]
pub(crate) struct Survey {
    etag: Option<HeaderValue>,
    last: Option<Arc<Inventory>>,
}

impl Survey {
    /// With `persists`, a request is repeated until its failure is lasting.
    pub(crate) async fn take(
        &mut self,
        client: &Client,
        limits: &Limits,
        persists: bool,
    ) -> Result<Arc<Inventory>, Failure> {
        let mut catalog = Catalog::new(client, limits);
        catalog.retries = persists;
        catalog.findings.get_mut().etag = self.etag.clone();
        let (core, versions) = tokio::join!(self.core(&catalog), catalog.versions());
        let versions = match (versions, &self.last) {
            (Err(failure), Some(last)) if failure.code() == Some(304) => return Ok(last.clone()),
            (versions, _) => versions?,
        };
        let mut inventory = Inventory {
            kinds: core?,
            unavailable: Vec::new(),
        };
        // A broken API must not hold up the others.
        (catalog.retries, catalog.throttles_apart) = (false, true);
        let answers = Vec::from_iter(versions.iter().map(|version| catalog.kinds(version)));
        let answers: Vec<_> = stream::iter(answers).buffered(SIDE_BY_SIDE).collect().await;
        for (GroupVersion { group, .. }, answer) in versions.into_iter().zip(answers) {
            match answer {
                Ok(kinds) => inventory.kinds.extend_from_slice(&kinds),
                // One API may be throttled by itself.
                Err(failure) if failure.is_about_access() && failure.code() != Some(429) => {
                    return Err(failure);
                }
                Err(failure) => inventory.unavailable.push(UnavailableGroup {
                    group,
                    failure,
                    since: SystemTime::now(),
                }),
            }
        }
        inventory.unavailable.dedup_by(|a, b| a.group == b.group);
        let mut seen = HashSet::new();
        (inventory.kinds).retain(|kind| kind.watchable && seen.insert(kind.to_string()));
        inventory.kinds.shrink_to_fit();
        self.etag = catalog.findings.into_inner().etag;
        Ok(self.last.insert(Arc::new(inventory)).clone())
    }

    /// The core group, in which a running server never gains or loses a kind.
    async fn core(&self, catalog: &Catalog<'_>) -> Result<Vec<ServedKind>, Failure> {
        let Some(last) = &self.last else {
            return Ok(catalog.kinds(&GroupVersion::core()).await?.to_vec());
        };
        let core = (last.kinds.iter()).take_while(|kind| kind.resource.group.is_empty());
        Ok(core.cloned().collect())
    }
}
