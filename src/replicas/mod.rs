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
///
/// # Names
///
/// The name of a Lease or a group is made of lower-case letters, digits, `-` and `.`. A Lease's
/// name has up to 253 of them, and a group's up to 63. The namespace must exist.
///
/// # A new holder catches up first
///
/// A replica starts on a name only once its cache has all that the server had when it got that
/// name. That takes two lists of at most one item for each kind. A branch that has not seen the
/// version which they give opens a watch of three seconds. It has caught up when that brings the
/// version, or ends with nothing to send.
///
/// A branch that fails at this, or is still behind ten seconds after the last other one has caught
/// up, is not waited for. Its reads give `Error::TooStale` until it has caught up, and the objects
/// that need it are held back.
///
/// # Requests for Leases
///
/// A standby reads the Lease once a second, and a member lists its group's Leases as often. That
/// slows down by a second for each ten members, until it is as rare as the renewals. Each replica
/// judges expiry by its own monotonic clock, from when it saw the Lease change, so wall clocks need
/// not agree.
///
/// Renewals run in a task of their own. With `http2::client`, a renewal goes over the connections
/// for writes, so it is never behind the bytes of a list. Reads of Leases share the connections of
/// lists and watches, but wait for no free stream, and each list can be ahead of them by at most
/// one window.
///
/// The server puts all requests of a service account into one queue, and a list keeps its place
/// until the whole answer is written. So replicas that start over a slow link could hold up the
/// leader's renewals.
///
/// A replica therefore gives way when one of its own requests for a Lease gets 429, or has taken a
/// twelfth of the lease duration. It ends three in four of its lists, which start again later. The
/// oldest always goes on. Each prompt answer lets one more list run. kube's own client hides a 429
/// unless its [retries are off](crate::guide::connections).
///
/// # Health
///
/// A replica that may not use its Lease, or whose Lease has no namespace, is not ready, and
/// [`Cache::ready`] fails with the cause. An outage after the start does not count. A controller's
/// stats count the objects that it leaves to another replica as held back, with the reason
/// `other_replica`.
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
    ///
    /// A standby is ready once its cache has synced and the server has let it write the Lease in a
    /// dry run. Its controllers queue their objects without reconciling them. When it wins, they
    /// start at low priority, with the objects that changed last. A leader that loses the Lease, or
    /// cannot renew it in time, aborts its reconciles at the `await` where they are and becomes a
    /// standby again. If it wins again, it reconciles every object, since another leader's requeues
    /// and unfinished work may have been lost meanwhile.
    ///
    /// # When a replica gives way
    ///
    /// A leader whose renewals are stored, but never answered in time, cannot rely on its Lease.
    /// Once the Lease has lapsed and two such renewals have been seen, it releases the Lease and
    /// stays away for one lease duration, or for four while another does the work.
    ///
    /// A replica whose cache has not synced, or is stale, leaves a free Lease to the others for one
    /// lease duration. Single namespaces do not count, unless they are all that a kind has. If
    /// nobody takes the Lease, it leads and does what it can. While a kind keeps failing, it then
    /// releases the Lease for three seconds from time to time, when no reconcile is running: after
    /// one lease duration, and then after twice as long each time, up to 32. If reconciles never
    /// stop, it does so after 32 lease durations all the same. So a replica that can list takes
    /// over. If none does, it leads again, and reconciles every object as any new leader does.
    ///
    /// # Compared with controller-runtime
    ///
    /// These are the names in Go's controller-runtime 0.25, which has nothing like
    /// [`shard`](Self::shard).
    ///
    /// | controller-runtime | kube-cache |
    /// | --- | --- |
    /// | `LeaderElectionNamespace`, `LeaderElectionID` | `Replicas::elect(namespace, name)`, given to the cache's builder |
    /// | `LeaseDuration`, 15 s | `lease_duration`, 15 s |
    /// | `RenewDeadline`, 10 s | always two thirds of the duration |
    /// | `RetryPeriod`, 2 s | The leader renews every fifth of the duration, and a standby reads the Lease once a second. |
    /// | `LeaderElectionConfig` | `Replicas::client` |
    /// | `LeaderElectionReleaseOnCancel` | Our `Manager` calls `cache.leave()`. Without one, call it before you exit. |
    /// | `EnableWarmup` | always so: a standby keeps its cache synced |
    /// | `NeedLeaderElection: false` | The election holds for all controllers of a cache, so give such a controller a cache without `Replicas`. |
    /// | A Go manager that loses the Lease stops with an error, and the process exits. | The replica aborts its reconciles, and goes on as a standby. |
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
    ///
    /// # How namespaces move
    ///
    /// When a replica joins, it takes an even part from each of the others. A restarted Pod is a
    /// new member, and gets another share. A namespace moves in this order:
    ///
    /// 1. Its holder starts no more reconciles there, and waits for the running ones. They can
    ///    still read the namespace.
    /// 2. The holder drops the namespace from its cache, so subscribers get `Dropped` events. It
    ///    then says in its Lease that it has let go.
    /// 3. The new holder lists the namespace, and reconciles its objects. It also reconciles those
    ///    that it had cached all along, such as cluster-scoped objects that move with it.
    ///
    /// A member keeps a namespace that is to move for one lease duration after a reconcile was
    /// aborted there. The records of tracked reads leave with their namespace, and the new holder's
    /// first reconcile makes its own.
    ///
    /// If the holder is dead or cut off, the others go on once its Lease has expired. By then it
    /// has aborted its reconciles. It keeps its objects, as stale, until it can reach the server
    /// again. If its Lease is still its own then, as after an outage of the server, it goes on with
    /// no list, unless the server has restarted and forgotten where the watches were. Otherwise it
    /// drops its share, and joins again. A member whose renewals are stored but not answered stops
    /// its work too, and after two lease durations of that it releases its Lease until one is
    /// answered. A shorter stall of the server moves no namespace.
    ///
    /// A member's Lease has the label `kube-cache/shard-group`. If the label is taken off, the
    /// member stops its work, puts the label back and joins again. The other members delete a Lease
    /// some time after it was released or has expired. A delete that fails is logged and tried
    /// again once in a lease duration, and keeps no namespace from moving.
    ///
    /// # What each member caches
    ///
    /// - A named or selected namespace is watched only by its holder.
    /// - For a catch-all, or all namespaces, each replica has one cluster-wide watch, and keeps
    ///   only its own namespaces. It watches Namespaces too, and caches a namespace once it has
    ///   seen the Namespace.
    /// - A rule with `every_replica()`, or `everyReplica: true` in the file, is cached by every
    ///   replica. Only the namespace's holder reconciles it.
    /// - A cluster-scoped kind is cached by every replica. Each object is reconciled by one
    ///   replica, which its name decides. A Namespace has the same holder as the objects in it.
    ///
    /// A kind that gives namespaces of its own is cached in those alone, so it must select the
    /// shared-out ones again if it needs them. `all_labels()` lifts any label selector that the
    /// defaults have.
    ///
    /// A `Source` that feeds shared-out namespaces is opened again whenever one arrives. So one
    /// that cannot be, such as `WatcherSource::once`, is refused with `Error::Config` unless its
    /// branches have `every_replica()`.
    ///
    /// # Reads
    ///
    /// A read of another replica's namespace fails with `Error::NamespaceNotCached`, in which
    /// `other_replica` is true, and `get_live` asks the server instead. A `Reader`'s query across
    /// the namespaces of a kind that is shared out fails with `Error::SharedOut`, however many
    /// members the group has. With `query().own_share()` it gives this replica's share, or
    /// `Error::NotSynced` while the replica does not have all of that. A mapper's search of its
    /// controller's primary kind gives the share without being asked. Subscribers and `as_store()`
    /// have the share too.
    ///
    /// A cached client sends a read of another replica's namespace to the server, and also every list
    /// across namespaces of a kind that is shared out. Such a read needs the right to `get` or
    /// `list`.
    ///
    /// A controller of a cluster-scoped kind other than Namespace reports `Error::SharedOut` once
    /// for each shared-out kind that it owns, watches or `reads`.
    ///
    /// A reconcile waits only for its own object's namespace, so one that needs `my-system` in the
    /// example fails and is retried while that cannot be read. To let the readiness probe fail then
    /// too, serve one of your own that also asks `reader.check("my-system").is_ok()`.
    ///
    /// # Health
    ///
    /// Each namespace in a member's share is a branch. While the member lists one that it has just
    /// taken over, `is_serving()` stays true and `is_ready()` is false.
    ///
    /// A member keeps its share whether or not its cache is well, since the others might not have
    /// the memory for it. If it lacks the right to list a kind, it is not ready, its controllers
    /// yield errors, and those objects wait.
    ///
    /// # New namespaces in a catch-all
    ///
    /// A sharded catch-all is no fresher than its watch of Namespaces. Controllers hold an object
    /// back until each of their kinds has seen its Namespace and listed it. An object whose
    /// Namespace was removed by force, or is in another cluster, therefore waits for good; the
    /// controller's stats show it as held back.
    ///
    /// | the watch of Namespaces | the kind's health | a read in a namespace that has not been seen | a list of the share |
    /// | --- | --- | --- | --- |
    /// | is in touch | a branch for each namespace | `Error::NamespaceNotCached` | the share |
    /// | is stale | also a stale branch "across namespaces", with the cause | `Error::NotSynced` | the share, without the namespaces created since |
    /// | is past `Limits::staleness` | that branch is too stale, and the cache is not ready | `Error::NotSynced` | `Error::TooStale` |
    ///
    /// # What it costs the API server
    ///
    /// Named and selected namespaces cost the same as with one replica. A cluster-wide watch is
    /// made by every replica, and carries a `shardSelector` that names the replica's namespaces. A
    /// server with the feature gate `ShardedListAndWatch` (alpha in 1.36, and off by default) then
    /// sends only those. Any other server ignores the selector and sends everything. The selector
    /// has up to 256 ranges, so a replica with more namespaces than that is sent some of the
    /// others' too.
    ///
    /// The table works this out for a million Pods in 10,000 namespaces, on 50 replicas. It is
    /// scaled up from a streaming list of 10,000 Pods on kube-apiserver 1.37, which took 60 MB and
    /// 0.7 s of the server's CPU as protobuf. As JSON it takes 83 MB, and several times the CPU.
    ///
    /// | | without the gate | with the gate |
    /// | --- | --- | --- |
    /// | Pods that a replica holds | 20,000 | 20,000 |
    /// | one replica's list | 6 GB, 70 s of CPU | 120 MB, 1.4 s of CPU |
    /// | all 50 list, as they do when one of them leaves | 300 GB, an hour of CPU | 6 GB, 70 s of CPU |
    /// | 1,000 changes a second | 300 MB a second | 6 MB a second |
    /// | Leases | 17 writes and 17 lists a second | the same |
    ///
    /// With the gate, the server still tests every Pod against every replica's selector, and the
    /// table leaves that out. Without the gate, a group of this size should not have a catch-all.
    /// Select the namespaces by label instead: each is then listed and watched once, by its holder,
    /// for the price of 10,000 watches.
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
            let mut goals = shell.membership.goal.subscribe();
            let leases = Leases {
                client,
                urls,
                group,
                own: lease_name,
                timing,
                lists: context.lists.clone(),
            };
            context.runtime.spawn(async move {
                drop(goals.wait_for(|goal| *goal != Goal::Wait).await);
                shell.run(leases).await;
            });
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
    /// The streams of the cache's controllers stay open. The Lease belongs to the cache and not to
    /// a controller, so call this also when your controllers have ended and the process goes on.
    /// With several controllers, await them together with `tokio::join!`, and call it after that. A
    /// cache that is dropped releases its Lease in the background, once its controllers have ended
    /// too. Once a member of a group has left, [`ready`](Self::ready) fails with [`Failure::Left`]
    /// as its cause.
    ///
    /// An abort stops neither blocking code nor spawned tasks. So if a reconcile was aborted or
    /// timed out within the last lease duration, this lets the Lease expire.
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
