//! The settings that one level gives.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, LazyLock},
};

use super::Transform;
use crate::{
    error::{Mistake, Problem},
    syntax::{
        key::is_name,
        path::{IntoPath, Path},
        period::Period,
        selector::{
            FieldSelector, IntoFieldSelector, IntoLabelSelector, LabelSelector, syntax::excerpt,
        },
    },
};

/// How a branch holds its objects.
///
/// # What stays decoded
///
/// Decoded objects are large, so under [`Packed`](Self::Packed) the cache keeps only those that are
/// in use. A kept copy serves all reads until the object changes.
///
/// | how it is read | it stays decoded | up to |
/// | --- | --- | --- |
/// | once | until the next few objects have been read | 48 KiB, or one object of 128 KiB |
/// | again within a minute, by a get, a small query or `iter` | while such reads go on | the decoded budget, which is 16 MiB for the whole cache |
/// | again within a minute, in a long list | while such reads go on | the size of the kind's longest such list, for each type that it is read as |
///
/// A *long list* is a `list`, a `find` or a scan through [`as_store`](crate::Reader::as_store) that
/// goes through the whole kind, or through over 8 MiB of decoded objects. So code that scans a kind
/// on every event decodes all of it in each of the first two scans, and after that only what has
/// changed. If that keeps over 16 MiB, the cache logs one warning with the kind and the size. Lists
/// of a whole kind that run at the same time share their decoded objects.
///
/// An object that has not been read for a minute loses its decoded copy within the next ten
/// seconds, even if the cache is idle. [`Health::decoded_bytes`](crate::Health::decoded_bytes) says
/// how much is kept.
///
/// Once you set the [budget](crate::Builder::decoded_budget), long lists must fit into it too.
/// [`Limits::memory`](crate::Limits::memory) bounds decoded objects in the same way. What does not
/// fit is decoded on each read, and the cache logs one warning if that keeps happening. It also
/// happens when a large kind is scanned one namespace at a time, since none of those lists is a
/// long one. Add a filter to such queries, or raise the budget.
///
/// # The type that objects are decoded as
///
/// Under [`Decoded`](Self::Decoded), objects are decoded as the type of the [`Kind`](crate::Kind)
/// that you gave, and are given up only at `Limits::memory`. Copies of other types, and for readers
/// that leave parts out, are made on first read and then stay too.
///
/// A kind that is given by name, as in a config file, has no Rust type. It takes the type of the
/// kind's first [`Cache::reader`](crate::Cache::reader), and then decodes what has arrived so far,
/// in the background if that is much. So ask first for the type that you read most.
/// [`Cache::dynamic`](crate::Cache::dynamic) does not count as asking.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Storage {
    /// Objects are held compressed, and decoded when they are read. Those in use stay decoded,
    /// within the [budget](crate::Builder::decoded_budget).
    #[default]
    Packed,
    /// Objects are decoded when they arrive and stay so, outside the budget. Use it for a kind
    /// whose first read must not wait for a decode.
    Decoded,
}

/// Says which objects to cache, and in what form.
///
/// A rule can be given at four levels. For a kind in a namespace, each setting comes from the first
/// of these that sets it: the kind's rule for the namespace, the kind's rule, the cache's rule for
/// the namespace, the defaults. A method whose name begins with `and_` adds to the inherited
/// setting, unless a more specific level replaces that setting.
///
/// A second call of a method replaces the first, except that `and_` methods add up. No method
/// fails: [`Builder::start`](crate::Builder::start) reports what does not parse, with all other
/// mistakes.
///
/// The cache's rule for a namespace applies even to a kind that has namespaces of its own. An
/// `and_` method counts if it is in the rule that the setting came from, or in a more specific one.
/// If no rule has the setting, they all count.
///
/// Selectors see the labels that the server sent, even if the rule strips them. Likewise, the query
/// [`owned_by`](crate::Query::owned_by), a controller's `owns` and its built-in predicates see the
/// metadata that the server sent.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// let rule = Rule::new().labels("app=web").strip(["/spec/nodeName"]);
/// let cache = Cache::builder().kind(Kind::<Pod>::new().rule(rule)).start(server.client()).await?;
/// cache.ready().await?;
///
/// let pods = cache.reader::<Pod>()?;
/// assert!(pods.get("team-a", "db")?.is_none());
/// assert_eq!(pods.get("team-a", "web")?.unwrap().spec.as_ref().unwrap().node_name, None);
/// # Ok(()) });
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Rule(pub(crate) Arc<Values>);

