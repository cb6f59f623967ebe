//! Bounds on time and size.

use std::time::Duration;

/// How long the cache waits for a server, and how much it takes from it.
///
/// The defaults suit real clusters. Pass changes to [`Builder::limits`](crate::Builder::limits).
///
/// ```
/// # use std::time::Duration;
/// # use kube_cache::{Cache, Limits};
/// let limits = Limits::new().memory(256 << 20).staleness(Duration::from_secs(60));
/// let builder = Cache::builder().limits(limits);
/// ```
///
/// # Limits that cannot be changed
///
/// An object that nests deeper than 127 levels cannot be decoded. A listed item whose name,
/// namespace or resource version has over 65,535 bytes counts as having no name. Its branch still
/// gives the objects that it has, but lists of it, and gets that find nothing, fail with
/// [`Error::Unidentified`](crate::Error::Unidentified) until a relist has no such item.
#[derive(Debug, Clone)]
#[must_use]
pub struct Limits {
    pub(crate) response_timeout: Duration,
    pub(crate) list_timeout: Duration,
    pub(crate) watch_silence: Duration,
    pub(crate) lists_in_flight: usize,
    pub(crate) page_size: u32,
    pub(crate) streaming_lists: bool,
    pub(crate) protobuf: bool,
    pub(crate) object_size: usize,
    pub(crate) memory: Option<usize>,
    pub(crate) staleness: Duration,
    pub(crate) read_watches: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            response_timeout: Duration::from_secs(30),
            list_timeout: Duration::from_secs(30 * 60),
            watch_silence: Duration::from_secs(90),
            lists_in_flight: 16,
            page_size: 500,
            streaming_lists: true,
            protobuf: true,
            object_size: 16 << 20,
            memory: None,
            read_watches: 512,
            staleness: Duration::from_secs(5 * 60),
        }
    }
}

impl Limits {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The longest wait for the start of a response, or for more of a list. A list that has run into
    /// it gets a little over twice as long on its next try. It also holds for the requests of an
    /// applier or a tracker. Default: 30 s.
    pub fn response_timeout(mut self, timeout: Duration) -> Self {
        self.response_timeout = timeout;
        self
    }

    /// The longest that a whole list may take, all pages together. Default: 30 minutes.
    pub fn list_timeout(mut self, timeout: Duration) -> Self {
        self.list_timeout = timeout;
        self
    }

    /// How long a watch may bring nothing before the cache checks the server and opens the watch
    /// anew. If the new watch is as silent, the branch is stale. A value under 4 s counts as 4 s.
    /// Each watch takes up to a tenth off, so that quiet ones are not all opened at once. Default:
    /// 90 s, since a server sends a bookmark each minute if any object of the kind has changed.
    pub fn watch_silence(mut self, silence: Duration) -> Self {
        self.watch_silence = silence.max(Duration::from_secs(4));
        self
    }

    /// How many lists the whole cache runs at once, and how many probes; at least 1. Default: 16.
    ///
    /// A replica runs fewer while its Lease is slow. The failing branches of one kind may take only
    /// three quarters of them.
    pub fn lists_in_flight(mut self, lists: usize) -> Self {
        self.lists_in_flight = lists.clamp(1, 1 << 20);
        self
    }

    /// How many objects to ask for in one page of a list; at least 1. Default: 500.
    pub fn page_size(mut self, objects: u32) -> Self {
        self.page_size = objects.max(1);
        self
    }

    /// Whether to try a streaming list, in which a watch first sends all objects, before a list in
    /// pages. The list of one namespace is paged either way, since that costs a server less.
    /// Default: `true`.
    ///
    /// A streaming list spares the server building the list in memory. It is used for a branch
    /// across namespaces, a cluster-scoped kind, or one name. For one namespace, the server would
    /// go through the kind's objects in all namespaces. A branch with several label selectors or
    /// names is paged too, since they must all be listed at one version.
    ///
    /// A server offers streaming lists only if its version has them turned on and its etcd can
    /// report progress, which etcd 3.4.31 and 3.5.13 are the first to do. Some proxies drop the
    /// bookmark that ends such a list. The cache goes over to pages at the first change that comes
    /// without it, within 2 s if objects are only being created, or after
    /// [`response_timeout`](Self::response_timeout) of silence. The log says at `debug` what the
    /// cache has found.
    ///
    /// For built-in kinds, a streaming list and pages cost the server about the same. For thousands
    /// of custom resources, pages cost a 1.37 server clearly less. They are not the default,
    /// because they take one more request for each kind, and because before 1.34 a server reads
    /// every page after the first from etcd.
    pub fn streaming_lists(mut self, enabled: bool) -> Self {
        self.streaming_lists = enabled;
        self
    }

