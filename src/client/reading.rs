//! One get or list, against the table of one informer.

use std::sync::Arc;

use http::{Response, StatusCode};
use kube::{client::Body, core::DynamicObject};

use super::{
    Answer, Reason, answer,
    request::{Address, Form, Selectors},
};
use crate::{
    FieldSelector, Query, Reader,
    cache::hooks::{
        Entry, Extent, Informer, InformerState, Shortfall, Version, bodies, local_field,
        tracking::{Read, Until, track},
    },
    syntax::{key::Span, kind::is_built_in},
};

/// What the cache has for a get or a list that it is able to answer.
pub(super) enum Covered {
    Object(Option<Arc<Entry>>),
    /// The table has every change up to this version.
    List(Option<Version>),
}

pub(super) struct Answered {
    pub(super) response: Response<Body>,
    /// Why bodies had to be fetched for it, if any had.
    pub(super) fetched_for: Option<Reason>,
}

pub(super) struct Reading<'a> {
    pub(super) address: &'a Address<'a>,
    pub(super) informer: Arc<Informer>,
    pub(super) selectors: Selectors,
    /// The terms of the field selector that are left for the cache to evaluate.
    local_fields: FieldSelector,
}

impl From<Shortfall> for Reason {
    fn from(shortfall: Shortfall) -> Self {
        match shortfall {
            Shortfall::Namespace => Self::NamespaceNotCached,
            Shortfall::OutOfTouch | Shortfall::Forbidden | Shortfall::Behind => Self::OutOfTouch,
            Shortfall::Source => Self::Transformed,
            Shortfall::Filter => Self::Filtered,
        }
    }
}

impl<'a> Reading<'a> {
    pub(super) fn new(address: &'a Address<'a>, informer: Arc<Informer>) -> Self {
        let (selectors, span) = (address.selectors(), Span::of(&address.namespace));
        let local_fields =
            informer.read(|state| Extent::new(state, span).unapplied(&selectors.fields));
        Self {
            address,
            informer,
            selectors,
            local_fields,
        }
    }

    pub(super) fn extent<'s>(&'s self, state: &'s InformerState) -> Extent<'s> {
        Extent::new(state, Span::of(&self.address.namespace))
    }

