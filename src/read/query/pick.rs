//! Finds the entries that pass a query's filters.

use std::{borrow::Cow, cmp::Reverse, sync::Arc};

use kube::core::ApiResource;

use super::Query;
use crate::{
    error::{Error, Result},
    informer::{Availability, InformerState},
    plan::{field_of, local_field},
    read::tracking::{Read, is_mapping_to, track},
    store::{Entry, Extractor, IndexTable, Unreadable, decoded::Picked},
    syntax::{
        key::Span,
        path::{Field, Step},
        selector::SelectorError,
    },
    transport::value_if_unset,
};

pub(super) const NAME: &str = "metadata.name";
pub(super) const NAMESPACE: &str = "metadata.namespace";

/// A filter on an object's content.
#[derive(Clone)]
pub(super) struct Term {
    pub(super) extractor: Extractor,
    pub(super) value: String,
    /// `false` if the object must not have the value.
    pub(super) is_wanted: bool,
}

impl Term {
    fn test(&self, entry: &Entry) -> Result<bool, Unreadable> {
        Ok(self.extractor.values(entry)?.contains(&self.value) == self.is_wanted)
    }

    /// Keeps the entries that pass, and notes those that cannot be tested.
    fn apply(
        &self,
        entries: &mut Vec<Arc<Entry>>,
        unreadables: &mut Vec<(Arc<Entry>, Unreadable)>,
    ) {
        entries.retain(|entry| {
            let passes = self.test(entry);
            (passes.map_err(|why| unreadables.push((entry.clone(), why)))).unwrap_or(false)
        });
    }

    /// Tests the entry by the index. It is `None` if the index could not be computed for the entry.
    fn look_up(&self, index: &IndexTable, entry: &Arc<Entry>) -> Option<bool> {
        index
            .failure(entry)
            .is_none()
            .then(|| index.has(&self.value, entry) == self.is_wanted)
    }
}

/// The part of a query's answer that can be found while the informer's lock is held, which is
/// without unpacking any object.
struct Shortlist<'t> {
    picked: Picked,
    /// The one that was deleted last comes first.
    deleted: Vec<Arc<Entry>>,
    /// The items of first lists, to which no term has been applied.
    incomplete: Vec<Arc<Entry>>,
    missing: Vec<Error>,
    /// The entries of which it cannot be told whether they pass.
    unreadables: Vec<(Arc<Entry>, Unreadable)>,
    /// The terms that are still to be applied, by unpacking.
    unindexed: Vec<&'t Term>,
    /// How many entries had to be looked at.
    looked_at: usize,
}

type Entries<'a> = Box<dyn Iterator<Item = &'a Arc<Entry>> + 'a>;

/// Says how to read a field, and fails if no object of the kind can have it.
fn checked_field(resource: &ApiResource, name: &str) -> Result<Field> {
    let mut field = field_of(resource, name);
    if local_field(resource, name).is_none() {
        for path in &field.paths {
            let keys = path.steps().iter().filter_map(|step| match step {
                Step::Key(key) => Some(&**key),
                _ => None,
            });
            let unset =
                value_if_unset(&resource.api_version, &resource.kind, &Vec::from_iter(keys));
            field.missing =
                unset.ok_or_else(|| SelectorError::unknown_field(&resource.kind, name))?;
        }
    }
    Ok(field)
}

