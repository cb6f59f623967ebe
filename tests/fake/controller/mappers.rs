//! Mappers that read the cache, or make mistakes.

use futures::channel::mpsc;
use k8s_openapi::api::core::v1::Secret;
use kube_cache::{Rule, testing::Fault};

use super::*;

/// All Deployments in the ConfigMap's namespace.
fn neighbours(
    deployments: &Reader<Deployment>,
    config_map: &ConfigMap,
) -> kube_cache::Result<Vec<ObjectRef<Deployment>>> {
    deployments.query().namespace(config_map.namespace()).refs()
}

#[derive(Debug, thiserror::Error)]
enum Wrapped {
    #[error(transparent)]
    Cache(#[from] kube_cache::Error),
}

/// Controllers whose mappers return the cache's error as it is, as a text, and in a wrapper.
fn controllers(rig: &Rig) -> [Running; 3] {
    let [first, second, third] = [(); 3].map(|()| rig.deployments());
    let plain = move |settings: Arc<ConfigMap>| neighbours(&first, &settings);
    let hiding = move |settings: Arc<ConfigMap>| {
        neighbours(&second, &settings).map_err(|error| error.to_string())
    };
    let wrapping =
        move |settings: Arc<ConfigMap>| neighbours(&third, &settings).map_err(Wrapped::from);
    let settings = &rig.reader;
    [
        rig.controller().try_watches(settings, plain),
        rig.controller().try_watches(settings, hiding),
        rig.controller().try_watches(settings, wrapping),
    ]
    .map(Running::idle)
}

fn label(server: &ApiServer, namespace: &str, tenant: &str) {
    let labels = json!({"metadata": {"labels": {"tenant": tenant}}});
    server.put(&object("v1", "Namespace", namespace, labels));
}

fn tenants(count: usize) -> ApiServer {
    let server = ApiServer::new();
    for namespace in (0..count).map(|index| format!("t{index}")) {
        label(&server, &namespace, "yes");
        server.put(&deployment(&format!("{namespace}/web"), json!({})));
        server.put(&config_map(&format!("{namespace}/settings"), json!({})));
    }
    server
}

async fn all_give(controllers: &[Running], expected: &[&str]) {
    sleep(seconds(600)).await;
    for running in controllers {
        let mut results = running.results().await;
        results.dedup();
        assert_eq!(results, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_namespace_that_leaves_or_enters_the_selection_disturbs_no_other() {
    let builder = both_kinds().selected_namespaces("tenant=yes", Rule::new());
    let rig = Rig::start(tenants(20), builder).await;
    let controllers = controllers(&rig);
    for running in &controllers {
        let mut results = running.results_after(seconds(60)).await;
        results.dedup();
        assert_eq!(results.len(), 20, "{results:?}");
    }
    label(&rig.server, "t7", "no");
    all_give(&controllers, &[]).await;
    label(&rig.server, "t7", "yes");
    all_give(&controllers, &["t7/web"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_namespace_or_the_primary_kind_that_is_removed_is_no_error() {
    let rig = Rig::start(tenants(2), both_kinds().namespaces(["t0", "t1"])).await;
    let controllers = controllers(&rig);
    all_give(&controllers, &["t0/web", "t1/web"]).await;
    rig.cache.remove_namespace("t1").await.unwrap();
    all_give(&controllers, &[]).await;
    rig.cache.remove_kind("deployments").await.unwrap();
    rig.server.put(&config_map("t0/more", json!({})));
    all_give(&controllers, &[]).await;
}

#[tokio::test(start_paused = true)]
async fn an_object_outside_the_primary_kinds_namespaces_concerns_nobody_unless_the_mapper_says() {
    let builder = Cache::builder()
        .kind(Kind::<Deployment>::new().namespaces(["t0"]))
        .kind(Kind::<ConfigMap>::new());
    let rig = Rig::start(tenants(2), builder).await;
    all_give(&controllers(&rig), &["t0/web"]).await;

    // Settings that all tenants share, and a mapper that fails on them for another reason.
    let shared = |settings: Arc<ConfigMap>| match &*settings.name_any() {
        "shared" => Err(Broken),
        _ => Ok(None),
    };
    let running = Running::idle(rig.controller().try_watches(&rig.reader, shared));
    let running = running.settled().await;
    rig.server.put(&config_map("t1/shared", json!({})));
    all_give(&[running], &["mapper shared: broken", "t0/web"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_tenant_in_which_the_mapper_may_not_read_has_no_other_reconciled_meanwhile() {
    let server = tenants(2);
    server.intercept(|request| {
        let is_refused = request.resource() == "deployments" && request.namespace() == "t1";
        is_refused.then(|| Fault::status(403))
    });
    let rig = Rig::start(server, both_kinds().namespaces(["t0", "t1"])).await;
    let controllers = controllers(&rig);
    let reconciled = async |expected: &[&str]| {
        sleep(seconds(600)).await;
        for running in &controllers {
            let mut results = running.results().await;
            results.retain(|result| !result.starts_with("mapper"));
            results.dedup();
            assert_eq!(results, expected);
        }
    };
    reconciled(&["t0/web"]).await;
    rig.server.put(&config_map("t1/more", json!({})));
    rig.server.remove("configmaps", "t1", "settings");
    reconciled(&[]).await;
    rig.server.clear_interceptors();
    reconciled(&["t1/web"]).await;
}

/// The tenants `t0` and `t1`, with one kind forbidden in `t1`.
async fn forbidding(resource: &'static str) -> Rig {
    let server = tenants(2);
    server.intercept(move |request| {
        let is_refused = request.resource() == resource && request.namespace() == "t1";
        is_refused.then(|| Fault::status(403))
    });
    let builder = both_kinds().kind(Kind::<Secret>::new());
    Rig::start(
        server,
        builder.selected_namespaces("tenant=yes", Rule::new()),
    )
    .await
}

/// As [`all_give`], whatever failures of mappers are reported.
async fn all_reconcile(controllers: &[Running], expected: &[&str]) {
    sleep(seconds(600)).await;
    for running in controllers {
        let mut results = running.results().await;
        results.retain(|result| !result.starts_with("mapper"));
        results.dedup();
        assert_eq!(results, expected);
    }
}

fn edit_settings(server: &ApiServer, times: usize) {
    for count in 0..times {
        server.put(&config_map("t1/settings", aimed_at(&count.to_string())));
    }
}

#[tokio::test(start_paused = true)]
async fn updates_in_an_unsynced_namespace_reach_others_only_if_too_many_wait_until_it_syncs() {
    let cases: [(_, _, &[&str]); 4] = [
        (15, true, &["t1/web"]),
        (16, true, &["t0/web", "t1/web"]),
        (1, false, &[]),
        (50, false, &[]),
    ];
    for (updates, syncs, expected) in cases {
        let rig = forbidding("deployments").await;
        let controllers = controllers(&rig);
        all_reconcile(&controllers, &["t0/web"]).await;
        edit_settings(&rig.server, updates);
        all_reconcile(&controllers, &[]).await;
        match syncs {
            true => rig.server.clear_interceptors(),
            false => label(&rig.server, "t1", "no"),
        }
        all_reconcile(&controllers, expected).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_update_before_a_new_namespace_has_synced_is_no_failure() {
    let server = tenants(2);
    label(&server, "t1", "no");
    let builder = both_kinds().selected_namespaces("tenant=yes", Rule::new());
    let rig = Rig::start(server, builder).await;
    let (controllers, server) = (controllers(&rig), &rig.server);
    all_give(&controllers, &["t0/web"]).await;
    let slow = Fault::delay(Duration::from_millis(800));
    server.intercept_next(1, slow, |request| request.resource() == "deployments");
    label(server, "t1", "yes");
    sleep(Duration::from_millis(400)).await;
    assert!(rig.reader.get("t1", "settings").is_ok());
    assert!(rig.deployments().get("t1", "web").is_err());
    edit_settings(server, 1);
    all_give(&controllers, &["t1/web"]).await;
}

#[tokio::test(start_paused = true)]
async fn versions_that_were_skipped_wait_for_their_namespace_too() {
    let rig = forbidding("deployments").await;
    let deployments = rig.deployments();
    let mapper = move |settings: Arc<ConfigMap>| neighbours(&deployments, &settings);
    let controller = rig.controller().try_watches(&rig.reader, mapper);
    let idle = |_, _| async { Ok(Action::await_change()) };
    let mut results =
        Box::pin(controller.run(idle, |_, _, _| Action::await_change(), Arc::new(())));
    let first = results.by_ref().take_until(sleep(seconds(60)));
    assert!(
        first
            .map(describe)
            .collect::<Vec<_>>()
            .await
            .contains(&"t0/web".into())
    );

    edit_settings(&rig.server, 1100);
    sleep(seconds(1)).await;
    all_reconcile(&[Running::of(results)], &[]).await;
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_the_controller_reads_is_waited_for_whatever_the_mappers_error_says() {
    let rig = forbidding("secrets").await;
    let secrets = rig.cache.reader::<Secret>().unwrap();
    let controller = rig.controller().reads(&secrets);
    let mapper = move |settings: Arc<ConfigMap>| {
        let token = secrets.get(&settings.namespace(), "token");
        token.map(|_| targets(settings)).map_err(|_| Broken)
    };
    let running = [Running::idle(controller.try_watches(&rig.reader, mapper))];
    sleep(seconds(1)).await;
    assert!(running[0].results().await.contains(&"t0/web".into()));
    edit_settings(&rig.server, 1);
    all_reconcile(&running, &[]).await;
    rig.server.clear_interceptors();
    all_reconcile(&running, &["t1/web"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_mapper_finds_the_users_of_a_config_map_with_no_index() {
    let rig = Rig::with(&["a/other"]).await;
    let volumes = json!([{"name": "tmp"}, {"name": "etc", "configMap": {"name": "settings"}}]);
    let spec = json!({"spec": {"template": {"spec": {"volumes": volumes}}}});
    rig.server.put(&deployment("a/web", spec));
    let deployments = rig.deployments();
    let mapper = move |settings: Arc<ConfigMap>| {
        let nearby = deployments.query().namespace(settings.namespace());
        nearby
            .at(
                "/spec/template/spec/volumes/*/configMap/name",
                settings.name_any(),
            )
            .refs()
    };
    let running = Running::idle(rig.controller().try_watches(&rig.reader, mapper));
    let running = running.settled().await;
    rig.server.put(&config_map("a/settings", json!({})));
    assert_eq!(running.results().await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn a_mapper_that_keeps_failing_loses_no_tenants_trigger() {
    for changes in [1, 40] {
        let rig = Rig::with(&["a/web"]).await;
        let odd = deployment("b/odd", json!({"status": {"replicas": "many"}}));
        rig.server.put(&odd);
        let deployments = rig.deployments();
        let everyone = move |_: Arc<ConfigMap>| -> kube_cache::Result<Vec<_>> {
            let all = deployments.list()?;
            Ok(all.iter().map(|one| ObjectRef::from_obj(&**one)).collect())
        };
        let controller = rig.controller().try_watches(&rig.reader, everyone);
        let running = Running::idle(controller).settled().await;

        // With 40 changes, each version is replaced before its first retry.
        for step in 0..40 {
            if step < changes {
                let settings = config_map("a/settings", aimed_at(&step.to_string()));
                rig.server.put(&settings);
            }
            sleep(Duration::from_millis(200)).await;
        }
        let reconciles = |results: Vec<String>| results.iter().filter(|r| *r == "a/web").count();
        assert_eq!(reconciles(running.results().await), 1);
        let later = reconciles(running.results_after(seconds(60)).await);
        // Once with its namespace, and once with all others.
        assert_eq!(later, 2 * usize::from(changes > 1));
        assert_eq!(running.results_after(seconds(600)).await, NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn a_trigger_that_lacks_its_namespace_is_reported() {
    let rig = Rig::with(&["a/one", "a/two"]).await;
    let (outside, triggers) = mpsc::unbounded();
    let forgetful = |_| [ObjectRef::new("one"), ObjectRef::new("two").within("a")];
    let controller = rig.controller().watches(&rig.reader, forgetful);
    let running = Running::idle(controller.reconcile_on(triggers));
    let running = running.settled().await;

    rig.server.put(&config_map("a/settings", json!({})));
    assert_eq!(running.results().await, ["a/two", "no namespace one"]);
    outside.unbounded_send(ObjectRef::new("two")).unwrap();
    assert_eq!(running.results().await, ["no namespace two"]);
}

#[tokio::test(start_paused = true)]
async fn a_tenant_whose_changes_never_map_has_the_others_reconciled_ever_less_often() {
    let rig = Rig::start(tenants(2), both_kinds()).await;
    let mapper = |settings: Arc<ConfigMap>| targets(settings).map_or(Ok(None), |_| Err(Broken));
    let running = Running::idle(rig.controller().try_watches(&rig.reader, mapper));
    let running = running.settled().await;
    let count = |results: &[String], id| results.iter().filter(|result| *result == id).count();
    for _ in ["at first", "after a quiet time"] {
        for step in 0..300 {
            rig.server
                .put(&config_map("t1/settings", aimed_at(&step.to_string())));
            sleep(seconds(1)).await;
        }
        // After about 5, 35, 95 and 215 seconds.
        let results = running.results().await;
        assert_eq!(count(&results, "t0/web"), 4);
        assert!(count(&results, "t1/web") > 40);
        assert_eq!(
            count(&running.results_after(seconds(1200)).await, "t0/web"),
            1
        );
    }
}
