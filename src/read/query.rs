//! Lists, counts and keys of the objects that pass some filters.

use std::{fmt, sync::Arc};

use serde::de::DeserializeOwned;

use super::{Index, Object, Reader};
use crate::{
    error::{Error, Result},
    informer::InformerState,
    path::IntoPath,
    selector::{IntoLabelSelector, LabelSelector},
    store::{Entry, Extractor, IndexTable, Unreadable},
};

/// Below this many objects a scan is as quick as an index of a label.
const LABEL_INDEX_FROM: usize = 512;

/// Filters on the objects of one kind. All of them must hold, and none needs a decode.
///
/// Results are in order of namespace and name, and from one moment. A query fails if a branch that
/// it spans cannot be read, or if an object that may be among its results cannot.
#[must_use]
pub struct Query<'a, K> {
    reader: &'a Reader<K>,
    namespace: Option<String>,
    labels: LabelSelector,
    values: Vec<(Extractor, String)>,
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

/// The entries that pass, not yet decoded.
struct Picked<'q> {
    found: Partial<Arc<Entry>>,
    /// Of the whole kind.
    total: usize,
    /// Set if the entries are the whole kind.
    epoch: Option<u64>,
    /// The filters that are still to be applied, by unpacking.
    unindexed: Vec<(&'q Extractor, &'q String)>,
}

/// The entries of which it cannot be told whether they pass.
type Failed = Vec<(Arc<Entry>, Unreadable)>;

type Entries<'a> = Box<dyn Iterator<Item = &'a Arc<Entry>> + 'a>;

impl<T> Partial<T> {
    fn whole(self) -> Result<Vec<T>> {
        self.missing.into_iter().next().map_or(Ok(self.items), Err)
    }
}

impl<'a, K> Query<'a, K> {
    pub(super) fn new(reader: &'a Reader<K>) -> Self {
        Self {
            reader,
            namespace: None,
            labels: LabelSelector::default(),
            values: Vec::new(),
            mistake: None,
        }
    }

    /// Only this namespace. A cluster-scoped kind ignores it.
    pub fn namespace(mut self, name: impl Into<String>) -> Self {
        self.namespace = Some(name.into());
        self
    }

    /// Only objects whose labels match. In a large kind, the first query for `key=value` or
    /// `key in (…)` indexes that key, for up to eight keys.
    pub fn labels(mut self, selector: impl IntoLabelSelector) -> Self {
        match selector.into_label_selector() {
            Ok(selector) if self.labels.is_empty() => self.labels = selector,
            Ok(selector) => self.labels = self.labels.and(&selector),
            Err(mistake) => self.mistake = self.mistake.or(Some(mistake.into())),
        }
        self
    }

    /// Only objects that have this string, number or boolean at a [`Path`](crate::Path), or in a list there.
    /// Without an [`Index::path`] it unpacks each object that passes the other filters.
    pub fn at(mut self, path: impl IntoPath, value: impl Into<String>) -> Self {
        match path.into_path() {
            Ok(path) => self.values.push((Extractor::Path(path), value.into())),
            Err(mistake) => self.mistake = self.mistake.or(Some(mistake.into())),
        }
        self
    }

    /// Only objects that have an owner with this uid. It uses [`Index::owner`] if that was added.
    pub fn owned_by(self, uid: impl Into<String>) -> Self {
        self.by(&Index::owner(), uid)
    }

    /// Only objects that have this value in an index.
    pub fn by(mut self, index: &Index, value: impl Into<String>) -> Self {
        self.values.push((index.0.clone(), value.into()));
        self
    }

    /// How many objects pass.
    pub fn count(&self) -> Result<usize> {
        Ok(self.pick()?.found.whole()?.len())
    }

    /// The namespace and name of each object that passes.
    pub fn keys(&self) -> Result<Vec<(Option<String>, String)>> {
        let key = |entry: &Arc<Entry>| {
            let namespace = Some(entry.namespace()).filter(|namespace| !namespace.is_empty());
            (namespace.map(str::to_owned), entry.name().to_owned())
        };
        Ok(self.pick()?.found.whole()?.iter().map(key).collect())
    }

    /// The objects that pass, still packed. Decoding them one at a time takes far less memory than
    /// a [`list`](Self::list) of a large kind.
    pub fn objects(&self) -> Result<Vec<Object<K>>> {
        Ok(self
            .pick()?
            .found
            .whole()?
            .into_iter()
            .map(|entry| self.reader.object(entry))
            .collect())
    }

    fn is_unfiltered(&self) -> bool {
        self.namespace.is_none()
            && self.labels.is_empty()
            && self.values.is_empty()
            && self.mistake.is_none()
    }

