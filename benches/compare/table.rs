//! The table of all figures, in Markdown that also reads well in a terminal.

use clap::ValueEnum;

use crate::protocol::Contender;
use crate::results::{CaseResult, Results, Summary};
use crate::tenants::NAMESPACE_EVENTS;
use crate::unit::Unit::{self, *};

#[derive(Clone, Copy)]
enum Per {
    Run,
    Object,
    NamespaceEvent,
    /// Objects for each second of the figure.
    Rate,
}

struct Row(&'static str, &'static str, Unit, Per);

const SERVER_CPU: Row = Row(
    "the server's CPU for that",
    "sync.server_cpu",
    Seconds,
    Per::Run,
);
const AT_REST: &[Row] = &[
    Row("heap at rest, each", "sync.heap", Bytes, Per::Object),
    Row("peak heap, first sync", "sync.peak_heap", Bytes, Per::Run),
    Row("peak RSS, first sync", "sync.peak_rss", Bytes, Per::Run),
    Row("anonymous RSS then", "sync.anonymous", Bytes, Per::Run),
    Row(
        "CPU for the first sync, each",
        "sync.cpu",
        Seconds,
        Per::Object,
    ),
    Row("time to ready", "sync.wall", Seconds, Per::Run),
    SERVER_CPU,
];
#[rustfmt::skip]
const SHARDS: &[Row] = &[
    Row("heap by its health, 1 replica", "1.bytes", Bytes, Per::Run),
    Row("… the largest of 2", "2.bytes", Bytes, Per::Run),
    Row("… the largest of 4", "4.bytes", Bytes, Per::Run),
    Row("Pods in the largest of 2, against an even share", "2.largest", Times, Per::Run),
    Row("… the largest of 4", "4.largest", Times, Per::Run),
    Row("namespaces that a fifth replica moves", "5.moved", Percent, Per::Run),
];
#[rustfmt::skip]
const OPERATOR: &[Row] = &[
    Row("time until all are reconciled", "start.wall", Seconds, Per::Run),
    Row("CPU for that", "start.cpu", Seconds, Per::Run),
    Row("the server's CPU for that", "start.server_cpu", Seconds, Per::Run),
    Row("gets and lists for that", "start.requests", Count, Per::Run),
    Row("heap then", "start.heap", Bytes, Per::Run),
    Row("gets and lists of children", "start.of_children", Count, Per::Run),
    Row("time from then until all are watched", "followed.wall", Seconds, Per::Run),
    Row("gets and lists for rotations", "rotated.requests", Count, Per::Run),
    Row("heap after them", "rotated.heap", Bytes, Per::Run),
    Row("anonymous RSS", "rotated.anonymous", Bytes, Per::Run),
    Row("peak RSS", "rotated.peak_rss", Bytes, Per::Run),
    Row("time until no watch is left", "left.wall", Seconds, Per::Run),
];
#[rustfmt::skip]
const RETURNED: &[Row] = &[
    Row("anonymous RSS before", "sync.anonymous", Bytes, Per::Run),
    Row("heap before", "sync.heap", Bytes, Per::Run),
    Row("heap then", "full.heap", Bytes, Per::Run),
    Row("peak RSS", "full.peak_rss", Bytes, Per::Run),
    Row("anonymous RSS two minutes after", "later.anonymous", Bytes, Per::Run),
];
#[rustfmt::skip]
const EVERY_KIND: &[Row] = &[
    Row("heap at rest", "sync.heap", Bytes, Per::Run),
    Row("time to the first row", "sync.first_row", Seconds, Per::Run),
    Row("time to ready", "sync.wall", Seconds, Per::Run),
    SERVER_CPU,
    Row("the first tree", "tree.first", Seconds, Per::Run),
    Row("a repeated tree", "tree.repeated", Seconds, Per::Run),
    Row("heap while trees repeat", "tree.heap", Bytes, Per::Run),
    Row("requests in an idle hour", "hour.requests", Count, Per::Run),
];
const LATER: &[Row] = &[
    Row(
        "heap after reading everything",
        "read.heap",
        Bytes,
        Per::Run,
    ),
    Row(
        "peak RSS after reading everything",
        "read.peak_rss",
        Bytes,
        Per::Run,
    ),
    Row("a list of all at once", "scan.wall", Seconds, Per::Run),
    Row("peak RSS after that list", "scan.peak_rss", Bytes, Per::Run),
    Row(
        "peak heap, one pass over all",
        "iterate.peak_heap",
        Bytes,
        Per::Run,
    ),
    Row("peak heap, relist", "relist.peak_heap", Bytes, Per::Run),
    Row("CPU for a relist, each", "relist.cpu", Seconds, Per::Object),
    Row("watch events a CPU second", "events.cpu", Count, Per::Rate),
    Row(
        "heap after reconciling all",
        "control.heap",
        Bytes,
        Per::Run,
    ),
    Row("peak RSS", "control.peak_rss", Bytes, Per::Run),
    Row(
        "CPU to sync and reconcile, each",
        "control.cpu",
        Seconds,
        Per::Object,
    ),
];
const IN_USE: &[Row] = &[
    Row("heap at rest", "sync.heap", Bytes, Per::Run),
    Row("the second list", "rescan.second", Seconds, Per::Run),
    Row("a list after one change", "rescan.list", Seconds, Per::Run),
    Row("heap meanwhile", "rescan.heap", Bytes, Per::Run),
    Row("heap two minutes later", "later.heap", Bytes, Per::Run),
    Row("CPU for the first sync", "sync.cpu", Seconds, Per::Run),
    Row("CPU for the ten minutes", "steady.cpu", Seconds, Per::Run),
    Row("heap at their end", "steady.heap", Bytes, Per::Run),
    Row("peak RSS", "steady.peak_rss", Bytes, Per::Run),
];
const BUFFERS: &[Row] = &[
    Row("heap before", "sync.heap", Bytes, Per::Run),
    Row("heap just after", "passed.heap", Bytes, Per::Run),
    Row("heap 11 s later", "later.heap", Bytes, Per::Run),
];
const KINDS: &[Row] = &[
    Row("time to ready", "sync.wall", Seconds, Per::Run),
    SERVER_CPU,
    Row("heap at rest", "rest.heap", Bytes, Per::Run),
    Row("connections", "rest.connections", Count, Per::Run),
];
const NAMESPACES: &[Row] = &[
    Row("time to ready", "sync.wall", Seconds, Per::Run),
    SERVER_CPU,
    Row("connections", "sync.connections", Count, Per::Run),
    Row("idle heap, each", "sync.heap", Bytes, Per::Object),
];
const COME_AND_GO: &[Row] = &[
    Row("heap before", "before.heap", Bytes, Per::Run),
    Row("heap with all", "added.heap", Bytes, Per::Run),
    Row("heap after", "after.heap", Bytes, Per::Run),
    Row("tasks before", "before.tasks", Count, Per::Run),
    Row("tasks after", "after.tasks", Count, Per::Run),
    Row("connections before", "before.connections", Count, Per::Run),
    Row("connections after", "after.connections", Count, Per::Run),
];
const SCOPE: &[Row] = &[
    Row(
        "CPU for one `add_namespace`",
        "add.cpu_each",
        Seconds,
        Per::Run,
    ),
    Row(
        "CPU for an unselected Namespace",
        "unselected.cpu",
        Seconds,
        Per::NamespaceEvent,
    ),
    Row(
        "CPU for one that enters or leaves",
        "selected.cpu",
        Seconds,
        Per::NamespaceEvent,
    ),
];
const CHURN: &[Row] = &[
    Row(
        "heap after 20 updates, each",
        "updated.heap",
        Bytes,
        Per::Object,
    ),
    Row(
        "a fresh sync of that, each",
        "updated-fresh.heap",
        Bytes,
        Per::Object,
    ),
    Row(
        "heap after a rollout, each",
        "replaced.heap",
        Bytes,
        Per::Object,
    ),
    Row(
        "a fresh sync of that, each",
        "replaced-fresh.heap",
        Bytes,
        Per::Object,
    ),
];
const READS: &[Row] = &[
    Row("repeated get, by names", "quiet.get", Seconds, Per::Run),
    Row(
        "repeated get, key built beforehand",
        "quiet.get_prebuilt",
        Seconds,
        Per::Run,
    ),
    Row(
        "the same beside a busy writer",
        "busy.get_prebuilt",
        Seconds,
        Per::Run,
    ),
    Row(
        "allocations in a get by names",
        "quiet.get_allocations",
        Count,
        Per::Run,
    ),
    Row("first get", "quiet.first_get", Seconds, Per::Run),
    Row(
        "a plain typed decode",
        "quiet.plain_decode",
        Seconds,
        Per::Run,
    ),
    Row("one namespace", "quiet.namespace", Seconds, Per::Run),
    Row("one label value", "quiet.label", Seconds, Per::Run),
    Row("one value at a path", "quiet.at", Seconds, Per::Run),
    Row(
        "a scan of the custom resources",
        "quiet.mapper",
        Seconds,
        Per::Run,
    ),
];
const HOLDS: &[Row] = &[
    Row(
        "longest hold, first sync, CPU",
        "sync.hold_cpu",
        Seconds,
        Per::Run,
    ),
    Row(
        "longest hold, first sync, wall",
        "sync.hold_wall",
        Seconds,
        Per::Run,
    ),
    Row(
        "longest hold, relist, CPU",
        "relist.hold_cpu",
        Seconds,
        Per::Run,
    ),
    Row(
        "longest hold, relist, wall",
        "relist.hold_wall",
        Seconds,
        Per::Run,
    ),
    Row(
        "longest hold, events, CPU",
        "events.hold_cpu",
        Seconds,
        Per::Run,
    ),
    Row(
        "longest hold, events, wall",
        "events.hold_wall",
        Seconds,
        Per::Run,
    ),
    Row(
        "rounds of live changes, relist",
        "relist.live_changes",
        Count,
        Per::Run,
    ),
    Row(
        "rounds of live changes, events",
        "events.live_changes",
        Count,
        Per::Run,
    ),
];
const QUEUE: &[Row] = &[
    Row("wait, median", "wait_p50", Seconds, Per::Run),
    Row("wait, 99th percentile", "wait_p99", Seconds, Per::Run),
    Row("CPU for each key", "keys_cpu", Seconds, Per::Object),
    Row("heap for a queued key", "keys_heap", Bytes, Per::Object),
];
const CLIENT: &[Row] = &[
    Row("a get", "client_get", Seconds, Per::Run),
    Row(
        "a get of a ready-made answer",
        "client_floor",
        Seconds,
        Per::Run,
    ),
    Row("a decode alone", "client_decode", Seconds, Per::Run),
    Row("heap for a tracked read", "tracked_read", Bytes, Per::Run),
    Row(
        "CPU for an event and its reconcile",
        "tracked_event",
        Seconds,
        Per::Run,
    ),
];