/// The settings of a rule. One that is `None` is inherited from a less specific level.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Values {
    pub(crate) labels: Option<Vec<LabelSelector>>,
    pub(crate) and_labels: LabelSelector,
    pub(crate) exclude_labels: Option<LabelSelector>,
    pub(crate) fields: Option<FieldSelector>,
    pub(crate) and_fields: FieldSelector,
    pub(crate) names: Option<BTreeSet<String>>,
    pub(crate) keep: Option<Vec<Path>>,
    pub(crate) strip: Option<Vec<Path>>,
    pub(crate) and_strip: Vec<Path>,
    pub(crate) transform: Option<Transform>,
    pub(crate) and_transform: Transform,
    pub(crate) metadata_only: Option<bool>,
    pub(crate) on_demand: Option<bool>,
    pub(crate) storage: Option<Storage>,
    pub(crate) resync: Option<Period>,
    pub(crate) keep_deleted: Option<Period>,
    pub(crate) every_replica: Option<bool>,
    pub(crate) mistakes: Vec<Mistake>,
}

impl Default for Rule {
    fn default() -> Self {
        // Most namespaces have an empty rule. Sharing it lets the plan resolve them all at once.
        static EMPTY: LazyLock<Arc<Values>> = LazyLock::new(Arc::default);
        Self(Arc::clone(&EMPTY))
    }
}

impl Rule {
    /// A rule that inherits every setting.
    pub fn new() -> Self {
        Self::default()
    }

    /// Caches only objects whose labels match a [`LabelSelector`], or its text, such as `app=web`.
    /// Default: all.
    #[doc(alias = "label_selector")]
    #[must_use]
    pub fn labels(self, selector: impl IntoLabelSelector) -> Self {
        self.labels_any_of([selector])
    }

    /// Caches objects that match any of the selectors, with one watch for each.
    #[must_use]
    pub fn labels_any_of(
        self,
        selectors: impl IntoIterator<Item = impl IntoLabelSelector>,
    ) -> Self {
        self.edit(|rule| {
            let parsed = selectors
                .into_iter()
                .map(IntoLabelSelector::into_label_selector);
            rule.labels = Some(rule.filled("labels", parsed));
        })
    }

    /// Opts out of inherited [`labels`](Self::labels) and [`and_labels`](Self::and_labels).
    #[must_use]
    pub fn all_labels(self) -> Self {
        self.labels(LabelSelector::default())
    }

    /// Requires a match with this selector too, on top of what is inherited.
    ///
    /// ```
    /// # use kube_cache::{Config, Rule};
    /// // In team-a, an object needs both labels.
    /// let config = Config::new()
    ///     .defaults(Rule::new().labels("managed-by=my-controller"))
    ///     .namespace("team-a", Rule::new().and_labels("tier=web"));
    /// ```
    #[must_use]
    pub fn and_labels(self, selector: impl IntoLabelSelector) -> Self {
        self.edit(|rule| {
            let selector = rule.checked("andLabels", selector.into_label_selector());
            rule.and_labels = selector.unwrap_or_default().and(&rule.and_labels);
        })
    }

    /// Leaves out objects that match. An empty selector, the default, leaves out none.
    ///
    /// The server can evaluate it only if it is a single requirement, such as `tier=test`, that
    /// uses neither `<` nor `>`. Otherwise it sends the excluded objects, and the cache drops them.
    #[must_use]
    pub fn exclude_labels(self, selector: impl IntoLabelSelector) -> Self {
        self.edit(|rule| {
            rule.exclude_labels = rule.checked("excludeLabels", selector.into_label_selector())
        })
    }

