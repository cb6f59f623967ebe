//! Makes the cache follow what the replica holds, and tells the election how the cache is.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures::future::OptionFuture;
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use super::fitness::Fitness;
use crate::cache::hooks::{Membership, Supervisor};

/// When no further feed has caught up for this long, work starts without the rest.
const PATIENCE: Duration = Duration::from_secs(10);
/// The pause between two looks at more than `FEW` branches, which may sync or fail in turn.
const PAUSE: Duration = Duration::from_millis(50);
const FEW: usize = 16;

/// A wait for the cache to be as new as the moment at which the replica gained names.
struct CatchUp {
    /// How many feeds were behind at the last look.
    behind: usize,
    deadline: Instant,
}

impl CatchUp {
    fn begin(supervisor: &Supervisor) -> Self {
        supervisor
            .informers()
            .iter()
            .for_each(|kind| kind.catch_up());
        Self {
            behind: usize::MAX,
            deadline: Instant::now(),
        }
    }

    /// Whether each feed has caught up, or cannot be read until it has.
    fn is_over(&mut self, supervisor: &Supervisor) -> bool {
        let kinds = supervisor.informers();
        let feeds = kinds.iter().flat_map(|kind| kind.all_feeds());
        let behind: Vec<_> = feeds.filter(|feed| feed.is_catching_up()).collect();
        if behind.len() < std::mem::replace(&mut self.behind, behind.len()) {
            self.deadline = Instant::now() + PATIENCE;
        }
        let is_over = behind.is_empty() || self.deadline <= Instant::now();
        if is_over {
            behind.iter().for_each(|feed| feed.stop_waiting());
        }
        is_over
    }
}

/// Runs until the replica has left. `fitness` is `None` in a sharded group.
pub(super) async fn follow(
    membership: Arc<Membership>,
    supervisor: Weak<Supervisor>,
    mut health_changes: watch::Receiver<()>,
    fitness: Option<watch::Sender<Fitness>>,
) {
    let (permits, mut changes) = (&membership.permits, membership.permits.changed.subscribe());
    let (mut catch_up, mut has_lapsed) = (None, false);
    loop {
        let (supervisor, mut branches) = (supervisor.upgrade(), 0);
        // This comes first, so that the lists for a new share count as having begun after it.
        if let Some(supervisor) = supervisor.as_ref().filter(|_| permits.begin_catch_up()) {
            catch_up = Some(CatchUp::begin(supervisor));
        }
        while let Some(share) = permits.begin_caching() {
            OptionFuture::from(supervisor.as_ref().map(|own| own.follow_share(share))).await;
            permits.end_caching();
            supervisor
                .iter()
                .for_each(|own| own.context.health_changed.send_replace(()));
        }
        match supervisor {
            Some(supervisor) => {
                let lapse = membership.lapse().map(Arc::new);
                if std::mem::replace(&mut has_lapsed, lapse.is_some()) || has_lapsed {
                    let kinds = supervisor.informers();
                    kinds.iter().for_each(|kind| kind.set_lapse(lapse.as_ref()));
                }
                if catch_up.take_if(|own| own.is_over(&supervisor)).is_some() {
                    permits.end_catch_up();
                    supervisor.context.health_changed.send_replace(());
                }
                if let Some(fitness) = &fitness {
                    let health = supervisor.health();
                    let now = Fitness::of(&health);
                    fitness.send_if_modified(|last| std::mem::replace(last, now) != now);
                    branches = health.branches.len();
                }
            }
            None => catch_up = None,
        }
        if has_lapsed || branches.max(catch_up.as_ref().map_or(0, |own| own.behind)) > FEW {
            sleep(PAUSE).await;
        }
        tokio::select! {
            _ = changes.changed() => {}
            Ok(()) = health_changes.changed() => {}
            Some(()) = OptionFuture::from(catch_up.as_ref().map(|own| sleep_until(own.deadline))) => {}
            _ = membership.ended() => return,
        }
    }
}
