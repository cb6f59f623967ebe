//! Random configs, writes and reads: the cached client answers as the plain one does.

use std::time::Duration;

use fastrand::Rng;
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch},
    core::Request,
    discovery::Scope,
};
use kube_cache::{
    Cache, Kind, Rule,
    apply::Applier,
    client::Reason,
    controller::{Action, Backoff, Controller, Tracking},
    testing::ApiServer,
};
use serde_json::{Value, from_value, json};

use super::with_slow_watches;
use crate::support::{
    RealServer,
    caches::{builder, comes_to_hold, synced},
    crd,
    objects::{object, write},
    seeds, unique,
};

const RULES: [&str; 16] = [
    "{onDemand: true}",
    "{onDemand: true}",
    "{onDemand: true, labels: [app=x, tier=web]}",
    "{onDemand: true, strip: [/data/extra]}",
    "{}",
    "{}",
    "{}",
    "{labels: app}",
    "{labels: 'app in (x,y)'}",
    "{labels: [app=x, tier=web]}",
    "{excludeLabels: app=z}",
    "{names: [o0, o1]}",
    "{fields: metadata.name!=o2}",
    "{metadataOnly: true}",
    "{strip: [/metadata/managedFields]}",
    "{strip: [/data/extra]}",
];
const LABELS: [&str; 8] = [
    "",
    "",
    "app",
    "app=x",
    "app in (x,y)",
    "app notin (z)",
    "!app",
    "app=y,tier=web",
];
const FIELDS: [&str; 6] = [
    "",
    "",
    "",
    "metadata.name=o1",
    "metadata.name!=o2",
    "data.value=1",
];

fn pick<T: Clone>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())].clone()
}

struct World {
    rng: Rng,
    resource: ApiResource,
    namespaces: [String; 2],
    /// Other tests write ConfigMaps, so only a custom resource is listed across namespaces.
    is_custom: bool,
    cache: Cache,
    cached: Client,
    plain: Client,
}

impl World {
    fn body(&mut self, namespace: &str, name: &str) -> Value {
        let labels = ["", "app=x", "app=y,tier=web", "app=z", "tier=web"];
        let data = json!({"data": {"value": self.rng.u8(..4).to_string()}});
        let key = format!("{namespace}/{name}");
        let mut body: Value = object(&key, pick(&mut self.rng, &labels), data);
        body["apiVersion"] = json!(self.resource.api_version);
        body["kind"] = json!(self.resource.kind);
        match self.rng.u8(..6) {
            0 => body["data"]["extra"] = "1".into(),
            1 => body["metadata"]["finalizers"] = json!(["example.com/hold"]),
            _ => {}
        }
        body
    }

