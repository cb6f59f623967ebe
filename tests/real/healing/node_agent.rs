//! An agent on a node, whose rights hold only for requests that carry its selectors.

use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, DeleteParams, ListParams, Patch};
use kube_cache::State;
use serde_json::json;

use super::{Scene, comes_to_be};
use crate::faults::proxy::{Action, parameter};
use crate::support::caches::{builder, changes, comes_to_hold, told};
use crate::support::eventually;
use crate::support::objects::{object, write};

struct Agent {
    scene: Scene<'static>,
    node: String,
    /// Whether the Node authorizer goes by selectors. Before 1.32 a node may list every Pod.
    is_confined: bool,
}

impl Agent {
    async fn new() -> Self {
        let mut scene = Scene::new().await;
        let (node, user) = scene.server.node();
        scene.site.user = user;
        let is_confined = scene.server.minor_version() >= 32;
        let pods = Api::<Pod>::all(scene.server.client(&scene.user));
        let all = pods.list(&ListParams::default().limit(1)).await;
        let is_refused = matches!(&all, Err(kube::Error::Api(status)) if status.code == 403);
        assert_eq!(is_refused, is_confined, "{all:?}");
        Self {
            scene,
            node,
            is_confined,
        }
    }

    async fn schedule(&self, name: &str, labels: &str) {
        let spec = json!({"nodeName": self.node, "containers": [{"name": "c", "image": "i"}]});
        let key = format!("{}/{name}", self.scene.namespace());
        let pod: Pod = object(&key, labels, json!({"spec": spec}));
        write(&self.scene.admin, &pod).await;
    }

    fn assert_never_refused(&self) {
        let mut refused = self.scene.proxy.log();
        refused.retain(|exchange| exchange.code == Some(403));
        assert!(refused.is_empty(), "{refused:?}");
    }
}

fn pods_on(node: &str) -> String {
    format!("kinds: {{pods: {{fields: spec.nodeName={node}}}}}")
}

#[tokio::test]
async fn it_recovers_after_a_cut() {
    let agent = Agent::new().await;
    let scene = &agent.scene;
    agent.schedule("before", "").await;
    let cache = scene.cache(&pods_on(&agent.node)).await;
    let reader = cache.reader::<Pod>().unwrap();

    scene.cut_off(&cache).await;
    agent.schedule("during", "").await;
    scene.proxy.heal();
    comes_to_hold(&reader, &scene.each(&["$a/before", "$a/during"])).await;
    comes_to_be(&reader, State::Ready).await;
    agent.assert_never_refused();
}

#[tokio::test]
async fn its_deletes_under_two_label_selectors_are_checked_within_its_rights() {
    let agent = Agent::new().await;
    let scene = &agent.scene;
    // The Node authorizer goes by fields alone. The proxy stands for one that also goes by labels.
    scene.proxy.set_rule(|request| {
        let labels = parameter(request, "labelSelector").unwrap_or_default();
        if request.uri().path().ends_with("/pods") && !["left", "right"].contains(&&*labels) {
            Action::Status(403)
        } else {
            Action::Pass
        }
    });
    // The first few deletes are checked one by one, and the rest together.
    let doomed: Vec<_> = (10..30).map(|number| format!("doomed-{number}")).collect();
    for name in &doomed {
        agent.schedule(name, "left=1,doomed=1").await;
    }
    agent.schedule("moved", "left=1").await;
    let yaml = "kinds: {pods: {fields: spec.nodeName=$node, labels: [left, right]}}";
    let cache = scene.cache(&yaml.replace("$node", &agent.node)).await;
    let reader = cache.reader::<Pod>().unwrap();
    let mut events = changes(&reader);

    let pods = Api::<Pod>::namespaced(scene.admin.clone(), scene.namespace());
    let relabel = Patch::Merge(json!({"metadata": {"labels": {"left": null, "right": "1"}}}));
    pods.patch("moved", &Default::default(), &relabel)
        .await
        .unwrap();
    // No kubelet runs that could end a grace period.
    let at_once = DeleteParams::default().grace_period(0);
    pods.delete_collection(&at_once, &ListParams::default().labels("doomed"))
        .await
        .unwrap();

    comes_to_hold(&reader, &scene.each(&["$a/moved"])).await;
    let mut seen = Vec::new();
    eventually("every delete is told", || {
        seen.extend(told(&mut events));
        // The server updates a Pod with its deletion timestamp before it deletes it.
        seen.retain(|event| !event.starts_with("Updated"));
        seen.len() >= doomed.len()
    })
    .await;
    seen.sort();
    let deleted = |name| scene.fill(&format!("Deleted $a/{name}"));
    assert_eq!(seen, doomed.iter().map(deleted).collect::<Vec<_>>());
    assert_eq!(reader.health()[0].relists, 0);
    assert_eq!(scene.proxy.harmed(), 0);
    agent.assert_never_refused();
}

#[tokio::test]
async fn it_misses_no_right_to_its_own_pods() {
    let agent = Agent::new().await;
    let client = agent.scene.server.client(&agent.scene.user);
    let missing = async |node: &str| {
        let plan = builder(&pods_on(node)).plan(&client).await.unwrap();
        plan.missing_rights(&client).await.unwrap()
    };
    assert_eq!(missing(&agent.node).await, []);
    let of_another = missing("another-node").await;
    assert_eq!(of_another.len(), usize::from(agent.is_confined));
}
