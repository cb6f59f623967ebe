//! Starts, stops and wakes the tasks of an informer, as its routing commands.

use std::sync::Arc;

use crate::{
    feed::{self, Feed},
    informer::{Informer, InformerState, resync::schedule_resyncs, routing::Command},
};

/// Changes to feeds' tasks, to be carried out once the lock is released. A task that is spawned on
/// a runtime that has shut down is dropped on the spot, which must not happen under the lock.
#[derive(Default)]
pub(super) struct FeedChanges {
    started: Vec<Arc<Feed>>,
    stopped: Vec<Arc<Feed>>,
}

impl FeedChanges {
    pub(super) fn make(state: &mut InformerState, informer: &Arc<Informer>) -> Self {
        let mut changes = Self::default();
        for command in state.routing.take_commands() {
            match (command, &state.kind) {
                (Command::Start(id, key), Some(kind)) => {
                    let feed = Arc::new(Feed::new(id, key, &kind.served, &state.group));
                    state.feeds.insert(id, feed.clone());
                    changes.started.push(feed);
                }
                (Command::Start(..), None) => unreachable!("only a kind that is served has routes"),
                (Command::Stop(id), _) => changes.stopped.extend(state.feeds.remove(&id)),
                (Command::Wake(id), _) => state.feeds[&id].wake(),
            }
        }
        state
            .group
            .set_untrusted(&mut state.is_untrusted, state.routing.is_suspended());
        schedule_resyncs(state, informer);
        changes
    }

    pub(super) fn carry_out(self, informer: &Arc<Informer>) {
        self.stopped.iter().for_each(|feed| feed.retire());
        self.started
            .iter()
            .for_each(|feed| feed::start(feed, informer.clone()));
    }
}
