//! A namespace moves between branches while its objects change.

use std::time::Duration;

use kube_cache::testing::{ApiServer, Fault};
use kube_cache::{Error, Lookup, State};

use super::{ALL, is_list, listed, paging, pass, put, remove, server_with, settle, start, value};
use crate::support::caches::{
    NOTHING, assert_is, branch, changes, config, keys, reconfigured, told,
};

const APART: &str = "{namespaces: [a], otherNamespaces: {}, kinds: [configmaps]}";
const SINGLE: &str = "kinds: {configmaps: {singleWatch: true, labels: '!never'}}";
const MOVES: [(&str, &str); 4] = [(ALL, APART), (APART, ALL), (APART, SINGLE), (SINGLE, APART)];

/// The next lists of this namespace, or of all, are made at once and arrive over some seconds.
fn drag_lists(server: &ApiServer, namespace: Option<&'static str>) {
    server.intercept(move |request| {
        let chosen = is_list(request) && namespace.is_none_or(|n| n == request.namespace());
        chosen.then(|| Fault::lag(Duration::from_secs(1)))
    });
}

/// Watches that open from now on bring each event this late.
fn drag_watches(server: &ApiServer, seconds: u64) {
    let lag = Fault::lag(Duration::from_secs(seconds));
    server.intercept(move |request| (request.verb() == "watch").then(|| lag.clone()));
}

#[tokio::test(start_paused = true)]
async fn a_move_gives_no_event_and_lists_only_that_namespace() {
    let server = server_with(&["a/x", "b/x", "c/x"]);
    let yaml = |names| format!("namespaces: {names}\notherNamespaces: {{}}\n{ALL}");
    let (cache, reader) = start(paging(&yaml("[c]")), &server).await;
    let mut events = changes(&reader);
    for (names, excluded, watches) in [("[a, c]", 2, 3), ("[c]", 1, 2)] {
        reconfigured(&cache, &yaml(names)).await;
        settle().await;
        let mut requests = server.requests().into_iter();
        let catch_all = requests.rfind(|r| r.namespace().is_empty()).unwrap();
        let fields = catch_all.parameter("fieldSelector").unwrap();
        assert_eq!(fields.matches("metadata.namespace!=").count(), excluded);
        assert_eq!(listed(&server), ["a"]);
        assert_eq!(told(&mut events), NOTHING);
        assert_eq!(server.open_watches(), watches);

        put(&server, "a/x", "", names);
        settle().await;
        assert_eq!(told(&mut events), ["Updated a/x"]);
    }
}

#[tokio::test(start_paused = true)]
async fn writes_in_mid_list_are_told_once_and_never_undone() {
    for (from, to) in MOVES {
        let server = server_with(&["a/changed", "a/gone", "a/reused", "a/same", "b/x"]);
        let (cache, reader) = start(paging(from), &server).await;
        let mut events = changes(&reader);
        drag_lists(&server, None);
        drag_watches(&server, 2);
        cache.reconfigure(config(to)).await.unwrap();
        settle().await;

        put(&server, "a/changed", "", "second");
        put(&server, "a/changed", "", "third");
        remove(&server, "a/gone");
        put(&server, "a/new", "", "first");
        remove(&server, "a/reused");
        put(&server, "a/reused", "", "again");
        settle().await;
        assert_eq!(told(&mut events).len(), 6, "{from} to {to}");
        let is_handing_over = || {
            cache
                .health()
                .branches
                .iter()
                .any(|b| b.state != State::Ready)
        };
        assert!(is_handing_over() && cache.health().is_ready());
        for _ in 0..40 {
            let expected = ["a/changed", "a/new", "a/reused", "a/same", "b/x"];
            assert_eq!(keys(reader.query()), expected, "{from} to {to}");
            assert_eq!(told(&mut events), NOTHING, "{from} to {to}");
            pass(1).await;
        }
        assert!(!is_handing_over());
        assert_eq!(value(&reader, "a/changed").unwrap(), "third");
        assert_eq!(value(&reader, "a/reused").unwrap(), "again");
    }
}

