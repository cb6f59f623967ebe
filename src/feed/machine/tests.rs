use std::sync::Arc;

use super::*;
use crate::feed::Rediscovery;

const SECOND: Duration = Duration::from_secs(1);
const PROBE: Step = Step::Probe { as_list: false };
const PAGED: Step = Step::List(ListForm::Paged);

/// Stands in for the shell, with a clock that moves only when told to.
struct Rig {
    machine: Machine,
    demand: Demand,
    now: Instant,
}

fn status(code: u16) -> Failure {
    Failure::answer(code, b"", None, "")
}

fn cut() -> Failure {
    Failure::connection("reset")
}

fn listed(has_version: bool) -> Outcome {
    Outcome::Listed {
        has_version,
        is_watching: false,
    }
}

impl Rig {
    fn new() -> Self {
        let now = Instant::now();
        Self {
            machine: Machine::new(&Limits::default(), now, Rng::with_seed(1)),
            demand: Demand {
                can_list_apart: true,
                ..Demand::default()
            },
            now,
        }
    }

    fn watching() -> Self {
        let mut rig = Self::new();
        assert_eq!(rig.next(), PAGED);
        rig.tell(listed(true));
        rig.open();
        rig
    }

    /// The next step, after any back-off and with a permit if it needs one.
    fn next(&mut self) -> Step {
        loop {
            match self.machine.next(&self.demand, self.now) {
                Step::Wait {
                    permit: Some(_), ..
                } => drop(self.tell(Outcome::Permitted)),
                Step::BackOff(wait) => self.now += wait,
                step => return step,
            }
        }
    }

    fn tell(&mut self, outcome: Outcome) -> Option<Notice> {
        self.machine.handle(outcome, &self.demand, self.now)
    }

    #[track_caller]
    fn expect(&mut self, step: Step, outcome: Outcome) -> Option<Notice> {
        assert_eq!(self.next(), step);
        self.tell(outcome)
    }

    /// Returns for how many seconds.
    #[track_caller]
    fn open(&mut self) -> u64 {
        let step = self.next();
        let Step::Watch(seconds) = step else {
            panic!("{step:?}")
        };
        self.tell(Outcome::Opened { watches: 1 });
        seconds
    }

    #[track_caller]
    fn wait(&mut self, seconds: u32) {
        assert!(matches!(self.next(), Step::Wait { .. }));
        self.now += SECOND * seconds;
    }

    fn fail_watch(&mut self, failure: Failure) {
        self.tell(Outcome::WatchFailed { watch: 0, failure });
    }

    fn bookmark(&mut self, is_news: bool) {
        self.tell(Outcome::Heard {
            watch: 0,
            is_bookmark: true,
            is_news,
            is_behind: false,
        });
    }

    fn is_well(&self) -> bool {
        self.machine.trouble().is_none()
    }
}

#[test]
fn a_broken_watch_is_resumed_after_a_probe_and_counts_as_well_once_it_is_accepted() {
    let mut rig = Rig::watching();
    rig.fail_watch(cut());
    rig.expect(PROBE, Outcome::Failed(cut()));
    rig.expect(PROBE, Outcome::Done);
    rig.open();
    assert!(rig.is_well(), "the next watch has mended both cuts");
    rig.fail_watch(cut());
    rig.expect(PROBE, Outcome::Done);
    rig.open();
    rig.wait(1);
    assert!(!rig.is_well());
    rig.next();
    assert!(rig.is_well());
}

#[test]
fn failures_climb_from_probe_to_relist_to_discovery() {
    let mut rig = Rig::watching();
    rig.fail_watch(status(500));
    rig.expect(PROBE, Outcome::Done);
    rig.open();
    // The failure must count as a repeat, however long the server takes to refuse the same event
    // again.
    rig.wait(30);
    rig.fail_watch(status(500));
    assert_eq!(rig.expect(PAGED, Outcome::Failed(status(500))), None);
    let notice = rig.expect(PAGED, Outcome::Failed(status(500)));
    assert_eq!(notice, Some(Notice::Rediscover(Rediscovery::Changed)));
}

