//! What a cache says about itself.

use std::fmt;

use crate::error::{BranchHealth, Error, Failure, State};

/// The state of a whole cache at one moment. [`Cache::health`](crate::Cache::health) returns it.
///
/// For a readiness probe, use [`is_ready`](Self::is_ready) or [`is_serving`](Self::is_serving).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Health {
    /// Every branch, in order of kind and then of namespace. A kind's cluster-wide branch comes
    /// last. The named kinds come first, then those of patterns, and then those opened at run time.
    pub branches: Vec<BranchHealth>,
    /// The counters of each kind, in the same order.
    pub kinds: Vec<KindHealth>,
    /// The estimated size of the objects that are kept decoded because they are in use. Those under
    /// `storage: decoded` count in their branch's `bytes` instead.
    pub decoded_bytes: usize,
    /// This cache's role among the program's replicas, if it takes part in an election or in
    /// sharding.
    pub replica: Option<ReplicaHealth>,
    /// Whether the cache has been [serving](Self::is_serving) at some time.
    pub(crate) has_served: bool,
    /// Whether the kinds that patterns have matched at the start are still making their first try.
    pub(crate) is_starting: bool,
    /// A manager has yet to add kinds.
    pub(crate) awaits_setup: bool,
}

/// What all the branches of a kind share.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct KindHealth {
    /// The kind, as kubectl names it.
    pub kind: String,
    /// Whether these branches were [opened](BranchHealth::opened) at run time.
    pub opened: bool,
    /// How many objects it keeps whole because they were read; see
    /// [`Rule::on_demand`](crate::Rule::on_demand).
    pub bodies: usize,
    /// The size of those, which is a part of its branches' `bytes`.
    pub body_bytes: usize,
    /// How many deleted objects it keeps; see [`Rule::keep_deleted`](crate::Rule::keep_deleted). They are
    /// a part of its branches' `bytes`, but not of their `objects`.
    pub deleted: usize,
    /// How many events its watches have received. A watch that branches share counts once, and
    /// one that has been replaced still counts.
    pub events: u64,
    /// How many full lists its watches have made after their first, counted in the same way.
    pub relists: u64,
    /// The format of its latest list or watch. `None` until a server has answered one, and for a kind
    /// that only a [`Source`](crate::Source) feeds.
    pub format: Option<WireFormat>,
    /// How many reads of an object found it decoded already.
    pub hits: u64,
    /// How many reads of an object had to decode it.
    pub misses: u64,
    /// Its part of [`Health::decoded_bytes`].
    pub decoded_bytes: usize,
    /// The estimated size of its indexes, which is a part of its branches' `bytes`.
    pub index_bytes: usize,
    /// How often a [`StoreView`](crate::StoreView) left something out of an answer, or gave an
    /// earlier version of an object.
    pub left_out: u64,
    /// The error behind the latest of those omissions.
    pub last_left_out: Option<Error>,
}

