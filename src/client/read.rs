//! Decides whether the cache answers a get or a list.

use std::{sync::Arc, time::Duration};

use http::{Request, Response, StatusCode};
use kube::{client::Body, core::DynamicObject};

use super::{
    Answer, Reason, Service, answer, buffer,
    bypass::Unresolved,
    request::{Address, Form, Selectors},
};
use crate::{
    FieldSelector, Query, Reader,
    cache::hooks::{
        Entry, Extent, Header, Informer, InformerState, Shortfall, Version, local_field,
        tracking::{Read, Until, track},
        writes::{self, ServerRead, Visibility},
    },
    syntax::{json, key::Span, kind::is_built_in},
};

/// What the cache has for a get or a list that it is able to answer.
enum Covered {
    Object(Option<Arc<Entry>>),
    /// The table has every change up to this version.
    List(Option<Version>),
}

/// A get or a list of a kind that is cached.
struct Reading<'a> {
    address: &'a Address<'a>,
    informer: &'a Arc<Informer>,
    selectors: Selectors,
    /// The terms of the field selector that are left for the cache to evaluate.
    local_fields: FieldSelector,
}

impl Service {
    pub(super) async fn read(&self, address: &Address<'_>, request: Request<Body>) -> Answer {
        let knows_bypassed = match self.resolve_bypassed().await {
            Err(Unresolved::Unknown(name)) => {
                let message = format!(
                    "the cached client is to bypass \"{name}\", but the server has no such kind: \
                     check the name, or make it an optional kind of the cache if it comes later"
                );
                return Ok(answer::refusal("UnknownBypass", &message));
            }
            resolved => resolved.is_ok(),
        };
        let mut informer = self.cache.informer_at(address.kind());
        if informer.is_none() && self.options.caches_on_read && knows_bypassed {
            informer = Box::pin(self.start_caching(address)).await;
        }
        let Some(informer) = &informer else {
            track(|tracker| tracker.uncovered(address.label(), &"the kind is not cached"));
            return Box::pin(self.pass_on(address, request, Reason::KindNotCached)).await;
        };
        let (span, name) = (Span::of(&address.namespace), address.key().1);
        let (selectors, is_plain) = address.selectors();
        let reading = Reading {
            address,
            informer,
            local_fields: informer
                .read(|state| Extent::new(state, span).unapplied(&selectors.fields)),
            selectors,
        };
        let knows_fields = informer.read(|state| reading.knows_fields(state));
        reading.track(knows_fields);
        let form = address.form(request.headers());
        let form = form.filter(|_| is_plain && knows_fields);
        let form = match knows_bypassed {
            true => informer.read(|state| self.admit(&reading, state, form)),
            false => Err(Reason::Bypassed),
        };

        // Waiting is of no use to a read that the server will answer anyway.
        let waits = form.is_ok()
            && informer
                .read(|state| Extent::new(state, span).check())
                .is_ok();
        let patience = if waits {
            self.options.write_wait
        } else {
            Duration::ZERO
        };
        let horizon = writes::horizon(informer);
        let mut visibility = writes::catch_up(informer, (span, name), horizon, patience).await;
        // What the server lists under a selector says nothing of the objects that do not match it.
        let is_selective = name.is_none() && !reading.selectors.is_empty();
        if visibility == Visibility::InDoubt && is_selective && waits && reading.is_listable() {
            visibility = Box::pin(writes::settle_doubts(informer, (span, None), patience)).await;
        }
        let covered = reading.cover();
        // After a write of ours, the object may be missing only because the watch has yet to bring it.
        let is_filtered_get = matches!(covered, Err(Reason::Filtered))
            && !address.name.is_empty()
            && visibility != Visibility::Late;
        let answer = form.and_then(|form| match (visibility, covered) {
            (Visibility::Shown, covered) => reading.answer(covered?, form),
            (_, Err(reason)) if !waits => Err(reason),
            (Visibility::Late, _) => Err(Reason::WriteNotSeen),
            (Visibility::InDoubt, _) => Err(Reason::WriteInDoubt),
        });
        let reason = match answer {
            Ok(response) => {
                self.counts.count(address.label(), None);
                return Ok(response);
            }
            Err(reason) => reason,
        };
        track(|tracker| tracker.wait(informer, &address.namespace, Until::Listed));
        let answer = match reason {
            Reason::WriteInDoubt => Box::pin(self.settle_doubts(&reading, request)).await,
            _ => Box::pin(self.pass_on(address, request, reason)).await,
        };
        if is_filtered_get {
            reading.report_filtered(&answer);
        }
        answer
    }

