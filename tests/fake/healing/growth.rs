//! A cluster-wide watch that gains a namespace lists that namespace, and no more.

use kube_cache::Rule;
use kube_cache::testing::ApiServer;

use super::window::Window;
use super::{assert_mirrors, is_list, pass, put, start};
use crate::support::caches::{NOTHING, changes, told};

/// Empties the server's log, and counts the lists of all namespaces in it.
fn cluster_wide_lists(server: &ApiServer) -> usize {
    let lists = server.take_requests().into_iter().filter(is_list);
    lists.filter(|list| list.namespace().is_empty()).count()
}

#[tokio::test(start_paused = true)]
async fn a_catch_all_with_two_selectors_lists_only_the_namespace_that_it_gains() {
    let server = ApiServer::new();
    for key in ["named/a", "other/a"] {
        put(&server, key, "team=a", "");
    }
    put(&server, "named/b", "team=b", "");
    let yaml = "{defaults: {labels: [team=a, team=b]}, namespaces: [named], otherNamespaces: {}, kinds: [cm]}";
    let (cache, reader) = start(&server, yaml, "cm").await;
    let mut events = changes(&reader);
    assert!(cache.remove_namespace("named").await.unwrap());
    pass(5).await;
    assert_eq!(cluster_wide_lists(&server), 0);
    assert_eq!(told(&mut events), NOTHING);

    put(&server, "named/a", "team=b", "moved");
    put(&server, "named/c", "team=a", "");
    pass(2).await;
    assert_mirrors(&server, &reader);
    assert_eq!(reader.health().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_single_watch_that_gains_a_namespace_every_25_seconds_keeps_its_place() {
    let server = ApiServer::new();
    let names: Vec<_> = (0..30).map(|n| format!("n{n}")).collect();
    for name in &names {
        put(&server, &format!("{name}/one"), "team=a", "");
    }
    let window = Window::slide(&server);
    let yaml = "{namespaces: [first], kinds: {cm: {singleWatch: true, labels: team}}}";
    let (cache, reader) = start(&server, yaml, "cm").await;
    for name in &names {
        cache.add_namespace(name, Rule::new()).await.unwrap();
        pass(25).await;
    }
    assert_eq!((window.refused(), cluster_wide_lists(&server)), (0, 0));
    assert_mirrors(&server, &reader);
}

#[tokio::test(start_paused = true)]
async fn a_catch_all_that_gains_a_namespace_every_25_seconds_keeps_its_place() {
    for labels in ["team=a", "[team=a, team=b]"] {
        let server = ApiServer::new();
        let names: Vec<_> = (0..30).map(|n| format!("n{n}")).collect();
        for name in &names {
            put(&server, &format!("{name}/one"), "team=a", "");
        }
        let window = Window::slide(&server);
        let yaml = format!(
            "{{defaults: {{labels: {labels}}}, namespaces: {names:?}, otherNamespaces: {{}}, kinds: [cm]}}"
        );
        let (cache, reader) = start(&server, &yaml, "cm").await;
        for name in &names {
            assert!(cache.remove_namespace(name).await.unwrap());
            pass(25).await;
        }
        let cost = (window.refused(), cluster_wide_lists(&server));
        assert_eq!(cost, (0, 0), "{labels}");
        assert_mirrors(&server, &reader);
    }
}
