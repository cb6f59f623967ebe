//! Checks the targets of a builder's clients and sources. One that fitted nothing would leave its
//! objects to the cache's own client.

use std::sync::Arc;

use kube::Client;

use super::Builder;
use crate::{
    config::Config,
    error::{ConfigError, Error, Problem, Result},
    transport::{Origins, discover},
};

impl Builder {
    /// Asks the server which kinds the targets name. Returns the config and the origins that a cache
    /// runs with.
    pub(super) async fn resolve_targets(&self, client: &Client) -> Result<(Config, Origins)> {
        let (mut origins, mut mistakes) = (self.origins.clone(), Vec::new());
        let names = origins.targets().filter_map(|(_, t)| t.kind_name());
        let names: Vec<_> = names.map(|name| (name.clone(), false)).collect();
        let mut answers = discover(client, &self.limits, &names).await.into_iter();
        for target in origins.targets_mut() {
            mistakes.extend(target.resolve_namespace(&self.config).err());
            let Some(name) = target.kind_name() else {
                continue;
            };
            match answers.next().unwrap_or(Ok(None)) {
                Ok(Some(kind)) => mistakes.extend(target.resolve(&kind).err()),
                _ if self.config.expects_kind(name) => {}
                Ok(None) => mistakes.push(target.mistake(Problem::UnknownKind)),
                Err(failure) => {
                    self.config.check()?;
                    let action = format!("discover {name}");
                    return Err(Error::Request { action, failure });
                }
            }
        }
        if !mistakes.is_empty() {
            ConfigError::unless_empty([self.config.mistakes(), mistakes].concat())?;
        }
        Ok((self.config_for(&origins), origins))
    }

    pub(super) fn config_for(&self, origins: &Origins) -> Config {
        let mut config = self.config.clone();
        config.tenants = Arc::new(origins.tenants());
        config
    }
}
