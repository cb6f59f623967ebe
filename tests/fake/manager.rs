//! The manager: what it caches, what it waits for, what it serves, and how it ends.

use std::{io::Read, net::TcpStream, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::{Api, CustomResource, CustomResourceExt, core::PartialObjectMeta};
use kube_cache::{
    Builder, Cache, Kind, Replicas, Rule,
    controller::{Action, Backoff, Controller, ObjectRef},
    manager::{Error, Manager, Setup},
    testing::{ApiServer, Fault},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    rig::pass,
    support::{caches::assert_is, managers::Running},
};

#[derive(
    CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[kube(group = "example.com", version = "v1", kind = "Late", namespaced)]
struct LateSpec {}

type Log = Arc<Mutex<Vec<String>>>;

/// It has a Pod, a ConfigMap and a Secret called `x` in the namespace `tenant`.
fn server() -> ApiServer {
    let server = ApiServer::new();
    for kind in ["Pod", "ConfigMap", "Secret"] {
        let metadata = json!({"namespace": "tenant", "name": "x", "annotations": {"a": "b"}});
        server.put(&json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}));
    }
    server
}

/// Adds a controller whose reconciles take 3 s.
fn add_logging(setup: &Setup, controller: Controller<Pod>, log: &Log) {
    let reconcile = async |_: Arc<Pod>, log: Log| {
        log.lock().push("begun".into());
        sleep(Duration::from_secs(3)).await;
        log.lock().push("done".into());
        Ok::<_, kube::Error>(Action::await_change())
    };
    setup.add_with_backoff(controller, reconcile, Backoff::default(), log.clone());
}

fn of_pods(server: &ApiServer, builder: Builder) -> (Running, Log) {
    let log = Log::default();
    let own = log.clone();
    let running = Running::start(builder, server.client(), |manager| {
        manager.run(async move |setup| {
            add_logging(setup, Controller::new(setup.reader().await?), &own);
            Ok(())
        })
    });
    (running, log)
}

fn elected() -> Builder {
    Cache::builder().replicas(Replicas::elect("tenant", "lock"))
}

fn holder(server: &ApiServer) -> Option<String> {
    let lease = server.get("leases", "tenant", "lock")?;
    let holder = lease["spec"]["holderIdentity"].as_str();
    holder.filter(|name| !name.is_empty()).map(Into::into)
}

#[tokio::test(start_paused = true)]
async fn primary_kinds_are_whole_and_what_is_owned_or_read_is_on_demand() {
    let server = server();
    let running = Running::start(Cache::builder(), server.client(), |manager| {
        manager.run(async |setup| {
            let controller = Controller::new(setup.reader::<Pod>().await?)
                .owns(setup.owned::<ConfigMap>().await?);
            let reconcile = async |_, client: Arc<kube::Client>| {
                Api::<Secret>::namespaced((*client).clone(), "tenant")
                    .get("x")
                    .await?;
                Ok::<_, kube::Error>(Action::requeue(Duration::from_secs(1)))
            };
            let policy = |_, _: &_, _| Action::await_change();
            setup.add(controller, reconcile, policy, Arc::new(setup.client()));
            Ok(())
        })
    });
    pass(20).await;
    let requests = server.take_requests();
    for (kind, is_on_demand) in [("pods", false), ("configmaps", true), ("secrets", true)] {
        let mut lists = requests
            .iter()
            .filter(|r| r.resource() == kind && r.verb() != "get");
        assert_eq!(
            lists.any(|list| list.is_metadata_only()),
            is_on_demand,
            "{kind}"
        );
    }
    pass(20).await;
    assert!(server.requests().iter().all(|r| r.verb() == "watch"));
    let metrics = running.get("/metrics").await;
    let line = r#"kube_cache_controller_reconciles_total{controller="pods",result="success"} 4"#;
    assert!(metrics.contains(line), "{metrics}");
}

