//! Hands triggers to the queue, once it is known who made the change behind them.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use kube::core::ApiResource;
use tokio::time::Instant;

use super::{
    error::Problem,
    queue::{Origin, Priority, Reason, Triggered},
    signal::Triggers,
    state::SharedState,
};
use crate::{
    cache::hooks::{
        Sweeps,
        writes::{AuthorId, Change, Writer},
    },
    syntax::key::Key,
};

/// A loop is reported again only if it has been at rest for this long.
const REPORT_LIFE: Duration = Duration::from_secs(3600);

pub(super) struct Dispatch {
    resource: Arc<ApiResource>,
    state: SharedState,
    /// The triggers that wait for the answer to a write.
    unattributed: FuturesUnordered<BoxFuture<'static, (Triggers, Writer)>>,
    /// The objects whose changes have kept a loop going, each with when one last did.
    reported: HashMap<String, Instant>,
    sweeps: Sweeps,
}

impl Dispatch {
    pub(super) fn new(resource: Arc<ApiResource>, state: SharedState) -> Self {
        Self {
            resource,
            state,
            unattributed: FuturesUnordered::new(),
            reported: HashMap::new(),
            sweeps: Sweeps::default(),
        }
    }

    /// Call [`poll`](Self::poll) afterwards, before the task sleeps.
    pub(super) fn push(&mut self, triggers: Triggers, problems: &mut VecDeque<Problem>) {
        match triggers
            .change
            .as_ref()
            .map(|change| (change, change.writer()))
        {
            None => self.trigger(triggers, None, problems),
            Some((_, Some(writer))) => self.trigger(triggers, Some(writer), problems),
            Some((change, None)) => {
                let change = change.clone();
                (self.unattributed).push(Box::pin(async move {
                    (triggers, change.await_writer().await)
                }));
            }
        }
    }

    pub(super) fn poll(&mut self, context: &mut Context<'_>, problems: &mut VecDeque<Problem>) {
        while let Poll::Ready(Some((triggers, writer))) = self.unattributed.poll_next_unpin(context)
        {
            self.trigger(triggers, Some(writer), problems);
        }
    }

    fn origin(&self, writer: &Writer, key: &Key) -> Origin {
        let id = || AuthorId::new(&self.resource, key);
        match writer {
            Writer::Rival {
                is_contested,
                opponents,
            } if opponents.contains_key(&id()) => Origin::Rival {
                is_contested: *is_contested,
            },
            Writer::Outside | Writer::Rival { .. } => Origin::Outside,
            Writer::Reconcile { author, is_alone } => Origin::Reconcile {
                depth: author.depth,
                is_own: *is_alone && author.object == *key && author.id() == id(),
            },
        }
    }

    fn trigger(
        &mut self,
        triggers: Triggers,
        writer: Option<Writer>,
        problems: &mut VecDeque<Problem>,
    ) {
        let (paced, period) = triggers.paced;
        let (mut due, mut waiting) = (Vec::new(), Vec::new());
        let mut state = self.state.lock();
        let now = state.now();
        let (pause, is_lockstep) = match (&triggers.change, &writer) {
            (Some(change), Some(Writer::Outside | Writer::Rival { .. }))
                if !triggers.objects.is_empty() =>
            {
                (state.queue).judge_outside(change.object_id(), &triggers.objects, now)
            }
            _ => Default::default(),
        };
        let mut looping = triggers.objects.first().filter(|_| is_lockstep).cloned();
        let mut has_listener = false;
        let objects = triggers.objects.into_iter().map(|key| (key, false));
        for (key, is_paced) in objects.chain(paced.into_iter().map(|key| (key, true))) {
            let mut reason = triggers.reason.clone();
            reason.delay = reason.delay.max(pause);
            reason.origin =
                (writer.as_ref()).map_or(reason.origin, |writer| self.origin(writer, &key));
            if triggers.is_read && matches!(reason.origin, Origin::Reconcile { is_own: true, .. }) {
                continue;
            }
            if is_paced {
                reason = Reason {
                    priority: Priority::Low,
                    delay: (reason.delay).max(period.mul_f64(1.0 - fastrand::f64() / 2.0)),
                    ..reason
                };
            }
            match state.queue.trigger(&key, reason, now) {
                Triggered::InLoop if looping.is_none() => looping = Some(key.clone()),
                Triggered::Urgently => due.push(key.clone()),
                // One of them goes on hearing of the object, which tells whether it falls silent.
                Triggered::Soon if std::mem::replace(&mut has_listener, true) => {
                    due.push(key.clone())
                }
                _ => {}
            }
            waiting.extend(is_paced.then_some(key));
        }
        let dependencies = state.dependencies.clone();
        drop(state);
        dependencies.inspect(|all| all.mute(&due, &waiting));
        if let Some(((key, change), writer)) = looping.zip(triggers.change).zip(writer) {
            problems.extend(self.report_loop(&key, &change, writer));
        }
    }

    fn report_loop(&mut self, key: &Key, change: &Change, writer: Writer) -> Option<Problem> {
        let (changed, now) = (change.object_name(), Instant::now());
        if self.sweeps.is_due(self.reported.len()) {
            self.reported.retain(|_, at| now < *at + REPORT_LIFE);
            self.sweeps.note_done(self.reported.len());
        }
        // A loop may make objects with ever new names.
        let name = match change.is_update() {
            true => changed.to_string(),
            false => format!("{} of {key:?}", changed.kind()),
        };
        if (self.reported.insert(name, now)).is_some_and(|at| now < at + REPORT_LIFE) {
            return None;
        }
        let reference = |key: &Key, kind: &ApiResource| Box::new(key.to_ref(kind.clone()));
        let problem = Problem::Loop {
            object: reference(key, &self.resource),
            changed,
            writer: match writer {
                Writer::Reconcile { author, .. } => {
                    Some(reference(&author.object, &author.controller))
                }
                Writer::Outside | Writer::Rival { .. } => None,
            },
        };
        tracing::warn!("{problem}");
        Some(problem)
    }
}
