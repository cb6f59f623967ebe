use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::core::{ApiResource, DynamicObject, PartialObjectMeta};
use serde_json::{Value, json};

use crate::{config::Transform, syntax::path::Path};

fn identity() -> Value {
    let metadata = json!({"name": "web", "namespace": "a", "uid": "1", "resourceVersion": "7"});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
}

fn pod() -> Value {
    let mut pod = identity();
    pod["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": "{}", "a": "b"});
    pod["metadata"]["managedFields"] = json!([{"manager": "kubectl"}]);
    pod["spec"] = json!({"containers": [{"name": "web", "image": "web:1"}, {"name": "log", "image": "log:1"}]});
    pod
}

fn try_run(transform: &Transform) -> Result<Option<Value>, String> {
    let text = pod().to_string();
    Ok(transform
        .apply(text.as_bytes())?
        .map(|json| serde_json::from_slice(&json).unwrap()))
}

fn run(transform: Transform) -> Value {
    try_run(&transform).unwrap().unwrap()
}

#[test]
fn paths_pick_keys_elements_and_keyed_elements() {
    let stripped = |path| run(Transform::strip([path]))["spec"]["containers"].clone();
    assert_eq!(
        stripped("/spec/containers/*/image"),
        json!([{"name": "web"}, {"name": "log"}])
    );
    let only_log = json!([{"name": "log", "image": "log:1"}]);
    for path in [
        "/spec/containers/0",
        "/spec/containers/[name=web]",
        "/spec/containers[name=web]",
    ] {
        assert_eq!(stripped(path), only_log);
    }
    assert_eq!(
        run(Transform::strip([
            "/status",
            "/spec/containers/0/name/deeper"
        ])),
        pod()
    );

    let mut kept = identity();
    kept["spec"] = json!({"containers": [{"image": "log:1"}]});
    assert_eq!(
        run(Transform::keep(["/spec/containers/[name=log]/image"])),
        kept
    );
}

#[test]
fn ready_made_transforms_chain() {
    let slim = run(Transform::strip_managed_fields().then(Transform::strip_last_applied()));
    let mut metadata = identity()["metadata"].clone();
    metadata["annotations"] = json!({"a": "b"});
    assert_eq!(
        (&slim["metadata"], &slim["spec"]),
        (&metadata, &pod()["spec"])
    );
}

#[test]
fn nothing_changes_an_identity() {
    assert_eq!(run(Transform::strip(["/*"])), identity());
    assert_eq!(
        run(Transform::strip([
            "/metadata",
            "/metadata/name",
            "/kind",
            "/spec"
        ])),
        identity()
    );
    assert_eq!(run(Transform::map(|_: Pod| Pod::default())), identity());
    let rename = |mut object: DynamicObject| {
        (object.types, object.metadata.name) = (None, Some("other".into()));
        object
    };
    assert_eq!(run(Transform::map(rename)), pod());
}

#[test]
fn a_function_of_metadata_leaves_the_rest() {
    let changed = run(Transform::map(|_: PartialObjectMeta<Pod>| {
        PartialObjectMeta::default()
    }));
    assert_eq!(
        (&changed["metadata"], &changed["spec"]),
        (&identity()["metadata"], &pod()["spec"])
    );
}

#[test]
fn a_function_drops_fails_or_is_for_another_kind() {
    assert_eq!(try_run(&Transform::filter_map(|_: Pod| None)), Ok(None));
    let panics = Transform::map(|_: Pod| panic!("hunter2"));
    assert_eq!(try_run(&panics), Err("the transform panicked".into()));
    assert!(
        panics
            .for_kind(&ApiResource::erase::<ConfigMap>(&()))
            .is_empty()
    );
    assert!(!panics.for_kind(&ApiResource::erase::<Pod>(&())).is_empty());
}

#[test]
fn a_path_is_spared_only_if_nothing_can_touch_it() {
    let spares =
        |transform: &Transform, path: &str| transform.spares(path.parse::<Path>().unwrap().steps());
    let strip = Transform::strip(["/spec/*/image"]);
    assert!(spares(&strip, "/status") && spares(&strip, "/spec/a/name"));
    assert!(!spares(&strip, "/spec") && !spares(&strip, "/spec/a/image/tag"));
    let keep = Transform::keep(["/spec/*"]);
    assert!(spares(&keep, "/spec/a/b") && spares(&keep, "/metadata/uid"));
    assert!(!spares(&keep, "/status") && !spares(&keep, "/metadata"));
    assert!(!spares(&Transform::map(|pod: Pod| pod), "/spec"));
}

#[test]
fn bad_paths_are_kept_as_mistakes() {
    let bad = [
        "spec",
        "",
        "/a//b",
        "/a/",
        "/a~2",
        "/a[0]",
        "/a/[k=v",
        "/[k=v]x",
        &"/a".repeat(65),
    ];
    assert_eq!(Transform::strip(bad).mistakes().len(), bad.len());
}
