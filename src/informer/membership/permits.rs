//! Lets work run only on what this replica holds, and stops it before another replica may start.
//!
//! The election says what is held, and controllers ask for a [`Permit`] for each reconcile.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    task::Waker,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

use crate::config::Share;

/// How many shares are remembered for a controller that has yet to look at them.
const HISTORY: usize = 16;

pub(crate) struct Permits {
    state: Mutex<State>,
    /// Signals a new share, and the end of work that was outside it.
    pub(crate) changed: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    share: Arc<Share>,
    /// When the Lease can no longer be relied on. `None` if it is not held.
    valid_until: Option<Instant>,
    /// The share that the cache has, and the one that it is changing to. Work starts only within
    /// both. `None` if the cache has everything.
    cached: Option<[Arc<Share>; 2]>,
    /// Counts the changes that may turn a refusal into a permit.
    epoch: u64,
    /// The latest shares, the current one last. A time without a valid Lease is an empty one.
    history: VecDeque<Arc<Share>>,
    /// How many shares there have been.
    shares: u64,
    /// The number of the last share that the cache has been asked to catch up with, and of the last
    /// that it has. Work starts only on the names that have been held since then.
    asked: u64,
    caught_up: u64,
    /// The names whose work was lately aborted, each with when the last was.
    aborted: HashMap<Box<str>, Instant>,
    running: BTreeMap<u64, Running>,
    issued: u64,
}

struct Running {
    name: Box<str>,
    /// Set while its name is outside the share.
    stop_at: Option<Instant>,
    is_revoked: bool,
    waker: Option<Waker>,
}

/// The right to work on one name. Nobody else gets that name until this is dropped or revoked.
pub(crate) struct Permit {
    permits: Arc<Permits>,
    number: u64,
    /// The work has begun and not come to its end, so blocking code or a task of it may go on.
    is_under_way: bool,
}

impl State {
    fn is_valid(&self, now: Instant) -> bool {
        self.valid_until.is_some_and(|until| now < until)
    }

    fn holds(&self, name: &str) -> bool {
        let since = (self.shares - self.caught_up) as usize + 1;
        let mut shares = self
            .cached
            .iter()
            .flatten()
            .chain(self.history.iter().rev().take(since));
        self.is_valid(Instant::now())
            && since <= self.history.len()
            && shares.all(|share| share.holds(name))
    }

    fn remember(&mut self, share: Arc<Share>) {
        if self.history.back() != Some(&share) {
            if self
                .history
                .back()
                .is_some_and(|last| share.is_within(last))
            {
                self.asked += u64::from(self.asked == self.shares);
                self.caught_up += u64::from(self.caught_up == self.shares);
            }
            if self.history.len() == HISTORY {
                self.history.pop_front();
            }
            self.history.push_back(share);
            self.shares += 1;
        }
    }

    fn is_drained(&self) -> bool {
        let mut running = self.running.values();
        running.all(|work| work.stop_at.is_none() && !work.is_revoked)
    }
}

