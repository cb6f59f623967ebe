//! Where the cache cannot answer, it says so.

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::PartialObjectMeta;
use kube::core::{NotUsed, Object};
use kube::runtime::{reflector::ObjectRef, watcher};
use kube_cache::{Error, Failure, Lookup, State, read_manifests};
use serde::Deserialize;
use serde_json::json;

use super::Site;
use crate::support::caches::{assert_is, branch, comes_to_hold, keys};
use crate::support::objects::{object, value_of, write_as};
use crate::support::{eventually, policy_rule, within};

#[tokio::test]
async fn what_is_not_cached_is_an_error_that_names_no_other_namespace() {
    let site = Site::new().await;
    let [a, b, c] = &site.namespaces;
    let (cache, reader) = site
        .config_maps("{namespaces: [$a, $b], kinds: [cm]}")
        .await;
    let no_kind = cache.reader::<Secret>().unwrap_err();
    assert_is!(&no_kind, Error::KindNotCached { .. });
    assert!(
        ["secrets", "configmaps"]
            .iter()
            .all(|word| no_kind.to_string().contains(word))
    );
    for error in [
        reader.get(c, "x").unwrap_err(),
        reader.query().namespace(c).list().unwrap_err(),
    ] {
        assert_is!(&error, Error::NamespaceNotCached { namespace, .. } if namespace == c);
        let text = format!("{error} {error:?}");
        assert!(!text.contains(a) && !text.contains(b), "{text}");
    }
    assert_is!(reader.get(None, "x"), Err(Error::NamespaceRequired { .. }));
}

#[tokio::test]
async fn a_forbidden_branch_fails_the_reads_that_span_it_unless_a_part_is_asked_for() {
    let site = Site::without_rights().await;
    let [a, b, _] = &site.namespaces;
    site.server
        .grant_watch(&site.user, Some(a), &["configmaps"])
        .await;
    site.put("$a/x", "", "").await;
    site.put("$b/x", "", "").await;
    let builder = site.builder("{namespaces: [$a, $b], kinds: [cm]}");
    let cache = builder.start(site.client()).await.unwrap();
    let reader = cache.reader::<ConfigMap>().unwrap();
    let failed = || reader.is_fresh(a) && branch(&cache, Some(b)).state == State::Failed;
    eventually("one syncs and one is refused", failed).await;

    let mut partial = reader.query().list_partial().unwrap();
    assert_eq!((partial.items.len(), partial.missing.len()), (1, 1));
    for error in [
        reader.get(b, "x").unwrap_err(),
        reader.query().namespace(b).list().unwrap_err(),
        reader.list().unwrap_err(),
        reader
            .query()
            .labels("matches=nothing")
            .count()
            .unwrap_err(),
        reader.query().keys().unwrap_err(),
        partial.missing.remove(0),
    ] {
        assert_is!(error, Error::NotSynced { branches, .. }
            if branches.len() == 1
                && branches[0].scope.namespace() == Some(b)
                && matches!(branches[0].failure, Some(Failure::Forbidden { .. })));
    }
    assert_eq!(reader.query().namespace(a).count().unwrap(), 1);

    let store = reader.as_store();
    assert_eq!(store.state().len(), 1);
    assert!(store.get(&ObjectRef::new("x").within(b)).is_none());
    assert_eq!(cache.health().kinds[0].left_out, 2);
}

#[tokio::test]
async fn a_branch_that_loses_its_watch_serves_its_last_state_and_says_since_when() {
    let site = Site::without_rights().await;
    let a = &site.namespaces[0];
    let grant = async |verb| {
        site.server
            .grant(&site.user, Some(a), &[policy_rule("configmaps", &[verb])])
            .await
    };
    grant("list").await;
    site.put("$a/x", "", "first").await;
    let began = std::time::SystemTime::now();
    let builder = site.builder("{namespaces: [$a], kinds: [cm]}");
    let builder = builder.limits(kube_cache::Limits::new().streaming_lists(false));
    let cache = builder.start(site.client()).await.unwrap();
    let reader = cache.reader::<ConfigMap>().unwrap();
    eventually("it is stale", || {
        branch(&cache, Some(a)).state == State::Stale
    })
    .await;
    let since = branch(&cache, Some(a)).since;
    assert!((began..=std::time::SystemTime::now()).contains(&since));

    site.put("$a/y", "", "missed").await;
    let refusals = || {
        site.requests("configmaps")
            .iter()
            .filter(|r| r.code == Some(403))
            .count()
    };
    eventually("it has tried again", || refusals() > 1).await;
    assert_eq!(
        (reader.list().unwrap().len(), reader.is_fresh(a)),
        (1, false)
    );
    assert_eq!(branch(&cache, Some(a)).since, since);

    grant("watch").await;
    comes_to_hold(&reader, &site.each(&["$a/x", "$a/y"])).await;
    eventually("it is fresh", || reader.is_fresh(a)).await;
    assert_eq!(branch(&cache, Some(a)).relists, 0);
}

