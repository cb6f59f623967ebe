//! Judges from what a feed hears whether it is in touch, and chooses how long its watches last.

use std::{ops::Range, time::Duration};

use fastrand::Rng;
use tokio::time::Instant;

use crate::transport::Cooldown;

/// The range of timeouts that a watch asks the server for. The spread keeps branches from all
/// coming back together.
const WATCH_SECONDS: Range<u64> = 240..290;
const MATCHED_WATCH_SECONDS: Range<u64> = 600..900;
/// How long watches may be open without bringing anything before one is opened just for a bookmark.
/// If the kind has changed, a server sends a bookmark a minute into a watch, and 2 s before its end.
/// Watches that are closed sooner bring none, and leave a cursor that the server will forget.
const STARVED: Duration = Duration::from_secs(45);
/// The timeout of a watch that is opened just to get a bookmark.
const BOOKMARK_SECONDS: u64 = 5;
/// After this long without a bookmark or an event, a watch is not closed even for a change of
/// scope.
const STARVED_FOR_LONG: Duration = Duration::from_secs(60);
/// A watch that is cut after less idle time than this is not blamed on a load balancer's idle
/// limit.
const LEAST_IDLE_LIMIT: Duration = Duration::from_secs(2);
/// A watch whose answer takes this long to begin may have been held back by a proxy.
const LATE_ANSWER: Duration = Duration::from_secs(2);
/// For how long watches are kept short for a balancer or a proxy, before a long one tries it again.
const SHORT_FOR: Duration = Duration::from_secs(10 * 60);

/// What shows that watches get through. A server with no watch cache sends no bookmarks, so silence
/// alone proves nothing.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Proof {
    Bookmarks,
    /// A watch was silent, so the next ones are brief, and their ends are the proof.
    BriefWatches,
    /// Not even the end of a brief watch came, so nothing shows that watches get through.
    Nothing,
}

/// How long one of a feed's watches has been quiet.
struct Quiet {
    /// When it last brought a line, or was opened.
    since: Instant,
    /// For how long the watches before it were open without bringing one.
    before: Duration,
}

pub(super) struct Liveness {
    /// Whether a pattern has matched the kind.
    pub(super) is_matched: bool,
    silence: Duration,
    proof: Proof,
    watches: Vec<Quiet>,
    /// When the server last showed that it has its storage. One that has lost etcd goes on sending
    /// bookmarks, but they all have the same version.
    confirmed_at: Instant,
    /// How long after `confirmed_at` the server is probed. It differs between feeds, so that the
    /// first to probe does it for all of its kind.
    patience: Duration,
    /// For how long a watch had been idle when it was cut.
    idle_limit: Option<Duration>,
    /// While it is on, watches are ended before `idle_limit`. It is set once two were cut at that limit.
    long_watches: Cooldown,
    /// While it is on, watches are brief, since a proxy passes on what it has buffered when they end.
    buffered: Cooldown,
    /// The last watch got no answer, so a brief one is to show whether a proxy has held that back.
    was_unanswered: bool,
}

impl Liveness {
    pub(super) fn new(silence: Duration, now: Instant, rng: &mut Rng) -> Self {
        // The cap is long enough for any purpose, and small enough to add to an `Instant` without
        // overflow.
        let silence = silence.min(Duration::from_secs(1 << 30));
        Self {
            is_matched: false,
            silence,
            proof: Proof::Bookmarks,
            watches: Vec::new(),
            confirmed_at: now,
            patience: silence.mul_f64(1.01 + rng.f64() / 10.0),
            idle_limit: None,
            long_watches: Cooldown::default(),
            buffered: Cooldown::default(),
            was_unanswered: false,
        }
    }

    pub(super) fn full_seconds(&self, rng: &mut Rng) -> u64 {
        rng.u64(if self.is_matched {
            MATCHED_WATCH_SECONDS
        } else {
            WATCH_SECONDS
        })
    }

    pub(super) fn next_seconds(&self, now: Instant, rng: &mut Rng) -> u64 {
        let mut seconds = self.full_seconds(rng);
        let mut end_within = |limit: Duration| {
            let most = limit.mul_f64(0.75).as_secs().max(1);
            seconds = seconds.min(rng.u64(most - most / 4..=most));
        };
        if self.proof != Proof::Bookmarks {
            end_within(self.silence);
        }
        if self.long_watches.is_on(now) {
            self.idle_limit.into_iter().for_each(end_within);
        }
        if self.is_starved(STARVED) || self.is_buffered(now) || self.was_unanswered {
            seconds = seconds.min(BOOKMARK_SECONDS);
        }
        seconds
    }

