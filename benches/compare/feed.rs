//! Answers discovery, lists and watches straight from the generator.
//!
//! It stores no object, only the list of changes so far, from which any Pod's state follows. So it
//! serves a million Pods, and streams events faster than a contender can take them.

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use http::{StatusCode, Uri};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::workload::{self, PER_NAMESPACE, Pod, Pods};

/// Something that happens to the whole set of Pods.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// The containers restart in one Pod out of `every`, from index `first` on. The last Pod is
    /// always among them.
    Restart { first: usize, every: usize },
    /// Every Pod is replaced.
    Rollout,
}

impl Change {
    pub const RESTART_ALL: Self = Self::Restart { first: 0, every: 1 };
}

/// The Pods that a request asks for.
#[derive(Clone)]
struct Scope {
    indexes: Range<usize>,
    excluded: Arc<[String]>,
}

impl Scope {
    /// `None` unless the path is one of Pods, and the selector only leaves out namespaces.
    fn of(path: &str, fields: Option<&str>) -> Option<Self> {
        let indexes = match path.strip_prefix("/api/v1/")?.strip_suffix("pods")? {
            "" => 0..usize::MAX,
            namespace => {
                let first =
                    workload::first_in(namespace.strip_prefix("namespaces/")?.strip_suffix('/')?)?;
                first..first + PER_NAMESPACE
            }
        };
        let excluded = fields
            .iter()
            .flat_map(|fields| fields.split(','))
            .map(|term| term.strip_prefix("metadata.namespace!=").map(String::from))
            .collect::<Option<_>>()?;
        Some(Self { indexes, excluded })
    }

    fn select(&self, pods: Pods) -> impl Iterator<Item = Pod> + Send + use<> {
        let excluded = self.excluded.clone();
        pods.starting_at(self.indexes.start)
            .take(self.indexes.len())
            .filter(move |pod| !excluded.contains(&pod.namespace))
    }
}

/// The Pods after some changes.
#[derive(Clone)]
struct State {
    original: Pods,
    changes: Vec<Change>,
    /// A watch that has not seen this many changes gets a 410.
    forgotten: usize,
}

impl State {
    fn after(&self, changes: usize) -> Self {
        Self {
            changes: self.changes[..changes].to_vec(),
            ..*self
        }
    }

    /// How many versions one change takes: a rollout needs two for each Pod.
    fn stride(&self) -> u64 {
        2 * self.original.count() as u64 + 2
    }

    fn version(&self) -> u64 {
        (self.changes.len() as u64 + 2) * self.stride() - 1
    }

    fn pods(&self) -> Pods {
        let rollouts = self
            .changes
            .iter()
            .filter(|change| matches!(change, Change::Rollout));
        rollouts.fold(self.original, |pods, _| pods.rolled_out())
    }

    /// A Pod's restarts and version.
    fn progress(&self, index: usize) -> (u32, u64) {
        let (mut restarts, mut last_change) = (0, 0);
        for (number, change) in (1..).zip(&self.changes) {
            match *change {
                Change::Rollout => (restarts, last_change) = (0, number),
                Change::Restart { first, every } => {
                    if index >= first && (self.original.count() - 1 - index).is_multiple_of(every) {
                        (restarts, last_change) = (restarts + 1, number);
                    }
                }
            }
        }
        (
            restarts,
            (last_change + 1) * self.stride() + 2 * index as u64 + 1,
        )
    }

    /// Every Pod as an `ADDED` event.
    fn initial_events(self, scope: &Scope) -> Body {
        chunked(scope.select(self.pods()), move |out, pod| {
            event(out, "ADDED", &pod, self.progress(pod.index))
        })
    }

    /// The events of the last change that are newer than `seen`.
    fn last_events(self, scope: &Scope, seen: u64) -> Body {
        let before = self.after(self.changes.len() - 1);
        let seen = seen.max(before.version());
        let is_rollout = matches!(self.changes.last(), Some(Change::Rollout));
        let mut replaced = scope.select(before.pods());
        chunked(scope.select(self.pods()), move |out, pod| {
            let (restarts, version) = self.progress(pod.index);
            if is_rollout
                && let Some(old) = replaced.next()
                && version - 1 > seen
            {
                event(
                    out,
                    "DELETED",
                    &old,
                    (before.progress(old.index).0, version - 1),
                );
            }
            if version > seen {
                event(
                    out,
                    if is_rollout { "ADDED" } else { "MODIFIED" },
                    &pod,
                    (restarts, version),
                );
            }
        })
    }
}