#[test]
fn an_outage_or_an_overload_costs_no_relist() {
    for failure in [cut(), status(401), status(403), status(429), status(503)] {
        let mut rig = Rig::watching();
        rig.fail_watch(status(503));
        for attempt in 0..9 {
            let as_list = attempt % 3 == 2;
            rig.expect(Step::Probe { as_list }, Outcome::Failed(failure.clone()));
        }
        rig.expect(PROBE, Outcome::Done);
        rig.open();
    }
}

#[test]
fn a_lost_cursor_is_relisted_at_once_and_a_list_that_expires_is_made_whole() {
    for failure in [
        status(410),
        Failure::MemoryLimit(1),
        Failure::malformed(""),
        Failure::Panicked,
    ] {
        let mut rig = Rig::watching();
        rig.fail_watch(failure);
        rig.expect(PAGED, Outcome::Failed(status(410)));
        assert_eq!(rig.next(), Step::List(ListForm::Whole));
    }
}

#[test]
fn bookmarks_that_bring_no_news_lead_to_a_probe_unless_another_feed_has_made_one() {
    let mut rig = Rig::watching();
    let began = rig.now;
    rig.wait(60);
    rig.bookmark(false);
    rig.wait(40);
    rig.demand.probed_at = Some(rig.now - SECOND * 5);
    rig.wait(100);
    rig.expect(PROBE, Outcome::Failed(Failure::NO_RESPONSE));
    assert_eq!(rig.machine.trouble().unwrap().since, began + SECOND * 95);

    let mut rig = Rig::watching();
    for _ in 0..10 {
        rig.wait(60);
        rig.bookmark(true);
    }
    assert!(rig.is_well());
}

#[test]
fn a_second_cut_after_the_same_idle_time_shortens_watches() {
    let mut rig = Rig::watching();
    rig.wait(20);
    rig.fail_watch(cut());
    rig.expect(PROBE, Outcome::Done);
    assert!(rig.open() >= 240);
    rig.wait(1);
    rig.wait(19);
    rig.fail_watch(cut());
    assert!(rig.is_well());
    rig.expect(PROBE, Outcome::Done);
    assert!((12..=15).contains(&rig.open()));
}

#[test]
fn a_watch_stays_open_for_a_namespace_that_it_has_and_is_reopened_for_one_that_it_left_out() {
    let mut rig = Rig::watching();
    rig.machine
        .exclusions
        .choose([Arc::from("out")].iter(), rig.now);
    for (namespace, stays_open) in [("in", true), ("out", false)] {
        (rig.demand.namespaces, rig.demand.first) = (1, Some(namespace.into()));
        rig.expect(Step::ListNamespace(namespace.into()), Outcome::Done);
        assert_eq!(rig.machine.is_watching(), stays_open);
    }
}

#[test]
fn watches_that_are_closed_before_any_bookmark_make_way_for_a_short_one() {
    let mut rig = Rig::watching();
    let mut reopen = |after| {
        rig.wait(after);
        rig.tell(Outcome::ExclusionsDiffer);
        rig.open()
    };
    assert!(reopen(25) >= 240);
    assert_eq!(reopen(25), 5);
    rig.bookmark(true);
    rig.tell(Outcome::WatchEnded);
    assert!(rig.open() >= 240);
}

#[test]
fn a_list_with_no_version_is_made_again_behind_each_new_watch() {
    let mut rig = Rig::new();
    rig.expect(PAGED, listed(false));
    for _ in 0..2 {
        rig.open();
        rig.expect(PAGED, listed(false));
        assert!(rig.machine.is_watching());
        rig.wait(10);
        rig.tell(Outcome::WatchEnded);
    }
}

