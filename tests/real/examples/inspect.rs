//! `examples/inspect`, but for its commands that write; and `examples/quickstart`.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::{Api, Patch, PatchParams};
use serde_json::{Value, json};

use crate::support::inspect::{Inspect, Watching};
use crate::support::{RealServer, crd, example, unique};

async fn put(server: &RealServer, namespace: &str, name: &str, labels: Value) {
    let object = json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": name, "labels": labels}, "data": {"key": "value"},
    });
    let api = Api::<ConfigMap>::namespaced(server.admin(), namespace);
    api.patch(name, &PatchParams::apply("test"), &Patch::Apply(object))
        .await
        .unwrap();
}

fn key(object: &Value) -> String {
    let field = |name| object["metadata"][name].as_str().unwrap();
    format!("{}/{}", field("namespace"), field("name"))
}

/// The next line but for those of health, in short.
async fn event(watching: &mut Watching) -> String {
    loop {
        let line = watching.line().await;
        match line["type"].as_str().unwrap() {
            "Health" => {}
            "Ready" => return "Ready".into(),
            kind => return format!("{kind} {}", key(&line["object"])),
        }
    }
}

#[test]
fn the_quickstart_needs_no_cluster() {
    let output = example("quickstart").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success());
    for expected in [
        "(from the defaults)",
        "1001 of the server's 2001",
        "in team-7: private",
        "Memory held",
    ] {
        assert!(text.contains(expected), "{text}");
    }
}

#[tokio::test]
async fn plan_list_get_and_stats_show_what_is_cached() {
    let server = RealServer::shared().await;
    let (own, other) = (
        server.namespace("a-own").await,
        server.namespace("b-other").await,
    );
    let ours = unique("controller");
    put(server, &own, "settings", json!({})).await;
    put(
        server,
        &other,
        "copy",
        json!({"managed-by": ours, "tier": "web"}),
    )
    .await;
    put(server, &other, "private", json!({})).await;
    let config = format!(
        "defaults: {{labels: managed-by={ours}}}
namespaces: {{{own}: {{labels: ''}}}}
otherNamespaces: {{metadataOnly: true}}
excludeNamespaces: [kube-system]
kinds: {{cm: }}"
    );
    let inspect = Inspect::new(server, &server.superuser(), &config);

    let plan = inspect.run("plan").await;
    assert!(
        plan.stdout
            .contains(&format!("managed-by={ours}  (from the defaults)")),
        "{plan:?}"
    );

    let all = inspect.run("list ConfigMap").await.json();
    assert_eq!(
        all.iter().map(key).collect::<Vec<_>>(),
        [format!("{own}/settings"), format!("{other}/copy")]
    );
    assert!(
        all.iter()
            .all(|object| object["apiVersion"] == "v1" && object["kind"] == "ConfigMap")
    );
    assert_eq!(
        (&all[0]["data"]["key"], all[1].as_object().unwrap().len()),
        (&json!("value"), 3)
    );
    assert_eq!(
        inspect
            .run(&format!("list configmaps -n {own}"))
            .await
            .json(),
        all[..1]
    );
    assert_eq!(
        inspect.run("list configmaps -l tier=web").await.json(),
        all[1..]
    );

    let get = async |rest: &str| {
        inspect
            .run(&format!("get cm -n {other} {rest}"))
            .await
            .json()
            .remove(0)
    };
    assert_eq!(get("copy").await, all[1]);
    assert_eq!(get("private").await, Value::Null);
    assert_eq!(get("private --live").await["data"]["key"], "value");
    assert_eq!(get("copy --live").await["data"]["key"], "value");
    assert_eq!(get("nothing --live").await, Value::Null);

    let stats = inspect.run("stats").await;
    let total: Vec<_> = stats
        .stdout
        .lines()
        .last()
        .unwrap()
        .split_whitespace()
        .collect();
    assert_eq!(
        (stats.status, &total[..2]),
        (0, &["total", "2"][..]),
        "{stats:?}"
    );

    inspect
        .run("list secrets")
        .await
        .fails(1, "secrets is not cached; the cache has configmaps");
    inspect
        .run("list cm -n kube-system")
        .await
        .fails(1, "is not cached in the namespace \"kube-system\"");
    inspect.run("list cm -l a=b=c").await.fails(2, "selector");
    inspect.run("--resync soon plan").await.fails(2, "soon");
    inspect.file(
        "config.yaml",
        "kinds: {gadgets.example.org: , nodes: {namespaces: [a]}}",
    );
    let both = inspect.run("plan").await;
    both.fails(2, "kinds.gadgets.example.org");
    both.fails(2, "kinds.nodes");
    inspect.file("config.yaml", "kind: {cm: }");
    inspect.run("stats").await.fails(2, "kinds");
}

