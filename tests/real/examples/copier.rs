//! `examples/copier`, with no more rights than it says that it needs.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::{Api, Patch, PatchParams};
use serde_json::{Value, json};

use crate::support::{
    AuditEvent, RealServer, eventually, eventually_async, example,
    inspect::Watching,
    objects::{config_map, write},
    policy_rule, unique,
};

const COPY: &str = "copy-of-settings";

#[tokio::test]
async fn the_copier_makes_repairs_and_removes_copies_and_leaves_other_objects_alone() {
    let server = RealServer::shared().await;
    let (user, group) = (server.user(), unique("group"));
    let rules = [
        policy_rule("namespaces", &["list", "watch"]),
        policy_rule(
            "configmaps",
            &["list", "watch", "get", "create", "patch", "delete"],
        ),
    ];
    server.grant(&user, None, &rules).await;
    let own = server.namespace("copier").await;
    let (first, second) = (server.namespace("a").await, server.namespace("b").await);

    let api = |namespace: &str| Api::<ConfigMap>::namespaced(server.admin(), namespace);
    let params = PatchParams::default();
    let edit = async |namespace: &str, name: &str, patch: Value| {
        api(namespace)
            .patch(name, &params, &Patch::Merge(patch))
            .await
            .unwrap();
    };
    let delete = async |namespace: &str, name: &str| {
        api(namespace)
            .delete(name, &Default::default())
            .await
            .unwrap();
    };
    let set_group = async |namespace: &str, group: Option<&str>| {
        let patch = Patch::Merge(json!({"metadata": {"labels": {"group": group}}}));
        Api::<Namespace>::all(server.admin())
            .patch(namespace, &params, &patch)
            .await
            .unwrap();
    };
    // The data of the labelled copy becomes this; null for no copy.
    let becomes = async |namespace: &str, name: &str, data: Value| {
        let what = format!("{namespace}/{name} becomes {data}");
        eventually_async(&what, async || {
            match api(namespace).get_opt(name).await.unwrap() {
                None => data.is_null(),
                Some(copy) => {
                    json!(copy.data) == data
                        && json!(copy.metadata.labels)["copier.example.com/from"] == own
                }
            }
        })
        .await;
    };
    let start = || {
        let mut command = tokio::process::Command::from(example("copier"));
        command.env("KUBECONFIG", server.kubeconfig(&user));
        Watching::spawn(command.args(["--namespace", &own]))
    };
    let audit = |keep: fn(&AuditEvent) -> bool| {
        let events = server.audit(&user).into_iter().filter(keep);
        let describe =
            |e: AuditEvent| format!("{} {} {}/{}", e.verb, e.resource, e.namespace, e.name);
        events.map(describe).collect::<Vec<_>>()
    };

    let blue = json!({"colour": "blue", "size": "large"});
    let to = |selector: &str| json!({"copier.example.com/to": selector});
    for name in ["settings", "extra"] {
        let metadata = json!({"name": name, "annotations": to(&format!("group={group}"))});
        let source = serde_json::from_value(json!({"metadata": metadata, "data": blue})).unwrap();
        api(&own)
            .create(&Default::default(), &source)
            .await
            .unwrap();
    }
    set_group(&first, Some(&group)).await;
    let mut copier = start();
    copier.says("made a copy").await;
    becomes(&first, COPY, blue.clone()).await;
    becomes(&second, COPY, Value::Null).await;

    let red = json!({"colour": "red"});
    edit(
        &own,
        "settings",
        json!({"data": {"colour": "red", "size": null}}),
    )
    .await;
    becomes(&first, COPY, red.clone()).await;
    set_group(&second, Some(&group)).await;
    becomes(&second, COPY, red.clone()).await;

    for damage in [
        json!({"data": {"colour": "green"}}),
        json!({"metadata": {"labels": null}}),
    ] {
        edit(&first, COPY, damage).await;
        becomes(&first, COPY, red.clone()).await;
    }
    delete(&first, COPY).await;
    becomes(&first, COPY, red.clone()).await;

    set_group(&second, None).await;
    becomes(&second, COPY, Value::Null).await;
    becomes(&second, "copy-of-extra", Value::Null).await;
    edit(
        &own,
        "settings",
        json!({"metadata": {"annotations": to("group in (")}}),
    )
    .await;
    copier.says("leaving its copies as they are").await;
    edit(
        &own,
        "settings",
        json!({"metadata": {"annotations": to(&format!("group={group}"))}}),
    )
    .await;

    let third = server.namespace("c").await;
    let theirs = write(
        &server.admin(),
        &config_map(&format!("{third}/{COPY}"), "", "theirs"),
    )
    .await;
    set_group(&third, Some(&group)).await;
    copier.says("is not ours").await;
    becomes(&third, "copy-of-extra", blue.clone()).await;
    set_group(&third, None).await;
    becomes(&third, "copy-of-extra", Value::Null).await;
    assert_eq!(api(&third).get(COPY).await.unwrap(), theirs);

    let mut watches = audit(AuditEvent::is_open_watch);
    watches.sort();
    let own_watch = format!("watch configmaps {own}/");
    assert_eq!(
        watches,
        ["watch configmaps /", &own_watch, "watch namespaces /"]
    );
    assert_eq!(copier.end_with("TERM").await, Some(0));
    let of_settings = audit(|e| e.verb == "delete" && e.name == COPY);
    assert_eq!(of_settings, [format!("delete configmaps {second}/{COPY}")]);

    // After a restart it reads only its watches, and writes only what changed while it was down.
    let gets = || audit(|e| e.verb == "get" && !e.resource.is_empty());
    let earlier_gets = gets();
    let earlier_writes = audit(AuditEvent::is_write).len();
    delete(&own, "extra").await;
    let copier = start();
    becomes(&first, "copy-of-extra", Value::Null).await;
    assert_eq!(copier.end_with("INT").await, Some(0));
    eventually("its watches end", || {
        audit(AuditEvent::is_open_watch).is_empty()
    })
    .await;
    assert_eq!(
        audit(AuditEvent::is_write)[earlier_writes..],
        [format!("delete configmaps {first}/copy-of-extra")]
    );
    assert_eq!(gets(), earlier_gets);
}