/// The rows that a case may have. Those for which it has no figure are left out.
fn rows(case: &str) -> impl Iterator<Item = &'static Row> {
    let groups: &[&[Row]] = match case {
        "churn" => &[CHURN],
        "reads" => &[READS],
        "rescan-pods" | "rescan-widgets" | "steady" => &[IN_USE],
        "kinds" => &[KINDS],
        "every-kind" | "every-kind-broken" | "tree-few" | "tree-many" | "idle" | "first-row" => {
            &[EVERY_KIND]
        }
        "shards" => &[SHARDS],
        "operator" | "by-name" | "children" => &[OPERATOR],
        _ if case.starts_with("flood-") || case.starts_with("lists-") => &[RETURNED],
        _ if case.starts_with("queue-") => &[QUEUE],
        _ if case.starts_with("client-") => &[CLIENT],
        _ if case.starts_with("burst") => &[HOLDS],
        _ if case.starts_with("add-") || case.starts_with("selected-") => &[SCOPE],
        "each-come-and-go" | "single-come-and-go" => &[COME_AND_GO],
        "each-few" | "each-many" | "single-few" | "single-many" | "ten-kinds" => &[NAMESPACES],
        "buffers" | "buffers-http1" => &[BUFFERS],
        _ => &[AT_REST, LATER],
    };
    groups.iter().copied().flatten()
}

