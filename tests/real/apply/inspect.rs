//! The commands `apply` and `changes` of `examples/inspect`.

use serde_json::{Value, json};

use super::applier::NONE;
use super::objects::{ME, install_gadgets};
use super::samples::config_map;
use super::trial::Trial;
use crate::support::{RealServer, crd, inspect::Inspect};

const MANIFEST: &str = "\
# Two kinds that are cached, and one that is not.
apiVersion: v1
kind: ConfigMap
metadata: {name: NAME, namespace: SPACE, labels: {version: 1.10}}
data: {key: ours, size: 1Gi}
---
apiVersion: v1
kind: Secret
metadata: {name: NAME, namespace: SPACE}
stringData: {pin: 0123}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: SPACE}
";

fn inspect(trial: &Trial, rule: &str) -> Inspect {
    let config = format!(
        "namespaces: {{{}: {rule}}}\nkinds: {{cm: , secrets: }}",
        trial.namespace
    );
    let inspect = Inspect::new(trial.server, &trial.user, &config);
    let name = trial.object["metadata"]["name"].as_str().unwrap();
    inspect.file(
        "all.yaml",
        MANIFEST
            .replace("NAME", name)
            .replace("SPACE", &trial.namespace),
    );
    inspect
}

/// The last word of each line, and the warnings.
async fn apply(inspect: &Inspect, options: &str) -> (String, String) {
    let run = inspect
        .run(&format!("apply -f all.yaml --manager {ME} {options}"))
        .await;
    assert_eq!(run.status, 0, "{run:?}");
    let words = run
        .stdout
        .lines()
        .filter_map(|line| line.rsplit(' ').next());
    (words.collect::<Vec<_>>().join(" "), run.stderr)
}

#[tokio::test]
async fn apply_writes_only_what_changed() {
    let mut trial = Trial::new(config_map()).await;
    let inspect = inspect(&trial, "{}");
    let unchanged = ("unchanged unchanged unchanged".to_owned(), String::new());
    assert_eq!(apply(&inspect, "").await.0, "created created created");
    assert_eq!(trial.requests(), ["patch", "patch", "get", "patch"]);
    assert_eq!(apply(&inspect, "").await, unchanged);
    assert_eq!(trial.requests(), ["get"]);

    trial
        .remote
        .merge("other", json!({"data": {"key": "theirs", "size": "2Gi"}}))
        .await;
    for options in [
        "--ignore /data/key --grow-only /data/size",
        "--ignore-manager other",
    ] {
        assert_eq!(apply(&inspect, options).await, unchanged);
    }
    let (words, warnings) = apply(&inspect, "--ignore /data/kye").await;
    assert_eq!(words, "patched unchanged unchanged");
    assert_eq!(
        warnings,
        "warning: the ignored path /data/kye matches nothing\n"
    );
    assert_eq!(trial.remote.get().await["data"]["key"], "ours");
}

