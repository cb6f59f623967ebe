//! What is configured for one kind.

use std::{fmt, marker::PhantomData};

use kube::{
    Resource,
    core::{DynamicObject, DynamicResourceScope, NamespaceResourceScope},
};

use super::{Level, Mistake, Problem, Rule};
use crate::{kind::KindName, selector::IntoLabelSelector};

/// A kind to cache, with the rules that hold for it alone.
///
/// A kind that names or selects namespaces, or has a catch-all, is cached in those and not in the
/// cache's.
///
/// ```
/// # use k8s_openapi::api::core::v1::Secret;
/// # use kube_cache::{Kind, Rule};
/// let secrets = Kind::<Secret>::new()
///     .namespace("my-system", Rule::new())
///     .other_namespaces(Rule::new().metadata_only());
/// let widgets = Kind::named("widgets.example.com").optional();
/// ```
///
/// A cluster-scoped type takes no namespaces:
///
/// ```compile_fail,E0599
/// # use k8s_openapi::api::core::v1::Node;
/// # use kube_cache::{Kind, Rule};
/// Kind::<Node>::new().namespace("my-system", Rule::new());
/// ```
pub struct Kind<K = DynamicObject>(pub(crate) KindConfig, PhantomData<fn() -> K>);

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct KindConfig {
    pub(crate) name: KindName,
    pub(crate) rule: Rule,
    pub(crate) level: Level,
    pub(crate) single_watch: bool,
    pub(crate) optional: bool,
}

impl KindConfig {
    pub(super) fn mistake(&self, problem: Problem) -> Mistake {
        Mistake::new(format_args!("kinds.{}", self.name), problem)
    }
}

/// The scopes of resources that may be in a namespace. It cannot be named outside the crate.
pub trait MayBeNamespaced {}
impl MayBeNamespaced for NamespaceResourceScope {}
impl MayBeNamespaced for DynamicResourceScope {}

impl<K: Resource<DynamicType = ()>> Kind<K> {
    /// The kind of the type `K`.
    pub fn new() -> Self {
        Self(Kind::named(KindName::of::<K>()).0, PhantomData)
    }
}

impl Kind {
    /// A kind that is known only at run time. Discovery finds it.
    pub fn named(name: impl Into<KindName>) -> Self {
        let config = KindConfig {
            name: name.into(),
            rule: Rule::new(),
            level: Level::default(),
            single_watch: false,
            optional: false,
        };
        Self(config, PhantomData)
    }
}

impl<K> Kind<K> {
    /// The kind's rule, which beats the cache's rules and yields to the kind's own for a namespace.
    #[must_use]
    pub fn rule(mut self, rule: Rule) -> Self {
        self.0.rule = rule;
        self
    }

    /// Waits for the kind if the server lacks it. By default that is a mistake.
    #[must_use]
    pub fn optional(mut self) -> Self {
        self.0.optional = true;
        self
    }
}

impl<K: Resource<Scope: MayBeNamespaced>> Kind<K> {
    /// Caches the kind in this namespace, even if the cache excludes it.
    #[must_use]
    pub fn namespace(mut self, name: impl AsRef<str>, rule: Rule) -> Self {
        self.0.level.name(name.as_ref(), rule);
        self
    }

    /// Caches the kind in these namespaces. One that has a rule already keeps it.
    #[must_use]
    pub fn namespaces(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.0.level.name_all(names);
        self
    }

    /// Caches the kind in namespaces whose labels match. The first selection to match counts.
    #[must_use]
    pub fn selected_namespaces(mut self, selector: impl IntoLabelSelector, rule: Rule) -> Self {
        self.0.level.select(selector, rule);
        self
    }

    /// Caches the kind in every namespace that it neither names nor selects.
    #[must_use]
    pub fn other_namespaces(mut self, rule: Rule) -> Self {
        self.0.level.catch_all(rule);
        self
    }

    /// Leaves these namespaces out for this kind.
    #[must_use]
    pub fn exclude_namespaces(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.0.level.exclude(names);
        self
    }

    /// Serves all of the kind's namespaces from one cluster-wide watch, not one each.
    ///
    /// That saves connections, but needs cluster-wide rights, and the server sends whatever the
    /// selectors that all namespaces share let through.
    /// [`Config::narrow_to`](crate::Config::narrow_to) turns it off.
    #[must_use]
    pub fn single_watch(mut self) -> Self {
        self.0.single_watch = true;
        self
    }
}

impl<K: Resource<DynamicType = ()>> Default for Kind<K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K> Clone for Kind<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<K> fmt::Debug for Kind<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
