//! Lists, counts and keys of the objects that pass some filters.

mod contradiction;
mod decode;
mod pick;

use std::{fmt, sync::Arc};

use self::pick::Term;
use super::{Index, IntoNamespace, Object, Reader};
use crate::{
    error::{Error, Result},
    store::{Entry, Extractor},
    syntax::{
        key::Span,
        path::{IntoPath, Path},
        selector::{FieldSelector, IntoFieldSelector, IntoLabelSelector, LabelSelector},
    },
};

/// Picks objects of one kind by filters. [`Reader::query`] starts one.
///
/// Add any number of filters, all of which must hold, and end with a method such as
/// [`list`](Self::list), [`count`](Self::count) or [`refs`](Self::refs). The filters decode no
/// object.
///
/// Results are in order of namespace and name, and show the cache at one moment.
///
/// The cache makes an index for a filter that is used again and again, and drops it after a minute
/// without use. A kind has up to 16 such indexes.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// # let pods = cache.reader::<Pod>()?;
/// let web = pods.query().namespace("team-a").labels("app=web").list()?;
/// assert_eq!(web.len(), 1);
/// assert!(matches!(pods.query().labels("app in web").list(), Err(Error::Selector(_))));
/// # Ok(()) });
/// ```
///
/// # Errors
///
/// A filter never fails by itself. The method that ends the query reports a mistake in one, as
/// [`Error::Selector`], [`Error::Path`], [`Error::NoSuchIndex`], [`Error::NamespaceRequired`] or
/// [`Error::NamespaceNotCached`].
///
/// A query also fails if a branch that it spans [cannot be read](Reader#errors), or if an object
/// that may be among its results cannot. It fails with [`Error::FilteredOut`] if it contradicts the
/// rule of such a branch, and with [`Error::SharedOut`] if it spans the namespaces of other replicas.
/// Each ending has a `_partial` form, which gives the rest instead and says what is missing. A
/// mistake in the query fails that form too.
#[doc(alias("ListOptions", "ListParams"))]
#[must_use]
pub struct Query<'a, K> {
    pub(super) reader: &'a Reader<K>,
    namespace: Option<String>,
    labels: LabelSelector,
    fields: FieldSelector,
    terms: Vec<Term>,
    /// It asks only for what this replica caches.
    is_of_share: bool,
    /// It is a [`StoreView`](super::StoreView)'s, which takes an old state rather than none.
    is_for_store: bool,
    with_deleted: bool,
    with_incomplete: bool,
    /// The first mistake in the filters.
    mistake: Option<Error>,
}

/// The answer of a `_partial` method of [`Query`], or of a walk along [owners](Object::owners): what
/// could be read, and why the rest could not.
#[non_exhaustive]
pub struct Partial<T> {
    /// The results from the branches and objects that could be read.
    pub items: Vec<T>,
    /// An error for the branches that were left out, and one for each object.
    pub missing: Vec<Error>,
}

impl<T> Partial<T> {
    pub(crate) fn new(items: Vec<T>, missing: Vec<Error>) -> Self {
        Self { items, missing }
    }

    pub(super) fn whole(self) -> Result<Vec<T>> {
        self.missing.into_iter().next().map_or(Ok(self.items), Err)
    }

    /// Runs a read, and collects the errors that it reports for what it leaves out.
    fn gather(
        read: impl FnOnce(&mut dyn FnMut(Error) -> Result<()>) -> Result<Vec<T>>,
    ) -> Result<Self> {
        let mut missing = Vec::new();
        let items = read(&mut |error| {
            missing.push(error);
            Ok(())
        })?;
        Ok(Self { items, missing })
    }
}

impl<'a, K> Query<'a, K> {
    pub(super) fn new(reader: &'a Reader<K>) -> Self {
        Self {
            reader,
            namespace: None,
            labels: LabelSelector::default(),
            fields: FieldSelector::default(),
            terms: Vec::new(),
            is_of_share: false,
            is_for_store: false,
            with_deleted: false,
            with_incomplete: false,
            mistake: None,
        }
    }

    pub(super) fn for_store(mut self) -> Self {
        self.is_for_store = true;
        self
    }

