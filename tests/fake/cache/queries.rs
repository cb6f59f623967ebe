//! Reads that decode little or nothing, and the partial form of each.

use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::api::DynamicObject;
use kube::runtime::reflector::ObjectRef;
use kube::{Resource, ResourceExt};
use kube_cache::testing::ApiServer;
use kube_cache::{Error, Partial};
use serde_json::json;

use super::{ALL, pass, put, server_with, start};
use crate::support::caches::{NOTHING, assert_is, builder, keys, synced};
use crate::support::objects::{object, value_of};

#[tokio::test(start_paused = true)]
async fn each_end_of_a_query_fails_on_a_gap_and_has_a_form_that_reports_it() {
    fn whole<T>(read: kube_cache::Result<T>) {
        assert_is!(read.map(drop), Err(Error::NotSynced { .. }));
    }
    fn partial<T>(read: kube_cache::Result<Partial<T>>) -> usize {
        let Partial { items, missing, .. } = read.unwrap();
        assert_is!(&missing[..], [Error::NotSynced { .. }]);
        items.len()
    }
    let server = server_with(&["a/x", "a/y", "b/x"]);
    server.forbid_namespace("b");
    let cache = builder(ALL).namespaces(["a", "b"]).start(server.client());
    let cache = cache.await.unwrap();
    pass(1).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    for query in [reader.query(), reader.query().fields("data.value=first")] {
        whole(query.list());
        whole(query.iter());
        whole(query.find(|_| true));
        whole(query.keys());
        whole(query.objects());
        whole(query.refs());
        whole(query.count());
        let counts = [
            partial(query.list_partial()),
            partial(query.keys_partial()),
            partial(query.objects_partial()),
            partial(query.refs_partial()),
            partial(query.find_partial(|_| true)),
        ];
        assert_eq!(counts, [2, 2, 2, 2, 1]);
        assert_is!(query.count_partial(), Ok((2, missing)) if missing.len() == 1);
        let items: Vec<_> = query.iter_partial().unwrap().collect();
        assert_is!(&items[..], [Err(Error::NotSynced { .. }), Ok(_), Ok(_)]);
    }
    assert_eq!(
        keys(reader.query().fields("metadata.namespace=a")),
        ["a/x", "a/y"]
    );
    assert_is!(
        reader.query().fields("metadata.namespace=c").count(),
        Err(Error::NamespaceNotCached { .. })
    );
}

#[tokio::test(start_paused = true)]
async fn an_iterator_is_of_one_moment_and_goes_on_past_an_object_that_does_not_fit() {
    #[derive(Debug, serde::Deserialize)]
    struct Strict {
        data: Data,
    }
    #[derive(Debug, serde::Deserialize)]
    struct Data {
        value: char,
    }
    let server = ApiServer::new();
    for (key, value) in [("a/x", "1"), ("a/y", "too long"), ("a/z", "3")] {
        put(&server, key, "", value);
    }
    let (cache, reader) = start(builder(ALL), &server).await;
    let all = reader.view::<Strict>().query().iter().unwrap();
    assert_eq!((all.len(), cache.health().kinds[0].misses), (3, 0));
    put(&server, "a/z", "", "4");
    pass(1).await;
    let values: Vec<_> = all
        .map(|read| read.map(|object| object.data.value))
        .collect();
    assert_is!(&values[..], [Ok('1'), Err(Error::Decode { .. }), Ok('3')]);
}

