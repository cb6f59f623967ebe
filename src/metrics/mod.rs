//! Exports a cache's [health](crate::Health), and the stats of its controllers, through the
//! [`metrics`] crate.
//!
//! This module needs the feature `metrics`. The manual [lists the series](crate::guide::metrics).
//! A `Manager` serves them by itself. Without one, install any recorder,
//! such as `metrics-exporter-prometheus`, and then:
//!
//! ```no_run
//! # fn example(cache: &kube_cache::Cache) {
//! tokio::spawn(kube_cache::metrics::Metrics::new(cache).run());
//! # }
//! ```

mod labels;

use std::{collections::HashMap, fmt, time::Duration};

use metrics::{Gauge, Key, Label, Level, Metadata, Recorder, Unit};

pub use self::labels::LabelError;
use crate::{BranchHealth, Cache, Health, KindHealth, Scope, State, cache::hooks::WeakCache};

const INTERVAL: Duration = Duration::from_secs(5);
const ORIGIN: Metadata<'_> = Metadata::new(module_path!(), Level::INFO, Some(module_path!()));
const STATES: [State; 5] = [
    State::Syncing,
    State::Ready,
    State::Stale,
    State::Failed,
    State::Waiting,
];

/// Gauges, by their name and labels.
type Gauges = HashMap<(&'static str, Vec<Label>), Gauge>;

struct Series {
    name: &'static str,
    unit: Option<Unit>,
    help: &'static str,
}

macro_rules! series {
    ($name:literal, $unit:expr, $help:literal) => {
        Series {
            name: concat!("kube_cache_", $name),
            unit: $unit,
            help: $help,
        }
    };
}

// These modules use the macro, so they must be declared after it.
#[cfg(feature = "client")]
mod client;
#[cfg(feature = "controller")]
mod controllers;

const BYTES: Option<Unit> = Some(Unit::Bytes);

const READY: Series = series!(
    "ready",
    None,
    "1 if every branch can be read or waits for an optional kind, else 0."
);
const SERVING: Series = series!(
    "serving",
    None,
    "1 if the cache is ready apart from single namespaces, else 0."
);
const DECODED: Series = series!("decoded_bytes", BYTES, "Estimated size of the decoded set.");
const BRANCHES: Series = series!("branches", None, "Branches in each state.");
const OBJECTS: Series = series!("objects", None, "Objects that are cached.");
const PACKED: Series = series!(
    "packed_bytes",
    BYTES,
    "Memory that the packed objects take."
);
const JSON: Series = series!("json_bytes", BYTES, "Size of the cached objects as JSON.");
const STALE: Series = series!(
    "stale_seconds",
    Some(Unit::Seconds),
    "Longest time that a stale branch has been out of touch."
);
const GAUGES: [Series; 8] = [
    READY, SERVING, DECODED, BRANCHES, OBJECTS, PACKED, JSON, STALE,
];

/// Counters are split only by kind, since branches may share a watch, whose counts cannot be
/// divided between them.
const COUNTERS: [Series; 5] = [
    series!(
        "watch_events_total",
        None,
        "Events that the watches have received."
    ),
    series!(
        "relists_total",
        None,
        "Full lists that the watches have made after their first."
    ),
    series!(
        "decoded_hits_total",
        None,
        "Objects that were read from the decoded set."
    ),
    series!(
        "decoded_misses_total",
        None,
        "Objects that had to be decoded."
    ),
    series!(
        "left_out_total",
        None,
        "Times that a store view left something out of an answer."
    ),
];

/// Returns a kind's counts, in the order of [`COUNTERS`].
fn counts(kind: &KindHealth) -> [u64; COUNTERS.len()] {
    [
        kind.events,
        kind.relists,
        kind.hits,
        kind.misses,
        kind.left_out,
    ]
}

/// Records the health of one cache. It does not keep the cache running.
///
/// The gauges of a branch or a kind that is removed go to zero, and so do all when this is dropped.
///
/// Those gauges are not written again, but the `metrics` crate cannot remove a series.
///
/// Counters never go down, even when the config changes. A watch that several branches share counts
/// once. Only `kube_cache_packed_bytes` takes in branches that were opened at run time.
/// `kube_cache_stale_seconds` is 0 if no branch is stale. The counters of cached clients appear for
/// each kind that one has been asked for, with reasons such as `write` or `kind_not_cached`.
#[must_use = "it records nothing unless it is run"]
pub struct Metrics {
    cache: WeakCache,
    labels: Vec<Label>,
    /// The name of the label for the namespace, if series are split by namespace.
    namespace_label: Option<String>,
    #[cfg(feature = "controller")]
    controllers: Vec<controllers::Watched>,
    #[cfg(feature = "client")]
    requests: client::Requests,
    /// The gauges that were set last time.
    gauges: Gauges,
    /// What the cache counted last time, by kind. A removed kind may come back with its counts.
    counted: HashMap<String, [u64; COUNTERS.len()]>,
}

impl Metrics {
    /// Prepares to record the health of `cache`, with a series for each kind.
    /// [`per_namespace`](Self::per_namespace) splits them further.
    pub fn new(cache: &Cache) -> Self {
        Self {
            cache: cache.downgrade(),
            labels: Vec::new(),
            namespace_label: None,
            #[cfg(feature = "controller")]
            controllers: Vec::new(),
            #[cfg(feature = "client")]
            requests: client::Requests::of(cache),
            gauges: HashMap::new(),
            counted: HashMap::new(),
        }
    }

    /// Gives the gauges of branches a `namespace` label. That makes nine series for each branch.
    ///
    /// Prometheus puts the scraped Pod's namespace into a label of that name, and renames ours to
    /// `exported_namespace`. [`per_namespace_as`](Self::per_namespace_as) avoids that.
    pub fn per_namespace(mut self) -> Self {
        self.namespace_label = Some("namespace".into());
        self
    }

    /// As [`per_namespace`](Self::per_namespace), with another name for the label, such as `tenant`.
    ///
    /// The label's value is the branch's namespace. It is `*` for a branch across namespaces, and
    /// empty for a cluster-scoped kind or while the namespaces are not known yet. Counters do not
    /// get the label, since the counts of a shared watch cannot be split.
    ///
    /// A controller's count of the objects that are held back gets the label too. Each reason but
    /// `other_replica`, which only [replicas](crate::guide::replicas) have, always has a series in
    /// which the label is empty, so that an alert has something to go by. That series counts
    /// cluster-scoped objects, and is otherwise 0.
    ///
    /// # Errors
    ///
    /// [`LabelError::Invalid`] if Prometheus does not take the name, and [`LabelError::Taken`] if
    /// the series have such a label already: `cache`, `controller`, `kind`, `reason` or `state`.
    pub fn per_namespace_as(mut self, label: impl Into<String>) -> Result<Self, LabelError> {
        self.namespace_label = Some(labels::check(label.into())?);
        Ok(self)
    }

    /// Gives every series the label `cache`, which tells the caches of one process apart.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.labels = vec![Label::new("cache", name.into())];
        self
    }

    /// Records now and then every five seconds, until the cache is dropped.
    pub async fn run(mut self) {
        while self.record() {
            tokio::time::sleep(INTERVAL).await;
        }
    }

    /// Records once, for example just before a scrape is answered. Returns `false` if the cache was
    /// dropped.
    pub fn record(&mut self) -> bool {
        let Some(health) = self.cache.upgrade().map(|cache| cache.health()) else {
            self.replace_gauges(HashMap::new());
            return false;
        };
        metrics::with_recorder(|recorder| {
            describe(recorder);
            let mut gauges = HashMap::new();
            self.set_gauges(recorder, &mut gauges, &health);
            #[cfg(feature = "controller")]
            self.record_controllers(recorder, &mut gauges);
            self.replace_gauges(gauges);
            #[cfg(feature = "client")]
            self.record_requests(recorder);
            for kind in health.kinds.iter().filter(|kind| !kind.opened) {
                self.count(recorder, kind);
            }
        });
        true
    }

    fn key(&self, series: &Series, labels: &[Label]) -> Key {
        Key::from_parts(series.name, [&self.labels, labels].concat())
    }

    fn labels_of(&self, branch: &BranchHealth) -> Vec<Label> {
        let namespace = match &branch.scope {
            Scope::Namespace(name) => name,
            Scope::OtherNamespaces => "*",
            Scope::Cluster | Scope::Undecided => "",
        };
        let mut labels = vec![Label::new("kind", branch.kind.clone())];
        labels.extend(self.label_for(namespace));
        labels
    }

    fn label_for(&self, namespace: &str) -> Option<Label> {
        let key = self.namespace_label.clone()?;
        Some(Label::new(key, namespace.to_owned()))
    }

    fn set_gauge(
        &self,
        recorder: &dyn Recorder,
        gauges: &mut Gauges,
        series: &Series,
        labels: &[Label],
        value: f64,
    ) {
        let gauge = recorder.register_gauge(&self.key(series, labels), &ORIGIN);
        gauge.set(value);
        gauges.insert((series.name, labels.to_vec()), gauge);
    }

    fn set_gauges(&self, recorder: &dyn Recorder, gauges: &mut Gauges, health: &Health) {
        let mut set = |series: Series, labels: &[Label], value: f64| {
            self.set_gauge(recorder, gauges, &series, labels, value);
        };
        set(READY, &[], u8::from(health.is_ready()).into());
        set(SERVING, &[], u8::from(health.is_serving()).into());
        set(DECODED, &[], health.decoded_bytes as f64);

        let mut groups = HashMap::<_, Vec<_>>::new();
        for branch in &health.branches {
            groups
                .entry(self.labels_of(branch))
                .or_default()
                .push(branch);
        }
        for (labels, mut branches) in groups {
            let bytes: usize = branches.iter().map(|branch| branch.bytes).sum();
            set(PACKED, &labels, bytes as f64);
            branches.retain(|branch| !branch.opened);
            let sum =
                |of: fn(&BranchHealth) -> usize| branches.iter().copied().map(of).sum::<usize>();
            set(OBJECTS, &labels, sum(|branch| branch.objects) as f64);

            set(JSON, &labels, sum(|branch| branch.json_bytes) as f64);
            let in_state = |state| branches.iter().filter(move |branch| branch.state == state);
            let stale = in_state(State::Stale).filter_map(|branch| branch.since.elapsed().ok());
            set(
                STALE,
                &labels,
                stale.max().unwrap_or_default().as_secs_f64(),
            );
            for state in STATES {
                let labels = [&labels[..], &[Label::new("state", state.to_string())]].concat();
                set(BRANCHES, &labels, in_state(state).count() as f64);
            }
        }
    }

    /// A series cannot be taken back from a recorder, so one that has ended is left at zero.
    fn replace_gauges(&mut self, gauges: Gauges) {
        for (key, gauge) in std::mem::replace(&mut self.gauges, gauges) {
            if !self.gauges.contains_key(&key) {
                gauge.set(0.0);
            }
        }
    }

    fn count(&mut self, recorder: &dyn Recorder, kind: &KindHealth) {
        let now = counts(kind);
        let before = self.counted.insert(kind.kind.clone(), now);
        // A kind that was removed and added again may also have started afresh.
        let before = before.filter(|before| before.iter().zip(&now).all(|(then, now)| then <= now));
        let labels = [Label::new("kind", kind.kind.clone())];
        for ((series, now), then) in COUNTERS.iter().zip(now).zip(before.unwrap_or_default()) {
            let counter = recorder.register_counter(&self.key(series, &labels), &ORIGIN);
            counter.increment(now - then);
        }
    }
}

/// Gives the recorder each series' help text. This is done on every pass, since the recorder may be
/// installed after the first.
fn describe(recorder: &dyn Recorder) {
    for Series { name, unit, help } in GAUGES {
        recorder.describe_gauge(name.into(), unit, help.into());
    }
    for Series { name, unit, help } in COUNTERS {
        recorder.describe_counter(name.into(), unit, help.into());
    }
}

impl Drop for Metrics {
    fn drop(&mut self) {
        self.replace_gauges(HashMap::new());
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics")
            .field("labels", &self.labels)
            .field("namespace_label", &self.namespace_label)
            .finish_non_exhaustive()
    }
}