#[tokio::test(start_paused = true)]
async fn a_kind_holds_the_most_that_is_asked_of_it_and_a_store_is_never_on_demand() {
    let secrets = Kind::<Secret>::new().rule(Rule::new().on_demand());
    let (sender, readers) = futures::channel::oneshot::channel();
    let _running = Running::start(
        Cache::builder().kind(secrets),
        server().client(),
        |manager| {
            manager.run(async |setup| {
                let stubs = setup.owned::<ConfigMap>().await?;
                stubs.ready().await?;
                let metadata = setup.reader::<PartialObjectMeta<ConfigMap>>().await?;
                let whole = setup.reader::<ConfigMap>().await?;
                setup.owned::<ConfigMap>().await?;
                drop(sender.send((stubs, metadata, whole, setup.store::<Secret>().await?)));
                Ok(())
            })
        },
    );
    let (stubs, metadata, whole, store) = readers.await.unwrap();
    pass(1).await;
    assert!(stubs.get("tenant", "x").unwrap().is_some());
    assert!(
        metadata
            .get("tenant", "x")
            .unwrap()
            .unwrap()
            .metadata
            .annotations
            .is_some()
    );
    assert!(whole.get("tenant", "x").unwrap().is_some());
    assert!(store.get(&ObjectRef::new("x").within("tenant")).is_some());
}

