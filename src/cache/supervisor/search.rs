//! Asks the server in the background whether a missing optional kind has been installed, and
//! whether a kind whose watches fail has been removed or changed.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep_until, timeout_at};

use super::{Supervisor, finding::Finding};
use crate::{
    error::Failure,
    feed::Rediscovery,
    informer::{Informer, Vanished},
    syntax::kind::{KindName, ServedKind},
    transport::{Search, Sighting},
};

/// How often the server is asked for a kind that is not cached. Up to a quarter is added at random.
const INTERVAL: Duration = Duration::from_secs(5);
/// After a search, the next one waits this long for each request that was made, however many feeds
/// ask for it.
const SPACING: Duration = Duration::from_millis(2500);
const LONGEST_PAUSE: Duration = Duration::from_secs(28);

/// A kind to ask about.
pub(in crate::cache) struct Sought {
    pub(in crate::cache) name: KindName,
    pub(in crate::cache) served: Option<ServedKind>,
    pub(in crate::cache) is_optional: bool,
    pub(in crate::cache) informer: Arc<Informer>,
    pub(in crate::cache) rediscovery: Option<Rediscovery>,
}

pub(in crate::cache) async fn run(supervisor: Arc<Supervisor>) {
    let context = &supervisor.context;
    let mut search = Search::default();
    let mut due = Instant::now() + interval();
    loop {
        drop(timeout_at(due, context.rediscovery_asked.notified()).await);
        due = Instant::now() + interval();
        (supervisor.patterns.lock().await)
            .look_if_due(&supervisor)
            .await;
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
            match (sighting, kind.rediscovery) {
                (Ok(sighting), _) => findings.extend(kind.judge(sighting, signs)),
                (Err(_), Some(rediscovery)) => kind.informer.feeds.rediscover(rediscovery),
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
    /// Decides whether the server's answer changes the plan. `signs` is how many signs of life the
    /// kind's feeds had counted before the server was asked.
    fn judge(self, sighting: Sighting, signs: u64) -> Option<Finding> {
        let is_cached = self
            .informer
            .read(|state| state.availability_of_kind().is_readable());
        // A server that has just started leaves its custom resources out of discovery for a moment,
        // but does not answer requests for them with 404. So a cached kind counts as removed only
        // if its feed has seen it gone too.
        let may_go =
            self.is_optional && (!is_cached || self.rediscovery == Some(Rediscovery::Gone));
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
        // If a list or a watch has succeeded since the question, the kind exists whatever the
        // answer says.
        let is_outdated =
            (has_vanished || is.is_none()) && self.informer.feeds.signs_of_life() != signs;
        if is_outdated {
            self.rediscovery
                .inspect(|rediscovery| self.informer.feeds.rediscover(*rediscovery));
        }
        (is != self.served && !is_outdated).then(|| Finding {
            informer: self.informer,
            was: self.served,
            is,
            vanished: has_vanished.then_some(Vanished(signs)),
        })
    }
}
