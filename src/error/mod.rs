//! Why the cache cannot answer.

mod branch;
mod failure;
mod mistake;

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::syntax::{path::PathError, selector::SelectorError};

pub(crate) use self::failure::without_plugin_output;
pub use self::{
    branch::{BranchHealth, Scope, State},
    failure::{Detail, Failure},
    mistake::{ConfigError, Mistake, Problem},
};

/// The result of a call to the cache.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the cache cannot answer.
///
/// No error quotes the content of an object, and an error about one namespace names no other. What
/// a server said of a watch that several namespaces share is therefore only in the cache's
/// [health](crate::Cache::health) and in its log. The error has the sort of the failure and its
/// HTTP status.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// # let pods = cache.reader::<Pod>()?;
/// match pods.get("team-a", "web") {
///     Ok(pod) => assert!(pod.is_some()),
///     // The cache keeps trying, so a reconciler can requeue.
///     Err(error @ Error::NotSynced { .. }) => println!("not yet: {error}"),
///     Err(error) => return Err(error.into()),
/// }
/// # Ok(()) });
/// ```
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The config has mistakes. Nothing was started or changed.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A query's selector does not parse, or names a field that the kind does not have.
    #[error(transparent)]
    Selector(#[from] SelectorError),
    /// A query's or an index's path does not parse.
    #[error(transparent)]
    Path(#[from] PathError),
    /// A request to the server failed.
    #[error("could not {action}: {failure}")]
    #[non_exhaustive]
    Request {
        /// What the request was meant to do, in words.
        action: String,
        /// Why it failed.
        failure: Failure,
    },
    /// The config does not have this kind, or has another version of it.
    #[error("{kind} is not cached; the cache has {}", Listed(cached))]
    #[non_exhaustive]
    KindNotCached {
        /// The kind that was asked for.
        kind: String,
        /// The kinds that are cached.
        cached: Vec<String>,
    },
    /// No branch of the kind covers this namespace, or another replica holds it.
    #[error("{kind} is not cached in the namespace {namespace:?}; it is cached in {cached}")]
    #[non_exhaustive]
    NamespaceNotCached {
        /// The kind.
        kind: String,
        /// The namespace that was asked for.
        namespace: String,
        /// Where the kind is cached, in words that name no namespace.
        cached: String,
        /// Whether the namespace belongs to another replica of a sharded group.
        other_replica: bool,
    },
    /// The query spans namespaces, and this replica of a sharded group caches only its share of them.
    #[error(
        "this replica caches only its share of {kind}; name a namespace, ask for the share with \
         own_share(), or cache the kind with Rule::every_replica()"
    )]
    #[non_exhaustive]
    SharedOut {
        /// The kind.
        kind: String,
    },
    /// The query asks only for objects that the rule of a branch leaves out, so the cache cannot
    /// tell whether there are any.
    #[error(
        "the query asks only for {kind} that the rule's `{setting}` leaves out ({scope}); widen \
         the rule, or ask the server"
    )]
    #[non_exhaustive]
    FilteredOut {
        /// The kind.
        kind: String,
        /// The first such branch.
        scope: Scope,
        /// The key of the rule that the query contradicts, such as `labels`.
        setting: &'static str,
    },
    /// A walk along owners has gone through a kind of which a rule, a list of namespaces or this
    /// replica's share leaves some objects out.
    #[error("the cache has only some of the {kind}")]
    #[non_exhaustive]
    PartlyCached {
        /// The kind.
        kind: String,
    },

    /// An object names an owner that the cache does not have.
    #[error("the owner of {object}, {} {:?}, {}", owner.kind, owner.name, WhyMissing(cause))]
    #[non_exhaustive]
    MissingOwner {
        /// The object.
        object: ObjectName,
        /// Its reference to the owner.
        owner: Box<OwnerReference>,
        /// Why the cache cannot tell whether the owner exists. With `None` it does not, as far as the
        /// cache has heard from the server. Kinds are not in step, so a new owner may be a moment late.
        cause: Option<Box<Error>>,
    },

    /// The owners of an object lead back to one of them, so there is no root.
    #[error("{object} is among its own owners")]
    #[non_exhaustive]
    OwnerCycle {
        /// An object in the cycle.
        object: ObjectName,
    },

    /// An object of a namespaced kind was asked for without a namespace.
    #[error("{kind} is namespaced, so the call needs a namespace")]
    #[non_exhaustive]
    NamespaceRequired {
        /// The kind.
        kind: String,
    },
    /// The kind is optional, and the server does not have it now.
    #[error("{kind} is not installed; the cache will start it when it is")]
    #[non_exhaustive]
    NotInstalled {
        /// The kind.
        kind: String,
    },
    /// The answer needs branches that have not synced. They keep trying.
    #[error("not synced: {}", Branches(branches))]
    #[non_exhaustive]
    NotSynced {
        /// Each of them, with its cause.
        branches: Vec<BranchHealth>,
    },
    /// The answer needs branches that are past [`Limits::staleness`](crate::Limits::staleness), or
    /// that have failed to catch up since this replica took work over.
    #[error("out of touch for too long: {}", Branches(branches))]
    #[non_exhaustive]
    TooStale {
        /// Each of them, with its cause.
        branches: Vec<BranchHealth>,
    },
    /// The server listed items that have no name. A list from the cache may therefore lack an
    /// object, and an object that a get does not find may be one of those items.
    #[error("the list may be incomplete: {}", Branches(branches))]
    #[non_exhaustive]
    Unidentified {
        /// The branches that got such items.
        branches: Vec<BranchHealth>,
    },
    /// Only the object's metadata is cached, or under [`on_demand`](crate::Rule::on_demand) only its
    /// stub, and the read needs more.
    #[error(
        "only the metadata of {object} is cached, or on demand its name, labels and owners; read that \
         as PartialObjectMeta, or the whole with get_live or a cached client"
    )]
    #[non_exhaustive]
    MetadataOnly {
        /// The object.
        object: ObjectName,
    },
    /// The object does not fit the type that it was read as.
    #[error("{object} does not decode at {field:?}: {reason}")]
    #[non_exhaustive]
    Decode {
        /// The object.
        object: ObjectName,
        /// A JSON Pointer to where it does not fit.
        field: String,
        /// What the type expected there.
        reason: String,
    },
    /// The object exists, but is too large or malformed, a transform or an index failed on it, or
    /// its rule strips a path that the read needs.
    #[error("{object} cannot be read: {reason}")]
    #[non_exhaustive]
    Unusable {
        /// The object.
        object: ObjectName,
        /// What went wrong.
        reason: String,
    },
    /// A query names an index that was not added to the kind.
    #[error("the index was not added to {kind}; call add_index first, and let it return")]
    #[non_exhaustive]
    NoSuchIndex {
        /// The kind.
        kind: String,
    },
    /// The object that was passed to a method such as
    /// [`Reader::wait_for_write`](crate::Reader::wait_for_write) lacks a name, a uid or a resource
    /// version. Pass what the server returned, and not what you sent.
    #[error("a write to {object} can be waited for only with {needs} from the server")]
    #[non_exhaustive]
    NotFromServer {
        /// The object.
        object: ObjectName,
        /// What it must have.
        needs: &'static str,
    },
    /// The object that was passed to [`Reader::wait_for_write`](crate::Reader::wait_for_write) is
    /// of another kind than the reader's.
    #[error(
        "a write to a {written} says nothing about {object}; wait on the reader of its own kind"
    )]
    #[non_exhaustive]
    WrongKind {
        /// The object of the reader's kind that has the same name.
        object: ObjectName,
        /// The kind that was written.
        written: String,
    },
    /// The cache did not reflect a write in time. The write itself stands.
    #[error("timed out waiting for the cache to reflect the write to {object}")]
    #[non_exhaustive]
    Timeout {
        /// The object.
        object: ObjectName,
    },
    /// The [`Cache`](crate::Cache) was dropped. Readers do not keep it running.
    #[error("the cache was dropped; keep a clone of it for as long as it is read")]
    Closed,
}

