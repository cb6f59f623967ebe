//! What the benchmark says to a contender's process: a [`Job`] as an argument, then one
//! [`Command`] a line, each answered by a line of [`Figures`].

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// Named measurements, in bytes and seconds.
pub type Figures = BTreeMap<String, f64>;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    /// As it comes
    #[default]
    KubeCache,
    /// Read without managedFields
    KubeCacheTuned,
    /// With `storage: decoded`
    KubeCacheDecoded,
    /// A reflector as it comes
    KubeRuntime,
    /// A reflector with managedFields cleared
    KubeRuntimeTuned,
    /// A cache as it comes
    ControllerRuntime,
    /// A cache with managedFields stripped and no deep copy
    ControllerRuntimeTuned,
}

impl Contender {
    pub fn is_go(self) -> bool {
        matches!(self, Self::ControllerRuntime | Self::ControllerRuntimeTuned)
    }

    pub fn is_ours(self) -> bool {
        matches!(
            self,
            Self::KubeCache | Self::KubeCacheTuned | Self::KubeCacheDecoded
        )
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::KubeCache => "kube-cache",
            Self::KubeCacheTuned => "kube-cache, tuned",
            Self::KubeCacheDecoded => "kube-cache, decoded",
            Self::KubeRuntime => "kube-runtime",
            Self::KubeRuntimeTuned => "kube-runtime, tuned",
            Self::ControllerRuntime => "controller-runtime",
            Self::ControllerRuntimeTuned => "controller-runtime, tuned",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Pods,
    ConfigMaps,
    Secrets,
    Widgets,
}

/// What one process caches.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub contender: Contender,
    pub kubeconfig: PathBuf,
    pub kind: Kind,
    /// The namespaces to cache in full. None means all.
    pub namespaces: Vec<String>,
    /// A label selector for the other namespaces, if they are cached too.
    pub elsewhere: Option<String>,
    /// A label selector for Namespaces, if the job caches those that match.
    pub selected: Option<String>,
    /// Caches Widgets beside the kind.
    pub widgets: bool,
    /// Tells kube-runtime that the server has streaming lists. The others find out.
    pub streaming: bool,
    /// Turns kube-cache's streaming lists off.
    pub paged: bool,
    pub single_watch: bool,
    /// Runs on one tokio worker, and measures how long tasks hold it.
    pub holds: bool,
    /// Runs 32 tasks beside the cache, each of which works for 2 ms at a time.
    pub busy: bool,
    /// Keeps an index whose function takes the decoded object.
    pub index: bool,
    /// Subscribes and changes the scope from a task, during each [`Command::Follow`].
    pub live_changes: bool,
    /// Closes idle connections within a [`Command::Rest`], where a client usually waits 90 s.
    pub brief_pool: bool,
    /// Gives kube-cache the client of kube, as kube-runtime always has, and not its own.
    pub http1: bool,
    /// Caches nine more built-in kinds, of which the server has no objects.
    pub ten_kinds: bool,
    /// The process's `ulimit -n`.
    pub open_files: Option<u32>,
    /// Runs on one thread, whose clock a [`Command::Pass`] can move on.
    pub simulated_clock: bool,
    pub uncounted: bool,
    /// Set in the section `queue`, which has commands of its own.
    pub queue: Option<QueueJob>,
    /// Set in the section `client`.
    pub client: Option<ClientJob>,
    pub on_demand: bool,
    /// Whom its client impersonates.
    pub user: Option<String>,
    /// Adds the figure `requests` to each answer: those that its client has sent since the last.
    pub counts_requests: bool,
    /// Runs a Rust contender as a program that links none of the others.
    pub alone: bool,
    /// Set in the sections `operator` and `children`.
    pub operator: Option<OperatorJob>,
}

/// What the name of a parent starts with, and so that of a Secret that is read.
pub const PARENT_PREFIX: &str = "parent-";
/// The user whose rights to Secrets are by `resourceNames`.
pub const BY_NAME_USER: &str = "by-name";

/// The part of a [`Job`] that makes it an operator.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct OperatorJob {
    /// How many each parent has.
    pub children: usize,
    /// Reconciles only a few parents, as [`BY_NAME_USER`].
    pub by_name: bool,
}

/// The part of a [`Job`] that makes it one of the section `client`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ClientJob {
    PodGets,
    ConfigMapGets,
    /// With the number of objects that are reconciled.
    Tracking(usize),
}

/// A case of the section `queue`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scenario {
    /// The backlog comes as changes in one namespace, and the probes in another.
    Flood,
    /// The backlog is there at the start, in the namespace of the probes.
    Restart,
    /// All objects wait in the queue, and are then reconciled in no time.
    Keys,
}

/// The part of a [`Job`] that makes it one of the section `queue`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueJob {
    pub scenario: Scenario,
    pub objects: usize,
    pub probes: usize,
    pub concurrency: u16,
    pub milliseconds: u64,
}

/// An object at a version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Written {
    pub namespace: String,
    pub name: String,
    pub version: String,
}

/// What happens to a controller of Pods in one second.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Second {
    /// Each is read, and all Widgets are searched for its app.
    pub pods: Vec<Written>,
    pub widgets: Vec<Written>,
    /// The namespace and name of each Pod that is read because its requeue is due.
    pub requeued: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Does nothing, and so measures what the process holds, and what it did since its last answer.
    Hello,
    /// Waits until a brief pool has closed its idle connections.
    Rest,
    /// Starts the cache and waits until it is ready.
    Sync,
    /// Starts a controller with its cache, and waits until it has reconciled this many objects.
    Control(usize),
    /// Says how many objects are held, apart from the server's own in kube-system.
    Count,
    /// Gets every object by name, one at a time.
    Read,
    /// Lists all objects at once.
    Scan,
    /// Lists all objects this many times, on eight threads.
    Lists { count: usize, at_once: bool },
    /// Waits until this many objects are held, as [`Command::Count`] counts them.
    Hold(usize),
    /// Goes through all objects, in the way that takes the least memory.
    Iterate,
    /// Waits until the cache has a change, without reading it, and then times a list of all objects.
    Rescan(Written),
    /// Does a controller's reads, and lets the second pass.
    Second(Second),
    /// Lets this many seconds pass on a simulated clock.
    Pass(u64),
    /// Says what the cache itself takes its size to be.
    Health,
    /// Starts a cache of the Widgets of this many API groups, and waits until it is ready.
    SyncKinds(usize),
    /// Starts a cache of the metadata of every kind that discovery finds, and waits until it is ready.
    SyncEveryKind,
    /// Times the tree under [`TREE_TOP`].
    TimeTree,
    /// As [`Command::Sync`], and says after how long the first object could be shown.
    SyncShowingRows,
    /// Drops the cache and keeps the client, to see what its connections take.
    Drop,
    /// Waits until reads show an object at a version.
    Follow {
        namespace: String,
        name: String,
        version: String,
    },
    /// Changes the job's namespaces in place, and waits until they are ready.
    Cover(Vec<String>),
    /// Waits until reads serve this namespace.
    Await(String),
    /// Times `add_namespace`, with namespaces that come after the job's.
    TimeAdditions,
    /// Times reads of this many generated Pods.
    TimeReads(usize),
    /// Times gets while the server streams updates.
    TimeBusyGets(usize),
}

/// The Deployment whose tree is timed, and how many Pods that has.
pub const TREE_TOP: &str = "shop";
pub const TREE_PODS: usize = 10;

/// The API group of one of many kinds of Widgets.
pub fn numbered_group(number: usize) -> String {
    format!("g{number}.example.com")
}
