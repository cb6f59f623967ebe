//! A cache behind the proxy, a writer beside it, and the checks that hold under every fault.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, ApiResource, DynamicObject, ListParams, Patch, VersionMatch};
use kube::{Client, ResourceExt};
use kube_cache::{Cache, Failure, Kind, Limits, Reader, Rule, State, WireFormat, http2};
use serde_json::{Value, json};

use super::proxy::{Action, Protocol, Proxy, is_watch};
use crate::support::replica::{Change, Contents, Replica, cached, contents};
use crate::support::{RealServer, eventually, unique, within};

/// In each namespace this many objects are never written again, and as many are all the time.
const OBJECTS: usize = 3;

/// How a cache talks to its server.
#[derive(Clone, Copy, Debug)]
pub struct Way(pub Protocol, pub WireFormat);

/// Runs a test for each protocol with each format. They mostly wait, so they run side by side.
pub async fn each_way(test: impl AsyncFn(Way)) {
    let formats = [WireFormat::Json, WireFormat::Protobuf];
    let ways = [Protocol::Http1, Protocol::Http2]
        .into_iter()
        .flat_map(|protocol| formats.map(|format| Way(protocol, format)));
    futures::future::join_all(ways.map(|way| test(way))).await;
}

pub struct Soak {
    way: Way,
    pub proxy: Proxy,
    pub cache: Cache,
    pub reader: Reader<DynamicObject>,
    pub resource: ApiResource,
    /// The first has a branch of its own, and the second is left to the catch-all.
    pub namespaces: [String; 2],
    admin: Client,
    /// Selects this test's objects.
    label: String,
    replica: Replica,
    /// The uids that have been deleted on the server.
    doomed: BTreeSet<String>,
    rng: Rng,
}

pub fn config_maps() -> ApiResource {
    ApiResource::erase::<ConfigMap>(&())
}

/// Small pages, so that every list has several.
pub fn limits() -> Limits {
    Limits::new().page_size(2)
}

impl Soak {
    pub async fn start(server: &RealServer, way: Way, limits: Limits) -> Self {
        Self::start_with(server, way, config_maps(), limits, |_| {}).await
    }

    pub async fn start_with(
        server: &RealServer,
        way: Way,
        resource: ApiResource,
        limits: Limits,
        adjust: impl FnOnce(&mut kube::Config),
    ) -> Self {
        let proxy = Proxy::speaking(server, way.0).await;
        let mut config = proxy.config(&server.superuser());
        adjust(&mut config);
        Self::start_through(server, way, resource, limits, proxy, config).await
    }

    /// `config` leads to `proxy`, or past it.
    pub async fn start_through(
        server: &RealServer,
        way: Way,
        resource: ApiResource,
        limits: Limits,
        proxy: Proxy,
        config: kube::Config,
    ) -> Self {
        let client = match way.0 {
            Protocol::Http1 => Client::try_from(config),
            Protocol::Http2 => http2::client(config),
        };
        let namespaces = [
            server.namespace("named").await,
            server.namespace("other").await,
        ];
        let label = unique("faults");
        let cache = Cache::builder()
            .defaults(Rule::new().labels(label.as_str()))
            .namespace(&namespaces[0], Rule::new())
            .other_namespaces(Rule::new())
            .kind(Kind::named(&resource).optional())
            .limits(limits.protobuf(way.1 == WireFormat::Protobuf))
            .start(client.unwrap());
        let cache = cache.await.unwrap();
        let reader = cache.dynamic(&resource).unwrap();
        let mut soak = Self {
            replica: Replica::of(&reader),
            admin: server.admin(),
            doomed: BTreeSet::new(),
            rng: Rng::with_seed(1),
            way,
            proxy,
            cache,
            reader,
            resource,
            namespaces,
            label,
        };
        soak.populate().await;
        within("the first sync", soak.cache.ready()).await.unwrap();
        soak.settle().await;
        soak
    }

