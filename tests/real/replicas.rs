//! Replicas as processes of their own, which are `inspect watch`, with just the plan's rights.
//!
//! One test needs Go: `cargo test --test real replicas -- --ignored`.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use futures::future::select_all;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube_cache::{Grantee, Replicas};
use tokio::process::Command;
use tokio::time::timeout;

use crate::support::caches::{assert_is, builder, comes_to_hold, synced};
use crate::support::inspect::{Inspect, Watching};
use crate::support::objects::{config_map, write};
use crate::support::{Options, RealServer, User, eventually};

const LEASE: Duration = Duration::from_secs(8);
const AFTER_A_KILL: Duration = Duration::from_secs(LEASE.as_secs() + 3);
const AFTER_A_STOP: Duration = Duration::from_secs(2);

/// A user with the rights that the plan names, and no others.
async fn user_for(server: &RealServer, config: &str, replicas: Replicas) -> User {
    let (user, builder) = (server.user(), builder(config).replicas(replicas));
    let (client, plan) = (
        server.client(&user),
        builder.plan(&server.admin()).await.unwrap(),
    );
    assert_eq!(plan.missing_rights(&client).await.unwrap(), plan.rights());
    let rbac = plan.rbac("replicas", &Grantee::user(&user.name));
    if let Some((role, _)) = rbac.cluster_role() {
        server
            .grant(&user, None, role.rules.as_ref().unwrap())
            .await;
    }
    for (role, _) in rbac.roles() {
        let (namespace, rules) = (role.metadata.namespace.as_deref(), role.rules.as_ref());
        server.grant(&user, namespace, rules.unwrap()).await;
    }
    assert_eq!(plan.missing_rights(&client).await.unwrap(), []);
    user
}

struct Election {
    server: &'static RealServer,
    namespace: String,
    user: User,
    inspect: Inspect,
}

impl Election {
    async fn new() -> Self {
        let server = RealServer::shared().await;
        let namespace = server.namespace("election").await;
        let config = format!("namespaces: [{namespace}]\nkinds: [configmaps]");
        let user = user_for(server, &config, Replicas::elect(&namespace, "lock")).await;
        Self {
            inspect: Inspect::new(server, &user, &config),
            server,
            namespace,
            user,
        }
    }

    async fn contender(&self) -> Watching {
        let (namespace, seconds) = (&self.namespace, LEASE.as_secs());
        let flags = format!("--leader-elect {namespace}/lock --lease-duration {seconds}s");
        let mut contender = self.inspect.watch(&format!("watch configmaps {flags}"));
        while contender.line().await["type"] != "Ready" {}
        contender
    }

    async fn transitions(&self) -> i32 {
        let leases = Api::<Lease>::namespaced(self.server.admin(), &self.namespace);
        let spec = leases.get("lock").await.unwrap().spec.unwrap();
        spec.lease_transitions.unwrap()
    }
}

async fn stands_by(standby: &mut Watching) {
    let wins = timeout(AFTER_A_KILL, standby.says(": leader"));
    assert!(
        wins.await.is_err(),
        "it took a Lease that was being renewed"
    );
}

async fn fails_over(leader: Watching, signal: &str, standby: &mut Watching, limit: Duration) {
    let began = Instant::now();
    leader.end_with(signal).await;
    standby.says(": leader").await;
    println!("a failover after SIG{signal} took {:?}", began.elapsed());
    assert!(began.elapsed() <= limit, "{:?}", began.elapsed());
}

#[tokio::test]
async fn a_standby_takes_over_after_a_kill_and_after_a_graceful_stop() {
    let election = Election::new().await;
    let mut first = election.contender().await;
    first.says(": leader").await;
    let mut second = election.contender().await;
    stands_by(&mut second).await;
    fails_over(first, "KILL", &mut second, AFTER_A_KILL).await;
    let mut third = election.contender().await;
    fails_over(second, "TERM", &mut third, AFTER_A_STOP).await;
    assert_eq!(election.transitions().await, 2);
}

#[tokio::test]
#[ignore = "needs Go"]
async fn client_go_contends_for_the_same_lease() {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("elector");
    let mut build = Command::new("go");
    build.args(["build", "-trimpath", "-o"]).arg(&program);
    build.arg("./elector").env("CGO_ENABLED", "0");
    build.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kubernetes"));
    assert!(build.status().await.expect("this test needs Go").success());
    let election = Election::new().await;
    let client_go = async || {
        let mut command = Command::new(&program);
        command.arg(election.server.kubeconfig(&election.user));
        command.args([&election.namespace, "lock", &LEASE.as_secs().to_string()]);
        let mut contender = Watching::spawn(&mut command);
        contender.says("client-go: sees").await;
        contender
    };

    let mut ours = election.contender().await;
    ours.says(": leader").await;
    for (signal, limit) in [("KILL", AFTER_A_KILL), ("TERM", AFTER_A_STOP)] {
        let mut theirs = client_go().await;
        if signal == "KILL" {
            stands_by(&mut theirs).await;
        }
        fails_over(ours, signal, &mut theirs, limit).await;
        ours = election.contender().await;
        if signal == "KILL" {
            stands_by(&mut ours).await;
        }
        fails_over(theirs, signal, &mut ours, limit).await;
    }
    assert_eq!(election.transitions().await, 4);
}

