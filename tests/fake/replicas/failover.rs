//! Replicas whose watches are late or broken, or that lack rights.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, api::Patch};
use kube_cache::{
    Error, Failure,
    testing::{Fault, Request},
};
use serde_json::json;

use super::*;
use crate::support::caches::assert_is;

const CONFIG: &str =
    "kinds: {configmaps: {}, secrets: {namespaces: {system: {everyReplica: true}}}}";

/// A server whose faults can pick the requests of one replica.
#[derive(Clone)]
struct Network {
    server: ApiServer,
    faults: Arc<Mutex<BTreeMap<String, Choice>>>,
}

type Choice = Box<dyn Fn(&Request) -> Option<Fault> + Send>;

impl Network {
    fn new(namespaces: usize) -> Self {
        let server = Cluster::new(namespaces).server;
        let password =
            json!({"namespace": "system", "name": "password", "annotations": {"value": "old"}});
        server.put(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": password}));
        let network = Self {
            server,
            faults: Arc::default(),
        };
        let faults = network.faults.clone();
        (network.server)
            .intercept(move |request| faults.lock().get(&*request.parameter("replica")?)?(request));
        network
    }

    fn set(&self, replica: usize, choose: impl Fn(&Request) -> Option<Fault> + Send + 'static) {
        self.faults
            .lock()
            .insert(replica.to_string(), Box::new(choose));
    }

    /// From now on, a replica's watches meet this fault.
    fn set_watches(&self, replica: usize, fault: Option<Fault>) {
        self.set(replica, move |request| {
            fault.clone().filter(|_| request.verb() == "watch")
        });
        self.server.close_watches();
    }

    async fn start(&self, replica: usize, replicas: Replicas) -> Cache {
        let inner = self.server.client();
        let marked = tower::service_fn(move |mut request: http::Request<Body>| {
            let (inner, uri) = (inner.clone(), request.uri());
            let query = uri.query().unwrap_or_default();
            *request.uri_mut() = format!("{}?{query}&replica={replica}", uri.path())
                .parse()
                .unwrap();
            async move { inner.send(request).await }
        });
        let cache = builder(CONFIG)
            .replicas(replicas)
            .start(Client::new(marked, "default"));
        cache.await.unwrap()
    }
}

fn election() -> Replicas {
    Replicas::elect("default", "lock")
}

fn role(cache: &Cache) -> Role {
    cache.health().replica.unwrap().role
}

fn control<F>(cache: &Cache, reconcile: impl Fn(Arc<ConfigMap>, Cache) -> F + Send + 'static)
where
    F: Future<Output = Result<Action, Error>> + Send + 'static,
{
    let controller = Controller::new(cache.reader::<ConfigMap>().unwrap());
    let reconcile = move |object, cache: Arc<Cache>| reconcile(object, Cache::clone(&cache));
    let backoff = Backoff::new(seconds(1), seconds(2));
    let results = controller.run_with_backoff(reconcile, backoff, Arc::new(cache.clone()));
    tokio::spawn(results.for_each(async |_| {}));
}

fn annotation(cache: &Cache, key: &str) -> Result<Option<String>, Error> {
    let secret = cache.reader::<Secret>()?.get("system", "password")?;
    Ok(secret.unwrap().annotations().get(key).cloned())
}

async fn annotate<K>(
    client: Client,
    (namespace, name): (&str, &str),
    key: &str,
    value: &str,
) -> kube::Result<K>
where
    K: Resource<DynamicType = (), Scope = kube::core::NamespaceResourceScope>
        + Clone
        + DeserializeOwned
        + std::fmt::Debug,
{
    let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
    Api::namespaced(client, namespace)
        .patch(name, &Default::default(), &patch)
        .await
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_reads_nothing_older_than_its_term_even_of_a_kind_that_it_has_not_declared() {
    for fault in [
        Fault::status(500),
        Fault::hang(),
        Fault::stall_after(0),
        Fault::lag(seconds(40)),
    ] {
        let network = Network::new(1);
        let leader = network.start(0, election()).await;
        sleep(seconds(1)).await;
        let (standby, seen) = (
            network.start(1, election()).await,
            Arc::new(Mutex::new(Vec::new())),
        );
        let log = seen.clone();
        control(&standby, move |_, cache| {
            let read = annotation(&cache, "value").map(|value| log.lock().extend(value));
            async { read.map(|()| Action::await_change()) }
        });
        sleep(seconds(10)).await;
        let chosen = fault.clone();
        network.set(1, move |r| {
            (r.resource() == "secrets" && r.verb() == "watch").then(|| chosen.clone())
        });
        network.server.close_watches();
        sleep(seconds(2)).await;
        let _: Secret = annotate(
            network.server.client(),
            ("system", "password"),
            "value",
            "new",
        )
        .await
        .unwrap();
        leader.leave().await.unwrap();
        sleep(seconds(60)).await;
        network.set_watches(1, None);
        sleep(seconds(120)).await;
        let mut seen = seen.lock();
        seen.dedup();
        assert_eq!(*seen, ["new"], "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn after_an_outage_the_objects_that_were_deleted_meanwhile_are_not_reconciled() {
    for replicas in [election(), Replicas::shard("default", "group")] {
        let cluster = Cluster::new(20);
        let _replica = cluster.start(0, "kinds: [configmaps]", replicas).await;
        sleep(seconds(10)).await;
        assert_eq!(cluster.started().len(), 20);
        cluster.server.intercept(|_| Some(Fault::unreachable()));
        cluster.server.disconnect();
        sleep(seconds(60)).await;
        for number in 1..20 {
            cluster
                .server
                .remove("configmaps", &format!("team-{number}"), "x");
        }
        cluster.server.clear_interceptors();
        sleep(seconds(40)).await;
        assert_eq!(cluster.started(), [(0, "team-0".to_owned())]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_with_nothing_sent_is_proof_and_one_that_is_late_is_not() {
    for (namespace, is_proof) in [("default", true), ("system", false)] {
        let network = Network::new(1);
        let leader = network.start(0, election()).await;
        sleep(seconds(1)).await;
        let standby = network.start(1, election()).await;
        sleep(seconds(10)).await;
        network.server.pause_watches(true);
        let other = json!({"namespace": namespace, "name": "other"});
        network
            .server
            .put(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": other}));
        network.server.take_requests();
        leader.leave().await.unwrap();
        sleep(seconds(5)).await;
        assert_eq!(standby.holds("team-0"), is_proof);
        sleep(seconds(10)).await;
        assert!(standby.holds("team-0"));
        assert_eq!(annotation(&standby, "value").is_ok(), is_proof);
        network.server.pause_watches(false);
        sleep(seconds(1)).await;
        assert!(standby.health().is_ready());
        assert!(
            !network
                .server
                .take_requests()
                .iter()
                .any(crate::rig::is_list)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_may_not_use_its_lease_is_not_ready() {
    for (verb, has_leader) in [
        ("get", true),
        ("update", true),
        ("create", false),
        ("update", false),
    ] {
        let network = Network::new(1);
        let _leader =
            futures::future::OptionFuture::from(has_leader.then(|| network.start(0, election())))
                .await;
        sleep(seconds(1)).await;
        network.set(1, move |r| {
            (r.resource() == "leases" && r.verb() == verb).then(|| Fault::status(403))
        });
        let cache = network.start(1, election()).await;
        sleep(seconds(10)).await;
        for _ in 0..60 {
            assert!(
                !cache.health().is_ready() && !cache.health().is_serving(),
                "{verb}"
            );
            sleep(seconds(1)).await;
        }
        assert_is!(
            cache.ready().await,
            Err(Error::Request {
                failure: Failure::Forbidden { .. },
                ..
            })
        );
        network.set(1, |_| None);
        sleep(seconds(3)).await;
        assert!(cache.health().is_ready() && cache.ready().await.is_ok());
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_cannot_list_leads_only_while_no_other_can() {
    let network = Network::new(1);
    network.set(0, |r| {
        (r.resource() == "secrets").then(|| Fault::status(403))
    });
    let broken = network.start(0, election()).await;
    sleep(seconds(10)).await;
    assert_eq!(role(&broken), Role::Standby);
    sleep(seconds(10)).await;
    assert!(broken.holds("team-0"));

    let mut leading = 0;
    for _ in 0..3600 {
        sleep(seconds(1)).await;
        leading += u32::from(broken.holds("team-0"));
    }
    assert!(leading > 3500, "{leading}");
    let fit = network.start(1, election()).await;
    sleep(seconds(485)).await;
    assert_eq!((role(&broken), role(&fit)), (Role::Standby, Role::Leader));

    network.set(0, |_| None);
    // Its back-off may last this long.
    sleep(seconds(31)).await;
    assert!(broken.health().is_ready());
    network.set_watches(1, Some(Fault::status(403)));
    sleep(seconds(35)).await;
    assert_eq!((role(&broken), role(&fit)), (Role::Leader, Role::Standby));
}

#[tokio::test(start_paused = true)]
async fn a_hung_reconcile_does_not_keep_a_replica_that_cannot_list_in_the_lead() {
    let network = Network::new(1);
    network.set(0, |r| {
        (r.resource() == "secrets").then(|| Fault::status(403))
    });
    let broken = network.start(0, election()).await;
    control(&broken, |_, _| std::future::pending());
    sleep(seconds(20)).await;
    let fit = network.start(1, election()).await;
    sleep(seconds(60)).await;
    assert_eq!(role(&broken), Role::Leader);
    sleep(seconds(600)).await;
    assert_eq!(role(&fit), Role::Leader);
}

#[tokio::test(start_paused = true)]
async fn a_new_object_passes_all_that_changed_while_the_replica_stood_by() {
    let cluster = Cluster::new(0);
    cluster.work.lock().duration = seconds(1);
    let leader = builder("kinds: [configmaps]").replicas(election());
    let leader = leader.start(cluster.server.client()).await.unwrap();
    sleep(seconds(1)).await;
    let (network, started) = (
        Network {
            server: cluster.server.clone(),
            faults: Arc::default(),
        },
        Arc::new(Mutex::new(Vec::new())),
    );
    let (standby, log) = (network.start(1, election()).await, started.clone());
    control(&standby, move |object, _| {
        log.lock().push(object.name_any());
        async {
            sleep(seconds(1)).await;
            Ok(Action::await_change())
        }
    });
    sleep(seconds(1)).await;
    for number in 0..600 {
        cluster
            .server
            .put(&config_map(&format!("a/old-{number}"), "", ""));
    }
    leader.leave().await.unwrap();
    sleep(seconds(5)).await;
    cluster.server.put(&config_map("a/new", "", ""));
    sleep(seconds(2)).await;
    assert!(started.lock().len() < 200 && started.lock().contains(&"new".to_owned()));
}

/// For each namespace: the replica that wrote last, and the counts that the holders before it had
/// reached in the object and in the Secret.
type Truth = BTreeMap<String, (usize, [u64; 2], [u64; 2])>;

/// Counts up in its object and in a Secret, and checks that it sees what earlier holders wrote.
async fn count(
    replica: usize,
    object: Arc<ConfigMap>,
    cache: Cache,
    world: Arc<Mutex<(Truth, Vec<String>, usize)>>,
) -> Result<Action, Error> {
    let namespace = object.namespace().unwrap();
    let seen = [
        object.annotations().get(&namespace).cloned(),
        annotation(&cache, &namespace)?,
    ];
    let seen = seen.map(|text| text.map_or(0, |text| text.parse::<u64>().unwrap()));
    let next = {
        let (truth, faults, handovers) = &mut *world.lock();
        let (last, earlier, written) = truth.entry(namespace.clone()).or_default();
        if std::mem::replace(last, replica) != replica {
            (*earlier, *handovers) = (*written, *handovers + 1);
        }
        if seen[0] < earlier[0] || seen[1] < earlier[1] {
            faults.push(format!(
                "{replica} saw {seen:?} in {namespace} after {earlier:?}"
            ));
        }
        written[0].max(written[1]) + 1
    };
    let (client, text) = (cache.client(), next.to_string());
    let note = |place: usize| world.lock().0.get_mut(&namespace).unwrap().2[place] = next;
    if annotate::<Secret>(client.clone(), ("system", "password"), &namespace, &text)
        .await
        .is_ok()
    {
        note(1);
    }
    sleep(seconds(2)).await;
    if annotate::<ConfigMap>(client.clone(), (&namespace, "x"), &namespace, &text)
        .await
        .is_ok()
    {
        note(0);
    }
    Ok(Action::requeue(seconds(1)))
}

async fn simulate(seed: u64, is_sharded: bool) -> usize {
    let (mut rng, network, world) = (
        fastrand::Rng::with_seed(seed),
        Network::new(4),
        Arc::<Mutex<_>>::default(),
    );
    let (mut live, mut started) = (Vec::<(usize, Cache)>::new(), 0);
    for _ in 0..25 {
        while live.len() < 3 {
            let replicas = if is_sharded {
                Replicas::shard("default", "group")
            } else {
                election()
            };
            started += 1;
            let (replica, cache, world) = (
                started,
                network.start(started, replicas).await,
                world.clone(),
            );
            control(&cache, move |object, cache| {
                count(replica, object, cache, world.clone())
            });
            live.push((replica, cache));
        }
        let chosen = rng.usize(..live.len());
        let replica = live[chosen].0;
        match rng.u8(..9) {
            0 | 1 => drop(live.remove(chosen).1.leave().await),
            2 => network.set(replica, |r| {
                (r.resource() == "leases").then(Fault::unreachable)
            }),
            3 => network.set_watches(
                replica,
                Some(Fault::lag(Duration::from_millis(rng.u64(..20_000)))),
            ),
            4 => network.set_watches(replica, Some(Fault::stall_after(0))),
            5 => network.set_watches(replica, Some(Fault::status(500))),
            _ => network.set_watches(replica, None),
        }
        sleep(Duration::from_millis(rng.u64(..25_000))).await;
    }
    live.iter()
        .for_each(|(replica, _)| network.set_watches(*replica, None));
    sleep(seconds(90)).await;
    for namespace in (0..4).map(|number| format!("team-{number}")) {
        let holders = live.iter().filter(|(_, cache)| cache.holds(&namespace));
        assert_eq!(holders.count(), 1, "seed {seed}: {namespace}");
    }
    let (_, faults, handovers) = &*world.lock();
    assert_eq!(*faults, [""; 0], "seed {seed}, sharded: {is_sharded}");
    *handovers
}

#[test]
fn no_holder_sees_a_version_older_than_the_last_holders_writes() {
    let seeds = crate::support::seeds(0..5);
    let handovers = seeds
        .clone()
        .flat_map(|seed| [(seed, false), (seed, true)])
        .map(|(seed, is_sharded)| {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_all().start_paused(true).build().unwrap();
            runtime.block_on(simulate(seed, is_sharded))
        });
    assert!(handovers.sum::<usize>() >= 20 * seeds.count());
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_cannot_list_one_kind_cuts_no_reconcile_short_to_make_way() {
    let cluster = Cluster::new(1);
    cluster.server.forbid_kind("secrets");
    cluster.work.lock().duration = seconds(120);
    let _replica = cluster.start(0, CONFIG, election()).await;
    sleep(seconds(137)).await;
    assert_eq!(cluster.work.lock().finished.len(), 1);
}
