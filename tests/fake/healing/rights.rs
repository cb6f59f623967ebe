//! Rights that hold only for requests with the branch's selectors, as the Node authorizer's do.

use kube_cache::testing::{ApiServer, Fault};
use serde_json::json;

use super::{assert_mirrors, pass, put, remove, start};
use crate::middlebox::editing;
use crate::support::caches::{builder, changes, keys, told};
use crate::support::objects::metadata;

const ON_THIS_NODE: &str = "spec.nodeName=here";

/// Refuses each list and watch unless this selector of it has one of the terms.
fn demand(server: &ApiServer, selector: &'static str, terms: &'static [&str]) {
    server.intercept(move |request| {
        let given = request.parameter(selector).unwrap_or_default();
        let is_bound = given.split(',').any(|term| terms.contains(&term));
        (matches!(request.verb(), "list" | "watch") && !is_bound).then(|| Fault::status(403))
    });
}

fn put_pod(server: &ApiServer, key: &str, labels: &str) {
    let (metadata, spec) = (metadata(key, labels), json!({"nodeName": "here"}));
    server.put(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
}

#[tokio::test(start_paused = true)]
async fn the_agent_of_a_node_resumes_after_a_cut() {
    let server = ApiServer::new();
    demand(&server, "fieldSelector", &[ON_THIS_NODE]);
    let yaml = format!("kinds: {{pods: {{fields: {ON_THIS_NODE}}}}}");
    let (_cache, reader) = start(&server, &yaml, "pods").await;
    server.disconnect();
    put_pod(&server, "a/new", "");
    pass(2).await;
    assert_mirrors(&server, &reader);
    assert_eq!(reader.health()[0].relists, 0);
}

#[tokio::test(start_paused = true)]
async fn rights_that_need_a_label_are_enough_to_resume() {
    for labels in ["team=a", "[team=a, team=b]"] {
        let server = ApiServer::new();
        demand(&server, "labelSelector", &["team=a", "team=b"]);
        let yaml = format!("kinds: {{cm: {{labels: {labels}}}}}");
        let (_cache, reader) = start(&server, &yaml, "cm").await;
        server.disconnect();
        put(&server, "a/new", "team=a", "");
        pass(2).await;
        assert_mirrors(&server, &reader);
        assert_eq!(reader.health()[0].relists, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_delete_is_checked_within_the_rights() {
    // A few deletes are checked one by one, and many together.
    for count in [1, 50] {
        let server = ApiServer::new();
        demand(&server, "labelSelector", &["team=a", "team=b"]);
        demand(&server, "fieldSelector", &[ON_THIS_NODE]);
        let doomed: Vec<_> = (0..count).map(|n| format!("n{}/o{n}", n % 5)).collect();
        doomed
            .iter()
            .for_each(|key| put_pod(&server, key, "team=a"));
        put_pod(&server, "a/moved", "team=a");
        let yaml = format!("kinds: {{pods: {{labels: [team=a, team=b], fields: {ON_THIS_NODE}}}}}");
        let (_cache, reader) = start(&server, &yaml, "pods").await;
        let mut events = changes(&reader);

        doomed.iter().for_each(|key| remove(&server, "pods", key));
        put_pod(&server, "a/moved", "team=b");
        pass(2).await;
        assert_mirrors(&server, &reader);
        assert_eq!(keys(reader.query()), ["a/moved"]);
        assert_eq!(reader.health()[0].relists, 0);
        assert!(!told(&mut events).contains(&"Deleted a/moved".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn the_preflight_asks_with_the_selectors() {
    let client = editing(ApiServer::new().client(), |review| {
        if review["kind"] == "SelfSubjectAccessReview" {
            let asked = &review["spec"]["resourceAttributes"];
            let has = |selector: &str, value| asked[selector].to_string().contains(value);
            let allowed = has("fieldSelector", "here") && has("labelSelector", "ours");
            review["status"]["allowed"] = allowed.into();
        }
    });
    for (rule, missing) in [
        ("{fields: spec.nodeName=here, labels: team=ours}", 0),
        ("{fields: spec.nodeName=here, labels: [a=ours, b=ours]}", 0),
        ("{fields: spec.nodeName=here, labels: [a=ours, b=other]}", 1),
        ("{fields: spec.nodeName=other, labels: team=ours}", 1),
        ("{}", 1),
    ] {
        let builder = builder(&format!("kinds: {{pods: {rule}}}"));
        let plan = builder.plan(&client).await.unwrap();
        let rights = plan.missing_rights(&client).await.unwrap();
        assert_eq!(rights.len(), missing, "{rule}: {rights:?}");
    }
}
