//! Decides what a replica holds, and which request it sends next. It has no I/O and reads no clock.
//!
//! A holder relies on its Lease for two thirds of the duration, from the moment when it *sent* the
//! last write that succeeded. Others wait for the whole duration, from the moment when they
//! *received* that record, and then replace it with its version as the precondition. Times that are
//! written in a Lease decide nothing.
//!
//! In an election all contend for one Lease. In a sharded group each member has its own, with a
//! [claim](record::claim) in it, and three rules keep two members off one name:
//!
//! 1. A member works on a name only if every claim of its own that may be stored covers it.
//! 2. It takes a name only once a list has shown that claim, and no other claim that covers the name.
//!    Of two members that write at once, at least one sees the other.
//! 3. It writes a narrower claim only after the work outside that has ended.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{ResourceExt, core::ObjectMeta};
use tokio::time::Instant;

use super::{
    fitness::Candidacy,
    record::{self, holder, member_id},
};
use crate::cache::hooks::{Group, Members, Share};

/// How often a standby or a small group reads, and how soon a failed request is followed by another.
pub(super) const POLL: Duration = Duration::from_secs(1);
/// A group reads less often by one `POLL` for each so many members, since each list has them all.
const MEMBERS_PER_POLL: u32 = 10;
/// After so many writes in a row that were stored though they failed, a replica makes way.
const MOST_UNANSWERED: u32 = 2;
/// A member makes way only when that has gone on for so many durations. If the server stalls for all
/// members, they should keep their shares.
const MEMBER_PATIENCE: u32 = 2;
/// For how many durations a former leader then stays away, if another is there to do the work.
const REST_AMONG_OTHERS: u32 = 4;

#[derive(Debug, Clone)]
pub(super) enum Request {
    /// The Lease of an election, or all of a group's. A member's own is among them even if it has
    /// lost the group's label.
    Read,
    /// Creates a Lease that has no version, and replaces one that has.
    Write(Box<Lease>),
    Delete(Box<Lease>),
}

pub(super) enum Step {
    Send(Request),
    /// Until then, or until the work has settled or the replica is told to leave.
    Wait(Instant),
    /// A request has failed, and the next is due then.
    BackOff(Instant),
    /// It has left, with or without releasing its Lease.
    End {
        is_released: bool,
    },
}

/// A Lease as it was last seen.
struct Observed {
    lease: Lease,
    /// When its record was first seen as it is.
    since: Instant,
    /// It was deleted while it was held, and its holder may not know yet.
    has_vanished: bool,
    /// When this replica last failed to release or delete it for its holder.
    failed_at: Option<Instant>,
}

/// How long each thing may take, given the Lease's duration.
#[derive(Clone, Copy)]
pub(super) struct Timing(pub(super) Duration);

impl Timing {
    fn renewal(self) -> Duration {
        (self.0 / 5).max(POLL)
    }

    /// Short enough that a renewal has another try after a request that hangs.
    pub(super) fn request(self) -> Duration {
        self.0 / 3
    }

    fn validity(self) -> Duration {
        self.0 * 2 / 3
    }

    /// A request that takes this long may be queued behind lists.
    pub(super) fn prompt(self) -> Duration {
        self.request() / 4
    }
}

