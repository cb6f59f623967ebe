//! Readers under rules of their own, which come and go.

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube_cache::{Error, Kind, Rule, testing::Fault};
use serde_json::json;
use tokio::time::Instant;

use super::*;
use crate::rig::seconds;
use crate::support::caches::{assert_is, builder, keys, reconfigured};
use crate::support::objects::object;

fn labelled(labels: &str) -> Kind<ConfigMap> {
    Kind::new().rule(Rule::new().labels(labels))
}

async fn rig(config: &str) -> Rig {
    let server = ApiServer::new();
    for (key, labels) in [
        ("a/web", "app=web"),
        ("a/db", "app=db"),
        ("b/web", "app=web"),
    ] {
        put(&server, key, labels, "");
    }
    Rig::idle(server, builder(config)).await
}

#[tokio::test(start_paused = true)]
async fn equal_rules_share_their_watches_which_end_after_the_last_user() {
    let rig = rig("kinds: {configmaps: {labels: app=db}}").await;
    let by_name = Kind::named("cm").rule(Rule::new().labels("app=web"));
    let (first, second) =
        tokio::try_join!(rig.cache.open(labelled("app=web")), rig.cache.open(by_name)).unwrap();
    let all = rig.cache.open(labelled("")).await.unwrap();
    assert_eq!(keys(first.query()), ["a/web", "b/web"]);
    assert_eq!(keys(second.query()), keys(first.query()));
    assert_eq!(
        (all.list().unwrap().len(), rig.reader.list().unwrap().len()),
        (3, 1)
    );
    let opened = || {
        Vec::from_iter(
            rig.cache
                .health()
                .branches
                .iter()
                .map(|branch| branch.opened),
        )
    };
    assert_eq!(
        (opened(), rig.server.open_watches()),
        (vec![false, true, true], 3)
    );

    let mut events = crate::support::caches::changes(&second);
    drop((first, second, all));
    pass(31).await;
    assert_eq!(
        (opened(), rig.server.open_watches()),
        (vec![false, true], 2)
    );
    put(&rig.server, "c/web", "app=web", "");
    settle().await;
    assert_eq!(crate::support::caches::told(&mut events), ["Added c/web"]);

    drop(events);
    rig.server.take_requests();
    for _ in 0..10 {
        pass(15).await;
        rig.cache.open(labelled("app=web")).await.unwrap();
    }
    assert!(!rig.server.requests().iter().any(is_list));
    pass(31).await;
    assert_eq!((opened(), rig.server.open_watches()), (vec![false], 1));
}

#[tokio::test(start_paused = true)]
async fn they_sync_side_by_side_and_one_that_hangs_holds_up_nothing() {
    let rig = rig(ALL).await;
    rig.server.intercept(
        |request| match request.parameter("labelSelector")?.as_str() {
            "hung" => Some(Fault::hang()),
            _ => Some(Fault::delay(seconds(1))),
        },
    );
    let cache = rig.cache.clone();
    tokio::spawn(async move { cache.open(labelled("hung")).await });
    let began = Instant::now();
    let each = (0..150).map(|number| rig.cache.open(labelled(&format!("n={number}"))));
    let readers = try_join_all(each).await.unwrap();
    assert!(began.elapsed() < seconds(12), "{:?}", began.elapsed());
    assert!(rig.cache.health().is_ready());
    assert_eq!(rig.cache.health().branches.len(), readers.len() + 2);
}

