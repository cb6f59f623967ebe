//! Asks the server which of a plan's rights a client lacks.

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::{Api, Client, api::PostParams};

use crate::{
    error::{Error, Result},
    failure::Failure,
    plan::{Plan, Right},
    transport::Limits,
};

impl Plan {
    /// Those of [`rights`](Self::rights) that the client lacks in whole or in part. Any
    /// authenticated client may ask this.
    pub async fn missing_rights(&self, client: &Client) -> Result<Vec<Right>> {
        let (api, limits) = (Api::all(client.clone()), Limits::default());
        let check = |right: Right| async {
            let allowed =
                tokio::time::timeout(limits.response_timeout, is_allowed(&api, &right)).await;
            match allowed.unwrap_or(Err(Failure::NO_RESPONSE)) {
                Ok(allowed) => Ok((!allowed).then_some(right)),
                Err(failure) => Err(Error::Request {
                    action: format!("check the right to {right}"),
                    failure,
                }),
            }
        };
        let checks: Vec<_> = self.rights().into_iter().map(check).collect();
        let missing: Vec<_> = futures::stream::iter(checks)
            .buffered(limits.lists_in_flight)
            .try_collect()
            .await?;
        Ok(missing.into_iter().flatten().collect())
    }
}

async fn is_allowed(api: &Api<SelfSubjectAccessReview>, right: &Right) -> Result<bool, Failure> {
    let mut names: Vec<_> = right.names().iter().cloned().map(Some).collect();
    names.extend(names.is_empty().then_some(None));
    for name in &names {
        for verb in right.verbs() {
            let resource_attributes = Some(ResourceAttributes {
                group: Some(right.group().to_owned()),
                resource: Some(right.resource().to_owned()),
                namespace: right.namespace().map(str::to_owned),
                name: name.clone(),
                verb: Some((*verb).to_owned()),
                ..ResourceAttributes::default()
            });
            let spec = SelfSubjectAccessReviewSpec {
                resource_attributes,
                ..Default::default()
            };
            let review = SelfSubjectAccessReview {
                spec,
                ..Default::default()
            };
            let review = api.create(&PostParams::default(), &review).await;
            let review = review
                .map_err(|error| Failure::from_kube(&error, "create selfsubjectaccessreviews"))?;
            if !review.status.is_some_and(|status| status.allowed) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
