//! Installs custom resources.

use std::borrow::Borrow;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, ObjectMeta, Patch, PatchParams},
    core::GroupVersionKind,
    discovery::pinned_kind,
};

use super::{Error, RealServer, wait};

impl RealServer {
    /// Installs or updates these definitions, and waits until their kinds can be discovered and
    /// listed. With `#[derive(CustomResource)]`, that is `server.install_crds([Widget::crd()])`.
    ///
    /// A definition may come from another cluster, as `kubectl get crd -o json` prints it. Only its
    /// name, labels, annotations and spec count.
    ///
    /// # Errors
    ///
    /// [`Error::CrdRefused`] if a definition is not valid, or another has one of its names.
    pub async fn install_crds(
        &self,
        crds: impl IntoIterator<Item: Borrow<CustomResourceDefinition>>,
    ) -> Result<(), Error> {
        let crds: Vec<CustomResourceDefinition> =
            crds.into_iter().map(|crd| portable(crd.borrow())).collect();
        let client = self.client();
        let api = Api::<CustomResourceDefinition>::all(client.clone());
        let force = PatchParams::apply("kube-cache-tests").force();
        for crd in &crds {
            match api.patch(&crd.name_any(), &force, &Patch::Apply(crd)).await {
                Ok(_) => {}
                Err(kube::Error::Api(status)) if matches!(status.code, 400 | 422) => {
                    return Err(refused(crd, &status.message));
                }
                Err(error) => return Err(Error::client(error)),
            }
        }
        for crd in &crds {
            let awaited = format!("{} is served", crd.name_any());
            wait::until(&awaited, || async {
                check_names(&api.get(&crd.name_any()).await.map_err(Error::client)?)?;
                is_served(&client, crd).await
            })
            .await?;
        }
        Ok(())
    }
}

/// The definition without what ties it to the cluster that it was read from. A server refuses to
/// apply a uid, a resource version or managed fields of another, and collects an object whose
/// owners it lacks.
fn portable(crd: &CustomResourceDefinition) -> CustomResourceDefinition {
    CustomResourceDefinition {
        metadata: ObjectMeta {
            name: crd.metadata.name.clone(),
            labels: crd.metadata.labels.clone(),
            annotations: crd.metadata.annotations.clone(),
            ..ObjectMeta::default()
        },
        spec: crd.spec.clone(),
        status: None,
    }
}

fn refused(crd: &CustomResourceDefinition, reason: &str) -> Error {
    let (name, reason) = (crd.name_any(), reason.to_owned());
    Error::CrdRefused { name, reason }
}

/// The server stores a definition whose names are taken, and only then says so.
fn check_names(stored: &CustomResourceDefinition) -> Result<(), Error> {
    let mut conditions = stored
        .status
        .iter()
        .flat_map(|status| &status.conditions)
        .flatten();
    match conditions
        .find(|condition| condition.type_ == "NamesAccepted" && condition.status == "False")
    {
        Some(condition) => Err(refused(
            stored,
            condition.message.as_deref().unwrap_or_default(),
        )),
        None => Ok(()),
    }
}

async fn is_served(client: &Client, crd: &CustomResourceDefinition) -> Result<bool, Error> {
    let spec = &crd.spec;
    let groups = client
        .list_api_groups()
        .await
        .map_err(Error::client)?
        .groups;
    for version in spec.versions.iter().filter(|version| version.served) {
        let kind = GroupVersionKind::gvk(&spec.group, &version.name, &spec.names.kind);
        if groups.iter().all(|group| group.name != spec.group)
            || pinned_kind(client, &kind).await.is_err()
        {
            return Ok(false);
        }
        // A list in another version may need a conversion webhook, which need not run yet.
        let resource = ApiResource::from_gvk_with_plural(&kind, &spec.names.plural);
        let objects = Api::<DynamicObject>::all_with(client.clone(), &resource);
        if version.storage && objects.list(&ListParams::default().limit(1)).await.is_err() {
            return Ok(false);
        }
    }
    Ok(true)
}
