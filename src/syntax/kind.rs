//! The names of kinds, as users give them and as the server has them.

use std::fmt;

use kube::{
    Resource,
    core::{ApiResource, Version},
};

/// A kind as a user names it.
///
/// A text is read as kubectl reads it: `configmaps`, `ConfigMap`, `cm`, `deployments.apps` or
/// `deployments.v1.apps`. A type or an [`ApiResource`] fixes the version too. In a config, `*` and
/// `*.apps` are [patterns](crate::Kind#patterns).
///
/// ```
/// # use k8s_openapi::api::apps::v1::Deployment;
/// # use kube_cache::KindName;
/// assert_eq!(KindName::of::<Deployment>().to_string(), "deployments.apps");
/// let by_text = KindName::from("deployments.apps");
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct KindName(pub(crate) Naming);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Naming {
    Exact(ApiResource),
    /// A name as kubectl takes it, in lower case.
    Text(String),
}

/// A kind as discovery describes it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct ServedKind {
    pub(crate) resource: ApiResource,
    pub(crate) namespaced: bool,
    /// Whether it can be listed and watched.
    pub(crate) watchable: bool,
    /// Its singular and short names.
    pub(crate) aliases: Vec<String>,
}

impl ServedKind {
    /// Whether an object with this namespace can be of the kind. An empty `namespace` stands for
    /// none.
    pub(crate) fn has_scope_of(&self, namespace: &str) -> bool {
        namespace.is_empty() != self.namespaced
    }

    pub(crate) fn is_namespace(&self) -> bool {
        self.resource.group.is_empty() && self.resource.plural == "namespaces"
    }
}

impl KindName {
    /// The kind of a Rust type.
    pub fn of<K: Resource<DynamicType = ()>>() -> Self {
        Self(Naming::Exact(ApiResource::erase::<K>(&())))
    }

    /// Whether it is meant as a pattern, though it may not be a valid one.
    pub(crate) fn is_pattern(&self) -> bool {
        matches!(&self.0, Naming::Text(text) if text.contains('*'))
    }

    /// The group of a valid pattern, which is `None` for all groups.
    pub(crate) fn as_pattern(&self) -> Option<Option<&str>> {
        match &self.0 {
            Naming::Text(text) if text == "*" => Some(None),
            Naming::Text(text) => Some(Some(text.strip_prefix("*.").filter(|g| !g.contains('*'))?)),
            Naming::Exact(_) => None,
        }
    }

    /// Whether it is a pattern that takes in the kinds of this group.
    pub(crate) fn matches_group(&self, group: &str) -> bool {
        self.as_pattern()
            .is_some_and(|own| own.is_none_or(|own| own == group))
    }

    pub(crate) fn api_version(&self) -> Option<&str> {
        match &self.0 {
            Naming::Exact(resource) => Some(&resource.api_version),
            Naming::Text(_) => None,
        }
    }

    /// Returns the name as `plural.group`, without its version. It is `None` for a kind of the core
    /// group, and for a text that has no version.
    pub(crate) fn in_any_version(&self) -> Option<Self> {
        let (name, group) = match &self.0 {
            Naming::Exact(resource) => (&*resource.plural, &*resource.group),
            Naming::Text(text) => {
                let (name, qualifier) = text.split_once('.')?;
                let (version, group) = qualifier.split_once('.')?;
                let is_version = !matches!(Version::parse(version), Version::Nonconformant(_));
                (name, is_version.then_some(group)?)
            }
        };
        (!group.is_empty()).then(|| format!("{name}.{group}").into())
    }

    /// Whether `other` names the same kind as this name does. `served` is what the server has under
    /// this name, if that is known.
    pub(crate) fn is_same(&self, served: Option<&ServedKind>, other: &Self) -> bool {
        match (served, &self.0, &other.0) {
            _ if self == other => true,
            (Some(kind), ..) => other.names(&kind.resource, &kind.aliases),
            (None, Naming::Exact(resource), _) => other.names(resource, &[]),
            (None, _, Naming::Exact(resource)) => self.names(resource, &[]),
            // A bare plural such as `widgets` also names `widgets.example.com`.
            (None, Naming::Text(long), Naming::Text(short)) => long
                .split_once('.')
                .is_some_and(|(plural, _)| plural == short),
        }
    }

