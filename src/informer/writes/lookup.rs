//! Lets a read from the server settle doubts, and keeps later reads from going back behind it.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use futures::future::join_all;
use tokio::time::Instant;

use super::{answer, ledger::NoteId};
use crate::{
    informer::Informer,
    store::Header,
    syntax::key::{Key, Span},
};

/// With more objects in doubt than this, a list is cheaper than a GET of each.
const MOST_GETS: usize = 8;

/// A get or a list that is about to be sent.
pub(crate) struct ServerRead {
    informer: Arc<Informer>,
    horizon: NoteId,
    /// The objects that it is to tell about, each with the uid that the table has. One that is held
    /// before the request, and missing from the answer, has been deleted.
    asked: HashMap<Key, Option<u64>>,
    has_unnamed_doubts: bool,
}

impl ServerRead {
    pub(crate) fn begin(informer: &Arc<Informer>, span: Span<'_>, name: Option<&str>) -> Self {
        let (horizon, (doubts, has_unnamed_doubts)) = {
            let mut ledger = informer.writes.0.lock();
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
            has_unnamed_doubts,
        }
    }

    /// Takes the objects of the answer. With `is_whole`, those that it lacks do not exist.
    pub(crate) async fn finish(mut self, objects: &[Bytes], is_whole: bool) {
        let (informer, ledger) = (&self.informer, &self.informer.writes.0);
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

/// Sends a GET for each object in doubt that concerns a read, if they are few and that can settle
/// all its doubts.
pub(crate) async fn settle_doubts(informer: &Arc<Informer>, span: Span<'_>, name: Option<&str>) {
    let read = ServerRead::begin(informer, span, name);
    if read.asked.len() > MOST_GETS || read.has_unnamed_doubts && name.is_none() {
        return;
    }
    let get = async |key: Key| {
        let read = ServerRead::begin(informer, Span::of(key.parts().0), Some(key.name()));
        match informer.get_from_server(&key).await {
            Ok(found) => read.finish(found.as_slice(), true).await,
            Err(error) => tracing::debug!(%error, "cannot tell whether a write has landed"),
        }
    };
    join_all(Vec::from_iter(read.asked.into_keys().map(get))).await;
}