#[tokio::test(start_paused = true)]
async fn no_controller_starts_before_a_store_of_another_namespace_has_synced() {
    let (server, log) = (server(), Log::default());
    server.forbid_kind("secrets");
    let builder = Cache::builder().kind(Kind::<Secret>::new().namespaces(["home"]));
    let own = log.clone();
    let running = Running::start(builder, server.client(), |manager| {
        manager.run(async move |setup| {
            setup.store::<Secret>().await?;
            add_logging(setup, Controller::new(setup.reader().await?), &own);
            Ok(())
        })
    });
    pass(300).await;
    assert_eq!(
        (running.status("/readyz").await, log.lock().len()),
        (503, 0)
    );
    server.allow_kind("secrets");
    pass(120).await;
    assert_eq!(
        (running.status("/readyz").await, log.lock().len()),
        (200, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn one_forbidden_tenant_holds_up_nothing_and_is_not_named() {
    let server = server();
    server.forbid_namespace("closed");
    let (running, log) = of_pods(&server, Cache::builder().namespaces(["tenant", "closed"]));
    pass(60).await;
    assert_eq!(
        (running.status("/readyz").await, log.lock().len()),
        (200, 2)
    );
    for path in ["/readyz", "/metrics"] {
        let answer = running.get(path).await;
        assert!(
            !answer.contains("closed") && !answer.contains("tenant"),
            "{answer}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn metrics_name_tenants_and_have_the_users_series_if_asked_to() {
    let builder = Cache::builder().namespaces(["tenant"]);
    let running = Running::start(builder, server().client(), |manager| {
        let manager = manager
            .metrics_per_namespace()
            .with_metrics(|| "one 1\n# EOF\n".into());
        manager.with_metrics(|| "two 2".into()).run(async |setup| {
            for _ in 0..2 {
                add_logging(
                    setup,
                    Controller::new(setup.reader().await?),
                    &Log::default(),
                );
            }
            Ok(())
        })
    });
    pass(5).await;
    let metrics = running.get("/metrics").await;
    assert!(metrics.ends_with("\none 1\ntwo 2\n"), "{metrics}");
    for line in [
        r#"kube_cache_objects{kind="pods",namespace="tenant"} 1"#,
        r#"kube_cache_controller_reconcile_seconds_bucket{controller="pods-2",le="10"} 1"#,
        "kube_cache_manager_ready 1",
    ] {
        assert!(metrics.lines().any(|own| own == line), "{metrics}");
    }
}

#[tokio::test(start_paused = true)]
async fn it_waits_for_the_server_and_for_kinds_and_is_live_but_not_ready_meanwhile() {
    for builder in [Cache::builder(), Cache::builder().kind(Kind::<Late>::new())] {
        let server = server();
        server.intercept(|_| Some(Fault::unreachable()));
        let running = Running::start(builder, server.client(), |manager| {
            manager.run(async |setup| {
                setup.reader::<Late>().await?;
                Ok(())
            })
        });
        for _ in 0..2 {
            pass(600).await;
            assert_eq!(running.status("/healthz").await, 200);
            assert_eq!(running.status("/readyz").await, 503);
            assert!(running.get("/metrics").await.contains("manager_ready 0"));
            server.clear_interceptors();
        }
        server.put(&Late::crd());
        pass(6).await;
        assert_eq!(running.status("/readyz").await, 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_waits_for_a_kind_lets_another_lead() {
    let server = server();
    let _waiting = Running::start(elected(), server.client(), |manager| {
        manager.run(async |setup| {
            setup.cache().ready().await?;
            setup.reader::<Late>().await?;
            Ok(())
        })
    });
    pass(5).await;
    let (running, log) = of_pods(&server, elected());
    pass(60).await;
    assert!(running.get("/metrics").await.contains("manager_leader 1"));
    assert_eq!(*log.lock(), ["begun", "done"]);
}

#[tokio::test(start_paused = true)]
async fn it_drains_before_it_releases_the_lease() {
    let server = server();
    let (mut running, log) = of_pods(&server, elected());
    pass(1).await;
    running.stop();
    pass(1).await;
    assert_eq!(*log.lock(), ["begun"]);
    assert_eq!(running.status("/readyz").await, 503);
    assert!(holder(&server).is_some());
    running.outcome().await.unwrap();
    assert_eq!((log.lock().len(), holder(&server)), (2, None));
    pass(1).await;
    assert_eq!(server.open_watches(), 0);
}

#[tokio::test(start_paused = true)]
async fn it_stops_at_once_while_it_waits() {
    let unreachable = server();
    unreachable.intercept(|_| Some(Fault::hang()));
    let forbidden = server();
    forbidden.forbid_kind("pods");
    for server in [unreachable, forbidden] {
        let (mut running, _) = of_pods(&server, elected());
        pass(100).await;
        running.stop();
        running.outcome().await.unwrap();
        assert_eq!(holder(&server), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_ends_drains_the_others_and_is_an_error() {
    let (server, log) = (server(), Log::default());
    let own = log.clone();
    let mut running = Running::start(elected(), server.client(), |manager| {
        manager.run(async move |setup| {
            add_logging(setup, Controller::new(setup.reader().await?), &own);
            let brief = Controller::new(setup.reader::<Secret>().await?)
                .graceful_shutdown_on(sleep(Duration::from_secs(2)));
            let reconcile = async |_, _| Ok::<_, kube::Error>(Action::await_change());
            setup.add_with_backoff(brief, reconcile, Backoff::default(), Arc::new(()));
            Ok(())
        })
    });
    let error = running.outcome().await.unwrap_err();
    assert_eq!(error.to_string(), "the controller of secrets has ended");
    assert_eq!((log.lock().len(), holder(&server)), (2, None));
}

#[tokio::test(start_paused = true)]
async fn mistakes_that_no_wait_can_mend_are_errors() {
    let server = server();
    let manager = |builder| {
        let manager = Manager::new(builder).client(server.client());
        manager.shutdown_on(std::future::pending())
    };
    let misspelt = Kind::<Late>::new().rule(Rule::new().labels("a in"));
    let outcome = manager(Cache::builder().kind(misspelt)).run(async |_| Ok(()));
    assert_is!(
        outcome.await,
        Err(Error::Cache(kube_cache::Error::Config(_)))
    );
    let outcome = manager(elected()).run(async |_| Err("no".into()));
    assert_is!(outcome.await, Err(Error::Setup(_)));
    assert_eq!(holder(&server), None);

    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for address in [taken.local_addr().unwrap().to_string(), "8080".into()] {
        let outcome = manager(Cache::builder())
            .listen(address)
            .run(async |_| Ok(()));
        assert_is!(outcome.await, Err(Error::Listen { .. }));
    }
}

#[tokio::test(start_paused = true)]
async fn requests_are_limited_and_idle_connections_keep_no_probe_out() {
    let (running, _) = of_pods(&server(), Cache::builder());
    assert_eq!(running.status("/other").await, 404);
    let posted = running.send("POST /healthz HTTP/1.1\r\n\r\n".into()).await;
    assert!(posted.starts_with("HTTP/1.1 405"), "{posted}");
    assert_eq!(running.status(&"/".repeat(10_000)).await, 431);

    let connect = |_| TcpStream::connect(running.address).unwrap();
    let mut idle: Vec<_> = (0..100).map(connect).collect();
    assert_eq!(running.status("/healthz").await, 200);
    let mut are_closed = || {
        let is_closed = |stream: &mut TcpStream| {
            stream.set_nonblocking(true).unwrap();
            stream.read(&mut [0]).is_ok()
        };
        idle.iter_mut().map(is_closed).filter(|is| *is).count()
    };
    assert_eq!(are_closed(), 100 + 1 - 64);
    pass(6).await;
    assert_eq!(are_closed(), 100);
}
