//! Reads a server's discovery documents. Searches that run side by side share each answer.

use std::{collections::HashMap, sync::Arc};

use http::{HeaderValue, header::IF_NONE_MATCH};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use kube::{Client, core::ApiResource};
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::sync::OnceCell;

use super::{
    http::{Connection, Get, JSON},
    retry::persist,
};
use crate::{config::Limits, error::Failure, syntax::kind::ServedKind};

const MAX_DOCUMENT: usize = 64 << 20;
/// The `Accept` header that asks for all groups with their kinds in one answer. Kubernetes 1.29 has
/// only the beta form, and the last choice is the plain list of groups.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// One API version of one group.
#[derive(Clone)]
pub(super) struct GroupVersion {
    pub(super) group: String,
    pub(super) version: String,
}

type Kinds = Result<Arc<[ServedKind]>, Failure>;

pub(super) struct Catalog<'a> {
    client: &'a Client,
    limits: &'a Limits,
    pub(super) aggregates: bool,
    pub(super) retries: bool,
    /// Whether a 429 says nothing of other requests, since each is for another API.
    pub(super) throttles_apart: bool,
    /// The versions of all groups, in the server's order of preference.
    versions: OnceCell<Result<Vec<GroupVersion>, Failure>>,
    pub(super) findings: Mutex<Findings>,
}

#[derive(Default)]
pub(super) struct Findings {
    /// The ETag of the list of groups: at first the one to send, and afterwards the one that came
    /// back.
    pub(super) etag: Option<HeaderValue>,
    pub(super) requests: u32,
    /// The kinds of each API version.
    kinds: HashMap<String, Arc<OnceCell<Kinds>>>,
    /// Whether `kinds` has every group but the core one.
    is_whole: bool,
    /// A failure that a request for any other document would have too. It is kept so that each kind
    /// need not wait to fail by itself.
    unreachable: Option<Failure>,
}

/// Either form of `/apis`.
/// kube's own types for aggregated discovery refuse the `null` that Go writes for an empty list.
#[derive(Deserialize)]
struct Groups {
    #[serde(default)]
    kind: String,
    groups: Option<Vec<APIGroup>>,
    items: Option<Vec<Group>>,
}

#[derive(Deserialize)]
struct Group {
    metadata: Named,
    versions: Option<Vec<ListedVersion>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ListedVersion {
    version: String,
    freshness: String,
    resources: Option<Vec<Resource>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    resource: String,
    response_kind: Option<Named>,
    scope: String,
    singular_resource: String,
    verbs: Option<Vec<String>>,
    short_names: Option<Vec<String>>,
}

impl GroupVersion {
    pub(super) fn core() -> Self {
        Self {
            group: String::new(),
            version: "v1".to_owned(),
        }
    }