    /// Asks only for the namespaces that this replica of a sharded group caches. Without it, a query
    /// across the namespaces of a kind that is shared out fails with [`Error::SharedOut`]. For any
    /// other kind it changes nothing.
    ///
    /// A controller's mapper does not need it to search the primary kind.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// println!("this replica has {} Pods", pods.query().own_share().count()?);
    /// # Ok(()) });
    /// ```
    pub fn own_share(mut self) -> Self {
        self.is_of_share = true;
        self
    }

    /// Also finds the deleted objects that [`Rule::keep_deleted`](crate::Rule::keep_deleted) still keeps.
    /// Every filter applies to them.
    /// They follow all living ones, and the one that was deleted last comes first. End with
    /// [`objects`](Self::objects) to tell them apart by [`Object::is_deleted`].
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Pod;
    /// # fn find(pods: kube_cache::Reader<Pod>) -> kube_cache::Result<()> {
    /// let found = pods.query().with_deleted().at("/status/podIP", "10.0.0.7").objects()?;
    /// if let Some(pod) = found.first() {
    ///     println!("{}, deleted: {}", pod.name(), pod.is_deleted());
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn with_deleted(mut self) -> Self {
        self.with_deleted = true;
        self
    }

    /// Has the `_partial` endings also give what a branch's first list has brought so far. The answer is
    /// incomplete for as long as [`Partial::missing`] has [`Error::NotSynced`], and the other endings
    /// fail with that as usual. If the list fails, its objects go until the next try brings them.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// let rows = pods.query().with_incomplete().objects_partial()?;
    /// let more = if rows.missing.is_empty() { "" } else { " so far" };
    /// println!("{} Pods{more}", rows.items.len());
    /// # Ok(()) });
    /// ```
    pub fn with_incomplete(mut self) -> Self {
        self.with_incomplete = true;
        self
    }

