//! Finds the kinds that names stand for on a server.

use futures::{StreamExt, stream};
use http::HeaderValue;
use kube::Client;

use super::catalog::{Catalog, GroupVersion};
use crate::{
    config::Limits,
    error::Failure,
    syntax::kind::{KindName, Naming, ServedKind},
};

/// How many names are searched for at once, and how many groups are searched at once for a name that
/// gives none.
pub(super) const SIDE_BY_SIDE: usize = 16;

/// For each name its kind, or `None` if the server has none. Each name comes with whether the kind
/// is optional.
pub(crate) async fn discover(
    client: &Client,
    limits: &Limits,
    names: &[(KindName, bool)],
) -> Vec<Result<Option<ServedKind>, Failure>> {
    // The aggregated document shows in one answer that a kind is missing. But it can be a minute
    // out of date, so it is not enough to refuse a config on.
    let (aggregated, mut plain) = (Catalog::new(client, limits), Catalog::new(client, limits));
    plain.aggregates = false;
    let searches = names.iter().map(|(name, is_optional)| {
        let catalog = if *is_optional { &aggregated } else { &plain };
        find(catalog, name, true)
    });
    let searches: Vec<_> = searches.collect();
    let searches = stream::iter(searches).buffered(SIDE_BY_SIDE);
    searches.collect().await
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
        catalog.findings.get_mut().etag = self.etag.take().filter(|_| self.names == names);
        match catalog.versions().await {
            Err(failure) if failure.code() == Some(304) => {}
            Err(failure) => {
                let requests = catalog.findings.into_inner().requests;
                return (vec![Err(failure); names.len()], requests);
            }
            Ok(_) => {
                let mut sightings = Vec::with_capacity(names.len());
                for name in &names {
                    sightings.push(sight(&catalog, name).await);
                }
                (self.names, self.sightings) = (names, sightings);
            }
        }
        let findings = catalog.findings.into_inner();
        // The ETag is kept only if one document gave the whole answer, since it says nothing about
        // any other.
        self.etag = findings.etag.filter(|_| findings.requests == 1);
        (self.sightings.clone(), findings.requests)
    }
}

async fn sight(catalog: &Catalog<'_>, name: &KindName) -> Result<Sighting, Failure> {
    // The core group is not searched, since a running server never gains or loses a kind there.
    if let Some(kind) = find(catalog, name, false).await? {
        return Ok(Sighting::Served(kind));
    }
    let is_elsewhere = match name.in_any_version() {
        Some(name) => find(catalog, &name, false).await?.is_some(),
        None => false,
    };
    Ok(match is_elsewhere {
        true => Sighting::InAnotherVersion,
        false => Sighting::Gone,
    })
}

async fn find(
    catalog: &Catalog<'_>,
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
        let searches = versions.iter();
        let searches = searches.map(|version| find_in(catalog, version, name, aliases));
        // A group's first version nearly always has the kind.
        let at_once = if qualifier.is_some() { 1 } else { SIDE_BY_SIDE };
        let mut searches = stream::iter(searches.collect::<Vec<_>>()).buffered(at_once);
        while let Some(found) = searches.next().await {
            match found {
                Ok(Some(kind)) if kind.watchable => return Ok(Some(kind)),
                Ok(None) => {}
                // The search stops here: this group may have the kind, and a later group's kind of
                // the same name must not be taken for it.
                Err(failure) if failure.is_about_access() => return Err(failure),
                // An aggregated API that is down matters only if the kind is nowhere else.
                _ if matches!(otherwise, Ok(Some(_))) => {}
                found => otherwise = found,
            }
        }
    }
    otherwise
}

async fn find_in(
    catalog: &Catalog<'_>,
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
