//! Controllers, where what a real server does decides the outcome.

use std::{convert::Infallible, fmt::Debug, sync::Arc, time::Duration};

use futures::{Stream, StreamExt};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Secret},
};
use kube::{
    Api, Resource, ResourceExt,
    runtime::finalizer::{Event, finalizer},
};
use kube_cache::{
    Cache, Kind, Object, Rule, Transform,
    controller::{Action, Backoff, Controller, Error, HoldReason, ObjectRef, Predicate},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::task::JoinSet;

use crate::support::{
    RealServer,
    caches::synced,
    eventually,
    objects::{config_map, delete, label_namespace, object, write},
    unique,
};

/// Reads a controller's results in the background: each is `namespace/name`, or an error's text.
struct Results {
    seen: Arc<Mutex<Vec<String>>>,
    _task: JoinSet<()>,
}

impl Results {
    fn of<K: Resource + 'static, E: Debug + 'static>(
        results: impl Stream<Item = Result<(ObjectRef<K>, Action), Error<E>>> + Send + 'static,
    ) -> Self {
        let seen = Arc::<Mutex<Vec<_>>>::default();
        let log = seen.clone();
        let task = results.for_each(move |result| {
            log.lock().push(match result {
                Ok((object, _)) => format!("{}/{}", object.namespace.unwrap(), object.name),
                Err(error) => format!("{error:?}"),
            });
            async {}
        });
        Self {
            seen,
            _task: JoinSet::from_iter([task]),
        }
    }

    fn idle(controller: Controller<ConfigMap>) -> Self {
        let idle = async |_, _| Ok::<_, Infallible>(Action::await_change());
        Self::of(controller.run_with_backoff(idle, Backoff::default(), Arc::new(())))
    }

    /// Waits for a result, and takes all that have come.
    async fn until(&self, last: &str) -> Vec<String> {
        eventually(last, || self.seen.lock().iter().any(|seen| seen == last)).await;
        std::mem::take(&mut self.seen.lock())
    }
}

#[tokio::test]
async fn a_finalizer_works_under_the_generation_predicate() {
    let server = RealServer::shared().await;
    let (client, namespace) = (server.admin(), server.namespace("finalizer").await);
    let builder = Cache::builder().namespaces([&namespace]);
    let cache = synced(builder.kind(Kind::<Deployment>::new()), client.clone()).await;
    let api = Api::<Deployment>::namespaced(client.clone(), &namespace);
    let steps = Arc::new(Mutex::new(Vec::new()));
    let reconcile = move |web, steps: Arc<Mutex<Vec<_>>>| {
        let api = api.clone();
        let step = async move |event| {
            steps.lock().push(matches!(event, Event::Cleanup(_)));
            Ok::<_, Infallible>(Action::await_change())
        };
        async move { finalizer(&api, "example.com/clean-up", web, step).await }
    };
    let deployments = cache.reader::<Deployment>().unwrap();
    let controller = Controller::new(deployments.when(Predicate::generation()));
    let results = controller.run_with_backoff(reconcile, Backoff::default(), steps.clone());
    let _results = Results::of(results);

    let labels = json!({"app": "web"});
    let pod = json!({"containers": [{"name": "web", "image": "web"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"spec": {"selector": {"matchLabels": labels}, "template": template}});
    let key = format!("{namespace}/web");
    write(&client, &object::<Deployment>(&key, "", spec)).await;
    eventually("it is applied", || steps.lock().contains(&false)).await;
    delete::<Deployment>(&client, &key).await;
    eventually("it is gone", || deployments.list().unwrap().is_empty()).await;
    assert_eq!(steps.lock().last(), Some(&true));
}

#[tokio::test]
async fn a_slice_is_reconciled_for_children_whose_owners_are_stripped() {
    let server = RealServer::shared().await;
    let (client, namespace) = (server.admin(), server.namespace("owners").await);
    let key = |name| format!("{namespace}/{name}");
    let data_only = Rule::new().transform(Transform::keep(["/data"]));
    let builder = Cache::builder()
        .namespaces([&namespace])
        .kind(Kind::<ConfigMap>::new())
        .kind(Kind::<Secret>::new().rule(data_only));
    let cache = synced(builder, client.clone()).await;
    let secrets = cache.reader::<Secret>().unwrap();
    let ours = cache.reader::<ConfigMap>().unwrap().matching("ours=yes");
    let results = Results::idle(Controller::new(ours.unwrap()).owns(&secrets));

    write(&client, &config_map(&key("other"), "ours=no", "")).await;
    let owner = write(&client, &config_map(&key("owner"), "ours=yes", "")).await;
    assert_eq!(results.until(&key("owner")).await, [key("owner")]);
    let mut child: Secret = object(&key("child"), "", json!({}));
    child.owner_references_mut().extend(owner.owner_ref(&()));
    write(&client, &child).await;
    assert_eq!(results.until(&key("owner")).await, [key("owner")]);

    let owned = secrets.query().owned_by(owner.uid().unwrap());
    let owned = owned.list().unwrap();
    assert_eq!((owned.len(), owned[0].owner_references().len()), (1, 0));
}

#[tokio::test]
async fn tenants_that_lack_rights_or_leave_disturb_no_other() {
    let server = RealServer::shared().await;
    let (client, user, group) = (server.admin(), server.user(), unique("group"));
    server.grant_watch(&user, None, &["namespaces"]).await;
    let mut tenants = Vec::new();
    for kinds in [2, 2, 1] {
        let (namespace, all) = (server.namespace("tenant").await, ["configmaps", "secrets"]);
        server
            .grant_watch(&user, Some(&namespace), &all[..kinds])
            .await;
        label_namespace(&client, &namespace, "group", Some(&group)).await;
        write(&client, &config_map(&format!("{namespace}/web"), "", "")).await;
        write(
            &client,
            &object::<Secret>(&format!("{namespace}/key"), "", json!({})),
        )
        .await;
        tenants.push(namespace);
    }
    let [staying, leaving, forbidden] = &tenants[..] else {
        unreachable!()
    };
    let builder = Cache::builder()
        .selected_namespaces(format!("group={group}"), Rule::new())
        .kind(Kind::<ConfigMap>::new())
        .kind(Kind::<Secret>::new());
    let cache = builder.start(server.client(&user)).await.unwrap();
    let (config_maps, secrets) = (cache.reader().unwrap(), cache.reader::<Secret>().unwrap());
    let controller = Controller::<ConfigMap>::new(&config_maps);
    let mapped = Arc::new(Mutex::new(Vec::new()));
    let log = mapped.clone();
    let controller =
        controller.try_watches(&secrets, move |secret| -> kube_cache::Result<Vec<_>> {
            let nearby = config_maps
                .query()
                .namespace(secret.namespace().unwrap())
                .objects();
            log.lock().push(matches!(
                nearby,
                Err(kube_cache::Error::NamespaceNotCached { .. })
            ));
            Ok(nearby?.iter().map(Object::to_ref).collect())
        });
    eventually("it serves", || cache.health().is_serving()).await;
    let (handle, results) = (controller.handle(), Results::idle(controller));
    eventually("two tenants are reconciled and one is held back", || {
        let stats = handle.stats();
        stats.succeeded >= 2 && stats.running == 0 && !stats.held_back.is_empty()
    })
    .await;
    let held = &handle.stats().held_back[0];
    assert_eq!(
        (held.namespace.as_ref(), held.reason),
        (Some(forbidden), HoldReason::NotSynced)
    );
    assert!(!cache.health().is_ready());

    results.seen.lock().clear();
    label_namespace(&client, leaving, "group", None).await;
    eventually("the mapper finds it gone", || mapped.lock().contains(&true)).await;
    write(&client, &config_map(&format!("{staying}/last"), "", "")).await;
    let seen = results.until(&format!("{staying}/last")).await;
    assert!(
        seen.iter().all(|result| result.starts_with("tenant")),
        "{seen:?}"
    );
}

#[tokio::test]
async fn a_new_object_overtakes_the_first_list_and_a_hung_namespace() {
    let server = RealServer::shared().await;
    let client = server.admin();
    let (busy, hung) = (
        server.namespace("busy").await,
        server.namespace("hung").await,
    );
    for index in 0..40 {
        for namespace in [&busy, &hung] {
            write(
                &client,
                &config_map(&format!("{namespace}/old-{index}"), "", ""),
            )
            .await;
        }
    }
    let builder = Cache::builder()
        .namespaces([&hung])
        .kind(Kind::<ConfigMap>::new());
    let cache = builder.start(client.clone()).await.unwrap();
    let permits = Arc::new(tokio::sync::Semaphore::new(0));
    let reconcile = async |object: Arc<ConfigMap>, permits: Arc<tokio::sync::Semaphore>| {
        if object.namespace().unwrap().starts_with("hung") {
            tokio::time::sleep(Duration::MAX).await;
        } else if object.name_any() != "new" {
            permits.acquire().await.unwrap().forget();
        }
        Ok::<_, Infallible>(Action::await_change())
    };
    let controller = Controller::new(cache.reader::<ConfigMap>().unwrap());
    let handle = controller.handle();
    let results = controller.run_with_backoff(reconcile, Backoff::default(), permits.clone());
    let results = Results::of(results);
    eventually("one namespace hangs", || handle.stats().running == 16).await;
    cache.add_namespace(&busy, Rule::new()).await.unwrap();
    eventually("the other starts", || handle.stats().running >= 24).await;

    let new = format!("{busy}/new");
    write(&client, &config_map(&new, "", "")).await;
    eventually("the new object is queued", || {
        handle.stats().queued_high == 1
    })
    .await;
    permits.add_permits(1);
    assert_eq!(results.until(&new).await.len(), 2);
}
