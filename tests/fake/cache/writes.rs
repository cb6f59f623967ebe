//! Reading your own writes while the watch is behind, and asking the server itself.

use std::time::Duration;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::{Api, Patch};
use kube::{Resource, ResourceExt};
use kube_cache::testing::{ApiServer, Fault};
use kube_cache::{Error, Reader};
use serde_json::json;
use tokio::time::Instant;

use super::{ALL, is_list, paging, pass, put, remove, server_with, settle, start, value};
use crate::support::caches::{NOTHING, assert_is, builder, changes, config, keys, synced, told};
use crate::support::objects::config_map;

const WEB: &str = "kinds: {configmaps: {labels: tier=web}}";
const LONG: Duration = Duration::from_secs(20);

/// A cache whose watches bring each event two seconds after the one before.
async fn lagging(yaml: &str, server: &ApiServer) -> (kube_cache::Cache, Reader<ConfigMap>) {
    server.intercept(|r| (r.verb() == "watch").then(|| Fault::lag(Duration::from_secs(2))));
    start(paging(yaml), server).await
}

/// Creates an object with a finalizer, deletes it, and returns the answer to the finalizer's removal.
async fn finalized(server: &ApiServer, labels: &str) -> ConfigMap {
    let mut held = config_map("a/x", labels, "finalized");
    held.finalizers_mut().push("example.com/hold".into());
    server.put(&held);
    let api = Api::<ConfigMap>::namespaced(server.client(), "a");
    api.delete("x", &Default::default()).await.unwrap();
    let release = Patch::Merge(json!({"metadata": {"finalizers": null}}));
    api.patch("x", &Default::default(), &release).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_wait_lasts_until_the_write_arrives_or_the_deadline_passes() {
    let server = server_with(&["a/x"]);
    let (_cache, reader) = lagging(ALL, &server).await;
    let (written, began) = (put(&server, "a/x", "", "second"), Instant::now());
    let short = reader
        .wait_for_write(&written, Duration::from_secs(1))
        .await;
    assert_is!(short, Err(Error::Timeout { object, .. }) if object.name() == "x");
    reader.wait_for_write(&written, LONG).await.unwrap();
    assert_eq!(
        (began.elapsed().as_secs(), value(&reader, "a/x").unwrap()),
        (2, "second".into())
    );

    remove(&server, "a/x");
    pass(3).await;
    reader
        .wait_for_write(&written, Duration::ZERO)
        .await
        .unwrap();
    let unsent = config_map("a/x", "", "no version");
    assert_is!(
        reader.wait_for_write(&unsent, LONG).await,
        Err(Error::NotFromServer { .. })
    );
}

#[tokio::test(start_paused = true)]
async fn a_wait_outlasts_the_first_sync_and_names_a_branch_that_never_syncs() {
    let server = server_with(&["a/x"]);
    server.forbid_namespace("b");
    server.intercept_next(1, Fault::delay(Duration::from_secs(3)), is_list);
    let cache = builder(ALL)
        .namespaces(["a", "b"])
        .start(server.client())
        .await
        .unwrap();
    let reader = cache.reader::<ConfigMap>().unwrap();
    let wait = async |key| {
        reader
            .wait_for_write(&put(&server, key, "", "new"), LONG)
            .await
    };
    wait("a/x").await.unwrap();
    assert_eq!(value(&reader, "a/x").unwrap(), "new");
    assert_is!(wait("b/x").await, Err(Error::NotSynced { .. }));
    assert_is!(wait("c/x").await, Err(Error::NamespaceNotCached { .. }));
}

#[tokio::test(start_paused = true)]
async fn a_write_outside_the_selector_hides_older_versions_at_once_and_not_newer_ones() {
    let server = server_with(&NOTHING);
    put(&server, "a/held", "tier=web", "first");
    let (_cache, reader) = lagging(WEB, &server).await;
    let mut events = changes(&reader);
    for key in ["a/held", "a/unheard-of"] {
        put(&server, key, "tier=web", "on its way");
        let written = put(&server, key, "", "outside");
        reader
            .wait_for_write(&written, Duration::ZERO)
            .await
            .unwrap();
        assert_eq!(keys(reader.query()), NOTHING);
    }
    let back = put(&server, "a/held", "tier=web", "back");
    reader.wait_for_write(&back, LONG).await.unwrap();
    assert_eq!(told(&mut events), ["Deleted a/held", "Added a/held"]);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_began_before_a_hidden_write_does_not_bring_the_object_back() {
    let server = server_with(&NOTHING);
    put(&server, "a/x", "tier=web", "first");
    let (cache, reader) = start(paging(WEB), &server).await;
    server.intercept(|_| Some(Fault::lag(Duration::from_secs(2))));
    let (refreshed, ()) = tokio::join!(cache.refresh(), async {
        settle().await;
        let written = put(&server, "a/x", "", "outside");
        reader
            .wait_for_write(&written, Duration::ZERO)
            .await
            .unwrap();
    });
    refreshed.unwrap();
    assert_eq!(keys(reader.query()), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_was_deleted_before_the_watch_brought_it_never_shows() {
    let server = server_with(&NOTHING);
    let (_cache, reader) = lagging(ALL, &server).await;
    let mut events = changes(&reader);
    let uid = put(&server, "a/brief", "", "first").uid().unwrap();
    remove(&server, "a/brief");
    reader
        .wait_until_gone("a", "brief", &uid, Duration::ZERO)
        .await
        .unwrap();
    let released = finalized(&server, "").await;
    reader
        .wait_for_write(&released, Duration::ZERO)
        .await
        .unwrap();
    let again = put(&server, "a/brief", "", "another uid");
    reader.wait_for_write(&again, LONG).await.unwrap();
    assert_eq!(told(&mut events), ["Added a/brief"]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_deletion_also_clears_an_earlier_object_of_that_name() {
    for labels in ["tier=web", ""] {
        let server = server_with(&NOTHING);
        put(&server, "a/x", "tier=web", "earlier");
        let (_cache, reader) = lagging(WEB, &server).await;
        remove(&server, "a/x");
        let released = finalized(&server, labels).await;
        reader.wait_for_write(&released, LONG).await.unwrap();
        assert_eq!(keys(reader.query()), NOTHING);
        pass(20).await;
        assert_eq!(keys(reader.query()), NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn the_metadata_of_a_terminating_namespace_does_not_pass_for_its_end() {
    let server = server_with(&["a/x"]);
    let cache = synced(builder("kinds: [namespaces]"), server.client()).await;
    let api = Api::<Namespace>::all(server.client());
    api.delete("a", &Default::default()).await.unwrap();
    let label = Patch::Merge(json!({"metadata": {"labels": {"seen": "yes"}}}));
    let written = api
        .patch_metadata("a", &Default::default(), &label)
        .await
        .unwrap();
    let reader = cache.reader::<Namespace>().unwrap();
    reader.wait_for_write(&written, LONG).await.unwrap();
    assert_eq!(
        reader.get(None, "a").unwrap().unwrap().meta(),
        written.meta()
    );
}

#[tokio::test(start_paused = true)]
async fn a_wait_is_not_fooled_by_a_list_that_a_rule_change_made_useless() {
    let yaml = |rule| {
        format!("namespaces: {{a: {rule}, b: {{}}}}\nkinds: {{configmaps: {{singleWatch: true}}}}")
    };
    let server = server_with(&["a/x"]);
    let (cache, reader) = start(paging(&yaml("{}")), &server).await;
    server.pause_watches(true);
    let written = put(&server, "a/x", "", "second");
    server.intercept(|r| is_list(r).then(|| Fault::lag(Duration::from_secs(1))));
    let (refreshed, ()) = tokio::join!(cache.refresh(), async {
        settle().await;
        cache
            .reconfigure(config(&yaml("{storage: decoded}")))
            .await
            .unwrap();
        reader.wait_for_write(&written, LONG).await.unwrap();
        assert_eq!(value(&reader, "a/x").unwrap(), "second");
    });
    refreshed.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_when_a_rule_that_leaves_the_write_out_takes_over() {
    let narrow = "namespaces: {a: {labels: tier=web}}\nkinds: [configmaps]";
    for before in ["namespaces: {a: {}}\nkinds: [configmaps]", ALL] {
        let server = server_with(&["a/x"]);
        let (cache, reader) = start(paging(before), &server).await;
        server.pause_watches(true);
        server.intercept(|r| is_list(r).then(|| Fault::lag(Duration::from_secs(1))));
        cache.reconfigure(config(narrow)).await.unwrap();
        settle().await;
        // The new rule's list is older than this write, and its watch will never bring it.
        let written = put(&server, "a/x", "", "second");
        assert_eq!(keys(reader.query()), ["a/x"]);
        reader.wait_for_write(&written, LONG).await.unwrap();
        assert_eq!(keys(reader.query()), NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn live_reads_of_one_object_share_a_request_that_outlives_the_first_caller() {
    let server = server_with(&["a/x", "a/y"]);
    let (_cache, reader) = start(builder(WEB), &server).await;
    server.intercept(|_| Some(Fault::delay(Duration::from_secs(2))));
    let impatient = tokio::time::timeout(Duration::from_secs(1), reader.get_live("a", "x"));
    let others = try_join_all(["x", "x", "y", "x"].map(|name| reader.get_live("a", name)));
    let (impatient, others) = tokio::join!(impatient, others);
    assert!(impatient.is_err());
    let names = others
        .unwrap()
        .into_iter()
        .map(|found| found.unwrap().name_any());
    assert!(names.eq(["x", "x", "y", "x"]));
    assert_eq!(server.take_requests().len(), 2);

    // Nothing is remembered, neither an answer nor a failure.
    server.clear_interceptors();
    server.intercept_next(1, Fault::status(500), |_| true);
    assert_is!(reader.get_live("a", "x").await, Err(Error::Request { .. }));
    remove(&server, "a/x");
    assert_is!(reader.get_live("a", "x").await, Ok(None));
    assert_is!(reader.get_live("a", "../../b/secrets/x").await, Ok(None));
    assert_eq!(server.requests().len(), 2);
}
