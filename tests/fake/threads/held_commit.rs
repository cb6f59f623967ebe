//! What must go on while a large commit is under way.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube_cache::testing::Fault;
use kube_cache::{Cache, Error, Index, Reader, Rule, State};
use parking_lot::Mutex;
use serde_json::json;

use super::gate::{Gate, HELD};
use super::{LARGE, Pending, Workers, by_value, on_each_runtime, paging, until};
use crate::support::caches::{assert_is, branch};
use crate::support::objects::{object, value_of};
use crate::support::replica::{Replica, contents};

const BIG: &str = "{namespaces: [big], kinds: [configmaps]}";

/// A cache in the middle of a commit that changes every object of `big` from `first` to [`HELD`].
struct Held {
    gate: Gate,
    cache: Cache,
    reader: Reader<ConfigMap>,
    index: Index,
    relist: Pending<()>,
}

impl Held {
    fn new(workers: &Workers, yaml: &str) -> Self {
        Self::after(workers, yaml, |_| {})
    }

    fn after(workers: &Workers, yaml: &str, prepare: impl FnOnce(&Cache)) -> Self {
        let gate = Gate::default();
        let index = gate.index();
        let (cache, reader) = workers.start(paging(yaml).index("configmaps", &index));
        prepare(&cache);
        let relist = workers.relist(&reader, HELD);
        gate.wait_until_reached();
        Self {
            gate,
            cache,
            reader,
            index,
            relist,
        }
    }

    /// Lets the commit end.
    fn release(self) -> (Cache, Reader<ConfigMap>) {
        drop(self.gate);
        self.relist.finish();
        assert_eq!(count(&self.reader, &self.index, HELD), LARGE);
        (self.cache, self.reader)
    }
}

fn count(reader: &Reader<ConfigMap>, index: &Index, value: &str) -> usize {
    let query = reader.query().namespace("big");
    query.by(index, value).count().unwrap()
}

/// Timers fire, and then every worker at once runs a task of ours, so none of them is blocked.
#[track_caller]
fn assert_workers_are_free(workers: &Workers) {
    workers.run("a timer", async {
        for _ in 0..20 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    });
    let (arrive, arrivals) = mpsc::channel();
    let mut leaves = Vec::new();
    for _ in 0..workers.workers {
        let (arrive, (leave, left)) = (arrive.clone(), mpsc::channel::<()>());
        leaves.push(leave);
        workers.begin(
            "a stay",
            async move { arrive.send(()).map(|()| left.recv()) },
        );
        let arrival = arrivals.recv_timeout(super::PATIENCE);
        assert!(
            arrival.is_ok(),
            "one of {} workers is blocked",
            workers.workers
        );
    }
}

#[test]
fn timers_reads_and_health_go_on() {
    on_each_runtime(|workers| {
        let held = Held::new(workers, BIG);
        assert_workers_are_free(workers);
        let (cache, reader, index) = (held.cache.clone(), held.reader.clone(), held.index.clone());
        workers.run("reads", async move {
            let one = reader.get("big", "o7").unwrap().unwrap();
            assert_eq!(value_of(&one), "first");
            assert_eq!(reader.list().unwrap().len(), LARGE);
            assert_eq!(count(&reader, &index, "first"), LARGE);
            assert_eq!(count(&reader, &index, HELD), 0);
            assert_eq!(cache.health().branches[0].objects, LARGE);
            assert!(cache.health_changes().next().await.unwrap().is_ready());
            cache.ready().await.unwrap();
        });
        held.release();
    });
}

#[test]
fn namespaces_that_fail_and_retry_leave_the_workers_free() {
    on_each_runtime(|workers| {
        // The first four have synced and retry a watch. The others retry their first list.
        let (server, names) = (
            &workers.server,
            Vec::from_iter((0..8).map(|n| format!("n{n}"))),
        );
        let yaml = "{namespaces: [big, n0, n1, n2, n3], kinds: [cm]}";
        let held = Held::after(workers, yaml, |cache| {
            until("all watch", || server.open_watches() == 5);
            server.intercept(|request| (request.namespace() != "big").then(|| Fault::status(500)));
            for name in &names[4..] {
                let (cache, name) = (cache.clone(), name.clone());
                let add = async move { cache.add_namespace(&name, Rule::new()).await };
                workers.run("add_namespace", add).unwrap();
            }
        });
        server.take_requests();
        server.disconnect();
        until("each namespace has tried again", || {
            let requests = server.requests();
            (names.iter()).all(|name| requests.iter().any(|r| r.namespace() == name))
        });
        assert_workers_are_free(workers);
        assert_eq!(branch(&held.cache, Some("n0")).state, State::Stale);
        assert_eq!(branch(&held.cache, Some("n7")).state, State::Failed);
        held.release();
    });
}

#[test]
fn events_of_the_same_kind_leave_the_workers_free_and_another_kind_goes_on() {
    on_each_runtime(|workers| {
        let held = Held::new(workers, "{namespaces: [big, small], kinds: [cm, secrets]}");
        workers.server.pause_watches(false);
        workers.put("small/new", "");
        workers
            .server
            .put(&object::<Secret>("big/new", "", json!({})));
        let secrets = held.cache.reader::<Secret>().unwrap();
        until("the Secret is cached", || {
            secrets.list().unwrap().len() == 1
        });
        assert_workers_are_free(workers);

        let (_cache, reader) = held.release();
        until("the ConfigMap is cached", || {
            reader.get("small", "new").unwrap().is_some()
        });
    });
}

