//! Leader election and sharding, on Kubernetes' Leases.

mod fitness;
mod follow;
mod machine;
mod record;
mod shell;
#[cfg(test)]
mod simulation;

use std::{
    fmt,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::{Duration, SystemTime},
};

use k8s_openapi::api::coordination::v1::Lease;
use kube::{Client, Resource};
use tokio::{sync::watch, time::Instant};

use self::{
    fitness::Fitness,
    follow::follow,
    machine::{Machine, Timing},
    shell::{Leases, Shell},
};
use crate::{
    Builder, Cache, Error, Failure, Mistake, Problem, Result,
    cache::hooks::{Goal, Group, Membership},
    syntax::selector::syntax::{excerpt, is_dns_part, is_namespace_name},
};

const SHORTEST_LEASE: Duration = Duration::from_secs(3);
/// It keeps every deadline within what an `Instant` and a Lease can hold.
const LONGEST: Duration = Duration::from_secs(24 * 3600);

/// How the replicas of a program divide its work: they elect a leader, or share the namespaces out.
///
/// Give it to [`Builder::replicas`]. Every controller whose primary kind is in that cache then
/// reconciles only what this replica holds.
///
/// ```
/// use k8s_openapi::api::apps::v1::Deployment;
/// use kube_cache::{Cache, Kind, Replicas};
///
/// # async fn run(client: kube::Client) -> kube_cache::Result<()> {
/// let cache = Cache::builder()
///     .kind(Kind::<Deployment>::new())
///     .replicas(Replicas::elect("my-system", "my-controller"))
///     .start(client)
///     .await?;
/// // Run the controllers here, until they shut down.
/// cache.leave().await
/// # }
/// ```
///
/// No method fails. [`Builder::start`] reports a bad name or duration as [`Error::Config`], and
/// [`Health::replica`](crate::Health::replica) shows a request for a Lease that fails.
#[derive(Clone)]
#[must_use]
pub struct Replicas {
    group: Group,
    identity: Option<String>,
    lease_duration: Duration,
    drain_timeout: Duration,
    client: Option<Client>,
}

impl Replicas {
    /// One replica leads and reconciles everything. The others keep their caches synced, and stand
    /// by. They contend for the Lease of this name, as client-go's leader election does.
    pub fn elect(namespace: impl Into<String>, lease: impl Into<String>) -> Self {
        Self {
            group: Group {
                namespace: namespace.into(),
                name: lease.into(),
                is_sharded: false,
                mistakes: Vec::new(),
            },
            identity: None,
            lease_duration: Duration::from_secs(15),
            drain_timeout: Duration::from_secs(20),
            client: None,
        }
    }

    /// The replicas of the group with this name share the namespaces out, and each caches and
    /// reconciles only its own. Each has one Lease in `namespace`.
    ///
    /// A group knows nothing of an election or of another group, so stop all replicas before you
    /// change from one to the other.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::{ConfigMap, Pod};
    /// # use kube_cache::{Cache, Kind, Replicas, Rule};
    /// let settings = Kind::<ConfigMap>::new().namespace("my-system", Rule::new().every_replica());
    /// let builder = Cache::builder()
    ///     .kind(Kind::<Pod>::new())
    ///     .kind(settings)
    ///     .replicas(Replicas::shard("my-system", "my-controller"));
    /// ```
    pub fn shard(namespace: impl Into<String>, group: impl Into<String>) -> Self {
        let mut replicas = Self::elect(namespace, group);
        replicas.group.is_sharded = true;
        replicas
    }

    /// What this replica is called in its Lease. A random suffix is added, so that two processes
    /// never pass for one. Default: the variable `HOSTNAME`, which is the Pod's name.
    pub fn identity(mut self, name: impl Into<String>) -> Self {
        self.identity = Some(name.into());
        self
    }

    /// How long the others wait for a replica that has stopped renewing its Lease: whole seconds,
    /// from 3 s to a day. Default: 15 s.
    ///
    /// The Lease is renewed five times in this time, and at most once a second. A replica that has
    /// not renewed it for two thirds of this time aborts its reconciles.
    pub fn lease_duration(mut self, duration: Duration) -> Self {
        self.lease_duration = duration;
        self
    }

