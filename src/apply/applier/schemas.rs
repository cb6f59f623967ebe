//! Fetches a custom resource's published schema, for all the comparisons that need it at one time.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::Instant};

use crate::apply::{
    compare::{PublishedSchema, Question},
    endpoint::{Endpoint, Name},
};

/// How long a schema is believed, since its definition may change. What it has explained of an
/// object is remembered with that object, so a later pass does not need it again.
const LIFETIME: Duration = Duration::from_secs(60);

/// It holds `None` if the server did not give the schema.
type Fetched = OnceCell<(Instant, Option<PublishedSchema>)>;

/// The kind's schema at each origin.
#[derive(Default)]
pub(super) struct Schemas(Mutex<HashMap<usize, Arc<Fetched>>>);

impl Schemas {
    /// Whether the schema explains all of `questions`. Without a schema, it does not.
    pub(super) async fn explain(
        &self,
        endpoint: &Endpoint,
        name: &Name,
        questions: &[Question],
    ) -> bool {
        let fetched = {
            let mut origins = self.0.lock();
            origins.retain(|_, known| known.get().is_none_or(|(at, _)| at.elapsed() < LIFETIME));
            origins.entry(name.origin).or_default().clone()
        };
        let fetch = async || {
            let document = endpoint.openapi(name).await.inspect_err(|error| {
                let kind = &endpoint.resource.kind;
                tracing::debug!(kind, %error, "the server's defaults cannot be told from changes");
            });
            let schema = |document: Vec<u8>| PublishedSchema::of(&endpoint.resource, &document);
            (Instant::now(), document.ok().and_then(schema))
        };
        let (_, schema) = fetched.get_or_init(fetch).await;
        let explains = |schema: &PublishedSchema| questions.iter().all(|q| schema.explains(q));
        schema.as_ref().is_some_and(explains)
    }
}