#[test]
fn streaming_is_blamed_only_if_a_paged_list_works_and_one_500_does_not_turn_it_off() {
    let mut streaming = Streaming::default();
    for is_still_on in [true, false] {
        let mut rig = Rig::new();
        rig.demand.may_stream = true;
        for paged in [Outcome::Failed(cut()), listed(true)] {
            assert!(matches!(rig.next(), Step::List(ListForm::Streamed(_))));
            assert_eq!(rig.tell(Outcome::Failed(status(500))), None);
            if let Some(Notice::Streaming(verdict)) = rig.expect(PAGED, paged) {
                streaming.note(verdict, rig.now);
            }
        }
        assert_eq!(streaming.is_worth_trying(rig.now), is_still_on);
        assert!(streaming.is_worth_trying(rig.now + SECOND * 600));
    }
}

#[test]
fn exclusions_that_are_refused_are_left_to_our_side_for_a_while() {
    let (mut rig, all) = (Rig::new(), [Arc::from("a")]);
    rig.machine.exclusions.choose(all.iter(), rig.now);
    rig.expect(PAGED, Outcome::Failed(status(400)));
    assert!(rig.is_well());
    assert!(rig.machine.exclusions.choose(all.iter(), rig.now));
    rig.expect(PAGED, Outcome::Failed(status(400)));
    assert!(!rig.is_well());
    rig.machine
        .exclusions
        .choose(all.iter(), rig.now + SECOND * 600);
    assert_eq!(rig.machine.exclusions.count(), all.len());
}

#[test]
fn waiting_for_a_turn_makes_a_feed_stale_only_if_it_has_no_watch() {
    for has_watch in [true, false] {
        let mut rig = Rig::watching();
        if !has_watch {
            rig.tell(Outcome::WatchEnded);
        }
        rig.demand.all = true;
        for seconds in [0, 31] {
            let step = rig.machine.next(&rig.demand, rig.now + SECOND * seconds);
            assert!(matches!(
                step,
                Step::Wait {
                    permit: Some(_),
                    ..
                }
            ));
        }
        assert_eq!(rig.is_well(), has_watch);
    }
}

#[test]
fn a_server_that_is_back_and_has_forgotten_the_cursor_is_listed_at_once_but_not_in_a_loop() {
    let mut rig = Rig::watching();
    rig.fail_watch(status(503));
    for _ in 0..6 {
        rig.next();
        rig.tell(Outcome::Failed(cut()));
    }
    rig.expect(PROBE, Outcome::Done);
    let waits = [(); 6].map(|()| {
        rig.open();
        let failed_at = rig.now;
        rig.fail_watch(status(410));
        rig.expect(PAGED, listed(true));
        rig.now - failed_at
    });
    assert!(waits[0] < SECOND && waits[5] > SECOND * 10, "{waits:?}");
}

#[test]
fn one_slow_list_of_a_namespace_does_not_lead_to_full_lists_for_ever() {
    let mut rig = Rig::new();
    let take = |rig: &mut Rig, seconds: u32, outcome| {
        let step = rig.next();
        rig.now += SECOND * seconds;
        rig.tell(outcome);
        step
    };
    assert_eq!(take(&mut rig, 40, listed(true)), PAGED);
    (rig.demand.namespaces, rig.demand.first) = (1, Some("a".into()));
    take(&mut rig, 12, Outcome::Done);
    rig.demand.namespaces = 40;
    let steps = [40, 0].map(|seconds| {
        rig.open();
        rig.wait(1);
        rig.tell(Outcome::Done);
        take(&mut rig, seconds, listed(true))
    });
    assert_eq!(steps, [PAGED, Step::ListNamespace("a".into())]);
}