    /// Makes a write, which may well be refused, and says which.
    async fn write(&mut self, namespace: &str, name: &str) -> String {
        let api =
            Api::<DynamicObject>::namespaced_with(self.cached.clone(), namespace, &self.resource);
        let mut body = self.body(namespace, name);
        let (post, patch, delete) = (
            Default::default(),
            Default::default(),
            DeleteParams::default(),
        );
        let typed = |body: &Value| from_value::<DynamicObject>(body.clone()).unwrap();
        let sort = self.rng.u8(..13);
        let result = match sort {
            0..=2 => api.create(&post, &typed(&body)).await.map(drop),
            3 => {
                body["metadata"]["name"].take();
                body["metadata"]["generateName"] = "made-".into();
                api.create(&post, &typed(&body)).await.map(drop)
            }
            4 => {
                let current = api.get_opt(name).await.unwrap();
                let version = current.and_then(|current| current.metadata.resource_version);
                let outdated = (self.rng.u8(..4) == 0).then(|| "1".to_owned());
                body["metadata"]["resourceVersion"] = json!(outdated.or(version));
                api.replace(name, &post, &typed(&body)).await.map(drop)
            }
            5 => api.patch(name, &patch, &Patch::Merge(body)).await.map(drop),
            6 => {
                let labels = json!({"metadata": {"labels": {"app": pick(&mut self.rng, &[None, Some("x")])}}});
                (api.patch_metadata(name, &patch, &Patch::Merge(labels))
                    .await)
                    .map(drop)
            }
            7 => {
                let status = Patch::Merge(json!({"status": {"seen": self.rng.u8(..)}}));
                api.patch_status(name, &patch, &status).await.map(drop)
            }
            8 => {
                let release = Patch::Merge(json!({"metadata": {"finalizers": null}}));
                api.patch(name, &patch, &release).await.map(drop)
            }
            9 => api.delete(name, &delete).await.map(drop),
            10 => api.delete(name, &delete.dry_run()).await.map(drop),
            11 => {
                let which = ListParams::default().labels(pick(&mut self.rng, &LABELS));
                api.delete_collection(&delete, &which).await.map(drop)
            }
            _ => {
                let applier =
                    Applier::dynamic(&self.cache, &self.resource, Scope::Namespaced, "test");
                return format!("apply: {:?}", applier.apply(&body).await.map(drop));
            }
        };
        assert!(
            matches!(result, Ok(()) | Err(kube::Error::Api(_))),
            "{result:?}"
        );
        format!("write {sort} of {namespace}/{name}: {result:?}")
    }

    fn read(&mut self, namespace: &str, name: &str) -> http::Request<Vec<u8>> {
        let sort = self.rng.u8(..7);
        let scope = Some(namespace).filter(|_| sort != 6 || !self.is_custom);
        let request = Request::new(DynamicObject::url_path(&self.resource, scope));
        let list = ListParams::default().labels(pick(&mut self.rng, &LABELS));
        let mut list = list.fields(pick(&mut self.rng, &FIELDS));
        list.limit = self.rng.bool().then_some(100);
        let request = match sort {
            0..=1 => request.get(name, &Default::default()),
            2 => request.get_metadata(name, &Default::default()),
            3 => request.list_metadata(&list),
            _ => request.list(&list),
        };
        request.unwrap()
    }
}

/// The status and the body, without the version of a list: that of a cache is a little older.
async fn answer(client: &Client, request: http::Request<Vec<u8>>) -> (u16, Value) {
    let response = client.send(request.map(Into::into)).await.unwrap();
    let status = response.status().as_u16();
    let body = response.into_body().collect_bytes().await.unwrap();
    let mut body: Value = serde_json::from_slice(&body).unwrap();
    if body.get("items").is_some() {
        assert!(
            body["metadata"].take()["resourceVersion"]
                .as_str()
                .unwrap()
                .parse::<u64>()
                .is_ok()
        );
        // The server writes an empty list of metadata as `null`.
        if body["items"].is_null() {
            body["items"] = json!([]);
        }
    }
    (status, body)
}

/// Reads in its scope are tracked ones, and so may be answered by watches of their own.
async fn tracking_of_a_reconcile() -> Tracking {
    let server = ApiServer::new();
    server.put(&object::<ConfigMap>("a/x", "", json!({})));
    let cache = synced(builder("kinds: [configmaps]"), server.client()).await;
    let (send, mut trackings) = futures::channel::mpsc::unbounded();
    let reconcile = move |_, _| {
        drop(send.unbounded_send(Tracking::current()));
        async { Ok::<_, kube::Error>(Action::await_change()) }
    };
    let controller = Controller::new(cache.reader::<ConfigMap>().unwrap()).track_reads();
    let results =
        controller.run_with_backoff(reconcile, Backoff::default(), std::sync::Arc::new(()));
    tokio::spawn(results.for_each(async |_| {}));
    trackings.next().await.unwrap()
}

