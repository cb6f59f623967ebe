//! Walks along owner references.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use kube::api::DynamicObject;
use kube_cache::{Error, Object};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::*;
use crate::rig::seconds;
use crate::support::caches::{assert_is, builder, synced};
use crate::support::objects::metadata;
use crate::support::{crd, seeds};

/// Writes an object with these owners, of which the last is the controller.
fn put_owned(server: &ApiServer, kind: &str, key: &str, owners: &[&Value]) -> Value {
    let api_version = match kind {
        "Deployment" | "ReplicaSet" => "apps/v1",
        "Widget" | "Gadget" => "example.com/v1",
        _ => "v1",
    };
    let references = owners.iter().enumerate().map(|(at, owner)| {
        let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid,
            "controller": at + 1 == owners.len()})
    });
    let mut metadata = metadata(key, "");
    metadata["ownerReferences"] = references.collect();
    server.put(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}))
}

fn object(cache: &Cache, kind: &str, key: &str) -> Object<DynamicObject> {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    let found = cache.dynamic(kind).unwrap().lookup(namespace, name);
    found.unwrap().found().unwrap()
}

fn outline(top: &Object<DynamicObject>) -> Vec<String> {
    let items = top.tree().unwrap().items.into_iter();
    items
        .map(|own| format!("{} {} {}", own.depth, own.object.kind(), own.object.name()))
        .collect()
}

/// A Deployment, its ReplicaSet and two Pods.
fn workload() -> (ApiServer, Value) {
    let server = ApiServer::new();
    server.set_garbage_collection(false);
    let deployment = put_owned(&server, "Deployment", "a/web", &[]);
    let set = put_owned(&server, "ReplicaSet", "a/web-1", &[&deployment]);
    for key in ["a/web-1-x", "a/web-1-y"] {
        put_owned(&server, "Pod", key, &[&set]);
    }
    (server, deployment)
}