#[tokio::test]
async fn generated_rights_apply_with_kubectl_and_are_enough() {
    let server = RealServer::shared().await;
    // YAML would read these names as a number and a boolean, unless they are quoted.
    for name in ["123", "no", "y", "1e3"] {
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let (api, patch) = (
            Api::<Namespace>::all(server.admin()),
            Patch::Apply(namespace),
        );
        api.patch(name, &PatchParams::apply("test"), &patch)
            .await
            .unwrap();
    }
    let user = server.user();
    let inspect = Inspect::new(server, &user, "kinds: {secrets: , nodes: }")
        .env("WATCH_NAMESPACE", " 123, no,y,1e3,no,");
    inspect
        .run("--timeout 1s list secrets -n no")
        .await
        .fails(1, "list and watch secrets in the namespace no");

    let rbac = inspect.run(&format!("rbac --user {}", user.name)).await;
    assert_eq!(rbac.stdout.matches("\nkind: Role\n").count(), 4, "{rbac:?}");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &rbac.stdout).unwrap();
    let applied = server
        .kubectl()
        .args(["apply", "-f"])
        .arg(file.path())
        .output()
        .unwrap();
    assert!(applied.status.success(), "{applied:?}");
    assert_eq!(inspect.run("stats").await.status, 0);

    let account = inspect.run("rbac --service-account tools/cache").await;
    assert!(
        account.stdout.contains("kind: ServiceAccount"),
        "{account:?}"
    );
    inspect
        .run("rbac --service-account cache")
        .await
        .fails(2, "NAMESPACE/NAME");
    inspect
        .env("WATCH_NAMESPACE", ",")
        .run("plan")
        .await
        .fails(2, "WATCH_NAMESPACE");
}

#[tokio::test]
async fn each_grantee_and_namespace_of_leases_gets_a_flow_schema_of_its_own() {
    let server = RealServer::shared().await;
    let inspect = Inspect::new(server, &server.user(), "kinds: [nodes]");
    let (file, mut names) = (
        tempfile::NamedTempFile::new().unwrap(),
        std::collections::BTreeSet::new(),
    );
    let long = format!("--user {}", "Ж".repeat(120));
    for (grantee, namespace) in [
        ("--service-account team-a/op", "default"),
        ("--service-account team/a-op", "default"),
        ("--service-account team/a-op", "kube-public"),
        (&long, "default"),
    ] {
        let rbac = inspect
            .run(&format!(
                "rbac {grantee} --leader-elect {namespace}/lock --flow-schema"
            ))
            .await;
        std::fs::write(&file, rbac.stdout.split("---\n").nth(1).unwrap()).unwrap();
        let mut create = server.kubectl();
        let created = create
            .args(["create", "--dry-run=server", "-o", "name", "-f"])
            .arg(file.path())
            .output()
            .unwrap();
        assert!(created.stdout.starts_with(b"flowschema"), "{created:?}");
        assert!(names.insert(created.stdout));
    }
    inspect
        .run("rbac --user a --flow-schema")
        .await
        .fails(2, "--leader-elect");
}

#[tokio::test]
async fn watch_prints_events_and_follows_signals() {
    let server = RealServer::shared().await;
    let (a, b) = (server.namespace("a").await, server.namespace("b").await);
    put(server, &a, "one", json!({})).await;
    put(server, &b, "two", json!({})).await;
    let config = |namespace: &str| format!("namespaces: [{namespace}]\nkinds: {{configmaps: }}");
    let user = server.superuser();
    let inspect = Inspect::new(server, &user, &config(&a));
    let mut watching = inspect.watch("watch configmaps");
    assert_eq!(event(&mut watching).await, format!("Added {a}/one"));
    assert_eq!(event(&mut watching).await, "Ready");

    let lists = || {
        server
            .audit(&user)
            .iter()
            .filter(|event| event.resource == "configmaps")
            .count()
    };
    let before = lists();
    watching.signal("USR1");
    watching.says("Relisted").await;
    assert!(lists() > before);

    inspect.file("config.yaml", "namespaces: []\nkinds: {configmaps: }");
    watching.signal("HUP");
    watching.says("the config stays as it was").await;
    put(server, &a, "one", json!({"changed": "yes"})).await;
    assert_eq!(event(&mut watching).await, format!("Updated {a}/one"));

    inspect.file("config.yaml", config(&b));
    watching.signal("HUP");
    assert_eq!(event(&mut watching).await, format!("Dropped {a}/one"));
    assert_eq!(event(&mut watching).await, format!("Added {b}/two"));
    Api::<ConfigMap>::namespaced(server.admin(), &b)
        .delete("two", &Default::default())
        .await
        .unwrap();
    assert_eq!(event(&mut watching).await, format!("Deleted {b}/two"));
    assert_eq!(watching.end_with("TERM").await, Some(0));

    inspect.file("config.yaml", config(&a));
    let inspect = inspect.env("KUBE_CACHE_RESYNC", "1h");
    let mut watching = inspect.watch("--resync 1s watch configmaps");
    while event(&mut watching).await != format!("Resync {a}/one") {}
    assert_eq!(watching.end_with("INT").await, Some(0));
}

