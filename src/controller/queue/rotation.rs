//! Which of the objects that are due starts next, and whether there is room for it.
//!
//! Each namespace has a lane, with a line for each priority. Within a priority, the next start goes
//! to the lane with the fewest reconciles running, and among equals to the one that has waited longest.
//! Under a hard limit, a lane that has half of it goes after all others, of either priority.
//!
//! Under the default limit, a lane with nothing running may also start beside reconciles that are slow.
//! Cluster-scoped objects share one lane, which always may, since each may be another tenant's.

use std::{collections::BTreeMap, sync::Arc};

use hashbrown::HashMap;

use super::Priority::{self, High, Low};
use crate::syntax::key::Key;

/// By default, how many reconciles run at once, and the most that one namespace has, apart from long ones.
pub(super) const SHARED: usize = 16;
/// How many of one namespace's reconciles count against [`SHARED`]. The rest of it stays free for others.
const COUNTED: usize = SHARED / 2;
/// Work of low priority that could start gets a turn after this many starts of high priority.
pub(super) const PASSED_OVER: u8 = 7;

#[derive(Debug, Clone, Copy)]
pub(in crate::controller) enum Concurrency {
    /// The default. The limit stretches, so that no namespace can take all the room.
    Shared,
    AtMost(usize),
}

/// The place of a line among those of its priority. The least goes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// The lane already runs its share, which is half of a hard limit, so it goes after the others.
    has_its_share: bool,
    /// How many running reconciles count against the line.
    running: usize,
    /// The line's ticket, which is lower the longer it has waited.
    turn: u64,
}

pub(super) struct Rotation {
    concurrency: Concurrency,
    /// Whether reconciles have a timeout. The ranks depend on this, so it is set before the first
    /// key comes.
    pub(super) has_timeout: bool,
    /// The lane of each namespace that has something waiting or running.
    lanes: HashMap<Arc<str>, Lane>,
    /// For each priority, the lanes that have something waiting and room to start it.
    ranks: [BTreeMap<Rank, Arc<str>>; 2],
    /// For each priority, the lanes that may start beside slow reconciles, by their turn.
    idle: [BTreeMap<u64, Arc<str>>; 2],
    /// The sum of [`Lane::load`].
    load: usize,
    waiting: [usize; 2],
    passed_over: u8,
    tickets: u64,
}

#[derive(Default)]
struct Lane {
    lines: [Line; 2],
    /// Reconciles that have run for so long that they may be hung.
    long: usize,
    passed_over: u8,
    is_cluster_scoped: bool,
}

#[derive(Default)]
struct Line {
    /// The waiting keys by ticket, which is their order of arrival.
    keys: BTreeMap<u64, Key>,
    /// Reconciles that started from this line and are not long yet.
    active: usize,
    /// The ticket with which the line waits for its next start.
    turn: Option<u64>,
}

impl Lane {
    fn running(&self) -> usize {
        self.lines[0].active + self.lines[1].active + self.long
    }

    /// How many of the lane's reconciles count against the controller's limit.
    fn load(&self, concurrency: Concurrency) -> usize {
        match concurrency {
            Concurrency::Shared if self.is_cluster_scoped => self.running() - self.long,
            Concurrency::Shared => (self.running() - self.long).min(COUNTED),
            Concurrency::AtMost(_) => self.running(),
        }
    }

    /// The priority and the turn of each line that may start beside slow reconciles.
    fn idle_turns(&self, concurrency: Concurrency) -> impl Iterator<Item = (usize, u64)> {
        let is_idle = matches!(concurrency, Concurrency::Shared)
            && (self.running() == 0 || self.is_cluster_scoped);
        let lines = self.lines.iter().enumerate().filter(move |_| is_idle);
        lines.filter_map(|(priority, line)| Some((priority, line.turn?)))
    }

    fn ranks(
        &self,
        concurrency: Concurrency,
        has_timeout: bool,
    ) -> impl Iterator<Item = (usize, Rank)> {
        let rank = move |line: &Line| {
            let (has_its_share, running) = match concurrency {
                Concurrency::Shared if self.running() - self.long >= SHARED => return None,
                Concurrency::Shared => (false, line.active),
                Concurrency::AtMost(limit) => {
                    let share = limit.div_ceil(2);
                    // Without a timeout, long reconciles may never end, so the line may start
                    // another in spite of them. That one may hang too, so the exception ends when
                    // the lane runs its share, or two if its share is one.
                    let goes_on = !has_timeout && self.long > 0 && self.running() < share.max(2);
                    match line.active {
                        0 if goes_on => (false, 0),
                        active => (self.running() >= share, active + self.long),
                    }
                }
            };
            Some(Rank {
                has_its_share,
                running,
                turn: line.turn?,
            })
        };
        let lines = self.lines.iter().enumerate();
        lines.filter_map(move |(priority, line)| Some((priority, rank(line)?)))
    }
}

impl Rotation {
    pub(super) fn new(concurrency: Concurrency) -> Self {
        Self {
            concurrency,
            has_timeout: false,
            lanes: HashMap::new(),
            ranks: Default::default(),
            idle: Default::default(),
            load: 0,
            waiting: [0; 2],
            passed_over: 0,
            tickets: 0,
        }
    }

    pub(super) fn waiting(&self, priority: Priority) -> usize {
        self.waiting[priority as usize]
    }