    /// Whether the open watches must be left to bring their bookmark.
    pub(super) fn needs_bookmark(&self) -> bool {
        self.is_starved(STARVED_FOR_LONG)
    }

    fn is_starved(&self, limit: Duration) -> bool {
        self.watches.iter().any(|watch| watch.before >= limit)
    }

    /// Whether opening a watch counts as a sign of health. It does not once even brief watches have
    /// stayed silent.
    pub(super) fn trusts_an_open_watch(&self) -> bool {
        self.proof != Proof::Nothing
    }

    pub(super) fn confirmed_at(&self) -> Instant {
        self.confirmed_at
    }

    /// When the server must be probed, unless it brings news before.
    pub(super) fn probe_at(&self) -> Instant {
        self.confirmed_at + self.patience
    }

    pub(super) fn confirm(&mut self, at: Instant) {
        self.confirmed_at = self.confirmed_at.max(at);
    }

    /// Notes that the cursors are up to date, as they are after a list or a watch that has run its
    /// time.
    pub(super) fn cursors_renewed(&mut self) {
        for watch in &mut self.watches {
            watch.before = Duration::ZERO;
        }
    }

    pub(super) fn was_unanswered(&mut self) {
        self.was_unanswered = true;
    }

    pub(super) fn is_buffered(&self, now: Instant) -> bool {
        self.buffered.is_on(now)
    }

    pub(super) fn was_buffered(&mut self, now: Instant) {
        self.buffered = Cooldown::until(now + SHORT_FOR);
    }

    /// Notes the end of a brief watch, whose answer took `waited` to begin, and which ended `late` after
    /// its timeout. One that was queued by the server ends as late as it began.
    pub(super) fn ended(&mut self, waited: Duration, late: Duration, now: Instant) {
        if waited >= LATE_ANSWER && late < waited / 2 {
            self.was_buffered(now);
        }
    }

    pub(super) fn opened(&mut self, watches: usize, now: Instant) {
        self.was_unanswered = false;
        let before = Duration::ZERO;
        self.watches
            .resize_with(watches, || Quiet { since: now, before });
        self.watches.iter_mut().for_each(|watch| watch.since = now);
    }

    pub(super) fn closed(&mut self, now: Instant) {
        for watch in &mut self.watches {
            watch.before += now - watch.since;
        }
    }

    pub(super) fn heard(&mut self, watch: usize, is_bookmark: bool, now: Instant) {
        let before = Duration::ZERO;
        let quiet = std::mem::replace(&mut self.watches[watch], Quiet { since: now, before });
        self.idle_limit
            .take_if(|limit| now - quiet.since > limit.mul_f64(1.2));
        if is_bookmark {
            self.got_bookmark();
        } else {
            self.got_through();
        }
    }

    pub(super) fn got_bookmark(&mut self) {
        self.proof = Proof::Bookmarks;
    }

    pub(super) fn got_through(&mut self) {
        if self.proof == Proof::Nothing {
            self.proof = Proof::BriefWatches;
        }
    }

    /// Notes that a watch was given up for its silence. Returns whether that is a failure, which it
    /// is only if the watch was already a brief one.
    pub(super) fn was_silent(&mut self) -> bool {
        let was_brief = self.proof != Proof::Bookmarks;
        self.proof = if was_brief {
            Proof::Nothing
        } else {
            Proof::BriefWatches
        };
        self.cursors_renewed();
        was_brief
    }

    /// Notes that a watch was cut. Returns whether that has shown a balancer's limit, which the next
    /// watches will keep to. That takes a second cut after the same idle time.
    pub(super) fn was_cut(&mut self, watch: usize, now: Instant) -> bool {
        let idle = now - self.watches[watch].since;
        if idle < LEAST_IDLE_LIMIT {
            return false;
        }
        let was_known = self.long_watches.is_on(now);
        if (self.idle_limit).is_some_and(|limit| limit.abs_diff(idle) <= limit / 10) {
            self.long_watches = Cooldown::until(now + SHORT_FOR);
        } else if !was_known {
            self.idle_limit = Some(idle);
        }
        !was_known && self.long_watches.is_on(now)
    }
}
