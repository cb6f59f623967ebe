//! What the feeds of one kind share.

use std::sync::{
    Arc,
    atomic::{AtomicU64, AtomicUsize, Ordering},
};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{
    Context,
    catch_up::Moment,
    findings::{KindFindings, Probe},
    machine::PermitFor,
    matched::Matched,
    permits::ListPermit,
    rediscovery::Rediscovery,
    wakeups::Wakeups,
};
use crate::{
    store::Version,
    transport::{LONG, Negotiation},
};

pub(crate) struct FeedGroup {
    pub(crate) context: Arc<Context>,
    pub(crate) wakeups: Wakeups,
    pub(crate) matched: Matched,
    /// This counter and the next two are totals over all the feeds that the kind has had.
    pub(super) events: AtomicU64,
    pub(super) relists: AtomicU64,
    signs_of_life: AtomicU64,
    /// How many reasons there currently are to refuse some read of the table. At zero, a read need
    /// not check its branches.
    untrusted: AtomicUsize,
    /// Permits for the probes of failing feeds, and for their lists. They get at most 3/4 of those in
    /// flight, so that a kind whose API hangs does not starve the others.
    retries: [Arc<Semaphore>; 2],
    /// A kind that a pattern has matched gets at most a quarter of the lists, from its first try on.
    matched_lists: Arc<Semaphore>,
    pub(super) findings: Arc<KindFindings>,
    pub(crate) negotiation: Arc<Negotiation>,
    /// The bytes in the longest list of a feed of one namespace, plus one; 0 before the first.
    longest_list: AtomicU64,
    moment: AtomicU64,
    /// For each origin, the version at which a feed has caught up with a moment.
    goals: Mutex<Vec<(usize, Version, Moment)>>,
    rediscovery: Mutex<Option<Rediscovery>>,
}

impl FeedGroup {
    pub(crate) fn new(context: &Arc<Context>, kind: String) -> Self {
        let retries = (context.limits.lists_in_flight * 3 / 4).max(1);
        Self {
            context: context.clone(),
            wakeups: Wakeups::default(),
            matched: Matched::default(),
            events: AtomicU64::new(0),
            signs_of_life: AtomicU64::new(0),
            relists: AtomicU64::new(0),
            untrusted: AtomicUsize::new(0),
            retries: [(); 2].map(|()| Arc::new(Semaphore::new(retries))),
            matched_lists: Arc::new(Semaphore::new((context.limits.lists_in_flight / 4).max(1))),
            findings: context.findings.of(kind),
            negotiation: Arc::default(),
            longest_list: AtomicU64::new(0),
            moment: AtomicU64::new(0),
            goals: Mutex::default(),
            rediscovery: Mutex::default(),
        }
    }

    pub(crate) fn is_of_the_kind_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.findings, &other.findings)
    }

    pub(crate) fn events(&self) -> u64 {
        self.events.load(Ordering::Relaxed)
    }

    pub(crate) fn relists(&self) -> u64 {
        self.relists.load(Ordering::Relaxed)
    }

    /// Grows with each list and each watch that the server accepts, which show that it has the kind.
    /// An event does not: a watch that is behind goes on bringing them after the kind has gone.
    pub(crate) fn signs_of_life(&self) -> u64 {
        self.signs_of_life.load(Ordering::Relaxed)
    }

    pub(super) fn note_sign_of_life(&self) {
        self.matched.note_progress();
        self.signs_of_life.fetch_add(1, Ordering::Relaxed);
    }

    /// Whether all that is in the table may be read, whichever feed it came from.
    #[inline]
    pub(crate) fn is_trusted(&self) -> bool {
        self.untrusted.load(Ordering::SeqCst) == 0
    }

    /// Adds or withdraws one reason to refuse reads. `is_counted` is the caller's record of whether
    /// its reason is counted now.
    pub(crate) fn set_untrusted(&self, is_counted: &mut bool, is_untrusted: bool) {
        match (std::mem::replace(is_counted, is_untrusted), is_untrusted) {
            (false, true) => self.untrusted.fetch_add(1, Ordering::SeqCst),
            (true, false) => self.untrusted.fetch_sub(1, Ordering::SeqCst),
            _ => 0,
        };
    }

    pub(crate) async fn list_permit(&self) -> ListPermit {
        self.context.lists.clone().acquire(None).await
    }

    pub(super) fn permit(&self, purpose: PermitFor) -> impl Future<Output = ListPermit> + use<> {
        let is_matched_list = purpose.is_list && self.matched.is_so();
        let (retries, permits) = match purpose.is_list {
            true if is_matched_list => (self.matched_lists.clone(), self.context.lists.clone()),
            true => (self.retries[1].clone(), self.context.lists.clone()),
            false => (self.retries[0].clone(), self.context.probes.clone()),
        };
        async move {
            let retry = match purpose.is_retry || is_matched_list {
                true => retries.acquire_owned().await.ok(),
                false => None,
            };
            permits.acquire(retry).await
        }
    }

    /// Whether some namespace has been listed by itself, and no such list has ever been long.
    pub(super) fn has_short_lists(&self) -> bool {
        (1..=LONG).contains(&self.longest_list.load(Ordering::Relaxed))
    }

    pub(super) fn note_list(&self, bytes: u64) {
        self.longest_list.fetch_max(bytes + 1, Ordering::Relaxed);
    }

    pub(super) fn last_probe(&self, origin: usize) -> Option<Probe> {
        let probes = self.findings.probes.lock();
        Some(probes.iter().find(|probe| probe.0 == origin)?.1)
    }

    pub(super) fn note_probe(&self, origin: usize, probe: Probe) {
        let mut probes = self.findings.probes.lock();
        probes.retain(|probe| probe.0 != origin);
        probes.push((origin, probe));
    }

    pub(super) fn moment(&self) -> Moment {
        self.moment.load(Ordering::SeqCst)
    }

    /// Every feed that has listed is behind from now on, until it shows that it has caught up.
    pub(crate) fn begin_moment(&self) {
        self.moment.fetch_add(1, Ordering::SeqCst);
    }

    pub(super) fn goal(&self, origin: usize, moment: Moment) -> Option<Version> {
        let goals = self.goals.lock();
        Some(
            goals
                .iter()
                .find(|goal| (goal.0, goal.2) == (origin, moment))?
                .1,
        )
    }

    pub(super) fn note_goal(&self, origin: usize, version: Version, moment: Moment) {
        let mut goals = self.goals.lock();
        goals.retain(|goal| goal.0 != origin);
        goals.push((origin, version, moment));
    }

    pub(crate) fn rediscover(&self, rediscovery: Rediscovery) {
        let mut known = self.rediscovery.lock();
        *known = (*known).max(Some(rediscovery));
        self.context.rediscovery_asked.notify_one();
    }

    pub(crate) fn wants_rediscovery(&self) -> bool {
        self.rediscovery.lock().is_some()
    }

    pub(crate) fn take_rediscovery(&self) -> Option<Rediscovery> {
        self.rediscovery.lock().take()
    }
}
