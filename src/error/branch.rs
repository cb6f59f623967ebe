//! The state of one branch, which both health and errors report.

use std::{fmt, time::SystemTime};

use super::Failure;

/// The state of one branch: one kind in one namespace, in the catch-all, or in the cluster.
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
