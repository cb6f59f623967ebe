//! Follows a kind other than the primary one, and finds the owners of its objects.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{StreamExt, stream};
use kube::core::ApiResource;

use super::{
    Predicate, Trigger,
    error::Problem,
    queue::{Signal, Signals},
    stand_in::Key,
};
use crate::{
    error::Error,
    json,
    read::{Event, Object},
};

/// A change that has passed the predicate.
pub(super) struct RelatedChange<O> {
    pub(super) old: Option<Object<O>>,
    pub(super) latest: Object<O>,
    pub(super) gone: bool,
}

/// Says which primary objects a change concerns.
pub(super) trait Relation<O>: Send + 'static {
    fn relate(&mut self, change: RelatedChange<O>, signals: &mut VecDeque<Signal>);

    /// Does the work that is due without a change.
    fn poll_due(&mut self, _: &mut Context<'_>, _: &mut VecDeque<Signal>) {}
}

/// It subscribes at once, so that it hears of the end of all that a reconcile reads from here on.
pub(super) fn follow<O: Send + Sync + 'static>(
    trigger: Trigger<O>,
    mut relation: impl Relation<O>,
) -> Signals {
    let (mut events, mut unseen, mut signals) = (trigger.reader.subscribe(), 0, VecDeque::new());
    let poll = move |context: &mut Context<'_>| {
        relation.poll_due(context, &mut signals);
        loop {
            if let Some(signal) = signals.pop_front() {
                return Poll::Ready(Some(signal));
            }
            signals.shrink_to(16);
            let next = events.poll_next_unpin(context);
            // A reconcile may have read a version that has come and gone without an event.
            if std::mem::replace(&mut unseen, events.unseen()) != unseen {
                signals.push_back(Signal::ReconcileAll);
                if next.is_pending() {
                    continue;
                }
            }
            let (old, latest, gone) = match ready!(next) {
                Some(Event::Added(object) | Event::Resync(object)) => (None, object, false),
                Some(Event::Deleted(object) | Event::Dropped(object)) => (None, object, true),
                Some(Event::Updated { old, new }) if trigger.passes(&old, &new) => {
                    (Some(old), new, false)
                }
                Some(Event::Updated { .. } | Event::Synced) => continue,
                None => return Poll::Ready(None),
            };
            relation.relate(RelatedChange { old, latest, gone }, &mut signals);
            relation.poll_due(context, &mut signals);
        }
    };
    let closed = Signal::Report(Problem::Cache(Error::Closed));
    stream::poll_fn(poll).chain(stream::iter([closed])).boxed()
}

impl Signal {
    pub(super) fn related<O>(objects: Vec<Key>, cause: &Object<O>) -> Option<Self> {
        (!objects.is_empty()).then(|| Self::Reconcile {
            objects,
            reason: format!("related object updated: {}", cause.object_name()),
        })
    }
}

/// The owners that are of this kind.
struct Owners(Arc<ApiResource>);

pub(super) fn owners<C: Send + Sync + 'static>(
    mut children: Trigger<C>,
    primary: Arc<ApiResource>,
) -> Signals {
    let adopted = Predicate::member("ownerReferences");
    children.predicate = children.predicate.map(|predicate| predicate.or(adopted));
    follow(children, Owners(primary))
}

impl Owners {
    /// An owner may be named in any version of its kind.
    fn of<C>(&self, child: &Object<C>) -> crate::error::Result<Vec<Key>> {
        let json = child.json()?;
        let references = json::member(&json, "metadata")
            .and_then(|metadata| json::member(metadata, "ownerReferences"))
            .unwrap_or_default();
        let owner = |reference: json::Member<'_>| {
            let text = |name| json::text(json::member(reference.value, name)?);
            let api_version = text("apiVersion")?;
            let group = api_version.split_once('/').map_or("", |(group, _)| group);
            let name = text("name")?;
            (group == self.0.group && text("kind")? == self.0.kind)
                .then(|| Key::new(child.namespace(), &name))
        };
        Ok(json::children(references)
            .map_while(Result::ok)
            .filter_map(owner)
            .collect())
    }
}

impl<C> Relation<C> for Owners {
    fn relate(&mut self, change: RelatedChange<C>, signals: &mut VecDeque<Signal>) {
        // An old version that cannot be read was reported when it was new.
        let mut owners = change
            .old
            .and_then(|old| self.of(&old).ok())
            .unwrap_or_default();
        match self.of(&change.latest) {
            Ok(latest) => owners.extend(latest),
            Err(error) => signals.push_back(Signal::Report(Problem::Cache(error))),
        }
        owners.dedup();
        signals.extend(Signal::related(owners, &change.latest));
    }
}