    /// Sends a read to the server. Later reads wait until the cache shows what this one found, so
    /// that they never see an older state.
    async fn settle_doubts(&self, reading: &Reading<'_>, request: Request<Body>) -> Answer {
        let (address, name) = (reading.address, reading.address.key().1);
        let read = ServerRead::begin(reading.informer, Span::of(&address.namespace), name);
        let response = self.pass_on(address, request, Reason::WriteInDoubt).await?;
        let (response, body) = buffer(response).await?;
        let objects = match (response.status(), name) {
            (StatusCode::OK, None) => json::items(&body),
            (StatusCode::OK, Some(_)) => Header::read(&body).map(|_| vec![body.clone()]),
            (StatusCode::NOT_FOUND, Some(_)) => Some(Vec::new()),
            _ => None,
        };
        if let Some(objects) = objects {
            read.finish(&objects, reading.selectors.is_empty()).await;
        }
        Ok(response)
    }

    /// Fails if the request must go to the server, whatever the cache holds.
    fn admit(
        &self,
        reading: &Reading<'_>,
        state: &InformerState,
        form: Option<Form>,
    ) -> Result<Form, Reason> {
        let (address, kind) = (reading.address, state.served().ok_or(Reason::OutOfTouch)?);
        let is_list_of_all = address.key() == ("", None);
        if self.bypasses(kind) {
            Err(Reason::Bypassed)
        } else if !address.subresource.is_empty() {
            Err(Reason::Subresource)
        } else if address.version != kind.resource.version {
            Err(Reason::OtherVersion)
        } else {
            let is_known = (is_list_of_all || kind.has_scope_of(&address.namespace))
                && address.has_plain_names();
            form.filter(|_| is_known).ok_or(Reason::Parameters)
        }
    }
}

impl Reading<'_> {
    fn extent<'s>(&'s self, state: &'s InformerState) -> Extent<'s> {
        Extent::new(state, Span::of(&self.address.namespace))
    }

    fn is_listable(&self) -> bool {
        let Selectors { labels, fields } = &self.selectors;
        (self.informer).read(|state| self.extent(state).list(labels, fields).is_ok())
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
    fn knows_fields(&self, state: &InformerState) -> bool {
        self.local_fields.fields().all(|field| {
            state.served().is_some_and(|kind| {
                (kind.namespaced || field != "metadata.namespace")
                    && local_field(&kind.resource, field).is_some()
            })
        })
    }

    /// Reports this read to the reconcile that makes it, if any. A selector's field that the cache
    /// does not know is treated as a path, which is certain to be right only for a custom resource.
    fn track(&self, knows_fields: bool) {
        track(|tracker| {
            match self.address.key() {
                (namespace, Some(name)) => tracker.read(self.informer, namespace, Read::Get(name)),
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
    fn report_filtered(&self, answer: &Answer) {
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

    /// Finds what the cache has for this read, or why the server must answer. In that case it also
    /// tells a reconcile that tracks its reads what to wait for, or that no event covers the read.
    fn cover(&self) -> Result<Covered, Reason> {
        let (namespace, name) = self.address.key();
        let Selectors { labels, fields } = &self.selectors;
        let covered = self.informer.read(|state| match name {
            Some(name) => self.extent(state).get(name).map(Covered::Object),
            None => self.extent(state).list(labels, fields).map(Covered::List),
        });
        let shortfall = match covered {
            Ok(covered) => return Ok(covered),
            Err(shortfall) => shortfall,
        };
        track(|tracker| {
            let uncovered = |why: &str| tracker.uncovered(self.address.label(), &why);
            match shortfall {
                Shortfall::OutOfTouch => tracker.wait(self.informer, namespace, Until::InTouch),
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
        Err(match shortfall {
            Shortfall::Namespace => Reason::NamespaceNotCached,
            Shortfall::OutOfTouch | Shortfall::Behind => Reason::OutOfTouch,
            Shortfall::Source => Reason::Transformed,
            Shortfall::Filter => Reason::Filtered,
        })
    }

    fn answer(&self, covered: Covered, form: Form) -> Result<Response<Body>, Reason> {
        match covered {
            Covered::Object(Some(entry)) => answer::object(&entry, form),
            Covered::Object(None) => Ok(answer::not_found(self.address)),
            Covered::List(version) => {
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
                let entries = entries.map_err(|_| Reason::Unreadable)?;
                answer::list(&kind.resource, entries, version, form)
            }
        }
    }
}
