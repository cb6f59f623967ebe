//! The same random writes go to both servers, which must give the same answers: the whole object
//! with its `managedFields`, or the same conflicts.

use std::collections::BTreeMap;

use fastrand::Rng;
use http::Method;
use kube::core::{ApiResource, GroupVersion};
use serde_json::{Value, json};

use super::samples::{self, draw};
use super::{APPLY, Answer, MERGE, STRATEGIC, Server, Subject, version};
use crate::support::{RealServer, crd, seeds};

const WRITES: usize = 40;

#[derive(Debug)]
struct Write {
    method: Method,
    content_type: &'static str,
    /// What follows the object's path.
    suffix: String,
    body: Value,
}

#[tokio::test]
async fn random_writes_get_the_same_answers() {
    let real = Subject::real(RealServer::shared().await).await;
    let ours = Subject::in_process().await;
    let Server::InProcess(server) = &ours.server else {
        unreachable!()
    };
    let (widgets, gadgets) = (
        real.install_widgets(true).await,
        real.install(samples::gadget_definition).await,
    );
    server.put(&crd(&widgets, "Widget", true));
    server.put(&samples::gadget_definition(&gadgets));

    let (mut codes, mut differences) = (BTreeMap::new(), Vec::new());
    for seed in seeds(0..4) {
        for template in [
            samples::config_map(),
            samples::secret(),
            samples::deployment(),
            samples::service(),
            samples::role(),
            samples::lease(),
            samples::widget(&widgets),
            samples::gadget(&gadgets),
        ] {
            differences.extend(
                walk([&real, &ours], &template, seed, &mut codes)
                    .await
                    .err(),
            );
        }
    }
    println!("answers by status code: {codes:?}");
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    let all: usize = codes.values().sum();
    assert!(codes[&200] > all / 2 && codes[&409] > all / 50, "{codes:?}");
}

async fn walk(
    subjects: [&Subject; 2],
    template: &Value,
    seed: u64,
    codes: &mut BTreeMap<u16, usize>,
) -> Result<(), String> {
    let (api_version, kind) = (
        template["apiVersion"].as_str().unwrap(),
        template["kind"].as_str().unwrap(),
    );
    let resource =
        ApiResource::from_gvk(&api_version.parse::<GroupVersion>().unwrap().with_kind(kind));
    let is_custom = resource.group.ends_with("example.com");
    let root = if resource.group.is_empty() {
        "api"
    } else {
        "apis"
    };
    let name = format!("seed-{seed}");
    let send = async |s: &Subject, write: &Write, live: &Value| {
        let mut path = format!(
            "/{root}/{api_version}/namespaces/{}/{}",
            s.namespace, resource.plural
        );
        if write.method != Method::POST {
            path += &format!("/{name}");
        }
        let mut body = write.body.clone();
        body["metadata"]["name"] = name.as_str().into();
        if write.method == Method::PUT {
            body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        }
        let header = ("content-type", write.content_type);
        s.send(write.method.clone(), &(path + &write.suffix), header, body)
            .await
    };

    let (mut random, mut live) = (Rng::with_seed(seed), [Value::Null, Value::Null]);
    for step in 0..WRITES {
        let write = choose(template, &live[0], is_custom, &mut random);
        let real = send(subjects[0], &write, &live[0]).await;
        *codes.entry(real.code).or_default() += 1;
        // The in-process server does not validate built-in kinds.
        if real.code == 422 && !is_custom {
            continue;
        }
        let ours = send(subjects[1], &write, &live[1]).await;
        let mut difference = json_patch::diff(&essence(&real), &essence(&ours)).to_string();
        if difference == "[]" && ours.code == 200 {
            let has_changed = comparable(&ours.json) != comparable(&live[1]);
            if has_changed != (version(&ours.json) > version(&live[1])) {
                difference = "the resource version is wrong".into();
            }
        }
        if difference != "[]" {
            return Err(format!(
                "{kind}, seed {seed}, write {step}: {} {} {}\nsent {}\nbefore {}\nreal {}\nfrom real to ours {difference}",
                write.method,
                write.content_type,
                write.suffix,
                write.body,
                comparable(&live[0]),
                real.text
            ));
        }
        if real.code < 300 {
            live = [real.json, ours.json];
        }
    }
    Ok(())
}

fn choose(template: &Value, live: &Value, is_custom: bool, random: &mut Rng) -> Write {
    let mut body = draw(template, random);
    let manager = ["one", "two", "three"][random.usize(..3)];
    let exists = !live.is_null();
    // Servers differ in whether the first apply to a status finds an owner for the metadata too.
    let is_tracked = live["metadata"]["managedFields"].is_array();
    let is_status = is_tracked && template.get("status?").is_some() && random.u8(..4) == 0;
    let mut suffix = format!(
        "{}?fieldManager={manager}",
        if is_status { "/status" } else { "" }
    );
    if is_status {
        // A real server lets a write to the status of a built-in kind change some metadata.
        body["metadata"] = json!({});
    }
    let (method, content_type) = match random.u8(..10) {
        0..4 if !exists => (Method::POST, "application/json"),
        0 if !is_status => (Method::PUT, "application/json"),
        1 => (Method::PATCH, MERGE),
        2 if !is_custom => (Method::PATCH, STRATEGIC),
        _ => (Method::PATCH, APPLY),
    };
    match content_type {
        APPLY if random.u8(..3) > 0 => suffix += "&force=true",
        MERGE | STRATEGIC if !is_status && random.bool() => {
            body["metadata"][["labels", "finalizers", "ownerReferences"][random.usize(..3)]] =
                Value::Null;
        }
        _ => {}
    }
    Write {
        method,
        content_type,
        suffix,
        body,
    }
}

fn essence(answer: &Answer) -> Value {
    let mut conflicts = answer.json["details"]["causes"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    conflicts.sort_by_key(Value::to_string);
    match answer.code {
        ..300 => json!({"code": answer.code, "object": comparable(&answer.json)}),
        409 => json!({"code": 409, "conflicts": conflicts}),
        code => json!({"code": code}),
    }
}

/// The object without what no two servers agree on, and what only a real one allocates.
fn comparable(object: &Value) -> Value {
    let mut object = object.clone();
    for (place, members) in [
        (
            "/metadata",
            &["namespace", "uid", "resourceVersion", "creationTimestamp"][..],
        ),
        (
            "/spec",
            &["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"],
        ),
        // Before 1.34 it is there, as a null.
        ("/spec/template/metadata", &["creationTimestamp"]),
    ] {
        if let Some(Value::Object(all)) = object.pointer_mut(place) {
            all.retain(|name, _| !members.contains(&&**name));
        }
    }
    if let Some(Value::Array(entries)) = object.pointer_mut("/metadata/managedFields") {
        entries
            .iter_mut()
            .for_each(|entry| entry["time"] = Value::Null);
        entries.sort_by_key(|entry| {
            ["manager", "operation", "subresource"].map(|part| entry[part].to_string())
        });
    }
    object
}