#[tokio::test]
async fn the_cached_client_answers_as_the_plain_one_and_shows_each_write() {
    let server = RealServer::shared().await;
    let group = format!("{}.example.com", unique("client"));
    let custom = server.install_crd(&crd(&group, "Gadget", true)).await;
    let (mut answered, mut passed_on) = (0, std::collections::BTreeMap::<Reason, u64>::new());
    for seed in seeds(0..18) {
        let (mut rng, is_custom) = (Rng::with_seed(seed), seed % 2 == 0);
        // The server sorts the second before the first.
        let first = server.namespace("client").await;
        let second = format!("{first}-b");
        write(
            &server.admin(),
            &object::<Namespace>(&second, "", json!({})),
        )
        .await;
        let (resource, kind) = match is_custom {
            true => (custom.clone(), format!("gadgets.{group}")),
            false => (
                ApiResource::erase::<ConfigMap>(&()),
                "configmaps".to_owned(),
            ),
        };
        let [own, other] = [(); 2].map(|()| pick(&mut rng, &RULES));
        let scope = match rng.u8(..4) {
            0 => format!("namespaces: {{{first}: {own}}}"),
            1 if is_custom => format!("defaults: {own}"),
            _ if is_custom => format!("namespaces: {{{first}: {own}}}, otherNamespaces: {other}"),
            _ => format!("namespaces: {{{first}: {own}, {second}: {other}}}"),
        };
        let config = format!("{{{scope}, kinds: {{{kind}: {{}}}}}}");
        let client = with_slow_watches(server.admin(), Duration::from_millis(25));
        let cache = synced(builder(&config), client).await;
        let mut world = World {
            rng,
            resource,
            namespaces: [first, second],
            is_custom,
            cached: cache.cached_client(),
            plain: server.admin(),
            cache,
        };
        let mut history = vec![format!("seed {seed}: {config}")];
        let tracking = match seed % 3 {
            0 => tracking_of_a_reconcile().await,
            _ => Tracking::off(),
        };
        let in_tier = Kind::named(&world.resource).namespaces(&world.namespaces);
        let in_tier = in_tier.rule(
            Rule::new()
                .labels("tier=web")
                .exclude_labels("")
                .all_fields(),
        );
        let opened = world.cache.open(in_tier).await.unwrap();
        for _ in 0..30 {
            let namespace = pick(&mut world.rng, &world.namespaces);
            let name = format!("o{}", world.rng.u8(..3));
            for _ in 0..world.rng.u8(1..3) {
                history.push(world.write(&namespace, &name).await);
            }
            for _ in 0..3 {
                let request = world.read(&namespace, &name);
                let ours = tracking
                    .clone()
                    .scope(answer(&world.cached, request.clone()))
                    .await;
                let theirs = answer(&world.plain, request.clone()).await;
                assert_eq!(ours, theirs, "{request:?} after {history:#?}");
            }
        }
        let (mut expected, names) = (Vec::new(), config.contains("defaults: {names"));
        for namespace in &world.namespaces {
            let api =
                Api::<DynamicObject>::namespaced_with(server.admin(), namespace, &world.resource);
            let listed = api
                .list(&ListParams::default().labels("tier=web"))
                .await
                .unwrap();
            let listed = listed.into_iter().flat_map(|object| object.metadata.name);
            let inherits_names = names
                || config.contains(&format!("{namespace}: {{names"))
                || *namespace == world.namespaces[1] && config.contains("otherNamespaces: {names");
            let listed = listed.filter(|name| !inherits_names || name == "o0" || name == "o1");
            expected.extend(listed.map(|name| format!("{namespace}/{name}")));
        }
        comes_to_hold(&opened, &expected).await;
        let stats = world.cache.client_stats().remove(&kind).unwrap();
        answered += stats.answered;
        for (reason, count) in stats.passed_on {
            *passed_on.entry(reason).or_default() += count;
        }
    }
    println!("answered {answered}, passed on {passed_on:?}");
    assert!(
        answered > 0,
        "the server answered everything: {passed_on:?}"
    );
}