pub(super) struct Machine {
    group: Group,
    identity: String,
    lease_name: String,
    timing: Timing,
    /// By the Lease's name.
    observed: BTreeMap<String, Observed>,
    read_at: Option<Instant>,
    /// A write has made it necessary to read before anything else is decided.
    must_read: bool,
    /// When the next request may follow one that failed. It is cleared once there is nothing to do.
    not_before: Option<Instant>,
    /// When the next delete may follow one that failed. Nothing else waits for that.
    deletes_from: Option<Instant>,
    /// How many writes since the last success have kept the Lease, as only a later read showed.
    unanswered: u32,
    /// When the first of those was seen.
    unanswered_since: Option<Instant>,
    /// When it began to [rest](Self::is_resting).
    rests_since: Option<Instant>,
    /// When the last write that kept the Lease was sent. `None` once it is known to be lost.
    renewed_at: Option<Instant>,
    /// This member's claim in the last list.
    listed: Option<Members>,
    /// All members in the claims that were sent since, and the version that the last was to replace.
    promised: Option<(Members, Option<String>)>,
    /// A newcomer takes nothing until then, unless all have made room for it. If it took each part
    /// as it came free, it would list for each.
    gathers_until: Option<Instant>,
    /// When it was told to leave and had no work left.
    drained_at: Option<Instant>,
    is_leaving: bool,
    pub(super) candidacy: Candidacy,
}

/// Questions.
impl Machine {
    pub(super) fn new(group: Group, identity: String, lease_name: String, timing: Timing) -> Self {
        Self {
            group,
            identity,
            lease_name,
            timing,
            observed: BTreeMap::new(),
            read_at: None,
            must_read: true,
            not_before: None,
            deletes_from: None,
            unanswered: 0,
            unanswered_since: None,
            rests_since: None,
            renewed_at: None,
            listed: None,
            promised: None,
            gathers_until: None,
            drained_at: None,
            is_leaving: false,
            candidacy: Candidacy::new(timing.0),
        }
    }

    /// From then on no work may run.
    pub(super) fn valid_until(&self) -> Option<Instant> {
        Some(self.renewed_at? + self.timing.validity())
    }

    /// It outlasts [`valid_until`](Self::valid_until), until the Lease is seen to be lost. So the cache
    /// keeps its objects through an outage.
    pub(super) fn share(&self) -> Arc<Share> {
        if self.is_leaving || self.renewed_at.is_none() || self.candidacy.makes_way() {
            return Arc::default();
        } else if !self.group.is_sharded {
            return Share::all();
        }
        let Some(listed) = self
            .listed
            .as_ref()
            .filter(|_| self.gathers_until.is_none())
        else {
            return Arc::default();
        };
        let mut members = self.members();
        members.extend(listed);
        members.extend(self.promised.iter().flat_map(|(members, _)| members));
        Arc::new(Share {
            own: member_id(&self.lease_name),
            members,
            rivals: self.rivals().collect(),
        })
    }

    /// Whether it is in a sharded group, and not in an election.
    pub(super) fn is_sharded(&self) -> bool {
        self.group.is_sharded
    }

    pub(super) fn is_leaving(&self) -> bool {
        self.is_leaving
    }

    /// Whether it leaves the work to others for now. Writes that are stored but never answered in
    /// time would keep its Lease alive for ever, while it may not rely on any of them.
    ///
    /// A member goes on writing its Lease as released, and rests until such a write is answered. The
    /// Lease of an election is not its own to write, so a former leader rests for a fixed time.
    pub(super) fn is_resting(&self, now: Instant) -> bool {
        self.rests_since.is_some_and(|since| {
            let is_alone = self.others().all(|(_, other)| self.expiry(other) <= now);
            self.group.is_sharded
                || now < since + self.timing.0 * if is_alone { 1 } else { REST_AMONG_OTHERS }
        })
    }

    /// The identities in the Leases that are held.
    pub(super) fn holders(&self) -> impl Iterator<Item = &str> {
        self.observed.values().filter_map(|o| holder(&o.lease))
    }

    /// The Leases that other replicas hold.
    fn others(&self) -> impl Iterator<Item = (&String, &Observed)> {
        let is_other = |lease| holder(lease).is_some_and(|holder| holder != self.identity);
        self.observed
            .iter()
            .filter(move |(_, o)| is_other(&o.lease))
    }

    /// The members whose claims leave no room for this one, each with its claim.
    fn rivals(&self) -> impl Iterator<Item = (u64, Members)> {
        let (own, others) = (member_id(&self.lease_name), self.others());
        let claims = others.map(|(name, other)| (member_id(name), record::claim(&other.lease)));
        claims.filter(move |(_, claim)| !claim.contains(&own))
    }