    fn with_query<T>(&self, run: impl FnOnce(Query<'_, DynamicObject>) -> T) -> T {
        let reader = Reader::new(self.informer.clone(), true, None);
        let query = reader.query().labels(&self.selectors.labels);
        let query = query.fields(&self.local_fields);
        run(match &*self.address.namespace {
            "" => query,
            namespace => query.namespace(namespace),
        })
    }

    /// Whether the cache can tell what the server means by the field selector.
    pub(super) fn knows_fields(&self, state: &InformerState) -> bool {
        self.local_fields.fields().all(|field| {
            state.served().is_some_and(|kind| {
                (kind.namespaced || field != "metadata.namespace")
                    && local_field(&kind.resource, field).is_some()
            })
        })
    }

    /// Whether it selects by a field that the kind's stubs lack.
    pub(super) fn is_beyond_stubs(&self) -> bool {
        let is_in_stub = |field| matches!(field, "metadata.name" | "metadata.namespace");
        !self.local_fields.fields().all(is_in_stub)
            && self
                .informer
                .read(|state| self.extent(state).is_on_demand())
    }

    /// Reports this read to the reconcile that makes it, if any. A selector's field that the cache
    /// does not know is treated as a path, which is certain to be right only for a custom resource.
    pub(super) fn track(&self, knows_fields: bool) {
        track(|tracker| {
            match self.address.key() {
                (namespace, Some(name)) => tracker.read(&self.informer, namespace, Read::Get(name)),
                (_, None) => self.with_query(|query| query.track()),
            }
            if !knows_fields && is_built_in(self.address.group) {
                let fields = &self.selectors.fields;
                let why = format!("the cache cannot tell what the field selector {fields} matches");
                tracker.uncovered(self.address.label(), &why);
            }
        });
    }

    /// Reports a get that the rules may filter out, once the server has said whether the object exists.
    pub(super) fn report_filtered(&self, answer: &Answer) {
        track(|tracker| {
            let (namespace, name) = self.address.key();
            let object = self
                .informer
                .object_name(namespace, name.unwrap_or_default());
            match answer.as_ref().map(Response::status) {
                Ok(StatusCode::NOT_FOUND) => tracker.uncovered_miss(self.address.label(), &object),
                _ => {
                    let why = format!("the cache's rules may filter out {object}");
                    tracker.uncovered(self.address.label(), &why);
                }
            }
        });
    }

    /// Finds what the cache has for this read, or why the server must answer.
    pub(super) fn cover(&self) -> Result<Covered, Shortfall> {
        let Selectors { labels, fields, .. } = &self.selectors;
        self.informer.read(|state| match self.address.key().1 {
            Some(name) => self.extent(state).get(name).map(Covered::Object),
            None => self.extent(state).list(labels, fields).map(Covered::List),
        })
    }

    /// Tells a reconcile that tracks its reads what to wait for, or that no event covers the read.
    pub(super) fn report(&self, shortfall: Shortfall) {
        let ((namespace, name), labels) = (self.address.key(), &self.selectors.labels);
        track(|tracker| {
            let uncovered = |why: &str| tracker.uncovered(self.address.label(), &why);
            match shortfall {
                Shortfall::OutOfTouch => {
                    tracker.wait(&self.informer, namespace, Until::InTouch);
                    // Nobody is told if a watch that reads have opened never gets through.
                    if self.informer.users.is_some() {
                        tracker.unwatched();
                    }
                }
                Shortfall::Forbidden => {
                    tracker.wait(&self.informer, namespace, Until::Readable);
                    // Health tells of a configured kind.
                    match self.informer.is_opened_by_reads() {
                        true => uncovered("it may not be listed"),
                        false => tracker.unwatched(),
                    }
                }
                Shortfall::Behind => {}
                Shortfall::Source => {
                    uncovered("it is cached from a Source, and not from the server")
                }
                Shortfall::Namespace if self.informer.read(InformerState::is_shared_out) => {
                    uncovered(
                        "this replica caches it only in its own share of the namespaces, \
                     and where a rule has `every_replica()`",
                    )
                }
                Shortfall::Namespace if namespace.is_empty() => {
                    uncovered("it is not cached in every namespace");
                }
                Shortfall::Namespace => {
                    uncovered(&format!("it is not cached in the namespace {namespace:?}"));
                }
                Shortfall::Filter if name.is_some() => {}
                Shortfall::Filter => uncovered(&format!(
                    "the cache's rules may filter out part of a list with the selector {:?}",
                    labels.to_string()
                )),
            }
        });
    }

    pub(super) async fn answer(&self, covered: Covered, form: Form) -> Result<Answered, Reason> {
        let (informer, mut fetched_for) = (&self.informer, None);
        let response = match covered {
            Covered::Object(Some(entry)) => match answer::check(&entry, form) {
                // Whoever asks for a Secret's metadata does not want its data in memory.
                Err(reason) if form == Form::Metadata && self.address.kind() == ("", "secrets") => {
                    answer::object(&*bodies::held(informer, &entry).ok_or(reason)?, form)?
                }
                Err(reason) if entry.may_have_body() => {
                    let mut has_fetched = false;
                    let body = bodies::body_of(informer, &entry, &mut has_fetched).await;
                    fetched_for = has_fetched.then_some(reason);
                    answer::object(&*body.ok_or(reason)?, form)?
                }
                _ => answer::object(&entry, form)?,
            },
            Covered::Object(None) => {
                bodies::expect(informer, &self.address.namespace, &self.address.name);
                answer::not_found(self.address)
            }
            Covered::List(version) => return Box::pin(self.list(version, form)).await,
        };
        Ok(Answered {
            response,
            fetched_for,
        })
    }

    async fn list(&self, version: Option<Version>, form: Form) -> Result<Answered, Reason> {
        if self.is_beyond_stubs() {
            return Err(Reason::Parameters);
        }
        let entries = self.with_query(|query| query.entries());
        // The rules may have changed while the objects were picked.
        self.cover()?;
        let fields = &self.selectors.fields;
        if self.informer.read(|s| self.extent(s).unapplied(fields)) != self.local_fields {
            return Err(Reason::OutOfTouch);
        }
        let kind = self.informer.read(|state| state.served().cloned());
        let kind = kind.filter(|kind| kind.resource.version == self.address.version);
        let kind = kind.ok_or(Reason::OtherVersion)?;
        let mut entries = entries.map_err(|_| Reason::Unreadable)?;
        if self
            .selectors
            .limit
            .is_some_and(|most| entries.len() > most)
        {
            return Err(Reason::Parameters);
        }
        let lacking =
            |entry: &Arc<Entry>| Some((answer::check(entry, form).err()?, entry.may_have_body()));
        // One that no body can make up for comes first.
        let lacking = entries
            .iter()
            .filter_map(lacking)
            .min_by_key(|(_, may_have_body)| *may_have_body);
        let mut has_fetched = false;
        if let Some((reason, true)) = lacking {
            let may_fetch = form == Form::Whole;
            let whole = bodies::fetch_few(&self.informer, entries, may_fetch, &mut has_fetched);
            entries = whole.await.ok_or(reason)?;
        }
        Ok(Answered {
            response: answer::list(&kind.resource, entries, version, form)?,
            fetched_for: lacking.filter(|_| has_fetched).map(|(reason, _)| reason),
        })
    }
}
