//! Server-side apply and `managedFields`.

use http::Method;
use serde_json::{Value, json};

use super::{Subject, on_both, samples, version};
use crate::support::eventually_async;

on_both!(shared:
    an_apply_creates_and_then_removes_what_it_drops,
    a_conflict_names_the_owner_and_force_takes_over,
    a_shared_field_stays_until_its_last_owner_drops_it,
    bad_applies_are_refused,
    an_object_with_no_entries_is_tracked_from_its_first_apply,
    a_client_may_rewrite_the_entries,
    status_is_applied_apart,
    a_repeated_apply_keeps_the_version_as_time_passes,
    a_custom_resource_is_held_to_its_schema,
    an_apply_that_empties_a_struct_leaves_a_null_and_is_refused,
);

fn config_map(data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data})
}

/// What each manager owns, by `manager/operation` or `manager/operation/subresource`.
fn owners(object: &Value) -> Value {
    let entries = object["metadata"]["managedFields"].as_array().into_iter();
    let owned = entries.flatten().map(|entry| {
        let parts = ["manager", "operation", "subresource"].map(|part| entry[part].as_str());
        let name: Vec<_> = parts.into_iter().flatten().collect();
        (name.join("/"), entry["fieldsV1"].clone())
    });
    owned.collect()
}

async fn an_apply_creates_and_then_removes_what_it_drops(s: Subject) {
    let path = s.path("configmaps/a");
    let created = s
        .apply(&path, "me", config_map(json!({"a": "1", "b": "2"})))
        .await;
    assert_eq!(created.code, 201);
    assert_eq!(
        owners(&created.json),
        json!({"me/Apply": {"f:data": {"f:a": {}, "f:b": {}}}})
    );

    s.merge(&path, json!({"data": {"c": "3"}})).await.ok();
    let applied = s.apply(&path, "me", config_map(json!({"a": "1"}))).await;
    assert_eq!(
        (applied.code, &applied.json["data"]),
        (200, &json!({"a": "1", "c": "3"}))
    );
    assert_eq!(
        owners(&applied.json),
        json!({"me/Apply": {"f:data": {"f:a": {}}}, "unknown/Update": {"f:data": {"f:c": {}}}})
    );
}

async fn a_conflict_names_the_owner_and_force_takes_over(s: Subject) {
    let path = s.path("configmaps/a");
    s.post(
        &s.path("configmaps?fieldManager=them"),
        config_map(json!({"a": "1"})),
    )
    .await
    .ok();
    let refused = s.apply(&path, "me", config_map(json!({"a": "2"}))).await;
    assert_eq!(refused.refusal(), (409, "Conflict"));
    let conflict = r#"conflict with "them" using v1"#;
    assert_eq!(
        refused.json["message"],
        format!("Apply failed with 1 conflict: {conflict}: .data.a")
    );
    assert_eq!(
        refused.json["details"]["causes"],
        json!([{"reason": "FieldManagerConflict", "message": conflict, "field": ".data.a"}])
    );
    let forced = s
        .apply(&path, "me&force=true", config_map(json!({"a": "2"})))
        .await;
    assert_eq!(
        owners(&forced.ok()),
        json!({"me/Apply": {"f:data": {"f:a": {}}}, "them/Update": {"f:data": {}}})
    );
}

async fn a_shared_field_stays_until_its_last_owner_drops_it(s: Subject) {
    let path = s.path("configmaps/a");
    let first = s
        .apply(&path, "one", config_map(json!({"a": "1"})))
        .await
        .ok();
    let shared = s
        .apply(&path, "two", config_map(json!({"a": "1"})))
        .await
        .ok();
    assert!(version(&shared) > version(&first));
    for (manager, left) in [("one", json!("1")), ("two", Value::Null)] {
        let object = s.apply(&path, manager, config_map(json!({"b": "2"}))).await;
        assert_eq!(object.ok()["data"]["a"], left);
    }
}