    /// Caches only objects that match a [`FieldSelector`], or its text. Default: all.
    #[doc(alias("field_selector", "DefaultFieldSelector"))]
    #[must_use]
    pub fn fields(self, selector: impl IntoFieldSelector) -> Self {
        self.edit(|rule| rule.fields = rule.checked("fields", selector.into_field_selector()))
    }

    /// Opts out of inherited [`fields`](Self::fields) and [`and_fields`](Self::and_fields).
    #[must_use]
    pub fn all_fields(self) -> Self {
        self.fields("")
    }

    /// Requires a match with this field selector too, on top of what is inherited.
    #[must_use]
    pub fn and_fields(self, selector: impl IntoFieldSelector) -> Self {
        self.edit(|rule| {
            let selector = rule.checked("andFields", selector.into_field_selector());
            rule.and_fields = selector.unwrap_or_default().and(&rule.and_fields);
        })
    }

    /// Caches only objects with these names. Each has its own watch, so rights that are limited by
    /// `resourceNames` are enough. Default: any name.
    #[must_use]
    pub fn names(self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        // Kinds differ in the names that they allow. These can never be a segment of a URL.
        let check = |name: &str| {
            if !is_name(name) {
                return Err(Problem::InvalidName(excerpt(name)));
            }
            Ok(name.to_owned())
        };
        self.edit(|rule| {
            let names = rule.filled("names", names.into_iter().map(|name| check(name.as_ref())));
            rule.names = Some(names.into_iter().collect());
        })
    }

    /// Removes all but what the [`Path`]s lead to. An object's API version, kind, name, namespace,
    /// uid, resource version, finalizers and deletion timestamp always stay. An empty list, the
    /// default, removes nothing.
    ///
    /// ```
    /// let rule = kube_cache::Rule::new().keep(["/metadata/labels", "/spec/nodeName"]);
    /// ```
    #[must_use]
    pub fn keep(self, paths: impl IntoIterator<Item = impl IntoPath>) -> Self {
        self.edit(|rule| rule.keep = Some(rule.paths("keep", paths)))
    }

    /// Removes what the [`Path`]s lead to, after [`keep`](Self::keep). Default: nothing.
    #[must_use]
    pub fn strip(self, paths: impl IntoIterator<Item = impl IntoPath>) -> Self {
        self.edit(|rule| rule.strip = Some(rule.paths("strip", paths)))
    }

    /// Removes these paths too, on top of what is inherited.
    #[must_use]
    pub fn and_strip(self, paths: impl IntoIterator<Item = impl IntoPath>) -> Self {
        self.edit(|rule| {
            let paths = rule.paths("andStrip", paths);
            rule.and_strip.extend(paths);
        })
    }

    /// Changes each object, after [`keep`](Self::keep) and [`strip`](Self::strip). An empty
    /// transform, the default, opts out of an inherited one.
    #[must_use]
    pub fn transform(self, transform: Transform) -> Self {
        self.edit(|rule| rule.transform = Some(rule.checked_transform("transform", transform)))
    }

    /// Runs this transform too, after what is inherited.
    #[must_use]
    pub fn and_transform(self, transform: Transform) -> Self {
        self.edit(|rule| {
            let transform = rule.checked_transform("andTransform", transform);
            rule.and_transform = std::mem::take(&mut rule.and_transform).then(transform);
        })
    }

