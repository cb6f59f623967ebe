//! A proxy on loopback that breaks what passes between a client and a real server.
//!
//! The client's side is plain HTTP/1.1 on a real socket, so a cut can fall inside the status line,
//! a chunk's length or an object, and reaches the cache as hyper reports it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use kube::client::Body;
use kube::{Client, Config};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::OwnedWriteHalf;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use crate::support::{RealServer, User};

/// What becomes of one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Pass,
    /// Closes the socket after this many bytes of the answer, its head included.
    Cut(usize),
    /// Sends this many bytes, and keeps the socket open in silence.
    Stall(usize),
    Status(u16),
    PlainText(u16),
    /// Closes the socket once the body has been silent for this long, as a balancer does.
    CutWhenIdle(Duration),
    /// Repeats a watch's latest version in a bookmark after each silence of this length. A server
    /// does the same, but only once a minute.
    RepeatBookmarks(Duration),
    /// Takes the resource version out of a list.
    Unversioned,
}

pub fn is_watch(request: &http::Request<()>) -> bool {
    parameter(request, "watch").is_some()
}

/// The decoded value of a query parameter, such as `labelSelector`.
pub fn parameter(request: &http::Request<()>, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(request.uri().query()?.as_bytes());
    Some(pairs.find(|(key, _)| key == name)?.1.into_owned())
}

type Rule = Box<dyn FnMut(&http::Request<()>) -> Action + Send>;

struct Shared {
    upstream: Client,
    rule: Mutex<Rule>,
    /// Requests for which this holds wait, for as long as it does.
    hold: watch::Sender<fn(&str) -> bool>,
    cuts: watch::Sender<()>,
    log: Mutex<Vec<Exchange>>,
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub uri: String,
    /// The status that the real server gave, if it was asked and has answered.
    pub code: Option<u16>,
    /// Whether the client got less than it would have without the proxy.
    pub harmed: bool,
}

pub struct Proxy {
    shared: Arc<Shared>,
    url: http::Uri,
    listener: JoinHandle<()>,
}

impl Proxy {
    pub async fn start(server: &RealServer) -> Self {
        // Clients bring their own tokens.
        let mut anonymous = server.config(&server.user());
        anonymous.auth_info.token = None;
        let shared = Arc::new(Shared {
            upstream: Client::try_from(anonymous).unwrap(),
            rule: Mutex::new(Box::new(|_| Action::Pass)),
            hold: watch::Sender::new(|_| false),
            cuts: watch::Sender::new(()),
            log: Mutex::default(),
        });
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let serving = shared.clone();
        let listener = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = socket.accept().await {
                connections.spawn(serving.clone().serve(stream));
            }
        });
        Self {
            shared,
            url: url.parse().unwrap(),
            listener,
        }
    }

    pub fn config(&self, user: &User) -> Config {
        let mut config = Config::new(self.url.clone());
        config.auth_info.token = Some(user.token.clone().into());
        config.default_retry = false;
        config
    }

    /// Decides on later requests by `rule`.
    pub fn set_rule(&self, rule: impl FnMut(&http::Request<()>) -> Action + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    /// Keeps requests whose URI `when` picks from the server, until it is replaced.
    pub fn hold(&self, when: fn(&str) -> bool) {
        self.shared.hold.send_replace(when);
    }

    /// Lets everything pass from now on. What has stalled stays so.
    pub fn heal(&self) {
        self.set_rule(|_| Action::Pass);
        self.hold(|_| false);
    }

    /// Closes every open socket.
    pub fn cut_all(&self) {
        self.shared.cuts.send_replace(());
    }

    /// Begins an outage: closes every open socket, and holds all later requests.
    pub fn cut_off(&self) {
        self.hold(|_| true);
        self.cut_all();
    }

    pub fn log(&self) -> Vec<Exchange> {
        self.shared.log.lock().clone()
    }

    pub fn harmed(&self) -> usize {
        self.shared.log.lock().iter().filter(|e| e.harmed).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listener.abort();
        let log = self.log();
        if std::thread::panicking() && !log.is_empty() {
            eprintln!("the last of {} requests through the proxy:", log.len());
            for exchange in &log[log.len().saturating_sub(20)..] {
                eprintln!("  {exchange:?}");
            }
        }
    }
}

impl Shared {
    /// One request a connection. Returning closes the socket.
    async fn serve(self: Arc<Self>, stream: TcpStream) -> io::Result<()> {
        let mut cuts = self.cuts.subscribe();
        stream.set_nodelay(true)?;
        let (reader, writer) = stream.into_split();
        let (mut reader, mut head) = (BufReader::new(reader), String::new());
        while reader.read_line(&mut head).await? > 2 {}
        let Some(request) = parse(&head) else {
            return Ok(());
        };
        tokio::select! {
            _ = cuts.changed() => Ok(()),
            _client_left = reader.read_u8() => Ok(()),
            result = self.answer(request, writer) => result,
        }
    }

