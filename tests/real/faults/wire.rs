//! Passes one answer on to the proxy's client, as far as its [`Action`] allows.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use h2::SendStream;
use h2::server::SendResponse;
use http_body_util::BodyExt;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::OwnedWriteHalf;

use super::proxy::Action;

const HEADERS: [&str; 4] = ["content-type", "content-encoding", "etag", "retry-after"];

/// The sending side of an HTTP/2 stream: its head, and once that is sent, its body.
type Stream = (SendResponse<Bytes>, Option<SendStream<Bytes>>);

/// Where an answer goes. To drop it before the end breaks the answer off.
pub enum Outlet {
    Socket(OwnedWriteHalf),
    Stream(Arc<Mutex<Stream>>),
}

/// An outlet that takes only so many bytes, and may act on a silence.
pub struct Wire {
    outlet: Outlet,
    left: usize,
    action: Action,
    /// How far a watch has got.
    version: Option<String>,
}

impl Wire {
    pub fn new(outlet: Outlet, action: Action, version: Option<String>) -> Self {
        let left = match action {
            Action::Cut(bytes) | Action::Stall(bytes) => bytes,
            _ => usize::MAX,
        };
        Self {
            outlet,
            left,
            action,
            version,
        }
    }

    /// Whether all of `response` went through.
    pub async fn relay(&mut self, response: http::Response<Body>) -> io::Result<bool> {
        let (head, mut body) = response.into_parts();
        let patience = match self.action {
            Action::CutWhenIdle(silence) | Action::RepeatBookmarks(silence) => silence,
            _ => Duration::MAX,
        };
        let repeats = matches!(self.action, Action::RepeatBookmarks(_));
        let mut is_whole = self.send_head(&head).await?;
        while is_whole {
            let data = match tokio::time::timeout(patience, body.frame()).await {
                Ok(Some(frame)) => {
                    let frame = frame.map_err(io::Error::other)?;
                    frame.into_data().unwrap_or_default()
                }
                Ok(None) => return self.send_chunk(b"").await,
                Err(_) if repeats => self.bookmark().into(),
                Err(_) => break,
            };
            if repeats {
                self.note_version(&data);
            }
            is_whole = data.is_empty() || self.send_chunk(&data).await?;
        }
        Ok(false)
    }

    /// It relies on small events, which the server sends in one piece.
    fn note_version(&mut self, events: &[u8]) {
        let events = serde_json::Deserializer::from_slice(events).into_iter::<Value>();
        for event in events.map_while(Result::ok) {
            if let Some(version) = event["object"]["metadata"]["resourceVersion"].as_str() {
                self.version = Some(version.to_owned());
            }
        }
    }

    fn bookmark(&self) -> String {
        let Some(version) = &self.version else {
            return String::new();
        };
        let object = json!({"metadata": {"resourceVersion": version}});
        format!("{}\n", json!({"type": "BOOKMARK", "object": object}))
    }

    /// A head counts as long as it is in HTTP/1.1, so that a cut falls alike in both protocols.
    async fn send_head(&mut self, head: &http::response::Parts) -> io::Result<bool> {
        let mut text = format!("HTTP/1.1 {}\r\n", head.status);
        let mut response = http::Response::builder().status(head.status);
        for name in HEADERS {
            if let Some(value) = head.headers.get(name) {
                text += &format!("{name}: {}\r\n", value.to_str().unwrap());
                response = response.header(name, value);
            }
        }
        text += "connection: close\r\ntransfer-encoding: chunked\r\n\r\n";
        let allowed = self.allow(text.len());
        match &mut self.outlet {
            Outlet::Socket(socket) => socket.write_all(&text.as_bytes()[..allowed]).await?,
            Outlet::Stream(stream) if allowed == text.len() => {
                let mut stream = stream.lock();
                let body = stream.0.send_response(response.body(()).unwrap(), false);
                stream.1 = Some(body.map_err(io::Error::other)?);
            }
            Outlet::Stream(_) => {}
        }
        Ok(allowed == text.len())
    }

    /// An empty chunk ends the answer.
    async fn send_chunk(&mut self, data: &[u8]) -> io::Result<bool> {
        let chunk = [format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat();
        let allowed = self.allow(chunk.len());
        let is_whole = allowed == chunk.len();
        match &mut self.outlet {
            Outlet::Socket(socket) => socket.write_all(&chunk[..allowed]).await?,
            Outlet::Stream(stream) => {
                let part = Bytes::copy_from_slice(&data[..allowed.min(data.len())]);
                let is_end = is_whole && data.is_empty();
                let sent = stream.lock().1.as_mut().unwrap().send_data(part, is_end);
                sent.map_err(io::Error::other)?;
                // A reset would overtake data that the connection has not written yet.
                tokio::task::yield_now().await;
            }
        }
        Ok(is_whole)
    }

    fn allow(&mut self, bytes: usize) -> usize {
        let allowed = bytes.min(self.left);
        self.left -= allowed;
        allowed
    }
}
