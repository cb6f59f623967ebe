//! Reconciles all objects in place of changes that were not mapped, ever less often while that goes on.

use std::{
    collections::{HashSet, VecDeque},
    pin::Pin,
    task::Context,
    time::Duration,
};

use tokio::time::{Instant, Sleep, sleep_until};

use crate::controller::{backoff::Delays, intake::Signal, queue::Cause};

/// Between two reconciles of all objects.
const PAUSES: Delays = Delays {
    first: Duration::from_secs(30),
    longest: Duration::from_secs(300),
};

pub(super) struct FallBack {
    /// `All` or `Resync`.
    cause: Cause,
    /// How many have followed each other, with no quiet time of the longest pause.
    streak: u8,
    pause_ends: Option<Instant>,
    /// Set while one waits for the pause to end.
    owed: Option<Pin<Box<Sleep>>>,
}

impl FallBack {
    pub(super) fn new(cause: Cause) -> Self {
        Self {
            cause,
            streak: 0,
            pause_ends: None,
            owed: None,
        }
    }

    /// The `namespaces` of the unmapped objects most likely have those that they concern, so they do
    /// not wait for a pause.
    pub(super) fn request(&mut self, namespaces: HashSet<String>, signals: &mut VecDeque<Signal>) {
        let Some(end) = self.pause_ends.filter(|end| *end > Instant::now()) else {
            return self.make(signals);
        };
        self.owed.get_or_insert_with(|| Box::pin(sleep_until(end)));
        signals.push_back(Signal::ReconcileIn(namespaces, self.cause.clone()));
    }

    pub(super) fn poll_due(&mut self, context: &mut Context<'_>, signals: &mut VecDeque<Signal>) {
        if let Some(pause) = &mut self.owed
            && pause.as_mut().poll(context).is_ready()
        {
            self.make(signals);
        }
    }

    fn make(&mut self, signals: &mut VecDeque<Signal>) {
        if (self.pause_ends).is_some_and(|end| end.elapsed() >= PAUSES.longest) {
            self.streak = 0;
        }
        self.streak = self.streak.saturating_add(1);
        self.pause_ends = Some(Instant::now() + PAUSES.after(self.streak, 0.0));
        self.owed = None;
        signals.push_back(match self.cause {
            Cause::Resync => Signal::ResyncAll,
            _ => Signal::ReconcileAll,
        });
    }
}
