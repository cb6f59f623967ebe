//! Objects stay decoded because they are used, and for as long as they are.

use std::sync::Arc;

use fastrand::Rng;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ObjectMeta;
use kube_cache::testing::ApiServer;
use kube_cache::{Builder, Limits, Reader, State};
use serde_json::json;

use super::{ALL, numbered, pass, put, remove, settle, start};
use crate::rig::Rig;
use crate::support::Log;
use crate::support::caches::{builder, config, synced};
use crate::support::objects::{object, value_of};

const DEFAULT_BUDGET: usize = 16 << 20;
const WINDOW: usize = 128 << 10;
const COUNT: usize = 400;

/// Takes 64 KiB decoded, as a Pod does, so that [`COUNT`] are too many for the default budget.
#[derive(serde::Deserialize)]
struct Heavy {
    metadata: ObjectMeta,
    #[serde(skip)]
    _ballast: [[[u64; 32]; 32]; 8],
}

struct Heavies {
    rig: Rig,
    reader: Reader<Heavy>,
    keys: Vec<String>,
}

impl Heavies {
    /// Ten namespaces. All but one object in ten have the label `most`.
    async fn new(builder: Builder) -> Self {
        let server = ApiServer::new();
        let keys: Vec<_> = (0..COUNT).map(|n| format!("n{}/o{n:03}", n / 40)).collect();
        for (n, key) in keys.iter().enumerate() {
            put(
                &server,
                key,
                if n % 10 == 9 { "" } else { "most=" },
                "first",
            );
        }
        let rig = Rig::idle(server, builder).await;
        Self {
            reader: rig.reader.view(),
            rig,
            keys,
        }
    }

    fn decoded(&self) -> usize {
        self.rig.cache.health().decoded_bytes
    }

    /// How many objects `read` decodes.
    fn decodes<T>(&self, read: impl FnOnce(&Reader<Heavy>) -> T) -> u64 {
        let misses = || self.rig.cache.health().kinds[0].misses;
        let before = misses();
        read(&self.reader);
        misses() - before
    }

    fn get(&self, objects: std::ops::Range<usize>) -> u64 {
        self.decodes(|reader| {
            for (namespace, name) in self.keys[objects].iter().filter_map(|k| k.split_once('/')) {
                assert!(reader.get(namespace, name).unwrap().is_some());
            }
        })
    }

    fn list(&self) -> u64 {
        self.decodes(|reader| assert_eq!(reader.list().unwrap().len(), COUNT))
    }