#[tokio::test(start_paused = true)]
async fn a_field_that_is_not_cached_is_an_error_whether_or_not_it_is_indexed() {
    let server = server_with(&["a/x", "b/x", "c/x", "c/y"]);
    (0..10).for_each(|n| drop(put(&server, &format!("a/o{n}"), "", "other")));
    let yaml =
        format!("namespaces: {{a: {{}}, b: {{strip: [/data]}}, c: {{metadataOnly: true}}}}\n{ALL}");
    let (cache, reader) = start(builder(&yaml), &server).await;
    for _ in 0..4 {
        for (selector, count) in [("data.value=first", 1), ("data.value!=first", 10)] {
            let query = reader.query().fields(selector).fields("metadata.name!=y");
            let (counted, missing) = query.count_partial().unwrap();
            assert_eq!(counted, count);
            assert_is!(
                &missing[..],
                [Error::Unusable { .. }, Error::MetadataOnly { .. }]
            );
        }
        let (counted, missing) = reader
            .query()
            .at("/data/value", "first")
            .count_partial()
            .unwrap();
        assert_is!((counted, &missing[..]), (1, [Error::Unusable { .. }, _, _]));
        // What another filter rules out is no gap in the answer, whichever comes first.
        let query = reader.query().at("/data/value", "other");
        assert_eq!(keys(query.at("/metadata/name", "o1")), ["a/o1"]);
    }
    assert!(cache.health().kinds[0].index_bytes > 0);
    for bad in [
        "a",
        "/data/value=a",
        ".data=a",
        "data.=a",
        "a[0].b=c",
        "data.*=a",
    ] {
        assert_is!(reader.query().fields(bad).list(), Err(Error::Selector(_)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_is_read_from_an_object_with_no_decode() {
    let server = ApiServer::new();
    let data = json!({"data": {"a": "1", "b": "hidden"}, "immutable": true});
    for key in ["a/x", "b/x"] {
        server.put(&object::<ConfigMap>(key, "", data.clone()));
    }
    let yaml = format!("namespaces: {{a: {{}}, b: {{metadataOnly: true}}}}\n{ALL}");
    let (cache, reader) = start(builder(&yaml), &server).await;
    let [whole, cut] = &reader.query().objects().unwrap()[..] else {
        panic!("there are two");
    };
    assert_eq!(whole.value_at("/immutable").unwrap(), Some(true));
    assert_eq!(whole.value_at::<String>("/data/none").unwrap(), None);
    assert_eq!(whole.value_at::<String>("/data/*").unwrap().unwrap(), "1");
    let misfit = whole.value_at::<u8>("/data/b").unwrap_err();
    assert_is!(&misfit, Error::Decode { field, .. } if field == "/data/b");
    assert!(!format!("{misfit} {misfit:?}").contains("hidden"));
    assert_is!(whole.value_at::<u8>("data"), Err(Error::Path(_)));
    assert_eq!(
        cut.value_at::<String>("/metadata/name").unwrap().unwrap(),
        "x"
    );
    assert_is!(
        cut.value_at::<bool>("/immutable"),
        Err(Error::MetadataOnly { .. })
    );
    assert_eq!(cache.health().kinds[0].misses, 0);
}

#[tokio::test(start_paused = true)]
async fn references_and_optional_namespaces_go_in_and_come_out() {
    let server = server_with(&["a/x", "b/x"]);
    server.put(&object::<Node>("n", "", json!({})));
    let cache = synced(builder("kinds: [configmaps, nodes]"), server.client()).await;
    let (reader, nodes) = (
        cache.reader::<ConfigMap>().unwrap(),
        cache.reader::<Node>().unwrap(),
    );
    let references = reader.query().refs().unwrap();
    assert_eq!(
        references,
        ["a", "b"].map(|n| ObjectRef::new("x").within(n))
    );
    let found = reader.get_by_ref(&references[1]).unwrap().unwrap();
    assert_eq!(keys(reader.query().namespace(found.namespace())), ["b/x"]);
    assert_eq!(
        keys(reader.query().namespace(&found.meta().namespace)),
        ["b/x"]
    );
    assert_eq!(reader.get(&found.namespace(), "x").unwrap(), Some(found));

    let node = nodes.get(None, "n").unwrap().unwrap();
    assert_eq!(
        nodes.query().namespace(node.namespace()).refs().unwrap(),
        [ObjectRef::new("n")]
    );
    assert_eq!(keys(nodes.query().fields("metadata.namespace=a")), NOTHING);
    assert_is!(
        reader.query().namespace(node.namespace()).list(),
        Err(Error::NamespaceRequired { .. })
    );

    let dynamic = cache.dynamic("cm").unwrap();
    let reference: ObjectRef<DynamicObject> = dynamic.query().refs().unwrap().remove(0);
    assert_eq!(reference, references[0].clone().erase());
    assert_eq!(
        dynamic.get_by_ref(&reference).unwrap().unwrap().data["data"]["value"],
        "first"
    );
    let other_kind = ObjectRef::<Node>::new("x").within("a").erase();
    assert_is!(
        dynamic.get_by_ref(&other_kind),
        Err(Error::KindNotCached { .. })
    );
}

#[tokio::test(start_paused = true)]
async fn a_store_view_has_the_reads_of_a_store_and_waits_as_one_does() {
    let server = server_with(&["a/x", "b/x"]);
    put(&server, "a/y", "tier=web", "second");
    server.forbid_namespace("b");
    let cache = builder(ALL).namespaces(["a", "b"]).start(server.client());
    let cache = cache.await.unwrap();
    let store = cache.reader::<ConfigMap>().unwrap().as_store();
    assert!(store.is_empty());
    let waiting = store.clone();
    let mut ready = tokio::spawn(async move { waiting.wait_until_ready().await });
    pass(600).await;
    assert!((&mut ready).now_or_never().is_none());
    let left_out = cache.health().kinds[0].left_out;
    assert_eq!(store.len(), 2);
    assert_eq!(cache.health().kinds[0].left_out, left_out + 1);

    server.allow_namespace("b");
    ready.await.unwrap().unwrap();
    assert_eq!((store.len(), store.is_empty()), (3, false));
    assert_eq!(store.state_filter(|o| value_of(o) == "first").len(), 2);
    let web = kube::core::Expression::Equal("tier".into(), "web".into()).into();
    assert_eq!(store.state_filter_selector(&web)[0].name_any(), "y");
    let odd = kube::core::Expression::NotEqual("tier".into(), "not valid!".into()).into();
    assert_eq!(store.state_filter_selector(&odd).len(), 3);
    drop(cache);
    assert_is!(store.wait_until_ready().await, Err(Error::Closed));
}

#[tokio::test(start_paused = true)]
async fn a_store_view_of_an_optional_kind_waits_until_it_is_installed_or_the_cache_ends() {
    let server = ApiServer::new();
    let yaml =
        "kinds: {widgets.example.com: {optional: true}, gadgets.example.com: {optional: true}}";
    let cache = synced(builder(yaml), server.client()).await;
    let wait = |kind| {
        let store = cache.dynamic(kind).unwrap().as_store();
        tokio::spawn(async move { store.wait_until_ready().await })
    };
    let (mut widgets, gadgets) = (wait("widgets.example.com"), wait("gadgets.example.com"));
    let hour = Duration::from_secs(3600);
    assert!(tokio::time::timeout(hour / 60, &mut widgets).await.is_err());
    server.put(&crate::support::crd("example.com", "Widget", true));
    assert_is!(tokio::time::timeout(hour, widgets).await, Ok(Ok(Ok(()))));
    drop(cache);
    assert_is!(
        tokio::time::timeout(hour, gadgets).await,
        Ok(Ok(Err(Error::Closed)))
    );
}
