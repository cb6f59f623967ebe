//! The manager: what it caches, what it waits for, what it serves, and how it ends.

use std::{io::Read, net::TcpStream, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::{Api, CustomResource, CustomResourceExt, ResourceExt, core::PartialObjectMeta};
use kube_cache::{
    Builder, Cache, Config, Kind, Reader, Replicas, Rule,
    controller::{Action, Backoff, Controller, ObjectRef},
    manager::{Error, Manager, Setup},
    testing::{ApiServer, Fault},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    rig::pass,
    support::{caches::assert_is, eventually, managers::Running, pass_with_variables},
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
    let series = r#"kube_cache_controller_reconciles_total{controller="pods",result="success"} "#;
    let count = metrics.lines().find_map(|line| line.strip_prefix(series));
    assert!((39..=42).contains(&count.unwrap().parse::<u32>().unwrap()));
}

/// Runs a manager for a while, and then checks what its setup has returned.
async fn set_up<T: 'static>(
    server: &ApiServer,
    builder: Builder,
    ask: impl AsyncFnOnce(&Setup) -> kube_cache::Result<T>,
    check: impl AsyncFnOnce(&Cache, T),
) {
    let (sender, asked) = futures::channel::oneshot::channel();
    let manager = Manager::new(builder).client(server.client());
    let run = manager
        .shutdown_on(std::future::pending())
        .run(async |setup| {
            drop(sender.send((setup.cache().clone(), ask(setup).await?)));
            Ok(())
        });
    let check = async {
        let (cache, answer) = asked.await.unwrap();
        pass(10).await;
        check(&cache, answer).await;
    };
    tokio::select! {
        outcome = run => panic!("{outcome:?}"),
        () = check => {}
    }
    pass(1).await;
    assert_eq!(server.open_watches(), 0, "a manager that is dropped ends");
}

