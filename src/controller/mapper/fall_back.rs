//! The fall-back for changes that a mapper could not map: all objects are reconciled instead. The
//! pauses between fall-backs grow for as long as the failures go on.

use std::{
    collections::{HashSet, VecDeque},
    pin::Pin,
    task::Context,
    time::Duration,
};

use tokio::time::{Instant, Sleep, sleep_until};

use crate::{
    cache::hooks::Delays,
    controller::{queue::Cause, signal::Signal},
};

/// The pauses between one fall-back and the next.
const PAUSES: Delays = Delays {
    first: Duration::from_secs(30),
    longest: Duration::from_secs(300),
};

pub(super) struct FallBack {
    /// The cause that its reconciles are given: `All` or `Resync`.
    cause: Cause,
    /// How many fall-backs have come in a row. The count restarts after a quiet time as long as the
    /// longest pause.
    streak: u8,
    pause_ends: Option<Instant>,
    /// Set while a fall-back has been asked for and waits for the pause to end.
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

    /// Reconciles all objects, now or when the pause ends. During a pause, the objects in
    /// `namespaces` are reconciled at once: the unmapped changes were there, and most likely
    /// concern them.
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