    fn members(&self) -> Members {
        let names = self.others().map(|(name, _)| name);
        let names = names.chain([&self.lease_name]);
        names.map(|name| member_id(name)).collect()
    }

    /// The Lease that this replica writes, if it exists.
    fn own(&self) -> Option<&Lease> {
        let own = self.observed.get(&self.lease_name);
        own.filter(|own| !own.has_vanished).map(|own| &own.lease)
    }

    fn own_or_new(&self) -> Lease {
        self.own().cloned().unwrap_or_else(|| Lease {
            metadata: ObjectMeta {
                name: Some(self.lease_name.clone()),
                ..ObjectMeta::default()
            },
            spec: None,
        })
    }

    /// The write by which it would acquire its Lease.
    pub(super) fn acquisition(&self, wall: Timestamp) -> Lease {
        record::held(self.own_or_new(), &self.identity, self.timing.0, wall)
    }

    /// Whether another replica holds the Lease that this one writes.
    fn is_taken(&self, now: Instant) -> bool {
        (self.others()).any(|(name, other)| *name == self.lease_name && now < self.expiry(other))
    }

    fn is_named_in_lease(&self) -> bool {
        self.own().and_then(holder) == Some(&self.identity)
    }

    /// A member's Lease counts only with the group's label, without which the others do not see it.
    fn is_holder(&self) -> bool {
        let group = self.own().and_then(record::group);
        self.is_named_in_lease() && (!self.group.is_sharded || group == Some(&self.group.name))
    }

    /// A released Lease stays for a duration too, so that every member sees that it was released.
    fn expiry(&self, observed: &Observed) -> Instant {
        let asked = holder(&observed.lease).and_then(|_| record::duration(&observed.lease));
        observed.since + asked.unwrap_or(self.timing.0)
    }

    fn poll(&self) -> Duration {
        let members = u32::try_from(self.others().count()).unwrap_or(u32::MAX);
        (POLL * (1 + members / MEMBERS_PER_POLL)).min(self.timing.renewal())
    }
}

/// Decisions.
impl Machine {
    /// Starts no more work and acquires nothing, and releases the Lease once the work has ended.
    pub(super) fn leave(&mut self) {
        self.is_leaving = true;
    }

    /// `is_settled` says that no work is outside [`share`](Self::share) now.
    pub(super) fn next(&mut self, now: Instant, wall: Timestamp, is_settled: bool) -> Step {
        if self.is_leaving && is_settled {
            let gives_up = *self.drained_at.get_or_insert(now) + self.timing.request() <= now;
            let may_hold = self.is_named_in_lease() || self.must_read && self.read_at.is_some();
            if gives_up || !may_hold {
                let is_released = !may_hold;
                return Step::End { is_released };
            }
        }
        if let Some(at) = self.not_before.filter(|at| now < *at) {
            return Step::BackOff(at);
        }
        let Some(read_at) = self.read_at.filter(|_| !self.must_read) else {
            return Step::Send(Request::Read);
        };
        let made_way = self.candidacy.makes_way();
        (self.candidacy).observe(self.is_holder(), self.is_taken(now), now);
        if self.candidacy.makes_way() && !made_way {
            // The share has just become empty, which `is_settled` does not know yet.
            return Step::BackOff(now);
        }
        if let Some(lease) = self.own_write(now, wall, is_settled) {
            return Step::Send(Request::Write(Box::new(lease)));
        }
        // A leader needs no reads, since a renewal fails if anybody else has written.
        let reads = self.group.is_sharded || !self.is_holder();
        let read_due = reads.then(|| read_at + self.poll());
        if read_due.is_some_and(|due| due <= now) {
            return Step::Send(Request::Read);
        }
        if let Some(lease) = self.next_expired(now) {
            return Step::Send(match holder(lease) {
                Some(_) => Request::Write(Box::new(record::released(lease.clone(), wall))),
                None => Request::Delete(Box::new(lease.clone())),
            });
        }
        self.not_before = None;
        let expiries = self.observed.values().map(|o| self.expiry(o));
        let renewal = self.renewed_at.map(|at| at + self.timing.renewal());
        let times = expiries.chain(renewal).chain(read_due);
        let until = times.filter(|at| now < *at).min().unwrap_or(now + POLL);
        match self.is_resting(now) {
            true => Step::BackOff(until),
            false => Step::Wait(until),
        }
    }

