//! The flags that make `watch` one of several replicas, and add their Leases to `rbac`.

use futures::StreamExt;
use kube_cache::{Cache, Period, Replicas};

use crate::{rbac::namespaced_name, setup::Setup};

#[derive(clap::Args)]
pub struct ReplicaFlags {
    /// Share the namespaces out among the group NAME, whose Leases are in NS
    #[arg(long, value_name = "NS/NAME", value_parser = namespaced_name, group = "replicas")]
    shard_group: Option<(String, String)>,
    /// Contend for the Lease NAME in NS
    #[arg(long, value_name = "NS/NAME", value_parser = namespaced_name, group = "replicas")]
    leader_elect: Option<(String, String)>,
    /// How long the others wait for this replica once it is silent [default: 15s]
    #[arg(long, value_name = "PERIOD", requires = "replicas")]
    lease_duration: Option<Period>,
}

impl ReplicaFlags {
    pub fn add_to(&self, setup: &Setup) -> Setup {
        let sharded = self.shard_group.as_ref();
        let elected = self.leader_elect.as_ref();
        let mut setup = setup.clone();
        setup.replicas = (sharded.map(|(namespace, name)| Replicas::shard(namespace, name)))
            .or(elected.map(|(namespace, name)| Replicas::elect(namespace, name)))
            .map(|replicas| match self.lease_duration {
                Some(period) => replicas.lease_duration(period.duration().unwrap_or_default()),
                None => replicas,
            });
        setup
    }
}

/// Says on standard error whenever the replica's role or share changes.
pub async fn show_role(cache: Cache) {
    let (mut changes, mut shown) = (cache.health_changes(), String::new());
    while let Some(replica) = changes.next().await.and_then(|health| health.replica) {
        let mut line = format!("Replica {}: {}", replica.identity, replica.role);
        if let Some(namespaces) = replica.namespaces {
            let members = replica.holders.len();
            line += &format!(", in a group of {members}, with {namespaces} namespaces");
        }
        if line != shown {
            eprintln!("{line}.");
            shown = line;
        }
    }
}