    /// How long a running reconcile may go on before it is aborted, once its namespace is to move,
    /// its controller shuts down, or [`Cache::leave`] is called. Default: 20 s, so that the Lease is
    /// released within the 30 s that Kubernetes gives a Pod to end.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.drain_timeout = timeout.min(LONGEST);
        self
    }

    /// The client for the Leases. Default: the cache's. Give it another if the cache's has a layer
    /// that limits requests, behind which a renewal could wait.
    pub fn client(mut self, client: Client) -> Self {
        self.client = Some(client);
        self
    }

    fn mistakes(&self) -> Vec<Mistake> {
        let (
            Group {
                namespace, name, ..
            },
            duration,
        ) = (&self.group, self.lease_duration);
        let mut mistakes = Vec::new();
        if !is_namespace_name(namespace) {
            let problem = Problem::InvalidNamespace(excerpt(namespace));
            mistakes.push(Mistake::new("replicas.namespace", problem));
        }
        let mut refuse = |place: &str, expected, found| {
            mistakes.push(Mistake::new(place, Problem::WrongValue { expected, found }));
        };
        // A group's name is also the value of a label.
        let (longest, expected) = match self.group.is_sharded {
            true => (63, "up to 63 lower-case letters, digits, '-' or '.'"),
            false => (253, "up to 253 lower-case letters, digits, '-' or '.'"),
        };
        if name.len() > longest || !name.split('.').all(is_dns_part) {
            refuse("replicas.name", expected, format!("{:?}", excerpt(name)));
        }
        if !(SHORTEST_LEASE..=LONGEST).contains(&duration) || duration.subsec_nanos() != 0 {
            let expected = "whole seconds, from 3 s to a day";
            refuse("replicas.leaseDuration", expected, format!("{duration:?}"));
        }
        mistakes
    }

    /// Returns the replica's membership, and what starts its tasks once the cache has started.
    fn prepare(self) -> (Arc<Membership>, impl FnOnce(&Cache) + Send + Sync + use<>) {
        let group = self.group;
        // Not `fastrand`, which a program may have seeded alike in every replica.
        let suffix = RandomState::new().hash_one(SystemTime::now());
        let name = self.identity.or_else(|| std::env::var("HOSTNAME").ok());
        let identity = format!("{}_{suffix:016x}", name.as_deref().unwrap_or("replica"));
        let lease_name = match group.is_sharded {
            true => format!("{}-{suffix:016x}", group.name),
            false => group.name.clone(),
        };
        let membership = Membership::new(identity.clone(), group.is_sharded, self.drain_timeout);
        let timing = Timing(self.lease_duration);
        (membership.clone(), move |cache: &Cache| {
            let (supervisor, context) = (cache.supervisor(), &cache.supervisor().context);
            let client = self.client.unwrap_or_else(|| context.client.clone());
            let elects = !group.is_sharded;
            let (fitness, fitness_changes) = watch::channel(if elects {
                Fitness::Syncing
            } else {
                Fitness::Fit
            });
            let shell = Shell {
                machine: Machine::new(group.clone(), identity, lease_name.clone(), timing),
                membership: membership.clone(),
                health_changed: context.health_changed.clone(),
                fitness: fitness_changes,
                troubles: Default::default(),
                next_dry_run: elects.then(Instant::now),
                outcome: Err(Failure::Stopped),
            };
            let (supervisor, health) = (
                Arc::downgrade(supervisor),
                context.health_changed.subscribe(),
            );
            (context.runtime).spawn(follow(
                membership,
                supervisor,
                health,
                elects.then_some(fitness),
            ));
            let urls = kube::core::Request::new(Lease::url_path(&(), Some(&group.namespace)));
            (context.runtime).spawn(shell.run(Leases {
                client,
                urls,
                group,
                own: lease_name,
                timing,
                lists: context.lists.clone(),
            }));
        })
    }
}

impl fmt::Debug for Replicas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replicas")
            .field("group", &self.group)
            .field("lease_duration", &self.lease_duration)
            .finish_non_exhaustive()
    }
}

impl Builder {
    /// Makes the cache one of several replicas; [`Replicas`] has an example. It contends for its
    /// Lease from [`start`](Self::start) until [`Cache::leave`], and the plan's rights include that.
    pub fn replicas(mut self, replicas: Replicas) -> Self {
        self.config.group = Some(Arc::new(Group {
            mistakes: replicas.mistakes(),
            ..replicas.group.clone()
        }));
        let (membership, contend) = replicas.prepare();
        self.join = Some((membership, Box::new(contend)));
        self
    }
}

impl Cache {
    /// Whether this replica holds a namespace, or a cluster-scoped object of this name, right now. A
    /// leader holds every name, and so does a cache without [`Replicas`]. A name counts only
    /// once the cache has caught up with the moment at which the replica got it.
    ///
    /// Controllers ask by themselves. This is for other work, which nothing stops when the answer
    /// changes; [`health_changes`](Self::health_changes) yields then.
    ///
    /// ```
    /// # fn example(cache: &kube_cache::Cache) {
    /// if cache.holds("nightly-report") {
    ///     println!("this replica writes the report");
    /// }
    /// # }
    /// ```
    pub fn holds(&self, name: &str) -> bool {
        let membership = self.supervisor().membership.as_ref();
        membership.is_none_or(|membership| membership.permits.holds(name))
    }

    /// Hands this replica's work over, for good: it starts no more reconciles, waits for the running
    /// ones up to the [drain time-out](Replicas::drain_timeout), and releases its Lease. Without
    /// [`Replicas`] it does nothing.
    ///
    /// Call it before the process ends, or the others wait until the Lease has expired.
    ///
    /// ```
    /// # async fn example(cache: kube_cache::Cache) -> anyhow::Result<()> {
    /// tokio::signal::ctrl_c().await?;
    /// cache.leave().await?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Request`] if the Lease could not be released within a third of its duration, or
    /// with [`Failure::Aborted`] if a reconcile has just been aborted. The replica has stopped all
    /// the same, and the Lease will expire.
    pub async fn leave(&self) -> Result<()> {
        let Some(membership) = self.supervisor().membership.as_ref() else {
            return Ok(());
        };
        membership.ask(Goal::Leave);
        membership.ended().await.map_err(|failure| Error::Request {
            action: "release the Lease".to_owned(),
            failure,
        })
    }
}