pub type Body = BoxStream<'static, Bytes>;

/// Serves Pods, which change, and Widgets, which do not.
#[derive(Clone)]
pub struct Feed {
    state: watch::Sender<State>,
    widgets: usize,
    streaming: bool,
}

impl Feed {
    /// Without `streaming` it refuses streaming lists, as older servers do.
    pub fn new(pods: Pods, widgets: usize, streaming: bool) -> Self {
        let state = State {
            original: pods,
            changes: Vec::new(),
            forgotten: 0,
        };
        Self {
            state: watch::Sender::new(state),
            widgets,
            streaming,
        }
    }

    /// Makes a change, and streams it to every watch.
    pub fn change(&self, change: Change) {
        self.state.send_modify(|state| state.changes.push(change));
    }

    /// Makes a change that only a relist can find, and ends every watch with a 410.
    pub fn change_unseen(&self, change: Change) {
        self.state.send_modify(|state| {
            state.changes.push(change);
            state.forgotten = state.changes.len();
        });
    }

    /// The Pod that every change reaches last, and its version.
    pub fn last_pod(&self) -> (Pod, u64) {
        let state = self.state.borrow();
        let last = state.original.count() - 1;
        let pod = state
            .pods()
            .starting_at(last)
            .next()
            .expect("there is a Pod");
        (pod, state.progress(last).1)
    }

    pub fn respond(&self, uri: &Uri) -> (StatusCode, Body) {
        let query: HashMap<_, _> =
            form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
                .filter(|(_, value)| !value.is_empty())
                .collect();
        let get = |key: &str| query.get(key).map(|value| value.as_ref());
        let (watches, initial) = (
            get("watch").is_some(),
            get("sendInitialEvents") == Some("true"),
        );
        let refuse = |code: StatusCode, reason| (code, line(status(code, reason)));
        let scope = Scope::of(uri.path(), get("fieldSelector"));
        if get("labelSelector").is_some() || (get("fieldSelector").is_some() && scope.is_none()) {
            return refuse(StatusCode::BAD_REQUEST, "BadRequest");
        }
        if initial && !self.streaming {
            return refuse(StatusCode::UNPROCESSABLE_ENTITY, "Invalid");
        }
        let seen = get("resourceVersion").and_then(|version| version.parse().ok());
        // A real server ignores the limit at version 0.
        let limit = get("limit")
            .filter(|_| seen != Some(0))
            .and_then(|limit| limit.parse().ok());
        let body = match (scope, uri.path()) {
            (Some(scope), _) if watches => self.watch_pods(scope, seen.filter(|_| !initial)),
            (Some(scope), _) => self.list_pods(scope, limit, get("continue")),
            (None, "/apis/example.com/v1/widgets") => self.widgets(watches, initial),
            (None, path) => match discovery(path) {
                Some(document) => line(document),
                None => return refuse(StatusCode::NOT_FOUND, "NotFound"),
            },
        };
        (StatusCode::OK, body)
    }