#[test]
fn a_backlog_is_read_before_the_next_list_and_makes_the_feed_stale_if_that_takes_long() {
    let mut rig = Rig::watching();
    (rig.demand.namespaces, rig.demand.first) = (9, Some("a".into()));
    assert_eq!(rig.next(), Step::ListNamespace("a".into()));
    rig.now += SECOND * 2;
    rig.tell(Outcome::Done);
    for tenth in 1..=100 {
        assert!(matches!(rig.next(), Step::Wait { .. }));
        rig.now += SECOND / 10;
        rig.tell(Outcome::Heard {
            watch: 0,
            is_bookmark: false,
            is_news: true,
            is_behind: tenth < 100,
        });
        assert_eq!(rig.is_well(), !(80..100).contains(&tenth), "{tenth}");
    }
    assert_eq!(rig.next(), Step::ListNamespace("a".into()));
}

/// Whatever has happened, a feed never waits for a time that has passed, and a server that answers
/// makes it well within a few steps.
#[test]
fn from_any_state_it_never_spins_and_heals() {
    let failures = [400, 403, 404, 410, 429, 500, 503].map(status);
    let others = [
        cut(),
        Failure::NO_RESPONSE,
        Failure::SILENT_WATCH,
        Failure::Rewound,
        Failure::HELD_EVENT,
        Failure::GAVE_WAY,
    ];
    let failures = [&failures[..], &others[..]].concat();
    for seed in 0..3000 {
        let (mut rng, mut rig) = (Rng::with_seed(seed), Rig::new());
        let has_version = rng.u8(..5) > 0;
        for round in 0..60 {
            let is_stormy = round < 40;
            if is_stormy {
                rig.demand.may_stream = rng.bool();
                rig.demand.all |= rng.u8(..20) == 0;
                if rng.u8(..10) == 0 {
                    (rig.demand.namespaces, rig.demand.first) =
                        (rng.usize(1..64), Some("a".into()));
                }
                rig.demand.exclusions_changed |= rng.u8(..10) == 0;
                rig.demand.deletes_due_at =
                    (rng.u8(..10) == 0).then(|| rig.now + SECOND * rng.u32(..2));
            }
            let step = rig.machine.next(&rig.demand, rig.now);
            let failure = rng
                .choice(&failures)
                .cloned()
                .filter(|_| is_stormy && rng.bool());
            let outcome = match (step, failure) {
                (Step::BackOff(wait), _) => {
                    rig.now += wait;
                    Outcome::Done
                }
                (Step::Wait { until, permit }, failure) => {
                    assert!(until.is_none_or(|until| until > rig.now), "seed {seed}");
                    match failure.filter(|_| rig.machine.is_watching()) {
                        Some(failure) => Outcome::WatchFailed { watch: 0, failure },
                        None if permit.is_some()
                            && (until.is_none() || !is_stormy || rng.bool()) =>
                        {
                            Outcome::Permitted
                        }
                        None if rig.machine.is_watching() && round % 2 == 0 => Outcome::Heard {
                            watch: 0,
                            is_bookmark: true,
                            is_news: true,
                            is_behind: is_stormy && rng.bool(),
                        },
                        None => {
                            rig.now = until.expect("it waits for something");
                            Outcome::Done
                        }
                    }
                }
                (Step::ReviewExclusions, _) => {
                    rig.demand.exclusions_changed = false;
                    Outcome::ExclusionsDiffer
                }
                (_, Some(failure)) => Outcome::Failed(failure),
                (Step::ListNamespace(_), None) => {
                    (rig.demand.namespaces, rig.demand.first) = (0, None);
                    rig.now += SECOND * rng.u32(..20) * is_stormy.into();
                    Outcome::Done
                }
                (Step::List(_), None) => {
                    (rig.demand.all, rig.demand.namespaces, rig.demand.first) = (false, 0, None);
                    listed(has_version)
                }
                (Step::Watch(_), None) => Outcome::Opened { watches: 1 },
                (_, None) => {
                    rig.demand.deletes_due_at = None;
                    Outcome::Done
                }
            };
            rig.tell(outcome);
        }
        rig.now += SECOND;
        rig.bookmark(true);
        rig.machine.next(&rig.demand, rig.now);
        assert!(rig.is_well() && rig.machine.is_watching(), "seed {seed}");
    }
}