impl<K> Query<'_, K> {
    /// Whether the query spans namespaces of which the replica has only a share, and has not asked
    /// for that. A mapper has no use for the objects of its primary kind that are not cached.
    pub(super) fn exceeds_share(&self, state: &InformerState) -> bool {
        state.is_shared_out() && !self.is_of_share && !is_mapping_to(&self.reader.informer)
    }

    pub(super) fn is_unfiltered(&self) -> bool {
        self.namespace.is_none()
            && self.labels.is_empty()
            && self.fields.is_empty()
            && self.terms.is_empty()
            && !self.with_deleted
            && self.mistake.is_none()
    }

    /// Returns the entries that pass, and an error for each part of the answer that the cache
    /// lacks. An `Err` means that the query has a mistake, or that the kind cannot be read at all.
    pub(super) fn pick(&self) -> Result<(Picked, Vec<Error>)> {
        self.track();
        let picked = self.pick_untracked();
        let errors = match &picked {
            Ok((_, missing)) => &missing[..],
            Err(error) => std::slice::from_ref(error),
        };
        for error in errors {
            self.reader
                .track_failure(self.span().unwrap_or_default(), error);
        }
        picked
    }

    /// Makes the query a dependency of the reconcile that this task belongs to, if there is one.
    pub(crate) fn track(&self) {
        track(|tracker| {
            // A query with a mistake is about to fail, and its failure is tracked instead.
            if let (None, Ok(terms)) = (&self.mistake, self.all_terms()) {
                let terms = terms
                    .iter()
                    .map(|term| (&term.extractor, term.is_wanted, &*term.value));
                let read = Read::Query {
                    labels: &self.labels,
                    fields: &self.fields,
                    terms: terms.collect(),
                };
                tracker.read(&self.reader.informer, self.span().unwrap_or_default(), read);
            }
        });
    }

    /// The entries that pass, for a caller that tracks the query itself.
    pub(crate) fn entries(&self) -> Result<Vec<Arc<Entry>>> {
        let (picked, missing) = self.pick_untracked()?;
        missing.into_iter().next().map_or(Ok(picked.entries), Err)
    }

    fn pick_untracked(&self) -> Result<(Picked, Vec<Error>)> {
        if let Some(mistake) = &self.mistake {
            return Err(mistake.clone());
        }
        let (informer, terms) = (&self.reader.informer, self.all_terms()?);
        if let Some(last) = informer.last_objects().filter(|_| self.is_for_store) {
            let entries = last.iter().filter(|entry| self.passes_outline(entry));
            let picked = Picked {
                entries: entries.cloned().collect(),
                total: last.len(),
                epoch: None,
            };
            return Ok((picked, Vec::new()));
        }
        // These are taken first, since a list lets go of its items once the table has them.
        let listed = (self.with_incomplete).then(|| informer.listed_so_far());
        let listed = listed.unwrap_or_default();
        let mut list = informer.read(|state| self.shortlist(state, &terms, &listed))?;
        if self.makes_an_index(&list) {
            list = informer.read(|state| self.shortlist(state, &terms, &listed))?;
        }
        let Shortlist {
            mut picked,
            mut deleted,
            mut incomplete,
            mut missing,
            mut unreadables,
            unindexed,
            ..
        } = list;
        for term in unindexed {
            unreadables.retain(|(entry, _)| term.test(entry).unwrap_or(true));
            term.apply(&mut picked.entries, &mut unreadables);
            term.apply(&mut deleted, &mut unreadables);
        }
        if !incomplete.is_empty() {
            (terms.iter()).for_each(|term| term.apply(&mut incomplete, &mut unreadables));
            picked.entries.append(&mut incomplete);
            picked.entries.sort_by(|a, b| a.order().cmp(&b.order()));
        }
        picked.entries.append(&mut deleted);
        unreadables.sort_by(|a, b| a.0.order().cmp(&b.0.order()));
        unreadables.dedup_by(|a, b| Arc::ptr_eq(&a.0, &b.0));
        let unreadable = |(entry, why): (Arc<Entry>, _)| self.reader.unreadable(&entry, why);
        missing.extend(unreadables.into_iter().map(unreadable));
        Ok((picked, missing))
    }

    /// Returns the query's terms, together with those of its field selector that need the object's
    /// content.
    fn all_terms(&self) -> Result<Cow<'_, [Term]>> {
        let mut terms = Cow::Borrowed(&self.terms[..]);
        for (field, is_wanted, value) in self.fields.terms() {
            if !matches!(field, NAME | NAMESPACE) {
                terms.to_mut().push(Term {
                    extractor: Extractor::Field(checked_field(&self.reader.served()?, field)?),
                    value: value.to_owned(),
                    is_wanted,
                });
            }
        }
        Ok(terms)
    }

    /// The one namespace that the results can be in, if there is one.
    fn span(&self) -> Option<&str> {
        let mut fixed = self.fields.terms().filter(|&(field, is_wanted, value)| {
            field == NAMESPACE && is_wanted && !value.is_empty()
        });
        (self.namespace.as_deref()).or_else(|| Some(fixed.next()?.2))
    }

    /// Whether the entry passes the filters on labels, name and namespace, which need no unpacking.
    fn passes_outline(&self, entry: &Entry) -> bool {
        (self.labels.is_empty() || self.labels.matches_with(|key| entry.label(key)))
            && (self.fields.is_empty()
                || self.allows(NAME, entry.name()) && self.allows(NAMESPACE, entry.namespace()))
    }

    fn shortlist<'t>(
        &self,
        state: &InformerState,
        terms: &'t [Term],
        listed: &[Arc<Entry>],
    ) -> Result<Shortlist<'t>> {
        self.reader.check_kind(state)?;
        let table = state.table();
        let namespace = self.span().filter(|_| state.is_namespaced());
        let span = match namespace {
            Some(namespace) => Span::Namespace(self.reader.stored_namespace(state, namespace)?),
            None => Span::All,
        };
        let mut missing = state.errors(span);
        if !missing.is_empty() && !state.availability(span).is_in_scope() {
            state.check(span)?;
        }

        let has_gaps = !missing.is_empty();
        if self.is_for_store {
            missing.retain(|gap| !matches!(gap, Error::TooStale { .. }));
        }
        if !self.is_unfiltered()
            && let Some(error) = self.contradiction(state, span, terms)
            && !is_mapping_to(&self.reader.informer)
        {
            missing.insert(0, error);
        }
        if namespace.is_none() && self.exceeds_share(state) {
            let kind = state.label();
            missing.insert(0, Error::SharedOut { kind });
        }
        let worst = match self.is_for_store {
            true => Availability::TooStale,
            false => Availability::Unidentified,
        };
        let may_serve = |namespace: &str| state.availability(Span::of(namespace)) <= worst;

        let (mut indexed, mut unindexed) = (Vec::new(), Vec::new());
        for term in terms {
            match (table.index(&term.extractor), &term.extractor) {
                (Some(index), _) => indexed.push((index, term)),
                (None, Extractor::Function { .. }) => {
                    return Err(Error::NoSuchIndex {
                        kind: state.label(),
                    });
                }
                (None, _) => unindexed.push(term),
            }
        }
        // `if_unknown` stands in for the verdict of an index that failed on the entry.
        let is_spanned = |entry: &Entry| {
            namespace.is_none_or(|namespace| namespace == entry.namespace())
                && self.passes_outline(entry)
        };
        let passes = |entry: &Arc<Entry>, if_unknown: bool| {
            is_spanned(entry)
                && (!has_gaps || may_serve(entry.namespace()))
                && state.shows(entry, self.with_deleted)
                && (indexed.iter()).all(|(index, t)| t.look_up(index, entry).unwrap_or(if_unknown))
        };
        let (total, is_all) = (table.objects().len(), self.is_unfiltered());
        let (mut entries, mut looked_at) = (Vec::with_capacity(if is_all { total } else { 0 }), 0);
        let mut deleted = Vec::new();
        self.candidates(state, namespace, &indexed)
            .for_each(|entry| {
                looked_at += 1;
                if passes(entry, false) {
                    match self.with_deleted.then(|| state.deleted_at(entry)).flatten() {
                        Some(at) => deleted.push((Reverse(at), entry.clone())),
                        None => entries.push(entry.clone()),
                    }
                }
            });
        deleted.sort_by_key(|(at, _)| *at);
        let incomplete = (listed.iter()).filter(|entry| is_spanned(entry) && state.awaits(entry));
        let mut unreadables = Vec::new();
        for (index, _) in indexed.iter().filter(|(index, _)| index.failed().len() > 0) {
            // An index may have failed on most of a kind, as an index of the spec does where only
            // metadata is cached. It is then quicker to go through the one namespace.
            let few =
                namespace.filter(|name| table.objects().count_in(name) < index.failed().len());
            let suspects: Entries<'_> = match few {
                Some(namespace) => self.unindexed(state, Some(namespace)),
                None => Box::new(index.failed()),
            };
            let failed = |entry: &Arc<Entry>| Some((entry.clone(), index.failure(entry)?.clone()));
            unreadables.extend(
                suspects
                    .filter(|entry| passes(entry, true))
                    .filter_map(failed),
            );
        }
        Ok(Shortlist {
            deleted: deleted.into_iter().map(|(_, entry)| entry).collect(),
            incomplete: incomplete.cloned().collect(),
            unreadables,
            picked: Picked {
                entries,
                total,
                epoch: (is_all && !has_gaps).then(|| self.reader.view.epoch()),
            },
            missing,
            unindexed,
            looked_at,
        })
    }

    /// Reports how much work the query did for want of an index. Returns `true` if the informer has
    /// made an index because of that.
    fn makes_an_index(&self, list: &Shortlist<'_>) -> bool {
        let (informer, found) = (
            &self.reader.informer,
            list.picked.entries.len() + list.deleted.len(),
        );
        let total = list.picked.total.max(list.looked_at);
        let is_due = |extractor: &_, objects| informer.index_if_due(extractor, objects, total);
        // Nothing tells which label narrows a query most, so each may get an index.
        let mut labels = self.labels.equalities().filter(|_| list.looked_at > found);
        labels.any(|(key, _)| is_due(&Extractor::Label(key.to_owned()), list.looked_at))
            || (list.unindexed.iter()).any(|term| is_due(&term.extractor, found))
    }

    /// Returns the entries to test, in order: the smallest of an index's matches, the namespace and
    /// the whole kind.
    fn candidates<'s>(
        &self,
        state: &'s InformerState,
        namespace: Option<&str>,
        indexed: &[(&'s IndexTable, &Term)],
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
            .filter(|(_, term)| term.is_wanted)
            .map(|&(index, term)| (index, vec![&*term.value]))
            .chain(by_label);
        let size = |(index, values): &(&IndexTable, Vec<&str>)| {
            values.iter().map(|v| index.count(v)).sum::<usize>()
        };
        let unindexed = match (namespace, self.only_name()) {
            (Some(_), Some(_)) => 1,
            (Some(namespace), None) => objects.count_in(namespace),
            (None, _) => objects.len(),
        };
        let deleted = usize::from(self.with_deleted) * state.table().deleted().len();
        match (
            choices
                .min_by_key(size)
                .filter(|choice| size(choice) < unindexed + deleted),
            namespace,
        ) {
            (Some((index, values)), _) if values.len() == 1 => Box::new(index.get(values[0])),
            (Some((index, values)), _) => {
                let mut all: Vec<_> = values.iter().flat_map(|value| index.get(value)).collect();
                all.sort_by(|a, b| a.order().cmp(&b.order()));
                Box::new(all.into_iter())
            }
            (None, _) => self.unindexed(state, namespace),
        }
    }

    /// The one name that the results can have, if there is one.
    fn only_name(&self) -> Option<&str> {
        let mut terms = self.fields.terms();
        Some(
            terms
                .find(|&(field, is_wanted, _)| field == NAME && is_wanted)?
                .2,
        )
    }

    /// The entries of a namespace or of the whole kind, and after them the deleted ones if they count.
    fn unindexed<'s>(&self, state: &'s InformerState, namespace: Option<&str>) -> Entries<'s> {
        let (objects, name) = (state.table().objects(), self.only_name());
        let living: Entries<'s> = match (namespace, name) {
            (Some(namespace), Some(name)) => Box::new(objects.get(namespace, name).into_iter()),
            (Some(namespace), None) => Box::new(objects.in_namespace(namespace)),
            (None, _) => Box::new(objects.iter()),
        };
        match self.with_deleted {
            true => Box::new(
                living.chain(state.deleted_in(Span::of(namespace.unwrap_or_default()), name)),
            ),
            false => living,
        }
    }
}
