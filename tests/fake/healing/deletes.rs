//! Under several label selectors a delete must be checked, and many are checked together.

use std::time::Duration;

use kube_cache::testing::{ApiServer, Fault};

use super::{assert_mirrors, pass, put, remove, start};
use crate::support::caches::{changes, keys, told};

const TWO_SELECTORS: &str = "kinds: {cm: {labels: [team=a, team=b]}}";
const ROUND_TRIP: Duration = Duration::from_millis(10);

#[tokio::test(start_paused = true)]
async fn a_burst_of_deletes_shows_in_two_seconds_and_takes_few_requests() {
    for namespaces in [1, 300] {
        let server = ApiServer::new();
        let doomed: Vec<_> = (0..1500)
            .map(|n| format!("n{}/o{n}", n % namespaces))
            .collect();
        for (key, labels) in doomed.iter().zip(["team=a", "team=b"].iter().cycle()) {
            put(&server, key, labels, "");
        }
        put(&server, "n0/moved", "team=a", "");
        let (_cache, reader) = start(&server, TWO_SELECTORS, "cm").await;
        let mut events = changes(&reader);
        server.intercept(|_| Some(Fault::delay(ROUND_TRIP)));

        doomed.iter().for_each(|key| remove(&server, "cm", key));
        put(&server, "n0/moved", "team=b", "");
        pass(2).await;
        assert_eq!(reader.query().count().unwrap(), 1);
        assert_mirrors(&server, &reader);
        let requests = server.requests().len();
        assert!(requests <= 150, "{requests} in {namespaces} namespaces");
        let mut told = told(&mut events);
        told.retain(|event| !event.starts_with("Deleted") || event.ends_with("moved"));
        assert_eq!(told, ["Updated n0/moved"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_steady_stream_of_deletes_is_never_two_seconds_behind() {
    let server = ApiServer::new();
    let key = |n: usize| format!("a/o{n:04}");
    (0..1500).for_each(|n| drop(put(&server, &key(n), "team=a", "")));
    let (_cache, reader) = start(&server, TWO_SELECTORS, "cm").await;
    server.intercept(|_| Some(Fault::delay(ROUND_TRIP)));
    // That is 200 a second.
    for n in 0..1500 {
        remove(&server, "cm", &key(n));
        tokio::time::sleep(Duration::from_millis(5)).await;
        let behind = reader.query().count().unwrap() - (1499 - n);
        assert!(behind <= 400, "{behind} behind after {n}");
    }
    pass(2).await;
    assert_mirrors(&server, &reader);
    let requests = server.requests().len();
    assert!(requests <= 150, "{requests} requests");
}

#[tokio::test(start_paused = true)]
async fn a_delete_that_waits_for_its_check_survives_a_cut_and_spares_a_successor() {
    let server = ApiServer::new();
    let key = |n: usize| format!("a/o{n:02}");
    (0..30).for_each(|n| drop(put(&server, &key(n), "team=a", "old")));
    let (_cache, reader) = start(&server, TWO_SELECTORS, "cm").await;
    for n in 0..30 {
        remove(&server, "cm", &key(n));
        tokio::time::sleep(ROUND_TRIP).await;
    }
    put(&server, &key(29), "team=b", "new");
    tokio::time::sleep(ROUND_TRIP).await;
    server.disconnect();
    pass(5).await;
    assert_eq!(keys(reader.query()), [key(29)]);
    assert_mirrors(&server, &reader);
}

#[tokio::test(start_paused = true)]
async fn slow_checks_are_not_made_one_delete_at_a_time() {
    let server = ApiServer::new();
    let keys: Vec<_> = (0..300).map(|n| format!("a/o{n}")).collect();
    keys.iter()
        .for_each(|key| drop(put(&server, key, "team=a", "")));
    let (_cache, reader) = start(&server, TWO_SELECTORS, "cm").await;
    server.intercept(|_| Some(Fault::delay(Duration::from_secs(1))));
    keys.iter().for_each(|key| remove(&server, "cm", key));
    pass(6).await;
    assert_mirrors(&server, &reader);
}