    /// Keeps only the objects with this name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.fields = self.fields.with_term(pick::NAME, true, name);
        self
    }

    /// Keeps only the object with this uid.
    pub fn uid(self, uid: impl Into<String>) -> Self {
        self.having(Extractor::Path(Path::of_uid()), uid.into())
    }

    /// Keeps only the objects in this namespace. A second call replaces the first, and a
    /// cluster-scoped kind ignores it. For any other kind, `None` fails the query with
    /// [`Error::NamespaceRequired`].
    #[doc(alias = "InNamespace")]
    pub fn namespace(mut self, name: impl IntoNamespace) -> Self {
        self.namespace = Some(name.into_namespace());
        self
    }

    /// Keeps only the objects whose labels match a [`LabelSelector`], or its text. Calls add up.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// assert_eq!(pods.query().labels("app in (web, db), !canary").count()?, 3);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MatchingLabels")]
    pub fn labels(mut self, selector: impl IntoLabelSelector) -> Self {
        match selector.into_label_selector() {
            Ok(selector) if self.labels.is_empty() => self.labels = selector,
            Ok(selector) => self.labels = self.labels.and(&selector),
            Err(mistake) => self.mistake = self.mistake.or(Some(mistake.into())),
        }
        self
    }

    /// Keeps only the objects that match a field selector, such as
    /// `spec.nodeName=node-1,status.phase!=Failed`.
    ///
    /// Each field that the server offers means what it does there. The cache also takes any other
    /// path, with dots between its keys, that leads to a string, a number or a boolean. A missing
    /// value counts as empty, or as `false` or `0` where Kubernetes leaves those out.
    ///
    /// A field that a built-in kind does not have is the error [`Error::Selector`]. Of a custom
    /// resource and of an alpha version, the cache knows only the fields of the metadata, and takes
    /// any other. An object whose rule strips the field is the error [`Error::Unusable`].
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// assert_eq!(pods.query().fields("spec.nodeName=node-2").count()?, 2);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "MatchingFields")]
    pub fn fields(mut self, selector: impl IntoFieldSelector) -> Self {
        match selector
            .into_field_selector()
            .and_then(FieldSelector::with_plain_fields)
        {
            Ok(selector) => self.fields = self.fields.and(&selector),
            Err(mistake) => self.mistake = self.mistake.or(Some(mistake.into())),
        }
        self
    }

    /// Keeps only the objects that have this string, number or boolean at a [`Path`](crate::Path),
    /// or in a list there. Give the value as text, such as `"3"` or `"true"`. An object
    /// whose rule strips the path is the error [`Error::Unusable`].
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// assert_eq!(pods.query().at("/spec/containers/*/name", "db").count()?, 1);
    /// # Ok(()) });
    /// ```
    pub fn at(mut self, path: impl IntoPath, value: impl Into<String>) -> Self {
        match path.into_path() {
            Ok(path) => return self.having(Extractor::Path(path), value.into()),
            Err(mistake) => self.mistake = self.mistake.or(Some(mistake.into())),
        }
        self
    }

    /// Keeps only the objects that have an owner reference with this uid.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// let settings = cache.reader::<ConfigMap>()?.get("team-a", "settings")?.unwrap();
    /// let children = pods.query().owned_by(settings.uid().unwrap()).list()?;
    /// assert!(children.is_empty());
    /// # Ok(()) });
    /// ```
    pub fn owned_by(self, uid: impl Into<String>) -> Self {
        self.having(Index::owner().0, uid.into())
    }

    /// Keeps only the objects that have this value in an [`Index`]. If it is an [`Index::function`]
    /// that was not added to the kind, the query fails with [`Error::NoSuchIndex`].
    pub fn by(self, index: &Index, value: impl Into<String>) -> Self {
        self.having(index.0.clone(), value.into())
    }

    fn having(mut self, extractor: Extractor, value: String) -> Self {
        self.terms.push(Term {
            extractor,
            value,
            is_wanted: true,
        });
        self
    }

    /// Counts the objects that pass. It decodes nothing.
    ///
    /// # Errors
    ///
    /// It fails as [any query](Query#errors) does.
    pub fn count(&self) -> Result<usize> {
        let (count, missing) = self.count_partial()?;
        missing.into_iter().next().map_or(Ok(count), Err)
    }

    /// As [`count`](Self::count), but it leaves out what cannot be read, and says which that is.
    pub fn count_partial(&self) -> Result<(usize, Vec<Error>)> {
        let of_all = self.is_unfiltered().then(|| {
            self.track();
            self.reader.informer.read(|state| {
                let is_whole = self.reader.check_kind(state).is_ok()
                    && state.availability(Span::All).is_readable()
                    && !self.exceeds_share(state);
                is_whole.then(|| state.table().objects().len())
            })
        });
        match of_all.flatten() {
            Some(count) => Ok((count, Vec::new())),
            None => (self.pick()).map(|(picked, missing)| (picked.entries.len(), missing)),
        }
    }

    /// Returns the namespace and name of each object that passes. It decodes nothing.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// let keys = pods.query().labels("app=db").keys()?;
    /// assert_eq!(keys, [(Some("team-a".to_owned()), "db".to_owned())]);
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// It fails as [any query](Query#errors) does.
    pub fn keys(&self) -> Result<Vec<(Option<String>, String)>> {
        self.keys_partial()?.whole()
    }

    /// As [`keys`](Self::keys), but it leaves out what cannot be read, and says which that is.
    pub fn keys_partial(&self) -> Result<Partial<(Option<String>, String)>> {
        self.each(|entry| {
            let namespace = Some(entry.namespace()).filter(|namespace| !namespace.is_empty());
            (namespace.map(str::to_owned), entry.name().to_owned())
        })
    }

    /// Returns the objects that pass, still packed. Each [`Object`] can be decoded later, whole or
    /// in part.
    ///
    /// # Errors
    ///
    /// It fails as [any query](Query#errors) does.
    pub fn objects(&self) -> Result<Vec<Object<K>>> {
        self.objects_partial()?.whole()
    }

    /// As [`objects`](Self::objects), but it leaves out what cannot be read, and says which that is.
    pub fn objects_partial(&self) -> Result<Partial<Object<K>>> {
        self.each(|entry| self.reader.object(entry).seeing_deleted(self.with_deleted))
    }

    fn each<T>(&self, item: impl FnMut(Arc<Entry>) -> T) -> Result<Partial<T>> {
        let (picked, missing) = self.pick()?;
        let items = picked.entries.into_iter().map(item).collect();
        Ok(Partial { items, missing })
    }
}

impl<K> fmt::Debug for Query<'_, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = f.debug_struct("Query");
        debug
            .field("namespace", &self.namespace)
            .field("labels", &self.labels)
            .finish_non_exhaustive()
    }
}

/// Only counts the items, which may be Secrets.
impl<T> fmt::Debug for Partial<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Partial")
            .field("items", &self.items.len())
            .field("missing", &self.missing)
            .finish()
    }
}