/// The object that an [`Error`] is about.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ObjectName(Box<(String, String, String)>);

impl ObjectName {
    pub(crate) fn new(kind: String, namespace: &str, name: &str) -> Self {
        Self(Box::new((kind, namespace.to_owned(), name.to_owned())))
    }

    /// Its kind, as kubectl names it.
    pub fn kind(&self) -> &str {
        &self.0.0
    }

    /// Its namespace, unless it is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        Some(&*self.0.1).filter(|namespace| !namespace.is_empty())
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.2
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.kind())?;
        self.namespace()
            .iter()
            .try_for_each(|namespace| write!(f, "{}/", namespace.escape_debug()))?;
        write!(f, "{}", self.name().escape_debug())
    }
}

/// Prints names with commas between them, and cuts a long list short.
struct Listed<'a, T>(&'a [T]);

impl<T: fmt::Display> fmt::Display for Listed<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 20;
        for (index, name) in self.0.iter().take(SHOWN).enumerate() {
            write!(f, "{}{name}", if index == 0 { "" } else { ", " })?;
        }
        match self.0.len() {
            0 => f.write_str("none"),
            len if len > SHOWN => write!(f, " and {} more", len - SHOWN),
            _ => Ok(()),
        }
    }
}

struct WhyMissing<'a>(&'a Option<Box<Error>>);

impl fmt::Display for WhyMissing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(cause) => write!(f, "is not known: {cause}"),
            None => f.write_str("is gone"),
        }
    }
}

struct Branches<'a>(&'a [BranchHealth]);

impl fmt::Display for Branches<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.0.len() > 1 { "\n  " } else { "" };
        self.0
            .iter()
            .try_for_each(|branch| write!(f, "{separator}{branch}"))
    }
}