    /// Has the server send only the metadata of objects. Read them as `PartialObjectMeta<K>`, since
    /// a read of the whole object fails with [`Error::MetadataOnly`](crate::Error::MetadataOnly).
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// let kind = Kind::<Pod>::new().rule(Rule::new().metadata_only());
    /// let cache = Cache::builder().kind(kind).start(server.client()).await?;
    /// cache.ready().await?;
    /// assert_eq!(cache.reader::<kube::core::PartialObjectMeta<Pod>>()?.list()?.len(), 3);
    /// # Ok(()) });
    /// ```
    #[doc(alias("metadata_watcher", "OnlyMetadata", "PartialObjectMetadata"))]
    #[must_use]
    pub fn metadata_only(self) -> Self {
        self.edit(|rule| rule.metadata_only = Some(true))
    }

    /// Opts out of an inherited [`metadata_only`](Self::metadata_only). This is the default.
    #[must_use]
    pub fn full_objects(self) -> Self {
        self.edit(|rule| rule.metadata_only = Some(false))
    }

    /// Holds only a *stub* of each object, and the whole of those that are read. A stub has the
    /// object's name, uid, version, generation, labels, owners, finalizers and deletion mark.
    ///
    /// A cached client, [`get_live`](crate::Reader::get_live) and an applier fetch an object once, and
    /// the watch keeps it current from then on. It goes again after ten minutes without use, unless a
    /// tracked read names it. A synchronous read gives the stub as `PartialObjectMeta<K>`, and
    /// fails with [`Error::MetadataOnly`](crate::Error::MetadataOnly) if it needs more.
    ///
    /// It does not apply under [`metadata_only`](Self::metadata_only), to a
    /// [`Source`](crate::Source), or to a kind that a controller reconciles.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// let kind = Kind::<ConfigMap>::new().rule(Rule::new().on_demand());
    /// let cache = Cache::builder().kind(kind).start(server.client()).await?;
    /// cache.ready().await?;
    ///
    /// let maps = cache.reader::<ConfigMap>()?;
    /// assert!(maps.get_live("team-a", "settings").await?.unwrap().data.is_some());
    /// assert!(matches!(maps.get("team-a", "settings"), Err(Error::MetadataOnly { .. })));
    /// # Ok(()) });
    /// ```
    ///
    /// # What a read needs
    ///
    /// The whole object is its *body*. Readers of one object share one request for it, and the
    /// rights to `list` and `watch` are enough.
    ///
    /// | a read of | needs |
    /// | --- | --- |
    /// | an object that does not exist | nothing. If it is created while it is still wanted, its body is kept |
    /// | `PartialObjectMeta` from a `Reader`; counts, keys, `labels` and `owned_by`; `owns` and `prune` | the stubs |
    /// | the whole type from a `Reader`, or any path that a stub lacks | it fails with `MetadataOnly`, even if the body is there. Use `get_live` or the cached client |
    /// | a get through the cached client, or `get_metadata` of any kind but Secrets | the body |
    /// | a list through the cached client | the bodies of its result. A few that are missing are fetched. Otherwise the server answers, and the cache keeps that answer |
    /// | a list by a field other than the name and the namespace | a [watch of its own](crate::Limits::read_watches) if it is tracked, and else the server |
    /// | `list_metadata`, and `get_metadata` of a Secret, through the cached client | the server, since stubs have no annotations, unless the bodies are there. They fetch no body |
    ///
    /// # What is fetched and kept
    ///
    /// The first list has only metadata, but the watch brings whole objects. So a change takes as
    /// much of the network as without this setting, and is dropped at once if nobody reads the
    /// object.
    ///
    /// Once a few hundred bodies have been fetched one by one, and those gets have cost the server
    /// more than a list would, the cache lists the objects that resemble those. What nobody reads
    /// of that goes within a minute, and is never more than 32 MiB.
    ///
    /// A body is kept as the server sent it, and a transform applies to what `get_live` gives.
    /// Under [`Limits::memory`](crate::Limits::memory), bodies go first.
    /// [`KindHealth::bodies`](crate::KindHealth::bodies) counts them.
    #[must_use]
    pub fn on_demand(self) -> Self {
        self.edit(|rule| rule.on_demand = Some(true))
    }

