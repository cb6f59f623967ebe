use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::{
    Priority::{High, Low},
    rotation::{PASSED_OVER, SHARED},
    *,
};

const SECOND: Duration = Duration::from_secs(1);

fn key(namespace: usize, name: usize) -> Key {
    Key::new(&format!("ns-{namespace}"), &format!("object-{name}"))
}

/// A queue, and a clock that the test moves.
struct Rig {
    queue: Queue<()>,
    now: Time,
}

impl Rig {
    fn new(concurrency: Concurrency, debounce: Duration) -> Self {
        Self {
            queue: Queue::new(concurrency, debounce),
            now: Time::default(),
        }
    }

    fn serial() -> Self {
        Self::new(Concurrency::AtMost(1), Duration::ZERO)
    }

    fn add(&mut self, key: &Key, priority: Priority) {
        let cause = match priority {
            High => Cause::Updated,
            Low => Cause::Resync,
        };
        self.queue.insert(key);
        self.queue
            .trigger(key, Reason::new(cause, priority), self.now);
    }

    fn pass(&mut self, time: Duration) {
        self.now = self.now + time;
        self.queue.advance(self.now);
    }

    fn start(&mut self) -> Option<Key> {
        Some(self.queue.start(self.now)?.key)
    }

    fn start_all(&mut self) -> Vec<Key> {
        std::iter::from_fn(|| self.start()).collect()
    }

    fn run_next(&mut self, outcome: Outcome) -> Key {
        let key = self.start().expect("something is due");
        self.queue.finish(&key, outcome, self.now);
        key
    }

    fn stats(&self) -> Stats {
        let mut stats = Stats::default();
        self.queue.describe(&mut stats, self.now);
        stats
    }
}

const DONE: Outcome = Outcome::Succeeded(None);
const FAILS: Outcome = Outcome::BackOff(Delays::DEFAULT, 0.0);

#[test]
fn low_priority_gets_one_start_in_eight() {
    for low_namespace in [0, 1] {
        let mut rig = Rig::serial();
        (0..100).for_each(|name| rig.add(&key(low_namespace, 1000 + name), Low));
        (0..100).for_each(|name| rig.add(&key(0, name), High));
        let is_low = |key: Key| key.name().len() == "object-1000".len();
        let low: Vec<_> = (0..32).filter(|_| is_low(rig.run_next(DONE))).collect();
        assert_eq!(low, [7, 15, 23, 31]);
    }
}

#[test]
fn a_retry_soon_after_a_change_stays_urgent_through_a_resync() {
    for priority in [Low, High] {
        for resync_runs in [false, true] {
            let mut rig = Rig::serial();
            rig.add(&key(0, 0), priority);
            rig.run_next(Outcome::Failed(Some(SECOND)));
            rig.add(&key(0, 0), Low);
            if resync_runs {
                rig.run_next(Outcome::Failed(Some(SECOND)));
            }
            rig.pass(SECOND);
            let stats = rig.stats();
            let expected = if priority == High { (1, 0) } else { (0, 1) };
            assert_eq!((stats.queued_high, stats.queued_low), expected);
        }
    }
}

#[test]
fn a_resync_does_not_cut_a_backoff_short() {
    for debounce in [Duration::ZERO, SECOND / 10] {
        let (mut rig, web) = (Rig::new(Concurrency::Shared, debounce), key(0, 0));
        rig.add(&web, High);
        rig.pass(debounce);
        rig.start().unwrap();
        for delay in [1, 2, 4] {
            rig.add(&web, Low);
            rig.queue.finish(&web, FAILS, rig.now);
            rig.add(&web, Low);
            rig.pass(delay * SECOND / 2);
            assert_eq!(rig.start(), None);
            rig.pass(delay * SECOND / 2);
            assert!(rig.queue.start(rig.now).unwrap().is_retry);
        }
    }
}

#[test]
fn only_failed_retries_lengthen_the_backoff() {
    let (mut rig, web) = (Rig::serial(), key(0, 0));
    let fail = |rig: &mut Rig| {
        rig.run_next(FAILS);
        rig.queue.deadline().unwrap() - rig.now
    };
    rig.add(&web, High);
    for expected in [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300] {
        assert_eq!(fail(&mut rig), expected * SECOND);
        rig.add(&web, High);
        assert_eq!(fail(&mut rig), expected * SECOND);
        rig.pass(expected * SECOND);
    }
    rig.run_next(DONE);
    rig.add(&web, High);
    assert_eq!(fail(&mut rig), SECOND);
}

