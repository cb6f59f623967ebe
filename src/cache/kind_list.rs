//! Tells which kinds a cache has.

use futures::{Stream, StreamExt};
use kube::core::ApiResource;

use super::Cache;

impl Cache {
    /// The kinds that are named or that a [pattern](crate::Kind#patterns) matches, as far as the server
    /// has them. Pass one to [`dynamic`](Self::dynamic) to read it. [`health`](Self::health) says whether
    /// it has synced.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// let cache = Cache::builder().kind(Kind::named("*")).start(server.client()).await?;
    /// cache.ready().await?;
    /// for kind in cache.kinds() {
    ///     println!("{}: {}", kind.plural, cache.dynamic(&kind)?.query().count()?);
    /// }
    /// # Ok(()) });
    /// ```
    pub fn kinds(&self) -> Vec<ApiResource> {
        self.supervisor().planner().resources().cloned().collect()
    }

    /// Yields the [`kinds`](Self::kinds) now, and again whenever they change. Changes that come faster
    /// than the stream is read are seen together. The stream ends when the cache is dropped.
    pub fn kind_changes(&self) -> impl Stream<Item = Vec<ApiResource>> + Send + Unpin + use<> {
        self.kind_changes_since(None)
    }

    pub(crate) fn kind_changes_since(
        &self,
        last: Option<Vec<ApiResource>>,
    ) -> impl Stream<Item = Vec<ApiResource>> + Send + Unpin + use<> {
        let mut changes = self.context().health_changed.subscribe();
        changes.mark_changed();
        let state = (self.downgrade(), changes, last);
        let next = futures::stream::unfold(state, |(running, mut changes, last)| async move {
            loop {
                changes.changed().await.ok()?;
                let cache = running.upgrade()?;
                if !last.as_ref().is_some_and(|last| cache.has_just(last)) {
                    let kinds = cache.kinds();
                    return Some((kinds.clone(), (running, changes, Some(kinds))));
                }
            }
        });
        next.boxed()
    }

    fn has_just(&self, kinds: &[ApiResource]) -> bool {
        self.supervisor().planner().resources().eq(kinds)
    }
}
