//! Objects and answers that are too large, too deep, malformed or endless.

use std::process::Command;
use std::time::Duration;

use bytes::Bytes;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::DynamicObject;
use kube_cache::testing::{ApiServer, Fault};
use kube_cache::{
    Cache, Error, Event, Failure, Index, Kind, Limits, Problem, Rule, State, Transform, WireFormat,
};
use serde_json::{Value, json};

use super::{
    assert_alive, branch, in_both_formats, pass, put, speaking, synced, text, two_branches,
};
use crate::support::crd;

in_both_formats! {
    an_oversized_object_fails_its_own_reads
    a_malformed_or_bottomless_object_fails_its_own_reads
    a_line_that_is_no_event_costs_a_relist_and_loses_nothing
    an_answer_that_is_no_list_empties_nothing
    a_list_that_drips_runs_into_its_deadline
    the_branch_that_outgrows_the_memory_limit_fails_by_name
    a_watch_line_that_never_ends_is_given_up
}

/// An object `a/NAME` whose `data` is these bytes.
fn item(name: &str, data: &[u8]) -> Vec<u8> {
    let metadata = json!({"namespace": "a", "name": name, "uid": name, "resourceVersion": "1"});
    [
        format!(r#"{{"metadata":{metadata},"data":"#).as_bytes(),
        data,
        b"}",
    ]
    .concat()
}

fn added(object: &[u8]) -> Vec<u8> {
    [br#"{"type":"ADDED","object":"#, object, b"}\n"].concat()
}

fn put_into_lists(server: &ApiServer, item: impl Into<Bytes>) {
    let fault = Fault::extra_item(item);
    server.set_streaming_lists(false);
    server.intercept(move |r| (r.verb() == "list" && r.namespace() == "a").then(|| fault.clone()));
}

/// Text that packs to no less than half its length.
fn noise(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric)
        .take(length)
        .collect()
}

async fn an_oversized_object_fails_its_own_reads(format: WireFormat) {
    for (streaming, size) in [
        (true, 5_000),
        (false, 5_000),
        (true, 1 << 20),
        (false, 1 << 20),
    ] {
        let server = speaking(format);
        put(&server, "a", "listed", &"x".repeat(size));
        put(&server, "a", "grown", "small");
        let limits = Limits::new().object_size(4096).streaming_lists(streaming);
        let (cache, reader) = synced(two_branches().limits(limits), &server).await;
        put(&server, "a", "grown", &"x".repeat(size));
        assert_alive(&server, &reader, &["a", "b"]).await;

        for name in ["listed", "grown"] {
            let error = reader.get("a", name).unwrap_err();
            assert!(matches!(error, Error::Unusable { .. }), "{error}");
            assert!(error.to_string().contains("limit on the size"), "{error}");
        }
        assert!(reader.list().is_err());
        assert_eq!(reader.query().list_partial().unwrap().items.len(), 2);

        put(&server, "a", "grown", "small again");
        server.remove("configmaps", "a", "listed");
        pass(1).await;
        assert_eq!(reader.list().unwrap().len(), 3);
        assert_eq!(branch(&cache, "a").relists, 0);
        assert_eq!(cache.health().kinds[0].format, Some(format));
    }
}

/// A custom resource's keys are sorted, so what fits the limit may end before its name.
#[tokio::test(start_paused = true)]
async fn an_object_that_outgrows_its_name_is_not_taken_for_deleted() {
    let server = ApiServer::new();
    server.put(&crd("example.com", "Widget", true));
    let put = |name: &str, size: usize| {
        let metadata = json!({"namespace": "a", "name": name});
        let data = "x".repeat(size);
        server.put(&json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "data": data}));
    };
    put("grown", 1);
    let builder = Cache::builder().kind(Kind::named("widgets"));
    let cache = builder
        .limits(Limits::new().object_size(4096))
        .start(server.client())
        .await
        .unwrap();
    cache.ready().await.unwrap();
    let reader = cache.dynamic("widgets").unwrap();
    let mut events = reader.subscribe();

    put("grown", 5000);
    put("other", 1);
    pass(10).await;
    assert!(reader.get("a", "other").unwrap().is_some());
    assert!(matches!(reader.list(), Err(Error::Unidentified { .. })));
    assert!(matches!(
        reader.get("a", "grown"),
        Err(Error::Unidentified { .. })
    ));
    while let Some(event) = crate::support::caches::waiting(&mut events) {
        assert!(!matches!(event, Event::Deleted(_)), "{event:?}");
    }

    put("grown", 2);
    pass(300).await;
    assert_eq!(reader.list().unwrap().len(), 2);
}

