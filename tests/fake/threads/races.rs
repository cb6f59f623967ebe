//! Readers, subscribers and new indexes that race large commits.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use kube_cache::{Config, Error, Index, Kind};

use super::{LARGE, by_value, on_each_runtime, paging, until};
use crate::support::caches::config;
use crate::support::objects::value_of;
use crate::support::replica::{Replica, contents};

const BIG: &str = "{namespaces: [big], kinds: [configmaps]}";

/// Calls `look` over and over on two other threads while `work` runs. `work` gets a function that
/// waits for a whole further look, so that no state passes unseen.
fn while_looking(look: impl Fn() + Sync, work: impl FnOnce(&dyn Fn())) {
    struct Done<'a>(&'a AtomicBool);
    impl Drop for Done<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let (is_done, looks) = (AtomicBool::new(false), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                let _done = Done(&is_done);
                while !is_done.load(SeqCst) {
                    look();
                    looks.fetch_add(1, SeqCst);
                    std::thread::yield_now();
                }
            });
        }
        let _done = Done(&is_done);
        work(&|| {
            // Each of the two threads may be in a look that began earlier.
            let enough = looks.load(SeqCst) + 3;
            until("a thread has looked", || {
                looks.load(SeqCst) >= enough || is_done.load(SeqCst)
            });
        });
    });
}

#[test]
fn a_list_is_whole_or_an_error_while_its_kind_is_removed_and_added() {
    on_each_runtime(|workers| {
        let (cache, reader) = workers.start(paging(BIG));
        let (wholes, errors) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let look = || match reader.list() {
            Ok(list) => {
                assert_eq!(list.len(), LARGE);
                wholes.fetch_add(1, SeqCst);
            }
            Err(Error::KindNotCached { .. } | Error::NotSynced { .. }) => {
                errors.fetch_add(1, SeqCst);
            }
            Err(error) => panic!("{error}"),
        };
        while_looking(look, |be_seen| {
            for _ in 0..15 {
                be_seen();
                let (one, other) = (cache.clone(), cache.clone());
                let remove = async move { one.remove_kind("configmaps").await };
                assert!(workers.run("remove_kind", remove).unwrap());
                be_seen();
                workers.run("add_kind", async move {
                    assert!(other.add_kind(Kind::named("configmaps")).await.unwrap());
                    other.ready().await.unwrap();
                });
            }
        });
        assert!(wholes.into_inner() >= 15 && errors.into_inner() >= 15);
    });
}

#[test]
fn lists_and_index_queries_see_all_of_a_relist_or_none() {
    const VALUES: [&str; 2] = ["first", "second"];
    on_each_runtime(|workers| {
        let indexes = [by_value(), Index::path("/data/value").unwrap()];
        let builder = paging(BIG).index("cm", &indexes[0]);
        let (_cache, reader) = workers.start(builder.index("cm", &indexes[1]));
        let look = || {
            for (index, value) in indexes.iter().zip(VALUES) {
                let found = reader.query().by(index, value).list().unwrap();
                assert!([0, LARGE].contains(&found.len()), "{}", found.len());
                assert!(found.iter().all(|object| value_of(object) == value));
            }
            let list = reader.list().unwrap();
            let like_first = list.iter().filter(|o| value_of(o) == value_of(&list[0]));
            assert_eq!((like_first.count(), list.len()), (LARGE, LARGE));
        };
        while_looking(look, |be_seen| {
            for value in VALUES.iter().cycle().skip(1).take(6) {
                workers.relist(&reader, value).finish();
                let found = reader.query().by(&indexes[0], *value).count();
                assert_eq!(found.unwrap(), LARGE);
                be_seen();
            }
        });
    });
}

#[test]
fn subscribers_and_indexes_that_join_amid_large_commits_end_equal_to_the_server() {
    on_each_runtime(|workers| {
        let yaml = "{namespaces: [big, small], kinds: [configmaps]}";
        let (cache, reader) = workers.start(paging(yaml).index("cm", &by_value()));
        let dynamic = cache.dynamic("cm").unwrap();
        let (mut replicas, mut indexes) = (Vec::new(), Vec::new());
        for round in 0..4 {
            let value = round.to_string();
            let relist = workers.relist(&reader, &value);
            workers.server.pause_watches(false);
            for step in 0..3 {
                workers.put(&format!("small/o{step}"), &value);
                replicas.push(Replica::of(&dynamic));
                let index = by_value();
                reader.add_index(&index);
                indexes.push(index);
            }
            relist.finish();
        }

        let truth = contents(workers.server.objects("cm"));
        for mut replica in replicas {
            until("a subscriber equals the server", || {
                replica.catch_up();
                replica.contents == truth
            });
        }
        for index in &indexes {
            let count = |value| reader.query().by(index, value).count().unwrap();
            assert_eq!(
                ["first", "0", "1", "2", "3"].map(count),
                [0, 0, 0, 0, LARGE + 3]
            );
        }
    });
}

#[test]
fn reads_stay_whole_while_indexes_come_on_demand_and_the_budget_changes() {
    on_each_runtime(|workers| {
        let (cache, reader) = workers.start(paging(BIG));
        let paths = AtomicUsize::new(0);
        let look = || {
            let all = reader.list().unwrap();
            assert_eq!(all.len(), LARGE);
            assert!(all.iter().all(|o| value_of(o) == value_of(&all[0])));
            assert!(reader.get("big", "o7").unwrap().is_some());
            // Each of these paths is indexed on its second use.
            let path = ["/data/value", "/data/*", "/*/value"][paths.fetch_add(1, SeqCst) / 3 % 3];
            let count = reader.query().at(path, value_of(&all[0])).count().unwrap();
            assert!(count == 0 || count == LARGE, "{count} at {path}");
        };
        while_looking(look, |be_seen| {
            for (round, budget) in [None, Some(100_000), None, Some(0)]
                .repeat(2)
                .into_iter()
                .enumerate()
            {
                let relist = workers.relist(&reader, &round.to_string());
                let changed = budget.into_iter().fold(config(BIG), Config::decoded_budget);
                let cache = cache.clone();
                workers.run("a new budget", async move {
                    cache.reconfigure(changed).await.unwrap()
                });
                relist.finish();
                be_seen();
            }
        });
        let health = cache.health();
        assert_eq!(health.decoded_bytes, health.kinds[0].decoded_bytes);
        assert!(health.kinds[0].index_bytes > 0);
        let gone = cache.clone();
        workers.run("the removal", async move {
            gone.remove_kind("cm").await.unwrap()
        });
        until("nothing is left decoded", || {
            cache.health().decoded_bytes == 0
        });
    });
}
