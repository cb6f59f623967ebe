//! Lists and their pages.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Request, State,
    filter::Filter,
    kinds::Served,
    protobuf,
    request::Form,
    response::{self, Refusal, Response},
};

/// Where the next page starts. All pages show the version of the first.
#[derive(Serialize, Deserialize)]
struct Continue {
    version: u64,
    start: String,
    /// How many items are left. The token carries this, so that only the first page has to count.
    remaining: Option<usize>,
}

impl State {
    pub(super) fn list(
        &self,
        kind: Arc<Served>,
        request: &Request,
        extra_item: Option<Bytes>,
    ) -> Result<Response, Refusal> {
        let form = request.form;
        if form == Form::Metadata {
            return Err(Refusal::new(406, "a list is no PartialObjectMetadata"));
        }
        let filter = Filter::new(&kind, request)?;
        let mut page = self.first_of_page(request)?;
        if request.number("resourceVersion")? == Some(0) && page.start.is_empty() {
            page.version = self
                .watched_version(kind.stored_as())
                .max(self.storage.oldest());
        }
        let limit = match request.number("limit")? {
            // Any version will do, so a real server answers from its cache, which has no pages.
            _ if request.number("resourceVersion")? == Some(0) => usize::MAX,
            None | Some(0) => usize::MAX,
            Some(limit) => limit as usize,
        };

        let mut objects = filter.scan(&self.storage, &kind, &page.start, page.version);
        let items: Vec<_> = objects.by_ref().take(limit).collect();
        let mut metadata = json!({"resourceVersion": page.version.to_string()});
        if let Some(next) = objects.next() {
            let remaining = match page.remaining {
                _ if filter.has_selector() => None,
                Some(before) => Some(before.saturating_sub(items.len())),
                None => Some(1 + objects.count()),
            };
            if let Some(remaining) = remaining {
                metadata["remainingItemCount"] = remaining.into();
            }
            let next = Continue {
                version: page.version,
                start: next.key.clone(),
                remaining,
            };
            metadata["continue"] = encode(&next).into();
        } else if kind.custom && form == Form::Whole {
            metadata["continue"] = "".into();
        }

        if let Some(encoder) = self.encoder(&kind, request) {
            let items = items.iter().map(|o| o.to_item(&kind, form).into());
            let items: Vec<_> = extra_item.into_iter().chain(items).collect();
            let body = encoder.list(&metadata, &items);
            // The body is cut into about as many pieces as the JSON would be, so that a fault which
            // acts on each piece has the same effect.
            let pieces = body.chunks(body.len().div_ceil(2 * items.len() + 1));
            let pieces: Vec<_> = pieces.map(Bytes::copy_from_slice).collect();
            return Ok(protobuf::streamed(
                Some(encoder),
                futures::stream::iter(pieces),
            ));
        }

        let (name, api_version) = match form {
            Form::Whole => (&*kind.resource.kind, &*kind.resource.api_version),
            _ => ("PartialObjectMetadata", "meta.k8s.io/v1"),
        };
        let api_version = format!(r#""apiVersion":"{api_version}""#);
        let rest = format!(r#""kind":"{name}List","metadata":{metadata}"#);
        let (head, tail) = if kind.custom && form == Form::Whole {
            (
                format!(r#"{{{api_version},"items":["#),
                format!("],{rest}}}\n"),
            )
        } else {
            (
                format!(r#"{{{api_version},{rest},"items":["#),
                "]}\n".into(),
            )
        };

        let items = items
            .into_iter()
            .map(move |o| o.to_item(&kind, form).into());
        let items = extra_item.into_iter().chain(items).enumerate();
        let comma = Bytes::from_static(b",");
        let items = items
            .flat_map(move |(i, item)| (i > 0).then(|| comma.clone()).into_iter().chain([item]));
        let body = std::iter::once(head.into())
            .chain(items)
            .chain([tail.into()]);
        Ok(response::streamed(200, futures::stream::iter(body)))
    }

    fn first_of_page(&self, request: &Request) -> Result<Continue, Refusal> {
        let asked = request.number("resourceVersion")?;
        let matching = request.parameter("resourceVersionMatch");
        let (current, oldest) = (self.storage.version(), self.storage.oldest());
        let at = |version| Continue {
            version,
            start: String::new(),
            remaining: None,
        };
        let page = match (request.parameter("continue"), asked, matching.as_deref()) {
            (Some(token), None | Some(0), None) => {
                decode(&token).ok_or_else(|| Refusal::new(400, "invalid continue token"))?
            }
            (Some(_), Some(_), None) => {
                return Err(Refusal::new(400, "continue allows no resourceVersion"));
            }
            (None, Some(version @ 1..), Some("Exact")) => at(version),
            // This form predates `resourceVersionMatch`, and means the same as `Exact`.
            (None, Some(version @ 1..), None) if request.flag("limit") => at(version),
            (None, _, None) | (None, Some(_), Some("NotOlderThan")) => {
                at(current.max(asked.unwrap_or(0)))
            }
            _ => return Err(Refusal::new(422, "resourceVersionMatch is not valid here")),
        };
        match page.version {
            version if version > current => Err(Refusal::too_new(version, current)),
            version if version < oldest => Err(Refusal::expired(version, oldest)),
            _ => Ok(page),
        }
    }
}

/// Real tokens are base64, which k8s-openapi's bytes serialize to.
fn encode(next: &Continue) -> String {
    let bytes = k8s_openapi::ByteString(json!(next).to_string().into());
    json!(bytes).as_str().unwrap_or_default().to_owned()
}

fn decode(token: &str) -> Option<Continue> {
    let bytes: k8s_openapi::ByteString = serde_json::from_value(token.into()).ok()?;
    serde_json::from_slice(&bytes.0).ok()
}