async fn a_malformed_or_bottomless_object_fails_its_own_reads(format: WireFormat) {
    let nested =
        |open: &str, close: &str| format!("{}1{}", open.repeat(50_000), close.repeat(50_000));
    let bodies: [Vec<u8>; 6] = [
        br#"{"text":hunter2}"#.into(),
        br#"{"text":"hunter2",,}"#.into(),
        br#"{"text":["hunter2"]}"#.into(),
        b"{\"text\":\"hunter2\xff\"}".into(),
        format!(r#"{{"text":{}}}"#, nested("[", "]")).into(),
        nested(r#"{"text":"#, "}").into(),
    ];
    let transforms = [
        Transform::default(),
        Transform::strip(["/data/*/*/*/none"]),
        Transform::keep(["/data/text"]),
        Transform::map(|object: DynamicObject| object),
    ];
    for (body, transform) in bodies
        .iter()
        .flat_map(|b| transforms.iter().map(move |t| (b, t)))
    {
        let server = speaking(format);
        put_into_lists(&server, item("listed", body));
        let index = Index::path("/data/text").unwrap();
        let builder = two_branches().defaults(Rule::new().transform(transform.clone()));
        let (cache, reader) = synced(builder.index("configmaps", &index), &server).await;
        pass(1).await;
        server.send_to_watches("configmaps", added(&item("watched", body)));
        assert_alive(&server, &reader, &["a", "b"]).await;

        let case = format!("{:.30} under {transform}", String::from_utf8_lossy(body));
        for name in ["listed", "watched"] {
            let error = reader.get("a", name).expect_err(&case);
            let names_it = matches!(&error,
                Error::Unusable { object, .. } | Error::Decode { object, .. } if object.name() == name);
            let message = format!("{error} {error:?}");
            assert!(
                names_it && !message.contains("hunter2") && message.len() < 4000,
                "{case}: {message:.500}"
            );
            // It may succeed or fail, but must not run out of stack.
            drop(reader.view::<Value>().get("a", name));
        }
        assert_eq!(branch(&cache, "a").relists, 0, "{case}");
    }
}

async fn a_line_that_is_no_event_costs_a_relist_and_loses_nothing(format: WireFormat) {
    let lines: [&[u8]; 7] = [
        b"<html>502 Bad Gateway</html>\n",
        b"\xff\x00\n",
        b"{\"type\":\"NEW\",\"object\":{}}\n",
        b"{\"type\":\"DELETED\",\"object\":{}}\n",
        b"{\"type\":\"BOOKMARK\",\"object\":{}}\n",
        b"{\"type\":\"ADDED\",\"object\":7}\n",
        b"{\"type\":\"ADDED\",\"obj",
    ];
    for line in lines {
        let server = speaking(format);
        put(&server, "a", "kept", "");
        put(&server, "a", "deleted", "");
        let (cache, reader) = synced(two_branches(), &server).await;
        server.send_to_watches("configmaps", line);
        server.remove("configmaps", "a", "deleted");
        tokio::time::sleep(Duration::from_millis(1)).await;
        let failure = branch(&cache, "a").failure;
        // What is no protobuf costs less: the watch goes on in JSON, from where it was.
        let is_noticed = match format {
            WireFormat::Json => matches!(failure, Some(Failure::Malformed(_))),
            _ => failure.is_none() && cache.health().kinds[0].format == Some(WireFormat::Json),
        };
        assert!(is_noticed, "{}", line.escape_ascii());
        pass(5).await;
        assert_eq!(
            reader.query().keys().unwrap(),
            [(Some("a".into()), "kept".into())]
        );
        assert_alive(&server, &reader, &["a"]).await;
    }
}

async fn an_answer_that_is_no_list_empties_nothing(format: WireFormat) {
    for fault in [
        Fault::plain_text(200),
        Fault::status(200),
        Fault::extra_item("7"),
        Fault::extra_item("{"),
        Fault::extra_item("]}"),
    ] {
        let server = speaking(format);
        put(&server, "a", "kept", "");
        let (_cache, reader) = synced(
            two_branches().limits(Limits::new().streaming_lists(false)),
            &server,
        )
        .await;
        // A list that is no protobuf is asked for again in JSON.
        server.intercept_next(2, fault.clone(), |request| request.verb() == "list");
        let refreshed = reader.refresh("a").await;
        let is_malformed = matches!(
            &refreshed,
            Err(Error::Request {
                failure: Failure::Malformed(_),
                ..
            })
        );
        assert!(is_malformed, "{fault:?}: {refreshed:?}");
        assert_eq!(reader.list().unwrap().len(), 1);
    }
}

async fn a_list_that_drips_runs_into_its_deadline(format: WireFormat) {
    let server = speaking(format);
    (0..50).for_each(|n| put(&server, "a", &format!("o{n}"), ""));
    let limits = Limits::new().list_timeout(Duration::from_secs(100));
    let (_cache, reader) = synced(two_branches().limits(limits), &server).await;
    server.intercept(|_| Some(Fault::lag(Duration::from_secs(20))));
    let start = tokio::time::Instant::now();
    let error = reader.refresh("a").await.unwrap_err();
    assert!(error.to_string().contains("a whole list"), "{error}");
    assert_eq!(start.elapsed().as_secs(), 100);
}

async fn the_branch_that_outgrows_the_memory_limit_fails_by_name(format: WireFormat) {
    const LIMIT: usize = 200_000;
    fastrand::seed(1);
    for (way, at_start) in [("listed", 100), ("added", 0), ("grown", 0)] {
        let server = speaking(format);
        let fill = |count: usize, size| {
            (0..count).for_each(|n| put(&server, "a", &format!("o{n}"), &noise(size)))
        };
        fill(at_start, 10_000);
        fill(if way == "grown" { 100 } else { 0 }, 1);
        let builder = two_branches().limits(Limits::new().memory(LIMIT));
        let cache = builder.start(server.client()).await.unwrap();
        let reader = cache.reader::<ConfigMap>().unwrap();
        pass(1).await;
        fill(100 - at_start, 10_000);
        pass(60).await;

        let health = branch(&cache, "a");
        assert_eq!(health.failure, Some(Failure::MemoryLimit(LIMIT)), "{way}");
        assert!(health.to_string().starts_with("configmaps (namespace a)"));
        // What a branch takes before it holds anything is not subject to the limit.
        let empty = branch(&cache, "b").bytes;
        assert!(health.bytes <= LIMIT + empty, "{way}: {}", health.bytes);
        assert!(reader.is_fresh("b"));

        (1..100).for_each(|n| assert!(server.remove("configmaps", "a", &format!("o{n}"))));
        put(&server, "a", "o0", "small");
        pass(60).await;
        assert_alive(&server, &reader, &["a", "b"]).await;
        assert_eq!(text(&reader, "a", "o0").unwrap(), "small", "{way}");
    }
}

/// Runs itself again with 96 MiB of memory and a minute of CPU, and there reads a line of 1 GiB.
async fn a_watch_line_that_never_ends_is_given_up(format: WireFormat) {
    if std::env::var_os("CAPPED").is_none() {
        let output = Command::new("/bin/sh")
            .args(["-c", r#"ulimit -d 98304; ulimit -t 60; exec "$0" "$@""#])
            .arg(std::env::current_exe().unwrap())
            .arg(format!(
                "a_watch_line_that_never_ends_is_given_up::{format}"
            ))
            .env("CAPPED", "1")
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(report.contains("ok. 1 passed"), "{output:?}");
        return;
    }
    let server = speaking(format);
    put(&server, "a", "kept", "");
    let builder = Cache::builder()
        .namespaces(["a"])
        .kind(Kind::<ConfigMap>::new());
    let (cache, reader) = synced(builder, &server).await;
    let start: &[u8] = match format {
        WireFormat::Json => br#"{"type":"ADDED","object":{"data":""#,
        _ => b"\x40\0\0\0\x0a\x05ADDED",
    };
    server.send_to_watches("configmaps", start);
    let mebibyte = Bytes::from(vec![b'x'; 1 << 20]);
    (0..1024).for_each(|_| server.send_to_watches("configmaps", mebibyte.clone()));
    tokio::time::sleep(Duration::from_millis(1)).await;

    let health = branch(&cache, "a");
    if format == WireFormat::Json {
        assert_eq!(health.state, State::Stale);
        assert!(health.to_string().contains("size limit"), "{health}");
    }
    assert_eq!(cache.health().kinds[0].format, Some(WireFormat::Json));
    assert_eq!(reader.list().unwrap().len(), 1);
    pass(5).await;
    assert_alive(&server, &reader, &["a"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_branch_of_too_many_watches_is_refused_wherever_its_factors_come_from() {
    let (server, names) = (ApiServer::new(), crate::rig::numbered("n", 101));
    let (by_name, by_label) = (
        Rule::new().names(&names),
        Rule::new().labels_any_of(names.clone()),
    );
    let is_refused = |outcome: Result<(), Error>| {
        let Err(Error::Config(error)) = outcome else {
            return false;
        };
        error.mistakes()[0].problem() == &Problem::TooManyWatches
    };
    let builder = || Cache::builder().kind(Kind::<ConfigMap>::new().rule(by_name.clone()));
    let started = builder().defaults(by_label.clone()).start(server.client());
    assert!(is_refused(started.await.map(drop)));

    let cache = builder()
        .namespaces(["a"])
        .start(server.client())
        .await
        .unwrap();
    assert!(is_refused(
        cache.add_namespace("b", by_label.clone()).await.map(drop)
    ));
    let opened = cache.open(Kind::<ConfigMap>::new().rule(by_label.names(&names)));
    assert!(is_refused(opened.await.map(drop)));
}