    pub fn api(&self, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.admin.clone(), namespace, &self.resource)
    }

    fn object(&mut self, name: &str) -> DynamicObject {
        let mut object = DynamicObject::new(name, &self.resource);
        object.labels_mut().insert(self.label.clone(), "".into());
        object.data(json!({"data": {"n": self.rng.u32(..).to_string()}}))
    }

    /// Creates the objects that stay, where they are missing.
    pub async fn populate(&mut self) {
        for namespace in self.namespaces.clone() {
            for name in (0..OBJECTS).map(|n| format!("fixed-{n}")) {
                let (api, object) = (self.api(&namespace), self.object(&name));
                if api.get_opt(&name).await.unwrap().is_none() {
                    api.create(&Default::default(), &object).await.unwrap();
                }
            }
        }
    }

    /// Updates, deletes or creates one object. It may fail while the server is down.
    pub async fn write(&mut self) {
        let namespace = self.rng.choice(self.namespaces.clone()).unwrap();
        let name = format!("busy-{}", self.rng.usize(..OBJECTS));
        let (api, object) = (self.api(&namespace), self.object(&name));
        if self.rng.u8(..4) == 0 {
            if let Ok(Some(object)) = api.get_opt(&name).await {
                self.doom(&json!(object));
                let _ = api.delete(&name, &Default::default()).await;
            }
        } else if api
            .patch(&name, &Default::default(), &Patch::Merge(&object))
            .await
            .is_err()
        {
            let _ = api.create(&Default::default(), &object).await;
        }
    }

    pub fn doom(&mut self, object: &Value) {
        self.doomed.insert(object["metadata"]["uid"].to_string());
    }

    /// Reads work and agree with the events, and nothing is deleted that the server still has.
    pub fn check(&mut self) {
        for change in self.replica.catch_up() {
            match change {
                Change::Put(_) => {}
                Change::Deleted(object) => {
                    let is_doomed = self.doomed.contains(&object["metadata"]["uid"].to_string());
                    assert!(is_doomed, "an invented delete of {object}");
                }
                Change::Dropped(object) => panic!("{object} was dropped in an unchanged scope"),
            }
        }
        let is_waiting = self.states() == [State::Waiting];
        let read = if is_waiting {
            Ok(Contents::new())
        } else {
            cached(&self.reader)
        };
        assert_eq!(read.unwrap(), self.replica.contents);
    }

    /// Writes and checks steadily until `condition` holds.
    pub async fn write_until(&mut self, what: &str, mut condition: impl AsyncFnMut(&Self) -> bool) {
        within(what, async {
            loop {
                self.write().await;
                self.check();
                if condition(self).await {
                    return;
                }
                // Leaves the cores to other tests.
                tokio::time::sleep(Duration::from_millis(40)).await;
            }
        })
        .await;
    }

    pub fn states(&self) -> Vec<State> {
        let branches = self.cache.health().branches;
        branches.iter().map(|branch| branch.state).collect()
    }

    /// Writes until both branches are stale for a reason that `is_expected`.
    pub async fn write_until_stale(&mut self, is_expected: impl Fn(&Failure) -> bool) {
        self.write_until("both branches are stale", async |soak| {
            let branches = soak.cache.health().branches;
            let mut failures = branches.iter().map(|branch| branch.failure.as_ref());
            soak.states() == [State::Stale; 2] && failures.all(|f| f.is_some_and(&is_expected))
        })
        .await;
    }

    /// What the server has, and at which version.
    pub async fn truth(&self) -> (Contents, String) {
        let api = Api::<DynamicObject>::all_with(self.admin.clone(), &self.resource);
        let list = api
            .list(&ListParams::default().labels(&self.label))
            .await
            .unwrap();
        let typed = list.items.into_iter().map(|object| {
            let mut object = json!(object);
            object["apiVersion"] = self.resource.api_version.as_str().into();
            object["kind"] = self.resource.kind.as_str().into();
            object
        });
        (contents(typed), list.metadata.resource_version.unwrap())
    }

    /// With no further write, the cache comes to equal the server by itself, and says so.
    pub async fn settle(&mut self) {
        let (truth, _) = self.truth().await;
        eventually("the cache is ready and equals the server", || {
            self.check();
            self.states() == [State::Ready; 2] && self.replica.contents == truth
        })
        .await;
    }

    /// Ends the faults. The cache comes back under writes, and follows them again.
    pub async fn recover(&mut self) {
        self.proxy.heal();
        let is_ready = async |soak: &Self| soak.states() == [State::Ready; 2];
        self.write_until("both branches are ready", is_ready).await;
        for _ in 0..5 {
            self.write().await;
        }
        self.settle().await;
        // No fault is taken for a reason to give protobuf up. Custom resources have none.
        if self.resource == config_maps() {
            assert_eq!(self.cache.health().kinds[0].format, Some(self.way.1));
        }
    }

    /// Goes through each fault of the proxy, and recovers from it. What stands between that and the
    /// cache may turn one failure into another, so none is expected.
    pub async fn weather_each_fault(&mut self) {
        let refusals = [401, 403, 429, 500, 504].map(Action::Status);
        let others = [
            Action::PlainText(429),
            Action::Cut(30),
            Action::Cut(400),
            Action::Stall(400),
        ];
        let faults = refusals.into_iter().chain(others);
        for (action, only_watches) in faults.zip([false, true].into_iter().cycle()) {
            let harmed = self.proxy.harmed();
            self.proxy
                .set_rule(move |request| match only_watches && !is_watch(request) {
                    true => Action::Pass,
                    false => action,
                });
            let reader = self.reader.clone();
            let _refresh =
                tokio::task::JoinSet::from_iter([async move { reader.refresh(None).await }]);
            self.write_until("a request is harmed", async |soak| {
                soak.proxy.harmed() > harmed
            })
            .await;
            self.proxy.heal();
            self.proxy.cut_all();
            // A refresh ends the back-off.
            self.write_until("a refresh succeeds", async |soak| {
                soak.reader.refresh(None).await.is_ok()
            })
            .await;
            self.recover().await;
        }
    }

    /// Writes until etcd has forgotten the present.
    pub async fn write_until_compacted(&mut self) {
        let (_, version) = self.truth().await;
        let then = ListParams::default()
            .at(&version)
            .matching(VersionMatch::Exact);
        self.write_until("etcd is compacted", async |soak| {
            let list = soak.api(&soak.namespaces[0]).list(&then).await;
            matches!(list, Err(kube::Error::Api(status)) if status.code == 410)
        })
        .await;
    }
}
