//! The changes to a kind, as a stream.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures::Stream;

use super::{Object, Reader};
use crate::store::{Delta, Queue};

/// One change to a kind, as [`Events`] yields it. Its objects are packed until you
/// [decode](Object::decode) them.
#[non_exhaustive]
pub enum Event<K> {
    /// The object is new to the subscriber.
    Added(Object<K>),
    /// The object changed.
    Updated {
        /// The version that the subscriber last saw.
        old: Object<K>,
        /// The version now.
        new: Object<K>,
    },
    /// The server says that the object is gone or no longer matches. This is its last state.
    Deleted(Object<K>),
    /// The cache no longer covers the object, because its config or a namespace's labels changed.
    /// The object may well still exist, so do not clean up after it.
    Dropped(Object<K>),
    /// Nothing changed: the resync period has passed.
    Resync(Object<K>),
    /// Every branch has synced, and the events so far add up to all that is cached of the kind. It
    /// comes once.
    Synced,
}

/// A stream of the [`Event`]s of one kind, across all its branches. [`Reader::subscribe`] returns
/// it.
///
/// - It begins with `Added` for all that is cached, and goes on from there with no gap or repeat.
/// - When an event arrives, a read is at least as new.
/// - A relist yields only what changed. A name reused with a new uid is `Deleted` and then `Added`.
/// - A slow subscriber holds back nobody. Once it is a thousand events behind, or the old versions
///   in them have 16 MiB of JSON (an eighth of [`Limits::memory`](crate::Limits::memory), if that is
///   less), its further events merge by object: it misses versions in between, and still ends at the
///   true state.
/// - It ends when the cache is dropped.
///
/// The stream has no errors. While a branch fails, it brings no events, and [`Reader::health`] says
/// why.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// # let pods = cache.reader::<Pod>()?;
/// let mut events = pods.subscribe();
/// while !matches!(events.next().await, Some(Event::Synced)) {}
///
/// server.remove("pods", "team-a", "db");
/// let Some(Event::Deleted(pod)) = events.next().await else { panic!() };
/// assert_eq!(pod.name(), "db");
/// # Ok(()) });
/// ```
///
/// # When the scope changes
///
/// An object that moves to another branch gives an event only if what is cached of it changed.
///
/// When a namespace that was selected by label is deleted, its objects are reported as `Deleted`.
/// To be sure of that, the cache lists the namespace once more, or if it may not, checks that the
/// Namespace is still gone. If neither works within 30 s, they are reported as `Dropped`.
#[doc(alias("watcher", "ReflectHandle"))]
#[must_use = "streams do nothing unless polled"]
pub struct Events<K> {
    pub(super) reader: Reader<K>,
    pub(super) queue: Arc<Queue>,
}

impl<K> Reader<K> {
    /// Returns a stream of the kind's changes, which begins with all that is cached now. It opens
    /// no watch, so a kind can have any number of subscribers. [`Events`] has an example.
    #[doc(alias("AddEventHandler", "store_shared"))]
    pub fn subscribe(&self) -> Events<K> {
        Events {
            reader: self.clone(),
            queue: self.informer.subscribe(),
        }
    }
}

impl<K> Event<K> {
    /// Returns the latest version of the object that the event is about, or `None` for `Synced`.
    pub fn object(&self) -> Option<&Object<K>> {
        use Event::{Added, Deleted, Dropped, Resync, Synced, Updated};
        match self {
            Added(o) | Updated { new: o, .. } | Deleted(o) | Dropped(o) | Resync(o) => Some(o),
            Synced => None,
        }
    }
}

impl<K> Events<K> {
    pub(crate) fn poll_delta(&self, context: &mut Context<'_>) -> Poll<Option<Delta>> {
        // A long backlog must not keep its task from ever yielding.
        let budget = std::task::ready!(tokio::task::coop::poll_proceed(context));
        let delta = std::task::ready!(self.queue.poll(context));
        budget.made_progress();
        Poll::Ready(delta)
    }

    fn event(&self, delta: Delta) -> Event<K> {
        let object = |entry| self.reader.object(entry);
        match delta {
            Delta::Added(entry) | Delta::Listed(entry) => Event::Added(object(entry)),
            Delta::Updated(old, new) => Event::Updated {
                old: object(old),
                new: object(new),
            },
            Delta::Deleted(entry) => Event::Deleted(object(entry)),
            Delta::Dropped(entry) => Event::Dropped(object(entry)),
            Delta::Resync(entry) => Event::Resync(object(entry)),
            Delta::Synced => Event::Synced,
        }
    }
}

impl<K> Stream for Events<K> {
    type Item = Event<K>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event<K>>> {
        let next = self.poll_delta(context);
        next.map(|next| next.map(|delta| self.event(delta)))
    }
}

impl<K> fmt::Debug for Event<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Added(_) => "Added",
            Self::Updated { .. } => "Updated",
            Self::Deleted(_) => "Deleted",
            Self::Dropped(_) => "Dropped",
            Self::Resync(_) => "Resync",
            Self::Synced => "Synced",
        })?;
        self.object()
            .iter()
            .try_for_each(|object| write!(f, "({object:?})"))
    }
}

impl<K> fmt::Debug for Events<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events")
            .field("reader", &self.reader)
            .finish_non_exhaustive()
    }
}