#[test]
fn how_a_reconcile_ends_says_nothing_of_a_recreated_object() {
    let (mut rig, web) = (Rig::new(Concurrency::Shared, Duration::ZERO), key(0, 0));
    rig.add(&web, High);
    rig.start().unwrap();
    rig.queue.remove(&web);
    rig.add(&web, Low);
    assert_eq!(rig.start(), None);
    let fatal = Outcome::Park(HoldReason::FinalError);
    rig.queue.finish(&web, fatal, rig.now);
    assert_eq!(rig.start(), Some(web));
}

#[test]
fn by_default_no_number_of_hung_namespaces_blocks_another() {
    let mut rig = Rig::new(Concurrency::Shared, Duration::ZERO);
    (0..100).for_each(|name| rig.add(&key(0, name), High));
    assert_eq!(rig.start_all().len(), 16);
    (0..100).for_each(|name| rig.add(&key(1, name), High));
    assert_eq!(rig.start_all().len(), 8);
    rig.add(&key(2, 0), Low);
    assert_eq!(rig.start(), None);
    rig.pass(SLOW);
    assert_eq!(rig.start_all(), [key(2, 0)]);
}

#[test]
fn by_default_many_namespaces_share_sixteen() {
    let mut rig = Rig::new(Concurrency::Shared, Duration::ZERO);
    (0..1000).for_each(|name| rig.add(&key(name % 100, name), Low));
    let started = rig.start_all();
    let namespaces: BTreeSet<_> = started.iter().map(Key::namespace).collect();
    assert_eq!((started.len(), namespaces.len()), (16, 16));
}

#[test]
fn a_slow_namespace_gets_no_more_room_than_a_quick_one() {
    let mut rig = Rig::new(Concurrency::AtMost(4), Duration::ZERO);
    (0..200).for_each(|name| rig.add(&key(name % 2, name), High));
    for _ in 0..20 {
        let started = rig.start_all();
        let quick = started.iter().filter(|key| key.namespace() == Some("ns-1"));
        let finish = |key| rig.queue.finish(key, DONE, rig.now);
        assert_eq!(quick.map(finish).count(), 2);
    }
}

#[test]
fn only_the_requeues_soon_after_a_change_have_high_priority() {
    for (period, high_ones) in [(1, 30), (20, 1), (60, 0)] {
        let (mut rig, again) = (Rig::serial(), Outcome::Succeeded(Some(period * SECOND)));
        rig.add(&key(0, 0), High);
        let is_high = |_: &u32| {
            rig.run_next(again);
            rig.pass(period * SECOND);
            rig.stats().queued_high == 1
        };
        assert_eq!(
            Vec::from_iter((0..100).filter(is_high)),
            Vec::from_iter(0..high_ones)
        );
    }
}

#[test]
fn what_changed_on_a_standby_is_routine_work_with_the_latest_first() {
    let mut rig = Rig::serial();
    let keys = Vec::from_iter((0..50).map(|name| key(0, name)));
    for key in &keys {
        rig.add(key, High);
        rig.run_next(Outcome::Hold);
        rig.pass(SECOND);
    }
    rig.add(&keys[7], High);
    rig.queue.take_over(|_| true, rig.now);
    rig.queue.release(keys.clone(), rig.now);
    rig.add(&key(0, 99), High);
    assert_eq!(
        [(); 3].map(|()| rig.run_next(DONE)),
        [key(0, 99), key(0, 7), key(0, 49)]
    );
}

#[test]
fn a_debounce_puts_a_reconcile_off_only_so_far() {
    let mut rig = Rig::new(Concurrency::Shared, 2 * SECOND);
    let runs = |_: &u32| {
        rig.add(&key(0, 0), High);
        rig.pass(SECOND);
        rig.start()
            .inspect(|key| rig.queue.finish(key, DONE, rig.now))
            .is_some()
    };
    assert_eq!(Vec::from_iter((1..=24).filter(runs)), [8, 16, 24]);
}