/// A member, and the namespaces in which its lines say that it has the one ConfigMap.
struct Member(Watching, BTreeSet<String>);

/// Reads the members' lines until each of so many namespaces is with one of them, and each has some.
async fn share_out(members: &mut [Member], namespaces: usize) {
    loop {
        let held: Vec<_> = members.iter().flat_map(|member| &member.1).collect();
        if held.len() == namespaces
            && BTreeSet::from_iter(held).len() == namespaces
            && members.iter().all(|member| !member.1.is_empty())
        {
            return;
        }
        let lines = members.iter_mut().map(|member| Box::pin(member.0.line()));
        let (line, number, others) = select_all(lines).await;
        drop(others);
        let (held, namespace) = (
            &mut members[number].1,
            &line["object"]["metadata"]["namespace"],
        );
        match line["type"].as_str().unwrap() {
            "Added" => assert!(held.insert(namespace.as_str().unwrap().into())),
            "Dropped" => assert!(held.remove(namespace.as_str().unwrap())),
            other => assert!(matches!(other, "Ready" | "Health"), "{line}"),
        }
    }
}

#[tokio::test]
async fn members_share_a_catch_all_out_and_take_over_from_each_other() {
    const TENANTS: usize = 48;
    let server = RealServer::shared().await;
    let home = server.namespace("shards").await;
    for _ in 0..TENANTS {
        let key = server.namespace("shard-tenant").await + "/x";
        write(&server.admin(), &config_map(&key, "test=shards", "")).await;
    }
    let config = "kinds: {configmaps: {labels: test=shards}}";
    let user = user_for(server, config, Replicas::shard(&home, "group")).await;
    let inspect = Inspect::new(server, &user, config);
    let flags = format!(
        "--shard-group {home}/group --lease-duration {}s",
        LEASE.as_secs()
    );
    let mut members = Vec::new();
    for _ in 0..3 {
        let watching = inspect.watch(&format!("watch configmaps {flags}"));
        members.push(Member(watching, BTreeSet::new()));
        share_out(&mut members, TENANTS).await;
    }
    members[2].0.says(": member").await;
    for (signal, limit) in [("KILL", AFTER_A_KILL), ("TERM", AFTER_A_STOP)] {
        let began = Instant::now();
        members.pop().unwrap().0.end_with(signal).await;
        share_out(&mut members, TENANTS).await;
        println!("a share moved after SIG{signal} in {:?}", began.elapsed());
        assert!(began.elapsed() <= limit, "{:?}", began.elapsed());
    }

    let rbac = inspect.run(&format!("rbac --user someone {flags}")).await;
    assert!(rbac.stdout.contains("- leases"), "{rbac:?}");
    let bad = inspect
        .run("watch configmaps --shard-group default/No")
        .await;
    bad.fails(2, "replicas.name");
}

/// Before 1.36 a server has no gate, and this shows that it ignores the parameter.
#[tokio::test]
async fn a_server_with_the_gate_sends_a_member_only_its_share() {
    // More than fit into a selector one by one.
    const TENANTS: usize = 600;
    let has_gate = RealServer::shared().await.minor_version() >= 36;
    let gated;
    let (server, tenants) = if has_gate {
        let options = Options::default().flag("--feature-gates=ShardedListAndWatch=true");
        gated = RealServer::start(options).await;
        (&gated, TENANTS)
    } else {
        (RealServer::shared().await, 30)
    };
    let (admin, home) = (server.admin(), server.namespace("gate").await);
    let (mut caches, mut names) = (Vec::new(), Vec::new());
    for number in 0..tenants {
        // The last namespaces come while the watches are open, and so change their selectors.
        while number + 15 == tenants && caches.len() < 2 {
            let builder = builder("kinds: {configmaps: {labels: test=gate}}");
            let builder = builder.replicas(Replicas::shard(&home, "group"));
            caches.push(synced(builder, server.admin()).await);
        }
        names.push(server.namespace("gate-tenant").await);
        let key = format!("{}/x", names[number]);
        write(&admin, &config_map(&key, "test=gate", "")).await;
    }
    for object in ["x", "y"] {
        let events = |cache: &kube_cache::Cache| cache.health().kinds[0].events;
        let before: u64 = caches.iter().map(events).sum();
        for name in names.iter().filter(|_| object == "y") {
            write(&admin, &config_map(&format!("{name}/y"), "test=gate", "")).await;
        }
        for cache in &caches {
            let own = names.iter().filter(|name| cache.holds(name));
            let objects = if object == "x" {
                &["x"][..]
            } else {
                &["x", "y"]
            };
            let keys = own.flat_map(|name| objects.iter().map(move |o| format!("{name}/{o}")));
            comes_to_hold(&cache.dynamic("configmaps").unwrap(), &Vec::from_iter(keys)).await;
        }
        let as_if_all = caches[0].dynamic("configmaps").unwrap().list();
        assert_is!(as_if_all, Err(kube_cache::Error::SharedOut { .. }));
        let sent = || (caches.iter().map(events).sum::<u64>() - before) as usize;
        if object == "y" && has_gate {
            println!("the server sent {} events for {tenants} writes", sent());
            assert!(sent() < tenants * 3 / 2, "{} events", sent());
        } else if object == "y" {
            eventually("each member gets every event", || sent() >= 2 * tenants).await;
        }
    }
}
