//! The same config gives the same objects here and in controller-runtime, apart from the
//! differences that `docs/controller-runtime.md` lists, each of which is pinned below.
//!
//! These need Go: `cargo test --test real controller_runtime -- --ignored`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use fastrand::Rng;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Secret};
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};
use kube_cache::{Builder, Config};
use serde_json::{Value, from_value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::sync::OnceCell;

use crate::support::{RealServer, within};

const NAMESPACED: [&str; 2] = ["configmaps", "secrets"];
/// Other tests' objects are on the server too, and come and go.
const PREFIX: &str = "differential-";

/// Each setting that both caches have, and the values to try.
fn settings() -> [(&'static str, Vec<Value>); 3] {
    let labels = [
        "",
        "size=1",
        "size!=1",
        "size in (1,2)",
        "size notin (2),odd",
        "!odd",
        "size>1",
    ];
    let fields = [
        "",
        "metadata.name!=differential-1",
        "metadata.name=differential-2",
    ];
    let strip = ["a", "b"].map(|key| json!([format!("/metadata/annotations/{key}")]));
    [
        ("labels", labels.map(Value::from).into()),
        ("fields", fields.map(Value::from).into()),
        ("strip", strip.into_iter().chain([json!([])]).collect()),
    ]
}

struct Cluster {
    server: &'static RealServer,
    namespaces: Vec<String>,
    go_program: PathBuf,
}

async fn cluster() -> &'static Cluster {
    static CLUSTER: OnceCell<Cluster> = OnceCell::const_new();
    CLUSTER.get_or_init(Cluster::load).await
}

impl Cluster {
    async fn load() -> Self {
        let go_program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("controller-runtime");
        let mut build = Command::new("go");
        build.args(["build", "-o"]).arg(&go_program);
        build.current_dir(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/benches/controller-runtime"
        ));
        assert!(build.status().await.expect("this test needs Go").success());

        let server = RealServer::shared().await;
        let mut namespaces = Vec::new();
        let mut apis = vec![Api::<DynamicObject>::all_with(
            server.admin(),
            &ApiResource::erase::<Node>(&()),
        )];
        for _ in 0..4 {
            let namespace = server.namespace("differential").await;
            for kind in [
                ApiResource::erase::<ConfigMap>(&()),
                ApiResource::erase::<Secret>(&()),
            ] {
                apis.push(Api::namespaced_with(server.admin(), &namespace, &kind));
            }
            namespaces.push(namespace);
        }
        for api in apis {
            // One object for each mix of the two labels.
            for number in 0..6 {
                let size = (number % 3 > 0).then(|| ("size", (number % 3).to_string()));
                let odd = (number % 2 == 1).then(|| ("odd", String::new()));
                let labels: Value = size.into_iter().chain(odd).collect();
                let metadata = json!({"name": format!("{PREFIX}{number}"), "labels": labels, "annotations": {"a": "", "b": ""}});
                let object = from_value(json!({"metadata": metadata})).unwrap();
                api.create(&Default::default(), &object).await.unwrap();
            }
        }
        Self {
            server,
            namespaces,
            go_program,
        }
    }

    /// A line for each object that we hold: its kind, namespace, name and annotation keys.
    async fn ours(&self, config: &Value) -> BTreeSet<String> {
        let builder = Builder::from(from_value::<Config>(config.clone()).unwrap());
        let cache = builder.start(self.server.admin()).await.unwrap();
        within("the cache is ready", cache.ready()).await.unwrap();
        let mut lines = Vec::new();
        for kind in config["kinds"].as_object().unwrap().keys() {
            for object in cache.dynamic(kind.as_str()).unwrap().list().unwrap() {
                let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
                let keys: Vec<_> = object.annotations().keys().cloned().collect();
                lines.push(format!("{kind} {namespace}/{name} [{}]", keys.join(",")));
            }
        }
        of_this_test(lines)
    }

    fn peer(&self) -> Peer {
        let mut command = Command::new(&self.go_program);
        command
            .arg("holdings")
            .arg(self.server.kubeconfig(&self.server.superuser()));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Peer {
            answers: BufReader::new(child.stdout.take().unwrap()).lines(),
            child,
        }
    }

    /// The numbers of the ConfigMaps in the first namespace that we hold, and that it holds.
    async fn numbers(&self, config: Value) -> [String; 2] {
        let start = format!("configmaps {}/{PREFIX}", self.namespaces[0]);
        [self.ours(&config).await, self.peer().holds(&config).await].map(|lines| {
            lines
                .iter()
                .filter_map(|line| line.strip_prefix(&start)?.chars().next())
                .collect()
        })
    }
}