#[tokio::test(start_paused = true)]
async fn whole_objects_are_never_on_demand_for_a_reader_or_a_store() {
    let server = server();
    let labels = json!({"name": "tenant", "labels": {"is": "tenant"}});
    server.put(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": labels}));
    let lean = || {
        Cache::builder()
            .defaults(Rule::new().on_demand())
            .kind(Kind::<Secret>::new())
    };
    for builder in [
        lean(),
        lean().selected_namespaces("is=tenant", Rule::new()),
        lean()
            .namespaces(["tenant"])
            .replicas(Replicas::shard("tenant", "group")),
    ] {
        let ask = async |setup: &Setup| {
            futures::try_join!(setup.reader::<Pod>(), setup.store::<Secret>())
        };
        set_up(&server, builder, ask, async |_, (pods, secrets)| {
            assert!(pods.get("tenant", "x").unwrap().is_some());
            assert!(secrets.get(&ObjectRef::new("x").within("tenant")).is_some());
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_is_not_named_takes_a_patterns_rules_and_outlasts_a_new_config() {
    let ask = async |setup: &Setup| setup.reader::<Secret>().await;
    let lean = Rule::new().metadata_only().fields("spec.nodeName=n");
    let builder =
        || Cache::builder().kind(Kind::named("*").rule(lean.clone()).namespaces(["tenant"]));
    let is_whole = async |_: &Cache, secrets: Reader<Secret>| {
        assert!(secrets.get("tenant", "x").unwrap().is_some());
    };
    set_up(&server(), builder(), ask, is_whole).await;
    let builder = || Cache::builder().kind(Kind::named("*").namespaces(["home"]));
    set_up(
        &server(),
        builder().exclude_kinds(["secrets"]),
        ask,
        is_whole,
    )
    .await;
    set_up(&server(), builder(), ask, async |cache, secrets| {
        let read = || secrets.get("tenant", "x");
        assert_is!(read(), Err(kube_cache::Error::NamespaceNotCached { .. }));
        cache.reconfigure(Config::new()).await.unwrap();
        cache.ready().await.unwrap();
        assert!(read().unwrap().is_some());
        let named = Kind::named("secret").namespaces(["home"]);
        cache.reconfigure(Config::new().kind(named)).await.unwrap();
        assert_is!(read(), Err(kube_cache::Error::NamespaceNotCached { .. }));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_kind_holds_the_most_that_is_asked_of_it() {
    let ask = async |setup: &Setup| {
        let stubs = setup.owned::<ConfigMap>().await?;
        stubs.ready().await?;
        let metadata = setup.reader::<PartialObjectMeta<ConfigMap>>().await?;
        let whole = setup.reader::<ConfigMap>().await?;
        setup.owned::<ConfigMap>().await?;
        Ok((stubs, metadata, whole))
    };
    set_up(
        &server(),
        Cache::builder(),
        ask,
        async |_, (stubs, metadata, whole)| {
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
        },
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn controllers_wait_for_all_of_a_store_at_first_and_later_for_their_objects_namespace() {
    let (server, log) = (server(), Log::default());
    let forbid_secrets_in = |namespace: &'static str| {
        server.clear_interceptors();
        server.intercept(move |request| {
            let is_it = request.resource() == "secrets" && request.namespace() == namespace;
            is_it.then(|| Fault::status(403))
        });
    };
    forbid_secrets_in("home");
    let (own, (sender, cache)) = (log.clone(), futures::channel::oneshot::channel());
    let builder = Cache::builder().namespaces(["home", "tenant"]);
    let running = Running::start(builder, server.client(), |manager| {
        manager.run(async move |setup| {
            setup.store::<Secret>().await?;
            add_logging(setup, Controller::new(setup.reader().await?), &own);
            drop(sender.send(setup.cache().clone()));
            Ok(())
        })
    });
    pass(300).await;
    assert_eq!(
        (running.status("/readyz").await, log.lock().len()),
        (503, 0)
    );

    forbid_secrets_in("new");
    let metadata = json!({"namespace": "new", "name": "x"});
    server.put(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}));
    pass(120).await;
    let cache = cache.await.unwrap();
    cache.add_namespace("new", Rule::new()).await.unwrap();
    pass(120).await;
    assert_eq!(
        (running.status("/readyz").await, log.lock().len()),
        (200, 2)
    );
    server.clear_interceptors();
    pass(120).await;
    assert_eq!(log.lock().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_replica_joins_its_sharded_group_only_once_it_is_set_up_or_waits_for_a_sync() {
    let server = server();
    let start = |waits: bool| {
        let builder = Cache::builder().replicas(Replicas::shard("tenant", "group"));
        Running::start(builder, server.client(), |manager| {
            manager.run(async move |setup| {
                let pods = setup.reader::<Pod>().await?;
                if waits {
                    pods.ready().await?;
                }
                setup.reader::<Late>().await?;
                Ok(())
            })
        })
    };
    let (running, mut stopped) = (start(false), start(false));
    pass(100).await;
    stopped.stop();
    stopped.outcome().await.unwrap();
    assert_eq!(server.objects("leases").len(), 0);
    let eager = start(true);
    pass(100).await;
    assert_eq!(server.objects("leases").len(), 1);
    server.put(&Late::crd());
    pass(60).await;
    assert_eq!(server.objects("leases").len(), 2);
    assert_eq!(
        (
            running.status("/readyz").await,
            eager.status("/readyz").await
        ),
        (200, 200)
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

#[tokio::test(start_paused = true)]
async fn a_mapper_sees_the_annotations_of_an_owned_kind() {
    let seen = Log::default();
    let ask = async |setup: &Setup| {
        let seen = seen.clone();
        let mapper = move |secret: Arc<PartialObjectMeta<Secret>>| {
            seen.lock().extend(secret.annotations().values().cloned());
            None
        };
        let controller = Controller::new(setup.reader().await?);
        add_logging(
            setup,
            controller.watches(setup.owned().await?, mapper),
            &Log::default(),
        );
        Ok(())
    };
    set_up(&server(), Cache::builder(), ask, async |_, ()| {
        assert_eq!(*seen.lock(), ["b"])
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_member_does_not_sit_on_its_share_for_one_namespace_of_a_store() {
    let (server, log) = (server(), Log::default());
    server.forbid_namespace("closed");
    let builder = Cache::builder()
        .namespaces(["tenant", "closed"])
        .replicas(Replicas::shard("tenant", "group"));
    let ask = async |setup: &Setup| {
        add_logging(setup, Controller::new(setup.reader().await?), &log);
        setup.store::<Secret>().await
    };
    set_up(&server, builder, ask, async |_, _| {
        pass(60).await;
        assert_eq!(*log.lock(), ["begun", "done"]);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn the_readmes_setup_and_an_optional_kind_draw_no_warning() {
    let (logged, _capturing) = crate::support::Log::capture();
    let config_maps = Kind::<ConfigMap>::new()
        .namespace("tenant", Rule::new())
        .other_namespaces(Rule::new().labels("managed-by=me"));
    let builder = Cache::builder()
        .kind(config_maps)
        .kind(Kind::<Late>::new().optional());
    let ask = async |setup: &Setup| {
        let reconcile = async |_, client: Arc<kube::Client>| {
            Api::<Secret>::namespaced((*client).clone(), "tenant")
                .get_opt("token")
                .await?;

            Ok::<_, kube::Error>(Action::await_change())
        };
        let controller = Controller::new(setup.reader::<ConfigMap>().await?).track_reads();
        setup.add_with_backoff(
            controller,
            reconcile,
            Backoff::default(),
            Arc::new(setup.client()),
        );
        Ok(())
    };
    set_up(&server(), builder, ask, async |_, ()| {}).await;
    let text = logged.text();
    assert!(
        text.contains("reconciled") && !text.contains("WARN"),
        "{text}"
    );
}

/// The variable that tells a test that it has a process of its own.
const ALONE: &str = "KUBE_CACHE_TEST_ALONE";

#[tokio::test]
async fn a_second_signal_aborts_the_reconciles() {
    if std::env::var_os(ALONE).is_none() {
        let test = "manager::a_second_signal_aborts_the_reconciles";
        return pass_with_variables(test, &[(ALONE, "1".as_ref())]);
    }
    let signal = |name: &str| {
        let mut kill = std::process::Command::new("/bin/sh");
        kill.args(["-c", r#"kill -s "$0" "$PPID""#, name]);
        assert!(kill.status().unwrap().success());
    };
    let (server, log) = (server(), Log::default());
    let (logged, _capturing) = crate::support::Log::capture();
    let manager = Manager::new(Cache::builder()).client(server.client());
    let own = log.clone();
    let run = tokio::spawn(manager.run(async |setup| {
        let reconcile = async |_, log: Log| {
            log.lock().push("begun".into());
            std::future::pending::<kube::Result<Action>>().await
        };
        let controller = Controller::new(setup.reader::<Pod>().await?);
        setup.add_with_backoff(controller, reconcile, Backoff::default(), own);
        Ok(())
    }));
    eventually("it reconciles", || !log.lock().is_empty()).await;
    signal("TERM");
    eventually("it drains", || logged.text().contains("shutting down")).await;
    assert!(!run.is_finished());
    signal("INT");
    crate::support::within("it ends", run)
        .await
        .unwrap()
        .unwrap();
}

#[tokio::test]
async fn a_broken_kubeconfig_is_an_error_that_does_not_quote_it() {
    if std::env::var_os(ALONE).is_none() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "users:\n- name: me\n  user: {token: hunter2, ]\n").unwrap();
        let variables = [
            (ALONE, "1".as_ref()),
            ("KUBECONFIG", file.path().as_os_str()),
            ("KUBERNETES_SERVICE_HOST", "127.0.0.1".as_ref()),
            ("KUBERNETES_SERVICE_PORT", "none".as_ref()),
        ];
        let test = "manager::a_broken_kubeconfig_is_an_error_that_does_not_quote_it";
        return pass_with_variables(test, &variables);
    }
    let outcome = Manager::new(Cache::builder()).run(async |_| Ok(())).await;
    assert_eq!(
        format!("{outcome:?}"),
        r#"Err(Client("the kubeconfig does not parse"))"#
    );
}