#[test]
fn hung_reconciles_do_not_stop_their_namespace() {
    let mut rig = Rig::new(Concurrency::Shared, Duration::ZERO);
    (0..17).for_each(|name| rig.add(&key(0, name), High));
    assert_eq!(rig.start_all().len(), 16);
    rig.pass(LONG - SECOND);
    assert_eq!(rig.start(), None);
    rig.pass(SECOND);
    assert_eq!(rig.start(), Some(key(0, 16)));
}

#[test]
fn a_hundred_tenants_that_hang_delay_another_by_seconds() {
    let namespaced = |tenant, name| key(tenant, name);
    let cluster_scoped = |tenant, _| Key::new("", &format!("tenant-{tenant}"));
    for key in [&namespaced as &dyn Fn(usize, usize) -> Key, &cluster_scoped] {
        let mut rig = Rig::new(Concurrency::Shared, Duration::ZERO);
        (0..2000).for_each(|name| rig.add(&key(name % 100, name), High));
        rig.add(&key(100, 0), High);
        while !rig.start_all().contains(&key(100, 0)) {
            rig.pass(rig.queue.next_room().unwrap() - rig.now);
        }
        assert_eq!(
            (rig.now - Time::default(), rig.stats().running),
            (6 * SECOND, 101)
        );
    }
}

/// Runs ten minutes under a hard limit, in which each object is due again when it ends. Namespace 0
/// has `hung` objects that hang, and the others have only quick ones. For each second after the
/// first minute, it gives how many quick reconciles of namespace 0, and of the others, ran.
fn beside_hung(
    (limit, timeout): (usize, Option<Duration>),
    hung: usize,
    priorities: &[Priority],
) -> Vec<(usize, usize)> {
    let mut rig = Rig::new(Concurrency::AtMost(limit), Duration::ZERO);
    rig.queue = rig.queue.with_timeout(timeout.is_some());
    for (namespace, priority) in priorities.iter().enumerate() {
        (0..40).for_each(|name| rig.add(&key(namespace, name), *priority));
    }
    let hung: Vec<_> = (0..hung).map(|name| key(0, name)).collect();
    let mut running = Vec::new();
    let second = |_| {
        for key in rig.start_all() {
            let time = match hung.contains(&key) {
                true => timeout.unwrap_or(Duration::MAX),
                false => SECOND,
            };
            running.push((rig.now + time, key));
        }
        rig.pass(SECOND);
        let mut quick = (0, 0);
        for (_, key) in running.extract_if(.., |(end, _)| *end <= rig.now) {
            match key.namespace() {
                Some("ns-0") => quick.0 += usize::from(!hung.contains(&key)),
                _ => quick.1 += 1,
            }
            let again = Outcome::Succeeded(Some(Duration::ZERO));
            rig.queue.finish(&key, again, rig.now);
        }
        rig.pass(Duration::ZERO);
        quick
    };
    (0..600).map(second).skip(60).collect()
}

#[test]
fn a_namespace_that_hangs_leaves_half_of_a_hard_limit_to_a_busy_one() {
    let timeout = Some(120 * SECOND);
    for setup in [
        (2, timeout),
        (4, timeout),
        (16, timeout),
        (4, None),
        (16, None),
    ] {
        for priorities in [[High, High], [Low, Low], [High, Low], [Low, High]] {
            let seconds = beside_hung(setup, 40, &priorities);
            let least = seconds.iter().map(|(_, others)| *others).min();
            assert_eq!(least, Some(setup.0 / 2), "{setup:?} {priorities:?}");
        }
    }
}

#[test]
fn a_namespace_goes_on_beside_its_reconciles_that_hang_for_good() {
    for (limit, hung) in [(2, 1), (4, 1), (16, 1), (16, 7)] {
        for namespaces in [2, 20] {
            let seconds = beside_hung((limit, None), hung, &vec![High; namespaces]);
            let last_minute = &seconds[seconds.len() - 60..];
            let own: usize = last_minute.iter().map(|(own, _)| own).sum();
            assert!(own >= 60 / namespaces, "{limit} {hung} {namespaces}: {own}");
        }
    }
}

/// What must be true of one object, worked out apart from the queue.
#[derive(Default)]
struct Expected {
    /// A trigger has come since its last reconcile started.
    owed: bool,
    /// All of those triggers were resyncs.
    only_resyncs: bool,
    /// A requeue that no reconcile has replaced yet.
    requeue: Option<Time>,
    held: bool,
    is_final: bool,
}

