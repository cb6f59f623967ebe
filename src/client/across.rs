//! Sends a request across namespaces, some of which have a client of their own.

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Method, Request, StatusCode, request::Parts};
use kube::client::Body;

use super::{Answer, Service, answer, buffer, request::Address};
use crate::{cache::hooks::Header, syntax::json};

const NAMESPACE: &str = "metadata.namespace";

impl Service {
    /// Sends a get, a watch or a delete of a whole collection. A list is put together from one list
    /// for each namespace with a client of its own, and one for the rest.
    pub(super) async fn send_across(
        &self,
        address: &Address<'_>,
        request: Request<Body>,
    ) -> Answer {
        if !self.is_namespaced(address).await? {
            let client = self.cache.client_of(self.origin(address));
            return client.send(request).await;
        }
        let (rest, mut apart) = self.cache.origins_across(&self.resource(address));
        let fields = address.selectors().fields;
        apart.retain(|(name, _)| {
            let mut terms = fields.terms().filter(|(field, ..)| *field == NAMESPACE);
            terms.all(|(_, equal, value)| (value == name) == equal)
        });
        let Some((first, origin)) = apart.first() else {
            return self.cache.client_of(rest).send(request).await;
        };
        let (parts, body) = request.into_parts();
        if fields.fixes(NAMESPACE) {
            let query = parts.uri.query().unwrap_or_default();
            let request = redirected(&parts, &address.collection_path(first), query, body)?;
            return self.cache.client_of(*origin).send(request).await;
        }
        let continues =
            (address.parameters()).any(|(k, value)| k == "continue" && !value.is_empty());
        if parts.method != Method::GET || address.is_watch() || continues {
            return Ok(refusal(address));
        }

        let list = async |namespace: &str, origin: usize, query: &str| {
            let path = address.collection_path(namespace);
            let request = redirected(&parts, &path, query, Body::empty())?;
            buffer(self.cache.client_of(origin).send(request).await?).await
        };
        // The rest is listed first, so that a watch from its version misses no change to any part.
        let (response, head) = list("", rest, &query(address, &apart)).await?;
        if !response.status().is_success() {
            return Ok(response);
        }
        let plain = query(address, &[]);
        let each = (apart.iter()).map(|(namespace, origin)| list(namespace, *origin, &plain));
        let each: Vec<_> = each.collect();
        let mut each = stream::iter(each).buffered(self.cache.limits().lists_in_flight);
        let mut lists = vec![head];
        while let Some((response, list)) = each.next().await.transpose()? {
            if !response.status().is_success() {
                return Ok(response);
            }
            lists.push(list);
        }
        Ok(match joined(&lists) {
            Some(list) => answer::response(StatusCode::OK, list),
            None => refusal(address),
        })
    }

    /// Discovery is asked each time for a kind that is not cached, since nothing else would notice
    /// that its scope has changed.
    async fn is_namespaced(&self, address: &Address<'_>) -> kube::Result<bool> {
        let informer = self.cache.informer_at(address.kind());
        match informer.and_then(|kind| kind.read(|state| Some(state.served()?.namespaced))) {
            Some(namespaced) => Ok(namespaced),
            None => Ok((self.discover_resource(address, address.plural).await?)
                .is_none_or(|resource| resource.namespaced)),
        }
    }
}

fn refusal(address: &Address<'_>) -> http::Response<Body> {
    let message = format!(
        "{} have different clients in different namespaces, so the only request that can span \
         them is a whole list in JSON; send this one to each namespace",
        address.label()
    );
    answer::refusal("SpansClients", &message)
}

/// The query for one part of a list. It has no limit, since no token could continue all parts. The
/// API lets a server answer with every item.
fn query(address: &Address<'_>, left_out: &[(String, usize)]) -> String {
    let own = address.parameters().find(|(key, _)| key == "fieldSelector");
    let own = own.map(|(_, fields)| fields.into_owned());
    let terms = (left_out.iter()).map(|(name, _)| format!("{NAMESPACE}!={name}"));
    let fields: Vec<_> = own.into_iter().chain(terms).collect();
    let kept = (address.parameters()).filter(|(key, _)| key != "limit" && key != "fieldSelector");
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(kept)
        .append_pair("fieldSelector", &fields.join(","))
        .finish()
}

pub(super) fn redirected(
    parts: &Parts,
    path: &str,
    query: &str,
    body: Body,
) -> kube::Result<Request<Body>> {
    let mut request = Request::from_parts(parts.clone(), body);
    let uri = http::Uri::try_from(format!("{path}?{query}"));
    *request.uri_mut() = uri.map_err(|error| kube::Error::HttpError(error.into()))?;
    Ok(request)
}

/// The first list, with the items of all in the server's order. `None` if one is no list in JSON.
fn joined(lists: &[Bytes]) -> Option<Vec<u8>> {
    let mut all = Vec::new();
    for list in lists {
        all.extend(json::items(list)?);
    }
    all.sort_by_cached_key(|item| {
        Header::read(item).map(|h| format!("{}/{}", h.namespace, h.name))
    });
    let mut joined = vec![b'{'];
    for member in json::children(lists.first()?) {
        let member = member.ok()?;
        if member.key != b"\"items\"" {
            joined.extend([member.key, b":", member.value, b","].concat());
        }
    }
    joined.extend_from_slice(b"\"items\":[");
    joined.extend(all.join(&b","[..]));
    joined.extend_from_slice(b"]}");
    Some(joined)
}
