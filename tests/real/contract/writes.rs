//! Creates, updates, patches and deletes.

use http::Method;
use serde_json::{Value, json};

use super::{Subject, names, on_both, version};

on_both!(shared:
    bad_creates_are_refused,
    a_stale_write_conflicts,
    a_write_that_changes_nothing_keeps_the_version,
    an_update_of_a_lease_needs_its_version_and_may_create_it,
    a_dry_run_stores_nothing,
    json_patches_apply_whole_or_not_at_all,
    secrets_and_empty_values_are_normalized,
    status_and_spec_are_written_apart,
    a_delete_answers_with_a_uid,
    finalizers_hold_back_a_delete,
    a_collection_is_deleted_by_selector,
    a_deleted_namespace_waits_to_be_finalized,
);

async fn bad_creates_are_refused(s: Subject) {
    s.config_map("a", json!({})).await;
    let note = |bytes: usize| json!({"name": "big", "annotations": {"k": "x".repeat(bytes - 1)}});
    for (metadata, code) in [
        (json!({"name": "a"}), 409),
        (json!({}), 422),
        (json!({"name": "b", "namespace": "default"}), 400),
        (json!({"name": "b", "labels": 7}), 400),
        (json!({"name": "b", "resourceVersion": "3"}), 500),
        (note(262_145), 422),
        (note(262_144), 201),
        (json!({"generateName": "b-"}), 201),
    ] {
        let answer = s
            .post(&s.path("configmaps"), json!({"metadata": metadata}))
            .await;
        assert_eq!(answer.code, code, "{:.300}", answer.text);
    }
    let homeless = s.post(
        "/api/v1/namespaces/none/configmaps",
        json!({"metadata": {"name": "a"}}),
    );
    assert_eq!(homeless.await.refusal(), (404, "NotFound"));
}

async fn a_stale_write_conflicts(s: Subject) {
    let path = s.path("configmaps/a");
    let mut object = s.config_map("a", json!({})).await;
    object["data"]["k"] = "new".into();
    let updated = s.write(Method::PUT, &path, object.clone()).await.ok();
    assert!(version(&updated) > version(&object));

    let stale = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
    for answer in [
        s.write(Method::PUT, &path, object).await,
        s.write(
            Method::PUT,
            &path,
            json!({"metadata": {"name": "a", "uid": "other"}}),
        )
        .await,
        s.merge(&path, json!({"metadata": stale})).await,
        s.write(Method::DELETE, &path, json!({"preconditions": stale}))
            .await,
        s.write(
            Method::DELETE,
            &path,
            json!({"preconditions": {"uid": "other"}}),
        )
        .await,
    ] {
        assert_eq!(answer.refusal(), (409, "Conflict"), "{}", answer.text);
    }
    let unconditional = s
        .write(Method::PUT, &path, json!({"metadata": {"name": "a"}}))
        .await;
    assert_eq!(
        unconditional.ok()["metadata"]["uid"],
        updated["metadata"]["uid"]
    );
}

async fn a_write_that_changes_nothing_keeps_the_version(s: Subject) {
    let object = s.config_map("a", json!({})).await;
    let path = s.path("configmaps/a");
    assert_eq!(
        s.merge(&path, json!({"data": {"k": "v"}})).await.ok(),
        object
    );
    assert_eq!(
        s.write(Method::PUT, &path, object.clone()).await.ok(),
        object
    );
}

async fn an_update_of_a_lease_needs_its_version_and_may_create_it(s: Subject) {
    let path = format!(
        "/apis/coordination.k8s.io/v1/namespaces/{}/leases/a",
        s.namespace
    );
    let put = async |path: &str, object: &Value| s.write(Method::PUT, path, object.clone()).await;
    let plain = json!({"metadata": {"name": "a"}});
    assert_eq!(put(&s.path("configmaps/a"), &plain).await.code, 404);
    let created = put(&path, &plain).await;
    assert_eq!(created.code, 201);
    assert_eq!(put(&path, &plain).await.code, 422);
    s.delete(&path).await.ok();
    assert_eq!(put(&path, &created.json).await.refusal(), (409, "Conflict"));
}

async fn a_dry_run_stores_nothing(s: Subject) {
    let object = s.config_map("a", json!({})).await;
    let path = s.path("configmaps/a?dryRun=All");
    let changed = s.merge(&path, json!({"data": {"k": "new"}})).await.ok();
    assert_eq!(
        (&changed["data"]["k"], version(&changed)),
        (&json!("new"), version(&object))
    );
    s.delete(&path).await.ok();
    s.post(
        &s.path("configmaps?dryRun=All"),
        json!({"metadata": {"name": "b"}}),
    )
    .await
    .ok();
    assert_eq!(s.get(&s.path("configmaps/a")).await.ok(), object);
    assert_eq!(s.get(&s.path("configmaps/b")).await.code, 404);
}

