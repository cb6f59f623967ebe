//! The series of a cache's cached clients.

use std::collections::BTreeMap;

use metrics::{Label, Recorder};

use super::{Metrics, ORIGIN, Series};
use crate::{Cache, cache::hooks::WeakCache, client::KindStats};

const ANSWERED: Series = series!(
    "client_answered_total",
    None,
    "Gets and lists that a cached client answered from the cache."
);
const PASSED_ON: Series = series!(
    "client_passed_on_total",
    None,
    "Requests that a cached client sent to the server."
);

type Stats = BTreeMap<String, KindStats>;

pub(super) struct Requests {
    cache: WeakCache,
    /// The counts as they were last recorded.
    counted: Stats,
}

impl Requests {
    pub(super) fn of(cache: &Cache) -> Self {
        Self {
            cache: cache.downgrade(),
            counted: Stats::new(),
        }
    }
}

impl Metrics {
    pub(super) fn record_requests(&mut self, recorder: &dyn Recorder) {
        let Some(all) = self
            .requests
            .cache
            .upgrade()
            .map(|cache| cache.client_stats())
            .filter(|all| !all.is_empty())
        else {
            return;
        };
        for Series { name, unit, help } in [ANSWERED, PASSED_ON] {
            recorder.describe_counter(name.into(), unit, help.into());
        }
        let add = |series, labels: &[Label], count| {
            let counter = recorder.register_counter(&self.key(series, labels), &ORIGIN);
            counter.increment(count);
        };
        for (kind, now) in &all {
            let then = self.requests.counted.get(kind).cloned().unwrap_or_default();
            let kind = Label::new("kind", kind.clone());
            add(
                &ANSWERED,
                std::slice::from_ref(&kind),
                now.answered - then.answered,
            );
            for (reason, count) in &now.passed_on {
                let labels = [kind.clone(), Label::new("reason", reason.to_string())];
                add(
                    &PASSED_ON,
                    &labels,
                    count - then.passed_on.get(reason).unwrap_or(&0),
                );
            }
        }
        self.requests.counted = all;
    }
}
