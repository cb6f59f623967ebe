//! Finds out which kinds a server has.

use std::{collections::HashMap, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResourceList};
use kube::{Client, core::ApiResource};
use serde::de::DeserializeOwned;

use super::{
    Limits,
    http::{Connection, Get, JSON},
};
use crate::{
    failure::Failure,
    kind::{KindName, Naming, ServedKind},
};

const MAX_DOCUMENT: usize = 16 << 20;
const ATTEMPTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// For each name its kind, or `None` if the server has none that can be listed and watched.
pub(crate) async fn discover(
    client: &Client,
    limits: &Limits,
    names: &[KindName],
) -> Vec<Result<Option<ServedKind>, Failure>> {
    let mut catalog = Catalog {
        client,
        limits,
        groups: None,
        kinds: HashMap::new(),
    };
    let mut found = Vec::with_capacity(names.len());
    for name in names {
        found.push(catalog.find(name).await);
    }
    found
}

/// Asks for each document once.
struct Catalog<'a> {
    client: &'a Client,
    limits: &'a Limits,
    groups: Option<Result<APIGroupList, Failure>>,
    /// By API version.
    kinds: HashMap<String, Result<Vec<ServedKind>, Failure>>,
}

impl Catalog<'_> {
    async fn find(&mut self, name: &KindName) -> Result<Option<ServedKind>, Failure> {
        let qualifier = match &name.0 {
            Naming::Exact(resource) => {
                return self.find_in(&resource.api_version, name, true).await;
            }
            Naming::Text(text) => text.split_once('.').map(|(_, qualifier)| qualifier),
        };
        // Like kubectl: the core group, then the others in the server's order.
        if qualifier.is_none_or(|qualifier| matches!(qualifier, "" | "v1" | "v1."))
            && let Some(kind) = self.find_in("v1", name, true).await?
        {
            return Ok(Some(kind));
        }
        if self.groups.is_none() {
            self.groups = Some(
                self.get("/apis".to_owned())
                    .await
                    .map(Option::unwrap_or_default),
            );
        }
        let mut versions = Vec::new();
        let groups = self
            .groups
            .as_ref()
            .map(Result::as_ref)
            .transpose()
            .map_err(Clone::clone)?;
        for group in groups.iter().flat_map(|list| &list.groups) {
            let all = group.preferred_version.iter().chain(&group.versions);
            let named = all.filter(|version| {
                qualifier.is_none_or(|qualifier| {
                    qualifier == group.name
                        || qualifier.split_once('.') == Some((&version.version, &group.name))
                })
            });
            versions.extend(named.map(|version| version.group_version.clone()));
        }
        // An aggregated API that is down matters only if the kind is nowhere else.
        let mut outcome = Ok(None);
        // One group's short name must not hide another's kind.
        for aliases in [false, true] {
            for version in &versions {
                match self.find_in(version, name, aliases).await {
                    Ok(None) => {}
                    Ok(found) => return Ok(found),
                    Err(failure) => outcome = Err(failure),
                }
            }
        }
        outcome
    }

    async fn find_in(
        &mut self,
        version: &str,
        name: &KindName,
        aliases: bool,
    ) -> Result<Option<ServedKind>, Failure> {
        if !self.kinds.contains_key(version) {
            let kinds = self.kinds_of(version).await;
            self.kinds.insert(version.to_owned(), kinds);
        }
        let kinds = self.kinds[version].as_ref().map_err(Clone::clone)?;
        let by = |aliases: bool| {
            kinds
                .iter()
                .find(|k| name.names(&k.resource, if aliases { &k.aliases } else { &[] }))
        };
        Ok(by(false).or_else(|| by(aliases)).cloned())
    }

    async fn kinds_of(&self, api_version: &str) -> Result<Vec<ServedKind>, Failure> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        if !(group.is_empty() || is_segment(group)) || !is_segment(version) {
            return Ok(Vec::new());
        }
        let root = if group.is_empty() { "api" } else { "apis" };
        let list: Option<APIResourceList> = self.get(format!("/{root}/{api_version}")).await?;
        let watchable = list
            .into_iter()
            .flat_map(|list| list.resources)
            .filter(|resource| {
                let has = |verb| resource.verbs.iter().any(|known| known == verb);
                is_segment(&resource.name) && has("list") && has("watch")
            });
        let kinds = watchable.map(|resource| ServedKind {
            namespaced: resource.namespaced,
            aliases: resource
                .short_names
                .into_iter()
                .flatten()
                .chain([resource.singular_name])
                .filter(|alias| !alias.is_empty())
                .collect(),
            resource: ApiResource {
                group: group.to_owned(),
                version: version.to_owned(),
                api_version: api_version.to_owned(),
                kind: resource.kind,
                plural: resource.name,
            },
        });
        Ok(kinds.collect())
    }

    /// `None` for 404.
    async fn get<T: DeserializeOwned>(&self, url: String) -> Result<Option<T>, Failure> {
        let patience = self.limits.response_timeout;
        let mut attempt = 0;
        let response = loop {
            let right = format!("get {url}");
            let get = Get {
                url: url.clone(),
                accept: JSON,
                is_watch: false,
                afterwards: Connection::Keep,
                right: &right,
            };
            attempt += 1;
            match get.send(self.client, patience).await {
                Ok(response) => break response,
                Err(failure) if failure.code() == Some(404) => return Ok(None),
                // A server that has just started refuses for a moment, also with 403.
                Err(failure) if attempt < ATTEMPTS && !matches!(failure, Failure::Timeout(_)) => {
                    tokio::time::sleep(FIRST_PAUSE * attempt).await;
                }
                Err(failure) => return Err(failure),
            }
        };
        let document = json_document(&response.whole(MAX_DOCUMENT, patience).await?)?;
        Ok(Some(document))
    }
}

fn json_document<T: DeserializeOwned>(body: &[u8]) -> Result<T, Failure> {
    crate::json::decode(body).map_err(|misfit| Failure::Malformed(misfit.to_string()))
}

/// Whether a name stays one step of a URL's path. That of a subresource does not.
fn is_segment(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_'))
}