#[tokio::test(start_paused = true)]
async fn a_branch_that_is_behind_cannot_undo_the_list_of_its_successor() {
    for (from, to) in MOVES {
        let server = server_with(&["a/gone", "a/x"]);
        let (cache, reader) = start(paging(from), &server).await;
        let mut events = changes(&reader);
        server.pause_watches(true);
        put(&server, "a/x", "", "second");
        put(&server, "a/x", "", "third");
        remove(&server, "a/gone");
        reconfigured(&cache, to).await;
        assert_eq!(told(&mut events), ["Deleted a/gone", "Updated a/x"]);
        server.pause_watches(false);
        pass(5).await;
        assert_eq!(told(&mut events), NOTHING, "{from} to {to}");
        assert_eq!(value(&reader, "a/x").unwrap(), "third");
    }
}

#[tokio::test(start_paused = true)]
async fn a_relist_of_the_old_branch_makes_its_successor_list_again() {
    let server = server_with(&["a/gone", "a/x"]);
    let (cache, reader) = start(paging(ALL), &server).await;
    let mut events = changes(&reader);
    drag_lists(&server, Some("a"));
    drag_watches(&server, 20);
    cache.reconfigure(config(APART)).await.unwrap();
    settle().await;
    server.close_watches();
    remove(&server, "a/gone");
    put(&server, "a/x", "", "second");
    server.compact();
    server.clear_interceptors();
    pass(60).await;
    assert_eq!(told(&mut events), ["Deleted a/gone", "Updated a/x"]);
}