struct Model {
    rig: Rig,
    rng: Rng,
    concurrency: Concurrency,
    objects: BTreeMap<Key, Expected>,
    /// The running reconciles, each with whether its object has been removed since it started.
    running: BTreeMap<Key, bool>,
}

impl Model {
    fn trigger(&mut self, key: &Key, cause: Cause, priority: Priority) {
        if let Some(object) = self.objects.get_mut(key) {
            object.note(cause == Cause::Resync);
        }
        let delay = self.rng.u32(..4).saturating_sub(2) * SECOND;
        // A deferred trigger runs later, and may be answered by any reconcile before that.
        let delay = if cause == Cause::Updated {
            delay
        } else {
            Duration::ZERO
        };
        let reason = Reason {
            delay,
            ..Reason::new(cause, priority)
        };
        self.rig.queue.trigger(key, reason, self.rig.now);
    }

    fn start(&mut self) -> bool {
        let Some(key) = self.rig.start() else {
            return false;
        };
        let object = self.objects.get_mut(&key).expect("it exists");
        let is_due = object.requeue.take().is_some_and(|due| due <= self.rig.now);
        assert!(object.owed || is_due, "{key:?} runs for no reason");
        assert!(!object.held, "{key:?} runs while it is held");
        object.owed = false;
        let in_namespace = |other: &&Key| other.namespace() == key.namespace();
        match self.concurrency {
            Concurrency::AtMost(limit) => assert!(self.running.len() < limit),
            Concurrency::Shared => {
                let runs = self
                    .rig
                    .queue
                    .schedule
                    .running
                    .iter()
                    .filter(|(_, run)| !run.is_long);
                assert!(runs.map(|(key, _)| key).filter(in_namespace).count() <= SHARED);
            }
        }
        assert_eq!(self.running.insert(key, false), None, "it runs twice");
        true
    }

    fn finish(&mut self, key: &Key, outcome: Outcome) {
        let is_orphan = self.running.remove(key).unwrap();
        self.rig.queue.finish(key, outcome, self.rig.now);
        let Some(object) = self.objects.get_mut(key).filter(|_| !is_orphan) else {
            return;
        };
        match outcome {
            Outcome::Succeeded(delay) | Outcome::Failed(delay) => {
                object.requeue = delay.map(|delay| self.rig.now + delay);
            }
            Outcome::BackOff(delays, _) => object.requeue = Some(self.rig.now + delays.first / 2),
            Outcome::Park(HoldReason::FinalError) => {
                object.owed &= !object.only_resyncs;
                object.is_final = !object.owed;
            }
            Outcome::Hold => (object.owed, object.held) = (true, true),
            Outcome::Park(_) | Outcome::Skipped => {}
        }
    }

    fn release(&mut self, key: &Key) {
        self.rig.queue.release(vec![key.clone()], self.rig.now);
        if let Some(object) = self.objects.get_mut(key) {
            object.held = false;
        }
    }

    fn step(&mut self) {
        let key = key(self.rng.usize(..3), self.rng.usize(..20));
        let delay = Duration::from_millis(self.rng.u64(..5000));
        match self.rng.u8(..100) {
            0..15 => {
                self.rig.queue.insert(&key);
                self.objects.entry(key.clone()).or_default();
                self.trigger(&key, Cause::Added, High);
            }
            15..25 => self.trigger(&key, Cause::Updated, High),
            25..35 => self.trigger(&key, Cause::Resync, Low),
            35 => {
                self.rig.queue.trigger_all(&Cause::All, self.rig.now);
                self.objects.values_mut().for_each(|one| one.note(false));
            }
            36..40 => {
                self.rig.queue.remove(&key);
                self.objects.remove(&key);
                self.running.entry(key).and_modify(|gone| *gone = true);
            }
            40..45 => self.release(&key),
            45..50 => self.rig.pass(delay),
            50..77 => drop(self.start()),
            _ => {
                let outcomes = [
                    DONE,
                    Outcome::Succeeded(Some(delay)),
                    Outcome::Failed(Some(delay)),
                    Outcome::BackOff(Delays::DEFAULT, self.rng.f64()),
                    Outcome::Park(HoldReason::FinalError),
                    Outcome::Park(HoldReason::Unreadable),
                    Outcome::Hold,
                    Outcome::Skipped,
                ];
                if let Some(key) = self.rng.choice(self.running.keys()).cloned() {
                    let outcome = self.rng.choice(outcomes).unwrap();
                    self.finish(&key, outcome);
                }
            }
        }
    }