#[tokio::test(start_paused = true)]
async fn it_follows_the_caches_namespaces_through_changes_and_outlives_the_configured_kind() {
    let rig = rig("{namespaces: [a], kinds: [configmaps]}").await;
    let web = rig.cache.open(labelled("app=web")).await.unwrap();
    let own = rig
        .cache
        .open(labelled("app=web").namespaces(["b"]))
        .await
        .unwrap();
    assert_eq!(keys(web.query()), ["a/web"]);
    rig.cache.add_namespace("b", Rule::new()).await.unwrap();
    web.ready().await.unwrap();
    assert_eq!(keys(web.query()), ["a/web", "b/web"]);

    reconfigured(&rig.cache, "{namespaces: [c], kinds: [secrets]}").await;
    put(&rig.server, "c/web", "app=web", "");
    pass(60).await;
    assert_eq!(
        (keys(web.query()), keys(own.query())),
        (vec!["c/web".into()], vec!["b/web".into()])
    );
    assert_is!(
        rig.cache.reader::<ConfigMap>(),
        Err(Error::KindNotCached { .. })
    );
    assert!(rig.cache.add_kind(Kind::<ConfigMap>::new()).await.unwrap());
    drop(rig.api);
    drop(rig.cache);
    settle().await;
    assert_is!(web.list(), Err(Error::Closed));
}

#[tokio::test(start_paused = true)]
async fn a_selection_of_namespaces_starts_and_ends_their_watch() {
    let rig = rig(ALL).await;
    let label = |name, labels| {
        rig.server
            .put(&object::<Namespace>(name, labels, json!({})))
    };
    label("a", "env=prod");
    let kind = labelled("app=web").selected_namespaces("env=prod", Rule::new());
    let web = rig.cache.open(kind).await.unwrap();
    assert_eq!(keys(web.query()), ["a/web"]);
    reconfigured(&rig.cache, "kinds: {configmaps: {labels: app}}").await;
    label("b", "env=prod");
    pass(1).await;
    assert_eq!(keys(web.query()), ["a/web", "b/web"]);
    drop(web);
    pass(31).await;
    assert_eq!(rig.server.open_watches(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_mistake_or_a_lack_of_rights_is_an_error_and_leaves_nothing_behind() {
    let rig = rig(ALL).await;
    assert_is!(rig.cache.open(labelled("a b")).await, Err(Error::Config(_)));
    assert_is!(
        rig.cache.open(Kind::named("nothings")).await,
        Err(Error::Config(_))
    );
    assert_is!(
        rig.cache.open(Kind::named("nodes").namespaces(["a"])).await,
        Err(Error::Config(_))
    );
    rig.server.forbid_kind("secrets");
    assert_is!(
        rig.cache.open(Kind::<Secret>::new()).await,
        Err(Error::NotSynced { .. })
    );
    assert!(rig.cache.health().is_ready());
    pass(31).await;
    assert_eq!(rig.cache.health().branches.len(), 1);

    rig.server.forbid_namespace("b");
    let some = rig
        .cache
        .open(labelled("").namespaces(["a", "b"]))
        .await
        .unwrap();
    assert!(some.get("a", "web").unwrap().is_some());
    assert_is!(some.get("b", "web"), Err(Error::NotSynced { .. }));
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_goes_for_an_optional_reader_stays_for_the_configured_one() {
    let server = ApiServer::new();
    server.put(&crate::support::crd("example.com", "Widget", true));
    let name = "widgets.example.com";
    let rig = Rig::synced(server, builder(&format!("kinds: [configmaps, {name}]"))).await;
    let opened = rig.cache.open(Kind::named(name).optional()).await.unwrap();
    rig.server.remove("crd", "", name);
    pass(60).await;
    assert_is!(opened.list(), Err(Error::NotInstalled { .. }));
    assert!(rig.cache.dynamic(name).unwrap().list().is_ok());
}

#[tokio::test(start_paused = true)]
async fn what_it_hides_cannot_be_wiped_through_the_cached_client() {
    let rig = rig(ALL).await;
    put(&rig.server, "a/web", "", "hidden");
    let kind = Kind::<ConfigMap>::new().rule(Rule::new().strip(["/data"]));
    let cut = rig
        .cache
        .open(kind)
        .await
        .unwrap()
        .get("a", "web")
        .unwrap()
        .unwrap();
    let refused = rig.api.replace("web", &Default::default(), &cut).await;
    assert_is!(refused, Err(kube::Error::Api(status)) if status.reason == "WouldWipeHiddenFields");
}
