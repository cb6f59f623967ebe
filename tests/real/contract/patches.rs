//! Strategic merge patches, and where JSON patches depart from their RFC.

use serde_json::{Value, json};

use super::{Subject, on_both};

on_both!(shared:
    a_strategic_patch_merges_lists_by_key_and_follows_directives,
    a_custom_resource_takes_no_strategic_patch,
    a_json_patch_takes_a_missing_member_as_null,
);

async fn a_strategic_patch_merges_lists_by_key_and_follows_directives(s: Subject) {
    let var = |name: &str| json!({"name": name});
    let labels = json!({"app": "web"});
    let deployment = json!({
        "metadata": {"name": "a", "finalizers": ["example.com/a", "example.com/b"], "labels": {"a": "1"}},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {
            "containers": [{"name": "web", "image": "web:1", "args": ["a"], "env": [var("A"), var("B"), var("C")]}],
        }}},
    });
    let all = format!("/apis/apps/v1/namespaces/{}/deployments", s.namespace);
    s.post(&all, deployment).await.ok();
    let path = format!("{all}/a?dryRun=All");

    let in_web = |mut patch: Value| {
        patch["name"] = "web".into();
        json!({"spec": {"template": {"spec": {"containers": [patch]}}}})
    };
    let (env, args) = (
        "/spec/template/spec/containers/0/env",
        "/spec/template/spec/containers/0/args",
    );
    let b = json!({"name": "B", "value": "2"});
    for (patch, place, expected) in [
        (
            in_web(json!({"env": [b, var("D")]})),
            env,
            json!([var("A"), b, var("D"), var("C")]),
        ),
        (
            in_web(json!({"env": [var("D")]})),
            env,
            json!([var("D"), var("A"), var("B"), var("C")]),
        ),
        (
            in_web(json!({"env": [{"name": "B", "$patch": "delete"}]})),
            env,
            json!([var("A"), var("C")]),
        ),
        (
            in_web(json!({"env": [{"$patch": "replace"}, var("D")]})),
            env,
            json!([var("D")]),
        ),
        (
            in_web(json!({"$setElementOrder/env": [var("C"), var("A")]})),
            env,
            json!([var("B"), var("C"), var("A")]),
        ),
        (in_web(json!({"env": null})), env, Value::Null),
        (in_web(json!({"args": ["b"]})), args, json!(["b"])),
        (
            json!({"spec": {"strategy": {"$retainKeys": ["type"], "type": "Recreate"}}}),
            "/spec/strategy",
            json!({"type": "Recreate"}),
        ),
        (
            json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ["example.com/a"]}}),
            "/metadata/finalizers",
            json!(["example.com/b"]),
        ),
        (
            json!({"metadata": {"finalizers": ["example.com/c"]}}),
            "/metadata/finalizers",
            json!(["example.com/c", "example.com/a", "example.com/b"]),
        ),
        (
            json!({"metadata": {"labels": {"$patch": "replace", "b": "2"}}}),
            "/metadata/labels",
            json!({"b": "2"}),
        ),
        (
            json!({"metadata": {"labels": {"$patch": "delete"}}}),
            "/metadata/labels",
            Value::Null,
        ),
    ] {
        let patched = s.strategic(&path, patch.clone()).await.ok();
        assert_eq!(
            patched.pointer(place).unwrap_or_default(),
            &expected,
            "{patch}"
        );
    }
    for (patch, code) in [
        (in_web(json!({"env": [{"value": "1"}]})), 500),
        (json!({"spec": {"$patch": "other"}}), 500),
        (json!({"spec": {"strategy": {"$retainKeys": 1}}}), 400),
        (json!({"spec": {"replicas": "two"}}), 422),
    ] {
        let answer = s.strategic(&path, patch.clone()).await;
        assert_eq!(answer.code, code, "{patch}: {}", answer.text);
    }
}

async fn a_custom_resource_takes_no_strategic_patch(s: Subject) {
    let (_, path) = s.widgets(&["a"]).await;
    let answer = s
        .strategic(&format!("{path}/a"), json!({"spec": {"size": 2}}))
        .await;
    assert_eq!(answer.refusal(), (415, "UnsupportedMediaType"));
}

async fn a_json_patch_takes_a_missing_member_as_null(s: Subject) {
    s.config_map("a", json!({})).await;
    for (op, path, value, code) in [
        ("test", "/metadata/finalizers", Value::Null, 200),
        ("test", "/metadata/finalizers", json!([]), 422),
        ("test", "/metadata/finalizers/0", Value::Null, 422),
        ("test", "/data/k", Value::Null, 422),
        ("remove", "/data/missing", Value::Null, 422),
        ("replace", "/data/missing", json!("v"), 200),
    ] {
        let steps = json!([{"op": op, "path": path, "value": value}]);
        let answer = s.json_patch(&s.path("configmaps/a"), steps.clone()).await;
        assert_eq!(answer.code, code, "{steps}: {}", answer.text);
    }
}
