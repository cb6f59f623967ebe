//! Bodies on demand, and watches that reads open, under the server's own rights and formats.

use std::{collections::BTreeMap, sync::Arc};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt, api::DynamicObject};
use kube_cache::controller::{Action, Backoff, Controller};
use parking_lot::Mutex;
use serde_json::json;

use crate::rig::Site;
use crate::support::{
    caches::{changes, comes_to_hold, told},
    eventually, eventually_async,
    objects::{delete, object, value_of, write, write_as},
    policy_rule,
    replica::cached,
};

#[tokio::test]
async fn secrets_are_followed_by_resource_names_alone_and_no_watch_is_left() {
    let site = Site::without_rights().await;
    let (namespace, names) = (
        site.namespace(),
        Vec::from_iter((0..20).map(|n| format!("s{n}"))),
    );
    let mut by_name = policy_rule("secrets", &["get", "list", "watch"]);
    by_name.resource_names = Some(names.clone());
    site.server
        .grant(&site.user, Some(namespace), &[by_name])
        .await;
    site.server
        .grant_watch(&site.user, Some(namespace), &["configmaps"])
        .await;
    let rotate = async |value: &str| {
        for name in &names {
            let data = json!({"stringData": {"value": value}});
            write(
                &site.admin,
                &object::<Secret>(&format!("{namespace}/{name}"), "", data),
            )
            .await;
        }
    };
    rotate("old").await;
    for name in &names {
        site.put(&format!("$a/{name}"), "", name).await;
    }

    let (cache, reader) = site
        .config_maps("{namespaces: [$a], kinds: [configmaps]}")
        .await;
    let seen = Arc::new(Mutex::new(BTreeMap::new()));
    let (api, log) = (
        Api::<Secret>::namespaced(cache.cached_client(), namespace),
        seen.clone(),
    );
    let reconcile = move |object: Arc<ConfigMap>, _| {
        let (api, log) = (api.clone(), log.clone());
        async move {
            let secret = api.get(value_of(&object)).await?;
            log.lock()
                .insert(object.name_any(), secret.data.unwrap()["value"].0.clone());
            Ok::<_, kube::Error>(Action::await_change())
        }
    };
    let controller = Controller::new(reader).track_reads();
    let results = controller.run_with_backoff(reconcile, Backoff::default(), Arc::new(()));
    tokio::spawn(results.for_each(async |_| {}));
    let all_have =
        |value: &[u8]| seen.lock().values().filter(|own| *own == value).count() == names.len();
    eventually("each has read its Secret", || all_have(b"old")).await;
    site.open_watches("secrets", names.len()).await;
    rotate("new").await;
    eventually("each has followed its Secret", || all_have(b"new")).await;
    assert!(
        site.requests("secrets")
            .iter()
            .all(|request| request.code != Some(403))
    );

    for name in &names {
        delete::<ConfigMap>(&site.admin, &format!("{namespace}/{name}")).await;
    }
    site.open_watches("secrets", 0).await;
}

#[tokio::test]
async fn a_stub_is_the_same_from_a_list_and_from_a_watch_and_its_body_needs_no_right_to_get() {
    let site = Site::without_rights().await;
    let (widgets, group) = (site.install_widgets().await, site.fill("$own.example.com"));
    let rule = policy_rule(&format!("widgets.{group}"), &["list", "watch"]);
    site.server.grant(&site.user, None, &[rule]).await;
    let config = "kinds: {widgets.$own.example.com: {onDemand: true}}";
    let cache = site.cache(config).await;
    let reader = cache.dynamic(&widgets).unwrap();
    let api =
        Api::<DynamicObject>::namespaced_with(cache.cached_client(), site.namespace(), &widgets);

    let mut widget: DynamicObject =
        object(&site.fill("$a/x"), "app=x", json!({"spec": {"size": 1}}));
    let owner =
        json!({"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "7", "controller": true});
    widget.metadata.owner_references = serde_json::from_value(json!([owner])).unwrap();
    widget.metadata.finalizers = Some(vec!["example.com/hold".to_owned()]);
    let written = write_as(&site.admin, &widgets, widget.clone()).await;
    comes_to_hold(&reader, &site.each(&["$a/x"])).await;
    assert_eq!(api.get("x").await.unwrap(), written);

    widget.data["spec"]["size"] = 2.into();
    let written = write_as(&site.admin, &widgets, widget).await;
    eventually_async("the body follows", async || {
        api.get("x").await.unwrap() == written
    })
    .await;
    assert_eq!(
        cache.client_stats()[&format!("widgets.{group}")]
            .passed_on
            .values()
            .sum::<u64>(),
        1
    );

    let (mut events, watched) = (
        changes(&reader),
        reader.query().objects().unwrap()[0].json().unwrap(),
    );
    cache.refresh().await.unwrap();
    assert_eq!(told(&mut events), [""; 0]);
    let fresh = site.cache(config).await;
    let listed = fresh.dynamic(&widgets).unwrap();
    assert_eq!(
        listed.query().objects().unwrap()[0].json().unwrap(),
        watched
    );
    assert_eq!(
        cached(&listed).unwrap().into_values().next().unwrap()["metadata"]["uid"],
        written.uid().unwrap()
    );
}
