//! Lists in pages, and the probes that are lists of next to nothing.

use super::{
    ListFilter, Raw,
    endpoint::{Endpoint, METADATA_LIST, SmallerPages, WHOLE},
    http::{Connection, Response},
    protobuf::{Items, Offer},
    retry::Tries,
    split::{PageEnd, PageSplitter},
};
use crate::{config::Limits, error::Failure};

impl Endpoint {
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
            pages: paged.then_some(self.pages),
            tries: Tries::default(),
            page: None,
            next: Some(String::new()),
            remaining: 0,
            version: at.unwrap_or_default().to_owned(),
        }
    }

    /// The version that the server is at, from a consistent list of at most one item's metadata.
    pub(crate) async fn version(
        &self,
        filter: &ListFilter,
        spans_namespaces: bool,
    ) -> Result<String, Failure> {
        let ask = async |filter: &ListFilter| {
            let accept = METADATA_LIST.header(None);
            let response = self
                .send(filter, &[("limit", "1")], accept, Connection::Keep)
                .await?;
            self.version_of(response).await
        };
        // Under a selector a server reads objects until one matches, unless it is asked for one key.
        if filter.has_selectors() {
            match ask(&filter.of_one_key(spans_namespaces)).await {
                // Some APIs cannot select by name or namespace.
                Err(failure) if matches!(failure.code(), Some(400 | 404 | 405 | 422)) => {}
                Ok(version) if version.is_empty() => {}
                version => return version,
            }
        }
        ask(filter).await
    }

    /// As [`version`](Self::version), from the very request that begins a paged list.
    pub(crate) async fn version_as_list(&self, filter: &ListFilter) -> Result<String, Failure> {
        let limit = self.pages.size(&self.limits).to_string();
        let parameters = [("limit", &*limit)];
        let response = self
            .send(filter, &parameters, self.list_accept(), Connection::Close)
            .await?;
        self.version_of(response).await
    }

    /// The version that the server's watches have reached, from a list of nothing in its watch cache.
    pub(crate) async fn watched_version(&self, filter: &ListFilter) -> Result<String, Failure> {
        // Such a list may ignore its limit, so it asks for a name.
        let filter = filter.of_one_key(false);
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

/// The items of a list, across its pages. Those of a page that broke off come again.
pub(crate) struct List<'a> {
    endpoint: &'a Endpoint,
    filter: &'a ListFilter,
    /// `None` for a list in one answer.
    pages: Option<SmallerPages>,
    /// Of the current page.
    tries: Tries,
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
        loop {
            match self.read().await {
                Err(failure) => self.prepare_retry(failure).await?,
                item => return item,
            }
        }
    }

    /// Fails unless the page is worth asking for again. The first never is, since it would be of
    /// another version.
    async fn prepare_retry(&mut self, failure: Failure) -> Result<(), Failure> {
        let had_begun = self.page.take().is_some();
        let is_first = self.next.as_ref().is_none_or(String::is_empty);
        let Some(pages) = self.pages.as_mut().filter(|_| !is_first) else {
            return Err(failure);
        };
        let was_too_large = failure.may_be_time_limit()
            && (had_begun || !matches!(failure, Failure::Connection(_)));
        if was_too_large && pages.shrink() {
            Ok(())
        } else if failure.may_pass() && !failure.loses_cursor() {
            self.tries.after(failure).await
        } else {
            Err(failure)
        }
    }

    async fn read(&mut self) -> Result<Option<Raw>, Failure> {
        let limits = &self.endpoint.limits;
        while let Some(token) = &self.next {
            let Some(page) = &mut self.page else {
                let size = self.pages.map(|pages| pages.size(limits));
                let limit = size.map(|size| size.to_string()).unwrap_or_default();
                let mut parameters = vec![("limit", &*limit), ("continue", token)];
                if token.is_empty() && !self.version.is_empty() {
                    parameters.push(("resourceVersion", &self.version));
                    parameters.push(("resourceVersionMatch", "Exact"));
                }
                let accept = self.endpoint.list_accept();
                let may_be_last = self.remaining <= size.map_or(0, i64::from);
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
            (self.page, self.next, self.tries) = (None, next, Tries::default());
        }
        Ok(None)
    }
}