    async fn answer(&self, request: http::Request<()>, socket: OwnedWriteHalf) -> io::Result<()> {
        let uri = request.uri().to_string();
        let entry = {
            let mut log = self.log.lock();
            let (uri, code, harmed) = (uri.clone(), None, false);
            log.push(Exchange { uri, code, harmed });
            log.len() - 1
        };
        let _ = self.hold.subscribe().wait_for(|holds| !holds(&uri)).await;

        let action = (self.rule.lock())(&request);
        let left = match action {
            Action::Cut(bytes) | Action::Stall(bytes) => bytes,
            _ => usize::MAX,
        };
        let mut wire = Wire {
            socket,
            left,
            action,
            version: parameter(&request, "resourceVersion"),
        };
        let response = match action {
            Action::Status(code) => {
                let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure",
                    "message": "the proxy refuses", "code": code});
                refusal(code, "application/json", status.to_string())
            }
            Action::PlainText(code) => refusal(code, "text/plain", "the proxy refuses\n".into()),
            _ => {
                let response = self.upstream.send(request.map(|()| Body::empty())).await;
                let response = response.map_err(io::Error::other)?;
                self.log.lock()[entry].code = Some(response.status().as_u16());
                if action == Action::Unversioned {
                    unversioned(response).await?
                } else {
                    response
                }
            }
        };
        let is_whole = wire.relay(response).await?;
        let refused = matches!(action, Action::Status(_) | Action::PlainText(_));
        self.log.lock()[entry].harmed = refused || !is_whole;
        if !is_whole && matches!(action, Action::Stall(_)) {
            std::future::pending::<()>().await;
        }
        Ok(())
    }
}

/// The cache only reads, so a request is a `GET` with no body.
fn parse(head: &str) -> Option<http::Request<()>> {
    let mut lines = head.lines();
    let uri = lines.next()?.strip_prefix("GET ")?.split(' ').next()?;
    let headers = lines.filter_map(|line| line.split_once(": "));
    headers
        .filter(|(name, _)| !name.eq_ignore_ascii_case("host"))
        .fold(http::Request::get(uri), |all, (name, value)| {
            all.header(name, value)
        })
        .body(())
        .ok()
}

fn refusal(code: u16, content_type: &str, body: String) -> http::Response<Body> {
    let response = http::Response::builder().status(code);
    let response = response.header("content-type", content_type);
    response.body(body.into_bytes().into()).unwrap()
}

async fn unversioned(response: http::Response<Body>) -> io::Result<http::Response<Body>> {
    let (head, body) = response.into_parts();
    let body = body.collect_bytes().await.map_err(io::Error::other)?;
    let mut list: Value = serde_json::from_slice(&body)?;
    if let Some(metadata) = list["metadata"].as_object_mut() {
        metadata.remove("resourceVersion");
    }
    let body = list.to_string().into_bytes();
    Ok(http::Response::from_parts(head, body.into()))
}

/// A socket that takes only so many bytes, and may act on a silence.
struct Wire {
    socket: OwnedWriteHalf,
    left: usize,
    action: Action,
    /// How far a watch has got.
    version: Option<String>,
}

impl Wire {
    /// Whether all of `response` went through.
    async fn relay(&mut self, response: http::Response<Body>) -> io::Result<bool> {
        let mut head = format!("HTTP/1.1 {}\r\n", response.status());
        for name in ["content-type", "content-encoding", "etag", "retry-after"] {
            if let Some(value) = response.headers().get(name) {
                head += &format!("{name}: {}\r\n", value.to_str().unwrap());
            }
        }
        head += "connection: close\r\ntransfer-encoding: chunked\r\n\r\n";
        let (mut next, mut body) = (head.into_bytes(), response.into_body());
        let patience = match self.action {
            Action::CutWhenIdle(silence) | Action::RepeatBookmarks(silence) => silence,
            _ => Duration::MAX,
        };
        let repeats = matches!(self.action, Action::RepeatBookmarks(_));
        while self.send(&next).await? {
            let data = match tokio::time::timeout(patience, body.frame()).await {
                Ok(Some(frame)) => {
                    let frame = frame.map_err(io::Error::other)?;
                    frame.into_data().unwrap_or_default()
                }
                Ok(None) => return self.send(b"0\r\n\r\n").await,
                Err(_) if repeats => self.bookmark().into(),
                Err(_) => break,
            };
            if repeats {
                self.note_version(&data);
            }
            next = match data.len() {
                0 => Vec::new(),
                length => [format!("{length:x}\r\n").as_bytes(), &data, b"\r\n"].concat(),
            };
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

    async fn send(&mut self, bytes: &[u8]) -> io::Result<bool> {
        let allowed = bytes.len().min(self.left);
        self.left -= allowed;
        self.socket.write_all(&bytes[..allowed]).await?;
        Ok(allowed == bytes.len())
    }
}
