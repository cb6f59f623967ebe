//! Replicas of a controller of ConfigMaps, on a paused clock.

mod catch_all;
mod controllers;
mod election;
mod failover;
mod leases;
mod load;
mod sharding;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, Resource, ResourceExt, client::Body};
use kube_cache::{
    Cache, Reader, ReplicaHealth, Replicas, Role,
    controller::{Action, Backoff, Controller},
    testing::ApiServer,
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use crate::rig::seconds;
use crate::support::{caches::builder, eventually, objects::config_map};

/// What the reconcilers of all replicas do.
#[derive(Default)]
struct Work {
    /// For each namespace or cluster-scoped object: the replica at work there, and its reconciles.
    running: BTreeMap<String, (usize, usize)>,
    /// Each with its replica and object.
    started: Vec<(usize, String)>,
    finished: Vec<(usize, String)>,
    overlaps: Vec<String>,
    /// How long a reconcile takes.
    duration: Duration,
}

/// Takes a reconcile out of [`Work::running`], however it ends.
struct Running(Arc<Mutex<Work>>, String);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.lock().running.get_mut(&self.1).unwrap().1 -= 1;
    }
}

struct Cluster {
    server: ApiServer,
    work: Arc<Mutex<Work>>,
}

struct Replica {
    number: usize,
    cache: Cache,
    config_maps: Reader<ConfigMap>,
    /// While it is set, the replica's requests for Leases hang.
    is_cut_off: Arc<AtomicBool>,
    /// While it is set, its writes of Leases are stored and never answered.
    loses_answers: Arc<AtomicBool>,
}

impl Cluster {
    /// With the ConfigMap `x` in each of so many namespaces.
    fn new(namespaces: usize) -> Self {
        let (server, work) = (ApiServer::new(), Arc::default());
        for number in 0..namespaces {
            server.put(&config_map(&format!("team-{number}/x"), "", "first"));
        }
        Self { server, work }
    }

    async fn start(&self, number: usize, config: &str, replicas: Replicas) -> Replica {
        let (inner, is_cut_off) = (self.server.client(), Arc::<AtomicBool>::default());
        let loses_answers = Arc::<AtomicBool>::default();
        let (hangs, loses) = (is_cut_off.clone(), loses_answers.clone());
        let leases = tower::service_fn(move |request: http::Request<Body>| {
            let (inner, hangs) = (inner.clone(), hangs.load(Relaxed));
            let is_lost = loses.load(Relaxed) && !request.method().is_safe();
            async move {
                if hangs {
                    std::future::pending::<()>().await;
                }
                let answer = inner.send(request).await;
                if is_lost {
                    std::future::pending::<()>().await;
                }
                answer
            }
        });
        let replicas = replicas.identity(format!("pod-{number}"));
        let builder = builder(config).replicas(replicas.client(Client::new(leases, "default")));
        let cache = builder.start(self.server.client()).await.unwrap();
        let replica = Replica {
            number,
            config_maps: cache.reader().unwrap(),
            cache,
            is_cut_off,
            loses_answers,
        };
        self.control::<ConfigMap>(&replica);
        replica
    }

    fn control<K>(&self, replica: &Replica)
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        let number = replica.number;
        let reconcile = move |object: Arc<K>, work: Arc<Mutex<Work>>| async move {
            let place = object.namespace().unwrap_or(object.name_any());
            let duration = {
                let work = &mut *work.lock();
                let (replica, count) = work.running.entry(place.clone()).or_default();
                if *count > 0 && *replica != number {
                    work.overlaps.push(place.clone());
                }
                (*replica, *count) = (number, *count + 1);
                work.started.push((number, place.clone()));
                work.duration
            };
            let _running = Running(work.clone(), place.clone());
            sleep(duration).await;
            work.lock().finished.push((number, place));
            Ok::<_, Infallible>(Action::await_change())
        };
        let controller = Controller::new(replica.cache.reader::<K>().unwrap()).concurrency(0);
        let results = controller.run_with_backoff(reconcile, Backoff::default(), self.work.clone());
        tokio::spawn(results.for_each(async |_| {}));
    }

    fn running(&self) -> usize {
        let work = self.work.lock();
        work.running.values().map(|(_, count)| count).sum()
    }

    /// The reconciles that have started since the last call, in order of replica and place.
    fn started(&self) -> Vec<(usize, String)> {
        let mut work = self.work.lock();
        assert_eq!(work.overlaps, [""; 0], "two replicas were at work there");
        work.started.sort();
        std::mem::take(&mut work.started)
    }
}

impl Replica {
    fn health(&self) -> ReplicaHealth {
        self.cache.health().replica.unwrap()
    }

    async fn becomes(&self, role: Role) {
        eventually(&format!("the role {role}"), || self.health().role == role).await;
    }

    fn lose_answers(&self, loses: bool) {
        self.loses_answers.store(loses, Relaxed);
    }

    fn cut_off(&self, is_cut_off: bool) {
        self.is_cut_off.store(is_cut_off, Relaxed);
    }
}