impl Row {
    fn summary(&self, case: &CaseResult, contender: Contender) -> Option<Summary> {
        let Summary {
            median,
            least,
            most,
        } = case.summary(contender, self.1)?;
        let objects = case.objects as f64;
        let [median, least, most] = match self.3 {
            Per::Run => [median, least, most],
            Per::Object => [median, least, most].map(|value| value / objects),
            Per::NamespaceEvent => {
                [median, least, most].map(|value| value / NAMESPACE_EVENTS as f64)
            }
            Per::Rate => [median, most, least].map(|value| objects / value),
        };
        Some(Summary {
            median,
            least,
            most,
        })
    }

    fn cell(&self, case: &CaseResult, contender: Contender) -> String {
        let Some(Summary {
            median,
            least,
            most,
        }) = self.summary(case, contender)
        else {
            return String::new();
        };
        let mut cell = self.2.show(median);
        if median != 0.0 {
            cell += &format!(" ±{:.0}%", (most - least) / median.abs() * 50.0);
        }
        let ours = self
            .summary(case, Contender::KubeCache)
            .filter(|ours| ours.median > 0.0);
        if let Some(ours) = ours
            && contender != Contender::KubeCache
        {
            cell += &format!(" ({})", Times.show(median / ours.median));
        }
        cell
    }
}

