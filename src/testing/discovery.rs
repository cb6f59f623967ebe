//! The documents under `/api`, `/apis` and `/version`, in their unaggregated form.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use kube::core::Version;
use serde_json::{Value, json};

use super::kinds::Kinds;

pub(super) fn document(kinds: &Kinds, path: &str) -> Option<Value> {
    let segments: Vec<_> = path.trim_matches('/').split('/').collect();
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

fn groups(kinds: &Kinds) -> Vec<Value> {
    let mut groups = IndexMap::<&str, IndexSet<&str>>::new();
    for resource in kinds.iter().map(|kind| &kind.resource) {
        if !resource.group.is_empty() {
            let versions = groups.entry(&resource.group).or_default();
            versions.insert(&resource.version);
        }
    }
    let describe = |(name, mut versions): (&str, IndexSet<&str>)| {
        versions.sort_by_cached_key(|version| Reverse(Version::parse(version).priority()));
        let entry =
            |version| json!({"groupVersion": format!("{name}/{version}"), "version": version});
        let versions: Vec<_> = versions.into_iter().map(entry).collect();
        json!({"name": name, "preferredVersion": versions[0], "versions": versions})
    };
    groups.into_iter().map(describe).collect()
}

fn resources(kinds: &Kinds, api_version: &str) -> Option<Value> {
    let mut resources = Vec::new();
    for kind in kinds
        .iter()
        .filter(|k| k.resource.api_version == api_version)
    {
        let entry = |name: &str, singular: &str, verbs: &str| {
            json!({
                "name": name,
                "singularName": singular,
                "namespaced": kind.namespaced,
                "kind": kind.resource.kind,
                "verbs": verbs.split(' ').collect::<Vec<_>>(),
            })
        };
        let plural = &kind.resource.plural;
        let verbs = "create delete deletecollection get list patch update watch";
        let mut main = entry(plural, &kind.singular, verbs);
        if !kind.short_names.is_empty() {
            main["shortNames"] = json!(kind.short_names);
        }
        resources.push(main);
        if kind.has_status {
            resources.push(entry(&format!("{plural}/status"), "", "get patch update"));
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