async fn bad_applies_are_refused(s: Subject) {
    let path = s.path("configmaps/a");
    let with = |patch: Value| {
        let mut object = config_map(json!({"a": "1"}));
        json_patch::merge(&mut object, &patch);
        object
    };
    let (uid, stale) = (
        json!({"metadata": {"uid": "other"}}),
        json!({"metadata": {"resourceVersion": "1"}}),
    );
    for (patch, code) in [
        (json!({"kind": null}), 400),
        (json!({"apiVersion": "v2"}), 400),
        (json!({"metadata": {"name": "b"}}), 400),
        (json!({"metadata": {"namespace": "default"}}), 400),
        (json!({"metadata": {"managedFields": [{}]}}), 400),
        (
            json!({"metadata": {"finalizers": ["example.com/a", "example.com/a"]}}),
            500,
        ),
        (
            json!({"metadata": {"ownerReferences": [{"name": "no-uid"}]}}),
            422,
        ),
        (json!({"date": {}}), 500),
        (json!({"data": {"a": 271828}}), 500),
        (uid.clone(), 409),
        (stale.clone(), 201),
        (stale, 409),
        (uid, 422),
    ] {
        let answer = s.apply(&path, "me", with(patch.clone())).await;
        assert_eq!(answer.code, code, "{patch}: {}", answer.text);
    }
    assert_eq!(s.apply(&path, "", with(json!({}))).await.code, 422);
    assert_eq!(
        s.merge(&format!("{path}?force=true"), json!({})).await.code,
        422
    );

    let other = with(json!({"metadata": {"name": "b"}}));
    assert_eq!(
        s.apply(&s.path("configmaps/b"), "me&dryRun=All", other)
            .await
            .code,
        201
    );
    assert_eq!(s.get(&s.path("configmaps/b")).await.code, 404);
}

async fn an_object_with_no_entries_is_tracked_from_its_first_apply(s: Subject) {
    s.config_map("a", json!({})).await;
    let path = s.path("configmaps/a");
    s.merge(&path, json!({"metadata": {"managedFields": [{}]}}))
        .await
        .ok();
    assert_eq!(
        owners(&s.merge(&path, json!({"data": {"a": "1"}})).await.ok()),
        json!({})
    );
    assert_eq!(
        s.apply(&path, "me", config_map(json!({"a": "2"})))
            .await
            .code,
        409
    );
    assert_eq!(
        owners(
            &s.apply(&path, "me", config_map(json!({"b": "2"})))
                .await
                .ok()
        ),
        json!({
            "me/Apply": {"f:data": {"f:b": {}}},
            "before-first-apply/Update": {"f:data": {".": {}, "f:a": {}, "f:k": {}}},
        })
    );
}

/// This is how kubectl takes its fields along when it moves to server-side apply.
async fn a_client_may_rewrite_the_entries(s: Subject) {
    let path = s.path("configmaps/a");
    let all = s.path("configmaps?fieldManager=me");
    let created = s.post(&all, config_map(json!({"a": "1", "b": "2"})));
    let mut entries = created.await.ok()["metadata"]["managedFields"].take();
    entries[0]["operation"] = "Apply".into();
    let steps = json!([{"op": "replace", "path": "/metadata/managedFields", "value": entries}]);
    s.json_patch(&path, steps).await.ok();
    let applied = s
        .apply(&path, "me", config_map(json!({"a": "1"})))
        .await
        .ok();
    assert_eq!(applied["data"], json!({"a": "1"}));

    // A client that does not know of the entries leaves them out, and does not lose them by that.
    let replaced = s
        .write(Method::PUT, &path, config_map(json!({"a": "1"})))
        .await;
    assert_eq!(replaced.ok(), applied);
    let emptied = s
        .merge(&path, json!({"metadata": {"managedFields": []}}))
        .await;
    assert_eq!(owners(&emptied.ok()), json!({}));
}

