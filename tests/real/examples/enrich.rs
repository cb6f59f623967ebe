//! `examples/enrich`.

use std::process::Stdio;

use k8s_openapi::api::{apps::v1::ReplicaSet, core::v1::Pod};
use kube::api::{Api, DeleteParams, Patch};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::owned::create_workload;
use crate::support::{RealServer, eventually_async, example};

#[tokio::test]
async fn it_knows_a_pod_that_has_just_ended_until_another_has_its_address() {
    let server = RealServer::shared().await;
    let (admin, user, namespace) = (
        server.admin(),
        server.user(),
        &server.namespace("enrich").await,
    );
    server
        .grant_watch(
            &user,
            None,
            &["pods", "deployments.apps", "replicasets.apps"],
        )
        .await;
    let pods = Api::<Pod>::namespaced(admin.clone(), namespace);
    let start = async |name: &str| {
        let [.., pod] = create_workload(&admin, namespace, name).await;
        let status =
            Patch::Merge(json!({"status": {"podIP": "10.0.0.7", "podIPs": [{"ip": "10.0.0.7"}]}}));
        pods.patch_status(&pod.metadata.name.unwrap(), &Default::default(), &status)
            .await
            .unwrap();
        pod.metadata.uid.unwrap()
    };
    let uid = start("web").await;

    let mut command = tokio::process::Command::from(example("enrich"));
    command
        .arg(namespace)
        .env("KUBECONFIG", server.kubeconfig(&user));
    let mut agent = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut answers = BufReader::new(agent.stdout.take().unwrap()).lines();
    let mut answers_with = async |key: &str, expected: Value| {
        eventually_async(&format!("{key} is {expected}"), async || {
            let input = agent.stdin.as_mut().unwrap();
            input
                .write_all(format!("{key}\n").as_bytes())
                .await
                .unwrap();
            let answer = answers.next_line().await.unwrap().unwrap();
            serde_json::from_str::<Value>(&answer).unwrap() == expected
        })
        .await;
    };
    let pod = |name: &str, deleted: bool| {
        json!({"namespace": namespace, "name": format!("{name}-1-x"), "deleted": deleted,
            "workload": {"kind": "Deployment", "name": name}})
    };
    answers_with("10.0.0.7", pod("web", false)).await;
    answers_with("10.0.0.8", Value::Null).await;

    let now = DeleteParams::background().grace_period(0);
    Api::<ReplicaSet>::namespaced(admin.clone(), namespace)
        .delete("web-1", &now)
        .await
        .unwrap();
    pods.delete("web-1-x", &now).await.unwrap();
    answers_with("10.0.0.7", pod("web", true)).await;
    start("db").await;
    answers_with("10.0.0.7", pod("db", false)).await;
    answers_with(&uid, pod("web", true)).await;
}
