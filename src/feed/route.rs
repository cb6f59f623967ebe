//! How routes know a feed, and what they ask of it.

use std::sync::Arc;

use crate::plan::WatchSpec;

/// Identifies a feed. An id is never used twice within a kind.
#[derive(Debug, Clone, Copy, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FeedId(pub(crate) u64);

/// Two branches with the same key share a feed.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct FeedKey {
    /// `None` for a cluster-wide feed.
    pub(crate) namespace: Option<Arc<str>>,
    pub(crate) spec: Arc<WatchSpec>,
    /// The number of its client or source. Only versions from one origin can be compared.
    pub(crate) origin: usize,
}

/// What a feed has to do for its routes.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Due {
    /// The feed has to list its whole scope, since the namespaces that have no slot of their own
    /// are due.
    pub(crate) all: bool,
    /// How many namespaces the feed has to list one by one. `first` is the next of them.
    pub(crate) namespaces: usize,
    pub(crate) first: Option<Arc<str>>,
    /// Changes whenever the namespaces that a cluster-wide feed leaves out do.
    pub(crate) exclusions_version: u64,
}
