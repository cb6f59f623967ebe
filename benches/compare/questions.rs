//! The small tables of `docs/benchmarks.md`. Each answers one question, and has no blank cell.

use anyhow::{Context, Result};

use crate::protocol::Contender::{self, *};
use crate::results::Results;
use crate::table::{cell, markdown};

pub enum Table {
    /// A column for each contender. A row is a title, a case and a figure.
    Contenders(&'static [Contender], &'static [[&'static str; 3]]),
    /// Only kube-cache. A column is a title and a figure, and a row is a title and a case.
    Alone(&'static [[&'static str; 2]], &'static [[&'static str; 2]]),
}

use Table::{Alone, Contenders};

const TUNED: &[Contender] = &[KubeCache, KubeRuntimeTuned, ControllerRuntimeTuned];
const RUST: &[Contender] = &[KubeCache, KubeRuntimeTuned];
const HEADLINE: &str = "345 selected ConfigMaps";

/// One figure of a first sync, for each workload.
macro_rules! workloads {
    ($figure:literal $(, $more:expr)*) => {
        Contenders(TUNED, &[
            ["10,000 Pods", "pods", $figure],
            ["the same, a watch for each of 100 namespaces", "pods-apart", $figure],
            ["2,000 Pods that share no workload", "unrelated", $figure],
            ["5,000 ConfigMaps", "configmaps", $figure],
            [HEADLINE, "headline", $figure],
            ["5,000 Secrets", "secrets", $figure],
            ["2,000 custom resources", "widgets", $figure],
            $($more),*
        ])
    };
}