async fn json_patches_apply_whole_or_not_at_all(s: Subject) {
    s.config_map("a", json!({})).await;
    let path = s.path("configmaps/a");
    let patch = async |expected: &str| {
        let steps = json!([
            {"op": "add", "path": format!("/data/{expected}"), "value": "1"},
            {"op": "test", "path": "/data/k", "value": expected},
        ]);
        let header = ("content-type", "application/json-patch+json");
        s.send(Method::PATCH, &path, header, steps).await
    };
    assert_eq!(patch("wrong").await.code, 422);
    assert_eq!(patch("v").await.ok()["data"], json!({"k": "v", "v": "1"}));
    assert_eq!(
        s.merge(&path, json!({"metadata": {"uid": "other"}}))
            .await
            .code,
        422
    );
}

async fn secrets_and_empty_values_are_normalized(s: Subject) {
    let secret = json!({
        "metadata": {"name": "a", "labels": {}, "finalizers": [], "generateName": ""},
        "data": {"kept": "YQ==", "both": "YQ=="},
        "stringData": {"both": "b"},
    });
    let stored = s.post(&s.path("secrets"), secret).await.ok();
    assert_eq!(stored["data"], json!({"kept": "YQ==", "both": "Yg=="}));
    assert_eq!(
        (&stored["type"], &stored["stringData"]),
        (&json!("Opaque"), &Value::Null)
    );
    let keys = stored["metadata"].as_object().unwrap().keys();
    let keys: Vec<_> = keys.filter(|key| *key != "managedFields").collect();
    assert_eq!(
        keys,
        [
            "creationTimestamp",
            "name",
            "namespace",
            "resourceVersion",
            "uid"
        ]
    );
}

async fn status_and_spec_are_written_apart(s: Subject) {
    let (_, path) = s.widgets(&["a"]).await;
    let (main, status) = (format!("{path}/a"), format!("{path}/a/status"));
    let summary = |o: Value| {
        json!([
            o["spec"]["size"],
            o["status"]["seen"],
            o["metadata"]["generation"]
        ])
    };
    let both = |n: u32| json!({"spec": {"size": n}, "status": {"seen": n}});

    assert_eq!(summary(s.get(&main).await.ok()), json!([1, null, 1]));
    assert_eq!(
        summary(s.merge(&status, both(2)).await.ok()),
        json!([1, 2, 1])
    );
    assert_eq!(
        summary(s.merge(&main, both(3)).await.ok()),
        json!([3, 2, 2])
    );
    let labelled = s
        .merge(&main, json!({"metadata": {"labels": {"a": "b"}}}))
        .await;
    assert_eq!(summary(labelled.json.clone()), json!([3, 2, 2]));

    let mut unversioned = labelled.ok();
    unversioned["metadata"]["resourceVersion"] = "".into();
    assert_eq!(s.write(Method::PUT, &main, unversioned).await.code, 422);
}

async fn a_delete_answers_with_a_uid(s: Subject) {
    let object = s.config_map("a", json!({})).await;
    let status = s.delete(&s.path("configmaps/a")).await.ok();
    assert_eq!(
        (&status["kind"], &status["metadata"]),
        (&json!("Status"), &json!({}))
    );
    assert_eq!(status["details"]["uid"], object["metadata"]["uid"]);
    assert_eq!(s.delete(&s.path("configmaps/a")).await.code, 404);
    let again = s.config_map("a", json!({})).await;
    assert_ne!(again["metadata"]["uid"], object["metadata"]["uid"]);
}

async fn finalizers_hold_back_a_delete(s: Subject) {
    s.config_map("a", json!({})).await;
    let path = s.path("configmaps/a");
    let set = async |all: Value| {
        s.merge(&path, json!({"metadata": {"finalizers": all}}))
            .await
    };
    set(json!(["example.com/a"])).await.ok();
    let waiting = s.delete(&path).await.ok();
    assert!(waiting["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(s.delete(&path).await.ok(), waiting);
    assert_eq!(
        set(json!(["example.com/a", "example.com/b"])).await.code,
        422
    );

    let query = format!(
        "configmaps?watch=true&resourceVersion={}",
        version(&waiting)
    );
    let mut watch = s.watch(&s.path(&query)).await;
    assert_eq!(version(&set(Value::Null).await.ok()), version(&waiting));
    let deleted = watch.expect("DELETED").await;
    assert!(version(&deleted) > version(&waiting));
    assert_eq!(deleted["metadata"]["finalizers"], json!(["example.com/a"]));
}

async fn a_collection_is_deleted_by_selector(s: Subject) {
    s.config_map("a", json!({"old": ""})).await;
    s.config_map("b", json!({})).await;
    assert_eq!(
        names(&s.delete(&s.path("configmaps?labelSelector=old")).await.ok()),
        ["a"]
    );
    assert_eq!(names(&s.get(&s.path("configmaps")).await.ok()), ["b"]);
}

async fn a_deleted_namespace_waits_to_be_finalized(s: Subject) {
    let path = format!("/api/v1/namespaces/{}", s.namespace);
    let mut namespace = s.delete(&path).await.ok();
    assert_eq!(namespace["status"]["phase"], "Terminating");
    assert_eq!(
        namespace["metadata"]["labels"]["kubernetes.io/metadata.name"],
        s.namespace
    );
    namespace["spec"]["finalizers"] = json!([]);
    s.write(Method::PUT, &s.path("finalize"), namespace)
        .await
        .ok();
    assert_eq!(s.get(&path).await.code, 404);
}
