//! Waits for the table to show writes.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{
    answer::Answer,
    ledger::{Expected, NOTE_LIFE, NoteId, Reflection, Shown, Status, Subject, Visibility},
};
use crate::{
    error::Result,
    informer::{Availability, Informer},
    store::uid_hash,
    syntax::key::{Key, Span},
    transport::Delays,
};

/// When to ask again about a write that may make no event, if the server has not told.
const ASKS: Delays = Delays {
    first: Duration::from_millis(250),
    longest: Duration::from_secs(4),
};

/// What a look has found, or else the object to wait for, and until when at most.
type Look<T> = Result<T, (Key, Instant)>;

pub(super) async fn until<T>(informer: &Informer, mut look: impl FnMut() -> Look<T>) -> T {
    let mut subscribed = None;
    loop {
        let (key, deadline) = match look() {
            Ok(found) => return found,
            Err(awaited) => awaited,
        };
        // A wait begins only after a look that came after its subscription, or it could miss a change.
        match subscribed.take().filter(|(known, _)| *known == key) {
            Some((_, woken)) => drop(timeout_at(deadline, woken).await),
            None => subscribed = Some((key.clone(), informer.feeds.wakeups.next(key.parts()))),
        }
    }
}

/// Waits until the table shows the writes before `horizon` that concern a get, or without a name a
/// list. A write that is older than `patience` is not waited for.
pub(crate) async fn catch_up(
    informer: &Informer,
    (span, name): (Span<'_>, Option<&str>),
    horizon: NoteId,
    patience: Duration,
) -> Visibility {
    let ledger = &informer.writes.ledger;
    let mut cursor = ledger.lock().cursor(span, name, horizon);
    until(informer, || {
        let now = Instant::now();
        (ledger.lock().advance(&mut cursor, informer, now)).or_else(|unshown| {
            let deadline = unshown.since + patience.min(NOTE_LIFE);
            match deadline <= now {
                true => Ok(Visibility::Late),
                false => Err((
                    Key::new(&unshown.namespace, unshown.subject.name()),
                    deadline,
                )),
            }
        })
    })
    .await
}

/// Notes a write that was made without the cache, and waits until the table shows it. It fails if
/// the namespace cannot be read, other than for want of a first list.
pub(crate) async fn wait_for(informer: &Arc<Informer>, key: &Key, answer: Answer) -> Result<()> {
    let span = Span::of(key.parts().0);
    let is_unsynced = || informer.read(|state| state.availability(span)) == Availability::Unsynced;
    let (again, mut failures) = (|| (key.clone(), Instant::now() + NOTE_LIFE), 0_u8);
    // It goes round if a rule takes over that may not select the object, or the server has not told.
    loop {
        until(
            informer,
            || if is_unsynced() { Err(again()) } else { Ok(()) },
        )
        .await;
        let mut expected = match answer.expected(informer, key).await {
            Err(_) if is_unsynced() => continue,
            expected => expected?,
        };
        let cannot_tell =
            |expected: &Expected| informer.shows(key.parts(), expected) == Shown::CannotTell;
        let mut ask_at = Instant::now();
        if expected.as_ref().is_some_and(cannot_tell) {
            match ask_server(informer, key, &answer).await {
                Some(found) => expected = found.expected(informer, key).await?,
                None => {
                    failures = failures.saturating_add(1);
                    ask_at = Instant::now() + ASKS.after(failures, fastrand::f64());
                }
            }
        }
        let Some(expected) = expected else {
            return Ok(());
        };
        let subject = Subject::Named(key.name().into());
        let status = Status::Expected(match answer {
            // Other reads are right as soon as they show the object terminating.
            Answer::Deleted(uid) => Expected::Leaving(None, uid),
            _ => expected.clone(),
        });
        let id = super::begin(informer, key.parts().0, &subject);
        super::conclude(
            informer,
            (key.parts().0, &subject, id),
            vec![(subject.clone(), status)],
        );

        let is_shown = until(informer, || {
            match informer.read(|state| state.check(span)) {
                Err(error) => Ok(Err(error)),
                Ok(()) => match informer.shows(key.parts(), &expected) {
                    Shown::Yes => Ok(Ok(true)),
                    Shown::CannotTell if ask_at <= Instant::now() => Ok(Ok(false)),
                    Shown::CannotTell => Err((key.clone(), ask_at)),
                    Shown::NotYet => Err(again()),
                },
            }
        });
        if is_shown.await? {
            return Ok(());
        }
    }
}

/// The whole of an object, of which `partial` does not tell whether the branch selects it.
async fn ask_server(informer: &Informer, key: &Key, partial: &Answer) -> Option<Answer> {
    Some(match informer.get_from_server(key).await.ok()? {
        Some(json) => Answer::Object {
            json,
            has_body: true,
        },
        None => Answer::Deleted(uid_hash(&partial.header()?.uid)),
    })
}
