//! Exports the [`Stats`] of controllers.

use std::collections::BTreeMap;

use metrics::{Label, Recorder, Unit};

use super::{Gauges, LabelError, Metrics, ORIGIN, Series};
use crate::controller::{Handle, HoldReason, Stats};

const SECONDS: Option<Unit> = Some(Unit::Seconds);

const QUEUED: Series = series!(
    "controller_queued",
    None,
    "Objects that wait for their turn."
);
const DELAYED: Series = series!(
    "controller_delayed",
    None,
    "Objects with a requeue, a retry, a debounce or a deferred trigger that is not due yet."
);
const LOOPING: Series = series!(
    "controller_looping",
    None,
    "Objects that are slowed down because they seem to be in a loop."
);
const RUNNING: Series = series!("controller_running", None, "Reconciles under way.");
const LONGEST: Series = series!(
    "controller_longest_running_seconds",
    SECONDS,
    "For how long the oldest reconcile under way has run."
);
const HELD_BACK: Series = series!(
    "controller_held_back",
    None,
    "Objects that are not being reconciled."
);
const RECONCILES: Series = series!(
    "controller_reconciles_total",
    None,
    "Reconciles that have ended."
);
const RETRIES: Series = series!(
    "controller_retries_total",
    None,
    "Reconciles that started because the delay after a failure had passed."
);
const WAITED: Series = series!(
    "controller_wait_seconds",
    SECONDS,
    "How long a reconcile waited for its turn."
);
const DURATION: Series = series!(
    "controller_reconcile_seconds",
    SECONDS,
    "How long a reconcile ran."
);

pub(super) struct Watched {
    label: Label,
    stats: Box<dyn Fn() -> Stats + Send + Sync>,
    /// The stats as they were last recorded.
    recorded: Stats,
}

