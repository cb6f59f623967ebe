//! What proxies and aggregated servers do to bookmarks.

use kube_cache::State;
use kube_cache::testing::ApiServer;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{pass, put, text};
use crate::middlebox::editing;
use crate::rig::{is_streaming_list, seconds};
use crate::support::caches::{builder, synced};

const CONFIG: &str = "kinds: [configmaps]";

#[tokio::test(start_paused = true)]
async fn a_change_shows_at_once_that_a_streaming_list_has_lost_its_end() {
    let server = ApiServer::new();
    server.set_protobuf(false);
    let busy = server.clone();
    tokio::spawn(async move {
        for round in 0_u64.. {
            put(&busy, "a", "x", &round.to_string());
            pass(1).await;
        }
    });
    let client = editing(server.client(), |event| {
        if event["type"] == "BOOKMARK" {
            *event = Value::Null;
        }
    });
    let began = Instant::now();
    let cache = synced(builder(CONFIG), client).await;
    assert!(began.elapsed() < seconds(3), "{:?}", began.elapsed());
    cache.refresh().await.unwrap();
    let requests = server.requests();
    assert_eq!(requests.iter().filter(|r| is_streaming_list(r)).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_bookmark_with_no_version_is_passed_over() {
    for version in [json!(""), Value::Null] {
        let server = ApiServer::new();
        server.set_protobuf(false);
        let client = editing(server.client(), move |event| {
            if event["type"] == "BOOKMARK" {
                event["object"]["metadata"]["resourceVersion"] = version.clone();
            }
        });
        let cache = synced(builder(CONFIG), client).await;
        let reader = cache.reader().unwrap();
        for round in 0..20 {
            server.send_bookmarks();
            put(&server, "a", "x", &round.to_string());
            for _ in 0..40 {
                pass(1).await;
                assert_eq!(reader.health()[0].state, State::Ready);
            }
            assert_eq!(text(&reader, "a", "x"), Some(round.to_string()));
        }
        assert_eq!(reader.health()[0].relists, 0);
    }
}
