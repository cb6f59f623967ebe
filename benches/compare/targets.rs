//! The project's targets, and whether the medians meet them.

use crate::protocol::Contender::{self, *};
use crate::results::Results;
use crate::sections::RELIST_CHANGES_ONE_IN;
use crate::table::markdown;
use crate::unit::Unit::{self, *};
use crate::workload::SECRET_ENTROPY;

const MB: f64 = 1e6;
const TWO_RECONCILES: f64 = 2.0 * crate::queue::RECONCILE.as_secs_f64();
/// The default budget of the decoded set.
const DECODED_SET: f64 = 16.0 * 1024.0 * 1024.0;
/// Growth counts as linear while the cost of each item rises by no more than this.
const LINEAR: f64 = 1.25;

/// A measured figure and its limit.
enum Check {
    AtMost(f64, f64),
    AtLeast(f64, f64),
}
use Check::*;

struct Target(&'static str, Unit, fn(&Results) -> Option<Check>);

impl Results {
    fn median(&self, contender: Contender, case: &str, figure: &str) -> Option<f64> {
        Some(self.case(case)?.summary(contender, figure)?.median)
    }

    fn ours(&self, case: &str, figure: &str) -> Option<f64> {
        self.median(KubeCache, case, figure)
    }

    fn objects(&self, case: &str) -> Option<f64> {
        Some(self.case(case)?.objects as f64)
    }

    fn each(&self, case: &str, figure: &str) -> Option<f64> {
        Some(self.ours(case, figure)? / self.objects(case)?)
    }

    /// How many times our figure fits into a peer's.
    fn lead(&self, peer: Contender, case: &str, figure: &str) -> Option<f64> {
        Some(self.median(peer, case, figure)? / self.ours(case, figure)?)
    }

    fn cpu_share(&self, peer: Contender, case: &str, limit: f64) -> Option<Check> {
        Some(AtMost(self.lead(peer, case, "sync.cpu")?.recip(), limit))
    }

    fn growth(&self, small: &str, large: &str, figure: &str) -> Option<Check> {
        Some(AtMost(
            self.each(large, figure)? / self.each(small, figure)?,
            LINEAR,
        ))
    }

    /// The cost of one change must not follow the size of the cache.
    fn flat(&self, cases: &str, figure: &str) -> Option<Check> {
        let cost = |size| self.ours(&format!("{cases}-{size}"), figure);
        Some(AtMost(cost("many")? / cost("few")?, LINEAR))
    }

    fn peak(&self, case: &str, step: &str) -> Option<Check> {
        let at_rest = self.ours(case, "sync.heap")?;
        let changed = if step == "relist" {
            at_rest / RELIST_CHANGES_ONE_IN as f64
        } else {
            0.0
        };
        Some(AtMost(
            self.ours(case, &format!("{step}.peak_heap"))?,
            1.1 * at_rest + 4.0 * MB + changed,
        ))
    }

    fn against_fresh(&self, step: &str) -> Option<Check> {
        let heap = |step: &str| self.ours("churn", &format!("{step}.heap"));
        Some(AtMost(heap(step)? / heap(&format!("{step}-fresh"))?, 1.2))
    }

    fn decoded_query(&self, figure: &str) -> Option<Check> {
        Some(AtLeast(
            self.median(KubeRuntime, "reads", figure)?
                / self.median(KubeCacheDecoded, "reads", figure)?,
            10.0,
        ))
    }

    fn hold_with_one_feed(&self, clock: &str) -> Option<Check> {
        let steps = [
            ("burst", "sync"),
            ("burst", "relist"),
            ("burst", "events"),
            ("burst-streaming", "sync"),
        ];
        self.longest_hold(&steps, clock)
    }

    fn hold_in(&self, case: &str) -> Option<Check> {
        self.longest_hold(
            &["sync", "relist", "events"].map(|step| (case, step)),
            "cpu",
        )
    }

    fn longest_hold(&self, steps: &[(&str, &str)], clock: &str) -> Option<Check> {
        let mut holds = steps
            .iter()
            .map(|(case, step)| self.ours(case, &format!("{step}.hold_{clock}")));
        Some(AtMost(
            holds.try_fold(0.0, |longest, hold| Some(hold?.max(longest)))?,
            0.010,
        ))
    }

    /// What is left once namespaces have come and gone, in the worse of the two watch modes.
    fn left_over(&self, figure: &str, limit: f64) -> Option<Check> {
        let left = |case| {
            Some(
                self.ours(case, &format!("after.{figure}"))?
                    - self.ours(case, &format!("before.{figure}"))?,
            )
        };
        Some(AtMost(
            left("each-come-and-go")?.max(left("single-come-and-go")?),
            limit,
        ))
    }
}

#[rustfmt::skip]
const TARGETS: &[Target] = &[
    Target("heap at rest, a Pod", Bytes, |r| Some(AtMost(r.each("pods", "sync.heap")?, 1000.0))),
    Target("… under tuned kube-runtime", Times, |r| Some(AtLeast(r.lead(KubeRuntimeTuned, "pods", "sync.heap")?, 25.0))),
    Target("… under tuned controller-runtime", Times, |r| Some(AtLeast(r.lead(ControllerRuntimeTuned, "pods", "sync.heap")?, 10.0))),
    Target("1,000,000 Pods: peak RSS", Bytes, |r| Some(AtMost(r.ours("million", "sync.peak_rss")?, 1e9))),
    Target("… heap a Pod, against 10,000", Times, |r| r.growth("events", "million", "sync.heap")),
    Target("… CPU a Pod, against 10,000", Times, |r| r.growth("events", "million", "sync.cpu")),
    Target("… time a Pod, against 10,000", Times, |r| r.growth("events", "million", "sync.wall")),
    Target("random Secrets: heap beyond the entropy, each", Bytes, |r| Some(AtMost(r.each("secrets", "sync.heap")? - SECRET_ENTROPY as f64, 400.0))),
    Target("peak heap, first sync, real server", Bytes, |r| r.peak("pods", "sync")),
    Target("… first sync, paged", Bytes, |r| r.peak("events", "sync")),
    Target("… first sync, streaming", Bytes, |r| r.peak("events-streaming", "sync")),
    Target("… relist, paged", Bytes, |r| r.peak("events", "relist")),
    Target("… relist, streaming", Bytes, |r| r.peak("events-streaming", "relist")),
    Target("heap after 20 updates each, against a fresh sync", Times, |r| r.against_fresh("updated")),
    Target("… after a rollout", Times, |r| r.against_fresh("replaced")),
    Target("CPU for the first sync, against kube-runtime", Times, |r| r.cpu_share(KubeRuntime, "pods", 0.25)),
    Target("… against controller-runtime", Times, |r| r.cpu_share(ControllerRuntime, "pods", 0.5)),
    Target("watch events a CPU second, against kube-runtime", Times, |r| Some(AtLeast(r.lead(KubeRuntime, "events", "events.cpu")?, 3.0))),
    Target("speed of a decoded get, against `Store::get` by names", Times, |r| Some(AtLeast(r.lead(KubeRuntime, "reads", "quiet.get")?, 2.0))),
    Target("… against a prebuilt `ObjectRef`", Times, |r| Some(AtLeast(r.lead(KubeRuntime, "reads", "quiet.get_prebuilt")?, 2.0))),
    Target("… by names, beside a busy writer", Times, |r| Some(AtLeast(r.lead(KubeRuntime, "reads", "busy.get")?, 2.0))),
    Target("… prebuilt, beside a busy writer", Times, |r| Some(AtLeast(r.lead(KubeRuntime, "reads", "busy.get_prebuilt")?, 2.0))),
    Target("… allocations", Count, |r| Some(AtMost(r.ours("reads", "quiet.get_allocations")?.max(r.ours("reads", "busy.get_allocations")?), 0.0))),
    Target("first get of a packed Pod, against a plain decode", Times, |r| Some(AtMost(r.ours("reads", "quiet.first_get")? / r.ours("reads", "quiet.plain_decode")?, 1.15))),
    Target("speed of one namespace, decoded, against kube-runtime", Times, |r| r.decoded_query("quiet.namespace")),
    Target("… one label value", Times, |r| r.decoded_query("quiet.label")),
    Target("speed of a mapper's scan, against `Store::state`", Times, |r| Some(AtLeast(r.lead(KubeRuntime, "reads", "quiet.mapper")?, 1.0))),
    Target("longest hold of a worker in a burst, CPU time", Seconds, |r| r.hold_with_one_feed("cpu")),
    Target("… wall time", Seconds, |r| r.hold_with_one_feed("wall")),
    Target("… CPU time, with nine feeds", Seconds, |r| r.hold_in("burst-feeds")),
    Target("… and an index function", Seconds, |r| r.hold_in("burst-index")),
    Target("… and live changes", Seconds, |r| r.hold_in("burst-live")),
    Target("heap after reading every Pod", Bytes, |r| Some(AtMost(r.ours("pods", "read.heap")?, 1.3 * r.ours("pods", "sync.heap")? + 4.0 * MB + DECODED_SET))),
    Target("heap of a controller over the Pods", Bytes, |r| Some(AtMost(r.ours("controller", "control.heap")?, 3000.0 * r.objects("controller")? + DECODED_SET))),
    Target("a watch for each: heap a namespace, 1,000 against 100", Times, |r| r.growth("each-few", "each-many", "sync.heap")),
    Target("… time to ready a namespace", Times, |r| r.growth("each-few", "each-many", "sync.wall")),
    Target("single watch: heap a namespace, 1,000 against 100", Times, |r| r.growth("single-few", "single-many", "sync.heap")),
    Target("… time to ready a namespace", Times, |r| r.growth("single-few", "single-many", "sync.wall")),
    Target("… connections at 1,000", Count, |r| Some(AtMost(r.ours("single-many", "sync.connections")?, 1.0))),
    Target("… heap a namespace at 1,000", Bytes, |r| Some(AtMost(r.each("single-many", "sync.heap")?, 4000.0))),
    Target("left after 1,000 namespaces came and went: heap", Bytes, |r| r.left_over("heap", 0.1 * MB)),
    Target("… tasks", Count, |r| r.left_over("tasks", 0.0)),
    Target("… connections", Count, |r| r.left_over("connections", 0.0)),
    Target("CPU for one `add_namespace`, at 3,000 against 300", Times, |r| r.flat("add", "add.cpu_each")),
    Target("… under a single watch", Times, |r| r.flat("add-single", "add.cpu_each")),
    Target("CPU for a Namespace event, 2,000 selected against 200", Times, |r| r.flat("selected", "selected.cpu")),
    Target("… of one that is not selected", Times, |r| r.flat("selected", "unselected.cpu")),
    Target("wait of a quiet tenant in a flood, 99th percentile", Seconds, |r| Some(AtMost(r.ours("queue-flood", "wait_p99")?, TWO_RECONCILES))),
    Target("… of a new object after a restart", Seconds, |r| Some(AtMost(r.ours("queue-restart", "wait_p99")?, TWO_RECONCILES))),
    Target("CPU for each key, 100,000 against 10,000", Times, |r| r.growth("queue-few", "queue-many", "keys_cpu")),
    Target("heap for a queued key", Bytes, |r| Some(AtMost(r.each("queue-few", "keys_heap")?.max(r.each("queue-many", "keys_heap")?), 300.0))),
];

pub fn table(results: &Results) -> String {
    let mut lines = vec![
        ["", "measured", "target", "result"]
            .map(String::from)
            .to_vec(),
    ];
    for Target(title, unit, check) in TARGETS {
        let judged = |measured, bound: &str, limit, met| {
            let verdict = if met { "met" } else { "**missed**" };
            [
                unit.show(measured),
                format!("{bound} {}", unit.show(limit)),
                verdict.into(),
            ]
        };
        let cells = match check(results) {
            Some(AtMost(measured, limit)) => judged(measured, "at most", limit, measured <= limit),
            Some(AtLeast(measured, limit)) => {
                judged(measured, "at least", limit, measured >= limit)
            }
            None => ["", "", "not run"].map(String::from),
        };
        lines.push([title.to_string()].into_iter().chain(cells).collect());
    }
    markdown(&lines)
}

/// Whether every target has its figures.
pub fn all_measured(results: &Results) -> bool {
    TARGETS
        .iter()
        .all(|Target(_, _, check)| check(results).is_some())
}
