//! A Secret's data is in no error, log or `Debug` output.

use std::fmt::Write;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube_cache::testing::{ApiServer, Fault};
use kube_cache::{Cache, Index, Kind, Rule, Transform};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{is_list, pass};
use crate::support::Log;
use crate::support::caches::synced;
use crate::support::objects::object;

/// `hunter2!!`, as the server sends it.
const ENCODED: &str = "aHVudGVyMiEh";

/// serde's message for this misfit quotes the value.
#[derive(Debug, Clone, Deserialize, Serialize, kube::Resource)]
#[resource(inherit = Secret)]
struct Numeric {
    metadata: kube::api::ObjectMeta,
    data: std::collections::BTreeMap<String, u32>,
}

#[tokio::test(start_paused = true)]
async fn nothing_quotes_a_secret() {
    let (log, _capturing) = Log::capture();
    let server = ApiServer::new();
    let secret = |key| object::<Secret>(key, "", json!({"data": {"password": ENCODED}}));
    let written = server.put(&secret("plain/x"));
    server.put(&secret("misfit/x"));
    let misfit = Rule::new().transform(Transform::map(|object: Numeric| object));
    let builder = Cache::builder()
        .namespace("plain", Rule::new())
        .namespace("misfit", misfit)
        .kind(Kind::<Secret>::new());
    let mut output = format!("{builder:?}");
    let cache = synced(builder, server.client()).await;
    let reader = cache.reader::<Secret>().unwrap();
    let numeric = cache.reader::<Numeric>().unwrap();
    let index = Index::function(|_: &Numeric| ["any"]);
    reader.add_index(&index);
    server.put(&secret("uncached/x"));

    for error in [
        reader.get("misfit", "x").unwrap_err(),
        numeric.get("plain", "x").unwrap_err(),
        numeric.get_live("uncached", "x").await.unwrap_err(),
        reader.query().by(&index, "any").count().unwrap_err(),
    ] {
        writeln!(output, "{error} {error:?}").unwrap();
    }
    let mut events = reader.subscribe();
    let store = numeric.as_store();
    assert!(store.state().is_empty());
    let shown: [&dyn std::fmt::Debug; 9] = [
        &cache,
        &reader,
        &store,
        &index,
        &reader.lookup("plain", "x"),
        &reader.query().at("/data/password", ENCODED),
        &reader.query().list_partial(),
        &reader.query().objects(),
        &crate::support::caches::waiting(&mut events),
    ];
    writeln!(output, "{shown:?} {events:?}").unwrap();

    let broken = format!(r#"{{"data":{{"password":"{ENCODED}"}},"metadata":5}}"#);
    server.intercept_next(1, Fault::extra_item(broken.clone()), is_list);
    for line in [
        format!("{broken}\n"),
        format!("{{\"type\":\"ADDED\",\"object\":{broken}}}\n"),
        format!("{{\"type\":\"ERROR\",\"object\":{broken}}}\n"),
    ] {
        server.send_to_watches("secrets", line);
        tokio::time::sleep(Duration::from_millis(10)).await;
        let health = cache.health();
        assert!(health.branches[0].failure.is_some());
        writeln!(output, "{health:?} {}", health.branches[0]).unwrap();
        pass(60).await;
    }

    assert!(log.text().contains("reads of an object will fail"));
    output += &log.text();
    let as_bytes = format!("{:?}", written.data.unwrap()["password"].0);
    for form in [ENCODED, "hunter2", &as_bytes] {
        assert!(!output.contains(form), "{form} is in {output}");
    }
}
