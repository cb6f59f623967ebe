//! Sends a write to the server, and makes later reads wait until the cache shows it.

use http::{Method, Request, StatusCode};
use kube::client::Body;

use super::{Answer, Reason, Service, buffer, request::Address};
use crate::{
    cache::hooks::{
        Handout, Write, blames_request,
        writes::{Operation, Subject},
    },
    syntax::json,
};

impl Service {
    pub(super) async fn write(&self, address: &Address<'_>, request: Request<Body>) -> Answer {
        let is_delete = request.method() == Method::DELETE;
        // Every body that kube makes is in memory, and so can be looked at without taking it.
        let sent = request.body().try_clone().unwrap_or(Body::empty());
        let sent = sent.collect_bytes().await?;
        let (parts, body) = request.into_parts();
        if let Some(refusal) = self.refuse_wipe(address, &parts, &sent).await? {
            return Ok(refusal);
        }
        let request = Request::from_parts(parts, body);
        let asks_dry_run = |modes| json::children(modes).any(|mode| mode.is_ok());
        let is_dry_run = match is_delete && !sent.is_empty() {
            // The options in the body of a delete take the place of those in its URL.
            true => json::member(&sent, "dryRun").is_some_and(asks_dry_run),
            false => address.is_dry_run(),
        };
        if is_dry_run {
            return self.pass_on(address, request, Reason::Write).await;
        }
        let name_in_body = || {
            let name = json::member(json::member(&sent, "metadata")?, "name")?;
            json::text(name).filter(|name| !name.is_empty())
        };
        let subject = match address.key().1 {
            Some(name) => Subject::Named(name.into()),
            None if is_delete => Subject::Any,
            None => name_in_body().map_or(Subject::Unnamed, |name| Subject::Named(name.into())),
        };

        let origin = self.origin(address);
        let operation = match *request.method() {
            Method::DELETE => Operation::Delete,
            Method::POST if address.name.is_empty() => Operation::Create,
            _ => Operation::Change,
        };
        let target = (&*address.namespace, subject);
        let write = Write::begin(&self.cache, address.kind(), target, operation, origin);
        let response = self.send(address, origin, request, Reason::Write).await?;
        let (response, body) = buffer(response).await?;
        if !response.status().is_success() {
            let is_bad_request = blames_request(response.status(), &body);
            write.refused(if is_bad_request {
                400
            } else {
                response.status().as_u16()
            });
            return Ok(response);
        }
        let has_created = response.status() == StatusCode::CREATED;
        write.accepted(|| sent.clone(), body, has_created).await;
        self.note_read_whole(address, response, Handout::Written)
            .await
    }
}
