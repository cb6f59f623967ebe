//! What is configured for one kind.

use std::{any::Any, fmt, marker::PhantomData};

use kube::{
    Resource,
    core::{DynamicObject, DynamicResourceScope, NamespaceResourceScope},
};

use super::{Level, Rule};
use crate::{
    error::{Mistake, Problem},
    syntax::{
        kind::{KindName, ServedKind},
        selector::IntoLabelSelector,
    },
};

/// A kind to cache, with the rules that hold for it alone.
///
/// By default a kind is cached in the namespaces that the cache as a whole covers. If it names or
/// selects namespaces itself, or has a catch-all, it is cached in those instead. A kind
/// that is left with no namespace lists as empty.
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
/// No method fails. A mistake, such as a kind that the server lacks, is reported by
/// [`Builder::start`](crate::Builder::start). To give namespaces to a cluster-scoped type does not
/// compile:
///
/// ```compile_fail,E0599
/// # use k8s_openapi::api::core::v1::Node;
/// # use kube_cache::{Kind, Rule};
/// Kind::<Node>::new().namespace("my-system", Rule::new());
/// ```
///
/// # Patterns
///
/// `Kind::named("*")` stands for every kind that can be watched, and `"*.apps"` for those of exactly
/// that group; `"*."` is the core group. Each is cached in its preferred version, and Events only
/// once. Kinds come and go with their CRDs and APIServices: within about 6 s if the cache has those
/// two kinds, and else within 30 s. [`Cache::kinds`](crate::Cache::kinds) lists them.
///
/// - They are [on demand](Rule::on_demand) unless the pattern's rule says otherwise.
/// - A kind that is also named goes by its own entry, and a group's pattern beats `"*"`.
///   [`exclude_kinds`](crate::Builder::exclude_kinds) takes kinds out.
/// - A field selector's term applies only to the built-in kinds that have the field, and the others
///   are cached without it. To select by a field that a CRD declares, name its kind.
/// - One that fails or is slow is shown in health and fails its own reads, but
///   [`Cache::ready`](crate::Cache::ready) goes on without it. Slow means that its list has brought
///   under ten objects a second for five seconds. If it has never synced and nobody has made a reader
///   of it, the pause between its tries grows to five minutes.
/// - To keep hundreds of idle kinds cheap, their watches last 10 to 15 minutes, and they share their
///   probes of the server. Over HTTP/2, whose pings find a dead connection,
///   [`Limits::watch_silence`](crate::Limits::watch_silence) counts only from the end of that time.
///
/// A reader or a subscription of a pattern's kind follows a change of version, during which reads
/// fail with [`Error::NotSynced`](crate::Error::NotSynced), and it resumes if the kind returns. A
/// pattern's namespaces apply to the kinds that have them.
///
/// # When a custom resource changes
///
/// The cache follows a CustomResourceDefinition (CRD) that is installed, changed or deleted while
/// it runs. It asks the discovery API when a branch's requests fail in a way that suggests such a
/// change, and about every 5 s while an optional kind is missing. It asks about all kinds together,
/// and at most once in 2.5 s.
///
/// | the CRD | the kind | subscribers get |
/// | --- | --- | --- |
/// | is deleted | is waiting if it is optional, and otherwise stale | `Deleted` |
/// | stops serving the cached version, and the config names the kind without a version | moves to the server's preferred version. Until that is listed, reads fail and `is_ready()` is false | `Updated`, and `Deleted` for what was deleted meanwhile |
/// | stops serving the version that the config or the Rust type names | is waiting if it is optional, and otherwise stale | `Dropped` if it is optional |
/// | comes back cluster-scoped after it was namespaced, or the reverse | is cached as it now is | `Deleted`, then `Added` |
/// | no longer fits the config, or cannot be watched | fails with `Failure::Misconfigured` until that is mended. Other kinds go on | |
#[doc(alias = "ByObject")]
pub struct Kind<K = DynamicObject>(pub(crate) KindConfig, pub(crate) PhantomData<fn() -> K>);

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct KindConfig {
    /// It is set if the kind was opened at run time, and is not one of the user's config.
    pub(crate) opened: Option<Opened>,
    /// The pattern that has matched it, unless the user has named it.
    pub(crate) pattern: Option<KindName>,
    pub(crate) name: KindName,
    pub(crate) rule: Rule,
    pub(crate) level: Level,
    pub(crate) single_watch: bool,
    pub(crate) optional: bool,
    /// A controller reconciles or maps its whole objects, so no rule makes it on demand.
    pub(crate) is_whole: bool,
    /// It is set if a manager has added the kind, and no config names it.
    pub(crate) need: Option<Need>,
    pub(crate) rust_type: RustType,
}

/// How much of each object a manager's user has asked for. The readers of each serve those before it.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Need {
    Stub,
    Metadata,
    Whole,
}

/// A kind that is cached beside the configured ones, for as long as it is used.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Opened {
    /// No two of one cache have the same.
    pub(crate) id: u64,
    pub(crate) purpose: Purpose,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// A user has asked for a reader.
    Reader,
    /// A cached client has read a kind that the config lacks.
    Kind,
    /// It follows one tracked read, through the client with this number. The cache's own rules and
    /// namespaces do not apply to it.
    Read { origin: usize },
}

