//! Garbage collection, against kube-controller-manager's.

use http::Method;
use serde_json::{Value, json};

use super::{Subject, on_both};
use crate::support::eventually_async;

on_both!(shared_with_collector:
    dependents_go_with_their_last_owner,
    an_owner_must_have_the_uid_and_be_in_reach,
    orphans_stay_and_lose_their_reference,
    in_the_foreground_an_owner_waits_for_those_that_block_it,
    owners_of_each_other_are_deleted_in_the_foreground,
    a_job_leaves_its_dependents_unless_told_otherwise,
);

fn reference(owner: &Value, blocks: bool) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "blockOwnerDeletion": blocks})
}

impl Subject {
    async fn owned(&self, name: &str, owners: &[Value], finalizers: &[&str]) -> Value {
        let metadata = json!({"name": name, "ownerReferences": owners, "finalizers": finalizers});
        self.post(&self.path("configmaps"), json!({"metadata": metadata}))
            .await
            .ok()
    }

    async fn delete_with(&self, name: &str, policy: &str) -> Value {
        let path = self.path(&format!("configmaps/{name}"));
        self.write(Method::DELETE, &path, json!({"propagationPolicy": policy}))
            .await
            .ok()
    }

    /// Waits for just these ConfigMaps, each as `name`, `name<owner` or, if it is being deleted, `name!`.
    async fn settles_at(&self, expected: &[&str]) {
        let describe = |object: &Value| {
            let metadata = &object["metadata"];
            let mut text = metadata["name"].as_str().unwrap().to_owned();
            text.extend(metadata.get("deletionTimestamp").map(|_| '!'));
            for owner in metadata["ownerReferences"].as_array().into_iter().flatten() {
                text += &format!("<{}", owner["name"].as_str().unwrap());
            }
            text
        };
        eventually_async(&format!("{expected:?} are left"), async || {
            let list = self.get(&self.path("configmaps")).await.ok();
            list["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(describe)
                .eq(expected.iter().copied())
        })
        .await;
    }

    /// A real collector knows of a dependent only once its watch has brought it. That watch is in
    /// order, so it has brought all that is older than some garbage which has gone.
    async fn let_the_collector_catch_up(&self) {
        let nobody =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "nobody", "uid": "nobody"});
        self.owned("garbage", &[nobody], &[]).await;
        let is_gone = async || self.get(&self.path("configmaps/garbage")).await.code == 404;
        eventually_async("garbage is collected", is_gone).await;
    }
}

async fn dependents_go_with_their_last_owner(s: Subject) {
    let (a, b) = (s.owned("a", &[], &[]).await, s.owned("b", &[], &[]).await);
    let child = s
        .owned("child", &[reference(&a, true), reference(&b, false)], &[])
        .await;
    s.owned(
        "grandchild",
        &[reference(&child, false)],
        &["example.com/hold"],
    )
    .await;
    s.delete(&s.path("configmaps/a")).await.ok();
    s.settles_at(&["b", "child<b", "grandchild<child"]).await;
    s.delete(&s.path("configmaps/b")).await.ok();
    s.settles_at(&["grandchild!<child"]).await;
}

async fn an_owner_must_have_the_uid_and_be_in_reach(s: Subject) {
    let mut replaced = reference(&s.owned("a", &[], &[]).await, false);
    replaced["uid"] = "earlier".into();
    let afar = json!({"metadata": {"name": s.namespace}});
    let afar = s
        .post("/api/v1/namespaces/default/configmaps", afar)
        .await
        .ok();
    let namespace = s
        .get(&format!("/api/v1/namespaces/{}", s.namespace))
        .await
        .ok();
    let unknown =
        json!({"apiVersion": "example.com/v1", "kind": "Unknown", "name": "u", "uid": "u"});
    s.owned("of-namespace", &[reference(&namespace, false)], &[])
        .await;
    s.owned("of-unknown", &[unknown], &[]).await;
    s.owned("of-replaced", &[replaced], &[]).await;
    s.owned("of-afar", &[reference(&afar, false)], &[]).await;
    s.settles_at(&[
        "a",
        &format!("of-namespace<{}", s.namespace),
        "of-unknown<u",
    ])
    .await;
}

async fn orphans_stay_and_lose_their_reference(s: Subject) {
    let owner = s.owned("a", &[], &[]).await;
    s.owned("child", &[reference(&owner, true)], &[]).await;
    s.let_the_collector_catch_up().await;
    assert_eq!(
        s.delete_with("a", "Orphan").await["metadata"]["finalizers"],
        json!(["orphan"])
    );
    s.settles_at(&["child"]).await;
}

async fn in_the_foreground_an_owner_waits_for_those_that_block_it(s: Subject) {
    let owner = s.owned("a", &[], &[]).await;
    let child = s.owned("child", &[reference(&owner, true)], &[]).await;
    s.owned(
        "grandchild",
        &[reference(&child, true)],
        &["example.com/hold"],
    )
    .await;
    s.owned("loose", &[reference(&owner, false)], &["example.com/hold"])
        .await;
    s.let_the_collector_catch_up().await;
    let waiting = s.delete_with("a", "Foreground").await;
    assert_eq!(
        waiting["metadata"]["finalizers"],
        json!(["foregroundDeletion"])
    );
    s.settles_at(&["a!", "child!<a", "grandchild!<child", "loose!<a"])
        .await;
    s.merge(
        &s.path("configmaps/grandchild"),
        json!({"metadata": {"finalizers": null}}),
    )
    .await
    .ok();
    s.settles_at(&["loose!<a"]).await;
}

async fn owners_of_each_other_are_deleted_in_the_foreground(s: Subject) {
    let a = s.owned("a", &[], &[]).await;
    let b = s.owned("b", &[reference(&a, true)], &[]).await;
    let owners = json!({"metadata": {"ownerReferences": [reference(&b, true)]}});
    s.merge(&s.path("configmaps/a"), owners).await.ok();
    s.let_the_collector_catch_up().await;
    s.delete_with("a", "Foreground").await;
    s.settles_at(&[]).await;
}

async fn a_job_leaves_its_dependents_unless_told_otherwise(s: Subject) {
    let jobs = format!("/apis/batch/v1/namespaces/{}/jobs", s.namespace);
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]});
    for (name, query) in [("plain", ""), ("told", "?propagationPolicy=Background")] {
        let job = json!({"metadata": {"name": name}, "spec": {"template": {"spec": pod}}});
        let job = s.post(&jobs, job).await.ok();
        s.owned(&format!("of-{name}"), &[reference(&job, true)], &[])
            .await;
        s.let_the_collector_catch_up().await;
        s.delete(&format!("{jobs}/{name}{query}")).await.ok();
    }
    s.settles_at(&["of-plain"]).await;
}