    /// Puts a key at the end of its line, and returns the ticket by which it can be removed.
    pub(super) fn push(&mut self, key: &Key, priority: Priority) -> u64 {
        self.tickets += 1;
        self.waiting[priority as usize] += 1;
        let ticket = self.tickets;
        self.edit(lane_of(key), |lane| {
            lane.lines[priority as usize]
                .keys
                .insert(ticket, key.clone())
        });
        ticket
    }

    pub(super) fn remove(&mut self, key: &Key, priority: Priority, ticket: u64) {
        self.waiting[priority as usize] -= 1;
        self.edit(lane_of(key), |lane| {
            lane.lines[priority as usize].keys.remove(&ticket)
        });
    }

    /// Whether the limit is reached, and a lane waits that may start beside slow reconciles.
    pub(super) fn awaits_slow(&self) -> bool {
        self.load >= SHARED && self.idle.iter().any(|lanes| !lanes.is_empty())
    }

    /// The key that starts now, if there is room. It runs until [`finish`](Self::finish).
    /// `beside_slow` says that some of the reconciles which take up the limit are slow.
    pub(super) fn start(&mut self, beside_slow: bool) -> Option<Key> {
        let limit = match self.concurrency {
            Concurrency::Shared => SHARED,
            Concurrency::AtMost(limit) => limit,
        };
        // It gives a lane, and whether that has its share.
        let first = |priority: Priority| match self.load < limit {
            true => (self.ranks[priority as usize].first_key_value())
                .map(|(rank, lane)| (lane, rank.has_its_share)),
            false => (self.idle[priority as usize].first_key_value())
                .and_then(|(_, lane)| beside_slow.then_some((lane, false))),
        };
        let chosen = match (first(High), first(Low)) {
            // A lane that is below its share goes first, whatever the priority. Otherwise a lane
            // whose reconciles hang could fill the limit from a priority that no other lane uses.
            (Some((_, true)), Some((_, false))) => Low,
            (Some((_, false)), Some((_, true))) => High,
            (Some(_), Some(_)) if self.passed_over >= PASSED_OVER => Low,
            (Some(_), _) => High,
            (None, _) => Low,
        };
        let namespace = first(chosen)?.0.clone();
        self.passed_over = match chosen {
            High => self.passed_over.saturating_add(first(Low).is_some().into()),
            Low => 0,
        };
        let (key, priority) = self.edit(&namespace, |lane| {
            // A lane that is nearly always full may never have room at the moment when low priority
            // gets its turn. So each lane also counts how often it has passed over its own
            // low-priority work.
            let passes_over = chosen == High && !lane.lines[Low as usize].keys.is_empty();
            let priority = if passes_over && lane.passed_over >= PASSED_OVER {
                Low
            } else {
                chosen
            };
            lane.passed_over = match priority {
                High if passes_over => lane.passed_over + 1,
                _ => 0,
            };
            let line = &mut lane.lines[priority as usize];
            let (_, key) = line.keys.pop_first()?;
            (line.active, line.turn) = (line.active + 1, None);
            Some((key, priority))
        })?;
        self.waiting[priority as usize] -= 1;
        Some(key)
    }

    /// Takes note that a reconcile, which started with this priority, has become long.
    pub(super) fn note_long(&mut self, key: &Key, priority: Priority) {
        self.edit(lane_of(key), |lane| {
            lane.lines[priority as usize].active -= 1;
            lane.long += 1;
        });
    }

    pub(super) fn finish(&mut self, key: &Key, priority: Priority, is_long: bool) {
        self.edit(lane_of(key), |lane| match is_long {
            true => lane.long -= 1,
            false => lane.lines[priority as usize].active -= 1,
        });
    }

    /// Every change of a lane goes through here, which keeps `ranks` and `load` true.
    fn edit<T>(&mut self, namespace: &str, edit: impl FnOnce(&mut Lane) -> T) -> T {
        let known = self.lanes.remove_entry(namespace);
        let (namespace, mut lane) = known.unwrap_or_else(|| (namespace.into(), Lane::default()));
        lane.is_cluster_scoped = namespace.is_empty();
        for (priority, turn) in lane.idle_turns(self.concurrency) {
            self.idle[priority].remove(&turn);
        }
        self.load -= lane.load(self.concurrency);
        for (priority, rank) in lane.ranks(self.concurrency, self.has_timeout) {
            self.ranks[priority].remove(&rank);
        }

        let outcome = edit(&mut lane);

        for line in &mut lane.lines {
            self.tickets += 1;
            line.turn = (!line.keys.is_empty()).then(|| line.turn.unwrap_or(self.tickets));
        }
        self.load += lane.load(self.concurrency);
        for (priority, rank) in lane.ranks(self.concurrency, self.has_timeout) {
            self.ranks[priority].insert(rank, namespace.clone());
        }
        for (priority, turn) in lane.idle_turns(self.concurrency) {
            self.idle[priority].insert(turn, namespace.clone());
        }
        if lane.running() > 0 || lane.lines.iter().any(|line| line.turn.is_some()) {
            self.lanes.insert(namespace, lane);
        } else {
            super::trim(&mut self.lanes);
        }
        outcome
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.lanes.is_empty()
            && self.ranks.iter().all(BTreeMap::is_empty)
            && self.idle.iter().all(BTreeMap::is_empty)
            && (self.load, self.waiting) == (0, [0; 2])
    }
}

fn lane_of(key: &Key) -> &str {
    key.namespace().unwrap_or_default()
}