/// What the Rust type of a kind says. It makes no difference to what is cached.
#[derive(Debug, Clone, Default)]
pub(crate) struct RustType {
    /// What discovery would say of the kind.
    pub(crate) declared: Option<ServedKind>,
    /// Makes it the type that objects are decoded as on arrival. It takes the kind's informer, which
    /// this module cannot name.
    pub(crate) prefer: Option<fn(&dyn Any)>,
}

impl PartialEq for RustType {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl KindConfig {
    /// This pattern's rules, as far as they apply to `kind`.
    pub(crate) fn lent_to(&self, kind: &ServedKind) -> Self {
        let mut entry = self.clone();
        entry.name = kind.to_string().into();
        if !kind.namespaced {
            entry.level = Level::default();
        }
        entry
    }

    pub(crate) fn purpose(&self) -> Option<Purpose> {
        Some(self.opened?.purpose)
    }

    /// Whether the two would have the same branches, if they are of one kind.
    pub(crate) fn has_the_rules_of(&self, other: &Self) -> bool {
        (&self.rule, &self.level) == (&other.rule, &other.level)
            && (self.single_watch, self.optional) == (other.single_watch, other.optional)
    }

    /// Adds the mistakes in its rules and namespaces to `all`.
    pub(crate) fn report(&self, all: &mut Vec<Mistake>) {
        self.rule.report(format_args!("kinds.{}.", self.name), all);
        self.level.report(format_args!("kinds.{}.", self.name), all);
    }

    /// Whether the user has given it by its own name.
    pub(crate) fn is_named(&self) -> bool {
        self.opened.is_none() && self.pattern.is_none()
    }

    pub(crate) fn mistake(&self, problem: Problem) -> Mistake {
        Mistake::new(format_args!("kinds.{}", self.name), problem)
    }
}

/// Marks the scopes of resources that may be in a namespace. It cannot be named outside the crate.
pub trait MayBeNamespaced {}
impl MayBeNamespaced for NamespaceResourceScope {}
impl MayBeNamespaced for DynamicResourceScope {}

impl<K: Resource<DynamicType = ()>> Kind<K> {
    /// Describes the kind of the type `K`, in that type's API version, with no rules of its own.
    pub fn new() -> Self {
        Self(Kind::named(KindName::of::<K>()).0, PhantomData)
    }
}

impl Kind {
    /// Describes a kind by a name that kubectl would take, such as `deployments.apps`, or by an
    /// `ApiResource`. The cache asks the server which kind that is. Read it with
    /// [`Cache::dynamic`](crate::Cache::dynamic). The name may be a [pattern](Kind#patterns).
    pub fn named(name: impl Into<KindName>) -> Self {
        let config = KindConfig {
            opened: None,
            pattern: None,
            name: name.into(),
            rule: Rule::new(),
            level: Level::default(),
            single_watch: false,
            optional: false,
            is_whole: false,
            need: None,
            rust_type: RustType::default(),
        };
        Self(config, PhantomData)
    }
}

impl<K> Kind<K> {
    /// Sets the rule for this kind in all its namespaces. It beats the cache's rules, and is beaten
    /// only by a rule that the kind has for a namespace.
    #[must_use]
    pub fn rule(mut self, rule: Rule) -> Self {
        self.0.rule = rule;
        self
    }

    /// Lets the cache start even if the server lacks the kind, which is otherwise a mistake. The
    /// cache picks the kind up once it is installed. Until then, reads fail with
    /// [`Error::NotInstalled`](crate::Error::NotInstalled).
    ///
    /// If you give such a kind by name, write it as `plural.group`, so that its rights are known
    /// before it is installed.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// let widgets = Kind::named("widgets.example.com").optional();
    /// let cache = Cache::builder().kind(widgets).start(server.client()).await?;
    /// cache.ready().await?;
    /// let read = cache.dynamic("widgets.example.com")?.list();
    /// assert!(matches!(read, Err(Error::NotInstalled { .. })));
    /// # Ok(()) });
    /// ```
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
    /// That saves connections, but needs cluster-wide rights. The server applies only the selectors
    /// that all the namespaces have in common, so it may send objects that the cache then discards.
    /// [`Config::narrow_to`](crate::Config::narrow_to) turns the single watch off.
    ///
    /// If all the namespaces have the same [`names`](Rule::names), there is one watch for each
    /// name.
    ///
    /// Where their field selectors differ, the cache has to evaluate them itself. It can do so for
    /// `metadata.name`, `metadata.namespace` and most selectable fields of Pods, Services, Secrets,
    /// Events, Jobs and ReplicationControllers. A config that needs any other field is refused.
    /// Examples are an Event's `source` and the fields that a custom resource declares.
    ///
    /// A single watch, like the catch-all of a sharded group, lists each new namespace by itself.
    /// After 2 s of such lists it reads its watch before it goes on, so the other namespaces stay
    /// up to date. It lists the whole kind instead only if over 32 namespaces are waiting, and its
    /// earlier lists show that to be quicker.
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