/// The format in which a server sends a kind. What the cache holds is the same in each.
///
/// ```
/// # use kube_cache::WireFormat;
/// # fn report(cache: &kube_cache::Cache) {
/// for kind in cache.health().kinds {
///     if kind.format == Some(WireFormat::Json) {
///         println!("{} come as JSON", kind.kind);
///     }
/// }
/// # }
/// ```
///
/// # Which requests use protobuf
///
/// | request | format |
/// | --- | --- |
/// | lists, streaming lists and watches of a built-in kind in a stable or beta version | protobuf |
/// | lists and watches under `metadataOnly`, of any kind, custom resources included | protobuf |
/// | lists and watches of whole custom resources, aggregated APIs and alpha versions | JSON, without trying protobuf first |
/// | all other requests, such as writes, `get_live` and those that a cached client passes on | JSON |
///
/// Every request also accepts JSON, so a server or a proxy that answers in JSON costs nothing
/// extra.
///
/// # Going back to JSON
///
/// Protobuf carries numbers in place of the names of fields, so the cache has a table of the fields
/// of Kubernetes 1.37. Where it cannot be sure what the server's JSON would be, it does not guess,
/// and asks for that kind in JSON. That happens when:
///
/// - an object has a field that the table lacks, as one from a newer server may;
/// - an answer is not encoded the way Kubernetes encodes protobuf, or is past a limit below;
/// - the server refuses the request with 406;
/// - the JSON depends on the server's version in a way that the cache cannot settle.
///
/// The cache keeps nothing of the object that it could not read. A list starts again in JSON, and a
/// watch goes on in JSON after its last event. That happens at once, with no failure in the cache's
/// health and no extra event. A log line at `info` gives the reason. After ten minutes, the kind's
/// next list or watch asks for protobuf again.
///
/// # Older servers
///
/// A server leaves some empty fields out of its JSON and writes others, and protobuf does not show
/// which it would do. For a few fields, that has changed between releases. When the cache meets
/// such an empty field, it asks the server's `/version`, which every user may read by default. It
/// reuses the answer for all responses of that kind that begin within ten seconds.
///
/// | empty field | what is cached |
/// | --- | --- |
/// | the `creationTimestamp` of a template, as in a Deployment | `null` from a server before 1.34, and nothing from a later one |
/// | parts of a Job's `podFailurePolicy`, or an `ip` in a Pod, from a server before 1.31; a ResourceSlice's `devices` before 1.35; three fields of beta versions | the kind goes back to JSON |
/// | any of these, if `/version` cannot be read | the kind goes back to JSON |
///
/// Three differences from the server's JSON can remain:
///
/// - A server that was built with Go 1.21 or older spells a backspace and a form feed as `\u0008`
///   and `\u000c`. The cache has `\b` and `\f`, which mean the same.
/// - A list that is empty, in a field that Kubernetes never leaves out, is cached as `null`. A
///   server usually sends `null` there too. It can send `[]` if it stores the object as JSON in
///   etcd, as it does for CustomResourceDefinitions, and for all kinds under
///   `--storage-media-type=application/json`.
/// - A server newer than the table may start or stop leaving out an empty field, and the cache
///   cannot notice that.
///
/// # Limits on protobuf
///
/// | an object has | what happens |
/// | --- | --- |
/// | more JSON than `Limits::object_size` | Reads of that object fail, as they do when it comes as JSON. |
/// | more protobuf than twice that size plus 4 KiB | Reads of it fail too, and the cache buffers no more of it than that. If its metadata alone is so long, the kind goes back to JSON. |
/// | more protobuf than 8 times that size, and than 32 MiB | The kind goes back to JSON. |
/// | over 100 levels of nested messages, as only a very deep schema in a CustomResourceDefinition has | The kind goes back to JSON. |
///
/// A list is read an item at a time as it arrives, and a watch holds no buffer between events.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WireFormat {
    /// For custom resources, for a kind that the cache cannot read in full as protobuf, and for all
    /// if [`Limits::protobuf`](crate::Limits::protobuf) is off.
    Json,
    /// For built-in kinds, and for the metadata of any kind.
    Protobuf,
}

/// A cache's role among the replicas of its program, under leader election or sharding.
///
/// ```
/// # fn example(cache: &kube_cache::Cache) {
/// if let Some(replica) = cache.health().replica {
///     println!("{} is {}", replica.identity, replica.role);
/// }
/// # }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplicaHealth {
    /// What this replica is called in its Lease.
    pub identity: String,
    /// What it does now.
    pub role: Role,
    /// The identities of those who held a Lease when it last looked: the leader, or every member.
    pub holders: Vec<String>,
    /// In a sharded group, how many of the config's namespaces it holds. A namespace that every
    /// replica caches counts for the one replica that reconciles it.
    pub namespaces: Option<usize>,
    /// Why its requests for Leases fail, if they do.
    pub failure: Option<Failure>,
    /// Whether it could take the work on, as far as its Lease goes.
    pub(crate) is_ready: bool,
}