    /// Another member's Lease that is to be released or deleted. Those that are held go first, since
    /// their names wait for that, and one that keeps failing goes behind the others.
    fn next_expired(&self, now: Instant) -> Option<&Lease> {
        let may_delete = self.deletes_from.is_none_or(|from| from <= now);
        let is_due = |other: &&Observed| {
            let is_deletable = may_delete && other.lease.metadata.deletion_timestamp.is_none();
            !other.has_vanished
                && self.expiry(other) <= now
                && (holder(&other.lease).is_some() || is_deletable)
        };
        let others = self.observed.iter();
        let others = others.filter(|(name, _)| **name != self.lease_name && !self.is_leaving);
        let expired = others.map(|(_, other)| other).filter(is_due);
        let first = expired.min_by_key(|other| (holder(&other.lease).is_none(), other.failed_at));
        first.map(|other| &other.lease)
    }

    /// The write of this replica's Lease that is due, if one is.
    fn own_write(&mut self, now: Instant, wall: Timestamp, is_settled: bool) -> Option<Lease> {
        let is_holder = self.is_holder();
        let mut lease = self.own_or_new();
        let is_resting = self.is_resting(now);
        let probes = is_resting && self.group.is_sharded && !self.is_leaving;
        if is_settled
            && (probes
                || self.is_named_in_lease()
                    && (self.is_leaving || is_resting || self.candidacy.makes_way()))
        {
            if self.group.is_sharded {
                record::set_group(&mut lease, &self.group.name);
            }
            return Some(record::released(lease, wall));
        } else if is_resting {
            return None;
        }
        let may_acquire = !self.is_taken(now) && self.candidacy.may_acquire(now);
        if !is_holder && (self.is_leaving || !is_settled || !may_acquire) {
            return None;
        }
        let renewal = self.renewed_at.map(|at| at + self.timing.renewal());
        let is_due = !is_holder || renewal.is_none_or(|at| at <= now);
        if self.group.is_sharded {
            let stored = record::claim(&lease);
            let claim = match is_settled {
                true => self.members(),
                false => stored.clone(),
            };
            // A member that cannot list would never make room for a newcomer, so it lets its Lease expire.
            let is_blind = self.read_at.is_none_or(|at| at + self.timing.0 <= now);
            if is_blind || !is_due && claim == stored {
                return None;
            }
            record::set_claim(&mut lease, &self.group.name, &claim);
            self.promised.take_if(|_| !is_holder);
            let (members, version) = self.promised.get_or_insert_default();
            members.extend(claim);
            *version = lease.resource_version();
        } else if !is_due {
            return None;
        }
        Some(record::held(lease, &self.identity, self.timing.0, wall))
    }

