//! Decides who answers a get or a list: the cache, a watch of its own, or the server.

use std::{sync::Arc, time::Duration};

use http::{Request, StatusCode};
use kube::client::Body;

use super::{
    Answer, Reason, Service, answer, buffer,
    bypass::Unresolved,
    reading::{Answered, Reading},
    request::{Address, Form},
};
use crate::{
    cache::hooks::{
        Header, Informer, InformerState, Shortfall, bodies, first_list,
        tracking::{Until, is_tracked, track},
        writes::{self, ServerRead, Visibility},
    },
    syntax::{json, key::Span},
};

/// Why an informer cannot answer a read.
struct Miss<'a> {
    reading: Reading<'a>,
    reason: Reason,
    /// What its table lacks, other than a write of ours that is about to come.
    shortfall: Option<Shortfall>,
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
        if let Some(informer) = informer.as_ref().filter(|_| is_tracked()) {
            first_list(informer, Span::of(&address.namespace)).await;
        }
        // Every change would concern a list by a field that stubs lack, so it gets a watch of its own.
        let is_beyond =
            |kind: &Arc<Informer>| Reading::new(address, kind.clone()).is_beyond_stubs();
        let needs_own =
            is_tracked() && address.name.is_empty() && informer.as_ref().is_some_and(is_beyond);
        let own = match needs_own && knows_bypassed {
            true => Box::pin(self.follow(address)).await,
            false => None,
        };
        let informer = own.as_ref().map(|(own, _hold)| own.clone()).or(informer);
        let form = address.form(request.headers());
        let mut miss = match informer {
            None => None,
            Some(informer) => match self.ask(address, informer, form, knows_bypassed).await {
                Ok(response) => return Ok(response),
                Err(miss) => Some(miss),
            },
        };
        let is_unwatched = |miss: &Miss<'_>| miss.shortfall.is_some_and(Shortfall::is_unwatched);
        if miss.as_ref().is_none_or(|miss| is_unwatched(miss))
            && knows_bypassed
            && is_tracked()
            && let Some((own, _hold)) = Box::pin(self.follow(address)).await
        {
            match Box::pin(self.ask(address, own, form, true)).await {
                Ok(response) => return Ok(response),
                Err(own) => miss = Some(own),
            }
        }
        match miss {
            Some(miss) => Box::pin(self.ask_server(*miss, request, form)).await,
            None => {
                track(|tracker| tracker.uncovered(address.label(), &"the kind is not cached"));
                Box::pin(self.pass_on(address, request, Reason::KindNotCached)).await
            }
        }
    }

    /// Answers from one informer, and makes the read a tracked one of it either way.
    async fn ask<'a>(
        &self,
        address: &'a Address<'a>,
        informer: Arc<Informer>,
        form: Option<Form>,
        knows_bypassed: bool,
    ) -> Result<http::Response<Body>, Box<Miss<'a>>> {
        let reading = Reading::new(address, informer);
        let (informer, span, name) = (
            &reading.informer,
            Span::of(&address.namespace),
            address.key().1,
        );
        let knows_fields = informer.read(|state| reading.knows_fields(state));
        reading.track(knows_fields);
        let form = form.filter(|_| reading.selectors.is_plain && knows_fields);
        let form = match knows_bypassed {
            true => informer.read(|state| self.admit(&reading, state, form)),
            false => Err(Reason::Bypassed),
        };

        // Waiting is of no use to a read that the server will answer anyway.
        let waits = form.is_ok() && informer.read(|state| reading.extent(state).check()).is_ok();
        let patience = if waits {
            self.options.write_wait
        } else {
            Duration::ZERO
        };
        let horizon = writes::horizon(informer);
        let mut visibility = writes::catch_up(informer, (span, name), horizon, patience).await;
        // What the server lists under a selector says nothing of the objects that do not match it.
        let is_selective = name.is_none() && !reading.selectors.is_empty();
        if visibility == Visibility::InDoubt && is_selective && waits && reading.cover().is_ok() {
            visibility = Box::pin(writes::settle_doubts(informer, (span, None), patience)).await;
        }
        let covered = reading.cover();
        // After a write of ours, the object may be missing only because the watch has yet to bring it.
        let is_coming = |shortfall: &Shortfall| {
            *shortfall == Shortfall::Filter && name.is_some() && visibility == Visibility::Late
        };
        let shortfall = covered
            .as_ref()
            .err()
            .copied()
            .filter(|own| !is_coming(own));
        let answer = match (form, visibility, covered) {
            (Err(reason), ..) => Err(reason),
            (Ok(form), Visibility::Shown, Ok(covered)) => reading.answer(covered, form).await,
            (_, _, Err(shortfall)) if !waits || visibility == Visibility::Shown => {
                Err(shortfall.into())
            }
            (_, Visibility::InDoubt, _) => Err(Reason::WriteInDoubt),
            _ => Err(Reason::WriteNotSeen),
        };
        match answer {
            Ok(Answered {
                response,
                fetched_for,
            }) => {
                self.counts.count(address.label(), fetched_for);
                Ok(response)
            }
            Err(reason) => Err(Box::new(Miss {
                reading,
                reason,
                shortfall,
            })),
        }
    }

    async fn ask_server(
        &self,
        miss: Miss<'_>,
        request: Request<Body>,
        form: Option<Form>,
    ) -> Answer {
        let Miss {
            reading,
            reason,
            shortfall,
        } = miss;
        let (address, informer) = (reading.address, &reading.informer);
        shortfall.inspect(|shortfall| reading.report(*shortfall));
        track(|tracker| tracker.wait(informer, &address.namespace, Until::Listed));
        if reason == Reason::Transformed && !self.counts.has_passed_on(&address.label(), reason) {
            tracing::warn!(
                kind = address.label(),
                "a read goes to the server, since a transform or a source has changed what it asks for"
            );
        }
        let answer = match reason {
            Reason::WriteInDoubt => self.settle_doubts(&reading, request).await,
            _ => self.pass_on(address, request, reason).await,
        };
        if shortfall == Some(Shortfall::Filter) && !address.name.is_empty() {
            reading.report_filtered(&answer);
        }
        let lacked_bodies = matches!(reason, Reason::NotFetched | Reason::Transformed)
            && shortfall.is_none()
            && address.name.is_empty()
            && form == Some(Form::Whole);
        match answer? {
            response if lacked_bodies && response.status() == StatusCode::OK => {
                let (response, body) = buffer(response).await?;
                bodies::keep_listed(informer, json::items(&body).unwrap_or_default()).await;
                Ok(response)
            }
            response => Ok(response),
        }
    }

    /// Sends a read to the server. Later reads wait until the cache shows what this one found, so
    /// that they never see an older state.
    async fn settle_doubts(&self, reading: &Reading<'_>, request: Request<Body>) -> Answer {
        let (address, name) = (reading.address, reading.address.key().1);
        let read = ServerRead::begin(&reading.informer, Span::of(&address.namespace), name);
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
            // kube's `watcher` lists in pages, and its watch does best to start from the newest version.
            let is_watcher = || self.counts.has_passed_on(&address.label(), Reason::Watch);
            let is_known = is_known && !(reading.selectors.limit.is_some() && is_watcher());
            form.filter(|_| is_known).ok_or(Reason::Parameters)
        }
    }
}
