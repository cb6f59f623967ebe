//! Lists, selectors and rights.

use serde_json::{Value, json};

use super::{METADATA, METADATA_LIST, Server, Subject, encoded, names, on_both, version};

on_both!(shared:
    pages_show_the_version_of_the_first,
    an_exact_version_shows_the_past,
    version_zero_ignores_the_limit,
    bad_list_options_are_refused,
    built_in_items_have_no_type,
    custom_lists_put_their_items_first,
    metadata_comes_only_in_the_matching_form,
    selectors_filter,
    what_is_missing_gives_404,
    a_forbidden_request_names_the_right,
);
on_both!(shared_uncached: an_old_continue_token_gives_410);

async fn pages_show_the_version_of_the_first(s: Subject) {
    for name in ["c", "a", "e", "b"] {
        s.config_map(name, json!({})).await;
    }
    let first = s.get(&s.path("configmaps?limit=2")).await.ok();
    assert_eq!(names(&first), ["a", "b"]);
    assert_eq!(first["metadata"]["remainingItemCount"], 2);

    s.delete(&s.path("configmaps/c")).await.ok();
    s.config_map("d", json!({})).await;
    s.merge(&s.path("configmaps/e"), json!({"data": {"k": "new"}}))
        .await
        .ok();

    let token = encoded(first["metadata"]["continue"].as_str().unwrap());
    let rest = s.path(&format!("configmaps?limit=2&continue={token}"));
    let second = s.get(&rest).await.ok();
    assert_eq!(names(&second), ["c", "e"]);
    assert_eq!(second["items"][1]["data"]["k"], "v");
    assert_eq!(version(&second), version(&first));
    assert_eq!(second["metadata"]["continue"], Value::Null);
    assert_eq!(s.get(&format!("{rest}&resourceVersion=5")).await.code, 400);
}

async fn an_exact_version_shows_the_past(s: Subject) {
    let then = version(&s.config_map("old", json!({})).await);
    s.delete(&s.path("configmaps/old")).await.ok();
    s.config_map("new", json!({})).await;
    for exact in ["resourceVersionMatch=Exact", "limit=5"] {
        let past = s.path(&format!("configmaps?resourceVersion={then}&{exact}"));
        let past = s.get(&past).await.ok();
        assert_eq!((names(&past), version(&past)), (vec!["old"], then));
    }
}

async fn version_zero_ignores_the_limit(s: Subject) {
    s.config_map("a", json!({})).await;
    let last = version(&s.config_map("b", json!({})).await);
    // This waits until the server's cache has caught up.
    s.get(&s.path(&format!("configmaps?resourceVersion={last}")))
        .await
        .ok();
    let list = s.get(&s.path("configmaps?limit=1&resourceVersion=0")).await;
    assert_eq!(names(&list.ok()), ["a", "b"]);
}

async fn an_old_continue_token_gives_410(s: Subject) {
    s.config_map("a", json!({})).await;
    s.config_map("b", json!({})).await;
    let first = s.get(&s.path("configmaps?limit=1")).await.ok();
    s.outlive(version(&first)).await;
    let token = encoded(first["metadata"]["continue"].as_str().unwrap());
    let next = s
        .get(&s.path(&format!("configmaps?limit=1&continue={token}")))
        .await;
    assert_eq!(next.refusal(), (410, "Expired"));
}

async fn bad_list_options_are_refused(s: Subject) {
    for (query, refusal) in [
        ("continue=zzz", (400, "BadRequest")),
        ("labelSelector=a%3D%3D%3D", (400, "BadRequest")),
        ("fieldSelector=data.k%3Dv", (400, "BadRequest")),
        ("resourceVersionMatch=Exact", (422, "Invalid")),
        (
            "resourceVersionMatch=Exact&resourceVersion=0",
            (422, "Invalid"),
        ),
        ("watch=1&sendInitialEvents=true", (422, "Invalid")),
        ("resourceVersion=99999999999", (504, "Timeout")),
    ] {
        let answer = s.get(&s.path(&format!("configmaps?{query}"))).await;
        assert_eq!(answer.refusal(), refusal, "{query}");
    }
}

async fn built_in_items_have_no_type(s: Subject) {
    s.config_map("a", json!({})).await;
    let list = s.get(&s.path("configmaps")).await;
    assert!(list.text.find("\"metadata\"") < list.text.find("\"items\""));
    assert_eq!(list.json["kind"], "ConfigMapList");
    let item = list.json["items"][0].as_object().unwrap();
    assert!(item.keys().eq(["data", "metadata"]), "{item:?}");
    assert_eq!(
        s.get(&s.path("configmaps/a")).await.ok()["kind"],
        "ConfigMap"
    );
}

async fn custom_lists_put_their_items_first(s: Subject) {
    let (group, path) = s.widgets(&["a"]).await;
    let list = s.get(&path).await;
    assert!(list.text.find("\"items\"") < list.text.find("\"metadata\""));
    assert_eq!(list.json["metadata"]["continue"], "");
    assert_eq!(list.json["items"][0]["kind"], "Widget");
    assert_eq!(list.json["items"][0]["apiVersion"], format!("{group}/v1"));

    let found = s.get(&format!("/apis/{group}/v1")).await.ok();
    assert_eq!(found["resources"][0]["shortNames"], json!(["wi"]));
    assert_eq!(found["resources"][0]["singularName"], "widget");
    assert_eq!(found["resources"][1]["name"], "widgets/status");
}

