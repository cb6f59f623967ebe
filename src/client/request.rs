//! What a request's URL and headers ask for.

use std::borrow::Cow;

use http::{HeaderMap, Uri, header};
use kube::core::ApiResource;
use percent_encoding::percent_decode_str;

use crate::{FieldSelector, LabelSelector, syntax::key::is_name};

const METADATA: &[u8] = b"application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &[u8] = b"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// A collection, an object or a subresource. The parts that it lacks are empty.
pub(super) struct Address<'a> {
    pub(super) group: &'a str,
    pub(super) version: &'a str,
    pub(super) plural: &'a str,
    pub(super) namespace: Cow<'a, str>,
    pub(super) name: Cow<'a, str>,
    pub(super) subresource: &'a str,
    /// Whether a part of the path is empty or is not text, so that only the server can judge it.
    pub(super) is_odd: bool,
    has_watch_prefix: bool,
    query: &'a str,
}

/// How much of each object is asked for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Whole,
    Metadata,
}

/// The selectors of a list. One that does not parse is left empty, which selects more.
pub(super) struct Selectors {
    pub(super) labels: LabelSelector,
    pub(super) fields: FieldSelector,
    /// Both parse.
    pub(super) are_valid: bool,
    /// The most items in one page.
    pub(super) limit: Option<usize>,
    /// The parameters are plain enough for the cache: none for a get, and only valid selectors and a
    /// limit for a list.
    pub(super) is_plain: bool,
}

impl<'a> Address<'a> {
    /// `None` for discovery, and for any other path that names no resource.
    pub(super) fn parse(uri: &'a Uri) -> Option<Self> {
        let segments: Vec<_> = uri.path().split('/').collect();
        let (group, version, rest) = match segments[..] {
            ["", "api", version, ref rest @ ..] => ("", version, rest),
            ["", "apis", group, version, ref rest @ ..] => (group, version, rest),
            _ => return None,
        };
        let (has_watch_prefix, path) = match rest {
            ["watch", rest @ ..] => (true, rest),
            _ => (false, rest),
        };
        let (namespace, rest) = match *path {
            ["namespaces", _, "status" | "finalize"] if group.is_empty() => (None, path),
            ["namespaces", namespace, plural, ..] if !plural.is_empty() => {
                (Some(namespace), &path[2..])
            }
            _ => (None, path),
        };
        let part = |index: usize| rest.get(index).copied().unwrap_or_default();
        // Only the first three segments are checked. What follows a subresource, such as the path
        // behind a proxy, may have any form.
        let is_odd =
            |text: &&str| text.is_empty() || percent_decode_str(text).decode_utf8().is_err();
        let decoded = |text: &'a str| percent_decode_str(text).decode_utf8_lossy();
        (!part(0).is_empty()).then(|| Self {
            group,
            version,
            plural: part(0),
            namespace: decoded(namespace.unwrap_or_default()),
            name: decoded(part(1)),
            subresource: part(2),
            is_odd: namespace.iter().chain(rest.iter().take(3)).any(is_odd),
            has_watch_prefix,
            query: uri.query().unwrap_or_default(),
        })
    }

    /// The path of the collection in a namespace, or if that is empty in all.
    pub(super) fn collection_path(&self, namespace: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let watch = if self.has_watch_prefix { "watch" } else { "" };
        let scope = if namespace.is_empty() {
            ""
        } else {
            "namespaces"
        };
        let steps = [
            root,
            self.group,
            self.version,
            watch,
            scope,
            namespace,
            self.plural,
        ];
        let steps = steps.into_iter().filter(|step| !step.is_empty());
        steps.flat_map(|step| ["/", step]).collect()
    }

    pub(super) fn kind(&self) -> (&'a str, &'a str) {
        (self.group, self.plural)
    }

    /// The namespace, and the name unless it is a collection.
    pub(super) fn key(&self) -> (&str, Option<&str>) {
        let name = Some(&*self.name).filter(|name| !name.is_empty());
        (&self.namespace, name)
    }

    /// The kind as kubectl names it.
    pub(super) fn label(&self) -> String {
        match self.group {
            "" => self.plural.to_owned(),
            group => [self.plural, group].join("."),
        }
    }

    /// The resource that the URL names. Its `kind` is empty, since a URL has only the plural.
    pub(super) fn resource(&self) -> ApiResource {
        let gvk = kube::core::GroupVersionKind::gvk(self.group, self.version, "");
        ApiResource::from_gvk_with_plural(&gvk, self.plural)
    }

