//! Asks for compressed answers, and inflates them.
//!
//! A server compresses each batch of a watch's events as a gzip member of its own. An inflater takes
//! about 40 KB, so there is one only while a member is being read, and an idle watch has none.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use flate2::{Decompress, FlushDecompress, Status};
use http::{
    HeaderValue, Request, Response,
    header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH},
};
use http_body::{Body, Frame};
use http_body_util::Either;
use tower::BoxError;

/// The most that is inflated at once, however well it was compressed.
const PIECE: usize = 32 << 10;
/// gzip's largest window, as a power of two.
const WINDOW_BITS: u8 = 15;

pub(super) async fn around<Sent, Received, Sending>(
    is_enabled: bool,
    mut request: Request<Sent>,
    send: impl FnOnce(Request<Sent>) -> Sending,
) -> Result<Response<Either<Received, Inflated<Received>>>, BoxError>
where
    Sending: Future<Output = Result<Response<Received>, BoxError>>,
{
    let gzip = HeaderValue::from_static("gzip");
    if is_enabled {
        request.headers_mut().insert(ACCEPT_ENCODING, gzip.clone());
    }
    let mut response = send(request).await?;
    let headers = response.headers_mut();
    if !is_enabled || headers.get(CONTENT_ENCODING) != Some(&gzip) {
        return Ok(response.map(Either::Left));
    }
    headers.remove(CONTENT_ENCODING);
    headers.remove(CONTENT_LENGTH);
    Ok(response.map(|body| Either::Right(Inflated::new(body))))
}

pub(super) struct Inflated<B> {
    body: B,
    input: Bytes,
    /// The inflater of the current gzip member. It is `None` between members.
    member: Option<Decompress>,
    /// The last piece was full, so the inflater may have more without further input.
    has_more: bool,
}

impl<B> Inflated<B> {
    fn new(body: B) -> Self {
        Self {
            body,
            input: Bytes::new(),
            member: None,
            has_more: false,
        }
    }

    fn inflate(&mut self) -> Result<Vec<u8>, BoxError> {
        let member = (self.member).get_or_insert_with(|| Decompress::new_gzip(WINDOW_BITS));
        let (mut piece, before) = (Vec::with_capacity(PIECE), member.total_in());
        let status = member.decompress_vec(&self.input, &mut piece, FlushDecompress::None)?;
        self.input.advance((member.total_in() - before) as usize);
        self.member.take_if(|_| status == Status::StreamEnd);
        self.has_more = self.member.is_some() && piece.len() == piece.capacity();
        Ok(piece)
    }
}

impl<B: Body<Data = Bytes, Error = BoxError> + Unpin> Body for Inflated<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        loop {
            if this.has_more || !this.input.is_empty() {
                let piece = this.inflate()?;
                if !piece.is_empty() {
                    return Poll::Ready(Some(Ok(Frame::data(piece.into()))));
                }
                continue;
            }
            // An empty slice would still pin the connection's buffer.
            this.input = Bytes::new();
            match ready!(Pin::new(&mut this.body).poll_frame(context)) {
                Some(frame) => this.input = frame?.into_data().unwrap_or_default(),
                None if this.member.take().is_some() => {
                    return Poll::Ready(Some(Err("a compressed answer ends early".into())));
                }
                None => return Poll::Ready(None),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::{Compression, write::GzEncoder};
    use futures::{FutureExt, StreamExt, stream};
    use http_body_util::{BodyExt, StreamBody};

    use super::*;

    fn member(text: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(text).unwrap();
        encoder.finish().unwrap()
    }

    fn frames(bytes: &[u8], size: usize) -> Vec<Result<Frame<Bytes>, BoxError>> {
        let frame = |chunk| Ok(Frame::data(Bytes::copy_from_slice(chunk)));
        bytes.chunks(size).map(frame).collect()
    }

    fn inflate(bytes: &[u8], size: usize) -> Result<Bytes, BoxError> {
        let body = Inflated::new(StreamBody::new(stream::iter(frames(bytes, size))));
        Ok(body.collect().now_or_never().unwrap()?.to_bytes())
    }

    #[test]
    fn every_member_is_read_however_the_chunks_fall() {
        let long = vec![b'x'; 3 * PIECE];
        let texts: [&[u8]; 4] = [b"first\n", b"", &long, b"last\n"];
        let bytes = texts.map(member).concat();
        for size in 1..=bytes.len() {
            assert!(inflate(&bytes, size).unwrap() == texts.concat(), "{size}");
        }
    }

    #[test]
    fn a_member_that_is_cut_or_damaged_is_an_error() {
        let bytes = member(b"some events, some events, some more events");
        for length in 1..bytes.len() {
            assert!(inflate(&bytes[..length], 7).is_err(), "{length}");
        }
        let mut damaged = bytes.clone();
        damaged[bytes.len() - 6] ^= 1;
        assert!(inflate(&damaged, 7).is_err());
        assert!(inflate(b"{\"not\": \"gzip\"}", 7).is_err());
    }

    #[test]
    fn a_member_comes_in_bounded_pieces_and_leaves_no_inflater_behind() {
        let sent = stream::iter(frames(&member(&vec![0; 1 << 20]), 1 << 20));
        let mut body = Inflated::new(StreamBody::new(sent.chain(stream::pending())));
        let mut total = 0;
        while let Some(frame) = body.frame().now_or_never() {
            let length = frame.unwrap().unwrap().into_data().unwrap().len();
            assert!(length <= PIECE);
            total += length;
        }
        assert_eq!(total, 1 << 20);
        assert!(body.member.is_none());
    }
}