async fn status_is_applied_apart(s: Subject) {
    let (group, path) = s.widgets(&[]).await;
    let (main, status) = (format!("{path}/a"), format!("{path}/a/status"));
    let widget = |n: u32| {
        let (api_version, metadata) = (format!("{group}/v1"), json!({"name": "a"}));
        json!({"apiVersion": api_version, "kind": "Widget", "metadata": metadata, "spec": {"size": n}, "status": {"seen": n}})
    };
    assert_eq!(s.apply(&status, "me", widget(1)).await.code, 404);
    assert_eq!(
        s.apply(&main, "me", widget(1)).await.ok()["status"],
        Value::Null
    );
    let object = s.apply(&status, "me", widget(2)).await.ok();
    assert_eq!(
        (&object["spec"]["size"], &object["status"]["seen"]),
        (&json!(1), &json!(2))
    );
    assert_eq!(
        owners(&object),
        json!({
            "me/Apply": {"f:spec": {".": {}, "f:size": {}}},
            "me/Apply/status": {"f:status": {".": {}, "f:seen": {}}},
        })
    );
}

/// An apply with `stringData` always differs from the stored object, which has only `data`.
async fn a_repeated_apply_keeps_the_version_as_time_passes(s: Subject) {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"a": "b"}});
    let first = s
        .apply(&s.path("secrets/a"), "me", secret.clone())
        .await
        .ok();
    assert_eq!(first["data"], json!({"a": "Yg=="}));
    assert_eq!(
        owners(&first),
        json!({"me/Apply": {"f:stringData": {"f:a": {}}}})
    );
    eventually_async(
        "the server's clock, which counts seconds, has moved",
        async || {
            let probe = s
                .post(&s.path("configmaps?dryRun=All"), config_map(json!({})))
                .await
                .ok();
            probe["metadata"]["creationTimestamp"] != first["metadata"]["creationTimestamp"]
        },
    )
    .await;
    assert_eq!(
        s.apply(&s.path("secrets/a"), "me", secret).await.ok(),
        first
    );
}

async fn a_custom_resource_is_held_to_its_schema(s: Subject) {
    let group = s.install(samples::gadget_definition).await;
    let path = format!("/apis/{group}/v1/namespaces/{}/gadgets", s.namespace);
    let gadget = |spec: &Value| json!({"apiVersion": format!("{group}/v1"), "kind": "Gadget", "metadata": {"name": "a"}, "spec": spec});
    for (spec, created, applied) in [
        (json!({"replicas": "two"}), 422, &[500][..]),
        (json!({"mode": "neither"}), 422, &[422]),
        // Servers differ in the code for an item that has only a part of its key.
        (json!({"routes": [{"to": "a"}]}), 422, &[422, 500]),
        (json!({"tags": ["a", "a"]}), 422, &[500]),
        (json!({"typo": 1}), 201, &[500]),
    ] {
        let answer = s.post(&format!("{path}?dryRun=All"), gadget(&spec)).await;
        assert_eq!(answer.code, created, "{spec}: {}", answer.text);
        let answer = s
            .apply(&format!("{path}/a"), "me&dryRun=All", gadget(&spec))
            .await;
        assert!(applied.contains(&answer.code), "{spec}: {}", answer.text);
    }
    let stored = s.post(
        &path,
        gadget(&json!({"typo": 1, "mode": null, "note": null, "routes": [{"port": 80.0}]})),
    );
    assert_eq!(
        stored.await.ok()["spec"],
        json!({"replicas": 1, "note": null, "routes": [{"port": 80, "scheme": "http"}]})
    );
}

async fn an_apply_that_empties_a_struct_leaves_a_null_and_is_refused(s: Subject) {
    let group = s.install(samples::gadget_definition).await;
    let main = format!("/apis/{group}/v1/namespaces/{}/gadgets/a", s.namespace);
    let gadget =
        json!({"apiVersion": format!("{group}/v1"), "kind": "Gadget", "metadata": {"name": "a"}});
    for (path, part, full) in [
        (main.clone(), "spec", json!({"replicas": 2})),
        (format!("{main}/status"), "status", json!({"seen": 1})),
    ] {
        for (value, is_taken) in [(full, true), (json!({}), false)] {
            let mut config = gadget.clone();
            config[part] = value;
            let answer = s.apply(&path, "me", config).await;
            assert_eq!(answer.code == 422, !is_taken, "{part}: {}", answer.text);
        }
    }
}
