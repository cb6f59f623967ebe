//! A proxy on loopback that breaks what passes between a client and a real server.
//!
//! The client's side is a real socket. With plain HTTP/1.1, a cut can fall inside the status line, a
//! chunk's length or an object. With HTTP/2, it resets the stream of one request.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use kube::client::Body;
use kube::{Client, Config};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::wire::{Outlet, Wire};
use crate::support::{RealServer, User};

/// What becomes of one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Pass,
    /// Breaks the answer off after this many bytes, its head included.
    Cut(usize),
    /// Sends this many bytes, and then stays silent.
    Stall(usize),
    Status(u16),
    PlainText(u16),
    /// Breaks the answer off once the body has been silent for this long, as a balancer does.
    CutWhenIdle(Duration),
    /// Repeats a watch's latest version in a bookmark after each silence of this length. A server
    /// does the same, but only once a minute.
    RepeatBookmarks(Duration),
    /// Takes the resource version out of a list.
    Unversioned,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http1,
    Http2,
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
    root_certificates: Option<Vec<Vec<u8>>>,
    listener: JoinHandle<()>,
}

impl Proxy {
    pub async fn start(server: &RealServer) -> Self {
        Self::speaking(server, Protocol::Http1).await
    }

    pub async fn speaking(server: &RealServer, protocol: Protocol) -> Self {
        // Clients bring their own tokens.
        let mut anonymous = server.config(&server.user());
        anonymous.auth_info.token = None;
        let root_certificates = anonymous.root_cert.clone();
        let shared = Arc::new(Shared {
            upstream: Client::try_from(anonymous).unwrap(),
            rule: Mutex::new(Box::new(|_| Action::Pass)),
            hold: watch::Sender::new(|_| false),
            cuts: watch::Sender::new(()),
            log: Mutex::default(),
        });
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let tls = (protocol == Protocol::Http2).then(|| crate::tls::acceptor(server, &["h2"]));
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", socket.local_addr().unwrap());
        let serving = shared.clone();
        let listener = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = socket.accept().await {
                stream.set_nodelay(true).unwrap();
                let (serving, tls) = (serving.clone(), tls.clone());
                let mut cuts = serving.cuts.subscribe();
                connections.spawn(async move {
                    let serve = async {
                        match tls {
                            Some(tls) => serving.serve_http2(tls, stream).await,
                            None => serving.serve_http1(stream).await,
                        }
                    };
                    tokio::select! {
                        _ = cuts.changed() => {}
                        _ = serve => {}
                    }
                });
            }
        });
        Self {
            shared,
            url: url.parse().unwrap(),
            root_certificates,
            listener,
        }
    }

    pub fn url(&self) -> String {
        self.url.to_string()
    }

    pub fn config(&self, user: &User) -> Config {
        let mut config = Config::new(self.url.clone());
        config.auth_info.token = Some(user.token.clone().into());
        config.root_cert = self.root_certificates.clone();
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
            eprintln!("the last of {} requests through {}:", log.len(), self.url);
            for exchange in &log[log.len().saturating_sub(20)..] {
                eprintln!("  {exchange:?}");
            }
        }
    }
}

impl Shared {
    /// One request a connection. Returning closes the socket.
    async fn serve_http1(&self, stream: TcpStream) -> io::Result<()> {
        let (reader, writer) = stream.into_split();
        let (mut reader, mut head) = (BufReader::new(reader), String::new());
        while reader.read_line(&mut head).await? > 2 {}
        let Some(request) = parse(&head) else {
            return Ok(());
        };
        tokio::select! {
            _client_left = reader.read_u8() => Ok(()),
            result = self.answer(request, Outlet::Socket(writer)) => result,
        }
    }

    async fn serve_http2(self: Arc<Self>, tls: TlsAcceptor, stream: TcpStream) -> io::Result<()> {
        let connection = h2::server::handshake(tls.accept(stream).await?).await;
        let mut connection = connection.map_err(io::Error::other)?;
        let mut answers = JoinSet::new();
        while let Some(Ok((request, respond))) = connection.accept().await {
            let mut request = request.map(drop);
            *request.uri_mut() = request.uri().path_and_query().unwrap().clone().into();
            *request.version_mut() = http::Version::HTTP_11;
            let (shared, stream) = (self.clone(), Arc::new(Mutex::new((respond, None))));
            let outlet = Outlet::Stream(stream.clone());
            answers.spawn(async move {
                let client_left = std::future::poll_fn(|context| match &mut *stream.lock() {
                    (_, Some(body)) => body.poll_reset(context),
                    (head, None) => head.poll_reset(context),
                });
                tokio::select! {
                    _ = client_left => {}
                    _ = shared.answer(request, outlet) => {}
                }
            });
        }
        Ok(())
    }

    async fn answer(&self, mut request: http::Request<()>, outlet: Outlet) -> io::Result<()> {
        let uri = request.uri().to_string();
        let entry = {
            let mut log = self.log.lock();
            let (uri, code, harmed) = (uri.clone(), None, false);
            log.push(Exchange { uri, code, harmed });
            log.len() - 1
        };
        let _ = self.hold.subscribe().wait_for(|holds| !holds(&uri)).await;

        let action = (self.rule.lock())(&request);
        let mut wire = Wire::new(outlet, action, parameter(&request, "resourceVersion"));
        if matches!(action, Action::Unversioned | Action::RepeatBookmarks(_)) {
            accept_only_json(&mut request);
        }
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

/// For an answer that the proxy edits.
fn accept_only_json(request: &mut http::Request<()>) {
    let choices = request.headers()["accept"].to_str().unwrap().split(',');
    let json: Vec<_> = choices.filter(|choice| choice.contains("json")).collect();
    let accept = json.join(",").parse().unwrap();
    request.headers_mut().insert("accept", accept);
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
