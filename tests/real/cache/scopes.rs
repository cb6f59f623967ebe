//! Scopes that follow the cluster.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::ResourceExt;
use kube::api::{Api, Patch};
use kube_cache::{Error, State};
use serde_json::json;

use super::Site;
use crate::support::caches::{
    NOTHING, assert_is, branch, changes, comes_to_hold, keys, synced, told,
};
use crate::support::churn::Churn;
use crate::support::objects::{config_map, delete, label_namespace, object, write};
use crate::support::replica::cached;
use crate::support::{eventually, seeds, within};

#[tokio::test]
async fn a_changed_cache_equals_a_fresh_one() {
    let site = Site::new().await;
    let churn = Churn {
        client: site.admin.clone(),
        resource: site.install_widgets().await,
        namespaces: site.namespaces.to_vec(),
        label: site.own.clone(),
    };
    for seed in seeds(0..6) {
        churn.run(seed, 40, async |_| {}).await;
    }
}

#[tokio::test]
async fn a_selected_namespace_is_cached_from_its_label_and_rights_until_it_is_gone() {
    let site = Site::without_rights().await;
    let [a, b, _] = &site.namespaces;
    let grant = async |name| {
        site.server
            .grant_watch(&site.user, Some(name), &["configmaps"])
            .await
    };
    let label = async |name, value| label_namespace(&site.admin, name, &site.own, value).await;
    site.server
        .grant_watch(&site.user, None, &["namespaces"])
        .await;
    grant(a).await;
    label(a, Some("on")).await;
    for key in ["$a/x", "$b/x", "$c/x"] {
        site.put(key, "", "").await;
    }
    let mut held = config_map(&format!("{b}/x"), "", "");
    held.finalizers_mut().push("example.com/hold".into());
    write(&site.admin, &held).await;
    let yaml = "{selectedNamespaces: [{where: $own=on}], kinds: [configmaps]}";
    let (cache, reader) = site.config_maps(yaml).await;
    assert_eq!(keys(reader.query()), site.each(&["$a/x"]));
    let mut events = changes(&reader);

    label(b, Some("on")).await;
    let refused = || {
        reader
            .get(b, "x")
            .is_err_and(|error| error.to_string().contains("403"))
    };
    eventually("the new namespace is refused", refused).await;
    grant(b).await;
    comes_to_hold(&reader, &site.each(&["$a/x", "$b/x"])).await;

    // The cache has seen the deletion begin by the time that it sees the later change of label.
    delete::<Namespace>(&site.admin, b).await;
    label(a, Some("off")).await;
    comes_to_hold(&reader, &site.each(&["$b/x"])).await;
    delete::<ConfigMap>(&site.admin, &format!("{b}/x")).await;
    let terminating = || {
        reader.list().unwrap()[0]
            .metadata
            .deletion_timestamp
            .is_some()
    };
    eventually("a finalizer could run", terminating).await;
    let release = Patch::Merge(json!({"metadata": {"finalizers": null}}));
    let config_maps = Api::<ConfigMap>::namespaced(site.admin.clone(), b);
    config_maps
        .patch("x", &Default::default(), &release)
        .await
        .unwrap();
    comes_to_hold(&reader, &NOTHING).await;
    let expected = ["Added $b/x", "Dropped $a/x", "Updated $b/x", "Deleted $b/x"];
    assert_eq!(told(&mut events), site.each(&expected));

    let namespaces = Api::<Namespace>::all(site.admin.clone());
    let mut emptied = namespaces.get(b).await.unwrap();
    emptied.spec = None;
    let parameters = Default::default();
    namespaces
        .replace_subresource("finalize", b, &parameters, &emptied)
        .await
        .unwrap();
    site.open_watches("configmaps", 0).await;
    assert_is!(reader.get(b, "x"), Err(Error::NamespaceNotCached { .. }));
    site.open_watches("namespaces", 1).await;
    within("it is ready", cache.ready()).await.unwrap();
}