#[tokio::test]
async fn a_miss_is_absent_only_where_nothing_filters_and_else_one_get_tells() {
    let site = Site::new().await;
    let [a, b, c] = &site.namespaces;
    site.put("$a/x", "", "cached").await;
    site.put("$b/x", "", "filtered out").await;
    site.put("$c/x", "", "not covered").await;
    let yaml = "{namespaces: {$a: {}, $b: {labels: tier=web}}, kinds: [cm]}";
    let (_cache, reader) = site.config_maps(yaml).await;
    assert_is!(reader.get(b, "x"), Ok(None));
    assert_is!(reader.lookup(b, "x"), Ok(Lookup::Unknown));
    assert_is!(reader.lookup(a, "y"), Ok(Lookup::Absent));

    for (namespace, name, expected, gets) in [
        (a, "x", Some("cached"), 0),
        (a, "y", None, 0),
        (b, "x", Some("filtered out"), 1),
        (b, "y", None, 2),
        (c, "x", Some("not covered"), 3),
    ] {
        let found = reader.get_live(namespace, name).await.unwrap();
        assert_eq!(found.as_deref().map(value_of), expected);
        assert_eq!(
            site.requests("configmaps")
                .iter()
                .filter(|r| r.verb == "get")
                .count(),
            gets
        );
    }
    assert_is!(reader.get(b, "x"), Ok(None));
}

#[tokio::test]
async fn a_metadata_only_branch_never_passes_for_a_full_object() {
    let site = Site::new().await;
    let [a, b, _] = &site.namespaces;
    site.put("$a/x", "", "own").await;
    let listed = site.put("$b/listed", "", "foreign").await;
    let yaml = "{namespaces: {$a: {}, $b: {metadataOnly: true}}, kinds: [cm]}";
    let (cache, reader) = site.config_maps(yaml).await;
    let watched = site.put("$b/watched", "", "foreign").await;
    comes_to_hold(&reader, &site.each(&["$a/x", "$b/listed", "$b/watched"])).await;

    let metadata = cache.reader::<PartialObjectMeta<ConfigMap>>().unwrap();
    for (name, written) in [("listed", listed), ("watched", watched)] {
        assert_is!(reader.get(b, name), Err(Error::MetadataOnly { .. }));
        assert_is!(
            cache.dynamic("cm").unwrap().get(b, name),
            Err(Error::MetadataOnly { .. })
        );
        assert_eq!(
            metadata.get(b, name).unwrap().unwrap().metadata,
            written.metadata
        );
        assert_eq!(*reader.get_live(b, name).await.unwrap().unwrap(), written);
    }
    let held = reader.query().namespace(b).objects().unwrap();
    let held = crate::support::replica::json_of(&held[0]);
    assert!(
        held.as_object()
            .unwrap()
            .keys()
            .eq(["apiVersion", "kind", "metadata"])
    );
    assert_eq!(
        (&held["apiVersion"], &held["kind"]),
        (&json!("v1"), &json!("ConfigMap"))
    );
    assert_is!(reader.list(), Err(Error::MetadataOnly { .. }));
    assert_eq!(value_of(&reader.get(a, "x").unwrap().unwrap()), "own");
    assert_eq!(metadata.list().unwrap().len(), 3);
}

#[tokio::test]
async fn an_object_that_does_not_fit_a_type_fails_that_read_and_not_the_watch() {
    #[derive(Debug, Deserialize)]
    struct Sized {
        spec: std::collections::BTreeMap<String, u32>,
    }
    let site = Site::new().await;
    let (a, widgets) = (&site.namespaces[0], site.install_widgets().await);
    let cache = site.cache("kinds: [widgets.$own.example.com]").await;
    let dynamic = cache.dynamic(&widgets).unwrap();
    let odd = object(&site.fill("$a/odd"), "", json!({"spec": {"size": "large"}}));
    write_as(&site.admin, &widgets, odd).await;
    site.put_widget(&widgets, "$a/usual", "").await;
    comes_to_hold(&dynamic, &site.each(&["$a/odd", "$a/usual"])).await;

    let reader = dynamic.view::<Sized>();
    let mut partial = reader.query().list_partial().unwrap();
    assert_eq!((partial.items.len(), partial.items[0].spec["size"]), (1, 1));
    for error in [
        reader.get(a, "odd").unwrap_err(),
        reader.list().unwrap_err(),
        partial.missing.remove(0),
    ] {
        assert_is!(error, Error::Decode { object, field, .. }
            if object.name() == "odd" && field == "/spec/size");
    }
    assert_eq!(dynamic.list().unwrap().len(), 2);
}

