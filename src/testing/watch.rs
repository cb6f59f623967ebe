//! Watches: who gets which change, and the stream that carries it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use serde_json::json;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use super::{
    ApiServer, Request, State,
    filter::Filter,
    kinds::Served,
    protobuf,
    request::Form,
    response::{self, Refusal, Response},
    storage::{Object, Revision, type_members},
};
use crate::transport::Encoder;

/// How often etcd tells the watch cache of a quiet kind which version it is at.
const PROGRESS_EVERY: Duration = Duration::from_secs(10 * 60);
const BOOKMARK_EVERY: Duration = Duration::from_secs(60);
/// How long before its time-out a watch gets a bookmark, so that it can resume from a recent version.
const LAST_BOOKMARK: Duration = Duration::from_secs(2);
/// A real server picks between 30 and 60 minutes.
const DEFAULT_TIMEOUT: u64 = 30 * 60;

/// What waits to be sent. It is written out only when the client reads it.
pub(super) enum Item {
    Event(&'static str, Arc<Object>),
    Deleted(Arc<Object>, u64),
    Bookmark { version: u64, ends_list: bool },
    Raw(Bytes),
}

pub(super) struct Watcher {
    filter: Filter,
    /// No event up to this version is sent. After a restore, it may be ahead of the server's own
    /// version.
    after: u64,
    wants_bookmarks: bool,
    queue: mpsc::UnboundedSender<Item>,
}

impl Watcher {
    pub(super) fn send(&self, item: Item) {
        // The client may have gone just now.
        let _ = self.queue.send(item);
    }

    pub(super) fn bookmark(&self, version: u64) {
        if self.wants_bookmarks && version >= self.after {
            let ends_list = false;
            self.send(Item::Bookmark { version, ends_list });
        }
    }

    fn notify(&self, change: &Revision) {
        let selected = |side: &Option<Arc<Object>>| side.clone().filter(|o| self.filter.selects(o));
        match (selected(&change.old), selected(&change.new)) {
            _ if change.version <= self.after => {}
            (None, None) => {}
            (None, Some(new)) => self.send(Item::Event("ADDED", new)),
            (Some(_), Some(new)) => self.send(Item::Event("MODIFIED", new)),
            (Some(old), None) => self.send(Item::Deleted(old, change.version)),
        }
    }
}

/// Kind, namespace and name, the last two empty for any; then a serial number.
type WatcherKey = (String, String, String, u64);

/// Ordered so that a write visits only the watches that it can concern.
#[derive(Default)]
pub(super) struct Watchers(BTreeMap<WatcherKey, Watcher>);

impl Watchers {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Watcher> {
        self.0.values()
    }

    pub(super) fn of(&self, kind: &Served) -> impl Iterator<Item = &Watcher> {
        let watchers = self
            .0
            .iter()
            .filter(|(place, _)| place.0 == kind.stored_as());
        watchers.map(|(_, watcher)| watcher)
    }

    pub(super) fn close_all(&mut self) {
        self.0.clear();
    }

    pub(super) fn close(&mut self, kind: &str) {
        self.0.retain(|place, _| place.0 != kind);
    }

    pub(super) fn notify(&self, kind: &Served, change: &Revision) {
        let object = change.object();
        for namespace in std::iter::once("").chain(kind.namespaced.then_some(&*object.namespace)) {
            for name in ["", &object.name] {
                let place = |serial| {
                    (
                        kind.stored_as().into(),
                        namespace.into(),
                        name.into(),
                        serial,
                    )
                };
                for (_, watcher) in self.0.range(place(0)..place(u64::MAX)) {
                    watcher.notify(change);
                }
            }
        }
    }
}

impl State {
    /// The version that a real server's watch cache of the kind would be at.
    pub(super) fn watched_version(&self, stored_as: &str) -> u64 {
        // A restore may have undone the progress.
        let progress = self.storage.version().min(self.progress.1);
        self.storage.version_of(stored_as).max(progress)
    }

    pub(super) fn watch(
        &mut self,
        server: &ApiServer,
        kind: Arc<Served>,
        request: &Request,
    ) -> Result<Response, Refusal> {
        let filter = Filter::new(&kind, request)?;
        let from = request.number("resourceVersion")?.filter(|from| *from > 0);
        let timeout = request.number("timeoutSeconds")?.filter(|time| *time > 0);
        let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT).min(u32::MAX.into());
        let chose_initial = request.parameter("sendInitialEvents").is_some();
        let matching = request.parameter("resourceVersionMatch");
        if matching.as_deref() != chose_initial.then_some("NotOlderThan") {
            let message = "sendInitialEvents and resourceVersionMatch=NotOlderThan go together";
            return Err(Refusal::new(422, message));
        }
        if request.form == Form::MetadataList {
            return Ok(response::streamed(200, futures::stream::empty()));
        }

        let (current, oldest) = (self.storage.version(), self.storage.oldest());
        let is_list = request.flag("sendInitialEvents");
        let failure = match from {
            _ if is_list && !self.streaming_lists => Some(Refusal::new(
                500,
                "this server's storage cannot stream a list",
            )),
            Some(from) if is_list && from > current => Some(Refusal::too_new(from, current)),
            Some(from) if !is_list && from < oldest => Some(Refusal::expired(from, oldest)),
            _ => None,
        };
        let encoder = self.encoder(&kind, request);
        if let Some(failure) = failure {
            let status = failure.to_status().to_string();
            let event = event(encoder.and(Some(Encoder::STATUS)), "ERROR", &status);
            return Ok(protobuf::streamed(encoder, futures::stream::iter([event])));
        }