    /// An `Err` is a mistake of the caller's; what the cache lacks is in `missing`.
    fn pick(&self) -> Result<Picked<'_>> {
        if let Some(mistake) = &self.mistake {
            return Err(mistake.clone());
        }
        self.index_a_label();
        let (mut picked, mut failed) = self
            .reader
            .informer
            .read(|state| self.pick_indexed(state))?;
        for (extractor, value) in picked.unindexed.drain(..) {
            picked
                .found
                .items
                .retain(|entry| match extractor.values(entry) {
                    Ok(values) => values.contains(value),
                    Err(why) => {
                        failed.push((entry.clone(), why));
                        false
                    }
                });
        }
        let failed = failed
            .into_iter()
            .map(|(entry, why)| self.reader.unreadable(&entry, why));
        picked.found.missing.extend(failed);
        Ok(picked)
    }

    /// The part of [`pick`](Self::pick) that needs the lock, and so unpacks nothing.
    fn pick_indexed(&self, state: &InformerState) -> Result<(Picked<'_>, Failed)> {
        self.reader.check_kind(state)?;
        let table = state.table();
        let namespace = self.namespace.as_deref().filter(|_| state.is_namespaced());
        let missing = match namespace {
            None => state.gaps(),
            Some(namespace) => match state.check(self.reader.stored_namespace(state, namespace)?) {
                Err(error @ Error::NamespaceNotCached { .. }) => return Err(error),
                checked => Vec::from_iter(checked.err()),
            },
        };

        let (mut indexed, mut unindexed) = (Vec::new(), Vec::new());
        for (extractor, value) in &self.values {
            match (table.index(extractor), extractor) {
                (Some(index), _) => indexed.push((index, &**value)),
                (None, Extractor::Function { .. }) => {
                    return Err(Error::NoSuchIndex {
                        kind: state.label(),
                    });
                }
                (None, _) => unindexed.push((extractor, value)),
            }
        }
        let passes = |entry: &Arc<Entry>| {
            namespace.is_none_or(|namespace| namespace == entry.namespace())
                && (self.labels.is_empty() || self.labels.matches_with(|key| entry.label(key)))
                && (missing.is_empty() || state.may_serve(entry.namespace()))
                && table.is_visible(entry)
        };
        let mut items = Vec::new();
        self.candidates(state, namespace, &indexed)
            .for_each(|entry| {
                if passes(entry) && indexed.iter().all(|(index, value)| index.has(value, entry)) {
                    items.push(entry.clone());
                }
            });
        let failed = indexed
            .iter()
            .flat_map(|(index, _)| index.failed())
            .filter(|(entry, _)| passes(entry));
        let failed = failed
            .map(|(entry, why)| (entry.clone(), why.clone()))
            .collect();
        let picked = Picked {
            epoch: (self.is_unfiltered() && missing.is_empty()).then(|| self.reader.view.epoch()),
            found: Partial { items, missing },
            total: table.objects().len(),
            unindexed,
        };
        Ok((picked, failed))
    }

    fn index_a_label(&self) {
        let (informer, mut keys) = (&self.reader.informer, self.labels.equalities());
        let Some((key, _)) = keys.next().filter(|_| self.namespace.is_none()) else {
            return;
        };
        let worth_it = informer.read(|state| {
            let table = state.table();
            table.objects().len() >= LABEL_INDEX_FROM
                && table.may_index_label(key)
                && keys.all(|(key, _)| table.label_index(key).is_none())
        });
        if worth_it {
            informer.add_index(&Extractor::Label(key.to_owned()));
        }
    }

    /// The smallest ready-made set that has all the results, in order.
    fn candidates<'s>(
        &self,
        state: &'s InformerState,
        namespace: Option<&str>,
        indexed: &[(&'s IndexTable, &str)],
    ) -> Entries<'s> {
        let objects = state.table().objects();
        let by_label = self.labels.equalities().filter_map(|(key, values)| {
            Some((
                state.table().label_index(key)?,
                values.iter().map(String::as_str).collect(),
            ))
        });
        let choices = indexed
            .iter()
            .map(|&(index, value)| (index, vec![value]))
            .chain(by_label);
        let size = |(index, values): &(&IndexTable, Vec<&str>)| {
            values.iter().map(|v| index.count(v)).sum::<usize>()
        };
        let unindexed = namespace.map_or(objects.len(), |namespace| objects.count_in(namespace));
        match (
            choices
                .min_by_key(size)
                .filter(|choice| size(choice) < unindexed),
            namespace,
        ) {
            (Some((index, values)), _) if values.len() == 1 => Box::new(index.get(values[0])),
            (Some((index, values)), _) => {
                let mut all: Vec<_> = values.iter().flat_map(|value| index.get(value)).collect();
                all.sort_by(|a, b| a.order().cmp(&b.order()));
                Box::new(all.into_iter())
            }
            (None, Some(namespace)) => Box::new(objects.in_namespace(namespace)),
            (None, None) => Box::new(objects.iter()),
        }
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> Query<'_, K> {
    /// The objects that pass. Only they are decoded.
    pub fn list(&self) -> Result<Vec<Arc<K>>> {
        self.decode(Err)
    }

    /// As [`list`](Self::list), but it leaves out the branches and objects that cannot be read, and
    /// says which those are.
    pub fn list_partial(&self) -> Result<Partial<Arc<K>>> {
        let mut missing = Vec::new();
        let items = self.decode(|error| {
            missing.push(error);
            Ok(())
        })?;
        Ok(Partial { items, missing })
    }

    fn decode(&self, mut left_out: impl FnMut(Error) -> Result<()>) -> Result<Vec<Arc<K>>> {
        let Reader { informer, view } = self.reader;
        if self.is_unfiltered()
            && informer.is_trusted()
            && let Some(all) = view.rescan()
        {
            return Ok(all);
        }
        let Picked {
            found,
            total,
            epoch,
            ..
        } = self.pick()?;
        found.missing.into_iter().try_for_each(&mut left_out)?;
        let items = view.scan(found.items, total, epoch, |entry, why| {
            left_out(self.reader.unreadable(entry, why))
        })?;
        self.reader.note_repeats();
        Ok(items)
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
