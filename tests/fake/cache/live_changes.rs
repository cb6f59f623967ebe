//! Namespaces and kinds come and go on a running cache.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube_cache::testing::Fault;
use kube_cache::{Config, Error, Index, Kind, Rule};
use serde_json::json;

use super::{ALL, listed, numbered, paging, pass, put, server_with, settle, start, value};
use crate::support::caches::{
    NOTHING, assert_is, branch, builder, changes, config, keys, reconfigured, told,
};
use crate::support::objects::{label_namespace, object};

#[tokio::test(start_paused = true)]
async fn readers_indexes_and_subscribers_carry_on_while_namespaces_come_and_go() {
    for yaml in [ALL, "kinds: {configmaps: {singleWatch: true}}"] {
        let server = server_with(&["a/x", "b/x", "c/x"]);
        let (cache, reader) = start(builder(yaml).namespaces(["a"]), &server).await;
        let (mut events, index) = (changes(&reader), Index::path("/data/value").unwrap());
        reader.add_index(&index);

        cache.add_namespace("b", Rule::new()).await.unwrap();
        assert_is!(reader.list(), Err(Error::NotSynced { .. }));
        reader.ready().await.unwrap();
        assert_eq!(keys(reader.query().by(&index, "first")), ["a/x", "b/x"]);
        assert_eq!(listed(&server), ["b"]);

        assert!(cache.remove_namespace("a").await.unwrap());
        assert!(!cache.remove_namespace("a").await.unwrap());
        assert_eq!(keys(reader.query().by(&index, "first")), ["b/x"]);
        // With no name left it covers nothing, and not everything.
        assert!(cache.remove_namespace("b").await.unwrap());
        settle().await;
        assert_eq!(
            told(&mut events),
            ["Added b/x", "Dropped a/x", "Dropped b/x"]
        );
        assert_is!(reader.get("c", "x"), Err(Error::NamespaceNotCached { .. }));
        assert_eq!((listed(&server).len(), server.open_watches()), (0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_kind_can_be_asked_for_again_and_again_and_removed() {
    let server = server_with(&["a/x"]);
    server.put(&object::<Secret>("a/token", "", json!({})));
    let (cache, _) = start(builder(ALL), &server).await;
    assert_is!(cache.reader::<Secret>(), Err(Error::KindNotCached { .. }));
    let add = || cache.add_kind(Kind::<Secret>::new());
    let added = tokio::try_join!(add(), add(), cache.add_kind(Kind::named("secret")));
    assert_eq!(added.unwrap(), (true, false, false));
    let secrets = cache.reader::<Secret>().unwrap();
    secrets.ready().await.unwrap();
    assert!(secrets.get("a", "token").unwrap().is_some());
    assert_eq!(listed(&server).len(), 1);

    let mut events = changes(&secrets);
    assert!(cache.remove_kind("secrets").await.unwrap());
    assert!(!cache.remove_kind("secrets").await.unwrap());
    assert_is!(secrets.get("a", "token"), Err(Error::KindNotCached { .. }));
    assert_is!(secrets.ready().await, Err(Error::KindNotCached { .. }));
    settle().await;
    assert_eq!(
        (server.open_watches(), cache.health().decoded_bytes),
        (1, 0)
    );

    assert!(add().await.unwrap());
    secrets.ready().await.unwrap();
    assert_eq!(told(&mut events), ["Dropped a/token", "Added a/token"]);
}

#[tokio::test(start_paused = true)]
async fn the_same_config_again_asks_the_server_nothing() {
    let yaml = "
        namespaces: {a: {strip: [/data], names: [x, y]}}
        selectedNamespaces: [{where: chosen, labels: [left, right]}]
        otherNamespaces: {metadataOnly: true}
        kinds: {configmaps: {}, secrets: {singleWatch: true}, nodes: {}}";
    let server = server_with(&["a/x", "b/x", "c/x"]);
    label_namespace(&server.client(), "b", "chosen", Some("")).await;
    let (cache, reader) = start(builder(yaml), &server).await;
    let mut events = changes(&reader);
    reconfigured(&cache, yaml).await;
    pass(10).await;
    assert_is!(&server.requests()[..], []);
    assert_eq!(told(&mut events), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_config_that_is_refused_changes_nothing() {
    let server = server_with(&["a/x", "b/x"]);
    let (cache, reader) = start(builder(ALL).namespaces(["a"]), &server).await;
    let (mut events, plan) = (changes(&reader), cache.plan().to_string());
    server.forbid_kind("namespaces");
    let discovery = |r: &kube_cache::testing::Request| r.uri().path() == "/apis/apps/v1";
    server.intercept(move |request| discovery(request).then(|| Fault::status(500)));

    let wider = || Config::new().kind(Kind::<ConfigMap>::new());
    for bad in [
        wider().defaults(Rule::new().labels("a in")),
        wider().kind(Kind::named("widgets.example.com")),
        wider().kind(Kind::named("cm")),
        wider().kind(Kind::named("nodes").namespaces(["a"])),
    ] {
        assert_is!(cache.reconfigure(bad).await, Err(Error::Config(_)));
    }
    let undiscovered = cache.add_kind(Kind::named("deployments.apps")).await;
    assert_is!(undiscovered, Err(Error::Request { .. }));
    let undecidable = wider().selected_namespaces("chosen", Rule::new());
    assert_is!(
        cache.reconfigure(undecidable).await,
        Err(Error::NotSynced { .. })
    );
    assert_is!(
        cache.add_namespace("No!", Rule::new()).await,
        Err(Error::Config(_))
    );

    assert!(
        server
            .take_requests()
            .iter()
            .all(|r| r.resource() != "configmaps")
    );
    put(&server, "a/x", "", "second");
    pass(60).await;
    assert_is!(&server.requests()[..], []);
    assert_eq!(cache.plan().to_string(), plan);
    assert_eq!(told(&mut events), ["Updated a/x"]);
}

#[tokio::test(start_paused = true)]
async fn all_mistakes_are_reported_before_any_watch() {
    let server = server_with(&["a/x"]);
    let builder = builder("kinds: [configmaps, gadgets]").namespace("No!", Rule::new().labels("="));
    let error = builder
        .start(server.client())
        .await
        .unwrap_err()
        .to_string();
    assert!(
        ["gadgets", "No!", "labels"]
            .iter()
            .all(|word| error.contains(word)),
        "{error}"
    );
    assert!(server.requests().iter().all(|r| r.resource().is_empty()));
}

#[tokio::test(start_paused = true)]
async fn namespaces_that_are_selected_and_then_removed_leave_no_task_or_connection() {
    let names = numbered("n", 40);
    let all: Vec<_> = names.iter().map(|name| format!("{name}/x")).collect();
    let server = server_with(&all);
    let yaml = format!("selectedNamespaces: [{{where: chosen}}]\n{ALL}");
    let (cache, reader) = start(builder(&yaml), &server).await;
    let (client, metrics) = (server.client(), tokio::runtime::Handle::current().metrics());
    pass(1).await;
    let tasks = metrics.num_alive_tasks();
    for (value, held, watches) in [(Some("yes"), 40, 41), (None, 0, 1)] {
        for name in &names {
            label_namespace(&client, name, "chosen", value).await;
        }
        pass(1).await;
        assert_eq!(
            (reader.list().unwrap().len(), server.open_watches()),
            (held, watches)
        );
    }
    assert_eq!(metrics.num_alive_tasks(), tasks);
    assert_eq!(
        (cache.health().branches.len(), cache.health().decoded_bytes),
        (1, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn nothing_that_a_selection_could_change_is_answered_before_the_namespaces_have_synced() {
    let server = server_with(&["a/x", "b/x"]);
    server.forbid_kind("namespaces");
    let yaml = format!("namespaces: [a]\nselectedNamespaces: [{{where: chosen}}]\n{ALL}");
    let cache = builder(&yaml).start(server.client()).await.unwrap();
    let reader = cache.reader::<ConfigMap>().unwrap();
    let error = reader.ready().await.unwrap_err().to_string();
    assert!(error.contains("list and watch namespaces"), "{error}");
    assert!(value(&reader, "a/x").is_some());
    assert_is!(reader.get("b", "x"), Err(Error::NotSynced { .. }));
    assert_is!(reader.list(), Err(Error::NotSynced { .. }));
    server.allow_kind("namespaces");
    pass(30).await;
    assert_is!(reader.get("b", "x"), Err(Error::NamespaceNotCached { .. }));
    assert_eq!(keys(reader.query()), ["a/x"]);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_is_not_handed_to_a_selection_before_the_namespaces_have_synced() {
    let server = server_with(&["a/x", "b/x"]);
    server.forbid_kind("namespaces");
    let selecting = |rest| format!("{rest}\nselectedNamespaces: [{{where: chosen}}]\n{ALL}");
    let cache = builder(&selecting("namespaces: [a]"))
        .start(server.client())
        .await
        .unwrap();
    let reader = cache.reader::<ConfigMap>().unwrap();
    cache.add_namespace("b", Rule::new()).await.unwrap();
    settle().await;

    let unnamed = config(&selecting("otherNamespaces: {}"));
    assert_is!(
        cache.reconfigure(unnamed.clone()).await,
        Err(Error::NotSynced { .. })
    );
    assert!(value(&reader, "a/x").is_some() && value(&reader, "b/x").is_some());
    server.allow_kind("namespaces");
    pass(30).await;
    cache.reconfigure(unnamed).await.unwrap();
    assert!(value(&reader, "a/x").is_some());
}

#[tokio::test(start_paused = true)]
async fn a_catch_all_filters_on_its_own_side_what_a_proxy_finds_too_long() {
    let server = server_with(&["n0000/x", "n0199/x", "other/x"]);
    server.intercept(|r| (r.uri().to_string().len() > 2000).then(|| Fault::plain_text(414)));
    let builder = paging(ALL).exclude_namespaces(numbered("n", 200));
    let (cache, reader) = start(builder, &server).await;
    put(&server, "n0198/y", "", "first");
    put(&server, "other/y", "", "first");
    settle().await;
    assert_eq!(keys(reader.query()), ["other/x", "other/y"]);

    cache.reconfigure(config(ALL)).await.unwrap();
    cache.ready().await.unwrap();
    assert_eq!(branch(&cache, None).objects, 5);
}

#[tokio::test(start_paused = true)]
async fn an_index_outlasts_its_kind_and_its_readers() {
    let server = server_with(&["a/one"]);
    let index = kube_cache::Index::function(|_: &k8s_openapi::api::core::v1::ConfigMap| ["all"]);
    let (cache, reader) = start(builder("kinds: [cm]").index("cm", &index), &server).await;
    drop(reader);
    reconfigured(&cache, "kinds: [secrets]").await;
    reconfigured(&cache, "kinds: [cm]").await;
    let reader = cache.dynamic("cm").unwrap();
    assert_eq!(reader.query().by(&index, "all").count().unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_probe_passes_while_an_old_branch_stands_in() {
    let server = server_with(&["a/one"]);
    let (cache, _) = start(builder("kinds: [cm]"), &server).await;
    server.forbid_namespace("a");
    cache
        .add_namespace("a", kube_cache::Rule::new())
        .await
        .unwrap();
    assert!(cache.ready().await.is_err() && cache.health().is_ready());
    let more = crate::support::caches::config("{namespaces: [a], kinds: [cm, secrets]}");
    cache.reconfigure(more).await.unwrap();
    assert!(!cache.health().is_ready());
}