        let (queue, items) = mpsc::unbounded_channel();
        let mut watcher = Watcher {
            filter,
            after: from.filter(|_| !is_list).unwrap_or(current),
            wants_bookmarks: request.flag("allowWatchBookmarks"),
            queue,
        };
        if is_list || from.is_none() && !chose_initial {
            for object in watcher.filter.scan(&self.storage, &kind, "", current) {
                watcher.send(Item::Event("ADDED", object));
            }
        }
        if is_list && watcher.wants_bookmarks {
            let (version, ends_list) = (current, true);
            watcher.send(Item::Bookmark { version, ends_list });
        }
        let Filter {
            namespace, name, ..
        } = &watcher.filter;
        for change in self.storage.since(&kind, namespace, watcher.after) {
            watcher.notify(change);
        }
        // A real server counts as sent what it has passed over too, and so owes no bookmark for it.
        watcher.after = watcher.after.max(self.storage.version_of(kind.stored_as()));

        self.serial += 1;
        let place = (
            kind.stored_as().to_owned(),
            namespace.clone(),
            name.clone(),
            self.serial,
        );
        self.watchers.0.insert(place.clone(), watcher);
        let deadline = Instant::now() + Duration::from_secs(timeout);
        let open = OpenWatch {
            server: server.clone(),
            place,
            items,
            deadline,
            next_bookmark: next_bookmark(deadline),
            is_late: false,
        };
        let body = open.into_stream(kind, request.form, encoder);
        Ok(protobuf::streamed(encoder, body))
    }
}

/// When a watch that ends at `deadline` is due its next bookmark. After the last one, that is a
/// time which it does not live to see.
fn next_bookmark(deadline: Instant) -> Instant {
    let now = Instant::now();
    match deadline.saturating_duration_since(now + LAST_BOOKMARK) {
        Duration::ZERO => now + BOOKMARK_EVERY,
        until_last => now + until_last.min(BOOKMARK_EVERY),
    }
}

/// The client's end of a [`Watcher`].
struct OpenWatch {
    server: ApiServer,
    place: WatcherKey,
    items: mpsc::UnboundedReceiver<Item>,
    deadline: Instant,
    next_bookmark: Instant,
    /// It has been paused with events to send, which its end must not overtake.
    is_late: bool,
}

impl OpenWatch {
    fn into_stream(
        self,
        kind: Arc<Served>,
        form: Form,
        encoder: Option<Encoder>,
    ) -> impl Stream<Item = Bytes> {
        let next = |mut open: Self| async move { Some((open.next().await?, open)) };
        futures::stream::unfold(self, next).map(move |item| match item {
            Item::Event(name, object) => event(encoder, name, &object.to_json(&kind, form)),
            Item::Deleted(object, version) => {
                let object = object.at_version(&kind, version);
                event(encoder, "DELETED", &object.to_json(&kind, form))
            }
            Item::Bookmark { version, ends_list } => {
                let mut metadata = json!({"resourceVersion": version.to_string()});
                if ends_list {
                    metadata["annotations"] = json!({"k8s.io/initial-events-end": "true"});
                }
                let head = type_members(&kind, form);
                event(
                    encoder,
                    "BOOKMARK",
                    &format!(r#"{{{head},"metadata":{metadata}}}"#),
                )
            }
            Item::Raw(bytes) => bytes,
        })
    }

    async fn next(&mut self) -> Option<Item> {
        let item = loop {
            tokio::select! {
                biased;
                () = sleep_until(self.deadline), if !self.is_late || self.items.is_empty() => return None,
                item = self.items.recv() => break item?,
                () = sleep_until(self.next_bookmark) => self.queue_bookmark(),
            }
        };
        loop {
            let resumed = self.server.0.resumed.notified();
            if !self.server.0.state.lock().watches_paused {
                return Some(item);
            }
            self.is_late = true;
            resumed.await;
        }
    }

    /// Sends a bookmark, if the kind has moved on since the watch began. It goes through the queue
    /// and under the lock, so that it cannot overtake an event.
    fn queue_bookmark(&mut self) {
        self.next_bookmark = next_bookmark(self.deadline);
        let state = &mut *self.server.0.state.lock();
        let (reported_at, progress) = &mut state.progress;
        if reported_at.elapsed() >= PROGRESS_EVERY {
            (*reported_at, *progress) = (Instant::now(), state.storage.version());
        }
        let version = state.watched_version(&self.place.0);
        let watcher = state.watchers.0.get(&self.place);
        if let Some(watcher) = watcher.filter(|watcher| version > watcher.after) {
            watcher.bookmark(version);
        }
    }
}

impl Drop for OpenWatch {
    fn drop(&mut self) {
        self.server.0.state.lock().watchers.0.remove(&self.place);
    }
}

fn event(encoder: Option<Encoder>, name: &str, object: &str) -> Bytes {
    if let Some(encoder) = encoder {
        let object = serde_json::from_str(object).unwrap_or_default();
        return encoder.event(name, &object).into();
    }
    format!("{{\"type\":\"{name}\",\"object\":{object}}}\n").into()
}