/// Each with the name that marks its place in the page.
#[rustfmt::skip]
pub const TABLES: &[(&str, Table)] = &[
    ("summary", Contenders(TUNED, &[
        ["heap after ten minutes of a controller", "steady", "steady.heap"],
        ["CPU for those ten minutes", "steady", "steady.cpu"],
        ["heap of 10,000 Pods, each read once", "pods", "read.heap"],
        ["heap of 5,000 Secrets, each read once", "secrets", "read.heap"],
        ["heap while all the Pods are listed on every event", "rescan-pods", "rescan.heap"],
        ["time to ready, 10,000 Pods", "pods", "sync.wall"],
        ["time to ready, 1,000 namespaces", "each-many", "sync.wall"],
        ["a repeated get", "reads", "quiet.get"],
        ["the first get of a Pod", "reads", "quiet.first_get"],
    ])),
    ("heap", workloads!("sync.heap")),
    ("rss", workloads!("sync.peak_rss")),
    ("alone", Contenders(TUNED, &[[HEADLINE, "headline-alone", "sync.anonymous"]])),
    ("operator", Contenders(&[KubeCache, KubeRuntime, KubeRuntimeTuned, ControllerRuntime, ControllerRuntimeTuned], &[
        ["time until all are reconciled", "operator", "start.wall"],
        ["… the server's CPU for that", "operator", "start.server_cpu"],
        ["… gets and lists for that", "operator", "start.requests"],
        ["… heap then", "operator", "start.heap"],
        ["gets for 500 rotations", "operator", "rotated.requests"],
        ["… heap then", "operator", "rotated.heap"],
        ["… anonymous RSS", "operator", "rotated.anonymous"],
    ])),
    ("children", Alone(
        &[["time until all are reconciled", "start.wall"], ["gets and lists of children", "start.of_children"]],
        &[["10,000 children of 2,000 parents", "children"]],
    )),
    ("by-name", Alone(
        &[["time until all are reconciled", "start.wall"], ["gets for 500 rotations", "rotated.requests"], ["time until no watch is left", "left.wall"]],
        &[["500 Secrets by `resourceNames`", "by-name"]],
    )),
    ("returned", Alone(
        &[["anonymous RSS before", "sync.anonymous"], ["peak RSS", "full.peak_rss"], ["anonymous RSS two minutes after", "later.anonymous"]],
        &[["one list of 30,000 Pods", "lists-one"], ["ten lists on eight threads, in turn", "lists-in-turn"], ["… at once", "lists-at-once"], ["1,000 Secrets of 500 KB come and go", "flood-whole"], ["… on demand", "flood-on-demand"]],
    )),
    ("steady", Contenders(&[KubeCache, KubeCacheTuned, KubeRuntimeTuned, ControllerRuntimeTuned], &[
        ["heap at the start", "steady", "sync.heap"],
        ["heap at the end", "steady", "steady.heap"],
        ["peak RSS", "steady", "steady.peak_rss"],
        ["CPU", "steady", "steady.cpu"],
    ])),
    ("rescans", Contenders(&[KubeCache, KubeCacheTuned, KubeRuntimeTuned, ControllerRuntimeTuned], &[
        ["10,000 Pods: a list", "rescan-pods", "rescan.list"],
        ["… heap meanwhile", "rescan-pods", "rescan.heap"],
        ["… heap two minutes later", "rescan-pods", "later.heap"],
        ["2,000 large custom resources: a list", "rescan-widgets", "rescan.list"],
        ["… heap meanwhile", "rescan-widgets", "rescan.heap"],
        ["… heap two minutes later", "rescan-widgets", "later.heap"],
    ])),
    ("ready", workloads!("sync.wall", ["1,000 namespaces, a watch for each", "each-many", "sync.wall"])),
    ("cpu", workloads!("sync.cpu")),
    ("server", workloads!("sync.server_cpu", ["1,000 namespaces, a watch for each", "each-many", "sync.server_cpu"])),
    ("paged", Alone(
        &[["time to ready", "sync.wall"], ["the server's CPU", "sync.server_cpu"]],
        &[["10,000 Pods, streamed", "pods"], ["… in pages", "pods-paged"], ["2,000 custom resources, streamed", "widgets"], ["… in pages", "widgets-paged"]],
    )),
    ("reads", Contenders(&[KubeCache, KubeCacheDecoded, KubeRuntimeTuned, ControllerRuntimeTuned], &[
        ["a repeated get, by names", "reads", "quiet.get"],
        ["… with the key built beforehand", "reads", "quiet.get_prebuilt"],
        ["… beside a busy writer", "reads", "busy.get_prebuilt"],
        ["the first get", "reads", "quiet.first_get"],
        ["one namespace", "reads", "quiet.namespace"],
        ["one label value", "reads", "quiet.label"],
        ["one value at a path", "reads", "quiet.at"],
        ["a mapper's scan", "reads", "quiet.mapper"],
        ["the first list of all Pods", "pods", "scan.wall"],
    ])),
    ("client", Alone(
        &[["a get from the cached client", "client_get"], ["a get of a ready-made answer", "client_floor"], ["a decode alone", "client_decode"]],
        &[["a Pod", "client-pods"], ["a ConfigMap", "client-configmaps"]],
    )),
    ("tracking", Alone(
        &[["heap for a tracked read", "tracked_read"], ["CPU for an event and its reconcile", "tracked_event"]],
        &[["10,000 objects", "client-few"], ["100,000 objects", "client-many"]],
    )),
    ("queue", Contenders(&[KubeCache, KubeRuntime, ControllerRuntime], &[
        ["wait beside a flood in another namespace, 99th percentile", "queue-flood", "wait_p99"],
        ["wait after a restart, 99th percentile", "queue-restart", "wait_p99"],
        ["CPU for each of 100,000 keys", "queue-many", "keys_cpu"],
        ["heap for each of them", "queue-many", "keys_heap"],
    ])),
    ("namespaces", Contenders(TUNED, &[
        ["1,000 namespaces: connections", "each-many", "sync.connections"],
        ["… heap for each", "each-many", "sync.heap"],
        ["100 kinds of three objects: connections", "kinds", "rest.connections"],
        ["… heap", "kinds", "rest.heap"],
    ])),
    ("every-kind", Contenders(TUNED, &[
        ["heap", "every-kind", "sync.heap"],
        ["time to ready", "every-kind", "sync.wall"],
        ["requests in an idle hour", "idle", "hour.requests"],
    ])),
    ("trees", Alone(
        &[["the first tree", "tree.first"], ["a repeated one", "tree.repeated"], ["heap before", "sync.heap"], ["heap while they repeat", "tree.heap"]],
        &[["10,000 objects", "tree-few"], ["100,000 objects", "tree-many"]],
    )),
    ("first-row", Contenders(RUST, &[
        ["the first of 10,000 Pods", "first-row", "sync.first_row"],
        ["all of them", "first-row", "sync.wall"],
    ])),
    ("layouts", Alone(
        &[["time to ready", "sync.wall"], ["connections", "sync.connections"], ["heap for a namespace", "sync.heap"]],
        &[["a watch for each", "each-many"], ["a single watch", "single-many"], ["a watch for each of 10 kinds in each, under `ulimit -n 256`", "ten-kinds"]],
    )),
    ("buffers", Alone(
        &[["before", "sync.heap"], ["just after", "passed.heap"], ["11 s later", "later.heap"]],
        &[["the HTTP/2 client", "buffers"], ["kube's own client", "buffers-http1"]],
    )),
    ("shards", Alone(
        &[["1 replica", "1.bytes"], ["the largest of 2", "2.bytes"], ["the largest of 4", "4.bytes"], ["namespaces that a fifth moves", "5.moved"]],
        &[["100,000 Pods in 1,000 namespaces", "shards"]],
    )),
    ("events", Contenders(RUST, &[
        ["watch events in a second of CPU", "events", "events.cpu"],
        ["CPU for a relist, for each Pod", "events", "relist.cpu"],
        ["peak heap in a relist", "events", "relist.peak_heap"],
    ])),
    ("busy", Contenders(RUST, &[
        ["10,000 Pods", "busy", "sync.wall"],
        ["the same, in pages", "busy-paged", "sync.wall"],
        ["the same, in pages with kube's client", "busy-http1", "sync.wall"],
    ])),
    ("holds", Alone(
        &[["first sync", "sync.hold_cpu"], ["relist", "relist.hold_cpu"], ["an update of every Pod", "events.hold_cpu"]],
        &[["100,000 Pods", "burst"], ["50,000 Pods, nine watches", "burst-feeds"], ["10,000 Pods, and an index function", "burst-index"], ["the same, and changes of config", "burst-live"]],
    )),
    ("sizes", Alone(
        &[["heap for a Pod", "sync.heap"], ["peak RSS", "sync.peak_rss"], ["time to ready", "sync.wall"]],
        &[["10,000 Pods", "events"], ["100,000 Pods", "large"], ["1,000,000 Pods", "million"]],
    )),
];

impl Table {
    /// It fails if a figure has not been measured.
    pub fn markdown(&self, results: &Results) -> Result<String> {
        let cell = |case: &str, figure: &str, contender: Contender| {
            cell(results, case, figure, contender)
                .with_context(|| format!("{case} has no {figure} for {}", contender.title()))
        };
        let line = |title: &str, cells: Vec<String>| [vec![title.to_owned()], cells].concat();
        let mut lines = Vec::new();
        match self {
            Contenders(contenders, rows) => {
                let titles = contenders.iter().map(|who| who.title().to_owned());
                lines.push(line("", titles.collect()));
                for [title, case, figure] in *rows {
                    let cells = contenders.iter().map(|who| cell(case, figure, *who));
                    lines.push(line(title, cells.collect::<Result<_>>()?));
                }
            }
            Alone(columns, rows) => {
                let titles = columns.iter().map(|[title, _]| (*title).to_owned());
                lines.push(line("", titles.collect()));
                for [title, case] in *rows {
                    let cells = (columns.iter()).map(|[_, figure]| cell(case, figure, KubeCache));
                    lines.push(line(title, cells.collect::<Result<_>>()?));
                }
            }
        }
        Ok(markdown(&lines))
    }
}
