//! Custom resources whose definitions change under a running cache.

use std::time::Duration;

use kube::api::{ApiResource, GroupVersionKind};
use kube_cache::testing::{ApiServer, Fault};
use kube_cache::{Cache, Error, Failure, Kind, KindName, Scope, State};

use super::{WIDGETS, assert_mirrors, define, is_discovery, pass, put_widget, remove, start};
use crate::support::caches::{NOTHING, assert_is, changes, synced, told};
use crate::support::eventually;

fn server_with(namespaced: bool, widgets: &[&str]) -> ApiServer {
    let server = ApiServer::new();
    define(&server, "Widget", "v1", namespaced);
    for key in widgets {
        put_widget(&server, "v1", key);
    }
    server
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_comes_back_with_another_scope_is_cached_in_it() {
    for (yaml, old, new) in [
        ("kinds: [widgets]", "a/old", "new"),
        ("kinds: {widgets: {optional: true}}", "a/old", "new"),
        ("{namespaces: [a], kinds: [widgets]}", "a/old", "new"),
        ("{excludeNamespaces: [b], kinds: [widgets]}", "a/old", "new"),
        ("kinds: [widgets]", "old", "a/new"),
        ("{namespaces: [a], kinds: [widgets]}", "old", "a/new"),
    ] {
        for compacts in [false, true] {
            let server = server_with(old.contains('/'), &[old]);
            let (_cache, reader) = start(&server, yaml, WIDGETS).await;
            let mut events = changes(&reader);
            server.disconnect();
            remove(&server, "crd", WIDGETS);
            define(&server, "Widget", "v1", new.contains('/'));
            put_widget(&server, "v1", new);
            if compacts {
                server.compact();
            }
            pass(30).await;

            let expected = [format!("Deleted {old}"), format!("Added {new}")];
            assert_eq!(told(&mut events), expected, "{yaml}, {compacts}");
            assert_eq!(reader.is_namespaced(), new.contains('/'));
            assert_mirrors(&server, &reader);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_of_the_wrong_scope_is_neither_ready_nor_a_good_refresh() {
    let server = server_with(true, &["a/old"]);
    let (_cache, reader) = start(&server, "kinds: [widgets]", WIDGETS).await;
    server.intercept(|request| is_discovery(request).then(|| Fault::status(500)));
    remove(&server, "crd", WIDGETS);
    define(&server, "Widget", "v1", false);
    put_widget(&server, "v1", "new");
    pass(30).await;
    assert_eq!(reader.health()[0].state, State::Stale);
    reader.refresh(None).await.unwrap_err();

    server.clear_interceptors();
    pass(60).await;
    assert_mirrors(&server, &reader);
}

#[tokio::test(start_paused = true)]
async fn a_delete_amid_a_change_of_version_is_a_delete() {
    for yaml in ["kinds: [widgets]", "{namespaces: [a], kinds: [widgets]}"] {
        let server = server_with(true, &["a/gone", "a/kept"]);
        let (_cache, reader) = start(&server, yaml, WIDGETS).await;
        let mut events = changes(&reader);
        define(&server, "Widget", "v2", true);
        remove(&server, WIDGETS, "a/gone");
        pass(30).await;

        let mut told = told(&mut events);
        told.sort();
        assert_eq!(told, ["Deleted a/gone", "Updated a/kept"]);
        assert_eq!(reader.resource().unwrap().version, "v2");
        assert_mirrors(&server, &reader);
    }
}

#[tokio::test(start_paused = true)]
async fn objects_of_a_fixed_version_that_is_no_longer_served_are_not_called_deleted() {
    let v1 = ApiResource::from_gvk(&GroupVersionKind::gvk("example.com", "v1", "Widget"));
    for name in [KindName::from(&v1), "widgets.v1.example.com".into()] {
        let server = server_with(true, &["a/kept"]);
        let builder = Cache::builder().kind(Kind::named(name.clone()).optional());
        let cache = synced(builder, server.client()).await;
        let reader = cache.dynamic(name.clone()).unwrap();
        let mut events = changes(&reader);
        define(&server, "Widget", "v2", true);
        pass(30).await;
        assert_eq!(told(&mut events), ["Dropped a/kept"]);
        assert_is!(reader.list(), Err(Error::NotInstalled { .. }));
    }
}

#[tokio::test(start_paused = true)]
async fn an_optional_kind_with_the_wrong_scope_fails_alone_until_it_is_mended() {
    let server = ApiServer::new();
    let yaml = "kinds: {widgets: {optional: true, namespaces: [a]}, gadgets: {optional: true}}";
    let (cache, widgets) = start(&server, yaml, "widgets").await;
    define(&server, "Widget", "v1", false);
    pass(15).await;
    define(&server, "Gadget", "v1", true);
    pass(15).await;
    assert_eq!(
        cache.dynamic("gadgets").unwrap().health()[0].state,
        State::Ready
    );

    let [branch] = &widgets.health()[..] else {
        panic!("{:?}", widgets.health())
    };
    assert_eq!(
        (&branch.scope, branch.state),
        (&Scope::Undecided, State::Failed)
    );
    assert_is!(&branch.failure, Some(Failure::Misconfigured(why)) if why.to_string().contains("cluster-scoped"));
    assert!(!cache.health().is_ready());
    widgets.list().unwrap_err();

    remove(&server, "crd", WIDGETS);
    define(&server, "Widget", "v1", true);
    put_widget(&server, "v1", "a/one");
    pass(15).await;
    assert_mirrors(&server, &widgets);
}

#[tokio::test(start_paused = true)]
async fn a_late_answer_that_a_kind_is_gone_deletes_nothing_once_it_is_back() {
    let server = server_with(true, &[]);
    let (_cache, reader) = start(
        &server,
        "kinds: {widgets.example.com: {optional: true}}",
        WIDGETS,
    )
    .await;
    let mut events = changes(&reader);
    // The server makes the answer at once, and it then takes 25 s to arrive.
    let late = Fault::lag(Duration::from_secs(25));
    server.intercept_next(1, late, is_discovery);
    remove(&server, "crd", WIDGETS);
    eventually("discovery is asked", || {
        server.requests().iter().any(is_discovery)
    })
    .await;
    define(&server, "Widget", "v1", true);
    put_widget(&server, "v1", "a/new");
    pass(20).await;
    assert_eq!(told(&mut events), ["Added a/new"]);

    pass(60).await;
    assert_eq!(told(&mut events), NOTHING);
    assert_mirrors(&server, &reader);
}

#[tokio::test(start_paused = true)]
async fn events_of_a_watch_that_is_behind_do_not_pass_for_signs_that_a_kind_is_still_there() {
    let server = server_with(true, &["a/one", "b/one"]);
    let is_behind = |r: &kube_cache::testing::Request| r.verb() == "watch" && r.namespace() == "b";
    server.intercept(move |request| match request {
        _ if is_discovery(request) => Some(Fault::delay(Duration::from_secs(2))),
        _ => is_behind(request).then(|| Fault::lag(Duration::from_secs(1))),
    });
    let yaml = "{namespaces: [a, b], kinds: {widgets.example.com: {optional: true}}}";
    let (_cache, reader) = start(&server, yaml, WIDGETS).await;
    let mut events = changes(&reader);
    for n in 0..100 {
        put_widget(&server, "v1", &format!("b/{n}"));
    }
    remove(&server, "crd", WIDGETS);
    pass(20).await;
    assert_is!(reader.list(), Err(Error::NotInstalled { .. }));
    let told = told(&mut events);
    assert!(told.contains(&"Deleted b/one".to_owned()), "{told:?}");
    assert!(
        !told.iter().any(|event| event.starts_with("Dropped")),
        "{told:?}"
    );
}