#[tokio::test(start_paused = true)]
async fn a_list_does_not_count_for_a_namespace_that_left_and_came_back_meanwhile() {
    let server = server_with(&["a/gone", "a/x", "b/x"]);
    let (cache, reader) = start(paging(ALL), &server).await;
    let mut events = changes(&reader);
    drag_lists(&server, Some(""));
    let (refreshed, ()) = tokio::join!(cache.refresh(), async {
        settle().await;
        remove(&server, "a/gone");
        put(&server, "a/x", "", "second");
        reconfigured(&cache, APART).await;
        cache.reconfigure(config(ALL)).await.unwrap();
    });
    refreshed.unwrap();
    pass(60).await;
    assert_eq!(told(&mut events), ["Deleted a/gone", "Updated a/x"]);
    assert_eq!(server.open_watches(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_the_old_rule_filtered_out_is_there_once_the_new_one_has_synced() {
    // A single watch brings events of objects that the namespace's rule does not take.
    let from = "
        namespaces: {a: {labels: tier=web}, b: {}}
        kinds: {configmaps: {singleWatch: true}}";
    let server = server_with(&["a/x"]);
    put(&server, "a/leaving", "tier=web", "first");
    let (cache, reader) = start(paging(from), &server).await;
    drag_lists(&server, Some("a"));
    drag_watches(&server, 20);
    cache
        .reconfigure(config(ALL).namespaces(["a"]))
        .await
        .unwrap();
    settle().await;
    put(&server, "a/x", "", "second");
    put(&server, "a/leaving", "", "second");
    cache.ready().await.unwrap();
    assert!(value(&reader, "a/x").is_some());
    // The old branch has told subscribers that it left, and the new one is yet to bring it back.
    assert_is!(reader.lookup("a", "leaving"), Ok(Lookup::Unknown));
    pass(60).await;
    assert_eq!(value(&reader, "a/x").unwrap(), "second");
    assert_eq!(value(&reader, "a/leaving").unwrap(), "second");
}

#[tokio::test(start_paused = true)]
async fn the_old_branch_serves_for_as_long_as_the_new_one_is_refused() {
    let server = server_with(&["a/x"]);
    let (cache, reader) = start(paging(ALL), &server).await;
    server.forbid_namespace("a");
    cache.reconfigure(config(APART)).await.unwrap();
    assert_is!(cache.ready().await, Err(Error::NotSynced { .. }));
    assert_eq!(branch(&cache, Some("a")).state, State::Failed);
    put(&server, "a/x", "", "second");
    settle().await;
    assert_eq!(value(&reader, "a/x").unwrap(), "second");
    server.allow_namespace("a");
    pass(30).await;
    assert_eq!(branch(&cache, Some("a")).state, State::Ready);
}

#[tokio::test(start_paused = true)]
async fn what_leaves_the_scope_is_dropped_and_what_left_the_server_is_deleted() {
    for single_watch in [false, true] {
        let server = server_with(&["a/unlabelled", "b/x"]);
        for key in ["a/gone", "a/same", "c/stripped"] {
            put(&server, key, "tier=web", "first");
        }
        let kinds = format!("kinds: {{configmaps: {{singleWatch: {single_watch}}}}}");
        let (cache, reader) = start(paging(&kinds), &server).await;
        let mut events = changes(&reader);
        server.pause_watches(true);
        remove(&server, "a/gone");
        let scope = "namespaces: {a: {labels: tier=web}, c: {strip: [/data]}}";
        reconfigured(&cache, &format!("{scope}\n{kinds}")).await;
        let mut seen = told(&mut events);
        seen.sort();
        let expected = [
            "Deleted a/gone",
            "Dropped a/unlabelled",
            "Dropped b/x",
            "Updated c/stripped",
        ];
        assert_eq!(seen, expected);
        assert_is!(reader.get("b", "x"), Err(Error::NamespaceNotCached { .. }));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_moves_an_object_between_selectors_deletes_nothing_in_either_order() {
    for slow in ["left", "right"] {
        let server = server_with(&NOTHING);
        put(&server, "a/x", "left=1", "first");
        server.intercept(move |request| {
            let chosen = request.parameter("labelSelector").as_deref() == Some(slow);
            (chosen && !is_list(request)).then(|| Fault::lag(Duration::from_secs(2)))
        });
        let yaml = "kinds: {configmaps: {labels: [left, right]}}";
        let (_cache, reader) = start(paging(yaml), &server).await;
        let mut events = changes(&reader);
        for (labels, expected) in [
            ("right=1", "Updated a/x"),
            ("left=1,right=1", "Updated a/x"),
            ("left=1", "Updated a/x"),
            ("", "Deleted a/x"),
        ] {
            put(&server, "a/x", labels, "first");
            pass(5).await;
            assert_eq!(told(&mut events), [expected], "{slow} is slow; {labels}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_restore_in_mid_move_undoes_what_the_old_branch_had_seen() {
    let server = server_with(&["a/x", "b/x"]);
    let named = format!("namespaces: [a]\notherNamespaces: {{}}\n{ALL}");
    let (cache, reader) = start(paging(&named), &server).await;
    let backup = server.snapshot();
    server.intercept_next(1, Fault::hang(), is_list);
    cache.reconfigure(config(ALL)).await.unwrap();
    settle().await;
    remove(&server, "a/x");
    settle().await;
    assert_eq!(keys(reader.query()), ["b/x"]);

    // The old branch must not be the one to notice.
    server.intercept(|r| (r.namespace() == "a" && !is_list(r)).then(Fault::hang));
    server.restore(&backup);
    pass(10).await;
    assert_eq!(keys(reader.query()), ["a/x", "b/x"]);
}

#[tokio::test(start_paused = true)]
async fn a_new_rule_takes_its_list_though_the_feed_has_just_applied_that_very_version() {
    // With two watches the quiet one stays behind, and so the other's events leave floors.
    for old_rule in [
        "{metadataOnly: true}",
        "{strip: [/data]}",
        "{labels: other}",
    ] {
        let yaml = |rule: &str| {
            let kind = "{singleWatch: true, names: [x, y]}";
            format!("namespaces: {{a: {rule}, b: {{}}}}\nkinds: {{configmaps: {kind}}}")
        };
        let server = server_with(&["a/x", "b/x"]);
        let (cache, reader) = start(paging(&yaml(old_rule)), &server).await;
        put(&server, "a/x", "", "second");
        settle().await;
        reconfigured(&cache, &yaml("{}")).await;
        assert_eq!(value(&reader, "a/x").unwrap(), "second", "{old_rule}");
    }
}
