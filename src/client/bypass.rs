//! Finds the kinds that [`Options::bypass`](super::Options::bypass) names. A name that fitted
//! nothing would leave the cache to answer for a kind that must be read fresh.

use std::{sync::OnceLock, time::Duration};

use tokio::{sync::Mutex, time::Instant};

use super::Service;
use crate::{KindName, cache::hooks::discover, syntax::kind::ServedKind};

/// Names that could not be found are asked for again after this long, and not for every read.
const RETRY: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) enum Unresolved {
    /// The server has no kind of this name.
    Unknown(KindName),
    /// The server could not be asked.
    Unanswered,
}

#[derive(Default)]
pub(super) struct Bypassed {
    /// The server's names for the kinds, once all are accounted for.
    found: OnceLock<Vec<KindName>>,
    last_try: Mutex<Option<(Instant, Unresolved)>>,
}

impl Service {
    pub(super) fn bypasses(&self, kind: &ServedKind) -> bool {
        let found = self.bypassed.found.get().into_iter().flatten();
        (self.options.bypassed.iter().chain(found)).any(|name| name.names_objects_of(kind))
    }

    pub(super) async fn resolve_bypassed(&self) -> Result<(), Unresolved> {
        let is_done = || self.options.bypassed.is_empty() || self.bypassed.found.get().is_some();
        if is_done() {
            return Ok(());
        }
        let mut last_try = self.bypassed.last_try.lock().await;
        match &*last_try {
            _ if is_done() => Ok(()),
            Some((at, outcome)) if at.elapsed() < RETRY => Err(outcome.clone()),
            _ => (Box::pin(self.discover_bypassed()).await)
                .inspect_err(|outcome| *last_try = Some((Instant::now(), outcome.clone()))),
        }
    }

    async fn discover_bypassed(&self) -> Result<(), Unresolved> {
        let (cache, mut found) = (&self.cache, Vec::new());
        let mut names = self.options.bypassed.clone();
        names.retain(|name| !cache.expects_kind(name) && cache.dynamic(name.clone()).is_err());
        let names: Vec<_> = names.into_iter().map(|name| (name, false)).collect();
        let answers = discover(cache.client(), cache.limits(), &names).await;
        for ((name, _), answer) in names.into_iter().zip(answers) {
            let kind = answer.map_err(|_| Unresolved::Unanswered)?;
            found.push((&kind.ok_or(Unresolved::Unknown(name))?.resource).into());
        }
        self.bypassed.found.get_or_init(|| found);
        Ok(())
    }
}