#[test]
fn a_subscriber_joins_at_once_and_misses_nothing() {
    on_each_runtime(|workers| {
        let held = Held::new(workers, BIG);
        let reader = held.cache.dynamic("cm").unwrap();
        let mut replica = workers.run("subscribe", async move { Replica::of(&reader) });
        assert_eq!(replica.catch_up().len(), LARGE);
        let _running = held.release();
        assert_eq!(replica.catch_up().len(), LARGE);
        assert!(replica.contents == contents(workers.server.objects("cm")));
    });
}

#[test]
fn an_index_is_added_at_once_and_takes_in_the_commit() {
    on_each_runtime(|workers| {
        let (held, added) = (Held::new(workers, BIG), by_value());
        let (reader, index) = (held.reader.clone(), added.clone());
        workers.run("add_index", async move { reader.add_index(&index) });
        assert_eq!(count(&held.reader, &added, "first"), LARGE);
        let (_cache, reader) = held.release();
        assert_eq!(count(&reader, &added, "first"), 0);
        assert_eq!(count(&reader, &added, HELD), LARGE);
    });
}

#[test]
fn pending_changes_of_scope_leave_the_workers_free() {
    on_each_runtime(|workers| {
        for key in ["added/one", "removed/one", "selected/one"] {
            workers.put(key, "");
        }
        let yaml =
            "{namespaces: [big, removed], selectedNamespaces: [{where: tenant}], kinds: [cm]}";
        let held = Held::new(workers, yaml);
        let (one, other) = (held.cache.clone(), held.cache.clone());
        let add = async move { one.add_namespace("added", Rule::new()).await };
        let add = workers.begin("add_namespace", add);
        let remove = async move { other.remove_namespace("removed").await };
        let remove = workers.begin("remove_namespace", remove);
        let selected = object::<Namespace>("selected", "tenant=yes", json!({}));
        workers.server.put(&selected);
        workers.server.pause_watches(false);
        assert_workers_are_free(workers);

        let (_cache, reader) = held.release();
        add.finish().unwrap();
        assert!(remove.finish().unwrap());
        until("the scope has changed", || {
            let has = |namespace| reader.get(namespace, "one").is_ok_and(|o| o.is_some());
            has("added") && has("selected") && !has("removed")
        });
    });
}

#[track_caller]
fn assert_closes(
    workers: &Workers,
    reader: &Reader<ConfigMap>,
    events: kube_cache::Events<ConfigMap>,
) {
    workers.run("the end of the events", events.count());
    assert_is!(reader.get("big", "o0"), Err(Error::Closed));
    assert_is!(reader.query().count(), Err(Error::Closed));
    until("no watch is left", || workers.server.open_watches() == 0);
}

#[test]
fn the_cache_is_dropped_at_once() {
    on_each_runtime(|workers| {
        let mut events = None;
        let held = Held::after(workers, BIG, |cache| {
            events = Some(cache.reader().unwrap().subscribe());
        });
        let cache = held.cache;
        workers.run("the drop", async move { drop(cache) });
        assert_is!(held.reader.query().count(), Err(Error::Closed));
        drop(held.gate);
        assert_closes(workers, &held.reader, events.unwrap());
    });
}

#[test]
fn the_last_cache_may_be_dropped_inside_an_index_function() {
    for is_large in [false, true] {
        on_each_runtime(|workers| {
            let last = Arc::new(Mutex::new(None::<Cache>));
            let (dropped, was_dropped) = mpsc::channel();
            let slot = last.clone();
            let index = Index::function(move |object: &ConfigMap| {
                let cache = slot.lock().take_if(|_| value_of(object) == "drop");
                if let Some(cache) = cache {
                    drop(cache);
                    dropped.send(()).unwrap();
                }
                None::<String>
            });
            let (cache, reader) = workers.start(paging(BIG).index("configmaps", &index));
            let events = reader.subscribe();
            *last.lock() = Some(cache);
            if is_large {
                workers.server.pause_watches(true);
                workers.fill("drop");
                let reader = reader.clone();
                workers.begin("a relist", async move { reader.refresh("big").await });
            } else {
                workers.put("big/o0", "drop");
            }
            Pending(was_dropped, format!("the drop; large: {is_large}")).finish();
            assert_closes(workers, &reader, events);
        });
    }
}

#[test]
fn a_first_list_that_is_committed_after_the_runtime_has_ended_does_not_make_the_cache_ready() {
    let (gate, server) = (Gate::default(), kube_cache::testing::ApiServer::new());
    for n in 0..LARGE {
        server.put(&crate::support::objects::config_map(
            &format!("big/o{n}"),
            "",
            HELD,
        ));
    }
    let (runtime, builder) = (
        tokio::runtime::Runtime::new().unwrap(),
        paging(BIG).index("cm", &gate.index()),
    );
    let cache = runtime
        .block_on(async { builder.start(server.client()).await })
        .unwrap();
    gate.wait_until_reached();
    runtime.shutdown_background();
    until("the branch has failed", || {
        branch(&cache, Some("big")).failure.is_some()
    });
    drop(gate);
    until("the list is committed", || {
        branch(&cache, Some("big")).objects == LARGE
    });
    assert!(!cache.health().is_ready());
}

#[test]
fn a_slow_index_function_on_one_event_leaves_the_workers_free() {
    on_each_runtime(|workers| {
        let gate = Gate::default();
        let index = gate.index();
        let (_cache, reader) = workers.start(paging(BIG).index("configmaps", &index));
        workers.put("big/o0", HELD);
        gate.wait_until_reached();
        assert_workers_are_free(workers);
        drop(gate);
        until("the event shows", || count(&reader, &index, HELD) == 1);
    });
}
