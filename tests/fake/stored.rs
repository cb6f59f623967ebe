//! What releases have stored means the same today. The files in `tests/stored` never change, but
//! for the wording of the plan.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::discovery::Scope;
use kube_cache::apply::{Change, Records, Tracker};
use kube_cache::testing::ApiServer;
use kube_cache::{Builder, Cache};
use serde_json::{Value, json};

use crate::support::caches::config;

#[tokio::test]
async fn a_config_file_gives_the_plan_that_it_gave() {
    let server = ApiServer::new();
    for (name, env) in [
        ("my-system", "dev"),
        ("team-a", "prod"),
        ("team-b", "dev"),
        ("team-c", "dev"),
        ("kube-system", "prod"),
    ] {
        let metadata = json!({"name": name, "labels": {"env": env}});
        server.put(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    }
    let config = config(include_str!("../stored/config.yaml"));
    assert_eq!(config.clone().decoded_budget(16 << 20), config);
    let plan = Builder::from(config).plan(&server.client()).await.unwrap();
    assert_eq!(plan.to_string(), include_str!("../stored/config.plan.txt"));
}

/// The objects have each sort of value that canonical JSON must spell, and each sort of field that a
/// record leaves out. The first is a ReplicaSet with its record under the plain key.
#[tokio::test]
async fn a_record_tells_what_changed_since_it_was_written() {
    const ANNOTATION: &str = "example.com/last-handled";
    let cache = Cache::builder().start(ApiServer::new().client());
    let cache = cache.await.unwrap();
    let lines: Vec<_> = include_str!("../stored/records.jsonl").lines().collect();
    assert_eq!(lines.len(), 8);
    for line in lines {
        let stored: Value = serde_json::from_str(line).unwrap();
        let patched = |patch: Value| {
            let mut object = stored["object"].clone();
            json_patch::merge(&mut object, &patch);
            serde_json::from_value::<DynamicObject>(object).unwrap()
        };
        let kind = GroupVersionKind::try_from(patched(json!({})).types.unwrap()).unwrap();
        let has_copy = stored["compressed"] == true;
        let mut tracker =
            Tracker::dynamic(&cache, &ApiResource::from_gvk(&kind), Scope::Namespaced)
                .storage(match has_copy {
                    true => Records::compressed(ANNOTATION),
                    false => Records::digest(ANNOTATION),
                })
                .ignore("/spec/replicas")
                .ignore("/spec/template/spec/containers/[name=sidecar]");
        if stored["keyed"] == true {
            tracker = tracker.key("a key that is 32 bytes in length");
        }
        for (patch, expected) in [
            (json!({}), Change::Unchanged),
            (json!({"status": {"replicas": 7}}), Change::Unchanged),
            (json!({"metadata": {"uid": "of-a-copy"}}), Change::Created),
        ] {
            let object = patched(patch);
            let check = tracker.check(&object).await.unwrap();
            assert_eq!(check.change(), expected, "{line}");
        }
        let relabelled = patched(json!({"metadata": {"labels": {"app": "api"}}}));
        let check = tracker.check(&relabelled).await.unwrap();
        assert_eq!(check.change(), Change::Changed, "{line}");
        let before = check.diff().map(|edits| edits[0].before());
        assert_eq!(before, has_copy.then_some(Some(&json!("web"))), "{line}");
    }
}