impl Metrics {
    /// Also records the [`Stats`] of a controller, with `name` as the label `controller`. Call it
    /// once for each controller.
    ///
    /// ```no_run
    /// # use k8s_openapi::api::apps::v1::Deployment;
    /// # use kube_cache::{Cache, controller::Controller, metrics::{LabelError, Metrics}};
    /// # fn example(cache: &Cache, controller: &Controller<Deployment>) -> Result<(), LabelError> {
    /// let metrics = Metrics::new(cache).controller("deployments", &controller.handle())?;
    /// tokio::spawn(metrics.run());
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Series
    ///
    /// | series | type | other labels | field of `Stats` | value |
    /// | --- | --- | --- | --- | --- |
    /// | `kube_cache_controller_queued` | gauge | `priority` | `queued_high`, `queued_low` | objects that wait for their turn |
    /// | `kube_cache_controller_delayed` | gauge | | `delayed` | objects with a requeue, retry, debounce or deferred trigger that is not due yet |
    /// | `kube_cache_controller_looping` | gauge | | `looping` | objects that are slowed down because they seem to be in a loop |
    /// | `kube_cache_controller_running` | gauge | | `running` | reconciles under way |
    /// | `kube_cache_controller_longest_running_seconds` | gauge | | `longest_running` | for how long the oldest of them has run |
    /// | `kube_cache_controller_held_back` | gauge | `reason` | `held_back` | objects that are not being reconciled: `not_synced`, `unreadable`, `final_error`, `other_replica` or `write_not_seen` |
    /// | `kube_cache_controller_reconciles_total` | counter | `result` | `succeeded`, `failed`, `timed_out`, `panicked` | reconciles that ended in `success`, `error`, `timeout` or `panic` |
    /// | `kube_cache_controller_retries_total` | counter | | `retries` | reconciles that started because the delay after a failure had passed |
    /// | `kube_cache_controller_wait_seconds` | histogram | | `waited` | how long a reconcile waited for its turn once it was due |
    /// | `kube_cache_controller_reconcile_seconds` | histogram | | `duration` | how long a reconcile ran |
    ///
    /// The controller counts durations in fixed buckets from 1 ms to 30 minutes. An exported
    /// histogram has the exact count and sum, but is otherwise no more precise than those buckets.
    ///
    /// # Errors
    ///
    /// [`LabelError::DuplicateController`] if another controller has that name.
    pub fn controller<K: kube::Resource + 'static>(
        mut self,
        name: impl Into<String>,
        handle: &Handle<K>,
    ) -> Result<Self, LabelError> {
        let (name, handle) = (name.into(), handle.clone());
        if self
            .controllers
            .iter()
            .any(|other| other.label.value() == name)
        {
            return Err(LabelError::DuplicateController(name));
        }
        self.controllers.push(Watched {
            label: Label::new("controller", name),
            stats: Box::new(move || handle.stats()),
            recorded: Stats::default(),
        });
        Ok(self)
    }

    pub(super) fn record_controllers(&mut self, recorder: &dyn Recorder, gauges: &mut Gauges) {
        if !self.controllers.is_empty() {
            describe(recorder);
        }
        for index in 0..self.controllers.len() {
            let controller = &self.controllers[index];
            let stats = (controller.stats)();
            for (series, labels, value) in self.gauges_of(controller, &stats) {
                self.set_gauge(recorder, gauges, &series, &labels, value);
            }
            self.count_since(recorder, controller, &stats);
            self.controllers[index].recorded = stats;
        }
    }

    fn gauges_of(&self, controller: &Watched, stats: &Stats) -> Vec<(Series, Vec<Label>, f64)> {
        let own = || vec![controller.label.clone()];
        let with = |key, value: String| [own(), vec![Label::new(key, value)]].concat();
        let queued = |priority: &str, objects: usize| {
            (QUEUED, with("priority", priority.into()), objects as f64)
        };
        let mut gauges = vec![
            queued("high", stats.queued_high),
            queued("low", stats.queued_low),
            (DELAYED, own(), stats.delayed as f64),
            (LOOPING, own(), stats.looping as f64),
            (RUNNING, own(), stats.running as f64),
            (LONGEST, own(), stats.longest_running.as_secs_f64()),
        ];
        // These reasons have a series even at zero, so that an alert on them has data from the
        // start.
        let reasons = [
            HoldReason::NotSynced,
            HoldReason::Unreadable,
            HoldReason::FinalError,
        ];
        let mut held = BTreeMap::from(reasons.map(|reason| ((reason, ""), 0)));
        for group in &stats.held_back {
            let namespace = self
                .namespace_label
                .as_ref()
                .and(group.namespace.as_deref());
            let key = (group.reason, namespace.unwrap_or_default());
            *held.entry(key).or_default() += group.objects;
        }
        for ((reason, namespace), objects) in held {
            let mut labels = with("reason", reason.to_string());
            labels.extend(self.label_for(namespace));
            gauges.push((HELD_BACK, labels, objects as f64));
        }
        gauges
    }

    fn count_since(&self, recorder: &dyn Recorder, controller: &Watched, now: &Stats) {
        let (own, then) = (
            std::slice::from_ref(&controller.label),
            &controller.recorded,
        );
        let count = |series, labels: &[Label], more| {
            let counter = recorder.register_counter(&self.key(&series, labels), &ORIGIN);
            counter.increment(more);
        };
        for (result, more) in [
            ("success", now.succeeded - then.succeeded),
            ("error", now.failed - then.failed),
            ("timeout", now.timed_out - then.timed_out),
            ("panic", now.panicked - then.panicked),
        ] {
            let labels = [controller.label.clone(), Label::new("result", result)];
            count(RECONCILES, &labels, more);
        }
        count(RETRIES, own, now.retries - then.retries);
        for (series, now, then) in [
            (WAITED, &now.waited, &then.waited),
            (DURATION, &now.duration, &then.duration),
        ] {
            // A recorder takes single values, and not buckets. Recording each bucket's mean, once
            // for each of its durations, keeps the count and the sum right.
            let histogram = recorder.register_histogram(&self.key(&series, own), &ORIGIN);
            for (mean, times) in now.since(then) {
                histogram.record_many(mean, times as usize);
            }
        }
    }
}

fn describe(recorder: &dyn Recorder) {
    for Series { name, unit, help } in [QUEUED, DELAYED, LOOPING, RUNNING, LONGEST, HELD_BACK] {
        recorder.describe_gauge(name.into(), unit, help.into());
    }
    for Series { name, unit, help } in [RECONCILES, RETRIES] {
        recorder.describe_counter(name.into(), unit, help.into());
    }
    for Series { name, unit, help } in [WAITED, DURATION] {
        recorder.describe_histogram(name.into(), unit, help.into());
    }
}
