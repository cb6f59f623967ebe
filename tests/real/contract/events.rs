//! Events, in both groups.

use serde_json::{Value, json};

use super::{Subject, names, on_both};

on_both!(shared: both_groups_serve_the_same_events, bad_events_are_refused);

impl Subject {
    fn events(&self) -> String {
        format!(
            "/apis/events.k8s.io/v1/namespaces/{}/events",
            self.namespace
        )
    }

    fn event(&self, name: &str) -> Value {
        json!({
            "metadata": {"name": name},
            "eventTime": "2025-01-01T00:00:00.000000Z",
            "reportingController": "example.com/operator",
            "reportingInstance": "one",
            "action": "Reconcile",
            "reason": "Done",
            "note": "It is done.",
            "type": "Normal",
            "regarding": {"kind": "ConfigMap", "namespace": self.namespace, "name": name},
        })
    }
}

async fn both_groups_serve_the_same_events(s: Subject) {
    let mut watch = s.watch(&s.path("events?watch=1&resourceVersion=0")).await;
    s.post(&s.events(), s.event("a")).await.ok();
    let old = watch.expect("ADDED").await;
    assert_eq!(
        json!([
            old["apiVersion"],
            old["message"],
            old["involvedObject"]["name"],
            old["reportingComponent"],
            old["note"]
        ]),
        json!(["v1", "It is done.", "a", "example.com/operator", null])
    );

    let about = json!({"namespace": s.namespace, "name": "b"});
    let old =
        json!({"metadata": {"name": "b"}, "involvedObject": about, "message": "Old.", "count": 2});
    s.post(&s.path("events"), old).await.ok();
    let list = s
        .get(&format!("{}?fieldSelector=regarding.name%3Db", s.events()))
        .await
        .ok();
    assert_eq!(names(&list), ["b"]);
    let new = &list["items"][0];
    assert_eq!(
        json!([new["note"], new["regarding"], new["deprecatedCount"]]),
        json!(["Old.", about, 2])
    );
    let list = s
        .get(&s.path("events?fieldSelector=involvedObject.name%3Da"))
        .await;
    assert_eq!(names(&list.ok()), ["a"]);

    s.delete(&format!("{}/b", s.events())).await.ok();
    assert_eq!(s.get(&s.path("events/b")).await.code, 404);
}

async fn bad_events_are_refused(s: Subject) {
    for (field, value) in [
        ("eventTime", Value::Null),
        ("action", json!("")),
        ("reason", json!("r".repeat(129))),
        ("reportingInstance", Value::Null),
        ("reportingController", Value::Null),
        ("note", json!("n".repeat(1025))),
        ("type", json!("Odd")),
    ] {
        let mut event = s.event("a");
        event[field] = value;
        assert_eq!(s.post(&s.events(), event).await.code, 422, "{field}");
    }
    s.post(&s.events(), s.event("a")).await.ok();
    assert_eq!(
        s.merge(&format!("{}/a", s.events()), json!({"note": "Other."}))
            .await
            .code,
        422
    );
}
