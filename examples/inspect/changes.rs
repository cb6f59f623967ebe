//! `changes`.

use std::path::PathBuf;

use kube::{
    Api,
    core::{ApiResource, DynamicObject},
    discovery::Scope,
};
use kube_cache::{
    Cache, Object,
    apply::{Change, Records, Tracker},
};
use serde_json::json;

use crate::{exit::Exit, output, setup::Setup};

const ANNOTATION: &str = "kube-cache/last-handled";

#[derive(clap::Args)]
pub struct Changes {
    /// As kubectl names it
    kind: String,
    /// What the annotation kube-cache/last-handled holds
    #[arg(long)]
    storage: Storage,
    /// Its bytes key the digest; Secrets require it
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Storage {
    Digest,
    Compressed,
}

impl Changes {
    pub async fn run(self, setup: &Setup) -> Result<(), Exit> {
        let key = self.key()?;
        let cache = setup.start().await?;
        let reader = cache.dynamic(&self.kind)?;
        let not_installed = || Exit::NoAnswer(format!("{} is not installed", self.kind));
        let resource = reader.resource().ok_or_else(not_installed)?;
        if key.is_none() && resource.group.is_empty() && resource.kind == "Secret" {
            return Err(Exit::BadCall("Secrets require --key-file".into()));
        }
        let scope = if reader.is_namespaced() {
            Scope::Namespaced
        } else {
            Scope::Cluster
        };
        let tracker = Tracker::dynamic(&cache, &resource, scope).storage(match self.storage {
            Storage::Digest => Records::digest(ANNOTATION),
            Storage::Compressed => Records::compressed(ANNOTATION),
        });
        let tracker = key.into_iter().fold(tracker, Tracker::key);

        setup.settle(&cache, &reader, None).await;
        let mut result = Ok(());
        for object in reader.query().objects()? {
            match setup
                .in_time(handle(&cache, &resource, &tracker, &object))
                .await
            {
                // What nobody reads has not been handled.
                Err(Exit::ReaderLeft) => break,
                outcome => Exit::keep_last(&mut result, outcome),
            }
        }
        result
    }

    fn key(&self) -> Result<Option<Vec<u8>>, Exit> {
        let Some(file) = &self.key_file else {
            return Ok(None);
        };
        let why = match std::fs::read(file) {
            Ok(key) if !key.is_empty() => return Ok(Some(key)),
            Ok(_) => "the key file is empty".to_owned(),
            Err(error) => error.to_string(),
        };
        Err(Exit::BadCall(format!("{}: {why}", file.display())))
    }
}

async fn handle(
    cache: &Cache,
    resource: &ApiResource,
    tracker: &Tracker<DynamicObject>,
    cached: &Object<DynamicObject>,
) -> Result<(), Exit> {
    let Some(object) = whole(cache, resource, cached).await? else {
        return Ok(());
    };
    let check = tracker.check(&object).await?;
    let change = match check.change() {
        Change::Unchanged => return Ok(()),
        Change::Created => "created",
        _ => "updated",
    };
    let line = json!({"namespace": cached.namespace(), "name": cached.name(), "change": change});
    output::line(line.to_string())?;
    Ok(check.mark_handled().await?)
}

/// A change in a part that the config leaves out of the cache is still a change.
async fn whole(
    cache: &Cache,
    resource: &ApiResource,
    cached: &Object<DynamicObject>,
) -> Result<Option<DynamicObject>, Exit> {
    if cached.is_intact("/*") {
        return Ok(Some(std::sync::Arc::unwrap_or_clone(cached.decode()?)));
    }
    let client = cache.client().clone();
    let api = match cached.namespace() {
        Some(namespace) => Api::namespaced_with(client, namespace, resource),
        None => Api::all_with(client, resource),
    };
    let object = api.get_opt(cached.name()).await;
    object.map_err(|error| Exit::from_kube(&format!("get {}", cached.name()), &error))
}