    /// Lets everything succeed, until the queue has nothing more to do.
    fn settle(&mut self) {
        for key in Vec::from_iter(self.objects.keys().cloned()) {
            self.release(&key);
        }
        loop {
            while self.start() {}
            match (self.running.keys().next(), self.rig.queue.deadline()) {
                (Some(key), _) => self.finish(&key.clone(), DONE),
                (None, Some(deadline)) => self.rig.pass(deadline - self.rig.now),
                (None, None) => return,
            }
        }
    }
}

impl Expected {
    fn note(&mut self, is_resync: bool) {
        if !(self.is_final && is_resync) {
            self.only_resyncs = is_resync && (self.only_resyncs || !self.owed);
            (self.owed, self.is_final) = (true, false);
        }
    }
}

fn any_concurrency(rng: &mut Rng) -> Concurrency {
    match rng.usize(..8) {
        0..3 => Concurrency::Shared,
        limit => Concurrency::AtMost(1 << (limit - 3)),
    }
}

#[test]
fn no_trigger_is_lost_and_no_object_runs_twice_at_once() {
    for seed in 0..150 {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let concurrency = any_concurrency(&mut rng);
        let mut model = Model {
            rig: Rig::new(concurrency, rng.u32(..2) * SECOND),
            rng,
            concurrency,
            objects: BTreeMap::new(),
            running: BTreeMap::new(),
        };
        for _ in 0..4 {
            (0..400).for_each(|_| model.step());
            model.settle();
            for (key, object) in &model.objects {
                assert!(!object.owed, "a trigger of {key:?} was lost");
                assert_eq!(object.requeue, None, "a requeue of {key:?} was lost");
            }
        }
        let queue = &mut model.rig.queue;
        model.objects.keys().for_each(|key| queue.remove(key));
        assert!(queue.items.is_empty() && queue.recent.is_empty());
        assert!(queue.schedule.parked.is_empty() && queue.schedule.turns.is_empty());
    }
}

/// Every object is due again as soon as it ends, with a priority of its own, and in some namespaces
/// the reconciles are slow. So each line is flooded for ever, and each object must still keep coming.
#[test]
fn nothing_starves() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let mut rig = Rig::new(any_concurrency(&mut rng), Duration::ZERO);
        let mut objects = BTreeMap::new();
        for namespace in 0..rng.usize(1..5) {
            let (ticks, high) = (rng.u32(1..4), rng.choice([0.0, 0.1, 0.9, 1.0]).unwrap());
            for name in 0..rng.choice([1, 3, 24]).unwrap() {
                let priority = if rng.f64() < high { High } else { Low };
                rig.add(&key(namespace, name), priority);
                objects.insert(key(namespace, name), (ticks, 0));
            }
        }
        // A line has 24 objects at most, four lanes take turns, and low priority has its share.
        let patience = 2 * 24 * 4 * (u32::from(PASSED_OVER) + 1);
        let (mut running, mut starts) = (Vec::new(), 0);
        while starts < 2 * patience {
            for key in rig.start_all() {
                starts += 1;
                let (ticks, last_start) = objects.get_mut(&key).unwrap();
                *last_start = starts;
                running.push((rig.now + *ticks * SECOND, key));
            }
            for (key, (_, last_start)) in &objects {
                assert!(
                    starts - last_start < patience,
                    "seed {seed}: {key:?} starves"
                );
            }
            rig.pass(SECOND);
            for (_, key) in running.extract_if(.., |(end, _)| *end <= rig.now) {
                let again = Outcome::Succeeded(Some(Duration::ZERO));
                rig.queue.finish(&key, again, rig.now);
            }
            rig.pass(Duration::ZERO);
        }
    }
}

#[test]
fn the_tables_shrink_when_objects_go() {
    let mut rig = Rig::serial();
    (0..5000).for_each(|name| rig.add(&key(name, name), Low));
    (1..5000).for_each(|name| rig.queue.remove(&key(name, name)));
    assert!(rig.queue.items.capacity() <= 64);
    assert_eq!(rig.start(), Some(key(0, 0)));
}

/// An item is the largest part of the 300 bytes that a queued key may take.
#[test]
fn an_item_stays_small() {
    assert!(size_of::<Item<crate::controller::state::ReconcileState>>() <= 96);
}