    /// Whether to ask for built-in kinds, and for the metadata of any kind, in protobuf, which costs
    /// a server far less than JSON. The cache holds the same JSON either way, and goes back to JSON by
    /// itself for a kind that it cannot read in full. Default: `true`.
    ///
    /// ```
    /// let builder = kube_cache::Cache::builder().limits(kube_cache::Limits::new().protobuf(false));
    /// ```
    pub fn protobuf(mut self, enabled: bool) -> Self {
        self.protobuf = enabled;
        self
    }

    /// The most bytes of JSON in one object. Reads of a larger one fail, and its branch goes on.
    /// Default: 16 MiB; etcd takes 1.5 MiB unless it is told otherwise.
    ///
    /// At 8 times the limit, and at least 32 MiB, the whole response is given up.
    pub fn object_size(mut self, bytes: usize) -> Self {
        self.object_size = bytes.min(1 << 30);
        self
    }

    /// The most bytes that the whole cache holds, apart from the connection and the few KB that
    /// each branch has. Default: no limit.
    ///
    /// At the limit, the cache first gives up what it can do without: decoded objects, the bodies
    /// and indexes that it keeps on demand, compressors, and deleted objects.
    /// A subscriber that is behind gets its events merged. If the
    /// objects and the indexes that you added still do not fit, a branch that would grow fails with
    /// [`Failure::MemoryLimit`](crate::Failure::MemoryLimit), and tries again later.
    ///
    /// Two things never stop a branch, and so can take the cache past the limit: the objects that a
    /// relist is about to replace, and old versions that only a subscriber or your own code holds.
    /// A branch that was stopped for them might never start again.
    ///
    /// Such a subscriber's events begin to merge when its old versions take an eighth of the limit,
    /// or 64 KiB once the limit is reached. From then on it keeps at most three versions of each
    /// object.
    ///
    /// The limit counts the compressed objects with their old versions, the decoded objects, the
    /// indexes and the compressors. Unlike [`Health::bytes`](crate::Health::bytes), it leaves out
    /// what each branch needs for itself, and some tens of bytes for each object or waiting event.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// How many watches tracked reads may open, for names and selectors that the config does not
    /// cover. A read beyond that is made again every few minutes instead. Over HTTP/1.1 each watch
    /// takes a connection. Default: 512.
    ///
    /// A tracked read opens a watch if its kind or namespace is not cached, or if a rule may filter
    /// its object out. The cached client then answers from that watch. `get_live` and an applier go
    /// on asking the server, but their reads are followed. The watch ends within half a minute once
    /// no reconcile's record has its read. A reconcile that fails keeps the watches of the one
    /// before.
    ///
    /// A get of an object that a list's watch has is answered from that watch. Two watches are not
    /// in step, so if two of them have one object, as under overlapping selectors, a read can give
    /// an earlier version than the one before it did. The reconcile then runs again, and its own
    /// writes are always seen.
    ///
    /// A read also gets no watch in these cases:
    ///
    /// - The server refuses the list or the watch. It is tried again after ten minutes, and after
    ///   16 refusals in a row none of that kind is tried with that client for as long.
    /// - It is a list across namespaces, under [`narrow_to`](crate::Builder::narrow_to) or with
    ///   several clients.
    pub fn read_watches(mut self, watches: usize) -> Self {
        self.read_watches = watches;
        self
    }

    /// How long a branch may be stale before reads of it fail with
    /// [`Error::TooStale`](crate::Error::TooStale). `Duration::MAX` is no limit. Default: five minutes.
    pub fn staleness(mut self, limit: Duration) -> Self {
        self.staleness = limit;
        self
    }
}
