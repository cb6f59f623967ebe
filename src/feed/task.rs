//! Starts the task of a feed.

use std::sync::Arc;

use super::{Destination, Feed, shell, source};
use crate::transport::Origin;

/// Tells a feed that its task has ended, however that came about.
struct EndOfTask(Arc<Feed>);

impl Drop for EndOfTask {
    fn drop(&mut self) {
        self.0.note_end_of_task();
    }
}

pub(crate) fn start(feed: &Arc<Feed>, destination: Arc<impl Destination>) {
    let (own, end) = (feed.clone(), EndOfTask(feed.clone()));
    let runtime = &feed.group.context.runtime;
    let task = match feed.origin.clone() {
        Origin::Client(client) => runtime.spawn(async move {
            let _end = end;
            shell::run(own, destination, client).await;
        }),
        Origin::Custom(source) => runtime.spawn(async move {
            let _end = end;
            source::run(own, destination, source).await;
        }),
    };
    feed.set_task(task.abort_handle());
}
