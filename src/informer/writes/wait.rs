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
};

/// What a look has found, or else the object to wait for, and until when at most.
type Look<T> = Result<T, (Key, Option<Instant>)>;

async fn until<T>(informer: &Informer, mut look: impl FnMut() -> Look<T>) -> T {
    let mut subscribed = None;
    loop {
        let (key, deadline) = match look() {
            Ok(found) => return found,
            Err(awaited) => awaited,
        };
        // A wait begins only after a look that came after its subscription, or it could miss a change.
        match (
            subscribed.take().filter(|(known, _)| *known == key),
            deadline,
        ) {
            (Some((_, woken)), Some(deadline)) => drop(timeout_at(deadline, woken).await),
            (Some((_, woken)), None) => woken.await,
            (None, _) => subscribed = Some((key.clone(), informer.feeds.wakeups.next(key.parts()))),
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
    let ledger = &informer.writes.0;
    let mut cursor = ledger.lock().cursor(span, name, horizon);
    until(informer, || {
        let now = Instant::now();
        (ledger.lock().advance(&mut cursor, informer, now)).or_else(|unshown| {
            let deadline = unshown.since + patience.min(NOTE_LIFE);
            match deadline <= now {
                true => Ok(Visibility::Late),
                false => Err((
                    Key::new(&unshown.namespace, unshown.subject.name()),
                    Some(deadline),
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
    let again = || (key.clone(), None);
    // It goes round if a rule takes over that may not select the object.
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
        let mut is_left_to_watch = false;
        if expected.as_ref().is_some_and(cannot_tell) {
            match ask_server(informer, key, &answer).await {
                Some(found) => expected = found.expected(informer, key).await?,
                None => is_left_to_watch = true,
            }
        }
        let Some(expected) = expected else {
            return Ok(());
        };
        let (subject, status) = (
            Subject::Named(key.name().into()),
            Status::Expected(expected.clone()),
        );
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
                    Shown::CannotTell if !is_left_to_watch => Ok(Ok(false)),
                    Shown::CannotTell | Shown::NotYet => Err(again()),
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