#[tokio::test]
async fn apply_names_what_is_wrong() {
    let mut trial = Trial::new(config_map()).await;
    let inspect = inspect(&trial, "{}");
    let good = trial.object.to_string();
    inspect.file(
        "nameless.yaml",
        format!("{good}\n---\nkind: ConfigMap\napiVersion: v1"),
    );
    for (arguments, words) in [
        ("-f missing.yaml", "missing.yaml"),
        ("-f nameless.yaml", "object 2 needs"),
        ("-f all.yaml --ignore data", "must start with `/`"),
    ] {
        inspect
            .run(&format!("apply --manager {ME} {arguments}"))
            .await
            .fails(2, words);
    }
    assert_eq!(trial.requests(), NONE);

    let (unknown, refused) = (trial.with("/kind", "Nothing"), trial.with("/data/a b", ""));
    inspect.file(
        "mixed.yaml",
        format!("{unknown}\n---\n{refused}\n---\n{good}"),
    );
    let run = inspect
        .run(&format!("apply --manager {ME} -f mixed.yaml"))
        .await;
    run.fails(1, r#"no kind "Nothing" in v1"#);
    run.fails(1, "a valid config key");
    assert!(run.stdout.ends_with(" created\n") && run.stdout.lines().count() == 1);
}

#[tokio::test]
async fn apply_waits_for_a_kind_that_the_file_defines() {
    let trial = Trial::new(config_map()).await;
    let inspect = inspect(&trial, "{}");
    let group = format!("{}.example.com", trial.namespace);
    let thing =
        json!({"apiVersion": format!("{group}/v1"), "kind": "Thing", "metadata": {"name": "a"}});
    inspect.file(
        "all.yaml",
        json!([crd(&group, "Thing", true), thing]).to_string(),
    );
    assert_eq!(apply(&inspect, "").await.0, "created created");
}

#[tokio::test]
async fn apply_says_what_it_leaves_out_and_asks_for_a_key() {
    let gadgets = install_gadgets(RealServer::shared().await).await;
    let rules = json!([{"path": "shop", "backend": "a", "weight": 100}]);
    let trial =
        Trial::new(json!({"apiVersion": gadgets, "kind": "Gadget", "spec": {"rules": rules}}))
            .await;
    let theirs = trial.with("/spec/rules/0/weight", 5);
    trial.remote.apply("other", &theirs).await.unwrap();
    let inspect = inspect(&trial, "{}");
    let mut desired = trial.with("/spec/rules/0/backend", "b");
    desired["spec"]["size"] = "first".into();
    inspect.file("all.yaml", desired.to_string());

    let run = async |options| {
        inspect
            .run(&format!("apply -f all.yaml --manager {ME} {options}"))
            .await
    };
    run("").await.fails(1, "exists and is not ours");
    run("--if-absent /spec/sise")
        .await
        .fails(2, "/spec/sise matches nothing");
    run("--ignore /spec/rules/*/weight")
        .await
        .fails(2, "--list-key /spec/rules=FIELD");
    let (_, warnings) = apply(&inspect, "--ignore-manager other").await;
    assert!(warnings.contains("/spec/rules was not sent"), "{warnings}");

    desired["spec"]["size"] = "second".into();
    inspect.file("all.yaml", desired.to_string());
    let options =
        "--ignore /spec/rules/*/weight --list-key /spec/rules=path --if-absent /spec/size";
    assert_eq!(apply(&inspect, options).await.0, "patched");
    let rule = json!({"path": "shop", "backend": "b", "weight": 5, "method": "GET"});
    let spec = json!({"replicas": 1, "size": "first", "rules": [rule]});
    assert_eq!(trial.remote.get().await["spec"], spec);
}

fn line(trial: &Trial, change: &str) -> [Value; 1] {
    [
        json!({"namespace": trial.namespace, "name": trial.object["metadata"]["name"], "change": change}),
    ]
}

#[tokio::test]
async fn changes_are_listed_once() {
    for (storage, rule) in [
        ("digest", "{}"),
        ("compressed", "{}"),
        ("digest", "{metadataOnly: true}"),
    ] {
        let trial = Trial::new(config_map()).await;
        trial.remote.apply(ME, &trial.object).await.unwrap();
        let inspect = inspect(&trial, rule);
        let command = format!("changes cm --storage {storage}");
        assert_eq!(inspect.run(&command).await.json(), line(&trial, "created"));
        assert_eq!(inspect.run(&command).await.json(), NONE);
        trial
            .remote
            .merge("other", json!({"data": {"key": "theirs"}}))
            .await;
        assert_eq!(inspect.run(&command).await.json(), line(&trial, "updated"));

        let damage = json!({"metadata": {"annotations": {"kube-cache/last-handled": "?"}}});
        trial.remote.merge("other", damage).await;
        let run = inspect.run(&command).await;
        assert_eq!(run.json(), line(&trial, "updated"));
        assert!(run.stderr.contains("damaged"), "{run:?}");
    }
}

#[tokio::test]
async fn changes_of_secrets_need_a_key() {
    let trial = Trial::new(json!({"apiVersion": "v1", "kind": "Secret"})).await;
    trial.remote.apply(ME, &trial.object).await.unwrap();
    let inspect = inspect(&trial, "{}");
    let run = async |options| {
        inspect
            .run(&format!("changes secrets --storage digest {options}"))
            .await
    };
    inspect.file("empty", "");
    inspect.file("key", [0xff, 0, 1]);
    run("").await.fails(2, "--key-file");
    run("--key-file empty").await.fails(2, "empty");
    assert_eq!(run("--key-file key").await.json(), line(&trial, "created"));
    assert_eq!(run("--key-file key").await.json(), NONE);
}
