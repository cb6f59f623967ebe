//! `list` and `get`.

use kube_cache::{LabelSelector, Lookup};
use serde_json::Value;

use crate::{exit::Exit, output, setup::Setup};

#[derive(clap::Args)]
pub struct List {
    /// As kubectl names it
    kind: String,
    /// Only this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Only objects whose labels match
    #[arg(short = 'l', long)]
    selector: Option<LabelSelector>,
}

#[derive(clap::Args)]
pub struct Get {
    /// As kubectl names it
    kind: String,
    name: String,
    /// Default: that of the kubeconfig's context
    #[arg(short, long)]
    namespace: Option<String>,
    /// Ask the server when the cache cannot tell
    #[arg(long)]
    live: bool,
}

impl List {
    pub async fn run(self, setup: &Setup) -> Result<(), Exit> {
        let cache = setup.start().await?;
        let reader = cache.dynamic(&self.kind)?;
        setup
            .settle(&cache, &reader, self.namespace.as_deref())
            .await;
        let query = reader.query().labels(self.selector.unwrap_or_default());
        let query = self
            .namespace
            .into_iter()
            .fold(query, kube_cache::Query::namespace);
        for object in query.objects()? {
            output::line(output::json(&object)?)?;
        }
        Ok(())
    }
}

impl Get {
    pub async fn run(self, setup: &Setup) -> Result<(), Exit> {
        let cache = setup.start().await?;
        let reader = cache.dynamic(&self.kind)?.view::<Value>();
        let namespace = self
            .namespace
            .as_deref()
            .unwrap_or(cache.client().default_namespace());
        setup.settle(&cache, &reader, Some(namespace)).await;
        if self.live {
            let object = reader.get_live(namespace, &self.name).await?;
            return output::line(object.as_deref().unwrap_or(&Value::Null).to_string());
        }
        match reader.lookup(namespace, &self.name)? {
            Lookup::Found(object) => output::line(output::json(&object)?),
            Lookup::Absent => output::line("null"),
            _ => {
                eprintln!("It is absent, or the config filters it out; --live asks the server.");
                output::line("null")
            }
        }
    }
}
