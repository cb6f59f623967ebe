//! Asks the server which of a plan's rights a client lacks.

use futures::{StreamExt, TryStreamExt};
use http::header::CONTENT_TYPE;
use kube::{Client, core::ApiResource};
use serde_json::{Value, json};

use super::{
    ListFilter,
    http::{JSON, call},
    retry::persist,
};
use crate::{
    config::Limits,
    error::{Error, Failure, Result},
    plan::{Plan, Right, WatchSpec},
};

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

/// Has the server review requests without making them.
struct Reviewer<'a> {
    client: &'a Client,
    limits: Limits,
    watches: Vec<(Option<&'a str>, ApiResource, WatchSpec)>,
}

impl Plan {
    /// Those of [`rights`](Self::rights) that the client lacks in whole or in part. A right counts
    /// as there if it is granted just for the selectors that the plan uses, as a node's is for its
    /// own Pods. Any authenticated client may ask this.
    ///
    /// Such a right is enough, because every list and watch of a branch carries its selectors.
    pub async fn missing_rights(&self, client: &Client) -> Result<Vec<Right>> {
        let reviewer = Reviewer {
            client,
            limits: Limits::default(),
            watches: self.watches(),
        };
        let check = |right: Right| async {
            match reviewer.has(&right).await {
                Ok(allowed) => Ok((!allowed).then_some(right)),
                Err(failure) => Err(Error::Request {
                    action: format!("check the right to {right}"),
                    failure,
                }),
            }
        };
        let checks: Vec<_> = self.rights().into_iter().map(check).collect();
        let missing: Vec<_> = futures::stream::iter(checks)
            .buffered(reviewer.limits.lists_in_flight)
            .try_collect()
            .await?;
        Ok(missing.into_iter().flatten().collect())
    }
}

impl Reviewer<'_> {
    async fn has(&self, right: &Right) -> Result<bool, Failure> {
        let names = right.names().iter().map(|name| Some(&**name));
        for name in names.chain(right.names().is_empty().then_some(None)) {
            let unfiltered = ListFilter::default();
            if !self
                .allows(right, right.namespace(), name, &unfiltered)
                .await?
                && !self.allows_with_selectors(right, name).await?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether each watch that needs the right is allowed as it will be sent.
    async fn allows_with_selectors(
        &self,
        right: &Right,
        name: Option<&str>,
    ) -> Result<bool, Failure> {
        let mut is_allowed = false;
        for (namespace, resource, watch) in &self.watches {
            let needs_it = (&*resource.group, &*resource.plural)
                == (right.group(), right.resource())
                && (right.namespace().is_none() || right.namespace() == *namespace);
            if !needs_it {
                continue;
            }
            let names: Vec<_> = match &watch.names {
                Some(names) => names.iter().map(|name| Some(&**name)).collect(),
                None => vec![None],
            };
            for own in names
                .into_iter()
                .filter(|own| name.is_none() || name == *own)
            {
                let filters = own.map_or_else(
                    || ListFilter::all_of(watch, &[]),
                    |own| ListFilter::all_named(watch, own),
                );
                for filter in &filters {
                    is_allowed = *filter != ListFilter::default()
                        && self.allows(right, *namespace, own, filter).await?;
                    if !is_allowed {
                        return Ok(false);
                    }
                }
            }
        }
        // Selectors do not help for Namespaces. Selecting namespaces by label watches all of them,
        // whatever selectors that kind has in the config.
        Ok(is_allowed && (right.group(), right.resource()) != ("", "namespaces"))
    }

    async fn allows(
        &self,
        right: &Right,
        namespace: Option<&str>,
        name: Option<&str>,
        filter: &ListFilter,
    ) -> Result<bool, Failure> {
        let selector = |text: String| (!text.is_empty()).then(|| json!({"rawSelector": text}));
        for verb in right.verbs() {
            let review = json!({
                "apiVersion": "authorization.k8s.io/v1",
                "kind": "SelfSubjectAccessReview",
                "spec": {"resourceAttributes": {
                    "group": right.group(),
                    "resource": right.resource(),
                    "namespace": namespace,
                    "name": name,
                    "verb": verb,
                    "labelSelector": selector(filter.labels.to_string()),
                    "fieldSelector": selector(filter.fields.to_string()),
                }},
            });
            if persist(|| self.send(&review)).await?["status"]["allowed"] != true {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn send(&self, review: &Value) -> Result<Value, Failure> {
        let request = http::Request::post(REVIEWS).header(CONTENT_TYPE, JSON);
        let request = request.body(review.to_string().into_bytes());
        let request = request.map_err(|error| Failure::connection(error.to_string()))?;
        let answer = call(self.client, request, self.limits.response_timeout).await?;
        let body = answer.success("create selfsubjectaccessreviews")?;
        serde_json::from_slice(&body).map_err(|_| Failure::malformed("it is not JSON"))
    }
}