async fn metadata_comes_only_in_the_matching_form(s: Subject) {
    s.config_map("a", json!({"app": "web"})).await;
    let (all, one) = (s.path("configmaps"), s.path("configmaps/a"));
    let list = s.get_as(&all, METADATA_LIST).await.ok();
    assert_eq!(list["kind"], "PartialObjectMetadataList");
    for object in [&list["items"][0], &s.get_as(&one, METADATA).await.ok()] {
        assert_eq!(object["kind"], "PartialObjectMetadata");
        assert_eq!(object["apiVersion"], "meta.k8s.io/v1");
        assert_eq!(object["metadata"]["labels"]["app"], "web");
        assert_eq!(object["data"], Value::Null);
    }
    assert_eq!(s.get_as(&all, METADATA).await.code, 406);
    assert_eq!(s.get_as(&one, METADATA_LIST).await.code, 406);
}

async fn selectors_filter(s: Subject) {
    s.config_map("a", json!({"n": "3", "in": s.namespace}))
        .await;
    s.config_map("b", json!({"n": "7"})).await;
    s.config_map("c", json!({"n": ""})).await;
    let here = format!("metadata.namespace!={}", s.namespace);
    for (labels, fields, expected) in [
        ("n>5", "", &["b"][..]),
        ("n in ()", "", &["c"]),
        ("n notin (3)", "metadata.name!=c", &["b"]),
        ("", "metadata.name=b", &["b"]),
        ("", "metadata.name=aa", &[]),
        ("", "metadata.name= b", &[]),
        ("", &here, &[]),
    ] {
        let query = format!(
            "labelSelector={}&fieldSelector={}",
            encoded(labels),
            encoded(fields)
        );
        let list = s.get(&s.path(&format!("configmaps?{query}"))).await.ok();
        assert_eq!(names(&list), expected, "{labels} {fields}");
    }
    let everywhere = format!("/api/v1/configmaps?labelSelector=in%3D{}", s.namespace);
    assert_eq!(names(&s.get(&everywhere).await.ok()), ["a"]);
    let elsewhere = format!("{everywhere}&fieldSelector={}", encoded(&here));
    assert!(names(&s.get(&elsewhere).await.ok()).is_empty());

    for (name, secret_type) in [("plain", ""), ("own", "example.com/own")] {
        let secret = json!({"metadata": {"name": name}, "type": secret_type});
        s.post(&s.path("secrets"), secret).await.ok();
    }
    let opaque = s.get(&s.path("secrets?fieldSelector=type%3DOpaque")).await;
    assert_eq!(names(&opaque.ok()), ["plain"]);

    let widgets = format!("/apis/{}/v1/widgets", s.install_widgets(false).await);
    for path in ["/api/v1/nodes", "/api/v1/namespaces", &widgets] {
        let answer = s
            .get(&format!("{path}?fieldSelector={}", encoded(&here)))
            .await;
        assert_eq!(answer.code, 400, "{path}");
    }
}

async fn what_is_missing_gives_404(s: Subject) {
    for path in [
        &s.path("configmaps/none"),
        &s.path("nodes"),
        "/apis/apps/v1/widgets",
    ] {
        let answer = s.get(path).await;
        assert_eq!(answer.refusal(), (404, "NotFound"), "{path}");
        assert_eq!(
            answer.text.contains(r#""name":"none""#),
            path.ends_with("/none"),
            "{path}"
        );
    }
    for path in [
        "/apis/none.example.com/v1",
        "/apis/none.example.com/v1/widgets",
    ] {
        let answer = s.get(path).await;
        assert_eq!((answer.code, &*answer.text), (404, "404 page not found\n"));
    }
    let nowhere = s.get("/api/v1/namespaces/none/configmaps").await.ok();
    assert!(names(&nowhere).is_empty());
}

async fn a_forbidden_request_names_the_right(mut s: Subject) {
    match &s.server {
        Server::Real(server) => {
            let user = server.user();
            server
                .grant_watch(&user, Some(&s.namespace), &["configmaps"])
                .await;
            s.client = server.client(&user);
        }
        Server::InProcess(server) => server.forbid_kind("secrets"),
    }
    s.get(&s.path("configmaps")).await.ok();
    let answer = s.get(&s.path("secrets?watch=true")).await;
    assert_eq!(answer.refusal(), (403, "Forbidden"));
    let right = r#"cannot watch resource "secrets" in API group "" in the namespace"#;
    assert!(answer.json["message"].as_str().unwrap().contains(right));

    for (resource, allowed) in [("configmaps", true), ("secrets", false)] {
        let asked = json!({"verb": "list", "resource": resource, "namespace": s.namespace});
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let review = s
            .post(path, json!({"spec": {"resourceAttributes": asked}}))
            .await;
        assert_eq!(review.ok()["status"]["allowed"], allowed);
    }
}