/// One cell of the table of all figures, if it has been measured.
pub fn cell(results: &Results, case: &str, figure: &str, contender: Contender) -> Option<String> {
    let row = rows(case).find(|row| row.1 == figure)?;
    Some(row.cell(results.case(case)?, contender)).filter(|cell| !cell.is_empty())
}

pub fn figures(results: &Results) -> String {
    let mut contenders = Contender::value_variants().to_vec();
    contenders.retain(|contender| {
        results
            .cases()
            .any(|case| case.rounds.contains_key(contender))
    });
    let titles = contenders.iter().map(|contender| contender.title());
    let mut lines = vec![[""].into_iter().chain(titles).map(String::from).collect()];
    for case in results.cases() {
        let server = if case.real_server {
            ""
        } else {
            " (loopback server)"
        };
        lines.push(vec![format!(
            "**{} {}**{server}",
            Count.show(case.objects as f64),
            case.title
        )]);
        for row in rows(&case.name) {
            let cells: Vec<_> = contenders
                .iter()
                .map(|contender| row.cell(case, *contender))
                .collect();
            if cells.iter().any(|cell| !cell.is_empty()) {
                lines.push([row.0.to_owned()].into_iter().chain(cells).collect());
            }
        }
    }
    markdown(&lines)
}

/// Aligns a table whose first line is its head. A line of one cell may overrun its column.
pub fn markdown(lines: &[Vec<String>]) -> String {
    let widths: Vec<_> = (0..lines[0].len())
        .map(|column| {
            let cells = lines
                .iter()
                .filter(|line| line.len() > 1)
                .map(|line| &line[column]);
            cells.map(|cell| cell.chars().count()).fold(3, usize::max)
        })
        .collect();
    let rule = widths.iter().map(|width| "-".repeat(*width)).collect();
    let mut text = String::new();
    for line in [&lines[0], &rule].into_iter().chain(&lines[1..]) {
        for (cell, width) in line.iter().zip(&widths) {
            text += &format!("| {cell:width$} ");
        }
        text += "|\n";
    }
    text
}
