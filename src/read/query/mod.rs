//! Lists, counts and keys of the objects that pass some filters.

mod decode;
mod pick;

use std::{fmt, sync::Arc};

use self::pick::Term;
use super::{Index, IntoNamespace, Object, Reader};
use crate::{
    error::{Error, Result},
    path::IntoPath,
    selector::{FieldSelector, IntoFieldSelector, IntoLabelSelector, LabelSelector},
    store::{Entry, Extractor},
};

/// Filters on the objects of one kind. All of them must hold, and none needs a decode.
///
/// Results are in order of namespace and name, and from one moment. A query fails if a branch that
/// it spans cannot be read, or if an object that may be among its results cannot. Each way
/// to end a query has a `_partial` form, which gives the rest instead, and says what is missing.
///
/// A filter that is used again and again gets an index by itself, which goes after a minute without
/// use. A kind has up to 16 of those.
#[must_use]
pub struct Query<'a, K> {
    pub(super) reader: &'a Reader<K>,
    namespace: Option<String>,
    labels: LabelSelector,
    fields: FieldSelector,
    terms: Vec<Term>,
    /// The first mistake in the filters.
    mistake: Option<Error>,
}

/// What a query could answer, and what it could not.
#[non_exhaustive]
pub struct Partial<T> {
    /// The results from the branches and objects that could be read.
    pub items: Vec<T>,
    /// An error for the branches that were left out, and one for each object.
    pub missing: Vec<Error>,
}

impl<T> Partial<T> {
    pub(super) fn whole(self) -> Result<Vec<T>> {
        self.missing.into_iter().next().map_or(Ok(self.items), Err)
    }

    /// Runs a read that reports what it leaves out to a function.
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
            mistake: None,
        }
    }

    /// Only this namespace, in place of any that was given before. A cluster-scoped kind ignores it.
    /// For any other kind, an `Option` that is empty is the error [`Error::NamespaceRequired`].
    pub fn namespace<Form>(mut self, name: impl IntoNamespace<Form>) -> Self {
        self.namespace = Some(name.into_namespace());
        self
    }

    /// Only objects whose labels match.
    pub fn labels(mut self, selector: impl IntoLabelSelector) -> Self {
        match selector.into_label_selector() {
            Ok(selector) if self.labels.is_empty() => self.labels = selector,
            Ok(selector) => self.labels = self.labels.and(&selector),
            Err(mistake) => self.mistake = self.mistake.or(Some(mistake.into())),
        }
        self
    }

    /// Only objects that match a field selector, such as `spec.nodeName=node-1,status.phase!=Failed`.
    ///
    /// Each field that the server offers means what it does there. The cache also takes any other
    /// path with dots between its keys, and where an object has no value there, it counts as empty.
    /// An object whose rule strips the field is the error [`Error::Unusable`].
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

    /// Only objects that have this string, number or boolean at a [`Path`](crate::Path), or in a
    /// list there. Give the value as text, such as `"3"` or `"true"`. It sees objects as they are
    /// cached, so it finds nothing at a path that a transform strips.
    pub fn at(mut self, path: impl IntoPath, value: impl Into<String>) -> Self {
        match path.into_path() {
            Ok(path) => return self.having(Extractor::Path(path), value.into()),
            Err(mistake) => self.mistake = self.mistake.or(Some(mistake.into())),
        }
        self
    }

    /// Only objects that have an owner with this uid.
    pub fn owned_by(self, uid: impl Into<String>) -> Self {
        self.having(Index::owner().0, uid.into())
    }

    /// Only objects that have this value in an index.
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

    /// How many objects pass.
    pub fn count(&self) -> Result<usize> {
        let (count, missing) = self.count_partial()?;
        missing.into_iter().next().map_or(Ok(count), Err)
    }

    /// As [`count`](Self::count), but it leaves out what cannot be read, and says which that is.
    pub fn count_partial(&self) -> Result<(usize, Vec<Error>)> {
        let of_all = self.is_unfiltered().then(|| {
            self.track();
            self.reader.informer.read(|state| {
                let is_whole = self.reader.check_kind(state).is_ok() && state.gaps().is_empty();
                is_whole.then(|| state.table().objects().len())
            })
        });
        match of_all.flatten() {
            Some(count) => Ok((count, Vec::new())),
            None => (self.pick()).map(|(picked, missing)| (picked.entries.len(), missing)),
        }
    }

    /// The namespace and name of each object that passes.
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

    /// The objects that pass, still packed.
    pub fn objects(&self) -> Result<Vec<Object<K>>> {
        self.objects_partial()?.whole()
    }

    /// As [`objects`](Self::objects), but it leaves out what cannot be read, and says which that is.
    pub fn objects_partial(&self) -> Result<Partial<Object<K>>> {
        self.each(|entry| self.reader.object(entry))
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