    pub(super) fn parameters(&self) -> form_urlencoded::Parse<'a> {
        form_urlencoded::parse(self.query.as_bytes())
    }

    pub(super) fn is_watch(&self) -> bool {
        let is_on = |value: &str| value != "0" && !value.eq_ignore_ascii_case("false");
        self.has_watch_prefix || (self.parameters()).any(|(k, value)| k == "watch" && is_on(&value))
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.parameters().any(|(key, _)| key == "dryRun")
    }

    /// Whether the address is of a subresource that neither shows nor changes its object.
    pub(super) fn is_apart_from_object(&self) -> bool {
        ["attach", "exec", "log", "portforward", "proxy", "token"].contains(&self.subresource)
    }

    pub(super) fn selectors(&self) -> Selectors {
        let (mut labels, mut fields, mut limit, mut is_plain) = (None, None, None, true);
        for (key, value) in self.parameters() {
            match &*key {
                "labelSelector" if labels.is_none() => labels = Some(value.parse().ok()),
                "fieldSelector" if fields.is_none() => fields = Some(value.parse().ok()),
                "limit" if limit.is_none() => limit = Some(value.parse::<u32>().ok()),
                _ => is_plain = false,
            }
            is_plain &= self.name.is_empty();
        }
        let are_valid = !matches!(labels, Some(None)) && !matches!(fields, Some(None));
        Selectors {
            labels: labels.flatten().unwrap_or_default(),
            fields: fields.flatten().unwrap_or_default(),
            are_valid,
            limit: limit
                .flatten()
                .filter(|most| *most > 0)
                .map(|most| most as usize),
            is_plain: is_plain && are_valid && limit != Some(None),
        }
    }

    /// Whether the server takes the namespace and the name, and quotes them as they are.
    pub(super) fn has_plain_names(&self) -> bool {
        [&self.namespace, &self.name].iter().all(|text| {
            let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
            text.is_empty() || is_name(text) && text.bytes().all(is_plain)
        })
    }

    /// How much of each object the headers ask for. It is `None` if a header may change the answer
    /// in another way, as one for impersonation does.
    pub(super) fn form(&self, headers: &HeaderMap) -> Option<Form> {
        let (mut form, is_list) = (None, self.name.is_empty());
        for (name, value) in headers {
            if name == header::ACCEPT && form.is_none() {
                form = Some(match value.as_bytes() {
                    b"application/json" | b"*/*" => Form::Whole,
                    METADATA if !is_list => Form::Metadata,
                    METADATA_LIST if is_list => Form::Metadata,
                    _ => return None,
                });
            } else if name != header::CONTENT_TYPE && name != header::USER_AGENT {
                return None;
            }
        }
        form.or(Some(Form::Whole))
    }
}

impl Selectors {
    pub(super) fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.fields.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_read_as_the_server_reads_them() {
        for (path, expected) in [
            ("/api/v1/nodes", Some("nodes|||")),
            ("/api/v1/namespaces/a", Some("namespaces||a|")),
            ("/api/v1/namespaces/a/status", Some("namespaces||a|status")),
            ("/api/v1/namespaces/a/pods?", Some("pods|a||")),
            (
                "/api/v1/namespaces/a/pods/b/proxy/c/",
                Some("pods|a|b|proxy"),
            ),
            ("/apis/x.io/v1/roles/a%3Ab", Some("roles.x.io||a:b|")),
            ("/apis/x.io/v1/namespaces/a/status", Some("status.x.io|a||")),
            ("/api/v1/watch/namespaces/a/pods", Some("pods|a||")),
            ("/api/v1/namespaces//pods", Some("pods|||?")),
            ("/api/v1/namespaces/a/pods/", Some("pods|a||?")),
            ("/api/v1/nodes/", Some("nodes|||?")),
            ("/api/v1/nodes/%ff", Some("nodes||\u{fffd}|?")),
            ("/api/v1/", None),
            ("/apis/apps/v1", None),
            ("/version", None),
        ] {
            let uri = path.parse().unwrap();
            let parts = Address::parse(&uri).map(|a| {
                let odd = if a.is_odd { "?" } else { "" };
                format!(
                    "{}|{}|{}|{}{odd}",
                    a.label(),
                    a.namespace,
                    a.name,
                    a.subresource
                )
            });
            assert_eq!(parts.as_deref(), expected, "{path}");
        }
    }
}
