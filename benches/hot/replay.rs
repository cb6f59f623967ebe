//! A client that replays recorded answers from memory, so that neither the network nor the
//! generator is in what criterion times.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use http::{Request, Response, StatusCode, Uri};
use http_body_util::StreamBody;
use hyper::body::Frame;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::feed::{Change, Feed};
use crate::workload::{Pod, Pods};

type Answer = (StatusCode, Vec<Bytes>);

/// Lists of Pods and Widgets, and a watch in which every Pod is updated once.
#[derive(Clone)]
pub struct Replay {
    listed: Feed,
    updated: Feed,
    answers: Arc<Mutex<HashMap<Uri, Answer>>>,
}

impl Replay {
    pub fn new(pods: Pods, widgets: usize, streaming: bool) -> Self {
        let [listed, updated] = [(); 2].map(|()| Feed::new(pods, widgets, streaming));
        updated.change(Change::RESTART_ALL);
        Self {
            listed,
            updated,
            answers: Arc::default(),
        }
    }

    /// The Pod that is updated last, and its new version.
    pub fn last_update(&self) -> (Pod, u64) {
        self.updated.last_pod()
    }

    /// The updates of a paged list's watch wait for the `Notify`.
    pub fn client(&self) -> (Client, Arc<Notify>) {
        let (replay, release) = (self.clone(), Arc::new(Notify::new()));
        let gate = release.clone();
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let uri = request.uri();
            let has = |word| uri.query().is_some_and(|query| query.contains(word));
            let (watches, is_updates) = (has("watch="), has("watch=") && !has("sendInitialEvents"));
            let (status, chunks) = replay.answer(uri, is_updates);
            let gate = gate.clone();
            let chunks = async move {
                if is_updates {
                    gate.notified().await;
                }
                stream::iter(chunks)
            };
            let stays_open = (watches && status.is_success()).then(stream::pending);
            let body = chunks
                .flatten_stream()
                .chain(stream::iter(stays_open).flatten());
            let frames = body.map(|chunk| Ok::<_, Infallible>(Frame::data(chunk)));
            std::future::ready(
                Response::builder()
                    .status(status)
                    .body(StreamBody::new(frames.boxed())),
            )
        });
        (Client::new(service, "default"), release)
    }

    fn answer(&self, uri: &Uri, is_updates: bool) -> Answer {
        // A watch's time-out is random, and does not change its answer.
        let words = uri.to_string();
        let words: Vec<_> = words
            .split_inclusive(['?', '&'])
            .filter(|word| !word.starts_with("timeoutSeconds"))
            .collect();
        let key = words.concat().parse().expect("a URI");
        let record = || {
            let (status, mut body) = if is_updates {
                &self.updated
            } else {
                &self.listed
            }
            .respond(uri);
            let ready = || tokio::task::unconstrained(body.next()).now_or_never()?;
            (status, std::iter::from_fn(ready).collect())
        };
        self.answers
            .lock()
            .entry(key)
            .or_insert_with(record)
            .clone()
    }
}
