//! Every record that the release writes must say the same to the current library.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube_cache::testing::ApiServer;
use serde_json::{Value, json};

use crate::{current, release};

pub const ANNOTATION: &str = "example.com/last-handled";
pub const IGNORED: [&str; 2] = [
    "/spec/replicas",
    "/spec/template/spec/containers/[name=sidecar]",
];
const KEY: &str = "a key that is 32 bytes in length";

/// Where a record is kept.
#[derive(Debug)]
pub enum Form {
    Digest,
    Compressed,
    Custom(Slot),
}

/// A user's own store, for one record.
#[derive(Clone, Debug)]
pub struct Slot {
    pub record: Arc<OnceLock<String>>,
    pub room: usize,
}

/// All that a check tells, in terms that both libraries have.
#[derive(Debug, PartialEq)]
pub struct Verdict {
    pub change: String,
    pub problem: Option<String>,
    pub diff: Option<Vec<Edit>>,
}

/// A path, with its values before and after.
type Edit = (String, Option<Value>, Option<Value>);

pub async fn compare() -> Result<()> {
    let mut records = 0;
    for object in objects() {
        // A Secret is tracked only with a key.
        let unkeyed = (object["kind"] != "Secret").then_some(None);
        for key in unkeyed.into_iter().chain([Some(KEY)]) {
            let custom = |room| {
                Form::Custom(Slot {
                    record: Arc::default(),
                    room,
                })
            };
            for form in [Form::Digest, Form::Compressed, custom(0), custom(1 << 16)] {
                compare_one(&object, &form, key).await.with_context(|| {
                    format!("a {}, in {form:?}, with the key {key:?}", object["kind"])
                })?;
                records += 1;
            }
        }
    }
    println!("{records} records say the same");
    Ok(())
}

async fn compare_one(object: &Value, form: &Form, key: Option<&str>) -> Result<()> {
    let server = ApiServer::new();
    let stored: DynamicObject = server.put(&serde_json::from_value(object.clone())?);
    let kind = GroupVersionKind::try_from(stored.types.as_ref().context("it has no kind")?)?;
    let resource = ApiResource::from_gvk(&kind);
    let writer = release::record::Judge::new(server.client(), &resource, form, key).await?;
    writer.mark_handled(&stored).await?;
    let handled = server
        .get(resource.plural.as_str(), "a", "tracked")
        .context("it is gone")?;

    // The expected change keeps the two libraries from agreeing on a record that was never written.
    let judged = async |patch: Value, key: Option<&str>, expected: &str| {
        let mut object = handled.clone();
        json_patch::merge(&mut object, &patch);
        let object: DynamicObject = server.put(&serde_json::from_value(object)?);
        let then = release::record::Judge::new(server.client(), &resource, form, key).await?;
        let now = current::record::Judge::new(server.client(), &resource, form, key).await?;
        let (then, now) = (then.verdict(&object).await?, now.verdict(&object).await?);
        ensure!(
            then.change == expected,
            "after {patch}, the release says {then:?}"
        );
        ensure!(
            now == then,
            "after {patch}, the release says\n  {then:?}\nand the current library\n  {now:?}"
        );
        Ok(now)
    };
    judged(json!({}), key, "Unchanged").await?;
    judged(
        json!({"status": {"replicas": 7}, "spec": {"replicas": 7}}),
        key,
        "Unchanged",
    )
    .await?;
    judged(
        json!({"metadata": {"labels": {"app": "api"}}}),
        key,
        "Changed",
    )
    .await?;
    judged(json!({}), Some("another key"), "Changed").await?;

    // With nothing left of the object, the diff has all of the record's copy.
    let emptied = json!({"metadata": {"labels": null, "annotations": {"note": null}}, "data": null, "spec": null});
    let diff = judged(emptied, key, "Changed").await?.diff;
    let has_room = matches!(
        form,
        Form::Compressed | Form::Custom(Slot { room: 1.., .. })
    );
    ensure!(
        diff.is_some() == (has_room && kind.kind != "Secret"),
        "the diff is {diff:?}"
    );

    judged(json!({"metadata": {"uid": "of-a-copy"}}), key, "Created").await?;
    Ok(())
}

/// Objects with each sort of value that canonical JSON must spell, and each sort of field that a
/// record leaves out. The release also made larger copies than the library does, and kept the record
/// of a ReplicaSet under the plain key.
fn objects() -> [Value; 5] {
    let metadata = json!({
        "namespace": "a",
        "name": "tracked",
        "labels": {"app": "web"},
        "annotations": {
            "note": "counts",
            "kubectl.kubernetes.io/last-applied-configuration": "{}",
            "example.org/another-tracker": "kube-cache/1:of another tracker",
        },
        "finalizers": ["example.com/clean-up"],
    });
    let data = json!({"z": "é😀\"\\\n\u{1}\u{7f}/<", "a": "", "é": "line\n".repeat(500), "Z": "1"});
    let containers =
        json!([{"name": "app", "image": "app:1"}, {"name": "sidecar", "image": "proxy:1"}]);
    let spec = json!({
        "replicas": 2,
        "template": {"spec": {"containers": containers}},
        "values": [true, null, -3, 0.5, 2.0, 1e21, 1e-7, u64::MAX, {}, []],
    });
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..50_000).map(|_| random.alphanumeric()).collect();
    [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"noise": noise}}),
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"key": "dGV4dA=="}}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec, "status": {"replicas": 1}}),
    ]
}
