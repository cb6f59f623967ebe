//! The cache under a tight level of priority and fairness.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::flowcontrol::v1::{FlowSchema, PriorityLevelConfiguration};
use kube::client::Body;
use kube::{Api, Client, ResourceExt};
use kube_cache::{Cache, Grantee, Kind, Replicas, Role, http2};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::soak::{Soak, config_maps, each_way, limits};
use crate::http2::filled;
use crate::support::{RealServer, User, eventually, eventually_async, unique, within};

/// Creates the schema, and waits until it takes the user's requests for `path`.
async fn route(server: &RealServer, user: &User, schema: Value, path: &str) {
    let (schemas, schema) = (
        Api::<FlowSchema>::all(server.admin()),
        serde_json::from_value(schema).unwrap(),
    );
    let uid = schemas
        .create(&Default::default(), &schema)
        .await
        .unwrap()
        .uid()
        .unwrap();
    let client = server.client(user);
    eventually_async("the schema is in force", async || {
        let answer = client
            .send(http::Request::get(path).body(Body::empty()).unwrap())
            .await;
        answer.unwrap().headers()["x-kubernetes-pf-flowschema-uid"] == *uid
    })
    .await;
}

/// A user with all rights and a level of its own, which has two or three seats for each share.
async fn squeezed(server: &RealServer, shares: u32, queue: u32) -> User {
    let (user, name) = (server.user(), unique("tight"));
    let all = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]});
    server
        .grant(&user, None, &[serde_json::from_value(all).unwrap()])
        .await;
    let queuing = json!({"queues": 1, "handSize": 1, "queueLengthLimit": queue});
    let limited = json!({"nominalConcurrencyShares": shares, "borrowingLimitPercent": 0,
        "limitResponse": {"type": "Queue", "queuing": queuing}});
    let level =
        json!({"metadata": {"name": name}, "spec": {"type": "Limited", "limited": limited}});
    let levels = Api::<PriorityLevelConfiguration>::all(server.admin());
    levels
        .create(&Default::default(), &serde_json::from_value(level).unwrap())
        .await
        .unwrap();
    let rule = json!({
        "subjects": [{"kind": "User", "user": {"name": user.name}}],
        "resourceRules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"],
            "namespaces": ["*"], "clusterScope": true}],
    });
    let spec = json!({"priorityLevelConfiguration": {"name": name}, "matchingPrecedence": 500, "rules": [rule]});
    route(
        server,
        &user,
        json!({"metadata": {"name": name}, "spec": spec}),
        "/api/v1/namespaces/default",
    )
    .await;
    user
}

/// A list that it does not read keeps its seats.
fn with_small_window(server: &RealServer, user: &User) -> Client {
    http2::Builder::new(server.config(user))
        .window(0)
        .build()
        .unwrap()
}

#[tokio::test]
async fn each_fault_is_weathered_under_a_tight_level() {
    let server = RealServer::shared().await;
    let large = format!("/api/v1/namespaces/{}/configmaps", filled(server, 3).await);
    each_way(async |way| {
        let user = squeezed(server, 1, 2).await;
        let as_user =
            |config: &mut kube::Config| config.auth_info.token = Some(user.token.clone().into());
        let mut soak = Soak::start_with(server, way, config_maps(), limits(), as_user).await;
        soak.weather_each_fault().await;

        let hog = with_small_window(server, &user);
        let mut hogs = tokio::task::JoinSet::new();
        for _ in 0..8 {
            let (hog, large) = (hog.clone(), large.clone());
            hogs.spawn(async move {
                loop {
                    let answer = hog
                        .send(http::Request::get(&large).body(Body::empty()).unwrap())
                        .await;
                    if answer.as_ref().is_ok_and(|answer| answer.status() == 200) {
                        std::future::pending::<()>().await;
                    }
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            });
        }
        soak.write_until("the server turns the cache away", async |soak| {
            soak.proxy.cut_all();
            tokio::time::sleep(Duration::from_millis(200)).await;
            soak.proxy
                .log()
                .iter()
                .any(|exchange| exchange.code == Some(429))
        })
        .await;
        drop(hogs);
        soak.recover().await;
    })
    .await;
}

#[tokio::test]
async fn lists_over_a_slow_link_give_way_to_the_leaders_lease() {
    let server = RealServer::shared().await;
    let (user, home) = (
        squeezed(server, 6, 50).await,
        server.namespace("seats").await,
    );
    let namespaces = join_all((0..16).map(|_| filled(server, 2))).await;
    let election = || Replicas::elect(&home, "lock").lease_duration(Duration::from_secs(9));
    let leader = Cache::builder()
        .replicas(election())
        .start(server.client(&user))
        .await
        .unwrap();
    let leads = || leader.health().replica.unwrap().role == Role::Leader;
    eventually("it leads", leads).await;

    // Until it is opened, the link lets no list through.
    let (link, is_open) = watch::channel(false);
    let start = async || {
        let (inner, is_open) = (with_small_window(server, &user), is_open.clone());
        let slow = tower::service_fn(move |request: http::Request<Body>| {
            let (inner, mut is_open) = (inner.clone(), is_open.clone());
            async move {
                let is_list = request.uri().path().ends_with("configmaps");
                let answer = inner.send(request).await;
                drop(is_open.wait_for(|is_open| *is_open || !is_list).await);
                answer
            }
        });
        let builder = Cache::builder()
            .namespaces(&namespaces)
            .kind(Kind::named("configmaps"));
        builder
            .replicas(election())
            .start(Client::new(slow, "default"))
            .await
            .unwrap()
    };
    let others = join_all([start(), start(), start()]).await;
    let (leases, mut renewals) = (Api::<Lease>::namespaced(server.admin(), &home), Vec::new());
    eventually_async(
        "the Lease is renewed for longer than it lasts",
        async || {
            assert!(leads());
            renewals.push(leases.get("lock").await.unwrap().resource_version());
            renewals.dedup();
            renewals.len() > 7
        },
    )
    .await;
    link.send_replace(true);
    for cache in &others {
        within("it syncs", cache.ready()).await.unwrap();
    }
    assert!(leads());
}

#[tokio::test]
async fn the_plans_flow_schema_takes_the_requests_for_leases() {
    let server = RealServer::shared().await;
    for replicas in [Replicas::elect, Replicas::shard] {
        let user = server.user();
        let plan = Cache::builder()
            .replicas(replicas("default", "lock"))
            .plan_offline()
            .unwrap();
        let schema = plan
            .flow_schema(&unique("leases"), &Grantee::user(&user.name))
            .unwrap();
        route(
            server,
            &user,
            schema,
            "/apis/coordination.k8s.io/v1/namespaces/default/leases/lock",
        )
        .await;
    }
}
