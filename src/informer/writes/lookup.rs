//! Lets a read from the server settle doubts, and keeps later reads from going back behind it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::Instant;

use super::{
    answer,
    ledger::{NoteId, Visibility},
    wait::catch_up,
};
use crate::{
    informer::Informer,
    store::Header,
    syntax::key::{Key, Span},
};

/// How many doubts one read settles by GETs. It leaves the others to the reads after it.
const MOST_GETS: usize = 8;

/// A get or a list that is about to be sent.
pub(crate) struct ServerRead {
    informer: Arc<Informer>,
    horizon: NoteId,
    /// The objects that it is to tell about, each with the uid that the table has. One that is held
    /// before the request, and missing from the answer, has been deleted.
    asked: HashMap<Key, Option<u64>>,
    is_beyond_gets: bool,
}

impl ServerRead {
    pub(crate) fn begin(informer: &Arc<Informer>, span: Span<'_>, name: Option<&str>) -> Self {
        let (horizon, (doubts, is_beyond_gets)) = {
            let mut ledger = informer.writes.ledger.lock();
            (ledger.horizon(), ledger.ask(span, name))
        };
        let keys = doubts
            .into_iter()
            .chain(name.map(|name| Key::new(span.as_str(), name)));
        let asked = keys.map(|key| (informer.held_uid(key.parts()), key));
        Self {
            informer: informer.clone(),
            horizon,
            asked: asked.map(|(uid, key)| (key, uid)).collect(),
            is_beyond_gets,
        }
    }

    /// Takes the objects of the answer. With `is_whole`, those that it lacks do not exist.
    pub(crate) async fn finish(mut self, objects: &[Bytes], is_whole: bool) {
        let (informer, ledger) = (&self.informer, &self.informer.writes.ledger);
        for object in objects {
            let key = Header::read(object).map(|header| Key::new(&header.namespace, &header.name));
            if let Some((key, _)) = key.and_then(|key| self.asked.remove_entry(&key)) {
                let status = answer::of_object(informer, object).await;
                ledger
                    .lock()
                    .found(&key, self.horizon, status, Instant::now());
            }
        }
        for (key, held) in self.asked.iter().filter(|_| is_whole) {
            ledger
                .lock()
                .not_found(key, self.horizon, *held, Instant::now());
        }
    }
}

/// Sends a GET for each of a few objects in doubt that concern a read, and waits as [`catch_up`] does
/// for what those have found.
pub(crate) async fn settle_doubts(
    informer: &Arc<Informer>,
    (span, name): (Span<'_>, Option<&str>),
    patience: Duration,
) -> Visibility {
    let read = ServerRead::begin(informer, span, name);
    if read.is_beyond_gets && name.is_none() {
        return Visibility::InDoubt;
    }
    for key in read.asked.into_keys().take(MOST_GETS) {
        let read = ServerRead::begin(informer, Span::of(key.parts().0), Some(key.name()));
        match informer.get_from_server(&key).await {
            Ok(found) => read.finish(found.as_slice(), true).await,
            Err(error) => {
                tracing::debug!(%error, "cannot tell whether a write has landed");
                break;
            }
        }
    }
    catch_up(informer, (span, name), super::horizon(informer), patience).await
}

/// Whether the server says that the table has the latest version of an object. So it does after a
/// restore of etcd, which has undone the version that is waited for.
pub(crate) async fn is_current(informer: &Informer, key: &Key) -> bool {
    let Ok(found) = informer.get_from_server(key).await else {
        return false;
    };
    let (found, held) = (
        found.as_deref().and_then(Header::read),
        informer.held(key.parts()),
    );
    held.as_ref().map(|held| held.resource_version()) == found.as_ref().map(|found| &*found.version)
}
