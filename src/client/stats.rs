//! Counts what the cached clients of a cache did with their requests.

use std::{collections::BTreeMap, fmt};

use parking_lot::Mutex;

use crate::Cache;

/// What the cached clients of a cache have done with the requests for one kind. It comes from
/// [`Cache::client_stats`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct KindStats {
    /// The gets and lists that the cache answered.
    pub answered: u64,
    /// The requests that went to the server, by reason.
    pub passed_on: BTreeMap<Reason, u64>,
}

/// Why a request went to the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// It is a create, an update, a patch or a delete.
    Write,
    /// It is a watch.
    Watch,
    /// It reads or connects to a subresource, such as `status`, `log` or `exec`.
    Subresource,
    /// It has a resource version, a limit that its result does not fit in, or another parameter,
    /// header or selector whose meaning only the server knows, such as `Impersonate-User`.
    Parameters,
    /// The kind has [opted out](crate::client::Options::bypass).
    Bypassed,
    /// The cache does not have the kind.
    KindNotCached,
    /// The cache has another API version of the kind.
    OtherVersion,
    /// The namespace is not cached, or the list spans one that is not.
    NamespaceNotCached,
    /// A branch has not synced, has lost touch with its server, or is still catching up with it,
    /// as after a change of its rule.
    OutOfTouch,
    /// A selector or a transform of the branch may hide an object that was asked for, as when a
    /// list's selectors reach beyond the branch's.
    Filtered,
    /// Only metadata is cached, and the whole object was asked for.
    MetadataOnly,
    /// The kind is cached [on demand](crate::Rule::on_demand), and the cache did not have the whole of
    /// an object that was asked for.
    NotFetched,
    /// A transform has changed an object, or the branch reads a [`Source`](crate::Source) of yours.
    Transformed,
    /// An object cannot be read from the cache, because it is too large, for example.
    Unreadable,
    /// The watch did not bring an earlier write in time.
    WriteNotSeen,
    /// An earlier write met a conflict, or got no clear answer.
    WriteInDoubt,
}

/// As the value of a metric's label, such as `kind_not_cached`.
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Write => "write",
            Self::Watch => "watch",
            Self::Subresource => "subresource",
            Self::Parameters => "parameters",
            Self::Bypassed => "bypassed",
            Self::KindNotCached => "kind_not_cached",
            Self::OtherVersion => "other_version",
            Self::NamespaceNotCached => "namespace_not_cached",
            Self::OutOfTouch => "out_of_touch",
            Self::Filtered => "filtered",
            Self::MetadataOnly => "metadata_only",
            Self::NotFetched => "not_fetched",
            Self::Transformed => "transformed",
            Self::Unreadable => "unreadable",
            Self::WriteNotSeen => "write_not_seen",
            Self::WriteInDoubt => "write_in_doubt",
        })
    }
}

/// All the cached clients of a cache share one.
#[derive(Default)]
pub(super) struct RequestCounts(Mutex<BTreeMap<String, KindStats>>);

impl RequestCounts {
    /// Without a reason, the request was answered.
    pub(super) fn count(&self, kind: String, reason: Option<Reason>) {
        let mut counts = self.0.lock();
        let stats = counts.entry(kind).or_default();
        *match reason {
            None => &mut stats.answered,
            Some(reason) => stats.passed_on.entry(reason).or_default(),
        } += 1;
    }

    pub(super) fn has_passed_on(&self, kind: &str, reason: Reason) -> bool {
        (self.0.lock().get(kind)).is_some_and(|stats| stats.passed_on.contains_key(&reason))
    }
}

impl Cache {
    /// What all of this cache's [cached clients](Self::cached_client) have answered, and what they
    /// have passed on and why. Kinds are named as kubectl names them, such as `deployments.apps`.
    ///
    /// ```
    /// # fn example(cache: &kube_cache::Cache) {
    /// for (kind, stats) in cache.client_stats() {
    ///     println!("{kind}: {} answered, passed on {:?}", stats.answered, stats.passed_on);
    /// }
    /// # }
    /// ```
    pub fn client_stats(&self) -> BTreeMap<String, KindStats> {
        self.extension::<RequestCounts>().0.lock().clone()
    }
}