impl Permits {
    pub(crate) fn new(is_sharded: bool) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::new(State {
                cached: is_sharded.then(Default::default),
                ..State::default()
            }),
            changed: watch::Sender::new(()),
        })
    }

    pub(crate) fn holds(&self, name: &str) -> bool {
        self.state.lock().holds(name)
    }

    /// When the Lease ran out, if it has and the cache still keeps its share.
    pub(crate) fn lapsed_at(&self) -> Option<Instant> {
        let state = self.state.lock();
        let keeps_share = state.cached.is_some() && state.share.is_member();
        (state.valid_until).filter(|until| keeps_share && *until <= Instant::now())
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.state.lock().running.is_empty()
    }

    pub(crate) fn epoch(&self) -> u64 {
        self.state.lock().epoch
    }

    /// A test for the names that the cache has caught up with, and that were not held at some time
    /// since the last call with this `seen`. `None` if nothing has changed, or nothing is held.
    pub(crate) fn gained_since(&self, seen: &mut u64) -> Option<impl Fn(&str) -> bool + use<>> {
        let state = self.state.lock();
        let later = (state.shares - state.caught_up) as usize;
        let mut shares = state.history.iter().rev().skip(later).cloned();
        let current = shares.next()?;
        let missed = state.caught_up - std::mem::replace(seen, state.caught_up);
        if missed == 0 || !current.is_member() {
            return None;
        }
        // A share that is no longer remembered may have lacked any name.
        let is_forgotten = missed > shares.len() as u64;
        let earlier: Vec<_> = shares.take(missed as usize).collect();
        Some(move |name: &str| {
            (is_forgotten || earlier.iter().any(|share| !share.holds(name))) && current.holds(name)
        })
    }

    /// `name` is a namespace, or the name of a cluster-scoped object.
    pub(crate) fn issue(self: &Arc<Self>, name: &str) -> Option<Permit> {
        let mut state = self.state.lock();
        state.holds(name).then(|| {
            state.issued += 1;
            let (number, permits) = (state.issued, self.clone());
            let running = Running {
                name: name.into(),
                stop_at: None,
                is_revoked: false,
                waker: None,
            };
            state.running.insert(number, running);
            Permit {
                permits,
                number,
                is_under_way: false,
            }
        })
    }

    /// Takes what is held now. Work outside the share gets `drain` to end, and without a valid Lease
    /// all work is revoked. Returns when to call it again at the latest.
    pub(crate) fn update(
        &self,
        share: &Arc<Share>,
        valid_until: Option<Instant>,
        drain: Duration,
    ) -> Option<Instant> {
        let mut state = self.state.lock();
        let now = Instant::now();
        let (was_valid, is_new) = (state.is_valid(now), state.share != *share);
        (state.share, state.valid_until) = (share.clone(), valid_until);
        let is_valid = state.is_valid(now);
        state.epoch += u64::from(is_new || is_valid != was_valid);
        if !(was_valid && is_valid) {
            state.remember(Arc::default());
        }
        if is_valid {
            state.remember(share.clone());
        }
        let (mut next, mut wakers) = (valid_until.filter(|_| is_valid), Vec::new());
        for work in state.running.values_mut() {
            let stop_at = work.stop_at.map_or(now + drain, |at| at.min(now + drain));
            let is_outside = match is_new {
                true => !share.holds(&work.name),
                false => work.stop_at.is_some(),
            };
            work.stop_at = is_outside.then_some(stop_at);
            work.is_revoked |= !is_valid || work.stop_at.is_some_and(|at| at <= now);
            match work.is_revoked {
                true => wakers.extend(work.waker.take()),
                false => next = next.into_iter().chain(work.stop_at).min(),
            }
        }
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
        if is_new {
            self.changed.send_replace(());
        }
        next
    }

    /// Whether no work and no cached object is outside the share, so that the rest may be let go.
    pub(crate) fn is_settled(&self) -> bool {
        let state = self.state.lock();
        let mut cached = state.cached.iter().flatten();
        state.is_drained() && cached.all(|cached| *cached == state.share)
    }

    /// Whether work outside the share was aborted less than `grace` ago. It forgets older aborts.
    pub(crate) fn has_aborted(&self, grace: Duration) -> bool {
        let State { aborted, share, .. } = &mut *self.state.lock();
        aborted.retain(|_, at| at.elapsed() < grace);
        aborted.shrink_to_fit();
        aborted.keys().any(|name| !share.holds(name))
    }

    /// Whether names have been gained, with which the cache must now catch up. Call
    /// [`end_catch_up`](Self::end_catch_up) once it has, for the last call that said so.
    pub(crate) fn begin_catch_up(&self) -> bool {
        let State {
            asked,
            shares,
            history,
            ..
        } = &mut *self.state.lock();
        std::mem::replace(asked, *shares) != *shares
            && history.back().is_some_and(|share| share.is_member())
    }

    pub(crate) fn end_catch_up(&self) {
        let mut state = self.state.lock();
        state.caught_up = state.asked;
        state.epoch += 1;
    }

    /// The share that the cache is to change to now, if any. Reconciles read the cache, so it keeps
    /// a namespace until they have ended. Call [`end_caching`](Self::end_caching) afterwards.
    pub(crate) fn begin_caching(&self) -> Option<Arc<Share>> {
        let mut state = self.state.lock();
        let share = Some(state.share.clone()).filter(|_| state.is_drained())?;
        let [current, next] = state.cached.as_mut()?;
        (*current != share).then(|| {
            *next = share.clone();
            share
        })
    }

    pub(crate) fn end_caching(&self) {
        let mut state = self.state.lock();
        if let Some([current, next]) = &mut state.cached {
            *current = next.clone();
        }
        state.epoch += 1;
        drop(state);
        self.changed.send_replace(());
    }
}

impl Permit {
    /// Ask before each poll of the work. `waker` is woken when the permit is revoked.
    ///
    /// It reads the clock itself, since after a pause of the process the work may be the first to run.
    pub(crate) fn may_go_on(&mut self, waker: &Waker) -> bool {
        let mut state = self.permits.state.lock();
        let is_valid = state.is_valid(Instant::now());
        let may = state.running.get_mut(&self.number).is_some_and(|work| {
            work.waker = Some(waker.clone());
            is_valid && !work.is_revoked
        });
        self.is_under_way |= may;
        may
    }

    pub(crate) fn note_finished(&mut self) {
        self.is_under_way = false;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.permits.state.lock();
        let Some(work) = state.running.remove(&self.number) else {
            return;
        };
        state
            .aborted
            .extend(self.is_under_way.then(|| (work.name, Instant::now())));
        drop(state);
        if work.is_revoked || work.stop_at.is_some() {
            self.permits.changed.send_replace(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERM: Duration = Duration::from_secs(10);

    #[tokio::test(start_paused = true)]
    async fn a_name_that_was_lost_between_two_looks_counts_as_gained() {
        let (permits, mut seen) = (Permits::new(false), 0);
        let renew = |share| permits.update(share, Some(Instant::now() + TERM), TERM);
        let names = Vec::from_iter((0..50).map(|number| format!("team-{number}")));
        let mut gained = || {
            if permits.begin_catch_up() {
                assert!(!names.iter().all(|name| permits.holds(name)));
                permits.end_catch_up();
            }
            let is_gained = permits.gained_since(&mut seen);
            is_gained.map_or(0, |test| names.iter().filter(|name| test(name)).count())
        };
        let among_two = Share {
            members: [0, 1].into(),
            ..Share::default()
        };
        let (all, half) = (Share::all(), Arc::new(among_two));
        renew(&all);
        assert_eq!(gained(), names.len());
        renew(&all);
        assert_eq!(gained(), 0);

        renew(&half);
        renew(&all);
        let lost = names.iter().filter(|name| !half.holds(name)).count();
        assert!(0 < lost && lost < names.len());
        assert_eq!(gained(), lost);

        tokio::time::advance(TERM).await;
        renew(&all);
        assert_eq!(gained(), names.len());

        for _ in 0..HISTORY {
            renew(&half);
            renew(&all);
        }
        assert_eq!(gained(), names.len());
    }
}
