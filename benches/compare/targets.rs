//! The project's targets, and whether the medians meet them.

use crate::load::OBJECTS_PER_KIND;
use crate::operator::READ_ONE_IN;
use crate::protocol::Contender::{self, *};
use crate::results::Results;
use crate::sections::RELIST_CHANGES_ONE_IN;
use crate::table::markdown;
use crate::unit::Unit::{self, *};
use crate::workload::SECRET_ENTROPY;

const MB: f64 = 1e6;
const PEERS: &[Contender] = &[
    KubeRuntime,
    KubeRuntimeTuned,
    ControllerRuntime,
    ControllerRuntimeTuned,
];
const TWO_RECONCILES: f64 = 2.0 * crate::queue::RECONCILE.as_secs_f64();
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
            self.median(KubeRuntimeTuned, "reads", figure)?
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

    /// Our figure, as a multiple of the lower one of the two tuned peers.
    fn against_best(&self, case: &str, figure: &str) -> Option<f64> {
        let lead = |peer| self.lead(peer, case, figure);
        Some(
            lead(KubeRuntimeTuned)?
                .min(lead(ControllerRuntimeTuned)?)
                .recip(),
        )
    }

    /// Our figure as an operator, as a multiple of the lowest of these peers'.
    fn as_operator(&self, peers: &[Contender], figure: &str) -> Option<f64> {
        let mut leads = peers
            .iter()
            .map(|peer| self.lead(*peer, "operator", figure));
        leads.try_fold(0.0, |most, lead| Some(lead?.recip().max(most)))
    }

    /// The operator's heap, less the data of the Secrets that it reads, for each of its objects.
    fn heap_beside_bodies(&self) -> Option<Check> {
        let parents = self.objects("operator")?;
        let rest = self.ours("operator", "rotated.heap")? - parents * SECRET_ENTROPY as f64;
        Some(AtMost(rest / (parents * (READ_ONE_IN + 2) as f64), 200.0))
    }

    /// The most that is added to a figure between the first sync and a step, in any of these cases.
    fn added(&self, cases: &[&str], step: &str, figure: &str) -> Option<f64> {
        let at = |case, step| self.ours(case, &format!("{step}.{figure}"));
        let mut added = cases
            .iter()
            .map(|case| Some(at(case, step)? - at(case, "sync")?));
        added.try_fold(0.0, |most, added| Some(added?.max(most)))
    }

    fn peak_of_lists(&self, case: &str) -> Option<Check> {
        let peak = |case| self.ours(case, "full.peak_rss");
        Some(AtMost(peak(case)? / peak("lists-one")?, 1.3))
    }

    fn ready(&self, case: &str, limit: f64) -> Option<Check> {
        Some(AtMost(self.against_best(case, "sync.wall")?, limit))
    }

    fn server_cpu(&self, case: &str) -> Option<Check> {
        let lead = self.lead(ControllerRuntimeTuned, case, "sync.server_cpu")?;
        Some(AtMost(lead.recip(), 1.0))
    }

    fn left_in_buffers(&self, case: &str) -> Option<Check> {
        let heap = |step: &str| self.ours(case, &format!("{step}.heap"));
        Some(AtMost(heap("later")? - heap("sync")?, MB))
    }

    /// What reading everything once adds to the heap, in the worst case.
    fn left_by_reading(&self) -> Option<Check> {
        let cases = [
            "pods",
            "unrelated",
            "configmaps",
            "headline",
            "secrets",
            "widgets",
        ];
        Some(AtMost(self.added(&cases, "read", "heap")?, 256e3))
    }

    fn rescan_heap(&self, case: &str, ours: Contender, peer: Contender) -> Option<Check> {
        let heap = |who| self.median(who, case, "rescan.heap");
        Some(AtMost(heap(ours)? / heap(peer)?, 1.05))
    }

    fn after_rescans(&self, case: &str) -> Option<Check> {
        Some(AtMost(
            self.ours(case, "later.heap")? / self.ours(case, "sync.heap")?,
            1.1,
        ))
    }

    /// The heap after a step, less what the client holds on to when the cache is dropped.
    fn heap_beside_connections(&self, case: &str, step: &str) -> Option<f64> {
        Some(self.ours(case, &format!("{step}.heap"))? - self.ours(case, "client.heap")?)
    }

    /// By how much health is off, as a part of the counted heap, in the worst of these cases.
    fn health_error(&self, cases: &[&str]) -> Option<Check> {
        let mut errors = cases.iter().map(|case| {
            let counted = self.heap_beside_connections(case, "health")?;
            Some((self.ours(case, "health.bytes")? / counted - 1.0).abs())
        });
        Some(AtMost(
            errors.try_fold(0.0, |worst, error| Some(error?.max(worst)))?,
            0.15,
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
    Target("an operator: heap beside the data that it reads, for each object", Bytes, Results::heap_beside_bodies),
    Target("… heap, against the smaller full cache", Times, |r| Some(AtMost(r.as_operator(&[KubeRuntime, ControllerRuntime], "rotated.heap")?, 0.1))),
    Target("… gets for rotations", Count, |r| Some(AtMost(r.ours("operator", "rotated.requests")?, 0.0))),
    Target("… time until all are reconciled, against the best peer", Times, |r| Some(AtMost(r.as_operator(PEERS, "start.wall")?, 1.0))),
    Target("… the server's CPU for that", Times, |r| Some(AtMost(r.as_operator(PEERS, "start.server_cpu")?, 1.0))),
    Target("requests for 10,000 children after a restart", Count, |r| Some(AtMost(r.ours("children", "start.of_children")?, 500.0))),
    Target("time until 500 Secrets are followed by name", Seconds, |r| Some(AtMost(r.ours("by-name", "start.wall")? + r.ours("by-name", "followed.wall")?, 5.0))),
    Target("heap added by 1,000 large Secrets that nobody reads", Bytes, |r| Some(AtMost(r.added(&["flood-on-demand"], "full", "heap")?, MB))),
    Target("RSS left two minutes after lists", Bytes, |r| Some(AtMost(r.added(&["lists-one", "lists-in-turn", "lists-at-once"], "later", "rss")?, 20.0 * MB))),
    Target("… after mass deletes", Bytes, |r| Some(AtMost(r.added(&["flood-whole", "flood-on-demand"], "later", "rss")?, 20.0 * MB))),
    Target("peak RSS of ten lists in turn, against one", Times, |r| r.peak_of_lists("lists-in-turn")),
    Target("… at once", Times, |r| r.peak_of_lists("lists-at-once")),
    Target("anonymous RSS in the headline case, against tuned kube-runtime", Times, |r| Some(AtMost(r.lead(KubeRuntimeTuned, "headline-alone", "sync.anonymous")?.recip(), 1.0))),
    Target("CPU for ten minutes of a controller, against tuned controller-runtime", Times, |r| Some(AtMost(r.lead(ControllerRuntimeTuned, "steady", "steady.cpu")?.recip(), 2.0 / 3.0))),
    Target("time to ready on a busy runtime, against tuned kube-runtime", Times, |r| Some(AtMost(r.lead(KubeRuntimeTuned, "busy", "sync.wall")?.recip(), 1.0))),
    Target("every kind: heap, against the better peer", Times, |r| Some(AtMost(r.against_best("every-kind", "sync.heap")?, 0.2))),
    Target("… time to ready, against the quicker peer", Times, |r| r.ready("every-kind", 1.0)),
    Target("… with a dead APIService and a forbidden kind, against that", Times, |r| Some(AtMost(r.ours("every-kind-broken", "sync.wall")? / r.ours("every-kind", "sync.wall")?, 1.1))),
    Target("… a repeated tree, among 100,000 objects against 10,000", Times, |r| r.flat("tree", "tree.repeated")),
    Target("… requests in an idle hour, against controller-runtime", Times, |r| Some(AtMost(r.lead(ControllerRuntimeTuned, "idle", "hour.requests")?.recip(), 1.0))),
    Target("peak heap, first sync, real server", Bytes, |r| r.peak("pods", "sync")),
    Target("… first sync, paged", Bytes, |r| r.peak("events", "sync")),
    Target("… first sync, streaming", Bytes, |r| r.peak("events-streaming", "sync")),
    Target("… relist, paged", Bytes, |r| r.peak("events", "relist")),
    Target("… relist, streaming", Bytes, |r| r.peak("events-streaming", "relist")),
    Target("heap after 20 updates each, against a fresh sync", Times, |r| r.against_fresh("updated")),
    Target("… after a rollout", Times, |r| r.against_fresh("replaced")),
    Target("CPU for the first sync, against tuned kube-runtime", Times, |r| r.cpu_share(KubeRuntimeTuned, "pods", 0.25)),
    Target("… against tuned controller-runtime", Times, |r| r.cpu_share(ControllerRuntimeTuned, "pods", 0.5)),
    Target("time to ready, against the quicker tuned peer: Pods", Times, |r| r.ready("pods", 0.6)),
    Target("… ConfigMaps", Times, |r| r.ready("configmaps", 1.0)),
    Target("… Secrets", Times, |r| r.ready("secrets", 1.0)),
    Target("… custom resources", Times, |r| r.ready("widgets", 1.0)),
    Target("… headline case", Times, |r| r.ready("headline", 1.0)),
    Target("… 1,000 namespaces", Times, |r| r.ready("each-many", 1.0)),
    Target("the server's CPU, against tuned controller-runtime: Pods", Times, |r| r.server_cpu("pods")),
    Target("… a watch for each 100 Pods", Times, |r| r.server_cpu("pods-apart")),
    Target("… 2,000 Pods", Times, |r| r.server_cpu("streaming")),
    Target("… Pods that share no workload", Times, |r| r.server_cpu("unrelated")),
    Target("… ConfigMaps", Times, |r| r.server_cpu("configmaps")),
    Target("… Secrets", Times, |r| r.server_cpu("secrets")),
    Target("… custom resources", Times, |r| r.server_cpu("widgets")),
    Target("… 100 kinds", Times, |r| r.server_cpu("kinds")),
    Target("… headline case", Times, |r| r.server_cpu("headline")),
    Target("… 100 namespaces", Times, |r| r.server_cpu("each-few")),
    Target("… 1,000 namespaces", Times, |r| r.server_cpu("each-many")),
    Target("watch events a CPU second, against tuned kube-runtime", Times, |r| Some(AtLeast(r.lead(KubeRuntimeTuned, "events", "events.cpu")?, 3.0))),
    Target("speed of a decoded get, against `Store::get` by names", Times, |r| Some(AtLeast(r.lead(KubeRuntimeTuned, "reads", "quiet.get")?, 2.0))),
    Target("… against a prebuilt `ObjectRef`", Times, |r| Some(AtLeast(r.lead(KubeRuntimeTuned, "reads", "quiet.get_prebuilt")?, 2.0))),
    Target("… by names, beside a busy writer", Times, |r| Some(AtLeast(r.lead(KubeRuntimeTuned, "reads", "busy.get")?, 2.0))),
    Target("… prebuilt, beside a busy writer", Times, |r| Some(AtLeast(r.lead(KubeRuntimeTuned, "reads", "busy.get_prebuilt")?, 2.0))),
    Target("… allocations", Count, |r| Some(AtMost(r.ours("reads", "quiet.get_allocations")?.max(r.ours("reads", "busy.get_allocations")?), 0.0))),
    Target("first get of a packed Pod, against a plain decode", Times, |r| Some(AtMost(r.ours("reads", "quiet.first_get")? / r.ours("reads", "quiet.plain_decode")?, 1.15))),
    Target("speed of one namespace, decoded, against tuned kube-runtime", Times, |r| r.decoded_query("quiet.namespace")),
    Target("… one label value", Times, |r| r.decoded_query("quiet.label")),
    Target("speed of a mapper's scan, against `Store::state`", Times, |r| Some(AtLeast(r.lead(KubeRuntimeTuned, "reads", "quiet.mapper")?, 1.0))),
    Target("longest hold of a worker in a burst, CPU time", Seconds, |r| r.hold_with_one_feed("cpu")),
    Target("… wall time", Seconds, |r| r.hold_with_one_feed("wall")),
    Target("… CPU time, with nine feeds", Seconds, |r| r.hold_in("burst-feeds")),
    Target("… and an index function", Seconds, |r| r.hold_in("burst-index")),
    Target("… and live changes", Seconds, |r| r.hold_in("burst-live")),
    Target("speed of a repeated `at` query, against a filter", Times, |r| Some(AtLeast(r.lead(KubeRuntimeTuned, "reads", "quiet.at")?, 20.0))),
    Target("heap added by reading everything once, at worst", Bytes, Results::left_by_reading),
    Target("… heap then, against the best peer: headline case", Times, |r| Some(AtMost(r.against_best("headline", "read.heap")?, 0.5))),
    Target("… ConfigMaps", Times, |r| Some(AtMost(r.against_best("configmaps", "read.heap")?, 0.5))),
    Target("… custom resources", Times, |r| Some(AtMost(r.against_best("widgets", "read.heap")?, 0.5))),
    Target("a repeated list of Pods, against `Store::state`", Times, |r| Some(AtMost(r.lead(KubeRuntimeTuned, "rescan-pods", "rescan.list")?.recip(), 2.0))),
    Target("… heap meanwhile, against kube-runtime", Times, |r| r.rescan_heap("rescan-pods", KubeCache, KubeRuntime)),
    Target("… both without `managedFields`", Times, |r| r.rescan_heap("rescan-pods", KubeCacheTuned, KubeRuntimeTuned)),
    Target("… two minutes later, against the heap at rest", Times, |r| r.after_rescans("rescan-pods")),
    Target("a repeated list of custom resources, against `Store::state`", Times, |r| Some(AtMost(r.lead(KubeRuntimeTuned, "rescan-widgets", "rescan.list")?.recip(), 2.0))),
    Target("… heap meanwhile, against kube-runtime", Times, |r| r.rescan_heap("rescan-widgets", KubeCache, KubeRuntime)),
    Target("… both without `managedFields`", Times, |r| r.rescan_heap("rescan-widgets", KubeCacheTuned, KubeRuntimeTuned)),
    Target("… two minutes later, against the heap at rest", Times, |r| r.after_rescans("rescan-widgets")),
    Target("one pass of `iter()` over 100,000 Pods: heap added", Bytes, |r| Some(AtMost(r.ours("large", "iterate.peak_heap")? - r.ours("large", "sync.heap")?, 2.0 * MB))),
    Target("heap of a controller, for each Pod", Bytes, |r| Some(AtMost(r.each("controller", "control.heap")?, 3000.0))),
    Target("a kind of 3 objects, beside its connection", Bytes, |r| Some(AtMost(r.heap_beside_connections("kinds", "rest")? / r.objects("kinds")? * OBJECTS_PER_KIND as f64, 16e3))),
    Target("error of health's bytes, after reading everything", Percent, |r| r.health_error(&["pods", "unrelated", "configmaps", "headline", "secrets", "widgets"])),
    Target("… with lists decoded, and with indexes", Percent, |r| r.health_error(&["rescan-pods", "rescan-widgets", "steady", "reads"])),
    Target("… with many kinds or namespaces", Percent, |r| r.health_error(&["kinds", "each-many", "single-many"])),
    Target("a watch for each: heap a namespace, 1,000 against 100", Times, |r| r.growth("each-few", "each-many", "sync.heap")),
    Target("… time to ready a namespace", Times, |r| r.growth("each-few", "each-many", "sync.wall")),
    Target("… connections at 1,000", Count, |r| Some(AtMost(r.ours("each-many", "sync.connections")?, 12.0))),
    Target("… heap a namespace at 1,000", Bytes, |r| Some(AtMost(r.each("each-many", "sync.heap")?, 10e3))),
    Target("… connections for 10 kinds, under `ulimit -n 256`", Count, |r| Some(AtMost(r.ours("ten-kinds", "sync.connections")?, 256.0))),
    Target("heap left by a large Secret in each of 100 watches", Bytes, |r| r.left_in_buffers("buffers")),
    Target("… with kube's HTTP/1.1 client", Bytes, |r| r.left_in_buffers("buffers-http1")),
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
    Target("Pods in the largest of 2 or 4 replicas, against an even share", Times, |r| Some(AtMost(r.ours("shards", "2.largest")?.max(r.ours("shards", "4.largest")?), 1.3))),
    Target("namespaces that a fifth replica moves", Percent, |r| Some(AtMost(r.ours("shards", "5.moved")?, 0.3))),
    Target("wait of a quiet tenant in a flood, 99th percentile", Seconds, |r| Some(AtMost(r.ours("queue-flood", "wait_p99")?, TWO_RECONCILES))),
    Target("… of a new object after a restart", Seconds, |r| Some(AtMost(r.ours("queue-restart", "wait_p99")?, TWO_RECONCILES))),
    Target("CPU for each key, 100,000 against 10,000", Times, |r| r.growth("queue-few", "queue-many", "keys_cpu")),
    Target("heap for a queued key", Bytes, |r| Some(AtMost(r.each("queue-few", "keys_heap")?.max(r.each("queue-many", "keys_heap")?), 300.0))),
    Target("a get of a Pod by the cached client, against a decode", Times, |r| Some(AtMost(r.ours("client-pods", "client_get")? / r.ours("client-pods", "client_decode")?, 1.5))),
    Target("… of a ConfigMap", Times, |r| Some(AtMost(r.ours("client-configmaps", "client_get")? / r.ours("client-configmaps", "client_decode")?, 1.5))),
    Target("heap for a tracked read, at 100,000 objects", Bytes, |r| Some(AtMost(r.ours("client-many", "tracked_read")?, 100.0))),
    Target("CPU for an event, 100,000 tracked objects against 10,000", Times, |r| r.flat("client", "tracked_event")),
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