    fn list_pods(&self, mut scope: Scope, limit: Option<usize>, token: Option<&str>) -> Body {
        let latest = self.state.borrow().clone();
        let resumed = token.and_then(|token| {
            let (changes, first) = token.split_once('-')?;
            Some((latest.after(changes.parse().ok()?), first.parse().ok()?))
        });
        let (state, first): (_, usize) = resumed.unwrap_or((latest, scope.indexes.start));
        let count = state.original.count().min(scope.indexes.end);
        let end = limit.map_or(count, |limit| count.min(first + limit));
        let mut metadata = json!({"resourceVersion": state.version().to_string()});
        if end < count {
            metadata["continue"] = json!(format!("{}-{end}", state.changes.len()));
        }
        let head =
            format!(r#"{{"kind":"PodList","apiVersion":"v1","metadata":{metadata},"items":["#);
        scope.indexes = first..end;
        let items = chunked(
            scope.select(state.pods()).enumerate(),
            move |out, (place, pod)| {
                if place > 0 {
                    out.push(',');
                }
                let (restarts, version) = state.progress(pod.index);
                pod.write(out, restarts, version, false);
            },
        );
        stream::iter([head.into()])
            .chain(items)
            .chain(line("]}"))
            .boxed()
    }

    /// Watches from a version, or else streams the list first.
    fn watch_pods(&self, scope: Scope, seen: Option<u64>) -> Body {
        let now = self.state.borrow().clone();
        let (version, stride) = (seen.unwrap_or(now.version()), now.stride());
        let initial = seen.is_none().then(|| {
            now.initial_events(&scope)
                .chain(end_of_list("v1", "Pod", version))
        });
        let changes_seen = ((version + 1) / stride).saturating_sub(2) as usize;
        let changes = stream::unfold(
            Some((self.state.subscribe(), scope, changes_seen)),
            move |at| async move {
                let (mut states, scope, seen) = at?;
                let state = states
                    .wait_for(|state| state.changes.len() > seen)
                    .await
                    .ok()?
                    .clone();
                Some(if seen < state.forgotten {
                    (
                        line(
                            json!({"type": "ERROR", "object": status(StatusCode::GONE, "Expired")}),
                        ),
                        None,
                    )
                } else {
                    (
                        state.after(seen + 1).last_events(&scope, version),
                        Some((states, scope, seen + 1)),
                    )
                })
            },
        );
        stream::iter(initial)
            .flatten()
            .chain(changes.flatten())
            .boxed()
    }

    fn widgets(&self, watches: bool, initial: bool) -> Body {
        let (widgets, version) = (workload::widgets(self.widgets), 1000 + self.widgets as u64);
        if !watches {
            return line(json!({
                "apiVersion": "example.com/v1",
                "items": widgets.collect::<Vec<_>>(),
                "kind": "WidgetList",
                "metadata": {"resourceVersion": version.to_string()},
            }));
        }
        let added = chunked(widgets, |out, widget| {
            writeln!(out, r#"{{"type":"ADDED","object":{widget}}}"#).unwrap()
        });
        let list = initial.then(|| added.chain(end_of_list("example.com/v1", "Widget", version)));
        stream::iter(list)
            .flatten()
            .chain(stream::pending())
            .boxed()
    }
}

/// Writes items as the client asks for more, in chunks of about 64 KiB.
fn chunked<T>(
    items: impl Iterator<Item = T> + Send + 'static,
    mut write: impl FnMut(&mut String, T) + Send + 'static,
) -> Body {
    let mut items = items.fuse();
    let chunks = std::iter::from_fn(move || {
        let mut chunk = String::with_capacity(80 * 1024);
        while chunk.len() < 64 * 1024
            && let Some(item) = items.next()
        {
            write(&mut chunk, item);
        }
        (!chunk.is_empty()).then(|| chunk.into())
    });
    stream::iter(chunks).boxed()
}

fn event(out: &mut String, what: &str, pod: &Pod, (restarts, version): (u32, u64)) {
    out.extend([r#"{"type":""#, what, r#"","object":"#]);
    pod.write(out, restarts, version, true);
    out.push_str("}\n");
}

fn line(text: impl std::fmt::Display) -> Body {
    stream::iter([format!("{text}\n").into()]).boxed()
}

fn end_of_list(api_version: &str, kind: &str, version: u64) -> Body {
    let metadata = json!({"resourceVersion": version.to_string(), "annotations": {"k8s.io/initial-events-end": "true"}});
    line(
        json!({"type": "BOOKMARK", "object": {"apiVersion": api_version, "kind": kind, "metadata": metadata}}),
    )
}

fn status(code: StatusCode, reason: &str) -> Value {
    json!({
        "kind": "Status", "apiVersion": "v1", "status": "Failure",
        "message": code.to_string(), "reason": reason, "code": code.as_u16(),
    })
}

fn discovery(path: &str) -> Option<Value> {
    let resources = |group_version: &str, kind: &str| {
        let singular = kind.to_lowercase();
        json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": group_version, "resources": [{
            "name": format!("{singular}s"), "singularName": singular, "kind": kind,
            "namespaced": true, "verbs": ["get", "list", "watch"],
        }]})
    };
    let example = json!({"groupVersion": "example.com/v1", "version": "v1"});
    Some(match path {
        "/api" => {
            json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})
        }
        "/apis" => json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": [
            {"name": "example.com", "versions": [example], "preferredVersion": example},
        ]}),
        "/api/v1" => resources("v1", "Pod"),
        "/apis/example.com/v1" => resources("example.com/v1", "Widget"),
        _ => return None,
    })
}
