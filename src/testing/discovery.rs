//! The documents under `/api`, `/apis` and `/version`.

use std::{
    cmp::Reverse,
    hash::{DefaultHasher, Hash, Hasher},
};

use http::{HeaderValue, header};
use indexmap::{IndexMap, IndexSet};
use kube::core::Version;
use serde_json::{Value, json};

use super::{
    Request,
    kinds::{Kinds, Served},
    response::{self, Response},
};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const VERBS: [&str; 8] = [
    "create",
    "delete",
    "deletecollection",
    "get",
    "list",
    "patch",
    "update",
    "watch",
];
const STATUS_VERBS: [&str; 3] = ["get", "patch", "update"];

/// Answers a request for a discovery document, or gives `None` if there is no such document.
pub(super) fn answer(kinds: &Kinds, request: &Request) -> Option<Response> {
    let path = request.uri().path().trim_matches('/');
    if !matches!(path, "api" | "apis") || !takes_aggregated(&request.accept) {
        return Some(response::whole(200, document(kinds, path)?.to_string()));
    }
    let core = path == "api";
    let tag = tag(kinds, core);
    let mut response = if request.if_none_match == tag {
        response::streamed(304, futures::stream::empty())
    } else {
        response::whole(200, aggregated(kinds, core).to_string())
    };
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(AGGREGATED));
    headers.insert(header::ETAG, tag.try_into().ok()?);
    Some(response)
}

/// The ETag of a discovery document. It is made from the kinds and not from the document, so that a
/// client which polls costs little.
fn tag(kinds: &Kinds, core: bool) -> String {
    let mut hasher = DefaultHasher::new();
    let described = kinds.iter().filter(|k| k.resource.group.is_empty() == core);
    described.for_each(|kind| kind.hash(&mut hasher));
    format!("\"{:016X}\"", hasher.finish())
}

/// Whether the client accepts aggregated discovery. That form is preferred to plain JSON wherever
/// it stands in `Accept`, and its parameters may be in any order.
fn takes_aggregated(accept: &str) -> bool {
    accept.split(',').any(|offer| {
        let has = |part| offer.split(';').any(|given| given.trim() == part);
        AGGREGATED.split(';').all(has)
    })
}

fn document(kinds: &Kinds, path: &str) -> Option<Value> {
    let segments: Vec<_> = path.split('/').collect();
    match segments[..] {
        ["version"] => Some(json!({"major": "1", "minor": "34", "gitVersion": "v1.34.0"})),
        ["api"] => Some(json!({
            "kind": "APIVersions",
            "versions": ["v1"],
            "serverAddressByClientCIDRs": [],
        })),
        ["apis"] => {
            Some(json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups(kinds)}))
        }
        ["apis", name] => groups(kinds).into_iter().find(|g| g["name"] == name),
        ["api", version] => resources(kinds, version),
        ["apis", group, version] => resources(kinds, &format!("{group}/{version}")),
        _ => None,
    }
}

/// Each group with its versions, the preferred one first. The core group has an empty name.
fn versions_by_group(kinds: &Kinds) -> IndexMap<&str, IndexSet<&str>> {
    let mut groups = IndexMap::<&str, IndexSet<&str>>::new();
    for resource in kinds.iter().map(|kind| &kind.resource) {
        let versions = groups.entry(&resource.group).or_default();
        versions.insert(&resource.version);
    }
    for versions in groups.values_mut() {
        versions.sort_by_cached_key(|version| Reverse(Version::parse(version).priority()));
    }
    groups
}

fn groups(kinds: &Kinds) -> Vec<Value> {
    let describe = |(name, versions): (&str, IndexSet<&str>)| {
        let entry =
            |version| json!({"groupVersion": format!("{name}/{version}"), "version": version});
        let versions: Vec<_> = versions.into_iter().map(entry).collect();
        json!({"name": name, "preferredVersion": versions[0], "versions": versions})
    };
    let groups = versions_by_group(kinds).into_iter();
    let named = groups.filter(|(name, _)| !name.is_empty());
    named.map(describe).collect()
}

fn resources(kinds: &Kinds, api_version: &str) -> Option<Value> {
    let mut resources = Vec::new();
    for kind in kinds
        .iter()
        .filter(|k| k.resource.api_version == api_version)
    {
        let entry = |name: &str, singular: &str, verbs: &[&str]| {
            json!({
                "name": name,
                "singularName": singular,
                "namespaced": kind.namespaced,
                "kind": kind.resource.kind,
                "verbs": verbs,
            })
        };
        let plural = &kind.resource.plural;
        let mut main = entry(plural, &kind.singular, &VERBS);
        if !kind.short_names.is_empty() {
            main["shortNames"] = json!(kind.short_names);
        }
        resources.push(main);
        if kind.has_status {
            resources.push(entry(&format!("{plural}/status"), "", &STATUS_VERBS));
        }
    }
    (!resources.is_empty()).then(|| {
        json!({
            "kind": "APIResourceList",
            "apiVersion": "v1",
            "groupVersion": api_version,
            "resources": resources,
        })
    })
}

/// All kinds of the core group, or of all other groups, in one document.
fn aggregated(kinds: &Kinds, core: bool) -> Value {
    let describe = |(group, versions): (&str, IndexSet<&str>)| {
        let entry = |version: &str| {
            let served = kinds
                .iter()
                .filter(|kind| kind.resource.group == group && kind.resource.version == version);
            let resources: Vec<_> = served.map(|kind| aggregated_resource(kind)).collect();
            json!({"version": version, "resources": resources, "freshness": "Current"})
        };
        let metadata = if core {
            json!({})
        } else {
            json!({"name": group})
        };
        json!({"metadata": metadata, "versions": Vec::from_iter(versions.into_iter().map(entry))})
    };
    let groups = versions_by_group(kinds).into_iter();
    let groups = groups.filter(|(name, _)| name.is_empty() == core);
    json!({
        "kind": "APIGroupDiscoveryList",
        "apiVersion": "apidiscovery.k8s.io/v2",
        "metadata": {},
        "items": Vec::from_iter(groups.map(describe)),
    })
}

fn aggregated_resource(kind: &Served) -> Value {
    let resource = &kind.resource;
    // A real server leaves out the group and version of a built-in kind, so a client must take
    // them from the entries around it.
    let (group, version) = match kind.custom {
        true => (&*resource.group, &*resource.version),
        false => ("", ""),
    };
    let response_kind = json!({"group": group, "version": version, "kind": resource.kind});
    let mut entry = json!({
        "resource": resource.plural,
        "responseKind": response_kind,
        "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
        "singularResource": kind.singular,
        "verbs": VERBS,
    });
    if !kind.short_names.is_empty() {
        entry["shortNames"] = json!(kind.short_names);
    }
    if kind.has_status {
        entry["subresources"] = json!([
            {"subresource": "status", "responseKind": response_kind, "verbs": STATUS_VERBS},
        ]);
    }
    entry
}
