//! Finds the kinds that names stand for on a server.

use http::HeaderValue;
use kube::Client;

use super::{
    Limits,
    catalog::{Catalog, GroupVersion},
};
use crate::{
    failure::Failure,
    kind::{KindName, Naming, ServedKind},
};

/// For each name its kind, or `None` if the server has none. Each name comes with whether the kind
/// is optional.
pub(crate) async fn discover(
    client: &Client,
    limits: &Limits,
    names: &[(KindName, bool)],
) -> Vec<Result<Option<ServedKind>, Failure>> {
    // The aggregated document says in one answer that a kind is missing. It can be a minute behind
    // an API, though, which is too long to refuse a config for.
    let (mut aggregated, mut plain) = (Catalog::new(client, limits), Catalog::new(client, limits));
    plain.aggregates = false;
    let mut all = Vec::with_capacity(names.len());
    for (name, is_optional) in names {
        let catalog = if *is_optional {
            &mut aggregated
        } else {
            &mut plain
        };
        all.push(find(catalog, name, true).await);
    }
    all
}

/// What became of a kind.
#[derive(Clone)]
pub(crate) enum Sighting {
    Served(ServedKind),
    /// The name fixes an API version, and the server has the kind in others only.
    InAnotherVersion,
    Gone,
}

/// Asks about kinds again and again, with one request each time, whose answer is empty if nothing
/// has changed.
#[derive(Default)]
pub(crate) struct Search {
    etag: Option<HeaderValue>,
    names: Vec<KindName>,
    sightings: Vec<Result<Sighting, Failure>>,
}

impl Search {
    /// An answer for each name, and the number of requests that they took.
    pub(crate) async fn look(
        &mut self,
        client: &Client,
        limits: &Limits,
        names: Vec<KindName>,
    ) -> (Vec<Result<Sighting, Failure>>, u32) {
        let mut catalog = Catalog::new(client, limits);
        catalog.retries = false;
        catalog.etag = self.etag.take().filter(|_| self.names == names);
        match catalog.versions().await {
            Err(failure) if failure.code() == Some(304) => {}
            Err(failure) => return (vec![Err(failure); names.len()], catalog.requests),
            Ok(_) => {
                let mut sightings = Vec::with_capacity(names.len());
                for name in &names {
                    sightings.push(sight(&mut catalog, name).await);
                }
                (self.names, self.sightings) = (names, sightings);
            }
        }
        // The ETag speaks for no other document.
        self.etag = catalog.etag.filter(|_| catalog.requests == 1);
        (self.sightings.clone(), catalog.requests)
    }
}

async fn sight(catalog: &mut Catalog<'_>, name: &KindName) -> Result<Sighting, Failure> {
    // What a running server gains or loses is not in the core group.
    if let Some(kind) = find(catalog, name, false).await? {
        return Ok(Sighting::Served(kind));
    }
    let any_version = KindName::from(name.to_string());
    let is_elsewhere = name
        .api_version()
        .is_some_and(|version| version.contains('/'))
        && find(catalog, &any_version, false).await?.is_some();
    Ok(match is_elsewhere {
        true => Sighting::InAnotherVersion,
        false => Sighting::Gone,
    })
}

async fn find(
    catalog: &mut Catalog<'_>,
    name: &KindName,
    tries_core: bool,
) -> Result<Option<ServedKind>, Failure> {
    let qualifier = match &name.0 {
        Naming::Exact(resource) => {
            let api_version = &resource.api_version;
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            let (group, version) = (group.to_owned(), version.to_owned());
            return find_in(catalog, &GroupVersion { group, version }, name, true).await;
        }
        Naming::Text(text) => text.split_once('.').map(|(_, qualifier)| qualifier),
    };
    // A kind that cannot be watched is the answer only if no other has the name.
    let mut otherwise = Ok(None);
    // Like kubectl: the core group, then the others in the server's order.
    if tries_core && qualifier.is_none_or(|qualifier| matches!(qualifier, "" | "v1" | "v1.")) {
        match find_in(catalog, &GroupVersion::core(), name, true).await? {
            Some(kind) if kind.watchable => return Ok(Some(kind)),
            found => otherwise = Ok(found),
        }
    }
    let mut versions = catalog.versions().await?;
    versions.retain(|GroupVersion { group, version }| {
        qualifier.is_none_or(|qualifier| {
            qualifier == group || qualifier.split_once('.') == Some((version, group))
        })
    });
    // One group's short name must not hide another's kind.
    for aliases in [false, true] {
        for version in &versions {
            match find_in(catalog, version, name, aliases).await {
                Ok(Some(kind)) if kind.watchable => return Ok(Some(kind)),
                Ok(None) => {}
                // An aggregated API that is down matters only if the kind is nowhere else.
                _ if matches!(otherwise, Ok(Some(_))) => {}
                found => otherwise = found,
            }
        }
    }
    otherwise
}

async fn find_in(
    catalog: &mut Catalog<'_>,
    version: &GroupVersion,
    name: &KindName,
    aliases: bool,
) -> Result<Option<ServedKind>, Failure> {
    let kinds = catalog.kinds(version).await?;
    let by = |aliases: bool| {
        let mut kinds = kinds.iter();
        kinds.find(|kind| name.names(&kind.resource, if aliases { &kind.aliases } else { &[] }))
    };
    Ok(by(false).or_else(|| by(aliases)).cloned())
}
