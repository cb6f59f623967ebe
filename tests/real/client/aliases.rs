//! Fields that the server selects by under another name than their path.

use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::json;

use crate::support::{
    RealServer,
    caches::{builder, synced},
    objects::{Writable, object, write},
    within,
};

/// Caches the objects `one` and `two` under a rule that selects the first, and lists under each of
/// `selectors` with both clients.
async fn compare<K>(rule: &str, selectors: &[&str], body: impl Fn(&str, &str) -> serde_json::Value)
where
    K: Writable<Scope = kube::core::NamespaceResourceScope> + Send + Sync + 'static,
{
    let server = RealServer::shared().await;
    let (namespace, kind) = (server.namespace("alias").await, K::plural(&()));
    let config = format!("{{namespaces: [{namespace}], kinds: {{{kind}: {{fields: '{rule}'}}}}}}");
    let cache = synced(builder(&config), server.admin()).await;
    let reader = cache.reader::<K>().unwrap();
    for name in ["one", "two"] {
        let object: K = object(&format!("{namespace}/{name}"), "", body(&namespace, name));
        let written = write(&cache.cached_client(), &object).await;
        let shown = reader.wait_for_write(&written, std::time::Duration::from_secs(90));
        within("the write shows", shown).await.unwrap();
    }
    assert!(reader.get(&namespace, "one").unwrap().is_some());

    let names = async |client, fields: &str| {
        let api = Api::<K>::namespaced(client, &namespace);
        let list = api.list(&ListParams::default().fields(fields)).await;
        Vec::from_iter(list.unwrap().iter().map(K::name_any))
    };
    let answered = || cache.client_stats()[&*kind].answered;
    let before = answered();
    assert_eq!(names(cache.cached_client(), rule).await, ["one"]);
    assert_eq!(answered(), before + 1);
    for fields in selectors {
        let expected = names(server.admin(), fields).await;
        assert_eq!(
            names(cache.cached_client(), fields).await,
            expected,
            "{fields}"
        );
    }
}

#[tokio::test]
async fn pods_are_listed_by_the_old_name_of_their_node() {
    let pod = |_: &str, name: &str| json!({"spec": {"nodeName": name, "containers": [{"name": "c", "image": "i"}]}});
    let selectors = [
        "spec.nodeName=one",
        "spec.host=two",
        "spec.host=one,spec.host!=",
    ];
    compare::<Pod>("spec.host=one", &selectors, pod).await;
}

#[tokio::test]
async fn events_are_listed_by_their_source() {
    let event = |namespace: &str, name: &str| json!({"involvedObject": {"namespace": namespace}, "source": {"component": name}});
    compare::<Event>("source=one", &["source=two", "source=one,source!="], event).await;
}
