//! Triggers go by the metadata that the server sent, whatever a transform did to it.

use kube::Api;
use kube_cache::{Index, Rule, Transform, controller::Predicate};

use super::*;

/// Each leaves nothing of the metadata that triggers go by, and the last leaves all.
fn transforms() -> [Transform; 4] {
    let bare = |mut object: kube::core::DynamicObject| {
        object.metadata = Default::default();
        object
    };
    [
        Transform::keep(["/data"]),
        Transform::strip(["/metadata/*"]),
        Transform::map(bare),
        Transform::strip_managed_fields(),
    ]
}

async fn rig(transform: Transform) -> Rig {
    let builder = both_kinds().defaults(Rule::new().transform(transform));
    let rig = Rig::start(server_with(&["a/one", "a/two"]), builder).await;
    rig.cache.ready().await.unwrap();
    rig
}

#[tokio::test(start_paused = true)]
async fn owners_trigger_and_are_found() {
    for transform in transforms() {
        let rig = rig(transform).await;
        let children = rig.reader.when(Predicate::labels());
        let running = Running::idle(rig.controller().owns(children));
        let running = running.settled().await;
        let put = |id, owner: &str| {
            let mut patch = of_deployment(owner);
            patch["metadata"]["ownerReferences"][0]["uid"] = owner.into();
            rig.server.put(&config_map(id, patch));
        };
        put("a/child", "one");
        assert_eq!(running.results().await, ["a/one"]);
        put("a/sibling", "one");
        assert_eq!(running.results().await, ["a/one"]);
        put("a/child", "two");
        assert_eq!(running.results().await, ["a/one", "a/two"]);

        let owned_by = |uid| crate::support::caches::keys(rig.reader.query().owned_by(uid));
        for _ in ["without an index", "with one"] {
            assert_eq!(
                [owned_by("one"), owned_by("two")],
                [["a/sibling"], ["a/child"]]
            );
            rig.reader.add_index(&Index::owner());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn predicates_and_the_start_of_a_deletion_see_what_was_stripped() {
    let changes = [
        json!({"status": {"replicas": 2}}),
        json!({"spec": {"replicas": 2}}),
        json!({"metadata": {"annotations": {"a": "b"}}}),
        json!({"metadata": {"finalizers": ["a.io/b"]}}),
    ];
    for transform in transforms() {
        let (name, rig) = (transform.to_string(), rig(transform).await);
        let [by_generation, by_annotations] = [Predicate::generation(), Predicate::annotations()]
            .map(|predicate| Running::idle(Controller::new(rig.deployments().when(predicate))));
        let passed = async || {
            let counts = [
                by_generation.results().await,
                by_annotations.results().await,
            ];
            counts.map(|results| results.len())
        };
        assert_eq!(passed().await, [2, 2]);
        let mut one = deployment("a/one", json!({}));
        for (change, expected) in changes.iter().zip([[0, 0], [1, 0], [1, 1], [1, 1]]) {
            json_patch::merge(&mut one, change);
            rig.server.put(&one);
            assert_eq!(passed().await, expected, "{name}: {change}");
        }
        let api = Api::<Deployment>::namespaced(rig.server.client(), "a");
        api.delete("one", &Default::default()).await.unwrap();
        assert_eq!(passed().await, [1, 1], "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_transform_hides_what_a_finalizer_needs() {
    let forgetful = |mut object: Deployment| {
        (
            object.metadata.finalizers,
            object.metadata.deletion_timestamp,
        ) = (None, None);
        object
    };
    for transform in [
        Transform::keep(["/spec"]),
        Transform::strip(["/metadata/*"]),
        Transform::map(forgetful),
    ] {
        let rig = rig(transform).await;
        let running = Running::idle(rig.controller()).settled().await;
        let patch = json!({"metadata": {"finalizers": ["a.io/b"]}});
        rig.server.put(&deployment("a/one", patch));
        let api = kube::Api::<Deployment>::namespaced(rig.server.client(), "a");
        api.delete("one", &Default::default()).await.unwrap();
        assert!(running.results().await.contains(&"a/one".to_owned()));
        let reader = rig.cache.reader::<Deployment>().unwrap();
        let cached = reader.get("a", "one").unwrap().unwrap();
        assert_eq!(cached.metadata.finalizers, Some(vec!["a.io/b".into()]));
        assert!(cached.metadata.deletion_timestamp.is_some());
    }
}