    fn api_version(&self) -> String {
        match &*self.group {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// Whether it can be a part of a URL's path.
    fn is_valid(&self) -> bool {
        (self.group.is_empty() || is_segment(&self.group)) && is_segment(&self.version)
    }

    fn kinds(&self, resources: impl IntoIterator<Item = Resource>) -> Arc<[ServedKind]> {
        let kind = |resource: Resource| {
            let has = |verb| resource.verbs.iter().flatten().any(|known| known == verb);
            let watchable = has("list") && has("watch");
            let short_names = resource.short_names.into_iter().flatten();
            let aliases = short_names.chain([resource.singular_resource]);
            (self.is_valid() && is_segment(&resource.resource)).then_some(ServedKind {
                namespaced: resource.scope == "Namespaced",
                watchable,
                aliases: aliases.filter(|alias| !alias.is_empty()).collect(),
                resource: ApiResource {
                    group: self.group.clone(),
                    version: self.version.clone(),
                    api_version: self.api_version(),
                    kind: resource.response_kind?.kind,
                    plural: resource.resource,
                },
            })
        };
        resources.into_iter().filter_map(kind).collect()
    }
}

impl<'a> Catalog<'a> {
    pub(super) fn new(client: &'a Client, limits: &'a Limits) -> Self {
        Self {
            client,
            limits,
            aggregates: true,
            retries: true,
            throttles_apart: false,
            versions: OnceCell::new(),
            findings: Mutex::default(),
        }
    }

    /// The versions of every group but the core one. A failure with code 304 says that they and
    /// their kinds are as they were at `etag`.
    pub(super) async fn versions(&self) -> Result<Vec<GroupVersion>, Failure> {
        let versions = self.versions.get_or_init(|| self.read_groups());
        versions.await.clone()
    }

    pub(super) async fn kinds(&self, of: &GroupVersion) -> Kinds {
        let kinds = {
            let (mut findings, api_version) = (self.findings.lock(), of.api_version());
            let is_unserved = !of.is_valid() || findings.is_whole && !of.group.is_empty();
            if is_unserved && !findings.kinds.contains_key(&api_version) {
                return Ok(Arc::default());
            }
            findings.kinds.entry(api_version).or_default().clone()
        };
        kinds.get_or_init(|| self.read_kinds(of)).await.clone()
    }

    async fn read_groups(&self) -> Result<Vec<GroupVersion>, Failure> {
        let accept = if self.aggregates { AGGREGATED } else { JSON };
        let etag = self.findings.lock().etag.clone();
        let Some((document, etag)) = self.get::<Groups>("/apis", accept, etag).await? else {
            return Ok(Vec::new());
        };
        let findings = &mut *self.findings.lock();
        findings.is_whole = document.kind == "APIGroupDiscoveryList";
        findings.etag = etag.filter(|_| findings.is_whole);
        if !findings.is_whole && document.groups.is_none() {
            return Err(Failure::malformed("it is not a list of API groups"));
        }
        let mut versions = Vec::new();
        for group in document.groups.into_iter().flatten() {
            let listed = group.preferred_version.into_iter().chain(group.versions);
            versions.extend(listed.map(|listed| GroupVersion {
                group: group.name.clone(),
                version: listed.version,
            }));
        }
        for group in document.items.into_iter().flatten() {
            for listed in group.versions.into_iter().flatten() {
                let (group, version) = (group.metadata.name.clone(), listed.version);
                let of = GroupVersion { group, version };
                // An aggregated API that is down is listed with the kinds that it last had, if any.
                let kinds = if listed.freshness == "Stale" {
                    let message = format!("the API {} is not available", of.api_version());
                    Err(Failure::answer(503, message.as_bytes(), None, ""))
                } else {
                    Ok(of.kinds(listed.resources.into_iter().flatten()))
                };
                (findings.kinds).insert(of.api_version(), Arc::new(kinds.into()));
                versions.push(of);
            }
        }
        Ok(versions)
    }

    async fn read_kinds(&self, of: &GroupVersion) -> Kinds {
        let root = if of.group.is_empty() { "api" } else { "apis" };
        let url = format!("/{root}/{}", of.api_version());
        let list = self.get::<APIResourceList>(&url, JSON, None).await?;
        let listed = list.into_iter().flat_map(|(list, _)| list.resources);
        Ok(of.kinds(listed.map(|listed| {
            Resource {
                resource: listed.name,
                response_kind: Some(Named {
                    kind: listed.kind,
                    ..Named::default()
                }),
                scope: if listed.namespaced {
                    "Namespaced"
                } else {
                    "Cluster"
                }
                .to_owned(),
                singular_resource: listed.singular_name,
                verbs: Some(listed.verbs),
                short_names: listed.short_names,
            }
        })))
    }

    /// The document and its ETag; `None` for 404.
    async fn get<T: DeserializeOwned>(
        &self,
        url: &str,
        accept: &'static str,
        etag: Option<HeaderValue>,
    ) -> Result<Option<(T, Option<HeaderValue>)>, Failure> {
        if let Some(failure) = &self.findings.lock().unreachable {
            return Err(failure.clone());
        }
        let (client, patience) = (self.client, self.limits.response_timeout);
        let (right, etag) = (&format!("get {url}"), &etag);
        let attempt = || async move {
            let get = Get {
                url: url.to_owned(),
                accept,
                is_watch: false,
                afterwards: Connection::Keep,
                header: etag.clone().map(|etag| (IF_NONE_MATCH, etag)),
                right,
            };
            let mut response = match get.send(client, patience).await {
                Err(failure) if failure.code() == Some(404) => return Ok(None),
                response => response?,
            };
            let etag = response.etag.take();
            let body = response.whole(MAX_DOCUMENT, patience).await?;
            let document = crate::syntax::json::decode(&body);
            let document = document.map_err(|misfit| Failure::malformed(misfit.to_string()))?;
            Ok(Some((document, etag)))
        };
        self.findings.lock().requests += 1;
        let outcome = match self.retries {
            true => persist(attempt).await,
            false => attempt().await,
        };
        if let Err(failure) = &outcome
            && failure.is_about_access()
            && !(self.throttles_apart && failure.code() == Some(429))
        {
            self.findings.lock().unreachable = Some(failure.clone());
        }
        outcome
    }
}

/// Whether a name stays one step of a URL's path. That of a subresource does not.
fn is_segment(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_'))
}
