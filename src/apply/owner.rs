//! Asks the server about an object's owner. A cache may not have seen its deletion begin.

use kube::{
    core::{ApiResource, GroupVersionKind},
    discovery::Scope,
};
use serde_json::{Value, json};

use super::{
    Error,
    endpoint::{Endpoint, Name},
};
use crate::{KindName, cache::hooks};

impl Endpoint {
    /// The metadata of the owner that `reference` names in the object `child`, or `None` if the
    /// server has no such owner.
    pub(super) async fn owner(
        &self,
        child: &Name,
        reference: &Value,
    ) -> Result<Option<Value>, Error> {
        let Some(owners) = self.endpoint_of(child, reference).await? else {
            return Ok(None);
        };
        let metadata = json!({"namespace": child.key.namespace(), "name": reference["name"]});
        let (name, _) = owners.identify(&json!({"metadata": metadata}))?;
        let owner = match owners.get(&name, true).await {
            // A controller may list its primary kind, even where it may not get it.
            Err(error) if error.code() == Some(403) => owners.list_one(&name).await?,
            owner => owner?,
        };
        let metadata = owner.and_then(|mut owner| Some(owner.get_mut("metadata")?.take()));
        Ok(metadata.filter(|metadata| metadata["uid"] == reference["uid"]))
    }

    async fn endpoint_of(&self, child: &Name, reference: &Value) -> Result<Option<Self>, Error> {
        let text = |field: &str| reference[field].as_str().unwrap_or_default();
        let api_version = text("apiVersion");
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text("kind")));
        let (cache, names) = (&self.cache, [(KindName::from(&kind), false)]);
        let found = hooks::discover(cache.client_of(child.origin), cache.limits(), &names).await;
        let found = found.into_iter().next().unwrap_or(Ok(None));
        let served = found.map_err(|failure| self.failed(child, failure))?;
        Ok(served.map(|served| Self {
            cache: cache.clone(),
            resource: served.resource,
            scope: match served.namespaced {
                true => Scope::Namespaced,
                false => Scope::Cluster,
            },
        }))
    }
}
