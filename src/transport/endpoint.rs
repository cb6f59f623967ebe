//! One resource on an API server, and what all requests for it share.

use std::{sync::Arc, time::Duration};

use kube::{
    Client, Resource,
    core::{ApiResource, DynamicObject},
};

use super::{
    ListFilter, Raw,
    http::{Connection, Get, JSON, Response},
    protobuf::{Negotiation, Offer},
};
use crate::{
    config::Limits,
    error::Failure,
    health::WireFormat,
    syntax::{json, key::path_segment, kind::KindName},
};

// Asks for metadata only. A server that cannot do that sends whole objects, and the branch cuts
// them down.
pub(super) const METADATA: Accept = Accept(
    "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,\
     application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
);
pub(super) const METADATA_LIST: Accept = Accept(
    "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,\
     application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
);
pub(super) const WHOLE: Accept = Accept("application/vnd.kubernetes.protobuf,application/json");

/// The media types that a request takes, of which the first is protobuf.
#[derive(Clone, Copy)]
pub(super) struct Accept(&'static str);

impl Accept {
    pub(super) fn header(self, offer: Option<&Offer>) -> &'static str {
        match (offer, self.0.split_once(',')) {
            (None, Some((_protobuf, json))) => json,
            _ => self.0,
        }
    }
}

/// How often pages have been cut down to a quarter, since one did not arrive within the time that a
/// server or a proxy allows a request.
#[derive(Clone, Copy, Default)]
pub(crate) struct SmallerPages(u8);

impl SmallerPages {
    /// Says whether they could be made smaller.
    pub(crate) fn shrink(&mut self) -> bool {
        let could = self.0 < 2;
        self.0 += u8::from(could);
        could
    }

    pub(super) fn size(self, limits: &Limits) -> u32 {
        (limits.page_size >> (2 * self.0)).max(limits.page_size.min(8))
    }
}

/// One resource, in one namespace or in all.
pub(crate) struct Endpoint {
    client: Client,
    pub(super) limits: Arc<Limits>,
    path: String,
    pub(super) metadata_only: bool,
    pub(super) pages: SmallerPages,
    /// How long to wait for a page of a list to begin.
    page_patience: Duration,
    /// Its lists are expected to be too short to make their connection's buffer grow.
    pub(super) has_short_lists: bool,
    /// The resource and the namespace, as an error about a missing right names them.
    object_of_right: String,
    negotiation: Option<Arc<Negotiation>>,
    /// The offer to take protobuf. Without one, lists and watches ask for JSON alone.
    pub(super) offer: Option<Offer>,
}

impl Endpoint {
    pub(crate) fn new(
        client: &Client,
        limits: &Arc<Limits>,
        resource: &ApiResource,
        namespace: Option<&str>,
        metadata_only: bool,
    ) -> Self {
        let encoded = namespace.map(path_segment);
        Self {
            client: client.clone(),
            limits: limits.clone(),
            path: DynamicObject::url_path(resource, encoded.as_deref()),
            metadata_only,
            pages: SmallerPages::default(),
            page_patience: limits.response_timeout,
            has_short_lists: false,
            object_of_right: Self::object_of_right(resource, namespace),
            negotiation: None,
            offer: None,
        }
    }

    /// Lets lists and watches come as protobuf. The caller must make a request again, from a new
    /// endpoint, if its failure [needs JSON](Failure::needs_json).
    pub(crate) fn negotiating(
        mut self,
        negotiation: &Arc<Negotiation>,
        origin: usize,
        resource: &ApiResource,
    ) -> Self {
        let server = (&self.client, origin);
        self.offer = negotiation.offer(server, &self.limits, resource, self.metadata_only);
        self.negotiation = Some(negotiation.clone());
        self
    }

    /// Notes the format of a list or a watch, and returns the offer if the server has taken it.
    pub(super) fn agreed(&self, response: &Response) -> Option<&Offer> {
        let offer = self.offer.as_ref().filter(|_| response.is_protobuf);
        if let Some(negotiation) = &self.negotiation {
            negotiation.note(offer.map_or(WireFormat::Json, |_| WireFormat::Protobuf));
        }
        offer
    }

    /// Waits longer for each page to begin. A server builds a whole page before it answers, and
    /// allows itself a minute for that.
    pub(crate) fn patient(mut self) -> Self {
        self.page_patience = self
            .page_patience
            .saturating_add(self.page_patience.saturating_mul(7) / 6);
        self
    }

    pub(crate) fn with_pages(mut self, pages: SmallerPages) -> Self {
        self.pages = pages;
        self
    }

    /// If lists are expected to be short, their connection is kept open, so that a watch can reuse
    /// it.
    pub(crate) fn expecting_short_lists(mut self, is_expected: bool) -> Self {
        self.has_short_lists = is_expected;
        self
    }

    pub(crate) fn object_of_right(resource: &ApiResource, namespace: Option<&str>) -> String {
        match (KindName::from(resource), namespace) {
            (kind, Some(namespace)) => format!("{kind} in the namespace {namespace}"),
            (kind, None) => format!("{kind} cluster-wide"),
        }
    }

    pub(super) fn right(&self) -> String {
        format!("list and watch {}", self.object_of_right)
    }

    pub(super) async fn send(
        &self,
        filter: &ListFilter,
        parameters: &[(&str, &str)],
        accept: &'static str,
        afterwards: Connection,
    ) -> Result<Response, Failure> {
        let (labels, fields) = (filter.labels.to_string(), filter.fields.to_string());
        let shard = filter.shard.to_string();
        let selectors = [
            ("labelSelector", &*labels),
            ("fieldSelector", &*fields),
            ("shardSelector", &*shard),
        ];
        let pairs = selectors
            .iter()
            .chain(parameters)
            .filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs)
            .finish();
        let get = Get {
            afterwards,
            header: None,
            url: format!("{}?{query}", self.path),
            accept,
            is_watch: parameters.contains(&("watch", "true")),
            right: &self.right(),
        };
        let patience = if get.is_watch {
            self.limits.response_timeout
        } else {
            self.page_patience
        };
        let answer = get.exchange(&self.client, patience).await?;
        answer.map_err(|refusal| match &self.offer {
            Some(offer) => offer.refused(refusal, &self.right()),
            None => refusal.failure,
        })
    }

    pub(crate) async fn get(&self, name: &str) -> Result<Option<Raw>, Failure> {
        let get = Get {
            url: format!("{}/{}", self.path, path_segment(name)),
            accept: JSON,
            is_watch: false,
            afterwards: Connection::Keep,
            header: None,
            right: &format!("get {}", self.object_of_right),
        };
        let Limits {
            response_timeout,
            object_size,
            ..
        } = *self.limits;
        let refusal = match get.exchange(&self.client, response_timeout).await? {
            Ok(response) => {
                let body = response.whole(object_size, response_timeout).await?;
                return Ok(Some(bytes::Bytes::from(body).into()));
            }
            Err(refusal) => refusal,
        };
        // A 404 that does not name the object is about its kind or version, and the object may exist.
        let missing = ["details", "name"]
            .into_iter()
            .try_fold(refusal.body.trim_ascii(), json::member);
        match (refusal.failure.code(), missing.and_then(json::text)) {
            (Some(404), Some(missing)) if missing == name => Ok(None),
            _ => Err(refusal.failure),
        }
    }
}
