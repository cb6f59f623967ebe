//! Looks for optional kinds that are missing, and for what became of kinds whose feeds fail.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until, timeout_at};

use super::supervisor::Supervisor;
use crate::{
    failure::Failure,
    feed::Suspicion,
    informer::{Informer, Vanished},
    kind::{KindName, ServedKind},
    transport::{Search, Sighting},
};

/// How often the server is asked for a kind that is not cached, plus up to a quarter.
const INTERVAL: Duration = Duration::from_secs(5);
/// The least time for each request of discovery, however many feeds ask for one.
const SPACING: Duration = Duration::from_millis(2500);
const LONGEST_PAUSE: Duration = Duration::from_secs(28);

/// A kind to ask about.
pub(super) struct Sought {
    pub(super) name: KindName,
    pub(super) served: Option<ServedKind>,
    pub(super) is_optional: bool,
    pub(super) informer: Arc<Informer>,
    pub(super) suspicion: Option<Suspicion>,
}

/// A kind that is not as the plan has it.
pub(super) struct Finding {
    pub(super) name: KindName,
    /// What the plan had when the question was asked.
    pub(super) was: Option<ServedKind>,
    pub(super) is: Option<ServedKind>,
    pub(super) vanished: Option<Vanished>,
}

pub(super) async fn run(supervisor: Arc<Supervisor>) {
    let context = &supervisor.context;
    let mut search = Search::default();
    let mut due = Instant::now() + interval();
    loop {
        drop(timeout_at(due, context.suspicion_raised.notified()).await);
        due = Instant::now() + interval();
        let sought = supervisor.sought();
        if sought.is_empty() {
            continue;
        }
        let signs: Vec<_> = sought
            .iter()
            .map(|kind| kind.informer.feeds.signs_of_life())
            .collect();
        let names = sought.iter().map(|kind| kind.name.clone()).collect();
        let (sightings, requests) = search.look(&context.client, &context.limits, names).await;
        let failures = sightings
            .iter()
            .filter_map(|sighting| sighting.as_ref().err());
        let asked = failures
            .filter_map(Failure::retry_after)
            .max()
            .unwrap_or_default();
        let resumes = Instant::now() + (SPACING * requests).max(asked).min(LONGEST_PAUSE);

        let mut findings = Vec::new();
        for ((kind, signs), sighting) in sought.into_iter().zip(signs).zip(sightings) {
            match (sighting, kind.suspicion) {
                (Ok(sighting), _) => findings.extend(kind.judge(sighting, signs)),
                (Err(_), Some(suspicion)) => kind.informer.feeds.suspect(suspicion),
                (Err(_), None) => {}
            }
        }
        if !findings.is_empty() {
            supervisor.follow_findings(findings).await;
        }
        sleep_until(resumes).await;
    }
}

fn interval() -> Duration {
    INTERVAL.mul_f64(1.0 + fastrand::f64() / 4.0)
}

impl Sought {
    /// `signs` are the kind's signs of life from before the question.
    fn judge(self, sighting: Sighting, signs: u64) -> Option<Finding> {
        let is_cached = self.informer.read(|state| state.check_presence().is_ok());
        // A server that has just started does not know its custom resources for a moment, but it
        // answers no request for them with 404 either.
        let may_go = self.is_optional && (!is_cached || self.suspicion == Some(Suspicion::Gone));
        let (is, has_vanished) = match sighting {
            Sighting::Served(kind) => {
                let is_another = self
                    .served
                    .as_ref()
                    .is_some_and(|was| was.namespaced != kind.namespaced);
                (Some(kind), is_another)
            }
            Sighting::InAnotherVersion if may_go => (None, false),
            Sighting::Gone if may_go => (None, true),
            // A kind that is not optional keeps its last state.
            Sighting::InAnotherVersion | Sighting::Gone => return None,
        };
        // A list or a watch that has succeeded meanwhile is newer than the answer.
        let is_outdated =
            (has_vanished || is.is_none()) && self.informer.feeds.signs_of_life() != signs;
        if is_outdated {
            self.suspicion
                .inspect(|suspicion| self.informer.feeds.suspect(*suspicion));
        }
        (is != self.served && !is_outdated).then(|| Finding {
            name: self.name,
            was: self.served,
            is,
            vanished: has_vanished.then_some(Vanished(signs)),
        })
    }
}