    async fn change(&self, objects: std::ops::Range<usize>) {
        for key in &self.keys[objects] {
            put(
                &self.rig.server,
                key,
                "most=",
                &fastrand::u64(..).to_string(),
            );
        }
        settle().await;
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_read_once_is_not_kept() {
    let ways: [&dyn Fn(&Heavies) -> u64; 4] = [
        &|heavies| heavies.get(0..COUNT),
        &Heavies::list,
        &|heavies| heavies.decodes(|reader| reader.query().iter().unwrap().count()),
        &|heavies| heavies.decodes(|reader| reader.query().find(|_| false).unwrap()),
    ];
    let heavies = Heavies::new(builder(ALL)).await;
    for read_all in ways {
        assert_eq!(read_all(&heavies), COUNT as u64);
        assert!(
            (1..=WINDOW).contains(&heavies.decoded()),
            "{}",
            heavies.decoded()
        );
        // A read that long after the last is a first one again.
        pass(75).await;
        assert_eq!(heavies.decoded(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_read_again_stays_until_it_has_been_left_alone_for_a_minute() {
    let heavies = Heavies::new(builder(ALL)).await;
    assert_eq!([heavies.get(0..1), heavies.get(0..1)], [1, 0]);
    // The last one is still in the window.
    assert_eq!([heavies.get(1..50), heavies.get(1..50)], [49, 48]);
    for _ in 0..5 {
        pass(55).await;
        assert_eq!(heavies.get(0..10), 0);
    }
    assert_eq!(heavies.decoded() >> 16, 10);
    let watched = Arc::downgrade(&heavies.reader.get("n0", "o000").unwrap().unwrap());
    pass(75).await;
    assert!(watched.upgrade().is_none() && heavies.decoded() == 0);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_repeats_stays_decoded_and_is_told_of_once() {
    let (log, _capturing) = Log::capture();
    let heavies = Heavies::new(builder(ALL)).await;
    heavies.list();
    assert!(!log.text().contains("WARN"));
    heavies.list();
    let bytes = heavies.decoded();
    assert!(bytes > COUNT << 16);
    for (changed, pause) in [(0..0, 0), (0..1, 50), (5..8, 50), (0..300, 50), (0..0, 50)] {
        pass(pause).await;
        heavies.change(changed.clone()).await;
        assert_eq!([heavies.list(), heavies.list()], [changed.len() as u64, 0]);
    }
    let text = log.text();
    let warnings: Vec<_> = text.lines().filter(|line| line.contains("WARN")).collect();
    assert_eq!(warnings.len(), 1, "{text}");
    for word in [
        "configmaps",
        &bytes.to_string(),
        "iter()",
        "without_managed_fields",
    ] {
        assert!(warnings[0].contains(word), "{text}");
    }
    assert_eq!(
        heavies.rig.cache.health().kinds[0].decoded_bytes,
        heavies.decoded()
    );
    pass(75).await;
    assert_eq!(heavies.decoded(), 0);
}

#[tokio::test(start_paused = true)]
async fn gets_and_small_queries_stay_under_the_budget_even_after_a_list_has_repeated() {
    let ways: [&dyn Fn(&Heavies); 3] = [
        &|heavies| _ = heavies.get(0..COUNT),
        &|heavies| {
            let small = |n| heavies.reader.query().namespace(format!("n{n}")).list();
            assert!((0..10).all(|n| small(n).unwrap().len() == 40));
        },
        &|heavies| {
            assert_eq!(
                heavies.reader.query().iter().unwrap().flatten().count(),
                COUNT
            )
        },
    ];
    for read_all in ways {
        let heavies = Heavies::new(builder(ALL)).await;
        (0..4).for_each(|_| read_all(&heavies));
        assert!((DEFAULT_BUDGET / 2..=DEFAULT_BUDGET).contains(&heavies.decoded()));
        assert_eq!([heavies.list(), heavies.list(), heavies.list()][2], 0);
        for _ in 0..4 {
            pass(20).await;
            read_all(&heavies);
        }
        assert!(heavies.decoded() <= DEFAULT_BUDGET, "{}", heavies.decoded());
    }
}

#[tokio::test(start_paused = true)]
async fn every_way_to_scan_stays_decoded_when_it_repeats() {
    let is_late = |object: &Heavy| object.metadata.name.as_deref() == Some("o380");
    type Scan<'a> = &'a dyn Fn(&Reader<Heavy>) -> usize;
    let ways: [Scan; 4] = [
        &|reader| reader.query().labels("most").list().unwrap().len(),
        &|reader| reader.query().list_partial().unwrap().items.len(),
        &|reader| reader.query().find(is_late).unwrap().iter().len(),
        &|reader| {
            reader
                .query()
                .labels("most")
                .find(is_late)
                .unwrap()
                .iter()
                .len()
        },
    ];
    for (way, scan) in ways.iter().enumerate() {
        let heavies = Heavies::new(builder(ALL)).await;
        assert!(scan(&heavies.reader) > 0 && scan(&heavies.reader) > 0);
        for _ in 0..4 {
            heavies.change(0..2).await;
            assert_eq!(
                [heavies.decodes(scan), heavies.decodes(scan)],
                [2, 0],
                "way {way}"
            );
            pass(40).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn find_decodes_nothing_after_its_match() {
    let heavies = Heavies::new(builder(ALL)).await;
    let is_third = |name: &Option<String>| name.as_deref() == Some("o002");
    let find = |reader: &Reader<Heavy>| reader.query().find(|o| is_third(&o.metadata.name));
    assert_eq!(heavies.decodes(|reader| find(reader).unwrap().unwrap()), 3);
    let store = heavies.rig.cache.reader::<ConfigMap>().unwrap().as_store();
    assert_eq!(
        heavies.decodes(|_| store.find(|o| is_third(&o.metadata.name)).unwrap()),
        3
    );
}

#[tokio::test(start_paused = true)]
async fn the_lists_of_several_kinds_all_stay_beside_busy_gets() {
    let heavies = Heavies::new(builder("kinds: [configmaps, secrets]")).await;
    for key in &heavies.keys {
        heavies
            .rig
            .server
            .put(&object::<Secret>(key, "", json!({})));
    }
    settle().await;
    let secrets = heavies.rig.cache.reader::<Secret>().unwrap();
    let (listed, other_view) = (secrets.view::<Heavy>(), secrets.metadata_view::<Heavy>());
    for round in 0..5 {
        let decodes = heavies.list();
        let before = heavies.rig.cache.health().kinds[1].misses;
        assert_eq!(listed.list().unwrap().len(), COUNT);
        let decodes = decodes + heavies.rig.cache.health().kinds[1].misses - before;
        assert!(round < 2 || decodes == 0, "{decodes} in round {round}");
        assert!(other_view.query().iter().unwrap().all(|read| read.is_ok()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_was_set_and_the_memory_limit_bound_lists_too() {
    const LIMIT: usize = 20 << 20;
    let limited = builder(ALL).limits(Limits::new().memory(LIMIT));
    for (builder, most) in [
        (builder(ALL).decoded_budget(DEFAULT_BUDGET), DEFAULT_BUDGET),
        (limited, LIMIT),
    ] {
        let heavies = Heavies::new(builder).await;
        let decodes = [(); 4].map(|()| heavies.list());
        assert!((1..COUNT as u64 / 2).contains(&decodes[3]), "{decodes:?}");
        assert!(heavies.decoded() <= most && heavies.rig.cache.health().bytes() <= LIMIT + 32_000);
    }

    let heavies = Heavies::new(builder(ALL)).await;
    assert_eq!([heavies.list(), heavies.list(), heavies.list()][2], 0);
    let small = config(ALL).decoded_budget(1 << 20);
    heavies.rig.cache.reconfigure(small).await.unwrap();
    assert!(heavies.decoded() <= 1 << 20);
}

#[tokio::test(start_paused = true)]
async fn decoded_objects_and_indexes_made_on_demand_give_way_to_new_objects() {
    const LIMIT: usize = 2 << 20;
    let heavies = Heavies::new(builder(ALL).limits(Limits::new().memory(LIMIT))).await;
    for _ in 0..3 {
        heavies.list();
        assert_eq!(
            heavies
                .reader
                .query()
                .at("/data/value", "none")
                .count()
                .unwrap(),
            0
        );
    }
    assert!(heavies.decoded() > LIMIT / 2 && heavies.rig.cache.health().kinds[0].index_bytes > 0);
    let mut rng = Rng::with_seed(1);
    for key in numbered("big/", 60) {
        let noise: String = (0..50_000).map(|_| rng.alphanumeric()).collect();
        put(&heavies.rig.server, &key, "", &noise);
        pass(1).await;
        let health = heavies.rig.cache.health();
        assert!(health.bytes() <= LIMIT + 32_000, "{health:?}");
        if health.branches[0].state != State::Ready {
            assert_eq!((health.decoded_bytes, health.kinds[0].index_bytes), (0, 0));
            return assert!(health.branches[0].objects > COUNT + 45, "{health:?}");
        }
    }
    panic!("the limit was never reached");
}

#[tokio::test(start_paused = true)]
async fn a_type_that_is_named_late_is_decoded_ahead_of_its_first_read() {
    let server = super::server_with(&["a/x", "a/y", "b/x"]);
    let yaml = "{namespaces: {a: {storage: decoded}, b: {}}, kinds: [configmaps]}";
    let cache = synced(builder(yaml), server.client()).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    assert_eq!(cache.health().kinds[0].misses, 2);
    put(&server, "a/x", "", "second");
    pass(300).await;
    assert_eq!(cache.health().kinds[0].misses, 3);
    assert_eq!(reader.query().namespace("a").list().unwrap().len(), 2);
    assert_eq!(cache.health().kinds[0].misses, 3);
}

#[tokio::test(start_paused = true)]
async fn random_reads_amid_changes_are_true_and_leave_nothing_behind() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let (server, mut truth) = (ApiServer::new(), std::collections::BTreeMap::new());
        let budget = [None, Some(0), Some(20_000), Some(200_000)][seed as usize % 4];
        let builder = budget
            .into_iter()
            .fold(builder(ALL), Builder::decoded_budget);
        let (cache, reader) = start(builder, &server).await;
        for step in 0..250 {
            let (namespace, name) = (format!("n{}", rng.u8(..3)), format!("o{}", rng.u8(..12)));
            let (key, value) = (format!("{namespace}/{name}"), rng.u8(..3).to_string());
            let shown = |all: Vec<Arc<ConfigMap>>| -> Vec<_> {
                all.iter().map(|o| (**o).clone()).collect()
            };
            let expected = |is_it: &dyn Fn(&ConfigMap) -> bool| -> Vec<ConfigMap> {
                truth.values().filter(|o| is_it(o)).cloned().collect()
            };
            let (query, has_value) = (reader.query(), |o: &ConfigMap| value_of(o) == value);
            let (read, expected) = match rng.u8(..12) {
                0..3 => {
                    truth.insert(key.clone(), put(&server, &key, "", &value));
                    settle().await;
                    continue;
                }
                3 => {
                    truth.remove(&key).inspect(|_| remove(&server, &key));
                    pass(rng.u64(1..40)).await;
                    continue;
                }
                4..6 => (
                    Vec::from_iter(reader.get(&namespace, &name).unwrap()),
                    Vec::from_iter(truth.get(&key).cloned()),
                ),
                6..8 => (query.list().unwrap(), expected(&|_| true)),
                8 => (
                    query.iter().unwrap().flatten().collect(),
                    expected(&|_| true),
                ),
                9 => (
                    reader.as_store().state_filter(has_value),
                    expected(&has_value),
                ),
                10 => (
                    query.at("/data/value", &value).list().unwrap(),
                    expected(&has_value),
                ),
                _ => (
                    Vec::from_iter(query.find(has_value).unwrap()),
                    expected(&has_value).into_iter().take(1).collect(),
                ),
            };
            assert_eq!(shown(read), expected, "seed {seed}, step {step}");
            let health = cache.health();
            assert_eq!(health.kinds[0].decoded_bytes, health.decoded_bytes);
            assert!(budget.is_none_or(|budget| health.decoded_bytes <= budget));
        }
        pass(75).await;
        let health = cache.health();
        assert_eq!(
            (health.decoded_bytes, health.kinds[0].index_bytes),
            (0, 0),
            "seed {seed}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_search_that_ends_early_keeps_no_more_than_it_goes_through() {
    let heavies = Heavies::new(builder(ALL)).await;
    assert_eq!([heavies.list(), heavies.list(), heavies.list()][2], 0);
    for _ in 0..5 {
        pass(20).await;
        assert!(heavies.reader.query().find(|_| true).unwrap().is_some());
    }
    assert!(heavies.decoded() <= WINDOW, "{}", heavies.decoded());
}

#[tokio::test(start_paused = true)]
async fn the_lists_of_one_type_do_not_make_the_first_of_another_a_repeat() {
    let heavies = Heavies::new(builder(ALL)).await;
    let light = heavies.rig.cache.reader::<ConfigMap>().unwrap();
    (0..3).for_each(|_| drop(light.list().unwrap()));
    heavies.list();
    assert!(heavies.decoded() < COUNT << 16, "{}", heavies.decoded());
}

#[test]
fn a_tick_in_mid_scan_takes_nothing_from_it() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let heavies = runtime.block_on(Heavies::new(builder(ALL)));
    heavies.list();
    let ticks_halfway = |object: &Heavy| {
        if object.metadata.name.as_deref() == Some("o200") {
            runtime.block_on(pass(11));
        }
        false
    };
    assert!(
        heavies
            .reader
            .query()
            .find(ticks_halfway)
            .unwrap()
            .is_none()
    );
    assert_eq!(heavies.list(), 0);
}

#[tokio::test(start_paused = true)]
async fn reads_that_go_round_too_large_a_set_find_the_part_that_fits_and_are_told_of() {
    let ways: [&dyn Fn(&Heavies) -> u64; 2] = [&|heavies| heavies.get(0..COUNT), &|heavies| {
        let small = |n| heavies.reader.query().namespace(format!("n{n}")).list();
        heavies.decodes(|_| (0..10).for_each(|n| drop(small(n).unwrap())))
    }];
    for read_all in ways {
        let (log, _capturing) = Log::capture();
        let heavies = Heavies::new(builder(ALL)).await;
        let decodes = [(); 16].map(|()| read_all(&heavies));
        assert!(
            decodes[2..].iter().all(|&n| n < COUNT as u64 / 2),
            "{decodes:?}"
        );
        assert_eq!(log.text().matches("again and again").count(), 1);
        // A set that fits moves in, though the budget is full.
        let decodes = [(); 5].map(|()| heavies.get(300..COUNT));
        assert_eq!(decodes[4], 0, "{decodes:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn decoded_storage_gives_way_to_the_memory_limit_and_stops_no_branch() {
    const LIMIT: usize = 4 << 20;
    let pinned = builder("kinds: {configmaps: {storage: decoded}}");
    let heavies = Heavies::new(pinned.limits(Limits::new().memory(LIMIT))).await;
    heavies.list();
    assert!((LIMIT * 3 / 4..LIMIT + 32_000).contains(&heavies.rig.cache.health().bytes()));
    for key in numbered("late/", 500) {
        put(&heavies.rig.server, &key, "", "");
    }
    pass(1).await;
    let health = heavies.rig.cache.health();
    assert!(health.bytes() < LIMIT + 32_000, "{health:?}");
    assert_eq!(
        (health.branches[0].state, health.branches[0].objects),
        (State::Ready, COUNT + 500)
    );
}

#[tokio::test(start_paused = true)]
async fn metadata_is_charged_for_no_more_than_it_keeps() {
    let server = ApiServer::new();
    put(&server, "a/x", "", &"x".repeat(20_000));
    let (cache, _) = start(builder(ALL), &server).await;
    let metadata = cache
        .reader::<kube::core::PartialObjectMeta<ConfigMap>>()
        .unwrap();
    assert!(
        metadata
            .get("a", "x")
            .unwrap()
            .unwrap()
            .metadata
            .uid
            .is_some()
    );
    assert!((1..5000).contains(&cache.health().decoded_bytes));
    let whole = metadata.view::<ConfigMap>().list().unwrap();
    assert_eq!(value_of(&whole[0]).len(), 20_000);
}

#[tokio::test(start_paused = true)]
async fn a_query_gets_an_index_of_its_narrow_label_whatever_that_is_called() {
    let index_bytes = async |wide: &str, asks_for_both: bool| {
        let server = ApiServer::new();
        for (number, key) in numbered("a/", 600).iter().enumerate() {
            put(&server, key, &format!("{wide}=shop,instance=i{number}"), "");
        }
        let rig = Rig::synced(server, builder(ALL)).await;
        let labels = match asks_for_both {
            true => format!("{wide}=shop,instance=i7"),
            false => "instance=i7".to_owned(),
        };
        for _ in 0..6 {
            assert_eq!(rig.reader.query().labels(&*labels).count().unwrap(), 1);
        }
        rig.cache.health().kinds[0].index_bytes
    };
    let narrow = index_bytes("app", false).await;
    assert!(narrow > 0);
    for wide in ["app", "zapp"] {
        assert!(index_bytes(wide, true).await >= narrow, "{wide}");
    }
}
