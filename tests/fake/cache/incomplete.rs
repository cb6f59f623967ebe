//! The objects of a first list that is still under way.

use kube_cache::{Error, Index, Limits, Query, testing::Fault};

use super::*;
use crate::rig::seconds;
use crate::support::caches::{assert_is, builder};

/// How many rows there are, and whether more are to come.
fn rows(query: Query<'_, ConfigMap>) -> (usize, bool) {
    let rows = query.with_incomplete().list_partial().unwrap();
    assert!(
        rows.missing
            .iter()
            .all(|why| matches!(why, Error::NotSynced { .. }))
    );
    (rows.items.len(), !rows.missing.is_empty())
}

#[tokio::test(start_paused = true)]
async fn rows_come_page_by_page_and_only_to_those_who_ask() {
    let server = server_with(&numbered("a/", 25));
    put(&server, "a/0003", "app=web", "second");
    server.intercept(|request| {
        request
            .parameter("continue")
            .map(|_| Fault::delay(seconds(2)))
    });
    let limits = Limits::new().streaming_lists(false).page_size(10);
    let Rig { reader, .. } = &Rig::start(server.clone(), builder(ALL).limits(limits)).await;
    let index = Index::function(|map: &ConfigMap| map.data.clone().unwrap().into_values());
    reader.add_index(&index);
    pass(1).await;
    for expected in [(10, true), (20, true), (25, false)] {
        assert_eq!(rows(reader.query()), expected);
        assert_eq!(rows(reader.query().labels("app=web")), (1, expected.1));
        assert_eq!(rows(reader.query().by(&index, "second")), (1, expected.1));
        assert_eq!(rows(reader.query().namespace("b")), (0, expected.1));
        if expected.1 {
            assert!(reader.query().list_partial().unwrap().items.is_empty());
            assert_is!(
                reader.query().with_incomplete().list(),
                Err(Error::NotSynced { .. })
            );
            assert_is!(reader.get("a", "0003"), Err(Error::NotSynced { .. }));
        }
        pass(2).await;
    }

    // What a relist has brought so far is not shown beside what it replaces.
    put(&server, "a/0000", "", "second");
    let relisting = reader.clone();
    tokio::spawn(async move { relisting.refresh(None::<&str>).await });
    pass(1).await;
    assert_eq!(rows(reader.query()), (25, false));
}

#[tokio::test(start_paused = true)]
async fn rows_of_a_list_under_way_stand_in_order_among_those_of_synced_branches() {
    let server = server_with(&["a/x", "b/x", "b/y", "c/x"]);
    server.intercept(|request| request.parameter("continue").map(|_| Fault::hang()));
    let builder =
        builder("{kinds: [cm], namespaces: [a, b, c]}").limits(Limits::new().page_size(1));
    let rig = Rig::start(server, builder).await;
    settle().await;
    let rows = rig.reader.query().with_incomplete().keys_partial().unwrap();
    let namespaces = rows
        .items
        .into_iter()
        .map(|(namespace, _)| namespace.unwrap());
    assert_eq!(Vec::from_iter(namespaces), ["a", "b", "c"]);
    assert_is!(&rows.missing[..], [Error::NotSynced { branches, .. }] if branches[0].scope.namespace() == Some("b"));
}
