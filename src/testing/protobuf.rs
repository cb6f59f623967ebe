//! Which answers are in protobuf.

use bytes::Bytes;
use futures::Stream;
use http::{HeaderValue, header};

use super::{
    Request, State,
    kinds::Served,
    request::Form,
    response::{self, Refusal, Response},
};
use crate::transport::{Encoder, PROTOBUF};

impl State {
    fn answers_in_protobuf(&self, request: &Request) -> bool {
        self.protobuf
            && matches!(request.verb(), "list" | "watch")
            && request.accept.starts_with(PROTOBUF)
    }

    /// The encoder for the answer, or `None` if that is to be JSON.
    pub(super) fn encoder(&self, kind: &Served, request: &Request) -> Option<Encoder> {
        match request.form {
            _ if !self.answers_in_protobuf(request) => None,
            Form::Whole => Encoder::of(&kind.resource.api_version, &kind.resource.kind),
            Form::Metadata | Form::MetadataList => Some(Encoder::METADATA),
        }
    }

    pub(super) fn refuse(&self, request: &Request, refusal: Refusal) -> Response {
        if refusal.plain_text || !self.answers_in_protobuf(request) {
            return refusal.into_response();
        }
        let status = Encoder::STATUS.object(&refusal.to_status());
        let body = futures::StreamExt::boxed(futures::stream::iter([status.into()]));
        labelled(refusal.into_response().map(|_| body))
    }
}

/// A list or a watch that is in protobuf if it has an encoder.
pub(super) fn streamed(
    encoder: Option<Encoder>,
    body: impl Stream<Item = Bytes> + Send + 'static,
) -> Response {
    let response = response::streamed(200, body);
    if encoder.is_some() {
        labelled(response)
    } else {
        response
    }
}

fn labelled(mut response: Response) -> Response {
    let media_type = HeaderValue::from_static(PROTOBUF);
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, media_type);
    response
}
