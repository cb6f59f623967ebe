//! What the parts of a cache know of its place among several replicas. The feature `replicas` has
//! the election that decides it.

mod permits;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

pub(crate) use self::permits::{Permit, Permits};
use crate::{
    error::Failure,
    health::{ReplicaHealth, Role},
    transport::Trouble,
};

pub(crate) struct Membership {
    pub(crate) permits: Arc<Permits>,
    pub(crate) goal: watch::Sender<Goal>,
    /// How long running work may keep another replica waiting.
    pub(crate) drain_timeout: Duration,
    /// Once the replica has left: why its Lease was not released, if it was not.
    outcome: watch::Sender<Option<Result<(), Failure>>>,
    left_at: OnceLock<Instant>,
    identity: String,
    status: Mutex<Status>,
}

/// What the program wants of its replica. It only ever moves down this list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Goal {
    /// It is not to join yet.
    Wait,
    Stay,
    /// Once the running work has ended.
    Leave,
    /// The cache was dropped, so the work is aborted.
    LeaveNow,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Status {
    pub(crate) role: Role,
    pub(crate) holders: Vec<String>,
    /// With the requests for Leases.
    pub(crate) trouble: Option<Trouble>,
    /// The server has shown that it lets this replica write its Lease.
    pub(crate) is_allowed: bool,
}

impl Status {
    /// From when the replica counts as unable to use its Lease, if that is what it comes to.
    fn locked_out_from(&self) -> Option<Instant> {
        let trouble = self.trouble.as_ref()?;
        let is_refusal = matches!(trouble.failure.code(), Some(401 | 403 | 404));
        trouble
            .lasting_from()
            .filter(|_| is_refusal || !self.is_allowed)
    }

    fn is_ready(&self) -> bool {
        matches!(self.role, Role::Leaving | Role::Left)
            || self.is_allowed
                && self
                    .locked_out_from()
                    .is_none_or(|from| Instant::now() < from)
    }
}

impl Membership {
    pub(crate) fn new(identity: String, is_sharded: bool, drain_timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            permits: Permits::new(is_sharded),
            goal: watch::Sender::new(Goal::Stay),
            drain_timeout,
            outcome: watch::Sender::new(None),
            left_at: OnceLock::new(),
            identity,
            status: Mutex::new(Status {
                role: Role::Standby,
                holders: Vec::new(),
                trouble: None,
                is_allowed: is_sharded,
            }),
        })
    }

    pub(crate) fn ask(&self, goal: Goal) {
        self.goal
            .send_if_modified(|earlier| std::mem::replace(earlier, goal.max(*earlier)) < goal);
    }

    /// Keeps a replica that has yet to join from doing so, until it is [admitted](Self::admit).
    pub(crate) fn postpone(&self) {
        self.goal.send_replace(Goal::Wait);
    }

    /// Whoever waits for a sync calls this, since a member syncs only once it has its share.
    pub(crate) fn admit(&self) {
        self.ask(Goal::Stay);
    }

    /// Says whether it differs from the last.
    pub(crate) fn report(&self, status: Status) -> bool {
        let last = std::mem::replace(&mut *self.status.lock(), status.clone());
        if status.role != last.role {
            tracing::info!(identity = self.identity, role = %status.role, "the replica has a new role");
        }
        status != last
    }

    /// What keeps the replica from holding anything, so that nobody waits for that in vain.
    pub(crate) fn trouble(&self) -> Option<Trouble> {
        match self.left_at.get() {
            Some(at) => Some(Trouble::after(None, Failure::Left, *at)),
            None => self.status.lock().trouble.clone(),
        }
    }

    /// Why the replica cannot tell whether the share that it caches is still its own, if so.
    pub(crate) fn lapse(&self) -> Option<Trouble> {
        let since = self.permits.lapsed_at()?;
        let failure = self
            .trouble()
            .map_or(Failure::NO_RESPONSE, |trouble| trouble.failure);
        Some(Trouble::after(None, failure, since))
    }

    pub(crate) fn health(&self, namespaces: Option<usize>) -> ReplicaHealth {
        let status = self.status.lock();
        ReplicaHealth {
            identity: self.identity.clone(),
            role: status.role,
            holders: status.holders.clone(),
            namespaces,
            failure: status.trouble.as_ref().map(|t| t.failure.clone()),
            is_ready: status.is_ready(),
        }
    }

    /// Waits until the replica is known to be able to use its Lease, or not to be.
    pub(crate) async fn ready(&self, mut changes: watch::Receiver<()>) -> Result<(), Failure> {
        loop {
            let status = self.status.lock().clone();
            match (status.locked_out_from(), status.trouble.as_ref()) {
                _ if status.is_ready() => return Ok(()),
                (Some(from), Some(trouble)) if from <= Instant::now() => {
                    return Err(trouble.failure.clone());
                }
                (Some(from), _) => drop(timeout_at(from, changes.changed()).await),
                (None, _) => changes.changed().await.map_err(|_| Failure::Stopped)?,
            }
        }
    }

    pub(crate) fn end(&self, outcome: Result<(), Failure>) {
        self.left_at.get_or_init(Instant::now);
        self.status.lock().role = Role::Left;
        self.outcome.send_replace(Some(outcome));
    }

    pub(crate) async fn ended(&self) -> Result<(), Failure> {
        let mut outcomes = self.outcome.subscribe();
        let outcome = outcomes.wait_for(Option::is_some).await;
        let outcome = outcome.ok().and_then(|outcome| outcome.clone());
        outcome.unwrap_or(Err(Failure::Stopped))
    }
}
