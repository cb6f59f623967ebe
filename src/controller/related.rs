//! Follows a kind other than the primary one.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{StreamExt, stream};

use super::{
    Trigger,
    error::Problem,
    queue::{Cause, Priority},
    signal::{Signal, Signals, Triggers},
    trigger::SliceChange,
};
use crate::{
    Error, Object,
    cache::hooks::{Entry, Notice, writes::Change},
    syntax::key::Key,
};

/// A change that has passed the predicate.
pub(super) struct RelatedChange<O> {
    pub(super) old: Option<Object<O>>,
    pub(super) latest: Object<O>,
    pub(super) news: News,
}

/// What an event says has happened to its object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum News {
    Resync,
    Listed,
    Changed,
}

/// Says which primary objects a change concerns.
pub(super) trait Relation<O>: Send + 'static {
    /// Lets skipped versions be thinned out. Versions with the same fingerprint concern the same
    /// objects, and a version with no fingerprint concerns none.
    fn fingerprint(version: &Arc<Entry>) -> Option<u64>;

    fn relate(&mut self, change: RelatedChange<O>, signals: &mut VecDeque<Signal>);

    /// Takes a version that got no event because the controller was behind. A reconcile may have
    /// read it all the same.
    fn relate_skipped(&mut self, version: Object<O>, signals: &mut VecDeque<Signal>);

    /// Does the work that is due without a change.
    fn poll_due(&mut self, _: &mut Context<'_>, _: &mut VecDeque<Signal>) {}
}

/// Turns the events of a related kind into signals. It subscribes at once, so that no change is
/// missed to anything that a reconcile reads from here on.
pub(super) fn follow<O: Send + Sync + 'static, R: Relation<O>>(
    trigger: Trigger<O>,
    mut relation: R,
) -> Signals {
    let (queue, mut signals) = (trigger.reader.informer().subscribe(), VecDeque::new());
    let selector = trigger.selector.clone();
    queue.keep_skipped(Box::new(move |version| {
        let is_in_slice = selector.matches_with(|key| version.label(key));
        is_in_slice.then(|| R::fingerprint(version))?
    }));
    let poll = move |context: &mut Context<'_>| {
        loop {
            relation.poll_due(context, &mut signals);
            if let Some(signal) = signals.pop_front() {
                return Poll::Ready(Some(signal));
            }
            signals.shrink_to(16);
            // Thousands of changes that concern nobody must not keep the task from yielding.
            let budget = ready!(tokio::task::coop::poll_proceed(context));
            let notice = ready!(queue.poll_notice(context));
            budget.made_progress();
            let kind = trigger.reader.informer();
            let delta = match notice {
                None => return Poll::Ready(None),
                Some(Notice::Lost) => return Poll::Ready(Some(Signal::ReconcileAll)),
                Some(Notice::Skipped(version) | Notice::PassedOver(version)) => {
                    let change = Change::to(kind, &version);
                    relation.relate_skipped(trigger.reader.object(version), &mut signals);
                    attribute(&mut signals, change.as_ref());
                    continue;
                }
                Some(Notice::Change(delta)) => delta,
            };
            let change = Change::of(kind, &delta);
            let (old, latest, news) = match trigger.change(delta) {
                Some(SliceChange::Listed(object)) => (None, object, News::Listed),
                Some(SliceChange::Resync(object)) => (None, object, News::Resync),
                Some(SliceChange::Entered(object) | SliceChange::Left(object)) => {
                    (None, object, News::Changed)
                }
                Some(SliceChange::Updated { old, new }) if trigger.passes(&old, &new) => {
                    (Some(old), new, News::Changed)
                }
                Some(SliceChange::Updated { .. }) | None => continue,
            };
            relation.relate(RelatedChange { old, latest, news }, &mut signals);
            attribute(&mut signals, change.as_ref());
        }
    };
    let closed = Signal::Report(Problem::Cache(Error::Closed));
    stream::poll_fn(poll).chain(stream::iter([closed])).boxed()
}

/// Marks the signals that one change has made.
fn attribute(signals: &mut VecDeque<Signal>, change: Option<&Change>) {
    let mut seen = HashSet::new();
    for signal in signals {
        if let Signal::Reconcile(triggers) = signal {
            // The old version and the new often name the same object, for what is one change.
            triggers
                .objects
                .retain(|key| change.is_none() || seen.insert(key.clone()));
            triggers.change = change.cloned();
        }
    }
}

impl Signal {
    pub(super) fn related<O>(objects: Vec<Key>, object: &Object<O>, news: News) -> Option<Self> {
        (!objects.is_empty()).then(|| {
            let cause = match news {
                News::Resync => Cause::Resync,
                _ => Cause::Related(object.object_name().to_string().into()),
            };
            let priority = match news {
                News::Changed => Priority::High,
                _ => Priority::Low,
            };
            Self::Reconcile(Triggers::new(objects, cause, priority))
        })
    }
}
