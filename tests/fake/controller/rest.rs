//! Random reconcilers that read and write, over several controllers and replicas.

use std::collections::BTreeMap;

use kube::Api;
use kube_cache::{Replicas, Rule};

use super::{
    loops::{set, stamp},
    *,
};

const SHARED: [&str; 5] = ["c0", "c1", "c2", "c3", "c4"];
type Data = BTreeMap<String, String>;

#[derive(Default)]
struct Log {
    /// For each controller and object: how often it has run, and what its last reconcile has seen.
    objects: BTreeMap<String, (usize, BTreeMap<&'static str, Data>)>,
    /// The stamps have stopped changing.
    is_frozen: bool,
}

/// What a reconcile does depends only on its object and the seed.
async fn reconcile(id: String, seed: u64, api: Api<ConfigMap>, log: Arc<Mutex<Log>>) {
    let mut rng =
        fastrand::Rng::with_seed(xxhash_rust::xxh3::xxh3_64_with_seed(id.as_bytes(), seed));
    let mut seen = BTreeMap::new();
    for name in rng.choose_multiple(SHARED, 2) {
        seen.insert(name, api.get(name).await.unwrap().data.unwrap());
        sleep(Duration::from_millis(rng.u64(..20))).await;
    }
    let (name, own_key) = (SHARED[rng.usize(..SHARED.len())], id.replace('/', "."));
    let input: String = seen.values().map(|data| &*data["value"]).collect();
    let stamp = (!log.lock().is_frozen).then(stamp);
    let write = match rng.u8(..5) {
        0 => stamp.map(|stamp| ("stamp".to_owned(), stamp)),
        1 => stamp.map(|stamp| (own_key, stamp)),
        2 | 3 => Some((own_key, input)),
        _ => None,
    };
    if let Some((key, value)) = write {
        set(&api, name, &key, &value).await;
        seen.entry(name)
            .and_modify(|data| drop(data.insert(key, value)));
    }
    let mut log = log.lock();
    let (runs, last) = log.objects.entry(id).or_default();
    (*runs, *last) = (*runs + 1, seen);
}

async fn start_cache(server: &ApiServer, replicas: Replicas) -> Cache {
    let shared = Kind::<ConfigMap>::new().namespace("a", Rule::new().every_replica());
    let builder = Cache::builder()
        .kind(Kind::<Deployment>::new())
        .kind(shared);
    builder
        .replicas(replicas)
        .start(server.client())
        .await
        .unwrap()
}

async fn start(server: &ApiServer, replicas: Replicas, seed: u64, log: &Arc<Mutex<Log>>) -> Cache {
    let cache = start_cache(server, replicas).await;
    for controller in 0..2 {
        let (api, log) = (Api::namespaced(cache.cached_client(), "a"), log.clone());
        let tracked = Controller::new(cache.reader::<Deployment>().unwrap()).track_reads();
        Running::with(tracked, move |object| {
            let id = format!("{controller}/{}", object.namespace().unwrap());
            let reconcile = reconcile(id, seed, api.clone(), log.clone());
            async {
                reconcile.await;
                Ok(Action::await_change())
            }
        });
    }
    cache
}

/// Gives the most reconciles of one object in a quiet hour, or in a quiet minute of a sharded group.
/// Its members may take several of each other's loops for a busy input, which is only limited in rate.
async fn run(seed: u64, is_sharded: bool) -> usize {
    let replicas = || {
        let make = if is_sharded {
            Replicas::shard
        } else {
            Replicas::elect
        };
        make("default", "group").lease_duration(seconds(60))
    };
    let (mut rng, log) = (fastrand::Rng::with_seed(seed), Arc::<Mutex<Log>>::default());
    let server = server_with(&["t0/web", "t1/web", "t2/web", "t3/web"]);
    for name in SHARED {
        server.put(&config_map(&format!("a/{name}"), data("first")));
    }
    let outside = Api::<ConfigMap>::namespaced(server.client(), "a");
    let mut caches = Vec::new();
    for _ in 0..30 {
        if caches.len() < 2 {
            caches.push(start(&server, replicas(), seed, &log).await);
        } else if rng.u8(..10) == 0 {
            caches.remove(0).leave().await.unwrap();
        }
        set(
            &outside,
            SHARED[rng.usize(..SHARED.len())],
            "value",
            &stamp(),
        )
        .await;
        sleep(Duration::from_millis(1 << rng.u8(..14))).await;
    }
    sleep(seconds(60)).await;
    log.lock()
        .objects
        .values_mut()
        .for_each(|(runs, _)| *runs = 0);
    sleep(seconds(if is_sharded { 60 } else { 3600 })).await;
    let most = log.lock().objects.values().map(|(runs, _)| *runs).max();

    log.lock().is_frozen = true;
    sleep(seconds(310)).await;
    let objects = std::mem::take(&mut log.lock().objects);
    assert_eq!(objects.len(), 8, "seed {seed}");
    for (id, (_, seen)) in objects {
        for (name, data) in seen {
            let current = outside.get(name).await.unwrap().data.unwrap();
            assert_eq!(
                data, current,
                "seed {seed}: {id} has missed a change of {name}"
            );
        }
    }
    most.unwrap()
}

#[test]
fn random_reconcilers_come_to_rest_and_have_seen_the_current_state() {
    let mut loops = 0;
    for (seed, is_sharded) in
        crate::support::seeds(0..5).flat_map(|seed| [(seed, false), (seed, true)])
    {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().start_paused(true).build().unwrap();
        let most = runtime.block_on(run(seed, is_sharded));
        assert!(
            most <= if is_sharded { 1200 } else { 30 },
            "seed {seed}: {most} runs"
        );
        loops += usize::from(most > 0);
    }
    assert!(loops > 0);
}

#[tokio::test(start_paused = true)]
async fn members_of_a_group_that_stamp_one_field_slow_down_together() {
    let tenants = one_in_each(12);
    let (server, mut members) = (server_with(&tenants), Vec::new());
    server.put(&config_map("a/parent", data("first")));
    for _ in 0..3 {
        let cache = start_cache(&server, Replicas::shard("default", "group")).await;
        let api = Api::<ConfigMap>::namespaced(cache.cached_client(), "a");
        let controller = Controller::new(cache.reader::<Deployment>().unwrap()).track_reads();
        members.push(Running::with(controller, move |_| {
            let api = api.clone();
            async move {
                api.get("parent").await.unwrap();
                set(&api, "parent", "stamp", &stamp()).await;
                Ok(Action::await_change())
            }
        }));
    }
    let mut runs = BTreeMap::<_, usize>::new();
    sleep(seconds(60)).await;
    members
        .iter()
        .for_each(|member| member.results.lock().clear());
    sleep(seconds(3600)).await;
    for member in &members {
        (member.results().await.into_iter()).for_each(|id| *runs.entry(id).or_default() += 1);
    }
    assert!(
        runs.len() >= 12 && runs.values().all(|runs| *runs <= 30),
        "{runs:?}"
    );
}
