//! `tree`.

use kube_cache::{Error, Owned};

use crate::{
    exit::Exit,
    output,
    setup::{Setup, settled},
};

#[derive(clap::Args)]
pub struct Tree {
    /// As kubectl names it
    kind: String,
    name: String,
    /// Default: that of the kubeconfig's context
    #[arg(short, long)]
    namespace: Option<String>,
}

impl Tree {
    pub async fn run(self, setup: &Setup) -> Result<(), Exit> {
        let cache = setup.start().await?;
        let reader = cache.dynamic(&self.kind)?;
        let namespace = (self.namespace.as_deref()).unwrap_or(cache.client().default_namespace());
        setup.wait(&cache, settled(|| cache.ready())).await;
        setup.settle(&cache, &reader, Some(namespace)).await;
        let Some(top) = reader.lookup(namespace, &self.name)?.found() else {
            let Self { kind, name, .. } = &self;
            return Err(Exit::NoAnswer(format!(
                "{kind} {name:?} is absent, or the config filters it out"
            )));
        };
        let tree = top.tree()?;
        for Owned { depth, object, .. } in &tree.items {
            let elsewhere = object.namespace().filter(|_| top.namespace().is_none());
            output::line(format!(
                "{}{} {}{}",
                "  ".repeat(*depth),
                object.kind(),
                object.name().escape_debug(),
                elsewhere
                    .map(|name| format!(" in {name}"))
                    .unwrap_or_default()
            ))?;
        }
        // What the config leaves out is as the user wants it, and a pattern may match what is forbidden.
        let mut result = Ok(());
        for error in tree.missing {
            match &error {
                Error::NotSynced { branches, .. } if branches.iter().any(|own| !own.matched) => {
                    Exit::keep_last(&mut result, Err(error.into()));
                }
                _ => eprintln!("there may be more: {error}"),
            }
        }
        result
    }
}