struct Peer {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Peer {
    async fn holds(&mut self, config: &Value) -> BTreeSet<String> {
        let input = self.child.stdin.as_mut().unwrap();
        input
            .write_all(format!("{config}\n").as_bytes())
            .await
            .unwrap();
        let answer = self.answers.next_line().await.unwrap();
        let answer = answer.unwrap_or_else(|| panic!("controller-runtime failed on {config}"));
        of_this_test(serde_json::from_str(&answer).unwrap())
    }
}

fn of_this_test(mut lines: Vec<String>) -> BTreeSet<String> {
    lines.retain(|line| line.contains(&format!("/{PREFIX}")));
    let unique: BTreeSet<_> = lines.iter().cloned().collect();
    assert_eq!(
        unique.len(),
        lines.len(),
        "an object is held twice: {lines:#?}"
    );
    unique
}

fn random_rule(rng: &mut Rng) -> Value {
    let chosen = settings().map(|(setting, values)| {
        (rng.u8(..3) == 0).then(|| (setting, rng.choice(values).unwrap()))
    });
    chosen.into_iter().flatten().collect()
}

fn add_coverage(level: &mut Value, rng: &mut Rng, namespaces: &[String]) {
    if rng.u8(..4) == 0 {
        return;
    }
    for namespace in namespaces {
        if rng.u8(..3) == 0 {
            level["namespaces"][namespace] = random_rule(rng);
        }
    }
    if rng.bool() {
        level["otherNamespaces"] = random_rule(rng);
    }
}

fn random_config(rng: &mut Rng, namespaces: &[String]) -> Value {
    let mut config = json!({"defaults": random_rule(rng), "kinds": {"nodes": random_rule(rng)}});
    add_coverage(&mut config, rng, namespaces);
    for name in NAMESPACED {
        let mut kind = random_rule(rng);
        add_coverage(&mut kind, rng, namespaces);
        for (setting, values) in settings() {
            avoid_known_differences(&config, &mut kind, setting, &rng.choice(values).unwrap());
        }
        config["kinds"][name] = kind;
    }
    config
}

/// Edits the kind, as little as it can, so that no pinned difference decides this setting.
fn avoid_known_differences(cache: &Value, kind: &mut Value, setting: &str, value: &Value) {
    let named = |level: &Value| level["namespaces"].as_object().cloned().unwrap_or_default();
    let catch_all = &cache["otherNamespaces"][setting];
    if kind["namespaces"].is_null() && kind["otherNamespaces"].is_null() {
        if !catch_all.is_null() || named(cache).values().any(|rule| !rule[setting].is_null()) {
            kind.as_object_mut().unwrap().remove(setting);
        }
    } else if kind[setting].is_null() {
        for namespace in named(kind).keys() {
            if cache["namespaces"][namespace].is_null() && !catch_all.is_null() {
                kind["namespaces"][namespace][setting] = value.clone();
            }
        }
        for (namespace, rule) in named(cache) {
            let is_caught =
                kind["namespaces"][&namespace].is_null() && !kind["otherNamespaces"].is_null();
            if is_caught && rule[setting] != *catch_all {
                kind["otherNamespaces"][setting] = value.clone();
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs Go, to build benches/controller-runtime"]
async fn random_configs_hold_the_same_objects() {
    const SEEDS: u64 = 100;
    let cluster = cluster().await;
    let mut peer = cluster.peer();
    let mut outcomes = BTreeSet::new();
    for seed in 0..SEEDS {
        let config = random_config(&mut Rng::with_seed(seed), &cluster.namespaces);
        let (ours, theirs) = tokio::join!(cluster.ours(&config), peer.holds(&config));
        let [only_ours, only_theirs] = [&ours - &theirs, &theirs - &ours];
        assert!(
            ours == theirs,
            "seed {seed}: {config:#}\nonly ours: {only_ours:#?}\nonly theirs: {only_theirs:#?}"
        );
        outcomes.insert(ours);
    }
    assert!(
        outcomes.len() as u64 > SEEDS * 8 / 10,
        "the configs hardly differ"
    );
}

#[tokio::test]
#[ignore = "needs Go, to build benches/controller-runtime"]
async fn a_kind_without_namespaces_beats_the_namespace_only_here() {
    let cluster = cluster().await;
    let config = json!({
        "namespaces": {&cluster.namespaces[0]: {"labels": "size=1"}},
        "kinds": {"configmaps": {"labels": "size=2"}},
    });
    assert_eq!(cluster.numbers(config).await, ["25", "14"]);
}

#[tokio::test]
#[ignore = "needs Go, to build benches/controller-runtime"]
async fn a_namespace_that_a_kind_names_inherits_from_the_catch_all_only_here() {
    let cluster = cluster().await;
    let config = json!({
        "otherNamespaces": {"labels": "size=1"},
        "kinds": {"configmaps": {"namespaces": {&cluster.namespaces[0]: {}}}},
    });
    assert_eq!(cluster.numbers(config).await, ["14", "012345"]);
}

#[tokio::test]
#[ignore = "needs Go, to build benches/controller-runtime"]
async fn a_named_namespace_keeps_its_rule_under_a_kinds_catch_all_only_here() {
    let cluster = cluster().await;
    let config = json!({
        "namespaces": {&cluster.namespaces[0]: {"labels": "size=1"}},
        "kinds": {"configmaps": {"otherNamespaces": {}}},
    });
    assert_eq!(cluster.numbers(config).await, ["14", "012345"]);
}