    /// Whether two names, each with what the server has for it, are of one kind in whatever version.
    pub(crate) fn is_one_kind_with(
        &self,
        own: Option<&ServedKind>,
        (name, served): (&Self, Option<&ServedKind>),
    ) -> bool {
        match (own, served) {
            (Some(ServedKind { resource: a, .. }), Some(ServedKind { resource: b, .. })) => {
                (&a.group, &a.plural) == (&b.group, &b.plural)
            }
            (None, served) => name.is_same(served, self),
            (served, None) => self.is_same(served, name),
        }
    }

    /// Whether this is a name of the objects of `kind`, in whatever API version they are asked for.
    /// The two groups of Events have the same objects.
    pub(crate) fn names_objects_of(&self, kind: &ServedKind) -> bool {
        let (resource, aliases) = (&kind.resource, &kind.aliases);
        let is_event =
            |r: &ApiResource| r.plural == "events" && matches!(&*r.group, "" | "events.k8s.io");
        match &self.0 {
            Naming::Exact(own) => {
                own.group == resource.group
                    && (own.plural == resource.plural || own.kind == resource.kind)
                    || is_event(own) && is_event(resource)
            }
            Naming::Text(_) => {
                self.names(resource, aliases)
                    || (self.in_any_version()).is_some_and(|name| name.names(resource, aliases))
            }
        }
    }

    /// Whether this is a name of `resource`, which also goes by `aliases`.
    pub(crate) fn names(&self, resource: &ApiResource, aliases: &[String]) -> bool {
        let text = match &self.0 {
            Naming::Exact(exact) => {
                return exact.api_version == resource.api_version && exact.kind == resource.kind;
            }
            Naming::Text(text) => text,
        };
        let (name, qualifier) = text.split_once('.').unzip();
        let name = name.unwrap_or(text);
        let in_group = qualifier.is_none_or(|qualifier| {
            qualifier == resource.group
                || qualifier.split_once('.') == Some((&resource.version, &resource.group))
        });
        in_group
            && (name == resource.plural
                || name.eq_ignore_ascii_case(&resource.kind)
                || aliases.iter().any(|alias| alias == name))
    }
}

impl From<&str> for KindName {
    fn from(text: &str) -> Self {
        Self(Naming::Text(text.trim().to_ascii_lowercase()))
    }
}

impl From<String> for KindName {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&String> for KindName {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<&ApiResource> for KindName {
    fn from(resource: &ApiResource) -> Self {
        Self(Naming::Exact(resource.clone()))
    }
}

impl fmt::Display for KindName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Naming::Text(text) => f.write_str(text),
            Naming::Exact(resource) if resource.group.is_empty() => f.write_str(&resource.plural),
            Naming::Exact(resource) => write!(f, "{}.{}", resource.plural, resource.group),
        }
    }
}

impl fmt::Display for ServedKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        KindName::from(&self.resource).fmt(f)
    }
}

/// The groups of Kubernetes' own kinds that end in `.k8s.io`, without that ending.
const BUILT_IN: &str = "admissionregistration apiextensions apiregistration certificates \
    coordination discovery events flowcontrol.apiserver internal.apiserver networking node \
    rbac.authorization resource scheduling storage storagemigration";

/// Whether the API server itself has the types of this group.
pub(crate) fn is_built_in(group: &str) -> bool {
    match group.strip_suffix(".k8s.io") {
        Some(name) => BUILT_IN.split(' ').any(|known| known == name),
        None => matches!(group, "" | "apps" | "autoscaling" | "batch" | "policy"),
    }
}