#[tokio::test(start_paused = true)]
async fn a_tree_and_a_root_cost_no_decode_and_no_request_under_any_rule() {
    for rule in [
        "{}",
        "{onDemand: false}",
        "{metadataOnly: true, keep: [/metadata/name]}",
    ] {
        let (server, deployment) = workload();
        put_owned(&server, "ConfigMap", "a/settings", &[&deployment]);
        put_owned(&server, "ConfigMap", "b/elsewhere", &[&deployment]);
        let cache = synced(builder(&format!("kinds: {{'*': {rule}}}")), server.client()).await;
        settle().await;
        server.take_requests();
        let top = object(&cache, "pods", "a/web-1-x").root().unwrap();
        let expected = [
            "0 Deployment web",
            "1 ConfigMap settings",
            "1 ReplicaSet web-1",
            "2 Pod web-1-x",
            "2 Pod web-1-y",
        ];
        assert_eq!(outline(&top), expected);
        assert!(top.tree().unwrap().missing.is_empty() && top.owners().unwrap().items.is_empty());
        assert_is!(
            object(&cache, "cm", "b/elsewhere").root(),
            Err(Error::MissingOwner { cause: None, .. })
        );
        settle().await;
        assert!(
            server.requests().is_empty()
                && cache.health().kinds.iter().all(|kind| kind.misses == 0)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn what_is_missing_is_told_with_its_cause() {
    let cause = async |yaml: &str, forbids: bool| {
        let (server, _) = workload();
        if forbids {
            server.forbid_kind("replicasets");
        }
        let cache = synced(builder(yaml), server.client()).await;
        let pod = object(&cache, "pods", "a/web-1-x");
        let Err(Error::MissingOwner { owner, cause, .. }) = pod.root() else {
            panic!("{yaml}")
        };
        assert_eq!(
            (&*owner.name, pod.owners().unwrap().missing.len()),
            ("web-1", 1)
        );
        let tree = object(&cache, "deploy", "a/web").tree().unwrap();
        assert_eq!((tree.items.len(), tree.missing.len()), (1, 1), "{tree:?}");
        [*cause.unwrap(), tree.missing[0].clone()]
    };
    for yaml in [
        "kinds: [pods, deploy]",
        "{kinds: ['*'], excludeKinds: [rs]}",
    ] {
        assert_is!(
            cause(yaml, false).await,
            [Error::KindNotCached { .. }, Error::KindNotCached { .. }]
        );
    }
    assert_is!(
        cause("kinds: ['*']", true).await,
        [Error::NotSynced { .. }, Error::NotSynced { .. }]
    );
    assert_is!(
        cause("kinds: {'*': , rs: {labels: x}}", false).await,
        [Error::PartlyCached { .. }, Error::PartlyCached { .. }]
    );
    assert_is!(
        cause("kinds: {'*': , rs: {namespaces: [b]}}", false).await,
        [
            Error::NamespaceNotCached { .. },
            Error::NamespaceNotCached { .. }
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_long_chain_and_a_wide_tree_are_walked_whole() {
    let server = ApiServer::new();
    let top = put_owned(&server, "Node", "top", &[]);
    let chain = numbered("a/", 3000).into_iter();
    chain.fold(top.clone(), |owner, key| {
        put_owned(&server, "ConfigMap", &key, &[&owner])
    });
    for key in numbered("b/", 3000) {
        put_owned(&server, "Secret", &key, &[&top]);
    }
    let cache = synced(
        builder("kinds: {nodes: , cm: , secrets: {excludeNamespaces: [c]}}"),
        server.client(),
    )
    .await;
    let tree = object(&cache, "cm", "a/2999")
        .root()
        .unwrap()
        .tree()
        .unwrap();
    assert_eq!((tree.items.len(), tree.items[3000].depth), (6001, 3000));
    assert_is!(
        &tree.missing[..],
        [Error::KindNotCached { .. }, Error::PartlyCached { .. }]
    );
}

/// Every object that there has been, by uid.
#[derive(Default)]
struct Model(BTreeMap<String, Modelled>);

struct Modelled {
    object: Value,
    deleted_at: Option<Instant>,
}

const KEPT_SECONDS: u64 = 100;

fn text<'a>(object: &'a Value, member: &str) -> &'a str {
    object["metadata"][member].as_str().unwrap_or_default()
}

fn uid(object: &Object<DynamicObject>) -> String {
    object.value_at("/metadata/uid").unwrap().unwrap()
}

impl Model {
    fn seen(&self, with_deleted: bool) -> impl Iterator<Item = (&String, &Modelled)> {
        let counts = move |at: Instant| with_deleted && at.elapsed() < seconds(KEPT_SECONDS);
        self.0
            .iter()
            .filter(move |(_, own)| own.deleted_at.is_none_or(counts))
    }

    /// The uid of each owner, if that is there and may own the object. The controller comes last.
    fn owners(&self, uid: &str, with_deleted: bool) -> Vec<Option<String>> {
        let object = &self.0[uid].object;
        let references = object["metadata"]["ownerReferences"]
            .as_array()
            .into_iter()
            .flatten();
        let find = |reference: &Value| {
            let (uid, owner) = self
                .seen(with_deleted)
                .find(|(uid, _)| reference["uid"] == **uid)?;
            ["", text(object, "namespace")]
                .contains(&text(&owner.object, "namespace"))
                .then(|| uid.clone())
        };
        references.map(find).collect()
    }

    fn root(&self, uid: &str, with_deleted: bool) -> String {
        let mut top = uid.to_owned();
        for _ in 0..=self.0.len() {
            match self.owners(&top, with_deleted).pop() {
                None => return top,
                Some(None) => return "missing".into(),
                Some(Some(owner)) => top = owner,
            }
        }
        "cycle".into()
    }

    fn tree(&self, uid: &str, with_deleted: bool) -> BTreeMap<String, usize> {
        let mut depths = BTreeMap::from([(uid.to_owned(), 0)]);
        for depth in 1.. {
            let is_next = |uid: &&String| {
                let mut owners = self.owners(uid, with_deleted).into_iter().flatten();
                !depths.contains_key(*uid) && owners.any(|owner| depths.contains_key(&owner))
            };
            let next: Vec<_> = self
                .seen(with_deleted)
                .map(|(uid, _)| uid)
                .filter(is_next)
                .collect();
            if next.is_empty() {
                break;
            }
            depths.extend(next.into_iter().map(|uid| (uid.clone(), depth)));
        }
        depths
    }

    fn check(&self, cache: &Cache, kinds: &[&str], with_deleted: bool) {
        let mut found = BTreeSet::new();
        for reader in kinds.iter().map(|kind| cache.dynamic(*kind).unwrap()) {
            let query = if with_deleted {
                reader.query().with_deleted()
            } else {
                reader.query()
            };
            let objects = query.objects().unwrap();
            assert!(objects.is_sorted_by_key(Object::is_deleted));
            for object in objects {
                let own = uid(&object);
                assert!(found.insert((own.clone(), object.is_deleted())));
                let owners = object.owners().unwrap();
                let expected = self.owners(&own, with_deleted);
                assert_eq!(owners.items.len() + owners.missing.len(), expected.len());
                assert!(
                    owners
                        .items
                        .iter()
                        .map(uid)
                        .eq(expected.into_iter().flatten())
                );
                let root = match object.root() {
                    Ok(root) => uid(&root),
                    Err(Error::OwnerCycle { .. }) => "cycle".into(),
                    Err(Error::MissingOwner { .. }) => "missing".into(),
                    Err(error) => panic!("{error}"),
                };
                assert_eq!(root, self.root(&own, with_deleted));
                let tree = object.tree().unwrap();
                let depths =
                    BTreeMap::from_iter(tree.items.iter().map(|own| (uid(&own.object), own.depth)));
                assert_eq!((tree.items.len(), tree.missing.len()), (depths.len(), 0));
                assert_eq!(depths, self.tree(&own, with_deleted));
            }
        }
        let expected = self
            .seen(with_deleted)
            .map(|(uid, own)| (uid.clone(), own.deleted_at.is_some()));
        assert_eq!(found, expected.collect());
    }
}

#[tokio::test(start_paused = true)]
async fn trees_and_kept_objects_equal_a_plain_model() {
    for seed in seeds(0..6) {
        println!("seed {seed}");
        let (server, mut rng, mut model) =
            (ApiServer::new(), Rng::with_seed(seed), Model::default());
        server.set_garbage_collection(false);
        let yaml = format!(
            "kinds: {{'*': {{keepDeleted: {KEPT_SECONDS}s, onDemand: {}}}}}",
            seed % 2 == 0
        );
        let cache = synced(builder(&yaml), server.client()).await;
        let mut kinds = vec!["ConfigMap", "Node"];
        for _ in 0..90 {
            let kind = kinds[rng.usize(..kinds.len())];
            let namespace = if matches!(kind, "Node" | "Gadget") {
                ""
            } else {
                ["a", "a", "b"][rng.usize(..3)]
            };
            let name = format!("o{}", rng.usize(..10));
            let is_it = |own: &Modelled| own.object["kind"] == kind && own.deleted_at.is_none();
            match rng.usize(..20) {
                0 | 1 => {
                    let custom = ["Widget", "Gadget"][rng.usize(..2)];
                    let definition = crd("example.com", custom, custom == "Widget");
                    if let Some(at) = kinds.iter().position(|own| *own == custom) {
                        kinds.remove(at);
                        server.remove("crd", "", definition.metadata.name.as_ref().unwrap());
                        model.0.retain(|_, own| own.object["kind"] != custom);
                    } else {
                        kinds.push(custom);
                        server.put(&definition);
                    }
                    pass(15).await;
                }
                2..6 => {
                    if let Some(own) = rng.choice(Vec::from_iter(
                        model.0.values_mut().filter(|own| is_it(own)),
                    )) {
                        assert!(server.remove(
                            kind,
                            text(&own.object, "namespace"),
                            text(&own.object, "name")
                        ));
                        own.deleted_at = Some(Instant::now());
                    }
                }
                6 => pass(rng.u64(..70)).await,
                _ => {
                    let all = model.0.values().map(|own| &own.object);
                    let count = rng.usize(..3);
                    let owners = rng.choose_multiple(all, count);
                    let key = [namespace, &name].join("/");
                    let object = put_owned(&server, kind, key.trim_start_matches('/'), &owners);
                    let deleted_at = None;
                    model.0.insert(
                        text(&object, "uid").to_owned(),
                        Modelled { object, deleted_at },
                    );
                }
            }
            settle().await;
            model.check(&cache, &kinds, rng.bool());
        }
    }
}