#[tokio::test]
async fn watch_reports_health_and_goes_on() {
    let server = RealServer::shared().await;
    let (open, closed) = (
        server.namespace("open").await,
        server.namespace("closed").await,
    );
    put(server, &open, "one", json!({})).await;
    let user = server.user();
    server
        .grant_watch(&user, Some(&open), &["configmaps"])
        .await;
    let group = format!("{}.example.com", unique("inspect"));
    let config = format!(
        "namespaces: [{open}, {closed}]\nkinds: {{cm: , widgets.{group}: {{optional: true}}}}"
    );
    let inspect = Inspect::new(server, &user, &config);

    let mut watching = inspect.watch("watch cm --quiet");
    let mut states = Vec::new();
    loop {
        let line = watching.line().await;
        if line == json!({"type": "Ready"}) {
            break;
        }
        assert_eq!(line["type"], "Health");
        assert_eq!(
            line["state"] == "failed",
            line["reason"].as_str().unwrap().contains("403")
        );
        states.push(json!([line["namespace"], line["state"]]));
    }
    assert!(
        states.contains(&json!([open, "ready"])) && states.contains(&json!([closed, "failed"]))
    );
    assert_eq!(
        inspect
            .run(&format!("list cm -n {open}"))
            .await
            .json()
            .len(),
        1
    );
    server
        .grant_watch(&user, Some(&closed), &["configmaps"])
        .await;
    let line = watching.line().await;
    assert_eq!(
        json!([line["namespace"], line["state"]]),
        json!([closed, "ready"])
    );

    let inspect = Inspect::new(server, &server.superuser(), &config);
    inspect
        .run("list widgets")
        .await
        .fails(1, "is not installed");
    let mut watching = inspect.watch(&format!("watch widgets.{group}"));
    let line = watching.line().await;
    assert_eq!(
        json!([line["namespace"], line["state"]]),
        json!([null, "waiting"])
    );
    assert_eq!(watching.line().await["type"], "Ready");
    let widgets = server.install_crd(&crd(&group, "Widget", true)).await;
    while watching.line().await["state"] != "ready" {}
    server.remove_crd(&widgets).await;
    while watching.line().await["state"] != "waiting" {}
}

#[tokio::test]
async fn tree_prints_what_an_object_owns_and_says_where_there_may_be_more() {
    let server = RealServer::shared().await;
    let (user, namespace) = (server.user(), server.namespace("tree").await);
    crate::support::owned::create_workload(&server.admin(), &namespace, "web").await;
    server
        .grant_watch(
            &user,
            Some(&namespace),
            &["pods", "deployments.apps", "replicasets.apps"],
        )
        .await;
    let tree = async |kinds: &str, name: &str| {
        let inspect = Inspect::new(
            server,
            &user,
            &format!("{{kinds: {kinds}, namespaces: [{namespace}]}}"),
        );
        inspect
            .run(&format!("tree deploy {name} -n {namespace}"))
            .await
    };
    let run = tree("['*.apps', pods]", "web").await;
    assert_eq!(
        (run.status, &*run.stdout),
        (0, "Deployment web\n  ReplicaSet web-1\n    Pod web-1-x\n")
    );
    assert!(
        run.stderr
            .contains("there may be more: not synced: statefulsets.apps"),
        "{run:?}"
    );
    tree("['*.apps']", "missing").await.fails(1, "absent");
    tree("[deploy, secrets]", "web").await.fails(1, "secrets");
}
