//! Lists, watches and gets one resource on an API server.

use std::{sync::Arc, time::Duration};

use kube::{
    Client, Resource,
    core::{ApiResource, DynamicObject},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::time::Instant;

use super::{
    ListFilter, Raw,
    http::{Connection, Get, JSON, Response},
    line::Line,
    protobuf::{Events, Items, Negotiation, Offer},
    split::{Assembler, PageEnd, PageSplitter},
};
use crate::{
    config::Limits,
    error::Failure,
    health::WireFormat,
    syntax::{json, kind::KindName},
};

// Asks for metadata only. A server that cannot do that sends whole objects, and the branch cuts
// them down.
const METADATA: Accept = Accept(
    "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,\
     application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
);
const METADATA_LIST: Accept = Accept(
    "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,\
     application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
);
const WHOLE: Accept = Accept("application/vnd.kubernetes.protobuf,application/json");
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The media types that a request takes, of which the first is protobuf.
#[derive(Clone, Copy)]
struct Accept(&'static str);

impl Accept {
    fn header(self, offer: Option<&Offer>) -> &'static str {
        match (offer, self.0.split_once(',')) {
            (None, Some((_protobuf, json))) => json,
            _ => self.0,
        }
    }
}

/// One resource, in one namespace or in all.
pub(crate) struct Endpoint {
    client: Client,
    limits: Arc<Limits>,
    path: String,
    metadata_only: bool,
    /// How long to wait for a page of a list to begin.
    page_patience: Duration,
    /// Its lists are expected to be too short to make their connection's buffer grow.
    has_short_lists: bool,
    /// The resource and the namespace, as an error about a missing right names them.
    object_of_right: String,
    negotiation: Option<Arc<Negotiation>>,
    /// The offer to take protobuf. Without one, lists and watches ask for JSON alone.
    offer: Option<Offer>,
}

impl Endpoint {
    pub(crate) fn new(
        client: &Client,
        limits: &Arc<Limits>,
        resource: &ApiResource,
        namespace: Option<&str>,
        metadata_only: bool,
    ) -> Self {
        let encoded = namespace.map(|name| utf8_percent_encode(name, PATH_SEGMENT).to_string());
        Self {
            client: client.clone(),
            limits: limits.clone(),
            path: DynamicObject::url_path(resource, encoded.as_deref()),
            metadata_only,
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
    fn agreed(&self, response: &Response) -> Option<&Offer> {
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

    fn right(&self) -> String {
        format!("list and watch {}", self.object_of_right)
    }

    async fn send(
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

    /// A consistent list: as of now, or as of exactly the version `at`.
    pub(crate) fn list<'a>(
        &'a self,
        filter: &'a ListFilter,
        at: Option<&str>,
        paged: bool,
    ) -> List<'a> {
        List {
            endpoint: self,
            filter,
            limit: if paged {
                self.limits.page_size.to_string()
            } else {
                String::new()
            },
            page: None,
            next: Some(String::new()),
            remaining: 0,
            version: at.unwrap_or_default().to_owned(),
        }
    }

    /// The version that the server is at, from a consistent list of one item's metadata, or with
    /// `as_list` from the very request that begins a paged list.
    pub(crate) async fn version(
        &self,
        filter: &ListFilter,
        as_list: bool,
    ) -> Result<String, Failure> {
        let (limit, accept, afterwards) = match as_list {
            true => (self.limits.page_size, self.list_accept(), Connection::Close),
            false => (1, METADATA_LIST.header(None), Connection::Keep),
        };
        let parameters = [("limit", &*limit.to_string())];
        self.version_of(self.send(filter, &parameters, accept, afterwards).await?)
            .await
    }

    /// The version that the server's watches have reached, from a list of nothing in its watch cache.
    pub(crate) async fn watched_version(&self, filter: &ListFilter) -> Result<String, Failure> {
        // Such a list may ignore its limit, so it asks for a name that hardly any kind allows.
        let mut filter = filter.clone();
        if !filter.is_by_name() {
            filter.fields = filter.fields.with_term("metadata.name", true, "-");
        }
        let (parameters, accept) = (
            [("limit", "1"), ("resourceVersion", "0")],
            METADATA_LIST.header(None),
        );
        self.version_of(
            self.send(&filter, &parameters, accept, Connection::Keep)
                .await?,
        )
        .await
    }

    async fn version_of(&self, response: Response) -> Result<String, Failure> {
        let offer = self.offer.as_ref().filter(|_| response.is_protobuf);
        let mut page = Page::new(response, offer, &self.limits);
        while page.next(&self.limits).await?.is_some() {}
        Ok(page.finish()?.resource_version)
    }

    fn list_accept(&self) -> &'static str {
        let accept = if self.metadata_only {
            METADATA_LIST
        } else {
            WHOLE
        };
        accept.header(self.offer.as_ref())
    }

    /// A watch from a version, or without one a streaming list that turns into a watch. The server
    /// ends it after `seconds`.
    pub(crate) async fn watch(
        &self,
        filter: &ListFilter,
        from: Option<&str>,
        seconds: u64,
    ) -> Result<Watch, Failure> {
        let opened = Instant::now();
        let timeout = seconds.to_string();
        let mut parameters = vec![
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &*timeout),
        ];
        match from {
            Some(version) => parameters.push(("resourceVersion", version)),
            None => parameters.extend([
                ("sendInitialEvents", "true"),
                ("resourceVersionMatch", "NotOlderThan"),
            ]),
        }
        let accept = if self.metadata_only { METADATA } else { WHOLE };
        let accept = accept.header(self.offer.as_ref());
        let response = self
            .send(filter, &parameters, accept, Connection::Close)
            .await?;
        Ok(Watch {
            protobuf: self
                .agreed(&response)
                .map(|offer| Box::new(Events::new(offer))),
            response,
            // The event's type and brackets come on top of the object.
            lines: Assembler::new(self.limits.object_size + 64),
            due_to_end: opened + Duration::from_secs(seconds.saturating_sub(1)),
            drained_by: None,
            right: self.right(),
        })
    }

    pub(crate) async fn get(&self, name: &str) -> Result<Option<Raw>, Failure> {
        let get = Get {
            url: format!("{}/{}", self.path, utf8_percent_encode(name, PATH_SEGMENT)),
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

struct Page {
    response: Response,
    splitter: PageSplitter,
    /// Takes the place of `splitter` if the page is in protobuf.
    protobuf: Option<Items>,
}

impl Page {
    fn new(response: Response, offer: Option<&Offer>, limits: &Limits) -> Self {
        Self {
            response,
            splitter: PageSplitter::new(limits.object_size),
            protobuf: offer.map(Items::new),
        }
    }

    async fn next(&mut self, limits: &Limits) -> Result<Option<Raw>, Failure> {
        while self
            .response
            .fill(
                limits.response_timeout,
                Failure::timeout("the rest of a list"),
            )
            .await?
        {
            let item = match &mut self.protobuf {
                Some(items) => items.item(&mut self.response.chunk).await?,
                None => self.splitter.item(&mut self.response.chunk)?,
            };
            if item.is_some() {
                return Ok(item);
            }
        }
        Ok(None)
    }

    fn finish(&mut self) -> Result<PageEnd, Failure> {
        match &mut self.protobuf {
            Some(items) => items.finish(),
            None => self.splitter.finish(),
        }
    }
}

/// The items of a list, across its pages.
pub(crate) struct List<'a> {
    endpoint: &'a Endpoint,
    filter: &'a ListFilter,
    limit: String,
    page: Option<Page>,
    /// The token of the page to ask for; empty for the first, and `None` after the last.
    next: Option<String>,
    /// How many items are known to be still to come.
    remaining: i64,
    /// The version of the whole list, once it has ended. It is empty if the server gives none.
    pub(crate) version: String,
}

impl List<'_> {
    pub(crate) async fn next(&mut self) -> Result<Option<Raw>, Failure> {
        let limits = &self.endpoint.limits;
        while let Some(token) = &self.next {
            let Some(page) = &mut self.page else {
                let mut parameters = vec![("limit", &*self.limit), ("continue", token)];
                if token.is_empty() && !self.version.is_empty() {
                    parameters.push(("resourceVersion", &self.version));
                    parameters.push(("resourceVersionMatch", "Exact"));
                }
                let accept = self.endpoint.list_accept();
                let may_be_last = self.remaining <= i64::from(limits.page_size);
                let is_short =
                    self.filter.is_by_name() || self.endpoint.has_short_lists && token.is_empty();
                let afterwards = if may_be_last && !is_short {
                    Connection::Close
                } else {
                    Connection::Keep
                };
                let response = self
                    .endpoint
                    .send(self.filter, &parameters, accept, afterwards)
                    .await?;
                let offer = self.endpoint.agreed(&response);
                self.page = Some(Page::new(response, offer, limits));
                continue;
            };
            if let Some(item) = page.next(limits).await? {
                return Ok(Some(item));
            }
            let end = page.finish()?;
            let next = end.r#continue.filter(|token| !token.is_empty());
            if next == self.next {
                return Err(Failure::malformed("a list repeats a page"));
            }
            if token.is_empty() {
                self.version = end.resource_version;
            }
            self.remaining = end.remaining_item_count.unwrap_or(0);
            if next.is_some() {
                page.response.hand_back().await;
            }
            (self.page, self.next) = (None, next);
        }
        Ok(None)
    }
}

pub(crate) struct Watch {
    response: Response,
    lines: Assembler,
    /// Takes the place of `lines` if the watch is in protobuf.
    protobuf: Option<Box<Events>>,
    due_to_end: Instant,
    /// By when all must have been read that was on its way at the timeout.
    drained_by: Option<Instant>,
    right: String,
}

impl Watch {
    /// Whether it holds a grown buffer, which a new watch would not.
    pub(crate) fn is_bloated(&self) -> bool {
        self.response.was_long()
    }

    /// Whether it has been read for `grace` since its timeout. Its events are then older than that,
    /// since a proxy or a slow link holds them back, and there is no telling how much older.
    pub(crate) fn is_overdue(&mut self, grace: Duration) -> bool {
        let now = Instant::now();
        if self.drained_by.is_none() && now >= self.due_to_end {
            self.drained_by = now.checked_add(grace);
        }
        self.drained_by.is_some_and(|limit| now > limit)
    }

    /// The next event, or `None` if the watch ended at its timeout. Cancelling this call loses
    /// nothing.
    pub(crate) async fn next(&mut self, patience: Duration) -> Result<Option<Line>, Failure> {
        let is_between_events = if let Some(events) = &mut self.protobuf {
            match events
                .next(&mut self.response, patience, &self.right)
                .await?
            {
                Some(line) => return Ok(Some(line)),
                None => events.is_between_events(),
            }
        } else {
            while self.response.fill(patience, Failure::SILENT_WATCH).await? {
                match self.lines.line(&mut self.response.chunk)? {
                    Some(line) if line.json.trim_ascii().is_empty() => {}
                    Some(line) => return Line::parse(&line, &self.right).map(Some),
                    None => {}
                }
            }
            self.lines.is_empty()
        };
        // A server that shuts down ends its watches cleanly too, but early.
        if is_between_events && Instant::now() >= self.due_to_end {
            return Ok(None);
        }
        Err(match is_between_events {
            true => Failure::ENDED_EARLY,
            false => Failure::connection("the watch ended in mid-event"),
        })
    }
}
