//! The state of one branch, which both health and errors report.

use std::{fmt, time::SystemTime};

use super::Failure;

/// The state of one branch: one kind in one namespace, in the catch-all, or in the cluster.
///
/// # How a branch recovers
///
/// A branch recovers by itself, and never gives up. It waits for under a second after the first
/// failure, and twice as long after each further one, up to 29 s. It honours `Retry-After` up to
/// that limit. So that a server which comes back is not swamped, at most about 200 branches try
/// again in one second.
///
/// Below, a *probe* is a list of at most one item, by which the cache checks that the server works
/// and which resource version it has reached. Under a selector it asks for a name that does not
/// exist, so the server reads no object for it. After two probes that have failed, the third asks
/// for a whole page, in case only probes are refused. A *bookmark* is an event with no object,
/// which a server sends on a watch about once a minute, but only if the kind has changed since the
/// watch began.
///
/// - **Its watch is cut.** It sends a probe, and resumes the watch where it ended. It is stale only
///   if that fails, or after a third cut in quick succession. It needs no probe if another branch
///   of its kind has made one since the cut.
/// - **A page of its list fails.** It asks for that page again, for up to 4 s, or a minute if the
///   server is busy. After a page that broke off or took too long, it asks for pages of a quarter
///   of the size, and then of a sixteenth.
/// - **It has not read a watch for 10 s, as in a long relist.** It is stale until it has caught up:
///   until the watch is quiet, or has been read for 5 s and is past the last list.
/// - **Its quiet watch ends, and the server no longer has the version to resume from. That happens
///   to Events at each compaction of etcd, since they get no bookmarks.** It relists, and stays
///   ready.
/// - **Its watch fails twice for another reason than rights or load, or the server no longer has
///   the version to resume from.** It relists.
/// - **Its list is refused twice, or the kind answers 404.** The cache asks the server's discovery
///   API whether the kind [has changed or gone](crate::Kind#when-a-custom-resource-changes).
/// - **A watch still brings events well after its timeout, as through a proxy that holds them
///   back.** It gives the watch up, and is stale until a new one goes on from the last event.
/// - **It has had no event, and no bookmark with a newer version, for `Limits::watch_silence`.** It
///   sends a probe, and is stale if that fails. So a server that has frozen or lost etcd is noticed
///   within about two minutes. The branches of a kind share one probe, so an idle cache sends one
///   for each kind about every 95 s.
/// - **Its watch has sent nothing at all for that long, not even a bookmark.** It probes, opens a
///   new watch, and asks the server to end it soon. So a branch of a quiet kind opens a watch about
///   once a minute. If not even that end arrives, it is stale.
/// - **A load balancer cuts its watch for being idle.** After a second such cut, it asks for
///   watches that end before the balancer would cut them.
/// - **A proxy buffers its watch.** For ten minutes it asks for watches of 5 s, whose end empties
///   the buffer.
/// - **The server refuses the `metadata.namespace` selector by which a catch-all leaves namespaces
///   out.** It takes all namespaces from the server, and filters them itself.
/// - **Its list has no resource version, as with OpenShift's `projects`.** It relists each time
///   that its watch ends, every one to five minutes.
///
/// The cache notices a buffering proxy when an event stops halfway for 7 s, or when an answer
/// begins only as it ends. Until then a change can be late by the proxy's limit on idle time, or by
/// `Limits::watch_silence`.
///
/// Before a broken watch resumes, the cache checks whether the server is at an older resource
/// version than the cache, as after a restore of etcd. If so, it relists and compares the objects'
/// content.
///
/// While a branch relists because you called `refresh` or changed the config, its events wait for
/// the list. It stays ready for the first 10 s. [`listed`](Self::listed) says how many objects the
/// list has brought so far.
///
/// A rule with a list of label selectors has a watch for each. A delete on one watch may only mean
/// that the object now matches another selector, so the cache checks it with the server before it
/// shows. In a burst of deletes that takes up to about a second.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BranchHealth {
    /// The kind, as kubectl names it: `configmaps`, `deployments.apps`.
    pub kind: String,
    /// The namespaces that it covers.
    pub scope: Scope,
    /// Whether it can be read, and how far it can be trusted.
    pub state: State,
    /// When it came into that state; for a stale one, when it was last known to be in touch.
    pub since: SystemTime,
    /// The latest reason why it is stale or has failed.
    pub failure: Option<Failure>,
    /// Whether it was opened at run time, by [`Cache::open`](crate::Cache::open) or for a read. Such a
    /// branch ends when it is no longer used, and does not count for readiness.
    pub opened: bool,
    /// Whether a [pattern](crate::Kind#patterns) has matched its kind. If such a branch fails, that does
    /// not count for readiness. An API group that cannot tell its kinds has one, named as in `*.apps`.
    pub matched: bool,
    /// Whether it is past [`Limits::staleness`](crate::Limits::staleness), or has failed to catch
    /// up since this replica took work over, so that reads fail.
    pub too_stale: bool,
    /// Whether it has not synced yet, and its namespaces are meanwhile read from the branch that it
    /// replaces.
    pub stood_in_for: bool,
    /// How many objects it holds.
    pub objects: usize,
    /// The memory that they take, with the branch's part of all else that the kind holds: indexes,
    /// compressors, a list under way, and what subscribers have yet to see. It leaves out
    /// connections, and [`Health::decoded_bytes`](crate::Health::decoded_bytes).
    pub bytes: usize,
    /// The size of its objects as JSON.
    pub json_bytes: usize,
    /// How many objects the list under way has brought so far; 0 between lists.
    pub listed: usize,
    /// How many items of its last list had no name. While there are any, lists and gets that find
    /// nothing fail with [`Error::Unidentified`](crate::Error::Unidentified).
    pub unidentified: usize,
    /// How many full lists its watch has made after the first. Branches that share a single watch
    /// show the same number.
    pub relists: u64,
    /// How many events its watch has received. Branches that share a single watch show the same
    /// number.
    pub events: u64,
}

