//! Indexes, and queries that combine them with other filters.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{Api, ListParams};
use kube_cache::testing::ApiServer;
use kube_cache::{Error, Failure, Index, Limits, State};
use serde_json::{from_value, json};

use super::{ALL, numbered, pass, put, remove, server_with, settle, start};
use crate::support::caches::{NOTHING, assert_is, builder, keys};
use crate::support::objects::{config_map, value_of};

fn by_word() -> Index {
    Index::function(|object: &ConfigMap| -> Vec<String> {
        value_of(object).split(' ').map(str::to_owned).collect()
    })
}

#[tokio::test(start_paused = true)]
async fn an_index_spans_branches_and_follows_changes_whenever_it_was_added() {
    let server = ApiServer::new();
    put(&server, "a/x", "tier=web", "red green");
    put(&server, "a/y", "", "red red");
    put(&server, "b/x", "tier=web", "red blue");
    let (early, late) = (by_word(), by_word());
    let builder = builder(ALL).namespaces(["a", "b"]).index("cm", &early);
    let (_cache, reader) = start(builder, &server).await;
    assert_is!(
        reader.query().by(&late, "red").list(),
        Err(Error::NoSuchIndex { .. })
    );
    reader.add_index(&late);

    for index in [&early, &late] {
        let red = || reader.query().by(index, "red");
        assert_eq!(keys(red()), ["a/x", "a/y", "b/x"]);
        assert_eq!(keys(red().namespace("a")), ["a/x", "a/y"]);
        assert_eq!(keys(red().labels("tier=web")), ["a/x", "b/x"]);
        assert_eq!(keys(red().by(index, "blue")), ["b/x"]);
        assert_eq!(keys(red().at("/data/value", "red red")), ["a/y"]);
    }
    put(&server, "a/x", "", "green");
    remove(&server, "b/x");
    settle().await;
    for index in [&early, &late] {
        assert_eq!(keys(reader.query().by(index, "red")), ["a/y"]);
        assert_eq!(keys(reader.query().by(index, "blue")), NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn a_query_decodes_only_its_results_with_an_index_or_without() {
    for indexed in [true, false] {
        let server = server_with(&numbered("a/", 50));
        let mut owned = config_map("b/owned", "", "rare");
        let owner = |uid| json!({"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": uid});
        owned.metadata.owner_references = from_value(json!([owner("1"), owner("2")])).unwrap();
        let owned = server.put(&owned);
        let (cache, reader) = start(builder(ALL), &server).await;
        if indexed {
            reader.add_index(&Index::owner());
            reader.add_index(&Index::path("/data/value").unwrap());
        }
        for query in [
            reader.query().owned_by("1"),
            reader.query().owned_by("2"),
            reader.query().at("/data/value", "rare"),
        ] {
            assert_eq!(query.list().unwrap(), [owned.clone().into()]);
        }
        assert_eq!(reader.query().owned_by("3").count().unwrap(), 0);
        assert_eq!(cache.health().kinds[0].misses, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_index_of_the_body_does_not_pass_over_metadata_only_objects_in_silence() {
    let server = server_with(&["a/x", "b/x"]);
    let yaml = format!("namespaces: {{a: {{}}, b: {{metadataOnly: true}}}}\n{ALL}");
    let index = by_word();
    let (_cache, reader) = start(builder(&yaml).index("cm", &index), &server).await;
    for query in [
        reader.query().by(&index, "first"),
        reader.query().at("/data/value", "first"),
    ] {
        assert_is!(query.count(), Err(Error::MetadataOnly { .. }));
        assert_eq!(keys(query.namespace("a")), ["a/x"]);
    }
    assert_eq!(
        keys(reader.query().at("/metadata/name", "x")),
        ["a/x", "b/x"]
    );
}

#[tokio::test(start_paused = true)]
async fn label_queries_on_a_large_kind_equal_the_servers() {
    let server = ApiServer::new();
    let labels = ["", "k=", "k=1", "k=2,j=1", "j=1"];
    let all = numbered("a/", 600);
    for (key, labels) in all.iter().zip(labels.iter().cycle()) {
        put(&server, key, labels, "");
    }
    let (_cache, reader) = start(builder(ALL), &server).await;
    let api = Api::<ConfigMap>::all(server.client());
    for _ in 0..2 {
        for selector in [
            "k=1",
            "k in (2,1,1)",
            "k in ()",
            "k=2,j=1",
            "k!=1,j=1",
            "k=3",
        ] {
            let scan = api.list(&ListParams::default().labels(selector)).await;
            let scan = scan.unwrap().into_iter();
            let scan: Vec<_> = scan.map(|o| format!("a/{}", o.name_any())).collect();
            assert_eq!(keys(reader.query().labels(selector)), scan, "{selector}");
        }
        all[..20]
            .iter()
            .for_each(|key| drop(put(&server, key, "k=3", "")));
        settle().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_filter_that_repeats_is_indexed_until_it_stops_and_health_counts_that() {
    let server = ApiServer::new();
    let write = |n: usize, id: usize| {
        let mut object = config_map(&format!("a/o{n}"), &format!("id={id}"), &id.to_string());
        let owner =
            json!([{"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": id.to_string()}]);
        object.metadata.owner_references = from_value(owner).unwrap();
        server.put(&object);
    };
    (0..600).for_each(|n| write(n, n));
    let (cache, reader) = start(builder(ALL), &server).await;
    type Find<'a> = &'a dyn Fn(&str) -> Vec<String>;
    let ways: [Find; 4] = [
        &|id| keys(reader.query().at("/data/value", id)),
        &|id| keys(reader.query().owned_by(id)),
        &|id| keys(reader.query().fields(format!("data.value={id}"))),
        &|id| keys(reader.query().labels(format!("id={id}"))),
    ];
    let index_bytes = || cache.health().kinds[0].index_bytes;
    for find in ways {
        let at_rest = cache.health().bytes();
        assert_eq!((find("7"), index_bytes()), (vec!["a/o7".to_owned()], 0));
        assert_eq!(find("8"), ["a/o8"]);
        assert!(index_bytes() > 600 * 100 && cache.health().bytes() >= at_rest + index_bytes());
        for id in 1000..1004 {
            write(9, id);
            pass(50).await;
            assert!(index_bytes() > 0);
            assert_eq!(find(&id.to_string()), ["a/o9"]);
            assert_eq!(find(&(id - 1).to_string()), NOTHING);
        }
        pass(75).await;
        assert_eq!(index_bytes(), 0);
    }

    // One that was made on demand and then added stays.
    assert_eq!(ways[0]("1"), ways[0]("1"));
    reader.add_index(&Index::path("/data/value").unwrap());
    let added = index_bytes();
    pass(600).await;
    assert!(added > 0 && index_bytes() == added);
}

#[tokio::test(start_paused = true)]
async fn an_index_that_was_added_counts_against_the_memory_limit() {
    let many = Index::function(|object: &ConfigMap| {
        let name = object.name_any();
        (0..100).map(move |n| format!("{name}-{n}"))
    });
    let server = ApiServer::new();
    let limited = builder(ALL).limits(Limits::new().memory(500_000));
    let (_cache, reader) = start(limited.index("cm", &many), &server).await;
    let all = numbered("a/", 100);
    all.iter().for_each(|key| drop(put(&server, key, "", "")));
    settle().await;
    assert_eq!(
        reader.health()[0].failure,
        Some(Failure::MemoryLimit(500_000))
    );

    all[5..].iter().for_each(|key| remove(&server, key));
    pass(60).await;
    assert_eq!(
        (reader.health()[0].state, keys(reader.query())),
        (State::Ready, all[..5].to_vec())
    );
}

#[tokio::test(start_paused = true)]
async fn no_index_is_made_for_a_trickle_of_small_queries_or_past_the_memory_limit() {
    let server = server_with(&["own/x", "own/y"]);
    for key in numbered("a/", 300) {
        put(&server, &key, "", &key.repeat(1000));
    }
    let limited = builder(ALL).limits(Limits::new().memory(1 << 20));
    let (cache, reader) = start(limited, &server).await;
    let index_bytes = || cache.health().kinds[0].index_bytes;
    for _ in 0..400 {
        let small = reader.query().namespace("own").at("/metadata/name", "x");
        assert_eq!((small.count().unwrap(), index_bytes()), (1, 0));
        pass(5).await;
    }

    let in_use = [(); 2].map(|()| reader.get("own", "x").unwrap().unwrap());
    for _ in 0..5 {
        let long_values = reader.query().at("/data/value", "first");
        assert_eq!((long_values.count().unwrap(), index_bytes()), (2, 0));
    }
    assert!(std::sync::Arc::ptr_eq(
        &in_use[1],
        &reader.get("own", "x").unwrap().unwrap()
    ));
}