/// What a replica does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// It holds no valid Lease, so it reconciles nothing. It keeps trying.
    Standby,
    /// It has won the election, and reconciles everything.
    Leader,
    /// It has joined its sharded group, and waits for other members to give up namespaces that are
    /// now assigned to it.
    Joining,
    /// It holds all the namespaces that its sharded group assigns to it.
    Member,
    /// It starts no reconciles, and releases its Lease when the running ones have ended.
    Leaving,
    /// It has stopped for good.
    Left,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Standby => "standby",
            Self::Leader => "leader",
            Self::Joining => "joining",
            Self::Member => "member",
            Self::Leaving => "leaving",
            Self::Left => "left",
        })
    }
}

impl Health {
    /// The estimated heap of the whole cache, apart from its connections.
    ///
    /// The process may hold more, since glibc keeps what a program has freed. So after the cache
    /// has packed, decoded or freed a few megabytes, it calls `malloc_trim` every 30 seconds for
    /// two minutes, on a blocking thread. A list that follows a huge one calls it first, on its own
    /// thread, so that the two do not add up.
    pub fn bytes(&self) -> usize {
        let packed: usize = self.branches.iter().map(|branch| branch.bytes).sum();
        packed + self.decoded_bytes
    }

    /// The answer for a readiness probe: whether every branch can be read, or waits for an
    /// optional kind. A stale branch can be read, unless it is past
    /// [`Limits::staleness`](crate::Limits::staleness). It is `false` once the cache's runtime has shut down,
    /// and for a replica that may not use its Lease. The kinds of a pattern count only at the start,
    /// until each has synced, failed or turned out to be slow.
    ///
    /// Branches that were [opened](BranchHealth::opened) at run time do not count. Under a manager it
    /// is `false` until the setup is done, and so is [`is_serving`](Self::is_serving).
    ///
    /// A change of config can replace branches with new ones, and the old ones answer reads until
    /// the new ones have synced. If the old branches cover all the namespaces of a new one, this
    /// stays `true` meanwhile. Otherwise it is `false`, and only the namespaces that they cover can
    /// be read.
    #[doc(alias = "readyz")]
    pub fn is_ready(&self) -> bool {
        self.has_started() && !self.named().iter().any(BranchHealth::is_unready)
    }

    /// The branches that count for readiness.
    pub(crate) fn named(&self) -> &[BranchHealth] {
        &self.branches[..self
            .branches
            .partition_point(|branch| !(branch.opened || branch.matched))]
    }

    fn has_started(&self) -> bool {
        !(self.is_starting || self.awaits_setup)
            && self.replica.as_ref().is_none_or(|replica| replica.is_ready)
    }

    /// The answer for the readiness probe of a controller with many tenants, where one namespace
    /// must not block a rollout or take a webhook out of service.
    ///
    /// It differs from [`is_ready`](Self::is_ready) only in how it counts the branches of single
    /// namespaces. At the start, it waits until each of them has synced or failed. It stays `false`
    /// if all branches of a kind have failed, as when a Role is missing. Once it has
    /// been `true`, those branches no longer count.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Secret;
    /// # fn probe(cache: &kube_cache::Cache, secrets: &kube_cache::Reader<Secret>) -> bool {
    /// // Tenants may fail, but the controller's own namespace may not.
    /// cache.health().is_serving() && secrets.check("my-system").is_ok()
    /// # }
    /// ```
    #[doc(alias = "ReadyzCheck")]
    pub fn is_serving(&self) -> bool {
        let is_excused = |branch: &BranchHealth| {
            branch.scope.namespace().is_some()
                && branch.failure != Some(Failure::Stopped)
                && (self.has_served || branch.state != State::Syncing)
        };
        let is_broken =
            |branch: &BranchHealth| branch.is_unready() && branch.state != State::Syncing;
        let mut kinds = self.named().chunk_by(|a, b| a.kind == b.kind);
        let mut unready = self.named().iter().filter(|branch| branch.is_unready());
        self.has_started()
            && unready.all(is_excused)
            && (self.has_served || !kinds.any(|kind| kind.iter().all(is_broken)))
    }
}

impl fmt::Display for WireFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Json => "json",
            Self::Protobuf => "protobuf",
        })
    }
}