/// The namespaces of a branch.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Scope {
    /// One namespace.
    Namespace(String),
    /// The catch-all: every namespace that has no branch of its own and is not excluded.
    ///
    /// It asks the server to leave out the namespaces that have their own branch. Their names go
    /// into its URL, up to 48 KiB of them, or less if a proxy refuses that. The cache filters out
    /// any further ones itself. A namespace that has a client of its own is always left out in the
    /// URL, and the catch-all fails if that is refused.
    OtherNamespaces,
    /// The kind has no namespaces.
    Cluster,
    /// Not known yet: the kind is not installed or does not fit the config, the Namespaces to
    /// select from have not synced, or the replica does not have its whole share.
    Undecided,
}

/// Whether a branch can be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// Its first list is under way.
    Syncing,
    /// It has synced, and follows the server.
    Ready,
    /// It synced and then lost touch. Reads give the last state, and it keeps trying.
    Stale,
    /// It has never synced. It keeps trying.
    Failed,
    /// Its kind is optional and not installed.
    Waiting,
}

impl BranchHealth {
    /// One that holds nothing.
    pub(crate) fn empty(kind: String, scope: Scope, state: State, since: SystemTime) -> Self {
        Self {
            kind,
            scope,
            state,
            since,
            failure: None,
            opened: false,
            matched: false,
            too_stale: false,
            stood_in_for: false,
            objects: 0,
            bytes: 0,
            json_bytes: 0,
            listed: 0,
            unidentified: 0,
            relists: 0,
            events: 0,
        }
    }

    pub(crate) fn is_unready(&self) -> bool {
        self.too_stale
            || self.failure == Some(Failure::Stopped)
            || (matches!(self.state, State::Syncing | State::Failed) && !self.stood_in_for)
    }
}

impl Scope {
    /// The namespace, if the scope is one.
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Namespace(name) => Some(name),
            _ => None,
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespace(name) => write!(f, "namespace {name}"),
            Self::OtherNamespaces => f.write_str("across namespaces"),
            Self::Cluster => f.write_str("cluster-scoped"),
            Self::Undecided => f.write_str("namespaces not known yet"),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Syncing => "syncing",
            Self::Ready => "ready",
            Self::Stale => "stale",
            Self::Failed => "failed",
            Self::Waiting => "waiting",
        })
    }
}

impl fmt::Display for BranchHealth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let opened = if self.opened { ", opened" } else { "" };
        write!(f, "{} ({}{opened}): {}", self.kind, self.scope, self.state)?;
        if self.unidentified > 0 {
            write!(f, ", with {} items that have no name", self.unidentified)?;
        }
        self.failure
            .iter()
            .try_for_each(|failure| write!(f, ": {failure}"))
    }
}