#[tokio::test]
async fn a_single_watch_holds_what_separate_watches_do() {
    let site = Site::new().await;
    let yaml = |single_watch| {
        let scopes = "
            defaults: {labels: $own}
            namespaces:
              $a: {andLabels: tier=web, strip: [/data]}
              $b: {fields: type=example.com/chosen, metadataOnly: true}
            otherNamespaces: {excludeLabels: tier=web}";
        format!("{scopes}\n            kinds: {{secrets: {{singleWatch: {single_watch}}}}}")
    };
    let put_all = async |web: &str| {
        for namespace in &site.namespaces {
            for name in ["chosen", "other"] {
                let labels = format!(
                    "{}=1,tier={}",
                    site.own,
                    if name == web { "web" } else { "db" }
                );
                let body = json!({"type": format!("example.com/{name}"), "data": {"k": "AA=="}});
                let secret: Secret = object(&format!("{namespace}/{name}"), &labels, body);
                write(&site.admin, &secret).await;
            }
        }
    };
    put_all("chosen").await;
    let single = site.cache(&yaml(true)).await;
    let separate = synced(site.builder(&yaml(false)), site.admin.clone()).await;
    let [one, many] = [&single, &separate].map(|cache| cache.reader::<Secret>().unwrap());
    assert_eq!(
        keys(one.query()),
        site.each(&["$a/chosen", "$b/chosen", "$c/other"])
    );
    assert_eq!(cached(&one).unwrap(), cached(&many).unwrap());

    let mut events = [changes(&one), changes(&many)];
    put_all("other").await;
    for (reader, events) in [&one, &many].into_iter().zip(&mut events) {
        let mut seen = Vec::new();
        eventually("all changes arrive", || {
            seen.extend(told(events));
            seen.len() >= 5
        })
        .await;
        seen.sort();
        let expected = [
            "Added $a/other",
            "Added $c/chosen",
            "Deleted $a/chosen",
            "Deleted $c/other",
            "Updated $b/chosen",
        ];
        assert_eq!(seen, site.each(&expected), "{reader:?}");
    }
    assert_eq!(cached(&one).unwrap(), cached(&many).unwrap());
    let watch = site.open_watches("secrets", 1).await.remove(0);
    assert_eq!(watch.parameter("labelSelector"), Some(site.own.clone()));
}

#[tokio::test]
async fn exclusions_that_no_url_could_hold_are_filtered_on_our_side() {
    let site = Site::new().await;
    let [a, _, c] = &site.namespaces;
    // Together over the server's 1 MiB. They sort between `a` and `c`.
    let many = (0..13_000).map(|number| format!("b{number:062}"));
    let builder = site.builder("{defaults: {labels: $own}, kinds: [configmaps]}");
    for key in ["$a/x", "$b/x", "$c/x"] {
        site.put(key, "$own=1", "").await;
    }
    let builder = builder.exclude_namespaces(many.chain([a.clone(), c.clone()]));
    let cache = synced(builder, site.client()).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    site.put("$c/y", "$own=1", "").await;
    site.put("$b/y", "$own=1", "").await;
    comes_to_hold(&reader, &site.each(&["$b/x", "$b/y"])).await;
    assert_is!(reader.get(c, "x"), Err(Error::NamespaceNotCached { .. }));
    let watch = site.open_watches("configmaps", 1).await.remove(0);
    let fields = watch.parameter("fieldSelector").unwrap();
    assert!(fields.contains(a) && !fields.contains(c));
}

#[tokio::test]
async fn an_object_that_matches_any_selector_is_held_once_and_not_deleted_between_them() {
    let site = Site::new().await;
    site.put("$a/x", "left=1,right=1", "").await;
    site.put("$a/neither", "", "").await;
    let yaml = "{namespaces: [$a], kinds: {configmaps: {labels: [left, right]}}}";
    let (_cache, reader) = site.config_maps(yaml).await;
    assert_eq!(keys(reader.query()), site.each(&["$a/x"]));
    let mut events = changes(&reader);
    for labels in ["left=1", "right=1"].repeat(8) {
        site.put("$a/x", labels, "").await;
    }
    let last = site.put("$a/x", "left=1,right=1", "").await;
    reader
        .wait_for_write(&last, Duration::from_secs(60))
        .await
        .unwrap();
    let mut seen = told(&mut events);
    seen.dedup();
    assert_eq!(seen, site.each(&["Updated $a/x"]));

    site.put("$a/x", "", "").await;
    comes_to_hold(&reader, &NOTHING).await;
    assert_eq!(told(&mut events), site.each(&["Deleted $a/x"]));
    site.open_watches("configmaps", 2).await;
}

#[tokio::test]
async fn an_optional_kind_starts_empties_and_starts_again_with_its_definition() {
    let site = Site::new().await;
    let cache = site
        .cache("kinds: {widgets.$own.example.com: {optional: true}}")
        .await;
    let reader = cache
        .dynamic(site.fill("widgets.$own.example.com"))
        .unwrap();
    let mut events = reader.subscribe();
    let waits = || {
        assert_is!(reader.list(), Err(Error::NotInstalled { .. }));
        assert_is!(
            reader.get(&site.namespaces[0], "x"),
            Err(Error::NotInstalled { .. })
        );
        assert!(cache.health().is_ready());
    };
    waits();

    let widgets = site.install_widgets().await;
    site.put_widget(&widgets, "$a/x", "").await;
    comes_to_hold(&reader, &site.each(&["$a/x"])).await;
    assert_eq!(reader.resource(), Some(widgets.clone()));
    assert_eq!(told(&mut events).len(), 2);

    site.server.remove_crd(&widgets).await;
    eventually("it waits again", || {
        branch(&cache, None).state == State::Waiting
    })
    .await;
    waits();
    assert_eq!(told(&mut events).pop(), Some(site.fill("Deleted $a/x")));

    site.install_widgets().await;
    site.put_widget(&widgets, "$b/y", "").await;
    comes_to_hold(&reader, &site.each(&["$b/y"])).await;
    assert_eq!(told(&mut events), site.each(&["Added $b/y"]));
}
