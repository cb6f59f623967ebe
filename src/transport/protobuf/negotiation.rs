//! Chooses between protobuf and JSON for a kind's requests, and finds out the server's version
//! where protobuf needs it.

use std::{sync::Arc, time::Duration};

use kube::{Client, core::ApiResource};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::Instant;

use super::{
    MAX_STATUS, Unfit,
    frames::{self, MAGIC},
    kind::Kind,
    transcode::{Encoded, Transcoder},
};
use crate::{
    config::Limits,
    error::Failure,
    health::WireFormat,
    transport::{
        Cooldown,
        http::{self, Refusal},
    },
};

/// How long a kind stays with JSON after protobuf has failed. By then the object that caused it may
/// be deleted, or the trouble may have passed.
const FOR_A_WHILE: Duration = Duration::from_secs(10 * 60);
/// A server's version is trusted for responses that begin within this time after it was asked for.
/// An upgrade takes longer, and ends the responses that are open.
const RELEASE_HOLDS: Duration = Duration::from_secs(10);

/// What the requests of one kind have learned.
#[derive(Default)]
pub(crate) struct Negotiation(Mutex<Learned>);

#[derive(Default)]
struct Learned {
    latest: Option<WireFormat>,
    json_only: Cooldown,
    /// For each origin, its minor version and when that was asked for.
    releases: Vec<(usize, u8, Instant)>,
}

impl Learned {
    fn is_json_only(&self) -> bool {
        self.json_only.is_on(Instant::now())
    }
}

impl Negotiation {
    /// The format of the latest list or watch.
    pub(crate) fn format(&self) -> Option<WireFormat> {
        self.0.lock().latest
    }

    pub(in crate::transport) fn note(&self, format: WireFormat) {
        let mut learned = self.0.lock();
        if !learned.is_json_only() {
            learned.latest = Some(format);
        }
    }

    /// The offer to make with the next request, or `None` if it is to ask for JSON alone.
    pub(in crate::transport) fn offer(
        self: &Arc<Self>,
        (client, origin): (&Client, usize),
        limits: &Arc<Limits>,
        resource: &ApiResource,
        metadata_only: bool,
    ) -> Option<Offer> {
        if !limits.protobuf || self.0.lock().is_json_only() {
            return None;
        }
        Some(Offer {
            kind: match metadata_only {
                true => Kind::METADATA,
                false => Kind::find(&resource.api_version, &resource.kind)?,
            },
            label: crate::syntax::kind::KindName::from(resource)
                .to_string()
                .into(),
            negotiation: self.clone(),
            client: client.clone(),
            origin,
            limits: limits.clone(),
        })
    }
}

/// A request's offer to take protobuf, with all that it takes to read the answer.
#[derive(Clone)]
pub(in crate::transport) struct Offer {
    pub(super) kind: Kind,
    pub(super) limits: Arc<Limits>,
    /// The kind, as logs name it.
    label: Arc<str>,
    negotiation: Arc<Negotiation>,
    client: Client,
    origin: usize,
}

impl Offer {
    /// Takes the kind back to JSON, and returns the failure that has the request made again.
    pub(super) fn withdraw(&self, reason: Unfit) -> Failure {
        let mut learned = self.negotiation.0.lock();
        let is_news = !learned.is_json_only();
        learned.json_only = Cooldown::until(Instant::now() + FOR_A_WHILE);
        learned.latest = Some(WireFormat::Json);
        drop(learned);
        if is_news {
            tracing::info!(kind = &*self.label, %reason, "a kind goes from protobuf back to JSON");
        }
        Failure::NEEDS_JSON
    }

    /// The failure that the same refusal would have been in JSON.
    pub(in crate::transport) fn refused(&self, refusal: Refusal, right: &str) -> Failure {
        let Refusal { failure, body } = refusal;
        let code = match failure.code() {
            // An aggregated API may agree to protobuf, and then find that its types have none.
            Some(406) => return self.withdraw(Unfit::Refused),
            Some(code) if body.starts_with(MAGIC) => code,
            _ => return failure,
        };
        let retry_after = failure.retry_after().map(|wait| wait.as_secs());
        let transcoder = Transcoder {
            kind: Kind::STATUS,
            limit: MAX_STATUS,
            release: None,
        };
        let wrapped = Encoded {
            bytes: &body,
            is_cut: false,
        };
        match frames::unwrap(wrapped, Kind::STATUS).and_then(|status| transcoder.object(status)) {
            Ok(status) => Failure::answer(code, &status.json, retry_after, right),
            Err(reason) => self.withdraw(reason),
        }
    }

    /// The minor version of the server that began a response at `began`.
    pub(super) async fn release(&self, began: Instant) -> Option<u8> {
        let holds = |known: &&(usize, u8, Instant)| {
            known.0 == self.origin && began <= known.2 + RELEASE_HOLDS
        };
        if let Some(known) = self.negotiation.0.lock().releases.iter().find(holds) {
            return Some(known.1);
        }
        let asked_at = Instant::now();
        let request = ::http::Request::get("/version").body(Vec::new()).ok()?;
        let answer = http::call(&self.client, request, self.limits.response_timeout).await;
        let release = minor_version(&answer.ok()?.success("").ok()?)?;
        let releases = &mut self.negotiation.0.lock().releases;
        releases.retain(|known| known.0 != self.origin);
        releases.push((self.origin, release, asked_at));
        Some(release)
    }
}

fn minor_version(document: &[u8]) -> Option<u8> {
    #[derive(Deserialize)]
    struct Version {
        major: String,
        minor: String,
    }
    let Version { major, minor } = serde_json::from_slice(document).ok()?;
    // Providers mark their own builds as `33+`.
    let minor = minor.trim_end_matches('+').parse().ok();
    minor.filter(|_| major == "1")
}