#[tokio::test]
async fn a_query_for_what_a_rule_hides_or_leaves_out_is_an_error() {
    let site = Site::new().await;
    let [a, b, _] = &site.namespaces;
    site.put("$a/x", "by=them", "first").await;
    site.put("$b/x", "by=us", "first").await;
    site.put("$b/y", "by=them", "first").await;
    let yaml = "{namespaces: {$a: {}, $b: {labels: by=us, strip: [/data]}}, kinds: [cm]}";
    let (_cache, reader) = site.config_maps(yaml).await;
    let by_value = || reader.query().at("/data/value", "first");
    let theirs = || reader.query().labels("by=them");
    assert_is!(by_value().count(), Err(Error::Unusable { .. }));
    assert_is!(theirs().count(), Err(Error::FilteredOut { .. }));
    assert_is!(
        theirs().namespace(b).count(),
        Err(Error::FilteredOut { .. })
    );
    for query in [by_value(), theirs()] {
        assert_eq!(keys(query.namespace(a)), site.each(&["$a/x"]));
    }

    let yaml = "{namespaces: [$a], kinds: {pods: {fields: spec.host=n1}}}";
    let cache = site.cache(yaml).await;
    let pods = cache.dynamic("pods").unwrap();
    let count = |selector| pods.query().fields(selector).count();
    assert_is!(count("spec.nodeName=n1"), Ok(0));
    assert_is!(count("spec.nodeName=n2"), Err(Error::FilteredOut { .. }));
}

#[tokio::test]
async fn a_store_view_keeps_an_object_whose_new_version_does_not_fit() {
    #[derive(Clone, Debug, Deserialize)]
    struct Spec {
        size: u32,
    }
    let site = Site::new().await;
    let (a, widgets) = (&site.namespaces[0], site.install_widgets().await);
    site.put_widget(&widgets, "$a/x", "").await;
    let cache = site.cache("kinds: [widgets.$own.example.com]").await;
    let reader = cache.dynamic(&widgets).unwrap();
    let reader = reader.view::<Object<Spec, NotUsed>>();
    let store = reader.as_store();
    let odd = object(&site.fill("$a/x"), "", json!({"spec": {"size": "large"}}));
    write_as(&site.admin, &widgets, odd).await;
    eventually("it does not fit", || reader.get(a, "x").is_err()).await;
    let found = store.get(&ObjectRef::new_with("x", widgets).within(a));
    assert_eq!((found.unwrap().spec.size, store.state().len()), (1, 1));
}

#[tokio::test]
async fn watcher_events_report_a_forbidden_namespace_and_delete_nothing_that_left_the_scope() {
    let site = Site::without_rights().await;
    let [a, b, c] = &site.namespaces;
    for namespace in [a, b] {
        let (user, namespace) = (&site.user, Some(&**namespace));
        site.server
            .grant_watch(user, namespace, &["configmaps"])
            .await;
    }
    site.put("$a/x", "", "").await;
    site.put("$b/y", "", "").await;
    let builder = site.builder("{namespaces: [$a, $b, $c], kinds: [cm]}");
    let cache = builder.start(site.client()).await.unwrap();
    let events = cache.reader::<ConfigMap>().unwrap().subscribe();
    let mut events = events.into_watcher_events().map(|event| match event {
        Ok(watcher::Event::InitApply(object)) => object.metadata.name.unwrap(),
        Err(Error::NotSynced { .. }) => "not synced".to_owned(),
        other => format!("{:?}", other.unwrap()),
    });
    let mut next =
        async |count| -> Vec<_> { within("events", events.by_ref().take(count).collect()).await };
    assert_eq!(next(2).await, ["Init", "not synced"]);
    cache.remove_namespace(c).await.unwrap();
    assert_eq!(next(3).await, ["x", "y", "InitDone"]);
    cache.remove_namespace(b).await.unwrap();
    assert_eq!(next(3).await, ["Init", "x", "InitDone"]);
}

#[tokio::test]
async fn a_list_from_the_server_is_a_manifest_of_its_objects() {
    let site = Site::new().await;
    let written = site.put("$a/x", "", "1.10").await;
    let request = http::Request::get(site.fill("/api/v1/namespaces/$a/configmaps"));
    let list = site.admin.request_text(request.body(Vec::new()).unwrap());
    let objects = read_manifests(list.await.unwrap().as_bytes()).unwrap();
    assert_eq!(objects, [json!(written)]);
}