    /// Takes the Leases that a request has brought, or `None` if it failed and may yet take effect.
    pub(super) fn handle(
        &mut self,
        request: &Request,
        answer: Option<Vec<Lease>>,
        sent: Instant,
        now: Instant,
    ) {
        if let (Request::Write(lease) | Request::Delete(lease), None) = (request, &answer)
            && let Some(observed) = self.observed.get_mut(&lease.name_any())
        {
            observed.failed_at = Some(now);
        }
        match (request, answer) {
            (Request::Read, Some(leases)) => self.note_read(leases, now),
            (Request::Write(_), Some(leases)) => {
                for lease in leases {
                    self.note_written(lease, sent, now);
                }
            }
            (Request::Delete(lease), Some(_)) => drop(self.observed.remove(&lease.name_any())),
            (Request::Delete(_), None) => self.deletes_from = Some(now + self.timing.0),
            (_, None) => {
                // A first failure is often a conflict, which a read clears up.
                let pause = self.not_before.map_or(POLL / 8, |_| POLL);
                self.not_before = Some(sent + pause);
                self.must_read |= !matches!(request, Request::Read);
            }
        }
        if !self.is_holder() {
            (self.renewed_at, self.listed) = (None, None);
        }
    }

    fn note_read(&mut self, leases: Vec<Lease>, now: Instant) {
        // After an outage of the server all Leases look expired. Their holders get time to renew them.
        let validity = self.timing.validity();
        let was_away = self.read_at.is_some_and(|at| at + validity < now);
        let own_record = self.own().and_then(|own| own.spec.clone());
        let mut earlier = std::mem::take(&mut self.observed);
        for lease in leases {
            let name = lease.name_any();
            let same = earlier.remove(&name).filter(|was| {
                !(was_away || was.has_vanished)
                    && (&was.lease.spec, &was.lease.metadata.uid)
                        == (&lease.spec, &lease.metadata.uid)
            });
            let observed = Observed {
                lease,
                since: same.as_ref().map_or(now, |was| was.since),
                has_vanished: false,
                failed_at: same.and_then(|was| was.failed_at),
            };
            self.observed.insert(name, observed);
        }
        for (name, mut gone) in earlier {
            if !std::mem::replace(&mut gone.has_vanished, true) {
                gone.since = now;
            }
            let was_another = holder(&gone.lease).is_some_and(|holder| holder != self.identity);
            if was_another && now < self.expiry(&gone) {
                self.observed.insert(name, gone);
            }
        }
        let is_renewed =
            |own: &Lease| holder(own) == Some(&self.identity) && own.spec != own_record;
        if self.own().is_some_and(is_renewed) {
            self.unanswered = self.unanswered.saturating_add(1);
            let has_lapsed = self.valid_until().is_none_or(|until| until <= now);
            let since = *self.unanswered_since.get_or_insert(now);
            let is_patient = self.group.is_sharded && now < since + self.timing.0 * MEMBER_PATIENCE;
            if has_lapsed && self.unanswered >= MOST_UNANSWERED && !is_patient {
                self.rests_since = Some(now);
            }
        }
        // A write that has timed out can take effect only as long as the version stays.
        let version = self.own().and_then(Lease::resource_version);
        self.promised.take_if(|(_, replaced)| *replaced != version);
        if self.listed.is_none() {
            self.gathers_until = Some(now + 2 * self.poll());
        }
        let is_alone = self.rivals().next().is_none();
        self.gathers_until
            .take_if(|until| is_alone || *until <= now);
        self.listed = self.own().map(record::claim);
        (self.read_at, self.must_read) = (Some(now), false);
    }

    fn note_written(&mut self, lease: Lease, sent: Instant, now: Instant) {
        let name = lease.name_any();
        if name == self.lease_name {
            let renewed = self.own().filter(|_| self.is_holder());
            let renewed = renewed.filter(|was| was.metadata.uid == lease.metadata.uid);
            let is_same_claim = renewed.map(record::claim) == Some(record::claim(&lease));
            if renewed.is_none() {
                self.listed = None;
            }
            self.must_read = self.group.is_sharded && !is_same_claim && holder(&lease).is_some();
            self.renewed_at = Some(sent);
            (self.unanswered, self.unanswered_since, self.rests_since) = (0, None, None);
        }
        let observed = Observed {
            lease,
            since: now,
            has_vanished: false,
            failed_at: None,
        };
        self.observed.insert(name, observed);
    }
}
