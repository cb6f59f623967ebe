//! What goes into a feed's machine, and what comes out of it.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::StreamVerdict;
use crate::{
    error::Failure,
    feed::{Rediscovery, catch_up::Lack},
};

/// What the rest of the cache wants of a feed, and what it knows that the feed may use.
#[derive(Debug, Clone, Default)]
pub(in crate::feed) struct Demand {
    /// The feed must list all that it covers, for its routes or for a refresh.
    pub(in crate::feed) all: bool,
    /// What the feed needs in order to catch up, if it has been asked to.
    pub(in crate::feed) lack: Option<Lack>,
    /// How many namespaces must be listed one by one. `first` is the next of them.
    pub(in crate::feed) namespaces: usize,
    pub(in crate::feed) first: Option<Arc<str>>,
    /// A namespace can be listed apart: the feed covers more than one, and its versions have an order.
    pub(in crate::feed) can_list_apart: bool,
    /// The table has items with no readable name. Only a list can tell that they have gone.
    pub(in crate::feed) has_unidentified: bool,
    /// The namespaces to leave out may have changed since the watches were opened.
    pub(in crate::feed) exclusions_changed: bool,
    pub(in crate::feed) deletes_due_at: Option<Instant>,
    pub(in crate::feed) may_stream: bool,
    /// When a feed of the kind last probed the same server, unless it found a version that this one
    /// has passed.
    pub(in crate::feed) probed_at: Option<Instant>,
    /// Whether a pattern has matched the kind, so that the feed is to send few requests.
    pub(in crate::feed) is_matched: bool,
    /// For such a kind, when a probe of another one last showed that the server has its storage.
    pub(in crate::feed) confirmed_at: Option<Instant>,
}

impl Demand {
    /// The same without what can wait until the watches have been read.
    pub(super) fn urgent(&self) -> Self {
        Self {
            namespaces: 0,
            first: None,
            exclusions_changed: false,
            deletes_due_at: None,
            ..self.clone()
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(in crate::feed) enum Step {
    /// Reads the open watches, if any, until something happens or `until` has come.
    Wait {
        until: Option<Instant>,
        permit: Option<PermitFor>,
    },
    BackOff(Duration),
    /// Asks the server which version it is at; see [`Endpoint::version`](crate::transport::Endpoint::version).
    Probe {
        as_list: bool,
    },
    /// Asks the server which version the feed must reach to catch up.
    FindGoal,
    List(ListForm),
    ListNamespace(Arc<str>),
    CheckDeletes,
    /// Opens the watches, with a timeout of this many seconds.
    Watch(u64),
    /// Finds out whether the namespaces to leave out differ from those that were sent.
    ReviewExclusions,
}

impl Step {
    /// If it needs a permit: whether that must be a list's.
    pub(super) fn needs_permit(&self) -> Option<bool> {
        match self {
            Self::Probe { .. } | Self::FindGoal => Some(false),
            Self::List(_) | Self::ListNamespace(_) => Some(true),
            _ => None,
        }
    }
}

/// What a feed waits for a permit for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::feed) struct PermitFor {
    /// A list, and not just a probe.
    pub(in crate::feed) is_list: bool,
    pub(in crate::feed) is_retry: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::feed) enum ListForm {
    /// A streaming list, which goes on as a watch. The timeout, in seconds, covers both.
    Streamed(u64),
    Paged,
    /// A list in a single answer, used when the last list expired before its final page.
    Whole,
}

#[derive(Debug, Clone, PartialEq)]
pub(in crate::feed) enum Outcome {
    /// The step is over, and has nothing to tell.
    Done,
    Permitted,
    Listed {
        has_version: bool,
        /// A streaming list has gone on as a watch.
        is_watching: bool,
    },
    Opened {
        watches: usize,
    },
    Heard {
        watch: usize,
        is_bookmark: bool,
        is_news: bool,
        /// A list or a probe has seen the server at a later version than this line.
        is_behind: bool,
    },
    /// A watch has ended at its timeout, as it should.
    WatchEnded,
    /// A quiet watch holds a large buffer, which a new one would not.
    WatchBloated,
    WatchFailed {
        watch: usize,
        failure: Failure,
    },
    ExclusionsDiffer,
    Failed(Failure),
}

/// What the other feeds of the kind, or the supervisor, should know.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::feed) enum Notice {
    Rediscover(Rediscovery),
    Streaming(StreamVerdict),
}