    /// Opts out of an inherited [`on_demand`](Self::on_demand). This is the default.
    #[must_use]
    pub fn up_front(self) -> Self {
        self.edit(|rule| rule.on_demand = Some(false))
    }

    /// Sets how the objects are held. Default: [`Storage::Packed`].
    #[must_use]
    pub fn storage(self, storage: Storage) -> Self {
        self.edit(|rule| rule.storage = Some(storage))
    }

    /// Announces every cached object again, as [`Event::Resync`](crate::Event::Resync), after each
    /// [`Period`] or `Duration`. This sends no request. Default: off.
    ///
    /// Each wait is up to a tenth longer than the period.
    #[doc(alias = "SyncPeriod")]
    #[must_use]
    pub fn resync(self, period: impl Into<Period>) -> Self {
        self.edit(|rule| rule.resync = Some(period.into()))
    }

    /// Keeps each deleted object for this [`Period`] or `Duration`, as reads last showed it. Only a
    /// query [`with_deleted`](crate::Query::with_deleted) finds it. Default: off.
    ///
    /// An object that stops matching the rule's selectors counts as deleted, as it does for a watch.
    /// Kept objects go early if their namespace leaves the scope or gets other selectors or transforms,
    /// and the oldest give way under [`Limits::memory`](crate::Limits::memory).
    ///
    /// When a CRD is deleted, the kept objects of its kind go too.
    #[must_use]
    pub fn keep_deleted(self, period: impl Into<Period>) -> Self {
        self.edit(|rule| rule.keep_deleted = Some(period.into()))
    }

    /// In a sharded group of replicas, makes every replica cache these objects, and not only the
    /// replica that holds their namespace. Only the holder reconciles them, as before. Without such
    /// a group, and for a cluster-scoped kind, it changes nothing.
    ///
    /// ```
    /// # use kube_cache::{Config, Rule};
    /// let config = Config::new()
    ///     .namespace("my-system", Rule::new().every_replica())
    ///     .other_namespaces(Rule::new());
    /// ```
    #[must_use]
    pub fn every_replica(self) -> Self {
        self.edit(|rule| rule.every_replica = Some(true))
    }

    /// Opts out of an inherited [`every_replica`](Self::every_replica). This is the default.
    #[must_use]
    pub fn one_replica(self) -> Self {
        self.edit(|rule| rule.every_replica = Some(false))
    }

    /// Adds the rule's mistakes to `all`. `prefix` is the rule's place in a config file, and ends
    /// in a dot.
    pub(crate) fn report(&self, prefix: impl fmt::Display, all: &mut Vec<Mistake>) {
        Mistake::gather(all, self.0.mistakes.iter().map(|own| own.under(&prefix)));
    }

    fn edit(mut self, change: impl FnOnce(&mut Values)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl Values {
    fn checked<T>(&mut self, key: &str, parsed: Result<T, impl Into<Problem>>) -> Option<T> {
        parsed
            .map_err(|problem| self.mistakes.push(Mistake::new(key, problem)))
            .ok()
    }

    fn filled<T, E: Into<Problem>>(
        &mut self,
        key: &str,
        parsed: impl Iterator<Item = Result<T, E>>,
    ) -> Vec<T> {
        let mut parsed = parsed.peekable();
        if parsed.peek().is_none() {
            self.mistakes.push(Mistake::new(key, Problem::EmptyList));
        }
        parsed.filter_map(|item| self.checked(key, item)).collect()
    }

    fn paths(&mut self, key: &str, texts: impl IntoIterator<Item = impl IntoPath>) -> Vec<Path> {
        let parsed = texts.into_iter().map(IntoPath::into_path);
        parsed.filter_map(|path| self.checked(key, path)).collect()
    }

    fn checked_transform(&mut self, key: &str, transform: Transform) -> Transform {
        let mistakes = transform.mistakes().iter();
        self.mistakes
            .extend(mistakes.map(|error| Mistake::new(key, error.clone())));
        transform
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Packed => "packed",
            Self::Decoded => "decoded",
        })
    }
}
